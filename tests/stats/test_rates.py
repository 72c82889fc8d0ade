import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from mlflow_judgekit import InputError, stats
from mlflow_judgekit.stats.rates import LabelledVerdicts
from mlflow_judgekit.stats.tallies import Tally, trend
from testbed.simulations.estimate_coverage import COIN, JUDGES, outcomes, simulated

# It keeps 90% of passes and catches 70% of fails.
HUMAN = ["pass"] * 50 + ["fail"] * 50
JUDGED = ["pass"] * 45 + ["fail"] * 40 + ["pass"] * 15


def verdicts(passes, n):
    return [True] * passes + [False] * (n - passes)


def width(result):
    return result.high - result.low


def test_the_rate_is_rogan_gladens_and_missing_verdicts_are_counted():
    result = stats.corrected_rate(HUMAN, JUDGED, [*verdicts(540, 1000), None, "maybe"])
    assert result.rate == pytest.approx((0.54 - 0.3) / 0.6)
    assert (result.judged_rate, result.n, result.missing) == (0.54, 1000, 2)
    assert result.low < result.rate < result.high
    assert result == stats.corrected_rate(
        HUMAN[::-1], JUDGED[::-1], [None, "", *verdicts(540, 1000)]
    )


def test_the_interval_holds_the_noise_of_both_samples():
    base = width(stats.corrected_rate(HUMAN, JUDGED, verdicts(60, 100)))
    assert width(stats.corrected_rate(HUMAN * 10, JUDGED * 10, verdicts(60, 100))) < 0.9 * base
    assert width(stats.corrected_rate(HUMAN, JUDGED, verdicts(600, 1000))) < 0.9 * base


def test_repeated_runs_are_not_more_labels():
    unlabelled = verdicts(60, 100)
    repeated = LabelledVerdicts(HUMAN, [JUDGED] * 5).corrected(Tally.of(unlabelled))
    assert repeated == stats.corrected_rate(HUMAN, JUDGED, unlabelled)


def test_a_flawless_app_is_not_refused_however_many_traces_it_has():
    assert stats.corrected_rate(HUMAN, HUMAN, [True] * 200_000).rate == 1


def test_a_random_sample_is_stratified_by_verdict():
    result = stats.corrected_rate(HUMAN, JUDGED, verdicts(585, 900), random_sample=True)
    assert result.rate == pytest.approx(0.645 * 45 / 60 + 0.355 * 5 / 40)
    assert result.method == "stratified"
    assert 140 < result.effective_labels < 160


answer = st.sampled_from([True, False, None])


@given(st.lists(st.tuples(st.booleans(), answer), min_size=1, max_size=30), st.data())
def test_a_random_sample_is_never_less_precise_than_its_labels_alone(rows, data):
    human, judged = zip(*rows, strict=True)
    unlabelled = [*judged * 3, *data.draw(st.lists(answer, max_size=5))]
    result = stats.corrected_rate(human, judged, unlabelled, random_sample=True)
    alone = binomtest(sum(human), len(human)).proportion_ci(method="wilson")
    assert 0 <= result.low <= result.rate <= result.high <= 1
    assert width(result) <= alone.high - alone.low + 1e-4
    assert len(rows) - 1e-9 <= result.effective_labels <= len(rows) + len(unlabelled)


@pytest.mark.parametrize("judge", [JUDGES[0], COIN])
def test_in_simulation_a_random_sample_covers_the_true_rate(judge):
    found = outcomes(simulated(40, 200, 0.7, judge, 500, label_rate=0.7), random_sample=True)
    assert found.covered >= 0.93
    assert (found.refused, found.wider_than_labels) == (0, 0)


def test_labels_that_are_plainly_no_random_sample_are_refused():
    with pytest.raises(InputError, match="no random sample"):
        stats.corrected_rate(HUMAN, HUMAN, verdicts(900, 1000), random_sample=True)


@pytest.mark.parametrize("random_sample", [True, False])
def test_no_verdict_is_a_third_answer(random_sample):
    """A content filter refuses half of the bad replies."""
    judged = ["pass"] * 50 + ["fail", None] * 25
    result = stats.corrected_rate(HUMAN, judged, judged * 4, random_sample=random_sample)
    assert (result.rate, result.judged_rate) == pytest.approx((0.5, 2 / 3))
    assert result.low < 0.5 < result.high < 0.6


def test_the_pass_rate_without_a_verdict_follows_the_traffic_and_not_the_labels_mix():
    judged = ["pass"] * 40 + [None] * 10 + ["fail", None] * 25
    unlabelled = ["pass"] * 640 + ["fail"] * 100 + [None] * (160 + 100)
    assert stats.corrected_rate(HUMAN, judged, unlabelled).rate == pytest.approx(0.8)


def test_missing_verdicts_that_the_labels_do_not_show_could_be_anything():
    result = stats.corrected_rate(HUMAN, HUMAN, [*verdicts(500, 750), *[None] * 250])
    assert result.low < 0.52 < 0.73 < result.high


@pytest.mark.parametrize("random_sample", [True, False])
def test_copies_add_no_precision(random_sample):
    unlabelled = verdicts(60, 100)
    once = stats.corrected_rate(HUMAN, JUDGED, unlabelled, random_sample=random_sample)
    groups = {"groups": list(range(100)) * 4, "unlabelled_groups": list(range(100)) * 4}
    copied = stats.corrected_rate(
        HUMAN * 4, JUDGED * 4, unlabelled * 4, random_sample=random_sample, **groups
    )
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_a_trend_counts_a_session_once():
    sessions = [n // 20 for n in range(100)]
    periods = [Tally.of(verdicts(passes, 100), sessions) for passes in (80, 60)]
    assert trend([0, 1], periods)[0] == "inconclusive"


@pytest.mark.parametrize(
    ("human", "judged", "unlabelled", "message"),
    [
        (HUMAN, ["pass"] * 100, [1], "no better than chance"),
        (HUMAN, HUMAN[::-1], [1], "no better than chance"),
        (HUMAN, [1] * 26 + [0] * 50 + [1] * 24, [1], "no better than chance"),
        ([1, 1], [1, 0], [1], "passes: 2, fails: 0"),
        ([1, 5], [1, 5], [1], "needs pass or fail labels"),
        (HUMAN, JUDGED[1:], [1], "99 verdicts for 100"),
        (HUMAN, JUDGED, [None], "has a verdict"),
        (HUMAN, JUDGED, verdicts(10, 1000), "not typical"),
        (HUMAN, JUDGED, [1, 0], "Any pass rate"),
    ],
)
def test_what_cannot_be_estimated_is_refused(human, judged, unlabelled, message):
    with pytest.raises(InputError, match=message):
        stats.corrected_rate(human, judged, unlabelled)


@pytest.mark.parametrize(
    ("passes", "direction"),
    [
        ((80, 72, 60), "falling"),
        ((60, 72, 80), "rising"),
        ((80, 75, 78), "inconclusive"),
        ((100, 100), "inconclusive"),
        ((80,), "inconclusive"),
    ],
)
def test_a_trend_needs_more_than_chance(passes, direction):
    assert trend(range(len(passes)), [Tally(100 - n, n) for n in passes])[0] == direction


def test_the_trend_over_two_periods_is_yates_chi_square():
    from scipy.stats import chi2_contingency

    _, p_value = trend([0, 7], [Tally.of(verdicts(80, 100)), Tally.of(verdicts(30, 50))])
    assert p_value == pytest.approx(chi2_contingency([[80, 20], [30, 20]]).pvalue)
