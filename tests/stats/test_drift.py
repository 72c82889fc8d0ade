from itertools import combinations, product

import numpy as np
import pytest

from mlflow_judgekit.core.scale import PASS_FAIL, Scale
from mlflow_judgekit.stats import drift
from testbed.simulations.drift import CHANGES, checks, judge_of, share, worse

HUMAN = ["pass", "fail"] * 20


def reversed_on(count, labels=HUMAN):
    other = {"pass": "fail", "fail": "pass"}
    return [other[label] for label in labels[:count]] + labels[count:]


def change(earlier, now, human=HUMAN, scale=PASS_FAIL):
    return drift.judge_change(human, earlier, lambda: now, scale)


@pytest.mark.parametrize(("passes", "noise", "repeats"), [(0.6, 0.9, 5), (0.85, 0.5, 1)])
def test_false_alarms_of_both_checks_together_are_rare(passes, noise, repeats):
    found = checks(judge_of(passes, noise, 1.4), 120, 7, recent=40, repeats=repeats)
    assert share(found, "alarm") <= 0.05


@pytest.mark.parametrize("name", CHANGES)
def test_a_fall_in_kappa_of_two_tenths_is_found(name):
    judge = judge_of(0.6, 0.35, 1.4)
    today = worse(judge, CHANGES[name], 0.2)
    assert share(checks(judge, 80, 7, today=today), "judge_drifted") >= 0.8


def test_the_p_value_is_that_of_reshuffling_each_case():
    # Each changed case is one of the 56 ways to split its 3 earlier and 5 new verdicts.
    assert change([HUMAN] * 3, reversed_on(1)).p_value == pytest.approx(1 / 56)
    assert change([HUMAN] * 3, reversed_on(2)).p_value == pytest.approx(1 / 56**2)


def test_no_level_is_reached_more_often_than_it_should_be_by_any_split_of_the_verdicts():
    scale, human = Scale.of([1, 2, 3, 4, 5]), [2, 5]
    verdicts = [[1, 2, 2, 4, 4, 4, drift.UNREADABLE], [5, 5, 5, 5, 3, 3, 1]]
    p_values = []
    for splits in product(combinations(range(7), 2), repeat=2):
        rows = [
            [row[i] for i in sorted(range(7), key=lambda i: i not in old)]
            for row, old in zip(verdicts, splits, strict=True)
        ]
        runs = list(zip(*rows, strict=True))
        found = drift.judge_change(human, runs[:2], iter(runs[2:]).__next__, scale)
        p_values.append(found.p_value)
    for level in (0.01, drift.JUDGE_ALPHA, 0.1):
        assert np.mean(np.array(p_values) <= level) <= level


def test_one_trace_in_forty_is_harmless_and_two_are_drift():
    statuses = [change([HUMAN] * 5, reversed_on(count)).status for count in range(3)]
    assert statuses == ["unchanged", "harmless", "drifted"]


def test_a_shift_on_an_ordered_scale_is_drift():
    grades = [1, 2, 3, 4, 5] * 8
    kinder = [min(grade + 1, 5) for grade in grades]
    assert change([grades] * 2, kinder, grades, Scale.of([1, 2, 3, 4, 5])).status == "drifted"


def test_labels_of_one_class_hide_no_drift():
    passes = ["pass"] * 40
    assert change([passes] * 5, reversed_on(8, passes), passes).status == "drifted"


def test_one_mistake_among_recent_labels_of_one_class_is_no_drift():
    passes = ["pass"] * 30
    recent = drift.Judged(passes, [reversed_on(1, passes)])
    fall = drift.traffic_change(drift.Judged(HUMAN, [HUMAN]), recent, PASS_FAIL)
    assert not fall.drifted


def test_the_turns_of_one_session_are_one_piece_of_evidence():
    earlier, runs = drift.Judged(HUMAN, [HUMAN]), [reversed_on(12)]
    assert drift.traffic_change(earlier, drift.Judged(HUMAN, runs), PASS_FAIL).drifted
    one_session = drift.Judged(HUMAN, runs, ["long"] * 12 + [None] * 28)
    assert not drift.traffic_change(earlier, one_session, PASS_FAIL).drifted
