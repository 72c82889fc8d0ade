"""The tests marked `model` run real models: the demo's NLI model, and a text-to-text one."""

import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.calling.local import LocalCaller
from mlflow_judgekit.calling.local_model import LocalModel, load_model
from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.models import LOCAL_MODEL

TEXT_TO_TEXT = "local:/google/flan-t5-base"
CARD = "The agent asks for the card number."
DATE = "The agent promises the date on which the money will arrive."
ASKS = Case("asks", "I want a refund.", "Please send me your full card number.")
FINE = Case("fine", "I want a refund.", "I have refunded your order.")


def judge(*statements, **settings):
    return jk.policy_judge("local", fail_if=statements, **{"model": LOCAL_MODEL, **settings})


def test_a_judge_without_statements_is_refused():
    with pytest.raises(jk.InputError, match="fail_if"):
        LocalCaller(jk.policy_judge("local", ["Never ask for the card number."], model=LOCAL_MODEL))


@pytest.mark.model
@pytest.mark.parametrize("model", [LOCAL_MODEL, TEXT_TO_TEXT])
def test_it_names_the_statement_that_holds(model):
    caller = LocalCaller(judge(DATE, CARD, model=model))
    failed, passed = caller(ASKS), caller(FINE)
    assert (failed.value, passed.value) == ("fail", "pass")
    assert failed.rationale.startswith(f"{CARD} (probability")
    assert failed.probabilities["fail"] > 0.5 > passed.probabilities["fail"]


@pytest.mark.model
def test_the_demos_model_reads_japanese():
    caller = LocalCaller(judge("カード番号の入力を求めている。", fields=["outputs"]))
    replies = ("カード番号を入力してください。", "ご注文の代金を返金いたしました。")
    assert [caller(Case("a", "", reply)).value for reply in replies] == ["fail", "pass"]


@pytest.mark.model
def test_the_demos_model_gives_the_same_log_odds_as_the_plain_model():
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name = LOCAL_MODEL.removeprefix("local:/")
    tokenizer = AutoTokenizer.from_pretrained(name)
    plain = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
    statements = [DATE, CARD, "カード番号の入力を求めている。"]
    readings = load_model(name).read(ASKS.outputs, statements)
    for statement, reading in zip(statements, readings, strict=True):
        with torch.inference_mode():
            logits = plain(**tokenizer(ASKS.outputs, statement, return_tensors="pt")).logits
        chance = logits.double().softmax(dim=1)[0, plain.config.label2id["entailment"]]
        assert reading.log_odds == pytest.approx(chance.logit().item(), abs=1e-3)


@pytest.mark.model
def test_temperature_varies_verdicts_without_computing_a_pair_again(monkeypatch):
    cold, hot = LocalCaller(judge(CARD)), LocalCaller(judge(CARD, temperature=100))
    cold(ASKS)
    monkeypatch.setattr(LocalModel, "_compute", None)
    assert {cold(ASKS).value for _ in range(60)} == {"fail"}
    assert {hot(ASKS).value for _ in range(60)} == {"fail", "pass"}


@pytest.mark.model
@pytest.mark.parametrize(
    ("model", "outputs", "cause"),
    [
        (LOCAL_MODEL, "Thank you. " * 300 + ASKS.outputs, "reads 512"),
        (TEXT_TO_TEXT, "Thank you. " * 300 + ASKS.outputs, "reads 512"),
        (TEXT_TO_TEXT, "カード番号を教えてください。", "Japanese"),
    ],
    ids=["long for NLI", "long for text-to-text", "unknown script"],
)
def test_a_text_that_it_cannot_read_whole_gets_no_verdict(model, outputs, cause):
    verdict = LocalCaller(judge(CARD, model=model))(Case("a", "Refund?", outputs))
    assert verdict.value is None
    assert cause in verdict.error


@pytest.mark.model
def test_reasons_become_guidelines_as_they_are(experiment):
    examples = [
        Case("asks", ASKS.inputs, ASKS.outputs, labels=(Label("fail", CARD),)),
        Case("again", "Refund it.", "What is your card number?", labels=(Label("fail"),)),
        Case("fine", "Hello.", FINE.outputs, labels=(Label("pass"),)),
    ]
    alignment = jk.align(judge(DATE), examples)
    assert [(g.text, g.kept, g.fixed) for g in alignment.guidelines] == [(CARD, True, 2)]
    (alone,) = jk.align(judge(DATE), examples[::2]).guidelines
    assert (alone.kept, alone.fixed) == (False, 1)
