"""Whether a later `watch` has shown that stored figures no longer speak for their judge."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from mlflow.entities import Run

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.watches import RUN_KIND, PastWatch
from mlflow_judgekit.tracking.runs import find_runs, get_run, tag
from mlflow_judgekit.tracking.store import experiments_to_search


def watch_that_outdates(
    evaluation: Evaluation, *, if_improved: bool = False, if_traffic_drifted: bool = True
) -> PastWatch | None:
    """Return the latest watch that found drift since the evaluation's verdicts were given."""
    run = None
    # An evaluation in memory may come from another store, whose watches cannot be seen.
    with suppress(InputError):
        run = get_run(evaluation.run_id) if evaluation.run_id else None
    if run is None:
        return None
    logged_ms = given_ms = run.info.start_time
    if evaluation.usage.recorded:
        # A recorded verdict may be as old as its trace.
        given_ms = min(case.timestamp_ms or logged_ms for case in evaluation.table.cases)
    digests = {evaluation.judge.digest, tag(run, "asked") or ""}
    for watch, status, is_of_traffic in _standing_findings(digests):
        if is_of_traffic:
            is_outdated = if_traffic_drifted and watch.started_ms > logged_ms
        else:
            is_outdated = (if_improved or status == "drifted") and watch.started_ms > given_ms
        if is_outdated:
            return watch
    return None


def drift_since(judge: JudgeInfo, run: Run) -> PastWatch | None:
    """Return the latest watch that found drift since a run, such as the judge's alignment."""
    later = (
        watch
        for watch, status, _ in _standing_findings({judge.digest})
        if status == "drifted" and watch.started_ms > run.info.start_time
    )
    return next(later, None)


def outdated_reason(judge: JudgeInfo, watch: PastWatch) -> Message:
    return Message(
        "The watch of {date} found a change since {judge} was measured, so those figures no "
        "longer hold.",
        date=watch.date[:10],
        judge=judge.label,
    )


def how_to_update(evaluation: Evaluation, watch: PastWatch) -> Message:
    if evaluation.usage.recorded:
        return Message(
            "Evaluate {name} again, with model calls or on traces since {time}.",
            name=evaluation.judge.label,
            time=watch.date,
        )
    return Message("Evaluate {name} again.", name=evaluation.judge.label)


def require_current(evaluation: Evaluation, *, if_traffic_drifted: bool = True) -> None:
    """Refuse an evaluation whose verdicts are not those that its judge would give today."""
    watch = watch_that_outdates(evaluation, if_improved=True, if_traffic_drifted=if_traffic_drifted)
    if watch:
        reason = outdated_reason(evaluation.judge, watch)
        raise InputError(joined(reason, how_to_update(evaluation, watch)))


def _standing_findings(digests: Collection[str]) -> Iterator[tuple[PastWatch, str, bool]]:
    """Yield each change that no later watch withdrew, and whether it is the traffic's.

    Of the watches against one reference, only the last to make a check speaks for it. So a false
    alarm, or a model that was rolled back, outdates nothing for good.
    """
    answered: set[tuple[str, bool]] = set()
    for run in find_runs(RUN_KIND, experiment_ids=experiments_to_search()):
        if not any(tag(run, key) in digests for key in ("digest", "asked")):
            continue
        watch = PastWatch.of(run)
        for status, is_of_traffic in ((watch.judge_status, False), (watch.traffic_status, True)):
            check = watch.reference, is_of_traffic
            if status != "not_checked" and check not in answered:
                answered.add(check)
                if status in ("drifted", "improved"):
                    yield watch, status, is_of_traffic
