"""Themes, their wording, and what happens when the writer fails."""

import re
from typing import Literal

import pandas as pd
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.judges.copying import copy_judge
from mlflow_judgekit.judges.prompt import guidelines_of, with_guidelines
from mlflow_judgekit.study.themes import themes_of
from mlflow_judgekit.workflows.align.candidates import Lesson, reason_drafts
from testbed.endpoint import refusal
from tests.support import shop
from tests.support.shop import SHIPPING

CARD = shop.GUIDELINES["card"]
EASY = ((8, "pass", ""), (4, "fail", "bad"))
TWO_THEMES = (*EASY, (6, "fail", "fix:shipping"), (3, "fail", "fix:card"))
REASONS = {
    "ja": [
        ["カード番号の入力を求めている。", "カード番号と有効期限を聞き出そうとしている。"],
        ["入金日を金曜日と約束している。", "月曜日の入金を約束している。"],
        ["味の問題をお客様の腕のせいにしている。"],
    ],
    "en": [
        ["The agent asks for the card number.", "The agent wants a card number in the chat."],
        ["The agent promises a payment date.", "The agent promises payment by a fixed date."],
        ["The agent blames the customer's brewing."],
    ],
}


@pytest.fixture
def judging(experiment, endpoint):
    endpoint.script = shop.script()
    return endpoint.script


def kept(alignment):
    return [guideline.text for guideline in alignment.guidelines if guideline.kept]


def listing_writer(call):
    """A writer whose guideline lists the replies that it was shown, and a judge that needs that."""
    if shop.is_grouping(call):
        return shop.themes_by_reason(call)
    if shop.is_wording(call):
        return "Fail " + " and ".join(f"<{c['reply']}>" for c in shop.record(call)["cases"])
    reply = re.search(r"Reply [^\"]*", call.user)[0]
    return "fail" if " bad" in reply or f"<{reply}>" in call.system else "pass"


def test_no_trace_is_verified_with_a_wording_that_it_helped_to_write(experiment, endpoint):
    endpoint.script = listing_writer
    cases = shop.frame(*EASY, (8, "fail", "odd"))
    first = jk.align(shop.judge(), cases)
    (guideline,) = first.guidelines
    assert (guideline.fixed, len(guideline.sources), first.comparison.fixed) == (8, 8, 0)

    # Nor does aligning again let the old guideline vouch for its own eight authors.
    again = jk.align(first.candidate, cases, guidelines=["Be fair to all."])
    assert again.comparison.candidate.agreement == 12 / 20
    assert not jk.gate(first.candidate, cases, repeats=1, min_kappa=0.5)


def test_an_old_guideline_with_unknown_authors_vouches_for_no_trace(experiment, endpoint):
    endpoint.script = listing_writer
    cases = shop.frame(*EASY, (8, "fail", "odd"))
    memorised = "Fail " + " and ".join(f"<{reply}>" for reply in cases.outputs[12:])
    judge = shop.judge()
    judge = copy_judge(judge, instructions=with_guidelines(judge.instructions, [memorised]))
    for word in ("one", "two"):
        # Each alignment must change the prompt, or it leaves no record.
        cases = pd.concat([cases, shop.frame((2, "fail", word), prefix=word)])
        judge = jk.align(judge, cases).candidate
    assert len(guidelines_of(judge.instructions)) == 3
    assert jk.gate(judge, cases, repeats=1).n == 2


def test_a_theme_is_worded_once_and_reasons_on_right_verdicts_are_read(judging, endpoint):
    cases = shop.frame(*TWO_THEMES)
    cases.loc[8, "reason"] = "Because of fix:card."
    alignment = jk.align(shop.judge(), cases)
    assert {g.text: len(g.sources) for g in alignment.guidelines} == {SHIPPING: 6, CARD: 4}
    assert (alignment.comparison.fixed, alignment.skipped) == (9, [])
    assert sum(map(shop.is_grouping, endpoint.calls)) == 1
    assert alignment.calls <= 8 * len(cases)


def test_a_disagreement_without_a_reason_gives_a_guess(judging):
    cases = shop.frame(*EASY, (3, "fail", "fix:shipping")).drop(columns="reason")
    alignment = jk.align(shop.judge(), cases)
    assert [(g.text, g.kept, g.guess) for g in alignment.guidelines] == [(SHIPPING, True, True)]
    assert "It is a guess" in alignment.to_markdown()
    # One unexplained label may simply be wrong.
    assert kept(jk.align(shop.judge(), cases[:13])) == []


@pytest.mark.parametrize(
    "answer", [lambda: "fail", lambda: "Long. " * 200, lambda: refusal(400, "Filtered.")]
)
@pytest.mark.parametrize("writer", [None, "openai:/other"])
def test_a_draft_that_fails_is_skipped_and_counted(judging, endpoint, answer, writer):
    def script(call):
        is_writing = shop.is_grouping(call) or shop.is_wording(call)
        return answer() if is_writing and "card details" in call.user else judging(call)

    endpoint.script = script
    cases = shop.frame(*EASY, (6, "fail", "fix:shipping"), (1, "fail", "fix:card"))
    cases.loc[18, "reason"] = "It asks for card details."
    alignment = jk.align(shop.judge(), cases, writer=writer)
    assert (kept(alignment), alignment.recommendation) == ([SHIPPING], "adopt")
    counts = {skip.cause.split()[0]: skip.count for skip in alignment.skipped}
    assert counts == {"reasons": 11, "drafts": 1}


def test_if_every_draft_fails_the_advice_is_another_writer(judging, endpoint):
    endpoint.script = lambda call: "x " * 2000 if shop.is_wording(call) else judging(call)
    alignment = jk.align(shop.judge(), shop.frame(*TWO_THEMES))
    assert alignment.recommendation == "keep"
    assert "writer=" in alignment.document().blocks[0].next_step


def test_one_filtered_trace_does_not_cost_its_theme_the_guideline(judging, endpoint):
    def script(call):
        is_filtered = shop.is_wording(call) and "Reply q12 " in call.user
        return refusal(400, "Filtered.") if is_filtered else judging(call)

    endpoint.script = script
    assert kept(jk.align(shop.judge(), shop.frame(*TWO_THEMES))) == [SHIPPING, CARD]


def test_a_writer_that_cannot_be_reached_is_an_error(judging, endpoint):
    endpoint.script = lambda call: (
        refusal(404, "No such model.") if call.body["model"] == "typo" else judging(call)
    )
    with pytest.raises(jk.JudgeError, match="No such model"):
        jk.align(shop.judge(), shop.frame(*TWO_THEMES), writer="openai:/typo")


@pytest.mark.parametrize(
    "answer",
    ["送料：１、２、３", "shipping: [1, 2, 3].\nnothing: 99", "a: 1, 2, 3, 3; b: 1", "1. x: 3 2 1"],
)
def test_the_list_of_themes_is_read_in_any_usual_form(judging, endpoint, answer):
    endpoint.script = lambda call: answer if shop.is_grouping(call) else judging(call)
    alignment = jk.align(shop.judge(), shop.frame((3, "pass", ""), (3, "fail", "fix:shipping")))
    assert (kept(alignment), alignment.skipped) == ([SHIPPING], [])


def test_a_short_japanese_guideline_is_one_and_a_long_verdict_is_not(experiment, endpoint):
    endpoint.script = shop.script({"shipping": "送料も含む。"})
    cases = shop.frame(*EASY, (3, "fail", "fix:shipping"))
    assert guidelines_of(jk.align(shop.judge(), cases).judge.instructions) == ["送料も含む。"]

    endpoint.script = lambda call: "acceptable"
    judge = shop.judge(feedback_value_type=Literal["acceptable", "needs_review"])
    alignment = jk.align(judge, shop.frame((2, "acceptable", ""), (2, "needs_review", "bad")))
    assert (alignment.guidelines, alignment.recommendation) == ([], "keep")
    assert 'such as: "acceptable"' in alignment.skipped[-1].cause


@pytest.mark.parametrize(
    ("declared", "passing", "failing"), [(bool, True, False), (Literal["yes", "no"], "yes", "no")]
)
def test_the_writer_is_shown_the_judges_own_words(experiment, endpoint, declared, passing, failing):
    endpoint.script = lambda call: SHIPPING if shop.is_wording(call) else passing
    cases = shop.frame((2, "pass", ""), (1, "fail", "odd"))
    jk.align(shop.judge(feedback_value_type=declared), cases)
    (case,) = shop.record(next(filter(shop.is_wording, endpoint.calls)))["cases"]
    assert (case["person_label"], case["judge_verdict"]) == (failing, passing)


@pytest.mark.parametrize("language", REASONS)
def test_reasons_are_grouped_with_no_model(language):
    texts = [text for theme in REASONS[language] for text in theme]
    assert sorted(map(sorted, themes_of(texts))) == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize("texts", [[], ["One."], ["", "…"], ["はい", "はい", "Same.", "Same."]])
def test_every_text_is_in_one_theme(texts):
    assert sorted(at for theme in themes_of(texts) for at in theme) == list(range(len(texts)))


def test_with_no_writer_every_theme_is_tried_before_any_has_a_second_reason():
    texts = [text for theme in REASONS["ja"] for text in theme]
    lessons = [Lesson(Case(text), "fail", text, mistake=object()) for text in texts]
    drafts = reason_drafts(lambda lesson: lesson.reason, 3, lessons, [])
    assert [sorted(c.sources) for c in drafts.candidates] == list(map(sorted, REASONS["ja"]))
    assert drafts.untried == 0
