"""What a result left out, why, and what to do about it."""

from collections import Counter
from dataclasses import dataclass

from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.record import Record

# A cause and its remedy.
Skip = tuple[str, str]


@dataclass(frozen=True)
class Skipped(Record):
    cause: str
    count: int
    remedy: str

    def __str__(self) -> str:
        return str(Message("{cause}: {count:,}. {remedy}", **vars(self)))


def tally(skips: Counter[Skip]) -> tuple[Skipped, ...]:
    return tuple(Skipped(cause, n, remedy) for (cause, remedy), n in (+skips).items())
