"""A label file, checked as a whole and gathered into cases. Nothing here needs a store."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from mlflow_judgekit.core.case import VOTE, Case, Label, steps_in
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.direction import said
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.files.columns import Columns
from mlflow_judgekit.labels.files.conversations import as_conversations
from mlflow_judgekit.labels.files.grouping import CaseFinder, Text
from mlflow_judgekit.labels.files.handout import Handout, read_handout
from mlflow_judgekit.labels.files.layout import Purpose, lay_out, open_table
from mlflow_judgekit.labels.files.problems import Problems
from mlflow_judgekit.labels.files.rows import Entry, settle_labels
from mlflow_judgekit.labels.files.rulings import entries_in, on_stored_cases, outranking_labels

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
    # The numbers of its rows.
    numbers: frozenset[int]


@dataclass(frozen=True)
class LabelFile:
    cases: list[FileCase]
    skips: Counter[Skip]
    problems: Problems
    columns: Columns
    # What the user should know about how the file was read.
    remarks: list[Message]
    # Set if the file is a workbook that was exported to be filled in.
    handout: Handout | None = None


def read_file(
    source: Any,
    name: str | None,
    options: Mapping[str, Any],
    *,
    need: Need = "label",
    by_session: bool = False,
    finds_traces: Callable[[list[str]], bool] | None = None,
    stored_cases: Callable[[], Iterable[Case]] | None = None,
    is_literal: bool = False,
) -> LabelFile:
    """Read a file or a DataFrame that must have the column `need`.

    Without a `name` it holds an app's answers. Its labels are then ignored, an id may have several
    answers, and an empty answer is kept. `stored_cases` loads the cases that a ruling may name by
    their id alone. `Purpose` explains the other parameters.
    """
    needed = ("label", "outputs") if need == "label" else (need,)
    purpose = Purpose(name, needed, by_session, finds_traces=finds_traces, is_literal=is_literal)
    table, handout = read_handout(open_table(source, options, purpose, MAX_ROWS))
    if handout:
        options = {**options, "classes": options.get("classes") or handout.classes}
    table, columns, remarks = lay_out(table, options, purpose)
    if name and len(columns.roles) + len(columns.tags) > MAX_COLUMNS:
        raise InputError(
            "{source} has {count:,} columns, and the limit is {limit}. Each extra column "
            "becomes a tag, so keep only those that you will filter by.",
            source=table.source,
            count=len(table.columns),
            limit=MAX_COLUMNS,
        )
    problems = Problems(table.source, columns.roles)
    read = [entry for row in table.rows for entry in entries_in(row, columns, problems)]
    entries = as_conversations(read, problems)
    if stored_cases and "id" not in columns.guessed:
        entries = on_stored_cases(entries, stored_cases, name or "", problems)
    skips: Counter[Skip] = Counter()
    finder = CaseFinder(trusts_ids="id" not in columns.guessed)
    if name is None:
        groups = _group_answers(entries, finder)
    else:
        entries = settle_labels(entries, options.get("classes"), problems)
        groups = _group(entries, finder, problems, skips)
    cases = [_case(key, group, problems, skips) for key, group in groups.items()]
    problems.refuse_any()
    if not cases:
        raise InputError(
            "{source} has no row with outputs. Check the columns.", source=table.source
        )
    return LabelFile(cases, skips, problems, columns, [*remarks, *finder.remarks()], handout)


def text_digest(case: Entry | Case) -> str:
    """A digest of what a judge is shown. Windows line ends are not a change of text."""
    shown = [case.inputs, case.outputs, case.expectations, *(turn.content for turn in case.turns)]
    text = json.dumps(shown, sort_keys=True, default=str)
    return digest(text.replace("\\r\\n", "\\n"))


def reply_digest(case: Case) -> str:
    """As `text_digest`, but a new reference is no change either."""
    return text_digest(replace(case, expectations=None))


def _group_answers(entries: list[Entry], finder: CaseFinder) -> dict[str, list[Entry]]:
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        # An exported file has a row for each reviewer of a case.
        case_id = entry.case_id if finder.trusts_ids else None
        key = digest([case_id or entry.trace_id or entry.number, text_digest(entry)])
        groups.setdefault(key, []).append(replace(entry, label=None))
    return groups


def _group(
    entries: list[Entry], finder: CaseFinder, problems: Problems, skips: Counter[Skip]
) -> dict[str, list[Entry]]:
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.attaches:
            groups.setdefault(digest(entry.trace_id), []).append(entry)
            continue
        is_blank_row = entry.outputs is None and entry.label is None
        if (entry.case_id or entry.trace_id) and (finder.trusts_ids or not is_blank_row):
            text = Text(entry.inputs, entry.outputs, entry.expectations, entry.turns)
            whole = finder.complete(entry.number, (entry.case_id, entry.trace_id), text)
            entry = entry if whole is text else replace(entry, **whole._asdict())
        if entry.outputs is not None:
            case_id, who = entry.case_id or entry.trace_id, (entry.reviewer, entry.kind)
            key = finder.key(entry.number, case_id, text_digest(entry), who)
            groups.setdefault(digest(key), []).append(entry)
        elif entry.label is None:
            skips[_EMPTY_ROW] += 1
        elif entry.kind != VOTE and entry.case_id and "outputs" not in problems.roles:
            problem = Message("No imported reply has this id. Correct it, or give the row's text.")
            problems.add_role(entry, "id", problem)
        else:
            problem = Message("It is empty. Give the text that was labelled.")
            is_whole = "conversation" in problems.roles
            problems.add_role(entry, "conversation" if is_whole else "outputs", problem)
    return groups


def _case(key: str, group: list[Entry], problems: Problems, skips: Counter[Skip]) -> FileCase:
    votes: dict[str, Entry] = {}
    for entry in (entry for entry in group if entry.kind == VOTE):
        if entry.label is None or (earlier := votes.setdefault(entry.reviewer, entry)) is entry:
            continue
        if said(earlier.label) != said(entry.label):
            problem = Message(
                "It is {label!r}, but row {number} gives this case {earlier!r}. Keep one, or tell "
                "them apart in a column that {reviewer} names.",
                label=entry.label,
                number=earlier.number,
                earlier=earlier.label,
                reviewer=option("reviewer"),
            )
            problems.add_role(entry, "label", problem, "reviewer")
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
    return FileCase(case, first, frozenset(entry.number for entry in group))
