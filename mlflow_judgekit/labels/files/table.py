"""A table of cells, as they were written, from a file or a DataFrame. No MLflow here."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.files import delimited, formats, records, workbooks
from mlflow_judgekit.labels.files.datasets import dataset_rows, is_dataset
from mlflow_judgekit.labels.files.formats import Grid
from mlflow_judgekit.labels.files.names import bare, fold, is_prose
from mlflow_judgekit.labels.files.options import OptionError

MAX_ROWS = 1_000_000
# How far down a title and its notes may push the header.
HEADER_ROWS = 50


class Row(NamedTuple):
    # As a spreadsheet numbers it. JSON records and a DataFrame's rows count from 1.
    number: int
    # By column. An empty cell is None.
    cells: Mapping[str, Any]
    # The columns whose cells were merged down from a row above.
    merged: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    source: str
    columns: tuple[str, ...]
    rows: Sequence[Row]
    # The columns that are read if they get a role, and never become tags.
    untagged: Set[str] = frozenset()
    # A labelling tool's export says which columns hold people's answers, and which their remarks.
    answers: Sequence[str] = ()
    remarks: Sequence[str] = ()

    def find(self, name: str) -> str | None:
        """Return the column that `name` means, in any case or width, or None."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if fold(column) == fold(name)]
        if len(matches) > 1:
            raise InputError(
                "{source} has the columns {columns}. Rename one.",
                source=self.source,
                columns=listed(matches),
            )
        return matches[0] if matches else None

    def column(self, name: str) -> str:
        """Return the column that `name` means, or refuse with the columns that there are."""
        if (found := self.find(name)) is None:
            raise InputError(self.no_column(name))
        return found

    def no_column(self, name: str) -> Message:
        return Message(
            "{source} has no column {name!r}. Its columns are {columns}.",
            source=self.source,
            name=name,
            columns=listed(self.columns),
        )

    def values(self, name: str) -> list[Any]:
        column = self.column(name)
        return [row.cells.get(column) for row in self.rows]

    def filled(self, column: str) -> Iterator[Any]:
        """Yield the column's cells that are not empty."""
        cells = (row.cells.get(column) for row in self.rows)
        return (cell for cell in cells if not _is_empty(cell))

    def has_values(self, column: str) -> bool:
        return next(self.filled(column), None) is not None


class _Fit(NamedTuple):
    """How much a row looks like the header."""

    score: int = 0
    filled: int = 0
    expected: int = 0
    position: int = 0


@dataclass(frozen=True)
class _Headers:
    """The names to look for: folded ones that are expected, and bare ones that are possible."""

    expected: Set[str]
    possible: Set[str]

    def find_in(self, grid: Grid) -> _Fit:
        best = _Fit()
        try:
            for position, cells in enumerate(islice(grid(), HEADER_ROWS)):
                names = {fold(cell) for cell in cells if not _is_empty(cell)}
                expected = len(names & self.expected)
                possible = sum(bare(name) in self.possible for name in names - self.expected)
                fit = _Fit(3 * expected + 2 * possible, len(names), expected, position)
                # A row of several cells beats a title, which fills only one.
                beats_title = best.filled < min(2, fit.filled)
                # Of a header in two rows, the lower one names the columns under a heading.
                is_lower_half = isinstance(cells, workbooks.MergedRow) and best.filled <= fit.filled
                if fit.score > best.score or (
                    fit.score == best.score and (beats_title or (is_lower_half and fit.score))
                ):
                    best = fit
        except InputError:
            # A wrong separator makes quotes look malformed. The full read raises a real fault.
            pass
        return best


def read_table(
    source: Any,
    *,
    expect: Iterable[str] = (),
    possible: Iterable[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    quoting: str | None = None,
    max_rows: int = MAX_ROWS,
) -> Table:
    """Read CSV, TSV, xlsx, JSON, JSON Lines, a DataFrame or a list of dicts.

    The header is the row that holds the most names from `expect` and, at a lower weight, from
    `possible`. Empty rows are left out.
    """
    headers = _Headers(set(map(fold, expect)), set(map(bare, possible)))
    source = dataset_rows(source) if is_dataset(source) else source
    if not isinstance(source, str | os.PathLike):
        name = Message("The list") if isinstance(source, list | tuple) else Message("The DataFrame")
        return _from_records(name, records.frame_records(source, max_rows), max_rows)
    path = Path(source).expanduser()
    data = formats.read_bytes(path)
    if workbooks.is_workbook(path, data):
        title, grid, fit = _only_sheet(path, workbooks.workbook_grids(path, data, sheet), headers)
        return _from_grid(title, grid(), fit.position, max_rows)
    if sheet is not None:
        raise InputError(
            "{path} is not an xlsx workbook, so it has no sheet {sheet!r}.", path=path, sheet=sheet
        )
    text = formats.decode(path, data, encoding)
    if records.is_json(path, text):
        found = records.json_records(path, text, headers.expected)
        return _from_records(str(path), found, max_rows)
    fits = [(headers.find_in(split), split) for split in delimited.splits(path, text)]
    fit, split = max(fits, key=lambda pair: (pair[0].score, pair[0].filled))
    split = replace(split, spaced=delimited.is_spaced(split, fit.position))
    return _from_grid(str(path), split.rows(fit.position, quoting), fit.position, max_rows)


def _only_sheet(
    path: Path, sheets: Mapping[str, Grid], headers: _Headers
) -> tuple[str, Grid, _Fit]:
    fits = {name: headers.find_in(grid) for name, grid in sheets.items()}
    best = max(fits, key=fits.__getitem__)
    # A further column of comments does not make one of two tables the right one.
    least = min(fits[best].score, 4)
    rivals = [
        name
        for name, fit in fits.items()
        if fit.filled and fit.expected >= fits[best].expected and fit.score >= least
    ]
    if len(rivals) > 1:
        raise OptionError(
            "{path} has several sheets that could hold the table: {sheets}. Name one with {sheet}.",
            path=path,
            sheets=listed(rivals),
            option="sheet",
            sheet=option("sheet"),
        )
    source = Message("{path}, sheet {sheet!r}", path=path, sheet=best)
    return source if len(sheets) > 1 else str(path), sheets[best], fits[best]


def _from_grid(source: str, grid: Iterable[Sequence[Any]], position: int, max_rows: int) -> Table:
    lines = enumerate(grid, 1)
    _, header = next(islice(lines, position, None), (0, ()))
    names = ["" if _is_empty(cell) else str(cell).strip() for cell in header]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(
            "{source} has two columns named {name!r}. Rename one.", source=source, name=twice[0]
        )
    # A column without a name is mostly an index, but it may hold the questions.
    nameless = {at: f"column {at + 1}" for at, name in enumerate(names) if not name}
    with_text: dict[str, None] = {}

    def rows() -> Iterator[Row]:
        for number, line in lines:
            if len(line) > len(names):
                _require_no_more_cells(source, number, line[len(names) :])
            cells = dict(zip(names, line, strict=False))
            if nameless or "" in line:
                cells = {name: None if cell == "" else cell for name, cell in cells.items() if name}
            # Files that were joined end to end repeat their header.
            if line == header or all(map(_is_empty, cells.values())):
                continue
            for at, name in nameless.items():
                if at < len(line) and name not in names and is_prose(line[at]):
                    cells[name], with_text[name] = line[at], None
            if isinstance(line, workbooks.MergedRow):
                yield Row(number, cells, [names[at] for at in line.merged if at < len(names)])
            else:
                yield Row(number, cells)

    found = _within_limits(source, rows(), max_rows)
    return Table(source, (*filter(None, names), *with_text), found, set(with_text))


def _require_no_more_cells(source: str, number: int, cells: Sequence[Any]) -> None:
    if extra := [cell for cell in cells if not _is_empty(cell)]:
        raise InputError(
            "{source}, row {number} has more cells than the header, such as {cell!r}. Name that "
            "column, or put quotes around text that holds the separator.",
            source=source,
            number=number,
            cell=str(extra[0])[:60],
        )


def _from_records(source: str, found: records.Records, max_rows: int) -> Table:
    def rows() -> Iterator[Row]:
        for number, record in found:
            if not isinstance(record, Mapping):
                raise InputError(
                    "{source}, row {number} is {record!r}. Each row must be an object, such as "
                    '{{"outputs": "Hello", "label": "pass"}}.',
                    source=source,
                    number=number,
                    record=str(record)[:60],
                )
            if not all(map(_is_empty, record.values())):
                yield Row(number, {str(key).strip(): cell for key, cell in record.items()})

    kept = _within_limits(source, rows(), max_rows)
    return Table(source, columns_of(kept), kept)


def _within_limits(source: str, rows: Iterator[Row], max_rows: int) -> list[Row]:
    kept = list(islice(rows, max_rows + 1))
    if len(kept) > max_rows:
        raise formats.too_many_rows(source, max_rows)
    if not kept:
        raise InputError(
            "{source} has no rows. It needs a header and at least one row below it.", source=source
        )
    return kept


def columns_of(rows: Iterable[Row]) -> tuple[str, ...]:
    return tuple({column: None for row in rows for column in row.cells})


def _is_empty(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def listed(names: Sequence[str]) -> str:
    """Spell users' names for a message, cutting a long name or a long list short."""
    shown = ", ".join(repr(name[:60]) for name in names[:30])
    return f"{shown}, …" if len(names) > 30 else shown
