"""Scores that are read as pass or fail, and named grades that have an order."""

import json
import random
import re
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.genai import make_judge
from sklearn.metrics import cohen_kappa_score

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.stats.cutoffs import best_cutoff


def judge(value_type=float, model="openai:/scripted"):
    return make_judge("q", "Rate {{ outputs }}.", model=model, feedback_value_type=value_type)


def cases(pairs):
    return [
        Case(f"c{i}", "Q", f"{i} <{said}>", labels=(Label(label),))
        for i, (said, label) in enumerate(pairs)
    ]


def said(call):
    return re.search(r"<(.+?)>", call.user)[1]


@pytest.fixture
def scores(experiment, endpoint):
    endpoint.script = lambda call: float(said(call))
    return endpoint


SEPARATE = [(0.1, "fail"), (0.3, "fail"), (0.7, "pass"), (0.9, "pass")] * 6


@pytest.mark.parametrize(
    ("threshold", "rule", "kappa"),
    [(0.7, ">= 0.7", 1), ("> 0.7", "> 0.7", 0.5), ("<=0.3", "<= 0.3", -1)],
)
def test_a_given_threshold_is_applied_and_stated(scores, threshold, rule, kappa):
    result = jk.evaluate(judge(), cases(SEPARATE), threshold=threshold, repeats=1)
    assert (result.kappa, result.threshold, result.basis) == (kappa, rule, "all")
    assert f"Scores {rule} are read as a pass" in " ".join(str(result).split())


def test_without_one_the_error_names_it_and_the_calls_are_not_lost(scores):
    with pytest.raises(jk.InputError, match="threshold="):
        jk.evaluate(judge(), cases(SEPARATE), repeats=1)
    assert jk.evaluate(judge(), cases(SEPARATE), threshold="auto", repeats=1).threshold == ">= 0.5"
    assert len(scores.calls) == 24


def test_a_chosen_threshold_names_its_direction(scores):
    toxicity = [(round(1 - score, 1), label) for score, label in SEPARATE]
    result = jk.evaluate(judge(), cases(toxicity), threshold="auto", repeats=1)
    assert (result.threshold, result.kappa, result.basis) == ("<= 0.5", 1, "held_out_threshold")
    assert (
        'jk.gate(judge, threshold="<= 0.5", labels=labels)' in result.document().blocks[0].next_step
    )


def test_a_chosen_threshold_is_never_graded_on_the_labels_that_chose_it(scores):
    draw = random.Random(1)
    noise = [(round(draw.random(), 3), ("pass", "fail")[i % 2]) for i in range(20)]
    labels = cases(noise)
    result = jk.evaluate(judge(), labels, threshold="auto", repeats=1)
    chosen = jk.with_threshold(judge(), result.threshold)
    own = [chosen(outputs=case.outputs).value for case in labels]
    assert result.kappa < cohen_kappa_score(own, [label for _, label in noise])
    for side in (result.run_id, chosen):
        gate = jk.gate(side, repeats=1, labels=None if side is result.run_id else labels)
        assert (gate.kappa, gate.basis) == (result.kappa, "held_out_threshold")
    assert jk.gate(chosen, cases(SEPARATE), repeats=1).basis == "all"


def test_align_is_not_recommended_where_it_would_refuse(scores):
    upside_down = jk.with_threshold(judge(), "<= 0.5")
    result = jk.evaluate(upside_down, cases(SEPARATE), repeats=1)
    assert "align" not in result.document().blocks[0].next_step
    with pytest.raises(jk.InputError, match="gives a score"):
        jk.align(upside_down, cases(SEPARATE))
    with pytest.raises(jk.InputError, match="cannot store a threshold"):
        jk.register_judge(upside_down)


def test_other_verbs_take_a_judge_with_a_threshold(scores, judgekit):
    labels, strict = cases(SEPARATE), jk.with_threshold(judge(), 0.95)
    assert (
        jk.compare(strict, jk.with_threshold(judge(), 0.5), labels, repeats=1).decision == "better"
    )
    assert jk.score(jk.with_threshold(judge(), 0.5), labels, queue=False).passed == 12
    jk.register_judge(judge())
    jk.export_labels(labels, "labels.csv")
    shown = judgekit(
        "gate", "q", "--labels=labels.csv", "--threshold=auto", "--repeats=1", "--json"
    )
    assert json.loads(shown.stdout)["basis"] == "held_out_threshold"


@pytest.mark.parametrize(
    ("scorer", "pairs", "threshold", "error"),
    [
        (judge(), SEPARATE, "high", "which scores pass"),
        (judge(), SEPARATE, float("nan"), "which scores pass"),
        (judge(), SEPARATE[:3], "auto", "at least 2 passes"),
        (judge(), [(0.1, 1), (0.5, 3), (0.9, 5)], 0.5, "do not match"),
        (judge(bool), SEPARATE, 0.5, "gives no score"),
    ],
)
def test_a_threshold_that_cannot_work_is_refused_first(scores, scorer, pairs, threshold, error):
    with pytest.raises(jk.InputError, match=error):
        jk.evaluate(scorer, cases(pairs), threshold=threshold)
    assert not scores.calls


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=2, max_size=12))
def test_no_other_cutoff_has_a_higher_kappa(rows):
    values, passed = zip(*rows, (0, True), (6, False), strict=True)

    def kappa(bound, higher_passes):
        return cohen_kappa_score(passed, [(value > bound) == higher_passes for value in values])

    best = max(kappa(step + 0.5, up) for step in range(6) for up in (True, False))
    bound, higher_passes = best_cutoff(values, passed)
    assert kappa(bound - (1e-9 if higher_passes else 0), higher_passes) == pytest.approx(best)


def graded(names):
    draw = random.Random(0)
    human = [i % 4 for i in range(24)]
    judged = [min(3, max(0, grade + draw.choice((-1, 0, 1)))) for grade in human]
    labels = cases((names[j], names[h]) for j, h in zip(judged, human, strict=True))
    return labels, pytest.approx(cohen_kappa_score(human, judged, weights="quadratic"))


@pytest.mark.parametrize("value_type", [str, Literal["fair", "good", "great", "poor"]])
def test_well_known_grades_get_weighted_kappa(experiment, endpoint, value_type):
    endpoint.script = said
    labels, expected = graded(["poor", "fair", "good", "great"])
    result = jk.evaluate(judge(value_type), labels, repeats=1)
    assert (result.measure, result.kappa_weighted) == ("kappa_weighted", expected)


def test_other_grades_get_it_from_the_user_and_it_is_remembered(experiment, endpoint):
    endpoint.script = said
    names = ["tin", "bronze", "silver", "gold"]
    (labels, expected), plain = graded(names), judge(Literal[tuple(names)])
    unordered = jk.evaluate(plain, labels, repeats=1)
    assert unordered.measure == "kappa"
    result = jk.evaluate(plain, labels, order=names, repeats=1)
    assert jk.gate(result.run_id).kappa == result.kappa_weighted == expected
    assert jk.compare(unordered, result).measure == "kappa_weighted"
    jk.register_judge(jk.with_order(plain, names))
    assert jk.gate("q", labels, repeats=1).kappa == expected
    assert jk.align("q", labels, guidelines=["Be fair."]).comparison.measure == "kappa_weighted"
    with pytest.raises(jk.InputError, match="exactly the grades"):
        jk.with_order(plain, names[1:])
    with pytest.raises(jk.InputError, match="order their grades differently"):
        jk.compare(result, jk.with_order(plain, sorted(names)), repeats=1)


@pytest.mark.parametrize(
    ("classes", "order"),
    [
        (["High", "low", "Medium"], ("low", "Medium", "High")),
        (["良", "不可", "優"], ("不可", "良", "優")),
        (["good", "poor", "bad"], None),
        (["good", "poor", "off-topic"], None),
        (["A", "B", "C"], None),
    ],
)
def test_only_distinct_steps_of_one_vocabulary_have_an_order(classes, order):
    scale = Scale.of(classes)
    assert (scale.classes if scale.kind == "ordinal" else None) == order


def test_a_grade_that_only_the_judge_used_takes_its_place():
    scale = Scale.infer(["poor", "good", "great"]).including(["fair", "no idea"])
    assert scale == Scale("ordinal", ("poor", "fair", "good", "great"))
