import itertools
import json
from pathlib import Path

import mlflow
import pytest
from mlflow.genai import scorer

import mlflow_judgekit as jk
from tests.support.rubrics import faq_rubric, log_answer, marked_scores, row


@pytest.fixture
def rubric(experiment, endpoint):
    endpoint.script = marked_scores
    return faq_rubric()


@scorer
def stars(outputs):
    mark = outputs.strip("Answer []")
    return int(mark) if mark.isdigit() else None


def compare(old, new, *questions, **options):
    return jk.regress(stars, old, new, *questions, scale=(1, 5), **options)


def rows(marks, start=0, **more):
    return [row(i, None if mark == "-" else mark, **more) for i, mark in enumerate(marks, start)]


def skipped(result):
    return {skip.cause: skip.count for skip in result.skipped}


def test_a_category_that_got_worse_is_flagged_though_the_mean_rose(rubric):
    old = rows(["3 3 5 5"] * 30, category="beans") + rows("5" * 5, 30, category="payments")
    new = rows(["5 5 5 5"] * 30, category="beans") + rows(["1 2 5 5"] * 5, 30, category="payments")
    result = jk.regress(rubric, old, new[::-1])
    assert (result.n, result.decision, result.regressed, bool(result)) == (
        35,
        "better",
        True,
        False,
    )
    assert result.delta == pytest.approx((30 * 4 - 5 * 7) / 35)
    assert sum(c.delta for c in result.criteria.values()) == pytest.approx(result.delta)
    assert (result.flagged, result.categories["payments"].decision) == (["payments"], "worse")
    assert result.ceiling == ["relevance", "clarity"]
    assert [(answer.old, answer.new) for answer in result.worse] == [(20, 13)] * 5
    assert result.worse[0].reason.startswith("accuracy 1: Its accuracy is 1. Suggestion: Improve")
    assert "better overall. It got worse in payments." in repr(result)
    (run,) = mlflow.search_runs(output_format="list")
    assert run.data.metrics["category/payments/delta"] == -7
    stored = {file.path for file in mlflow.MlflowClient().list_artifacts(run.info.run_id)}
    assert {"report.html", "answers.csv", "regression.json"} <= stored


def test_a_small_category_that_dropped_is_named_but_fails_nothing(experiment):
    old = rows("3" * 20, category="beans") + rows("55", 20, category="allergy")
    new = rows("5" * 20) + rows("11", 20)
    result = compare(old, new)
    assert (result.passed, result.flagged) == (True, ["allergy"])
    assert "dropped in allergy, which may be chance" in repr(result)
    assert compare(old, new, weights={"Allergy": 20}).delta == pytest.approx(-2)


def test_a_criterion_that_got_worse_is_a_regression_at_an_equal_total(rubric):
    result = jk.regress(rubric, rows(["5 5 5 2"] * 12), rows(["2 5 5 5"] * 12))
    assert (result.delta, result.criteria["accuracy"].decision) == (0, "worse")
    assert not result.passed


@pytest.mark.parametrize("n", [1, 2, 3, 4, 10])
def test_a_pass_rate_that_falls_from_all_to_none_fails(experiment, n):
    result = jk.regress(stars, rows("1" * n), rows("0" * n))
    assert (result.old, result.new, bool(result)) == (1, 0, False)


def test_four_of_ten_answers_that_turn_to_nonsense_fail_without_proof(rubric):
    results = (
        jk.regress(rubric, rows("5" * 10), rows("1111555555")),
        jk.regress(rubric, rows("3454345435"), rows("1111345435")),
        jk.regress(stars, rows("1" * 10), rows("0000111111")),
    )
    for result in results:
        assert (bool(result), result.likely_worse, result.incomplete) == (False, True, False)
    assert (result.decision, result.regressed) == ("inconclusive", False)
    assert repr(result).startswith("<Likely regression.")


def test_a_fall_that_chance_explains_passes_and_is_named(experiment):
    result = jk.regress(stars, rows("1111111000"), rows("0001111000"))
    assert (result.passed, result.likely_worse, result.dropped) == (True, False, True)
    assert "dropped overall, which may be chance" in repr(result)


def test_asking_one_app_more_often_is_no_change(experiment):
    # An app that fails once in 20 times passes ten single questions more often than not.
    once, often = rows("1" * 10), rows("1" * 10) * 19 + rows("0" * 10)
    assert jk.regress(stars, once, often).passed
    once, often = rows("1" * 12), rows("1" * 12) * 8 + rows("0" * 12) * 2
    assert jk.regress(stars, often, once).decision == "inconclusive"
    assert jk.regress(stars, once, rows("0" * 12) * 5).regressed


def test_missing_old_verdicts_cannot_hide_a_regression(experiment):
    result = compare(rows("xxxxxx5555"), rows("1111115555"))
    assert (result.n, result.delta, result.incomplete, result.passed) == (4, 0, True, False)
    assert compare(rows("xxxxxx5555"), rows("5" * 10)).passed
    assert compare(rows("xxxxxx5555"), rows("xxxxxx5555")).passed


def test_identical_answers_are_judged_once(rubric, endpoint):
    result = jk.regress(rubric, rows("345"), rows("345"))
    assert (len(endpoint.calls), result.unchanged, result.delta) == (3 * 4, 3, 0)
    assert result.usage.verdicts == 3 * 4


def test_questions_pair_whatever_their_width_and_spacing(experiment):
    old = rows("345")
    new = [{**each, "question": f" {each['question']}".replace("?", "？")} for each in old]
    assert compare(old, new).unchanged == 3


def chat(system, *turns, mark):
    roles = itertools.cycle(["user", "assistant"])
    messages = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
    inputs = {"messages": [{"role": "system", "content": system}, *messages]}
    return {"inputs": inputs, "answer": f"Answer [{mark}]"}


def test_the_judge_is_sent_each_apps_own_inputs(experiment):
    sent = []

    @scorer
    def recording(inputs, outputs):
        sent.append({"inputs": inputs, "answer": outputs})
        return True

    old, new = chat("Be brief.", "Hi?", mark=4), chat("Be kind.", "Hi?", mark=5)
    result = jk.regress(recording, [old], [new], ["Hi?"])
    assert (result.n, sorted(sent, key=str)) == (1, [old, new])
    assert list(result.to_frame().question) == ["Hi?", "Hi?"]


def test_conversations_that_end_in_the_same_word_do_not_pair(experiment):
    cancel, renew = (("Cancel it.", "Sure?", "Yes"), ("Renew it.", "Sure?", "Yes"))
    with pytest.raises(jk.InputError, match="share no question"):
        compare([chat("", *cancel, mark=5)], [chat("", *renew, mark=5)])
    old = [chat("Old", *cancel, mark=5), chat("Old", *renew, mark=2)]
    result = compare(old, [chat("New", *renew, mark=2), chat("New", *cancel, mark=1)])
    assert (result.n, result.unchanged, [answer.delta for answer in result.worse]) == (2, 1, [-4])


def test_repeating_a_question_adds_no_evidence(experiment):
    once, often = compare(rows("333"), rows("545")), compare(rows("333") * 9, rows("545") * 9)
    assert (often.n, often.delta_low, often.decision) == (3, once.delta_low, "inconclusive")


@pytest.mark.parametrize(
    ("new", "n", "left_out"),
    [
        (rows("5" * 10), 10, {"Questions missing from the new answers": 10}),
        (rows("5" * 10 + "x" * 10), 10, {"New answers with no verdict": 10}),
        (rows("5" * 10 + "-" * 10), 20, {}),
    ],
    ids=["left out", "no verdict", "no answer"],
)
def test_the_new_app_cannot_win_by_what_it_lacks(experiment, new, n, left_out):
    result = compare(rows("4" * 20), new)
    assert (result.n, skipped(result)) == (n, left_out)
    assert result.decision != "better"
    assert not result.passed


def test_questions_with_no_weight_are_shown_as_left_out(experiment):
    old = rows("333", category="beans") + rows("55", 3, category="chat")
    result = compare(old, rows("33355"), weights={"chat": 0})
    (skip,) = result.to_dict()["skipped"]
    assert (result.n, skip["count"], skip["cause"] in result.to_html()) == (3, 2, True)


def test_the_kappa_shown_comes_with_its_missing_verdicts(rubric):
    labels = [row(i, mark, label=label) for i, (mark, label) in enumerate(["11", "55", "91", "55"])]
    jk.evaluate(rubric["accuracy"], labels, repeats=1)
    result = jk.regress(rubric, rows("4"), rows("5"))
    assert (result.judges["accuracy"].kappa, result.judges["accuracy"].error_rate) == (1, 0.25)
    assert "25%" in result.to_markdown()


def test_a_gain_that_survives_the_missing_scores_is_better(experiment):
    result = compare(rows("3" * 30 + "x"), rows("5" * 29 + "x5") + rows("1", 99))
    assert (result.n, result.decision, result.passed) == (29, "better", True)
    assert skipped(result) == {
        "Questions that only the new app was asked": 1,
        "Old answers with no verdict": 1,
        "New answers with no verdict": 1,
    }


def test_a_category_that_vanished_leaves_the_test_incomplete(experiment):
    old = rows("3" * 40, category="beans") + rows("5", 40, category="allergy")
    result = compare(old, rows("5" * 40))
    assert (result.decision, result.incomplete, result.passed) == ("better", True, False)


def test_both_answers_are_judged_against_one_reference(rubric, endpoint):
    old = [row(1, "4", reference="Stale"), row(2, "4", reference="Only")]
    new = [row(1, "5", reference="Fresh"), row(2, "5", reference=None)]
    result = jk.regress(rubric, old, new)
    assert (result.n, result.references_changed) == (2, 1)
    assert not any("Stale" in call.user for call in endpoint.calls)


def test_pairing_on_an_id(experiment):
    old = [row(i, "5", id=i) for i in range(3)]
    new = [row(f"{i} again", str(i + 1), id=i) for i in (2, 0)]
    with pytest.raises(jk.InputError, match=r"share no question.*on="):
        compare(old, new)
    assert [(a.id, a.delta) for a in compare(old, new, on="id").worse] == [("0", -4), ("2", -2)]


def test_answers_that_pair_on_an_id_need_not_repeat_the_question(rubric):
    result = jk.regress(rubric, [row(1, "5", id="a")], [{"id": "a", "answer": "[4]"}], on="id")
    assert (result.delta, result.worse[0].question) == (-4, "Question 1?")


def test_traces_with_a_failed_one_and_references_from_the_questions(rubric):
    for version, marks in (("v1", "44"), ("v2", "5-")):
        for each in rows(marks):
            last = log_answer(each["question"], each["answer"], None, version=version)
    questions = rows("--", category="beans")
    result = jk.regress(rubric, "tags.version=v1", "tags.version=v2", questions)
    assert (result.n, result.delta, result.unanswered) == (2, -4, {"old": 0, "new": 1})
    assert list(result.categories) == ["beans"]
    assert last in result.worse[0].new_url
    sides = (mlflow.search_traces(filter_string=f"tags.version = '{v}'") for v in ("v1", "v2"))
    assert jk.regress(rubric, *sides, questions).delta == -4


def test_predict_functions(experiment, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2-hunter2")

    def old(question, tone):
        yield from ("Answer ", "[4]")

    async def new(inputs):
        if inputs["question"] == "b":
            raise RuntimeError("hunter2-hunter2 was refused")
        return "Answer [5]"

    questions = [{"inputs": {"question": text, "tone": "kind"}} for text in "abc"]
    result = compare(old, new, questions, workers=2)
    assert (result.old, result.new) == pytest.approx((4, 11 / 3))
    assert result.worse[0].reason == "The app gave no answer. RuntimeError: [hidden] was refused."
    assert compare(rows("33"), lambda question: "4").delta == 1
    assert compare(lambda question: "2", lambda question: "4", ["a", "b"]).delta == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"bean": 2}}, "The categories: beans"),
        ({"weights": {"beans": -1}}, "from 0 to"),
        ({"weights": {"beans": float("nan")}}, "from 0 to"),
        ({"weights": {"beans": 0}}, "Every category has the weight 0"),
        ({"by": "topic"}, "They have: category"),
        ({"on": "ticket"}, "share no 'ticket'"),
        ({"max_calls": 3}, "needs 16 model calls"),
    ],
)
def test_bad_input_is_refused_before_the_app_is_called(rubric, endpoint, options, message):
    asked = []
    with pytest.raises(jk.JudgekitError, match=message):
        jk.regress(rubric, rows("55", category="beans"), asked.append, **options)
    assert (asked, endpoint.calls, len(mlflow.search_runs())) == ([], [], 0)


def test_a_broken_old_app_is_no_baseline(experiment):
    with pytest.raises(jk.InputError, match="first error: ZeroDivisionError"):
        compare(lambda question: 1 / 0, rows("55"))
    with pytest.raises(jk.InputError, match="need questions"):
        compare(str, str)


def test_the_kappa_shown_is_that_of_this_very_judge(rubric):
    labels = [row(i, mark, label=label) for i, (mark, label) in enumerate(["11", "55", "51", "55"])]
    evaluation = jk.evaluate(rubric["accuracy"], labels, repeats=1)
    result = jk.regress(rubric, rows("4"), rows("5"))
    trust = result.judges["accuracy"]
    assert (trust.kappa, trust.n, trust.run_id) == (0.5, 4, evaluation.run_id)
    assert "people: faq_completeness, faq_relevance, faq_clarity." in " ".join(str(result).split())
    reworded = faq_rubric(criteria={"accuracy": "Is it right?"})
    assert not jk.regress(reworded, rows("4"), rows("5")).judges["accuracy"].measured


def test_the_kappa_shown_is_the_one_that_a_gate_goes_by(rubric):
    marks = ["11", "55", "45", "21", "33", "54"]
    labels = [row(i, mark, label=label) for i, (mark, label) in enumerate(marks)]
    gate = jk.gate(rubric["accuracy"], labels, repeats=1)
    result = jk.regress(rubric, rows("4"), rows("5"))
    keys = ("measure", "kappa", "kappa_low", "kappa_high", "basis", "n", "run_id")
    assert [result.judges["accuracy"][key] for key in keys] == [gate[key] for key in keys]
    assert (gate.measure, "Weighted kappa" in result.to_markdown()) == ("kappa_weighted", True)


def test_the_commands_exit_codes(rubric, judgekit):
    same = rows("5" * 10, category="beans")
    files = {
        "old": same + rows("5", 10, category="allergy"),
        "dip": same + rows("1", 10),
        "bad": rows("1" * 11),
        "likely": rows("4445555555") + rows("1", 10),
    }
    for name, content in files.items():
        Path(f"{name}.json").write_text(json.dumps(content))

    def code(new, *flags):
        return judgekit(
            "regress", jk.example_path("faq_en.yaml"), "old.json", new, *flags
        ).exit_code

    def codes(new):
        levels = ("never", "worse", "dropped")
        return [code(new), *(code(new, "--fail-on", level) for level in levels)]

    assert codes("bad.json") == [1, 0, 1, 1]
    assert codes("likely.json") == [1, 0, 0, 1]
    assert codes("dip.json") == [0, 0, 0, 1]
    assert [code("gone.json"), code("gone.py:answer"), code("dip.json", "--weight", "x")] == [2] * 3


def test_fail_on_dropped_needs_no_category(rubric, judgekit):
    for name, marks in (("old", "5" * 10), ("new", "1115555555")):
        Path(f"{name}.json").write_text(json.dumps(rows(marks)))
    arguments = ("regress", jk.example_path("faq_en.yaml"), "old.json", "new.json")
    assert judgekit(*arguments).exit_code == 0
    assert judgekit(*arguments, "--fail-on", "dropped").exit_code == 1


def test_the_command_calls_an_app_and_keeps_its_json_clean(rubric, judgekit, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("old.json").write_text(json.dumps(rows("44")))
    Path("app.py").write_text("def answer(question):\n    print(question)\n    return 'Yes [5]'\n")
    rubric.register()
    printed = judgekit("regress", "faq", "old.json", "app.py:answer", "--json")
    assert json.loads(printed.stdout)["delta"] == 4
