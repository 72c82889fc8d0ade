"""A label file, checked as a whole and gathered into cases. Nothing here needs a store."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from mlflow_judgekit.core.case import VOTE, Case, Label, steps_in
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.direction import said
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.labels.files.columns import HEADERS, KNOWN, WHOLE, find_columns
from mlflow_judgekit.labels.files.conversations import as_conversations
from mlflow_judgekit.labels.files.datasets import dataset_rows, is_dataset
from mlflow_judgekit.labels.files.handout import Handout, read_handout
from mlflow_judgekit.labels.files.rows import Entry, Problems, settle_labels
from mlflow_judgekit.labels.files.rulings import entries_in, outranking_labels
from mlflow_judgekit.labels.files.table import read_table

Need = Literal["label", "outputs", "inputs"]

MAX_ROWS = 100_000
MAX_COLUMNS = 200
_EMPTY_ROW = (
    Message("Rows with neither outputs nor a label"),
    Message("Fill them in, or delete them."),
)
_REPEATED_ROW = (
    Message("Rows that repeat an id, its reviewer and its label"),
    Message("Each is counted once."),
)


@dataclass(frozen=True)
class FileCase:
    # Its `id` stands for the id and the text together, so a label can never land on other text.
    case: Case
    first: Entry


@dataclass(frozen=True)
class LabelFile:
    cases: list[FileCase]
    skips: Counter[Skip]
    problems: Problems
    # Set if the file is a workbook that was exported to be filled in.
    handout: Handout | None = None


def read_file(
    source: Any,
    name: str | None,
    options: Mapping[str, Any],
    *,
    need: Need = "label",
    by_session: bool = False,
) -> LabelFile:
    """Read a file or a DataFrame that must have the column `need`.

    Without a `name` it holds an app's answers. Its labels are then ignored, an id may have several
    answers, and an empty answer is kept.
    """
    chosen = {role: str(column) for role, column in options.items() if role in HEADERS | WHOLE}
    if is_dataset(source):
        if "session" in chosen:
            raise InputError(
                "A dataset's records have no order, so they cannot be a session's turns."
            )
        source = dataset_rows(source, (name or "label", *chosen.values()))
    if need == "inputs":
        chosen.pop("outputs", None)
    table = read_table(
        source,
        expect=[*KNOWN, name or "label", *chosen.values()],
        encoding=options.get("encoding"),
        sheet=options.get("sheet"),
        max_rows=MAX_ROWS,
    )
    table, handout = read_handout(table)
    if handout:
        options = {**options, "classes": options.get("classes") or handout.classes}
    if name and len(table.columns) > MAX_COLUMNS:
        raise InputError(
            "{source} has {count:,} columns, and the limit is {limit}. Each extra column "
            "becomes a tag, so keep only those that you will filter by.",
            source=table.source,
            count=len(table.columns),
            limit=MAX_COLUMNS,
        )
    needed = ("label", "outputs") if need == "label" else (need,)
    columns = find_columns(table, name or "label", chosen, needed, by_session=by_session)
    problems = Problems(table.source, columns)
    read = [entry for row in table.rows for entry in entries_in(row, columns, problems)]
    entries = as_conversations(read, problems)
    skips: Counter[Skip] = Counter()
    if name is None:
        groups = _group_answers(entries)
    else:
        groups = _group(settle_labels(entries, options.get("classes"), problems), problems, skips)
    cases = [_case(key, group, problems, skips) for key, group in groups.items()]
    problems.refuse_any()
    if not cases:
        raise InputError(
            "{source} has no row with outputs. Check the columns.", source=table.source
        )
    return LabelFile(cases, skips, problems, handout)


def text_digest(case: Entry | Case) -> str:
    """A digest of what a judge is shown. Windows line ends are not a change of text."""
    shown = [case.inputs, case.outputs, case.expectations, *(turn.content for turn in case.turns)]
    text = json.dumps(shown, sort_keys=True, default=str)
    return digest(text.replace("\\r\\n", "\\n"))


def reply_digest(case: Case) -> str:
    """As `text_digest`, but a new reference is no change either."""
    return text_digest(replace(case, expectations=None))


def _group_answers(entries: list[Entry]) -> dict[str, list[Entry]]:
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        # An exported file has a row for each reviewer of a case.
        key = digest([entry.case_id or entry.trace_id or entry.number, text_digest(entry)])
        groups.setdefault(key, []).append(replace(entry, label=None))
    return groups


def _group(
    entries: list[Entry], problems: Problems, skips: Counter[Skip]
) -> dict[str, list[Entry]]:
    groups: dict[str, list[Entry]] = {}
    firsts: dict[tuple[str | None, str | None], Entry] = {}
    copies: Counter[tuple[str, str, str]] = Counter()
    keys_by_row: dict[int, object] = {}
    for entry in entries:
        if entry.case_id or entry.trace_id:
            first = firsts.setdefault((entry.case_id, entry.trace_id), entry)
            entry = _sharing_text(entry, first, problems)
        if entry.attaches:
            key: object = entry.trace_id
        elif entry.outputs is None:
            if entry.label is None:
                skips[_EMPTY_ROW] += 1
            else:
                problem = Message("It is empty. Give the text that was labelled.")
                is_whole = "conversation" in problems.columns.roles
                problems.add_role(entry, "conversation" if is_whole else "outputs", problem)
            continue
        elif entry.case_id or entry.trace_id:
            key = [entry.case_id or entry.trace_id, text_digest(entry)]
        else:
            # With no id, equal texts are one case if reviewers differ, and two if they do not.
            text = text_digest(entry)
            copies[text, entry.reviewer, entry.kind] += 1
            key = [copies[text, entry.reviewer, entry.kind], text]
            # A ruling belongs to the same case as the vote in its row.
            key = keys_by_row.setdefault(entry.number, key)
        groups.setdefault(digest(key), []).append(entry)
    return groups


def _sharing_text(entry: Entry, first: Entry, problems: Problems) -> Entry:
    """A later row for one case may leave the text out, but may not give another."""
    if entry is first or entry.attaches:
        return entry
    left_out = {
        r: getattr(first, r)
        for r in ("inputs", "outputs", "expectations")
        if getattr(entry, r) is None
    }
    if "outputs" in left_out:
        left_out["turns"] = first.turns
    entry = replace(entry, **left_out)
    if text_digest(entry) != text_digest(first):
        problem = Message(
            "Row {number} has this id with other text. Give each case its own id.",
            number=first.number,
        )
        problems.add_role(entry, "id", problem)
    return entry


def _case(key: str, group: list[Entry], problems: Problems, skips: Counter[Skip]) -> FileCase:
    votes: dict[str, Entry] = {}
    for entry in (entry for entry in group if entry.kind == VOTE):
        if entry.label is None or (earlier := votes.setdefault(entry.reviewer, entry)) is entry:
            continue
        if said(earlier.label) != said(entry.label):
            problem = Message(
                "It is {label!r}, but row {number} gives this case {earlier!r}. Keep one, or tell "
                "them apart in a 'reviewer' column.",
                label=entry.label,
                number=earlier.number,
                earlier=earlier.label,
            )
            problems.add_role(entry, "label", problem)
        skips[_REPEATED_ROW] += 1
        if entry.reason not in earlier.reason:
            votes[entry.reviewer] = replace(
                earlier, reason=f"{earlier.reason}\n{entry.reason}".strip()
            )
    first = group[0]
    case = Case(
        id=key,
        inputs=first.inputs,
        outputs=first.outputs,
        expectations=first.expectations,
        labels=(
            *(
                Label(e.label, e.reason, who, e.may_be_rewritten)
                for who, e in sorted(votes.items())
            ),
            *outranking_labels(group, problems),
        ),
        tags={name: value for entry in reversed(group) for name, value in entry.tags.items()},
        trace_id=first.trace_id,
        case_id=first.case_id,
        picked=first.picked,
        session=first.session,
    )
    if first.turns:
        case = replace(case, trace_id=None, turns=first.turns, steps=steps_in(first.turns))
    return FileCase(case, first)
