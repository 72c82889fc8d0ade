"""Verbs make only the calls that could change their answer, and reuse what is fair to reuse."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest
from mlflow.genai import make_judge, scorer

import mlflow_judgekit as jk
from mlflow_judgekit import stats
from mlflow_judgekit.core.models import EXAMPLE_MODEL, LARGER_EXAMPLE_MODEL
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.study.trust import baseline_check, kappa_check
from testbed.endpoint import refusal, verdict
from testbed.loop import run_loop
from testbed.simulations import repeats as simulation
from tests.support.graded import GUIDELINE, OTHER, aligned, examples, judge, script

STEPS = NextSteps(labels_name="tone")

LEARNED = examples(28, wrong=12)


@pytest.fixture(autouse=True)
def scripted(experiment, endpoint):
    """Every reply's rationale is a number of its own."""
    numbers = itertools.count()
    endpoint.script = lambda call: verdict(script(call), str(next(numbers)))


@pytest.fixture
def paid(endpoint):
    """Run a verb, and return its result with the number of calls that it made."""

    def run(verb, *arguments, **options):
        endpoint.calls.clear()
        return verb(*arguments, **options), len(endpoint.calls)

    return run


def wavering(endpoint):
    """On the hard cases, every second call gives the wrong verdict."""
    asked = Counter()

    def answer(call):
        asked[call.system, call.user] += 1
        slips = "<hard>" in call.user and not asked[call.system, call.user] % 2
        return OTHER[script(call)] if slips else script(call)

    endpoint.script = answer


def replies(table, column=0):
    return {v.rationale for case in table.cases for v in table.verdicts(case, column)}


def text(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize("way", ["alignment", "judges"])
def test_the_default_loop_takes_at_most_18_calls_a_label(endpoint, way):
    calls, decisions = run_loop(endpoint, way, n=40)
    assert sum(calls.values()) <= 18
    assert decisions[1:] == ("better", "trusted")


def test_a_gate_reuses_an_evaluation_unless_it_is_fresh(paid):
    labels = examples(40)
    first, _ = paid(jk.evaluate, judge(), labels)
    plan = jk.gate(judge(), labels, dry_run=True)
    assert (plan.calls, plan.calls_high, plan.reused) == (0, 0, 80)
    result, calls = paid(jk.gate, judge(), labels, max_calls=1)
    assert (calls, result.reused, result.passed, result.evaluation.usage.cost) == (0, 80, True, 0)
    assert "80 verdicts from the last hour were reused" in text(result)
    assert jk.load_evaluation(result.run_id).usage.reused == 80
    plan = jk.gate(judge(), labels, fresh=True, dry_run=True)
    assert (plan.calls, plan.calls_high, plan.reused) == (80, 200, 0)
    result, calls = paid(jk.gate, judge(), labels, fresh=True)
    assert (calls, result.reused, "reused" in text(result)) == (80, 0, False)
    assert paid(jk.evaluate, judge(), labels)[1] == 200
    assert jk.gate(first).reused == 0


def test_the_commands_take_fresh(endpoint, judgekit):
    rows = [{"inputs": "Q", "outputs": c.outputs, "label": c.labels[0].value} for c in examples(12)]
    jk.import_labels(rows, "tone")
    jk.register_judge(judge())
    commands = ["gate"], ["compare", "tone"], ["align", "--guideline=Be brief."], ["estimate"]
    with open("new.jsonl", "w") as file:
        file.write(json.dumps({"inputs": "Q", "outputs": "<pass> new"}))
    for verb, *more in commands:
        jk.evaluate("tone", repeats=2)
        arguments = [verb, "tone", *more, *(["new.jsonl"] if verb == "estimate" else []), "--json"]
        assert json.loads(judgekit(*arguments).stdout)["reused"] > 0, verb
        assert json.loads(judgekit(*arguments, "--fresh").stdout)["reused"] == 0, verb


def test_one_reply_never_answers_for_both_sides(paid):
    labels = examples(20)
    earlier = jk.evaluate(judge(), labels, repeats=3)
    result, calls = paid(jk.compare, judge(), judge(), labels)
    sides = [replies(jk.load_evaluation(each.run_id).table) for each in result.judges]
    assert (result.reused, calls, sides[0] & sides[1]) == (60, 20, set())
    result, calls = paid(jk.gate, judge(), baseline=earlier)
    assert (result.reused, calls) == (0, 40)
    with pytest.raises(jk.InputError, match="hold the same replies"):
        jk.compare(result.run_id, jk.gate(judge(), labels).run_id)


def test_a_reused_verdict_keeps_its_price_in_a_ranking():
    labels, models = examples(20), [EXAMPLE_MODEL, LARGER_EXAMPLE_MODEL]
    first, second = (jk.compare(judge(), labels=labels, models=models) for _ in range(2))
    assert [each.usage.cost for each in second.judges] == [0, 0]
    assert [each.cost for each in second.judges] == [each.cost for each in first.judges]
    assert (second.reused, second.cheapest) == (80, first.cheapest)


def test_nothing_that_an_alignment_saw_verifies_it_or_vouches_for_it_later(endpoint, paid):
    evaluation = jk.evaluate(judge(), LEARNED)
    alignment = jk.align(judge(), LEARNED, guidelines=[GUIDELINE])
    fresh = jk.align(judge(), LEARNED, guidelines=[GUIDELINE], fresh=True)
    assert alignment.reused >= 40
    assert alignment.calls + alignment.reused == fresh.calls
    changes = alignment.comparison.fixed_traces
    assert len(changes) == 12
    assert not {change.before_reason for change in changes} & replies(evaluation.table)
    result, calls = paid(jk.gate, alignment.candidate, LEARNED)
    assert (result.passed, result.reused, calls) == (True, 0, 80)


@pytest.mark.parametrize(
    ("labels", "runs"),
    [(examples(58, hard=2), 2), (examples(20, wrong=20, hard=4), 2), (examples(46, hard=14), 5)],
    ids=["clearly good", "clearly bad", "near the bar"],
)
def test_a_gate_adds_runs_only_while_they_could_change_it(endpoint, paid, labels, runs):
    wavering(endpoint)
    result, calls = paid(jk.gate, judge(), labels)
    assert (result.evaluation.repeats, calls) == (runs, runs * len(labels))
    wavering(endpoint)
    assert jk.gate(judge(), labels, repeats=5, fresh=True).status == result.status


def test_a_comparison_adds_runs_only_while_they_could_change_it(endpoint, paid):
    wavering(endpoint)
    result, calls = paid(jk.compare, judge(), judge(GUIDELINE), examples(20, wrong=18, hard=2))
    assert (result.decision, calls) == ("better", 2 * 2 * 40)
    result, calls = paid(jk.compare, judge("A."), judge(GUIDELINE, "A."), examples(20, 5, hard=15))
    assert (result.baseline.repeats, result.candidate.repeats, calls) == (5, 5, 2 * 5 * 40)


def test_an_alignments_judges_get_more_runs_too(endpoint, paid):
    alignment = jk.align(judge(), LEARNED, guidelines=[GUIDELINE])
    wavering(endpoint)
    result, calls = paid(jk.compare, alignment, labels=examples(20, 5, hard=15, start=100))
    assert (result.candidate.repeats, calls) == (5, 2 * 5 * 40)


def test_the_budget_ends_the_runs_and_says_so(endpoint, paid, caplog):
    wavering(endpoint)
    result, calls = paid(jk.gate, judge(), examples(46, hard=14), max_calls=200)
    assert (result.evaluation.repeats, calls) == (3, 180)
    assert "max_calls allows only 3" in caplog.text
    with pytest.raises(jk.BudgetError, match="needs 120"):
        jk.gate(judge(), examples(46, hard=14), max_calls=119, fresh=True)


def test_a_judge_that_fails_in_a_later_run_leaves_the_others(endpoint):
    wavering(endpoint)
    working, numbers = endpoint.script, itertools.count()
    endpoint.script = lambda call: (
        refusal(401, "Who?") if "C." in call.system and next(numbers) >= 80 else working(call)
    )
    judges = [judge("A."), judge("C."), judge(GUIDELINE)]
    result = jk.compare(judges, labels=examples(20, 5, hard=15))
    assert (len(result.failed), [each.repeats for each in result.judges]) == (1, [5, 5])


def test_cases_that_cannot_count_are_not_judged(paid):
    labels = examples(40) + examples(0, wrong=30, start=100, picked="unsure")
    jk.evaluate(judge("Earlier."), labels, repeats=1)
    result, calls = paid(jk.gate, judge(), labels)
    assert (calls, result.n, [skip.count for skip in result.left_out]) == (80, 40, [30])
    assert result.evaluation.label_changes.removed == 0
    result, calls = paid(jk.compare, judge("A."), judge("B."), labels)
    assert (calls, result.n, [skip.count for skip in result.left_out]) == (160, 40, [30])
    for verb, sides in ((jk.gate, [judge("C.")]), (jk.compare, [judge("C."), judge("D.")])):
        result, calls = paid(verb, *sides, labels[40:])
        assert (calls, result.n) == (0, 0)
        assert "not drawn at random" in text(result)


def test_cases_that_a_judge_learned_from_are_not_judged_without_held_out_verdicts(paid):
    edited = make_judge(
        "tone",
        aligned(LEARNED).instructions.replace("Be kind.", "Be very kind."),
        model="openai:/scripted",
        feedback_value_type=judge().feedback_value_type,
    )
    labels = LEARNED + examples(30, start=100)
    result, calls = paid(jk.gate, edited, labels)
    whole = jk.gate(edited, labels, repeats=1)
    assert calls == 60
    assert (result.basis, result.n, result.left_out) == (whole.basis, 30, whole.left_out)


def test_held_out_verdicts_that_cannot_pass_take_no_call(paid):
    labels = examples(7, wrong=3)
    candidate = aligned(labels)
    result, calls = paid(jk.gate, candidate, labels)
    assert (calls, result.basis, result.run_id, result.error_rate) == (0, "cross_fitted", None, 0)
    assert result.summary == jk.gate(candidate, labels, repeats=1).summary
    assert "was not called" in text(result)
    assert jk.gate(candidate, labels, dry_run=True).calls_high == 0
    result, calls = paid(jk.compare, judge(), candidate, labels)
    assert (calls, result.decision, result.n) == (0, "inconclusive", 10)
    assert result.to_html()


def test_an_alignment_is_not_called_better_once_its_model_has_changed(endpoint, paid):
    alignment = jk.align(judge(), LEARNED, guidelines=[GUIDELINE])
    result, calls = paid(jk.compare, alignment, labels=LEARNED)
    assert (result.decision, calls) == ("better", 80)
    endpoint.script = lambda call: "pass"
    result = jk.compare(alignment, labels=LEARNED, fresh=True)
    assert (result.decision, result.n) == ("inconclusive", 0)
    assert "may have changed" in text(result)


def test_labels_of_one_class_are_gated_with_no_call(paid):
    result, calls = paid(jk.gate, judge(), examples(40)[::2])
    assert (calls, result.status, result.kappa, result.error_rate) == (0, "inconclusive", None, 0)
    assert "Every label is 'pass'" in text(result)


def test_an_alignment_that_changes_nothing_is_not_verified(paid):
    result, calls = paid(jk.align, judge(), examples(40), guidelines=["Be brief."])
    assert (calls, result.recommendation, result.comparison.kappa_delta) == (80, "keep", 0)


def test_a_budget_counts_the_calls_of_a_scorer_and_not_its_requests(paid, judgekit):
    inner = judge()

    @scorer
    def twice(inputs, outputs):
        inner(inputs=inputs, outputs=outputs)
        return inner(inputs=inputs, outputs=outputs).value

    assert paid(jk.evaluate, twice, examples(4), repeats=1, max_calls=4)[1] == 8
    assert "may make several requests" in " ".join(judgekit("evaluate", "--help").stdout.split())


def test_a_cascade_with_too_few_labels_takes_no_call(paid):
    result, calls = paid(jk.cascade, judge("Slip."), judge(), examples(40))
    assert (calls, result.threshold, result.strong_kappa) == (0, None, None)
    assert result.labels_needed
    assert "too few labels" in result.undefined["strong_kappa"]
    assert "Neither judge was called" in text(result)
    assert result(inputs="Hello?", outputs="<fail>").value == "fail"


def test_the_simulation_decides_as_the_verbs_do():
    rng = np.random.default_rng(0)
    for errors in itertools.product((0.1, 0.2, 0.35), repeat=2):
        human, judges = simulation.simulated(errors, simulation.Noise(stray=0.05), 80, rng)
        found = stats.compare(human, *(votes.T for votes in judges))
        assert simulation.compare(human, *judges) == found.decision
        assert simulation.gate(human, judges[1]) == kappa_check(found.candidate, 0.6, STEPS).status
        status = baseline_check(found, "the baseline", 0.1, STEPS).status
        assert simulation.gate_with_baseline(human, *judges) == status


@pytest.mark.parametrize("question", simulation.QUESTIONS)
def test_fewer_runs_decide_as_five_would_for_a_noisy_judge(question):
    rates = simulation.rates(question, simulation.Noise(stray=0.08), trials=20)
    assert rates.same_decision >= 0.95
