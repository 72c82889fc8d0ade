"""Folds for cross-validation, in which a group is held out whole."""

from collections.abc import Hashable, Sequence

import numpy as np

from mlflow_judgekit.core import figure_errors
from mlflow_judgekit.core.errors import InputError, require_count
from mlflow_judgekit.stats._coding import Ints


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
    # Importing scikit-learn is slow, and most commands never need it.
    from sklearn.model_selection import StratifiedGroupKFold

    # scikit-learn objects to a class with fewer members than there are folds. Repeating every
    # trace once for each fold avoids that, and leaves all the proportions as they are.
    label, group = np.tile(_numbered(labels), count), np.tile(_numbered(groups), count)
    splits = StratifiedGroupKFold(count).split(label, label, group)
    return [held_out[held_out < len(labels)].tolist() for _, held_out in splits if len(held_out)]


def _numbered(names: Sequence[Hashable]) -> Ints:
    numbers = {name: number for number, name in enumerate(sorted(set(names), key=repr))}
    return np.array([numbers[name] for name in names])
