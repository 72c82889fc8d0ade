"""What the `judge` commands return."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.scale import Answer
from mlflow_judgekit.report.result import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class ShownJudge(Result):
    name: str
    version: int | None
    digest: str
    model: str | None
    instructions: str | None
    # The answer that means a good reply, if the judge carries one.
    passing: Answer | None
    status: str
    # This version's page in MLflow.
    url: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class ExportedJudge(Result):
    name: str
    version: int | None
    digest: str
    path: str
    # On how many of the cases that it learned from the file has held-out verdicts.
    held_out: int
    # How many of its guidelines have no record of what they were written from.
    unexplained_guidelines: int


@dataclass(frozen=True, repr=False)
class JudgeList(Result):
    judges: Sequence[JudgeInfo]
