import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlflow_judgekit as jk
from mlflow_judgekit.stats.planning import kappa_margin, labels_to_measure
from mlflow_judgekit.study.labels_needed import ToProve, labels_needed
from tests.support import shop
from tests.support.labelling import cases


def asked_for(result):
    (found,) = set(
        re.findall(r"About (\d+) more labels.*? to about ±([\d.]+\d)", result.to_markdown())
    )
    return int(found[0]), float(found[1])


@pytest.mark.usefixtures("experiment")
def test_check_evaluate_and_gate_ask_for_the_same_whatever_the_judge_got_wrong(endpoint):
    endpoint.script = shop.script()
    for missed in (1, 3):
        labels = shop.frame((12, "pass", ""), (10 - missed, "fail", "bad"), (missed, "fail", ""))
        evaluation = jk.evaluate(shop.judge(), labels, repeats=1)
        check = jk.check_labels(labels)
        assert check.labels_needed == 15
        assert {asked_for(r) for r in (check, evaluation, jk.gate(evaluation))} == {(15, 0.2)}


@pytest.mark.usefixtures("experiment")
def test_a_gate_on_enough_labels_names_its_closer_aim(endpoint):
    endpoint.script = shop.script()
    labels = shop.frame((20, "pass", ""), (14, "fail", "bad"), (6, "fail", ""))
    assert jk.check_labels(labels).enough
    assert asked_for(jk.gate(shop.judge(), labels, repeats=1)) == (30, 0.15)


def test_copies_are_not_more_labels():
    copies = [row | {"id": f"{row['id']}-{n}"} for row in cases(10) for n in range(10)]
    assert jk.check_labels(copies).labels_needed == jk.check_labels(cases(10)).labels_needed


@given(st.lists(st.integers(1, 60), min_size=2, max_size=4), st.sampled_from([0.2, 0.1]))
def test_the_labels_that_are_asked_for_reach_the_aim(sizes, margin):
    growth = 1 + labels_to_measure(sizes, margin) / sum(sizes)
    assert kappa_margin([size * growth for size in sizes]) <= margin + 1e-6


def test_a_tiny_change_is_not_worth_proving_once_there_are_labels_enough_to_tell():
    assert labels_needed(ToProve(change=0.01, measured_on=20)).count == 11
    for aim in (ToProve(3, 2, change=0.01, measured_on=200), ToProve(30, 26)):
        needed = labels_needed(aim)
        assert (needed.count, "too small" in needed.text) == (None, True)
    human = ["pass", "fail"] * 100
    tiny = jk.stats.compare(human, [["fail", *human[1:]]], [human])
    assert (tiny.labels_needed, "too small" in tiny.reason) == (None, True)
