import json

import pandas as pd
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit import stats
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.study.trust import baseline_check, kappa_check, missing_check
from testbed.endpoint import refusal
from tests.support.graded import aligned, examples, judge, script

STEPS = NextSteps(labels_name="tone")


@pytest.fixture
def scripted(experiment, endpoint):
    endpoint.script = script
    return endpoint


def figures(right, wrong=0):
    human = [number % 2 for number in range(right + wrong)]
    return stats.agreement(human, [human[:right] + [1 - h for h in human[right:]]])


@pytest.mark.parametrize(
    ("right", "wrong", "status"),
    [(58, 2, "trusted"), (18, 2, "inconclusive"), (4, 0, "inconclusive"), (36, 24, "not_trusted")],
)
def test_the_interval_decides_and_not_the_estimate(right, wrong, status):
    assert kappa_check(figures(right, wrong), 0.6, STEPS).status == status


@pytest.mark.parametrize("run", [[1] * 200, [1] * 190 + [0] * 10, [None] * 200])
def test_labels_of_one_class_decide_nothing_at_any_minimum(run):
    for minimum in (0, 0.6):
        assert (
            kappa_check(stats.agreement([1] * 200, [run]), minimum, STEPS).status == "inconclusive"
        )


def test_five_percent_missing_is_the_limit():
    assert [missing_check(n / 100).status for n in (5, 6)] == ["trusted", "inconclusive"]


def test_a_baseline_that_hardly_answered_is_no_yardstick():
    human = [0, 1] * 50
    comparison = stats.compare(human, [[None] * 10 + human[10:]], [human])
    assert baseline_check(comparison, "old", 0.1, STEPS).status == "inconclusive"


def test_a_failed_assertion_says_why(scripted):
    assert jk.gate(judge(), examples(40), repeats=1)
    with pytest.raises(AssertionError, match=r"not trusted.*below the minimum of 0\.6"):
        assert jk.gate(judge(), examples(20, wrong=20), repeats=1)


def test_a_perfect_kappa_does_not_pass_with_verdicts_missing(scripted):
    result = jk.gate(judge(), examples(45, silent=5), repeats=1)
    assert (result.kappa, result.status, result.passed) == (1, "inconclusive", False)
    assert "10.0% of verdicts are missing" in result.summary


def test_an_evaluation_is_gated_with_no_call_and_sets_the_exit_code(scripted, judgekit):
    run_id = jk.evaluate(judge(), examples(36, wrong=4), repeats=1).run_id
    scripted.calls.clear()
    assert judgekit("gate", run_id, "--min-kappa", 0.4).exit_code == 0
    unsure = judgekit("gate", run_id, "--min-kappa", 0.7, "--json")
    assert (unsure.exit_code, json.loads(unsure.stdout)["status"]) == (1, "inconclusive")
    assert "more labels" in judgekit("gate", run_id, "--min-kappa", 0.7).stdout
    assert judgekit("gate", run_id, "--min-kappa", 0.99).exit_code == 1
    assert not scripted.calls


def test_a_judge_that_cannot_run_is_not_a_failed_gate(scripted, judgekit):
    scripted.script = lambda call: refusal(401, "Bad key")
    jk.register_judge(judge())
    pd.DataFrame({"outputs": ["a", "b"], "label": [1, 0]}).to_csv("labels.csv", index=False)
    assert judgekit("gate", "tone", "--labels", "labels.csv").exit_code == 3


def test_against_a_baseline_a_loss_must_be_ruled_out(scripted):
    labels = examples(42, hard=8)
    old = jk.evaluate(judge(), labels, repeats=1)
    assert jk.gate(judge("Be brief."), baseline=old, repeats=1)
    worse = jk.gate(judge("Slip."), baseline=old, margin=0.9, repeats=1)
    assert (worse.status, worse.comparison.broken) == ("not_trusted", 8)
    few = jk.gate(judge("Slip."), labels[:44], baseline=old, repeats=1)
    assert (few.status, few.comparison.broken) == ("inconclusive", 2)
    assert "does not rule out a loss of 0.1" in str(few.summary)


def test_matching_a_useless_baseline_earns_no_trust(scripted):
    useless = jk.evaluate(judge(), examples(30, wrong=30), repeats=1)
    assert not jk.gate(useless, baseline=useless)


def test_traces_picked_as_hard_do_not_count(scripted):
    picked = examples(0, wrong=30, start=100, picked="unsure")
    result = jk.gate(judge(), examples(40) + picked, repeats=1)
    assert (result.passed, result.n) == (True, 40)
    none = jk.gate(judge(), examples(40, picked="unsure"), repeats=1)
    assert (none.status, none.n, none.kappa) == ("inconclusive", 0, None)
    assert "Add more labelled cases" in " ".join(str(none).split())


def test_held_out_verdicts_and_new_labels_are_pooled(scripted):
    learned = examples(28, wrong=12)
    candidate = aligned(learned)
    assert jk.gate(candidate, learned, repeats=1).basis == "cross_fitted"
    result = jk.gate(candidate, learned + examples(4, start=100), repeats=1)
    assert (result.basis, result.n, result.status) == ("pooled", 44, "trusted")


@pytest.mark.parametrize(
    "options",
    [{"min_kappa": 60}, {"min_kappa": float("nan")}, {"min_kappa": "0.6"}, {"margin": 0.1}],
)
def test_bad_thresholds_are_refused_before_any_call(scripted, options):
    with pytest.raises(jk.InputError, match=next(iter(options))):
        jk.gate(judge(), examples(4), **options)
    assert not scripted.calls
