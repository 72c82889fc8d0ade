"""Evaluate judges for a decision, with only the cases and the runs that it needs."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Any

from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import RANDOM
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.study.evaluation.result import Evaluation, summarise
from mlflow_judgekit.study.evaluation.run import (
    batches_for,
    context_of,
    evaluate_one,
    samples_for,
)
from mlflow_judgekit.study.evaluation.thresholds import (
    chooses_threshold,
    with_chosen_threshold,
    with_earlier_folds,
)
from mlflow_judgekit.study.evidence import evidence_in
from mlflow_judgekit.study.failures import JudgeFailures
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.study.label_history import LabelHistory
from mlflow_judgekit.study.repeats import Columns, ask_until_settled, could_change
from mlflow_judgekit.study.sample import Sample

# By each judge's place. A judge that could not be run is absent.
Evaluations = Mapping[int, Evaluation]


@dataclass(frozen=True)
class Decider:
    """What a verb makes of its sides' evaluations. It is shown drafts, which have no run id."""

    # The decision. More runs are added only while they could change it.
    outcome: Callable[[Evaluations], Hashable]
    # Given drafts with no verdicts: whether no call could matter.
    is_foregone: Callable[[Evaluations], bool]
    # The last judge is also graded by itself, on cases that are not fair to the others.
    grades_last_alone: bool = False


def evaluate_to_decide(
    judges: Mapping[int, StudiedJudge],
    stored: Evaluations,
    labels: Any,
    decider: Decider,
    *,
    reuse: bool,
    concurrency: int | None,
    max_calls: int | None,
    failures: JudgeFailures | None = None,
) -> list[Evaluation]:
    """Return an evaluation for each judge that did not fail, or drafts if no call could matter.

    `judges` and `stored` are all the sides, by their place.
    """
    places = list(judges)
    studied = list(map(with_earlier_folds, judges.values()))
    samples = samples_for(studied, labels)
    blanks = [sample.blank_table([judge]) for judge, sample in zip(studied, samples, strict=True)]

    @cache
    def history(index: int) -> LabelHistory:
        return LabelHistory.of(samples[index])

    def draft(index: int, table: VerdictTable) -> Evaluation:
        return summarise(table, context_of(None, studied[index], samples[index], history(index)))

    def all_sides(drafts: Evaluations) -> Evaluations:
        sides = {**stored, **{places[index]: each for index, each in drafts.items()}}
        return dict(sorted(sides.items()))

    def is_open(columns: Columns) -> bool:
        tables = {i: _graded(studied[i], samples[i], blanks[i], columns[i]) for i in columns}
        return could_change(tables, draft, lambda drafts: decider.outcome(all_sides(drafts)))

    with Job(
        f"evaluate {samples[0].labels.name}", studied, concurrency, max_calls, reuse=reuse
    ) as job:
        if any(map(_may_need_fewer_calls, blanks)):
            unasked = {index: draft(index, table) for index, table in enumerate(blanks)}
            if decider.is_foregone(all_sides(unasked)):
                job.end_dry_run([])
                return list(unasked.values())
            if not stored:
                samples = _without_needless(samples, blanks, decider.grades_last_alone)
                blanks = [replace(b, cases=s.cases) for b, s in zip(blanks, samples, strict=True)]
        batches = batches_for(studied, samples, 1)
        ask = partial(_ask_apart, job, failures) if failures else None
        columns = ask_until_settled(job, batches, is_open, ask=ask)
        return [
            evaluate_one(job, studied[i], samples[i], _as_run(batches[i], column), column)
            for i, column in columns.items()
        ]


def _may_need_fewer_calls(blank: VerdictTable) -> bool:
    """This quick test spares the usual labels the work of a draft."""
    has_picked = any(case.picked != RANDOM for case in blank.cases)
    return has_picked or bool(blank.columns[0].seen) or len(set(blank.human)) < 2


def _without_needless(
    samples: Sequence[Sample], blanks: Sequence[VerdictTable], grades_last_alone: bool
) -> list[Sample]:
    """Leave out the cases that the decision may not rest on, and say why."""
    together = replace(blanks[-1], columns=[table.columns[0] for table in blanks])
    tables = [together, blanks[-1]] if grades_last_alone else [together]
    needed = {case.id for table in tables for case in evidence_in(table).table.cases}
    needless = together.where(lambda case: case.id not in needed)
    left_out, dropped = evidence_in(needless).left_out, {case.id for case in needless.cases}
    return [
        replace(
            sample,
            cases=[case for case in sample.cases if case.id not in dropped],
            unjudged=[case for case in sample.cases if case.id in dropped],
            skipped=[*sample.skipped, *left_out],
        )
        for sample in samples
    ]


def _graded(
    judge: StudiedJudge, sample: Sample, blank: VerdictTable, answered: Column
) -> VerdictTable:
    if chooses_threshold(judge):
        _, answered = with_chosen_threshold(judge, sample, answered)
    scale = sample.scale_with(chain.from_iterable(answered.verdicts.values()))
    return VerdictTable(blank.cases, [replace(blank.columns[0], verdicts=answered.verdicts)], scale)


def _ask_apart(job: Job, failures: JudgeFailures, batches: Sequence[Batch]) -> Columns:
    """Ask one judge at a time, so that an error is that judge's own."""
    answers = failures.run_each(job, batches, [partial(job.ask, batch) for batch in batches])
    places = [place for place in range(len(batches)) if place not in failures.errors]
    return {place: column for place, (column,) in zip(places, answers, strict=True)}


def _as_run(batch: Batch, column: Column) -> Batch:
    return replace(batch, repeats=max(map(len, column.verdicts.values())))
