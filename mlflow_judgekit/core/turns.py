"""The turns of a conversation, and the tools that an agent called."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlflow_judgekit.core import chat
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.record import UNLISTED, Record

_SHORTEST_MESSAGE = 40
_LINES: dict[str, Callable[[str], Message]] = {
    "user": lambda text: Message("User: {text}", text=text),
    "tool": lambda text: Message("Tools: {text}", text=text),
    "assistant": lambda text: Message("Assistant: {text}", text=text),
}


@dataclass(frozen=True)
class ToolCall(Record):
    name: str
    arguments: Any = None
    result: Any = None


@dataclass(frozen=True)
class Turn(Record):
    """One trace of a session, or one exchange of a conversation in a file."""

    inputs: Any = None
    outputs: Any = None
    tool_calls: tuple[ToolCall, ...] = ()
    trace_id: str | None = None
    trace: Any = field(default=None, repr=False, compare=False, metadata=UNLISTED)

    @property
    def content(self) -> list[Any]:
        """All that the turn holds, wherever it is stored."""
        return [self.inputs, self.outputs, [call.to_dict() for call in self.tool_calls]]


def in_one_line(calls: Iterable[ToolCall]) -> str:
    """Spell tool calls in their order, as in `find_order({"id": 7}) → refund()`."""
    spelled = (f"{call.name}({chat.as_text(call.arguments or None)})" for call in calls)
    return " ".join(" → ".join(spelled).split())


def messages_of(turns: Sequence[Turn], *, tools: bool = False) -> list[dict[str, str]]:
    """Return what was said, in order. A request that repeats the history gives its new message."""
    said = (
        pair
        for turn in turns
        for pair in (
            ("user", chat.question(turn.inputs)),
            ("tool", in_one_line(turn.tool_calls) if tools else ""),
            ("assistant", chat.reply(turn.outputs)),
        )
    )
    return [{"role": role, "content": text} for role, text in said if text.strip()]


def transcript(messages: Iterable[dict[str, str]]) -> str:
    """Spell messages, each on a new line after its speaker. It is alike in every language."""
    return "\n".join(_LINES[message["role"]](message["content"]) for message in messages)


def shown_transcript(messages: Iterable[dict[str, str]]) -> str:
    """Return a `transcript` that names the speakers in the reader's language."""
    return "\n".join(str(_LINES[message["role"]](message["content"])) for message in messages)


def glimpse(messages: Sequence[dict[str, str]], limit: int) -> str:
    """Return a transcript of about `limit` characters. Long messages are cut, then the middle."""
    longest = limit
    while True:
        cut = [{**message, "content": _cut(message["content"], longest)} for message in messages]
        text = transcript(cut)
        if len(text) <= limit:
            return text
        if longest <= _SHORTEST_MESSAGE:
            half = limit // 2 - 2
            return f"{text[:half]}\n…\n{text[-half:]}"
        longest = max(longest * 3 // 4, _SHORTEST_MESSAGE)


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def before_last_reply(messages: list[dict[str, str]]) -> list[dict[str, str]]:
    return messages[:-1] if messages and messages[-1]["role"] == "assistant" else messages


def as_one_exchange(turns: Sequence[Turn]) -> dict[str, Any]:
    """Return a conversation's `inputs` and `outputs`: all that led to the last reply, and that."""
    messages = messages_of(turns)
    earlier = before_last_reply(messages)
    last_reply = messages[-1]["content"] if len(earlier) < len(messages) else ""
    return {"inputs": {"messages": earlier}, "outputs": last_reply}
