"""Once a model is seen to have changed, no verb rests on what it said before."""

import shutil

import mlflow
import pytest
from mlflow.genai import make_judge

import mlflow_judgekit as jk
from mlflow_judgekit.calling.recent_file import recent_path
from mlflow_judgekit.report.document import PointFigure
from testbed.endpoint import refusal
from tests.support import graded
from tests.support.changing import Model, imported, labelled_trace, text
from tests.support.labelling import feedback

LABELS = graded.examples(right=30)
OTHERS = graded.examples(right=30, start=100)
TRAFFIC = [{"inputs": "Q", "outputs": f"<pass> {number}"} for number in (200, 201)]
BROKEN = {*range(14), *range(100, 114)}


@pytest.fixture(autouse=True)
def model(experiment, endpoint):
    endpoint.script = Model()
    return endpoint.script


def evaluated(labels=LABELS, judge=None, **options):
    return jk.evaluate(judge or graded.judge(), labels, repeats=2, **options)


def test_figures_from_before_a_drift_vouch_for_nothing_until_it_is_withdrawn(model, judgekit):
    judge, before = graded.judge(), evaluated()
    model.reverses = BROKEN
    watched = jk.watch(judge)
    assert judgekit("gate", before.run_id).exit_code == 1
    assert (jk.gate(before).status, jk.gate(before).checks[0].name) == ("inconclusive", "drift")
    scored = jk.score(judge, TRAFFIC)
    (quoted,) = scored.judges.values()
    assert (quoted.measured, quoted.kappa) == (False, None)
    assert quoted.outdated_by.run_id == watched.run_id
    assert "no longer hold" in text(scored)
    with pytest.raises(jk.InputError, match="no longer hold"):
        jk.estimate(judge, TRAFFIC, evaluation=before)
    with pytest.raises(jk.InputError, match="no longer hold"):
        jk.compare(graded.judge("Be brief."), before, LABELS)
    # A judge may still be held against its own past.
    assert jk.compare(before, judge).decision == "worse"

    model.reverses = set()
    assert not jk.watch(judge).drifted
    assert jk.gate(before).passed


def test_accepting_a_change_leaves_the_earlier_figures_outdated(model):
    judge, before = graded.judge(), evaluated()
    model.reverses = {0, 1}
    assert jk.watch(judge).drifted
    after = evaluated()
    assert not jk.watch(judge).drifted
    assert (jk.gate(before, min_kappa=0.3).passed, jk.gate(after, min_kappa=0.3).passed) == (
        False,
        True,
    )
    assert [each.run_id for each in jk.score(judge, TRAFFIC).judges.values()] == [after.run_id]


def test_changed_traffic_outdates_a_gate_and_an_improvement_only_an_estimate(model):
    model.reverses = {0, 1}
    judge, before = graded.judge(), evaluated()
    model.reverses = set()
    assert jk.watch(judge).judge_check.status == "improved"
    assert jk.gate(before, min_kappa=0.3).passed
    with pytest.raises(jk.InputError, match="no longer hold"):
        jk.estimate(judge, TRAFFIC, evaluation=before)
    assert jk.watch(judge, graded.examples(right=6, wrong=10, start=100)).drifted
    # A watch that has no recent labels withdraws nothing.
    jk.watch(judge)
    assert not jk.gate(before, min_kappa=0.3).passed


def test_a_drift_outdates_every_threshold_on_the_same_score(model, endpoint):
    endpoint.script = lambda call: 0.9 if '\\"pass\\"' in model(call).text else 0.1
    judge = make_judge("tone", "Rate {{ outputs }}.", "openai:/scripted", feedback_value_type=float)
    other, _ = (evaluated(judge=judge, threshold=threshold) for threshold in (0.3, 0.7))
    assert jk.gate(other).passed
    model.reverses = BROKEN
    assert jk.watch(judge).drifted
    assert not jk.gate(other).passed


def test_verdicts_that_were_recorded_before_a_drift_are_outdated_too(model):
    jk.register_judge(graded.judge())
    for case in LABELS[:12]:
        feedback(
            labelled_trace(case), case.labels[0].value, by="openai:/scripted", kind="LLM_JUDGE"
        )
    evaluated("tone", "tone")
    assert jk.gate(jk.evaluate("tone", recorded=True), min_kappa=0.1).passed
    model.reverses = BROKEN
    assert jk.watch("tone").drifted
    result = jk.gate(jk.evaluate("tone", recorded=True).run_id, min_kappa=0.1)
    assert (result.passed, "on traces since" in text(result)) == (False, True)


@pytest.mark.parametrize("seen_by", ["watch", "watch elsewhere", "evaluate", "fingerprint"])
def test_no_verdict_from_before_a_change_is_reused(model, seen_by, tmp_path):
    judge, sibling = graded.judge(), graded.judge("Be brief.")
    evaluated(OTHERS), evaluated(OTHERS, sibling)
    reference = evaluated()
    model.reverses = BROKEN
    if seen_by == "evaluate":
        jk.evaluate(judge, LABELS[:10], repeats=1)
    elif seen_by == "fingerprint":
        model.reported["fingerprint"] = "fp_b"
        jk.score(judge, TRAFFIC)
    else:
        shutil.copy(recent_path(), tmp_path / "ours")
        assert jk.watch(judge, reference=reference, limit=10).drifted
        if seen_by == "watch elsewhere":
            shutil.copy(tmp_path / "ours", recent_path())
            mlflow.set_experiment(tmp_path.name)
    for each in (judge, sibling):
        assert jk.gate(each, OTHERS, dry_run=True).reused == 0
        result = jk.gate(each, OTHERS)
        assert (result.status, result.reused) == ("not_trusted", 0)


@pytest.mark.parametrize("repeats", [None, 2])
def test_a_new_model_is_not_taken_for_a_better_prompt(model, endpoint, repeats):
    model.reverses = BROKEN
    evaluated()
    model.reverses, model.reported["model"] = set(), "big-2"
    endpoint.calls.clear()
    result = jk.compare(graded.judge(), graded.judge("Be brief."), LABELS, repeats=repeats)
    assert (result.decision, result.kappa_delta, result.reused) == ("inconclusive", 0, 0)
    assert len(endpoint.calls) == 120


def test_a_gate_that_was_cut_short_before_a_drift_does_not_continue(model):
    judge = graded.judge()
    evaluated()
    model.special = {129: lambda: refusal(401, "Who?")}
    with pytest.raises(jk.JudgeError):
        jk.gate(judge, OTHERS, concurrency=1)
    model.special, model.reverses = {}, BROKEN
    assert jk.watch(judge, limit=10).drifted
    assert jk.gate(judge, OTHERS).kappa == pytest.approx(1 / 15, abs=0.01)


def test_starting_again_stays_within_max_calls(model, endpoint):
    evaluated()
    model.reported["model"] = "big-2"
    endpoint.calls.clear()
    with pytest.raises(jk.BudgetError):
        jk.gate(graded.judge(), LABELS, repeats=3, max_calls=80)
    assert len(endpoint.calls) == 30


def test_a_gate_that_asks_nothing_is_no_new_measurement():
    imported(LABELS)
    jk.register_judge(graded.judge())
    first, again = jk.gate("tone", repeats=3), jk.gate("tone")
    history = jk.history("tone")
    assert [entry.reused for entry in history.evaluations] == [0, again.reused] == [0, 60]
    figure = next(b for b in history.document().blocks if isinstance(b, PointFigure))
    assert (len(figure.points), history.latest.evaluation.run_id) == (1, first.run_id)
    assert jk.watch("tone").reference.run_id == first.run_id
