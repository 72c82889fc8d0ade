"""Cutting work into batches."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def batched(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """As `itertools.batched`, which needs Python 3.12."""
    return (items[start : start + size] for start in range(0, len(items), size))
