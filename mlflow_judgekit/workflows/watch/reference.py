"""Which evaluation a judge is compared with.

The first watch takes the latest one, and later watches keep it, so that slow drift adds up. It
moves only when the user names another, or runs `evaluate` after a watch has reported a change.
People often evaluate one tag to investigate a change, so a partial evaluation does not move it.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from mlflow.entities import Run
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.errors import InputError, JudgekitError
from mlflow_judgekit.core.step import step
from mlflow_judgekit.judges.derived import require_one_score
from mlflow_judgekit.judges.identity import has_digest
from mlflow_judgekit.judges.threshold import thresholded
from mlflow_judgekit.study.evaluation import Evaluation, load_evaluation
from mlflow_judgekit.study.evaluation.thresholds import with_earlier_folds
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.latest import latest_evaluation
from mlflow_judgekit.study.parts import can_replace
from mlflow_judgekit.study.steps import reference_to
from mlflow_judgekit.study.watches import PastWatch, is_by_evaluate, reused_by, watch_runs
from mlflow_judgekit.tracking.runs import find_runs, get_run, started_at, tag
from mlflow_judgekit.workflows.watch.result import Reference

Load = Callable[[str], Evaluation]


def open_reference(
    judge: StudiedJudge, given: Evaluation | str | None
) -> tuple[StudiedJudge, Evaluation, Reference]:
    """Return the judge with the threshold that it was evaluated with, if any, and its reference."""
    require_one_score(judge.scorer)
    load = cache(load_evaluation)
    run_id = given.run_id if isinstance(given, Evaluation) else given
    named = None if run_id is None else get_run(run_id)
    runs = [run for run in find_runs("evaluation", judge=judge.info.name) if _asked_the_judge(run)]
    if not _runs_of(judge.scorer, [named] if named else runs) and (latest := named or _first(runs)):
        judge = _with_threshold_of(load(latest.info.run_id), judge)
    own = _runs_of(judge.scorer, runs)
    if named:
        _require_fit(named, judge)
    elif not own:
        raise InputError(
            "{judge} has not been evaluated in this experiment, so there is nothing to compare it "
            "with. Each version needs its own evaluation, with model calls. Run {evaluate}, and "
            "watch it from then on.",
            judge=judge.info.label,
            evaluate=step("evaluate", reference_to(judge).argument or judge.info.name),
        )
    watches = _runs_of(judge.scorer, watch_runs(judge.info.name))
    run = named or _standing_reference(own, watches, load)
    evaluation = load(run.info.run_id)
    newer = _first(_by_evaluate(own, after=run))
    is_newer_part = newer is not None and not _covers(newer, run, load)
    reference = Reference(
        run_id=run.info.run_id,
        url=evaluation.url,
        date=started_at(run),
        repeats=evaluation.repeats,
        reported=evaluation.table.reported(),
        newer_run_id=newer.info.run_id if newer else None,
        is_newer_part=is_newer_part,
    )
    return with_earlier_folds(judge), evaluation, reference


def _standing_reference(evaluations: Sequence[Run], watches: Sequence[Run], load: Load) -> Run:
    """Both lists are newest first."""
    if watches:
        past = [PastWatch.of(run) for run in watches]
        standing = past[0].reference
        has_reported_change = any(
            each.reference == standing and (each.drifted or each.judge_status == "improved")
            for each in past
        )
        accepting = _by_evaluate(evaluations, after=watches[0]) if has_reported_change else []
        if kept := next((run for run in evaluations if run.info.run_id == standing), None):
            return next((run for run in accepting if _covers(run, kept, load)), kept)
    measured_anew = [run for run in evaluations if not reused_by(run)]
    candidates = _by_evaluate(evaluations) or measured_anew or evaluations
    latest = latest_evaluation(candidates)
    return latest.run if latest else candidates[0]


def _covers(newer: Run, reference: Run, load: Load) -> bool:
    # A run whose files are lost must not stop the user from accepting a change.
    with suppress(JudgekitError):
        return can_replace(load(newer.info.run_id), load(reference.info.run_id))
    return True


def _by_evaluate(runs: Sequence[Run], after: Run | None = None) -> list[Run]:
    since = after.info.start_time if after else 0
    return [run for run in runs if is_by_evaluate(run) and run.info.start_time > since]


def _runs_of(scorer: Scorer, runs: Sequence[Run]) -> list[Run]:
    digests = {str(tag(run, "digest")) for run in runs}
    ours = {digest for digest in digests if has_digest(scorer, digest)}
    return [run for run in runs if tag(run, "digest") in ours]


def _asked_the_judge(run: Run) -> bool:
    """Recorded verdicts were given over a stretch of time, and people may have seen them."""
    return "recorded" not in run.data.params


def _with_threshold_of(evaluation: Evaluation, judge: StudiedJudge) -> StudiedJudge:
    if evaluation.threshold is None or "threshold" in judge.info.definition:
        return judge
    return StudiedJudge(thresholded(judge.scorer, evaluation.threshold))


def _require_fit(run: Run, judge: StudiedJudge) -> None:
    is_evaluation = tag(run, "kind") == "evaluation" and _asked_the_judge(run)
    if not (is_evaluation and _runs_of(judge.scorer, [run])):
        raise InputError(
            "The run {run_id} is no evaluation that called {judge}. {history} lists the "
            "evaluations.",
            history=step("history", judge.info.name),
            run_id=run.info.run_id,
            judge=judge.info.label,
        )


def _first(runs: Sequence[Run]) -> Run | None:
    return runs[0] if runs else None
