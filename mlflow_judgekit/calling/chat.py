"""Asks one chat model for verdicts, with the very request that MLflow's own judge sends."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests

from mlflow_judgekit.calling.client import (
    MAX_REPLY_MEGABYTES,
    Client,
    NoResponse,
    ReplyTooLong,
    Response,
)
from mlflow_judgekit.calling.failures import DOWN_REMEDY, Failure, Kind, Target, http_failure
from mlflow_judgekit.calling.replies import Signals, has_differing_verdicts, unreadable
from mlflow_judgekit.calling.stock import ChatPrompt, ChatProvider, read_answer, refuses_schema
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.characters import encodable
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.secrets import SECRET_NAME, public_address, redact, secrets_among
from mlflow_judgekit.core.verdict import Verdict

# The Databricks SDK renews a token 40 seconds before it expires, so we ask it more often.
CREDENTIAL_SECONDS = 5
MAX_REPORTED_LENGTH = 200
TLS_REMEDY = Message(
    "If your company signs its own certificates, name its file in REQUESTS_CA_BUNDLE."
)


@dataclass(frozen=True)
class _Reply:
    url: str
    response: Response
    # The text and token counts, if this is a chat completion.
    completion: tuple[str, int | None, int | None] | None

    @property
    def error(self) -> Any:
        try:
            return json.loads(self.response.body)["error"]
        except (ValueError, KeyError, TypeError):
            return None

    @property
    def text(self) -> str:
        """What the provider said, if it gave no completion."""
        error = self.error
        if isinstance(error, dict) and error.get("message"):
            code = error.get("code") or error.get("type")
            return f"{error['message']} ({code})" if code else str(error["message"])
        return str(error or self.response.body.decode(errors="replace"))

    @property
    def reported(self) -> tuple[object, object]:
        """The model's name and fingerprint, as the provider gives them in a completion."""
        reply = json.loads(self.response.body)
        # Gemini has its own key for the name.
        return reply.get("model") or reply.get("modelVersion"), reply.get("system_fingerprint")

    @property
    def refuses_schema(self) -> bool:
        if self.response.status != 400:
            return False
        error = self.error
        text = error.get("message") if isinstance(error, dict) else None
        return refuses_schema(str(text or self.text))

    @property
    def is_from_chat_api(self) -> bool:
        return self.completion is not None or self.refuses_schema

    @property
    def is_wrong_route(self) -> bool:
        return self.response.status in (404, 405) or self.response.status < 400


class ChatEndpoint:
    """One model at one address. If a try takes extra requests, each is charged to `spend`."""

    def __init__(
        self, provider: ChatProvider, extra_headers: Mapping[str, str], spend: Callable[[], None]
    ) -> None:
        self._provider, self._extra_headers, self._spend = provider, extra_headers, spend
        self._url, self._fallback_url = provider.url, provider.fallback_url
        self._structured = True
        self._names: dict[str, str] = {}
        headers = self._current_headers()
        self._client = Client(_without_password(self._url))
        self._client.headers, self._renewed = headers, time.monotonic()
        # The first look-up loads MLflow's price list, which must not hold up calls in flight.
        provider.cost(0, 0)
        # A header may choose the model, but a new key must not lose the journal.
        routing = {k: v for k, v in extra_headers.items() if not SECRET_NAME.search(k)}
        self.identity = [provider.url, routing]

    async def ask(
        self, prompt: ChatPrompt, target: Target, _: Case, fields: dict[str, Any]
    ) -> Verdict:
        structured, started = self._structured, time.monotonic()
        reply = await self._send(prompt.payload(fields, structured=structured))
        if structured and reply.refuses_schema:
            self._structured = False
            self._spend()
            started = time.monotonic()
            reply = await self._send(prompt.payload(fields, structured=False))
        if reply.completion is None:
            raise self._failure(reply, target)
        text, input_tokens, output_tokens = reply.completion
        model, fingerprint = map(self._storable, reply.reported)
        paid = Verdict(
            seconds=time.monotonic() - started,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cost=self._provider.cost(input_tokens, output_tokens),
            reported_model=model,
            fingerprint=fingerprint,
        )
        if (answer := read_answer(text)) is None or has_differing_verdicts(text):
            signals = Signals.of(reply.response.body)
            raise unreadable(self._redact(text or signals.refusal), paid, signals)
        verdict = replace(paid, value=answer[0], rationale=answer[1])
        return verdict.without_keys(secrets_among(self._client.headers))

    async def close(self) -> None:
        await self._client.close()

    async def _send(self, payload: dict[str, Any]) -> _Reply:
        """Post to `base_url` as given, then to the chat path under it, and keep what answers."""
        try:
            body = self._provider.body(payload)
        except Exception as error:
            message = Message("The request cannot be built: {error}", error=str(error))
            raise Failure(Kind.FATAL, message, remedy=Message("Check inference_params.")) from None
        fallback = self._fallback_url
        first = await self._post(self._url, body)
        if fallback is None:
            return first
        if first.is_from_chat_api:
            self._fallback_url = None
            return first
        if not first.is_wrong_route and first.response.status != 429:
            self._spend()
        second = await self._post(fallback, body)
        if second.is_from_chat_api:
            self._url, self._fallback_url = fallback, None
            return second
        # Report the address that more likely has a model behind it.
        is_root = first.is_wrong_route and not (first.error and second.is_wrong_route)
        return second if is_root or (second.error and first.error is None) else first

    async def _post(self, url: str, body: bytes) -> _Reply:
        if time.monotonic() - self._renewed > CREDENTIAL_SECONDS:
            self._renew_credentials()
        try:
            response = await self._client.post(_without_password(url), body)
        except ReplyTooLong:
            message = Message(
                "The reply from {address} is longer than {limit} MB, which no verdict is.",
                address=public_address(url),
                limit=MAX_REPLY_MEGABYTES,
            )
            raise Failure(Kind.SUSPECT, message, remedy=DOWN_REMEDY) from None
        except NoResponse as error:
            message = Message(
                "The request to {address} failed: {error}",
                address=public_address(url),
                error=self._redact(str(error)),
            )
            if error.is_tls_error:
                raise Failure(Kind.FATAL, message, remedy=TLS_REMEDY) from None
            kind = Kind.TRANSIENT if error.connected else Kind.UNREACHABLE
            raise Failure(kind, message, remedy=DOWN_REMEDY) from None
        completion = self._provider.read(response.body) if response.status < 400 else None
        return _Reply(url, response, completion)

    def _renew_credentials(self) -> None:
        try:
            self._client.headers, self._renewed = self._current_headers(), time.monotonic()
        except Exception as error:
            message = Message(
                "The credentials could not be renewed: {error}", error=self._redact(str(error))
            )
            raise Failure(Kind.UNREACHABLE, message, remedy=Message("Sign in again.")) from None

    def _current_headers(self) -> dict[str, str]:
        own = {
            "Content-Type": "application/json",
            **self._provider.headers(),
            **self._extra_headers,
        }
        # As in MLflow, `requests` merges headers that differ only in case, and turns a password
        # in the address into a header.
        prepared = requests.Request("POST", self._url, headers=own).prepare()
        return {k: v for k, v in prepared.headers.lower_items() if k != "content-length"}

    def _failure(self, reply: _Reply, target: Target) -> Failure:
        address, text = public_address(reply.url), self._redact(reply.text)
        if reply.response.status >= 400:
            return http_failure(
                reply.response.status, reply.response.headers, address, text, target
            )
        signals = Signals.of(reply.response.body)
        if signals.cause or signals.has_thinking:
            return unreadable(text, Verdict(), signals)
        message = Message(
            "The reply from {address} is no chat completion that MLflow can read: {reply!r}",
            address=address,
            reply=text[:200],
        )
        return Failure(Kind.UNPARSABLE, message, remedy=target.model_remedy, paid=Verdict(raw=text))

    def _storable(self, name: object) -> str | None:
        """Make a reported name safe to store. Each is redacted once, since redacting is slow."""
        if not name or not isinstance(name, str):
            return None
        if name not in self._names:
            self._names[name] = encodable(self._redact(name))[:MAX_REPORTED_LENGTH]
        return self._names[name]

    def _redact(self, text: str) -> str:
        url = urlsplit(self._url)
        headers = (value for name, value in self._client.headers.items() if name != "content-type")
        query = (value for _, value in parse_qsl(url.query))
        return redact(text, [*headers, *query, url.password or ""])


def _without_password(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
