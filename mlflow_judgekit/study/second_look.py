"""Which labels are worth a second look, going by verdicts that were already paid for."""

from collections.abc import Collection
from dataclasses import dataclass

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.scale import Scale, Value
from mlflow_judgekit.core.table import VerdictTable


@dataclass(frozen=True)
class SecondLook:
    """A case to look at again. Reviewers should not be told whether the judge agreed."""

    case: Case
    # Its place in the table.
    row: int
    judge_agreed: bool


def doubtful_rows(table: VerdictTable) -> list[int]:
    """Return the rows whose label the judge's usual verdict contradicts, likeliest wrong first."""
    doubts = {
        row: _doubt(table, case, label)
        for row, (case, label) in enumerate(zip(table.cases, table.human, strict=True))
        if label is not None and table.usual(case) not in (None, label)
    }
    return sorted(doubts, key=lambda row: (-doubts[row], _lot(table.cases[row])))


def second_look(
    table: VerdictTable, limit: int | None = None, *, skip: Collection[str] = ()
) -> list[SecondLook]:
    """Pick the most doubtful labels, and as many others at random, in an order that hides which.

    Without the others, only mistakes that count against the judge could be found. Once no doubtful
    label is left, the picks are all others, so that in the end every label has its second look.
    `skip` holds the ids of the cases that have had one, or are waiting for it.
    """
    is_open = [case.id not in skip and case.labels != () for case in table.cases]
    doubtful = [row for row in doubtful_rows(table) if is_open[row]]
    others = {row for row in range(len(table.cases)) if is_open[row]} - set(doubtful)
    drawn = sorted(others, key=lambda row: _lot(table.cases[row]))
    room = len(table.cases) if limit is None else limit
    drawn = drawn[: min(len(doubtful), room // 2) if doubtful else room]
    rows = [*doubtful[: room - len(drawn)], *drawn]
    picks = [SecondLook(table.cases[row], row, row in others) for row in rows]
    # The order takes another lot, since the drawn cases are those with the lowest first one.
    return sorted(picks, key=lambda pick: digest(["order", pick.case.id]))


def _doubt(table: VerdictTable, case: Case, label: Value) -> float:
    """Weigh how firmly the judge contradicts a label against how many people stand behind it."""
    scale = table.scale
    verdicts = [value for value in table.values(case) if value is not None]
    against = sum(_distance(scale, label, verdict) for verdict in verdicts) / len(verdicts)
    given = [scale.read(each.value) for each in case.labels]
    lead = given.count(label) - given.count(table.usual(case))
    return against / max(lead, 1)


def _distance(scale: Scale, one: Value, other: Value) -> int:
    if scale.positions is None:
        return int(one != other)
    return abs(scale.classes.index(one) - scale.classes.index(other))


def _lot(case: Case) -> str:
    """Return a random draw that stays the same from one run to the next."""
    return digest(["second look", case.id, case.content])
