"""What a verb would ask for, and what that would cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mlflow_judgekit.core.record import Record
from mlflow_judgekit.report.result import Result

# "measured": the replies' length is that of an earlier evaluation. "assumed": there is none.
# "free": a local model. "unknown": the scorer's requests cannot be seen, as with code or an agent.
TokenBasis = Literal["measured", "assumed", "free", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Price(Record):
    """Tokens and US dollars are estimates for `calls`, and None where they are unknown."""

    # The calls that are made if none fails.
    calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    # With the calls that a verb adds only if the first answers leave its question open.
    calls_high: int
    cost_high: float | None
    # The calls that verdicts from the last hour would save. `calls` leaves them out.
    reused: int


@dataclass(frozen=True, kw_only=True)
class JudgePrice(Price):
    name: str
    version: int | None
    model: str | None
    basis: TokenBasis


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Price, Result):
    """The result of a dry run. No model was called, and nothing was stored."""

    # The most cases that one judge is asked about, and the most runs on them.
    n: int
    repeats: int
    judges: int
    prices: Sequence[JudgePrice]
