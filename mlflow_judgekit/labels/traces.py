"""Finding an experiment's traces, in the quickest way that each store allows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from mlflow.entities import Trace, TraceInfo
from mlflow.exceptions import MlflowException

from mlflow_judgekit.core.batching import batched
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.labels.cells import as_text
from mlflow_judgekit.tracking.fetching import catalog_of, fetch_traces
from mlflow_judgekit.tracking.location import on_databricks
from mlflow_judgekit.tracking.store import unless_missing
from mlflow_judgekit.tracking.trace_client import TraceClient

Moment = datetime | date | timedelta | str

# The most that a server returns for one search.
PAGE = 500
_LARGEST_PAGE = 8_000
# Fewer traces than this are quicker to look up one by one than to search for.
_FEWEST_TO_SEARCH = 5
# A filter has no escapes. Anything else is matched here instead, so it cannot widen a search.
_SAFE_IN_FILTER = re.compile(r"\w([\w .\-/:@]*\w)?")
_AGO = re.compile(r"(\d{1,6})\s*([mhdw])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class Selection:
    """Which traces to look at."""

    tags: Mapping[str, Any] | None = None
    since: Moment | None = None
    until: Moment | None = None
    filter_string: str | None = None

    def clauses(self) -> list[str]:
        clauses = [
            f"tags.`{key}` = '{as_text(value)}'"
            for key, value in (self.tags or {}).items()
            if is_safe_in_filter(key) and is_safe_in_filter(as_text(value))
        ]
        if self.since is not None:
            clauses.append(f"trace.timestamp_ms >= {_milliseconds('since', self.since)}")
        if self.until is not None:
            clauses.append(f"trace.timestamp_ms < {_milliseconds('until', self.until)}")
        return [*clauses, self.filter_string] if self.filter_string else clauses

    def admits(self, info: TraceInfo) -> bool:
        return all(info.tags.get(key) == as_text(v) for key, v in (self.tags or {}).items())


def is_safe_in_filter(text: str) -> bool:
    return _SAFE_IN_FILTER.fullmatch(text) is not None


def _milliseconds(option: str, moment: Moment) -> int:
    try:
        if isinstance(moment, str) and (ago := _AGO.fullmatch(moment.strip())):
            moment = timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        if isinstance(moment, timedelta):
            moment = datetime.now() - moment
        if not isinstance(moment, datetime):
            moment = datetime.fromisoformat(str(moment).strip().replace("Z", "+00:00"))
        return int(moment.timestamp() * 1000)
    except (ValueError, OverflowError):
        raise InputError(
            "{option} must be a date or time such as 2027-01-31 or 2027-01-31T09:00, or an age "
            "such as 12h or 7d, not {moment!r}.",
            option=option,
            moment=moment,
        ) from None


class TraceStore:
    """The traces of one experiment."""

    def __init__(self, experiment_id: str, locations: Sequence[str] | None = None) -> None:
        self.experiment_id = experiment_id
        self.client = TraceClient()
        uri = self.client.tracking_uri
        self.on_databricks = on_databricks()
        self._is_sql = not self.on_databricks and urlsplit(uri).scheme not in ("", "file")
        # A SQL store and a server check a tag's name only when it is set later.
        self.takes_any_tag_name = self._is_sql
        # Set if the experiment keeps its traces in Unity Catalog.
        self.catalog: Any = None
        if self.on_databricks:
            self.catalog = self.client.public.get_experiment(experiment_id).trace_location
        home = self.catalog.full_table_prefix if self.catalog else experiment_id
        self.locations = [locations] if isinstance(locations, str) else list(locations or [home])
        self._finished_searches: dict[str, list[TraceInfo]] | None = None

    @contextmanager
    def only_reading(self) -> Iterator[None]:
        """Make each search once in this block, which must therefore write nothing."""
        self._finished_searches = {}
        try:
            yield
        finally:
            self._finished_searches = None

    def search(self, selection: Selection, *hints: str) -> Iterator[TraceInfo]:
        """Yield traces without their spans, newest first. A store may ignore `hints`."""
        finished, key = self._finished_searches, repr((selection, hints))
        if finished is None:
            yield from self._search(selection, *hints)
        elif key in finished:
            yield from finished[key]
        else:
            found = []
            for info in self._search(selection, *hints):
                found.append(info)
                yield info
            # A caller that stops early never gets here.
            finished[key] = found

    def _search(self, selection: Selection, *hints: str) -> Iterator[TraceInfo]:
        clauses, token, seen, size = selection.clauses(), None, set(), PAGE
        while True:
            try:
                page = self.client.public.search_traces(
                    locations=self.locations,
                    filter_string=" AND ".join([*hints, *clauses]) or None,
                    max_results=size,
                    page_token=token,
                    include_spans=False,
                )
            except MlflowException as error:
                if token or not self._may_be_refused_filter(error):
                    raise
                if hints:
                    hints = ()
                    continue
                if not selection.filter_string:
                    raise
                # If the search fails without any filter too, the user's is not to blame.
                self.client.public.search_traces(
                    locations=self.locations, max_results=1, include_spans=False
                )
                raise InputError(
                    "MLflow refused the filter {filter_string!r}: {reason} Write it as for "
                    "mlflow.search_traces, such as \"trace.status = 'OK'\".",
                    filter_string=selection.filter_string,
                    reason=error.message,
                ) from error
            for trace in page:
                # A trace that arrives meanwhile pushes one that was seen onto the next page.
                if trace.info.trace_id not in seen and selection.admits(trace.info):
                    seen.add(trace.info.trace_id)
                    yield trace.info
            if not (token := page.token):
                return
            # A database applies the filter to all traces for each page, so fewer pages are quicker.
            size = PAGE if self.client.is_remote else min(2 * size, _LARGEST_PAGE)

    def _may_be_refused_filter(self, error: MlflowException) -> bool:
        # Databricks reports any error inside a long-running search as an internal one.
        is_unexplained = self.on_databricks and error.error_code == "INTERNAL_ERROR"
        return is_unexplained or error.error_code in ("INVALID_PARAMETER_VALUE", "BAD_REQUEST")

    def infos(self, trace_ids: Sequence[str]) -> dict[str, TraceInfo]:
        """Return those of the traces that exist, in this experiment or another."""
        if not self.on_databricks:
            pages = self.client.each(self._infos_at_once, batched(trace_ids, 100))
            if None not in pages:
                return {info.trace_id: info for page in pages for info in page or ()}
        found = self.client.each(
            lambda key: unless_missing(self.client.get_trace_info, key), trace_ids
        )
        return {key: info for key, info in zip(trace_ids, found, strict=True) if info}

    def _infos_at_once(self, trace_ids: Sequence[str]) -> list[TraceInfo] | None:
        """MLflow's batch call makes three queries for each trace, and a search three in all."""
        found: dict[str, TraceInfo] = {}
        named = ", ".join(f"'{key}'" for key in trace_ids if is_safe_in_filter(key))
        if self._is_sql and named and len(trace_ids) >= _FEWEST_TO_SEARCH:
            # If the search is refused, the batch call finds them all, or says what is wrong.
            with suppress(MlflowException):
                page = self.client.public.search_traces(
                    locations=self.locations,
                    filter_string=f"attributes.request_id IN ({named})",
                    max_results=PAGE,
                    include_spans=False,
                )
                found = {trace.info.trace_id: trace.info for trace in page}
        elsewhere = [key for key in trace_ids if key not in found]
        if (rest := self.client.get_trace_infos(elsewhere) if elsewhere else []) is None:
            return None
        found |= {info.trace_id: info for info in rest}
        return [found[key] for key in trace_ids if key in found]

    def holds(self, info: TraceInfo) -> bool:
        return (catalog_of(info) or info.experiment_id) in (self.experiment_id, *self.locations)

    def with_spans(self, infos: Sequence[TraceInfo], *, wait: bool = True) -> Iterator[Trace]:
        """Yield the traces in order, a page at a time. One whose spans are gone is left out.

        With `wait`, spans in Unity Catalog get some time to appear.
        """
        return fetch_traces(self.client, infos, wait=wait)
