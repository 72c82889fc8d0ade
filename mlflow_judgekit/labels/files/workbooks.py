"""The sheets of an xlsx workbook, as rows of cells."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.labels.files.formats import Grid, require_size

_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")


class MergedRow(list[Any]):
    # The places of the cells that were merged down from a row above.
    merged: Sequence[int]


def is_workbook(path: Path, data: bytes) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm") or data.startswith(b"PK\x03\x04")


@contextmanager
def _workbook_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise InputError(
            "{path} cannot be read as an xlsx workbook ({error}). Save it again as xlsx, without "
            "a password.",
            path=path,
            error=error,
        ) from error


def workbook_grids(path: Path, data: bytes, sheet: str | None) -> dict[str, Grid]:
    """Return the named sheet, or every visible one."""
    from openpyxl import load_workbook

    def book(*, results: bool) -> Any:
        with warnings.catch_warnings():
            # openpyxl's warnings are about styles and drop-down lists, which hold no cells.
            warnings.simplefilter("ignore")
            return load_workbook(io.BytesIO(data), read_only=True, data_only=results)

    def cells(workbook: Any, name: str) -> Iterator[Any]:
        # Some writers record a wrong size, which would cut the sheet short.
        workbook[name].reset_dimensions()
        yield from workbook[name].iter_rows(values_only=True)

    def rows(name: str) -> Iterator[Sequence[Any]]:
        with _workbook_errors(path):
            yield from _fill_merged(values(name), merges(name))

    @cache
    def merges(name: str) -> dict[int, list[tuple[int, int]]]:
        # openpyxl lists merged cells only in the mode that is far slower on a large sheet.
        return _merges(archive.read(written[name]._worksheet_path))

    def values(name: str) -> Iterator[list[Any]]:
        results = None
        with _workbook_errors(path):
            for index, row in enumerate(cells(written, name)):
                if any(map(_is_formula, row)):
                    results = results or enumerate(cells(book(results=True), name))
                    computed = next(found for at, found in results if at == index)
                    # Text that a script wrote as a formula has no result: it is still that text.
                    row = [a if b is None else b for a, b in zip(row, computed, strict=True)]
                yield [c.replace("_x000D_", "\r") if isinstance(c, str) else c for c in row]

    with _workbook_errors(path):
        archive = zipfile.ZipFile(io.BytesIO(data))
        require_size(path, sum(part.file_size for part in archive.filelist))
        written = book(results=False)
    if sheet is not None and sheet not in written.sheetnames:
        raise InputError(
            "{path} has no sheet {sheet!r}. Its sheets are {sheets}.",
            path=path,
            sheet=sheet,
            sheets=written.sheetnames,
        )
    visible = [found.title for found in written.worksheets if found.sheet_state == "visible"]
    return {name: partial(rows, name) for name in ([sheet] if sheet else visible)}


def _is_formula(cell: object) -> bool:
    return cell.startswith("=") if isinstance(cell, str) else "Formula" in type(cell).__name__


def _merges(sheet_xml: bytes) -> dict[int, list[tuple[int, int]]]:
    """Map each row's number to the merges that start in it, as a column's index and a last row."""
    from openpyxl.utils import column_index_from_string

    merges = defaultdict(list)
    for letters, top, bottom in _MERGE.findall(sheet_xml):
        merges[int(top)].append((column_index_from_string(letters.decode()) - 1, int(bottom)))
    return dict(merges)


def _fill_merged(
    rows: Iterator[list[Any]], merges: dict[int, list[tuple[int, int]]]
) -> Iterator[list[Any]]:
    """Give a cell that is merged down a column to each of its rows, as the person saw it."""
    spanning: dict[int, tuple[Any, int]] = {}
    for number, row in enumerate(rows, 1):
        spanning = {at: span for at, span in spanning.items() if span[1] >= number}
        if spanning and any(cell is not None for cell in row):
            row = MergedRow([*row, *[None] * (max(spanning) + 1 - len(row))])
            row.merged = [at for at in spanning if row[at] is None]
            for at in row.merged:
                row[at] = spanning[at][0]
        for at, bottom in merges.get(number, ()):
            if at < len(row) and row[at] is not None:
                spanning[at] = row[at], bottom
        yield row
