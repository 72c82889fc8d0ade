"""What the reports of an evaluation, a comparison and an alignment say."""

import mlflow
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.judges.copying import copy_judge
from mlflow_judgekit.report.document import Diff, IntervalFigure, Table
from mlflow_judgekit.study.evaluation.view import dataset_name
from tests.support import graded


@pytest.fixture(autouse=True)
def scripted(experiment, endpoint):
    endpoint.script = graded.script


def find(result, kind, title=""):
    blocks = result.document().blocks
    return next(b for b in blocks if isinstance(b, kind) and b.title.startswith(title))


def test_a_disagreement_has_both_reasons_and_every_vote():
    evaluation = jk.evaluate(graded.judge(), graded.examples(right=4, wrong=1), repeats=3)
    (row,) = find(evaluation, Table, "Where the judge and people differ").rows
    assert row[1:] == ("Hello?", "<fail> <wrong> 4", "pass", "So.", "fail 3/3", "Scripted.")
    stored = {file.path for file in mlflow.artifacts.list_artifacts(run_id=evaluation.run_id)}
    assert {"report.html", "report.md", "disagreements.csv", "verdicts.csv"} <= stored


def test_traces_that_the_judge_learned_from_never_lead_the_report():
    labels = graded.examples(right=10, wrong=10)
    alignment = jk.align(graded.judge(), labels, guidelines=[graded.GUIDELINE])
    assert find(alignment, Table, "Guidelines").rows[0][:4] == (graded.GUIDELINE, "Kept.", 10, 0)
    assert f'jk.load_candidate("{alignment.run_id}")' in alignment.document().blocks[0].command

    # On another model the alignment's held-out verdicts no longer speak for the judge.
    moved = copy_judge(alignment.candidate, model="openai:/other")
    flattered = jk.evaluate(moved, labels, repeats=1)
    assert flattered.document().blocks[0].tone == "unsure"
    assert dataset_name(flattered).endswith("on 20 labels that it learned from")
    mixed = jk.evaluate(moved, labels + graded.examples(4, start=50), repeats=1)
    assert "rests on the 4 traces that were held out" in mixed.document().blocks[0].text
    rows = find(mixed, IntervalFigure).rows
    assert [row.label for row in rows] == ["Held out (4)", "All (24), flattered"]
    assert dataset_name(mixed).endswith("on 4 held-out labels")


def test_hard_traces_alone_give_no_verdict_on_the_judge():
    evaluation = jk.evaluate(graded.judge(), graded.examples(60, picked="flips"), repeats=1)
    assert evaluation.document().blocks[0].tone == "unsure"


def test_a_comparison_lists_what_broke_and_the_prompts_diff():
    labels = graded.examples(right=4, hard=1)
    comparison = jk.compare(graded.judge(), graded.judge("Slip."), labels, repeats=1)
    (row,) = find(comparison, Table, "Broken").rows
    assert (row[0].text, row[5]) == ("c4", "pass → fail")
    assert "Slip." in find(comparison, Diff).after
    assert "+ - Slip." in comparison.to_markdown()
