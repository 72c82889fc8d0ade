import json
import os
import subprocess
import sys

import mlflow
import pandas as pd
import pytest
from mlflow import MlflowClient

from mlflow_judgekit import InputError, StoreError
from mlflow_judgekit.report.document import Document, Headline, Link, Note
from mlflow_judgekit.tracking.links import trace_url
from mlflow_judgekit.tracking.runs import find_runs, logged_run, read_json

pytestmark = pytest.mark.usefixtures("experiment")


def artifact(run, name):
    with open(mlflow.artifacts.download_artifacts(run_id=run.id, artifact_path=name), "rb") as file:
        return file.read().decode("utf-8")


def test_a_run_holds_what_it_was_given():
    with logged_run(
        "evaluation", "返金 v2", {"model": "m", "version": None}, {"judge": "返金"}
    ) as run:
        run.metrics({"kappa": 0.5, "std": None, "nan": float("nan"), "repeat/kappa": [1, None, 0]})
        run.metrics({"slice/a=b (c)/../x": 1})
        run.json("a.json", {"text": "返金\ud83d", "nan": float("nan")})
        run.table("a.csv", pd.DataFrame({"text": ["=返金"]}))
    stored = mlflow.get_run(run.id)
    assert (stored.info.run_name, stored.info.status) == ("返金 v2", "FINISHED")
    assert stored.data.params == {"model": "m"}
    assert set(stored.data.metrics) == {"kappa", "repeat/kappa", "slice/a_b _c_/_/x"}
    steps = MlflowClient().get_metric_history(run.id, "repeat/kappa")
    assert sorted((metric.step, metric.value) for metric in steps) == [(0, 1), (2, 0)]
    assert read_json(run.id, "a.json") == {"text": "返金\ud83d", "nan": None, "schema_version": 2}
    assert artifact(run, "a.csv") == "\ufefftext\r\n'=返金\r\n"


def test_artifacts_are_utf8_in_any_locale():
    code = (
        "from mlflow_judgekit.tracking.runs import *\n"
        "with logged_run('x', 'x') as run: run.json('a.json', {'text': chr(0x8FD4)})\n"
        "print(ascii(read_json(run.id, 'a.json')['text']))"
    )
    legacy = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | legacy)
    assert printed.strip() == rb"'\u8fd4'"


def test_the_description_is_the_conclusion_with_links_that_work_on_any_port(experiment):
    link = Link("A trace", trace_url(experiment, "tr-1"))
    blocks = [
        Headline("![x](y) " + "長" * 9000, next_step="Go on."),
        Note("No link."),
        Note("", link),
    ]
    with logged_run("evaluation", "x") as run:
        run.report(Document("Title", blocks))
    description = mlflow.get_run(run.id).data.tags["mlflow.note.content"]
    assert description.startswith(r"!\[x\](y) 長")
    assert len(description.encode()) <= 5000
    assert "No link." not in description
    assert f"(#/experiments/{experiment}/runs/{run.id}/artifacts/report.md)" in description
    assert f"/runs/{run.id}/artifacts/report.html)" in artifact(run, "report.md")
    for text in (description, artifact(run, "report.md")):
        assert f"[A trace](#/experiments/{experiment}/traces?traceId=tr-1)" in text
    assert link.url in artifact(run, "report.html")


@pytest.mark.parametrize(("error", "status"), [(KeyError, "FAILED"), (KeyboardInterrupt, "KILLED")])
def test_an_error_ends_the_run_and_passes_through(error, status):
    with pytest.raises(error), logged_run("evaluation", "x") as run:
        raise error
    assert mlflow.get_run(run.id).info.status == status
    assert find_runs("evaluation") == []


def test_the_users_open_run_is_the_parent_and_is_not_touched():
    with mlflow.start_run() as theirs:
        with logged_run("evaluation", "x") as run:
            run.metrics({"kappa": 1})
            assert mlflow.active_run().info.run_id == theirs.info.run_id
        after = mlflow.get_run(theirs.info.run_id)
        assert (after.info, after.data.to_dictionary()) == (
            theirs.info,
            theirs.data.to_dictionary(),
        )
    assert mlflow.get_parent_run(run.id).info.run_id == theirs.info.run_id


def test_runs_are_found_by_any_tag_value():
    names = ["plain", "PLAIN", "it's", 'a "b"', "x' OR '1'='1", "返金", "a\\b", "%", "a AND b"]
    ids = {}
    for name in names:
        with logged_run("evaluation", name, tags={"judge": name}) as run:
            ids[name] = run.id
    with logged_run("alignment", "x", tags={"judge": "plain"}):
        pass
    for name in names:
        assert [run.info.run_id for run in find_runs("evaluation", judge=name)] == [ids[name]]
    assert [run.info.run_name for run in find_runs("evaluation")] == names[::-1]
    mlflow.delete_run(ids["plain"])
    assert find_runs("evaluation", judge="plain") == []
    assert len(find_runs("evaluation", deleted=True)) == len(names)


def test_every_page_of_runs_is_read(monkeypatch):
    search = MlflowClient.search_runs
    monkeypatch.setattr(MlflowClient, "search_runs", lambda *a, **k: search(*a, max_results=2, **k))
    for _ in range(3):
        with logged_run("evaluation", "x"):
            pass
    assert len(find_runs("evaluation")) == 3


def test_what_cannot_be_read_says_why():
    with logged_run("comparison", "x") as run:
        run.client.log_text(run.id, json.dumps({"schema_version": 99}), "newer.json")
        run.client.log_text(run.id, '{"cut', "damaged.json")
    for run_id, name, words in [
        (run.id, "newer.json", "Upgrade"),
        (run.id, "damaged.json", "damaged"),
        (run.id, "evaluation.json", "holds no evaluation.json. Its kind is 'comparison'"),
        ("0" * 32, "a.json", "no run with the id"),
        ("not an id!", "a.json", "no run with the id"),
    ]:
        with pytest.raises(InputError, match=words):
            read_json(run_id, name)


def test_an_artifact_folder_that_cannot_be_written_is_a_store_error(tmp_path):
    (tmp_path / "file").touch()
    blocked = mlflow.create_experiment(str(tmp_path), artifact_location=str(tmp_path / "file"))
    with (
        pytest.raises(StoreError, match=r"a\.json could not be stored"),
        logged_run("evaluation", "x", experiment_id=blocked) as run,
    ):
        run.json("a.json", {})
