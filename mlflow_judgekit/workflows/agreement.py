"""Measure verdicts that were recorded elsewhere. No model is called and MLflow is not imported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlflow_judgekit import stats
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.example import majority
from mlflow_judgekit.labels.table import Table, read_table
from mlflow_judgekit.report.document import Document
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.workflows.agreement_file import Recorded
from mlflow_judgekit.workflows.agreement_report import agreement_document

# A column's name, several with commas between them, or a list of names.
Columns = str | Sequence[str]


@dataclass(frozen=True)
class RecordedTrace(stats.Disagreement):
    """Here `row` is the row's number in the file."""

    id: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordedJudge(stats.Agreement):
    name: str
    columns: Sequence[str]
    disagreements: Sequence[RecordedTrace]
    unstable: Sequence[RecordedTrace]
    slices: Sequence[stats.Slice]
    # The verdicts that are not on the scale, and so count as no verdict, with their rows.
    off_scale: Mapping[str, Sequence[int]]


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordedComparison(stats.Comparison):
    """Here `fixed_rows` and `broken_rows` are row numbers in the file."""

    baseline: RecordedJudge
    candidate: RecordedJudge

    def to_dict(self) -> dict[str, Any]:
        brief = {"baseline": self.baseline.name, "candidate": self.candidate.name}
        return stats.Comparison(**{**vars(self), **brief}).to_dict()


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordedAgreement(Result):
    judges: Sequence[RecordedJudge]
    # Each later judge against the first.
    comparisons: Sequence[RecordedComparison]
    ceiling: stats.Ceiling | None
    source: str
    # The rows on which reviewers tie.
    conflicts: Sequence[int]
    copies: int
    reused_ids: int

    def document(self) -> Document:
        return agreement_document(self)


def agreement(
    source: Any,
    human: Columns,
    judge: str | Sequence[Columns],
    *,
    by: Columns = (),
    classes: Sequence[object] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> RecordedAgreement:
    """Measure the verdicts in a file or DataFrame against the labels beside them.

    Several `human` columns are reviewers, who vote. Each item of `judge` is one judge, with a
    column for each run: `judge=["old_1,old_2", "new_1,new_2"]`. The first is the baseline.
    """
    specs = [judge] if isinstance(judge, str) else list(judge)
    if not specs:
        raise InputError("Name a column of verdicts with --judge (judge= in Python).")
    names = [name for spec in (human, *specs) for part in _parts(spec) for name in part.split(",")]
    table = read_table(source, expect=names, encoding=encoding, sheet=sheet)
    people, judges = _columns(table, human), [_columns(table, spec) for spec in specs]
    tags = _columns(table, by) if by else []
    if twice := [column for columns in judges for column in columns if column in people]:
        raise InputError(f"The column {twice[0]!r} is named as people's and as a judge's.")

    recorded = Recorded.of(table)
    scale = recorded.scale(people, classes)
    labels = recorded.labels(people, scale)
    votes = [majority(by_reviewer.values()) for by_reviewer in labels]
    if all(vote is None for vote in votes):
        cause = "the reviewers tie on every labelled row" if any(labels) else "it is empty"
        raise InputError(f"{table.source} has no usable label in {', '.join(people)}: {cause}.")
    numbers, ids = [rows[0].number for rows in recorded.traces], recorded.firsts("id")
    tagged = [
        dict(zip(tags, row, strict=True)) for row in zip(*map(recorded.firsts, tags), strict=True)
    ]

    def in_file(found: Sequence[stats.Disagreement]) -> Rows[RecordedTrace]:
        return Rows(
            RecordedTrace(numbers[d.row], d.human, d.votes, ids[d.row] or None) for d in found
        )

    def named(figures: stats.Agreement, columns: list[str], runs: list[Any]) -> RecordedJudge:
        listed = {key: in_file(figures[key]) for key in ("disagreements", "unstable")}
        return RecordedJudge(
            **vars(figures) | listed | {"unlabelled": labels.count({})},
            name=",".join(columns),
            columns=columns,
            slices=stats.slices(votes, runs, tagged, scale=scale, by=tags) if tags else [],
            off_scale=recorded.strays(columns, scale) if figures.error_rate else {},
        )

    first, *others = every = [recorded.runs(columns, scale) for columns in judges]
    compared = stats.compare_many(votes, first, others, scale=scale) if others else []
    baseline = compared[0].baseline if compared else stats.agreement(votes, first, scale=scale)
    measured = list(map(named, [baseline, *(c.candidate for c in compared)], judges, every))
    return RecordedAgreement(
        judges=measured,
        comparisons=[
            RecordedComparison(
                **vars(comparison)
                | {
                    key: [numbers[i] for i in comparison[key]]
                    for key in ("fixed_rows", "broken_rows")
                }
                | {"baseline": measured[0], "candidate": candidate}
            )
            for comparison, candidate in zip(compared, measured[1:], strict=True)
        ],
        ceiling=stats.ceiling((trace for trace in labels if len(trace) > 1), scale=scale),
        source=table.source,
        conflicts=[
            n for n, v, got in zip(numbers, votes, labels, strict=True) if got and v is None
        ],
        copies=recorded.copies,
        reused_ids=recorded.reused_ids,
    )


def _parts(spec: Columns) -> list[str]:
    return [str(part) for part in spec] if not isinstance(spec, str) else [spec]


def _columns(table: Table, spec: Columns) -> list[str]:
    names = [n for part in _parts(spec) for n in ([part] if table.find(part) else part.split(","))]
    columns = [table.column(name) for name in names]
    if not columns or len(set(columns)) < len(columns):
        raise InputError(f"{','.join(names)!r} must name one column or more, each of them once.")
    return columns
