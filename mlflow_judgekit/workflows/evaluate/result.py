"""The result of evaluating several judges in one go."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mlflow_judgekit.core.missing import MissingVerdicts
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.verdict import Usage
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.stats import Measure
from mlflow_judgekit.study.evaluation import Evaluation

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class JudgeSummary(Record):
    """The figures that a gate would go by. They are None if no label counts."""

    name: str
    labels_name: str
    n: int
    basis: str
    measure: Measure
    kappa: float | None
    kappa_low: float | None
    kappa_high: float | None
    agreement: float | None
    error_rate: float
    # What a gate with its default minimum says: "trusted", "not_trusted" or "inconclusive".
    status: str
    # What to do about a judge that is not trusted.
    remedy: str = field(metadata=UNLISTED)
    run_id: str
    url: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluations(Result):
    """Each judge's evaluation on its own labels. `result["accuracy"]` and `result[0]` give one."""

    judges: Rows[JudgeSummary]
    evaluations: Mapping[str, Evaluation]
    missing_verdicts: Sequence[MissingVerdicts]
    # A call that gave several scores counts once.
    usage: Usage

    def __getitem__(self, key: str | int) -> Any:
        if isinstance(key, int):
            return list(self)[key]
        return super().__getitem__(key) if super().__contains__(key) else self.evaluations[key]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or (isinstance(key, str) and key in self.evaluations)

    def __iter__(self) -> Iterator[Evaluation]:
        return iter(self.evaluations.values())

    def __len__(self) -> int:
        return len(self.evaluations)

    def to_frame(self) -> "pd.DataFrame":
        """Return one row for each judge."""
        return self.judges.to_frame()
