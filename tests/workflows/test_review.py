import json
from collections import Counter
from typing import Literal

import mlflow
import pytest
from mlflow.genai import label_schemas, make_judge, review_queues

import mlflow_judgekit as jk
from mlflow_judgekit.labels.loading import NO_OUTPUTS
from mlflow_judgekit.labels.marks import ROUTED_COPY, SCORER_TRACE
from mlflow_judgekit.labels.queues import add_to_queue
from mlflow_judgekit.labels.resolve import resolve_cases
from tests.support.labelling import app_trace, cases, causes, feedback

pytestmark = pytest.mark.usefixtures("experiment")


def unlabelled(count):
    return [example.id for example in jk.import_labels(cases(count, label=None), "tone").examples]


def in_queue(result):
    return {item.item_id for item in review_queues.list_review_queue_items(result.queue_id)}


def picks():
    return {example.id: example.picked for example in resolve_cases(None, "tone").examples}


def judge(rule="Be kind."):
    return jk.policy_judge("tone", rules=[rule], model="openai:/scripted")


def flipping_on(*replies):
    seen = Counter()

    def script(call):
        seen[call.user] += 1
        return "fail" if any(r in call.user for r in replies) and seen[call.user] % 2 else "pass"

    return script


def test_a_random_sample_of_what_nobody_has_been_asked_about(judgekit, experiment):
    ids = unlabelled(8)
    feedback(ids[0], True)
    app_trace(None)
    first = json.loads(judgekit("review", "tone", "-n", 3, "--reviewer", "abe", "--json").stdout)
    assert first["url"].endswith(f"/{experiment}/review-queue?selectedQueueId={first['queue_id']}")
    schema = label_schemas.get_label_schema("tone", experiment_id=experiment)
    assert (type(schema.input), schema.enable_comment) == (label_schemas.InputPassFail, True)
    second = jk.review("tone")
    assert (first["n"], second.n, second.queue_id) == (3, 4, first["queue_id"])
    assert in_queue(second) == set(ids[1:])
    assert review_queues.get_review_queue(second.queue_id).users == ["abe"]
    assert causes(second) == {NO_OUTPUTS[0]: 1}
    assert second.url in str(second)
    assert "Nothing to queue" in str(jk.review("tone"))


def test_flips_are_marked_and_reported_apart(endpoint):
    ids = unlabelled(6)
    jk.register_judge(judge())
    endpoint.script = flipping_on("a1", "a4")
    result = jk.review("tone", pick="flips", repeats=2)
    assert (in_queue(result), result.calls, result.considered) == ({ids[1], ids[4]}, 12, 6)
    assert {item.picked for item in result.items} == {"flips"}
    for n in (0, 2, 3, 5):
        feedback(ids[n], n % 2 == 0, by="default")
    assert Counter(case.picked for case in jk.load_labels("tone")) == {"unpicked": 3, "random": 1}
    feedback(ids[1], False, by="default")
    evaluation = jk.evaluate("tone", repeats=1)
    assert (evaluation.n, evaluation.picked.n) == (4, 1)
    feedback(ids[4], True, by="default")
    assert jk.evaluate("tone", repeats=1).n == 6


def test_versions_that_disagree(endpoint):
    ids = unlabelled(4)
    jk.register_judge(judge())
    with pytest.raises(jk.InputError, match="needs two judges"):
        jk.review("tone", pick="disagree")
    jk.register_judge(judge("Be strict."))
    endpoint.script = lambda call: (
        "fail" if "strict" in call.system and "a2" in call.user else "pass"
    )
    (item,) = jk.review("tone", pick="disagree", repeats=1).items
    assert (item.trace_id, item.why) == (ids[2], "tone v1 said pass ×1. tone v2 said fail ×1.")


def test_a_drawn_trace_that_was_labelled_elsewhere_no_longer_waits(endpoint):
    ids = unlabelled(4)
    for rule in ("Be kind.", "Be strict."):
        jk.register_judge(judge(rule))
    endpoint.script = lambda call: (
        "fail" if "strict" in call.system and "a2" in call.user else "pass"
    )
    assert jk.review("tone", pick="disagree").n == 1
    feedback(ids[2], "fail")
    again = jk.review("tone", pick="disagree")
    assert (again.n, again.waiting) == (0, 0)


@pytest.mark.parametrize("pick", ["random", "flips"])
def test_a_version_asks_for_the_labels_of_its_judge(endpoint, pick):
    unlabelled(2)
    for rule in ("Be kind.", "Be strict."):
        jk.register_judge(judge(rule))
    endpoint.script = flipping_on("a1")
    result = jk.review("tone@1", pick=pick)
    assert (result.name, result.asks_for, result.n > 0) == ("tone", "tone", True)
    assert all("Be kind." in call.system for call in endpoint.calls)


def test_a_stored_evaluation_needs_no_call_and_its_traces_stay_random(endpoint):
    labels = jk.import_labels(cases(4), "tone")
    endpoint.script = flipping_on("a3")
    evaluation = jk.evaluate(judge(), repeats=2)
    result = jk.review("tone", pick="flips", judges=evaluation.run_id)
    assert (in_queue(result), len(endpoint.calls)) == ({labels[3].id}, 8)
    assert set(picks().values()) == {result.items[0].picked} == {"random"}
    assert jk.review("tone", pick="flips", judges=evaluation).n == 0


def test_conflicts_come_ties_first_and_stay_random():
    ids = [example.id for example in jk.import_labels(cases(3, label="pass"), "tone")]
    feedback(ids[0], False, by="abe")
    feedback(ids[0], True, by="mori")
    feedback(ids[1], "合格", by="abe")
    feedback(ids[2], False, by="abe")
    result = jk.review("tone", pick="conflicts")
    assert [item.trace_id for item in result.items] == [ids[2], ids[0]]
    assert set(picks().values()) == {"random"}


def test_a_random_draw_stays_random_and_does_not_avoid_hard_traces():
    drawn, hard, answered = unlabelled(3)
    add_to_queue("tone", [drawn], picked="random")
    assert (
        len(add_to_queue("tone", [drawn, hard, answered], picked="rule", queue="hard").added) == 3
    )
    assert add_to_queue("tone", [hard], picked="other", queue="hard").added == ()
    add_to_queue("speed", [drawn], picked="rule")
    feedback(answered, True)
    assert picks() == {drawn: "random", hard: "rule", answered: "rule"}
    result = jk.review("tone")
    assert (in_queue(result), result.promoted) == ({drawn, hard}, 1)
    assert set(picks().values()) == {"random"}


def test_one_queue_may_ask_for_several_labels():
    ids = unlabelled(1)
    queued = add_to_queue("speed", ids, picked="rule", also=["tone"])
    assert len(review_queues.get_review_queue(queued.queue_id).schema_ids) == 2
    assert picks() == {ids[0]: "rule"}


def test_traces_that_are_not_the_apps_are_never_sampled():
    own = app_trace()
    for tag in (ROUTED_COPY, SCORER_TRACE):
        app_trace(tags={tag: "true"})
    assert in_queue(jk.review("tone")) == set(picks()) == {own}


def test_the_question_follows_the_judges_scale_or_the_labels(experiment):
    app_trace()
    jk.import_labels(cases(1, label=4), "score")
    kinds = Literal["warm", "cold"]
    make_judge(
        "kind", "Rate {{ outputs }}.", model="openai:/x", feedback_value_type=kinds
    ).register()
    for name, options in {"score": list("12345"), "kind": ["warm", "cold"]}.items():
        jk.review(name)
        assert (
            label_schemas.get_label_schema(name, experiment_id=experiment).input.options == options
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pick": "best"}, "not 'best'"),
        ({"n": 0}, "not 0"),
        ({"judges": ["tone"]}, "runs no judge"),
        ({"pick": "flips"}, "No judge named 'tone'"),
        ({"pick": "flips", "judges": "judge.yaml", "repeats": 1}, "2 or more repeats"),
        ({"queue": "theirs"}, "does not ask for 'tone'"),
        ({"queue": "default"}, "reserved"),
    ],
)
def test_bad_input_marks_no_trace(options, message, tmp_path):
    (trace_id,) = unlabelled(1)
    (tmp_path / "judge.yaml").write_text("name: tone\nrules: [Be kind.]\nmodel: openai:/scripted")
    review_queues.create_review_queue("theirs", queue_type="custom")
    before = mlflow.get_trace(trace_id).info.tags
    with pytest.raises(jk.InputError, match=message):
        jk.review("tone", **options)
    with pytest.raises(jk.InputError, match="no trace 'tr-absent'"):
        add_to_queue("tone", [trace_id, "tr-absent"], picked="rule")
    assert mlflow.get_trace(trace_id).info.tags == before
