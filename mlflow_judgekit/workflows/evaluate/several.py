"""Several judges in one go: the labels of each, and their summary."""

from collections.abc import Sequence
from typing import Any

from mlflow_judgekit.judges.passing import declared_scale
from mlflow_judgekit.labels.own import Owner, own_labels
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.report.sections import GOOD_KAPPA
from mlflow_judgekit.study import trust
from mlflow_judgekit.study.derived import usage_of
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.job import StudiedJudge, distinct_labels
from mlflow_judgekit.study.sample import Sample, classes_to_list, shared_labels
from mlflow_judgekit.workflows.evaluate.result import Evaluations, JudgeSummary


def own_samples(
    judges: Sequence[StudiedJudge], labels: Any, classes: Sequence[object] | None
) -> list[Sample]:
    owners = [
        Owner(j.scorer.name, j.criterion, classes_to_list(declared_scale(j.scorer, classes)))
        for j in judges
    ]
    return [
        Sample.for_judge(judge.scorer, shared_labels([judge], own, classes), classes)
        for judge, own in zip(judges, own_labels(labels, owners), strict=True)
    ]


def summarise_all(judges: Sequence[StudiedJudge], evaluations: Sequence[Evaluation]) -> Evaluations:
    names = _names(judges, evaluations)
    return Evaluations(
        judges=Rows(map(_summary, names, evaluations)),
        evaluations=dict(zip(names, evaluations, strict=True)),
        missing_verdicts=[row for each in evaluations for row in each.missing_verdicts],
        usage=usage_of((j.scorer, e.table) for j, e in zip(judges, evaluations, strict=True)),
    )


def _names(judges: Sequence[StudiedJudge], evaluations: Sequence[Evaluation]) -> list[str]:
    """Return the shortest names that tell the judges apart."""
    full = [judge.scorer.name for judge in judges]
    for names in ([judge.criterion or judge.scorer.name for judge in judges], full):
        if len(set(names)) == len(names):
            return names
    return distinct_labels([evaluation.judge for evaluation in evaluations])


def _summary(name: str, evaluation: Evaluation) -> JudgeSummary:
    evidence, figures = evaluation.evidence, evaluation.evidence.figures
    kappa, low, high = figures.decisive if figures else (None, None, None)
    error_rate = max(evaluation.error_rate, figures.error_rate if figures else 0.0)
    checks = [
        trust.missing_check(error_rate),
        trust.evidence_check(evidence, GOOD_KAPPA, evaluation.steps),
    ]
    return JudgeSummary(
        name=name,
        labels_name=evaluation.labels_name,
        n=len(evidence.table.cases),
        basis=evidence.basis,
        measure=evaluation.measure,
        kappa=kappa,
        kappa_low=low,
        kappa_high=high,
        agreement=figures.agreement if figures else None,
        error_rate=error_rate,
        status=trust.worst(checks).status,
        remedy=trust.worst(checks).remedy,
        run_id=evaluation.run_id,
        url=evaluation.url,
    )
