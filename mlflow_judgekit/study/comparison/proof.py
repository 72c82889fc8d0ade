"""Decide between two judges from labels on their disagreements, together with random labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mlflow_judgekit import stats
from mlflow_judgekit.core.case import Case, groups_of
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.stats.disagreements import DisagreementTest, Tally
from mlflow_judgekit.study.comparison.result import DrawCounts, JudgeComparison
from mlflow_judgekit.study.comparison.run import (
    changes_in,
    compare_judges,
    summarised,
    unless_flattered,
)
from mlflow_judgekit.study.draws import Draws, pooled
from mlflow_judgekit.study.evidence import Evidence, indirect_cases
from mlflow_judgekit.study.labels_needed import ToProve, labels_needed
from mlflow_judgekit.tracking.formats import PooledTrace

_HELD_OUT_ALPHA = stats.ALPHA - stats.SEQUENTIAL_ALPHA
_NO_ESTIMATE = Message(
    "The size of the change in kappa is not known. That takes more random labels, which show how "
    "often both judges are wrong together."
)


def with_draws(
    comparison: JudgeComparison,
    evidence: Evidence,
    draws: Draws,
    answers: Mapping[str, Case],
    traces_in: str | None,
) -> JudgeComparison:
    """Decide anew, with the `answers` to the queued traces, by their ids in the pool.

    The test on random labels alone is dropped, since passing either of two tests is too easy.
    """
    scale = evidence.table.scale
    counts = DrawCounts(
        pool=len(draws.pool),
        differing=len(draws.differing(scale)),
        queued=len(draws.queued),
        answered=len(answers),
    )
    if not answers:
        return replace(comparison, draw=counts)
    traces, labelled = _all_traces(evidence, draws, answers)
    test = _test_of(traces, labelled, indirect_cases(evidence), draws.queued, scale)
    decision, p_value, reason = _decide(test, evidence)
    change, tally = test.change(decision), test.tally
    needed = None
    if decision == "inconclusive":
        needed = labels_needed(ToProve(tally.wins, tally.trials - tally.wins, tally.break_even))
    table = _labelled_table(evidence.table, traces, labelled)
    fixed, broken = _fixed_and_broken(table, indirect_cases(evidence))
    unknown = ("kappa_delta", "delta_low", "delta_high") if change.value is None else ()
    result = replace(
        comparison,
        basis="disagreements",
        draw=replace(counts, passed_over=tally.unanswered, break_even=tally.break_even),
        n=len({case.id for case in table.cases} - indirect_cases(evidence)),
        decision=decision,
        reason=joined(reason, needed.text if needed else None),
        p_value=p_value,
        kappa_delta=change.value,
        delta_low=change.low,
        delta_high=change.high,
        undefined=dict.fromkeys(unknown, _NO_ESTIMATE),
        labels_needed=needed.count if needed else None,
        fixed=len(fixed),
        broken=len(broken),
        fixed_rows=fixed,
        broken_rows=broken,
        fixed_traces=changes_in(table, 1, fixed, traces_in),
        broken_traces=changes_in(table, 1, broken, traces_in),
    )
    if decision != "inconclusive" and (evens := evidence.without_uneven_revisions):
        fair = [with_draws(comparison, even, draws, answers, None) for even in evens]
        result = unless_flattered(result, *fair)
    return summarised(result)


def _all_traces(
    evidence: Evidence, draws: Draws, answers: Mapping[str, Case]
) -> tuple[list[PooledTrace], dict[str, Case]]:
    """Return the pool and then the random cases, and the labelled ones among them by id.

    A pooled trace keeps the verdicts that it was drawn by. Asked again, a noisy judge would drift
    back toward the other, and the trace would no longer stand for the pool's disagreements.
    """
    traces, labelled = {trace.id: trace for trace in draws.pool}, dict(answers)
    answered = {case.id for case in answers.values()}
    for case in evidence.table.cases:
        if case.id in answered:
            continue
        if case.id not in traces or traces[case.id].content != case.content:
            traces[case.id] = pooled(evidence.table, case)
        labelled[case.id] = case
    return list(traces.values()), labelled


def _test_of(
    traces: Sequence[PooledTrace],
    labelled: Mapping[str, Case],
    indirect: frozenset[str],
    queued: Sequence[str],
    scale: Scale,
) -> DisagreementTest:
    row_of = {trace.id: row for row, trace in enumerate(traces)}
    return DisagreementTest.of(
        human=[labelled[t.id].vote(scale) if t.id in labelled else None for t in traces],
        before=[trace.verdicts[0].value for trace in traces],
        after=[trace.verdicts[1].value for trace in traces],
        groups=groups_of(traces),
        is_indirect=[trace.id in indirect for trace in traces],
        queued=[row_of[key] for key in queued],
        scale=scale,
    )


def _decide(test: DisagreementTest, evidence: Evidence) -> tuple[stats.Decision, float, Message]:
    tally = test.tally
    if test.decision == "inconclusive" and test.candidate_leads and evidence.held_out:
        table = evidence.table.where(lambda case: case.id in evidence.held_out)
        (own,) = compare_judges(replace(evidence, table=table), None)
        if own.decision == "better" and (own.p_value or 0.0) <= _HELD_OUT_ALPHA:
            reason = Message(
                "The alignment's own test proves the gain by itself, and the new labels do not go "
                "against it."
            )
            return "better", (own.p_value or 0.0) * stats.ALPHA / _HELD_OUT_ALPHA, reason
    return test.decision, tally.p_value, _reason(tally, test.candidate_leads)


def _reason(tally: Tally, candidate_leads: bool) -> Message:
    values: dict[str, Any] = {"wins": tally.wins, "trials": tally.trials}
    if candidate_leads:
        record = Message("Where they differ, the candidate won {wins:,} of {trials:,}.", **values)
    else:
        record = Message("Where they differ, the baseline won {wins:,} of {trials:,}.", **values)
    passed_over = plural(
        "That counts {n:,} trace as lost, since it was skipped or got no verdict.",
        "That counts {n:,} traces as lost, since they were skipped or got no verdict.",
        n=tally.unanswered,
    )
    bar = Message("Here, a higher kappa takes more than {share:.0%}.", share=tally.break_even)
    if tally.is_proof:
        outcome = Message("That is more than chance explains, however often you have looked.")
    else:
        outcome = Message("That could be chance.")
    return joined(
        record,
        passed_over if tally.unanswered else None,
        bar if tally.break_even > 0.5 else None,
        outcome,
    )


def _labelled_table(
    random: VerdictTable, traces: Sequence[PooledTrace], labelled: Mapping[str, Case]
) -> VerdictTable:
    known = [(labelled[trace.id], trace) for trace in traces if trace.id in labelled]
    columns = [
        replace(column, verdicts={case.id: [trace.verdicts[side]] for case, trace in known})
        for side, column in enumerate(random.columns)
    ]
    return VerdictTable([case for case, _ in known], columns, random.scale)


def _fixed_and_broken(table: VerdictTable, indirect: frozenset[str]) -> tuple[list[int], list[int]]:
    fixed: list[int] = []
    broken: list[int] = []
    for row, (case, human) in enumerate(zip(table.cases, table.human, strict=True)):
        before, after = table.usual(case, 0), table.usual(case, 1)
        if case.id in indirect or before == after or None in (before, after):
            continue
        if human in (before, after):
            (fixed if human == after else broken).append(row)
    return fixed, broken
