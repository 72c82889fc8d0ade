"""The labels that recorded verdicts can be graded against."""

from dataclasses import replace

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.step import step
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.recorded.naming import how_to_record
from mlflow_judgekit.study.recorded.source import Recordings, left_out_lines
from mlflow_judgekit.study.sample import Sample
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
        lines = problem, *left_out_lines(labels.skipped), remedy, how_to_record()
        raise InputError(joined(*lines, separator="\n"))
    # An earlier evaluation can have guided the prompt only if it came before these verdicts.
    first_used = recordings.of(judge.scorer).first_time_ms(labels)
    judge.given_at_ms = min(judge.given_at_ms, first_used)
    found = Sample.on(sample.scale, labels, judge.scorer.name)
    parts = "labels", "cases", "ties", "unsettled", "skipped"
    return replace(sample, **{name: getattr(found, name) for name in parts})
