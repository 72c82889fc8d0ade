"""Which of a judge's stored evaluations says how good it is today.

An evaluation of all the labels is preferred to a newer one of a part, such as one tag, unless the
judge did poorly on that part. Evaluating a part does not clear a drift that `watch` found.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mlflow.entities import Run

from mlflow_judgekit.core.errors import JudgekitError
from mlflow_judgekit.study.evaluation import Evaluation, load_evaluation
from mlflow_judgekit.study.outdated import watch_that_outdates
from mlflow_judgekit.study.parts import (
    can_replace,
    is_cut_from,
    is_known_part,
    is_of_all_stored_labels,
)
from mlflow_judgekit.study.trust import is_poor
from mlflow_judgekit.study.watches import PastWatch, reported_in, watch_runs
from mlflow_judgekit.tracking.runs import get_run, tag

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Latest:
    run: Run
    evaluation: Evaluation
    # The watch that found drift since.
    outdated_by: PastWatch | None
    # The provider has reported another model since.
    is_of_earlier_model: bool = False
    # A newer evaluation that was passed over, since it covered only some of the labels.
    newer_part: "Latest | None" = None

    @property
    def is_part(self) -> bool:
        return is_known_part(self.evaluation)

    @property
    def is_poor(self) -> bool:
        figures = self.evaluation.evidence.figures
        return figures is not None and is_poor(figures)

    @property
    def is_current(self) -> bool:
        """Say whether it has figures that can speak for the judge."""
        has_figures = self.evaluation.evidence.figures is not None
        return has_figures and not (self.outdated_by or self.is_of_earlier_model)


def latest_evaluation(runs: Sequence[Run]) -> Latest | None:
    """Choose among one judge's evaluations, which come newest first. None if none can be read.

    Until a drift is accepted, the result is the evaluation that the watch compared with.
    """
    stored = list(_worth_reading(runs))
    standing = [each for each in stored if not each.outdated_by]
    outdated = next((each for each in stored if each.outdated_by), None)
    if outdated and (reference := _unmoved_reference(outdated)):
        standing = [each for each in standing if can_replace(each.evaluation, reference.evaluation)]
        outdated = reference
    if current := [each for each in standing if each.is_current]:
        return _preferring_the_whole(current)
    return standing[0] if standing else outdated


def _preferring_the_whole(current: Sequence[Latest]) -> Latest:
    for place, each in enumerate(current):
        is_cut = (is_cut_from(each.evaluation, old.evaluation) for old in current[place + 1 :])
        if each.is_poor or not (each.is_part or any(is_cut)):
            return replace(each, newer_part=current[0]) if place else each
    return current[0]


def _unmoved_reference(outdated: Latest) -> Latest | None:
    """Return the evaluation that the drift was found against, unless watches have left it since."""
    watch = outdated.outdated_by
    assert watch is not None
    watches = watch_runs(outdated.evaluation.judge.name)
    newest = next((run for run in watches if tag(run, "digest") == watch.digest), None)
    if newest is None or PastWatch.of(newest).reference == watch.reference:
        with suppress(JudgekitError):
            return Latest(get_run(watch.reference), load_evaluation(watch.reference), watch)
    return None


def _worth_reading(runs: Sequence[Run]) -> Iterator[Latest]:
    """Load evaluations for as long as an earlier one could be the better choice."""
    most_labels = 0.0
    for run in runs:
        size = run.data.metrics.get("n", 0)
        # Only a larger one can show that the evaluation found so far is a part.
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
        # Earlier runs are outdated too, unless this one only read old verdicts from traces.
        if found.outdated_by and not evaluation.usage.recorded:
            return
        if found.is_current and is_of_all_stored_labels(evaluation):
            return
        if found.is_current and not found.is_part:
            most_labels = size
