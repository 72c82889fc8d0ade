"""Frozen results whose keys are also their attributes."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from mlflow_judgekit.core.message import Message

# Field metadata for what a result carries but does not print, such as a judge object.
UNLISTED = {"unlisted": True}


@dataclasses.dataclass(frozen=True)
class Record:
    def to_dict(self) -> dict[str, Any]:
        """Return the result as values that strict JSON can hold."""
        return {
            field.name: plain(getattr(self, field.name))
            for field in dataclasses.fields(self)
            if not field.metadata.get("unlisted")
        }

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return getattr(self, key)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self.__dataclass_fields__


def plain(value: Any) -> Any:
    """Reduce a value to what strict JSON can hold."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Message):
        return value.english
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return str(value)
