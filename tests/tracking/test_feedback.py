import threading

import mlflow
import pytest
from mlflow.entities import TraceInfo, TraceLocation, TraceState
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.tracing.client import TracingClient
from sqlalchemy import event

from mlflow_judgekit.tracking.feedback import TraceFeedback
from mlflow_judgekit.tracking.runs import logged_run


def traces(experiment, count):
    location = TraceLocation.from_experiment_id(experiment)
    infos = (TraceInfo(f"tr-{experiment}-{i}", location, i, TraceState.OK) for i in range(count))
    return [TracingClient().start_trace(info).trace_id for info in infos]


def linked(run):
    found = mlflow.search_traces(run_id=run.id, return_type="list", include_spans=False)
    return {trace.info.trace_id: trace.info.assessments for trace in found}


def test_each_trace_gets_one_feedback_and_is_linked_to_the_run(experiment):
    ids = traces(experiment, 101)
    with logged_run("evaluation", "x") as run, TraceFeedback(run, "返金_agrees") as feedback:
        feedback.add(ids[0], None, "The call timed out.")
        feedback.add(None, True)
        for trace_id in ids[1:]:
            feedback.add(trace_id, False, "理由\ud83d", {"verdict": 3})
    found = linked(run)
    assert (set(found), feedback.failed) == (set(ids), 0)
    (missing,), (given,) = found[ids[0]], found[ids[1]]
    assert (missing.value, missing.error_message) == (None, "The call timed out.")
    assert (given.name, given.value, given.rationale) == ("返金_agrees", False, r"理由\ud83d")
    assert given.metadata == {"verdict": "3", "mlflow.assessment.sourceRunId": run.id}
    assert given.source.source_type != "HUMAN"


@pytest.mark.parametrize(("gone", "expected"), [([], 1), (["tr-gone"], 20)])
def test_what_piles_up_is_one_commit_or_else_written_singly_and_once(experiment, gone, expected):
    ids, engine, commits = traces(experiment, 20), TracingClient().store.engine, []

    def count(connection):
        commits.append(connection.connection.dbapi_connection.in_transaction)

    with logged_run("evaluation", "x") as run, TraceFeedback(run, "a") as feedback:
        piled_up = threading.Event()
        feedback._pool.submit(piled_up.wait, 30)
        for trace_id in [*ids[:10], *gone, *ids[10:]]:
            feedback.add(trace_id, True)
        event.listen(engine, "commit", count)
        piled_up.set()
        feedback._pool.submit(event.remove, engine, "commit", count)
    assert (sum(commits), feedback.failed) == (expected, len(gone))
    assert {key: len(found) for key, found in linked(run).items()} == dict.fromkeys(ids, 1)


def test_deleted_traces_cost_the_others_nothing(experiment, caplog):
    *deleted, kept = traces(experiment, 6)
    TracingClient().delete_traces(experiment, trace_ids=deleted)
    with logged_run("evaluation", "x") as run, TraceFeedback(run, "a") as feedback:
        for trace_id in [*deleted, kept]:
            feedback.add(trace_id, True)
    assert list(linked(run)) == [kept]
    assert "5 of 6 traces did not get the feedback" in caplog.text


@pytest.mark.parametrize("refused", ["create_assessment", "link_traces_to_run"])
def test_a_store_that_refuses_does_not_fail_the_run(experiment, monkeypatch, caplog, refused):
    attempts = []

    def refuse(*args, **options):
        attempts.append(args)
        raise MlflowException("Read-only.")

    owner = SqlAlchemyStore if refused == "create_assessment" else mlflow.MlflowClient
    monkeypatch.setattr(owner, refused, refuse)
    with logged_run("evaluation", "x") as run, TraceFeedback(run, "a") as feedback:
        for trace_id in traces(experiment, 20):
            feedback.add(trace_id, True)
    assert mlflow.get_run(run.id).info.status == "FINISHED"
    assert len(attempts) <= 3
    assert "Read-only" in caplog.text
