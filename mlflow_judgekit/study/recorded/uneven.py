"""The figures about runs, where traces hold different numbers of recorded verdicts."""

from dataclasses import replace

from mlflow_judgekit import stats
from mlflow_judgekit.core.figure_messages import agreement_summary
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.table import VerdictTable

_NO_RUNS = Message("The traces have different numbers of verdicts, so there are no whole runs.")
_NO_REPEATS = Message("No trace has two verdicts, so none could flip.")


def for_uneven_counts(
    figures: stats.Agreement, table: VerdictTable, column: int
) -> stats.Agreement:
    """Correct what `VerdictTable.runs` distorts by using a trace's few verdicts again.

    Agreement and kappa hold, since each trace counts once. But a verdict never differs from itself,
    so the judge would look steadier than it is.
    """
    rows = [table.verdicts(case, column) for case in table.cases]
    counts = set(map(len, rows))
    if len(counts) < 2 or not any(verdict.recorded for row in rows for verdict in row):
        return figures
    values = [table.values(case, column) for case in table.cases]
    usable = [[value for value in row if value is not None] for row in values]
    flips = [len(set(row)) > 1 for row in usable if len(row) > 1]
    confusion = {(cell.human, cell.judge): cell.count for cell in figures.confusion}
    missing = sum(row.count(None) for row in values)
    spread = Message(
        "A trace has {fewest:,} to {most:,} verdicts, and each trace counts once.",
        fewest=min(counts),
        most=max(counts),
    )
    undefined = {"kappa_std": _NO_RUNS, "kappa_variance": _NO_RUNS}
    undefined |= {} if flips else {"flip_rate": _NO_REPEATS}
    summary = agreement_summary(
        confusion, figures.outcomes, figures.scale, 1, figures.decisive[0], missing
    )
    return replace(
        figures,
        summary=joined(summary, spread),
        flip_rate=sum(flips) / len(flips) if flips else None,
        kappa_std=None,
        kappa_variance=None,
        kappa_runs=[],
        agreement_runs=[],
        undefined={**figures.undefined, **undefined},
    )
