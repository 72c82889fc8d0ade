"""Conversations in a file: a list of messages in one cell, or a row for each turn."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mlflow_judgekit.core import chat
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.turns import ToolCall, Turn, as_one_exchange, messages_of
from mlflow_judgekit.labels.files.nested import structure
from mlflow_judgekit.labels.files.problems import Problems
from mlflow_judgekit.labels.files.rows import Entry


def as_conversations(entries: Sequence[Entry], problems: Problems) -> list[Entry]:
    """Give each row the whole conversation that its label is about."""
    if "conversation" in problems.roles:
        return [_with_messages(entry, problems) for entry in entries]
    if "session" not in problems.roles:
        return list(entries)
    sessions = defaultdict(list)
    for entry in entries:
        if entry.whole is None:
            problems.add_role(entry, "session", Message("It is empty. Name the row's session."))
        else:
            sessions[entry.whole].append(entry)
    return [entry for name, rows in sessions.items() for entry in _session(name, rows)]


def _session(name: str, rows: Sequence[Entry]) -> list[Entry]:
    turns = _turns_in_rows(rows)
    expectations = {k: v for row in rows for k, v in (row.expectations or {}).items()} or None
    # A label may stand on one of the rows, or be repeated on all of them.
    distinct = {(r.kind, r.reviewer, repr(r.label), r.reason): r for r in reversed(rows)}
    tags = {key: value for row in reversed(rows) for key, value in row.tags.items()}
    reasons = dict.fromkeys(row.reason for row in rows if row.label is None and row.reason)
    kept = sorted(distinct.values(), key=lambda row: row.number)
    if reasons and len({row.reviewer for row in rows}) == 1:
        kept = [replace(row, reason="\n".join([row.reason, *reasons]).strip()) for row in kept]
    shared: dict[str, Any] = {"case_id": name, "trace_id": None, "expectations": expectations}
    return [_with_turns(replace(row, tags=tags, **shared), turns) for row in kept]


def _turns_in_rows(rows: Sequence[Entry]) -> tuple[Turn, ...]:
    """Each reviewer may have a copy of the rows. Rows with one id are one turn."""
    spoken: dict[object, Entry] = {}
    for row in rows:
        if row.inputs is not None or row.outputs is not None:
            spoken.setdefault((row.case_id or row.number, repr([row.inputs, row.outputs])), row)
    by_reviewer = defaultdict(list)
    for row in spoken.values():
        by_reviewer[row.reviewer].append(Turn(row.inputs, row.outputs))
    copies = list(by_reviewer.values())
    if copies and all(copy == copies[0] for copy in copies):
        return tuple(copies[0])
    return tuple(Turn(row.inputs, row.outputs) for row in spoken.values())


def _with_messages(entry: Entry, problems: Problems) -> Entry:
    if entry.whole is None:
        return entry
    try:
        return _with_turns(entry, turns_in(entry.whole))
    except InputError as error:
        problems.add_role(entry, "conversation", error.message)
        return replace(entry, label=None)


def _with_turns(entry: Entry, turns: tuple[Turn, ...]) -> Entry:
    if not messages_of(turns):
        return replace(entry, inputs=None, outputs=None)
    return replace(entry, turns=turns, **as_one_exchange(turns))


def turns_in(cell: Any) -> tuple[Turn, ...]:
    """Read chat messages, or the turns that an export wrote. Either may be JSON text."""
    cell = structure(cell)
    if isinstance(cell, list) and cell and all(map(_is_exported_turn, cell)):
        return tuple(
            Turn(t["inputs"], t["outputs"], tuple(ToolCall(**call) for call in t["tool_calls"]))
            for t in cell
        )
    items = cell.get("messages") if isinstance(cell, Mapping) else cell
    said = [chat.spoken(item) for item in items] if isinstance(items, list) else []
    if None in said or not messages_of(turns := _paired([item for item in said if item])):
        raise InputError(
            'It is not a list of messages, such as [{{"role": "user", "content": "Hello"}}]. The '
            "roles are user, assistant, tool and system."
        )
    return turns


def _paired(messages: Sequence[chat.Spoken]) -> tuple[Turn, ...]:
    """A system prompt is no turn, so it is left out."""
    results = {key: result for message in messages for key, result in message.results.items()}
    turns: list[Turn] = []
    for message in messages:
        if message.role == "user" and message.text:
            turns.append(Turn(message.text))
        elif message.role == "assistant":
            turn = turns.pop() if turns and turns[-1].outputs is None else Turn()
            calls = (
                ToolCall(name, _parsed(arguments), results.get(key) if key else None)
                for key, name, arguments in message.calls
            )
            turns.append(Turn(turn.inputs, message.text or None, (*turn.tool_calls, *calls)))
    return tuple(turns)


def _parsed(cell: Any) -> Any:
    with suppress(TypeError, ValueError, RecursionError):
        return json.loads(cell)
    return cell


def _is_exported_turn(item: Any) -> bool:
    match item:
        case {"inputs": _, "outputs": _, "tool_calls": list(calls)}:
            fields = {"name", "arguments", "result"}
            return all(isinstance(call, dict) and call.keys() == fields for call in calls)
    return False
