import json
import re
from dataclasses import replace

import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.calling import local
from mlflow_judgekit.calling.local_model import Reading
from mlflow_judgekit.core.models import EXAMPLE_MODEL, LOCAL_MODEL
from mlflow_judgekit.demo import demo
from mlflow_judgekit.demo.run import demo_judge
from tests.support import refunds


def words(text):
    return " ".join(str(text).split())


class Keywords:
    """Stands in for the local model: a statement holds if it shares a keyword with the reply."""

    def read(self, text, statements):
        def holds(statement):
            # Nearly every reply has the last keyword, so a guideline with it does harm.
            return any(
                re.search(in_statement, statement) and re.search(in_reply, text)
                for in_statement, in_reply in (
                    ("card number", "number"),
                    ("promises", "Monday|Friday|exactly three|promise"),
                    ("refuses", "refund"),
                )
            )

        return [Reading(20 if holds(statement) else -20, 10, 0.001) for statement in statements]


@pytest.mark.parametrize(("option", "language"), [("--language", "en"), ("--lang", "ja")])
def test_the_demo_can_be_run_again(experiment, endpoint, judgekit, option, language):
    endpoint.script = lambda call: "A guideline." if "Write one" in call.system else "pass"
    arguments = ("demo", "--model", "openai:/scripted", option, language, "--json")
    names = []
    for _ in range(2 if language == "en" else 1):
        result = json.loads(judgekit(*arguments).stdout)
        names.append(result["experiment"])
        assert (result["evaluation"]["n"], result["comparison"]["n"]) == (66, 44)
        assert result["evaluation"]["judge"]["version"] == 1
        assert result["evaluation"]["disagreements"][0]["id"].startswith(language)
        assert (result["comparison"]["kappa_delta"], result["alignment"]["decision"]) == (
            0,
            "inconclusive",
        )
        assert (result["alignment"]["recommendation"], result["registered"]) == ("keep", False)
    assert len(set(names)) == len(names)


def test_the_demo_registers_the_judge_that_is_recommended(experiment, endpoint, judgekit):
    endpoint.script = refunds.script
    shown = words(judgekit("demo", "--model", "openai:/scripted").stdout)
    assert "Refund an order when the customer asks within 30 days" in shown
    assert "Version 2 is better, and these cases prove it." in shown
    assert "Version 2 can be trusted" in shown
    assert "Rejected" not in shown
    assert refunds.GUIDELINE in jk.load_judge("refund_policy@2").instructions


@pytest.mark.parametrize("language", ["en", "ja"])
def test_a_local_model_reads_the_reply_alone_and_a_hosted_one_the_question_too(language):
    default, hosted = demo_judge(None, language), demo_judge(EXAMPLE_MODEL, language)
    assert (default.model, default.template_variables) == (LOCAL_MODEL, {"outputs"})
    assert demo_judge("local:/other", language).instructions == default.instructions
    assert (hosted.name, hosted.template_variables) == (default.name, {"inputs", "outputs"})
    assert not hosted.inference_params


def test_the_story_says_what_happened_whatever_the_outcome(experiment, monkeypatch, tmp_path):
    monkeypatch.setattr(local, "load_model", lambda name: Keywords())
    result = demo(None, "en", tmp_path, lambda step: None)
    shown = words(result)
    assert len(str(result).splitlines()) <= 60
    assert repr(result) == str(result)
    assert "It missed 31 of 31 real failures, and rejected 0 of 35 good replies" in shown
    assert "The agent asks for the card number. 4 0 Kept" in shown
    worst = max(result.alignment.guidelines, key=lambda g: (g.broken, -g.fixed))
    assert f"{worst.fixed} {worst.broken} Rejected" in shown
    assert worst.why_dropped in shown
    assert "Version 1 20 of 20 0 of 24" in shown
    assert f"Version 2 {20 - result.comparison.fixed} of 20" in shown
    for run in (result.evaluation, result.alignment, result.comparison):
        assert f"{run.run_id}/artifacts/report" in shown

    for decision in ("better", "inconclusive", "worse"):
        ended = replace(result, comparison=replace(result.comparison, decision=decision))
        registered, unregistered = words(ended), words(replace(ended, registered=False))
        assert "ersion 1 stays" not in registered
        assert ("Go back to version 1" in registered) == (decision == "worse")
        assert f"trust version {1 if decision == 'worse' else 2} yet" in registered
        assert "ersion 2" not in unregistered

    untaught = replace(result.alignment, guidelines=[], diff="")
    shown = words(replace(result, alignment=untaught, registered=False))
    assert "No guideline was kept, so version 1 stays." in shown
    assert "With the guidelines" not in shown
