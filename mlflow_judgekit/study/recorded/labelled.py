"""The labels that recorded verdicts can be graded against, and which of those are a fair sample."""

from collections.abc import Sequence
from dataclasses import replace

from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import CONFIRMATION, CORRECTION, RANDOM, Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.step import step
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.labels.assessments import label_hints, labels_of, session_info
from mlflow_judgekit.labels.loading import find_labels
from mlflow_judgekit.labels.marks import IMPORTED, picked_tag
from mlflow_judgekit.labels.traces import Selection
from mlflow_judgekit.study.derived import as_answered, as_asked
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.recorded.naming import HOW_TO_RECORD
from mlflow_judgekit.study.recorded.source import Recordings, left_out_lines
from mlflow_judgekit.study.sample import Sample
from mlflow_judgekit.study.visible import Sight
from mlflow_judgekit.tracking.store import store_errors


@store_errors()
def recorded_sample(recordings: Recordings, judge: StudiedJudge, sample: Sample) -> Sample:
    """Return the part of a sample on which the judge has recorded verdicts."""
    labelled = replace(sample.labels[:], skipped=sample.labels.skipped)
    labels = recordings.narrow([judge.scorer], labelled)
    if not labels:
        problem = Message(
            "No labelled trace has a recorded verdict of {judge}.", judge=judge.info.label
        )
        remedy = Message(
            "To label traces that have one, run {review}.",
            review=step("review", labels.name, recorded=True),
        )
        lines = problem, *left_out_lines(labels.skipped), remedy, HOW_TO_RECORD
        raise InputError(joined(*lines, separator="\n"))
    # An earlier evaluation can have guided the prompt only if it came before these verdicts.
    first_used = recordings.of(judge.scorer).first_time_ms(labels)
    judge.given_at_ms = min(judge.given_at_ms, first_used)
    picks = _settled_picks(recordings, judge, replace(sample, labels=labels))
    cases = tuple(replace(case, picked=picks.get(case.id, case.picked)) for case in labels)
    found = Sample.on(sample.scale, replace(labels, examples=cases), judge.scorer.name)
    parts = "labels", "cases", "ties", "unsettled", "skipped"
    return replace(sample, **{name: getattr(found, name) for name in parts})


def confirmed(
    recordings: Recordings, judge: StudiedJudge, labels_name: str, scale: Scale
) -> frozenset[str]:
    """Return the ids of the confirmations. A random draw needs them, or it would be too hard."""
    labels = find_labels(recordings.store, labels_name, Selection())
    if not labels.corrections:
        return frozenset()
    try:
        sample = Sample.on(scale, Sight.of(judge.scorer).narrow(labels))
        cases = recorded_sample(recordings, judge, sample).cases
    except InputError:
        # No label can be held against a verdict yet.
        return frozenset()
    return frozenset(case.id for case in cases if case.picked == CONFIRMATION)


def with_picks_of(evaluated: Sequence[Case], cases: Sequence[Case]) -> list[Case]:
    """Carry what `recorded_sample` settled over to the same labels, when they are loaded again."""
    earlier = {case.id: case.picked for case in evaluated}
    settled = {(RANDOM, CONFIRMATION), (CORRECTION, RANDOM)}
    return [
        replace(case, picked=earlier[case.id])
        if (case.picked, earlier.get(case.id)) in settled
        else case
        for case in cases
    ]


def _settled_picks(recordings: Recordings, judge: StudiedJudge, sample: Sample) -> dict[str, str]:
    """Return the `picked` of each case that the corrections among the labels overrule.

    Corrections are no random sample, so they do not count. But then the other labels flatter the
    judge, if people gave those only where they agreed with it.
    """
    if not (corrections := [case for case in sample.labels if case.picked == CORRECTION]):
        return {}
    if _is_every_verdict_labelled(recordings, judge, sample):
        return {case.id: RANDOM for case in corrections}
    cases = [
        case for case in sample.labels if _follows_the_verdict(recordings, judge, sample, case)
    ]
    batch = Batch(judge.scorer, cases)
    verdicts = as_answered(batch, *recordings.answer([as_asked(batch)]))
    scale = sample.scale_with(verdict for row in verdicts.values() for verdict in row)
    table = VerdictTable(cases, [Column(judge.info, verdicts)], scale)
    pairs = [(table.usual(case), label) for case, label in zip(cases, table.human, strict=True)]
    agreements = {said == label for said, label in pairs if None not in (said, label)}
    return {case.id: CONFIRMATION for case in cases} if agreements == {True} else {}


def _is_every_verdict_labelled(recordings: Recordings, judge: StudiedJudge, sample: Sample) -> bool:
    """This looks at the whole experiment, so that no filter can change the answer."""
    recording, name = recordings.of(judge.scorer), sample.labels.name
    infos = recordings.store.search(Selection(), *label_hints(recording.name))
    judged = filter(recording.has_verdict_on, infos)
    return all(labels_of(info, name) or labels_of(session_info(info), name) for info in judged)


def _follows_the_verdict(
    recordings: Recordings, judge: StudiedJudge, sample: Sample, case: Case
) -> bool:
    """Tell whether someone chose to label the case with the judge's verdict before their eyes."""
    name, tags = sample.labels.name, recordings.infos[str(case.trace_id)].tags
    if case.picked != RANDOM or picked_tag(name) in tags or IMPORTED in tags:
        return False
    return not recordings.of(judge.scorer).is_labelled_first(case, name)
