"""Reading and writing traces by the store's own quick calls, or else by MLflow's public ones."""

import copy
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, cached_property
from typing import Any, TypeVar

import mlflow
from mlflow.entities import Assessment, Span, Trace, TraceInfo
from mlflow.exceptions import MlflowException

from mlflow_judgekit.core.errors import StoreError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.tracking import compat
from mlflow_judgekit.tracking.location import on_databricks
from mlflow_judgekit.tracking.server import is_tracking_server
from mlflow_judgekit.tracking.settings import store_settings

T = TypeVar("T")
R = TypeVar("R")

# How many requests wait for a server at once.
THREADS = 8
_TRANSACTION_PARTS = ("open_session", "database_uri", "artifact_root", "add_assessment")
# The most rows that MLflow gives for one count.
_MAX_NAMES = 1_000


class TraceClient:
    def __init__(self) -> None:
        self.tracking_uri: str = mlflow.get_tracking_uri()
        self.public = mlflow.MlflowClient()
        self._store = compat.tracking_store(self.tracking_uri)
        self.is_remote = on_databricks() or is_tracking_server()

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Do `work` on each item: in threads for a server, and one by one for a database."""
        if not self.is_remote:
            return list(map(work, items))
        pool = ThreadPoolExecutor(THREADS)
        try:
            return list(pool.map(store_settings()(work), items))
        finally:
            pool.shutdown(cancel_futures=True)

    def get_trace(self, trace_id: str) -> Trace:
        trace: Trace = self.public.get_trace(trace_id, display=False)
        return trace

    def get_trace_info(self, trace_id: str) -> TraceInfo:
        get = self._part("get_trace_info")
        info: TraceInfo = get(trace_id) if get else self.get_trace(trace_id).info
        return info

    def get_trace_infos(self, trace_ids: Sequence[str]) -> list[TraceInfo] | None:
        """Return those that exist, or None if this store cannot fetch many at once."""
        return _if_implemented(self._part("get_trace_infos"), list(trace_ids))

    def get_traces(self, trace_ids: Sequence[str], location: str | None) -> list[Trace] | None:
        """Return those that exist, or None if this store cannot fetch many at once."""
        return _if_implemented(self._part("get_traces"), list(trace_ids), location)

    def assessment_names(self, experiment_ids: Sequence[str]) -> set[str] | None:
        """Return the name of every valid assessment, or None if this store cannot list them."""
        parts = list(map(compat.find, ("MetricAggregation", "AggregationType", "MetricViewType")))
        if None in parts:
            return None
        aggregation, kinds, views = parts
        count, by = [aggregation(kinds.COUNT)], "assessment_name"
        query = (list(experiment_ids), views.ASSESSMENTS, "assessment_count", count, [by])
        try:
            points = _if_implemented(self._part("count_traces"), *query, max_results=_MAX_NAMES)
        except MlflowException:
            # A server may allow searches and refuse this. The caller then searches instead.
            return None
        if points is None or len(points) == _MAX_NAMES:
            return None
        return {point.dimensions[by] for point in points}

    def set_trace_tag(self, trace_id: str, key: str, value: str) -> None:
        (self._part("set_trace_tag") or self.public.set_trace_tag)(trace_id, key, value)

    def add_assessment(self, assessment: Assessment) -> None:
        if add := self._part("add_assessment"):
            add(assessment)
        else:
            mlflow.log_assessment(str(assessment.trace_id), assessment)

    def add_trace(self, info: TraceInfo) -> TraceInfo:
        """Store a trace's tags and assessments. No public call can choose a trace's id."""
        # A trace must not be stored if its spans cannot follow.
        self._required("add_spans")
        stored: TraceInfo = self._required("add_trace")(info)
        return stored

    def add_spans(self, location: str, spans: Sequence[Span]) -> bool:
        """Store spans. Return False if this store keeps spans only as artifacts."""
        workspace = self.tracking_uri if on_databricks() else None
        add = self._required("add_spans")
        return _if_implemented(add, location, list(spans), tracking_uri=workspace) is not None

    @property
    def can_write_together(self) -> bool:
        """Whether to use `write_together`. SQLite waits for the disk at each commit."""
        is_sqlite = self.tracking_uri.startswith("sqlite")
        return is_sqlite and all(self._part(name) is not None for name in _TRANSACTION_PARTS)

    def write_together(self, writes: Iterable[Callable[["TraceClient"], object]]) -> None:
        """Call each of `writes` with a client, and commit either all of them or none."""
        client = copy.copy(self)
        client._store = self._second_store
        if get_experiment := self._part("get_experiment"):
            # MLflow looks the experiment up for each new trace, which is half of what that costs.
            setattr(client._store, compat.STORE_ATTRIBUTES["get_experiment"], cache(get_experiment))
        with self._part("open_session")(read_only=False) as session:
            same_session = nullcontext(session)
            setattr(
                client._store, compat.STORE_ATTRIBUTES["open_session"], lambda **_: same_session
            )
            transaction = session.get_transaction()
            for write in writes:
                write(client)
                session.flush()
                session.expunge_all()
                # MLflow rolls back when a trace exists already, which undoes earlier writes too.
                if session.get_transaction() is not transaction:
                    session.rollback()
                    break
            else:
                return
        raise StoreError(
            "A trace was stored meanwhile, perhaps by another import of this file. "
            "Run the import again."
        )

    @cached_property
    def _second_store(self) -> Any:
        """Another store on the same database leaves the user's own calls their own sessions."""
        return type(self._store)(self._part("database_uri"), self._part("artifact_root"))

    def _part(self, name: str) -> Any:
        return compat.store_attribute(self._store, name)

    def _required(self, name: str) -> Any:
        if (found := self._part(name)) is None:
            consequence = Message("New traces cannot be written.")
            raise compat.missing(compat.STORE_ATTRIBUTES[name], consequence)
        return found


def _if_implemented(call: Any, *args: object, **options: object) -> list[Any] | None:
    """Return what a store's call returns, or None if the store does not offer that call."""
    try:
        return list(call(*args, **options) or ()) if call else None
    except NotImplementedError:
        return None
    except MlflowException as error:
        if error.error_code != "NOT_IMPLEMENTED":
            raise
        return None
