"""Folds for cross-validation, in which a group is held out whole."""

from collections.abc import Hashable, Sequence

import numpy as np

from mlflow_judgekit.core import figure_errors
from mlflow_judgekit.core.errors import InputError, require_count
from mlflow_judgekit.stats._coding import Floats, Ints


def grouped_folds(
    labels: Sequence[Hashable], groups: Sequence[Hashable], count: int = 5
) -> list[list[int]]:
    """Split traces into folds with about the same mix of labels, never parting a group.

    The split depends on the labels and the groups' names, and not on the order of the traces.

    Args:
        labels: Each trace's label.
        groups: Each trace's group, as a name or a number.
        count: How many folds to make. There are fewer if there are fewer groups.

    Returns:
        The positions of each fold's traces. No fold is empty.

    Example:
        >>> grouped_folds(["pass", "pass", "fail"], ["a", "a", "b"])
        [[0, 1], [2]]
    """
    require_count("count", count)
    if len(groups) != len(labels):
        raise InputError(figure_errors.wrong_number_of_entries("groups", len(groups), len(labels)))
    count = min(count, len(set(groups)))
    if count < 2:
        return [list(range(len(labels)))] if count else []
    label, group = _numbered(labels), _numbered(groups)
    members = np.zeros((group.max() + 1, label.max() + 1))
    np.add.at(members, (group, label), 1)
    fold = _assign(members, count)[group]
    return [np.flatnonzero(fold == number).tolist() for number in np.unique(fold)]


def _assign(members: Floats, count: int) -> Ints:
    """Return each group's fold. `members` counts its traces of each label.

    Each group in turn goes where it leaves the labels most evenly spread. This is the rule of
    scikit-learn's `StratifiedGroupKFold`, which takes ten times as long, and is slow to import.
    """
    folds, totals = np.zeros((count, members.shape[1])), members.sum(axis=0)
    # With this, every fold is tried at once: trial k adds the group to fold k.
    placements = np.eye(count)[:, :, None]
    chosen = np.zeros(len(members), dtype=int)
    for group in np.argsort(-members.std(axis=1), kind="stable"):
        spread = ((folds + placements * members[group]) / totals).std(axis=1).mean(axis=1).tolist()
        sizes, best = folds.sum(axis=1).tolist(), 0
        for fold in range(1, count):
            is_tie = abs(spread[fold] - spread[best]) <= 1e-8 + 1e-5 * spread[best]
            if spread[fold] < spread[best] or (is_tie and sizes[fold] < sizes[best]):
                best = fold
        folds[best] += members[group]
        chosen[group] = best
    return chosen


def _numbered(names: Sequence[Hashable]) -> Ints:
    numbers = {name: number for number, name in enumerate(sorted(set(names), key=repr))}
    return np.array([numbers[name] for name in names])
