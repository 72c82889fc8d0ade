"""Counts of whole replies, which must match the listed disagreements."""

import re

from hypothesis import given
from hypothesis import strategies as st

from mlflow_judgekit import stats
from mlflow_judgekit.core.outcomes import count_for

VERDICTS = st.sampled_from(["pass", "fail", None])


def test_a_reply_without_a_verdict_is_neither_missed_nor_rejected():
    human = ["fail"] * 4 + ["pass"] * 3
    summary = stats.agreement(human, [["fail", "pass", None, None, "pass", "pass", None]]).summary
    assert summary.startswith(
        "Reviewers marked 4 replies as failures. The judge missed 1 of them. The judge gave no "
        "verdict on 2 of them. Reviewers passed 3 replies. The judge rejected none. The judge gave "
        "no verdict on 1 of them."
    )


@given(st.lists(st.tuples(st.sampled_from(["pass", "fail"]), *[VERDICTS] * 3), min_size=1))
def test_the_counts_are_whole_and_are_those_of_the_disagreements(rows):
    human, *runs = zip(*rows, strict=True)
    figures = stats.agreement(human, runs, classes=["fail", "pass"])
    assert not re.search(r"\d\.\d", figures.summary)
    for label in ("pass", "fail"):
        count = count_for(figures.outcomes, label)
        assert count.total == human.count(label)
        listed = [case.votes for case in figures.disagreements if case.human == label]
        assert count.wrong + count.tied == len(listed)
        assert count.tied == sum(votes.count("pass") == votes.count("fail") for votes in listed)
        assert count.unanswered == rows.count((label, None, None, None))


def test_split_runs_are_not_told_as_mistakes():
    runs = [["fail", "fail", "pass", "pass"], ["pass", "fail", "pass", "fail"]]
    summary = stats.agreement(["fail", "fail", "fail", "pass"], runs).summary
    assert "missed 1 of them, and its runs were split on 1." in summary
    assert "rejected 0 of them, and its runs were split on 1." in summary


def test_runs_that_are_split_between_wrong_verdicts_are_a_mistake():
    count = count_for(stats.agreement([5, 5, 1], [[2, 5, 1], [3, 4, 1]]).outcomes)
    assert (count.right, count.wrong, count.tied) == (1, 1, 1)
