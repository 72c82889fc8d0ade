"""The Bayesian bootstrap and the permutation test. Both resample traces, never calls."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mlflow_judgekit.stats._coding import MISSING, Floats, Ints, answered
from mlflow_judgekit.stats._kappa import class_sums, kappas, over_runs, score_sums, weighted_kappas
from mlflow_judgekit.stats._units import canonical, occurring, units_of

DRAWS = 4000
# Imaginary traces, half judged right and half wrong, however many classes there are. They stand
# for the mistakes that a small sample happens not to hold. On pass/fail it is 0.5 for each cell.
PRIOR_TRACES = 2.0
_MAX_CELLS = 4_000_000


def kappa_draws(human: Ints, votes: Ints, seed: int) -> Floats:
    """Draw plausible values of the mean kappa over runs."""
    table, classes = canonical(np.column_stack([human, _live(votes)]))
    prior = _prior(classes, [table.shape[1] - 1])
    sums = partial(class_sums, classes=classes)
    weight = _prior_weight(human, votes)
    return _bootstrap(table, prior, weight, sums, lambda drawn: over_runs(kappas(drawn)), seed)


def weighted_kappa_draws(human: Ints, votes: Ints, scores: Floats, seed: int) -> Floats:
    table, classes = occurring(np.column_stack([human, _live(votes)]))
    prior = _prior(len(classes), [table.shape[1] - 1])
    sums = partial(score_sums, scores=scores[classes])
    weight = _prior_weight(human, votes)
    return _bootstrap(table, prior, weight, sums, lambda s: over_runs(weighted_kappas(s)), seed)


def change_draws(human: Ints, before: Ints, after: Ints, seed: int) -> Floats:
    """Draw plausible values of the change in kappa, weighting a trace alike on both sides."""
    before, after = _live(before), _live(after)
    table, classes = canonical(np.column_stack([human, before, after]))
    prior = _prior(classes, [before.shape[1], after.shape[1]])
    sums = partial(class_sums, classes=classes)
    change = partial(_change, split=before.shape[1])
    return _bootstrap(table, prior, PRIOR_TRACES, sums, change, seed)


def interval(draws: Floats, estimate: float, tail: float = 0.025) -> tuple[float, float]:
    """Cut `tail` off each end, but never the estimate itself."""
    low, high = np.quantile(draws[~np.isnan(draws)], [tail, 1 - tail]).tolist()
    return min(low, estimate), max(high, estimate)


def gain_p_value(human: Ints, before: Ints, after: Ints, seed: int) -> float:
    """Return the chance of so large a gain in kappa if, within each trace, the sides could swap.

    Sides with different numbers of runs cannot swap, since the longer one is steadier. So it is
    cut into blocks of the shorter one's length, and the blocks' p-values are averaged.
    """
    before, after = _live(before), _live(after)
    short, long = sorted((before.shape[1], after.shape[1]))
    blocks = [np.arange(start, start + short) for start in range(0, long, short)]
    pairs = [
        [side.take(block, axis=1, mode="wrap") for side in (before, after)] for block in blocks
    ]
    return float(np.mean([_permute(np.column_stack([human, *pair]), seed) for pair in pairs]))


def _permute(table: Ints, seed: int) -> float:
    rng = np.random.default_rng(seed)
    table, classes = canonical(table)
    units, repeats = units_of(table, rng), table.shape[1] // 2
    sums = class_sums(units.table, units.unit, classes)
    seen = (sums @ units.counts)[..., None]
    shift = np.roll(sums, repeats, axis=0) - sums
    differs = shift.any(axis=(0, 1))
    if not differs.any():
        return 1.0
    swaps, chances = _swaps(units.counts[differs], rng)
    changes = _resampled(shift[..., differs], swaps, lambda moved: _change(seen + moved, repeats))
    # Put this way round, an undefined kappa counts against the gain.
    as_large = ~(changes < _change(seen, repeats) - 1e-12)
    return min(1.0, float(chances[as_large].sum()))


def _swaps(counts: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return how many traces of each unit swap, in every possible way if there are few."""
    if np.log(counts + 1).sum() > math.log(DRAWS):
        swaps = rng.binomial(counts[:, None], 0.5, (len(counts), DRAWS))
        swaps[:, 0] = 0  # What was seen counts too, so that p is never 0.
        return swaps.astype(float), np.full(DRAWS, 1 / DRAWS)
    swaps = np.indices((counts + 1).tolist()).reshape(len(counts), -1)
    chances = np.ones(swaps.shape[1])
    for count, swapped in zip(counts.tolist(), swaps, strict=True):
        chances *= np.array([math.comb(count, k) / 2**count for k in range(count + 1)])[swapped]
    return swaps.astype(float), chances


def _bootstrap(
    table: Ints,
    prior: Ints,
    prior_weight: float,
    sums_of: Callable[[Ints, Ints], Floats],
    statistic: Callable[[Floats], Floats],
    seed: int,
) -> Floats:
    rng = np.random.default_rng(seed)
    units = units_of(table, rng)
    # With very many classes, the imaginary traces share units too.
    imaginary = np.arange(len(prior)) * min(len(prior), 64) // len(prior)
    sizes = np.bincount(imaginary)
    sums = np.concatenate(
        [sums_of(units.table, units.unit), sums_of(prior, imaginary) / sizes], axis=-1
    )
    shapes = np.r_[units.counts, prior_weight * sizes / len(prior)]
    return _resampled(sums, rng.standard_gamma(shapes[:, None], (len(shapes), DRAWS)), statistic)


def _resampled(sums: Floats, weights: Floats, statistic: Callable[[Floats], Floats]) -> Floats:
    flat = sums.reshape(-1, sums.shape[-1])
    parts = np.array_split(weights, 1 + len(flat) * weights.shape[1] // _MAX_CELLS, axis=1)
    return np.concatenate([statistic((flat @ part).reshape(*sums.shape[:2], -1)) for part in parts])


def _prior(classes: int, repeats: list[int]) -> Ints:
    """Return a trace for each class and each way in which the sides can be right or wrong."""
    human, *wrong = np.indices([classes] + [2] * len(repeats)).reshape(1 + len(repeats), -1)
    votes = [(human + miss) % classes for miss in wrong]
    table = np.repeat(np.column_stack([human, *votes]), [1, *repeats], axis=1)
    return table[np.lexsort([human, *wrong])]


def _prior_weight(human: Ints, votes: Ints) -> float:
    """Shrink the prior in step with the standard error, where runs err on different traces.

    An imaginary trace is wrong in every run. At full weight it would drag a steady estimate's
    whole interval below the truth.
    """
    used = (votes != MISSING).sum(axis=1)
    right = np.sort((votes == human[:, None]).sum(axis=1)[used > 0] / used[used > 0])
    if not (if_identical := right.mean() * (1 - right.mean())):
        return PRIOR_TRACES
    return PRIOR_TRACES * math.sqrt(np.clip(right.var() / if_identical, 1 / used.max(), 1))


def _change(sums: Floats, split: int) -> Floats:
    each = kappas(sums)
    return over_runs(each[split:]) - over_runs(each[:split])


def _live(votes: Ints) -> Ints:
    """Drop the runs that hold no verdict at all."""
    return votes[:, answered(votes.T)]
