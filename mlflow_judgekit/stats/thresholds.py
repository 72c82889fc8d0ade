"""How sure a cheap judge must be before its verdict stands in for a strong judge's."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlflow_judgekit.core.scale import Value

# The last traces above a threshold were right by luck as often as not, so this share is given back.
STEP_BACK = 0.04


@dataclass(frozen=True)
class Answers:
    """One trace. `sureness` is None where the cheap judge gave no verdict."""

    human: Value
    cheap: Value | None
    sureness: float | None
    strong: Value | None


def is_sure(sureness: float | None, threshold: float | None) -> bool:
    """A threshold of None passes everything on."""
    return threshold is not None and sureness is not None and sureness >= threshold


def labels_for(human: Sequence[Value], max_loss: float) -> int | None:
    """Return the fewest labels on which one mistake costs no more kappa than `max_loss`.

    On fewer, finding no mistake shows nothing. None if people gave one label throughout.
    """
    spread = _spread(human)
    return math.ceil(1 / (spread * max_loss) - 1e-9) if spread else None


def mistake_cost(human: Sequence[Value]) -> float:
    """Return about how much kappa one mistake costs."""
    return 1 / (len(human) * _spread(human))


def choose_threshold(rows: Sequence[Answers], max_loss: float, mistake: float) -> float | None:
    """Return the lowest sureness that is safe on these traces, or None if none is.

    Safe means that the loss of kappa, plus its standard error, is within `max_loss`. The error
    counts one mistake that the traces happen not to hold, at the cost `mistake`.
    """
    rows = sorted(
        (row for row in rows if row.strong is not None),
        key=lambda row: math.inf if row.sureness is None else -row.sureness,
    )
    if not _spread([row.human for row in rows]):
        return None
    labels: Counter[Value | None] = Counter(row.human for row in rows)

    def scores(verdicts: Sequence[Value | None]) -> np.ndarray:
        pairs = zip(rows, verdicts, strict=True)
        return np.array([(v == row.human, labels[v] / len(rows)) for row, v in pairs])

    strong = scores([row.strong for row in rows])
    swap = scores([row.cheap for row in rows]) - strong
    # Entry k is the cascade in which the cheap judge answers the k surest traces.
    right, chance = (strong.sum(axis=0) + np.cumsum(np.r_[[[0, 0]], swap], axis=0)).T / len(rows)
    kappa = (right - chance) / (1 - chance)
    error = mistake * np.sqrt(1 + np.cumsum(np.r_[0, np.abs(swap[:, 0])]))

    sureness = [row.sureness for row in rows if row.sureness is not None]
    last = len(sureness)
    # Traces that are equally sure cannot be parted.
    cuts = [k for k in range(1, last + 1) if k == last or sureness[k] < sureness[k - 1]]
    safe = [k for k in cuts if kappa[0] - kappa[k] + error[k] <= max_loss + 1e-9]
    # What the cheap judge gains on easy traces is not spent on guesses at hard ones.
    floor = kappa[[0, *safe]].max() - max_loss / 2
    furthest = max((k for k in safe if kappa[k] >= floor), default=0)
    kept = furthest - math.ceil(STEP_BACK * len(rows))
    if kept < 1:
        return None
    return min(
        (sureness[k - 1] for k in safe if sureness[k - 1] >= sureness[kept - 1]), default=None
    )


def _spread(human: Sequence[Value]) -> float:
    """The chance that two labels differ."""
    return (len(human) ** 2 - sum(n**2 for n in Counter(human).values())) / max(len(human), 1) ** 2
