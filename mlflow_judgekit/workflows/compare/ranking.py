"""Rank evaluated judges, and find the cheapest that is shown to be nearly the best."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real

from mlflow_judgekit import stats
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.table import VerdictTable, missing_in
from mlflow_judgekit.core.verdict import Usage
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.stats.shortfall import shortfalls
from mlflow_judgekit.study.comparison import compare_judges
from mlflow_judgekit.study.evaluation.result import calibration_of
from mlflow_judgekit.study.evidence import Evidence
from mlflow_judgekit.study.job import distinct_labels
from mlflow_judgekit.study.slices import slices_of
from mlflow_judgekit.workflows.compare.result import Ranking, Standing


@dataclass(frozen=True)
class Sources:
    """Where the judges' verdicts are kept."""

    # For each judge, the id and the address of the run that holds its verdicts.
    runs: Sequence[tuple[str | None, str | None]]
    # The experiment to log the comparison in, and the one that holds the traces if they are stored.
    experiment_id: str | None
    traces_in: str | None
    # The tags to slice by.
    by: Sequence[str] | None = None
    are_evaluations: bool = False


def rank(
    evidence: Evidence,
    sources: Sources,
    labels: Sequence[str],
    margin: float,
    costs: Mapping[str, float],
) -> Ranking:
    evidence = replace(evidence, table=_with_labels(evidence.table, labels))
    comparisons = compare_judges(evidence, sources.traces_in)
    figures = [comparisons[0].baseline, *(comparison.candidate for comparison in comparisons)]
    judges = _standings(sources, evidence.table, figures, margin, costs)
    measured = [judge for judge in judges if judge.decisive[0] is not None]
    cheapest, reason = _cheapest(judges, margin)
    return Ranking(
        n=comparisons[0].n,
        judges=judges,
        comparisons=comparisons,
        margin=margin,
        best=max(measured, key=lambda judge: judge.decisive[0] or 0.0).label if measured else None,
        cheapest=cheapest,
        cheapest_reason=reason,
        basis=evidence.basis,
        left_out=evidence.left_out,
        missing_verdicts=missing_in(evidence.table),
    )


def check_margin_and_costs(margin: object, costs: object, judges: Sequence[JudgeInfo]) -> None:
    """Refuse a bad margin or cost before any call is paid for."""
    if not _is_amount(margin) or not 0 < margin < 1:  # type: ignore[operator]
        raise InputError(
            "margin is a loss of kappa between 0 and 1, such as 0.1, not {margin!r}.", margin=margin
        )
    if not isinstance(costs, Mapping):
        raise InputError(
            "costs must map a judge's name or model to dollars, not {costs!r}.", costs=costs
        )
    labelled = zip(judges, distinct_labels(judges), strict=True)
    known = {key for judge, label in labelled for key in _cost_keys(judge, label)}
    for key, cost in costs.items():
        if key not in known:
            raise InputError(
                "No judge here has the name or model {key!r}. Use one of: {known}.",
                key=key,
                known=", ".join(sorted(known)),
            )
        if not _is_amount(cost):
            raise InputError(
                "The cost of {key} must be dollars for 1,000 verdicts, from 0 up, not {cost!r}.",
                key=key,
                cost=cost,
            )


def _with_labels(table: VerdictTable, labels: Sequence[str]) -> VerdictTable:
    columns = [
        replace(column, judge=replace(column.judge, alias=label))
        for column, label in zip(table.columns, labels, strict=True)
    ]
    return replace(table, columns=columns)


def _is_amount(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def _cost_keys(judge: JudgeInfo, label: str) -> list[str]:
    """Return the keys by which `costs` may name a judge, from the most exact to the least."""
    version = judge.version and f"{judge.name}@{judge.version}"
    return [key for key in (label, version, judge.model, judge.name) if key]


def _standings(
    sources: Sources,
    table: VerdictTable,
    figures: Sequence[stats.Agreement],
    margin: float,
    costs: Mapping[str, float],
) -> Rows[Standing]:
    standings = Rows[Standing]()
    if not table.cases:
        return standings
    runs = [table.runs(column) for column in range(len(table.columns))]
    bounds = shortfalls(table.human, runs, scale=table.scale, groups=table.groups)
    for column, ((run_id, url), bound) in enumerate(zip(sources.runs, bounds, strict=True)):
        own = table.only(column)
        stated = (costs[key] for key in _cost_keys(own.judge, own.judge.label) if key in costs)
        standings.append(
            Standing(
                **vars(figures[column]),
                label=own.judge.label,
                judge=replace(own.judge, alias=None),
                run_id=run_id,
                url=url,
                usage=own.usage(),
                cost=next(map(float, stated), _metered_cost(own)),
                slices=slices_of(own, sources.by),
                calibration=calibration_of(own),
                shortfall=bound,
                within_margin=bound is not None and bound <= margin,
            )
        )
    return standings


def _metered_cost(table: VerdictTable) -> float | None:
    """A reused verdict is free now, but its price still says what the judge costs."""
    verdicts = [replace(v, reused=False) for case in table.cases for v in table.verdicts(case)]
    answered, cost = sum(v.error is None for v in verdicts), Usage.of(verdicts).cost
    return 1000 * cost / answered if cost is not None and answered else None


def _cheapest(judges: Sequence[Standing], margin: float) -> tuple[str | None, Message]:
    within = [judge for judge in judges if judge.within_margin]
    if not within:
        return None, _why_none_is_near(judges, margin)
    priced = [judge for judge in within if judge.cost is not None]
    unpriced = ", ".join(judge.label for judge in within if judge.cost is None)
    if not priced:
        return None, plural(
            "Only {judges} is shown to be within {margin:g} of the best kappa. No cost is known "
            "for it.",
            "{judges} are shown to be within {margin:g} of the best kappa. No cost is known for "
            "them.",
            n=len(within),
            judges=unpriced,
            margin=margin,
        )
    label = min(priced, key=lambda judge: (judge.cost, judge.shortfall)).label
    if unpriced:
        found = Message(
            "{judge} is the cheapest judge of known cost that is shown to be within {margin:g} of "
            "the best kappa.",
            judge=label,
            margin=margin,
        )
        rest = Message("Also within it, at an unknown cost: {judges}.", judges=unpriced)
        return label, joined(found, rest)
    return label, plural(
        "{judge} is the only judge shown to be within {margin:g} of the best kappa.",
        "{judge} is the cheapest judge shown to be within {margin:g} of the best kappa.",
        n=len(within),
        judge=label,
        margin=margin,
    )


def _why_none_is_near(judges: Sequence[Standing], margin: float) -> Message:
    bounds = [judge.shortfall for judge in judges if judge.shortfall is not None]
    if not bounds:
        return Message("No judge can be named, since kappa cannot be compared on these traces.")
    return Message(
        "No judge is shown to be within {margin:g} of the best kappa: on these labels, any could "
        "be {shortfall:.2f} behind.",
        margin=margin,
        shortfall=min(bounds),
    )
