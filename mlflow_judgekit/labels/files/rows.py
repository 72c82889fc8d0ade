"""Each row of a label file, checked by itself."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mlflow_judgekit.core.case import RANDOM, VOTE
from mlflow_judgekit.core.direction import in_own_words
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import FAIL, PASS, PASS_FAIL, Scale, ScaleError
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.turns import Turn
from mlflow_judgekit.labels.cells import as_content, as_expectations, as_text
from mlflow_judgekit.labels.files import notes
from mlflow_judgekit.labels.files.columns import NOTES, Columns
from mlflow_judgekit.labels.files.problems import Problems
from mlflow_judgekit.labels.files.table import Row

UNNAMED_REVIEWER = "imported"
OWN_PREFIXES = ("mlflow.", "judgekit.")
# MLflow's limits.
MAX_KEY_LENGTH = 250
MAX_TAG_LENGTH = 4_096


@dataclass(frozen=True)
class Entry:
    """One row, with each cell in its role."""

    number: int
    case_id: str | None
    trace_id: str | None
    inputs: Any
    outputs: Any
    expectations: Mapping[str, Any] | None
    label: Any
    reason: str
    reviewer: str
    tags: Mapping[str, str]
    picked: str
    session: str | None
    # An export wrote the row, so it holds the whole case and can live without its trace.
    exported: bool
    # The label is still the one that the export wrote.
    untouched: bool
    # The export could not vouch that "pass" was not once written as yes.
    may_be_rewritten: bool
    # The cell that holds the conversation's messages, or else the id of its session.
    whole: Any = None
    turns: tuple[Turn, ...] = ()
    # The label's kind, as `Label.kind` gives it.
    kind: str = VOTE

    @property
    def attaches(self) -> bool:
        """Whether the row only puts a label on an existing trace, whose text it takes."""
        return self.trace_id is not None and not (self.exported or self.turns)


def read_entry(row: Row, columns: Columns, problems: Problems) -> Entry:
    cells, note = dict(row.cells), None
    if NOTES in columns.roles:
        try:
            note = notes.read_note(cells.get(columns.roles[NOTES]))
        except InputError as error:
            problems.add(row, columns.roles[NOTES], error.message)
        cells = notes.restore(cells, note or {})
        # These only show people what the inputs and outputs hold, so they are not tags.
        for column in columns.tags.keys() & (note or {}).get("shown", ()):
            cells.pop(column, None)
    used = {*columns.roles.values(), *columns.tags}
    cells = {column: cell for column, cell in cells.items() if column in used}
    for column, cell in cells.items():
        try:
            cells[column] = as_content(cell)
        except InputError as error:
            problems.add(row, column, error.message)
            cells[column] = ""
    by_role = {role: cells.get(column) for role, column in columns.roles.items()}

    def text(role: str) -> str:
        return (
            as_text(by_role.get(role)) if note is not None else as_text(by_role.get(role)).strip()
        )

    label = by_role.get("label") if text("label").strip() else None
    tags = _tags(row, cells, columns, problems)
    untouched = note is not None and note.get("label") == spelling(label)
    entry = Entry(
        number=row.number,
        case_id=text("id") or None,
        trace_id=text("trace_id") or None,
        inputs=by_role.get("inputs"),
        outputs=by_role.get("outputs"),
        expectations=as_expectations(by_role.get("expectations")),
        label=label,
        reason=text("reason"),
        reviewer=text("reviewer") or UNNAMED_REVIEWER,
        tags=tags if note is not None else {k: v.strip() for k, v in tags.items() if v.strip()},
        picked=(note or {}).get("picked", RANDOM),
        session=(note or {}).get("session"),
        exported=note is not None and by_role.get("outputs") is not None,
        untouched=untouched,
        whole=by_role.get("conversation") or text("session") or None,
        may_be_rewritten=untouched and label in (PASS, FAIL) and not (note or {}).get("as_given"),
    )
    keys = {"id": [text("id")], "reviewer": [entry.reviewer], "expectations": entry.expectations}
    for role, names in keys.items():
        if any(len(name) > MAX_KEY_LENGTH for name in names or ()):
            problem = Message("A name may have {limit} characters at most.", limit=MAX_KEY_LENGTH)
            problems.add_role(entry, role, problem)
    if isinstance(label, list | dict):
        problem = Message("{label!r:.60} is not one value. Give one label.", label=label)
        problems.add(entry, columns.roles["label"], problem)
        return replace(entry, label=None)
    return entry


def _tags(
    row: Row, cells: Mapping[str, Any], columns: Columns, problems: Problems
) -> dict[str, str]:
    tags = {}
    for column, name in columns.tags.items():
        cell = cells.get(column)
        for key, value in (
            cell if column == "tags" and isinstance(cell, dict) else {name: cell}
        ).items():
            if not (text := as_text(value)) or key.startswith(OWN_PREFIXES):
                continue
            if len(key) > MAX_KEY_LENGTH or len(text) > MAX_TAG_LENGTH:
                problem = Message(
                    "It becomes a tag, which holds {value_limit:,} characters under a name of "
                    "{name_limit} at most. Shorten it, or remove the column.",
                    value_limit=MAX_TAG_LENGTH,
                    name_limit=MAX_KEY_LENGTH,
                )
                problems.add(row, column, problem)
            tags[key] = text
    return tags


def settle_labels(
    entries: list[Entry], classes: Iterable[object] | None, problems: Problems
) -> list[Entry]:
    """Give each class one spelling, so that the UI can filter on it, and name each typo."""
    labelled = [entry for entry in entries if entry.label is not None]
    if classes is None and all(entry.untouched for entry in labelled):
        return entries
    scale = scale_of([entry.label for entry in labelled], classes)
    for entry in labelled:
        if scale.read(entry.label) is None:
            problems.add_role(entry, "label", off_scale(entry.label, scale), "classes")
    # A file of 0s and 1s may be part of a longer scale, so they stay numbers.
    if scale.kind == "pass_fail" and all(spelling(e.label).isdigit() for e in labelled):
        scale = Scale("integer", (0, 1))
    # Only the judge's question can tell whether yes is a pass, so yes stays yes.
    respelled = in_own_words if scale.kind == "pass_fail" else scale.read
    return [e if e.untouched else replace(e, label=respelled(e.label)) for e in entries]


def off_scale(label: Any, scale: Scale) -> Message:
    return Message(
        "{label!r:.60} is not on the scale ({scale}). Correct it or, if it is a class of its own, "
        "list every class with {classes}.",
        label=label,
        scale=scale,
        classes=option("classes"),
    )


def scale_of(labels: list[Any], classes: Iterable[object] | None) -> Scale:
    """Return the listed scale, or the one that the labels fit once their typos are set aside."""
    if classes is not None:
        return Scale.of(classes.split(",") if isinstance(classes, str) else classes)
    try:
        return Scale.infer(labels)
    except ScaleError:
        words = [label for label in labels if PASS_FAIL.read(label)]
        if any(not spelling(word).isdigit() for word in words):
            return Scale.infer(words)
        numbers = [label for label in labels if spelling(label).lstrip("-").isdecimal()]
        if not numbers:
            raise
        return Scale.infer(numbers)
