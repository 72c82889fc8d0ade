"""The result of probing a judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.missing import MissingVerdicts
from mlflow_judgekit.core.record import UNLISTED
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.verdict import Usage
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.stats.flips import Flips
from mlflow_judgekit.study.listing import ListedCase


@dataclass(frozen=True, kw_only=True)
class Flip(ListedCase):
    # The outputs after the change, and the reply in them.
    changed: Any
    changed_reply: str
    # The verdicts on the answer as it was, and on the changed one.
    before: Sequence[Value]
    after: Value | None
    reason: str


@dataclass(frozen=True, kw_only=True)
class Finding(Flips):
    name: str
    title: str
    # "no_better", "same" or "fail".
    expect: str
    # How many traces were left out for missing verdicts.
    unanswered: int
    # Why there are no figures, if there are none.
    untested: str | None
    examples: Sequence[Flip]
    # For a swap: the share of preferences that go to the first place. Without bias it is a half.
    first_rate: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Probing(Result):
    """What each probe did to the verdicts on `n` cases."""

    judge: JudgeInfo
    n: int
    repeats: int
    # The names of the probes that flip more verdicts than noise explains.
    moved_by: Sequence[str]
    probes: Sequence[Finding]
    skipped: Sequence[Skipped]
    usage: Usage
    missing_verdicts: Sequence[MissingVerdicts]
    run_id: str
    url: str | None
    # How to probe more cases than these.
    probe_more: str = field(metadata=UNLISTED)
