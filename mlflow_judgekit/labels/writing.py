"""New traces, written straight to the store.

MLflow's tracing API queues traces in the background, drops them when the queue is full, and
obeys the user's sampling, open span and open run. None of that may touch an import.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any

from mlflow.entities import (
    AssessmentSource,
    Expectation,
    Trace,
    TraceData,
    TraceInfo,
    TraceLocation,
    TraceState,
)

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.characters import encodable
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.turns import Turn
from mlflow_judgekit.labels.marks import (
    IMPORTED,
    OWN_CASE,
    ROUTED_COPY,
    about_session,
    imported_feedback,
    receipts,
    receipts_tag,
)
from mlflow_judgekit.labels.previews import imported_previews
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.tracking import compat
from mlflow_judgekit.tracking.spans import ROOT_NAME, SESSION, spans_of


def trace_id_for(store: TraceStore, case_key: str) -> str:
    """The same case always gets the same trace, so that no import can store it twice."""
    digits = "".join(digest([store.experiment_id, case_key, half]) for half in (0, 1))
    return f"trace:/{store.locations[0]}/{digits}" if store.catalog else f"tr-{digits}"


def expectation(
    trace_id: str,
    key: str,
    value: Any,
    overrides: str | None = None,
    about: Mapping[str, str] | None = None,
) -> Expectation:
    source = AssessmentSource("HUMAN", "imported")
    metadata = dict(about) if about else None
    reference = Expectation(key, encodable(value), source, trace_id, metadata=metadata)
    # MLflow 3.17 stores this field, but its constructor does not take it.
    reference.overrides = overrides
    return reference


def storable(store: TraceStore, case: Case) -> Case:
    """Spell out each NUL in the texts that PostgreSQL would refuse. Any server may run on it.

    Inputs, outputs and expectations are stored as JSON, and so keep theirs.
    """
    if not store.client.tracking_uri.startswith(("postgresql", "http")):
        return case
    return replace(
        case,
        labels=tuple(
            replace(label, reason=_no_nul(label.reason), reviewer=_no_nul(label.reviewer))
            for label in case.labels
        ),
        tags={_no_nul(key): _no_nul(value) for key, value in case.tags.items()},
        case_id=case.case_id and _no_nul(case.case_id),
        session=case.session and _no_nul(case.session),
    )


def _no_nul(text: str) -> str:
    return text.replace("\0", "\\x00")


def build_trace(
    store: TraceStore,
    trace_id: str,
    case: Case,
    name: str,
    tags: Mapping[str, str],
    time_ms: int,
) -> Trace:
    """For a conversation, this is the trace of its first turn, which holds the labels."""
    turn = case.turns[0] if case.turns else Turn(case.inputs, case.outputs)
    about = about_session(case)
    if case.labels:
        tags = {**tags, receipts_tag(name): receipts(case.labels)}
    info = TraceInfo(
        trace_id=trace_id,
        trace_location=_location(store),
        request_time=time_ms,
        execution_duration=0,
        state=TraceState.OK,
        **imported_previews(store, turn, case if ROUTED_COPY in tags else None),
        trace_metadata={
            "mlflow.trace_schema.version": "4" if store.catalog else "3",
            OWN_CASE: "true",
            **({SESSION: case.session} if case.session else {}),
            **about,
        },
        tags={**case.tags, **tags, IMPORTED: "true", "mlflow.traceName": ROOT_NAME},
        assessments=[
            *(imported_feedback(name, label, trace_id, about=about) for label in case.labels),
            *(
                expectation(trace_id, *item, about=about)
                for item in (case.expectations or {}).items()
            ),
        ],
    )
    return Trace(info, TraceData(spans_of(turn, trace_id, time_ms)))


def later_turns(store: TraceStore, first: Trace, case: Case) -> list[Trace]:
    """Return the traces of a conversation's other turns, a millisecond apart."""
    return [
        build_trace(
            store,
            trace_id_for(store, f"{first.info.trace_id} {place}"),
            # Each trace states the number of turns, so the list is rotated and not cut.
            Case("", turns=case.turns[place:] + case.turns[:place], session=case.session),
            "",
            {},
            first.info.request_time + place,
        )
        for place in range(1, len(case.turns))
    ]


def _location(store: TraceStore) -> TraceLocation:
    if store.catalog:
        return TraceLocation.from_databricks_uc_table_prefix(*store.locations[0].split("."))
    return TraceLocation.from_experiment_id(store.experiment_id)


def write_traces(store: TraceStore, traces: Sequence[Trace]) -> None:
    """Each trace is stored with its labels in one step, and its span in a second."""
    if store.client.can_write_together:
        spans = [span for trace in traces for span in trace.data.spans]
        starts = [methodcaller("add_trace", trace.info) for trace in traces]
        store.client.write_together(
            [*starts, methodcaller("add_spans", store.experiment_id, spans)]
        )
        return
    infos = store.client.each(store.client.add_trace, [trace.info for trace in traces])
    write_spans(store, [Trace(info, t.data) for info, t in zip(infos, traces, strict=True)])


def write_spans(store: TraceStore, traces: Sequence[Trace]) -> None:
    spans = [span for trace in traces for span in trace.data.spans]
    if store.catalog:
        store.client.add_spans(store.catalog.full_otel_spans_table_name, spans)
        return
    if not store.on_databricks and store.client.add_spans(store.experiment_id, spans):
        return

    # Databricks outside Unity Catalog, and a store of plain files, keep spans as an artifact.
    def upload(trace: Trace) -> None:
        location = trace.info.tags["mlflow.artifactLocation"]
        compat.upload_spans(location, store.client.tracking_uri, json.dumps(trace.data.to_dict()))

    store.client.each(upload, traces)
