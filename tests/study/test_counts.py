"""The opening, the cards, the themes and kappa, each against a count made from the verdicts."""

import random
from collections import Counter
from dataclasses import replace

import pytest
from sklearn.metrics import cohen_kappa_score

from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.direction import directed, yes_no_scale
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.scale import PASS_FAIL, Scale
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.report.document import Cards
from mlflow_judgekit.study.comparison.run import compare_columns
from mlflow_judgekit.study.evaluation.result import summarise
from mlflow_judgekit.study.slices import slices_of
from mlflow_judgekit.tracking.formats import EvaluationContext

# Each scale with its values. Of two, the first means a failure.
SCALES = {
    "words": (PASS_FAIL, ["fail", "pass"]),
    "bools": (directed(yes_no_scale([True, False]), True), [False, True]),
    "passing=False": (directed(yes_no_scale([True, False]), False), [True, False]),
    "grades": (Scale.of([1, 2, 3, 4]), [1, 2, 3, 4]),
}
REPEATS = {"one": [1], "even": [4], "odd": [3], "uneven": [1, 2, 3, 4, 5]}
REASONS = ["Asks for the card number.", "Asks for a card number!", "Rude.", "Too late.", ""]
CONTEXT = EvaluationContext(
    **{"run_id": "r", "experiment_id": "1", "traces_in": None, "labels_name": "tone", "by": None},
    **{"skipped": [], "conflicts": [], "ceiling_labels": [], "unexplained_guidelines": 0},
)


def drawn(scale, values, repeats):
    """Return two noisy judges' table, with copies and failed calls, and its plain values."""
    chance = random.Random(0)
    human = [chance.choice(values) for _ in range(50)]
    cases = [
        Case(f"c{row}", "Hello?", f"{row % 20} {x}", labels=(Label(x, chance.choice(REASONS)),))
        for row, x in enumerate(human)
    ]
    votes = [
        [chance.choices([None, x, *values], k=chance.choice(repeats)) for x in human] for _ in "ab"
    ]
    columns = [
        Column(
            JudgeInfo("tone", version, str(version) * 6, None),
            {
                case.id: [Verdict(error="Down.") if v is None else Verdict(v) for v in row]
                for case, row in zip(cases, rows, strict=True)
            },
        )
        for version, rows in enumerate(votes, 1)
    ]
    return VerdictTable(cases, columns, scale), human, votes


def is_right(label, votes):
    """A tie is wrong, and None stands for no verdict."""
    tally = Counter(vote for vote in votes if vote is not None)
    return tally.pop(label, 0) > max(tally.values(), default=0) if tally else None


def is_split(label, votes):
    tally = Counter(vote for vote in votes if vote is not None)
    return 0 < tally.pop(label, 0) == max(tally.values(), default=0)


@pytest.mark.parametrize("repeats", REPEATS)
@pytest.mark.parametrize("kind", SCALES)
def test_an_evaluation_counts_what_the_verdicts_say(kind, repeats):
    scale, values = SCALES[kind]
    table, human, (votes, _) = drawn(scale, values, REPEATS[repeats])
    evaluation = summarise(table.only(0), CONTEXT)
    headline, *blocks = evaluation.document().blocks
    rights = list(map(is_right, human, votes))

    kinds_of_mistake = [values[:1], values[1:]] if len(values) == 2 else [values]
    for key, labels in zip(headline.key_figures[:-1], kinds_of_mistake, strict=True):
        found = Counter(right for x, right in zip(human, rights, strict=True) if x in labels)
        tied = sum(is_split(x, row) for x, row in zip(human, votes, strict=True) if x in labels)
        mistakes = f"{found[False] - tied}–{found[False]}" if tied else found[False]
        assert key.value == f"{mistakes} of {found[False] + found[True]}"
        assert (f"{found[None]} more without" in key.detail) == bool(found[None])
    assert f" {sum(row.count(None) for row in votes)} calls gave no verdict" in headline.text

    groups = next(block for block in blocks if isinstance(block, Cards)).groups
    assert sorted(card.link.text for group in groups for card in group.cards) == sorted(
        f"c{row}" for row, right in enumerate(rights) if right is False
    )
    assert all(group.title.startswith(f"{len(group.cards)} ") for group in groups if group.title)
    assert all(len({c.opinions[0].verdict for c in group.cards}) == 1 for group in groups[:-1])

    if repeats != "uneven":
        pairs = [
            [(x, vote) for x, vote in zip(human, run, strict=True) if vote is not None]
            for run in zip(*votes, strict=True)
        ]
        kappas = [
            cohen_kappa_score(*zip(*run, strict=True), labels=values, weights="quadratic")
            for run in pairs
        ]
        assert headline.key_figures[-1].value == f"{sum(kappas) / len(kappas):.2f}"


@pytest.mark.parametrize("repeats", REPEATS)
def test_a_comparison_counts_what_the_verdicts_say(repeats):
    table, human, votes = drawn(*SCALES["words"], REPEATS[repeats])
    (comparison,) = compare_columns(table)
    before, after = (list(map(is_right, human, rows)) for rows in votes)
    for side, rights in ((comparison.baseline, before), (comparison.candidate, after)):
        wrong = (o.count for o in side.outcomes if o.tie or o.judge not in (None, o.human))
        assert sum(wrong) == rights.count(False)

    def changed(old, new):
        tied = {r for v in votes for r in range(50) if v[r].count("pass") == v[r].count("fail")}
        return [r for r in range(50) if r not in tied and (before[r], after[r]) == (old, new)]

    assert comparison.fixed_rows == changed(False, True)
    assert comparison.broken_rows == changed(True, False)
    assert f"fixed {len(comparison.fixed_rows)} trace" in comparison.summary


@pytest.mark.parametrize("repeats", REPEATS)
def test_slices_list_what_the_verdicts_say(repeats):
    table, human, (votes, _) = drawn(*SCALES["words"], REPEATS[repeats])
    cases = [replace(case, tags={"team": "abc"[row % 3]}) for row, case in enumerate(table.cases)]
    slices = slices_of(replace(table.only(0), cases=cases), ["team"])
    wrong = [row for row, right in enumerate(map(is_right, human, votes)) if right is False]
    listed = {each.value: sorted(case.row for case in each.disagreements) for each in slices}
    assert listed == {team: [row for row in wrong if "abc"[row % 3] == team] for team in "abc"}


@pytest.mark.parametrize("seed", range(5))
def test_each_verdict_of_a_trace_weighs_the_same_in_any_order(seed):
    table, human, (votes, _) = drawn(*SCALES["words"], REPEATS["uneven"])
    chance, column = random.Random(seed), table.columns[0]
    usable = [[vote for vote in row if vote] or ["pass"] for row in votes]
    shuffled = {
        case.id: [Verdict(vote) for vote in chance.sample(row, len(row))]
        for case, row in zip(table.cases, usable, strict=True)
    }
    evaluation = summarise(replace(table, columns=[replace(column, verdicts=shuffled)]), CONTEXT)
    pairs = [(x, vote, 1 / len(row)) for x, row in zip(human, usable, strict=True) for vote in row]
    labels, verdicts, weights = zip(*pairs, strict=True)
    right = sum(weight for x, vote, weight in pairs if x == vote) / len(human)
    assert (evaluation.agreement, evaluation.repeats) == (pytest.approx(right), 5)
    # Kappa is a mean over runs, which is close to that of the pooled verdicts.
    pooled = cohen_kappa_score(labels, verdicts, sample_weight=weights)
    assert evaluation.kappa == pytest.approx(pooled, abs=0.005)
