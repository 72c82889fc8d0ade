"""What the judge says under each set of guidelines. Many cases' next calls are sent together."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from mlflow_judgekit.calling.recent import Purpose
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.scale import Scale, Value
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.core.verdict import Verdict

Guidelines = frozenset[str]
NO_GUIDELINES: Guidelines = frozenset()

Found = TypeVar("Found")
# Steps about one case. Each `yield` asks for one more verdict on it, under those guidelines.
Inquiry = Generator[Guidelines, None, Found]

# A case whose verdicts stay split is asked at most this many times more than a steady one.
_EXTRA_CALLS = 3


@dataclass(frozen=True)
class Question:
    # In the order in which the prompt lists them.
    guidelines: tuple[str, ...]
    cases: Sequence[Case]
    repeats: int
    # The same question under another phase gets fresh verdicts.
    phase: str
    purpose: Purpose = Purpose.CHOOSE


def phase_after(verdicts: int) -> str:
    """Name the phase in which a case gets its next verdict under the same guidelines."""
    return f"choose from {verdicts}"


class Judging(Protocol):
    """All that the search needs of the judge. A simulation can stand in for it."""

    @property
    def calls(self) -> int: ...

    def ask(self, questions: Sequence[Question]) -> Sequence[Column]: ...


class Trials:
    def __init__(self, judging: Judging, cases: Sequence[Case], scale: Scale) -> None:
        self.cases, self.scale = cases, scale
        self.human = {case.id: case.vote(scale) for case in cases}
        self._judging = judging
        self._order: dict[str, None] = {}
        self._columns: dict[Guidelines, Column] = {}
        self._tried: dict[str, set[Guidelines]] = defaultdict(set)

    def add(self, texts: Iterable[str]) -> None:
        """Make guidelines known. Every prompt lists them in the order in which they were added."""
        self._order |= dict.fromkeys(texts)

    def ordered(self, guidelines: Guidelines) -> tuple[str, ...]:
        return tuple(text for text in self._order if text in guidelines)

    def table(self, guidelines: Guidelines) -> VerdictTable:
        """Return the verdicts so far under guidelines that have been tried."""
        return VerdictTable(self.cases, [self._columns[guidelines]], self.scale)

    def tally(self, case: Case, guidelines: Guidelines) -> Counter[Value | None]:
        is_tried = guidelines in self._tried[case.id]
        return Counter(self.table(guidelines).values(case) if is_tried else ())

    def verdict(self, case: Case, guidelines: Guidelines, value: Value | None) -> Verdict:
        """Return a verdict that gave `value`, for its rationale."""
        verdicts = self.table(guidelines).verdicts(case)
        return next((v for v in verdicts if self.scale.read(v.value) == value), Verdict(value))

    def times_seen_with_more(self, case: Case, guidelines: Guidelines, value: Value | None) -> int:
        """Count the calls that gave `value` under these guidelines and some others."""
        larger = (tried for tried in self._tried[case.id] if tried > guidelines)
        return sum(self.tally(case, tried)[value] for tried in larger)

    def has_wavered(self) -> bool:
        """Say whether the judge ever gave two verdicts for the same prompt and case."""
        return any(len(self.tally(c, g)) > 1 for c in self.cases for g in self._tried[c.id])

    def usual(self, case: Case, guidelines: Guidelines, lead: int) -> Inquiry[Value | None]:
        """Ask until one verdict has `lead` more votes than all others, and return the commonest."""
        while True:
            tally = self.tally(case, guidelines)
            for value, votes in tally.most_common(1):
                if 2 * votes - tally.total() >= lead or tally.total() >= lead + _EXTRA_CALLS:
                    return value
            yield guidelines

    def gives(
        self, case: Case, guidelines: Guidelines, value: Value | None, lead: int
    ) -> Inquiry[bool]:
        """Say whether `value` comes to have `lead` more votes than all other verdicts."""
        yield from self.usual(case, guidelines, lead)
        tally = self.tally(case, guidelines)
        return 2 * tally[value] - tally.total() >= lead

    def run(self, inquiries: Mapping[str, Inquiry[object]]) -> None:
        """Take the inquiries, by case id, to their ends. Each round is one batch of calls."""
        waiting = [case for case in self.cases if case.id in inquiries]
        while waiting:
            wanted: dict[tuple[Guidelines, int], list[Case]] = defaultdict(list)
            for case in waiting:
                if (guidelines := next(inquiries[case.id], None)) is not None:
                    wanted[guidelines, self.tally(case, guidelines).total()].append(case)
            waiting = [case for cases in wanted.values() for case in cases]
            questions = [
                Question(self.ordered(guidelines), cases, 1, phase_after(done))
                for (guidelines, done), cases in wanted.items()
            ]
            columns = self._judging.ask(questions) if questions else []
            for (guidelines, _), column in zip(wanted, columns, strict=True):
                self._record(guidelines, column)

    def _record(self, guidelines: Guidelines, column: Column) -> None:
        earlier = self._columns[guidelines].verdicts if guidelines in self._columns else {}
        grown = {key: [*earlier.get(key, ()), *new] for key, new in column.verdicts.items()}
        self._columns[guidelines] = replace(column, verdicts={**earlier, **grown})
        for key in grown:
            self._tried[key].add(guidelines)
