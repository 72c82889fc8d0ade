"""The result of an estimate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mlflow_judgekit import stats
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.missing import MissingVerdicts
from mlflow_judgekit.core.record import UNLISTED
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.core.verdict import Usage
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.workflows.estimate.periods import Period, Trend

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate(stats.CorrectedRate, Result):
    """The share of the traces that people would pass, overall and by period."""

    judge: JudgeInfo
    # Which verdicts stand beside the labels. docs/evidence.md lists the values.
    basis: str
    # How many labels were left out for being corrections of a judge's verdict.
    corrections: int
    by: str | None
    timezone: str | None
    periods: Sequence[Period]
    trend: Trend | None
    # With `recorded`, how many traces have no verdict of this judge, and so were left out.
    unrecorded: int
    # All the labels and traces that were left out.
    skipped: Sequence[Skipped]
    usage: Usage
    # How many calls were saved by reusing verdicts from the last hour.
    reused: int
    missing_verdicts: Sequence[MissingVerdicts]
    run_id: str
    url: str | None
    steps: NextSteps = field(metadata=UNLISTED)
    # The traces that were scored.
    table: VerdictTable = field(metadata=UNLISTED)

    def to_frame(self) -> "pd.DataFrame":
        """Return the verdict on each trace that was scored."""
        import pandas as pd

        rows = [
            (case.shown_id, case.trace_id, self.table.usual(case), verdict.rationale, verdict.error)
            for case in self.table.cases
            for verdict in self.table.verdicts(case)
        ]
        return pd.DataFrame(rows, columns=["id", "trace_id", "judge", "judge_reason", "error"])
