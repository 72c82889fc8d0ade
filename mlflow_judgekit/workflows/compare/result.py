"""The result of comparing judges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mlflow_judgekit import stats
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.missing import MissingVerdicts
from mlflow_judgekit.core.record import UNLISTED
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.verdict import Usage
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.stats.calibration import Calibration
from mlflow_judgekit.study.comparison import JudgeComparison
from mlflow_judgekit.study.failures import FailedJudge


@dataclass(frozen=True, kw_only=True, repr=False)
class Standing(stats.Agreement):
    """One judge's figures, on the cases that are fair to all."""

    # No other judge in the comparison has this label.
    label: str
    judge: JudgeInfo
    # The run of its evaluation, or of the alignment that is compared. None if no call could matter.
    run_id: str | None
    url: str | None
    usage: Usage
    # Dollars for 1,000 verdicts.
    cost: float | None
    slices: Sequence[stats.Slice]
    calibration: Calibration | None
    # The most by which its kappa may be under the best judge's.
    shortfall: float | None
    within_margin: bool
    # Its evaluation lists these, with their texts.
    disagreements: Sequence[stats.Disagreement] = field(metadata=UNLISTED)
    unstable: Sequence[stats.Disagreement] = field(metadata=UNLISTED)


@dataclass(frozen=True, kw_only=True, repr=False)
class Ranking(Result):
    """Several judges side by side, and the cheapest that is shown to be nearly the best."""

    n: int
    judges: Sequence[Standing]
    # Each candidate against the baseline, corrected for their number.
    comparisons: Sequence[JudgeComparison]
    margin: float
    # The label of the judge with the highest kappa here.
    best: str | None
    # The label of the cheapest judge that is shown to be within the margin, and why or why none.
    cheapest: str | None
    cheapest_reason: str
    basis: str
    left_out: Sequence[Skipped]
    missing_verdicts: Sequence[MissingVerdicts]
    # The judges that could not be run. If the baseline is one, the next judge took its place.
    failed: Sequence[FailedJudge] = ()
    # How many calls were saved by reusing verdicts from the last hour.
    reused: int = 0
    # Two prompts on one model are compared for their quality alone, unless costs are given.
    weighs_cost: bool = field(default=True, metadata=UNLISTED)
    # The steps on each judge, by its label.
    judge_steps: Mapping[str, NextSteps] = field(default_factory=dict, metadata=UNLISTED)
    run_id: str | None = None
    url: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class RankedPair(JudgeComparison, Ranking):
    """Two judges. The keys of their one comparison are at the top level too."""
