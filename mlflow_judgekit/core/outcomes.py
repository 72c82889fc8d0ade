"""Whole cases, counted by people's label and the majority of the judge's runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.scale import Scale, Value


@dataclass(frozen=True)
class Outcome(Record):
    """`judge` is None if the right verdict ties with another, or if no run gave a verdict."""

    human: Value
    judge: Value | None
    tie: bool
    count: int


@dataclass(frozen=True)
class LabelCount:
    right: int
    wrong: int
    # The right verdict ties with another. These are listed among the disagreements too.
    tied: int
    unanswered: int

    @property
    def judged(self) -> int:
        return self.right + self.wrong + self.tied

    @property
    def total(self) -> int:
        return self.judged + self.unanswered


def near_misses(outcomes: Sequence[Outcome], scale: Scale) -> int:
    """Count the verdicts that are one step from the label, on a scale that has steps."""
    if scale.positions is None:
        return 0
    place = dict(zip(scale.classes, map(float, scale.positions), strict=True))
    return sum(
        each.count
        for each in outcomes
        if each.judge is not None and abs(place[each.judge] - place[each.human]) == 1
    )


def count_for(outcomes: Sequence[Outcome], label: Value | None = None) -> LabelCount:
    """Count the cases to which people gave this label, or all of them."""
    among = [each for each in outcomes if label is None or each.human == label]
    right = sum(each.count for each in among if each.judge == each.human)
    unanswered = sum(each.count for each in among if each.judge is None and not each.tie)
    tied = sum(each.count for each in among if each.tie)
    wrong = sum(each.count for each in among) - right - tied - unanswered
    return LabelCount(right, wrong, tied, unanswered)
