"""Which traces are most worth a person's time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from mlflow_judgekit.core.case import RANDOM, RULING, SECOND_LOOK, Case, majority
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import Scale, Value
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.core.words import shown_word

CONFLICTS, LOOK_AGAIN = "conflicts", "second-look"
PICKS = (RANDOM, "flips", "disagree", CONFLICTS, LOOK_AGAIN)
# The kind of label that a pick asks for, where that is not a vote.
ASKS_FOR = {CONFLICTS: RULING, LOOK_AGAIN: SECOND_LOOK}


@dataclass(frozen=True)
class Pick:
    case: Case
    why: str
    # The higher, the sooner a person should see it.
    doubt: float = 0


def flipping(table: VerdictTable) -> list[Pick]:
    """Return the traces on which a judge's runs differ, the most evenly split first."""
    picks = []
    for case in table.cases:
        votes = max(_votes_of_each_judge(table, case), key=_dissent)
        if doubt := _dissent(votes):
            picks.append(Pick(case, Message("The judge said {votes}.", votes=_spell(votes)), doubt))
    return _most_doubtful_first(picks)


def disputed(table: VerdictTable) -> list[Pick]:
    """Return the traces on which judges' majorities differ, those where each is surest first."""
    picks = []
    for case in table.cases:
        votes = _votes_of_each_judge(table, case)
        if len({majority(own) for own in votes} - {None}) > 1:
            pairs = [a != b for one, other in combinations(votes, 2) for a in one for b in other]
            picks.append(Pick(case, what_each_said(table, case), sum(pairs) / len(pairs)))
    return _most_doubtful_first(picks)


def contested(cases: Iterable[Case], scale: Scale) -> list[Pick]:
    """Return the traces on which reviewers differ and nobody has ruled, ties first."""
    picks = []
    for case in cases:
        if case.is_disputed(scale):
            votes = _usable(scale.read(label.value) for label in case.labels)
            why = Message("Reviewers said {votes}.", votes=_spell(votes))
            picks.append(
                Pick(case.read_on(scale), why, _dissent(votes) + (case.vote(scale) is None))
            )
    return _most_doubtful_first(picks)


def what_each_said(table: VerdictTable, case: Case) -> Message:
    sentences = [
        Message("{judge} said {votes}.", judge=column.judge.label, votes=_spell(votes))
        if votes
        else Message("{judge} gave no verdict.", judge=column.judge.label)
        for column, votes in zip(table.columns, _votes_of_each_judge(table, case), strict=True)
    ]
    return joined(*sentences)


def _votes_of_each_judge(table: VerdictTable, case: Case) -> list[list[Value]]:
    return [_usable(table.values(case, column)) for column in range(len(table.columns))]


def _usable(values: Iterable[Value | None]) -> list[Value]:
    return [value for value in values if value is not None]


def _dissent(votes: Sequence[Value]) -> float:
    """Return the share of votes outside the largest camp."""
    return 1 - max(Counter(votes).values()) / len(votes) if votes else 0


def _spell(votes: Sequence[Value]) -> str:
    return ", ".join(f"{shown_word(value)} ×{n}" for value, n in Counter(votes).most_common())


def _most_doubtful_first(picks: list[Pick]) -> list[Pick]:
    return sorted(picks, key=lambda pick: -pick.doubt)
