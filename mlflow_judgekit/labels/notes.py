"""How an export writes a row for a spreadsheet, and the note that lets an import undo it."""

import json
import re
from collections.abc import Mapping
from typing import Any

from mlflow_judgekit.labels.cells import as_text

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
# What CSV or xlsx would lose or change: control characters, and Excel's own escapes for them.
_FRAGILE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_x[0-9A-Fa-f]{4}_|x005F_")


def flatten(row: Mapping[str, Any], *, quote: bool) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Return each cell as text, and a note of those that were written as JSON or after a quote."""
    cells: dict[str, str] = {}
    note: dict[str, list[str]] = {}
    for column, value in row.items():
        text = as_text(value)
        is_plain = isinstance(value, str) and value.strip() and not _FRAGILE.search(value)
        if value is not None and not is_plain:
            text = _FRAGILE.sub(_escaped, json.dumps(value, ensure_ascii=False))
            note.setdefault("json", []).append(column)
        if quote and _FORMULA.match(text):
            text = f"'{text}"
            note.setdefault("quoted", []).append(column)
        cells[column] = text
    return cells, note


def _escaped(match: re.Match[str]) -> str:
    return "".join(f"\\u{ord(character):04x}" for character in match[0])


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
        names = [*note.get("json", ()), *note.get("quoted", ()), note.get("picked", "")]
        if all(isinstance(name, str) for name in names):
            return dict(note)
    except (AttributeError, TypeError, ValueError, RecursionError):
        pass
    raise ValueError("it is not the note that `labels export` wrote. Export the file again")
