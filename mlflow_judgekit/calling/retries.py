"""The one layer of retries: takes a call to a verdict, to no verdict, or to the end of the run."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mlflow_judgekit.calling.call import Call, EndpointState
from mlflow_judgekit.calling.failures import Failure, Kind
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.verdict import Verdict

MAX_REASKS = 2
MAX_TRIES = {Kind.TRANSIENT: 8, Kind.UNREACHABLE: 9, Kind.TIMEOUT: 4, Kind.THROTTLED: 30}
FIRST_WAIT = 0.1
LONGEST_WAIT = 30.0
# How long a model may answer with nothing but 429s. Quotas that renew do so each minute.
THROTTLE_PATIENCE = 150.0

# Our own generator leaves the user's seeded one alone.
_jitter = random.Random()


async def call_with_retries(
    call: Call, spend: Callable[[], None], refund: Callable[[], None]
) -> Verdict:
    """Make a call that holds a slot. It keeps it while waiting, so a refusal slows all calls."""
    state = call.caller.state
    failures: Counter[Kind] = Counter()
    unparsable: list[Verdict] = []
    while True:
        spend()
        try:
            asking = call.caller.ask(call.case, call.fields)
            if state.deadline:
                asking = state.deadline.enforce(asking, failures[Kind.TIMEOUT])
            verdict = await asking
        except Failure as failure:
            failures[failure.kind] += 1
            state.has_failed = True
            if failure.kind is Kind.THROTTLED:
                # A provider does not charge for a 429. MAX_TRIES still ends the retries.
                refund()
            wait = _next_wait(state, failure, failures[failure.kind])
            if wait is None:
                if failure.kind in MAX_TRIES:
                    state.exhausted.add(call.case.id)
                elif failure.kind is Kind.SUSPECT:
                    state.exhausted.add(call.key)
                state.remedy = failure.remedy
                last = replace(
                    failure.paid or Verdict(), error=failure.message, cause=failure.cause
                )
                return _with_reasks(last, unparsable)
            if failure.paid:
                unparsable.append(failure.paid)
        else:
            state.answered, state.throttled_since = True, None
            state.exhausted.clear()
            state.limit.increase(
                slow=bool(state.deadline and state.deadline.is_near(verdict.seconds))
            )
            return _with_reasks(verdict, unparsable)
        await asyncio.sleep(wait)
        await state.limit.requeue()


class RunStopped(Exception):
    """A model or scorer cannot go on. The runner turns this into the user's `JudgeError`."""

    def __init__(self, state: EndpointState, problem: Message, remedy: str) -> None:
        self.message = joined(problem, remedy, separator="\n")
        self.has_verdicts = state.answered
        super().__init__(self.message)


def _next_wait(state: EndpointState, failure: Failure, tries: int) -> float | None:
    """Return the seconds until the next try, or None for no more. Raise if the run must stop."""
    kind = failure.kind
    if kind is Kind.UNPARSABLE:
        return 0 if tries <= MAX_REASKS else None
    if kind in (Kind.REFUSED, Kind.SUSPECT):
        return None
    if kind in (Kind.THROTTLED, Kind.TIMEOUT):
        state.limit.decrease()
    # A scorer that is called as itself has already retried everything but a transient failure.
    is_ours_to_retry = state.deadline is not None or kind is Kind.TRANSIENT
    may_retry = is_ours_to_retry and tries < MAX_TRIES.get(kind, 0)
    must_stop = kind is Kind.FATAL or (kind is Kind.UNREACHABLE and not may_retry)
    if kind in (Kind.UNREACHABLE, Kind.TIMEOUT) and not state.answered:
        must_stop = must_stop or tries > 1
    if kind is Kind.THROTTLED:
        state.throttled_since = state.throttled_since or time.monotonic()
        must_stop = tries > 2 and time.monotonic() - state.throttled_since > THROTTLE_PATIENCE
    if must_stop:
        problem = Message("{name} failed: {error}", name=state.name, error=failure.message)
        raise RunStopped(state, problem, failure.remedy) from None
    if not may_retry:
        return None
    first = FIRST_WAIT * (5 if kind is Kind.THROTTLED else 1)
    backoff = min(LONGEST_WAIT, first * 2.0 ** (tries - 1)) * _jitter.uniform(0.5, 1)
    if failure.retry_after is None:
        return backoff
    # Spread the calls that were refused together, and do not spin on a wait of zero.
    return failure.retry_after + backoff / 5


def _with_reasks(last: Verdict, earlier: list[Verdict]) -> Verdict:
    """Add what the unparsable replies cost, since they were paid for too."""
    if not earlier:
        return last
    paid = [*earlier, last] if last.error is None or last.raw is not None else earlier

    def total(name: str) -> Any:
        parts = [getattr(verdict, name) for verdict in paid]
        return None if None in parts else sum(parts)

    totals = {name: total(name) for name in ("input_tokens", "output_tokens", "cost")}
    return replace(last, raw=paid[-1].raw, reasks=len(earlier), **totals)
