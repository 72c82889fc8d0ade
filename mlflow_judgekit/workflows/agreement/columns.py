"""The columns of labels and of verdicts, in a file that the shared reader has laid out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.labels.files import columns as file_columns
from mlflow_judgekit.labels.files.layout import Purpose, lay_out, open_table
from mlflow_judgekit.labels.files.nested import is_structure, may_hold_structures
from mlflow_judgekit.labels.files.problems import Problems
from mlflow_judgekit.labels.files.roles import reach
from mlflow_judgekit.labels.files.table import MAX_ROWS, Row, Table
from mlflow_judgekit.labels.files.votes import not_one_value, single

# A column's name, several with commas between them, or a list of names.
Columns = str | Sequence[str]


class Place(NamedTuple):
    number: int
    case_id: str


@dataclass(frozen=True)
class Layout:
    """A file, and what its columns hold."""

    file: Table
    found: file_columns.Columns
    people: Sequence[str]
    # For each judge, a column for each run.
    judges: Sequence[Sequence[str]]
    tags: Sequence[str]

    def column(self, role: str) -> str:
        """Return the column with this role, or "" if there is none."""
        return self.found.roles.get(role, "")

    @cached_property
    def id_column(self) -> str:
        return self.column("session") or self.column("id") or self.column("trace_id")

    @property
    def replies(self) -> str:
        return self.column("conversation") or self.column("outputs")

    @cached_property
    def repeat(self) -> str:
        return self.file.find("repeat") or ""

    def place(self, row: Row) -> Place:
        return Place(row.number, text_of(row.cells.get(self.id_column)))


def read_layout(
    source: Any,
    human: Columns | None,
    judges: Sequence[Columns],
    by: Columns,
    options: Mapping[str, Any],
) -> Layout:
    names = [part for spec in (human or "label", *judges) for part in _parts(spec)]
    file = open_table(source, options, Purpose("label", (), own=names), MAX_ROWS)
    verdicts = []
    for spec in judges:
        file, columns = _reach_all(file, spec)
        verdicts.append(columns)
    # A tool's export has no column `label`, but it says which column holds the labels.
    is_unnamed = not human or (file.answers and _parts(human) == ["label"])
    file, people = (file, []) if is_unnamed or not human else _reach_all(file, human)
    own = [column for columns in verdicts for column in columns]
    if twice := [column for column in own if column in people]:
        raise InputError(
            "The column {column!r} is named as people's and as a judge's.", column=twice[0]
        )
    file, tags = _reach_all(file, by) if by else (file, [])
    if len(people) > 1:
        own, options = [*own, *people], {**options, "label": ""}
    elif people:
        options = {**options, "label": people[0]}
    file = _with_single_values(file, own, people)
    purpose = Purpose("label", () if people else ("label",), own=own)
    file, found, _ = lay_out(file, options, purpose)
    people = people or [column for role, column in found.roles.items() if role == "label"]
    return Layout(file, found, people, verdicts, tags)


def text_of(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _parts(spec: Columns) -> list[str]:
    return [spec] if isinstance(spec, str) else [str(part) for part in spec]


def _reach_all(file: Table, spec: Columns) -> tuple[Table, list[str]]:
    # A comma separates two names, unless it is part of one column's name.
    names = [n for part in _parts(spec) for n in ([part] if file.find(part) else part.split(","))]
    columns = []
    for name in names:
        file, column = reach(file, name)
        columns.append(column)
    if not columns or len(set(columns)) < len(columns):
        raise InputError(
            "{names!r} must name one column or more, each of them once.", names=",".join(names)
        )
    return file, columns


def _with_single_values(file: Table, columns: Sequence[str], people: Sequence[str]) -> Table:
    """Take each cell's value out of its list or object. A judge's stray structure is no verdict."""
    problems = Problems(file.source, {})
    for column in (c for c in dict.fromkeys(columns) if may_hold_structures(file, c)):
        values = [single(row.cells.get(column)) for row in file.rows]
        is_stray = column not in people and not all(
            is_structure(v) for v in values if v is not None
        )
        rows = []
        for row, value in zip(file.rows, values, strict=True):
            if is_structure(value) and not is_stray:
                option = "human" if column in people else "judge"
                problems.add(row, column, not_one_value(value, column, option))
            # In a list, text that cannot be parsed does not become a class either.
            cell = [value] if isinstance(value, str) and is_structure(value) else value
            rows.append(row._replace(cells={**row.cells, column: cell}))
        file = replace(file, rows=rows)
    problems.refuse_any()
    return file
