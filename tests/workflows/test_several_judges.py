"""Several judges in one go, and one judge that gives several scores."""

import json
import re
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from mlflow.entities import Feedback
from mlflow.genai import label_schemas, make_judge, scorer

import mlflow_judgekit as jk
from mlflow_judgekit.tracking.runs import find_runs
from testbed.endpoint import refusal, verdict
from tests.support import graded

MODEL = "openai:/scripted"
CRITERIA = ["accuracy", "clarity"]


def policy(name):
    return jk.policy_judge(name, rules=[f"Mind the {name}."], model=MODEL)


def two_kinds(n=24):
    """Both judges say what the reply asks for. People agree on tone, and never on policy."""
    said = ["pass", "fail", "fail"] * (n // 3)
    return pd.DataFrame(
        {"inputs": "Q", "outputs": f"<{word}> {i}", "tone": word, "policy": graded.OTHER[word]}
        for i, word in enumerate(said)
    )


def scored(n=10):
    """The judge gives both scores as `i % 5 + 1`. People agree on accuracy, and reverse clarity."""
    return [
        {"inputs": "Q", "outputs": f"{i} <{score}>", "accuracy": score, "clarity": 6 - score}
        for i in range(n)
        for score in [i % 5 + 1]
    ]


def score_in(text):
    return int(re.search(r"<(\d)>", text)[1])


def one_call(**more):
    return jk.rubric_judge("faq", CRITERIA, model=MODEL, reference=False, one_call=True, **more)


def both_scores(call):
    reasons = "accuracy: Wrong date.\nSuggestion: Say 30 days.\n**Clarity**: Easy to read."
    return verdict([score_in(call.user)] * 2, reasons)


def kappas(result):
    return {row.name: round(row.kappa, 6) for row in result.judges}


def test_each_judge_is_graded_on_its_own_column(experiment, endpoint):
    endpoint.script = graded.script
    result = jk.evaluate([policy("tone"), policy("policy")], two_kinds(), repeats=2)
    assert kappas(result) == {"tone": 1, "policy": -0.8}
    assert [row.status for row in result.judges] == ["trusted", "not_trusted"]
    assert len(endpoint.calls) == result.usage.verdicts == 96
    assert result["tone"] is result[0]
    assert not result["tone"].slices
    assert {run.info.run_id for run in find_runs("evaluation")} == {e.run_id for e in result}
    assert "1 of 2" in str(result)
    assert list(result.to_frame().name) == ["tone", "policy"]


def test_one_budget_covers_all_and_missing_labels_are_refused_first(experiment, endpoint):
    judges = [policy("tone"), policy("policy")]
    with pytest.raises(jk.BudgetError):
        jk.evaluate(judges, two_kinds(), repeats=1, max_calls=47)
    with pytest.raises(jk.InputError, match="'policy' needs labels of its own"):
        jk.evaluate(judges, two_kinds().rename(columns={"policy": "label"}))
    with pytest.raises(jk.InputError, match="'faq_accuracy' needs labels of its own"):
        jk.evaluate(one_call(), jk.read_labels(scored(), label="clarity"))
    assert not endpoint.calls
    assert not find_runs("evaluation")


def test_the_commands_take_several_judges(experiment, endpoint, judgekit):
    endpoint.script = graded.script
    for name in ("tone", "policy"):
        jk.register_judge(policy(name))
        jk.import_labels(two_kinds(6)[["inputs", "outputs", name]], name)
    assert "12 calls" in judgekit("evaluate", "tone", "policy", "--repeats=1", "--dry-run").stdout
    shown = json.loads(judgekit("evaluate", "tone", "policy", "--repeats=1", "--json").stdout)
    assert [row["agreement"] for row in shown["judges"]] == [1, 0]
    two_kinds(6).to_csv("answers.csv", index=False)
    shown = judgekit("score", "tone", "policy", "answers.csv", "--no-queue", "--json").stdout
    assert list(json.loads(shown)["scores"]) == ["tone", "policy"]


def test_a_rubric_is_graded_criterion_by_criterion(experiment, endpoint):
    endpoint.script = lambda call: score_in(call.user)
    rubric = jk.rubric_judge("faq", CRITERIA, model=MODEL, reference=False)
    assert kappas(jk.evaluate(rubric, scored(), repeats=1)) == {"accuracy": 1, "clarity": -1}
    assert len(endpoint.calls) == 20


def test_score_passes_only_what_every_judge_passes(experiment, endpoint):
    endpoint.script = lambda call: both_scores(call) if "Criterion" in call.system else "pass"
    judges = [one_call(), policy("tone")]
    with pytest.raises(jk.BudgetError):
        jk.score(judges, scored(), max_calls=19)
    with pytest.raises(jk.InputError, match="not understood"):
        jk.score(judges, scored(), rules="speed <= 1")
    result = jk.score(judges, scored(), rules="accuracy <= 1", queue=False)
    assert (result.passed, result["faq"].passed, result["tone"].passed) == (8, 8, 10)
    assert len(endpoint.calls) == result.usage.verdicts == len(result.to_frame()) == 20
    assert "8 of 10" in str(result)


def test_one_call_serves_every_criterion_and_is_counted_once(experiment, endpoint):
    endpoint.script = both_scores
    rows = scored()
    rows[0]["clarity"] = rows[4]["clarity"] = None
    result = jk.evaluate(one_call(), rows, repeats=3, max_calls=30)
    assert kappas(result) == {"accuracy": 1, "clarity": -1}
    assert [each.n for each in result] == [10, 8]
    assert (len(endpoint.calls), result.usage.input_tokens) == (30, 3000)
    schema = endpoint.calls[0].body["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["result"]["items"] == {"type": "integer"}
    assert not re.search(r"anyOf|\$ref|\$defs", json.dumps(schema))


def test_a_failed_or_short_reply_is_no_verdict_and_is_not_asked_again(experiment, endpoint):
    replies = {1: lambda: [5], 2: lambda: refusal(400, "Filtered."), 3: lambda: [3, 9]}
    endpoint.script = lambda call: replies.get(score_in(call.user), lambda: [4, 2])()
    result = jk.evaluate(one_call(), scored(), repeats=1)
    assert [row.error_rate for row in result.judges] == pytest.approx([0.4, 0.6])
    assert len(endpoint.calls) == 10


def test_each_criterion_gets_its_own_reason_and_the_usage_is_not_doubled(experiment, endpoint):
    endpoint.script = both_scores
    result = jk.score(one_call(), scored(5), queue=False)
    answer = result.answers[1]
    assert (answer.scores, answer.total) == ({"accuracy": 2, "clarity": 2}, 4)
    assert answer.reasons == {"accuracy": "Wrong date.", "clarity": "Easy to read."}
    assert answer.suggestions == {"accuracy": "Say 30 days.", "clarity": ""}
    assert (len(endpoint.calls), result.usage.input_tokens) == (5, 500)
    newer = [row | {"inputs": f"Q{i}"} for i, row in enumerate(scored(5))]
    assert jk.regress(one_call(), newer, newer).usage.input_tokens == 500


def test_it_registers_as_one_judge_that_mlflow_runs_and_we_load_back(
    experiment, endpoint, judgekit
):
    endpoint.script = both_scores
    settings = {"name": "faq", "model": MODEL, "criteria": CRITERIA, "reference": False}
    Path("faq.yaml").write_text(json.dumps(settings | {"one_call": True}))
    assert judgekit("judge", "create", "faq.yaml").exit_code == 0
    (stored,) = mlflow.genai.list_scorers()
    assert stored(inputs="Q", outputs="<4>").value == [4, 4]
    assert list(jk.load_rubric("faq")) == CRITERIA
    assert jk.load_rubric("faq")["clarity"](inputs="Q", outputs="<4>").value == 4
    gate = jk.gate("faq_accuracy", jk.read_labels(scored(), label="accuracy"), repeats=1)
    assert (gate.measure, gate.kappa) == ("kappa_weighted", 1)
    measured = jk.score(one_call(), scored(), queue=False).judges
    assert [each.measured for each in measured.values()] == [True, False]


@pytest.mark.parametrize("name", ["faq", "faq_accuracy"])
def test_reviewers_are_asked_for_each_criterion_on_its_own_scale(experiment, name):
    one_call().register()
    jk.import_labels([{"inputs": "Q", "outputs": "A", "label": None}], "faq_accuracy")
    jk.review(name)
    question = label_schemas.get_label_schema("faq_accuracy", experiment_id=experiment).input
    assert "5" in repr(question)
    assert "PassFail" not in repr(question)


def test_models_are_compared_on_one_criterion_which_cannot_be_aligned(experiment, endpoint):
    endpoint.script = lambda call: both_scores(call) if call.body["model"] != "poor" else [3, 3]
    labels = jk.read_labels(scored(30), label="accuracy")
    criterion = one_call()["accuracy"]
    assert (
        jk.compare(criterion, labels=labels, models=["openai:/poor"], repeats=1).decision == "worse"
    )
    with pytest.raises(jk.InputError, match="shares one call"):
        jk.align(criterion, labels)


@scorer
def feedbacks(outputs):
    return [Feedback(name=name, value=score_in(outputs), rationale=name) for name in CRITERIA]


def by_name():
    return make_judge("q", "Rate {{ outputs }}.", model=MODEL, feedback_value_type=dict[str, int])


@pytest.mark.parametrize("build", [by_name, lambda: feedbacks])
def test_a_users_own_judge_is_split_by_its_criteria(experiment, endpoint, build):
    endpoint.script = lambda call: dict.fromkeys(["Clarity", "accuracy"], score_in(call.user))
    result = jk.evaluate(build(), scored(), criteria=CRITERIA, repeats=1)
    assert kappas(result) == {"accuracy": 1, "clarity": -1}
    scores = jk.score(build(), scored(), criteria=CRITERIA, scale=(1, 5), queue=False)
    assert scores.means == {"accuracy": 3, "clarity": 3}


@pytest.mark.parametrize("verb", [jk.evaluate, jk.score, jk.gate, jk.probe, jk.align])
def test_without_its_criteria_it_is_refused_before_any_call(experiment, endpoint, verb):
    with pytest.raises(jk.InputError, match="several scores"):
        verb(by_name(), graded.examples(4))
    assert not endpoint.calls
