import json
from pathlib import Path

import mlflow
import pytest
from mlflow.genai.scorers import get_scorer

import mlflow_judgekit as jk

YAML = "name: 返金\nmodel: openai:/m\ntemperature: 0.2\nrules:\n  - 2万円以上は上長へ。\n"


def policy(rule, **settings):
    return jk.policy_judge("refund", [rule], model="openai:/m", **settings)


def test_only_changed_content_makes_a_version(experiment):
    numbers = [jk.register_judge(policy(rule)).scorer_version for rule in ("A.", "A.", "B.", "A.")]
    assert numbers == [1, 1, 2, 3]
    assert [judge.scorer_version for judge in jk.judge_versions("refund")] == [1, 2, 3]
    assert "B." in jk.load_judge("refund@2").instructions
    assert jk.register_judge(jk.load_judge("refund")).scorer_version == 3
    assert get_scorer(name="refund").instructions == policy("A.").instructions


@pytest.mark.parametrize(
    ("reference", "message"),
    [("refnud", "it has: refund"), ("refund@7", "versions are: 1"), ("refund@0", "no version 0")],
)
def test_an_unknown_judge_names_the_known_ones(experiment, reference, message):
    jk.register_judge(policy("A."))
    with pytest.raises(jk.InputError, match=message):
        jk.load_judge(reference)


def test_a_judge_with_its_own_address_is_not_registered(experiment):
    with pytest.raises(jk.InputError, match="public address"):
        jk.register_judge(policy("A.", base_url="http://127.0.0.1:9/v1"))
    assert jk.judge_versions("refund") == []


def test_the_commands_create_list_and_show(experiment, judgekit):
    Path("j.yaml").write_text(YAML, encoding="utf-8-sig")
    first, again = (
        json.loads(judgekit("judge", "create", "j.yaml", "--json").stdout) for _ in "12"
    )
    assert (first["version"], again["version"]) == (1, 1)
    assert again["status"].startswith("Unchanged")
    assert jk.load_judge("返金").inference_params == {"temperature": 0.2}
    (listed,) = json.loads(judgekit("judge", "list", "--json").stdout)["judges"]
    assert listed["digest"] == first["digest"]
    assert "2万円以上は上長へ。" in judgekit("judge", "show", "返金@1").stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\nrules: [A.]", "has no model"),
        ("name: a\nmodel: openai:/m", "no policy"),
        ("name: a\nmodel: openai:/m\nrule: [A.]\nfail_if: [B.]", "no setting 'rule'"),
        ("name: a\nmodel: openai:/m\nrules:\n  - Note: this", "quote a line"),
        ("name: a\nmodel: openai:/m\nrules: [A.]\ntemperature: hot", "'hot'"),
        ("name: a\nmodel: gpt\nrules: [A.]", "cannot be built"),
        ("name: a\nmodel: openai:/m\nrules: [A.]\nrules: [B.]", "'rules' twice"),
        ("- a", "must hold keys"),
        ("name: [", "not valid YAML"),
    ],
)
def test_a_bad_file_gets_one_clear_message(experiment, judgekit, text, message):
    Path("j.yaml").write_text(text)
    result = judgekit("judge", "create", "j.yaml")
    assert result.exit_code == 2
    assert message in result.stderr
    assert jk.judge_versions("a") == []


def test_a_name_may_end_like_a_version(experiment):
    jk.register_judge(jk.policy_judge("tone@2026", ["Be kind."], model="openai:/m"))
    assert jk.load_judge("tone@2026").name == jk.load_judge("tone@2026@1").name == "tone@2026"
    with pytest.raises(jk.InputError, match="No judge named"):
        jk.load_judge("tone@2026@" + "9" * 25)


def test_an_empty_experiment_names_the_others(experiment):
    mlflow.create_experiment("refund-bot")
    with pytest.raises(jk.InputError, match="another experiment, such as 'refund-bot'"):
        jk.load_judge("refund")


def test_an_empty_store_says_where_it_is(judgekit, tmp_path):
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/wrong.db")
    mlflow.set_experiment("Default")
    result = judgekit("evaluate", "refund")
    assert result.exit_code == 2
    assert f"The store is sqlite:///{tmp_path}/wrong.db." in result.stderr
