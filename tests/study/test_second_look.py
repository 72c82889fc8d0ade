"""Which labels are picked for a second look."""

from hypothesis import given
from hypothesis import strategies as st

from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.scale import PASS_FAIL, Scale
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.study.second_look import doubtful_rows, second_look


def table_of(rows, scale=PASS_FAIL):
    """Each row is the reviewers' labels, then the judge's runs."""
    cases = [
        Case(str(i), outputs=i, labels=tuple(Label(v, reviewer=str(r)) for r, v in enumerate(said)))
        for i, (said, _) in enumerate(rows)
    ]
    verdicts = {str(i): list(map(Verdict, runs)) for i, (_, runs) in enumerate(rows)}
    return VerdictTable(cases, [Column(JudgeInfo("j", None, "d", None), verdicts)], scale)


def mixed(wrong, right):
    return table_of([(["pass"], ["fail"])] * wrong + [(["pass"], ["pass"])] * right)


def test_a_steady_judge_against_one_reviewer_comes_first():
    table = table_of(
        [
            (["pass"] * 3, ["fail"] * 3),
            (["pass"], ["fail", "fail", "pass"]),
            (["pass"], ["fail"] * 3),
            (["pass"], ["fail", "pass", "pass"]),
            (["pass"], [None] * 3),
        ]
    )
    assert doubtful_rows(table) == [2, 1, 0]


def test_a_far_miss_comes_before_a_near_one():
    assert doubtful_rows(table_of([([4], [5]), ([1], [5])], Scale.of(range(1, 6)))) == [1, 0]


def test_as_many_agreed_cases_are_mixed_in_and_the_order_hides_which():
    agreed = [pick.judge_agreed for pick in second_look(mixed(20, 80))]
    assert (len(agreed), sum(agreed)) == (40, 20)
    assert 5 <= sum(agreed[:20]) <= 15


@given(st.integers(0, 12), st.integers(0, 12), st.integers(1, 9))
def test_round_after_round_reaches_every_label_once(wrong, right, limit):
    table, done = mixed(wrong, right), []
    while picks := second_look(table, limit, skip=done):
        assert len(picks) <= limit
        done += [pick.case.id for pick in picks]
    assert sorted(done) == sorted(case.id for case in table.cases)
