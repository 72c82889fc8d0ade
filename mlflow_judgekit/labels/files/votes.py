"""Cells that hold several people's labels, as a row for each person."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.core.spelling import as_number, spelling
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.cells import as_text
from mlflow_judgekit.labels.files.nested import (
    is_structure,
    may_hold_structures,
    paths_to,
    structure,
)
from mlflow_judgekit.labels.files.problems import Problems
from mlflow_judgekit.labels.files.table import Row, Table, listed

# The keys under which an object holds a label, the person who gave it, and why. The best is first.
_LABEL_KEYS = ("label", "value", "verdict", "choices", "choice", "rating", "score", "result")
_PERSON_KEYS = ("reviewer", "annotator", "rater", "user_id", "user", "worker_id", "annotator_id")
_REASON_KEYS = ("reason", "rationale", "comment", "explanation", "notes", "note")
_NAME_KEYS = ("email", "username", "name", "id")
_NOT_SUBMITTED = ("draft", "discarded")
# The columns that the rows get, where the file has none for the role.
_ADDED = {"reviewer": "judgekit.reviewer", "reason": "judgekit.reason"}


class _Vote(NamedTuple):
    label: Any
    reviewer: str = ""
    reason: str = ""


def single(cell: Any, name: str = "") -> Any:
    """Return the one value in a cell such as ["pass"] or {"value": "pass"}, or else the cell."""
    value = structure(cell)
    while True:
        if isinstance(value, list) and len(value) < 2:
            value = structure(value[0]) if value else None
        elif isinstance(value, Mapping) and (key := _key(value, (name, *_LABEL_KEYS))):
            value = structure(value[key])
        else:
            return value


def not_one_value(value: Any, column: str, role: str) -> Message:
    """Say that a structure is no class, and how to reach the value inside it."""
    if isinstance(value, Mapping):
        paths = list(paths_to(value, column))
    elif isinstance(value, list):
        paths = [path for at, item in enumerate(value) for path in paths_to(item, f"{column}.{at}")]
    else:
        return Message("{value!r:.60} is not one value. Give one label.", value=value)
    return Message(
        "{value!r:.60} is not one value. Name the part to read with {flag}: {paths}.",
        value=value,
        paths=listed(paths[:5]),
        flag=option(role),
    )


def one_row_each(
    table: Table, roles: Mapping[str, str], name: str, *, has_classes: bool
) -> tuple[Table, Mapping[str, str]]:
    """Return the table with one plain label in each row, and the roles of its columns.

    The rows that come from one row of the file keep its number.
    """
    column = roles["label"]
    if not may_hold_structures(table, column):
        return table, roles
    roles = {**_ADDED, **roles}
    problems = Problems(table.source, roles)
    rows, lists = [], []
    for row in table.rows:
        votes = _votes(row, roles, name, problems)
        if len(votes) > 1 and not any(vote.reviewer for vote in votes):
            lists.append((row, [spelling(vote.label) for vote in votes]))
        for place, vote in enumerate(votes, 1):
            reviewer = vote.reviewer or (f"reviewer {place}" if len(votes) > 1 else None)
            given = {column: vote.label, roles["reviewer"]: reviewer, roles["reason"]: vote.reason}
            rows.append(row._replace(cells={**row.cells, **given}))
    if lists and not has_classes and _may_be_one_persons([labels for _, labels in lists]):
        problem = Message(
            "It lists several classes, which may be one person's. Give one label or, if each is "
            "another reviewer's, list every class with {classes}.",
            classes=option("classes"),
        )
        for row, _ in lists:
            problems.add(row, column, problem, "classes")
    problems.refuse_any()
    columns = tuple(dict.fromkeys([*table.columns, roles["reviewer"], roles["reason"]]))
    return replace(table, columns=columns, rows=rows), roles


def _may_be_one_persons(lists: Sequence[Sequence[str]]) -> bool:
    """Reviewers agree somewhere, while a person who ticks several boxes ticks none twice."""
    if any(len(set(labels)) < len(labels) for labels in lists):
        return False
    labels = (label for labels in lists for label in labels if label)
    return not all(PASS_FAIL.read(label) or as_number(label) is not None for label in labels)


def _votes(row: Row, roles: Mapping[str, str], name: str, problems: Problems) -> list[_Vote]:
    column = roles["label"]
    cell = structure(row.cells.get(column))
    items = _items(cell)
    people = structure(row.cells.get(roles["reviewer"]))
    votes = [_vote(item, name) for item in items]
    if wrong := [vote.label for vote in votes if is_structure(vote.label)]:
        problems.add(row, column, not_one_value(wrong[0], column, "label"), "label")
        return []
    if isinstance(people, list) and len(people) == len(votes):
        votes = [
            v._replace(reviewer=_name(p) or v.reviewer) for v, p in zip(votes, people, strict=True)
        ]
    elif person := _name(people):
        if isinstance(people, list) or sum(not vote.reviewer for vote in votes) > 1:
            problems.add_role(row, "reviewer", _unmatched(people, votes), "reviewer")
        votes = [vote._replace(reviewer=vote.reviewer or person) for vote in votes]
    votes = _with_reasons(votes, row, roles["reason"], problems)
    if any(vote.reviewer for vote in votes):
        votes = [vote for vote in votes if vote.label is not None]
    return votes or [_Vote(None)]


def _items(cell: Any) -> list[Any]:
    """Hugging Face keeps a list of objects as one object with a list under each key."""
    if isinstance(cell, Mapping) and _key(cell, ("label", "value")):
        lists = [structure(value) for value in cell.values()]
        if all(isinstance(one, list) and len(one) == len(lists[0]) for one in lists):
            return [dict(zip(cell, item, strict=True)) for item in zip(*lists, strict=True)]
    return cell if isinstance(cell, list) else [cell]


def _vote(item: Any, name: str) -> _Vote:
    if not isinstance(item, Mapping):
        return _Vote(single(item, name))
    label = None if item.get("status") in _NOT_SUBMITTED else single(item, name)
    person, reason = (item.get(_key(item, keys)) for keys in (_PERSON_KEYS, _REASON_KEYS))
    return _Vote(label, _name(person), _remark(reason))


def _with_reasons(votes: list[_Vote], row: Row, column: str, problems: Problems) -> list[_Vote]:
    """Match reasons to labels by the person if they name one, and otherwise by their order."""
    cell = row.cells.get(column)
    if not isinstance(given := structure(cell), list) or not given:
        reasons = [_remark(cell if isinstance(cell, str) else given)] * len(votes)
    elif by_person := {
        person: _remark(item)
        for item in given
        if isinstance(item, Mapping) and (person := _vote(item, "").reviewer)
    }:
        reasons = [by_person.get(vote.reviewer, "") for vote in votes]
    elif len(votes) < 2:
        reasons = [_remark(given)] * len(votes)
    elif len(given) == len(votes):
        reasons = list(map(_remark, given))
    else:
        problems.add(row, column, _unmatched(given, votes), "reason")
        return votes
    return [v._replace(reason=v.reason or r) for v, r in zip(votes, reasons, strict=True)]


def _unmatched(cell: Any, votes: Sequence[_Vote]) -> Message:
    return Message(
        "The number of items here ({items:,}) is not the number of labels ({labels:,}). Give one "
        "for each label, in the same order.",
        items=len(cell) if isinstance(cell, list) else 1,
        labels=len(votes),
    )


def _key(value: Mapping[Any, Any], keys: Sequence[str]) -> str | None:
    return next((key for key in keys if key in value), None)


def _name(person: Any) -> str:
    if isinstance(person, Mapping):
        person = next(filter(None, map(person.get, _NAME_KEYS)), None)
    return "" if person == [] else as_text(person).strip()


def _remark(value: Any) -> str:
    if isinstance(value, Mapping) and (key := _key(value, ("text", *_REASON_KEYS, *_LABEL_KEYS))):
        return _remark(value[key])
    if isinstance(value, list):
        return "\n".join(filter(None, map(_remark, value)))
    return as_text(value).strip()
