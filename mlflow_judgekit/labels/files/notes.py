"""How an export writes a row for a spreadsheet, and the note that lets an import undo it."""

import json
import re
from collections.abc import Mapping
from typing import Any

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.record import plain
from mlflow_judgekit.labels.cells import as_text
from mlflow_judgekit.report.spreadsheet import FORMULA

# What each format would lose or change. xlsx has its own escapes for control characters.
_FRAGILE_IN_CSV = re.compile("[\x00\ud800-\udfff]")
_FRAGILE_IN_XLSX = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)|x(?=005F_)"
)


def flatten(row: Mapping[str, Any], *, xlsx: bool) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Return each cell as text, and a note of those that were written as JSON or after a quote."""
    fragile = _FRAGILE_IN_XLSX if xlsx else _FRAGILE_IN_CSV
    cells: dict[str, str] = {}
    note: dict[str, list[str]] = {}
    for column, value in row.items():
        text = as_text(value)
        is_plain = isinstance(value, str) and value.strip() and not fragile.search(value)
        if value is not None and not is_plain:
            text = fragile.sub(_escaped, json.dumps(plain(value), ensure_ascii=False))
            note.setdefault("json", []).append(column)
        # A workbook's cell has a type. In CSV, only a quote keeps text from being a formula.
        if not xlsx and FORMULA.match(text):
            text = f"'{text}"
            note.setdefault("quoted", []).append(column)
        cells[column] = text
    return cells, note


def _escaped(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"


def restore(cells: Mapping[str, Any], note: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `flatten`. A cell that someone has typed over since is taken as they typed it."""
    restored = dict(cells)
    for column in note.get("quoted", ()):
        if isinstance(restored.get(column), str):
            restored[column] = restored[column].removeprefix("'")
    for column in note.get("json", ()):
        try:
            restored[column] = json.loads(restored[column])
        except (KeyError, TypeError, ValueError, RecursionError):
            continue
    return restored


def read_note(cell: Any) -> dict[str, Any] | None:
    """Return the note of an exported row, or None for a row that someone added."""
    if not as_text(cell).strip():
        return None
    try:
        note = json.loads(cell) if isinstance(cell, str) else cell
        names = [*note.get("json", ()), *note.get("quoted", ()), *note.get("shown", ())]
        names += [note.get("picked", ""), note.get("session", "")]
        if all(isinstance(name, str) for name in names):
            return dict(note)
    except (AttributeError, TypeError, ValueError, RecursionError):
        pass
    raise InputError("It is not the note that the export wrote. Export the file again.")
