"""The judges that a review goes by, and the scale on which it asks people."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from mlflow_judgekit.core.case import RANDOM
from mlflow_judgekit.core.errors import InputError, JudgekitError
from mlflow_judgekit.core.step import Step, option, step
from mlflow_judgekit.judges.registry import is_registered, judge_versions, load_judge
from mlflow_judgekit.report.steps import Reference
from mlflow_judgekit.study.asking import latest_version
from mlflow_judgekit.study.evaluation import Evaluation, is_run_id, load_evaluation, open_side
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.pairs import PairSteps, aligned_pair
from mlflow_judgekit.study.panel import members_of
from mlflow_judgekit.study.recorded.source import Recordings
from mlflow_judgekit.study.steps import steps_on_traces, with_judge
from mlflow_judgekit.study.visible import Sight
from mlflow_judgekit.tracking.runs import find_runs
from mlflow_judgekit.tracking.store import store_errors
from mlflow_judgekit.workflows.review.picks import CONFLICTS, LOOK_AGAIN


@dataclass(frozen=True)
class Sides:
    """Judges to run, or evaluations to read, or neither."""

    judges: Sequence[StudiedJudge] = ()
    evaluations: Sequence[Evaluation] = ()
    # Set if the review draws among the disagreements of exactly two judges.
    pair: PairSteps | None = None


def without_version(name: str, pick: str, judges: Any, *, recorded: bool) -> tuple[str, Any]:
    """Return the labels' name and the judges. Every version of a judge has the same labels."""
    if "@" not in name or not is_registered(name.rpartition("@")[0]):
        return name, judges
    labels_name = load_judge(name).name
    if judges is None and pick == "disagree":
        return labels_name, [name, labels_name]
    goes_by_a_judge = recorded or pick not in (RANDOM, CONFLICTS)
    return labels_name, name if judges is None and goes_by_a_judge else judges


def open_sides(name: str, pick: str, judges: Any, recordings: Recordings | None = None) -> Sides:
    given = list(judges) if isinstance(judges, list | tuple) else [] if judges is None else [judges]
    if recordings:
        given = _with_recorded_verdicts(recordings, name, pick, given)
    elif pick == LOOK_AGAIN:
        return Sides(evaluations=[_evaluation_to_go_by(name, given)])
    elif pick in (RANDOM, CONFLICTS):
        if given:
            raise InputError(
                "Picking by {pick} runs no judge. Pick by flips or disagree.", pick=pick
            )
        return Sides()
    if aligned := aligned_pair(given):
        pair = PairSteps.of(aligned.judges, steps_on_traces(name), aligned.run_id)
        return Sides(aligned.judges, pair=pair if pick == "disagree" else None)
    given = given or ([name] if pick == "flips" else list(judge_versions(name)[-2:]))
    if pick == "disagree" and len(given) < 2:
        raise InputError(
            "Picking by disagree needs two judges, and {name!r} gives {count}. Name each with "
            "{judges}, or give an alignment's run id.",
            name=name,
            count=len(given),
            judges=option("judges"),
        )
    sides = list(map(open_side, given))
    studied = [side for side in sides if isinstance(side, StudiedJudge)]
    evaluations = [side for side in sides if isinstance(side, Evaluation)]
    if studied and evaluations:
        raise InputError("Give either judges to run or stored evaluations, not some of each.")
    # No label can decide for a judge whose guidelines have no record, so it gets a plain pick.
    if pick != "disagree" or len(studied) != 2 or any(j.lineage.unexplained for j in studied):
        return Sides(studied, evaluations)
    return Sides(studied, pair=PairSteps.of(studied, steps_on_traces(name)))


def _with_recorded_verdicts(
    recordings: Recordings, name: str, pick: str, given: list[Any]
) -> list[Any]:
    """Even a random draw has a judge here, since it is among the traces that the judge scored."""
    has_runs = any(isinstance(side, Evaluation) or is_run_id(side) for side in given)
    if has_runs or pick in (CONFLICTS, LOOK_AGAIN):
        raise InputError(
            "This pick goes by labels or by a run, and not by the verdicts on the traces. Drop "
            "{recorded}.",
            recorded=option("recorded", True),
        )
    if pick == "disagree":
        return list(recordings.judges(given))
    members = members_of(recordings.judges(given or [name]), None, prefer_judges=True)
    return [judge for m in members for judge in (m.values() if isinstance(m, Mapping) else [m])]


def _evaluation_to_go_by(name: str, given: Sequence[Any]) -> Evaluation:
    """Return the given evaluation, or else the latest one of these labels, by any given judge."""
    if len(given) > 1:
        raise InputError("A second look goes by one judge or evaluation. Give only one.")
    side = open_side(given[0]) if given else None
    if isinstance(side, Evaluation):
        return side
    with store_errors():
        runs = find_runs("evaluation", digest=side.info.digest) if side else find_runs("evaluation")
    for run in runs:
        if run.data.params.get("labels") == name:
            return load_evaluation(run.info.run_id)
    raise InputError(
        "A second look goes by an evaluation's verdicts, and there is none on the labels "
        "{name!r}. Run {evaluate} first, or give an evaluation's run id with {judges}.",
        name=name,
        evaluate=evaluating(name, [side] if side else []) or step("evaluate", name),
        judges=option("judges"),
    )


def evaluating(name: str, judges: Sequence[StudiedJudge]) -> Step | None:
    """Return the step that evaluates the last of these judges, or else the one of this name."""
    steps = steps_on_traces(name)
    if judges := judges or latest_version(name):
        steps = with_judge(steps, judges[-1])
        steps = replace(steps, reading={**_last_reading(name, judges[-1]), **steps.reading})
        if "recorded" in judges[-1].info.definition:
            steps = replace(steps, judge=Reference(text=judges[-1].info.name))
    return steps.on_judge("evaluate")


def _last_reading(name: str, judge: StudiedJudge) -> dict[str, Any]:
    """Return the threshold, order or direction with which this judge was last evaluated."""
    # Advice must not fail a review whose queue is already filled.
    with suppress(JudgekitError), store_errors():
        runs = find_runs("evaluation", judge=judge.info.name)
        if run := next((run for run in runs if run.data.params.get("labels") == name), None):
            last = load_evaluation(run.info.run_id)
            if (last.judge.prompt, last.judge.model) == (judge.info.prompt, judge.info.model):
                return {key: v for key, v in last.steps.reading.items() if key != "recorded"}
    return {}


def sight_of(name: str, sides: Sides) -> Sight | None:
    """Return what the judge that the labels are for reads, if there is a judge yet."""
    if sides.evaluations:
        return Sight.shown_by(sides.evaluations[0].table.cases)
    return next((Sight.of(judge.scorer) for judge in sides.judges or latest_version(name)), None)
