"""The text that a reviewer reads for a case, in a queue or in a workbook."""

from collections.abc import Mapping
from typing import Any

from mlflow_judgekit.core import chat
from mlflow_judgekit.core.turns import shown_transcript
from mlflow_judgekit.labels.cells import REFERENCE


def question_text(inputs: Any) -> str:
    """Return the question with all that led up to it, since the judge reads that too."""
    inputs = chat.parsed(inputs)
    if not chat.user_turns(inputs):
        return _as_lines(inputs)
    history = chat.history(inputs)
    said = shown_transcript(history) if len(history) > 1 else chat.question(inputs)
    return "\n\n".join(filter(None, [_as_lines(chat.beside_messages(inputs)), said]))


def reply_text(outputs: Any) -> str:
    return chat.reply(chat.parsed(outputs))


def reference_text(expectations: Mapping[str, Any] | None) -> str:
    given = dict(expectations or {})
    answer = chat.as_text(given.pop(REFERENCE, None))
    return "\n".join(filter(None, [answer, *(_named(*each) for each in given.items())]))


def _as_lines(value: Any) -> str:
    if not isinstance(value, Mapping):
        return chat.as_text(value)
    if len(value) == 1 and isinstance(only := next(iter(value.values())), str):
        return only
    return "\n".join(_named(*each) for each in value.items())


def _named(name: str, value: Any) -> str:
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        return "\n- ".join([f"{name}:", *value])
    return f"{name}: {chat.as_text(value)}"
