"""One judge's figures for each value of a tag."""

from collections.abc import Sequence
from dataclasses import replace

from mlflow_judgekit import stats
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.study.evidence import agreement_of
from mlflow_judgekit.study.uneven import is_uneven


def slices_of(table: VerdictTable, by: Sequence[str] | None) -> list[stats.Slice]:
    tags = [case.tags for case in table.cases]
    runs = table.runs()
    found = stats.slices(table.human, runs, tags, scale=table.scale, by=by, groups=table.groups)
    return [_measured_alone(each, table) for each in found] if is_uneven(table, 0) else found


def _measured_alone(found: stats.Slice, table: VerdictTable) -> stats.Slice:
    """The whole table's runs hold copies of some verdicts, which can tip a trace's majority."""
    values = (str(case.tags.get(found.tag, "")).strip() for case in table.cases)
    rows = [row for row, value in enumerate(values) if value == found.value]
    figures = agreement_of(replace(table, cases=[table.cases[row] for row in rows]))
    return replace(
        replace(found, **vars(figures)),
        disagreements=[replace(each, row=rows[each.row]) for each in figures.disagreements],
        unstable=[replace(each, row=rows[each.row]) for each in figures.unstable],
    )
