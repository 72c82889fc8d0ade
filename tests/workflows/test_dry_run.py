"""Every verb that calls a model gives its price first, with no call, no key and no write."""

import inspect
import json
import sqlite3
from contextlib import closing

import mlflow
import pytest
from mlflow.genai import make_judge, scorer
from mlflow.genai.scorers import Guidelines

import mlflow_judgekit as jk
from mlflow_judgekit.cli.main import COMMANDS, main
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.models import EXAMPLE_MODEL
from mlflow_judgekit.study.plan.tokens import ASSUMED_REPLY_TOKENS, tokens_in
from tests.support import graded

LABELS = graded.examples(30, wrong=6, hard=4)
ROWS = [{"inputs": f"Q{number}", "outputs": f"<pass> <hard> {number}"} for number in range(12)]
JUDGE, SLIPPING = graded.judge(), graded.judge("Slip.")
VERBS = {
    "evaluate": lambda **more: jk.evaluate(JUDGE, LABELS, repeats=2, **more),
    "align": lambda **more: jk.align(JUDGE, LABELS, guidelines=[graded.GUIDELINE], **more),
    "compare": lambda **more: jk.compare(JUDGE, SLIPPING, LABELS, **more),
    "gate": lambda **more: jk.gate(JUDGE, LABELS, **more),
    "score": lambda **more: jk.score(JUDGE, ROWS, **more),
    "regress": lambda **more: jk.regress(
        JUDGE, ROWS, [{**r, "outputs": "No."} for r in ROWS], **more
    ),
    "estimate": lambda **more: jk.estimate(JUDGE, ROWS, labels=LABELS, **more),
    "cascade": lambda **more: jk.cascade(SLIPPING, JUDGE, LABELS, **more),
    "probe": lambda **more: jk.probe(JUDGE, LABELS, sample=10, **more),
    "review flips": lambda **more: jk.review("tone", pick="flips", judges=JUDGE, **more),
    "review draw": lambda **more: jk.review(
        "tone", pick="disagree", judges=[JUDGE, SLIPPING], **more
    ),
    "review random": lambda **more: jk.review("tone", **more),
}


def everything_stored():
    with closing(sqlite3.connect(mlflow.get_tracking_uri().removeprefix("sqlite:///"))) as store:
        return list(store.iterdump())


def priced_judge():
    return jk.policy_judge("tone", rules=["Be kind."], model=EXAMPLE_MODEL)


@pytest.mark.parametrize("verb", VERBS)
def test_a_dry_run_changes_nothing_and_foretells_the_real_calls(
    verb, experiment, endpoint, monkeypatch
):
    endpoint.script = graded.script
    labelled = [{"inputs": "Q", "outputs": f"<{label}>", "label": label} for label in graded.OTHER]
    jk.import_labels([*labelled, *ROWS], "tone")
    before = everything_stored()
    with monkeypatch.context() as keyless:
        keyless.delenv("OPENAI_API_KEY")
        plan = VERBS[verb](dry_run=True)
    assert isinstance(plan, jk.Plan)
    assert (endpoint.calls, everything_stored()) == ([], before)
    assert bool(plan.input_tokens) == bool(plan.calls)
    VERBS[verb]()
    assert plan.calls <= len(endpoint.calls) <= plan.calls_high


def test_whatever_takes_a_budget_has_a_dry_run():
    for name in COMMANDS:
        options = {option.name for option in main.get_command(None, name).params}
        assert ("max_calls" in options) == ("dry_run" in options), name
        if "max_calls" in options:
            assert "dry_run" in inspect.signature(getattr(jk, name)).parameters, name


def test_the_input_tokens_are_those_of_the_real_requests(experiment, endpoint):
    plan = jk.evaluate(JUDGE, LABELS, repeats=2, dry_run=True)
    jk.evaluate(JUDGE, LABELS, repeats=2)
    sent = (c.system + c.user + json.dumps(c.body["response_format"]) for c in endpoint.calls)
    assert plan.input_tokens == pytest.approx(sum(map(tokens_in, sent)), abs=1)


def test_replies_are_assumed_until_an_evaluation_has_measured_them(experiment, endpoint):
    first = jk.evaluate(priced_judge(), LABELS, repeats=1, dry_run=True)
    assert first.output_tokens == 40 * ASSUMED_REPLY_TOKENS
    assert "assumes replies" in str(first)
    paid = jk.evaluate(priced_judge(), LABELS, repeats=1).usage
    second = jk.evaluate(priced_judge(), LABELS, repeats=1, dry_run=True)
    assert (second.prices[0].basis, second.output_tokens) == ("measured", paid.output_tokens)
    assert paid.cost < second.cost < first.cost
    assert "That is about $" in str(second)
    # Another model's replies say nothing about this one's.
    assert jk.evaluate(JUDGE, LABELS, dry_run=True).prices[0].basis == "assumed"


def test_an_unknown_price_is_not_zero(experiment):
    plan = jk.compare(priced_judge(), JUDGE, LABELS, repeats=1, dry_run=True)
    assert [price.cost is None for price in plan.prices] == [False, True]
    assert plan.cost is None
    assert "no price for openai:/scripted" in str(plan)


def test_requests_that_cannot_be_seen_have_no_estimate(experiment):
    @scorer
    def tone(outputs):
        return "pass"

    plan = jk.evaluate(tone, LABELS, repeats=1, dry_run=True)
    assert (plan.calls, plan.input_tokens, plan.cost) == (40, None, None)
    assert "cannot be foreseen" in str(plan)


def test_a_built_in_is_priced_and_a_local_model_is_free(experiment):
    built_in = Guidelines(name="tone", guidelines=["Be kind."], model=EXAMPLE_MODEL)
    assert jk.evaluate(built_in, LABELS, dry_run=True).cost > 0
    local = jk.policy_judge("tone", fail_if=["The reply is rude."], model="local:/not/loaded")
    assert jk.evaluate(local, LABELS, dry_run=True).cost == 0


def test_a_dry_run_calls_no_app(experiment):
    def app(question):
        raise AssertionError("The app was called.")

    assert jk.regress(JUDGE, ROWS, app, dry_run=True).calls == 24


def test_a_dry_run_refuses_what_the_verb_would(experiment):
    judge = make_judge("tone", "{{ outputs }} {{ expectations }}", model="openai:/scripted")
    with pytest.raises(InputError, match="needs expectations"):
        jk.score(judge, ROWS, dry_run=True)


def test_commands_stop_before_they_register_or_fail(experiment, endpoint, judgekit):
    endpoint.script = graded.script
    jk.register_judge(JUDGE)
    rows = [{"inputs": "Q", "outputs": c.outputs, "label": c.labels[0].value} for c in LABELS]
    jk.import_labels(rows, "tone")
    run_id = jk.evaluate("tone", repeats=1).run_id
    result = judgekit("gate", run_id, "--min-kappa=0.99", "--dry-run", "--json")
    assert (result.exit_code, json.loads(result.stdout)["calls"]) == (0, 0)
    result = judgekit("align", "tone", "--register", "--dry-run")
    assert "about 280 calls in all. It would also reuse 40" in " ".join(result.stdout.split())
    result = judgekit("align", "tone", "--fresh", "--dry-run")
    assert "may go on to about 320 calls" in " ".join(result.stdout.split())
    assert (len(endpoint.calls), len(jk.judge_versions("tone"))) == (40, 1)
