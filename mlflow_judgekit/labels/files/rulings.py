"""Rulings and second looks in a file, where each kind has a column beside the label's."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from mlflow_judgekit.core.case import VOTE, Case, Label
from mlflow_judgekit.core.direction import said
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.step import is_terminal, option, verb_names
from mlflow_judgekit.labels.cells import is_blank
from mlflow_judgekit.labels.files.columns import OUTRANKING, Columns
from mlflow_judgekit.labels.files.problems import Problems
from mlflow_judgekit.labels.files.rows import UNNAMED_REVIEWER, Entry, read_entry
from mlflow_judgekit.labels.files.table import Row


def entries_in(row: Row, columns: Columns, problems: Problems) -> list[Entry]:
    """Return an entry for each label in the row. Its reviewer and reason go with the first."""
    vote, others = read_entry(row, columns, problems), []
    for kind, role in OUTRANKING.items():
        if role in columns.roles and not is_blank(row.cells.get(columns.roles[role])):
            as_label = replace(columns, roles={**columns.roles, "label": columns.roles[role]})
            others.append(replace(read_entry(row, as_label, problems), kind=kind))
    first, *rest = others if others and vote.label is None else [vote, *others]
    return [first, *map(_unsigned, rest)]


def on_stored_cases(
    entries: list[Entry], stored: Callable[[], Iterable[Case]], name: str, problems: Problems
) -> list[Entry]:
    """Put each ruling whose row lacks the question or the reply on the stored case with its id."""
    with_reply = [entry for entry in entries if entry.outputs is not None]
    in_full = {e.case_id for e in with_reply if e.kind == VOTE or e.inputs is not None}

    def is_partial(entry: Entry) -> bool:
        is_by_id = entry.case_id and not (entry.trace_id or entry.turns or entry.case_id in in_full)
        return bool(is_by_id and entry.kind != VOTE)

    if not any(map(is_partial, entries)):
        return entries
    by_id = defaultdict(list)
    for case in stored():
        if not case.turns:
            by_id[case.case_id].append(case)
    if not by_id and any(is_partial(entry) and entry.outputs is None for entry in entries):
        raise _under_another_name(name)
    return [_on_its_case(e, by_id[e.case_id], problems) if is_partial(e) else e for e in entries]


def _under_another_name(name: str) -> InputError:
    problem = Message(
        "This file names its cases by id alone, and no case was imported under the name {name!r}. "
        "Give the name that they were imported under, with {option}.",
        name=name,
        option=option("name"),
    )
    where = Message("These take it: {verbs}.", verbs=verb_names("import_labels", "read_labels"))
    return InputError(joined(problem, None if is_terminal() else where))


def _on_its_case(entry: Entry, with_its_id: Sequence[Case], problems: Problems) -> Entry:
    meant = [
        case
        for case in with_its_id
        if entry.outputs in (None, case.outputs) and entry.inputs in (None, case.inputs)
    ]
    if len(meant) > 1:
        problem = Message("Several stored cases have this id. Add a column with the trace_id.")
        problems.add_role(entry, "id", problem)
    return replace(entry, trace_id=meant[0].trace_id) if meant else entry


def _unsigned(entry: Entry) -> Entry:
    return replace(
        entry, reviewer=UNNAMED_REVIEWER, reason="", untouched=False, may_be_rewritten=False
    )


def outranking_labels(group: Sequence[Entry], problems: Problems) -> Iterator[Label]:
    """Yield one case's second look and its ruling. Either may be repeated on each of its rows."""
    for kind in OUTRANKING:
        entries = [entry for entry in group if entry.kind == kind and entry.label is not None]
        if not entries:
            continue
        kept = max(entries, key=lambda e: (bool(e.reason), e.reviewer != UNNAMED_REVIEWER))
        for entry in entries:
            if said(entry.label) != said(kept.label):
                problem = Message(
                    "It is {label!r}, but row {number} gives this case {other!r}. Keep one.",
                    label=entry.label,
                    number=kept.number,
                    other=kept.label,
                )
                problems.add_role(entry, "label", problem)
        yield Label(kept.label, kept.reason, kept.reviewer, kept.may_be_rewritten, kind)
