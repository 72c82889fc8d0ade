"""Which of a judge's stored evaluations says how good it is today."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from mlflow.entities import Run

from mlflow_judgekit.core.errors import JudgekitError
from mlflow_judgekit.labels.resolve import FILTERS
from mlflow_judgekit.study.evaluation import Evaluation, load_evaluation
from mlflow_judgekit.study.outdated import watch_that_outdates
from mlflow_judgekit.study.watches import PastWatch, reported_in

# A table that keeps more than this share of its rows was tidied, and not cut down to a part.
_LARGEST_PART = 0.8

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Latest:
    run: Run
    evaluation: Evaluation
    # The watch that found drift since.
    outdated_by: PastWatch | None
    # A filter or a slice is known to have left some of the labels out.
    is_part: bool
    # A newer evaluation that was passed over, since it covered only some of the labels.
    newer_part: "Latest | None" = None

    @property
    def is_current(self) -> bool:
        """Say whether it has figures that can speak for the judge."""
        return self.evaluation.evidence.figures is not None and not self.outdated_by


def latest_evaluation(runs: Iterable[Run]) -> Latest | None:
    """Choose among one judge's evaluations, which come newest first. None if none can be read.

    It is the newest with current figures on all the labels, or else on a part of them. Where none
    has current figures, it is one that a watch outdated, or else the newest.
    """
    stored = list(_worth_reading(runs))
    current = [each for each in stored if each.is_current]
    if not current:
        return next(iter([each for each in stored if each.outdated_by] or stored), None)
    for place, each in enumerate(current):
        if not (each.is_part or any(_is_subset(each, old) for old in current[place + 1 :])):
            return replace(each, newer_part=current[0]) if place else each
    return current[0]


def _worth_reading(runs: Iterable[Run]) -> Iterator[Latest]:
    """Load evaluations for as long as an earlier one could be the better choice."""
    newest: Run | None = None
    most_labels = 0.0
    for run in runs:
        newest, size = newest or run, run.data.metrics.get("n", 0)
        if reported_in(newest).has_new_model(reported_in(run)):
            return
        if most_labels and size <= most_labels:
            continue
        try:
            found = _load(run)
        except JudgekitError as error:
            if run is newest:
                _logger.warning(error)
            # What it said is unknown, so no earlier evaluation may speak in its place.
            return
        yield found
        if found.is_current and not found.is_part:
            if _is_of_all_stored_labels(found.evaluation):
                return
            most_labels = size


def _load(run: Run) -> Latest:
    evaluation = load_evaluation(run.info.run_id)
    steps = evaluation.steps
    is_part = steps.is_part or any(key in FILTERS for key in steps.selecting)
    return Latest(run, evaluation, watch_that_outdates(evaluation), is_part)


def _is_of_all_stored_labels(evaluation: Evaluation) -> bool:
    steps = evaluation.context.steps
    return steps is not None and steps.are_stored and not steps.may_be_subset


def _is_subset(one: Latest, other: Latest) -> bool:
    """This finds the parts that no filter of ours made, such as some rows of a table."""
    own, others = (
        set(zip((case.content for case in table.cases), table.human, strict=True))
        for table in (one.evaluation.evidence.table, other.evaluation.evidence.table)
    )
    return own < others and len(own) <= _LARGEST_PART * len(others)
