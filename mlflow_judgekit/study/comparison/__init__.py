"""Two judges on the same evidence, as `compare`, `align` and `gate` decide and show it."""

from mlflow_judgekit.study.comparison.advice import back_to_baseline, use
from mlflow_judgekit.study.comparison.proof import with_draws
from mlflow_judgekit.study.comparison.result import Change, JudgeComparison
from mlflow_judgekit.study.comparison.run import (
    compare_judges,
    log_decision,
    shared_evidence,
    withheld,
)
from mlflow_judgekit.study.comparison.view import comparison_document

__all__ = [
    "Change",
    "JudgeComparison",
    "back_to_baseline",
    "compare_judges",
    "comparison_document",
    "log_decision",
    "shared_evidence",
    "use",
    "with_draws",
    "withheld",
]
