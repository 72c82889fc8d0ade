import json

import mlflow
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.judges.copying import copy_judge
from mlflow_judgekit.report.document import PointFigure
from tests.support import graded


@pytest.fixture(autouse=True)
def scripted(experiment, endpoint):
    endpoint.script = graded.script


def figure(history):
    return next(b for b in history.document().blocks if isinstance(b, PointFigure))


def test_history_lists_versions_and_marks_where_the_labels_changed(judgekit, endpoint):
    labels = graded.examples(right=6, hard=4)
    first, second = (jk.register_judge(graded.judge(*rules)) for rules in (["Slip."], []))
    runs = [jk.evaluate(first, labels, repeats=2), jk.evaluate(second, labels[::-1], repeats=2)]
    assert f'jk.compare("{runs[0].run_id}", "{runs[1].run_id}")' in jk.history(first).to_markdown()
    runs.append(jk.evaluate(second, labels[:8], repeats=1))
    calls = len(endpoint.calls)

    entries = json.loads(judgekit("history", "tone", "--json").stdout)["evaluations"]
    assert [(e["run_id"], e["kappa"]) for e in entries] == [(r.run_id, r.kappa) for r in runs]
    assert [(e["version"], e["n"], e["labels_changed"]) for e in entries] == [
        (1, 10, False),
        (2, 10, False),
        (2, 8, True),
    ]
    history = jk.history("tone")
    assert figure(history).marks == [("labels changed", 2)]
    assert len(history.to_frame()) == 3
    assert all(run.run_id in str(history) for run in runs)
    assert len(endpoint.calls) == calls


def test_traces_that_the_judge_learned_from_are_plotted_as_the_gate_counts_them():
    labels = graded.examples(right=10, wrong=10)
    aligned = graded.aligned(labels)
    # On another model the alignment's held-out verdicts no longer speak for the judge.
    jk.evaluate(copy_judge(aligned, model="openai:/other"), labels, repeats=1)
    assert "flatter it" in jk.history("tone").document().blocks[0].text
    new = graded.examples(right=4, start=100) + graded.examples(right=0, silent=2, start=200)
    gate = jk.gate(aligned, labels + new, repeats=1)

    history = jk.history("tone")
    assert [(e.seen, e.unseen_kappa) for e in history.evaluations] == [(20, None), (20, 1)]
    learned, pooled = figure(history).points
    assert (learned.hollow, learned.label) == (True, "learned from")
    assert (pooled.y, pooled.low, pooled.label) == (gate.kappa, gate.kappa_low, "unseen traces")


def test_hard_traces_and_an_undefined_kappa_are_not_taken_at_face_value():
    jk.evaluate(graded.judge(), graded.examples(right=4, picked="disagreement"), repeats=1)
    jk.evaluate(graded.judge(), graded.examples(right=4)[::2], repeats=1)
    hard, undefined = figure(jk.history("tone")).points
    assert (hard.label, undefined.y) == ("hard traces", None)
    assert "undefined" in str(jk.history("tone"))


def test_a_judge_with_no_evaluation_and_a_mistyped_name(judgekit):
    jk.register_judge(graded.judge())
    assert "judgekit evaluate tone" in judgekit("history", "tone").stdout
    deleted, kept = (jk.evaluate("tone", graded.examples(right=4), repeats=1) for _ in range(2))
    mlflow.delete_run(deleted.run_id)
    assert [entry.run_id for entry in jk.history("tone").evaluations] == [kept.run_id]
    mistyped = judgekit("history", "tone's")
    assert mistyped.exit_code == 2
    assert "these have: tone" in mistyped.stderr
