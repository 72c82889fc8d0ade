"""A dry run is the verb itself, stopped just before its first call or its first write.

So its plan holds the verb's own batches, and it refuses the input that the verb would refuse.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

_is_dry_run = ContextVar("is_dry_run", default=False)


class DryRunStop(BaseException):
    """Carries the batches of calls out of the verb. No handler of errors may catch it."""

    def __init__(
        self, certain: Sequence[Any] = (), possible: Sequence[Any] = (), reuse: bool = False
    ) -> None:
        self.certain, self.possible, self.reuse = certain, possible, reuse


def is_dry_run() -> bool:
    return _is_dry_run.get()


def stop_if_dry_run(
    certain: Sequence[Any] = (), possible: Sequence[Any] = (), *, reuse: bool = False
) -> None:
    """End a dry run here, with the batches that would follow, and those that might."""
    if is_dry_run():
        raise DryRunStop(certain, possible, reuse)


def run_dry(work: Callable[[], object]) -> DryRunStop:
    """Do the work until it stops. Work that never does makes no call."""
    token = _is_dry_run.set(True)
    try:
        work()
    except DryRunStop as stop:
        return stop
    finally:
        _is_dry_run.reset(token)
    return DryRunStop()
