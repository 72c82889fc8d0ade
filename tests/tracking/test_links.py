"""Links to judges' versions and to comparisons. test_ui.py opens them in a browser."""

import json

import mlflow
import pytest
from mlflow.genai.scorers import delete_scorer

import mlflow_judgekit as jk
from mlflow_judgekit.tracking import links, server
from tests.support import graded

CASES = graded.examples(right=6, hard=2)


@pytest.fixture(autouse=True)
def scripted(endpoint, experiment, monkeypatch):
    endpoint.script = graded.script
    monkeypatch.setattr(mlflow, "__version__", "3.19.0")


def page_of(version):
    return f"/judges?selectedScorerName=tone&selectedScorerVersion={version}"


def test_each_command_about_a_version_prints_its_link(judgekit, tmp_path):
    jk.register_judge(graded.judge("Slip."))
    (tmp_path / "tone.yaml").write_text(
        "{name: tone, model: 'openai:/scripted', rules: [Be kind.]}"
    )
    for command in ("create tone.yaml", "show tone", "list"):
        assert page_of(2) in judgekit("judge", *command.split()).stdout
    assert json.loads(judgekit("judge", "show", "tone@1", "--json").stdout)["url"].endswith(
        page_of(1)
    )
    # The second is known to be version 2 by its content alone.
    results = [jk.evaluate(judge, CASES, repeats=1) for judge in ("tone@1", graded.judge())]
    for version, result in enumerate(results, 1):
        assert page_of(version) in result.to_markdown()
    for both in (jk.compare(*(result.run_id for result in results)), jk.history("tone")):
        assert page_of(1) in both.to_markdown()
        assert page_of(2) in both.to_markdown()
    assert page_of(2) in judgekit("history", "tone").stdout


def test_align_prints_the_link_of_the_version_that_it_registers(judgekit, monkeypatch):
    alignment = jk.align(
        jk.register_judge(graded.judge()),
        graded.examples(right=8, wrong=8),
        guidelines=[graded.GUIDELINE],
    )
    monkeypatch.setattr("mlflow_judgekit.workflows.align.align", lambda *_, **__: alignment)
    assert page_of(2) in judgekit("align", "tone", "--register").stderr


def test_no_link_leads_to_another_judge_that_took_the_number():
    first = jk.evaluate(jk.register_judge(graded.judge("Slip.")), CASES, repeats=1)
    delete_scorer(name="tone", version="all")
    assert jk.register_judge(graded.judge()).scorer_version == 1
    assert "/judges?" not in jk.load_evaluation(first.run_id).to_markdown()
    assert jk.history("tone").evaluations[0].judge_url is None


def test_an_older_ui_gets_no_link_to_a_page_that_it_lacks(monkeypatch):
    monkeypatch.setattr(mlflow, "__version__", "3.17.1")
    judges = [jk.register_judge(graded.judge(*rules)) for rules in (["Slip."], [])]
    comparison = jk.compare(*(jk.evaluate(judge, CASES, repeats=1) for judge in judges))
    assert comparison.url.endswith(f"/runs/{comparison.run_id}/artifacts/report.md")
    assert "/judges?" not in comparison.to_markdown()


@pytest.mark.parametrize(("version", "pages"), [("3.17.2", 0), ("3.18.0", 1), (None, 2)])
def test_a_servers_own_version_decides_and_is_asked_for_once(version, pages, monkeypatch, request):
    asked = []
    monkeypatch.setattr(server, "is_tracking_server", lambda: True)
    monkeypatch.setattr(server, "server_version", lambda: asked.append(1) or version)
    server._version_at.cache_clear()
    request.addfinalizer(server._version_at.cache_clear)
    urls = links.runs_comparison_url("1", "a", "b"), links.judge_url("1", "tone", 1)
    assert sum(url is not None for url in urls) == pages
    assert len(asked) == 1
