"""The options that say how to read a file, and the error that one of them would settle."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from mlflow_judgekit.core.errors import InputError


class FileOptions(TypedDict, total=False):
    """How to read a label file.

    Each of the first eleven names the column with that role, or is "none" if the file has none.
    """

    id: str | None
    trace_id: str | None
    inputs: str | None
    outputs: str | None
    label: str | None
    reason: str | None
    reviewer: str | None
    expectations: str | None
    conversation: str | None
    session: str | None
    ruling: str | None
    classes: Iterable[object] | None
    encoding: str | None
    sheet: str | None
    quoting: str | None


LABEL_OPTIONS = tuple(FileOptions.__annotations__)
# A file of an app's answers has no labels to describe.
ANSWER_OPTIONS = ("id", "inputs", "outputs", "expectations", "encoding", "sheet", "quoting")
QUOTINGS = ("standard", "backslash", "none")


class OptionError(InputError):
    """The remedy is a file option, which a verb that reads the file may not have."""

    def __init__(self, message: str, /, *, option: str = "", **values: Any) -> None:
        super().__init__(message, **values)
        self.option = option


def given_options(options: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """Return the options that are set, and refuse any that is not known."""
    names = list(known)
    if unknown := sorted(options.keys() - names):
        raise InputError(
            "There is no option {option!r}. The further options are {options}.",
            option=unknown[0],
            options=", ".join(names),
        )
    return {key: value for key, value in options.items() if value is not None}
