"""A judge's evaluations over time."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.step import Step
from mlflow_judgekit.core.verdict import Reported
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.stats import Measure
from mlflow_judgekit.study.latest import Latest
from mlflow_judgekit.study.watches import PastWatch

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Standing(Record):
    """The figure that a gate would go by."""

    n: int
    # "kappa", or "kappa_weighted" on a scale of integers.
    measure: Measure
    kappa: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True, kw_only=True)
class Entry(Record):
    """One evaluation."""

    run_id: str
    url: str | None
    # When it started, in ISO 8601 and UTC.
    date: str
    started_ms: int = field(metadata=UNLISTED)
    # False for the evaluations that a gate or a comparison logs.
    is_by_evaluate: bool = field(metadata=UNLISTED)
    version: int | None
    # That version's page in MLflow, unless it has been deleted since.
    judge_url: str | None
    digest: str
    model: str | None
    # What the provider said had answered, and whether that differs from this judge's last time.
    reported: Reported
    model_changed: bool
    fingerprint_changed: bool
    n: int
    repeats: int
    # How many of its verdicts an earlier command had paid for.
    reused: int
    # It asked nothing anew about an earlier evaluation's labels, so it is no measurement.
    is_repeat: bool = field(metadata=UNLISTED)
    agreement: float | None
    kappa: float | None
    kappa_low: float | None
    kappa_high: float | None
    kappa_std: float | None
    labels_digest: str | None
    # The cases or their labels are not those of the evaluation before.
    labels_changed: bool
    # How many of the n cases the judge learned from and, if any, its kappa on the others.
    seen: int
    unseen_kappa: float | None
    unseen_kappa_low: float | None
    unseen_kappa_high: float | None
    # No case was drawn at random.
    only_picked: bool
    basis: str
    # None if no case could vouch for the judge.
    evidence: Standing | None


@dataclass(frozen=True, kw_only=True, repr=False)
class History(Result):
    """Every finished evaluation and watch of a judge's name, oldest first."""

    name: str
    evaluations: Rows[Entry]
    watches: Rows[PastWatch]
    # The step that evaluates the judge as it was last evaluated, if one can be spelled.
    evaluate: Step | None = field(default=None, metadata=UNLISTED)
    # The evaluation that the report opens with. None if it cannot be read.
    latest: Latest | None = field(default=None, metadata=UNLISTED)
    # False if a judge of this name is registered, and `latest` is of another.
    is_in_service: bool = field(default=True, metadata=UNLISTED)

    def to_frame(self) -> "pd.DataFrame":
        """Return one row for each evaluation."""
        return self.evaluations.to_frame()
