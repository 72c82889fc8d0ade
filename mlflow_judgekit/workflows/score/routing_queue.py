"""Putting routed answers in a review queue, once each."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mlflow.entities import Feedback, Trace, TraceInfo

from mlflow_judgekit.core.batching import batched
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.labels.assessments import labels_of, reply_infos
from mlflow_judgekit.labels.confirming import confirm_stored
from mlflow_judgekit.labels.marks import CASE_ID, ROUTED_COPY, picked_tag
from mlflow_judgekit.labels.previews import fits_the_columns
from mlflow_judgekit.labels.queues import add_to_queue
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.labels.writing import (
    build_trace,
    storable,
    trace_id_for,
    write_spans,
    write_traces,
)
from mlflow_judgekit.study.grading import Grader
from mlflow_judgekit.tracking.server import require_current_server
from mlflow_judgekit.tracking.store import store_errors

PICKED = "routed"
_BATCH = 200

# Given an answer and the id of its new trace, this returns the feedback to store with the trace.
FirstFeedback = Callable[[Case, str], Feedback]


@dataclass(frozen=True)
class Routed:
    # The id of each answer's trace, by the id of its case.
    trace_ids: Mapping[str, str] = field(default_factory=dict)
    # The ids of the cases that this call put in the queue. Of several copies, it is the first.
    added: frozenset[str] = frozenset()
    url: str | None = None


def send_to_people(
    grader: Grader, cases: Sequence[Case], queue: str, experiment_id: str, feedback: FirstFeedback
) -> Routed:
    """Queue the answers that are neither in the queue nor labelled already."""
    first, *others = names = [judge.info.name for judge in grader.judges.values()]
    with store_errors():
        store = TraceStore(experiment_id)
        trace_ids, infos = _traces_of(store, cases, names, feedback)
        unlabelled = {
            info.trace_id
            for name in names
            for info in reply_infos(store, infos.values(), name)
            if not labels_of(info, name)
        }
    waiting = [key for key in trace_ids.values() if key in unlabelled or key not in infos]
    if not waiting:
        return Routed(trace_ids)
    new = {trace_ids[case.id]: case for case in reversed(cases) if trace_ids[case.id] not in infos}
    queued = add_to_queue(
        first,
        waiting,
        also=others,
        picked=PICKED,
        ready={key for key, case in new.items() if fits_the_columns(case)},
        queue=queue,
        scale=grader.scale.scale,
        judges=[judge.scorer for judge in grader.judges.values()],
        experiment_id=experiment_id,
    )
    first_cases = {key: case_id for case_id, key in reversed(trace_ids.items())}
    return Routed(trace_ids, frozenset(first_cases[key] for key in queued.added), queued.url)


def _traces_of(
    store: TraceStore, cases: Sequence[Case], names: Sequence[str], feedback: FirstFeedback
) -> tuple[dict[str, str], dict[str, TraceInfo]]:
    """Return the id of each case's trace, and those of the traces that were there before.

    A queue holds only the experiment's own traces, so any other answer is stored as one.
    """
    known = store.infos(list({case.trace_id for case in cases if case.trace_id}))
    own = {key: info for key, info in known.items() if store.holds(info)}
    # A copy's id differs from an import's, or the file's labels would later count as picked.
    ids = {
        case.id: str(case.trace_id)
        if case.trace_id in own
        else trace_id_for(store, f"{PICKED} {case.content}")
        for case in cases
    }
    copies = {ids[case.id]: case for case in reversed(cases) if ids[case.id] not in own}
    stored = store.infos(list(copies))
    new = [key for key in copies if key not in stored]
    now = time.time_ns() // 10**6

    def build(key: str) -> Trace:
        case = storable(store, replace(copies[key], labels=()))
        return build_trace(store, key, case, names[0], _marks(case, names), now)

    def with_feedback(key: str) -> Trace:
        trace = build(key)
        trace.info.assessments.append(feedback(copies[key], key))
        return trace

    require_current_server()
    for batch in batched(new, _BATCH):
        write_traces(store, list(map(with_feedback, batch)))
    confirm_stored(store, names[0], dict.fromkeys(new, False))
    # A run that was cut short may have stored a trace without its text.
    whole = {t.info.trace_id for t in store.with_spans(list(stored.values())) if t.data.spans}
    if bare := stored.keys() - whole:
        write_spans(store, [Trace(stored[key], build(key).data) for key in bare])
    return ids, own | stored


def _marks(case: Case, names: Sequence[str]) -> dict[str, str]:
    """The pick is marked now, since a tag that is set later costs a request of its own."""
    picks = {picked_tag(name): PICKED for name in names}
    return {ROUTED_COPY: "true", **picks} | ({CASE_ID: case.case_id} if case.case_id else {})
