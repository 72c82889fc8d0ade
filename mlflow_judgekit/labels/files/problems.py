"""Everything that is wrong with a file, so that one pass over it can correct it all."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.labels.files.columns import OUTRANKING
from mlflow_judgekit.labels.files.options import OptionError

_ROWS_OF_A_KIND = 3
_LINES = 20


class Numbered(Protocol):
    """A row of the file. It may also have a `case_id`, and its label's `kind`."""

    @property
    def number(self) -> int: ...


@dataclass
class Problems:
    source: str
    # The column of each role.
    roles: Mapping[str, str]
    # The problems of each kind, by the column and the message's template, and then by row.
    found: dict[tuple[str, str], dict[int, tuple[int, str | None, Message]]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    # The file option that would settle one of the problems, if there is one.
    option: str = ""

    def add(self, row: Numbered, column: str, problem: Message, option: str = "") -> None:
        place = row.number, getattr(row, "case_id", None)
        self.found[column, problem.template][place[0]] = (*place, problem)
        self.option = option or self.option

    def add_role(self, row: Numbered, role: str, problem: Message, option: str = "") -> None:
        role = OUTRANKING.get(getattr(row, "kind", ""), role) if role == "label" else role
        self.add(row, self.roles.get(role, role), problem, option)

    def refuse_any(self) -> None:
        if not self.found:
            return
        shown, hidden = [], []
        for (column, _), kind in self.found.items():
            chosen = [kind[number] for number in sorted(kind)[:_ROWS_OF_A_KIND]]
            shown += [(item[0], _line(column, *item)) for item in chosen]
            if more := len(kind) - len(chosen):
                hidden.append(
                    plural(
                        "{n:,} more row has the same problem in the column {column!r}.",
                        "{n:,} more rows have the same problem in the column {column!r}.",
                        n=more,
                        column=column,
                    )
                )
        lines = [*(line for _, line in sorted(shown)), *hidden]
        if len(lines) > _LINES:
            lines[_LINES:] = [Message("Correct these to see the others.")]
        total = plural(
            "{source} has {n:,} problem, so none of it was used.",
            "{source} has {n:,} problems, so none of it was used.",
            n=sum(map(len, self.found.values())),
            source=self.source,
        )
        text = joined(total, *lines, separator="\n  ")
        raise OptionError(text, option=self.option) if self.option else InputError(text)


def _line(column: str, number: int, case_id: str | None, problem: Message) -> Message:
    values = {"number": number, "column": column, "problem": problem}
    if case_id:
        return Message(
            "row {number} (id {id!r:.60}), column {column!r}: {problem}", id=case_id, **values
        )
    return Message("row {number}, column {column!r}: {problem}", **values)
