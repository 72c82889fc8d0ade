"""Which rows of a file are one case."""

import json
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from mlflow_judgekit.core.message import Message, plural


class Text(NamedTuple):
    """What a row gives of the text that a judge is shown."""

    inputs: Any
    outputs: Any
    expectations: Any
    turns: tuple[Any, ...] = ()


class CaseFinder:
    """Takes a file's rows in order. Rows are one case if they share their id and their text."""

    def __init__(self, *, trusts_ids: bool) -> None:
        # A column such as `No.` may only number the rows, so it never splits or joins cases.
        self.trusts_ids = trusts_ids
        self._latest: dict[Hashable, Text] = {}
        self._previous_id: Hashable = None
        self._shared_ids: set[Hashable] = set()
        self._sharing_rows: list[int] = []
        self._copies: Counter[Hashable] = Counter()
        self._keys: dict[int, tuple[Any, ...]] = {}

    def complete(self, number: int, case_id: Hashable, text: Text) -> Text:
        """Fill in what a row leaves out from the last row with its id."""
        is_next, self._previous_id = case_id == self._previous_id, case_id
        earlier = self._latest.setdefault(case_id, text)
        if earlier is text:
            return text
        # Where an id has several replies, only a row's place can tell which one it means.
        is_clear = is_next or case_id not in self._shared_ids
        is_clear &= is_next or self.trusts_ids or text.outputs is None
        if is_clear and (text.inputs is None or _same(text.inputs, earlier.inputs)):
            text = Text(
                earlier.inputs if text.inputs is None else text.inputs,
                earlier.outputs if text.outputs is None else text.outputs,
                earlier.expectations if text.expectations is None else text.expectations,
                earlier.turns if text.outputs is None else text.turns,
            )
        if text.outputs is not None:
            self._latest[case_id] = text
            if earlier.outputs is not None and not all(map(_same, text[:3], earlier[:3])):
                self._shared_ids.add(case_id)
                self._sharing_rows.append(number)
        return text

    def key(self, number: int, case_id: Any, text: Hashable, person: Hashable) -> tuple[Any, ...]:
        """Return what the rows of one case share. Imported traces get their ids from this."""
        if case_id and self.trusts_ids:
            return case_id, text
        # With no id, equal texts are one case if reviewers differ, and two if they do not.
        self._copies[text, person] += 1
        # All the labels in one row of the file belong to one case.
        return self._keys.setdefault(number, (self._copies[text, person], text))

    def remarks(self) -> Iterator[Message]:
        if self._sharing_rows and self.trusts_ids:
            yield plural(
                "Row {number} has the id of an earlier row, but other text. It is a case of its "
                "own.",
                "{n:,} rows, such as row {number}, have the id of an earlier row, but other text. "
                "Each text is a case of its own.",
                n=len(self._sharing_rows),
                number=self._sharing_rows[0],
            )


def _same(one: Any, other: Any) -> bool:
    """Windows line ends are not a change of text."""
    if isinstance(one, str) and isinstance(other, str):
        return one == other or one.replace("\r\n", "\n") == other.replace("\r\n", "\n")
    texts = (json.dumps(value, sort_keys=True, default=str) for value in (one, other))
    return one is other or len({text.replace("\\r\\n", "\\n") for text in texts}) == 1
