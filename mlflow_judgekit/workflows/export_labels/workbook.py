"""The workbook that a colleague fills in. It holds nothing that any judge said."""

import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import FAIL, PASS, Scale
from mlflow_judgekit.core.turns import in_one_line, messages_of, shown_transcript
from mlflow_judgekit.labels.files.handout import NOTE, HandoutNote, fingerprint, in_workbook
from mlflow_judgekit.labels.questions import Question
from mlflow_judgekit.labels.shown import question_text, reference_text, reply_text
from mlflow_judgekit.workflows.export_labels.sheets import (
    MAX_LINES,
    in_one_cell,
    lines_in,
    pages,
    put_text,
    writable,
)

# The columns in their order, with their widths in characters. Those that no row uses are left out.
_WIDTHS = {
    **{"question": 42, "conversation": 100, "tools": 30, "reply": 64, "reference": 32, "more": 18},
    **{"label": 12, "reason": 34, "reviewer": 14},
}
_ANSWERS = ("label", "reason", "reviewer")
_PAGE_WIDTH = 120
_LONG_TEXTS = "long texts"
# Excel's limit for choices that are written into the drop-down itself.
_MAX_INLINE_CHOICES = 255


def handout_workbook(
    cases: Sequence[Case], question: Question, reviewer: str | None, *, tools: bool
) -> bytes:
    from openpyxl import Workbook

    book: Any = Workbook()
    book.active.title = "labels"
    _write_policy(book.create_sheet("policy"), question)
    rows = [_texts(case, tools=tools) for case in cases]
    long_texts = _LongTexts(book)
    for case, row in zip(cases, rows, strict=True):
        more = long_texts.add(row)
        row |= {column: in_one_cell(text) for column, text in row.items()}
        row |= {"more": more, "reviewer": writable(reviewer or ""), **_ids(case, row, question)}
    columns = [c for c in _WIDTHS if c in _ANSWERS or any(row.get(c) for row in rows)]
    _write_cases(book["labels"], rows, columns, "session" if cases[0].turns else "trace_id")
    _add_drop_down(book, columns.index("label") + 1, len(rows), _shown_choices(question.scale))
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def _texts(case: Case, *, tools: bool) -> dict[str, str]:
    texts = {"reference": reference_text(case.expectations)}
    if case.turns:
        texts["conversation"] = shown_transcript(messages_of(case.turns, tools=True))
    else:
        texts |= {"question": question_text(case.inputs), "reply": reply_text(case.outputs)}
        texts["tools"] = in_one_line(case.tool_calls) if tools else ""
    return {column: writable(texts[column]) for column in _WIDTHS if column in texts}


def _ids(case: Case, row: Mapping[str, str], question: Question) -> dict[str, str]:
    session = case.session if case.turns else None
    note = HandoutNote(
        key=writable(session or str(case.trace_id)),
        trace_id=str(case.trace_id),
        text=fingerprint(row),
        name=question.name,
        classes=_choices(question.scale),
        session=session,
        turns=len(case.turns),
    )
    stored = json.dumps(note.model_dump(exclude_defaults=True))
    return {"session" if session else "trace_id": note.key, NOTE: stored}


def _choices(scale: Scale) -> list[str | int]:
    # A spreadsheet would turn true and false into its own, translated, values.
    two_sided = {"pass_fail": (PASS, FAIL), "yes_no": ("yes", "no")}
    return list(two_sided.get(scale.kind, scale.classes))


def _shown_choices(scale: Scale) -> list[str | int]:
    is_ours = scale.kind in ("pass_fail", "yes_no")
    return [in_workbook(str(choice)) if is_ours else choice for choice in _choices(scale)]


def _write_cases(
    sheet: Any, rows: Sequence[Mapping[str, str]], columns: Sequence[str], id_column: str
) -> None:
    from openpyxl.styles import Border, Font, PatternFill, Side

    line, to_fill = Side("thin", color="BBBBBB"), PatternFill("solid", fgColor="FFF8DC")
    for place, column in enumerate([*columns, id_column], 1):
        width = _WIDTHS.get(column, 38)
        header = put_text(sheet, 1, place, in_workbook(column), width)
        header.font = Font(name="Calibri", size=11, bold=True)
        for number, row in enumerate(rows, 2):
            cell = put_text(sheet, number, place, row.get(column, ""), width)
            cell.border = Border(left=line, right=line, top=line, bottom=line)
            if column in _ANSWERS:
                cell.fill = to_fill
            if column in ("reason", "reviewer"):
                # Otherwise a reason that starts with "-" or "=" is taken for a formula.
                cell.number_format = "@"
    for number, text in enumerate([NOTE, *(row[NOTE] for row in rows)], 1):
        cell = sheet.cell(number, len(columns) + 2, text)
    sheet.column_dimensions[cell.column_letter].hidden = True
    sheet.freeze_panes = "A2"
    # The filter's own buttons sort whole rows.
    sheet.auto_filter.ref = sheet.dimensions


def _add_drop_down(book: Any, column: int, rows: int, choices: Sequence[str | int]) -> None:
    from openpyxl.worksheet.datavalidation import DataValidation

    words = [writable(str(choice)) for choice in choices]
    source = '"' + ",".join(words) + '"'
    if len(source) > _MAX_INLINE_CHOICES or any({",", '"'} & set(word) for word in words):
        listed = book.create_sheet("choices")
        listed.sheet_state = "hidden"
        for number, (choice, word) in enumerate(zip(choices, words, strict=True), 1):
            cell = put_text(listed, number, 1, word, _PAGE_WIDTH)
            if isinstance(choice, int):
                cell.value = choice
        source = f"choices!$A$1:$A${len(words)}"
    drop_down = DataValidation(type="list", formula1=source, allow_blank=True)
    drop_down.showErrorMessage = True
    drop_down.error = str(Message("Choose a label from the list."))
    drop_down.showInputMessage = True
    drop_down.prompt = str(Message("The sheet “policy” says how to choose."))
    letter = book["labels"].cell(1, column).column_letter
    drop_down.add(f"{letter}2:{letter}{rows + 1}")
    book["labels"].add_data_validation(drop_down)


def _write_policy(sheet: Any, question: Question) -> None:
    from openpyxl.styles import Font

    paragraphs = [
        Message("How to label “{name}”", name=question.name),
        question.task,
        question.meaning_of_pass,
        Message("On the sheet “labels”, choose a label for each row."),
        question.reason_wanted,
        Message("Write your name under “reviewer” on each row that you label."),
        Message(
            "Work from the top, and skip no row for being hard. You may stop at any point. Leave "
            "the other columns as they are. After sorting, a row may be too low to show its text."
        ),
    ]
    parts = (part for text in paragraphs if text for part in pages(writable(text), _PAGE_WIDTH))
    for number, part in enumerate(parts, 1):
        put_text(sheet, number, 1, part, _PAGE_WIDTH)
    sheet["A1"].font = Font(name="Calibri", size=11, bold=True)


class _LongTexts:
    """A sheet that spreads over several rows each text that one row cannot show."""

    def __init__(self, book: Any) -> None:
        self._book, self._next_row = book, 1

    def add(self, texts: Mapping[str, str]) -> str:
        """Return where to read those of a case's texts that are too long, if any are."""
        long = {c: text for c, text in texts.items() if lines_in(text, _WIDTHS[c]) > MAX_LINES}
        if not long:
            return ""
        if _LONG_TEXTS not in self._book.sheetnames:
            self._book.create_sheet(_LONG_TEXTS)
        sheet, first = self._book[_LONG_TEXTS], self._next_row
        for column, text in long.items():
            for part in (f"▼ {in_workbook(column)}", *pages(text, _PAGE_WIDTH)):
                put_text(sheet, self._next_row, 1, part, _PAGE_WIDTH)
                self._next_row += 1
        self._next_row += 1
        return Message(
            "This row shows only the start. Read it all on the sheet “{sheet}”, rows {first} to "
            "{last}.",
            sheet=_LONG_TEXTS,
            first=first,
            last=self._next_row - 2,
        )
