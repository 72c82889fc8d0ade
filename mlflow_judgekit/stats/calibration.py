"""Whether a judge's probabilities mean what they say."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.scale import PASS, Scale, Value
from mlflow_judgekit.stats._agreement import wilson
from mlflow_judgekit.stats._figures import Figures

Probabilities = Mapping[str, float] | None
BINS = 5


@dataclass(frozen=True)
class Bin(Record):
    """Traces with about the same stated probability, and how often the thing was so."""

    n: int
    stated: float
    observed: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Calibration(Figures):
    # Traces with probabilities.
    n: int
    # 0 is perfect and 1 is sure and wrong, for any number of classes.
    brier: float
    # The score of always stating the shares of people's labels.
    brier_base: float
    # What the bins' probability is of: "pass", or "the likeliest class" on other scales.
    event: str
    bins: Sequence[Bin]


def on_scale(probabilities: Probabilities, scale: Scale) -> dict[Value, float]:
    """Key probabilities by the scale's classes. What is off the scale is dropped."""
    shares: dict[Value, float] = {}
    for raw, share in (probabilities or {}).items():
        if (value := scale.read(raw)) is not None and 0 <= share <= 1:
            shares[value] = shares.get(value, 0.0) + share
    return shares


def calibration(
    human: Sequence[Value | None], probabilities: Sequence[Sequence[Probabilities]], scale: Scale
) -> Calibration | None:
    """Take each trace's label and its probabilities in each run. None if there are none.

    A trace counts once, however many runs it has.
    """
    labels, errors, claims = [], [], []
    for label, row in zip(human, probabilities, strict=True):
        runs = [shares for given in row if (shares := on_scale(given, scale))]
        if label is not None and runs:
            labels.append(label)
            errors.append(sum(_error(shares, label) for shares in runs) / len(runs))
            claims.append(np.mean([_claim(shares, label, scale) for shares in runs], axis=0))
    if not labels:
        return None
    stated, happened = np.array(claims).T
    place = np.minimum(stated * BINS, BINS - 1).astype(int)
    brier = float(np.mean(errors))
    base = (1 - sum((count / len(labels)) ** 2 for count in Counter(labels).values())) / 2
    return Calibration(
        summary=f"Its Brier score is {brier:.3f}, where 0 is perfect; always stating the shares "
        f"of people's labels would score {base:.3f}.",
        n=len(labels),
        brier=brier,
        brier_base=base,
        event=PASS if scale.kind == "pass_fail" else "the likeliest class",
        bins=[
            _bin(int(inside.sum()), float(stated[inside].mean()), float(happened[inside].mean()))
            for inside in (place == number for number in np.unique(place))
        ],
    )


def _error(shares: Mapping[Value, float], label: Value) -> float:
    # Halved, so that two classes give the usual (p - y)².
    return (sum(share**2 for share in shares.values()) - 2 * shares.get(label, 0.0) + 1) / 2


def _claim(shares: Mapping[Value, float], label: Value, scale: Scale) -> tuple[float, float]:
    event = PASS if scale.kind == "pass_fail" else max(shares, key=shares.__getitem__)
    return shares.get(event, 0.0), float(label == event)


def _bin(n: int, stated: float, observed: float) -> Bin:
    return Bin(n, stated, observed, *wilson(observed, n))
