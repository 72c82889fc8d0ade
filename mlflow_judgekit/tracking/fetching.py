"""Fetching the spans of many traces, in the quickest way that each store allows."""

from collections.abc import Iterator, Sequence
from functools import partial

from mlflow.entities import Trace, TraceInfo

from mlflow_judgekit.core.batching import batched
from mlflow_judgekit.tracking.arrival import still_late
from mlflow_judgekit.tracking.large_traces import are_large, fetch_alone
from mlflow_judgekit.tracking.location import on_databricks
from mlflow_judgekit.tracking.server import is_tracking_server
from mlflow_judgekit.tracking.store import unless_missing
from mlflow_judgekit.tracking.trace_client import TraceClient

SPANS_LOCATION = "mlflow.trace.spansLocation"
# How many traces are held in memory at once.
_PAGE = 500
# About this many traces of a page show whether its traces are large.
_SAMPLED = 5


def fetch_traces(client: TraceClient, infos: Sequence[TraceInfo], *, wait: bool) -> Iterator[Trace]:
    """Yield the traces in order. With `wait`, spans in Unity Catalog get some time to appear."""
    for page in batched(infos, _PAGE):
        found = _fetch_large(client, page) if is_tracking_server() else {}
        found |= _fetch_in_batches(client, [info for info in page if info.trace_id not in found])
        if wait:
            # Once a wait has been in vain, the later pages are not waited for.
            wait = _add_late(client, page, found)
        yield from (found[info.trace_id] for info in page if info.trace_id in found)


def catalog_of(info: TraceInfo) -> str | None:
    location = info.trace_location
    if location.uc_table_prefix:
        return str(location.uc_table_prefix.full_table_prefix)
    return location.uc_schema.schema_location if location.uc_schema else None


def _is_in_database(info: TraceInfo) -> bool:
    """Say whether a trace's spans are in the store's own tables, and not in an artifact."""
    return info.tags.get(SPANS_LOCATION) == "TRACKING_STORE" and not on_databricks()


def _fetch_large(client: TraceClient, page: Sequence[TraceInfo]) -> dict[str, Trace]:
    """Fetch a sample of the page. If those traces are large, fetch the others one at a time."""
    stored = list(filter(_is_in_database, page))
    if (spacing := len(stored) // _SAMPLED) < 2:
        return {}
    traces = list(_fetch_in_batches(client, stored[::spacing]).values())
    first, *others = (info for place, info in enumerate(stored) if place % spacing)
    # One is tried first, so that a server without that route is not asked for each trace.
    if are_large(traces) and (trace := fetch_alone(first)):
        traces += [trace, *filter(None, client.each(fetch_alone, others))]
    return {trace.info.trace_id: trace for trace in traces}


def _fetch_in_batches(client: TraceClient, infos: Sequence[TraceInfo]) -> dict[str, Trace]:
    # A place is a Unity Catalog location, "" for the database, or None for artifacts.
    places: dict[str | None, list[str]] = {}
    for info in infos:
        place = catalog_of(info) or ("" if _is_in_database(info) else None)
        places.setdefault(place, []).append(info.trace_id)
    batches = [
        (place, batch)
        for place, ids in places.items()
        for batch in batched(ids, 1 if place is None else 10 if place else 100)
    ]
    fetched = client.each(partial(_fetch_batch, client), batches)
    return {trace.info.trace_id: trace for traces in fetched for trace in traces}


def _fetch_batch(client: TraceClient, batch: tuple[str | None, Sequence[str]]) -> list[Trace]:
    place, ids = batch
    found = None if place is None else client.get_traces(ids, place or None)
    if found is None:
        singles = (unless_missing(client.get_trace, trace_id) for trace_id in ids)
        found = [trace for trace in singles if trace]
    return found


def _add_late(client: TraceClient, page: Sequence[TraceInfo], found: dict[str, Trace]) -> bool:
    """Add to `found` the traces that Unity Catalog is late with. Return whether all came."""

    def is_whole(key: str) -> bool:
        return key in found and any(span.parent_id is None for span in found[key].data.spans)

    def arrived(ids: set[str]) -> list[str]:
        found.update(_fetch_in_batches(client, [info for info in page if info.trace_id in ids]))
        return list(filter(is_whole, ids))

    late = [info.trace_id for info in page if catalog_of(info) and not is_whole(info.trace_id)]
    return not still_late(late, arrived)
