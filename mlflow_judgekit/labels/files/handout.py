"""A handout: a workbook of stored traces for a colleague to label. This reads one back.

Its texts are only there to be read, so each row comes back as a label on the trace that it names.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, ValidationError

from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.language import current_language
from mlflow_judgekit.labels.cells import as_text, is_blank
from mlflow_judgekit.labels.files.table import Row, Table

# The headers are a stored format. This hidden column holds each row's `HandoutNote`.
NOTE = "judgekit handout"
CHECKED = ("question", "conversation", "reply")
SHOWN = (*CHECKED, "tools", "reference", "more")
# What a Japanese workbook shows instead. These are stored too, so they are not in the catalogue.
_JAPANESE = {
    **{"question": "質問", "conversation": "会話", "reply": "回答", "tools": "ツール"},
    **{"reference": "模範解答", "more": "続き", "label": "ラベル", "reason": "理由"},
    **{"reviewer": "担当者", "pass": "合格", "fail": "不合格", "yes": "はい", "no": "いいえ"},
}


def in_workbook(word: str) -> str:
    """Return one of our headers or choices in the reader's language."""
    return _JAPANESE.get(word, word) if current_language() == "ja" else word


class HandoutNote(BaseModel, frozen=True):
    """What the export knew of one row."""

    # What the row's `trace_id` or `session` cell says.
    key: str
    trace_id: str
    # The `fingerprint` of the row's texts.
    text: str
    # The labels' name, and the choices in the drop-down.
    name: str
    classes: list[str | int]
    # For a whole conversation: its id, and how many turns the row shows.
    session: str | None = None
    turns: int = 0


@dataclass(frozen=True)
class Handout:
    name: str
    classes: list[str | int]
    # By trace id.
    notes: Mapping[str, HandoutNote]
    # The numbers of the rows that name no reviewer.
    unsigned: frozenset[int]


def fingerprint(cells: Mapping[str, Any]) -> str:
    """A digest of letters and digits only, since spreadsheets rewrite line ends and spaces."""
    return digest(["".join(filter(str.isalnum, as_text(cells.get(name)))) for name in CHECKED])


def read_handout(table: Table) -> tuple[Table, Handout | None]:
    """Return a handout as a table of labels by trace id. Any other table comes back as it is."""
    if NOTE not in table.columns:
        return table, None
    table = _with_english_headers(table)
    cells = (row.cells.get(NOTE) for row in table.rows)
    notes = {note.key: note for note in (_note(table, c) for c in cells if not is_blank(c))}
    if len(names := {note.name for note in notes.values()}) != 1:
        raise InputError(
            "{source} must hold the rows of one judge, with the hidden column {column!r} as it was "
            "exported. Import each workbook by itself.",
            source=table.source,
            column=NOTE,
        )
    ours = (*SHOWN, NOTE, "session", "trace_id")
    kept = [column for column in table.columns if column.partition(".")[0] not in ours]
    rows = [
        Row(row.number, {c: row.cells.get(c) for c in kept} | {"trace_id": trace_id})
        for row in table.rows
        if (trace_id := _trace_of(table, row, notes))
    ]
    handout = Handout(
        name=names.pop(),
        classes=list(dict.fromkeys(value for note in notes.values() for value in note.classes)),
        notes={note.trace_id: note for note in notes.values()},
        unsigned=frozenset(row.number for row in rows if is_blank(row.cells.get("reviewer"))),
    )
    return replace(table, columns=(*kept, "trace_id"), rows=rows), handout


def _with_english_headers(table: Table) -> Table:
    names = {shown: name for name, shown in _JAPANESE.items() if name not in table.columns}
    rows = [Row(r.number, {names.get(c, c): v for c, v in r.cells.items()}) for r in table.rows]
    return replace(table, columns=tuple(names.get(c, c) for c in table.columns), rows=rows)


def _note(table: Table, cell: Any) -> HandoutNote:
    try:
        return HandoutNote.model_validate(json.loads(as_text(cell)))
    except (ValueError, ValidationError, RecursionError):
        raise InputError(
            "The column {column!r} of {source} has been changed. Export the traces again.",
            column=NOTE,
            source=table.source,
        ) from None


def _trace_of(table: Table, row: Row, notes: Mapping[str, HandoutNote]) -> str | None:
    """Refuse a label that stands beside other text than its trace's."""
    note = notes.get(as_text(row.cells.get("trace_id") or row.cells.get("session")))
    has_text = any(not is_blank(row.cells.get(name)) for name in CHECKED)
    is_sound = note is not None and (not has_text or note.text == fingerprint(row.cells))
    if not is_sound and not is_blank(row.cells.get("label")):
        raise InputError(
            "{source}, row {number} has other text than was exported under its id, so its label "
            "could land on the wrong trace. Perhaps the text was edited, or only some columns were "
            "sorted. Undo that, or remove the row. Nothing was stored.",
            source=table.source,
            number=row.number,
        )
    return note.trace_id if note else None
