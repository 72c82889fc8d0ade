"""How well one judge agrees with people."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from mlflow_judgekit.core import figure_messages
from mlflow_judgekit.core.outcomes import Outcome
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.scale import FAIL, PASS, Scale, Value
from mlflow_judgekit.stats._coding import MISSING, Column, Ints, Labelled, Runs, answered, majority
from mlflow_judgekit.stats._figures import Figures
from mlflow_judgekit.stats._kappa import Kappa, figure, over_runs, ratio
from mlflow_judgekit.stats._resampling import interval, kappa_draws

Measure = Literal["kappa", "kappa_weighted"]


class Estimate(NamedTuple):
    """A figure and its 95% interval. All three are None if it is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Disagreement(Record):
    """A trace, by its position in the input, with the judge's verdict in each run."""

    row: int
    human: Value
    votes: tuple[Value | None, ...]


@dataclass(frozen=True)
class Cell(Record):
    """A cell of the confusion table. `count` is a mean over runs; `judge` None is no verdict."""

    human: Value
    judge: Value | None
    count: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Agreement(Figures):
    """How well one judge agrees with people. `_low` and `_high` bound a 95% interval."""

    n: int
    # How many independent groups the `n` traces form. The intervals rest on this number.
    groups: int
    unlabelled: int
    repeats: int
    # The figure that decisions rest on: weighted kappa on an integer scale, and otherwise kappa.
    measure: Measure
    agreement: float | None
    agreement_low: float | None
    agreement_high: float | None
    kappa: float | None
    kappa_low: float | None
    kappa_high: float | None
    kappa_std: float | None
    kappa_variance: float | None
    kappa_runs: list[float | None]
    agreement_runs: list[float | None]
    kappa_majority: float | None
    # Quadratic weights; on integer scales only.
    kappa_weighted: float | None
    kappa_weighted_low: float | None
    kappa_weighted_high: float | None
    # Shares of the usable verdicts; on pass/fail only.
    fails_caught: float | None
    passes_kept: float | None
    always_pass_agreement: float | None
    # People's most common label, and the agreement of a judge that always gives it.
    commonest_label: Value
    commonest_share: float
    flip_rate: float | None
    error_rate: float
    scale: Scale
    # The cells that are not empty.
    confusion: Sequence[Cell]
    # The same in whole traces, each by the majority of its runs. The summary counts these.
    outcomes: Sequence[Outcome]
    # Traces on which the majority of runs is not with people, the most consistent first.
    disagreements: Sequence[Disagreement]
    # Traces whose usable verdicts differ between runs.
    unstable: Sequence[Disagreement]
    # Why each figure that is None is so.
    undefined: Mapping[str, str]

    @property
    def decisive(self) -> Estimate:
        """The figure that `measure` names, with its 95% interval."""
        return Estimate(*(self[self.measure + end] for end in ("", "_low", "_high")))


def agreement(
    human: Column,
    runs: Runs,
    *,
    scale: Scale | None = None,
    classes: Column | None = None,
    groups: Column | None = None,
    missing_as_wrong: bool = False,
    seed: int = 0,
) -> Agreement:
    """Measure how well a judge agrees with people.

    Args:
        human: People's label on each trace. A trace with a blank label is left out, and counted.
        runs: One list of verdicts for each run of the judge, in the order of `human`. A verdict
            that is None or off the scale is left out of its run, and counted. If the scale is read
            from the labels, a category or a whole number that only the judge used is on it.
        scale: The scale, as a `Scale`. Most callers give `classes` or nothing.
        classes: Every value that a label may take. By default, the scale is read from the labels.
        groups: Each trace's group, as a name or a number. Traces of one group, such as copies or
            the turns of a session, count as one piece of evidence. None stands alone.
        missing_as_wrong: Count each missing verdict as the wrong answer that lowers the measure
            most. `error_rate` still says how many were missing.
        seed: Seeds the bootstrap.

    Returns:
        Agreement and kappa with their 95% intervals, the confusion table and the disagreements.

    Example:
        >>> agreement(["pass", "fail", "fail", "pass"], [["pass", "fail", "pass", "pass"]]).kappa
        0.5
    """
    labelled = Labelled(human, scale, classes, groups)
    votes = labelled.votes(runs)
    if not missing_as_wrong:
        return agreement_of(labelled, votes, seed)
    filled = Kappa.decisive(labelled.scale).missing_as_wrong(labelled.human, votes)
    return with_gaps_told(agreement_of(labelled, filled, seed), votes)


def with_gaps_told(figures: Agreement, votes: Ints) -> Agreement:
    """Make figures for which the gaps in `votes` were filled say how many there were."""
    gaps = votes == MISSING
    summary = figure_messages.counted_as_wrong(figures.summary, int(gaps.sum()))
    return replace(figures, summary=summary, error_rate=float(gaps.mean()))


def agreement_of(labelled: Labelled, votes: Ints, seed: int) -> Agreement:
    human, scale, repeats = labelled.human, labelled.scale, votes.shape[1]
    used, right = votes != MISSING, votes == human[:, None]
    cohen, is_weighted = Kappa.unweighted(scale), scale.positions is not None
    agreements, kappas = ratio(right.sum(axis=0), used.sum(axis=0)), cohen.of_runs(human, votes)
    defined = kappas[~np.isnan(kappas)]
    variance = float(np.var(defined - defined[0], ddof=1)) if len(defined) > 1 else None
    voted = majority(votes)
    flips = (used & (votes != votes.max(axis=1, keepdims=True))).any(axis=1)
    wrong = np.flatnonzero(answered(votes) & (voted != human))
    wrong = wrong[np.argsort(-(used & ~right)[wrong].sum(axis=1), kind="stable")]
    sizes, confusion = np.bincount(human), _confusion(human, votes, scale)

    def recall(label: str) -> float | None:
        rows = human == scale.classes.index(label)
        return figure(ratio(right[rows].sum(), used[rows].sum()))

    weighted = Estimate()
    if is_weighted:
        weighted = _kappa_estimate(Kappa.decisive(scale), labelled, votes, seed)
    pass_fail = scale.kind == "pass_fail"
    figures = {
        **_named("agreement", _agreement_estimate(human, votes, labelled.groups)),
        **_named("kappa", _kappa_estimate(cohen, labelled, votes, seed)),
        **_named("kappa_weighted", weighted),
        "kappa_std": None if variance is None else variance**0.5,
        "kappa_variance": variance,
        "kappa_majority": cohen.mean(human, voted[:, None]),
        "fails_caught": recall(FAIL) if pass_fail else None,
        "passes_kept": recall(PASS) if pass_fail else None,
        "always_pass_agreement": (
            float(np.mean(human == scale.classes.index(PASS))) if pass_fail else None
        ),
        "flip_rate": float(flips.mean()) if (used.sum(axis=1) > 1).any() else None,
    }
    measure_name: Measure = "kappa_weighted" if is_weighted else "kappa"
    counts = {(cell.human, cell.judge): cell.count for cell in confusion}
    outcomes = _outcomes(human, votes, voted, scale)
    return Agreement(
        summary=figure_messages.agreement_summary(
            counts, outcomes, scale, repeats, figures[measure_name]
        ),
        n=len(human),
        groups=labelled.group_count,
        unlabelled=labelled.total - len(human),
        repeats=repeats,
        measure=measure_name,
        kappa_runs=[figure(value) for value in kappas],
        agreement_runs=[figure(value) for value in agreements],
        commonest_label=scale.classes[sizes.argmax()],
        commonest_share=float(sizes.max() / len(human)),
        error_rate=float((~used).mean()),
        scale=scale,
        confusion=confusion,
        outcomes=outcomes,
        disagreements=_listed(labelled, votes, wrong),
        unstable=_listed(labelled, votes, np.flatnonzero(flips)),
        undefined={
            name: _why_undefined(name, votes, scale)
            for name, value in figures.items()
            if value is None
        },
        **figures,
    )


def _agreement_estimate(human: Ints, votes: Ints, groups: Ints) -> Estimate:
    """Return the mean agreement with Wilson's interval, in which a group counts once."""
    used = votes != MISSING
    share = figure(over_runs(ratio((votes == human[:, None]).sum(axis=0), used.sum(axis=0))))
    if share is None:
        return Estimate()
    judged = answered(votes)
    group = np.unique(groups[judged], return_inverse=True)[1]
    sizes = np.bincount(group)
    if sizes.min() == sizes.max():
        return Estimate(share, *wilson(share, len(sizes)))
    right = (votes == human[:, None]).sum(axis=1)[judged] / used.sum(axis=1)[judged]
    shares = np.bincount(group, weights=right) / sizes
    # Large groups make the share less steady, so the groups may be worth fewer than their number.
    variance = math.fsum((sizes * (shares - share)) ** 2) / sizes.sum() ** 2
    effective = min(len(sizes), share * (1 - share) / variance) if variance else len(sizes)
    # As for kappa, the interval also spans the one in which every group weighs the same.
    ends = *wilson(share, effective), *wilson(math.fsum(shares) / len(sizes), len(sizes))
    return Estimate(share, float(min(ends)), float(max(ends)))


def wilson(share: float, n: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a share of `n` traces."""
    z = 1.959964
    centre = (share * n + z * z / 2) / (n + z * z)
    half = z * (n * share * (1 - share) + z * z / 4) ** 0.5 / (n + z * z)
    return min(max(centre - half, 0.0), share), max(min(centre + half, 1.0), share)


def _kappa_estimate(kappa: Kappa, labelled: Labelled, votes: Ints, seed: int) -> Estimate:
    if (value := kappa.mean(labelled.human, votes)) is None:
        return Estimate()
    draws = kappa_draws(kappa, labelled.human, votes, labelled.groups, seed)
    return Estimate(value, *interval(draws, value))


def _named(name: str, estimate: Estimate) -> dict[str, float | None]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


def _why_undefined(name: str, votes: Ints, scale: Scale) -> str:
    if name.startswith("kappa_weighted") and scale.positions is None:
        return figure_messages.NOT_ORDERED
    if name in ("fails_caught", "passes_kept", "always_pass_agreement"):
        if scale.kind == "yes_no":
            return figure_messages.no_direction()
        if scale.kind != "pass_fail":
            return figure_messages.NOT_PASS_FAIL
        if name == "fails_caught":
            return figure_messages.NO_JUDGED_FAIL
        return figure_messages.NO_JUDGED_PASS
    if not answered(votes).any():
        return figure_messages.NO_VERDICT
    if name == "flip_rate":
        return figure_messages.ONE_VERDICT_EACH
    if name in ("kappa_std", "kappa_variance"):
        return figure_messages.ONE_KAPPA
    if name == "kappa_majority" and (majority(votes) == MISSING).all():
        return figure_messages.RUNS_TIE
    return figure_messages.ONE_LABEL


def _confusion(human: Ints, votes: Ints, scale: Scale) -> list[Cell]:
    names = (*scale.classes, None)
    cells, counts = np.unique(human[:, None] * len(names) + votes % len(names), return_counts=True)
    return [
        Cell(scale.classes[cell // len(names)], names[cell % len(names)], count / votes.shape[1])
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True)
    ]


def _outcomes(human: Ints, votes: Ints, voted: Ints, scale: Scale) -> list[Outcome]:
    is_tie, voted = answered(votes) & (voted == MISSING), voted.copy()
    for row in np.flatnonzero(is_tie):
        tally = np.bincount(votes[row][votes[row] != MISSING], minlength=len(scale.classes))
        # Runs that are split between wrong verdicts are a mistake, whichever of them is taken.
        if tally[human[row]] < tally.max():
            is_tie[row], voted[row] = False, tally.argmax()
    return [
        Outcome(cell.human, cell.judge, tie, round(cell.count))
        for tie, rows in ((False, ~is_tie), (True, is_tie))
        for cell in _confusion(human[rows], voted[rows, None], scale)
    ]


def _listed(labelled: Labelled, votes: Ints, chosen: Ints) -> list[Disagreement]:
    names = np.array([*labelled.scale.classes, None], dtype=object)
    columns = labelled.rows[chosen], names[labelled.human[chosen]], names[votes[chosen]]
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [Disagreement(row, human, tuple(verdicts)) for row, human, verdicts in rows]
