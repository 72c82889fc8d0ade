"""People's labels among a trace's assessments, and the marks that we leave on traces."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mlflow.entities import AssessmentSource, Expectation, Feedback, Trace, TraceInfo

from mlflow_judgekit.core.case import CORRECTION, RANDOM, VOTE, Case, Label
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import FAIL, PASS, spelling
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.labels.cells import as_expectations, as_text
from mlflow_judgekit.labels.files.rows import OWN_PREFIXES, UNNAMED_REVIEWER
from mlflow_judgekit.labels.ranks import (
    Given,
    kinds_by_name,
    meaning,
    meant_name,
    person,
    standing,
    stored_name,
)
from mlflow_judgekit.labels.steps import root_of, steps_of, tool_calls_of
from mlflow_judgekit.labels.traces import TraceStore, is_safe_in_filter
from mlflow_judgekit.report.text import command
from mlflow_judgekit.tracking.feedback import feedback_name
from mlflow_judgekit.tracking.pruning import SOURCE_RUN_ID
from mlflow_judgekit.tracking.spans import SESSION, texts_of

# On a trace, this tag says that an import made it. On a label, this key holds its `_seal`.
IMPORTED = "judgekit.imported"
CASE_ID = "judgekit.id"
# In the metadata of an imported trace that cannot be an earlier one with another reference.
OWN_CASE = "judgekit.own_case"
# In the metadata of an imported conversation's traces and labels: how many turns it had.
TURNS_SEEN = "judgekit.turns"
# On the worst rows of a scored file, which were stored only so that they could be queued.
ROUTED_COPY = "judgekit.routed_copy"
# MLflow puts this on the traces that a scorer's own calls leave.
SCORER_TRACE = "mlflow.trace.sourceScorer"
# MLflow puts these in the metadata of a scorer's feedback. MLflow 3.17 writes no digest.
SCORER_DIGEST = "mlflow.assessment.scorerDigest"
SCORER_VERSION = "mlflow.assessment.scorerVersion"
# This many receipts fit in one tag.
_MAX_RECEIPTS = 200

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


def picked_tag(name: str) -> str:
    # A label's name may hold characters that a tag's name may not.
    return f"judgekit.picked.{digest(name)}"


def pool_tag(name: str) -> str:
    """Marks every trace that a pick chose among, with the time of the pick in milliseconds."""
    return f"judgekit.pool.{digest(name)}"


def awaited_tag(name: str) -> str:
    """Marks a case that was imported under this name without a label."""
    return f"judgekit.unlabelled.{digest(name)}"


def receipts_tag(name: str) -> str:
    """Lists the labels that imports have written, since MLflow keeps no sign of a deleted one."""
    return f"judgekit.receipts.{digest(name)}"


def label_hints(name: str) -> list[str]:
    return [f"feedback.`{name}` IS NOT NULL"] if is_safe_in_filter(name) else []


def receipt(value: Any, reviewer: str, kind: str = VOTE) -> str:
    """Return the entry in `receipts_tag` which shows that an import wrote this label."""
    return digest([meaning(value), *_whose(reviewer, kind)])


def _as_given_receipt(label: Label) -> str:
    """Return the entry which shows that the file itself said pass or fail, and not yes or no."""
    return digest(["as given", label.value, *_whose(label.reviewer, label.kind)])


def _whose(reviewer: str, kind: str) -> list[str]:
    # The receipts of votes were stored before labels had kinds.
    return [reviewer] if kind == VOTE else [reviewer, kind]


def receipts(labels: Sequence[Label], earlier: str = "") -> str:
    as_given = (_as_given_receipt(label) for label in labels if label.is_pass_or_fail_as_given)
    written = (receipt(label.value, label.reviewer, label.kind) for label in labels)
    listed = dict.fromkeys([*earlier.split(), *as_given, *written])
    return " ".join(list(listed)[-_MAX_RECEIPTS:])


def is_traffic(info: TraceInfo) -> bool:
    """Say whether a trace belongs in a sample of what the app does."""
    return ROUTED_COPY not in info.tags and SCORER_TRACE not in info.tags


def is_human(assessment: Any) -> bool:
    return isinstance(assessment, Feedback) and assessment.source.source_type == "HUMAN"


def is_from_a_scorer(feedback: Feedback) -> bool:
    """Say whether MLflow ran a scorer and logged this. SQL stores leave `run_id` empty."""
    marks = {SOURCE_RUN_ID, SCORER_DIGEST, SCORER_VERSION}
    return bool(feedback.run_id) or not marks.isdisjoint(feedback.metadata or {})


def is_valid(assessment: Any) -> bool:
    return assessment.valid is not False


def by_age(info: TraceInfo) -> list[Any]:
    return sorted(info.assessments, key=lambda a: (a.last_update_time_ms, a.create_time_ms))


def reviewer_of(feedback: Feedback) -> str:
    return feedback.source.source_id or "default"


def imported_feedback(
    name: str,
    label: Label,
    trace_id: str,
    overrides: str | None = None,
    about: Mapping[str, str] | None = None,
) -> Feedback:
    return Feedback(
        name=stored_name(name, label.kind),
        value=label.value,
        rationale=label.reason or None,
        source=AssessmentSource("HUMAN", label.reviewer),
        trace_id=trace_id,
        metadata={IMPORTED: _seal(label, overrides), **(about or {})},
        overrides=overrides,
    )


def about_session(case: Case) -> dict[str, str]:
    """Return the metadata that makes an assessment one of this whole conversation, if it is one."""
    return {SESSION: str(case.session), TURNS_SEEN: str(len(case.turns))} if case.turns else {}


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


def is_as_imported(feedback: Feedback) -> bool:
    """Say whether an import wrote this label, and nobody has changed it since."""
    seal = (feedback.metadata or {}).get(IMPORTED)
    label = Label(feedback.value, feedback.rationale or "", reviewer_of(feedback))
    return seal is not None and seal == _seal(label, feedback.overrides)


def history_of(info: TraceInfo, name: str, reviewer: str) -> list[Feedback]:
    """Return all the labels of this name that the reviewer has given, oldest first."""
    named = (found for found in on_reply(info) if found.name == name and is_human(found))
    return [label for label in named if reviewer_of(label) == reviewer]


def is_changed_by_a_person(history: Sequence[Feedback]) -> bool:
    """If all of a reviewer's labels are overridden, someone else has corrected them."""
    valid = list(filter(is_valid, history))
    return bool(history) and not (valid and all(map(is_as_imported, valid)))


def _seal(label: Label, overrides: str | None) -> str:
    """Return a digest of the label as imported, which any later edit breaks.

    A plain flag would not do, since the UI edits in place and copies metadata into corrections.
    """
    return digest([as_text(label.value), label.reason, label.reviewer, overrides or None])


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
    return standing(given_labels(info, name, skips))


def given_labels(info: TraceInfo, name: str, skips: Counter[Skip] | None = None) -> list[Given]:
    """Return every valid label, oldest first, including those that a later one has replaced."""
    skips = Counter() if skips is None else skips
    by_id = {assessment.assessment_id: assessment for assessment in info.assessments}
    feedback = [f for f in on_reply(info) if isinstance(f, Feedback) and is_valid(f)]
    kinds, ours = kinds_by_name(name), [feedback_name(name, end) for end in ("_agrees", "_score")]
    given = []
    for place, found in enumerate(feedback):
        if found.name not in kinds:
            skips[ON_AGREEMENT] += is_human(found) and found.name in ours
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
                and _as_given_receipt(label) not in info.tags.get(receipts_tag(name), "")
            )
            label = replace(label, may_be_rewritten=True) if is_unvouched else label
            given.append(Given(label, by_hand=not is_imported))
    return given


def _is_given_again(misnamed: Feedback, meant: str, later: Sequence[Feedback]) -> bool:
    authors = {person(reviewer_of(f)) for f in later if f.name == meant and is_human(f)}
    return person(reviewer_of(misnamed)) in authors


def _misnamed(written: str, meant: str) -> Skip:
    cause = Message("Labels named {written!r} instead of {meant!r}", written=written, meant=meant)
    remedy = Message(
        "Add each again under the right name, or copy them all with {export} and then {load}.",
        export=command("labels export copied.csv --judge", written),
        load=command("labels import copied.csv --judge", meant),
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


def tags_of(info: TraceInfo) -> dict[str, str]:
    return {k: v for k, v in sorted(info.tags.items()) if not k.startswith(OWN_PREFIXES)}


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
