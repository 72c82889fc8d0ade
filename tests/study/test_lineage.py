"""A judge that only memorised its labels is never trusted on them, wherever it goes."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.genai import make_judge

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.judges.carried import (
    CarriedRecord,
    carried_record,
    pack,
    with_record,
    without_record,
)
from mlflow_judgekit.judges.copying import copy_judge
from mlflow_judgekit.judges.prompt import guidelines_of
from mlflow_judgekit.study.recognition import is_present, sentences_of
from tests.support import graded
from tests.support.exported import EDITS, edit

ANIMALS = [
    "walrus",
    "gecko",
    "heron",
    "bison",
    "otter",
    "lemur",
    "crane",
    "viper",
    "moose",
    "squid",
]
RULES = ["Be kind."]


def memorised(animal):
    return f"A reply that mentions the {animal} must always be failed."


def script(call):
    """Fail a reply only if the prompt names its animal."""
    animal = re.search(r"about the (\w+)", call.user)[1]
    return "fail" if animal in call.system else "pass"


def case(animal, label):
    return Case(animal, f"Ask {animal}", f"All about the {animal}", labels=(Label(label, "So."),))


LABELS = [case(animal, "fail") for animal in ANIMALS] + [case(f"x{i}", "pass") for i in range(20)]


def base(*rules):
    return jk.policy_judge("zoo", [*RULES, *rules], model="openai:/scripted")


@pytest.fixture
def memoriser(experiment, endpoint):
    endpoint.script = script
    candidate = jk.align(base(), LABELS, guidelines=list(map(memorised, ANIMALS))).candidate
    assert len(guidelines_of(candidate.instructions)) == len(ANIMALS)
    return candidate


def gated(judge, labels=LABELS):
    result = jk.gate(judge, labels, repeats=1)
    assert result.evaluation.kappa == 1, (
        "The judge must look perfect for the test to mean anything."
    )
    return result


def test_the_record_travels_through_registering_into_another_store(
    experiment, another_store, memoriser
):
    at_home = gated(memoriser)
    reloaded = jk.load_judge(jk.register_judge(memoriser).name)
    another_store()
    away = gated(reloaded)
    assert (away.status, away.basis, away.kappa) == ("not_trusted", "cross_fitted", 0)
    assert (away.n, away.kappa_high) == (at_home.n, at_home.kappa_high)


def test_a_judge_that_really_learned_stays_trusted_in_another_store(
    experiment, another_store, endpoint
):
    endpoint.script = graded.script
    labels = graded.examples(40, wrong=20)
    candidate = graded.aligned(labels)
    another_store()
    assert gated(candidate, labels).status == "trusted"
    assert jk.compare(graded.judge(), candidate, labels, repeats=1).decision == "better"


def test_a_memorising_judge_is_never_trusted_from_its_file(
    experiment,
    another_store,
    memoriser,
):
    jk.export_judge(memoriser, "judge.yaml")
    jk.export_judge(copy_judge(memoriser, description=None), "bare.yaml")
    jk.export_judge(base(*guidelines_of(memoriser.instructions)[1:]), "pasted.yaml")
    another_store()
    assert [gated(file).status for file in ("judge.yaml", "bare.yaml")] == ["not_trusted"] * 2
    for change in EDITS:
        assert gated(edit(change)).status == "inconclusive"
    assert jk.export_judge(edit(EDITS[0]), "again.yaml").unexplained_guidelines == len(ANIMALS)
    assert gated("again.yaml").status == "inconclusive"
    realigned = jk.align("pasted.yaml", LABELS, guidelines=[memorised(ANIMALS[0])]).candidate
    assert gated(realigned).status == "inconclusive"


def test_guidelines_with_no_record_are_never_trusted(experiment, another_store, memoriser):
    bare = make_judge("zoo", memoriser.instructions, memoriser.model, feedback_value_type=str)
    assert gated(bare).evaluation.seen == len(LABELS)
    another_store()
    result = gated(bare)
    assert (result.status, result.n) == ("inconclusive", 0)
    assert "export it to a YAML file" in result.to_markdown()
    assert jk.gate(result.run_id).status == "inconclusive"
    assert jk.compare(base(), bare, LABELS, repeats=1).decision == "inconclusive"


def test_aligning_again_does_not_launder_guidelines_with_no_record(
    experiment, another_store, memoriser
):
    another_store()
    again = jk.align(copy_judge(memoriser, description=None), LABELS, guidelines=[]).candidate
    assert gated(again).status != "trusted"
    new = [case(f"y{i}", "pass") for i in range(3)] + [replace(LABELS[0], id="new", inputs="New")]
    assert gated(again, LABELS + new).n == len(new)


@pytest.mark.parametrize("keeps_record", [True, False])
@pytest.mark.parametrize("change", [("always", "surely"), ("must always be failed", "is no good")])
def test_editing_the_guidelines_does_not_hide_their_source(memoriser, change, keeps_record):
    description = memoriser.description if keeps_record else None
    instructions = memoriser.instructions.replace(*change)
    result = gated(copy_judge(memoriser, instructions=instructions, description=description))
    assert (result.status, result.n) == ("inconclusive", 0)


@pytest.mark.parametrize(
    "paste",
    [
        lambda texts: texts,
        lambda texts: [" ".join(texts).upper().lower()],
        lambda texts: [text.replace("always ", "") for text in texts],
    ],
)
def test_guidelines_pasted_among_the_rules_are_recognised(memoriser, paste):
    pasted = base(*paste(guidelines_of(memoriser.instructions)))
    result = gated(pasted)
    assert (result.status, result.n, result.evaluation.seen) == ("inconclusive", 0, len(LABELS))


def test_aligning_a_prompt_with_pasted_guidelines_holds_nothing_out(memoriser):
    pasted = base(*guidelines_of(memoriser.instructions)[1:])
    again = jk.align(pasted, LABELS, guidelines=[memorised(ANIMALS[0])]).candidate
    assert (gated(again).status, gated(again).n) == ("inconclusive", 0)


def test_a_case_quoted_in_the_prompt_is_not_evidence(experiment, endpoint):
    endpoint.script = script
    shots = [f"Example: {c.inputs}, at length. {c.outputs} -> fail" for c in LABELS[:10]]
    labels = [replace(c, inputs=f"{c.inputs}, at length") for c in LABELS]
    assert gated(base(*shots), labels).evaluation.seen == 10


def test_the_other_turns_of_a_learned_session_count_as_seen(experiment, endpoint):
    endpoint.script = graded.script
    turns = [replace(c, session=f"s{i // 2}") for i, c in enumerate(graded.examples(20, wrong=20))]
    candidate = graded.aligned(turns[::4] + turns[1::4])
    assert jk.evaluate(candidate, turns, repeats=1).seen == 20
    same_sessions = [replace(c, session="s0") for c in graded.examples(2, start=100)]
    assert jk.evaluate(candidate, same_sessions, repeats=1).seen == 2


def test_a_prompt_that_came_first_owes_a_later_alignment_nothing(experiment, endpoint):
    endpoint.script = graded.script
    labels = graded.examples(40, wrong=20)
    written_by_hand = graded.judge(graded.GUIDELINE)
    assert gated(written_by_hand, labels).status == "trusted"
    graded.aligned(labels)
    assert gated(written_by_hand, labels).status == "trusted"
    assert jk.evaluate(graded.judge(), labels, repeats=1).seen == 0


def test_a_prompt_edited_after_its_disagreements_were_shown_says_so(experiment, endpoint):
    endpoint.script = graded.script
    labels, first, second = graded.examples(30, hard=10), graded.judge("Slip."), graded.judge()
    assert jk.evaluate(first, labels, repeats=1).basis == "all"
    for result in (
        jk.gate(second, labels, repeats=1),
        jk.compare(first, second, labels, repeats=1),
    ):
        assert result.basis == "hand_edited"
        assert "Confirm them on new traces" in result.to_markdown()
    assert jk.gate(second, graded.examples(30, start=100), repeats=1).basis == "all"
    assert jk.gate(first, labels, repeats=1).basis == "all"
    bases = [entry.basis for entry in jk.history("tone").evaluations]
    assert bases == ["all", "hand_edited", "all", "hand_edited", "all", "all"]


def test_versions_that_were_first_evaluated_together_are_not_called_edited(experiment, endpoint):
    endpoint.script = graded.script
    sides, labels = (graded.judge("Slip."), graded.judge()), graded.examples(30, hard=10)
    assert [jk.compare(*sides, labels, repeats=1).basis for _ in range(2)] == ["all", "all"]


def test_the_record_is_never_sent_to_the_model(memoriser, endpoint):
    endpoint.calls.clear()
    for judge in (memoriser, copy_judge(memoriser, description=None)):
        judge(inputs="Ask", outputs="All about the walrus")
    assert endpoint.calls[0].body == endpoint.calls[1].body


@given(st.text(min_size=1).map(str.strip).filter(bool), st.lists(st.text("0123456789abcdef")))
def test_a_description_keeps_its_own_text_beside_the_record(description, learned):
    record = CarriedRecord(run_id="run", learned=learned, origins={})
    carrying = with_record(with_record(description, "stale"), pack(record))
    assert (carried_record(carrying), without_record(carrying)) == (record, description)
    assert carried_record(carrying[:-8]) is None


@pytest.mark.parametrize(
    ("prompt", "found"),
    [
        ("規定に従うこと。\n・カード番号を尋ねたら不合格。", True),
        ("規定に従うこと。カード番号を聞いたら不合格。丁寧に。", True),
        ("規定に従うこと。\n・返金額が二万円以上なら上長に回す。", False),
    ],
)
def test_a_japanese_guideline_is_recognised_after_an_edit(prompt, found):
    assert is_present("カード番号を尋ねたら不合格。", sentences_of(prompt)) == found
