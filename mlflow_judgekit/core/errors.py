"""Every error that we raise. A message names the cause, then the remedy."""

from typing import Any

from mlflow_judgekit.core.language import chosen
from mlflow_judgekit.core.message import Message


class JudgekitError(Exception):
    """The base of every error that this package raises.

    It takes a `Message`, or the template and the values of one.
    """

    exit_code = 2
    # The language of the call that raised it, if that call named one.
    language: str | None = None

    def __init__(self, message: str, /, **values: Any) -> None:
        self.message = message if isinstance(message, Message) else Message(message, **values)
        super().__init__(self.message)

    def __str__(self) -> str:
        token = chosen.set(chosen.get() or self.language)
        try:
            return super().__str__()
        finally:
            chosen.reset(token)


class InputError(JudgekitError, ValueError):
    """An argument, a file or a label set cannot be used as it is."""


class StoreError(JudgekitError):
    """The MLflow tracking store could not be reached, or refused a request."""


class JudgeError(JudgekitError):
    """The judge could not be run."""

    exit_code = 3


class BudgetError(JudgekitError):
    """The work needs more model calls than `max_calls` allows."""


def require_count(name: str, value: object) -> None:
    """Refuse anything but a whole number from 1 up."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < 1:
        raise InputError(
            "{name} must be a whole number of 1 or more, not {value!r}.", name=name, value=value
        )
