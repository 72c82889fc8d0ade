"""One feedback on each trace of a run, which is what MLflow's run comparison shows."""

import logging
import re
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from operator import methodcaller
from types import TracebackType
from typing import Any

import mlflow
from mlflow.entities import AssessmentSource, Feedback
from mlflow.exceptions import MlflowException

from mlflow_judgekit.core.batching import batched
from mlflow_judgekit.core.characters import encodable
from mlflow_judgekit.core.errors import StoreError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.report.text import printable, shorten
from mlflow_judgekit.tracking.location import on_databricks, server_address, without_credentials
from mlflow_judgekit.tracking.pruning import SOURCE_ID, SOURCE_RUN_ID, outdated
from mlflow_judgekit.tracking.runs import Run
from mlflow_judgekit.tracking.store import is_missing, store_errors
from mlflow_judgekit.tracking.trace_client import THREADS, TraceClient

_logger = logging.getLogger(__name__)
_LINKS_PER_CALL = 100
_WRITES_PER_COMMIT = 200
_MAX_RATIONALE = 10_000
# After this many refusals in a row, the store is taken to refuse them all.
_MAX_REFUSALS = 3
# These errors concern the store or the user's access to it, and not one trace.
_STORE_WIDE = ("INTERNAL_ERROR", "PERMISSION_DENIED", "TEMPORARILY_UNAVAILABLE", "UNAUTHENTICATED")
# No error code is documented for a trace that has all the assessments that it may have.
_TRACE_IS_FULL = re.compile(
    r"(limit|maximum|exceed|more than|too many).{0,80}assessments"
    r"|assessments?.{0,80}(limit|exceed)",
    re.I,
)

# A trace's id, and the function that builds its feedback.
_Pending = tuple[str, Callable[[], Feedback]]


class TraceFeedback:
    """Writes in the background. A failure is counted and reported, and never ends the work."""

    def __init__(self, run: Run, name: str) -> None:
        self._run = run
        self._name = name
        self._waiting: deque[_Pending] = deque()
        self._written: list[str] = []
        self._new_traces: set[str] = set()
        self._added = 0
        self._refusals = 0
        self._problem = ""

    @property
    def failed(self) -> int:
        """How many feedbacks the store did not take, once the block has ended."""
        return self._added - len(self._written)

    def __enter__(self) -> "TraceFeedback":
        with store_errors():
            self._store = TraceClient()
        # A database takes one writer at a time, while the waits for a server can overlap.
        self._pool = ThreadPoolExecutor(THREADS if server_address() else 1, "judgekit-feedback")
        return self

    def add(
        self,
        trace_id: str | None,
        value: Any,
        rationale: str = "",
        metadata: Mapping[str, object] | None = None,
        *,
        span_id: str | None = None,
    ) -> None:
        """Queue a feedback. None is no verdict. Databricks shows it on the root span's id."""
        if trace_id is None or trace_id in self._new_traces:
            return
        self._added += 1
        pending = trace_id, partial(self._feedback, trace_id, value, rationale, metadata, span_id)
        self._waiting.append(pending)
        self._pool.submit(self._write_waiting)

    def for_new_trace(
        self, trace_id: str, value: Any, rationale: str, metadata: Mapping[str, object]
    ) -> Feedback:
        """Return a feedback for the caller to store with its trace, which saves a request.

        `add` then passes over that trace.
        """
        self._new_traces.add(trace_id)
        self._added += 1
        self._written.append(trace_id)
        return self._feedback(trace_id, value, rationale, metadata, None)

    def _feedback(
        self,
        trace_id: str,
        value: Any,
        rationale: str,
        metadata: Mapping[str, object] | None,
        span_id: str | None,
    ) -> Feedback:
        details = {k: printable(v) for k, v in (metadata or {}).items() if v is not None}
        text = shorten(printable(rationale or ""), _MAX_RATIONALE)
        return Feedback(
            trace_id=trace_id,
            name=self._name,
            value=encodable(value),
            error=(text or str(Message("No verdict."))) if value is None else None,
            rationale=text or None,
            source=AssessmentSource("CODE", SOURCE_ID),
            metadata={**details, SOURCE_RUN_ID: self._run.id},
            span_id=span_id,
        )

    def _write_waiting(self) -> None:
        """Write what has piled up in one commit where the store allows, or else one by one."""
        if not self._waiting:
            return
        most = _WRITES_PER_COMMIT if self._store.can_write_together else 1
        batch = _take(self._waiting, most)
        writes = (methodcaller("add_assessment", feedback()) for _, feedback in batch)
        if len(batch) > 1 and self._attempt(partial(self._store.write_together, writes)):
            self._written += [trace_id for trace_id, _ in batch]
        else:
            for trace_id, feedback in batch:
                self._write(trace_id, feedback)

    def _write(self, trace_id: str, feedback: Callable[[], Feedback]) -> None:
        def write() -> None:
            if on_databricks():
                self._make_room(trace_id)
            self._store.add_assessment(feedback())

        if self._attempt(write):
            self._written.append(trace_id)

    def _make_room(self, trace_id: str) -> None:
        assessments = self._store.get_trace_info(trace_id).assessments
        for key in outdated(assessments, self._name):
            # Another run may have deleted it, or this user may not be allowed to.
            with suppress(MlflowException):
                mlflow.delete_assessment(trace_id, key)

    def _attempt(self, write: Callable[[], object]) -> bool:
        if self._refusals >= _MAX_REFUSALS:
            return False
        try:
            with store_errors():
                write()
        except Exception as error:
            # A StoreError hides its cause if the store's address holds a password.
            cause = (isinstance(error, StoreError) and error.__context__) or error
            gone = is_missing(cause)
            self._refusals = 0 if _concerns_one_trace(cause) else self._refusals + 1
            self._problem = (
                Message("The trace no longer exists.")
                if gone
                else printable(without_credentials(str(error)))
            )
            return False
        self._refusals = 0
        return True

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        try:
            if kind is None:
                self._pool.shutdown()
                self._link_and_report()
        finally:
            self._pool.shutdown(cancel_futures=True)

    def _link_and_report(self) -> None:
        linked = True
        link = self._run.client.link_traces_to_run
        for ids in batched(self._written, _LINKS_PER_CALL):
            linked &= self._attempt(partial(link, list(ids), self._run.id))
        if self.failed:
            loss = Message(
                "{failed:,} of {total:,} traces did not get the feedback {name!r}.",
                failed=self.failed,
                total=self._added,
                name=self._name,
            )
        elif not linked:
            loss = Message("The traces could not be linked to the run.")
        else:
            return
        _logger.warning(joined(loss, Message("The run still holds every verdict."), self._problem))


def _take(queue: deque[_Pending], most: int) -> list[_Pending]:
    """Remove and return up to `most` items. Other threads may be taking them too."""
    taken: list[_Pending] = []
    with suppress(IndexError):
        while len(taken) < most:
            taken.append(queue.popleft())
    return taken


def _concerns_one_trace(error: BaseException) -> bool:
    if not isinstance(error, MlflowException):
        return False
    return error.error_code not in _STORE_WIDE or bool(_TRACE_IS_FULL.search(error.message))
