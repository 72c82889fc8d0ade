"""Decide whether one judge agrees with people better than another."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.judges.registry import JudgeLike
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.resolve import resolve_labels
from mlflow_judgekit.tracking.links import runs_comparison_url
from mlflow_judgekit.tracking.runs import Run, logged_run
from mlflow_judgekit.workflows.comparison import JudgeComparison, compare_pairing, fair_pairing
from mlflow_judgekit.workflows.evaluate import Evaluation, evaluate_all, load_evaluation
from mlflow_judgekit.workflows.evaluation import summarise
from mlflow_judgekit.workflows.scored import gradable

# A judge, its name, an evaluation, or an evaluation's run id.
Side = JudgeLike | Evaluation
_RUN_ID = re.compile(r"[0-9a-f]{32}")


def compare(
    baseline: Side,
    candidate: Side,
    labels: Any = None,
    *,
    repeats: int = 5,
    concurrency: int | None = None,
    max_calls: int | None = None,
) -> JudgeComparison:
    """Compare two judges on the same labels. An evaluation is used as it is, with no call."""
    evaluations = evaluations_of(
        [baseline, candidate], labels, repeats=repeats, concurrency=concurrency, max_calls=max_calls
    )
    first, second = evaluations
    pairing = fair_pairing([evaluation.scored for evaluation in evaluations])
    (comparison,) = compare_pairing(pairing, first.context.traces_in)
    experiment_id = second.context.experiment_id
    with logged_run(
        "comparison",
        f"{first.judge.label} against {second.judge.label}",
        params={"baseline_run": first.run_id, "candidate_run": second.run_id},
        tags={"judge": second.judge.name},
        experiment_id=experiment_id,
    ) as run:
        url = runs_comparison_url(experiment_id, first.run_id, second.run_id)
        comparison = dataclasses.replace(comparison, run_id=run.id, url=url)
        log_decision(comparison, run)
        run.json("comparison.json", comparison.to_dict())
        run.report(comparison.document())
    return comparison


def stored_or_judge(side: Side) -> Side:
    return load_evaluation(side) if isinstance(side, str) and _RUN_ID.fullmatch(side) else side


def evaluations_of(
    sides: Sequence[Side],
    labels: Any,
    *,
    repeats: int = 5,
    concurrency: int | None = None,
    max_calls: int | None = None,
) -> list[Evaluation]:
    """Evaluate the sides that are judges: on `labels`, or else on an evaluated side's labels."""
    loaded = [stored_or_judge(side) for side in sides]
    judges = [side for side in loaded if not isinstance(side, Evaluation)]
    done = [side for side in loaded if isinstance(side, Evaluation)]
    if done and labels is not None:
        labels = resolve_labels(labels, done[0].labels_name)
        loaded = [_relabelled(s, labels) if isinstance(s, Evaluation) else s for s in loaded]
    elif done:
        labels = done[0].labels()
    fresh = iter(
        evaluate_all(judges, labels, repeats=repeats, concurrency=concurrency, max_calls=max_calls)
        if judges
        else []
    )
    return [side if isinstance(side, Evaluation) else next(fresh) for side in loaded]


def log_decision(comparison: JudgeComparison, run: Run) -> None:
    names = ("n", "kappa_delta", "delta_low", "delta_high", "p_value", "fixed", "broken")
    sides = {f"{side}/kappa": comparison[side].kappa for side in ("baseline", "candidate")}
    run.metrics({name: comparison[name] for name in names} | sides)
    run.tags({"decision": comparison.decision, "basis": comparison.basis})


def _relabelled(evaluation: Evaluation, labels: LabelSet) -> Evaluation:
    """Put an evaluation's verdicts beside the labels that were asked for."""
    scored = evaluation.scored
    examples = gradable(labels, scored.scale)[0]
    relabelled = dataclasses.replace(scored, examples=examples).with_verdicts_of(scored)
    if not relabelled.examples:
        raise InputError(
            f"The evaluation of {scored.judge.label} holds none of these traces. "
            "Pass the judge itself, to evaluate it on them."
        )
    return summarise(relabelled, evaluation.context)
