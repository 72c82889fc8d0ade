"""Figures for traces that hold different numbers of verdicts, as recorded and held-out ones do.

`VerdictTable.runs` fills its runs by using a trace's few verdicts again. Agreement and kappa hold,
since each trace counts once. But the copies can tip a majority, so whole traces are counted anew.
"""

from dataclasses import replace
from itertools import zip_longest

from mlflow_judgekit import stats
from mlflow_judgekit.core import figure_messages
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.core.table import VerdictTable

_NO_RUNS = Message("The traces have different numbers of verdicts, so there are no whole runs.")
_NO_REPEATS = Message("No trace has two verdicts, so none could flip.")


def for_uneven_counts(
    figures: stats.Agreement, table: VerdictTable, column: int
) -> stats.Agreement:
    """Correct one judge's figures, which were measured on `table.runs(column)`."""
    if not is_uneven(table, column):
        return figures
    own = stats.agreement(table.human, _runs_with_gaps(table, column), scale=table.scale)
    return _recounted(figures, own, table, column)


def comparison_for_uneven_counts(
    found: stats.Comparison, table: VerdictTable, column: int
) -> stats.Comparison:
    """Correct the counts in a comparison of a column with the first. Its decision stays."""
    if not (is_uneven(table, 0) or is_uneven(table, column)):
        return found
    runs = _runs_with_gaps(table, 0), _runs_with_gaps(table, column)
    own = stats.compare(table.human, *runs, scale=table.scale)
    counts = {name: own[name] for name in ("fixed", "broken", "n", "unanswered")}
    return replace(
        found,
        **counts,
        summary=figure_messages.comparison_summary(found.decision, reason=found.reason, **counts),
        fixed_rows=own.fixed_rows,
        broken_rows=own.broken_rows,
        baseline=_recounted(found.baseline, own.baseline, table, 0),
        candidate=_recounted(found.candidate, own.candidate, table, column),
    )


def is_uneven(table: VerdictTable, column: int) -> bool:
    return len({len(table.verdicts(case, column)) for case in table.cases}) > 1


def _runs_with_gaps(table: VerdictTable, column: int) -> list[tuple[Value | None, ...]]:
    return list(zip_longest(*(table.values(case, column) or [None] for case in table.cases)))


def _recounted(
    figures: stats.Agreement, own: stats.Agreement, table: VerdictTable, column: int
) -> stats.Agreement:
    """Take all that rests on each trace's majority from `own`, where no verdict is used twice."""
    if not is_uneven(table, column):
        return figures
    values = [table.values(case, column) for case in table.cases]
    confusion = {(cell.human, cell.judge): cell.count for cell in figures.confusion}
    missing = sum(row.count(None) for row in values)
    summary = figure_messages.agreement_summary(
        confusion, own.outcomes, figures.scale, 1, figures.decisive.value, missing
    )
    spread = Message(
        "Each reply counts once, though the judge was asked about it {fewest:,} to {most:,} times.",
        fewest=min(map(len, values)),
        most=max(map(len, values)),
    )
    undefined = {name: why for name, why in figures.undefined.items() if name != "kappa_majority"}
    undefined |= {name: why for name, why in own.undefined.items() if name == "kappa_majority"}
    is_recorded = any(v.recorded for case in table.cases for v in table.verdicts(case, column))
    has_whole_runs = figures.repeats == own.repeats and not is_recorded
    figures = replace(
        figures,
        repeats=own.repeats,
        summary=joined(summary, spread),
        outcomes=own.outcomes,
        disagreements=[replace(each, votes=tuple(values[each.row])) for each in own.disagreements],
        unstable=[replace(each, votes=tuple(values[each.row])) for each in own.unstable],
        kappa_majority=own.kappa_majority,
        undefined=undefined,
    )
    return figures if has_whole_runs else _without_runs(figures, values)


def _without_runs(figures: stats.Agreement, values: list[list[Value | None]]) -> stats.Agreement:
    """A verdict never differs from its copy, so the judge would look steadier than it is."""
    usable = [[value for value in row if value is not None] for row in values]
    flips = [len(set(row)) > 1 for row in usable if len(row) > 1]
    undefined = {"kappa_std": _NO_RUNS, "kappa_variance": _NO_RUNS}
    undefined |= {} if flips else {"flip_rate": _NO_REPEATS}
    return replace(
        figures,
        flip_rate=sum(flips) / len(flips) if flips else None,
        kappa_std=None,
        kappa_variance=None,
        kappa_runs=[],
        agreement_runs=[],
        undefined={**figures.undefined, **undefined},
    )
