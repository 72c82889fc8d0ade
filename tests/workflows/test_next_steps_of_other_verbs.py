"""The advice of the verbs beyond the core loop can be followed too, and agrees with its page."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml
from mlflow.genai import make_judge, scorer

import mlflow_judgekit as jk
from mlflow_judgekit.tracking.links import judge_url
from tests.support import monitoring, shop
from tests.support.advice import (  # noqa: F401
    GOOD,
    POOR,
    InPython,
    Page,
    answer_all,
    evaluate,
    judge_file,
    reader,
    registered,
    unlabelled,
)

pytestmark = pytest.mark.usefixtures("experiment")
ANSWERS = ((3, None, ""), (2, None, "bad"))


@pytest.fixture(autouse=True)
def scripted(endpoint):
    endpoint.script = shop.script()


def saved(path, *groups):
    frame = shop.frame(*groups)
    frame[["inputs", "outputs"] if frame.label.isna().all() else frame.columns].to_csv(
        path, index=False
    )


def with_option(reader, python, command, advice):
    """Type a step again, with the option that its advice names."""
    given = re.findall(r"`(--[\w-]+ \S+|\w+=\S+)`", advice)[-1]
    return reader.types(f"{python[:-1]}, {given})", f"{command} {given}")


def score(reader):
    saved("answers.csv", *ANSWERS)
    return reader.types(
        'jk.score("refund", "answers.csv", queue=False)',
        "judgekit score refund answers.csv --no-queue",
    )


def test_score_says_how_to_measure_a_judge_that_never_was(reader):
    registered()
    page = score(reader)
    assert "import their labels under the name 'refund'" in page.text
    assert "“For review”" in page.advice
    shop.labels(*GOOD)
    page = score(reader)
    assert "import their labels" not in page.text
    reader.types(page.step("evaluate"))
    page = score(reader)
    assert (page.result.judges["refund"].kappa, page.steps) == (1, [])


def test_scoring_traces_leads_through_a_review_to_a_measured_judge(reader):
    judge_file("my judge.yaml")
    unlabelled((3, ""), (2, "bad"))
    scoring = 'jk.score("my judge.yaml")', "judgekit score 'my judge.yaml'"
    page = reader.types(*scoring)
    assert "review queue" in page.advice
    answer_all(reader.types(page.step("review")).result, "pass")
    reader.types(page.step("evaluate"))
    assert reader.types(*scoring).result.judges["refund"].measured


def test_a_rubric_is_measured_whole(reader, endpoint):
    endpoint.script = lambda call: 5 if "Reply q0" in call.user else 2
    criteria = {"accuracy": "Is it right?", "tone": "Is it kind?"}
    settings = {"name": "faq", "model": "openai:/scripted", "reference": False}
    Path("faq.yaml").write_text(yaml.safe_dump({**settings, "criteria": criteria}))
    for name in criteria:
        jk.import_labels(shop.frame((1, 5, ""), (2, 2, "")), f"faq_{name}")
    saved("answers.csv", *ANSWERS)
    scoring = (
        'jk.score("faq.yaml", "answers.csv", queue=False)',
        "judgekit score faq.yaml answers.csv --no-queue",
    )
    reader.types(reader.types(*scoring).step("evaluate"))
    assert all(each.measured for each in reader.types(*scoring).result.judges.values())


def test_regress_says_how_to_measure_its_judge_and_keeps_its_direction(reader, endpoint):
    endpoint.script = lambda call: " bad" in call.user
    prompt = "Is {{ outputs }} rude?"
    registered(make_judge("refund", prompt, model="openai:/scripted", feedback_value_type=bool))
    shop.labels((4, "pass", ""), (4, "fail", "bad"))
    saved("old.csv", (10, None, ""))
    saved("new.csv", (10, None, "bad"))
    regress = (
        'jk.regress("refund", "old.csv", "new.csv", passing=False)',
        "judgekit regress refund old.csv new.csv --passing false",
    )
    page = reader.types(*regress)
    assert "got worse" in page.advice
    assert "Answers that got worse" in page.text
    assert reader.types(page.step("evaluate")).result.kappa == 1
    assert reader.types(*regress).result.judges["refund"].measured


@pytest.mark.parametrize("how", ["tags", "where", "slice", "rows"])
def test_an_evaluation_of_a_part_is_not_quoted_as_the_judges_figure(how):
    registered()
    frame = shop.frame((8, "pass", ""), (4, "fail", "bad"), (16, "fail", "fix:shipping"))
    frame["team"] = ["a"] * 12 + ["b"] * 16
    labels = jk.import_labels(frame, "refund")
    part = {
        "tags": lambda: jk.load_labels("refund", tags={"team": "a"}),
        "where": lambda: labels.where(team="a"),
        "slice": lambda: labels[:12],
        "rows": lambda: frame[:12],
    }[how]()
    if how != "rows":
        assert jk.evaluate("refund", part, repeats=1).kappa == 1
        page = score(InPython())
        assert page.result.judges["refund"].is_part
        assert "only on a part of the labels" in page.text
        assert page.steps == ['jk.evaluate("refund")']
        assert "only a part of the labels" in Page(jk.history("refund")).headline.text
    whole = jk.evaluate("refund", repeats=1)
    jk.evaluate("refund", part, repeats=1)
    page = score(InPython())
    quoted = page.result.judges["refund"]
    assert (quoted.run_id, quoted.kappa, quoted.is_part) == (whole.run_id, whole.kappa, False)
    assert "covered only a part of the labels (12)" in page.text
    assert "Agreed poorly" in page.text


def test_a_filter_in_a_terminal_marks_the_figure_too(judgekit):
    registered()
    jk.import_labels(shop.frame((3, "pass", ""), (3, "fail", "bad")).assign(team="a"), "refund")
    judgekit("evaluate", "refund", "--tag", "team=a", "--repeats", 1)
    assert score(InPython()).result.judges["refund"].is_part


def cascade():
    judge_file("cheap.yaml", "Be quick.")
    return (
        'jk.cascade("cheap.yaml", "refund")',
        "judgekit cascade cheap.yaml refund",
    )


def test_a_cascade_with_too_few_labels_names_a_loss_that_they_allow(reader):
    registered()
    shop.labels((20, "pass", ""), (20, "fail", "bad"))
    unlabelled((1, ""))
    page = reader.types(*cascade())
    assert page.headline.answer.endswith("Not on this evidence.")
    assert reader.types(page.step("review")).result.n == 1
    page = with_option(reader, *cascade(), page.advice)
    assert page.headline.answer.endswith("Yes.")
    assert "Real failures missed: 0 of 20, against 0 of 20" in page.headline.text
    assert InPython().types(page.headline.command).threshold == page.result.threshold


def test_a_cascade_on_a_poor_judge_leads_to_its_mistakes(reader):
    registered()
    shop.labels((20, "pass", ""), (4, "fail", "bad"), (16, "fail", "fix:shipping"))
    page = with_option(reader, *cascade(), reader.types(*cascade()).advice)
    assert page.advice.startswith("Improve the strong judge first.")
    assert len(reader.types(page.headline.command).result.disagreements) == 16


def test_a_cascade_of_your_own_code_is_loaded_with_that_code():
    @scorer
    def cheap(outputs):
        return "fail" if " bad" in outputs else "pass"

    reader = InPython()
    labels = shop.frame((20, "pass", ""), (20, "fail", "bad"))
    reader.variables |= {"cheap": cheap, "strong": shop.judge(), "labels": labels}
    page = reader.types("jk.cascade(cheap, strong, labels, max_loss=0.1)")
    assert reader.types(page.headline.command).threshold == page.result.threshold


def test_a_probe_asks_for_a_larger_sample_only_while_there_is_one(reader):
    registered()
    saved("labels.csv", (4, "pass", ""), (4, "fail", "bad"))
    python = 'jk.probe("refund", "labels.csv", only=["padding"], repeats=2)'
    command = "judgekit probe refund --labels labels.csv --only padding --repeats 2"
    page = reader.types(f"{python[:-1]}, sample=2)", f"{command} --sample 2")
    larger = with_option(reader, python, command, page.advice)
    assert larger.result.n == 2 * page.result.n
    assert larger.advice.startswith("Add more labelled cases to your table")


def test_a_probe_of_an_unsteady_judge_asks_for_no_more_traces():
    rows = shop.frame((4, "pass", ""), (4, "fail", "bad flip"))
    page = Page(jk.probe(shop.judge(), rows, only=["padding"], repeats=2))
    assert page.advice.startswith("More traces would not help")


@pytest.mark.parametrize(
    ("right", "wrong", "advice"),
    [(40, 0, "Evaluate it again"), (20, 20, "Read the disagreements"), (15, 1, "to your table")],
)
def test_agreement_advises_what_can_be_done_with_a_table(reader, right, wrong, advice):
    labels = ["pass", "fail"] * ((right + wrong) // 2)
    verdicts = [*labels[:right], *({"pass": "fail", "fail": "pass"}[x] for x in labels[right:])]
    pd.DataFrame({"label": labels, "v": verdicts}).to_csv("t.csv", index=False)
    page = reader.types('jk.agreement("t.csv", judge="v")', "judgekit agreement t.csv --judge v")
    assert advice in page.advice
    assert not page.steps


def test_history_opens_as_its_latest_evaluation_does(reader):
    registered()
    shop.labels(*POOR)
    history = 'jk.history("refund")', "judgekit history refund"
    evaluation = evaluate(reader)
    page = reader.types(*history)
    assert (page.headline.answer, page.advice) == (evaluation.headline.answer, evaluation.advice)
    assert page.headline.text.endswith(evaluation.headline.text)
    registered(shop.judge(shop.SHIPPING))
    page = reader.types(*history)
    assert "in service has not been evaluated" in page.headline.text
    reader.types(page.headline.command)
    page = reader.types(*history)
    assert "edited by hand" in page.text
    assert reader.types(page.step("compare")).result.decision == "better"
    jk.evaluate("refund@1", repeats=2)
    assert reader.types(*history).headline.text.startswith("refund v2 was last evaluated")


def test_several_judges_open_with_the_answer_and_lead_to_the_weakest(reader):
    registered(shop.judge(shop.SHIPPING), jk.policy_judge("tone", ["Hi."], model="openai:/small"))
    for name in ("refund", "tone"):
        jk.import_labels(shop.frame(*POOR), name)
    page = reader.types(
        'jk.evaluate(["refund", "tone"], repeats=1)', "judgekit evaluate refund tone --repeats 1"
    )
    assert page.headline.answer == "Can we rely on these judges? On 1 of 2."
    assert "9 of 10" in page.text
    assert reader.types(page.step("align")).result.baseline.name == "tone"


def test_a_threshold_carries_through_a_review_a_watch_and_a_history(reader, endpoint):
    endpoint.script = lambda call: 0.2 if " bad" in call.user else 0.9
    prompt = "Score {{ outputs }}."
    registered(make_judge("refund", prompt, model="openai:/scripted", feedback_value_type=float))
    shop.labels((3, "pass", ""), (3, "fail", "bad"))
    unlabelled((2, ""))
    page = reader.types(
        'jk.evaluate("refund", threshold=">= 0.5", repeats=1)',
        "judgekit evaluate refund --threshold '>= 0.5' --repeats 1",
    )
    review = reader.types(page.step("review"))
    answer_all(review.result, "pass")
    again = reader.types(review.step("evaluate")).result
    assert (again.n, again.threshold) == (8, ">= 0.5")
    endpoint.script = lambda call: 0.9 if " bad" in call.user else 0.2
    watch = reader.types('jk.watch("refund")', "judgekit watch refund")
    history = reader.types('jk.history("refund")', "judgekit history refund")
    assert watch.headline.command == history.headline.command
    assert reader.types(watch.headline.command).result.threshold == ">= 0.5"


def test_a_watch_leads_to_labels_on_recent_traffic(reader):
    registered()
    shop.labels((3, "pass", ""), (3, "fail", "bad"))
    evaluate(reader)
    monitoring.traces(2)
    watch = reader.types('jk.watch("refund")', "judgekit watch refund")
    assert reader.types(watch.headline.command).result.n == 2


def test_a_language_that_was_asked_for_carries_over(judgekit, monkeypatch):
    registered()
    shop.labels((3, "pass", ""), (3, "fail", "bad"))
    unlabelled((2, ""))
    arguments = "evaluate", "refund", "--repeats", 1, "--lang", "ja"
    (review,) = re.findall(r"`(judgekit review.*?)`", judgekit(*arguments).stdout)
    assert review == "judgekit review refund --lang ja"
    assert not judgekit(*shlex.split(review)[1:]).stdout.isascii()
    assert 'language="ja")' in str(jk.history("refund", language="ja"))
    monkeypatch.setenv("JUDGEKIT_LANG", "ja")
    assert "--lang" not in judgekit(*arguments).stdout


def test_registering_in_python_prints_the_link_that_the_command_gives(judgekit, capsys, experiment):
    judge_file("refund.yaml")
    jk.register_judge("refund.yaml")
    printed = re.findall(r"Judge refund v1 in MLflow: (\S+)", capsys.readouterr().err)
    # An older MLflow has no page for a version.
    link = judge_url(experiment, "refund", 1)
    assert printed == ([link] if link else [])
    output = judgekit("judge", "create", "refund.yaml").output
    assert re.findall(r"http\S+", output) == printed


def test_rulings_without_a_name_are_not_said_to_have_wrong_ids(judgekit):
    shop.labels((2, "pass", ""))
    Path("rulings.csv").write_text("id,ruling\nq0,fail\n")
    refused = judgekit("labels", "check", "rulings.csv")
    assert (refused.exit_code, "imported under, with `--judge`" in refused.stderr) == (2, True)
    assert judgekit("labels", "check", "rulings.csv", "--judge", "refund").exit_code == 0


def test_a_probe_that_moves_the_verdict_shows_the_examples_that_it_advises(judgekit, endpoint):
    endpoint.script = lambda call: (
        "fail" if " bad" in call.user and "Thank" not in call.user else "pass"
    )
    registered()
    saved("labels.csv", (2, "pass", ""), (12, "fail", "bad"))
    screen = judgekit("probe", "refund", "--labels", "labels.csv", "--repeats", 2).stdout
    assert "Read the examples" in screen
    assert "Changed reply" in screen


def test_an_incomplete_regression_test_lists_the_causes_that_it_advises_to_mend(judgekit):
    registered()
    saved("old.csv", (6, None, ""))
    saved("new.csv", (2, None, ""), (4, None, "mute"))
    screen = " ".join(judgekit("regress", "refund", "old.csv", "new.csv").stdout.split())
    assert "Mend the causes" in screen
    assert "Missing verdicts" in screen


def test_several_scores_lead_to_a_measurement_of_the_judge_that_lacks_one(reader):
    registered(shop.judge(), jk.policy_judge("tone", ["Hi."], model="openai:/small"))
    for name in ("refund", "tone"):
        jk.import_labels(shop.frame((2, "pass", ""), (2, "fail", "bad")), name)
    evaluate(reader)
    saved("answers.csv", *ANSWERS)
    page = reader.types(
        'jk.score(["refund", "tone"], "answers.csv", queue=False)',
        "judgekit score refund tone answers.csv --no-queue",
    )
    assert reader.types(page.step("evaluate")).result.judge.name == "tone"


def test_a_check_of_labels_leads_to_rulings_on_their_disputes(reader):
    rows = shop.frame((2, "pass", ""))
    votes = [rows.assign(reviewer="abe"), rows.assign(reviewer="bea", label="fail")]
    jk.import_labels(pd.concat(votes), "refund")
    page = reader.types('jk.check_labels("refund")', "judgekit labels check refund")
    (rule,) = (step for step in page.steps if "conflicts" in step)
    assert reader.types(rule).result.n == 2


def test_a_watch_moves_its_reference_by_its_step(reader):
    registered()
    shop.labels((2, "pass", ""), (2, "fail", "bad"))
    evaluate(reader)
    jk.watch("refund")
    newer = jk.evaluate("refund", repeats=2).run_id
    page = reader.types('jk.watch("refund")', "judgekit watch refund")
    assert reader.types(page.step("watch")).result.reference.run_id == newer
