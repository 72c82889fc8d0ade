import numpy as np
import pytest
from scipy.stats import permutation_test
from sklearn.metrics import cohen_kappa_score

from mlflow_judgekit import stats


def traces(right=20, wrong=0, fixed=0, broken=0):
    """Alternate passes and fails, and return them with one run of each side."""
    kinds = [(1, 1)] * right + [(0, 0)] * wrong + [(0, 1)] * fixed + [(1, 0)] * broken
    human = [row % 2 for row in range(len(kinds))]
    sides = zip(*kinds, strict=True)
    return human, *([h if ok else 1 - h for h, ok in zip(human, s, strict=True)] for s in sides)


def compare(**counts):
    human, before, after = traces(**counts)
    return stats.compare(human, [before], [after])


def test_five_fixes_are_enough_and_four_are_not():
    five, four = compare(fixed=5), compare(fixed=4)
    assert (five.decision, five.p_value, five.labels_needed) == ("better", 1 / 32, None)
    assert five.fixed_rows == [20, 21, 22, 23, 24]
    assert (four.decision, four.p_value) == ("inconclusive", 1 / 16)
    assert f"About {four.labels_needed} more labels" in four.reason


def test_worse_mirrors_better():
    result = compare(broken=6)
    assert (result.decision, result.p_value, result.broken) == ("worse", 1 / 64, 6)
    assert result.delta_high < 0


def test_the_same_verdicts_are_inconclusive_with_an_interval_around_zero():
    result = compare(wrong=5)
    assert (result.decision, result.kappa_delta, result.p_value) == ("inconclusive", 0, 1)
    assert result.delta_low < 0 < result.delta_high


def test_the_p_value_is_scipys():
    human, before, after = traces(right=2, wrong=1, fixed=4, broken=1)

    def gain(a, b):
        return cohen_kappa_score(human, b) - cohen_kappa_score(human, a)

    theirs = permutation_test(
        (before, after), gain, permutation_type="samples", alternative="greater"
    )
    assert stats.compare(human, [before], [after]).p_value == pytest.approx(theirs.pvalue)


def test_the_labels_that_it_asks_for_would_settle_it():
    counts = {"right": 28, "wrong": 4, "fixed": 6, "broken": 2}
    small = compare(**counts)
    times = round(1 + small.labels_needed / small.n)
    assert small.decision == "inconclusive"
    assert 0.001 < compare(**{key: n * times for key, n in counts.items()}).p_value < 0.05


def test_more_runs_of_the_same_verdicts_add_no_evidence():
    human, before, after = traces(fixed=4)
    for a, b in ((5, 5), (1, 5), (5, 2)):
        assert stats.compare(human, [before] * a, [after] * b).p_value == 1 / 16


def test_neither_side_wins_by_skipping_the_hard_traces():
    human, before, _ = traces(wrong=12)
    skipping = before[:20] + [None] * 12
    result = stats.compare(human, [before], [skipping])
    assert result.candidate.kappa == 1
    assert (result.decision, result.fixed, result.unanswered) == ("inconclusive", 0, 12)
    assert "counted as wrong" in result.reason
    assert stats.compare(human, [skipping], [before]).decision == "inconclusive"


def test_a_candidate_does_not_win_on_traces_that_the_baseline_lost_to_an_outage():
    human, before, after = traces(right=40, wrong=10)
    result = stats.compare(human, [[None] * 30 + before[30:]], [after])
    assert result.decision == "inconclusive"
    assert "both sides answered" in result.reason


def test_a_real_gain_survives_a_missing_verdict():
    human, before, after = traces(fixed=12)
    assert stats.compare(human, [before], [[None, *after[1:]]]).decision == "better"


def test_an_undefined_kappa_decides_nothing():
    result = stats.compare([1] * 9, [[0] * 9], [[1] * 9])
    assert (result.decision, result.kappa_delta, result.p_value) == ("inconclusive", None, None)
    assert "candidate's kappa is undefined" in result.undefined["kappa_delta"]


def test_several_candidates_are_corrected_by_holm():
    human, before, after = traces(fixed=8)
    five = after[:25] + before[25:]
    results = stats.compare_many(human, [before], [[five], [before], [after]])
    assert [r.p_value for r in results] == pytest.approx([2 / 32, 1, 3 / 256])
    assert [r.decision for r in results] == ["inconclusive", "inconclusive", "better"]
    assert results[0].delta_low <= 0 < results[2].delta_low


def test_random_groups_of_many_traces_give_the_textbook_interval():
    rng = np.random.default_rng(0)
    human = rng.integers(1, 6, 6000)
    runs = np.where(rng.random((5, 6000)) < 0.5, human, rng.integers(1, 6, (5, 6000)))
    result = stats.agreement(human, runs)
    # With five equal classes, kappa is (agreement - 0.2) / 0.8.
    error = (runs == human).mean(axis=0).std() / 6000**0.5 / 0.8
    assert result.kappa_high - result.kappa_low == pytest.approx(2 * 1.96 * error, rel=0.1)
    assert stats.agreement(human[::-1], runs[:, ::-1]).kappa_low == result.kappa_low


def test_a_trace_whose_runs_tie_is_neither_fixed_nor_broken():
    human = ["pass", "fail", "fail", "pass"]
    before = [["pass", "pass", "pass", "pass"], ["pass", "fail", "pass", "pass"]]
    after = [["pass", "fail", "fail", "fail"], ["fail", "fail", "fail", "fail"]]
    result = stats.compare(human, before, after)
    assert (result.fixed_rows, result.broken_rows) == ([2], [3])
