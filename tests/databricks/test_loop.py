"""The whole loop in the stand-in workspace, through the real SDK and MLflow client."""

import json
import re

import mlflow
import pandas as pd
import pytest

import mlflow_judgekit as jk
from testbed.workspace import TOKEN, workspace  # noqa: F401
from tests.support import refunds

NAME = "refund_policy"


def prepare(workspace, rows=8, model="databricks:/judge"):
    workspace.endpoint.script = refunds.script
    frame = pd.read_csv(jk.example_path("refund_en.csv"))
    jk.import_labels(frame.groupby("label").head(rows // 2), NAME)
    return jk.register_judge(jk.policy_judge(NAME, rules=["Refund in time."], model=model))


@pytest.mark.parametrize("unity_catalog", [False, True])
def test_an_evaluation_is_stored_and_linked(workspace, monkeypatch, judgekit, unity_catalog):
    experiment = workspace.create_experiment(unity_catalog=unity_catalog)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
    prepare(workspace)
    result = json.loads(judgekit("evaluate", NAME, "--repeats", 2, "--json").stdout)

    root = f"{workspace.url}/ml/experiments/{experiment}"
    assert (result["n"], result["url"]) == (8, f"{root}/runs/{result['run_id']}")
    case = result["disagreements"][0]
    assert case["trace_id"].startswith("trace:/main.judges." if unity_catalog else "tr-")
    assert case["url"].startswith(f"{root}/traces?traceId=")
    linked, _ = workspace.store.search_traces(
        locations=[experiment], filter_string=f"run_id = '{result['run_id']}'"
    )
    names = [sorted(assessment.name for assessment in info.assessments) for info in linked]
    assert names == [[NAME, f"{NAME}_agrees"]] * 8
    assert jk.load_evaluation(result["run_id"]).kappa == result["kappa"]
    # A run that is not an evaluation must not print MLflow's links among the JSON either.
    same = judgekit("compare", result["run_id"], result["run_id"], "--json")
    assert json.loads(same.stdout)["decision"] == "inconclusive"


@pytest.mark.parametrize(
    ("uri", "model", "path"),
    [
        ("databricks://team", "databricks:/judge", "/serving-endpoints/chat/completions"),
        ("databricks", "databricks:/main.models.judge", "/ai-gateway/mlflow/v1/chat/completions"),
    ],
)
def test_a_profile_chooses_the_store_the_links_and_the_endpoint(
    workspace, monkeypatch, tmp_path, uri, model, path
):
    config = tmp_path / "databrickscfg"
    config.write_text(
        f"[DEFAULT]\nhost = {workspace.url}\ntoken = wrong\n"
        f"[team]\nhost = {workspace.url}\ntoken = {TOKEN}\n"
    )
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(config))
    monkeypatch.delenv("DATABRICKS_HOST")
    monkeypatch.delenv("DATABRICKS_TOKEN")
    if uri == "databricks":
        monkeypatch.setenv("DATABRICKS_CONFIG_PROFILE", "team")
    mlflow.set_tracking_uri(uri)
    evaluation = jk.evaluate(prepare(workspace, model=model), repeats=1)
    assert evaluation.url.startswith(f"{workspace.url}/ml/experiments/")
    assert {call.path for call in workspace.endpoint.calls} == {path}


def test_a_refused_second_version_does_not_lose_the_aligned_prompt(workspace, judgekit):
    workspace.versions = "refused"
    prepare(workspace, rows=48)
    refused = judgekit("align", NAME, "--guideline", refunds.GUIDELINE, "--register")
    assert refused.exit_code == 2
    assert refunds.GUIDELINE not in jk.load_judge(NAME).instructions
    remedy = re.search(r"judgekit (judge adopt \w+ --name NEW_NAME)", refused.stderr)[1]
    assert judgekit(*remedy.split()).exit_code == 0
    assert refunds.GUIDELINE in jk.load_judge("NEW_NAME").instructions


def test_without_version_numbers_history_goes_by_digest(workspace):
    workspace.versions = "replaced"
    evaluation = jk.evaluate(prepare(workspace), repeats=1)
    history = jk.history(NAME)
    assert history.evaluations[0].version is None
    assert f"{evaluation.judge.digest[:6]} was last evaluated" in str(history)


def test_a_wrong_token_or_no_experiment_is_one_clear_error(workspace, monkeypatch, judgekit):
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID")
    assert "Set MLFLOW_EXPERIMENT_NAME" in judgekit("history", NAME).stderr
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", workspace.experiment_id)
    monkeypatch.setenv("DATABRICKS_TOKEN", "expired-secret")
    refused = judgekit("history", NAME)
    assert refused.exit_code == 2
    assert "Invalid access token" in refused.stderr
    assert "expired-secret" not in refused.stderr


@pytest.mark.parametrize("unity_catalog", [False, True])
def test_a_routed_row_is_stored_with_its_score(workspace, monkeypatch, unity_catalog):
    experiment = workspace.create_experiment(unity_catalog=unity_catalog)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
    workspace.endpoint.script = lambda call: "fail"
    judge = jk.policy_judge(NAME, rules=["Refund in time."], model="databricks:/judge")
    result = jk.score(judge, [{"inputs": "Refund?", "outputs": "No."}])
    (info,), _ = workspace.store.search_traces(
        locations=[experiment], filter_string=f"run_id = '{result.run_id}'"
    )
    assert result.queued == 1
    assert [(a.name, a.value) for a in info.assessments] == [(f"{NAME}_score", "fail")]
