"""The question and the reply inside chat-shaped inputs and outputs.

MLflow's previews find them in OpenAI's chat and Responses formats, and a contract test holds this
module to the same answers there. The previews cannot be used themselves: they are cut at 1,000
characters, keep only a message's first part, and miss Anthropic's replies and LangChain's messages.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

_USER = ("user", "human")
_ASSISTANT = ("assistant", "ai", "AIMessageChunk")
_LANGCHAIN_TYPES = ("human", "ai", "AIMessageChunk", "system", "tool")
# The keys under which requests and responses hold their messages, in the order that MLflow looks.
_HOLDERS = ("messages", "choices", "message", "input", "output", "request", "generations")
_CHAT_FIELDS = (
    *(*_HOLDERS, "chat_history", "question", "role", "content", "type"),
    *("model", "system", "instructions", "stop", "tool_choice"),
)
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_ATTACHMENTS = (
    *("image", "image_url", "input_image", "input_audio"),
    *("file", "input_file", "document"),
)
_MAX_DEPTH = 6


def user_turns(inputs: Any) -> list[str]:
    """Return the text of each user message, oldest first. Inputs that are no chat have none."""
    # The Responses API takes a single question as plain text, beside the model's settings.
    if isinstance(inputs, Mapping) and "model" in inputs and isinstance(inputs.get("input"), str):
        return [inputs["input"]]
    texts = (_text(message) for message in _request_messages(inputs) if _role(message) in _USER)
    # Anthropic sends a tool's result as a user message without text.
    return [text for text in texts if text]


def history(inputs: Any) -> list[dict[str, str]]:
    """Return what the user, the assistant and tools said in a request, oldest first."""
    said = filter(None, map(spoken, _request_messages(inputs)))
    return [
        {"role": message.role, "content": message.text}
        for message in said
        if message.text and message.role in ("user", "assistant", "tool")
    ]


def beside_messages(inputs: Any) -> dict[str, Any]:
    """Return the texts that a request holds besides its chat, such as retrieved passages."""
    fields = inputs.items() if isinstance(inputs, Mapping) else ()
    return {
        key: value
        for key, value in fields
        if key not in _CHAT_FIELDS and value and all(isinstance(v, str) for v in _listed(value))
    }


def parsed(value: Any) -> Any:
    """Return the chat that a text spells in JSON, as a cell of a CSV file does, or else `value`."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return structure if _messages(structure := json.loads(value)) else value
    return value


def attachments(inputs: Any) -> list[Any]:
    """Return the pictures, sounds and files in the user's messages."""
    sent = (message for message in _messages(inputs) if _role(message) in _USER)
    parts = (part for message in sent for part in _listed(message.get("content")))
    return [
        part for part in parts if isinstance(part, Mapping) and part.get("type") in _ATTACHMENTS
    ]


def assistant_text(outputs: Any) -> str | None:
    """Return the assistant's last message, or None if the outputs hold no assistant's reply.

    Tool calls follow the text as `name(arguments)`, since they may be all that a reply consists of.
    """
    replies: list[Mapping[str, Any]] = []
    for message in _messages(outputs):
        if _role(message) in _ASSISTANT:
            replies.append(message)
        elif _role(message) in _USER and _text(message):
            # An agent returns the whole conversation, where earlier replies answer other questions.
            replies.clear()
    if not replies:
        return None
    if all(reply.get("type") == "AIMessageChunk" for reply in replies):
        return "".join(map(_text, replies))
    calls = (f"{name}({as_text(arguments)})" for _, name, arguments in _tool_calls(replies[-1]))
    return "\n".join(filter(None, [_text(replies[-1]), *calls]))


def question(inputs: Any) -> str:
    """Return what people read as the question: in a chat, the last user message."""
    turns = user_turns(inputs)
    return turns[-1] if turns else readable(inputs)


def reply(outputs: Any) -> str:
    """Return what people read as the reply: in a chat, the assistant's text."""
    text = assistant_text(outputs)
    return readable(outputs) if text is None else text


class Spoken(NamedTuple):
    role: str
    text: str
    # The id, name and arguments of each tool call.
    calls: list[tuple[str, str, Any]]
    # What tools returned, by the id of the call.
    results: dict[str, Any]


def spoken(item: Any) -> Spoken | None:
    """Read one message in any of the chat formats. Return None if it is none."""
    message = next(iter(_pair(item)), item)
    if not isinstance(message, Mapping):
        return None
    role = _role(message)
    role = "user" if role in _USER else "assistant" if role in _ASSISTANT else role
    if role not in ("user", "assistant", "tool", "system", "developer"):
        return None
    parts = (part for part in _listed(message.get("content")) if isinstance(part, Mapping))
    results = {str(p["tool_use_id"]): p.get("content") for p in parts if "tool_use_id" in p}
    if "tool_call_id" in message:
        results[str(message["tool_call_id"])] = message.get("content")
    return Spoken(role, _text(message), _tool_calls(message), results)


def readable(value: Any) -> str:
    """Spell any inputs or outputs for people. A mapping with one text in it is that text."""
    if isinstance(value, Mapping) and len(value) == 1:
        (only,) = value.values()
        value = only if isinstance(only, str) else value
    return as_text(value)


def _request_messages(inputs: Any) -> list[Mapping[str, Any]]:
    # LangChain's classic chains keep the new question apart from the earlier turns.
    if isinstance(inputs, Mapping) and "chat_history" in inputs:
        question = inputs.get("input") or inputs.get("question")
        return [*_messages(inputs["chat_history"]), {"role": "user", "content": question}]
    return _messages(inputs)


def _messages(value: Any, depth: int = 0) -> list[Mapping[str, Any]]:
    if depth > _MAX_DEPTH:
        return []
    if isinstance(value, list | tuple):
        return _joined_calls(
            message for item in value for message in _pair(item) or _messages(item, depth + 1)
        )
    if not isinstance(value, Mapping):
        return []
    if _role(value) and any(key in value for key in ("content", "refusal", "tool_calls")):
        return [value]
    if value.get("type") == "function_call":
        return [{"role": "assistant", "type": "function_call", "tool_calls": [value]}]
    if pair := _pair(value.get("messages")):
        return pair
    for key in _HOLDERS:
        held = value.get(key)
        # Later choices are alternatives to the first, not later turns.
        held = held[:1] if key == "choices" and isinstance(held, list) else held
        if messages := _messages(held, depth + 1):
            return messages
    return []


def _pair(value: Any) -> list[Mapping[str, Any]]:
    """Read a message that is a pair of its role and its text, which LangChain also takes."""
    match value:
        case [str(role), str(text)] if role in (*_USER, *_ASSISTANT):
            return [{"role": role, "content": text}]
    return []


def _joined_calls(messages: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Add the tool calls that the Responses API lists as items to the reply that makes them."""
    joined: list[Mapping[str, Any]] = []
    for message in messages:
        if message.get("type") == "function_call" and joined and _role(joined[-1]) in _ASSISTANT:
            calls = [*_listed(joined[-1].get("tool_calls")), *_listed(message.get("tool_calls"))]
            joined[-1] = {**joined[-1], "tool_calls": calls}
        else:
            joined.append(message)
    return joined


def _role(message: Mapping[str, Any]) -> Any:
    kind = message.get("type")
    return message.get("role") or (kind if kind in _LANGCHAIN_TYPES else None)


def _text(message: Mapping[str, Any]) -> str:
    parts = _listed(message.get("content") or message.get("refusal"))
    texts = (
        part.get("text") or part.get("refusal")
        if isinstance(part, Mapping) and part.get("type") in _TEXT_PARTS
        else part
        for part in parts
    )
    return "\n".join(text for text in texts if isinstance(text, str) and text)


def _tool_calls(message: Mapping[str, Any]) -> list[tuple[str, str, Any]]:
    """Return each call's id, name and arguments."""
    # LangChain repeats Anthropic's content blocks in `tool_calls`, so only one of the two is read.
    calls = []
    for call in _listed(message.get("tool_calls") or message.get("content")):
        match call:
            case (
                {"function": {"name": name, "arguments": arguments}}
                | {"type": "function_call", "name": name, "arguments": arguments}
                | {"type": "tool_use", "name": name, "input": arguments}
                | {"name": name, "args": arguments}
            ):
                calls.append((str(call.get("id") or ""), str(name), arguments))
    return calls


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)
