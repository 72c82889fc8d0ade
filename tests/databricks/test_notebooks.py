"""The notebooks, from top to bottom."""

import ast

import mlflow
import pandas as pd
import pytest

import mlflow_judgekit as jk
from testbed.workspace import USER, workspace  # noqa: F401
from tests.support import refunds
from tests.support.labelling import app_trace
from tests.support.notebook import NOTEBOOKS, cells, magic, run_notebook

FIRST, ALIGN, GATE = "01_first_judge{}.py", "02_align_and_compare{}.py", "03_gate.py"
WATCH = "05_watch.py"


@pytest.mark.parametrize(("suffix", "name"), [("", "refund_policy"), ("_ja", "refund_policy_ja")])
def test_the_notebooks_run_in_order(experiment, endpoint, suffix, name):
    endpoint.script = refunds.script
    place = {"experiment": mlflow.get_experiment(experiment).name}
    first = run_notebook(FIRST.format(suffix), place | {"model": "openai:/scripted"})
    evaluation = first.variables["evaluation"]
    assert (evaluation.n, len(endpoint.calls)) == (110, 550)
    assert evaluation.kappa < 0.7
    assert any(shown is evaluation for shown in first.shown)
    with pytest.raises(AssertionError, match=f"{name} v1"):
        run_notebook(GATE, place | {"judge": name, "min_kappa": 0.8})

    second = run_notebook(ALIGN.format(suffix), place | {"register": "yes"})
    assert second.variables["comparison"].decision == "better"
    assert refunds.GUIDELINE in jk.load_judge(f"{name}@2").instructions
    passed = run_notebook(GATE, place | {"judge": name, "min_kappa": 0.8})
    assert passed.exit_value.startswith(f"{name} v2: trusted")


def test_the_defaults_suit_a_workspace_and_deploy_no_aligned_judge(workspace):
    workspace.endpoint.script = refunds.script
    pd.read_csv(jk.example_path("refund_en.csv")).head(12).to_csv("few.csv", index=False)
    first = run_notebook(FIRST.format(""), {"labels": "few.csv"})
    run_notebook(ALIGN.format(""))
    run = mlflow.get_run(first.variables["evaluation"].run_id)
    assert mlflow.get_experiment(run.info.experiment_id).name == f"/Users/{USER}/judgekit"
    assert len(jk.judge_versions("refund_policy")) == 1
    assert (NOTEBOOKS / first.installs[0][-1].partition("[")[0] / "pyproject.toml").exists()


def test_the_watch_fills_a_workspaces_queue_and_fails_the_job_on_drift(workspace):
    workspace.endpoint.script = refunds.script
    pd.read_csv(jk.example_path("refund_en.csv")).head(12).to_csv("few.csv", index=False)
    run_notebook(FIRST.format(""), {"labels": "few.csv"})
    app_trace()
    steady = run_notebook(WATCH, {"top_up": 5})
    assert steady.exit_value.startswith("No drift found.")
    assert steady.variables["watch"].queue.added == 1
    workspace.endpoint.script = lambda call: "fail"
    with pytest.raises(AssertionError, match="has drifted"):
        run_notebook(WATCH)


def code(name):
    return ast.parse("\n".join(cell for cell in cells(name) if magic(cell) is None))


@pytest.mark.parametrize("name", [FIRST, ALIGN, GATE, WATCH])
def test_notebooks_hold_no_logic_and_a_translation_differs_only_in_its_text(name):
    def shape(tree):
        return [(type(n), getattr(n, "id", ""), getattr(n, "attr", "")) for n in ast.walk(tree)]

    english = code(name.format(""))
    logic = ast.FunctionDef | ast.ClassDef | ast.For | ast.While | ast.Try | ast.comprehension
    assert not any(isinstance(node, logic) for node in ast.walk(english))
    assert shape(code(name.format("_ja"))) == shape(english)
