"""Cases, written to a file that reads back as the same cases."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.files import holds_something_else, write_whole
from mlflow_judgekit.core.record import plain
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.cells import as_text
from mlflow_judgekit.labels.files.columns import NOTES, SHOWN, plain_rows
from mlflow_judgekit.labels.files.notes import flatten

MAX_XLSX_CELL = 32_767


def write_file(cases: Sequence[Case], target: Path, *, overwrite: bool) -> int:
    """Write the cases in the format that the file's suffix names, and return the number of rows."""
    suffix = target.suffix.lower()
    rows = list(_rows(cases, suffix))
    if suffix == ".xlsx":
        data = _workbook(rows)
    elif suffix in (".csv", ".tsv"):
        data = _delimited(rows, "," if suffix == ".csv" else "\t")
    else:
        lines = [json.dumps(plain(row), ensure_ascii=False) for row in rows]
        text = "[\n" + ",\n".join(lines) + "\n]" if suffix == ".json" else "\n".join(lines)
        data = f"{text}\n".encode(errors="backslashreplace")
    write_unless_taken(target, data, overwrite=overwrite)
    return len(rows)


def write_unless_taken(target: Path, data: bytes, *, overwrite: bool) -> None:
    if not overwrite and holds_something_else(target, data):
        raise InputError(
            "{target} exists, and may hold labels that are nowhere else. Choose another name, or "
            "give {overwrite}.",
            target=target,
            overwrite=option("overwrite", True),
        )
    write_whole(target, data)


def _rows(cases: Sequence[Case], suffix: str) -> Iterator[dict[str, Any]]:
    is_structured = any(
        (case.question, case.reply) != (as_text(case.inputs), as_text(case.outputs))
        for case in cases
    )
    for case, label, row in plain_rows(cases):
        note: dict[str, Any] = {"label": spelling(label.value if label else None)}
        if label and label.is_pass_or_fail_as_given:
            note["as_given"] = True
        if case.picked != RANDOM:
            note["picked"] = case.picked
        if case.session:
            note["session"] = case.session
        if is_structured:
            # What people read and fill in comes first, and the structures after it.
            first = {
                "id": row["id"],
                "question": case.question or None,
                "reply": case.reply or None,
            }
            row = first | {key: row[key] for key in ("label", "reason", "reviewer")} | row
            note["shown"] = SHOWN
        if "json" in suffix:
            yield {**row, NOTES: note}
        else:
            cells, written = flatten(row, xlsx=suffix == ".xlsx")
            yield {**cells, NOTES: json.dumps(note | written)}


def _header(rows: Sequence[dict[str, Any]]) -> list[str]:
    return [*dict.fromkeys(column for row in rows for column in row if column != NOTES), NOTES]


def _delimited(rows: Sequence[dict[str, Any]], separator: str) -> bytes:
    text = io.StringIO()
    # Every cell is quoted, so that a spreadsheet which splits on semicolons finds no formula.
    writer = csv.DictWriter(text, _header(rows), delimiter=separator, quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(rows)
    # Without the byte-order mark, Japanese Excel reads the file as cp932.
    return text.getvalue().encode("utf-8-sig")


def _workbook(rows: Sequence[dict[str, Any]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    header = _header(rows)
    grid = [header, *([row.get(c, "").replace("\r", "_x000D_") for c in header] for row in rows)]
    for number, texts in enumerate(grid, 1):
        for column, text in zip(header, texts, strict=True):
            if len(text) > MAX_XLSX_CELL:
                raise InputError(
                    "Row {number}, column {column!r} has {count:,} characters, and a cell of a "
                    "workbook holds {limit:,}. Export to .jsonl or .csv instead.",
                    number=number,
                    column=column,
                    count=len(text),
                    limit=MAX_XLSX_CELL,
                )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("labels")
    sheet.freeze_panes = "A2"

    def text_cell(text: str) -> Any:
        cell: Any = WriteOnlyCell(sheet, text)
        # The quote prefix keeps the cell text even after someone edits it.
        cell.data_type, cell.quotePrefix = "s", True
        return cell

    for texts in grid:
        sheet.append([text_cell(text) if text else None for text in texts])
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()
