"""Retrieved chunks as cases, for a scorer that gives a verdict on each chunk."""

import copy
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from mlflow.entities import Feedback, Span, Trace, TraceData, TraceInfo, TraceLocation, TraceState
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.skipped import Skip, tally
from mlflow_judgekit.core.step import verb_names
from mlflow_judgekit.judges.built_in import is_per_chunk
from mlflow_judgekit.labels.assessments import (
    case_of,
    is_human,
    is_valid,
    label_hints,
    labels_of,
    picked_of,
)
from mlflow_judgekit.labels.browsing import changes_among
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.picks import with_changes
from mlflow_judgekit.labels.resolve import Filtered, is_path, resolve_labels, traces_in
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.tracking import compat
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors

CHUNK_INDEX = "chunk_index"
_HOW_TO_LABEL = Message(
    "Put each label on the retriever span with the metadata chunk_index, or put a list there with "
    "one label for each chunk."
)
_NO_CHUNK = Message("Labels that name no single retrieved chunk"), _HOW_TO_LABEL
# A retriever span's id, and a chunk's place among its outputs.
_Place = tuple[str, int]


def labelled_chunks(labels: Any, name: str) -> LabelSet:
    """Return a case for each labelled chunk. In a table, a row's outputs are one chunk's text."""
    given = Filtered.of(labels)
    if given.source is None or (isinstance(given.source, str) and not is_path(given.source)):
        name = given.source or name
        with store_errors():
            store = TraceStore(active_experiment_id())
            infos = store.search(Selection(**given.filters), *label_hints(name))
            labelled = [info for info in infos if any(map(is_human, _named(info, name)))]
            return _in_traces(list(store.with_spans(labelled[::-1])), name)
    if traces := traces_in(labels):
        return _in_traces(traces, name)
    found = resolve_labels(labels, name)
    whole = [case for case in found if case.id == case.trace_id]
    if whole and (traces := [case.trace for case in whole if case.trace]):
        return _in_traces(traces, found.name)
    if any(case.trace_id and not is_chunk(case) for case in found):
        raise InputError(
            "These labels are about whole replies, and {name!r} judges each retrieved chunk. "
            "{remedy}",
            name=name,
            remedy=_HOW_TO_LABEL,
        )
    # The chunks of one question are not independent of each other.
    rows = (replace(case, session=case.session or case.question_key) for case in found)
    return replace(found, examples=tuple(map(_with_own_trace, rows)))


def is_chunk(case: Case) -> bool:
    return bool(case.trace_id) and case.id.startswith(f"{case.trace_id}#")


def require_single_chunks(judge: Scorer, cases: Iterable[Case]) -> None:
    if is_per_chunk(judge) and any(len(_chunks(case.trace)) > 1 for case in cases if case.trace):
        require_whole_replies(judge)


def require_whole_replies(judge: Scorer) -> None:
    if is_per_chunk(judge):
        raise InputError(
            "{name!r} gives a verdict on each retrieved chunk, and this needs one for each reply. "
            "These take such a judge: {verbs}.",
            name=judge.name,
            verbs=verb_names("evaluate", "compare", "gate"),
        )


def _in_traces(traces: Sequence[Trace], name: str) -> LabelSet:
    skips: Counter[Skip] = Counter()
    unique = {trace.info.trace_id: trace for trace in traces}.values()
    found = [pair for trace in unique for pair in _in_trace(trace, name, skips)]
    changes = changes_among({case.id: info for case, info in found}, name)
    cases = with_changes((case for case, _ in found), changes)
    if not cases:
        problem = Message("No retrieved chunk has a label named {name!r}.", name=name)
        raise InputError(joined(problem, _HOW_TO_LABEL))
    experiments = {trace.info.experiment_id for trace in unique}
    experiment_id = experiments.pop() if len(experiments) == 1 else None
    return LabelSet(name=name, examples=cases, skipped=tally(skips), experiment_id=experiment_id)


def _in_trace(trace: Trace, name: str, skips: Counter[Skip]) -> Iterable[tuple[Case, TraceInfo]]:
    """Yield each labelled chunk, with an info that holds only its own assessments."""
    chunks, whole = _chunks(trace), case_of(trace, None, keep=False)
    by_place = defaultdict(list)
    for feedback in _named(trace.info, name):
        placed = _placed(feedback, list(chunks), trace)
        skips[_NO_CHUNK] += not placed and is_human(feedback) and is_valid(feedback)
        for place, own in placed.items():
            by_place[place].append(own)
    for (span_id, index), text in chunks.items():
        info = replace(trace.info, assessments=[*by_place[span_id, index]])
        if labels := labels_of(info, name, skips):
            case = Case(
                id=f"{whole.id}#{span_id}/{index}",
                inputs=whole.inputs,
                outputs=text,
                labels=labels,
                tags=whole.tags,
                trace_id=whole.id,
                picked=picked_of(info, name),
                timestamp_ms=whole.timestamp_ms,
                # The chunks of one trace are not independent of each other.
                session=whole.session or whole.id,
            )
            yield _with_own_trace(case), info


def _named(info: TraceInfo, name: str) -> list[Feedback]:
    return [item for item in info.assessments if isinstance(item, Feedback) and item.name == name]


def _placed(feedback: Feedback, places: Sequence[_Place], trace: Trace) -> dict[_Place, Feedback]:
    """Return the feedback on each chunk that this one is about."""
    inner = {span.span_id for span in trace.data.spans if span.parent_id is not None}
    if feedback.span_id in inner:
        places = [place for place in places if place[0] == feedback.span_id]
    if (index := (feedback.metadata or {}).get(CHUNK_INDEX)) is not None:
        places = [place for place in places if str(place[1]) == str(index)]
    values = feedback.value if isinstance(feedback.value, list) else [feedback.value]
    if len(values) != len(places):
        return {}
    return {place: _with_value(feedback, x) for place, x in zip(places, values, strict=True)}


def _with_value(feedback: Feedback, value: Any) -> Feedback:
    own = copy.deepcopy(feedback)
    own.value = value
    return own


def _chunks(trace: Trace) -> dict[_Place, Any]:
    """Return each chunk's text, numbered as MLflow's scorer numbers them."""
    extract = compat.require("retrieved_chunks", Message("Retrieved chunks cannot be read."))
    return {
        (span_id, index): chunk["content"]
        for span_id, chunks in extract(trace).items()
        for index, chunk in enumerate(chunks)
    }


def _with_own_trace(case: Case) -> Case:
    """Give the case a trace that retrieves only its chunk, so that one call is one verdict."""
    trace_id = f"tr-{case.content * 2}"
    attributes = {
        "mlflow.traceRequestId": trace_id,
        "mlflow.spanType": "RETRIEVER",
        "mlflow.spanInputs": case.inputs,
        "mlflow.spanOutputs": [{"page_content": case.outputs}],
    }
    span = Span.from_dict(
        {
            "trace_id": trace_id,
            "span_id": digest(trace_id),
            "parent_span_id": None,
            "name": "chunk",
            "start_time_unix_nano": 0,
            "end_time_unix_nano": 0,
            "status": {"code": "STATUS_CODE_OK"},
            "attributes": {
                key: json.dumps(value, default=str) for key, value in attributes.items()
            },
        }
    )
    info = TraceInfo(trace_id, TraceLocation.from_experiment_id("0"), 0, TraceState.OK)
    return replace(case, trace=Trace(info, TraceData([span])))
