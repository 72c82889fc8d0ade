"""Whether a judge answers differently than it did, and whether it does worse on newer cases."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from mlflow_judgekit.core.scale import Scale, Value
from mlflow_judgekit.stats._coding import MISSING, Floats, Ints, answered, encode, number_groups
from mlflow_judgekit.stats._kappa import Kappa, figure, over_runs
from mlflow_judgekit.stats._units import Sample

# The two tests share a false alarm rate of 5%.
JUDGE_ALPHA, TRAFFIC_ALPHA = 0.03, 0.02
# A proved change is drift if kappa falls by this much, or if so large a share of the cases gets
# another verdict and kappa does not rise by as much.
KAPPA_MARGIN, CHANGED_SHARE = 0.075, 0.1
# Kappa swings widely when one class is rare, so on new cases agreement must fall too.
AGREEMENT_MARGIN = 0.05
# After each run but the last, the judge is asked again only if the p-value is at most this.
_GO_ON_BELOW = (0.6, 0.4, 0.25, 0.15)
MAX_RUNS = len(_GO_ON_BELOW) + 1
# On recent cases, the choice of cases adds far more doubt than the judge's noise does.
RECENT_RUNS = 2
# With fewer verdicts on each case, a p-value is too coarse to stop on.
_LEAST_VERDICTS_TO_STOP = 4
# The test lists every way to split a case's verdicts, so it uses only this many earlier runs.
_MAX_EARLIER_RUNS = 10
# Scores are rounded to whole steps, so that the distribution of their total is a convolution.
_SCORE_STEPS = 100
_PERMUTATIONS = 2000
# The share of a case's verdicts that must differ for it to be listed, and to count as changed.
_LISTED, _CHANGED = 0.4, 0.6
_ROUNDING = 1e-9

# A reply that holds no verdict. It is the model's doing, unlike a failed call, which is None.
UNREADABLE = object()
_UNREADABLE = -2

Run = Sequence[object]
JudgeStatus = Literal["unchanged", "harmless", "improved", "drifted"]


@dataclass(frozen=True)
class Change:
    status: JudgeStatus
    p_value: float
    # On the cases with replies on both sides. An unreadable reply counts as wrong.
    kappa_before: float | None
    kappa_after: float | None
    # The positions of the cases whose verdicts differ clearly, those that differ most first.
    rows: Sequence[int]


def judge_change(
    human: Sequence[Value | None],
    earlier: Sequence[Run],
    ask_again: Callable[[], Run],
    scale: Scale,
    human_now: Sequence[Value | None] | None = None,
) -> Change:
    """Ask for new runs while they could show a change, and then decide.

    The test uses `human`, the labels from before the earlier runs. A label that was edited after
    them may have followed their noise, so `human_now` serves only to tell whether a change harms.
    Asking stops early only when there is no sign of change, which cannot add false alarms.
    """
    labels, before = encode(list(human), scale), _coded(earlier, scale)
    runs: list[Run] = []
    while True:
        runs.append(ask_again())
        after = _coded(runs, scale)
        p_value = _change_p_value(labels, before[:, :_MAX_EARLIER_RUNS], after, scale)
        if len(runs) == MAX_RUNS or not _may_yet_show_change(before, after, p_value):
            break
    both = answered(before) & answered(after)
    labels = (labels if human_now is None else encode(list(human_now), scale))[both]
    was, now = (_kappa(labels, votes[both], scale) for votes in (before, after))
    if p_value > JUDGE_ALPHA:
        return Change("unchanged", p_value, was, now, ())
    moved = _moved_shares(before, after)
    gain = 0.0 if was is None or now is None else now - was
    status = _status(gain, float(np.mean(moved[both] >= _CHANGED - _ROUNDING)))
    # A judge that has only become noisier may move no case by much.
    least = min(_LISTED, moved.max()) - _ROUNDING
    rows = [row for row in np.argsort(-moved, kind="stable").tolist() if moved[row] >= least]
    return Change(status, p_value, was, now, rows)


def _may_yet_show_change(before: Ints, after: Ints, p_value: float) -> bool:
    if before.shape[1] + after.shape[1] < _LEAST_VERDICTS_TO_STOP:
        return bool(_moved_shares(before, after).any())
    return p_value <= _GO_ON_BELOW[after.shape[1] - 1]


def _status(kappa_gain: float, changed_share: float) -> JudgeStatus:
    if kappa_gain >= KAPPA_MARGIN:
        return "improved"
    is_large = kappa_gain <= -KAPPA_MARGIN or changed_share >= CHANGED_SHARE
    return "drifted" if is_large else "harmless"


def _coded(runs: Sequence[Run], scale: Scale) -> Ints:
    """Number verdicts that are already on the scale: a row for a case, a column for a run."""
    codes: dict[object, int] = {value: code for code, value in enumerate(scale.classes)}
    codes |= {None: MISSING, UNREADABLE: _UNREADABLE}
    return np.array([[codes[value] for value in run] for run in runs], dtype=np.int64).T


def _kappa(labels: Ints, votes: Ints, scale: Scale) -> float | None:
    if not len(labels):
        return None
    return Kappa.decisive(scale).mean(labels, _as_wrong(labels, votes, scale))


def _as_wrong(labels: Ints, votes: Ints, scale: Scale) -> Ints:
    wrong = Kappa.decisive(scale).missing_as_wrong(labels, np.maximum(votes, MISSING))
    return np.where(votes == _UNREADABLE, wrong, votes)


def unreadable_as_wrong(
    human: Sequence[Value | None], runs: Sequence[Run], scale: Scale
) -> list[list[Value | None]]:
    """Put a wrong verdict in place of each unreadable reply. A failed call stays None."""
    votes = _as_wrong(encode(list(human), scale), _coded(runs, scale), scale)
    return [[None if c == MISSING else scale.classes[c] for c in run] for run in votes.T.tolist()]


def _moved_shares(before: Ints, after: Ints) -> Floats:
    """Return the share of each case's verdicts that must change to make the sides equal."""
    seen = np.setdiff1d(np.c_[before, after], [MISSING])
    was, now = (
        (votes[..., None] == seen).sum(axis=1) / (votes != MISSING).sum(axis=1).clip(1)[:, None]
        for votes in (before, after)
    )
    return np.where(answered(before) & answered(after), np.abs(was - now).sum(axis=1) / 2, 0.0)


def _change_p_value(labels: Ints, before: Ints, after: Ints, scale: Scale) -> float:
    """Return the exact chance of so high a total score, if any verdicts could be the new ones."""
    place = _places(scale)
    chances, total = np.ones(1), 0
    for label, old, new in zip(labels.tolist(), before.tolist(), after.tolist(), strict=True):
        old, new = ([place[code] for code in side if code != MISSING] for side in (old, new))
        if old and new and len({*old, *new}) > 1:
            scores, shares = _splits(tuple(sorted(old + new)), len(new), place[label])
            chances = np.convolve(chances, shares)
            total += scores[tuple(sorted(new))]
    return min(1.0, float(chances[total:].sum()))


def _places(scale: Scale) -> dict[int, float]:
    """Put classes on a line, on which any distance of 1 or more is a full disagreement."""
    line = np.arange(len(scale.classes), dtype=float)
    if scale.positions is not None and len(line) > 1:
        line = (np.array(scale.positions) - min(scale.positions)) / np.ptp(scale.positions)
    return dict(enumerate(line.tolist())) | {_UNREADABLE: -1.0}


@lru_cache(maxsize=4096)
def _splits(
    verdicts: tuple[float, ...], new_count: int, label: float
) -> tuple[dict[tuple[float, ...], int], Floats]:
    """Score each way to call `new_count` of a case's verdicts new, and give each score's chance."""
    ways = Counter(combinations(verdicts, new_count))
    olds = (list((Counter(verdicts) - Counter(new)).elements()) for new in ways)
    steps = np.array(
        [round(_SCORE_STEPS * _score(*sides, label)) for sides in zip(olds, ways, strict=True)]
    )
    steps -= steps.min()
    shares = np.bincount(steps, list(ways.values())) / ways.total()
    return dict(zip(ways, steps.tolist(), strict=True)), shares


def _score(old: Sequence[float], new: Sequence[float], label: float) -> float:
    """Score a case by its shift (the energy distance), its added noise and its added errors."""
    shift = _distance(old, new) - (_distance(old, old) + _distance(new, new)) / 2
    noise = _distance(new, new) - _distance(old, old)
    errors = _distance(new, [label]) - _distance(old, [label])
    return shift + (noise + errors) / 4


def _distance(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return sum(min(abs(a - b), 1.0) for a in ours for b in theirs) / (len(ours) * len(theirs))


class Judged(NamedTuple):
    """Labelled cases, with one list of verdicts for each run."""

    human: Sequence[Value | None]
    runs: Sequence[Run]
    groups: Sequence[object] | None = None


class Fall(NamedTuple):
    drifted: bool
    # None if kappa is undefined on either side.
    p_value: float | None


def traffic_change(earlier: Judged, recent: Judged, scale: Scale, seed: int = 0) -> Fall:
    """Test whether kappa is lower on the recent cases, by dealing all groups to the sides anew."""
    kappa, sides = Kappa.decisive(scale), (earlier, recent)
    tables = [np.c_[encode(list(side.human), scale), _coded(side.runs, scale)] for side in sides]
    # More runs make a side steadier, and the sides could then not swap their groups.
    width = min(table.shape[1] for table in tables)
    old, new = (
        kappa.sums(_grouped(table[:, :width], side.groups))
        for table, side in zip(tables, sides, strict=True)
    )
    sums = np.concatenate([old, new], axis=-1)
    as_seen = np.r_[np.zeros(old.shape[-1]), np.ones(new.shape[-1])]
    deals = np.random.default_rng(seed).permuted(np.tile(as_seen, (_PERMUTATIONS, 1)), axis=1)
    deals[0] = as_seen  # What was seen counts too, so that p is never 0.
    dealt = sums @ deals.T
    rest = sums.sum(axis=-1, keepdims=True) - dealt
    falls = over_runs(kappa.from_sums(rest)) - over_runs(kappa.from_sums(dealt))
    if (fall := figure(falls[0])) is None:
        return Fall(False, None)
    # NaN is never smaller, so a deal with an undefined kappa counts against the fall.
    p_value = float(np.mean(~(falls < fall - _ROUNDING)))
    lost = _agreement(tables[0]) - _agreement(tables[1])
    is_large = fall >= KAPPA_MARGIN and lost >= AGREEMENT_MARGIN - _ROUNDING
    return Fall(is_large and p_value <= TRAFFIC_ALPHA, p_value)


def _grouped(table: Ints, groups: Sequence[object] | None) -> Sample:
    return Sample.of(table, number_groups(groups, len(table)))


def _agreement(table: Ints) -> float:
    votes = table[:, 1:]
    return float(np.mean((votes == table[:, :1])[votes != MISSING]))
