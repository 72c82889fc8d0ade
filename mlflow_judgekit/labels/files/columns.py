"""The columns of a label file, and what each one means."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlflow_judgekit.core.case import RULING, SECOND_LOOK, SESSION_NAMES, VOTE, Case, Label
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.labels.files.options import OptionError
from mlflow_judgekit.labels.files.table import Table, fold

# Each role, and the headers that are understood for it, best first.
HEADERS = {
    "id": ("id",),
    "trace_id": ("trace_id", "trace id"),
    "inputs": ("inputs", "input", "question", "request", "質問", "入力"),
    "outputs": ("outputs", "output", "answer", "response", "回答", "出力"),
    "label": ("label", "ラベル"),
    "reason": ("reason", "rationale", "理由"),
    "reviewer": ("reviewer",),
    "expectations": ("expectations", "reference", "expected_response", "模範解答"),
    "ruling": ("ruling", "裁定"),
    "second_look": ("second_look",),
}
# The role of the column that holds each kind of label which outranks the votes.
OUTRANKING = {SECOND_LOOK: "second_look", RULING: "ruling"}
# Either role makes each case a whole conversation: a list of messages, or the id that turns share.
WHOLE = {
    "conversation": ("conversation", "messages", "会話"),
    "session": SESSION_NAMES,
}
# An export notes here how it wrote each row, so that nothing has to be guessed on the way back.
NOTES = "judgekit"
KNOWN = {header for headers in HEADERS.values() for header in headers} | {NOTES}
# An export of structured cases, such as chats, also shows them as text in these columns.
SHOWN = ("question", "reply")
_TAG = "tags."
# An export writes a conversation in this column, as a list of turns with these keys.
_TURNS = "judgekit.turns"
_TURN = ("inputs", "outputs", "tool_calls")


@dataclass(frozen=True)
class Columns:
    roles: Mapping[str, str]
    # Each remaining column, and the name of the tag that it fills.
    tags: Mapping[str, str]


def find_columns(
    table: Table,
    name: str,
    chosen: Mapping[str, str],
    needed: Sequence[str],
    *,
    by_session: bool = False,
) -> Columns:
    """`by_session` says that the judge reads conversations, so a session column joins rows."""
    roles = {role: table.column(column) for role, column in chosen.items()}
    for role, headers in {
        **HEADERS,
        "label": ("label", name, *HEADERS["label"]),
        NOTES: (NOTES,),
    }.items():
        free = (c for header in headers if (c := table.find(header)) and c not in roles.values())
        if role not in roles and (column := next(free, None)):
            roles[role] = column
    if "label" in needed and not WHOLE.keys() & roles.keys():
        roles |= _whole_column(table, roles, by_session)
    for role in needed:
        if role == "label" and roles.keys() & OUTRANKING.values():
            continue
        if role not in roles and not (
            role == "outputs" and {"trace_id", "conversation"} & {*roles}
        ):
            raise OptionError(_missing_column(table, role, roles, needed), option=role)
    rest = (column for column in table.columns if column not in roles.values())
    return Columns(roles, {column: column.removeprefix(_TAG) for column in rest})


def _whole_column(table: Table, roles: Mapping[str, str], by_session: bool) -> dict[str, str]:
    """Where the labels are plainly about single replies, these headers are ordinary tags."""
    if _TURNS in table.columns:
        return {"conversation": _TURNS}
    is_meant = {
        "conversation": not {"outputs", "trace_id"} & roles.keys(),
        "session": by_session and not {NOTES, "trace_id"} & roles.keys(),
    }
    for role, headers in WHOLE.items():
        column = next(filter(None, map(table.find, headers)), None) if is_meant[role] else None
        if column and column not in roles.values():
            return {role: column}
    return {}


def _missing_column(
    table: Table, role: str, roles: Mapping[str, str], needed: Sequence[str]
) -> Message:
    if table.find(role):
        return Message(
            "The column {role!r} is in use for something else. Give --{role}.", role=role
        )
    # The optional roles are named too, since a file that is read without them loses its questions.
    wanted = dict.fromkeys([*needed, "inputs", *(["reason"] if "label" in needed else [])])
    flags = ", ".join(f"--{other}" for other in wanted if other != role and other not in roles)
    return joined(
        table.no_column(role),
        Message("Name the one to use with --{role} ({role}= in Python).", role=role),
        Message("If the file has them, name these too: {flags}.", flags=flags) if flags else None,
    )


def plain_rows(cases: Iterable[Case]) -> Iterator[tuple[Case, Label | None, dict[str, Any]]]:
    """Yield one row for each label, and one for each case that has none."""
    for case in cases:
        tags = {_tag_column(key): value for key, value in case.tags.items()}
        for label in case.labels or (None,):
            row = {
                "id": case.case_id,
                "inputs": case.inputs,
                "outputs": case.outputs,
                "label": label.value if label and label.kind == VOTE else None,
                "reason": label.reason or None if label else None,
                "reviewer": label.reviewer if label else None,
                "expectations": dict(case.expectations) if case.expectations else None,
                "trace_id": case.trace_id,
            }
            if label and label.kind != VOTE:
                row[OUTRANKING[label.kind]] = label.value
            if case.turns:
                turns = [dict(zip(_TURN, turn.content, strict=True)) for turn in case.turns]
                row |= {"inputs": None, "outputs": None, "trace_id": None, _TURNS: turns}
            yield case, label, row | tags


def _tag_column(key: str) -> str:
    mistakable = fold(key) in (*KNOWN, *SHOWN) or key.startswith(_TAG) or not key[:1].isalnum()
    return _TAG + key if mistakable else key
