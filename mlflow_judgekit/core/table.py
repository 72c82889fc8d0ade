"""The one table of verdicts: by judge, criterion, case and repeat."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mlflow_judgekit.core.case import Case, groups_of, majority
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.missing import MissingVerdicts, missing_by_cause
from mlflow_judgekit.core.scale import PASS_FAIL, Scale, Value
from mlflow_judgekit.core.verdict import Reported, Usage, Verdict

# 60 is a multiple of 1 to 6, so that many verdicts are used equally often. More are nearly so.
_MOST_FILLED_RUNS = 60


@dataclass(frozen=True)
class Column:
    """What one judge said, on one criterion."""

    judge: JudgeInfo
    # By case id, one verdict for each repeat. A case that the judge was not asked about is absent.
    verdicts: Mapping[str, Sequence[Verdict]]
    # Set in a rubric, where each column scores something else.
    criterion: str | None = None
    # The ids of the cases that the judge learned from.
    seen: frozenset[str] = frozenset()
    # The ids of the cases of earlier evaluations, after which someone edited the prompt by hand.
    edited_after: frozenset[str] = frozenset()
    # How many of its guidelines have no record of what they were written from.
    unexplained_guidelines: int = 0
    # Set where the judge's answers mean something else than they would on the table's scale.
    own_scale: Scale | None = None
    # Its threshold was chosen on some of these cases, whose verdicts use one chosen without them.
    holds_out_threshold: bool = False


@dataclass(frozen=True)
class VerdictTable:
    """Cases in rows, and judges in columns. Methods read the first column unless given another."""

    cases: Sequence[Case]
    columns: Sequence[Column]
    scale: Scale = PASS_FAIL

    @property
    def judge(self) -> JudgeInfo:
        return self.columns[0].judge

    @cached_property
    def human(self) -> list[Value | None]:
        """People's majority label on each case."""
        return [case.vote(self.scale) for case in self.cases]

    @cached_property
    def groups(self) -> list[str]:
        """Each case's group. A group is resampled, and held out, as one unit."""
        return groups_of(self.cases)

    def verdicts(self, case: Case, column: int = 0) -> Sequence[Verdict]:
        own = self.columns[column]
        found = own.verdicts.get(case.id, ())
        return [verdict.read_on(own.own_scale) for verdict in found] if own.own_scale else found

    def values(self, case: Case, column: int = 0) -> list[Value | None]:
        """Return each repeat's verdict on the scale. None is no verdict."""
        return [self.scale.read(verdict.value) for verdict in self.verdicts(case, column)]

    def usual(self, case: Case, column: int = 0) -> Value | None:
        """Return the majority of the repeats, or None for a tie or no verdict."""
        return majority(self.values(case, column))

    def runs(self, column: int = 0) -> list[list[Value | None]]:
        """Lay a column out as the statistics take it: one list of verdicts for each repeat.

        A case with fewer repeats than the others has its verdicts used in turn, over enough runs
        that each is used equally often. That adds no evidence, since cases are resampled and calls
        are not.
        """
        rows = [self.values(case, column) or [None] for case in self.cases]
        most = max(map(len, rows), default=0)
        filled = math.lcm(most, *{len(row) for row in rows if len(set(row)) > 1})
        runs = range(max(most, min(filled, _MOST_FILLED_RUNS)))
        return [[row[run % len(row)] for row in rows] for run in runs]

    def usage(self) -> Usage:
        columns = range(len(self.columns))
        return Usage.of(v for c in columns for case in self.cases for v in self.verdicts(case, c))

    def reported(self, column: int = 0) -> Reported:
        return Reported.of(v for case in self.cases for v in self.verdicts(case, column))

    def where(self, keep: Callable[[Case], Any]) -> "VerdictTable":
        return replace(self, cases=list(filter(keep, self.cases)))

    def only(self, *columns: int) -> "VerdictTable":
        return replace(self, columns=[self.columns[column] for column in columns])

    def column_on(self, cases: Sequence[Case], column: int = 0) -> Column:
        """Return a column's verdicts under the ids of `cases`, where this table holds them."""
        twins, own = twins_of(cases, self.cases), self.columns[column]
        return replace(
            own,
            verdicts={key: self.verdicts(twin, column) for key, twin in twins.items()},
            seen=frozenset(key for key in twins if twins[key].id in own.seen),
            edited_after=frozenset(key for key in twins if twins[key].id in own.edited_after),
        )


def missing_in(
    *tables: VerdictTable, read: Callable[[object], object] | None = None
) -> list[MissingVerdicts]:
    """Say why verdicts are missing. `read` stands in for the first table's scale."""
    asked = (
        (column.judge.label, case, verdict)
        for table in tables
        for column in table.columns
        for case in table.cases
        for verdict in column.verdicts.get(case.id, ())
    )
    return missing_by_cause(asked, read or tables[0].scale.read)


def twins_of(ours: Sequence[Case], theirs: Iterable[Case]) -> dict[str, Case]:
    """Map our ids to the cases among `theirs` that show a judge the same content.

    Ids alone will not do, since two files may both have a case 1. Each of theirs is used once.
    """
    waiting = {(case.id, case.content): case for case in theirs}
    twins = {c.id: waiting.pop((c.id, c.content)) for c in ours if (c.id, c.content) in waiting}
    copies: dict[str, list[Case]] = {}
    for case in reversed(waiting.values()):
        copies.setdefault(case.content, []).append(case)
    for case in ours:
        alike = [] if case.id in twins else copies.get(case.content, [])
        for place in reversed(range(len(alike))):
            # A row of a file has no steps, so it stands for any trace with its text.
            if case.steps == alike[place].steps or None in (case.trace_id, alike[place].trace_id):
                twins[case.id] = alike.pop(place)
                break
    return twins
