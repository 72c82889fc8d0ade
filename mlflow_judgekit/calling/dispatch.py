"""Keeps calls in flight on an event loop of its own, so that a notebook's loop does not matter."""

import asyncio
import contextlib
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine, Generator, Sequence
from typing import Any

from mlflow_judgekit.calling.call import LONE_SECONDS, OPENING_CALLS, Call, EndpointState
from mlflow_judgekit.calling.limits import Budget
from mlflow_judgekit.calling.retries import RunStopped, call_with_retries
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.verdict import Verdict

# How long a run that must stop waits for the replies that it has already paid for.
GRACE_SECONDS = 3.0
_OPENING_STEPS = 30


class _Halted(Exception):
    """Ends a call that would send a request after the run has stopped."""


class Dispatcher:
    def __init__(self, cap: int | None, budget: Budget, *, partial_job: bool) -> None:
        self.budget, self.partial_job = budget, partial_job
        self.slots = asyncio.Semaphore(cap) if cap else contextlib.nullcontext()
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(
        self, calls: Sequence[Call], record: Callable[[str, Verdict], None]
    ) -> Generator[tuple[str, Verdict] | None, None, None]:
        """Yield each key and verdict in the caller's thread. `record` has had it by then.

        While no verdict comes, yield None twice a second.
        """
        if not calls:
            return
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
            self._thread.start()
        call_set = _CallSet(self, record)
        future = asyncio.run_coroutine_threadsafe(call_set.run(calls), self._loop)
        future.add_done_callback(lambda _: call_set.results.put(None))
        try:
            while True:
                try:
                    # On Windows, Ctrl-C does not end a wait that has no timeout.
                    result = call_set.results.get(timeout=0.5)
                except queue.Empty:
                    yield None
                    continue
                if result is None:
                    break
                yield result
            future.result()
        finally:
            future.cancel()

    def close(self, cleanup: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def wind_down() -> None:
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in others:
                    task.cancel()
                await asyncio.gather(*others, return_exceptions=True)
            await cleanup()

        if self._loop is not None:
            try:
                asyncio.run_coroutine_threadsafe(wind_down(), self._loop).result()
            finally:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()
                self._loop = None


class _CallSet:
    """One set of calls. A task exists only for a call that has a slot, so memory stays flat."""

    def __init__(self, dispatcher: Dispatcher, record: Callable[[str, Verdict], None]) -> None:
        self.results: queue.SimpleQueue[tuple[str, Verdict] | None] = queue.SimpleQueue()
        self._dispatcher, self._record = dispatcher, record
        self._tasks: set[asyncio.Task[None]] = set()
        # The opening calls that have not failed yet. The run stops when none is left.
        self._opening_keys: dict[EndpointState, set[str]] = {}
        self._first_verdict: defaultdict[EndpointState, asyncio.Event] = defaultdict(asyncio.Event)
        self._past_opening: set[EndpointState] = set()
        self._has_unsent_calls: set[EndpointState] = set()

    async def run(self, calls: Sequence[Call]) -> None:
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._left = len(calls)
        by_endpoint = defaultdict(list)
        for call in calls:
            by_endpoint[call.caller.state].append(call)
        senders = [asyncio.create_task(self._send_all(*item)) for item in by_endpoint.items()]
        try:
            await self._ended
        except Exception:
            for sender in senders:
                sender.cancel()
            if self._tasks and any(state.answered for state in by_endpoint):
                await asyncio.wait(self._tasks, timeout=GRACE_SECONDS)
            raise
        finally:
            for task in [*senders, *self._tasks]:
                task.cancel()

    async def _send_all(self, state: EndpointState, calls: list[Call]) -> None:
        if not state.answered:
            # Open with cases from all over the set, so that a few bad ones prove nothing.
            distinct = list({call.case.id: call for call in reversed(calls)}.values())[::-1]
            count = min(OPENING_CALLS, len(distinct))
            opening = [distinct[index * len(distinct) // count] for index in range(count)]
            keys = {call.key for call in opening}
            calls = opening + [call for call in calls if call.key not in keys]
            if count == OPENING_CALLS:
                self._opening_keys[state] = keys
            elif not self._dispatcher.partial_job:
                self._opening_keys[state] = {call.key for call in calls}
        self._has_unsent_calls.add(state)
        for call in calls:
            opening_keys = self._opening_keys.get(state)
            if not state.answered and opening_keys is not None and call.key not in opening_keys:
                await self._wait_for_opening(state)
            await state.limit.acquire()
            task = asyncio.create_task(self._make(call))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda _: state.limit.release())
            # Let this call move on before starting the next. Otherwise all calls take each step
            # together, and none is sent until hundreds have been built.
            await asyncio.sleep(0)
            if not state.tried_settings.issuperset(call.caller.settings):
                state.tried_settings.update(call.caller.settings)
                # In short steps, so that a pause of this process does not use up the time.
                for _ in range(_OPENING_STEPS):
                    await asyncio.wait([task], timeout=LONE_SECONDS / _OPENING_STEPS)
        self._has_unsent_calls.discard(state)

    async def _wait_for_opening(self, state: EndpointState) -> None:
        """Hold back the other calls until a verdict comes, or the opening calls meet no refusal."""
        first_verdict = self._first_verdict[state]
        if state.opening_seconds is not None and state not in self._past_opening:
            self._past_opening.add(state)
            # In short steps, so that a pause of this process does not use up the time.
            for _ in range(_OPENING_STEPS):
                if not (state.answered or state.has_failed):
                    await asyncio.sleep(state.opening_seconds / _OPENING_STEPS)
            if not state.has_failed:
                state.limit.increase()
        if state.opening_seconds is None or state.has_failed:
            await first_verdict.wait()

    async def _make(self, call: Call) -> None:
        try:
            async with self._dispatcher.slots:
                verdict = await call_with_retries(call, self._spend, self._dispatcher.budget.refund)
            if verdict.error is None:
                self._record(call.key, verdict)
                self._first_verdict[call.caller.state].set()
            else:
                self._stop_if_failing(call, verdict.error)
        except Exception as error:
            if not self._ended.done():
                self._ended.set_exception(error)
            return
        self.results.put((call.key, verdict))
        self._left -= 1
        if not self._left:
            self._ended.set_result(None)

    def _spend(self) -> None:
        if self._ended.done():
            raise _Halted
        self._dispatcher.budget.spend()

    def _stop_if_failing(self, call: Call, error: str) -> None:
        state = call.caller.state
        if not state.answered and state in self._opening_keys:
            self._opening_keys[state].discard(call.key)
            if not self._opening_keys[state]:
                problem = Message(
                    "{name} failed: no call gave a verdict. The last one: {error}",
                    name=state.name,
                    error=error,
                )
                raise RunStopped(state, problem, state.remedy)
        elif len(state.exhausted) >= OPENING_CALLS and state in self._has_unsent_calls:
            problem = Message(
                "{name} failed: it has stopped answering. The last call: {error}",
                name=state.name,
                error=error,
            )
            raise RunStopped(state, problem, state.remedy)
