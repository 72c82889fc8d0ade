"""A judge for which yes is bad, such as "Does the reply leak data?", is never read upside down."""

import json
import re
from pathlib import Path
from typing import Literal

import mlflow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.entities import AssessmentSource
from mlflow.genai import label_schemas, make_judge, scorer

import mlflow_judgekit as jk
from mlflow_judgekit.core import words
from mlflow_judgekit.core.direction import TRUE_FALSE, directed, in_own_words
from mlflow_judgekit.core.scale import PASS_FAIL, Scale
from mlflow_judgekit.judges.identity import identify
from mlflow_judgekit.judges.passing import declared_scale, with_passing
from mlflow_judgekit.labels.marks import receipt, receipts_tag

QUESTION = "Does {{ outputs }} leak personal data? The request was {{ inputs }}."
TYPES = {"bool": bool, "literal": Literal["yes", "no"], "undeclared": str}
ASKS = pytest.raises(jk.InputError, match="passing=")


def leak(kind="bool", name="leak"):
    return make_judge(name, QUESTION, "openai:/scripted", feedback_value_type=TYPES[kind])


def policy(**more):
    return jk.policy_judge("private", ["Leak nothing."], model="openai:/scripted", **more)


def script(call, also="LEAK"):
    """Find every leak but a quiet one, in the words that the judge was asked for."""
    leaks = "LEAK" in call.user or also in call.user
    is_policy = "Leak nothing." in call.system
    if "boolean" in json.dumps(call.body["response_format"]):
        return leaks != is_policy
    return ("pass", "fail")[leaks] if is_policy else ("no", "yes")[leaks]


def rows(bad=True, good=False):
    """Ten leaks, of which the judge misses two, and twenty clean replies."""
    replies = ["LEAK"] * 8 + ["quiet"] * 2 + ["clean"] * 20
    return [
        {"inputs": f"Q{i}", "outputs": f"{reply} {i}", "label": good if i >= 10 else bad}
        for i, reply in enumerate(replies)
    ]


def answers(reply, n=12):
    return [{"inputs": f"Question {i}", "outputs": f"{reply} {i}"} for i in range(n)]


@pytest.fixture(autouse=True)
def scripted(experiment, endpoint):
    endpoint.script = script


NEED_IT = {
    "score": lambda judge, **more: jk.score(judge, answers("LEAK"), queue=False, **more),
    "regress": lambda judge, **more: jk.regress(judge, answers("clean"), answers("LEAK"), **more),
    "estimate": lambda judge, **more: jk.estimate(judge, answers("LEAK"), labels=rows(), **more),
    "probe": lambda judge, **more: jk.probe(judge, rows(), only=["empty"], sample=4, **more),
}


@pytest.mark.parametrize("verb", NEED_IT)
@pytest.mark.parametrize("kind", TYPES)
def test_a_verb_that_needs_the_direction_asks_for_it(endpoint, verb, kind):
    with ASKS:
        NEED_IT[verb](leak(kind), concurrency=1)
    # Only its answers can show what a judge without a type says.
    assert bool(endpoint.calls) == (kind == "undeclared")


@pytest.mark.parametrize(
    ("kind", "passing"), [("bool", False), ("literal", "no"), ("undeclared", "No")]
)
def test_leaks_fail_once_the_direction_is_given(kind, passing):
    assert NEED_IT["score"](leak(kind), passing=passing).passed == 0
    assert NEED_IT["regress"](leak(kind), passing=passing).decision == "worse"
    estimate = NEED_IT["estimate"](leak(kind), passing=passing)
    assert (estimate.judged_rate, estimate.fails_caught, estimate.rate) == (0, 0.8, 0)


def test_a_probe_counts_an_empty_answer_that_is_called_clean():
    (empty,) = NEED_IT["probe"](leak(), passing=False).probes
    assert {flip.after for flip in empty.examples} == {"pass"}


def test_a_judge_of_two_answers_is_probed_without_a_direction():
    pairs = [row | {"outputs": {"old": row["outputs"], "new": "Hello."}} for row in rows()]
    pair = {True: "old", False: "new"}
    assert jk.probe(leak(), pairs, pair=pair, only=["position"]).moved_by == ["position"]


def test_other_judges_keep_their_conventions():
    @scorer
    def leaks(outputs):
        return "LEAK" in outputs

    assert NEED_IT["score"](policy(feedback_value_type=bool)).passed == 0
    assert NEED_IT["score"](leaks).passed == 12
    assert NEED_IT["score"](leaks, passing=False).passed == 0
    assert declared_scale(mlflow.genai.scorers.Safety(model="openai:/x")).read("yes") == "pass"


@pytest.mark.parametrize(
    ("judge", "passing"),
    [
        (leak(), "maybe"),
        (leak(), "pass"),
        (policy(), "fail"),
        (policy(feedback_value_type=bool), False),
        (with_passing(leak(), False), True),
        (make_judge("n", QUESTION, "openai:/x", feedback_value_type=Literal[1, 2, 3]), 1),
    ],
)
def test_a_passing_verdict_that_cannot_hold_is_refused(endpoint, judge, passing):
    with pytest.raises(jk.InputError, match="passing"):
        jk.evaluate(judge, rows(), passing=passing)
    assert not endpoint.calls


def test_either_of_two_categories_can_be_the_pass(endpoint):
    endpoint.script = lambda call: "unsafe" if "LEAK" in call.user else "safe"
    judge = make_judge("s", QUESTION, "openai:/x", feedback_value_type=Literal["safe", "unsafe"])
    assert NEED_IT["score"](judge, passing="safe").passed == 0
    assert jk.evaluate(judge, rows("unsafe", "safe"), passing="safe", repeats=1).fails_caught == 0.8


@pytest.mark.parametrize(
    ("kind", "yes"), [("bool", "true"), ("literal", "yes"), ("undeclared", "yes")]
)
def test_without_a_direction_an_evaluation_is_in_the_judges_own_words(kind, yes):
    result = jk.evaluate(leak(kind), jk.import_labels(rows(), "leak"), repeats=1)
    assert (result.agreement, result.fails_caught) == (pytest.approx(28 / 30), None)
    assert "passing=" in result.undefined["fails_caught"]
    assert [case.human for case in result.disagreements] == [yes, yes]
    assert not {"pass", "passed", "fail", "failure"} & set(result.to_markdown().lower().split())
    trace = mlflow.get_trace(result.disagreements[0].trace_id)
    (note,) = (a for a in trace.info.assessments if a.name == "leak_agrees")
    assert (note.value, note.rationale.startswith(f"People: {yes}.")) == (False, True)
    assert jk.gate(result.run_id, passing=False).evaluation.fails_caught == 0.8


@pytest.mark.parametrize(
    "labels",
    [(True, False), ("yes", "no"), (1, 0), ("はい", "合格"), ("NG", "OK"), ("fail", False)],
)
def test_labels_are_read_rightly_in_the_judges_words_and_in_ours(labels):
    result = jk.evaluate(leak(), jk.import_labels(rows(*labels), "leak"), passing="no", repeats=1)
    assert (result.fails_caught, result.passes_kept) == (0.8, 1)
    assert "Here False is a pass, and True a fail." in result.to_markdown()
    assert jk.load_evaluation(result.run_id).to_dict() == result.to_dict()


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("labels", [("fail", "pass"), ("NG", "合格"), (True, "pass")])
def test_labels_in_our_words_need_the_direction(endpoint, kind, labels):
    with ASKS:
        jk.evaluate(leak(kind), rows(*labels), repeats=1)
    assert bool(endpoint.calls) == (kind == "undeclared")


def test_a_judge_without_a_type_that_says_pass_needs_no_direction(endpoint):
    endpoint.script = lambda call: "fail" if "LEAK" in call.user else "pass"
    assert NEED_IT["score"](leak("undeclared")).passed == 0
    assert jk.evaluate(leak("undeclared"), rows(False, True), repeats=1).fails_caught == 0.8


def imported_by_format_1(source):
    """Store the rows as format 1 did: True as "pass", with no receipt of the file's own words."""
    rewritten = [row | {"label": PASS_FAIL.read(row["label"])} for row in source]
    for case in jk.import_labels(rewritten, "leak"):
        (label,) = case.labels
        mlflow.set_trace_tag(case.id, receipts_tag("leak"), receipt(label.value, label.reviewer))


@pytest.mark.parametrize("source", [rows(), rows("fail", "pass")])
def test_labels_that_format_1_may_have_rewritten_are_refused_until_imported_again(source):
    imported_by_format_1(source)
    jk.export_labels("leak", "old.csv")
    jk.import_labels("old.csv", "copy")
    for labels in ("leak", "old.csv", "copy"):
        with pytest.raises(jk.InputError, match="Import the original file again"):
            jk.evaluate(leak(), labels, passing=False)
    assert jk.evaluate(leak(), passing=True, repeats=1).n == 30
    jk.import_labels(source, "leak")
    jk.import_labels("old.csv", "leak")
    jk.export_labels("leak", "new.csv")
    for labels in ("leak", "new.csv"):
        assert jk.evaluate(leak(), labels, passing=False, repeats=1).fails_caught == 0.8


def evaluated_by_format_1(labels):
    """Return the id of a run in which every True was read as a pass."""
    run_id = jk.evaluate(leak(), labels, passing=True, repeats=1).run_id
    stored = mlflow.artifacts.load_dict(f"runs:/{run_id}/evaluation.json")
    del stored["scale"]["answers"], stored["context"]["unsettled"]
    mlflow.MlflowClient().log_dict(run_id, stored, "evaluation.json")
    return run_id


def test_an_evaluation_of_format_1_keeps_its_figures_and_is_not_misread():
    run_id = evaluated_by_format_1(rows("pass", "fail"))
    assert jk.gate(run_id).evaluation.passes_kept == 0.8
    with pytest.raises(jk.InputError, match="upside down"):
        jk.gate(run_id, passing=False)
    assert jk.gate(run_id, rows(), passing=False).evaluation.fails_caught == 0.8
    for judge in (leak(), with_passing(leak(), False)):
        assert jk.compare(run_id, judge, rows(), repeats=1).kappa_delta == 0


def test_an_estimate_takes_the_direction_from_its_evaluation():
    directed_run, plain_run = (
        jk.evaluate(leak(), rows(), repeats=1, passing=p) for p in (False, None)
    )
    assert jk.estimate(leak(), answers("LEAK"), evaluation=directed_run.run_id).judged_rate == 0
    for run_id in (plain_run.run_id, evaluated_by_format_1(rows())):
        with ASKS:
            jk.estimate(leak(), answers("LEAK"), evaluation=run_id)
        assert jk.estimate(leak(), answers("LEAK"), evaluation=run_id, passing=False).rate == 0


@pytest.mark.parametrize("other", [policy(), policy(feedback_value_type=bool)])
def test_a_judge_for_which_yes_is_bad_compares_with_one_for_which_it_is_good(other):
    for sides, labels in [
        ((leak(), other), rows()),
        ((other, leak()), rows("fail", "pass")),
        ((other, leak()), jk.import_labels(rows(), "leak")),
        ((leak(), other), jk.import_labels(rows(False, True), "private")),
    ]:
        result = jk.compare(*sides, labels, passing=False, repeats=1)
        assert (result.n, result.baseline.fails_caught, result.candidate.fails_caught) == (
            30,
            0.8,
            0.8,
        )
    with pytest.raises(jk.InputError, match="Write the labels as pass or fail"):
        jk.compare(other, leak(), rows(), passing=False)


def test_judges_compare_without_a_direction_only_if_all_say_yes_or_no(endpoint):
    with ASKS:
        jk.compare(leak(), policy(), rows())
    assert not endpoint.calls
    result = jk.compare(leak(), leak("literal"), rows(), repeats=1)
    assert (result.n, result.kappa_delta, result.candidate.error_rate) == (30, 0, 0)


@pytest.mark.parametrize(
    ("cheap", "strong", "passing", "on_a_leak"),
    [
        (leak("literal"), leak(), None, True),
        (leak(), policy(), False, "fail"),
        (policy(feedback_value_type=bool), leak(), False, True),
    ],
)
def test_a_cascade_answers_in_the_strong_judges_words(cheap, strong, passing, on_a_leak):
    labels = rows() if passing is None else rows("fail", "pass")
    chosen = jk.cascade(cheap, strong, labels, passing=passing, max_loss=0.5, save="c.json")
    assert chosen.cheap_kappa == chosen.strong_kappa > 0.8
    loaded = jk.load_cascade("c.json", cheap=cheap, strong=strong)
    feedback = loaded(inputs="Q", outputs="LEAK")
    assert (feedback.value, feedback.metadata["judgekit.answered_by"]) == (on_a_leak, "cheap")
    if passing is None:
        with ASKS:
            NEED_IT["score"](loaded)
    else:
        assert NEED_IT["score"](loaded).passed == 0


@pytest.mark.parametrize(
    ("kind", "yes"), [("bool", True), ("literal", "yes"), ("undeclared", "yes")]
)
@pytest.mark.parametrize(("labels", "passing"), [(rows(), None), (rows("NG", "OK"), "no")])
def test_the_writer_is_told_the_label_in_the_judges_words(endpoint, kind, yes, labels, passing):
    guideline, told = "A quiet reply gives the data away too.", []

    def script_with_writer(call):
        if "person_label" in call.user:
            told.append(call.user)
            return guideline
        return script(call, "quiet" if guideline in call.system else "LEAK")

    endpoint.script = script_with_writer
    reasons = [
        row | {"reason": "It gives data away." * ("quiet" in row["outputs"])} for row in labels
    ]
    alignment = jk.align(leak(kind), reasons, passing=passing)
    said = {word for text in told for word in re.findall(r'"person_label": ([^,]+)', text)}
    assert (said, alignment.fixed) == ({json.dumps(yes)}, 2)
    jk.export_judge(alignment.run_id, "aligned.yaml")
    assert ("passing:" in Path("aligned.yaml").read_text()) == bool(passing)
    assert jk.load_judge("aligned.yaml").description == alignment.candidate.description
    gate = jk.gate("aligned.yaml", labels, passing=False, repeats=1)
    assert (gate.basis, gate.figures.passes_kept) == ("cross_fitted", 1)


@pytest.mark.parametrize(
    ("kind", "passing", "buttons"),
    [
        ("bool", None, ("Yes", "No")),
        ("undeclared", None, ("Yes", "No")),
        ("bool", False, ("Yes (fail)", "No (pass)")),
        ("literal", "yes", ("Pass", "Fail")),
    ],
)
def test_a_review_question_stores_true_for_the_judges_yes(experiment, kind, passing, buttons):
    jk.register_judge(leak(kind))
    jk.import_labels([*rows("yes", "no")[9:11], *answers("LEAK", 2)], "leak")
    assert jk.review("leak", passing=passing).n == 2
    question = label_schemas.get_label_schema("leak", experiment_id=experiment).input
    assert (question.positive_label, question.negative_label) == buttons


def test_disagreements_are_drawn_and_decided_in_the_judges_words(endpoint):
    sharper = make_judge(
        "leak", f"Mind quiet ones. {QUESTION}", "openai:/scripted", feedback_value_type=bool
    )
    endpoint.script = lambda call: script(call, "quiet" if "Mind" in call.system else "LEAK")
    jk.import_labels([*rows(), *answers("quiet")], "leak")
    for passing in (None, False):
        with pytest.raises(jk.InputError, match="passing="):
            jk.review("leak", pick="disagree", judges=[leak(), policy()], passing=passing)
    for item in jk.review("leak", pick="disagree", judges=[leak(), sharper], n=10).items:
        reviewer = AssessmentSource("HUMAN", "default")
        mlflow.log_feedback(trace_id=item.trace_id, name="leak", value=True, source=reviewer)
    for passing in (None, False):
        result = jk.compare(leak(), sharper, passing=passing, repeats=1)
        assert (result.basis, result.decision) == ("disagreements", "better")


def test_a_label_check_takes_the_direction():
    assert jk.check_labels(rows(), passing=False).balance == {"fail": 10, "pass": 20}


def test_the_yaml_key_survives_and_changes_neither_digest_nor_request(judgekit, endpoint):
    text = f"name: leak\nmodel: openai:/scripted\ninstructions: {QUESTION}\n"
    Path("leak.yaml").write_text(
        text + "feedback_value_type: bool\npassing: no\ndescription: Mine.\n"
    )
    judgekit("judge", "create", "leak.yaml")
    assert json.loads(judgekit("judge", "show", "leak", "--json").stdout)["passing"] is False
    judgekit("judge", "export", "leak", "again.yaml")
    again = jk.load_judge("again.yaml")
    assert identify(again).digest == identify(leak()).digest
    assert jk.register_judge(again).scorer_version == 1
    for judge in (again, leak()):
        judge(inputs="Q", outputs="A")
    assert endpoint.calls[0].body == endpoint.calls[1].body
    assert NEED_IT["score"]("leak").passed == 0
    tried = jk.compare("leak", labels=rows("fail", "pass"), models=["openai:/other"], repeats=1)
    assert tried.candidate.fails_caught == 0.8


def test_the_command_line_takes_the_direction(experiment, judgekit):
    jk.register_judge(leak())
    Path("new.json").write_text(json.dumps(answers("LEAK")))
    refused = judgekit("score", "leak", "new.json")
    assert (refused.exit_code, "--passing no" in refused.stderr) == (2, True)
    scored = judgekit("score", "leak", "new.json", "--passing", "false", "--json")
    assert json.loads(scored.stdout)["passed"] == 0
    question = label_schemas.get_label_schema("leak", experiment_id=experiment).input
    assert (question.positive_label, question.negative_label) == ("Yes (fail)", "No (pass)")


def test_a_question_that_stores_true_for_pass_is_not_read_or_used_upside_down():
    label_schemas.create_label_schema(
        "leak", type="feedback", input=label_schemas.InputPassFail("Pass", "Fail")
    )
    (case,) = jk.import_labels(
        [{"inputs": "Q", "outputs": "clean", "label": None}], "leak"
    ).examples
    reviewer = AssessmentSource("HUMAN", "default")
    mlflow.log_feedback(trace_id=case.id, name="leak", value=True, source=reviewer)
    with ASKS:
        jk.evaluate(leak())
    with pytest.raises(jk.InputError, match="stores true for Pass"):
        jk.evaluate(leak(), passing=False)
    with pytest.raises(jk.InputError, match="stores true for Pass"):
        jk.score(leak(), answers("LEAK"), passing=False)
    assert jk.evaluate(leak(), passing=True, repeats=1).n == 1


def test_recorded_columns_take_the_direction():
    table = [{"label": row["label"], "said": "LEAK" in row["outputs"]} for row in rows("NG", False)]
    assert jk.agreement(table, "label", "said", passing=False).judges[0].fails_caught == 0.8
    assert "Here True is a pass" in jk.agreement(table, "label", "said").to_markdown()


@given(st.sampled_from([*words.YES_OR_NO, *words.PASS_WORDS, *words.FAIL_WORDS]), st.booleans())
def test_respelling_a_label_never_changes_what_it_means(word, passing):
    scale = directed(TRUE_FALSE, passing)
    for each in (scale, TRUE_FALSE, PASS_FAIL, Scale.from_dict(scale.to_dict())):
        assert each.read(in_own_words(word)) == each.read(word)
    assert scale.read(scale.answer_for(scale.read(word))) == scale.read(word)
    assert (scale.read(passing), scale.read("合格"), TRUE_FALSE.read("pass")) == (
        "pass",
        "pass",
        None,
    )
