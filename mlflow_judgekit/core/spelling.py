"""The many ways in which people, judges and spreadsheets spell the same value."""

import math
import re
import unicodedata
from enum import Enum
from functools import lru_cache
from numbers import Real

WHOLE_NUMBER = re.compile(r"([+-]?\d{1,15})(?:[.,]0{1,2})?")


def spelling(raw: object) -> str:
    """Reduce a value to the form in which its spellings are equal. A blank gives ""."""
    if type(raw) is str:
        return fold(raw)
    if isinstance(raw, Enum):
        raw = raw.value
    return "" if is_blank(raw) else fold(str(raw))


def as_number(value: object) -> float | None:
    """Return the finite number that a value spells, if it spells one."""
    try:
        number = float(value if isinstance(value, Real) else spelling(value))
    except (ValueError, OverflowError):
        return None
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() else number


def is_blank(raw: object) -> bool:
    """Tell whether a value is one of the ways in which Python and pandas write an empty cell."""
    if isinstance(raw, str):
        return not raw
    is_nan = isinstance(raw, float) and math.isnan(raw)
    return is_nan or raw is None or type(raw).__name__ in ("NAType", "NaTType")


@lru_cache(maxsize=4096)
def fold(text: str) -> str:
    """As `spelling`, for a value that is known to be text."""
    # U+FE0F only asks for a symbol to be drawn as an emoji.
    word = unicodedata.normalize("NFKC", text).replace("\ufe0f", "").casefold().strip()
    word = word.rstrip(".。 ")
    if number := WHOLE_NUMBER.fullmatch(word):
        return str(int(number[1]))
    # The full stop in ".5" is a decimal point.
    return word if word[1:2].isdigit() else word.lstrip(".。 ")
