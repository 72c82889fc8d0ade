"""Where a workspace differs from open-source MLflow: late traces, full traces, missing features."""

from types import SimpleNamespace

import flask
import mlflow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.entities import AssessmentSource

import mlflow_judgekit as jk
from mlflow_judgekit.labels.loading import NO_SPANS
from mlflow_judgekit.tracking import pruning
from mlflow_judgekit.tracking.arrival import PATIENCE_VARIABLE
from mlflow_judgekit.tracking.feedback import TraceFeedback
from mlflow_judgekit.tracking.feedback_names import run_mark
from mlflow_judgekit.tracking.runs import logged_run
from testbed.unity_catalog import refuse
from testbed.workspace import workspace  # noqa: F401
from tests.support.labelling import cases, causes

PERSON = AssessmentSource("HUMAN", "abe")


@pytest.fixture
def catalog(workspace, monkeypatch):
    monkeypatch.setattr("mlflow_judgekit.tracking.arrival._FIRST_WAIT", 0.001)
    workspace.catalog.link(workspace.experiment_id)
    return workspace.catalog


def test_what_was_just_imported_loads_whole(catalog):
    catalog.delay = 3
    jk.import_labels(cases(6), "tone")
    assert len(jk.load_labels("tone")) == 6


def test_an_import_that_cannot_be_read_yet_says_so(catalog, monkeypatch):
    catalog.delay = 1_000
    monkeypatch.setenv(PATIENCE_VARIABLE, "0")
    with pytest.raises(jk.StoreError, match="4 of 4 cannot be read yet"):
        jk.import_labels(cases(4), "tone")
    catalog.catch_up()
    assert causes(jk.import_labels(cases(4), "tone")) == {}
    assert len(jk.load_labels("tone")) == len(catalog.spans) == 4


def test_loading_waits_for_late_spans_and_counts_those_that_never_come(catalog, monkeypatch):
    catalog.delay = 3
    monkeypatch.setattr("mlflow_judgekit.labels.importing.confirm_stored", lambda *_: None)
    (case,) = jk.import_labels(cases(1), "tone")
    assert len(jk.load_labels("tone")) == 1
    catalog.delay = 0
    jk.import_labels(cases(2), "tone")
    del catalog.spans[case.trace_id.rpartition("/")[2]]
    monkeypatch.setenv(PATIENCE_VARIABLE, "0")
    assert causes(jk.load_labels("tone")) == {NO_SPANS[0]: 1}


def test_a_filter_that_is_refused_inside_a_long_running_search(catalog):
    catalog.refused_in_filter = "feedback."
    jk.import_labels(cases(3), "tone")
    assert len(jk.load_labels("tone")) == 3
    with pytest.raises(jk.InputError, match="refused the filter"):
        jk.load_labels("tone", filter_string="feedback.speed = 'OK'")


def give(name, trace_ids):
    with logged_run("evaluation", "x") as run, TraceFeedback(run, name) as feedback:
        for trace_id in trace_ids:
            feedback.add(trace_id, True)
    return run.id, feedback.failed


def on_trace(trace_id, name):
    found = mlflow.get_trace(trace_id).info.assessments
    return sorted((a for a in found if a.name == name), key=lambda a: a.create_time_ms)


@pytest.mark.parametrize("unity_catalog", [False, True])
def test_a_daily_gate_leaves_room_for_people(workspace, unity_catalog):
    if unity_catalog:
        workspace.catalog.link(workspace.experiment_id)
    workspace.max_assessments = 10
    (trace_id,) = [case.trace_id for case in jk.import_labels(cases(1), "tone")]
    mlflow.log_feedback(trace_id=trace_id, name="tone_agrees", value=False)
    corrected, _ = give("tone_agrees", [trace_id])
    ours = on_trace(trace_id, "tone_agrees")[-1].assessment_id
    correction = mlflow.entities.Feedback("tone_agrees", False, source=PERSON, overrides=ours)
    mlflow.log_assessment(trace_id, correction)

    runs, failed = zip(*(give("tone_agrees", [trace_id]) for _ in range(8)), strict=True)
    assert not any(failed)
    left = [a.run_id or a.source.source_id for a in on_trace(trace_id, "tone_agrees")]
    assert left == ["default", corrected, "abe", *runs[-5:]]
    mlflow.log_feedback(trace_id=trace_id, name="tone", value="pass", source=PERSON)


def test_other_stores_keep_every_feedback(experiment):
    (trace_id,) = [case.trace_id for case in jk.import_labels(cases(1), "tone")]
    for _ in range(6):
        give("tone_agrees", [trace_id])
    assert len(on_trace(trace_id, "tone_agrees")) == 6


@given(st.lists(st.tuples(st.integers(0, 7), st.sampled_from(["_agrees", "_score"])), min_size=40))
def test_no_series_of_runs_fills_a_trace_or_loses_a_pool(written):
    trace, firsts, lasts = [], {}, {}
    for moment, (judge, suffix) in enumerate(written):
        name = f"{judge}{suffix}"
        own_name = name + run_mark(moment % 3, f"{moment:06x}") if name in firsts else name
        gone = pruning.outdated(trace, own_name)
        trace = [feedback for feedback in trace if feedback.assessment_id not in gone]
        new = {"name": own_name, "assessment_id": moment, "create_time_ms": moment}
        ours = {"source": AssessmentSource("CODE", "judgekit"), "overrides": None, "valid": True}
        trace.append(SimpleNamespace(**new, **ours, metadata={pruning.SOURCE_RUN_ID: "run"}))
        firsts.setdefault(name, moment)
        lasts[name] = moment
    pools = {moment for name, moment in firsts.items() if name.endswith("_score")}
    kept = {feedback.assessment_id for feedback in trace}
    assert kept >= pools | set(lasts.values())
    assert len(kept - pools) <= pruning.KEPT_IN_ALL


def test_full_traces_cost_the_others_nothing(workspace, caplog):
    ids = [case.trace_id for case in jk.import_labels(cases(12), "tone")]
    workspace.max_assessments = 2
    for trace_id in ids[:10]:
        mlflow.log_feedback(trace_id=trace_id, name="speed", value="OK", source=PERSON)
    assert give("tone_agrees", ids)[1] == 10
    assert "10 of 12 traces did not get the feedback" in caplog.text
    assert all(on_trace(trace_id, "tone_agrees") for trace_id in ids[10:])


@pytest.mark.parametrize(
    "answer",
    [
        (404, "ENDPOINT_NOT_FOUND", "No API found."),
        (403, "PERMISSION_DENIED", "Review queues are not enabled for this workspace."),
    ],
)
def test_a_workspace_without_review_queues_is_not_blamed_on_credentials(workspace, answer):
    workspace.app.before_request(
        lambda: refuse(*answer) if "/review" in flask.request.path else None
    )
    jk.import_labels(cases(2, label=None), "tone")
    with pytest.raises(jk.StoreError, match="does not offer review queues") as error:
        jk.review("tone")
    assert "credentials" not in str(error.value)
