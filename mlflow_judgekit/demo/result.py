"""The result of the demo."""

from dataclasses import dataclass

from mlflow_judgekit.report.result import Result
from mlflow_judgekit.study.comparison import JudgeComparison
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.workflows.align import Alignment


@dataclass(frozen=True, kw_only=True, repr=False)
class Demo(Result):
    """A judge as its policy was written, what alignment added, and how the two compare."""

    model: str
    tracking_uri: str
    experiment: str
    evaluation: Evaluation
    alignment: Alignment
    # Whether the aligned judge became version 2.
    registered: bool
    # The judge against the aligned one, on the cases that were set aside from the start.
    comparison: JudgeComparison
