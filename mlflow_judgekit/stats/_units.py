"""Traces in one canonical form, so that row order and class names cannot change a resample."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mlflow_judgekit.stats._coding import MISSING, Ints

MAX_UNITS = 1000
_MAX_TIE_BREAKS = 12


@dataclass(frozen=True)
class Units:
    """What is resampled. Row i of `table` is in unit `unit[i]`; unit u occurs `counts[u]` times."""

    table: Ints
    unit: Ints
    counts: Ints


def units_of(table: Ints, rng: np.random.Generator) -> Units:
    """Group equal traces. If that leaves too many groups, deal the traces into random ones."""
    ordered = table[np.lexsort(table.T)]
    firsts = np.flatnonzero(np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)])
    if len(firsts) <= MAX_UNITS:
        return Units(ordered[firsts], np.arange(len(firsts)), np.diff(firsts, append=len(table)))
    return Units(ordered, rng.permutation(len(table)) % MAX_UNITS, np.ones(MAX_UNITS, np.int64))


def occurring(table: Ints) -> tuple[Ints, Ints]:
    """Renumber the table over the classes that occur in it, and return those too."""
    classes = np.flatnonzero(np.bincount(table[table != MISSING]))
    return np.where(table == MISSING, MISSING, np.searchsorted(classes, table)), classes


def canonical(table: Ints) -> tuple[Ints, int]:
    """Renumber the classes that occur by where they occur, not by name, and count them.

    This is colour refinement: a class's colour is a hash of the rows that hold it.
    """
    table, classes = occurring(table)
    position = _mix(np.arange(1, table.shape[1] + 1, dtype=np.uint64)) + (table == table[:, :1])
    colour = np.zeros(len(classes) + 1, np.uint64)
    colour[MISSING] = 2
    for _ in range(_MAX_TIE_BREAKS):
        for _ in range(1 if len(classes) <= 2 else 3):
            cells = _mix(colour[table] + position)
            np.add.at(colour, table, _mix(cells + _mix(cells.sum(axis=1, keepdims=True))))
        order = np.argsort(colour[:-1], kind="stable")
        tied = order[:-1][np.diff(colour[order]) == 0]
        if not len(tied):
            break
        colour[tied[:1]] += np.uint64(4)
    return np.append(np.argsort(order), MISSING)[table], len(classes)


def _mix(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))
