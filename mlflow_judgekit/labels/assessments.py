"""People's labels among a trace's assessments, and the case that the trace makes."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mlflow.entities import Assessment, Expectation, Feedback, Trace, TraceInfo

from mlflow_judgekit.core.case import CORRECTION, RANDOM, RULING, Case, Label
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import FAIL, PASS
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.core.step import call, either, step
from mlflow_judgekit.labels.cells import as_expectations
from mlflow_judgekit.labels.files.rows import UNNAMED_REVIEWER
from mlflow_judgekit.labels.marks import (
    CASE_ID,
    as_given_receipt,
    is_as_imported,
    picked_tag,
    receipts_tag,
    reviewer_of,
    tags_of,
)
from mlflow_judgekit.labels.ranks import (
    Given,
    kinds_by_name,
    meant_name,
    person,
    standing,
    stored_name,
    votes_after_ruling,
)
from mlflow_judgekit.labels.steps import root_of, steps_of, tool_calls_of
from mlflow_judgekit.labels.traces import TraceStore, is_safe_in_filter
from mlflow_judgekit.tracking.feedback_names import AGREES, SCORE, is_named_after
from mlflow_judgekit.tracking.pruning import SOURCE_ID, SOURCE_RUN_ID
from mlflow_judgekit.tracking.spans import SESSION, texts_of

# MLflow puts these in the metadata of a scorer's feedback. MLflow 3.17 writes no digest.
SCORER_DIGEST = "mlflow.assessment.scorerDigest"
SCORER_VERSION = "mlflow.assessment.scorerVersion"

NOT_HUMAN = (
    Message("Feedback logged without a HUMAN source"),
    Message("If a person gave it, log it with source=AssessmentSource('HUMAN', 'their name')."),
)
NO_VALUE = (
    Message("Labels that are blank or hold several values"),
    Message("Give each of them one value."),
)
ON_OTHER_SPAN = (
    Message("Labels on a span other than the root"),
    Message("They are about that step, not the reply. To label the reply, select the root span."),
)
ON_AGREEMENT = (
    Message("Corrections of judgekit's '_agrees' or '_score' feedback"),
    Message("Change the label itself, which has the judge's name."),
)


def label_hints(name: str) -> list[str]:
    return [f"feedback.`{name}` IS NOT NULL"] if is_safe_in_filter(name) else []


def is_human(assessment: Any) -> bool:
    return isinstance(assessment, Feedback) and assessment.source.source_type == "HUMAN"


def run_of(feedback: Assessment) -> str | None:
    """Monitoring has no run. SQL stores may leave `run_id` empty, so the metadata comes first."""
    return (feedback.metadata or {}).get(SOURCE_RUN_ID) or feedback.run_id


def is_from_a_scorer(feedback: Feedback) -> bool:
    """Say whether MLflow ran a scorer and logged this."""
    marks = {SCORER_DIGEST, SCORER_VERSION}
    return bool(run_of(feedback)) or not marks.isdisjoint(feedback.metadata or {})


def is_verdict(found: Any) -> bool:
    """Say whether a judge gave this assessment, even if a person has overridden it since."""
    # An override copies the metadata of the verdict that it corrects, and may have any source.
    if not isinstance(found, Feedback) or found.overrides or found.source.source_id == SOURCE_ID:
        return False
    if found.source.source_type != "CODE":
        return bool(found.source.source_type == "LLM_JUDGE")
    # A label that a script logged is CODE too, but it names no scorer and comes from no run.
    return is_from_a_scorer(found) or found.source.source_id == found.name


def is_valid(assessment: Any) -> bool:
    return assessment.valid is not False


def by_age(info: TraceInfo) -> list[Any]:
    return sorted(info.assessments, key=lambda a: (a.last_update_time_ms, a.create_time_ms))


def _sessions_meant(info: TraceInfo) -> dict[str | None, str]:
    """Return the session that each session-level assessment is about, by the assessment's id."""
    meant: dict[str | None, str] = {}
    for found in sorted(info.assessments, key=lambda found: found.create_time_ms or 0):
        # A correction is about the same thing as the feedback that it corrects.
        inherited = meant.get(found.overrides) if found.overrides else None
        if session := (found.metadata or {}).get(SESSION, inherited):
            meant[found.assessment_id] = session
    return meant


def session_info(info: TraceInfo) -> TraceInfo:
    """Return the info with only the assessments of its whole session, unmarked for reading."""
    meant, own = _sessions_meant(info), []
    for found in info.assessments if meant else ():
        if meant.get(found.assessment_id, "") == info.trace_metadata.get(SESSION):
            own.append(copy.copy(found))
            own[-1].metadata = {k: v for k, v in (found.metadata or {}).items() if k != SESSION}
    return replace(info, assessments=own)


def on_reply(info: TraceInfo) -> list[Any]:
    """Return the assessments that are not about a whole session, oldest first."""
    meant = _sessions_meant(info)
    return [found for found in by_age(info) if found.assessment_id not in meant]


def history_of(info: TraceInfo, name: str, reviewer: str) -> list[Feedback]:
    """Return all the labels of this name that the reviewer has given, oldest first."""
    named = (found for found in on_reply(info) if found.name == name and is_human(found))
    return [label for label in named if reviewer_of(label) == reviewer]


def is_changed_by_a_person(history: Sequence[Feedback]) -> bool:
    """If all of a reviewer's labels are overridden, someone else has corrected them."""
    valid = list(filter(is_valid, history))
    return bool(history) and not (valid and all(map(is_as_imported, valid)))


def _has_span_labels(info: TraceInfo, name: str) -> bool:
    """Say whether it takes the trace's spans to tell which of its labels are the reply's."""
    named = [found for found in info.assessments if found.name in kinds_by_name(name)]
    return any(map(is_human, named)) and any(found.span_id for found in named)


def reply_info(trace: Trace, name: str, skips: Counter[Skip] | None = None) -> TraceInfo:
    """Return the trace's info without the feedback of this name that is on its inner spans."""
    roots = {span.span_id for span in trace.data.spans if span.parent_id is None}
    inner: set[str | None] = set()
    for found in sorted(trace.info.assessments, key=lambda found: found.create_time_ms or 0):
        if not isinstance(found, Feedback) or found.name not in kinds_by_name(name):
            continue
        # A correction is about the same span as the feedback that it corrects.
        if found.span_id not in roots if found.span_id else found.overrides in inner - {None}:
            inner.add(found.assessment_id)
            if skips is not None:
                skips[ON_OTHER_SPAN] += is_human(found) and is_valid(found)
    kept = [found for found in trace.info.assessments if found.assessment_id not in inner]
    return replace(trace.info, assessments=kept) if inner else trace.info


def reply_infos(store: TraceStore, infos: Iterable[TraceInfo], name: str) -> list[TraceInfo]:
    """As `reply_info` for each trace. Spans are fetched only where they matter."""
    given = list(infos)
    traces = store.with_spans([info for info in given if _has_span_labels(info, name)])
    narrowed = {trace.info.trace_id: reply_info(trace, name) for trace in traces}
    return [narrowed.get(info.trace_id, info) for info in given]


def picked_of(info: TraceInfo, name: str) -> str:
    """Say how the trace came to be labelled, as far as the trace itself shows."""
    if picked_tag(name) in info.tags:
        return str(info.tags[picked_tag(name)])
    named = [found for found in on_reply(info) if found.name == name]
    labels = list(filter(is_human, named))
    verdicts = {found.assessment_id for found in named if not is_human(found)}
    corrects_a_judge = any(label.overrides in verdicts for label in labels)
    return CORRECTION if corrects_a_judge and all(label.overrides for label in labels) else RANDOM


def labels_of(info: TraceInfo, name: str, skips: Counter[Skip] | None = None) -> tuple[Label, ...]:
    """Return the labels that count, and count in `skips` what only looks like one.

    Give it the result of `reply_info`, or labels on inner spans count too. For the labels of the
    whole session, give it the result of `session_info`.
    """
    given = given_labels(info, name, skips)
    if skips is not None and (count := votes_after_ruling(given)):
        skips[_after_a_ruling(name)] += count
    return standing(given)


def given_labels(info: TraceInfo, name: str, skips: Counter[Skip] | None = None) -> list[Given]:
    """Return every valid label, oldest first, including those that a later one has replaced."""
    skips = Counter() if skips is None else skips
    by_id = {assessment.assessment_id: assessment for assessment in info.assessments}
    feedback = [f for f in on_reply(info) if isinstance(f, Feedback) and is_valid(f)]
    kinds = kinds_by_name(name)
    given = []
    for place, found in enumerate(feedback):
        if found.name not in kinds:
            skips[ON_AGREEMENT] += is_human(found) and any(
                is_named_after(found.name, name, suffix) for suffix in (AGREES, SCORE)
            )
            meant = meant_name(found.name, name) if is_human(found) else None
            if meant and not _is_given_again(found, meant, feedback[place:]):
                skips[_misnamed(found.name, meant)] += 1
        elif not is_human(found):
            # A scorer's own feedback is CODE too, but it comes from a run and corrects nothing.
            is_code = found.source.source_type != "LLM_JUDGE"
            skips[NOT_HUMAN] += is_code and bool(found.overrides or not is_from_a_scorer(found))
        elif (value := _one_value(found.value)) is None:
            skips[NO_VALUE] += 1
        else:
            reason, is_imported = _own_reason(found, by_id), is_as_imported(found)
            label = Label(value, reason, reviewer_of(found), kind=kinds[found.name])
            is_unvouched = (
                is_imported
                and value in (PASS, FAIL)
                and as_given_receipt(label) not in info.tags.get(receipts_tag(name), "")
            )
            label = replace(label, may_be_rewritten=True) if is_unvouched else label
            given.append(Given(label, by_hand=not is_imported))
    return given


def _is_given_again(misnamed: Feedback, meant: str, later: Sequence[Feedback]) -> bool:
    authors = {person(reviewer_of(f)) for f in later if f.name == meant and is_human(f)}
    return person(reviewer_of(misnamed)) in authors


def _after_a_ruling(name: str) -> Skip:
    remedy = Message(
        "The ruling counts. To change it, add feedback named {ruling!r}.",
        ruling=stored_name(name, RULING),
    )
    return Message("Labels that contradict an earlier ruling"), remedy


def _misnamed(written: str, meant: str) -> Skip:
    cause = Message("Labels named {written!r} instead of {meant!r}", written=written, meant=meant)
    export = call("export_labels", written, "copied.csv")
    remedy = Message(
        "Add each again under the right name, or copy them all with {export} and then {load}.",
        export=either(export, "labels", "export", "copied.csv", "--judge", written),
        load=step("import_labels", "copied.csv", name=meant),
    )
    return cause, remedy


def _one_value(value: Any) -> Any:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return None if isinstance(value, list | dict) or not spelling(value) else value


def _own_reason(feedback: Feedback, by_id: Mapping[str | None, Any]) -> str:
    """A correction starts out with the rationale of what it corrects, which is someone else's."""
    reason, earlier, seen = feedback.rationale or "", feedback, set()
    while earlier.overrides and earlier.overrides in by_id and earlier.overrides not in seen:
        seen.add(earlier.overrides)
        earlier = by_id[earlier.overrides]
        is_own = is_human(earlier) and reviewer_of(earlier) == reviewer_of(feedback)
        theirs = (earlier.rationale or "").strip()
        if theirs and not is_own:
            reason = reason.strip().removeprefix(theirs).removesuffix(theirs).strip()
    return reason


def valid_expectations(info: TraceInfo) -> list[Expectation]:
    return [found for found in by_age(info) if isinstance(found, Expectation) and is_valid(found)]


def is_imported_expectation(expectation: Expectation) -> bool:
    """Say whether an import wrote this expectation, and nobody has edited it since."""
    is_unedited = expectation.last_update_time_ms == expectation.create_time_ms
    return bool(is_unedited and expectation.source.source_id == UNNAMED_REVIEWER)


def expectations_of(info: TraceInfo, *, by_people: bool = False) -> dict[str, Any] | None:
    """Return the latest value of each. `by_people` leaves out those that an import may change."""
    found = (e for e in valid_expectations(info) if not (by_people and is_imported_expectation(e)))
    return as_expectations({expectation.name: expectation.value for expectation in found})


def case_of(trace: Trace, name: str | None, *, keep: bool) -> Case:
    """Previews are cut short, so the text comes from the root span. It may have no outputs."""
    info = reply_info(trace, name) if name else trace.info
    inputs, outputs = texts_of(root_of(trace))
    calls = tool_calls_of(trace, ("TOOL", "RETRIEVER"))
    return Case(
        id=info.trace_id,
        inputs=inputs,
        outputs=outputs,
        expectations=expectations_of(info),
        labels=labels_of(info, name) if name else (),
        tags=tags_of(info),
        trace_id=info.trace_id,
        case_id=info.tags.get(CASE_ID),
        picked=picked_of(info, name) if name else RANDOM,
        timestamp_ms=info.request_time,
        session=info.trace_metadata.get(SESSION) or None,
        trace=trace if keep else None,
        tool_calls=tuple(replace(call, result=None) for call in calls),
        steps=steps_of(trace, has_reply=outputs is not None),
    )
