"""Check a judge against an earlier evaluation: first the judge itself, and then its traffic."""

from dataclasses import replace
from datetime import date, timedelta
from itertools import chain
from typing import Any

from mlflow_judgekit.core.errors import require_count
from mlflow_judgekit.core.table import missing_in
from mlflow_judgekit.core.verdict import Reported, Usage
from mlflow_judgekit.judges.order import carried_order
from mlflow_judgekit.judges.passing import lacks_direction
from mlflow_judgekit.judges.registry import JudgeLike
from mlflow_judgekit.labels.resolve import Filtered
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.study.plan import model_verb
from mlflow_judgekit.study.reusing import forget_before_watched_changes
from mlflow_judgekit.study.steps import has_unlabelled, with_judge
from mlflow_judgekit.study.watches import RUN_KIND
from mlflow_judgekit.tracking.links import run_url
from mlflow_judgekit.tracking.runs import Run
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors
from mlflow_judgekit.workflows.watch import asking_again, recent, traffic
from mlflow_judgekit.workflows.watch.reference import open_reference
from mlflow_judgekit.workflows.watch.result import Watch
from mlflow_judgekit.workflows.watch.topping_up import require_queue, top_up_queue
from mlflow_judgekit.workflows.watch.view import summary_of

_METRICS = ("n", "p_value", "kappa_before", "kappa_after")
# How far back the advice to label the traffic looks.
_RECENT_DAYS = 7


@model_verb
def watch(
    judge: JudgeLike,
    labels: Any = None,
    *,
    reference: Evaluation | str | None = None,
    top_up: int | None = None,
    limit: int = 200,
    concurrency: int | None = None,
    max_calls: int | None = None,
) -> Watch:
    """Check whether a judge has drifted since it was evaluated, and log one MLflow run.

    It asks the judge again about the cases of that evaluation, and tests the change against the
    judge's own noise. Apart from that, it tests whether the judge does worse on newer labels.

    Args:
        judge: Any MLflow scorer, a registered "name" or "name@version", or a YAML file.
        labels: Where the recent labels are, as for `evaluate`. By default, those in the experiment
            that have the name of the reference's. The reference's own cases are never recent.
        reference: The evaluation to compare with from now on, or its run id. By default, the first
            watch takes the latest, and later ones keep it until `evaluate` accepts a change that
            one of them reported.
        top_up: Fill the random review queue, until this many recent traces wait for a label.
        limit: The most cases that each of the two checks asks about.
        concurrency: The most calls in flight.
        max_calls: A hard limit on model calls, retries included.

    Returns:
        A `Watch`. `drifted` is true if the judge or its traffic has drifted, `judge_check` and
        `traffic_check` say which, and `changed` lists the traces that got another verdict.

    Example:
        >>> result = jk.watch("refund_policy", top_up=20)
        >>> assert not result.drifted, result.summary
    """
    require_count("limit", limit)
    studied = StudiedJudge(judge)
    studied, evaluation, compared_with = open_reference(studied, reference)
    if top_up is not None:
        require_queue(studied, top_up)
    selection = Selection(**Filtered.of(labels).filters)
    with store_errors():
        store = TraceStore(active_experiment_id())
        today = recent.labels_today(store, studied, evaluation, labels)
        new = recent.recent_in(store, today, studied, evaluation, limit, selection)
        since = _since_to_advise(store, evaluation)
    earlier = asking_again.cases_to_ask(evaluation, limit)
    runs = asking_again.batches_of(studied, earlier)
    certain = runs[:1]
    if not traffic.obstacle(new.table, new.like(evaluation.evidence.table)):
        certain.append(traffic.batch_of(studied, new.table))

    # An interrupted watch continues on the same day. Older verdicts could hide a change.
    with Job(f"watch {evaluation.run_id} {date.today()}", [studied], concurrency, max_calls) as job:
        job.end_dry_run(certain, possible=runs[1:])
        job.check(certain)
        name, queue = today.name if today.experiment_id else recent.labels_name(evaluation), None
        if top_up:
            with store_errors():
                queue = top_up_queue(store, name, top_up, selection, studied, evaluation)
        params = {"reference": evaluation.run_id, "labels": name}
        with job.run(RUN_KIND, f"watch {studied.info.label}", store.experiment_id, params) as run:
            judge_check, changed, now = asking_again.check_judge(
                job, runs, earlier, today.labelled, evaluation.context.traces_in
            )
            traffic_check, on_recent = traffic.check_traffic(
                job, studied, new, evaluation, now, judge_check.status
            )
            tables = [now, on_recent] if on_recent else [now]
            verdicts = [*chain.from_iterable(t.verdicts(c) for t in tables for c in t.cases)]
            reported = Reported.of(verdicts)
            result = Watch(
                drifted="drifted" in (judge_check.status, traffic_check.status),
                summary=summary_of(studied.info, compared_with, judge_check, traffic_check),
                judge=studied.info,
                reference=compared_with,
                measure=evaluation.measure,
                judge_check=judge_check,
                traffic_check=traffic_check,
                changed=changed,
                reported=reported,
                model_changed=reported.has_new_model(compared_with.reported),
                fingerprint_changed=reported.has_new_fingerprint(compared_with.reported),
                queue=queue,
                calls=job.calls,
                usage=Usage.of(verdicts),
                left_out=new.left_out,
                missing_verdicts=missing_in(*tables),
                run_id=run.id,
                url=run_url(run.experiment_id, run.id),
                steps=_steps(studied, evaluation, name, since),
                recent_since=since,
            )
            _log(result, run)
    # The next command may use another store, which does not hold this watch.
    forget_before_watched_changes([studied.info])
    return result


def _since_to_advise(store: TraceStore, reference: Evaluation) -> str:
    """Labels on traces that are older than the reference's would not count as recent."""
    start = recent.recent_start(store, reference, timedelta(days=_RECENT_DAYS))
    return start.isoformat(timespec="milliseconds") if start else f"{_RECENT_DAYS}d"


def _steps(judge: StudiedJudge, reference: Evaluation, labels_name: str, since: str) -> NextSteps:
    """Return steps that read the judge, and select the labels, as the reference did."""
    steps = replace(reference.steps, reading=_reading(judge, reference), labels_name=labels_name)
    can_draw = has_unlabelled(labels_name, {**steps.selecting, "since": since})
    steps = replace(steps.on_another_day(), can_draw=can_draw)
    return with_judge(steps, judge)


def _reading(judge: StudiedJudge, reference: Evaluation) -> dict[str, object]:
    scale = reference.scale
    if reference.threshold:
        return {}
    if scale.answers and lacks_direction(judge.scorer):
        return {"passing": scale.answers[-1]}
    if scale.kind == "ordinal" and carried_order(judge.scorer) is None:
        return {"order": list(scale.classes)}
    return {}


def _log(result: Watch, run: Run) -> None:
    checks = {"judge": result.judge_check, "traffic": result.traffic_check}
    metrics = {f"{name}/{key}": check[key] for name, check in checks.items() for key in _METRICS}
    metrics |= {f"usage/{name}": value for name, value in result.usage.to_dict().items()}
    run.metrics({"drifted": result.drifted, **metrics})
    statuses = {f"{name}_status": check["status"] for name, check in checks.items()}
    findings = {"drifted": result.drifted, "model_changed": result.model_changed, **statuses}
    run.tags(findings | result.reported.tags())
    run.json("watch.json", result.to_dict())
    if result.changed:
        run.table("changed.csv", result.changed.to_frame())
    if result.traffic_check.disagreements:
        run.table("disagreements.csv", Rows(result.traffic_check.disagreements).to_frame())
    run.report(result.document())
