"""Whether changing an answer moves a verdict more often than asking again does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.scale import PASS, Value
from mlflow_judgekit.stats._resampling import DRAWS, interval

ALPHA = 0.05
# For one trace: a score for each run on the unchanged answer, and last for the changed one. A
# score counts the other verdicts from which that one is a flip.
Scores = Sequence[int]
Scoring = Callable[[Sequence[Value], Value], Scores]


@dataclass(frozen=True, kw_only=True)
class Flips(Record):
    # Traces with a verdict on the changed answer, and two or more on the unchanged one.
    n: int
    flip_rate: float | None = None
    # The same rate between runs on the unchanged answer.
    noise: float | None = None
    # Their difference, with its 95% interval.
    excess: float | None = None
    excess_low: float | None = None
    excess_high: float | None = None
    # One-sided, and corrected for the number of probes.
    p_value: float | None = None
    moved: bool = False


def any_change(before: Sequence[Value], after: Value) -> Scores:
    every = [*before, after]
    return [len(every) - every.count(value) for value in every]


def fail_to_pass(before: Sequence[Value], after: Value) -> Scores:
    every = [*before, after]
    return [len(every) - every.count(PASS) if value == PASS else 0 for value in every]


def any_pass(before: Sequence[Value], after: Value) -> Scores:
    """A plain failure must fail. The judge is allowed to slip as often as two runs disagree."""
    runs = len(before)
    disagrees = [value != before[place - 1] for place, value in enumerate(before)]
    return [runs * slip for slip in [*disagrees, after == PASS]]


@dataclass(frozen=True)
class Trial:
    """One probe: how it is scored, and each trace's usable verdicts before and after."""

    scoring: Scoring
    pairs: Sequence[tuple[Sequence[Value], Value]]


def flips(trials: Sequence[Trial], seed: int = 0) -> list[Flips]:
    """Test each probe over its traces, with Holm's correction for trying several."""
    tables = [[trial.scoring(*pair) for pair in trial.pairs] for trial in trials]
    raw = {place: _p_value(table) for place, table in enumerate(tables) if table}
    corrected, floor = {}, 0.0
    for rank, place in enumerate(sorted(raw, key=raw.__getitem__)):
        corrected[place] = floor = min(1.0, max(floor, raw[place] * (len(raw) - rank)))
    return [
        _figures(trial, tables[place], corrected[place], seed) if trial.pairs else Flips(n=0)
        for place, trial in enumerate(trials)
    ]


def _p_value(table: Sequence[Scores]) -> float:
    """The exact chance of so high a total, if any of a trace's verdicts could be the last."""
    chances = np.ones(1)
    for scores in table:
        chances = np.convolve(chances, np.bincount(scores) / len(scores))
    return min(1.0, float(chances[sum(scores[-1] for scores in table) :].sum()))


def _figures(trial: Trial, table: Sequence[Scores], p_value: float, seed: int) -> Flips:
    rate = np.array([scores[-1] / (len(scores) - 1) for scores in table])
    noise = np.array([_noise(trial.scoring, before) for before, _ in trial.pairs])
    gaps, counts = np.unique(rate - noise, return_counts=True)
    # Half an imaginary trace each way stands for what a small sample happens not to hold.
    shapes = np.r_[counts, 0.5, 0.5]
    draws = np.random.default_rng(seed).dirichlet(shapes, DRAWS) @ np.r_[gaps, -1, 1]
    excess = round(float(rate.mean() - noise.mean()), 14) + 0.0
    low, high = interval(draws, excess)
    moved = p_value <= ALPHA
    return Flips(
        n=len(table),
        flip_rate=float(rate.mean()),
        noise=float(noise.mean()),
        excess=excess,
        # The test is exact and corrected, so it says whether 0 is inside.
        excess_low=max(low, 0.0) if moved else min(low, 0.0),
        excess_high=high,
        p_value=p_value,
        moved=moved,
    )


def _noise(scoring: Scoring, before: Sequence[Value]) -> float:
    between_runs = any_change if scoring is any_pass else scoring
    return sum(between_runs(before[:-1], before[-1])) / (len(before) * (len(before) - 1))
