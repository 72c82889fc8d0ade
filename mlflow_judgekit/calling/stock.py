"""The request that MLflow's own chat judge sends, and how it reads the reply.

All of it comes from MLflow's private functions, and contract tests compare the two on the wire.
"""

import copy
import inspect
import json
from types import SimpleNamespace
from typing import Any

from mlflow.entities import Feedback
from mlflow.genai import make_judge

from mlflow_judgekit.tracking import compat


class MissingPart(Exception):
    """This version of MLflow lacks a private part that the request needs."""


# What using a private part raises once MLflow has moved or changed it.
CHANGED_IN_MLFLOW = (MissingPart, AttributeError, TypeError)

# These are first used after a call has been paid for, so they are looked for before any is made.
_REPLY_READERS = (
    "is_context_window_error",
    "is_response_format_error",
    "model_cost",
    "parse_response_message",
    "sanitize_justification",
    "strip_code_blocks",
)
# Building a schema takes a millisecond, and an alignment tries hundreds of judges of one type.
_SCHEMAS: dict[str, str] = {}


def is_plain_judge(scorer: Any) -> bool:
    """Whether this is a judge from `make_judge`, and not a subclass of one."""
    return type(scorer) is compat.find("InstructionsJudge")


def address_is_readable(scorer: Any) -> bool:
    """Whether we can see a judge's `base_url`. If not, None does not mean that it has none."""
    takes_address = "base_url" in inspect.signature(type(scorer).__init__).parameters
    return not takes_address or (_has(scorer, "base_url") and _has(scorer, "extra_headers"))


def is_chat_judge(scorer: Any) -> bool:
    """Whether this is a plain judge that gives its verdict in one chat request."""
    return (
        is_plain_judge(scorer)
        and _has(scorer, "base_url")
        and _has(scorer, "extra_headers")
        and scorer.template_variables <= {"inputs", "outputs", "expectations"}
        and _uses_chat_api(scorer)
        and all(map(compat.find, _REPLY_READERS))
    )


def takes_api_root() -> bool:
    """Whether `base_url` may be an API root. MLflow 3.17 takes only the full chat address."""
    return "fallback_endpoint" in inspect.signature(_part("send_chat_request")).parameters


class ChatPrompt:
    """What a judge sends, in MLflow's own words."""

    def __init__(self, judge: Any) -> None:
        self._system = _method(judge, "build_system_message")(is_trace_based=False)
        self._build_user_message = _method(judge, "build_user_message")
        self._params = judge.inference_params or {}
        fields = repr(judge.get_output_fields())
        if fields not in _SCHEMAS:
            model = _method(judge, "response_format_model")()
            _SCHEMAS[fields] = json.dumps(_part("response_format")(model))
        self._schema = _SCHEMAS[fields]
        # If MLflow has changed a function's arguments, this fails before any call is made.
        self.payload({}, structured=False)

    def payload(self, fields: dict[str, Any], *, structured: bool) -> dict[str, Any]:
        user = self._build_user_message(
            fields.get("inputs"), fields.get("outputs"), fields.get("expectations"), None
        )
        messages = [{"role": "system", "content": self._system}, {"role": "user", "content": user}]
        # Some providers' adapters edit what they are given, so each call gets its own copies.
        schema = {"response_format": json.loads(self._schema)} if structured else {}
        return {"messages": messages, **schema, **copy.deepcopy(self._params)}


class ChatProvider:
    """A model's address, credentials and wire format, as MLflow works them out.

    `workspace` is the Databricks SDK's `Config` for a `databricks:/` model.
    """

    def __init__(self, model: str, base_url: str | None, workspace: Any = None) -> None:
        name, model_name = _part("parse_model_uri")(model)
        self._model = model
        self._provider = provider = _part("provider_instance")(name, model_name, base_url=base_url)
        if workspace is not None:
            _use_workspace(provider, workspace)
        self._to_wire = provider.adapter_class.chat_to_model
        self.url: str = base_url or provider.get_endpoint_url("llm/v1/chat")
        # Where to post if `base_url` turns out to be an API root.
        self.fallback_url: str | None = None
        if base_url and takes_api_root():
            self.fallback_url = _part("base_url_fallback")(name, provider, base_url)

    def headers(self) -> dict[str, str]:
        return dict(self._provider.headers or {})

    def body(self, payload: dict[str, Any]) -> bytes:
        return json.dumps(self._to_wire(payload, self._provider.config), allow_nan=False).encode()

    def read(self, body: bytes) -> tuple[str, int | None, int | None] | None:
        """Return a reply's text and token counts, or None if it is no chat completion."""
        try:
            message, usage = _part("parse_response_message")(json.loads(body), self._provider)
        except Exception:
            return None
        # MLflow does not take the text beside a tool call as the answer.
        text = "" if message.tool_calls else str(message.content)
        return text, usage.get("prompt_tokens"), usage.get("completion_tokens")

    def cost(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
        if input_tokens is None or output_tokens is None:
            return None
        return listed_cost(self._model, input_tokens, output_tokens)


def listed_cost(model: str, input_tokens: int, output_tokens: int) -> float | None:
    """Return US dollars at the price in MLflow's catalogue, or None if it lacks the model."""
    cost: float | None = _part("model_cost")(model, input_tokens, output_tokens)
    return cost


def read_answer(text: str) -> tuple[Any, str] | None:
    """Return the value and rationale in a reply, or None if MLflow would raise on it."""
    try:
        answer = json.loads(_part("strip_code_blocks")(text), strict=False)
        rationale = _part("sanitize_justification")(answer.get("rationale", ""))
        return Feedback(value=answer["result"], rationale=rationale).value, rationale
    except Exception:
        return None


def refuses_schema(error: str) -> bool:
    """Whether MLflow would ask again without `response_format` after this HTTP 400."""
    is_about_schema = _part("is_response_format_error")(error)
    return bool(is_about_schema) and not _part("is_context_window_error")(error)


def _uses_chat_api(judge: Any) -> bool:
    has_other_apis = "model_api" in inspect.signature(make_judge).parameters
    return not has_other_apis or compat.attribute(judge, "model_api_mode") == "chat_completions"


def _use_workspace(provider: Any, workspace: Any) -> None:
    """Make this one provider take its host and credentials from `workspace`."""
    _method(provider, "workspace_client")
    client = SimpleNamespace(config=workspace)
    setattr(provider, compat.PRIVATE_ATTRIBUTES["workspace_client"], lambda: client)
    if not provider.get_endpoint_url("llm/v1/chat").startswith(workspace.host):
        raise MissingPart("workspace_client")


def _has(owner: object, name: str) -> bool:
    return hasattr(owner, compat.PRIVATE_ATTRIBUTES[name])


def _part(name: str) -> Any:
    if (found := compat.find(name)) is None:
        raise MissingPart(name)
    return found


def _method(owner: object, name: str) -> Any:
    if (found := compat.attribute(owner, name)) is None:
        raise MissingPart(name)
    return found
