"""What the reports of an evaluation, a comparison and an alignment say."""

import mlflow
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.judges.copying import copy_judge
from mlflow_judgekit.report.document import Cards, Diff, IntervalFigure, Opinion, Table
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
    (card,) = find(evaluation, Cards, "Where the judge and people differ").groups[0].cards
    assert [passage.text for passage in card.passages] == ["Hello?", "<fail> <wrong> 4"]
    assert list(card.opinions) == [
        Opinion("People", "pass", "So.", "good"),
        Opinion("Judge", "fail 3/3", "Scripted.", "bad"),
    ]
    stored = {file.path for file in mlflow.artifacts.list_artifacts(run_id=evaluation.run_id)}
    assert {"report.html", "report.md", "disagreements.csv", "verdicts.csv"} <= stored


def test_an_evaluation_opens_with_its_answer_and_counts_the_listed_disagreements():
    evaluation = jk.evaluate(graded.judge(), graded.examples(right=10, wrong=11, silent=1))
    headline, kappa = evaluation.document().blocks[:2]
    assert headline.answer == "Can we rely on this judge? Not as it is."
    assert [(key.label, key.value, key.detail) for key in headline.key_figures[:2]] == [
        ("Real failures missed", "5 of 10", "1 more without a verdict"),
        ("Good replies rejected", "6 of 11", ""),
    ]
    assert "appa" not in headline.text
    assert kappa.text.startswith("Kappa is -0.05 (95% interval")
    # The reasons are the same, but a missed failure and a rejected reply are never one theme.
    themes = evaluation.to_dict()["themes"]
    assert [(t["title"], t["human"], t["n"]) for t in themes] == [
        ("So.", "pass", 6),
        ("So.", "fail", 5),
    ]
    assert sorted(i for t in themes for i in t["ids"]) == sorted(
        c.id for c in evaluation.disagreements
    )
    assert jk.load_evaluation(evaluation.run_id).themes == evaluation.themes
    assert "### 6 cases labelled pass: So." in evaluation.to_markdown()


def test_slices_are_shown_if_one_is_weak_or_they_were_asked_for():
    def evaluated(wrong, **options):
        labels = graded.examples(40, tags={"shop": "a"})
        labels += graded.examples(20 - wrong, wrong, start=100, tags={"shop": "b"})
        return str(jk.evaluate(graded.judge(), labels, repeats=1, **options))

    assert "shop: b" not in evaluated(wrong=1)
    assert "shop: b" in evaluated(wrong=1, by=["shop"])
    assert "shop: b" in evaluated(wrong=12)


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
    assert "counts 4 traces, each judged without" in mixed.document().blocks[0].text
    rows = find(mixed, IntervalFigure).rows
    assert [row.label for row in rows] == ["Held out (4)", "All (24), flattered"]
    assert dataset_name(mixed).endswith("on 4 held-out labels")


def test_hard_traces_alone_give_no_verdict_on_the_judge():
    evaluation = jk.evaluate(graded.judge(), graded.examples(60, picked="flips"), repeats=1)
    assert evaluation.document().blocks[0].tone == "unsure"


def test_a_comparison_lists_what_broke_and_the_prompts_diff():
    labels = graded.examples(right=4, hard=1)
    comparison = jk.compare(graded.judge(), graded.judge("Slip."), labels, repeats=1)
    (card,) = find(comparison, Cards, "Broken").groups[0].cards
    assert (card.link.text, card.opinions[1].verdict) == ("c4", "pass → fail")
    assert [(key.before, key.value) for key in comparison.document().blocks[0].key_figures] == [
        ("0 of 2", "0 of 2"),
        ("0 of 3", "1 of 3"),
        ("1.00", "0.62"),
    ]
    assert "Slip." in find(comparison, Diff).after
    assert "+ - Slip." in comparison.to_markdown()
