"""Run a judge repeatedly on labelled cases, and log how well it agrees with people."""

from collections.abc import Sequence
from typing import Any

from mlflow_judgekit.judges.passing import lacks_direction
from mlflow_judgekit.judges.rubric import Criteria
from mlflow_judgekit.judges.scales import on_scale
from mlflow_judgekit.study.evaluation import (
    evaluate_samples,
)
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.panel import Judges, is_list, members_of
from mlflow_judgekit.study.plan import model_verb
from mlflow_judgekit.study.recorded.labelled import recorded_sample
from mlflow_judgekit.study.recorded.source import Recordings
from mlflow_judgekit.study.sample import Sample, shared_labels
from mlflow_judgekit.study.watches import mark_as_by_evaluate
from mlflow_judgekit.workflows.evaluate.several import own_samples, summarise_all


@model_verb
def evaluate(
    judge: Judges,
    labels: Any = None,
    *,
    recorded: bool = False,
    repeats: int = 5,
    concurrency: int | None = None,
    max_calls: int | None = None,
    by: Sequence[str] | None = None,
    classes: Sequence[object] | None = None,
    passing: object = None,
    threshold: float | str | None = None,
    order: Sequence[str] | None = None,
    criteria: Sequence[str] | None = None,
) -> Any:
    """Measure a judge against people's labels, and log one MLflow run.

    Args:
        judge: Any MLflow scorer, a registered "name" or "name@version", or a YAML file. Or a
            rubric, or a list of judges, which share one budget.
        labels: A label set, a label name, a file, a DataFrame or a list of traces. By default, the
            labels that bear the judge's name in the active experiment. For several judges, a
            table has a column named after each judge or criterion; `{name: labels}` works too.
        recorded: Use the verdicts that monitoring or `mlflow.genai.evaluate` put on the traces, and
            call no model. The judge may then be just the name of its feedback.
        repeats: How many times the judge is asked about each case. With `recorded`, the most
            verdicts to use from one trace.
        concurrency: The most calls in flight. By default it starts low and rises by itself.
        max_calls: A hard limit on calls of the judge, with retries but not 429s. One call of
            an agent, a built-in judge, an ensemble or your own code may make several requests.
        by: The tags to slice the figures by. By default, every tag that groups the cases.
        classes: The scale of a judge that declares none, such as ["good", "fair", "bad"].
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no".
        threshold: For a judge that gives a score against pass/fail labels, the scores that pass:
            ">= 0.7" (or just 0.7) or "<= 0.2". "auto" chooses them, and gives held-out figures.
        order: The judge's named grades from the lowest to the highest, for weighted kappa.
        criteria: The names of the scores, for a judge that gives several in one call.

    Returns:
        An `Evaluation`: agreement and kappa with their intervals, and each disagreement. For
        several judges, `Evaluations`: one for each, and a summary.

    Example:
        >>> evaluation = jk.evaluate("refund_policy", repeats=3)
        >>> evaluation.show()
    """
    if recordings := Recordings.if_wanted(recorded):
        judge = recordings.judges(judge)
    judges = _judges(judge, passing, threshold, order, criteria)
    samples = _samples(judge, judges, labels, classes)
    if recordings:
        samples = [recorded_sample(recordings, *pair) for pair in zip(judges, samples, strict=True)]
    evaluations = evaluate_samples(
        judges,
        samples,
        repeats=repeats,
        concurrency=concurrency,
        max_calls=max_calls,
        by=by,
        recordings=recordings,
    )
    if not recorded:
        for evaluation in evaluations:
            mark_as_by_evaluate(evaluation.run_id, evaluation.context.experiment_id)
    return summarise_all(judges, evaluations) if _are_several(judge, judges) else evaluations[0]


def _judges(
    given: Judges,
    passing: object = None,
    threshold: float | str | None = None,
    order: Sequence[str] | None = None,
    criteria: Sequence[str] | None = None,
) -> list[StudiedJudge]:
    """`passing` goes to the judges that lack a direction or, if none does, to all of them."""
    found = [
        (on_scale(judge, threshold, order), criterion)
        for member in members_of(given, criteria, prefer_judges=True)
        for criterion, judge in (
            member.items() if isinstance(member, Criteria) else [(None, member)]
        )
    ]
    is_for_all = not any(lacks_direction(judge) for judge, _ in found)
    return [
        StudiedJudge(judge, key, passing=passing if is_for_all or lacks_direction(judge) else None)
        for judge, key in found
    ]


def _are_several(given: Judges, judges: Sequence[StudiedJudge]) -> bool:
    return is_list(given) or judges[0].criterion is not None


def _samples(
    given: Judges, judges: Sequence[StudiedJudge], labels: Any, classes: Sequence[object] | None
) -> list[Sample]:
    if _are_several(given, judges):
        return own_samples(judges, labels, classes)
    return [Sample.for_judge(judges[0].scorer, shared_labels(judges, labels, classes), classes)]
