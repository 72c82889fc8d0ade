"""Copies, and turns of one session, are one piece of evidence."""

import warnings

import numpy as np
import pytest

from mlflow_judgekit import stats
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.stats.folds import grouped_folds
from mlflow_judgekit.stats.shortfall import shortfalls

ENDS = [
    f"{name}_{end}" for name in ("agreement", "kappa", "kappa_weighted") for end in ("low", "high")
]


def sample(seed, n=30):
    """Labels, and two judges' runs, on one of the three kinds of scale."""
    rng = np.random.default_rng(seed)
    classes = np.array([["pass", "fail"], [1, 2, 3, 4, 5], ["a", "b", "c"]][seed % 3], dtype=object)
    human = rng.choice(classes, n)
    shape = 1 + seed % 2, n
    judges = [
        np.where(rng.random(shape) < noise, rng.choice(classes, shape), human)
        for noise in (0.6, 0.2)
    ]
    return rng, human, *judges


@pytest.mark.parametrize("seed", range(6))
def test_distinct_or_blank_groups_change_nothing(seed):
    rng, human, old, new = sample(seed)
    plain = stats.compare(human, old, new).to_dict()
    for groups in (rng.permutation(30), [None] * 30, [float("nan")] * 30):
        assert stats.compare(human, old, new, groups=groups).to_dict() == plain


@pytest.mark.parametrize("seed", range(6))
def test_copying_every_case_adds_no_evidence(seed):
    rng, human, old, new = sample(seed)
    rows = rng.permutation(np.repeat(np.arange(30), 12))
    once = stats.compare(human, old, new)
    copied = stats.compare(human[rows], old[:, rows], new[:, rows], groups=rows)
    assert (copied.candidate.n, copied.candidate.groups) == (360, 30)
    for key in ENDS:
        assert copied.candidate[key] == pytest.approx(once.candidate[key])
    for key in ("decision", "p_value", "delta_low", "delta_high", "labels_needed"):
        assert copied[key] == pytest.approx(once[key])
    bounds = shortfalls(human[rows], [old[:, rows], new[:, rows]], groups=rows)
    assert bounds == pytest.approx(shortfalls(human, [old, new]))


def test_two_cases_copied_12_times_are_two_cases():
    labels = ["pass", "fail"]
    two = stats.agreement(labels, [labels])
    copied = stats.agreement(labels * 12, [labels * 12], groups=labels * 12)
    assert [copied[key] for key in ENDS] == [two[key] for key in ENDS]
    assert copied.kappa_low < 0


def test_two_sessions_prove_nothing():
    labels, sessions = ["pass", "fail"] * 12, ["a"] * 12 + ["b"] * 12
    assert stats.agreement(labels, [labels], groups=sessions).kappa_low < 0.2
    assert stats.compare(labels, [labels[::-1]], [labels], groups=sessions).p_value == 0.25
    (part,) = stats.slices(labels, [labels], [{"app": "x"}] * 24, groups=sessions)
    assert (part.groups, part.small) == (2, True)


@pytest.mark.parametrize("seed", range(6))
def test_copying_some_cases_never_narrows_an_interval(seed):
    _, human, _, runs = sample(seed)
    rows = np.r_[np.arange(30), np.repeat(np.flatnonzero(runs[0] == human)[:3], 100)]
    once = stats.agreement(human, runs)
    copied = stats.agreement(human[rows], runs[:, rows], groups=rows)
    for low, high in zip(ENDS[::2], ENDS[1::2], strict=True):
        if once[low] is not None:
            assert copied[low] <= once[low] + 1e-12
            assert copied[high] >= once[high] - 1e-12


@pytest.mark.parametrize("seed", range(6))
def test_row_order_and_group_names_do_not_matter(seed):
    rng, human, old, new = sample(seed, 60)
    groups, rows = rng.integers(0, 20, 60), rng.permutation(60)
    first = stats.compare(human, old, new, groups=groups)
    renamed = [("session", -group) for group in groups[rows]]
    second = stats.compare(human[rows], old[:, rows], new[:, rows], groups=renamed)
    for key in ENDS:
        assert second.candidate[key] == pytest.approx(first.candidate[key])
    for key in ("p_value", "delta_low", "delta_high"):
        assert second[key] == pytest.approx(first[key])


@pytest.mark.parametrize("groups", [["a"], "ab", [["a"], ["b"]]])
def test_bad_groups_are_refused(groups):
    with pytest.raises(InputError, match="groups"):
        stats.agreement(["pass", "fail"], [["pass", "fail"]], groups=groups)


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_groups_whole_in_any_order(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 40))
    labels, groups = rng.integers(0, 1 + seed, n).tolist(), rng.integers(0, 1 + seed, n).tolist()
    rows = rng.permutation(n).tolist()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        folds = grouped_folds(labels, groups)
    assert sorted(row for fold in folds for row in fold) == list(range(n))
    assert len(folds) == min(5, len(set(groups)))
    assert sum(len({groups[row] for row in fold}) for fold in folds) == len(set(groups))
    shuffled = grouped_folds([labels[row] for row in rows], [groups[row] for row in rows])
    assert [sorted(rows[place] for place in fold) for fold in shuffled] == folds


def test_folds_spread_a_rare_class():
    labels = ["fail"] * 3 + ["pass"] * 47
    folds = grouped_folds(labels, range(50))
    assert sorted(sum(row < 3 for row in fold) for fold in folds) == [0, 0, 1, 1, 1]
    assert grouped_folds([], []) == []
