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
        assert count.wrong == sum(case.human == label for case in figures.disagreements)
        assert count.unanswered == rows.count((label, None, None, None))
