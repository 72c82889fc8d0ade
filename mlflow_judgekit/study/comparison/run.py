"""Test each candidate against the baseline, on the evidence that is fair to all of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from mlflow_judgekit import stats
from mlflow_judgekit.core import figure_messages
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.table import VerdictTable, missing_in
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.study.comparison.result import Change, JudgeComparison
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.evidence import RELABELLED, Evidence, evidence_in, side_by_side
from mlflow_judgekit.study.labels_needed import ToProve, labels_needed
from mlflow_judgekit.study.listing import listed, usual_verdict
from mlflow_judgekit.study.revisions import UNEVEN_REVISIONS, on_first_labels
from mlflow_judgekit.study.uneven import comparison_for_uneven_counts
from mlflow_judgekit.tracking.runs import Run

AnyComparison = TypeVar("AnyComparison", bound=stats.Comparison)


def shared_evidence(evaluations: Sequence[Evaluation]) -> Evidence:
    """Return the evidence on the cases that all the evaluations hold, with a column for each."""
    table, unshared = side_by_side([evaluation.table for evaluation in evaluations])
    skipped = dict.fromkeys(skip for evaluation in evaluations for skip in evaluation.skipped)
    unsettled = max(evaluation.evidence.unsettled for evaluation in evaluations)
    evidence = evidence_in(table, [*skipped, *unshared], unsettled=unsettled)
    if any(skip.cause == RELABELLED[0] for skip in unshared):
        # Leaving them out removes the mistakes of whichever judge they were revised toward.
        firsts = [on_first_labels(one.table, one.evidence.revisions)[0] for one in evaluations]
        restored = evidence_in(side_by_side(firsts)[0], unsettled=unsettled)
        evidence = replace(evidence, with_relabelled=restored if restored.table.cases else None)
    # The table holds the first evaluation's cases, under their ids.
    first = evaluations[0].evidence
    return replace(evidence, consensus=first.consensus, revisions=first.revisions)


def compare_judges(evidence: Evidence, traces_in: str | None) -> list[JudgeComparison]:
    """Compare each later column with the first, corrected for the number of candidates."""
    table = evidence.table
    candidates = range(1, len(table.columns))
    results = (
        compare_columns(table) if table.cases else [_nothing_to_compare(evidence)] * len(candidates)
    )
    results = [_decided(r, evidence, column) for column, r in zip(candidates, results, strict=True)]
    if fair := [compare_columns(even.table) for even in evidence.without_uneven_revisions]:
        results = list(map(unless_flattered, results, *fair))
    return [
        JudgeComparison(
            **vars(result),
            baseline_judge=table.judge,
            candidate_judge=table.columns[column].judge,
            basis=evidence.basis,
            fixed_traces=changes_in(table, column, result.fixed_rows, traces_in),
            broken_traces=changes_in(table, column, result.broken_rows, traces_in),
            left_out=evidence.left_out,
            missing_verdicts=missing_in(table.only(0, column)),
        )
        for column, result in zip(candidates, results, strict=True)
    ]


def compare_columns(table: VerdictTable) -> list[stats.Comparison]:
    baseline, *candidates = map(table.runs, range(len(table.columns)))
    found = stats.compare_many(
        table.human, baseline, candidates, scale=table.scale, groups=table.groups
    )
    return [comparison_for_uneven_counts(one, table, column) for column, one in enumerate(found, 1)]


def withheld(result: AnyComparison, reason: str, **changes: Any) -> AnyComparison:
    """Return `result` with no decision, for a reason that its figures cannot show."""
    summary = joined(Message("The candidate is not shown to be better or worse."), reason)
    return replace(result, decision="inconclusive", reason=reason, summary=summary, **changes)


def unless_flattered(result: AnyComparison, *fair: stats.Comparison) -> AnyComparison:
    """Withhold a decision that none of `fair`, the same test without uneven revisions, reaches."""
    if result.decision in ("inconclusive", *(each.decision for each in fair)):
        return result
    return withheld(result, joined(result.reason, UNEVEN_REVISIONS))


def summarised(result: AnyComparison) -> AnyComparison:
    """Return `result` with a summary of its own decision, counts and reason."""
    parts = {name: result[name] for name in ("fixed", "broken", "n", "reason", "unanswered")}
    return replace(result, summary=figure_messages.comparison_summary(result.decision, **parts))


def log_decision(comparison: JudgeComparison, run: Run) -> None:
    names = ("kappa_delta", "delta_low", "delta_high", "n", "p_value", "fixed", "broken")
    sides = {f"{side}/kappa": comparison[side].kappa for side in ("baseline", "candidate")}
    run.metrics(sides | {name: comparison[name] for name in names})
    run.tags({"decision": comparison.decision, "basis": comparison.basis})


def _decided(result: stats.Comparison, evidence: Evidence, column: int) -> stats.Comparison:
    """Allow for an alignment's choosing, and say what would settle a change that is not shown."""
    if result.p_value is None or result.kappa_delta is None:
        return result
    if result.p_value > stats.ALPHA:
        doubt = figure_messages.change_unsettled(result.measure, result.kappa_delta)
        return _unsettled(result, doubt, evidence)
    if result.decision == "inconclusive" or not evidence.held_out:
        return result
    # Held-out gains rise and fall together, since the folds choose on each other's cases. So a
    # decision that rests on them must also pass the alignment's own test of its choosing.
    p_value = _selection_p_value(result, evidence, column)
    if p_value <= stats.ALPHA:
        return replace(result, p_value=max(result.p_value, p_value))
    doubt = Message(
        "Choosing among guidelines that help nothing gains as much {share:.0%} of the time.",
        share=p_value,
    )
    low, high = min(result.delta_low or 0.0, 0.0), max(result.delta_high or 0.0, 0.0)
    result = replace(result, p_value=p_value, delta_low=low, delta_high=high)
    return _unsettled(result, doubt, evidence)


def _unsettled(result: stats.Comparison, doubt: Message, evidence: Evidence) -> stats.Comparison:
    """Ask for labels on disagreements. Held-out verdicts give such a proof no head start."""
    cases, groups = evidence.table.cases, evidence.table.groups
    losses, wins = sorted(
        len({groups[row] for row in rows if cases[row].id not in evidence.held_out})
        for rows in (result.fixed_rows, result.broken_rows)
    )
    aim = ToProve(wins, losses, change=result.kappa_delta, measured_on=result.candidate.groups)
    needed = labels_needed(aim)
    reason = joined(doubt, needed.text)
    return summarised(
        replace(result, decision="inconclusive", reason=reason, labels_needed=needed.count)
    )


def _selection_p_value(result: stats.Comparison, evidence: Evidence, column: int) -> float:
    """Combine the winner's own test with that on the new cases, each by the cases it changed."""
    winner, loser = (column, 0) if result.decision == "better" else (0, column)
    p_value = evidence.selection_p_values[winner]
    changed = [evidence.table.cases[row].id for row in (*result.fixed_rows, *result.broken_rows)]
    on_new = sum(key not in evidence.held_out for key in changed)
    if not p_value or not on_new:
        return p_value
    new = evidence.table.where(lambda case: case.id not in evidence.held_out).only(loser, winner)
    (test,) = compare_columns(new)
    gained = test.p_value is not None and (test.kappa_delta or 0) > 0
    # Its p-value is for the direction of the change, so a loss lies in the other tail.
    new_p_value = test.p_value if gained else 1 - (test.p_value or 1) / 2
    return _stouffer([p_value, new_p_value or 0], [len(changed) - on_new, on_new])


def _stouffer(p_values: Sequence[float], sizes: Sequence[int]) -> float:
    from scipy.stats import combine_pvalues

    bounded = [min(max(p_value, 1e-9), 1 - 1e-9) for p_value in p_values]
    weights = [size**0.5 for size in sizes]
    return float(combine_pvalues(bounded, "stouffer", weights).pvalue)


def _nothing_to_compare(evidence: Evidence) -> stats.Comparison:
    scale = evidence.table.scale
    blank = stats.compare(scale.classes[:1], [[None]], [[None]], scale=scale)
    reason = Message("No trace that was drawn at random has a label.")
    if evidence.left_out:
        reason = Message(
            "No trace is left that a decision may rest on. Left out: {cause}. {remedy}",
            cause=evidence.left_out[-1].cause,
            remedy=evidence.left_out[-1].remedy,
        )
    undefined = dict.fromkeys(blank.undefined, reason)
    nothing = replace(blank.baseline, n=0, confusion=[], outcomes=[], summary=reason)
    return withheld(
        blank, reason, n=0, unanswered=0, undefined=undefined, baseline=nothing, candidate=nothing
    )


def changes_in(
    table: VerdictTable, column: int, rows: Sequence[int], traces_in: str | None
) -> Rows[Change]:
    changes = Rows[Change]()
    for row in rows:
        case, human = table.cases[row], table.human[row]
        assert human is not None
        before, before_reason = usual_verdict(table.verdicts(case), table.scale, human)
        after, after_reason = usual_verdict(table.verdicts(case, column), table.scale, human)
        changes.append(
            Change(
                **listed(case, traces_in),
                human=human,
                human_reason=case.reason(table.scale),
                before=before,
                before_reason=before_reason,
                after=after,
                after_reason=after_reason,
            )
        )
    return changes
