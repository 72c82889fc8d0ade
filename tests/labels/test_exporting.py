import csv
import uuid
from pathlib import Path

import mlflow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import load_workbook

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.labels.files.table import read_table
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.queues import add_to_queue
from tests.support.labelling import INPUTS, app_trace, cases, feedback, stored, substance

FORMATS = ["csv", "tsv", "xlsx", "json", "jsonl"]
FORMULAS = ["=1+1", "+81 3", "-5", "@abe", " =1", "\t=1"]
TRICKY = [
    *FORMULAS,
    "'=1",
    '{"a": 1}',
    "001",
    "_x000D_",
    "_x005F_",
    "a\r\nb\rc",
    "\0\x1b",
    "#N/A",
    " ",
]
texts = st.sampled_from(TRICKY) | st.text(st.characters(codec="utf-8"), min_size=1, max_size=8)
contents = st.recursive(
    texts | st.just("") | st.integers(-(2**62), 2**62) | st.booleans() | st.floats(-9, 9),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize("suffix", FORMATS)
@given(contents, contents, texts, st.sampled_from([True, "合格", -2, 0.5, "it depends"]))
def test_the_round_trip_loses_nothing(suffix, inputs, outputs, text, value):
    example = Case(
        id="a",
        case_id=text,
        inputs=inputs,
        outputs=outputs,
        expectations={"facts": [inputs]},
        labels=(Label("fail", "", "a"), Label(value, text, f"b{text}")),
        tags={"label": text, "=sum": "1", "tags.x": "2", "Answer": "3"},
        picked="flips",
    )
    labels = LabelSet(name="tone", examples=(example,))
    jk.export_labels(labels, f"out.{suffix}", overwrite=True)
    assert substance(jk.read_labels(f"out.{suffix}")) == substance(labels)


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_export_adds_nothing_here_and_the_same_set_elsewhere(suffix, experiment):
    jk.import_labels(INPUTS / "unlabelled_rows.csv", "tone")
    twins = [app_trace({"text": "=1"}, tags={"team": "a"}) for _ in range(2)]
    add_to_queue("tone", twins[:1], picked="flips")
    for trace_id in twins:
        feedback(trace_id, True, "Kind.\n")
        feedback(trace_id, "maybe", by="abe")
    labels = jk.load_labels("tone")
    before = [trace.to_dict() for trace in stored(experiment)]
    assert jk.export_labels("tone", f"out.{suffix}").rows == 15
    assert jk.import_labels(f"out.{suffix}", "tone").skipped == ()
    assert [trace.to_dict() for trace in stored(experiment)] == before
    mlflow.set_experiment(uuid.uuid4().hex)
    assert jk.import_labels(f"out.{suffix}", "tone").traces_added == 13
    assert jk.import_labels(f"out.{suffix}", "tone").traces_added == 0
    assert substance(jk.load_labels("tone")) == substance(labels)


def test_an_export_can_be_labelled_in_a_spreadsheet_and_its_typos_are_caught(experiment):
    jk.import_labels(cases(2), "tone")
    jk.export_labels("tone", "out.xlsx")
    book = load_workbook("out.xlsx")
    book.active["D2"] = "fial"
    book.save("out.xlsx")
    with pytest.raises(jk.InputError, match=r"row 2 .*'fial'"):
        jk.import_labels("out.xlsx", "tone")
    book.active["D2"] = "×"
    book.save("out.xlsx")
    result = jk.import_labels("out.xlsx", "tone")
    assert (result.traces_added, result.labels_changed) == (0, 1)


def test_formulas_stay_text():
    labels = jk.read_labels([{"outputs": text, "label": -1, "=a": text} for text in FORMULAS])
    jk.export_labels(labels, "out.csv")
    jk.export_labels(labels, "out.xlsx")
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]
    sheet = load_workbook("out.xlsx").active
    assert [cell.value for cell in sheet["C"][1:]] == FORMULAS
    assert {cell.data_type for row in sheet for cell in row if cell.value} == {"s"}


def test_a_failed_export_loses_nothing():
    labels = jk.read_labels(cases(1, outputs="x" * 40_000))
    Path("mine.csv").write_text("mine")
    for path, message in [
        ("mine.csv", "overwrite=True"),
        ("out.xlsx", r"Row 2, column 'outputs'.*\.jsonl"),
        ("out.pdf", r"End it in \.csv"),
        ("absent/out.csv", "Cannot write"),
    ]:
        with pytest.raises(jk.InputError, match=message):
            jk.export_labels(labels, path)
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_chat_is_shown_as_text_and_keeps_its_session(suffix, experiment):
    turns = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Refund?"}]
    with mlflow.start_span("app") as span:
        span.set_inputs({"messages": turns})
        span.set_outputs({"choices": [{"message": {"role": "assistant", "content": "Yes."}}]})
        mlflow.update_current_trace(tags={"reply": "mine"}, metadata={"mlflow.trace.session": "s"})
    mlflow.flush_trace_async_logging()
    feedback(span.trace_id, True)
    labels = jk.load_labels("tone")
    jk.export_labels(labels, f"out.{suffix}")
    table = read_table(f"out.{suffix}")
    assert (table.values("question"), table.values("reply")) == (["Refund?"], ["Yes."])
    mlflow.set_experiment(uuid.uuid4().hex)
    jk.import_labels(f"out.{suffix}", "tone")
    again = jk.load_labels("tone")
    assert (substance(again), labels[0].session, again[0].session) == (substance(labels), "s", "s")
    info = mlflow.get_trace(again[0].trace_id).info
    assert (info.request_preview, info.response_preview) == ("Refund?", "Yes.")
