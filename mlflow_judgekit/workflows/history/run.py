"""Read a judge's evaluations from the tracker."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from mlflow.entities import Run
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.keywords import with_language
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.step import Step
from mlflow_judgekit.core.verdict import Reported
from mlflow_judgekit.judges.derived import source_of
from mlflow_judgekit.judges.identity import has_digest, identify
from mlflow_judgekit.judges.registry import (
    is_registered,
    judge_versions,
    load_judge,
    version_url,
)
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.report.steps import NextSteps, Reference
from mlflow_judgekit.stats import Measure
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.latest import latest_evaluation
from mlflow_judgekit.study.watches import (
    PastWatch,
    is_by_evaluate,
    reported_in,
    reused_by,
    watch_runs,
)
from mlflow_judgekit.tracking.links import run_url
from mlflow_judgekit.tracking.runs import find_runs, started_at, tag
from mlflow_judgekit.workflows.history.result import Entry, History, Standing

_KAPPAS = ("kappa", "kappa_low", "kappa_high")


@with_language
def history(judge: str | Scorer) -> History:
    """List the finished evaluations of every version of a judge, in the active experiment.

    Args:
        judge: A judge, or its name without a version.

    Returns:
        A `History`, whose `evaluations` and `watches` are oldest first. No model is called.

    Example:
        >>> jk.history("refund_policy").to_frame()
    """
    name = judge.name if isinstance(judge, Scorer) else judge
    if not isinstance(name, str) or not name.strip():
        raise InputError("history takes a judge or its name, not {judge!r:.100}.", judge=judge)
    runs = find_runs("evaluation", judge=name)[::-1]
    if not runs and not judge_versions(name):
        known = sorted({str(tag(run, "judge")) for run in find_runs("evaluation")})
        raise InputError(
            "No judge named {name!r} has been evaluated in this experiment (these have: {known}). "
            "Give the name without a version, or check MLFLOW_EXPERIMENT_NAME.",
            name=name,
            known=", ".join(known) or Message("none"),
        )
    url_of = cache(partial(version_url, name))
    entries = Rows(_entry(run, runs[:place], url_of) for place, run in enumerate(runs))
    watches = Rows(map(PastWatch.of, reversed(watch_runs(name))))
    measured = [run for run, entry in zip(runs, entries, strict=True) if not entry.is_repeat][::-1]
    in_service = _runs_of(load_judge(name), measured) if is_registered(name) else None
    latest = latest_evaluation(in_service or _runs_of_newest_judge(measured))
    return History(
        name=name,
        evaluations=entries,
        watches=watches,
        evaluate=_evaluating(name, latest.evaluation if latest else None),
        latest=latest,
        is_in_service=in_service != [],
    )


def _runs_of(judge: Scorer, runs: Sequence[Run]) -> list[Run]:
    """Return the evaluations of this judge, with or without a threshold on its scores."""
    is_own, asked = cache(partial(has_digest, judge)), identify(source_of(judge)).digest
    return [
        run for run in runs if tag(run, "asked") == asked or is_own(run.data.params["judge_digest"])
    ]


def _runs_of_newest_judge(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if tag(run, "digest") == tag(runs[0], "digest")]


def _evaluating(name: str, latest: Evaluation | None) -> Step | None:
    steps = (
        latest.steps.on_another_day() if latest else NextSteps(labels_name=name, judge_name=name)
    )
    if is_registered(name):
        steps = replace(steps, judge=Reference(text=name))
    return steps.on_judge("evaluate")


def _entry(
    run: Run, earlier: Sequence[Run], url_of: Callable[[int | None, str], str | None]
) -> Entry:
    params, metrics = run.data.params, run.data.metrics
    before = earlier[-1] if earlier else run
    reported = reported_in(run)
    # Another version may name another model, which is no change on the provider's side.
    own = (reported_in(e) for e in reversed(earlier) if tag(e, "digest") == tag(run, "digest"))
    last_reported = next((each for each in own if each != Reported()), Reported())
    seen, only_picked = int(tag(run, "seen") or 0), tag(run, "only_picked") == "True"
    version = int(params["judge_version"]) if "judge_version" in params else None
    return Entry(
        run_id=run.info.run_id,
        url=run_url(run.info.experiment_id, run.info.run_id),
        date=started_at(run),
        started_ms=run.info.start_time,
        is_by_evaluate=is_by_evaluate(run),
        version=version,
        judge_url=url_of(version, params["judge_digest"]),
        digest=params["judge_digest"],
        model=params.get("model"),
        reported=reported,
        model_changed=reported.has_new_model(last_reported),
        fingerprint_changed=reported.has_new_fingerprint(last_reported),
        n=int(metrics["n"]),
        repeats=int(params["repeats"]),
        reused=reused_by(run),
        is_repeat=any(_repeats(run, other) for other in earlier),
        labels_digest=tag(run, "labels_digest"),
        labels_changed=tag(run, "labels_digest") != tag(before, "labels_digest"),
        seen=seen,
        only_picked=only_picked,
        basis=tag(run, "basis") or ("unseen" if seen else "all"),
        evidence=None if only_picked else _standing(metrics, seen),
        **{name: metrics.get(name) for name in ("agreement", *_KAPPAS, "kappa_std")},
        **{f"unseen_{name}": metrics.get(f"unseen/{name}") for name in _KAPPAS},
    )


def _repeats(run: Run, earlier: Run) -> bool:
    is_all_reused = reused_by(run) > 0 and not run.data.metrics.get("usage/verdicts")
    are_alike = all(tag(run, key) == tag(earlier, key) for key in ("digest", "labels_digest"))
    return is_all_reused and are_alike


def _standing(metrics: dict[str, float], seen: int) -> Standing | None:
    # Format 1 logged no held-out figures, and no interval for weighted kappa.
    prefixes = ("held_out/", "unseen/") if seen else ("",)
    for prefix in prefixes:
        if f"{prefix}n" in metrics:
            is_weighted = f"{prefix}kappa_weighted_low" in metrics
            measure: Measure = "kappa_weighted" if is_weighted else "kappa"
            figures = (metrics.get(prefix + measure + end) for end in ("", "_low", "_high"))
            return Standing(int(metrics[f"{prefix}n"]), measure, *figures)
    return None
