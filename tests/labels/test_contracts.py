"""What the label code takes for granted about MLflow."""

import mlflow
import pytest
from mlflow.entities import Feedback
from mlflow.tracing import constant

import mlflow_judgekit as jk
from mlflow_judgekit.labels import traces
from mlflow_judgekit.labels.assessments import label_hints
from mlflow_judgekit.labels.files import rows
from mlflow_judgekit.labels.marks import SCORER_TRACE
from mlflow_judgekit.tracking import fetching, large_traces
from tests.support.labelling import app_trace, cases, correct, feedback


@pytest.mark.parametrize("name", ["tone", "a b.c", "丁寧さ", "a-b/c:d@e", "a AND b"])
def test_the_store_itself_filters_by_a_safe_name(name, experiment):
    wanted = app_trace(tags={name: name})
    feedback(wanted, True, name=name)
    feedback(app_trace(tags={name: "other"}), True, name="other")
    for (clause,) in (label_hints(name), traces.Selection(tags={name: name}).clauses()):
        found = mlflow.search_traces(filter_string=clause, return_type="list")
        assert [trace.info.trace_id for trace in found] == [wanted]


def test_an_edit_is_in_place_and_an_override_keeps_the_old_row(experiment):
    first = feedback(app_trace(), True, metadata={"k": "v"})
    mlflow.update_assessment(first.trace_id, first.assessment_id, Feedback("tone", False))
    second = correct(first, True)
    stored = mlflow.get_trace(first.trace_id).info.assessments
    assert {a.assessment_id: (a.value, a.valid, a.metadata) for a in stored} == {
        first.assessment_id: (False, False, {"k": "v"}),
        second.assessment_id: (True, True, {"k": "v"}),
    }


def test_the_names_and_limits_that_we_spell_out():
    assert fetching.SPANS_LOCATION == constant.TraceTagKey.SPANS_LOCATION
    assert large_traces.SIZE_STATS == constant.TraceMetadataKey.SIZE_STATS
    assert SCORER_TRACE == constant.TraceTagKey.SOURCE_SCORER_NAME
    assert rows.MAX_TAG_LENGTH == constant.MAX_CHARS_IN_TRACE_INFO_TAGS_VALUE
    assert rows.MAX_KEY_LENGTH == constant.MAX_CHARS_IN_TRACE_INFO_TAGS_KEY


def test_mlflows_own_readers_see_an_imported_case(experiment):
    jk.import_labels(cases(1, reference="r"), "tone")
    (row,) = mlflow.search_traces().itertuples()
    assert (row.request, row.response, row.state) == ("q0", "a0", "OK")
    assert {a["assessment_name"] for a in row.assessments} == {"tone", "expected_response"}
