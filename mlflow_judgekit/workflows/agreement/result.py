"""What `agreement` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlflow_judgekit import stats
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.study.reviewers import Consensus


@dataclass(frozen=True)
class RecordedTrace(stats.Disagreement):
    """Here `row` is the row's number in the file."""

    id: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordedJudge(stats.Agreement):
    name: str
    columns: Sequence[str]
    disagreements: Sequence[RecordedTrace]
    unstable: Sequence[RecordedTrace]
    slices: Sequence[stats.Slice]
    # The verdicts that are not on the scale, and so count as no verdict, with their rows.
    off_scale: Mapping[str, Sequence[int]]


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordedComparison(stats.Comparison):
    """Here `fixed_rows` and `broken_rows` are row numbers in the file."""

    baseline: RecordedJudge
    candidate: RecordedJudge

    def to_dict(self) -> dict[str, Any]:
        """Give each side by its name, since the result lists its figures under `judges`."""
        names = {"baseline": self.baseline.name, "candidate": self.candidate.name}
        return stats.Comparison(**{**vars(self), **names}).to_dict()


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordedAgreement(Result):
    """How well the judges whose verdicts a file records agree with the labels beside them."""

    judges: Sequence[RecordedJudge]
    # Each later judge against the first.
    comparisons: Sequence[RecordedComparison]
    ceiling: stats.Ceiling | None
    consensus: Consensus
    source: str
    # The rows on which reviewers tie.
    conflicts: Sequence[int]
    # How many rows were left out as exact copies of an earlier one, id included.
    copies: int
    # How many rows differ from an earlier one with the same id, and so count as other traces.
    reused_ids: int
