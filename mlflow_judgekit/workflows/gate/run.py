"""Decide, on the interval, whether a judge may be relied on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

from mlflow_judgekit import stats
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.judges.scales import on_scale
from mlflow_judgekit.study import trust
from mlflow_judgekit.study.comparison import (
    JudgeComparison,
    back_to_baseline,
    compare_judges,
    shared_evidence,
)
from mlflow_judgekit.study.evaluation import (
    Decider,
    Evaluation,
    Side,
    evaluations_of,
    open_side,
    reused_in,
)
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.outdated import how_to_update, outdated_reason, watch_that_outdates
from mlflow_judgekit.study.pairs import PairSteps
from mlflow_judgekit.study.plan import model_verb
from mlflow_judgekit.study.reusing import afresh_if_the_model_changes
from mlflow_judgekit.workflows.gate.result import Gate

MIN_KAPPA = 0.6
MARGIN = 0.1


@model_verb
@afresh_if_the_model_changes
def gate(
    judge: Side,
    labels: Any = None,
    *,
    min_kappa: float | None = None,
    baseline: Side | None = None,
    margin: float | None = None,
    repeats: int | None = None,
    concurrency: int | None = None,
    max_calls: int | None = None,
    fresh: bool = False,
    passing: object = None,
    threshold: float | str | None = None,
    order: Sequence[str] | None = None,
) -> Gate:
    """Trust a judge only if kappa's whole 95% interval is above a minimum.

    Args:
        judge: A judge, as for `evaluate`; or an evaluation or its run id, which takes no call.
        labels: As for `evaluate`. With a baseline, the default is the baseline's labels.
        min_kappa: The minimum. It is 0.6 by default, or 0 with a baseline.
        baseline: A judge or an evaluation that `judge` must be shown to be no worse than.
        margin: The loss of kappa against the baseline that must be ruled out; by default 0.1.
        repeats: How many times each judge is asked about each labelled case. By default, twice and
            up to five times, only on the cases and in the runs that could change the decision.
        concurrency: The most calls in flight.
        max_calls: A hard limit on calls of the judge, with retries but not 429s. One call of
            an agent, a built-in judge, an ensemble or your own code may make several requests.
        fresh: Ask again, and reuse no verdict from the last hour.
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no".
        threshold: For a judge that gives a score against pass/fail labels, the scores that pass:
            ">= 0.7" (or just 0.7) or "<= 0.2". "auto" chooses them, and gives held-out figures.
        order: The judge's named grades from the lowest to the highest, for weighted kappa.

    Returns:
        A `Gate`, whose `status` is "trusted", "not_trusted" or "inconclusive". It is true only if
        the judge is trusted.

    Example:
        >>> assert jk.gate("refund.yaml", "labels.csv", min_kappa=0.6)
    """
    if margin is not None and baseline is None:
        raise InputError("A margin needs a baseline to be measured from. Name one, or drop it.")
    min_kappa = _fraction("min_kappa", min_kappa, MIN_KAPPA if baseline is None else 0.0)
    margin = _fraction("margin", margin, MARGIN)
    sides = [open_side(side) for side in ([judge] if baseline is None else [baseline, judge])]
    sides[-1] = _on_scale(sides[-1], threshold, order)
    decide = partial(_decide, min_kappa=min_kappa, margin=margin, drift=_drift_checks(sides[-1]))
    decider = Decider(
        outcome=lambda drafts: decide(list(drafts.values())).status,
        is_foregone=lambda drafts: _cannot_pass(list(drafts.values()), min_kappa),
        grades_last_alone=True,
    )
    evaluations = evaluations_of(
        sides,
        labels,
        passing=passing,
        repeats=decider if repeats is None else repeats,
        reuse=not fresh,
        concurrency=concurrency,
        max_calls=max_calls,
    )
    return replace(decide(evaluations), reused=reused_in(evaluations, sides))


def _drift_checks(side: StudiedJudge | Evaluation) -> list[trust.Check]:
    """A stored evaluation cannot vouch for a judge that has drifted since."""
    if not (isinstance(side, Evaluation) and (watch := watch_that_outdates(side))):
        return []
    remedy = how_to_update(side, watch)
    return [trust.Check("drift", "inconclusive", outdated_reason(side.judge, watch), remedy)]


def _cannot_pass(unasked: Sequence[Evaluation], min_kappa: float) -> bool:
    evidence = unasked[-1].evidence
    if len(unasked) > 1 or not evidence.table.cases:
        return not evidence.table.cases
    if len(set(evidence.table.human)) == 1:
        return True
    # Calls on the cases that a judge learned from can only count against it.
    is_all_held_out = len(evidence.held_out) == len(evidence.table.cases)
    return is_all_held_out and not _decide(unasked, min_kappa, MARGIN).passed


def _own_checks(
    evaluation: Evaluation, min_kappa: float
) -> tuple[list[trust.Check], stats.Agreement | None, float]:
    """Return the checks that need no baseline, with their figures and the share missing."""
    evidence, figures = evaluation.evidence, evaluation.evidence.figures
    error_rate = figures.error_rate if figures else 0.0
    if evaluation.table.columns[0].verdicts:
        # Held-out verdicts are old ones, and say nothing of whether the judge answers today.
        error_rate = max(evaluation.error_rate, error_rate)
    elif figures and figures.commonest_share == 1:
        return [trust.one_class_check(figures.commonest_label)], None, 0.0
    else:
        evidence = replace(evidence, own=None)
    kappa_check = trust.evidence_check(evidence, min_kappa, evaluation.steps)
    return [trust.missing_check(error_rate), kappa_check], figures, error_rate


def _decide(
    evaluations: Sequence[Evaluation],
    min_kappa: float,
    margin: float,
    drift: Sequence[trust.Check] = (),
) -> Gate:
    """The judge's evaluation comes last, after the baseline's if there is one."""
    evaluation, evidence = evaluations[-1], evaluations[-1].evidence
    checks, figures, error_rate = _own_checks(evaluation, min_kappa)
    checks, comparison = [*drift, *checks], None
    if len(evaluations) > 1:
        comparison, check = _against_baseline(evaluations, margin)
        checks.append(check)
        if check.status == "not_trusted":
            # Going back to the baseline mends a low kappa too, and sooner than aligning would.
            checks = [
                replace(c, remedy=check.remedy) if c.status == check.status else c for c in checks
            ]
    decisive = trust.worst(checks)
    kappa, low, high = figures.decisive if figures else (None, None, None)
    return Gate(
        status=decisive.status,
        passed=decisive.status == "trusted",
        summary=Message(
            "{judge}: {status}. {reason}",
            judge=evaluation.judge.label,
            status=trust.STATUS_NAMES[decisive.status],
            reason=decisive.reason,
        ),
        checks=checks,
        judge=evaluation.judge,
        min_kappa=min_kappa,
        margin=margin if comparison else None,
        basis=evidence.basis,
        n=len(evidence.table.cases),
        measure=evaluation.measure,
        kappa=kappa,
        kappa_low=low,
        kappa_high=high,
        error_rate=error_rate,
        missing_verdicts=[row for each in evaluations for row in each.missing_verdicts],
        left_out=comparison.left_out if comparison else evidence.left_out,
        comparison=comparison,
        run_id=evaluation.run_id or None,
        figures=figures,
        evaluation=evaluation,
    )


def _on_scale(
    side: StudiedJudge | Evaluation, threshold: float | str | None, order: Sequence[str] | None
) -> StudiedJudge | Evaluation:
    if threshold is None and order is None:
        return side
    if isinstance(side, Evaluation):
        raise InputError(
            "An evaluation keeps its scale. Drop threshold and order, or give a judge."
        )
    return StudiedJudge(on_scale(side.scorer, threshold, order))


def _against_baseline(
    evaluations: Sequence[Evaluation], margin: float
) -> tuple[JudgeComparison, trust.Check]:
    evidence = shared_evidence(evaluations)
    (comparison,) = compare_judges(evidence, evaluations[-1].context.traces_in)
    name, steps = _baseline_name(*evaluations), evaluations[-1].steps
    check = trust.baseline_check(comparison, name, margin, steps)
    if check.status == "not_trusted":
        check = replace(check, remedy=_when_worse(evaluations))
    if check.status == "trusted" and (evidence.unsettled or comparison.candidate.error_rate):
        at_worst = map(_with_missing_as_wrong, evidence.worst_cases())
        if any(
            trust.baseline_check(each, name, margin, steps).status != "trusted" for each in at_worst
        ):
            check = trust.overturned(check, evidence, steps)
    if check.status == "trusted" and (evens := evidence.without_uneven_revisions):
        fair = (compare_judges(even, None)[0] for even in evens)
        if all(trust.baseline_check(one, name, margin, steps).status != "trusted" for one in fair):
            check = trust.flattered(check, steps)
    # Unsettled labels do not excuse a judge that is shown to be worse on the same ones.
    if check.status == "inconclusive":
        check = trust.on_settled_policy(check, evidence, steps)
    return comparison, check


def _baseline_name(baseline: Evaluation, judge: Evaluation) -> str:
    """A judge may be held against its own earlier evaluation, which its label cannot tell apart."""
    if baseline.judge.digest != judge.judge.digest or not baseline.run_id:
        return baseline.judge.label
    return Message("{judge} (run {run_id:.8})", judge=baseline.judge.label, run_id=baseline.run_id)


def _when_worse(evaluations: Sequence[Evaluation]) -> Message:
    old, new = (evaluation.judge for evaluation in evaluations)
    if old.digest == new.digest:
        return trust.SAME_JUDGE
    steps = PairSteps.of(evaluations, evaluations[-1].steps)
    advice, register = back_to_baseline(steps, old.label, new.label)
    return joined(advice, register and Message("To do so, run {step}.", step=register))


def _with_missing_as_wrong(table: VerdictTable) -> stats.Comparison:
    sides = table.human, table.runs(0), table.runs(1)
    return stats.compare(*sides, scale=table.scale, groups=table.groups, missing_as_wrong=True)


def _fraction(name: str, value: object, default: float) -> float:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise InputError(
            "{name} must be a number from 0 to below 1, not {given!r}.", name=name, given=value
        )
    return float(value)
