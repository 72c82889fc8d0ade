"""Chooses how each judge is called: over pooled connections, as a local model, or as itself."""

import contextlib
import functools
import os
import socket
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from mlflow.genai.scorers import Scorer
from requests.exceptions import InvalidHeader, InvalidURL

from mlflow_judgekit.calling import stock
from mlflow_judgekit.calling.call import OPENING_CALLS, OPENING_SECONDS, Caller, EndpointState
from mlflow_judgekit.calling.chat import ChatEndpoint
from mlflow_judgekit.calling.client import CONNECT_SECONDS, proxy_for
from mlflow_judgekit.calling.failures import DOWN_REMEDY, KEY_REMEDY, Failure, Kind, Target
from mlflow_judgekit.calling.local import LocalCaller, is_local
from mlflow_judgekit.calling.pace import ConcurrencyLimit, Deadline
from mlflow_judgekit.calling.threads import Workers, call_scorer
from mlflow_judgekit.calling.workspace import Workspace
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError, JudgeError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.secrets import public_address, redact
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.judges.parts import address_of, function_of, parts_of, remember_keys

CHAT_CAP = 128
THREAD_CAP = 32

_POOLED = {"openai", "databricks", "ollama"}
# These need nothing but a fixed key, so with a `base_url` they are pooled too.
_KEYED = {"anthropic", "azure", "deepseek", "gemini", "groq", "mistral", "openrouter", "xai"}


class Callers:
    """Keeps each model's connections and learned pace for as long as its runner lives."""

    def __init__(self, concurrency: int | None, spend: Callable[[], None]) -> None:
        self._concurrency, self._spend = concurrency, spend
        self._endpoints: dict[object, ChatEndpoint | None] = {}
        self._states: dict[object, EndpointState] = {}
        self._workers = Workers()
        self._local_worker = Workers()
        self._workspace = Workspace()

    def of(self, scorer: Scorer) -> Caller:
        remember_keys(scorer)
        if is_local(scorer) and parts_of(scorer) == [scorer]:
            return self._local(scorer)
        if local := [part for part in parts_of(scorer) if is_local(part)]:
            raise InputError(
                "{name!r} holds the judge {local_name!r}, whose model {model} only judgekit can "
                "call, and not from inside another scorer. Evaluate that judge by itself, or "
                "serve the model and name it as openai:/.",
                name=scorer.name,
                local_name=local[-1].name,
                model=local[-1].model,
            )
        for part in parts_of(scorer):
            if _provider(part) == "databricks":
                self._require_workspace(part.model)
        return self._pooled(scorer) or self._as_itself(scorer)

    async def close(self) -> None:
        for endpoint in filter(None, self._endpoints.values()):
            await endpoint.close()
        await self._workers.close()
        await self._local_worker.close()

    def _pooled(self, judge: Any) -> Caller | None:
        providers = _POOLED | _KEYED if address_of(judge)[0] else _POOLED
        if not stock.is_chat_judge(judge) or _provider(judge) not in providers:
            return None
        # Databricks' default judge has no chat address. Only databricks-agents can call it.
        if judge.model == "databricks":
            return None
        route = _route(judge)
        try:
            prompt = stock.ChatPrompt(judge)
            if route not in self._endpoints:
                self._endpoints[route] = self._connect(judge)
        except stock.CHANGED_IN_MLFLOW:
            return None
        if (endpoint := self._endpoints[route]) is None:
            return None
        if route not in self._states:
            limit = self._limit(OPENING_CALLS, CHAT_CAP)
            opening_seconds = OPENING_SECONDS if self._concurrency else None
            self._states[route] = EndpointState(judge.model, limit, Deadline(), opening_seconds)
        target = Target.of(judge)
        ask = functools.partial(endpoint.ask, prompt, target)
        identity = endpoint.identity
        return Caller(self._states[route], ask, identity, target.settings, address=identity)

    def _as_itself(self, scorer: Any) -> Caller:
        if any(_provider(part) == "databricks" for part in parts_of(scorer)):
            self._workspace.require_default(scorer.name)
        # Plain judges of one model share its pace. Any other scorer opens with one call alone,
        # since a reloaded MemAlign judge loses its examples otherwise.
        is_plain = stock.is_plain_judge(scorer)
        route = ("threads", _route(scorer) if is_plain else id(scorer))
        urls = [self._reachable_address(part) for part in parts_of(scorer)]
        if route not in self._states:
            name = scorer.model if is_plain else scorer.name
            self._states[route] = EndpointState(name, self._limit(1, THREAD_CAP))

        async def ask(case: Case, fields: dict[str, Any]) -> Verdict:
            return await self._workers.run(lambda: call_scorer(scorer, case, fields))

        # A scorer's own code may call a model too.
        identity = [*urls, os.environ.get("OPENAI_BASE_URL")]
        return Caller(self._states[route], ask, identity, address=self._model_address(scorer))

    def _local(self, judge: Any) -> Caller:
        caller = LocalCaller(judge)

        async def ask(case: Case, _: dict[str, Any]) -> Verdict:
            verdict = await self._local_worker.run(lambda: caller(case))
            if verdict.error is not None:
                raise Failure(Kind.REFUSED, verdict.error, paid=verdict)
            return verdict

        state = EndpointState(judge.model, ConcurrencyLimit(start=1, cap=1, jump_to_cap=False))
        return Caller(self._states.setdefault("local", state), ask, address="local")

    def _model_address(self, scorer: Any) -> object:
        """Return where one of MLflow's own judges sends its requests, if that can be told."""
        is_one_model = _is_mlflows(scorer) and parts_of(scorer) == [scorer]
        if not (is_one_model and stock.address_is_readable(scorer)):
            return None
        with contextlib.suppress(Exception):
            if scorer.model == "databricks":
                return self._workspace.host
            if _provider(scorer) in _POOLED | _KEYED:
                return [self._chat_provider(scorer).url, address_of(scorer)[1]]
        return None

    def _limit(self, start: int, default_cap: int) -> ConcurrencyLimit:
        cap = self._concurrency or default_cap
        return ConcurrencyLimit(start=start, cap=cap, jump_to_cap=bool(self._concurrency))

    def _chat_provider(self, judge: Any) -> stock.ChatProvider:
        # A judge with the bare model "databricks" has no chat address, and needs no sign-in here.
        workspace = self._workspace.config if judge.model.startswith("databricks:/") else None
        return stock.ChatProvider(judge.model, address_of(judge)[0], workspace)

    def _connect(self, judge: Any) -> ChatEndpoint | None:
        """Return None if only MLflow's own client can get there, which is through a SOCKS proxy."""
        headers = address_of(judge)[1] or {}
        try:
            provider = self._chat_provider(judge)
            _require_http_address(provider.url)
            if (proxy_for(provider.url) or "").startswith("socks"):
                return None
            return ChatEndpoint(provider, headers, self._spend)
        except stock.CHANGED_IN_MLFLOW:
            raise
        except InvalidHeader:
            # This error's own message would quote the header.
            problem: str = Message("A key or header holds a line break or a leading space.")
            remedy = KEY_REMEDY
        except Exception as error:
            problem = redact(str(error), headers.values())
            remedy = DOWN_REMEDY if isinstance(error, InvalidURL) else KEY_REMEDY
        raise _cannot_call(judge.model, problem, remedy)

    def _require_workspace(self, model: str) -> None:
        """Fail now if the workspace is down, since signing in would retry for minutes."""
        try:
            host = self._workspace.host
        except Exception as error:
            raise _cannot_call(model, redact(str(error)), KEY_REMEDY) from None
        if host:
            _require_connection(model, host)

    def _reachable_address(self, scorer: Any) -> str | None:
        """Return the address that a scorer will call. MLflow would retry a dead one for minutes."""
        is_pooled = _provider(scorer) in _POOLED
        if not (_is_mlflows(scorer) and is_pooled and stock.address_is_readable(scorer)):
            return None
        try:
            url = self._chat_provider(scorer).url
        except Exception:
            # The scorer's own first call says what is wrong.
            return None
        _require_connection(scorer.model, url)
        return url


def _is_mlflows(scorer: object) -> bool:
    return type(scorer).__module__.startswith("mlflow.") and function_of(scorer) is None


def _provider(scorer: object) -> str:
    return str(getattr(scorer, "model", "")).partition(":/")[0]


def _route(judge: Any) -> object:
    base_url, headers = address_of(judge)
    return judge.model, base_url, tuple((headers or {}).items())


def _cannot_call(model: str, problem: str, remedy: Message) -> JudgeError:
    cause = Message("{model} cannot be called: {problem}", model=model, problem=problem)
    return JudgeError(joined(cause, remedy))


def _require_http_address(url: str) -> None:
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InvalidURL(Message("Its address must be http:// or https:// and then a host."))


def _require_connection(model: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        if proxy_for(url) is None:
            port = parts.port or (443 if parts.scheme == "https" else 80)
            socket.create_connection((parts.hostname, port), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        problem = Message(
            "{model} cannot be reached at {address}: {error}.",
            model=model,
            address=public_address(url),
            error=str(error),
        )
        raise JudgeError(joined(problem, DOWN_REMEDY)) from None
