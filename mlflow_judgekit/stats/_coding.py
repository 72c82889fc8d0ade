"""Labels and verdicts, checked once and turned into a table of class numbers."""

import copy
from collections.abc import Hashable, Iterable, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlflow_judgekit.core import figure_errors
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.scale import Scale, ScaleError, require_matching_verdicts
from mlflow_judgekit.core.spelling import is_blank, spelling

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Column = Iterable[Any]
Runs = Iterable[Column]

MISSING = -1


def as_list(values: Any, name: str) -> list[Any]:
    if not _is_column(values):
        raise InputError(figure_errors.not_a_list(name, values))
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _is_column(values: object) -> bool:
    unordered = isinstance(values, str | bytes | Mapping | Set) or hasattr(values, "columns")
    return isinstance(values, Iterable) and not unordered and getattr(values, "ndim", 1) > 0


def values_of(column: Any, name: str) -> list[Any]:
    """Return a flat column as a list."""
    values = as_list(column, name)
    if any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, values))):
        raise InputError(figure_errors.nested_lists(name))
    return values


def choose_scale(labels: list[Any], scale: Scale | None, classes: Column | None) -> Scale:
    if classes is not None:
        return Scale.of(as_list(classes, "classes"))
    return scale or Scale.infer(labels)


def encode(values: list[Any], scale: Scale) -> Ints:
    """Return each value's place on the scale, or MISSING."""
    place = {value: number for number, value in enumerate(scale.classes)}
    return np.array([place.get(scale.read(value), MISSING) for value in values], dtype=np.int64)  # type: ignore[arg-type]


def encode_labels(labels: list[Any], scale: Scale) -> Ints:
    """Number people's labels by their place on a scale, and refuse one that is not on it.

    Args:
        labels: People's labels, in any spelling.
        scale: The scale that they must be on.

    Returns:
        Each label's place in `scale.classes`, or -1 for a blank.

    Example:
        >>> encode_labels(["yes", "NG", None], Scale.of(["fail", "pass"])).tolist()
        [1, 0, -1]
    """
    codes = encode(labels, scale)
    for position in np.flatnonzero(codes == MISSING).tolist():
        if spelling(value := labels[position]):
            raise ScaleError(figure_errors.label_off_scale(value, scale), value, position)
    return codes


class Labelled:
    """The traces that people labelled: `rows` are their positions, `human` their classes.

    `groups` numbers each trace's group. Traces of one group are not independent evidence.
    """

    def __init__(
        self,
        human: Column,
        scale: Scale | None,
        classes: Column | None = None,
        groups: Column | None = None,
    ) -> None:
        labels = values_of(human, "human")
        self.scale = choose_scale(labels, scale, classes)
        self._is_inferred = scale is None and classes is None
        codes = encode_labels(labels, self.scale)
        self.total = len(labels)
        self.rows: Ints = np.flatnonzero(codes != MISSING)
        self.human: Ints = codes[self.rows]
        self.groups: Ints = number_groups(groups, self.total)[self.rows]
        if not len(self.rows):
            raise InputError(figure_errors.NO_LABELS)

    def only(self, places: Ints) -> "Labelled":
        part = copy.copy(self)
        part.rows, part.human, part.total = self.rows[places], self.human[places], len(places)
        part.groups = self.groups[places]
        return part

    @property
    def group_count(self) -> int:
        return len(np.unique(self.groups))

    def votes(self, runs: Runs, name: str = "runs") -> Ints:
        """Return the verdicts on the labelled traces: a row for a trace, a column for a run."""
        return self.votes_of_judges({name: runs})[0]

    def votes_of_judges(self, judges: Mapping[str, Runs]) -> list[Ints]:
        """Return each judge's `votes`. The keys name the arguments, for errors.

        If the scale was inferred, it gains the answers that only a judge gave.
        """
        checked = [self._columns(runs, name) for name, runs in judges.items()]
        tables = [self._table(columns) for columns in checked]
        scale = self.scale
        for columns, table in zip(checked, tables, strict=True):
            if (table == MISSING).any():
                verdicts = chain.from_iterable(columns)
                if self._is_inferred:
                    scale = scale.including(verdicts)
                else:
                    require_matching_verdicts(scale, verdicts)
        if scale == self.scale:
            return tables
        self.human, self.scale = encode(list(self.scale.classes), scale)[self.human], scale
        return [self._table(columns) for columns in checked]

    def _table(self, columns: list[list[Any]]) -> Ints:
        return np.column_stack([encode(column, self.scale)[self.rows] for column in columns])

    def _columns(self, runs: Runs, name: str) -> list[list[Any]]:
        listed = as_list(runs, name)
        if not listed or not all(map(_is_column, listed)):
            raise InputError(figure_errors.not_runs(name))
        columns = [values_of(run, f"{name}[{number}]") for number, run in enumerate(listed)]
        for number, column in enumerate(columns):
            if len(column) != self.total:
                raise InputError(
                    figure_errors.wrong_number_of_verdicts(
                        f"{name}[{number}]", len(column), self.total
                    )
                )
        return columns


def number_groups(groups: Column | None, total: int) -> Ints:
    """Number each group by its first trace. A trace whose group is blank stands alone."""
    if groups is None:
        return np.arange(total)
    names = as_list(groups, "groups")
    if len(names) != total:
        raise InputError(figure_errors.wrong_number_of_entries("groups", len(names), total))
    first: dict[Hashable, int] = {}
    try:
        numbers = [row if is_blank(n) else first.setdefault(n, row) for row, n in enumerate(names)]
    except TypeError:
        raise InputError(figure_errors.UNHASHABLE_GROUP) from None
    return np.array(numbers, dtype=np.int64)


def majority(votes: Ints) -> Ints:
    """Return each row's most common verdict. A tie, or no verdict at all, gives MISSING."""
    ordered = np.sort(votes, axis=1)
    places = np.arange(votes.shape[1])
    starts = np.diff(ordered, axis=1, prepend=MISSING) != 0
    streak = places + 1 - np.maximum.accumulate(np.where(starts, places, 0), axis=1)
    streak[ordered == MISSING] = 0
    alone = (streak == streak.max(axis=1, keepdims=True)).sum(axis=1) == 1
    return np.where(alone, ordered[np.arange(len(votes)), streak.argmax(axis=1)], MISSING)


def answered(votes: Ints) -> NDArray[np.bool_]:
    """Tell which traces have at least one verdict."""
    return np.asarray((votes != MISSING).any(axis=1))
