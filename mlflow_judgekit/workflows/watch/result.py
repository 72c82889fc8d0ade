"""The result of a watch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.missing import MissingVerdicts
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.verdict import Reported, Usage
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.stats import Measure
from mlflow_judgekit.stats.drift import JudgeStatus
from mlflow_judgekit.study.listing import JudgedCase, ListedCase
from mlflow_judgekit.study.watches import TrafficStatus

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class Reference(Record):
    """The evaluation that a watch compares with."""

    run_id: str
    url: str | None
    # When it started, in ISO 8601 and UTC.
    date: str
    repeats: int
    reported: Reported
    # A later `evaluate` of the same judge, which did not take its place.
    newer_run_id: str | None
    # That one covered only a part of the labels, such as one tag.
    is_newer_part: bool


@dataclass(frozen=True, kw_only=True)
class ChangedCase(ListedCase):
    human: Value | None
    # Each run's verdict, in the reference and now.
    votes_before: Sequence[Value | None]
    votes_after: Sequence[Value | None]
    reason_before: str
    reason_after: str


@dataclass(frozen=True, kw_only=True)
class JudgeCheck(Record):
    """Has the judge changed? It was asked again about `n` of the reference's cases."""

    status: JudgeStatus
    n: int
    repeats: int
    p_value: float
    # Both are on these cases and today's labels. A reply with no verdict counts as wrong.
    kappa_before: float | None
    kappa_after: float | None
    # False if the judge learned from some of these cases, or some were picked. The two kappas
    # then show the size of the change, but not how good the judge is.
    is_typical: bool
    # How many of the cases have another label than they had in the reference.
    relabelled: int


@dataclass(frozen=True, kw_only=True)
class TrafficCheck(Record):
    """Has the traffic changed? `n` recent labels count, against `n_before` earlier ones."""

    status: TrafficStatus
    n: int
    n_before: int = 0
    p_value: float | None = None
    kappa_before: float | None = None
    kappa_after: float | None = None
    kappa_low: float | None = None
    kappa_high: float | None = None
    # What the earlier figure rests on. docs/evidence.md lists the values.
    basis: str | None = None
    # The judge has changed, so the earlier figure is from today's verdicts on the earlier cases.
    by_todays_judge: bool = False
    # Why it was not checked.
    reason: str = ""
    disagreements: Sequence[JudgedCase] = ()


@dataclass(frozen=True, kw_only=True)
class ToppedUp(Record):
    queue: str
    url: str | None
    added: int
    # The recent traces that now wait in it for a label.
    waiting: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Watch(Result):
    """Whether a judge has drifted since an evaluation, through its model or through its traffic."""

    drifted: bool
    summary: str
    judge: JudgeInfo
    reference: Reference
    # Which kappa the checks give: "kappa", or "kappa_weighted" on a scale of integers.
    measure: Measure
    judge_check: JudgeCheck
    traffic_check: TrafficCheck
    # The cases on which the judge answers differently. Empty unless it is shown to have changed.
    changed: Rows[ChangedCase]
    reported: Reported
    model_changed: bool
    fingerprint_changed: bool
    queue: ToppedUp | None
    calls: int
    usage: Usage
    left_out: Sequence[Skipped]
    missing_verdicts: Sequence[MissingVerdicts]
    run_id: str
    url: str | None
    steps: NextSteps = field(metadata=UNLISTED)
    # The `since` of a review whose labels the next watch would count as recent.
    recent_since: str = field(metadata=UNLISTED)

    def to_frame(self) -> "pd.DataFrame":
        """Return one row for each of the two checks."""
        import pandas as pd

        checks = {"judge": self.judge_check, "traffic": self.traffic_check}
        shared = ("status", "n", "kappa_before", "kappa_after", "p_value")
        return pd.DataFrame(
            {"check": name, **{key: check[key] for key in shared}} for name, check in checks.items()
        )
