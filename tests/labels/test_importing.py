import uuid

import mlflow
import pytest
from mlflow.entities import Feedback
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import event

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Label
from mlflow_judgekit.labels import importing, updating
from tests.support.labelling import (
    INPUTS,
    app_trace,
    cases,
    causes,
    correct,
    feedback,
    stored,
    substance,
)

pytestmark = pytest.mark.usefixtures("experiment")


def did(result):
    return result.traces_added, result.labels_added, result.labels_changed, result.labels_unchanged


def only_assessment(labels):
    (assessment,) = mlflow.get_trace(labels[0].trace_id).info.assessments
    return assessment


@pytest.mark.parametrize(
    "source",
    [
        INPUTS / "unlabelled_rows.csv",
        INPUTS / "workbook.xlsx",
        [{"outputs": "same", "label": 3}] * 3,
        cases(3, inputs={"messages": [{"role": "user", "n": 1}]}, outputs=["x", None, 1.5]),
        cases(2, outputs="", inputs="", expectations={"n": 3, "facts": ["a"]}, **{"額（円）": "9"}),
    ],
    ids=["unlabelled", "workbook", "no ids", "structured", "empty"],
)
def test_a_file_loads_as_it_reads(source, experiment):
    read = jk.read_labels(source, "tone")
    imported = jk.import_labels(source, "tone")
    loaded = jk.load_labels("tone")
    assert substance(loaded) == substance(read)
    assert loaded.examples == imported.examples
    assert did(jk.import_labels(source, "tone")) == (0, 0, 0, len(read))
    assert len(stored(experiment)) == len(read.examples)


def test_nothing_is_stored_from_a_file_with_a_typo(experiment):
    with pytest.raises(jk.InputError, match=r"row 8 \(id '007'\), column 'label': 'psas'"):
        jk.import_labels(INPUTS / "typo.csv", "tone")
    assert stored(experiment) == []


def test_a_changed_label_supersedes_that_reviewers_own_and_keeps_its_history(experiment):
    jk.import_labels(cases(1, reviewer="abe") + cases(1, reviewer="mori"), "tone")
    for label in ("fail", "pass", "fail"):
        result = jk.import_labels(cases(1, reviewer="abe", label=label, reason="Curt."), "tone")
        assert did(result) == (0, 0, 1, 0)
    assert result[0].labels == (Label("fail", "Curt.", "abe"), Label("pass", "", "mori"))
    assert did(jk.import_labels(cases(1, reviewer="abe", label="NG"), "tone")) == (0, 0, 0, 1)
    (trace,) = stored(experiment)
    assert sorted(a.valid for a in trace.info.assessments) == [False] * 3 + [True] * 2


@pytest.mark.parametrize("again", ["pass", "合格"])
@pytest.mark.parametrize("by", ["edit", "User", "imported"])
def test_a_persons_change_survives_another_import(by, again):
    first = only_assessment(jk.import_labels(cases(1), "tone"))
    if by == "edit":
        mlflow.update_assessment(first.trace_id, first.assessment_id, Feedback("tone", False))
    else:
        correct(first, False, by=by)
    result = jk.import_labels(cases(1, label=again, reason="New."), "tone")
    assert causes(result) == {updating.KEPT_LABEL[0]: 1}
    assert [label.value for label in jk.load_labels("tone")[0].labels] == [False]


@pytest.mark.parametrize("attached", [False, True])
def test_a_label_that_a_person_deleted_stays_deleted(attached):
    row = {"trace_id": app_trace(), "label": "pass"} if attached else cases(1)[0]
    first = only_assessment(jk.import_labels([row], "tone"))
    mlflow.delete_assessment(first.trace_id, first.assessment_id)
    again = jk.import_labels([row | {"label": "OK"}], "tone")
    assert (len(again), causes(again)) == (0, {updating.DELETED_LABEL[0]: 1})
    assert did(jk.import_labels([row | {"label": "fail"}], "tone")) == (0, 1, 0, 0)
    assert did(jk.import_labels([row | {"reviewer": "abe"}], "tone")) == (0, 1, 0, 0)


def test_a_label_made_in_the_ui_is_not_superseded_under_its_makers_name():
    trace_id = app_trace()
    feedback(trace_id, True)
    result = jk.import_labels([{"trace_id": trace_id, "label": "NG", "reviewer": "User"}], "tone")
    assert result[0].labels == (Label(True, "", "User"),)


def test_an_id_with_other_text_is_another_trace_and_the_user_is_told():
    jk.import_labels(cases(1, outputs="a\nb"), "tone")
    assert did(jk.import_labels(cases(1, outputs="a\r\nb"), "tone")) == (0, 0, 0, 1)
    result = jk.import_labels(cases(1, outputs="other", label="fail"), "tone")
    assert result.reused_ids == ("c0",)
    assert "other text" in result.to_markdown()
    pairs = [(e.outputs, e.labels[0].value) for e in jk.load_labels("tone")]
    assert pairs == [("a\nb", "pass"), ("other", "fail")]


def test_criteria_share_their_traces_and_experiments_do_not(experiment):
    rows = [{"question": "q", "answer": "a", "reference": "r", "accuracy": 4, "tone": 2}]
    accuracy = jk.import_labels(rows, "accuracy", label="accuracy")
    tone = jk.import_labels(rows, "tone", label="tone")
    assert accuracy[0].trace_id == tone[0].trace_id
    assert [jk.load_labels(n)[0].labels[0].value for n in ("accuracy", "tone")] == [4, 2]
    mlflow.set_experiment(uuid.uuid4().hex)
    assert jk.import_labels(rows, "tone")[0].trace_id != tone[0].trace_id
    assert len(stored(experiment)) == 1


def test_labels_attach_to_traces_only_if_all_exist(experiment):
    trace_id = app_trace("Hello.", tags={"team": "a"})
    mute = app_trace(None)
    rows = [{"trace_id": trace_id, "label": "NG", "team": "b", "shift": "day", "reference": "Hi."}]
    with pytest.raises(jk.InputError, match=r"(?s)1 problem.*row 2.*no trace 'tr-absent'"):
        jk.import_labels(
            [*rows, *({"trace_id": t, "label": "OK"} for t in ("tr-absent", mute))], "tone"
        )
    assert mlflow.get_trace(trace_id).info.assessments == []
    unstored = jk.read_labels(rows, "tone")
    result = jk.import_labels(rows, "tone")
    assert substance(result) == substance(unstored)
    assert (result[0].outputs, result[0].tags) == ("Hello.", {"team": "a", "shift": "day"})
    assert causes(result) == {updating.KEPT_DETAIL[0]: 1}
    assert len(stored(experiment)) == 2
    mlflow.set_experiment(uuid.uuid4().hex)
    with pytest.raises(jk.InputError, match="not in the active experiment"):
        jk.import_labels(rows, "tone")


@pytest.mark.parametrize(("step", "calls"), [("start_trace", 5), ("log_spans", 1)])
def test_an_interrupted_import_finishes_when_run_again(step, calls, experiment, monkeypatch):
    monkeypatch.setattr(importing, "_BATCH", 4)
    real, left = getattr(SqlAlchemyStore, step), iter(range(calls))

    def interrupted(*args, **options):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return real(*args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(SqlAlchemyStore, step, interrupted)
        with pytest.raises(KeyboardInterrupt):
            jk.import_labels(cases(10), "tone")
    assert len(jk.load_labels("tone")) == len(stored(experiment)) == 4
    assert len(jk.import_labels(cases(10), "tone")) == 10
    assert substance(jk.load_labels("tone")) == substance(jk.read_labels(cases(10)))
    assert [len(trace.info.assessments) for trace in stored(experiment)] == [1] * 10


def test_a_trace_that_another_import_stored_meanwhile_loses_no_label(experiment, monkeypatch):
    jk.import_labels(cases(3)[1:2], "tone")
    with monkeypatch.context() as patch:
        patch.setattr(importing.TraceStore, "search", lambda *args: [])
        with pytest.raises(jk.StoreError, match="Run the import again"):
            jk.import_labels(cases(3), "tone")
    jk.import_labels(cases(3), "tone")
    assert [len(trace.info.assessments) for trace in stored(experiment)] == [1] * 3


def test_sqlite_commits_once_for_many_rows():
    engine, commits = mlflow.tracing.client.TracingClient().store.engine, []

    def count(connection):
        commits.append(connection.connection.dbapi_connection.in_transaction)

    event.listen(engine, "commit", count)
    jk.import_labels(cases(20), "tone")
    event.remove(engine, "commit", count)
    assert sum(commits) == 1


def test_more_rows_than_a_page_are_all_stored_in_order(experiment):
    jk.import_labels(cases(520), "tone")
    assert [e.case_id for e in jk.load_labels("tone")] == [f"c{n}" for n in range(520)]


def test_the_users_run_and_tracing_are_left_alone(experiment):
    with mlflow.start_run() as run, mlflow.start_span("theirs") as span:
        labels = jk.import_labels(cases(2), "tone")
        assert mlflow.active_run().info.run_id == run.info.run_id
        assert mlflow.get_current_active_span().span_id == span.span_id
    mlflow.flush_trace_async_logging()
    assert mlflow.get_last_active_trace_id() == span.trace_id
    assert len(mlflow.get_trace(span.trace_id).data.spans) == 1
    assert "mlflow.sourceRun" not in mlflow.get_trace(labels[0].trace_id).info.trace_metadata
    mlflow.tracing.disable()
    try:
        jk.import_labels(cases(3), "tone")
    finally:
        mlflow.tracing.enable()
    assert len(jk.load_labels("tone")) == 3


def test_an_import_says_when_questions_or_reasons_may_have_become_tags():
    rows = [{"ask": "q", "outputs": "a", "label": "fail", "why": "Rude."}]
    unread = " ".join(str(jk.import_labels(rows, "tone")).split())
    assert all(words in unread for words in ("('ask', 'why')", "inputs=", "reason="))
    assert "as tags" not in str(jk.import_labels(rows, "tone", inputs="ask", reason="why"))
