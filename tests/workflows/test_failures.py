"""What each verb tells the user when calls give no verdict, or a whole judge cannot run."""

import json
from pathlib import Path

import mlflow
import pandas as pd
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.core.missing import NAMES, REMEDIES
from testbed.endpoint import completion, refusal
from tests.support import graded
from tests.support.graded import examples, judge

pytestmark = pytest.mark.usefixtures("experiment")
ROWS = [
    {"inputs": f"Question {number}?", "outputs": case.outputs, "label": case.labels[0].value}
    for number, case in enumerate(examples(20, silent=2, hard=2))
]
UNLABELLED = pd.DataFrame(ROWS).drop(columns="label")


@pytest.fixture
def faulty(endpoint):
    """Hard cases are cut off, and the silent ones get a verdict that is off the scale."""
    endpoint.script = lambda call: (
        completion('{"result": "pa', "length") if "<hard>" in call.user else graded.script(call)
    )


def other_judge():
    return jk.policy_judge("speed", ["Be quick."], model="openai:/scripted")


def review_flips():
    for row in ROWS:
        with mlflow.start_span() as span:
            span.set_inputs(row["inputs"])
            span.set_outputs(row["outputs"])
    mlflow.flush_trace_async_logging()
    return jk.review("tone", pick="flips", judges=[judge()], repeats=2)


@pytest.mark.parametrize(
    "verb",
    [
        lambda: jk.gate(judge(), ROWS, repeats=1),
        lambda: jk.compare(judge(), judge("More."), ROWS, repeats=1),
        lambda: jk.compare([judge(), judge("More."), judge("Most.")], labels=ROWS, repeats=1),
        lambda: jk.probe(judge(), ROWS, only=["padding"], repeats=2),
        lambda: jk.estimate(judge(), UNLABELLED, labels=examples(30, start=100)),
        lambda: jk.score(judge(), UNLABELLED),
        lambda: jk.regress(judge(), UNLABELLED, UNLABELLED),
        lambda: jk.cascade(judge(), judge("More."), ROWS, max_loss=0.5).figures,
        lambda: jk.evaluate([judge(), other_judge()], ROWS, repeats=1),
        lambda: jk.score([judge(), other_judge()], UNLABELLED, queue=False),
        review_flips,
    ],
)
@pytest.mark.usefixtures("faulty")
def test_every_report_gives_the_causes_and_their_remedies(verb):
    result = verb()
    assert {row["code"] for row in result.to_dict()["missing_verdicts"]} == {"cut_off", "off_scale"}
    page = result.to_html()
    assert page.count('"2">Missing verdicts') == 1
    assert NAMES["cut_off"] in page
    assert REMEDIES["cut_off"] in page


@pytest.mark.usefixtures("faulty")
def test_an_evaluation_counts_each_missing_call_once_and_stores_the_cause():
    result = jk.evaluate(judge(), examples(20, silent=1, hard=2), repeats=3)
    found = [(row.code, row.count, row.example_id, row.example) for row in result.missing_verdicts]
    assert found == [("cut_off", 6, "c21", '{"result": "pa'), ("off_scale", 3, "c20", "'no idea'")]
    assert result.error_rate == pytest.approx(9 / 69)
    assert jk.load_evaluation(result.run_id).missing_verdicts == result.missing_verdicts
    assert "Missing verdicts" in result.to_markdown()
    assert "Missing verdicts" not in jk.evaluate(judge(), examples(4), repeats=1).to_markdown()


@pytest.fixture
def one_gone(endpoint):
    endpoint.script = lambda call: (
        refusal(404, "No such model.") if call.body["model"] == "gone" else graded.script(call)
    )
    Path("tone.yaml").write_text("name: tone\nmodel: openai:/gone\nrules: [Be kind.]")
    pd.DataFrame(ROWS[:8]).to_csv("labels.csv", index=False)


def statuses():
    runs = mlflow.search_runs(order_by=["start_time"], output_format="list")
    return [run.info.status for run in runs]


@pytest.mark.usefixtures("one_gone")
def test_the_other_models_are_compared_and_the_command_fails(endpoint, judgekit):
    models = [f"--model=openai:/{name}" for name in ("gone", "a", "b")]
    command = ["compare", "tone.yaml", *models, "--labels=labels.csv", "--repeats=1", "--json"]
    done = judgekit(*command)
    result = json.loads(done.stdout)
    assert done.exit_code == 3
    assert [row["label"] for row in result["judges"]] == ["openai:/a", "openai:/b"]
    (failed,) = result["failed"]
    assert (failed["label"], "No such model" in failed["error"]) == ("openai:/gone", True)
    assert "decision" not in result
    assert statuses() == ["FAILED", "FINISHED", "FINISHED", "FINISHED"]

    endpoint.script = graded.script
    endpoint.calls.clear()
    assert judgekit(*command).exit_code == 0
    assert {call.body["model"] for call in endpoint.calls} == {"gone"}
    assert len(endpoint.calls) == 8


@pytest.mark.usefixtures("one_gone")
def test_a_model_that_cannot_be_reached_is_named_first_in_the_report():
    models = ["openai:/a", "databricks:/down", "openai:/b"]
    result = jk.compare("tone.yaml", labels="labels.csv", models=models, repeats=1)
    headline, error, *_ = result.document().blocks
    assert (headline.tone, "databricks:/down" in headline.text) == ("bad", True)
    assert "cannot be reached" in error.text


@pytest.mark.usefixtures("one_gone")
def test_with_one_judge_left_there_is_no_comparison(endpoint, judgekit):
    with pytest.raises(jk.JudgeError, match="cannot be reached"):
        jk.compare("tone.yaml", labels="labels.csv", models=["openai:/a", "databricks:/down"])
    assert not endpoint.calls
    with pytest.raises(jk.JudgeError, match=r"(?s)No such model.*Its run id is"):
        jk.compare("tone.yaml", labels="labels.csv", models=["openai:/a"], repeats=1)
    assert statuses() == ["FAILED", "FINISHED"]
    assert judgekit("gate", "tone.yaml", "--labels=labels.csv").exit_code == 3
