"""The replies that MLflow reads for a scorer which is called as itself.

MLflow returns only the verdict that it made of a reply, which may be a draft. So we listen at the
function through which each reply passes. That changes nothing for anyone else's calls.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mlflow_judgekit.tracking import compat

_READERS = ("gateway_reply_reader", "litellm_reply_reader", "structured_reply_reader")
_replies: ContextVar[list[str] | None] = ContextVar("replies", default=None)


@contextmanager
def raw_replies() -> Iterator[list[str]]:
    """Collect the text of each reply that MLflow reads in this thread."""
    _listen()
    replies: list[str] = []
    token = _replies.set(replies)
    try:
        yield replies
    finally:
        _replies.reset(token)


@functools.cache
def _listen() -> None:
    for name in _READERS:
        compat.wrap(name, _collecting)


def _collecting(read: Callable[[str], str]) -> Callable[[str], str]:
    @functools.wraps(read)
    def read_and_collect(response: str) -> str:
        if (replies := _replies.get()) is not None and isinstance(response, str):
            replies.append(response)
        return read(response)

    return read_and_collect
