"""How much work a runner accepts."""

from collections import Counter
from collections.abc import Sequence

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import BudgetError, InputError, require_count
from mlflow_judgekit.core.message import Message, joined, plural

MAX_CONCURRENCY = 1000
MAX_REPEATS = 1000
MAX_VERDICTS = 1_000_000


class Budget:
    """Counts the calls that are paid for, and holds them to `max_calls`."""

    def __init__(self, max_calls: int | None, resume_advice: Message | None) -> None:
        self.calls = 0
        self._max_calls, self._resume_advice = max_calls, resume_advice

    def allows(self, calls: int) -> bool:
        return self._max_calls is None or self.calls + calls <= self._max_calls

    def require(self, calls: int) -> None:
        if self._max_calls is None or self.allows(calls):
            return
        if self.calls:
            problem = plural(
                "This needs {n:,} model call after the {made:,} already made, but max_calls is "
                "{max_calls:,}.",
                "This needs {n:,} model calls after the {made:,} already made, but max_calls is "
                "{max_calls:,}.",
                n=calls,
                made=self.calls,
                max_calls=self._max_calls,
            )
        else:
            problem = over_budget(calls, self._max_calls)
        remedy = Message("Raise max_calls, or use fewer repeats or traces.")
        raise BudgetError(joined(problem, remedy))

    def spend(self) -> None:
        if not self.allows(1):
            problem = Message(
                "All {calls:,} calls that max_calls allows were made, and retries need more.",
                calls=self.calls,
            )
            raise BudgetError(joined(problem, self._resume_advice))
        self.calls += 1

    def refund(self) -> None:
        self.calls -= 1


def check_limits(concurrency: int | None, max_calls: int | None) -> None:
    if concurrency is not None:
        _require_within("concurrency", concurrency, MAX_CONCURRENCY)
    if max_calls is not None and (max_calls != 0 or isinstance(max_calls, bool)):
        require_count("max_calls", max_calls)


def _require_within(name: str, value: int, limit: int) -> None:
    require_count(name, value)
    if value > limit:
        raise InputError(
            "{name} can be at most {limit:,}, not {value:,}.", name=name, limit=limit, value=value
        )


def check_sizes(batches: Sequence[tuple[Sequence[Case], int]]) -> None:
    """Refuse too many repeats or verdicts, and repeated ids. A batch is its cases and repeats."""
    for _, repeats in batches:
        _require_within("repeats", repeats, MAX_REPEATS)
    total = sum(len(cases) * repeats for cases, repeats in batches)
    if total > MAX_VERDICTS:
        raise InputError(
            "This asks for {total:,} verdicts, and one machine takes at most {max_verdicts:,} at "
            "a time. Use fewer repeats or traces, or score_spark.",
            total=total,
            max_verdicts=MAX_VERDICTS,
        )
    for cases, _ in batches:
        for name, count in Counter(case.id for case in cases).most_common(1):
            if count > 1:
                raise InputError(
                    "{count} cases have the id {name!r}. Give each its own.",
                    count=count,
                    name=name,
                )


def over_budget(calls: int, max_calls: int) -> Message:
    return plural(
        "This needs {n:,} model call, but max_calls is {max_calls:,}.",
        "This needs {n:,} model calls, but max_calls is {max_calls:,}.",
        n=calls,
        max_calls=max_calls,
    )
