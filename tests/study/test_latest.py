"""`history` and `score` rest on the same evaluation: the latest that speaks for the judge."""

import shutil
from datetime import datetime

import mlflow
import pandas as pd
import pytest
from mlflow.genai.judges import make_judge

import mlflow_judgekit as jk
from testbed.endpoint import verdict
from tests.support import graded, monitoring
from tests.support.changing import Model, imported, labelled_trace

ANSWERS = [{"inputs": "Hello?", "outputs": "<pass> <right> 0"}]


@pytest.fixture(autouse=True)
def scripted(experiment, endpoint):
    endpoint.script = graded.script


def quoted(**options):
    (measured,) = jk.score("tone", ANSWERS, queue=False, **options).judges.values()
    return measured


def opening():
    return jk.history("tone").document().blocks[0]


def table(cases):
    return pd.DataFrame(
        {"inputs": case.inputs, "outputs": case.outputs, "label": case.labels[0].value}
        for case in cases
    )


def rating(prompt="Rate {{ outputs }}", **settings):
    return make_judge(
        "tone", prompt, model="openai:/scripted", feedback_value_type=float, **settings
    )


def rate(call):
    return 0.9 if "<pass>" in call.user else 0.1


def test_evaluating_a_draft_accepts_no_drift(endpoint):
    labels = graded.examples(right=60)
    jk.evaluate(jk.register_judge(graded.judge()), labels, repeats=2)
    endpoint.script = lambda call: "pass"
    assert jk.watch("tone").drifted
    jk.evaluate(graded.judge("Try harder."), labels, repeats=1)
    assert (opening().tone, "found drift" in opening().text) == ("bad", True)
    assert not quoted().measured


@pytest.mark.parametrize("source", ["stored", "table"])
def test_a_few_labels_less_do_not_make_an_evaluation_a_part(endpoint, source):
    rows = table(graded.examples(right=40))
    jk.register_judge(graded.judge())
    jk.import_labels(rows, "tone")
    first = jk.evaluate("tone", repeats=1)
    endpoint.script = lambda call: "pass"
    if source == "stored":
        gone = [case.trace_id for case in first.table.cases[:20]]
        mlflow.MlflowClient().delete_traces(first.context.traces_in, trace_ids=gone)
    second = jk.evaluate("tone", None if source == "stored" else rows[:38], repeats=1)
    assert (quoted().run_id, quoted().kappa) == (second.run_id, 0)
    assert opening().tone == "bad"


def test_an_easy_part_does_not_speak_for_the_judge():
    labels = graded.examples(right=60, wrong=60)
    jk.register_judge(graded.judge())
    whole = jk.evaluate("tone", labels, repeats=1)
    assert jk.evaluate("tone", labels[:60], repeats=1).kappa == 1
    assert quoted().run_id == whole.run_id
    assert (opening().tone, "evaluated in full" in opening().text) == ("bad", True)


@pytest.mark.parametrize("by", ["tags", "since"])
def test_a_poor_part_counts_against_the_judge(by):
    jk.register_judge(graded.judge())
    imported(graded.examples(right=60))
    jk.evaluate("tone", repeats=1)
    start = datetime.now()
    imported(graded.examples(right=0, wrong=20, start=100), team="new")
    part = jk.load_labels("tone", **{by: {"team": "new"} if by == "tags" else start})
    assert jk.evaluate("tone", part, repeats=1).kappa == -1
    assert (opening().tone, quoted().kappa) == ("bad", -1)


def drifted(endpoint, labels=None):
    jk.evaluate(jk.register_judge(graded.judge()), labels, repeats=2)
    endpoint.script = Model()
    endpoint.script.reverses = {1, 3, 5, 7, 9}
    assert jk.watch("tone").drifted


def is_accepted():
    """All three verbs must tell the same."""
    answers = {"found drift" not in opening().text, quoted().measured}
    (answer,) = answers | {not jk.watch("tone").drifted}
    return answer


def test_a_file_that_lost_rows_still_accepts_a_drift(endpoint):
    rows = table(graded.examples(right=50))
    rows.to_csv("labels.csv", index=False)
    drifted(endpoint, "labels.csv")
    rows[:30].to_csv("labels.csv", index=False)
    jk.evaluate("tone", "labels.csv", repeats=2)
    assert is_accepted()


def test_a_part_accepts_a_drift_only_as_a_named_reference(endpoint):
    imported(graded.examples(right=40))
    imported(graded.examples(right=30, start=100), team="easy")
    drifted(endpoint)
    for _ in range(2):
        part = jk.evaluate("tone", jk.load_labels("tone", tags={"team": "easy"}), repeats=1)
        assert not is_accepted()
        assert opening().command == 'jk.evaluate("tone")'
    part = jk.evaluate("tone", part.labels(), repeats=2)
    assert not jk.watch("tone", reference=part).drifted
    assert is_accepted()


@pytest.mark.parametrize(("count", "accepts"), [(4, False), (20, True)])
def test_recent_labels_accept_a_drift_if_there_are_enough(endpoint, count, accepts):
    imported(graded.examples(right=40))
    drifted(endpoint)
    start = datetime.now()
    imported(graded.examples(right=count, start=100))
    jk.evaluate("tone", jk.load_labels("tone", since=start), repeats=2)
    assert is_accepted() == accepts


def test_old_recorded_verdicts_bring_back_no_drift_that_was_accepted(endpoint):
    for case in graded.examples(right=40):
        monitoring.record(labelled_trace(case), case.labels[0].value, version=1)
    drifted(endpoint)
    jk.evaluate("tone", repeats=2)
    jk.evaluate("tone", recorded=True)
    assert is_accepted()


def test_the_whole_evaluation_of_an_earlier_model_is_not_preferred(endpoint):
    labels = graded.examples(right=40)
    jk.register_judge(graded.judge())
    endpoint.script = lambda call: verdict(graded.script(call), model="big-1")
    jk.evaluate("tone", labels, repeats=1)
    endpoint.script = lambda call: verdict("pass", model="big-2")
    jk.evaluate("tone", labels[:20], repeats=1)
    assert quoted().kappa == 0


def test_an_evaluation_through_a_threshold_speaks_for_its_own_version_alone(endpoint):
    endpoint.script = rate
    labels = graded.examples(right=60)
    jk.register_judge(rating())
    own = jk.evaluate("tone", labels, repeats=1, threshold=0.5)
    jk.evaluate(rating("A draft: {{ outputs }}"), labels, repeats=1, threshold=0.5)
    assert (opening().tone, quoted(scale=[0, 1]).run_id) == ("good", own.run_id)
    jk.register_judge(rating(inference_params={"temperature": 1.5}))
    assert "has not been evaluated yet" in opening().text
    assert not quoted(scale=[0, 1]).measured


def test_an_evaluation_whose_files_are_gone_stops_no_scoring(caplog):
    jk.register_judge(graded.judge())
    sets = graded.examples(right=30), graded.examples(right=20, start=100)
    older, newer = (jk.evaluate("tone", labels, repeats=1) for labels in sets)

    def lose(evaluation):
        shutil.rmtree(mlflow.get_run(evaluation.run_id).info.artifact_uri.removeprefix("file://"))

    lose(older)
    assert quoted().run_id == newer.run_id
    lose(newer)
    assert not quoted().measured
    assert "holds no evaluation.json" in caplog.text
    assert "can no longer be read" in opening().text


def test_labels_behind_much_traffic_are_not_asked_for_again(monkeypatch):
    monkeypatch.setattr("mlflow_judgekit.study.steps._MOST_SEARCHED", 5)
    jk.register_judge(graded.judge())
    monitoring.label(monitoring.traces(2))
    monitoring.traces(5, "later")
    assert quoted().remedy == 'To measure agreement with people, run `jk.evaluate("tone")`.'


def test_a_direction_is_repeated_only_for_the_judges_that_take_it(endpoint):
    endpoint.script = lambda call: False if "rude" in call.system else "pass"
    prompt = "Is {{ outputs }} rude?"
    rude = make_judge("rude", prompt, model="openai:/scripted", feedback_value_type=bool)
    result = jk.score([graded.judge(), rude], ANSWERS, queue=False, passing=False)
    advice = [result[name].judges[name].remedy for name in ("tone", "rude")]
    assert ["passing=False" in each for each in advice] == [False, True]
