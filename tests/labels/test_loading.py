from datetime import datetime, timedelta

import mlflow
import pytest
from mlflow.entities import Feedback

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Label
from mlflow_judgekit.labels import assessments, loading, sessions
from mlflow_judgekit.labels.resolve import resolve_cases, resolve_labels
from tests.support.labelling import INPUTS, app_trace, cases, causes, correct, feedback, stored

pytestmark = pytest.mark.usefixtures("experiment")
AWKWARD = [
    "a b.c",
    "丁寧さ",
    "it's",
    'say "no"',
    "a` IS NULL AND tags.`b",
    "100%",
    "a\\",
    "a AND b",
]


def verdict(trace_id):
    run = {"mlflow.assessment.sourceRunId": "r1"}
    return feedback(trace_id, "pass", "Looks fine.", kind="LLM_JUDGE", by="model", metadata=run)


def labels_on(trace_id):
    return {example.id: example.labels for example in jk.load_labels("tone")}.get(trace_id)


def test_each_reviewers_latest_valid_label_counts():
    trace_id = app_trace()
    verdict(trace_id)
    feedback(trace_id, "Call back.", name="mlflow.notes")
    feedback(trace_id, "pass", by="abe")
    feedback(trace_id, "NG", "Curt.", by="abe")
    correct(feedback(trace_id, True, "Hm.", by="ito"), False, by="ito")
    edited = feedback(trace_id, False)
    mlflow.update_assessment(trace_id, edited.assessment_id, Feedback("tone", True))
    feedback(trace_id, ["pass"], by="mori")
    assert labels_on(trace_id) == (
        Label(True, "", "User"),
        Label("NG", "Curt.", "abe"),
        Label(False, "Hm.", "ito"),
        Label("pass", "", "mori"),
    )


@pytest.mark.parametrize(
    ("typed", "reason"),
    [(None, ""), ("It is curt.", "It is curt."), ("Looks fine. But no.", "But no.")],
)
def test_a_correction_never_takes_the_judges_rationale_for_its_reason(typed, reason):
    trace_id = app_trace()
    first = correct(verdict(trace_id), "fail", typed)
    assert labels_on(trace_id) == (Label("fail", reason, "User"),)
    correct(first, "pass")
    assert labels_on(trace_id) == (Label("pass", reason, "User"),)


def test_what_is_skipped_is_counted_with_its_remedy():
    feedback(app_trace(), True)
    mlflow.log_feedback(trace_id=app_trace(), name="tone", value=True)
    retracted = feedback(app_trace(), True)
    mlflow.override_feedback(
        trace_id=retracted.trace_id, assessment_id=retracted.assessment_id, value=False
    )
    feedback(app_trace(), True, kind="CODE", metadata={"mlflow.assessment.sourceRunId": "r1"})
    feedback(app_trace(None), True)
    feedback(app_trace(), " ")
    feedback(app_trace(), True, metadata={"mlflow.trace.session": "s"})
    verdict(app_trace())
    labels = jk.load_labels("tone")
    assert [case.outputs for case in labels.examples] == ["A reply.", None]
    assert causes(labels) == {
        assessments.NOT_HUMAN[0]: 2,
        assessments.NO_VALUE[0]: 1,
        sessions.OTHER_LEVEL[0]: 1,
    }


def test_no_labels_is_one_error_with_what_was_skipped_and_the_names_that_exist():
    mlflow.log_feedback(trace_id=app_trace(), name="tone", value=True)
    feedback(app_trace(), True, name="Tone")
    with pytest.raises(jk.InputError, match=r"(?s)no labels named 'tone'.*HUMAN source: 1.*'Tone'"):
        jk.load_labels("tone")


def test_text_comes_whole_from_the_span_with_only_the_users_tags():
    trace_id = app_trace("x" * 5_000, tags={"team": "a"})
    feedback(trace_id, True)
    mlflow.log_expectation(trace_id=trace_id, name="facts", value=["a"])
    (example,) = jk.load_labels("tone")
    assert (example.inputs, example.outputs) == ({"question": "A question?"}, "x" * 5_000)
    assert (example.tags, example.expectations) == ({"team": "a"}, {"facts": ["a"]})
    assert example.trace.info.trace_id == trace_id


def test_large_sets_do_not_keep_their_traces(monkeypatch):
    jk.import_labels(cases(3), "tone")
    monkeypatch.setattr(loading, "KEPT_TRACES", 2)
    assert [example.trace for example in jk.load_labels("tone")] == [None] * 3


def test_awkward_names_neither_break_nor_widen_a_search():
    columns = {"label": "label", "inputs": "none"}
    for name in AWKWARD:
        jk.import_labels([{"outputs": name, "label": "pass", name: name}], name, **columns)
        jk.import_labels([{"outputs": name, "label": "pass", name: name}], "all", **columns)
    for name in AWKWARD:
        assert [example.outputs for example in jk.load_labels(name)] == [name]
        assert [example.outputs for example in jk.load_labels("all", tags={name: name})] == [name]


def test_filters():
    first, second, third = jk.import_labels(
        [row | {"n": n} for n, row in enumerate(cases(3))], "tone"
    )
    middle = datetime.fromtimestamp((second.timestamp_ms + 0.5) / 1000)

    def ids(**filters):
        return [example.case_id for example in jk.load_labels("tone", **filters)]

    assert ids(tags={"n": 1}) == ["c1"]
    assert ids(since=middle) == ["c1", "c2"]
    assert ids(since="1h", until=middle.isoformat()) == ["c0"]
    assert ids(since=timedelta(days=1), filter_string="tags.n != '0'") == ["c1", "c2"]
    with pytest.raises(jk.InputError, match="match the filters"):
        ids(until="2001-01-01")
    with pytest.raises(jk.InputError, match="not 'last week'"):
        ids(since="last week")
    with pytest.raises(jk.InputError, match="refused the filter 'n is one'"):
        ids(filter_string="n is one")
    assert resolve_cases(None, "tone", {"limit": 2}).examples == (second, third)
    assert resolve_cases(None).examples[0].content == first.content


def test_everything_that_may_be_passed_as_labels(experiment):
    path = INPUTS / "clean.csv"
    labels = jk.import_labels(path, "tone")
    bare = mlflow.search_traces(locations=[experiment], return_type="list", include_spans=False)
    frame = mlflow.search_traces(locations=[experiment])
    for given in (
        None,
        "tone",
        path,
        str(path),
        labels,
        list(labels),
        stored(experiment) * 2,
        bare,
        frame,
        labels.to_frame(),
    ):
        found = resolve_labels(given, "tone")
        assert sorted((e.content, e.labels[0].value) for e in found) == sorted(
            (e.content, e.labels[0].value) for e in labels
        )
    for given, message in ([], "has a label"), (3, "not 3"), ("absent.csv", "Cannot read"):
        with pytest.raises(jk.InputError, match=message):
            resolve_labels(given, "tone")


def test_examples_need_no_labels(experiment):
    app_trace("Hello.")
    for given in (stored(experiment), [{"answer": "Hello."}]):
        assert [example.outputs for example in resolve_cases(given, "tone").examples] == ["Hello."]
        with pytest.raises(jk.InputError, match="label"):
            resolve_labels(given, "tone")


def retrieval_trace():
    with mlflow.start_span("app") as root:
        with mlflow.start_span("search", span_type="RETRIEVER") as inner:
            inner.set_outputs(["A page."])
        root.set_outputs("A reply.")
    mlflow.flush_trace_async_logging()
    return root.trace_id, root.span_id, inner.span_id


def test_a_label_counts_for_the_span_that_it_was_put_on(experiment):
    trace_id, root, inner = retrieval_trace()
    feedback(trace_id, True, span_id=root)
    feedback(trace_id, False, span_id=inner)
    feedback(trace_id, False, by="abe", span_id=inner)
    for span_id, by in ((root, "mori"), (inner, "sato")):
        correct(feedback(trace_id, False, kind="LLM_JUDGE", span_id=span_id), True, by=by)
    for labels in (jk.load_labels("tone"), resolve_labels(stored(experiment), "tone")):
        assert labels[0].labels == (Label(True, "", "User"), Label(True, "", "mori"))
        assert causes(labels) == {assessments.ON_OTHER_SPAN[0]: 3}


def test_a_reply_with_only_an_inner_spans_label_is_still_open_to_labelling():
    trace_id, _, inner = retrieval_trace()
    feedback(trace_id, False, span_id=inner)
    with pytest.raises(jk.InputError, match="other than the root: 1"):
        jk.load_labels("tone")
    assert jk.review("tone").n == 1
    labels = jk.import_labels([{"trace_id": trace_id, "label": "pass", "reviewer": "User"}], "tone")
    assert labels[0].labels == (Label("pass", "", "User"),)


def test_a_label_set_has_keys_like_any_result():
    labels = jk.read_labels(cases(2))
    assert all(key in labels for key in (*labels.to_dict(), labels[0]))
    assert (labels["n"], labels["corrections"], "kappa" in labels) == (2, 0, False)
