"""A scripted OpenAI-compatible endpoint on loopback. It stands in for a model; it is not one."""

import asyncio
import inspect
import json
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Call:
    path: str
    headers: dict
    body: dict
    request: object = field(default=None, repr=False, compare=False)
    arrived: float = field(default_factory=time.monotonic, compare=False)

    @property
    def system(self):
        return self.body["messages"][0]["content"]

    @property
    def user(self):
        return self.body["messages"][-1]["content"]


def completion(content, finish_reason="stop", *, model="scripted", fingerprint=None, **more):
    """Wrap the raw text of a reply. `more` goes in the message, as a `refusal` does."""
    message = {"role": "assistant", "content": content, **more}
    return web.json_response(
        {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            **({"system_fingerprint": fingerprint} if fingerprint else {}),
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
    )


def verdict(result, rationale="Scripted.", **reported):
    return completion(json.dumps({"result": result, "rationale": rationale}), **reported)


def refusal(status, message, headers=None, code=None):
    error = {"error": {"message": message, "code": code}}
    return web.json_response(error, status=status, headers=headers)


def reset(call):
    """Drop the connection without a reply."""
    call.request.transport.abort()
    return web.Response()


async def after(seconds, reply="pass"):
    await asyncio.sleep(seconds)
    return reply


class Endpoint:
    """Answers with `script(call)`, which may be async: a response, or just a judge's result."""

    def __init__(self, script=lambda call: "pass", *, tls=None, route="/chat/completions"):
        self.script = script
        self.calls = []
        self.most_at_once = 0
        self._at_once = 0
        self._tls = tls
        self._route = route

    async def _handle(self, request):
        if not request.path.endswith(self._route):
            return web.Response(status=404)
        call = Call(request.path, dict(request.headers), await request.json(), request)
        self.calls.append(call)
        reply = self.script(call)
        if inspect.isawaitable(reply):
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            try:
                reply = await reply
            finally:
                self._at_once -= 1
        return reply if isinstance(reply, web.StreamResponse) else verdict(reply)

    async def _start(self):
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024, ssl_context=self._tls).start()
        scheme = "https" if self._tls else "http"
        self.url = f"{scheme}://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        # What every supported MLflow takes as a judge's `base_url`.
        self.chat_url = self.url + self._route

    async def _stop(self):
        await self._runner.cleanup()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *error):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
