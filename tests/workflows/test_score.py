import json
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from mlflow.entities import AssessmentSource
from mlflow.genai import label_schemas, make_judge, review_queues, scorer

import mlflow_judgekit as jk
from mlflow_judgekit.labels.marks import picked_tag
from mlflow_judgekit.labels.resolve import resolve_cases
from mlflow_judgekit.tracking.trace_client import TraceClient
from mlflow_judgekit.workflows.score.routing import is_high_risk
from testbed.endpoint import refusal
from tests.support.rubrics import CRITERIA, faq_rubric, log_answer, marked_scores, row

ROWS = [
    row(1, "5 5 5 5"),
    row(2, "2 5 5 5"),
    row(3, "3 3 3 3"),
    row(4, "3 3 3 4"),
    row(5, "5 9 5 5"),
    row(6, "5 5 5 5", risk="高"),
    row(7, None),
]


@pytest.fixture
def rubric(experiment, endpoint):
    endpoint.script = marked_scores
    return faq_rubric()


def queued(name="faq (routed)"):
    queue = review_queues.get_review_queue(name=name)
    return [item.item_id for item in review_queues.list_review_queue_items(queue.queue_id)]


def human(trace_id, name, value):
    source = AssessmentSource("HUMAN", "ann")
    mlflow.log_feedback(trace_id=trace_id, name=name, value=value, source=source)


def test_the_default_rules(rubric, endpoint):
    result = jk.score(rubric, pd.DataFrame(ROWS), queue=False)
    assert [(answer.total, answer.why) for answer in result.answers] == [
        (20, []),
        (17, ["accuracy <= 2"]),
        (12, ["total <= 12"]),
        (13, []),
        (None, ["no verdict"]),
        (20, ["high-risk"]),
        (None, ["no verdict"]),
    ]
    assert (result.n, result.passed, result.review, result.no_verdict) == (7, 2, 5, 2)
    assert result.mean_total == pytest.approx(82 / 5)
    assert result.answers[1].reasons["accuracy"] == "Its accuracy is 2."
    assert result.answers[1].suggestions["accuracy"] == "Improve the accuracy."
    assert result.to_frame().loc[4, "accuracy_score"] == 5
    assert len(endpoint.calls) == 6 * 4
    assert mlflow.search_traces(return_type="list") == []
    assert mlflow.get_run(result.run_id).data.metrics["review"] == 5


def test_what_the_means_leave_out_is_shown(rubric):
    result = jk.score(rubric, ROWS, queue=False)
    assert {skip["cause"]: skip["count"] for skip in result.to_dict()["skipped"]} == {
        "Questions that the app did not answer, which no mean includes": 1,
        "Answers with no verdict, which no mean includes": 1,
    }
    assert "They leave out 2 answers" in result.to_markdown()
    assert all(skip.cause in result.to_html() for skip in result.skipped)


def test_low_scores_that_own_rules_let_pass_are_named(rubric):
    result = jk.score(rubric, ROWS[:4], rules="clarity < 2", queue=False)
    assert (result.passed, result.passed_with_low_scores) == (4, 2)
    assert "2 passed with low scores" in result.to_markdown()
    assert jk.score(rubric, ROWS[:4], queue=False).passed_with_low_scores == 0


def test_a_judge_of_numbers_needs_its_range_before_any_call(experiment, endpoint):
    endpoint.script = lambda call: 1
    judge = make_judge("stars", "Rate {{ outputs }}.", "openai:/scripted", feedback_value_type=int)
    with pytest.raises(jk.InputError, match="scale="):
        jk.score(judge, ROWS[:2])
    assert endpoint.calls == []
    assert jk.score(judge, ROWS[:2], scale=(1, 5), queue=False).passed == 0


def test_the_total_threshold_follows_the_number_of_criteria(rubric):
    two = faq_rubric(criteria=["relevance", "clarity"])
    result = jk.score(two, [row(1, "1 1 3 3"), row(2, "1 1 3 4")], queue=False)
    assert [answer.why for answer in result.answers] == [["total <= 6"], []]


def test_own_rules_replace_the_defaults_but_never_the_safeguards(rubric):
    def too_clear(answer):
        return answer.scores["clarity"] + answer.scores["completeness"] == 7

    rows = [*ROWS, row(8, "5 5 5 5", category="Payments")]
    rules = ["ｔｏｔａｌ＜１３", "tags.category = payments", too_clear]
    result = jk.score(rubric, rows, rules=rules, queue=False)
    assert [" ".join(answer.why) for answer in result.answers] == [
        *("", "", "total < 13", "too clear", "no verdict", "high-risk", "no verdict"),
        "tags.category = payments",
    ]


def test_a_rule_that_raises_costs_no_call_again(rubric, endpoint):
    with pytest.raises(jk.InputError, match="raised KeyError"):
        jk.score(rubric, ROWS[:2], rules=lambda answer: answer.tags["missing"])
    assert jk.score(rubric, ROWS[:2], rules=[]).passed == 2
    assert len(endpoint.calls) == 8


@pytest.mark.parametrize(
    "tags",
    [
        *({"risk": level} for level in ("high", " HIGH ", "ｈｉｇｈ", "critical", "高", "hihg")),
        *({key: "true"} for key in ("high_risk", "High-Risk", "highRisk", "is_high_risk")),
        {"Risk Level": "Very high"},
        {"リスク": "高"},
        {"高リスク": "○"},
        {"high-risk": ""},
        {"category": "high-risk"},
        {"tags": '["billing", "high risk"]'},
        {"区分": "請求、ハイリスク"},
    ],
)
def test_high_risk_spellings(tags):
    assert is_high_risk(tags)


@pytest.mark.parametrize(
    "tags",
    [
        *({"risk": level} for level in ("low", "Normal", "medium", "低", "なし", "-", "0")),
        *({"high_risk": no} for no in ("false", "No", "0.0", "×")),
        {"priority": "high"},
        {"note": "not high risk"},
    ],
)
def test_other_tags_are_not_high_risk(tags):
    assert not is_high_risk(tags)


def test_a_files_rows_are_queued_once_and_count_as_hard(rubric, experiment):
    first = jk.score(rubric, [*ROWS, ROWS[1]])
    again = jk.score(rubric, ROWS[::-1])
    assert (first.review, first.queued, again.review, again.queued) == (6, 5, 5, 0)
    assert sorted(queued()) == sorted(a.trace_id for a in first.answers if a.queued)
    schemas = review_queues.get_review_queue(name="faq (routed)").schema_ids
    names = [f"faq_{criterion}" for criterion in CRITERIA]
    assert set(schemas) == {
        label_schemas.get_label_schema(name, experiment_id=experiment).schema_id for name in names
    }
    for name in ("faq_accuracy", "faq_clarity"):
        human(first.answers[1].trace_id, name, "2")
        (example,) = jk.load_labels(name)
        assert (example.picked, example.outputs) == ("routed", ROWS[1]["answer"])


def test_a_copy_that_was_stored_without_its_text_is_finished(rubric, monkeypatch):
    def cut_short(store, traces):
        store.client.add_trace(traces[0].info)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("mlflow_judgekit.workflows.score.routing_queue.write_traces", cut_short)
        with pytest.raises(KeyboardInterrupt):
            jk.score(rubric, ROWS[:3])
    jk.score(rubric, ROWS[:3])
    outputs = {mlflow.get_trace(key).data.spans[0].outputs for key in queued()}
    assert outputs == {ROWS[1]["answer"], ROWS[2]["answer"]}


def test_a_copy_is_stored_with_its_pick_and_its_score_in_one_write(rubric, monkeypatch):
    with monkeypatch.context() as patch:
        for write in ("add_assessment", "set_trace_tag"):
            patch.delattr(TraceClient, write)
        first = jk.score(rubric, ROWS[:3])
    assert jk.score(rubric, ROWS[:3]).queued == 0
    traces = mlflow.search_traces(run_id=first.run_id, return_type="list")
    notes = [note for trace in traces for note in trace.info.assessments if note.feedback]
    assert sorted((note.name, note.value, note.run_id) for note in notes) == [
        ("faq_score", total, first.run_id) for total in (12, 17)
    ]
    assert all(note.rationale.startswith("For review") for note in notes)
    picks = {trace.info.tags[picked_tag(f"faq_{name}")] for trace in traces for name in CRITERIA}
    assert picks == {"routed"}


def test_queued_copies_bias_neither_an_import_nor_production(rubric):
    jk.score(rubric, ROWS[:3])
    assert resolve_cases(None).examples == ()
    with pytest.raises(jk.InputError, match="no answer to score"):
        jk.score(rubric)
    imported = jk.import_labels([{**each, "label": 3} for each in ROWS[:3]], "faq_accuracy")
    assert {example.picked for example in imported} == {"random"}


def test_traces_are_queued_themselves_unless_already_labelled(rubric):
    good, bad, seen = (log_answer(f"Q{i}", f"A [{m}]", app="a") for i, m in enumerate("511"))
    log_answer("Other", "A [1]", app="b")
    for criterion in CRITERIA:
        human(seen, f"faq_{criterion}", 1)
    result = jk.score(rubric, tags={"app": "a"}, queue="mine")
    assert (result.n, result.review, queued("mine")) == (3, 2, [bad])
    notes = [a for a in mlflow.get_trace(bad).info.assessments if a.name == "faq_score"]
    assert [note.value for note in notes] == [4]
    assert "accuracy <= 2" in notes[0].rationale
    assert {example.picked for example in jk.load_labels("faq_accuracy")} == {"random"}
    for given in (mlflow.search_traces(), [{"trace_id": good}, {"trace_id": bad}]):
        jk.score(rubric, given, queue="mine")
    assert len(queued("mine")) == 2


def test_a_pass_or_fail_judge_routes_what_it_fails(experiment, endpoint):
    endpoint.script = lambda call: "PASS" if "[5" in call.user else "fail"
    judge = jk.policy_judge("kind", ["Be kind."], model="openai:/scripted")
    result = jk.score(judge, ROWS[:2])
    assert [answer.status for answer in result.answers] == ["pass", "review"]
    assert len(queued("kind (routed)")) == 1


def test_an_undeclared_score_is_never_read_as_a_pass(experiment):
    @scorer
    def stars(outputs):
        return int(outputs)

    rows = [{"answer": "1"}, {"answer": "4"}]
    with pytest.raises(jk.InputError, match="scale="):
        jk.score(stars, rows)
    result = jk.score(stars, rows, scale=(1, 5), queue=False)
    assert [answer.why for answer in result.answers] == [["total <= 3"], []]


def test_a_judge_that_gives_no_verdict_floods_no_queue(rubric, endpoint):
    for script in (lambda call: 9, lambda call: refusal(401, "Bad key.")):
        endpoint.script = script
        with pytest.raises(jk.JudgeError):
            jk.score(rubric, ROWS)
    assert mlflow.search_traces(return_type="list") == []


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (ROWS, {"rules": "acuracy <= 2"}, "The scores are accuracy"),
        (ROWS, {"since": "1d"}, "is for stored traces"),
        (ROWS, {"repeats": 2}, "no option 'repeats'"),
        (ROWS, {"scale": (1, 10)}, "declares its scale"),
        (ROWS, {"max_calls": 23}, "needs 24 model calls"),
        ([{"question": "Why?", "said": "So."}], {}, "outputs="),
        ([{"question": "Why?", "answer": "So."}], {}, "reference=False"),
        ([{"trace_id": "tr-" + "0" * 32}], {}, "no such trace"),
        (7, {}, "Give a file"),
    ],
)
def test_bad_input_is_refused_before_any_call_or_run(rubric, endpoint, data, options, message):
    with pytest.raises(jk.JudgekitError, match=message):
        jk.score(rubric, data, **options)
    assert (endpoint.calls, len(mlflow.search_runs())) == ([], 0)


def test_the_command(rubric, judgekit):
    frame = pd.DataFrame(ROWS).rename(columns={"answer": "回答"})
    Path("answers.csv").write_bytes(frame.to_csv(index=False).encode("cp932"))
    arguments = ("score", jk.example_path("faq_en.yaml"), "answers.csv", "--outputs", "回答")
    shown = judgekit(*arguments, "--encoding", "cp932", "--no-queue")
    assert "2 of 7 answers passed" in shown.stdout
    assert "Never measured" in shown.stdout
    printed = judgekit(*arguments, "--encoding", "cp932", "--rule", "clarity < 4", "--json")
    assert json.loads(printed.stdout)["rules"] == {
        "clarity < 4": 1,
        "no verdict": 2,
        "high-risk": 1,
    }


def test_a_score_that_was_measured_through_a_threshold_counts_as_measured(experiment):
    @scorer
    def length(outputs):
        return min(1.0, len(outputs) / 20)

    labels = [{"outputs": "x" * n, "label": "pass" if n >= 12 else "fail"} for n in range(1, 25)]
    jk.evaluate(length, labels, threshold=0.6, repeats=1)
    result = jk.score(length, [{"outputs": "Yes."}], scale=[0, 1], queue=False)
    (measured,) = result.judges.values()
    assert (measured.kappa, measured.threshold) == (1, ">= 0.6")
    assert "was measured as pass or fail" in str(result)
