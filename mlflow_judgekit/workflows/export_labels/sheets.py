"""Text in a spreadsheet's cells: what a cell can hold, and how much of it a row can show."""

import math
import re
from collections.abc import Iterator
from typing import Any
from unicodedata import east_asian_width

from mlflow_judgekit.core.message import Message
from mlflow_judgekit.labels.files.writing import MAX_XLSX_CELL

# A row is at most 409 points high, and the lines below that cannot be scrolled to.
MAX_LINES = 25
_POINTS_A_LINE = 16
# Words move whole to the next line, which leaves part of each line empty.
_FILLED = 0.9
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_EXCEL_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")


def writable(text: str) -> str:
    """Return text that a workbook can hold, and that every program reads back alike."""
    text = _UNWRITABLE.sub("\ufffd", re.sub(r"\r\n?", "\n", str(text)))
    # Excel would read _x0041_ as "A". An invisible word joiner keeps it as it is.
    return _EXCEL_ESCAPE.sub("_\u2060", text)


def in_one_cell(text: str) -> str:
    # Excel counts UTF-16 units, of which an emoji has two.
    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_XLSX_CELL:
        return text
    mark = Message(
        "… [Cut short, since a cell holds no more. The column “more” says where the rest is.]"
    )
    start = units[: 2 * (MAX_XLSX_CELL - len(str(mark)))].decode("utf-16-le", errors="ignore")
    return f"{start}{mark}"


def lines_in(text: str, width: int) -> int:
    """Estimate the lines that the text takes in a column of this width."""
    return sum(math.ceil(_columns(line) / (width * _FILLED)) or 1 for line in text.split("\n"))


def pages(text: str, width: int) -> Iterator[str]:
    """Split a text into parts that each fit in a row. Together they are exactly the text."""
    # Even if every character is wide, a piece of this length fits.
    longest = int(width * _FILLED * (MAX_LINES - 1)) // 2
    # A piece ends at the end of a line if it can, and else after a word or a sentence.
    run = f".{{0,{longest}}}"
    pieces = re.findall(rf"{run}(?:\n|$)|{run}[ 。]|{run}", text)
    page = ""
    for piece in pieces:
        if page and lines_in(page + piece, width) > MAX_LINES:
            yield page
            page = ""
        page += piece
    yield page


def put_text(sheet: Any, row: int, column: int, text: str, width: int) -> Any:
    """Write a wrapped cell that can never be a formula, and make its row high enough."""
    from openpyxl.styles import Alignment

    text = str(text)
    cell = sheet.cell(row, column, text or None)
    cell.alignment = Alignment(wrap_text=True, vertical="top")
    if text:
        cell.data_type, cell.quotePrefix = "s", True
    size = sheet.row_dimensions[row]
    size.height = max(size.height or 0, 4 + _POINTS_A_LINE * min(lines_in(text, width), MAX_LINES))
    sheet.column_dimensions[cell.column_letter].width = width
    return cell


def _columns(line: str) -> int:
    return len(line) if line.isascii() else sum(1 + (east_asian_width(c) in "WF") for c in line)
