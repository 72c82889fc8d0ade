import json
import statistics
from typing import Literal

import mlflow
import pandas as pd
import pytest
from mlflow.genai.scorers import scorer
from sklearn.metrics import cohen_kappa_score

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Case, Label
from tests.support import shop
from tests.support.labelling import app_trace, correct, feedback

# 4 pass for both, 3 fail for both, 2 that only the judge passes, 1 that only it fails.
TEN = ((4, "pass", ""), (3, "fail", "bad"), (2, "fail", "fix:shipping"), (1, "pass", "bad"))


@pytest.fixture(autouse=True)
def scripted(experiment, endpoint):
    endpoint.script = shop.script()


def test_the_run_holds_the_figures_the_judge_and_every_verdict(endpoint):
    shop.labels(*TEN)
    jk.register_judge(shop.judge())
    result = jk.evaluate(shop.judge(), repeats=3)

    assert (result.n, result.repeats, len(endpoint.calls)) == (10, 3, 30)
    assert (result.agreement, result.kappa, result.kappa_std) == pytest.approx((0.7, 0.4, 0))
    run = mlflow.get_run(result.run_id)
    assert (run.info.run_name, run.info.status) == ("refund v1", "FINISHED")
    assert run.data.params["judge_digest"] == result.judge.digest
    for name in ("agreement", "kappa", "kappa_std", "kappa_variance"):
        (logged,) = mlflow.MlflowClient().get_metric_history(result.run_id, name)
        assert logged.value == result[name]
    assert len(mlflow.MlflowClient().get_metric_history(result.run_id, "repeat/kappa")) == 3
    assert (
        len(
            pd.read_csv(
                mlflow.artifacts.download_artifacts(f"runs:/{run.info.run_id}/verdicts.csv")
            )
        )
        == 30
    )
    reasons = {(d.human, d.human_reason, d.judge, d.judge_reason) for d in result.disagreements}
    assert reasons == {
        ("fail", "Because of fix:shipping.", "pass", "Scripted."),
        ("pass", "Because of bad.", "fail", "Scripted."),
    }


def test_each_trace_gets_one_feedback_and_keeps_its_label():
    labels = shop.labels(*TEN)
    jk.evaluate(shop.judge(), labels, repeats=2)
    traces = [mlflow.get_trace(example.trace_id) for example in labels]
    agrees = [[a.value for a in t.info.assessments if a.name == "refund_agrees"] for t in traces]
    assert sorted(agrees) == [[False]] * 3 + [[True]] * 7
    assert jk.load_labels("refund").examples == labels.examples


def test_spread_and_missing_verdicts_match_scikit_learn():
    result = jk.evaluate(shop.judge(), shop.frame(*TEN, (1, "pass", "flip"), (1, "fail", "mute")))
    usable = result.to_frame().dropna(subset="judge")
    kappas = [cohen_kappa_score(run.human, run.judge) for _, run in usable.groupby("repeat")]
    assert result.kappa_runs == pytest.approx(kappas)
    assert result.kappa_variance == pytest.approx(statistics.variance(kappas))
    assert result.kappa_std > 0
    assert (result.error_rate, result.flip_rate) == pytest.approx((1 / 12, 1 / 12))


def test_a_stored_evaluation_loads_whole_without_a_call(endpoint):
    result = jk.evaluate(shop.judge(), shop.labels(*TEN, (1, "fail", "mute")), repeats=2)
    endpoint.calls.clear()
    assert jk.load_evaluation(result.run_id).to_dict() == result.to_dict()
    assert not endpoint.calls


def test_ties_stray_labels_and_hard_picks_stay_out_of_the_figures():
    def example(name, *values, **more):
        labels = tuple(Label(value, reviewer=str(i)) for i, value in enumerate(values))
        return Case(name, name, name, labels=labels, **more)

    examples = [
        example("a", True, "OK"),
        example("b bad", "NG", False),
        example("tie", True, False),
        example("stray", "so-so"),
        example("hard", False, picked="flips"),
    ]
    result = jk.evaluate(shop.judge(), examples, repeats=1)
    assert (result.n, result.kappa, result.conflicts) == (2, 1, ["tie"])
    assert (result.picked.n, result.picked.agreement) == (1, 0)
    assert [skip.count for skip in result.skipped] == [1, 1]
    assert result.ceiling.agreement == pytest.approx(2 / 3)


def test_any_scorer_can_be_evaluated():
    @scorer
    def no_bad_words(outputs):
        return "bad" not in outputs

    assert jk.evaluate(no_bad_words, shop.frame(*TEN), repeats=1).kappa == pytest.approx(0.4)


def test_a_policy_judge_runs_on_cases_without_inputs():
    cases = shop.frame(*TEN).drop(columns="inputs")
    result = jk.evaluate(shop.judge(), jk.import_labels(cases, "refund"), repeats=1)
    assert result.kappa == pytest.approx(0.4)


def test_the_command_prints_the_fixed_keys_and_a_dry_run_calls_nothing(judgekit, endpoint):
    shop.labels(*TEN)
    jk.register_judge(shop.judge())
    assert json.loads(judgekit("evaluate", "refund", "--dry-run", "--json").stdout)["calls"] == 50
    assert not endpoint.calls
    printed = json.loads(judgekit("evaluate", "refund@1", "--json").stdout)
    keys = "n repeats agreement kappa kappa_low kappa_high kappa_std kappa_variance kappa_runs"
    assert {*keys.split(), "flip_rate", "error_rate", "disagreements", "run_id"} <= set(printed)
    assert "The judge missed 2 of them." in judgekit("evaluate", "refund").stdout


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["evaluate", "nobody"], 2, "No judge named 'nobody'"),
        (["evaluate", "refund", "--labels", "other"], 2, "other"),
        (["evaluate", "refund", "--by", "colour"], 2, "tag 'colour'"),
        (["evaluate", "refund", "--max-calls", "49"], 2, "max_calls"),
        (["align", "refund", "--max-calls", "9"], 2, "max_calls"),
        (["evaluate", "refund"], 3, "OPENAI_API_KEY"),
        (["align", "refund"], 3, "OPENAI_API_KEY"),
    ],
)
def test_bad_input_leaves_nothing_behind(judgekit, endpoint, monkeypatch, arguments, code, message):
    shop.labels(*TEN)
    jk.register_judge(shop.judge())
    if code == 3:
        monkeypatch.delenv("OPENAI_API_KEY")
    result = judgekit(*arguments)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr
    assert not endpoint.calls
    assert mlflow.search_runs().empty


def test_classes_that_are_listed_or_declared_are_no_typo_in_a_table(endpoint):
    classes = ["pass", "fail", "unsure"]
    cases = shop.frame((2, "pass", ""), (1, "fail", "bad"), (1, "unsure", ""))
    undeclared = shop.judge(feedback_value_type=str)
    declared = shop.judge(feedback_value_type=Literal["pass", "fail", "unsure"])
    for judge, options in ((undeclared, {"classes": classes}), (declared, {})):
        result = jk.evaluate(judge, cases, repeats=1, **options)
        assert (result.n, result.agreement, list(result.scale.classes)) == (4, 0.75, classes)
        assert jk.gate(result, cases).n == 4
    with pytest.raises(jk.InputError, match="feedback_value_type=Literal"):
        jk.gate(undeclared, jk.import_labels(cases, "refund", classes=classes))


@pytest.mark.parametrize(
    ("content", "flag"),
    [
        ("outputs,label\n返金,pass\n".encode("cp932"), "encoding="),
        (b"a,label\nb,1\n", "outputs="),
    ],
)
def test_a_remedy_for_a_file_names_the_function_that_has_the_option(tmp_path, content, flag):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(jk.InputError, match=f"(?s){flag}.*belongs to `jk.read_labels"):
        jk.evaluate(shop.judge(), "labels.csv")


@pytest.mark.parametrize("options", [{"by": 5}, {"classes": 5}, {"classes": "good,bad"}])
def test_an_option_that_is_no_list_is_echoed(options):
    with pytest.raises(jk.InputError, match=repr(*options.values())):
        jk.evaluate(shop.judge(), shop.frame(*TEN), **options)


def test_labels_that_correct_a_verdict_are_reported_apart():
    shop.labels(*TEN)
    judged = feedback(app_trace("A reply"), "pass", name="refund", kind="LLM_JUDGE", by="model")
    correct(judged, "fail")
    result = jk.load_evaluation(jk.evaluate(shop.judge(), repeats=1).run_id)
    assert (result.n, result.corrections, result.picked.n) == (10, 1, 1)
    assert "corrections of verdicts that people came across" in result.to_markdown()
