"""From both apps' grades to the changes overall, by category and by criterion."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import JudgeError
from mlflow_judgekit.core.step import verb_names
from mlflow_judgekit.stats import paired
from mlflow_judgekit.study.grading import Grader, Grades
from mlflow_judgekit.workflows.regress.pairs import Question
from mlflow_judgekit.workflows.regress.weights import weight_of

# A criterion cannot show a gain if both apps score in its top quarter this often.
CEILING_SHARE = 0.95
_TOP_QUARTER = 0.75

# One answer's points, by criterion.
Points = Mapping[str, float]


@dataclass(frozen=True)
class Compared:
    """A question on which both apps have scores, with the points of each of their answers."""

    question: Question
    old: Sequence[Points]
    new: Sequence[Points]

    def pair(self, criterion: str | None = None) -> paired.Pair:
        """Return the old and the new mean on one criterion, or else of the total."""
        old, new = (
            fmean(total(each) if criterion is None else each[criterion] for each in side)
            for side in (self.old, self.new)
        )
        return old, new

    def balanced(self) -> "Compared":
        """Keep equally many answers from each app, drawn at random.

        Otherwise an unchanged app's rises and falls would not be equally likely: against one
        answer that passed, the mean of five can only fall.
        """
        if len(self.old) == len(self.new):
            return self
        old, new = (sorted(side, key=lambda p: [*p.values()]) for side in (self.old, self.new))
        # The same answers give the same draw, whatever the order of their rows.
        rng = random.Random(f"{self.question.key} {old} {new}")
        size = min(len(old), len(new))
        return replace(self, old=rng.sample(old, size), new=rng.sample(new, size))

    def change(self, criterion: str | None = None) -> float:
        old, new = self.pair(criterion)
        return round(new - old, 9)


def total(points: Points) -> float:
    return sum(points.values())


def counts(case: Case, grades: Grades) -> bool:
    """Tell whether an answer has a score. Failing to answer is the app's fault, and has one."""
    return case.outputs is None or grades.total(case) is not None


def compare(
    questions: Sequence[Question],
    grades: Grades,
    *,
    new_at_lowest: bool = False,
    old_at_highest: bool = False,
) -> list[Compared]:
    """Return the questions that can be compared.

    The options fill in the scores that an app lacks, which are otherwise left out.
    """
    grader = grades.grader
    lowest = dict.fromkeys(grader.judges, grader.scale.low)
    highest = dict.fromkeys(grader.judges, grader.scale.high)

    def points(cases: Sequence[Case], missing: dict[str, float] | None) -> list[Points]:
        return [
            (lowest if case.outputs is None or missing is None else missing)
            | {name: score for name, score in grades.scores(case).items() if score is not None}
            for case in cases
            if missing or counts(case, grades)
        ]

    compared = []
    for question in questions:
        # Identical answers cannot hide a fall, whatever their missing score is.
        fill_old = old_at_highest and not _are_identical(question, grader)
        old = points(question.old, highest if fill_old else None)
        new = points(question.new, lowest if new_at_lowest else None)
        if old and (new or new_at_lowest):
            compared.append(Compared(question, old, new or [lowest]))
    return compared


def _are_identical(question: Question, grader: Grader) -> bool:
    return set(map(grader.row_id, question.old)) == set(map(grader.row_id, question.new))


@dataclass(frozen=True)
class Changes:
    overall: paired.Change
    # The largest fall comes first.
    categories: Mapping[str, paired.Change]
    criteria: Mapping[str, paired.Change]
    likely_worse: bool

    @property
    def fails(self) -> bool:
        return self.regressed or self.likely_worse

    @property
    def regressed(self) -> bool:
        every = (self.overall, *self.categories.values(), *self.criteria.values())
        return any(change.decision == "worse" for change in every)

    def confirmed_by(self, other: "Changes", *decisions: paired.Decision) -> "Changes":
        """Withdraw each of these decisions wherever `other` does not reach it too."""

        def confirmed(ours: paired.Change, theirs: paired.Change) -> paired.Change:
            is_fragile = ours.decision in decisions and theirs.decision != ours.decision
            return replace(ours, decision="inconclusive") if is_fragile else ours

        return replace(
            self,
            overall=confirmed(self.overall, other.overall),
            categories={k: confirmed(c, other.categories[k]) for k, c in self.categories.items()},
            criteria={k: confirmed(c, other.criteria[k]) for k, c in self.criteria.items()},
        )


@dataclass(frozen=True)
class Findings:
    """The fields of `Regression` explain these."""

    changes: Changes
    compared: Sequence[Compared]
    withheld: bool
    incomplete: bool
    ceiling: Sequence[str]


def find_changes(
    questions: Sequence[Question], grades: Grades, weights: Mapping[str, float]
) -> Findings:
    """Measure the changes, and check them against what the missing scores could have been."""
    grader, compared = grades.grader, compare(questions, grades)
    if not any(weight_of(each.question, weights) for each in compared):
        raise JudgeError(
            "No question has a verdict for both apps. {score} shows why.", score=verb_names("score")
        )
    seen = _changes(compared, weights, grader)

    def changes_with(*, old_at_highest: bool) -> Changes:
        filled_in = compare(questions, grades, new_at_lowest=True, old_at_highest=old_at_highest)
        return seen if filled_in == compared else _changes(filled_in, weights, grader)

    at_lowest, at_worst = changes_with(old_at_highest=False), changes_with(old_at_highest=True)

    def fell(changes: Changes) -> bool:
        return paired.fell_notably(changes.overall.delta, grader.scale.span * len(grader.judges))

    may_hide_a_fall = (
        at_lowest.regressed
        or (at_worst.fails and not seen.fails)
        or (fell(at_lowest) and not fell(seen))
        or at_lowest.categories.keys() != seen.categories.keys()
    )
    confirmed = seen.confirmed_by(at_lowest, "better")
    return Findings(
        changes=confirmed,
        compared=compared,
        withheld=confirmed.overall != seen.overall,
        incomplete=may_hide_a_fall and not seen.regressed,
        ceiling=_at_ceiling(compared, seen, grader),
    )


def _changes(compared: Sequence[Compared], weights: Mapping[str, float], grader: Grader) -> Changes:
    """Estimate from all the answers, and decide only what equally many from each app bear out."""
    on_all, balanced = _tested(compared, weights, grader), [each.balanced() for each in compared]
    if balanced == compared:
        return on_all
    on_balanced = _tested(balanced, weights, grader)
    likely_worse = on_balanced.likely_worse and on_all.overall.delta < 0
    return replace(on_all.confirmed_by(on_balanced, "better", "worse"), likely_worse=likely_worse)


def _tested(compared: Sequence[Compared], weights: Mapping[str, float], grader: Grader) -> Changes:
    span = grader.scale.span
    total_span = span * len(grader.judges)
    totals = [each.pair() for each in compared]
    each_weight = [weight_of(each.question, weights) for each in compared]
    by_category: dict[str, list[paired.Pair]] = {}
    for each, pair in zip(compared, totals, strict=True):
        if each.question.category is not None:
            by_category.setdefault(each.question.category, []).append(pair)
    criteria = grader.judges if grader.is_rubric else ()
    by_criterion = {name: [each.pair(name) for each in compared] for name in criteria}
    categories = paired.category_changes(by_category, span=total_span)
    return Changes(
        paired.paired_change(totals, span=total_span, weights=each_weight),
        dict(sorted(categories.items(), key=lambda item: (item[1].delta, item[0]))),
        paired.criterion_changes(by_criterion, span=span, weights=each_weight),
        paired.is_likely_worse(totals, span=total_span, weights=each_weight),
    )


def _at_ceiling(compared: Sequence[Compared], changes: Changes, grader: Grader) -> list[str]:
    top = grader.scale.low + _TOP_QUARTER * grader.scale.span
    return [
        name
        for name in grader.judges
        if changes.criteria.get(name, changes.overall).decision == "inconclusive"
        and all(
            fmean(score >= top for score in side) >= CEILING_SHARE
            for side in zip(*(each.pair(name) for each in compared), strict=True)
        )
    ]
