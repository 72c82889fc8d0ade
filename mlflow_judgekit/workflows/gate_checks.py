"""The gate's rules. Each gives trusted, not trusted or inconclusive, and the worst one counts."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mlflow_judgekit import stats
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.report.text import command

Status = Literal["trusted", "not_trusted", "inconclusive"]

MAX_MISSING = 0.05
_WORST_FIRST = ("not_trusted", "inconclusive", "trusted")


@dataclass(frozen=True)
class Check(Record):
    name: str
    status: Status
    reason: str
    remedy: str = ""


def worst(checks: Sequence[Check]) -> Check:
    """Return the check that decides: the first of the worst, or the last if all are met."""
    found = min(checks, key=lambda check: _WORST_FIRST.index(check.status))
    return checks[-1] if found.status == "trusted" else found


def missing_check(error_rate: float) -> Check:
    reason = f"{error_rate:.1%} of verdicts are missing, and the limit is {MAX_MISSING:.0%}."
    if error_rate <= MAX_MISSING:
        return Check("verdicts", "trusted", reason)
    return Check("verdicts", "inconclusive", reason, "The run's verdicts.csv holds each error.")


def no_evidence(name: str) -> Check:
    reason = "Every labelled trace was learned from or picked as hard, so none can vouch for it."
    remedy = f"Label a random sample: judgekit review {shlex.quote(name)}"
    return Check("kappa", "inconclusive", reason, remedy)


def kappa_check(figures: stats.Agreement, minimum: float, judge: str | None = None) -> Check:
    kappa, low, high = figures.kappa, figures.kappa_low, figures.kappa_high
    if kappa is None or low is None or high is None:
        return Check("kappa", "inconclusive", f"Kappa is undefined. {figures.undefined['kappa']}")
    if figures.commonest_share == 1:
        reason = f"Every label is {figures.commonest_label!r}, so kappa cannot be above 0."
        return Check("kappa", "inconclusive", reason, "Label some replies of another class.")
    found = f"Kappa is {kappa:.2f} (95% interval {low:.2f} to {high:.2f}, {figures.n:,} traces)"
    if low > minimum:
        return Check("kappa", "trusted", f"{found}, above the minimum of {minimum:g}.")
    if high < minimum:
        reason = f"{found}, below the minimum of {minimum:g}."
        return Check("kappa", "not_trusted", reason, _improve(judge))
    remedy = _more_labels(figures.n, kappa - minimum, (kappa - low) / 1.96, 0.025, judge)
    reason = f"{found}, and may be either side of the minimum of {minimum:g}."
    return Check("kappa", "inconclusive", reason, remedy)


def baseline_check(
    comparison: stats.Comparison, name: str, margin: float, judge: str | None = None
) -> Check:
    delta, low, high = comparison.kappa_delta, comparison.delta_low, comparison.delta_high
    if delta is None or low is None or high is None:
        return Check("baseline", "inconclusive", comparison.reason)
    if (missing := comparison.baseline.error_rate) > MAX_MISSING:
        reason = f"{missing:.1%} of the baseline's verdicts are missing, so it is no yardstick."
        return Check("baseline", "inconclusive", reason, f"Evaluate {name} again.")
    found = (
        f"Against {name}, kappa changes by {delta:+.2f} "
        f"({comparison.delta_level:.0%} interval {low:+.2f} to {high:+.2f})"
    )
    if comparison.decision == "worse":
        return Check("baseline", "not_trusted", f"{found}, which is worse.", f"Keep {name}.")
    if low > -margin:
        return Check("baseline", "trusted", f"{found}, which rules out a loss of {margin:g}.")
    remedy = _more_labels(comparison.n, delta + margin, (delta - low) / 1.645, 0.05, judge)
    reason = f"{found}, which does not rule out a loss of {margin:g}."
    return Check("baseline", "inconclusive", reason, remedy)


def _improve(judge: str | None) -> str:
    return f"Read its disagreements in the run's report, then try {command('align', judge)}."


def _more_labels(n: int, gap: float, spread: float, alpha: float, judge: str | None) -> str:
    if gap <= 0:
        return f"More labels are unlikely to pass it. {_improve(judge)}"
    return f"About {stats.labels_needed(n, gap, spread, alpha):,} more labels could settle it."
