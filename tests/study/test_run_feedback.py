"""No two runs give one trace feedback of the same name, which MLflow would average."""

import mlflow
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.entities import AssessmentSource
from mlflow.exceptions import MlflowException

import mlflow_judgekit as jk
from mlflow_judgekit.labels.assessments import ON_AGREEMENT
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.study import run_feedback
from mlflow_judgekit.tracking import feedback_names as names
from tests.support import graded


@pytest.fixture(autouse=True)
def scripted(endpoint, experiment):
    endpoint.script = graded.script


def rows(start=0):
    cases = graded.examples(right=4, start=start)
    return pd.DataFrame(
        {"id": c.id, "inputs": "Hello?", "outputs": c.outputs, "label": c.labels[0].value}
        for c in cases
    )


def names_in(result):
    traces = mlflow.search_traces(run_id=result.run_id, return_type="list", include_spans=False)
    return {a.name for t in traces for a in t.info.assessments if a.run_id == result.run_id}


def test_only_the_first_evaluation_of_a_trace_has_the_plain_name():
    labels = jk.import_labels(rows(), "tone")
    judges = jk.register_judge(graded.judge()), jk.register_judge(graded.judge("Slip."))
    first, second, again, unregistered = (
        jk.evaluate(judge, labels, repeats=1) for judge in (*judges, judges[1], graded.judge("X."))
    )
    assert names_in(first) == {"tone_agrees"}
    assert names_in(second) == {f"tone_agrees_v2_{second.run_id[:6]}"}
    assert names_in(again) == {f"tone_agrees_v2_{again.run_id[:6]}"}
    assert names_in(unregistered) == {f"tone_agrees_{unregistered.run_id[:6]}"}

    (name,) = names_in(second)
    person = AssessmentSource("HUMAN", "abe")
    mlflow.log_feedback(trace_id=labels.examples[0].trace_id, name=name, value=False, source=person)
    assert [skip.cause for skip in jk.load_labels("tone").skipped] == [ON_AGREEMENT[0]]


def test_scoring_new_traces_keeps_the_plain_name_until_one_is_scored_again():
    days = [jk.import_labels(rows(start), "other") for start in (0, 4)]
    for day in days:
        assert names_in(jk.score(graded.judge(), day, queue=False)) == {"tone_score"}
    both = jk.score(graded.judge(), queue=False)
    assert names_in(both) == {f"tone_score_{both.run_id[:6]}"}


def test_a_files_rows_may_have_traces_from_an_earlier_run():
    first, second = (jk.score(graded.judge(), rows().drop(columns="label")) for _ in range(2))
    assert names_in(first) == {"tone_score"}
    assert "tone_score" not in names_in(second)


@pytest.mark.parametrize("obstacle", ["refused", "too long"])
def test_a_name_that_could_not_be_checked_is_not_used(obstacle, monkeypatch):
    def refuse(*_):
        raise MlflowException("No searching.")

    labels = jk.import_labels(rows(), "tone")
    judge = graded.judge()
    if obstacle == "refused":
        monkeypatch.setattr(TraceStore, "search", refuse)
    else:
        monkeypatch.setattr(run_feedback, "_MOST_SEARCHED", 2)
        # A filter cannot hold this name, so the search returns every trace.
        judge = jk.policy_judge("tone's", rules=["Be kind."], model=judge.model)
    result = jk.score(judge, labels, queue=False)
    assert names_in(result) == {f"{judge.name}_score_{result.run_id[:6]}"}


@given(
    st.text(min_size=1) | st.sampled_from(["a_score_abcdef", "長" * 240, "長" * 250]),
    st.sampled_from([names.AGREES, names.SCORE]),
    st.none() | st.integers(1, 999),
    st.uuids(),
)
def test_every_name_fits_the_store_and_is_known_again(judge, suffix, version, run_id):
    for mark in ("", names.run_mark(version, run_id.hex)):
        name = names.feedback_name(judge, suffix + mark)
        assert len(name) <= 250
        assert names.without_run_mark(name).endswith(suffix)
        assert names.is_named_after(name, judge, suffix)
        assert not names.is_named_after(name, f"x{judge}", suffix)
