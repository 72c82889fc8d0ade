"""Every next step can be followed, in Python and in a terminal, and agrees with its page."""

import pytest
from mlflow.genai import make_judge, scorer

import mlflow_judgekit as jk
from tests.support import monitoring, shop
from tests.support.advice import (  # noqa: F401
    FEW,
    GOOD,
    POOR,
    PROMISING,
    InPython,
    InTerminal,
    Page,
    answer_all,
    evaluate,
    judge_file,
    reader,
    registered,
    unlabelled,
)

pytestmark = pytest.mark.usefixtures("experiment")


@pytest.fixture(autouse=True)
def scripted(endpoint):
    endpoint.script = shop.script()


def in_service():
    return jk.load_judge("refund").instructions


def compare(reader, old="refund@1", new="refund@2"):
    return reader.types(f"jk.compare({old!r}, {new!r})", f"judgekit compare {old} {new}")


def test_the_advice_leads_from_a_label_file_to_a_better_judge_in_service(reader):
    registered()
    shop.frame(*POOR).to_csv("our labels.csv", index=False)
    page = reader.types(
        'jk.import_labels("our labels.csv", "refund")',
        "judgekit labels import 'our labels.csv' --judge refund",
    )
    page = reader.types(page.step("evaluate"))
    page = reader.types(page.step("align"))
    assert page.result.recommendation == "adopt"
    reader.types(page.headline.command)
    assert shop.SHIPPING in in_service()


def test_the_advice_proves_a_promising_alignment(reader):
    registered()
    shop.labels(*PROMISING)
    unlabelled((4, ""), (12, "fix:shipping"))
    alignment = reader.types('jk.align("refund")', "judgekit align refund")
    review = reader.types(alignment.headline.command)
    answer_all(review.result, "fail")
    assert review.headline.command == alignment.step("compare")
    comparison = reader.types(review.headline.command)
    assert comparison.result.decision == "better"
    reader.types(comparison.headline.command)
    assert shop.SHIPPING in in_service()


@pytest.mark.parametrize("source", ["stored", "file"])
def test_no_step_lets_the_judge_learn_from_cases_that_were_set_aside(reader, endpoint, source):
    registered()
    frame = shop.frame(*POOR).assign(split="train")
    frame.loc[len(frame)] = ["secret", "Set aside?", "Aside fix:card", "fail", "Aside.", "test"]
    if source == "stored":
        jk.import_labels(frame, "refund")
        python, flags = 'jk.load_labels("refund", tags={"split": "train"})', ""
    else:
        frame.rename(columns={"label": "mark"}).to_csv("all.csv", index=False)
        python = 'jk.read_labels("all.csv", "refund", label="mark").where(split="train")'
        flags = "--labels all.csv --label mark"
    if isinstance(reader, InTerminal):
        first = reader.types(f"judgekit evaluate refund {flags} --tag split=train --repeats 1")
    else:
        reader.variables["labels"] = eval(python, reader.variables)
        first = reader.types('jk.evaluate("refund", labels, repeats=1)')
    run_id = first.result.run_id
    gate = reader.types(f"jk.gate({run_id!r})", f"judgekit gate {run_id}")
    assert gate.step("align") == first.step("align")
    assert reader.types(gate.step("align")).result.n == 20
    if isinstance(reader, InTerminal):
        # The same run, opened in Python, gives the filters in Python.
        assert InPython().types(Page(jk.load_evaluation(run_id)).step("align")).result.n == 20
    assert not any("Aside" in call.user for call in endpoint.calls)


def test_a_terminal_gives_no_step_that_learns_from_labels_which_it_cannot_name(
    judgekit, monkeypatch
):
    registered()
    run_id = jk.evaluate("refund", shop.labels(*POOR)[:19], repeats=1).run_id
    page = InTerminal(judgekit, monkeypatch).types(f"judgekit gate {run_id}")
    assert "labels that it may learn from" in page.advice
    assert not page.steps


def test_objects_are_called_by_the_names_of_their_parameters():
    reader = InPython()
    reader.variables |= {"judge": shop.judge(), "labels": shop.frame(*GOOD)}
    page = reader.types("jk.evaluate(judge, labels, repeats=1)")
    assert page.steps == ["jk.gate(judge, labels=labels)"]
    assert reader.types(page.steps[0]).result.passed


@pytest.mark.parametrize("name", ["my tone", 'it\'s "ok" $HOME', "返金 方針", "-v"])
def test_names_stay_text(reader, name):
    judge_file("my judge.yaml")
    jk.import_labels(shop.frame(*FEW, (2, None, "")), name)
    page = reader.types(
        f'jk.evaluate("my judge.yaml", {name!r}, repeats=1)',
        "judgekit evaluate 'my judge.yaml' --repeats 1 --labels "
        + "'{}'".format(name.replace("'", "'\\''")),
    )
    review = reader.types(page.step("review")).result
    assert (review.name, review.n) == (name, 2)


def test_an_earlier_version_keeps_its_number(reader):
    registered()
    shop.labels(*GOOD)
    run_id = evaluate(reader).result.run_id
    registered(shop.judge("Be brief."))
    step = Page(jk.load_evaluation(run_id)).step("gate")
    assert InPython().types(step).result.judge.version == 1


def test_a_direction_carries_over(reader, endpoint):
    endpoint.script = lambda call: " bad" in call.user
    prompt = "Is {{ outputs }} rude?"
    registered(make_judge("refund", prompt, model="openai:/scripted", feedback_value_type=bool))
    shop.labels(*GOOD)
    page = reader.types(
        'jk.evaluate("refund", passing=False, repeats=1)',
        "judgekit evaluate refund --passing false --repeats 1",
    )
    assert reader.types(page.step("gate")).result.passed


def test_a_chosen_threshold_carries_over(reader, endpoint):
    endpoint.script = lambda call: 0.2 if " bad" in call.user else 0.9
    prompt = "Score {{ outputs }}."
    registered(make_judge("refund", prompt, model="openai:/scripted", feedback_value_type=float))
    shop.labels(*GOOD)
    page = reader.types(
        'jk.evaluate("refund", threshold="auto", repeats=1)',
        "judgekit evaluate refund --threshold auto --repeats 1",
    )
    gate = reader.types(page.step("gate")).result
    assert gate.evaluation.threshold == page.result.threshold


def test_align_is_not_advised_for_a_judge_that_it_refuses():
    @scorer
    def refund(outputs):
        return "pass"

    labels = shop.labels(*POOR)
    for result in (jk.evaluate(refund, labels, repeats=1), jk.gate(refund, labels, repeats=1)):
        assert "another prompt or another model" in Page(result).advice
        assert "align" not in Page(result).text


def test_review_is_advised_only_where_it_can_queue_a_trace(reader):
    registered()
    shop.labels(*FEW)
    shop.frame(*FEW).to_csv("few.csv", index=False)
    pages = [
        evaluate(reader),
        reader.types('jk.gate("refund")', "judgekit gate refund"),
        reader.types('jk.check_labels("refund")', "judgekit labels check refund"),
    ]
    assert all("No unlabelled trace is left" in page.advice and not page.steps for page in pages)
    unlabelled((2, ""))
    on_file = reader.types('jk.check_labels("few.csv")', "judgekit labels check few.csv")
    assert "to your table" in on_file.advice
    review = reader.types(evaluate(reader).step("review"))
    assert review.result.n == 2
    answer_all(review.result, "pass")
    assert reader.types(review.step("evaluate")).result.n == 8


def test_an_import_advises_what_its_labels_and_the_registry_allow(reader):
    def imported(frame):
        frame.to_csv("labels.csv", index=False)
        return reader.types(
            'jk.import_labels("labels.csv", "refund")',
            "judgekit labels import labels.csv --judge refund",
        )

    blank = imported(shop.frame((3, None, ""), prefix="new"))
    assert blank.steps == [blank.step("review")]
    review = reader.types(blank.steps[0])
    assert (review.result.n, review.steps) == (3, [])
    (without_a_judge,) = imported(shop.frame(*FEW)).steps
    assert reader.types(without_a_judge).result.n == 6


def test_a_worse_version_in_service_is_taken_back(reader):
    registered(shop.judge(shop.SHIPPING), shop.judge())
    shop.labels(*POOR)
    gate = reader.types(
        'jk.gate("refund", baseline="refund@1")', "judgekit gate refund --baseline refund@1"
    )
    page = compare(reader)
    assert page.advice.startswith("Go back to refund v1")
    assert page.headline.command in gate.steps
    reader.types(page.headline.command)
    assert shop.SHIPPING in in_service()


def test_a_better_version_in_service_needs_no_step(reader):
    registered(shop.judge(), shop.judge(shop.SHIPPING))
    shop.labels(*POOR)
    assert compare(reader).advice == "Keep refund v2, which is the version in service."
    assert compare(reader, "refund@2", "refund@1").advice == "Keep refund v2."


def test_a_third_version_in_service_is_not_replaced_unseen(reader):
    registered(shop.judge(), shop.judge(shop.SHIPPING), shop.judge("Be brief."))
    shop.labels(*POOR)
    page = compare(reader)
    assert page.advice.startswith("Neither is the version in service, which is v3.")
    page = reader.types(page.headline.command)
    reader.types(page.headline.command)
    assert shop.SHIPPING in in_service()


def test_a_better_file_is_registered(reader):
    registered()
    judge_file("new.yaml", shop.SHIPPING)
    shop.labels(*POOR)
    reader.types(compare(reader, "refund", "new.yaml").headline.command)
    assert shop.SHIPPING in in_service()


def test_an_undecided_comparison_is_settled_by_its_steps(reader):
    registered(shop.judge(), shop.judge(shop.SHIPPING))
    shop.labels(*PROMISING)
    unlabelled((4, ""), (12, "fix:shipping"))
    page = compare(reader)
    assert page.advice.startswith("refund v2 is the version in service, and can stay")
    assert "Keep refund v1" not in page.text
    assert "within" not in page.text
    review = reader.types(page.headline.command)
    answer_all(review.result, "fail")
    assert reader.types(review.headline.command).result.decision == "better"


def test_the_cheaper_of_two_equal_judges_is_the_only_one_advised():
    judges = [shop.judge(), jk.policy_judge("refund", ["Be fair."], model="openai:/small")]
    rows = shop.frame((40, "pass", ""), (40, "fail", "bad"))
    for costs, advice in [((9, 1), "Use openai:/small."), ((1, 9), "Keep openai:/scripted.")]:
        prices = dict(zip(["openai:/scripted", "openai:/small"], costs, strict=True))
        page = Page(jk.compare(*judges, rows, costs=prices, repeats=1))
        assert (page.result.decision, page.advice) == ("inconclusive", advice)
        assert page.result.cheapest in page.advice


def test_a_judge_that_is_worse_than_its_own_past_is_not_told_to_keep_itself(reader, endpoint):
    registered()
    shop.labels(*GOOD)
    run_id = evaluate(reader).result.run_id
    endpoint.script = lambda call: "pass" if " bad" in call.user else "fail"
    gate = reader.types(
        f'jk.gate("refund", baseline={run_id!r})', f"judgekit gate refund --baseline {run_id}"
    )
    assert f"against refund v1 (run {run_id[:8]})" in gate.text
    for page in (gate, compare(reader, run_id, "refund")):
        assert "the model behind it has probably changed" in page.advice
        assert "Keep" not in page.text
    watch = reader.types('jk.watch("refund")', "judgekit watch refund")
    history = reader.types('jk.history("refund")', "judgekit history refund")
    assert watch.headline.command == history.headline.command
    reader.types(watch.headline.command)
    assert not jk.watch("refund").drifted


def test_missing_verdicts_are_mended_before_more_labels_are_asked_for():
    rows = shop.frame((6, "pass", ""), (6, "fail", "bad"), (1, "fail", ""), (1, "pass", "mute"))
    evaluation = jk.evaluate(shop.judge(), rows, repeats=1)
    ranking = jk.compare([shop.judge(), shop.judge("A."), shop.judge("B.")], labels=rows, repeats=1)
    for result in (evaluation, jk.gate(evaluation), ranking):
        assert Page(result).advice.startswith("Mend the causes")


def test_a_handout_comes_back_by_its_step(reader):
    registered()
    unlabelled((3, ""))
    page = reader.types(
        'jk.export_labels("refund", "for abe.xlsx", unlabelled=True)',
        "judgekit labels export 'for abe.xlsx' --judge refund --unlabelled",
    )
    assert reader.types(page.step("import")).result.name == "refund"


def test_a_rare_class_is_named_only_when_it_is_rare():
    def reason(fails):
        rows = [{"outputs": str(n), "label": n >= fails} for n in range(16)]
        return jk.check_labels(rows).enough_reason

    assert "at least 5 cases labelled 'fail'" in reason(2)
    assert "at least" not in reason(8)


def test_an_empty_review_says_where_more_traces_come_from():
    jk.import_labels([{"outputs": "a", "label": "pass"}], "tone")
    assert "Log more" in Page(jk.review("tone")).advice


def test_an_estimate_advises_the_random_sample_that_frees_it_of_its_assumption(reader):
    registered()
    shop.labels(*GOOD)
    monitoring.traces(50)
    estimate = 'jk.estimate("refund")', "judgekit estimate refund"
    page = reader.types(*estimate)
    assert page.result.method == "corrected"
    answer_all(reader.types(page.step("review")).result, "pass")
    assert reader.types(*estimate).result.method == "stratified"
