"""Unlabelled traces go out in a workbook, and its labels come back onto the same traces."""

import csv
import json
import shutil
import subprocess
import zipfile
from pathlib import Path
from typing import Literal

import mlflow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.genai import make_judge
from openpyxl import load_workbook

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Label
from mlflow_judgekit.labels.queues import add_to_queue
from mlflow_judgekit.workflows.export_labels.sheets import MAX_LINES, lines_in, pages
from testbed.workspace import workspace  # noqa: F401
from tests.support.agent import agent
from tests.support.labelling import app_trace, cases, feedback, stored
from tests.support.rubrics import faq_rubric

MODEL = "openai:/scripted"
AWKWARD = ["=1+1", "007", "a\r\nb\0\x1b _x0041_ _x000D_", '{"a": {"b": 1}}', "返金👍" * 9_000]


def hand_out(path="todo.xlsx", name="tone", **options):
    return jk.export_labels(name, path, unlabelled=True, **options)


def rows_of(path="todo.xlsx"):
    header, *rows = load_workbook(path)["labels"].values
    return [dict(zip(header, row, strict=True)) for row in rows]


def ids_in(path):
    return [row["trace_id"] for row in rows_of(path)]


def fill(answers, path="todo.xlsx", to=None):
    """Type each dict of `answers` into a row, from the top."""
    book = load_workbook(path)
    header = [cell.value for cell in book["labels"][1]]
    for number, answer in enumerate(answers, 2):
        for column, value in answer.items():
            book["labels"].cell(number, header.index(column) + 1).value = value
    book.save(to or path)
    return to or path


def drop_down(path="todo.xlsx"):
    (found,) = load_workbook(path)["labels"].data_validations.dataValidation
    return found


def unlabelled_cases(count):
    return [case.id for case in jk.import_labels(cases(count, label=None), "tone").examples]


def test_a_partly_filled_workbook_comes_back_onto_the_same_traces(experiment, judgekit):
    jk.register_judge(jk.policy_judge("tone", ["Be kind."], model=MODEL))
    traces = [app_trace(f"Reply {n}", f"Question {n}", {"team": "a"}) for n in range(4)]
    app_trace(tags={"team": "b"})
    feedback(traces[0], True)
    for key in traces:
        feedback(key, "fail", "The judge thinks so.", kind="LLM_JUDGE")
        mlflow.log_expectation(trace_id=key, name="expected_facts", value=["a", "b"])
    options = ("--judge", "tone", "--unlabelled", "--tag", "team=a", "--reviewer", "abe")
    assert "labels import todo.xlsx" in judgekit("labels", "export", "todo.xlsx", *options).stdout
    rows = rows_of()
    assert {row["trace_id"] for row in rows} == set(traces[1:])
    assert {(r["label"], r["reference"]) for r in rows} == {(None, "expected_facts:\n- a\n- b")}
    assert (drop_down().formula1, str(drop_down().sqref)) == ('"pass,fail"', "D2:D4")
    assert "Be kind." in str(list(load_workbook("todo.xlsx")["policy"].values))
    with zipfile.ZipFile("todo.xlsx") as parts:
        assert not any(b"judge thinks" in parts.read(name) for name in parts.namelist())

    fill([{"label": "fail", "reason": "そっけない"}, {"label": "pass"}])
    result = json.loads(judgekit("labels", "import", "todo.xlsx", "--json").stdout)
    assert (result["name"], result["traces_added"], result["labels_added"]) == ("tone", 0, 2)
    loaded = {case.id: case for case in jk.load_labels("tone")}
    first = loaded[rows[0]["trace_id"]]
    assert (first.labels, first.picked) == ((Label("fail", "そっけない", "abe"),), "random")
    assert (first.tags, first.expectations) == ({"team": "a"}, {"expected_facts": ["a", "b"]})
    assert (len(loaded), len(stored(experiment))) == (3, 5)
    assert jk.import_labels("todo.xlsx", "tone").labels_unchanged == 2


def test_workbooks_and_queues_share_one_draw_without_overlap(experiment):
    unlabelled_cases(8)
    queued = [item.trace_id for item in jk.review("tone", n=2).items]
    hand_out("abe.xlsx", n=2)
    hand_out("mori.xlsx", n=2)
    later = [item.trace_id for item in jk.review("tone", n=2).items]
    abe = ids_in("abe.xlsx")
    assert len({*queued, *abe, *ids_in("mori.xlsx"), *later}) == 8
    with pytest.raises(jk.InputError, match="nothing to label"):
        hand_out("third.xlsx")
    jk.import_labels(fill([{"label": "pass"}], "abe.xlsx"), "tone")
    with pytest.raises(jk.InputError, match="overwrite=True"):
        hand_out("abe.xlsx")
    hand_out("abe.xlsx", overwrite=True)
    assert ids_in("abe.xlsx") == abe[1:]


def test_a_hard_trace_that_the_draw_falls_on_counts_as_random(experiment):
    ids = unlabelled_cases(4)
    add_to_queue("tone", ids[:2], picked="flips", pool=ids)
    feedback(ids[0], False)
    assert (hand_out().promoted, len(rows_of())) == (1, 3)
    jk.import_labels(fill([{"label": "pass"}] * 2), "tone")
    assert [case.picked for case in jk.load_labels("tone")] == ["random"] * 3


def test_two_colleagues_each_have_a_vote_and_neither_replaces_the_other(experiment):
    unlabelled_cases(1)
    hand_out()
    jk.import_labels(fill([{"label": "pass"}], to="first.xlsx"), "tone")
    assert jk.import_labels(fill([{"label": "fail"}], "first.xlsx"), "tone").labels_changed == 1
    with pytest.raises(jk.InputError, match="colleague's name"):
        jk.import_labels(fill([{"label": "pass"}], to="second.xlsx"), "tone")
    jk.import_labels(fill([{"reviewer": "mori"}], "second.xlsx"), "tone")
    (case,) = jk.load_labels("tone")
    assert {x.reviewer: x.value for x in case.labels} == {"imported": "fail", "mori": "pass"}


@pytest.mark.parametrize(("columns", "is_sound"), [(None, True), (-1, True), (-2, False)])
def test_rows_may_be_sorted_but_not_away_from_their_ids(experiment, columns, is_sound):
    unlabelled_cases(3)
    hand_out()
    rows = rows_of()
    fill([{"label": "fail" if row["reply"] == "a0" else "pass"} for row in rows])
    fill([dict(list(row.items())[:columns]) for row in reversed(rows_of())])
    if is_sound:
        labels = jk.import_labels("todo.xlsx", "tone")
        assert [case.outputs for case in labels if case.labels[0].value == "fail"] == ["a0"]
    else:
        with pytest.raises(jk.InputError, match="only some columns were sorted"):
            jk.import_labels("todo.xlsx", "tone")


def saved_as_csv(path):
    with open("saved.csv", "w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows(load_workbook(path)["labels"].values)
    return "saved.csv"


def saved_by_libreoffice(path):
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed.")
    profile = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "saved", path]
    subprocess.run(command, check=True, capture_output=True)
    return f"saved/{path}"


@pytest.mark.parametrize("save", [str, saved_as_csv, saved_by_libreoffice])
def test_awkward_texts_are_shown_whole_and_survive_another_program(experiment, save):
    jk.import_labels([{"inputs": t, "outputs": t, "label": None} for t in AWKWARD], "tone")
    hand_out()
    book = load_workbook("todo.xlsx")
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    (long,) = [row for row in rows_of() if row["more"]]
    assert len(long["reply"].encode("utf-16-le")) <= 2 * 32_767
    assert "Cut short" in long["reply"]
    parts = "".join(text for (text,) in book["long texts"].values)
    assert parts == f"▼ question{AWKWARD[-1]}▼ reply{AWKWARD[-1]}"
    labels = jk.import_labels(save(fill([{"label": "pass"}] * len(AWKWARD))), "tone")
    assert labels.traces_added == 0
    assert sorted(case.outputs for case in labels) == sorted(AWKWARD)


@given(st.lists(st.tuples(st.sampled_from(["word ", "あ", "。", "\n", "x"]), st.integers(1, 900))))
def test_pages_hold_the_whole_text_and_each_fits_a_row(runs):
    text = "".join(piece * times for piece, times in runs[:6])
    parts = list(pages(text, 120))
    assert "".join(parts) == text
    assert max(lines_in(part, 120) for part in parts) <= MAX_LINES


@pytest.mark.parametrize(
    ("answers", "passing", "choices", "label"),
    [
        (Literal[1, 2, 3], None, '"1,2,3"', 1),
        (Literal["pass", "fail", "unsure"], None, '"pass,fail,unsure"', "unsure"),
        (Literal["late, but fine", "rude", "ok"], None, "choices!$A$1:$A$3", "late, but fine"),
        (bool, False, '"pass,fail"', "fail"),
        (bool, None, '"yes,no"', "yes"),
    ],
)
def test_the_drop_down_is_on_the_judges_scale(experiment, answers, passing, choices, label):
    judge = make_judge("tone", "Is {{ outputs }} rude?", model=MODEL, feedback_value_type=answers)
    unlabelled_cases(2)
    hand_out(name=judge, passing=passing)
    assert drop_down().formula1 == choices
    policy = str(list(load_workbook("todo.xlsx")["policy"].values))
    assert ("“False” is a pass" in policy) == (passing is False)
    with pytest.raises(jk.InputError, match="not on the scale"):
        jk.import_labels(fill([{"label": "pas"}]), "tone")
    (case,) = jk.import_labels(fill([{"label": label}]), "tone")
    assert case.labels[0].value == label


def test_a_conversation_is_labelled_as_it_was_shown(experiment):
    with agent() as app:
        app.talk("s1", "Escalated.")
        hand_out(sessions=True)
        app.turn("Thanks.", "Go away.", session="s1")
    (row,) = rows_of()
    assert row["session"] == "s1"
    assert row["conversation"].endswith("Assistant: Escalated.")
    with pytest.raises(jk.InputError, match="nothing to label"):
        hand_out("other.xlsx", sessions=True)
    fill([{"label": "pass"}])
    assert len(jk.read_labels("todo.xlsx", "tone")[0].turns) == 2
    assert jk.import_labels("todo.xlsx", "tone").traces_added == 0
    (case,) = jk.load_labels("tone")
    assert (case.session, len(case.turns), case.picked) == ("s1", 2, "random")
    with pytest.raises(jk.InputError, match="colleague's name"):
        jk.import_labels(fill([{"label": "fail"}], to="second.xlsx"), "tone")


def test_a_workspace_takes_its_labels_back(workspace):
    workspace.catalog.link(workspace.experiment_id)
    ids = unlabelled_cases(2)
    hand_out()
    labels = jk.import_labels(fill([{"label": "pass"}] * 2), "tone")
    assert (labels.traces_added, {case.id for case in labels}) == (0, set(ids))


def test_mistakes_are_named(experiment):
    unlabelled_cases(1)
    faq_rubric().register()
    for problem, attempt in {
        "ends in .xlsx": lambda: hand_out("todo.csv"),
        "faq_accuracy": lambda: hand_out(name="faq"),
        "Add `unlabelled=True`": lambda: jk.export_labels("tone", "todo.xlsx", n=3),
        "Cannot write": lambda: hand_out("nowhere/lost.xlsx"),
    }.items():
        with pytest.raises(jk.InputError, match=problem):
            attempt()
    assert hand_out().rows == 1
    with pytest.raises(jk.InputError, match="asked for labels named 'tone'"):
        jk.import_labels(fill([{"label": "pass"}]), "speed")
