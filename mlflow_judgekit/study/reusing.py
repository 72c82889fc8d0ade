"""Keep a verb from reusing verdicts that a model gave before it changed."""

import functools
import logging
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from mlflow_judgekit.calling.recent import RecentVerdicts
from mlflow_judgekit.calling.sharing import ModelChanged
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.study.watches import RUN_KIND
from mlflow_judgekit.tracking.runs import find_runs, tag
from mlflow_judgekit.tracking.store import experiments_to_search

Verb = TypeVar("Verb", bound=Callable[..., Any])

_logger = logging.getLogger(__name__)


def forget_before_watched_changes(judges: Iterable[JudgeInfo]) -> None:
    """Erase the recent verdicts from before a watch saw their model change."""
    recent = RecentVerdicts("")
    held = [judge for judge in judges if judge.model and recent.holds_any(judge.model)]
    for model, seen_at in _watched_changes(held).items():
        recent.forget(model, before=seen_at)


def last_watched_change(judges: Iterable[JudgeInfo]) -> float:
    """Return when a watch last saw one of the judges' models change, or 0 if none did."""
    return max(_watched_changes(judges).values(), default=0.0)


def _watched_changes(judges: Iterable[JudgeInfo]) -> dict[str, float]:
    """Map each model to when a watch of any judge on it, from any machine, last saw a change."""
    if not (models := {judge.model for judge in judges if judge.model}):
        return {}
    changes: dict[str, float] = {}
    for run in find_runs(RUN_KIND, experiment_ids=experiments_to_search()):
        has_changed = tag(run, "judge_status") != "unchanged" or tag(run, "model_changed") == "True"
        if has_changed and (model := run.data.params.get("model")) in models:
            # The runs are newest first.
            changes.setdefault(model, run.info.start_time / 1000)
    return changes


def afresh_if_the_model_changes(verb: Verb) -> Verb:
    """Start a verb again with `fresh=True` if its own calls show that it reused another model's.

    The journal has what the first attempt paid for, and both attempts share `max_calls`.
    """

    @functools.wraps(verb)
    def run(*args: Any, **options: Any) -> Any:
        try:
            return verb(*args, **options)
        except ModelChanged as change:
            _logger.warning(change.message)
            if options.get("max_calls") is not None:
                options["max_calls"] -= change.calls
        return verb(*args, **options | {"fresh": True})

    return cast(Verb, run)
