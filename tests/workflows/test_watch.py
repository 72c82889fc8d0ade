import json
import shlex

import mlflow
import pytest
from mlflow.genai import make_judge, scorer

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.step import in_terminal
from mlflow_judgekit.labels.queues import add_to_queue
from mlflow_judgekit.report.document import PointFigure
from testbed.endpoint import completion, refusal
from tests.support import graded
from tests.support.changing import Model, imported, labelled_trace, text
from tests.support.labelling import app_trace, feedback


@pytest.fixture(autouse=True)
def model(experiment, endpoint):
    endpoint.script = Model()
    return endpoint.script


def evaluated(labels=None, repeats=3):
    jk.register_judge(graded.judge())
    return jk.evaluate("tone", labels or graded.examples(right=40), repeats=repeats)


def next_command(result):
    with in_terminal():
        return shlex.split(result.document().blocks[0].command)[1:]


def test_a_steady_judge_takes_one_fresh_call_a_trace_and_a_new_fingerprint_is_no_drift(
    judgekit, endpoint, model
):
    reference = evaluated()
    model.reported = {"model": "big-2", "fingerprint": "fp_b"}
    for _ in range(2):
        endpoint.calls.clear()
        done = judgekit("watch", "tone", "--json")
        assert (done.exit_code, len(endpoint.calls)) == (0, 40)
    found = json.loads(done.stdout)
    assert (found["drifted"], found["model_changed"], found["changed"]) == (False, True, [])
    assert found["reference"]["run_id"] == reference.run_id
    assert found["traffic_check"]["status"] == "not_checked"
    assert "big-2, not big-1. The model's fingerprint is now fp_b" in text(jk.watch("tone"))
    assert text(jk.history("tone")).count("big-1.") == 1
    jk.evaluate("tone", graded.examples(right=2), repeats=1)
    assert [entry.model_changed for entry in jk.history("tone").evaluations] == [False, True]
    assert "the provider reported big-2, fp_b." in text(jk.history("tone"))


def test_drift_is_shown_logged_marked_and_accepted_only_by_evaluate(judgekit, model):
    imported(graded.examples(right=40))
    evaluated("tone")
    assert not jk.watch("tone").drifted
    model.reverses = {1, 3, 5, 7}
    result = jk.watch("tone")
    check = result.judge_check
    assert (result.drifted, check.kappa_before, check.kappa_after) == (True, 1, pytest.approx(0.8))
    assert [case.id for case in result.changed] == ["c1", "c3", "c5", "c7"]
    first = result.changed[0]
    assert (first.votes_before, first.votes_after) == (("fail",) * 3, ("pass",) * 5)
    assert first.reason_after == "On second thoughts."
    assert mlflow.get_run(result.run_id).data.metrics["drifted"] == 1
    assert "c7" in mlflow.artifacts.load_text(f"runs:/{result.run_id}/changed.csv")

    jk.gate("tone", repeats=1)
    assert "found drift" in jk.history("tone").document().blocks[0].text
    assert judgekit("watch", "tone").exit_code == 1
    figure = next(b for b in jk.history("tone").document().blocks if isinstance(b, PointFigure))
    assert (figure.marks, figure.points[1].y) == ([("judge drifted", 1)], check.kappa_after)
    assert judgekit(*next_command(result)).exit_code == 0
    assert judgekit("watch", "tone").exit_code == 0


@pytest.mark.parametrize("how", ["tag", "list"])
def test_looking_into_a_part_of_the_labels_accepts_no_drift(model, how):
    imported(graded.examples(right=10, start=100), team="easy")
    imported(graded.examples(right=40))
    reference = evaluated("tone")
    model.reverses = {1, 3, 5, 7, 9}
    assert jk.watch("tone").drifted
    easy = jk.load_labels("tone", tags={"team": "easy"})
    part = list(easy) if how == "list" else easy
    assert jk.evaluate("tone", part, repeats=1).kappa == 1
    assert "found drift" in jk.history("tone").document().blocks[0].text
    again = jk.watch("tone")
    assert (again.drifted, again.reference.run_id) == (True, reference.run_id)
    assert "covered only a part of the labels" in text(again)
    accepting = jk.evaluate("tone", repeats=2)
    assert jk.watch("tone").reference.run_id == accepting.run_id


def test_a_first_watch_prefers_all_the_labels_to_a_newer_part():
    labels = graded.examples(right=40)
    whole = evaluated(labels)
    jk.evaluate("tone", labels[:5], repeats=1)
    assert jk.watch("tone").reference.run_id == whole.run_id


def test_a_report_of_drift_offers_no_evaluation_from_before_it(model):
    labels = graded.examples(right=40)
    evaluated(labels)
    jk.watch("tone")
    jk.evaluate("tone", labels, repeats=1)
    model.reverses = {1, 3, 5, 7}
    assert "reference=" not in text(jk.watch("tone"))


def test_slow_drift_adds_up_although_the_judge_is_evaluated_every_week(judgekit, model):
    labels = graded.examples(right=40)
    first = evaluated(labels)
    jk.watch("tone")
    model.reverses = {0}
    jk.evaluate("tone", labels, repeats=3)
    assert jk.watch("tone").judge_check.status == "harmless"
    model.reverses = {0, 1}
    latest = jk.evaluate("tone", labels, repeats=3)
    result = jk.watch("tone")
    assert (result.drifted, result.reference.run_id) == (True, first.run_id)
    assert result.reference.newer_run_id == latest.run_id
    assert judgekit("watch", "tone", "--reference", latest.run_id).exit_code == 0
    assert jk.watch("tone").reference.run_id == latest.run_id


def test_an_improvement_is_no_drift_but_as_many_new_mistakes_as_fixes_are(model):
    evaluated(graded.examples(right=36, wrong=4))
    model.reverses = {36, 37, 38}
    result = jk.watch("tone")
    assert (result.drifted, result.judge_check.status) == (False, "improved")
    model.reverses |= {0, 1, 2}
    assert jk.watch("tone").drifted


def test_a_noisy_judge_is_tested_against_its_noise(model):
    model.noise = 0.1
    evaluated(repeats=5)
    # A test of one noisy judge could fail by chance, so the chance is held to a ten-thousandth.
    assert jk.watch("tone", concurrency=1).judge_check.p_value > 1e-4
    model.reverses = set(range(12))
    assert jk.watch("tone").drifted


def test_a_reference_with_one_run_still_shows_a_change_and_asks_for_more(model):
    evaluated(repeats=1)
    steady = jk.watch("tone")
    assert steady.calls == 40
    assert "easily missed" in text(steady)
    model.reverses = {0, 1, 2, 3}
    assert jk.watch("tone").drifted


def test_edited_labels_are_no_drift_and_say_whether_a_change_harms(model):
    cases = graded.examples(right=40)
    imported(cases)
    evaluated("tone")
    turned = [Case(c.id, outputs=c.outputs, labels=(Label("fail"),)) for c in cases[:8:2]]
    imported(turned)
    check = jk.watch("tone").judge_check
    assert (check.status, check.relabelled) == ("unchanged", 4)
    assert (check.kappa_before, check.kappa_after) == pytest.approx((0.8, 0.8))
    model.reverses = {0, 2, 4, 6}
    assert jk.watch("tone").judge_check.status == "improved"


def test_a_new_version_and_another_judges_run_are_no_reference(judgekit, endpoint):
    first = evaluated(graded.examples(right=4))
    jk.register_judge(graded.judge("Be brief."))
    endpoint.calls.clear()
    done = judgekit("watch", "tone")
    assert (done.exit_code, "`judgekit evaluate tone`" in done.stderr) == (2, True)
    with pytest.raises(jk.InputError, match="no evaluation that called tone v2"):
        jk.watch("tone", reference=first)
    assert not endpoint.calls
    watched = jk.watch("tone@1")
    with pytest.raises(jk.InputError, match="no evaluation that called tone v1"):
        jk.watch("tone@1", reference=watched.run_id)


def test_recorded_verdicts_are_no_reference():
    jk.register_judge(graded.judge())
    for case in graded.examples(right=2):
        feedback(labelled_trace(case), "pass", by="openai:/scripted", kind="LLM_JUDGE")
    jk.evaluate("tone", recorded=True)
    with pytest.raises(jk.InputError, match="with model calls"):
        jk.watch("tone")


def test_unreadable_replies_are_drift_and_failed_calls_are_an_error(judgekit, model):
    evaluated()
    model.special = dict.fromkeys(range(34, 40), lambda: completion("<think>Hm.</think> Fine."))
    result = jk.watch("tone")
    assert (result.drifted, result.changed[0].votes_after) == (True, (None,) * 5)
    assert result.missing_verdicts[0].code == "thinking"
    model.special = dict.fromkeys(range(37, 40), lambda: refusal(400, "Not today."))
    few = jk.watch("tone")
    assert (few.drifted, few.judge_check.n) == (False, 37)
    for failing in (range(28, 40), range(40)):
        model.special = dict.fromkeys(failing, lambda: refusal(400, "Not today."))
        with pytest.raises(jk.JudgeError, match="Not today"):
            jk.watch("tone", reference=result.reference.run_id)
    assert len(jk.history("tone").watches) == 2


def test_worse_agreement_on_recent_labels_is_the_traffics_drift(judgekit):
    imported(graded.examples(right=40))
    evaluated("tone")
    imported(graded.examples(right=14, wrong=10, start=100))
    result = jk.watch("tone")
    check = result.traffic_check
    assert (result.drifted, result.judge_check.status, check.status) == (
        True,
        "unchanged",
        "drifted",
    )
    assert (check.n, check.kappa_before, len(check.disagreements)) == (24, 1, 10)
    assert (result.calls, check.kappa_after) == (40 + 2 * 24, pytest.approx(1 / 6))
    assert "traffic drifted" in text(jk.history("tone"))
    assert judgekit("watch", "tone", "--until", "2001-01-01").exit_code == 0
    assert judgekit("watch", "tone", "--since", "soon").exit_code == 2
    judgekit(*next_command(result))
    assert not jk.watch("tone").drifted


def test_a_changed_judge_does_not_blame_the_traffic(model):
    evaluated()
    model.reverses = {*range(14), *range(100, 114)}
    result = jk.watch("tone", graded.examples(right=40, start=100))
    assert (result.judge_check.status, result.traffic_check.status) == ("drifted", "unchanged")


@pytest.mark.parametrize("narrow", [("--tag", "lang=ja"), ("--filter", "tags.lang = 'ja'")])
def test_a_slice_that_was_always_hard_is_compared_with_itself(judgekit, narrow):
    imported(graded.examples(right=30), lang="en")
    imported(graded.examples(right=6, wrong=6, start=50), lang="ja")
    evaluated("tone", repeats=1)
    imported(graded.examples(right=10, wrong=10, start=100), lang="ja")
    check = json.loads(judgekit("watch", "tone", *narrow, "--json").stdout)["traffic_check"]
    assert (check["status"], check["n_before"], check["n"]) == ("unchanged", 12, 20)


def test_picked_labels_and_copies_raise_no_alarm_and_cost_nothing():
    evaluated()
    picked = graded.examples(right=0, wrong=20, start=100, picked="disagree")
    wrong = graded.examples(right=0, wrong=1, start=200)[0]
    copies = [Case(f"copy{n}", "Hello?", wrong.outputs, labels=wrong.labels) for n in range(20)]
    result = jk.watch("tone", [*picked, *copies, *graded.examples(right=40)])
    assert (result.drifted, result.traffic_check.status, result.calls) == (False, "not_checked", 40)
    assert [skip.count for skip in result.left_out] == [20]


def test_an_aligned_judge_is_held_to_its_held_out_figure():
    labels = graded.examples(right=10, wrong=10)
    aligned = graded.aligned(labels)
    reference = jk.evaluate(aligned, labels, repeats=2)
    result = jk.watch(aligned, labels + graded.examples(right=12, start=100))
    assert (result.drifted, result.judge_check.is_typical) == (False, False)
    check = result.traffic_check
    assert (check.basis, check.kappa_before) == ("cross_fitted", reference.held_out.kappa)


def test_only_traces_newer_than_the_reference_are_recent_unless_it_was_imported(judgekit):
    for case in graded.examples(right=2, start=100):
        labelled_trace(case)
    imported(graded.examples(right=4))
    evaluated(jk.load_labels("tone")[2:])
    assert jk.watch("tone").traffic_check.n == 2

    labelled_trace(graded.examples(right=1, start=200)[0])
    later = jk.evaluate("tone", jk.load_labels("tone")[-1:], repeats=1)
    result = jk.watch("tone", reference=later)
    assert (result.traffic_check.n, result.left_out[0].count) == (0, 6)
    done = judgekit("watch", "tone", "--since", "7d", "--json")
    assert json.loads(done.stdout)["traffic_check"]["n"] == 6


def test_the_advised_review_draws_only_traces_whose_labels_will_count(judgekit):
    old = [app_trace(f"<pass> <right> {number}") for number in range(100, 103)]
    for case in graded.examples(right=4):
        labelled_trace(case)
    evaluated("tone")
    assert not jk.watch("tone").document().blocks[0].command
    new = app_trace("<pass> <right> 200")
    drawn = json.loads(judgekit(*next_command(jk.watch("tone")), "--json").stdout)["items"]
    assert {item["trace_id"] for item in drawn} & {*old, new} == {new}


def test_top_up_keeps_a_random_sample_waiting_and_a_dry_run_does_nothing(endpoint):
    evaluated(graded.examples(right=4))
    traces = [app_trace(f"<pass> <right> {number}") for number in range(100, 107)]
    add_to_queue("tone", traces[:1], picked="flips", queue="hard ones")
    endpoint.calls.clear()
    plan = jk.watch("tone", top_up=3, dry_run=True)
    assert (plan.calls, plan.calls_high, endpoint.calls) == (4, 20, [])
    assert not jk.history("tone").watches

    assert [jk.watch("tone", top_up=3).queue.added for _ in range(2)] == [3, 0]
    drawn = [t for t in traces if "random" in mlflow.get_trace(t).info.tags.values()]
    feedback(drawn[0], "pass")
    result = jk.watch("tone", top_up=3)
    assert (result.queue.added, result.queue.waiting, result.traffic_check.n) == (1, 3, 1)


def test_limit_asks_about_the_same_traces_every_time(endpoint):
    evaluated(repeats=1)
    asked = []
    for _ in range(2):
        endpoint.calls.clear()
        jk.watch("tone", limit=10)
        asked.append(sorted(call.user for call in endpoint.calls))
    assert (asked[0], len(asked[0])) == (asked[1], 10)


@pytest.mark.parametrize(
    ("kind", "answers", "options"),
    [
        (bool, (False, True), {"passing": False}),
        (float, (0.9, 0.1), {"threshold": "auto"}),
        (str, ("gold", "tin"), {"order": ["tin", "bronze", "gold"]}),
    ],
)
def test_the_judge_is_read_as_in_the_reference_with_no_option(
    judgekit, endpoint, model, kind, answers, options
):
    def script(call):
        said = json.loads(json.loads(model(call).body)["choices"][0]["message"]["content"])
        return answers[said["result"] == "fail"]

    endpoint.script = script
    judge = make_judge("tone", "Rate {{ outputs }}.", "openai:/scripted", feedback_value_type=kind)
    jk.register_judge(judge)
    cases = graded.examples(right=12)
    if "order" in options:
        cases = [
            Case(c.id, outputs=c.outputs, labels=(Label(answers[n % 2]),))
            for n, c in enumerate(cases)
        ]
    imported(cases)
    jk.evaluate("tone", repeats=2, **options)
    steady = jk.watch("tone").judge_check
    assert (steady.status, steady.kappa_after) == ("unchanged", 1)
    model.reverses = {0, 1, 2}
    result = jk.watch("tone")
    assert result.drifted
    assert judgekit(*next_command(result)).exit_code == 0
    assert not jk.watch("tone").drifted


def test_conversations_are_watched_but_cannot_be_queued(model):
    judge = jk.policy_judge("tone", ["Be kind."], model="openai:/m", fields=["conversation"])
    hello = {"role": "user", "content": "返金して"}
    rows = [
        {
            "messages": [hello, {"role": "assistant", "content": c.outputs}],
            "label": c.labels[0].value,
        }
        for c in graded.examples(right=24)
    ]
    jk.evaluate(judge, rows[:12], repeats=2)
    with pytest.raises(jk.InputError, match="sessions=True"):
        jk.watch(judge, top_up=5)
    model.reverses = {0, 1, 2}
    result = jk.watch(judge, rows)
    assert (result.drifted, result.traffic_check.n) == (True, 12)
    assert "返金して" in result.to_markdown()


def test_a_deleted_trace_or_reference_is_no_drift(experiment):
    @scorer
    def tone(trace):
        return "pass" if "<pass>" in trace.data.spans[0].outputs else "fail"

    traces = [labelled_trace(case) for case in graded.examples(right=4)]
    first, second = (jk.evaluate(tone, repeats=1) for _ in range(2))
    mlflow.MlflowClient().delete_traces(experiment, trace_ids=traces[:2])
    result = jk.watch(tone)
    assert (result.drifted, result.judge_check.n) == (False, 2)
    assert (result.reference.run_id, result.missing_verdicts[0].count) == (second.run_id, 2)
    mlflow.delete_run(second.run_id)
    assert jk.watch(tone).reference.run_id == first.run_id


def test_a_reference_with_every_verdict_off_the_scale_cannot_show_no_drift(endpoint):
    endpoint.script = lambda call: "maybe"
    evaluated(repeats=2)
    endpoint.calls.clear()
    with pytest.raises(jk.InputError, match="holds no verdict"):
        jk.watch("tone")
    assert not endpoint.calls
