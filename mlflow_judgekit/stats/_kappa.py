"""Kappa from sums over traces, so that a resample is one product of matrices.

A table has a row for each trace: the human class, then one verdict for each run. Its sums have
the axes (run, sum, X), where X is a unit of traces or a resample.
"""

import numpy as np

from mlflow_judgekit.stats._coding import MISSING, Floats, Ints


def class_sums(table: Ints, unit: Ints, classes: int) -> Floats:
    """Count each unit's matches, then its labels in each class, then its verdicts in each."""
    units, width = int(unit.max()) + 1, 2 * classes + 1
    sums = np.empty((table.shape[1] - 1, width, units))
    for run, votes in enumerate(table.T[1:]):
        used = votes != MISSING
        human, judge, owner = table[used, 0], votes[used], unit[used]
        cells = [
            owner[human == judge],
            (1 + human) * units + owner,
            (1 + classes + judge) * units + owner,
        ]
        sums[run] = np.bincount(np.concatenate(cells), minlength=width * units).reshape(width, -1)
    return sums


def kappas(sums: Floats) -> Floats:
    """Return Cohen's kappa for each run of `class_sums`, NaN where it is undefined."""
    human, judge = np.split(sums[:, 1:], 2, axis=1)
    n, chance = human.sum(axis=1), np.einsum("rcx,rcx->rx", human, judge)
    return ratio(n * sums[:, 0] - chance, n * n - chance)


def score_sums(table: Ints, unit: Ints, scores: Floats) -> Floats:
    """Sum each unit's traces, both scores, their squares and their squared difference."""
    sums = []
    for votes in table.T[1:]:
        human, judge, used = scores[table[:, 0]], scores[votes], votes != MISSING
        terms = (1.0, human, judge, human**2 + judge**2, (human - judge) ** 2)
        sums.append([np.bincount(unit, weights=used * term) for term in terms])
    return np.array(sums)


def weighted_kappas(sums: Floats) -> Floats:
    """Return quadratic weighted kappa for each run of `score_sums`, NaN where it is undefined."""
    n, human, judge, squares, distance = sums.transpose(1, 0, 2)
    return 1 - ratio(n * distance, n * squares - 2 * human * judge)


def run_kappas(human: Ints, votes: Ints) -> Floats:
    table = np.column_stack([human, votes])
    return kappas(class_sums(table, np.zeros_like(human), int(table.max()) + 1))[:, 0]


def ratio(top: Floats, bottom: Floats) -> Floats:
    result = np.full(np.shape(top), np.nan)
    np.divide(top, bottom, out=result, where=bottom > 0)
    return result


def over_runs(values: Floats) -> Floats:
    """Average over the runs in which a figure is defined."""
    return ratio(np.nansum(values, axis=0), np.sum(~np.isnan(values), axis=0))


def figure(value: Floats | float) -> float | None:
    return None if np.isnan(value) else float(value)
