"""A judge of A against B: which verdict names which answer, and swapping the two answers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import Scale, Value
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.core.step import option

# The key of the answer that each of two verdicts prefers. False says that there are no pairs.
GivenPair = Mapping[Any, str | int] | Literal[False] | None

POSITION = "position"
_PLACES = (("a", "b"), ("1", "2"), ("first", "second"), ("left", "right"))
_TIES = {"tie", "draw", "equal", "same", "both", "neither", "none", "引き分け", "同等", "同じ"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\dA-Za-z_]+")


def name_the_pair() -> Message:
    return Message(
        "Put the two answers under two keys of the outputs, and name the one that each verdict "
        "prefers: {pair}. If this judge compares no answers, give {no_pair}.",
        pair=option("pair", {"A": "KEY", "B": "KEY"}),
        no_pair=option("pair", False),
    )


@dataclass(frozen=True)
class Pair:
    # The verdicts that prefer the first answer and the second.
    first: Value
    second: Value
    # The two answers' keys, if the user named them.
    keys: tuple[str | int, str | int] | None = None

    def swapped(self, case: Case) -> Case | None:
        """Return the case with its answers in each other's place, or None if it holds no two."""
        if (outputs := _swapped(case.outputs, self.keys, may_be_list=True)) is not None:
            return Case(case.id, case.inputs, outputs, case.expectations)
        if (inputs := _swapped(case.inputs, self.keys, may_be_list=False)) is not None:
            return Case(case.id, inputs, case.outputs, case.expectations)
        return None

    def before_swap(self, verdict: Value) -> Value:
        """Return the verdict that prefers the same answer in the original order."""
        return {self.first: self.second, self.second: self.first}.get(verdict, verdict)

    def first_rate(self, verdicts: Sequence[tuple[Sequence[Value], Value]]) -> float | None:
        """Return the share of preferences that go to the first place, each order counting half."""

        def total(verdict: Value) -> float:
            return sum(
                before.count(verdict) / len(before) + (after == verdict)
                for before, after in verdicts
            )

        first, second = total(self.first), total(self.second)
        return first / (first + second) if first + second else None


def pair_for(judge: str, scale: Scale, cases: Sequence[Case], given: GivenPair) -> Pair | None:
    """Return how to swap this judge's answers, or None if its verdicts do not name places."""
    if given is False:
        return None
    pair = _named_by_verdicts(scale) if given is None else _named_by_user(given, scale)
    if pair is None or any(map(pair.swapped, cases)):
        return pair
    if given is None and scale.kind == "integer":
        # Without two answers, 1 and 2 are scores.
        return None
    problem = Message(
        "{judge!r} chooses between {first!r} and {second!r}, but no case holds two answers that "
        "can be swapped.",
        judge=judge,
        first=pair.first,
        second=pair.second,
    )
    raise InputError(joined(problem, name_the_pair()))


def look_like_pairs(cases: Sequence[Case]) -> bool:
    return all(_swapped(case.outputs, None, may_be_list=False) is not None for case in cases)


def _named_by_user(given: object, scale: Scale) -> Pair:
    if isinstance(given, Mapping) and len(given) == 2:
        (first, second), (one, other) = map(scale.read, given), given.values()
        are_keys = isinstance(one, str | int) and isinstance(other, str | int) and one != other
        if first is not None and second is not None and first != second and are_keys:
            return Pair(first, second, (one, other))
    raise InputError(
        "pair must map two of the judge's verdicts ({scale}) to the keys of the two answers, as in "
        "{{'A': 'old', 'B': 'new'}}, not {given!r:.100}.",
        scale=scale,
        given=given,
    )


def _named_by_verdicts(scale: Scale) -> Pair | None:
    preferences = [value for value in scale.classes if spelling(value) not in _TIES]
    found = _twins(preferences) if len(preferences) == 2 else []
    return Pair(*found[0]) if found else None


def _twins(names: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Return the pairs of names that differ only in a word for a place, as answer_a, answer_b."""
    by_words = {tuple(map(spelling, _WORD.findall(str(name)))): name for name in names}
    return [
        (name, by_words[twin])
        for words, name in by_words.items()
        for first, second in _PLACES
        if first in words
        and (twin := tuple(second if word == first else word for word in words)) in by_words
    ]


def _swapped(field: Any, keys: tuple[Any, Any] | None, *, may_be_list: bool) -> Any:
    if isinstance(field, Mapping):
        twins = [keys] if keys else _twins(list(field))
        # The keys keep their order, which is the order in which the judge reads the answers.
        moved = {a: field[b] for x in twins if set(x) <= field.keys() for a, b in (x, x[::-1])}
        return {**field, **moved} if moved else None
    is_two = may_be_list and isinstance(field, list | tuple) and len(field) == 2
    return field[::-1] if is_two and (not keys or set(map(str, keys)) == {"0", "1"}) else None
