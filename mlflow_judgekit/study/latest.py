"""Which of a judge's stored evaluations says how good it is today."""

import logging
from collections.abc import Iterator, Sequence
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
    # The provider has reported another model since.
    is_of_earlier_model: bool
    # A newer evaluation that was passed over, since it covered only some of the labels.
    newer_part: "Latest | None" = None

    @property
    def is_part(self) -> bool:
        return _is_known_part(self.evaluation)

    @property
    def is_current(self) -> bool:
        """Say whether it has figures that can speak for the judge."""
        has_figures = self.evaluation.evidence.figures is not None
        return has_figures and not (self.outdated_by or self.is_of_earlier_model)


def latest_evaluation(runs: Sequence[Run]) -> Latest | None:
    """Choose among one judge's evaluations, which come newest first. None if none can be read.

    It is the newest with current figures on all the labels, or else on a part of them. After
    drift, it is the outdated one until another takes its place. Failing all that, it is the newest.
    """
    stored = list(_worth_reading(runs))
    current = [each for each in stored if each.is_current]
    if outdated := next((each for each in stored if each.outdated_by), None):
        current = [each for each in current if can_replace(each.evaluation, outdated.evaluation)]
    if not current:
        return outdated or next(iter(stored), None)
    for place, each in enumerate(current):
        earlier = (old.evaluation for old in current[place + 1 :])
        if not each.is_part and all(can_replace(each.evaluation, old) for old in earlier):
            return replace(each, newer_part=current[0]) if place else each
    return current[0]


def can_replace(newer: Evaluation, earlier: Evaluation) -> bool:
    """Say whether an evaluation covers as much as an earlier one, and not only a part of that."""
    if _is_of_all_stored_labels(newer):
        return True
    if filters := _filters(newer):
        # Recent traffic is no narrower than earlier traffic, so `since` makes no difference.
        is_as_wide = all(
            _filters(earlier).get(key) == filters[key] for key in {*filters} - {"since"}
        )
    else:
        is_as_wide = _is_known_part(earlier) or not _is_known_part(newer)
    return is_as_wide and not _is_subset(newer, earlier)


def _worth_reading(runs: Sequence[Run]) -> Iterator[Latest]:
    """Load evaluations for as long as an earlier one could be the better choice."""
    most_labels = 0.0
    for run in runs:
        size = run.data.metrics.get("n", 0)
        if most_labels and size <= most_labels:
            continue
        try:
            evaluation = load_evaluation(run.info.run_id)
        except JudgekitError as error:
            if run is runs[0]:
                _logger.warning(error)
            # What it said is unknown, so no earlier evaluation may speak in its place.
            return
        has_changed = reported_in(runs[0]).has_new_model(reported_in(run))
        found = Latest(run, evaluation, watch_that_outdates(evaluation), has_changed)
        yield found
        if found.outdated_by or (found.is_current and _is_of_all_stored_labels(evaluation)):
            return
        if found.is_current and not found.is_part:
            most_labels = size


def _filters(evaluation: Evaluation) -> dict[str, object]:
    return {key: value for key, value in evaluation.steps.selecting.items() if key in FILTERS}


def _is_known_part(evaluation: Evaluation) -> bool:
    """Say whether a filter or a slice is known to have left some of the labels out."""
    return evaluation.steps.is_part or bool(_filters(evaluation))


def _is_of_all_stored_labels(evaluation: Evaluation) -> bool:
    steps = evaluation.context.steps
    is_by_name = steps is not None and steps.are_stored and not steps.may_be_subset
    return is_by_name and not _is_known_part(evaluation)


def _is_subset(one: Evaluation, other: Evaluation) -> bool:
    """This finds the parts that no filter of ours made, such as some rows of a table."""
    own, others = (
        set(zip((case.content for case in table.cases), table.human, strict=True))
        for table in (one.table, other.table)
    )
    return own < others and len(own) <= _LARGEST_PART * len(others)
