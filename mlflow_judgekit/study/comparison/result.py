"""The result of comparing one judge with another."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mlflow_judgekit import stats
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.missing import MissingVerdicts
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.study.listing import ListedCase
from mlflow_judgekit.study.pairs import PairSteps


@dataclass(frozen=True, kw_only=True)
class Change(ListedCase):
    """A case that the candidate fixed or broke."""

    human: Value
    human_reason: str
    before: Value | None
    before_reason: str
    after: Value | None
    after_reason: str


@dataclass(frozen=True, kw_only=True)
class DrawCounts(Record):
    """What `review` drew among the two judges' disagreements."""

    # How many random traces both judges were asked about, and on how many of them they differ.
    pool: int
    differing: int
    queued: int
    answered: int
    # Traces that count against the leading judge, as they were skipped or it gave no verdict.
    passed_over: int = 0
    # The share of the disagreements that the leading judge must win to have the higher kappa.
    break_even: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class JudgeComparison(stats.Comparison, Result):
    """Whether a candidate judge agrees with people better than a baseline."""

    baseline_judge: JudgeInfo
    candidate_judge: JudgeInfo
    # What the figures rest on. docs/evidence.md lists the values.
    basis: str
    fixed_traces: Sequence[Change]
    broken_traces: Sequence[Change]
    left_out: Sequence[Skipped]
    missing_verdicts: Sequence[MissingVerdicts]
    run_id: str | None = None
    # MLflow's own comparison of the two evaluation runs.
    url: str | None = None
    draw: DrawCounts | None = None
    steps: PairSteps | None = field(default=None, metadata=UNLISTED)
