"""Whether reviewers agree poorly with each other, and whether one of them stands apart.

`votes` has a row for each case that several reviewers labelled, and a column for each reviewer. A
cell is the label's place on the scale, or MISSING.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.stats._coding import MISSING, Floats, Ints
from mlflow_judgekit.stats._kappa import ratio

Flags = NDArray[np.bool_]

# Agreement is poor if kappa is below the first, and is shown to be below the second. They are the
# upper ends of Landis and Koch's "fair" and "moderate".
POOR_KAPPA, SOUND_KAPPA = 0.4, 0.6
# The chance of a false finding that each of the two tests allows.
ALPHA = 0.05
# With fewer independent cases than this, neither test finds anything.
FEWEST_CASES = 10
# Nobody is quite like the others, and enough labels would prove it. So a reviewer stands apart only
# if they differ from the others this many times as much as those differ from each other.
APART_RATIO = 1.5
_DRAWS = 2000
# Imaginary cases on which all agree. Without them, one dispute over a rare label would look poor.
_PRIOR_CASES = 2.0


@dataclass(frozen=True)
class Apart:
    """A reviewer who differs from the others more than they differ from each other."""

    column: int
    # The shares of pairs of labels that differ: in the pairs with this reviewer, and in the rest.
    differs: float
    others_differ: float


def agree_poorly(votes: Ints, groups: Ints, scale: Scale, seed: int = 0) -> bool:
    """Test Fleiss' kappa, which is weighted if the classes have an order."""
    if len(np.unique(groups)) < FEWEST_CASES:
        return False
    distance, counts = _distances(scale) ** 2, _class_counts(votes, len(scale.classes))
    size = counts.sum(axis=1)
    within = np.sum(counts @ distance * counts, axis=1) / (size * (size - 1))
    # A row holds a group's mean distance between reviewers, and then its share of each class.
    group = np.unique(groups, return_inverse=True)[1]
    rows = np.zeros((group.max() + 1, 1 + counts.shape[1]))
    np.add.at(rows, group, np.column_stack([within, counts / size[:, None]]))
    rows /= np.bincount(group)[:, None]
    if not _kappas(rows.sum(axis=0, keepdims=True), distance)[0] < POOR_KAPPA:
        return False
    kinds, sizes = np.unique(rows, axis=0, return_counts=True)
    prior = np.eye(rows.shape[1])[1:][counts.any(axis=0)]
    shapes = np.r_[sizes, np.full(len(prior), _PRIOR_CASES / len(prior))]
    weights = np.random.default_rng(seed).gamma(shapes, size=(_DRAWS, len(shapes)))
    draws = _kappas(weights @ np.vstack([kinds, prior]), distance)
    return bool(np.nanquantile(draws, 1 - ALPHA) < SOUND_KAPPA)


def standing_apart(votes: Ints, groups: Ints, scale: Scale) -> list[Apart]:
    """Test each reviewer's distance from the others, corrected for the number of reviewers.

    Of two reviewers, neither can stand apart. One case speaks for each group.
    """
    votes = votes[np.unique(groups, return_index=True)[1]]
    voted = votes != MISSING
    tested = np.flatnonzero(voted.sum(axis=0) >= FEWEST_CASES)
    if voted.any(axis=0).sum() < 3 or not len(tested):
        return []
    classes = len(scale.classes)
    distances = _summed_distances(votes, _distances(scale))
    own, others = _mean_distances(distances, voted)
    differs, others_differ = _mean_distances(_summed_distances(votes, 1 - np.eye(classes)), voted)
    is_shown = _beyond_chance(distances, voted, ALPHA / len(tested))
    return [
        Apart(column, float(differs[column]), float(others_differ[column]))
        for column in tested.tolist()
        if is_shown[column] and own[column] >= APART_RATIO * others[column]
    ]


def _distances(scale: Scale) -> Floats:
    if scale.positions is None:
        return 1 - np.eye(len(scale.classes))
    positions = np.array(scale.positions, dtype=float)
    distances: Floats = np.abs(np.subtract.outer(positions, positions))
    return distances


def _class_counts(votes: Ints, classes: int) -> Floats:
    counts, cells = np.zeros((len(votes), classes)), np.nonzero(votes != MISSING)
    np.add.at(counts, (cells[0], votes[cells]), 1)
    return counts


def _kappas(sums: Floats, distance: Floats) -> Floats:
    within, shares = sums[:, 0], sums[:, 1:]
    return 1 - ratio(within * shares.sum(axis=1), np.sum(shares @ distance * shares, axis=1))


def _summed_distances(votes: Ints, distance: Floats) -> Floats:
    """Return, for each label, the sum of its distances from the other labels of its case."""
    from_each_class = _class_counts(votes, len(distance)) @ distance
    return np.where(votes == MISSING, 0.0, np.take_along_axis(from_each_class, votes, axis=1))


def _mean_distances(distances: Floats, voted: Flags) -> tuple[Floats, Floats]:
    """Return each reviewer's mean distance in their own pairs, and that in all the other pairs."""
    own, pairs = distances.sum(axis=0), (voted.sum(axis=1) - 1.0) @ voted
    return ratio(own, pairs), ratio(own.sum() / 2 - own, pairs.sum() / 2 - pairs)


def _beyond_chance(distances: Floats, voted: Flags, alpha: float) -> Flags:
    """Test each reviewer's total distance against how it would vary if reviewers were all alike.

    On a case with three labels or more, any of its reviewers could have given any of them. So hard
    cases count against nobody. A case with two cannot tell who is out of line, so there the
    question is whether disputes gather on one reviewer's cases.
    """
    size, bar = voted.sum(axis=1, keepdims=True), NormalDist().inv_cdf(1 - alpha)
    excess = (distances - distances.sum(axis=1, keepdims=True) / size) * voted
    total, variance = excess.sum(axis=0), ((excess**2).sum(axis=1) / size[:, 0]) @ voted
    is_pair = size[:, 0] == 2
    if (pairs := is_pair.sum()) > 1:
        apart, taken = distances[is_pair].max(axis=1), voted[is_pair].sum(axis=0)
        total += (apart - apart.mean()) @ voted[is_pair]
        variance += apart.var() * taken * (pairs - taken) / (pairs - 1)
    # Distances are whole numbers, so the normal curve needs a continuity correction.
    scores = ratio(total - 0.5, np.sqrt(variance))
    # Being the odd one out is rare, so totals lean to the right. This is Cornish and Fisher's term.
    skew = ratio(((excess**3).sum(axis=1) / size[:, 0]) @ voted, variance**1.5)
    return scores - np.maximum(skew, 0) * (bar**2 - 1) / 6 > bar
