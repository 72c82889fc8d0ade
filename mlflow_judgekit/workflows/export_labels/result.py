"""What an export wrote."""

from dataclasses import dataclass

from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.report.result import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Export(Result):
    """What an export wrote."""

    name: str
    path: str
    # The labelled cases or, in a workbook to fill in, the cases to label.
    n: int
    unlabelled: int
    rows: int
    skipped: tuple[Skipped, ...]
    # For a workbook to fill in: how many cases it was drawn from.
    considered: int | None = None
    # Hard traces with a label that the random draw fell on, which now count as random.
    promoted: int = 0
