"""Cells as the values that a trace can hold, and back again."""

import json
from collections.abc import Mapping
from typing import Any

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.record import plain

REFERENCE = "expected_response"
MAX_CELL_CHARACTERS = 1_000_000


def as_text(cell: Any) -> str:
    """Spell a cell as a spreadsheet shows it. An empty one gives ""."""
    cell = _whole(plain(cell))
    if cell is None:
        return ""
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


def is_blank(cell: Any) -> bool:
    # Spelling out a long chat only to see that it is there would be slow.
    return not isinstance(cell, dict | list) and not as_text(cell).strip()


def as_content(cell: Any) -> Any:
    """Return a cell as JSON values, or raise InputError with what is wrong with it."""
    try:
        value = plain(cell)
        text = as_text(value)
        text.encode()
        if isinstance(value, int | list | dict):
            json.loads(text, parse_int=_require_64_bits)
    except RecursionError:
        raise InputError("It is nested too deeply. Flatten it.") from None
    except UnicodeError:
        raise InputError("It holds half of a character (a lone surrogate). Remove that.") from None
    if len(text) > MAX_CELL_CHARACTERS:
        raise InputError(
            "It has {length:,} characters, and the limit is {limit:,}. Shorten it.",
            length=len(text),
            limit=MAX_CELL_CHARACTERS,
        )
    return value


def _require_64_bits(digits: str) -> None:
    if abs(int(digits)) >= 2**63:
        raise InputError(
            "{digits:.30} is too large a number for a trace. Write it as text.", digits=digits
        )


def as_expectations(cell: Any) -> dict[str, Any] | None:
    """Return an object, or its JSON, as it is; anything else is the reference answer."""
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        try:
            cell = as_content(json.loads(cell))
        except (ValueError, RecursionError):
            cell = {REFERENCE: cell}
    if not isinstance(cell, Mapping):
        cell = {REFERENCE: cell if as_text(cell).strip() else None}
    # MLflow stores no null, and a server turns 3 into 3.0, so both are settled before storing.
    return {key: _storable(cell[key]) for key in sorted(cell) if cell[key] is not None} or None


def _storable(value: Any) -> Any:
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else _whole(value)


def _whole(value: Any) -> Any:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value
