"""Every command that loads labels can narrow them by time, tag and search string."""

import json

import pandas as pd
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.cli.main import COMMANDS, main
from tests.support import graded

ROWS = [
    {"inputs": f"Q{n}", "outputs": f"<{label}> {n}", "label": label, "team": "ab"[n >= 24]}
    for n, label in enumerate(["pass", "fail"] * 20)
]


@pytest.fixture
def planned(experiment, judgekit):
    jk.register_judge(graded.judge())
    jk.import_labels(ROWS, "tone")
    return lambda *words: json.loads(judgekit(*words, "--dry-run", "--json").stdout)


def test_whatever_takes_labels_takes_the_filters():
    for name in COMMANDS:
        options = {word for option in main.get_command(None, name).params for word in option.opts}
        assert "--labels" not in options or {"--since", "--until", "--tag", "--filter"} <= options


@pytest.mark.parametrize(
    "command", ["evaluate tone", "gate tone", "align tone", "compare tone tone", "probe tone"]
)
def test_a_filter_narrows_the_labels(command, planned):
    assert planned(*command.split(), "--tag", "team=a", "--since", "1d")["n"] == 24


def test_filters_reach_named_labels_and_each_of_several_judges(planned):
    assert planned("evaluate", "tone", "--labels=tone", "--filter", "tags.team = 'b'")["n"] == 16
    jk.register_judge(jk.policy_judge("style", rules=["Be brief."], model="openai:/scripted"))
    jk.import_labels(ROWS[20:], "style")
    plan = planned("evaluate", "tone", "style", "--tag", "team=a", "--repeats=1")
    assert [price["calls"] for price in plan["prices"]] == [24, 4]


def test_a_file_is_filtered_by_its_columns_and_has_no_times(planned, judgekit):
    pd.DataFrame(ROWS).to_csv("labels.csv", index=False)
    command = ("evaluate", "tone", "--labels", "labels.csv")
    assert planned(*command, "--tag", "team=b")["n"] == 16
    assert "None of the cases given has team=c" in judgekit(*command, "--tag", "team=c").stderr
    assert "is for stored traces" in judgekit(*command, "--since", "7d").stderr


def test_a_filter_that_matches_nothing_says_so(planned, judgekit):
    result = judgekit("gate", "tone", "--until", "2020-01-01")
    assert result.exit_code == 2
    assert "match the filters" in result.stderr


def test_an_evaluation_is_narrowed_without_a_call(planned, endpoint, judgekit):
    endpoint.script = graded.script
    run_id = jk.evaluate("tone", repeats=1).run_id
    assert json.loads(judgekit("gate", run_id, "--tag", "team=b", "--json").stdout)["n"] == 16
    assert len(endpoint.calls) == 40
