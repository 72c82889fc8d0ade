"""What `labels check` found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mlflow_judgekit import stats
from mlflow_judgekit.core.case import Label
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.scale import Scale, Value
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.study.reviewers import Consensus


@dataclass(frozen=True)
class Flagged(Record):
    """A case with a problem."""

    id: str
    trace_id: str | None
    question: str
    reply: str
    outputs: Any
    labels: tuple[Label, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class LabelCheck(Result):
    """The state of a label set, and the cases that need a look."""

    name: str
    # Cases with a majority label.
    n: int
    unlabelled: int
    # Cases whose labels are no fair sample, other than the corrections.
    hand_picked: int
    # Cases that have a label only because someone corrected a judge's verdict.
    corrections: int
    scale: Scale
    balance: Mapping[Value, int]
    reviewers: Mapping[str, int]
    # How well they agree with each other, and what follows from that.
    ceiling: stats.Ceiling | None
    consensus: Consensus
    enough: bool
    enough_reason: str
    margin: float | None
    labels_needed: int | None
    fails_without_reason: tuple[Flagged, ...]
    ties: tuple[Flagged, ...]
    # Every case on which reviewers differ, the ties among them.
    conflicts: tuple[Flagged, ...]
    labelled_both_ways: tuple[Flagged, ...]
    copies: tuple[Flagged, ...]
    reused_ids: tuple[Flagged, ...]
    off_scale: tuple[Flagged, ...]
    skipped: tuple[Skipped, ...]
    experiment_id: str | None
    steps: NextSteps = field(metadata=UNLISTED)
