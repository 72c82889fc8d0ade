"""The result of a gate."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mlflow_judgekit import stats
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.missing import MissingVerdicts
from mlflow_judgekit.core.record import UNLISTED
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.study.comparison import JudgeComparison
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.trust import Check, Status


@dataclass(frozen=True, kw_only=True, repr=False)
class Gate(Result):
    """True only if the judge is trusted, so that `assert jk.gate(...)` is a test."""

    status: Status
    passed: bool
    summary: str
    checks: Sequence[Check]
    judge: JudgeInfo
    min_kappa: float
    margin: float | None
    # What the figures rest on. docs/evidence.md lists the values.
    basis: str
    n: int
    # Which kappa the next three are: "kappa", or "kappa_weighted" on a scale of integers.
    measure: str
    kappa: float | None
    kappa_low: float | None
    kappa_high: float | None
    error_rate: float
    left_out: Sequence[Skipped]
    missing_verdicts: Sequence[MissingVerdicts]
    comparison: JudgeComparison | None
    # How many calls were saved by reusing verdicts from the last hour.
    reused: int = 0
    # The judge's evaluation. None if it was not called, since no answer could make it pass.
    run_id: str | None
    figures: stats.Agreement | None = field(metadata=UNLISTED)
    evaluation: Evaluation = field(metadata=UNLISTED)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        # pytest prints this when the assertion fails.
        return f"<{self.summary}>"
