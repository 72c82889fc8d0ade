"""How often to run the judges for a decision: twice, and again while that could change it.

Stopping at the first look that gives a decision would make false ones more likely. So we stop only
when the decision is the one that all the runs would give, however the open verdicts fall.
"""

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Scale, Value
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.study.job import Job

FIRST_RUNS = 2
MOST_RUNS = 5

T = TypeVar("T")
# By each judge's place. A judge that could not be run is absent.
Columns = Mapping[int, Column]

_logger = logging.getLogger(__name__)


def ask_until_settled(
    job: Job,
    batches: Sequence[Batch],
    is_open: Callable[[Columns], bool],
    *,
    ask: Callable[[Sequence[Batch]], Columns] | None = None,
    afterwards: Sequence[Batch] = (),
) -> Columns:
    """Ask for the first runs, and then for one more at a time while the decision `is_open`.

    `ask` stands in for the job's own. The budget keeps room for the batches that come `afterwards`.
    """
    ask = ask or (lambda wanted: dict(enumerate(job.ask(*wanted))))
    first = [replace(batch, repeats=FIRST_RUNS) for batch in batches]
    job.end_dry_run(first, [*(replace(b, repeats=MOST_RUNS) for b in batches), *afterwards])
    columns = ask(first)
    for run in range(FIRST_RUNS, MOST_RUNS):
        if not is_open(columns):
            break
        more = [replace(batch, repeats=1, first_run=run) for batch in batches]
        if not job.can_afford([*(more[place] for place in columns), *afterwards]):
            _logger.warning(
                Message(
                    "More runs could change the decision, but max_calls allows only {runs}.",
                    runs=run,
                )
            )
            break
        columns = {place: _extended(columns[place], new) for place, new in ask(more).items()}
    return columns


def could_change(
    tables: Mapping[int, VerdictTable],
    prepare: Callable[[int, VerdictTable], T],
    outcome: Callable[[Mapping[int, T]], Hashable],
) -> bool:
    """Say whether the remaining runs could change the outcome, given each judge's runs so far.

    Each judge in turn does its best while the others do their worst, and the reverse. `prepare`
    turns a judge's table into what `outcome` takes.
    """
    if not any(_wavering(table) for table in tables.values()):
        return False
    now = outcome({place: prepare(place, table) for place, table in tables.items()})
    best = {place: prepare(place, _completed(table, min)) for place, table in tables.items()}
    worst = {place: prepare(place, _completed(table, max)) for place, table in tables.items()}
    # With two judges, the second one's turn would repeat the first one's.
    turns = list(tables)[:1] if len(tables) == 2 else list(tables)
    return any(
        outcome({**others, place: own[place]}) != now
        for place in turns
        for own, others in ((best, worst), (worst, best))
    )


def _wavering(table: VerdictTable) -> bool:
    return any(len(set(table.values(case))) > 1 for case in table.cases)


def _completed(table: VerdictTable, pick: Callable[..., Verdict]) -> VerdictTable:
    """Fill each case's remaining runs with one of its verdicts, picked by the size of its error."""
    (column,), verdicts = table.columns, {}
    for case, human in zip(table.cases, table.human, strict=True):
        if row := table.verdicts(case):
            picked = pick(row, key=partial(_error, human=human, scale=table.scale))
            verdicts[case.id] = [*row, *[picked] * (MOST_RUNS - len(row))]
    return replace(table, columns=[replace(column, verdicts=verdicts)])


def _error(verdict: Verdict, human: Value | None, scale: Scale) -> float:
    """A missing verdict is the worst, since it can cost a judge the decision by itself."""
    value = scale.read(verdict.value)
    if value is None:
        return float("inf")
    if scale.positions is None:
        return value != human
    position = dict(zip(scale.classes, map(float, scale.positions), strict=True))
    return abs(position[value] - position[human]) if human is not None else 0.0


def _extended(earlier: Column, later: Column) -> Column:
    rows = {key: [*row, *later.verdicts[key]] for key, row in earlier.verdicts.items()}
    return replace(earlier, verdicts=rows)
