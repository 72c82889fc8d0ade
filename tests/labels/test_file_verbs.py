"""Other people's files, through the commands and against a store."""

import json
import uuid
from pathlib import Path

import mlflow
import pandas as pd
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.labels import importing
from mlflow_judgekit.labels.files.reading import read_file
from tests.labels.test_shapes import SHAPES, workbook
from tests.support.labelling import app_trace, feedback

pytestmark = pytest.mark.usefixtures("experiment")
ROW = {"question": "Open late?", "answer": "Until five.", "label": "pass"}


def import_literally(monkeypatch, source):
    """Store a file as a version that knew only the roles' own headers did."""
    with monkeypatch.context() as patch:
        patch.setattr(importing, "read_cases", lambda *given: read_file(*given, is_literal=True))
        return jk.import_labels(source, "tone")


def test_each_shape_imports_once(judgekit):
    for path in SHAPES.iterdir():
        runs = [judgekit("labels", "import", path, "--json") for _ in range(2)]
        first, again = (json.loads(run.stdout) for run in runs)
        assert first["traces_added"] == first["n"] == len(jk.read_labels(path))
        assert (again["traces_added"], again["labels_added"]) == (0, 0)


def test_agreement_on_a_row_for_each_annotator(judgekit):
    path = SHAPES / "one_row_per_annotator.csv"
    result = json.loads(judgekit("agreement", path, "--judge", "judge", "--json").stdout)
    assert (result["judges"][0]["n"], result["judges"][0]["kappa"]) == (10, 1)
    assert (result["ceiling"]["n"], result["reused_ids"]) == (10, 0)
    pd.read_csv(path).rename(columns={"id": "k", "annotator": "who"}).to_csv("t.csv", index=False)
    flags = ("--label", "label", "--judge", "judge", "--id", "k", "--reviewer", "who", "--json")
    assert json.loads(judgekit("agreement", "t.csv", *flags).stdout)["judges"] == result["judges"]


def test_a_judges_structure_is_no_class():
    rows = [{"label": c, "v": json.dumps({"a": c, "b": 1})} for c in ("warm", "cold")]
    with pytest.raises(jk.InputError, match=r"`judge=`: 'v\.a', 'v\.b'"):
        jk.agreement(rows, "label", "v")
    assert jk.agreement(rows, "label", "v.a").judges[0].kappa == 1
    rows += [{"label": "warm", "v": "warm"}, {"label": "cold", "v": '{"a": "co'}]
    assert jk.agreement(rows, "label", "v").judges[0].scale.classes == ("cold", "warm")


@pytest.mark.parametrize("shape", ["prompt", "annotator", "merged"])
def test_what_was_imported_without_its_question_is_not_stored_twice(monkeypatch, caplog, shape):
    source = {
        "prompt": SHAPES / "prompt_response.csv",
        "annotator": [ROW | {"annotator": who} for who in ("abe", "mori")],
        "merged": workbook([list(ROW), list(ROW.values()), [None, "No.", "fail"]], "A2:A3"),
    }[shape]
    before = import_literally(monkeypatch, source)
    after = jk.import_labels(source, "tone")
    assert [case.id for case in after] == [case.id for case in before]
    assert (after.traces_added, after.labels_added, len(jk.load_labels("tone"))) == (0, 0, 2)
    assert "imported before without" in caplog.text


def test_the_same_reply_to_another_question_is_a_new_case(monkeypatch):
    import_literally(monkeypatch, [{"prompt": "Open late?", "answer": "No.", "label": "pass"}])
    (case,) = jk.import_labels([{"prompt": "Free?", "answer": "No.", "label": "fail"}], "tone")
    assert case.inputs == "Free?"


@pytest.mark.parametrize(
    "damage", [lambda t: t[:-1], lambda t: t[1:], lambda t: t[3:], str.upper, lambda t: f"'{t}"]
)
def test_a_mistyped_trace_id_makes_no_copy(damage):
    with pytest.raises(jk.InputError, match=r'no trace .*trace_id="none"'):
        jk.import_labels([ROW | {"trace_id": damage(app_trace())}], "tone")
    assert len(mlflow.search_traces(return_type="list")) == 1


def test_one_real_trace_id_makes_the_others_mistakes():
    with pytest.raises(jk.InputError, match="no trace '7_1'"):
        jk.import_labels([ROW | {"trace_id": key} for key in (app_trace(), "7_1")], "tone")


def test_other_tools_trace_ids_block_nothing():
    for key in (uuid.uuid4().hex, str(uuid.uuid4()), f"trace_{uuid.uuid4().hex}"):
        assert jk.import_labels([ROW | {"trace_id": key}], "tone")[0].case_id == key
    assert jk.import_labels([ROW | {"trace_id": "tr-1"}], "tone", trace_id="none").traces_added == 1


def test_the_table_of_search_traces():
    for value in ("pass", "fail"):
        trace_id = app_trace()
        feedback(trace_id, value, name="tone")
        source = mlflow.entities.AssessmentSource("LLM_JUDGE", "model")
        mlflow.log_feedback(trace_id=trace_id, name="tone", value=value, source=source)
    frame = mlflow.search_traces()
    frame.to_csv("t.csv")
    for source in (frame, "t.csv"):
        assert jk.agreement(source, "human.tone", "judge.tone").judges[0].kappa == 1
        assert [case.labels[0].value for case in jk.read_labels(source, "tone")] == ["fail", "pass"]
    assert jk.import_labels(frame, "tone").labels_added == 0
    added = jk.import_labels(frame.assign(label="pass"), "polite")
    assert (added.traces_added, added.labels_added, added[0].tags) == (0, 2, {})


@pytest.mark.parametrize(
    "verb", [("evaluate", "--labels"), ("gate", "--labels"), ("probe", "--labels"), ("score",)]
)
def test_the_flag_that_a_command_names_settles_it(judgekit, endpoint, verb):
    Path("tone.yaml").write_text("name: tone\nmodel: openai:/m\nrules: [Be polite.]\n")
    Path("t.csv").write_text("ticket,answer,label\nOpen late?,Yes.,pass\nFree?,No.,fail\n")
    command = (verb[0], "tone.yaml", *verb[1:], "t.csv", "--dry-run")
    refused = judgekit(*command)
    assert refused.exit_code == 2
    assert "--inputs" in refused.stderr
    assert "labels import" not in refused.stderr
    assert judgekit(*command, "--inputs", "ticket").exit_code == 0


def test_a_judge_says_when_it_is_shown_no_question(endpoint, caplog):
    Path("tone.yaml").write_text("name: tone\nmodel: openai:/m\nrules: [Be polite.]\n")
    rows = [ROW, {"id": "b", "answer": "No.", "label": "fail"}]
    jk.evaluate("tone.yaml", rows, repeats=1)
    assert caplog.text.count("reads the question, but 1 case (b) has none") == 1
    caplog.clear()
    jk.align("tone.yaml", rows, guidelines=["Fail a curt reply.", "Fail a rude reply."])
    assert caplog.text.count("reads the question") == 1
