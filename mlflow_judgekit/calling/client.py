"""Posts a finished request through the `openai` package's HTTP client, which pools connections.

The package's API client is not used. It would rebuild the body, parse the reply differently from
MLflow, be traced by `mlflow.openai.autolog()`, and send OpenAI's settings to other providers.
"""

import logging
import os
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import requests

CONNECT_SECONDS = 10
MAX_REPLY_MEGABYTES = 8

# The errors of httpx and aiohttp that mean no connection was made. They are matched by name, since
# which libraries the client uses depends on its version.
_CONNECT_ERRORS = {"ClientConnectorError", "ConnectError", "ConnectionTimeoutError", "ProxyError"}

# These loggers print each request's address, which may hold a key, so they skip our requests.
_posting = ContextVar("posting", default=False)
for _logger in ("httpx", "httpx2"):
    logging.getLogger(_logger).addFilter(lambda _: not _posting.get())


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes


class ReplyTooLong(Exception):
    """A reply that went on beyond MAX_REPLY_MEGABYTES."""


class NoResponse(Exception):
    """A request that got no HTTP response. `connected` says whether it reached a server."""

    def __init__(self, error: Exception) -> None:
        causes = list(_causes(error))
        names = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
        # The aiohttp transport reports a dropped connection as ConnectTimeout too.
        timed_out = "ConnectTimeout" in names and "ClientError" not in names
        self.connected = not (names & _CONNECT_ERRORS or timed_out)
        self.is_tls_error = not self.connected and "SSLError" in names
        super().__init__(next(filter(None, map(str, causes)), type(causes[-1]).__name__))


class Client:
    """Connections to one host, through the proxy and certificates that MLflow would use."""

    def __init__(self, url: str) -> None:
        # Importing this takes half a second, which a verb that calls no model should not pay.
        import openai

        # Every header of each request, apart from those of HTTP itself.
        self.headers: Mapping[str, str] = {}
        options: dict[str, Any] = {
            "proxy": proxy_for(url),
            "verify": _trusted_for(url),
            "trust_env": False,
            "timeout": openai.Timeout(None, connect=CONNECT_SECONDS),
            "headers": {"user-agent": f"AsyncOpenAI/Python {openai.__version__}"},
        }
        try:
            # This transport takes far less CPU when many calls are in flight.
            self._http = openai.DefaultAioHttpClient(**options)
        except (AttributeError, RuntimeError):
            self._http = openai.DefaultAsyncHttpxClient(**options)
        # A hook also limits the body of a redirect, which the client reads by itself.
        self._http.event_hooks["response"].append(_limit_length)

    async def post(self, url: str, body: bytes) -> Response:
        token = _posting.set(True)
        try:
            headers = {name.encode(): value.encode() for name, value in self.headers.items()}
            reply = await self._http.post(url, content=body, headers=headers)
        except Exception as error:
            if any(isinstance(cause, ReplyTooLong) for cause in _causes(error)):
                raise ReplyTooLong from None
            raise NoResponse(error) from None
        finally:
            _posting.reset(token)
        return Response(reply.status_code, reply.headers, reply.content)

    async def close(self) -> None:
        await self._http.aclose()


async def _limit_length(response: Any) -> None:
    """Stop reading a reply at the limit, since an endless one would fill the memory."""
    read_chunks = response.aiter_bytes

    async def read_within_limit(*args: Any) -> AsyncIterator[bytes]:
        length = 0
        async for chunk in read_chunks(*args):
            length += len(chunk)
            if length > MAX_REPLY_MEGABYTES * 1_000_000:
                raise ReplyTooLong
            yield chunk

    response.aiter_bytes = read_within_limit


def proxy_for(url: str) -> str | None:
    """Return the proxy that MLflow would use. httpx reads NO_PROXY differently from `requests`."""
    proxy = requests.utils.select_proxy(url, requests.utils.get_environ_proxies(url))
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _trusted_for(url: str) -> ssl.SSLContext | bool:
    """Trust the certificates that MLflow would. httpx does not read REQUESTS_CA_BUNDLE."""
    if not url.lower().startswith("https"):
        return True
    named = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    path = named or requests.utils.DEFAULT_CA_BUNDLE_PATH
    if os.path.isdir(path):
        return ssl.create_default_context(capath=path)
    return ssl.create_default_context(cafile=path)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
