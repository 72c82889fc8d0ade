"""The labels that an estimate rests on: given ones, or those of an earlier evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.direction import direction_needed
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.judges.passing import passing_of
from mlflow_judgekit.study.evaluation import Evaluation, evaluations_of, load_evaluation
from mlflow_judgekit.study.evidence import Evidence
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.outdated import require_current
from mlflow_judgekit.study.recorded.labelled import recorded_sample
from mlflow_judgekit.study.recorded.source import Recordings
from mlflow_judgekit.study.sample import Sample


@dataclass(frozen=True)
class Labelled:
    name: str
    # Every case with a majority label, whether or not it is evidence.
    cases: Sequence[Case]
    # The ids of the cases on which reviewers tie.
    ties: Sequence[str]
    # What is not among the cases, such as the ties.
    unusable: Sequence[Skipped]
    # Its table has the verdicts that are known already: an evaluation's, or held-out ones.
    evidence: Evidence


def labelled_for(
    judge: StudiedJudge,
    labels: Any,
    evaluation: Evaluation | str | None,
    recordings: Recordings | None,
) -> Labelled:
    if evaluation:
        found = _from_evaluation(judge, labels, evaluation)
    else:
        sample = Sample.for_judge(judge.scorer, labels)
        if recordings:
            sample = recorded_sample(recordings, judge, sample)
        ties = [case.id for case in sample.ties]
        evidence = sample.evidence_for([judge])
        found = Labelled(sample.labels.name, sample.cases, ties, sample.skipped, evidence)
    scale = found.evidence.table.scale
    if scale.kind == "yes_no":
        raise direction_needed(judge.scorer.name)
    # An evaluation remembers the direction that it was given.
    if not scale.answers:
        judge.require_direction()
    if scale.kind != "pass_fail":
        raise InputError(
            "A pass rate needs a pass or fail judge, and {judge} answers {scale}.",
            judge=judge.info.label,
            scale=scale,
        )
    return found


def _from_evaluation(judge: StudiedJudge, labels: Any, evaluation: Evaluation | str) -> Labelled:
    stored = evaluation if isinstance(evaluation, Evaluation) else load_evaluation(evaluation)
    if stored.judge.digest != judge.info.digest:
        raise InputError(
            "The evaluation {run_id} is of {evaluated}, whose errors are not those of {judge}. "
            "Evaluate this judge, or leave the evaluation out.",
            run_id=stored.run_id,
            evaluated=stored.judge.label,
            judge=judge.info.label,
        )
    require_current(stored)
    (stored,) = evaluations_of([stored], labels, passing=passing_of(judge.scorer))
    return Labelled(
        stored.labels_name, stored.table.cases, stored.conflicts, stored.skipped, stored.evidence
    )
