"""Reviewers who agree poorly, or stand apart, in the statistics and in every verb's advice."""

from dataclasses import replace

import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import RULING, Case, Label
from mlflow_judgekit.core.scale import PASS_FAIL, Scale
from mlflow_judgekit.study.reviewers import consensus_of
from testbed.simulations.reviewers import named, told_to_settle
from tests.support import graded
from tests.support.graded import OTHER, examples, judge

NAMES = ("ann", "bo", "cy")
FIRST = "The policy needs settling first"


@pytest.fixture
def scripted(experiment, endpoint):
    endpoint.script = graded.script


def voted(case, dissenter, names=NAMES):
    label = case.labels[0].value
    votes = [OTHER[label] if name == dissenter else label for name in names]
    said = (Label(v, f"{n} on {case.id}", n) for v, n in zip(votes, names, strict=True))
    return replace(case, labels=tuple(said))


def quarrelling(cases, names=NAMES):
    """On three cases in five, the reviewers take turns to dissent. Kappa is 0.2 for three."""
    return [
        voted(case, names[i % len(names)] if i % 5 < 3 else None, names)
        for i, case in enumerate(cases)
    ]


def ruled(cases):
    return [
        replace(c, labels=(*c.labels, Label(c.vote(PASS_FAIL) or "pass", kind=RULING)))
        if c.is_disputed(PASS_FAIL)
        else c
        for c in cases
    ]


def headline(result):
    return result.document().blocks[0]


def test_labels_check_says_so_first_and_shows_every_reason():
    check = jk.check_labels(quarrelling(examples(30)))
    assert check.ceiling.kappa == pytest.approx(0.2, abs=0.01)
    assert (check.consensus.n, check.consensus.differ, check.consensus.apart) == (30, 18, [])
    assert headline(check).text.startswith(FIRST)
    report = check.to_markdown()
    assert "more labels" not in report
    assert all(text in report for text in ("Hello?", "ann on c0", "bo on c0", "cy on c0"))


@pytest.mark.parametrize(
    "verb",
    [
        lambda labels: jk.evaluate(judge(), labels, repeats=1),
        lambda labels: jk.evaluate([judge()], {"tone": labels}, repeats=1),
        lambda labels: jk.gate(judge(), labels, repeats=1),
        lambda labels: jk.align(judge(), labels, guidelines=["Be brief."]),
        jk.check_labels,
    ],
)
def test_the_advice_replaces_the_usual_one_and_ends_with_the_rulings(scripted, verb):
    labels = quarrelling(examples(20, wrong=10))
    before = headline(verb(labels))
    assert FIRST in before.text
    assert "write what you decide into the policy" in before.next_step
    assert "align" not in before.next_step
    assert FIRST not in verb(ruled(labels)).to_markdown()


def test_a_trusted_judge_stays_trusted_with_a_note(scripted):
    gate = jk.gate(judge(), quarrelling(examples(40)), repeats=1)
    assert gate.passed
    assert FIRST in gate.to_markdown()


def test_ties_are_shown_first_and_outlast_storing(scripted):
    evaluation = jk.evaluate(judge(), quarrelling(examples(30), NAMES[:2]), repeats=1)
    assert (evaluation.n, evaluation.consensus.needs_settling) == (12, True)
    assert [dispute.human for dispute in evaluation.consensus.disputes] == [None] * 18
    assert "bo on c0" in evaluation.to_markdown()


def test_a_judge_does_not_agree_well_thanks_to_the_ties_left_out(scripted):
    evaluation = jk.evaluate(judge(), quarrelling(examples(100), NAMES[:2]), repeats=1)
    assert headline(evaluation).text.count(FIRST) == 1
    assert "agrees well" not in headline(evaluation).text
    assert jk.load_evaluation(evaluation.run_id).to_dict() == evaluation.to_dict()


def test_agreement_says_so_on_rows_without_text():
    rows = [
        {label.reviewer: label.value for label in case.labels} | {"judge": "pass"}
        for case in quarrelling(examples(30))
    ]
    assert headline(jk.agreement(rows, human=NAMES, judge="judge")).text.startswith(FIRST)


def test_a_few_disputes_that_nobody_can_decide_do_not_hold_the_advice():
    cases = quarrelling(examples(50))
    found = consensus_of([*cases[:2], *ruled(cases[2:])], PASS_FAIL, None)
    assert (found.agree_poorly, found.needs_settling, len(found.disputes)) == (True, False, 2)


def test_the_one_who_always_dissents_stands_apart():
    cases = [voted(case, "bo" if i % 3 == 0 else None) for i, case in enumerate(examples(30))]
    (apart,) = jk.check_labels(cases).consensus.apart
    assert (apart.reviewer, apart.differs, apart.others_differ) == ("bo", pytest.approx(1 / 3), 0)
    assert "bo stands apart" in jk.check_labels(cases).to_markdown()


def test_of_two_reviewers_neither_stands_apart():
    cases = [voted(case, "bo", NAMES[:2]) for case in examples(40)]
    assert not consensus_of(cases, PASS_FAIL, None).apart


def test_copies_of_one_dispute_show_nothing():
    (case,) = examples(1)
    found = consensus_of(
        [voted(replace(case, id=str(i)), "bo") for i in range(40)], PASS_FAIL, None
    )
    assert (found.agree_poorly, found.apart) == (False, [])


def test_near_misses_on_a_scale_are_not_poor_agreement():
    cases = [
        Case(str(i), outputs=i, labels=(Label(s, "", "ann"), Label(s + 1, "", "bo")))
        for i, s in enumerate([1, 2, 3, 4] * 25)
    ]
    assert not consensus_of(cases, Scale.of(range(1, 6)), None).agree_poorly
    assert consensus_of(cases, Scale("category", (1, 2, 3, 4, 5)), None).agree_poorly


def test_in_simulation_sound_teams_are_left_alone_and_poor_ones_found():
    assert told_to_settle(0.6, 2, 50, "all", 0.3, 300) <= 0.07
    assert told_to_settle(0.2, 3, 50, "all", 0.3, 100) >= 0.9
    assert named([0.05] * 5, 50, "all", 500)[2] <= 0.06
    assert named([1, 0.08, 0.08], 50, "all", 100)[0] >= 0.9
