"""The columns of a label file, and what each one means."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

from mlflow_judgekit.core.case import RULING, SECOND_LOOK, SESSION_NAMES, VOTE, Case, Label
from mlflow_judgekit.labels.files.names import fold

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
TURNS = "judgekit.turns"
_TURN = ("inputs", "outputs", "tool_calls")


@dataclass(frozen=True)
class Columns:
    roles: Mapping[str, str]
    # Each remaining column, and the name of the tag that it fills.
    tags: Mapping[str, str]
    # The roles whose columns were found under another name than their own.
    guessed: Set[str] = frozenset()


def tag_name(column: str) -> str:
    return column.removeprefix(_TAG)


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
                row |= {"inputs": None, "outputs": None, "trace_id": None, TURNS: turns}
            yield case, label, row | tags


def _tag_column(key: str) -> str:
    mistakable = fold(key) in (*KNOWN, *SHOWN) or key.startswith(_TAG) or not key[:1].isalnum()
    return _TAG + key if mistakable else key
