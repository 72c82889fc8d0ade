"""Score the traffic, and estimate from the labels what share of it people would pass."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mlflow_judgekit.calling.fields import require_single_replies
from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import CORRECTION, Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import FAIL, PASS
from mlflow_judgekit.core.table import VerdictTable, missing_in
from mlflow_judgekit.core.verdict import Usage
from mlflow_judgekit.judges.registry import JudgeLike
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.study.plan import model_verb
from mlflow_judgekit.study.rechecking import rechecks, require_unchanged
from mlflow_judgekit.study.recorded.source import Recordings
from mlflow_judgekit.study.reusing import afresh_if_the_model_changes
from mlflow_judgekit.study.steps import steps_on_traces
from mlflow_judgekit.tracking.formats import StoredTable
from mlflow_judgekit.tracking.links import run_url
from mlflow_judgekit.tracking.runs import Run
from mlflow_judgekit.workflows.estimate.counting import (
    label_tally,
    labelled_verdicts,
    units_of,
    verdict_tally,
)
from mlflow_judgekit.workflows.estimate.labelled import Labelled, labelled_for
from mlflow_judgekit.workflows.estimate.periods import period_starts, rates_by_period
from mlflow_judgekit.workflows.estimate.result import Estimate
from mlflow_judgekit.workflows.estimate.source import source_of_traffic
from mlflow_judgekit.workflows.estimate.traffic import Traffic, traffic_for

# With fewer labels of either kind, a corrected rate's interval would span nearly every rate.
MIN_OF_EACH = 5
_METRICS = (
    *("rate", "low", "high", "judged_rate", "n", "missing"),
    *("fails_caught", "passes_kept", "effective_labels"),
)


@model_verb
@afresh_if_the_model_changes
def estimate(
    judge: JudgeLike,
    traces: Any = None,
    *,
    recorded: bool = False,
    labels: Any = None,
    evaluation: Evaluation | str | None = None,
    random_sample: bool | None = None,
    by: str | None = None,
    timezone: str = "UTC",
    sample: int | None = None,
    passing: object = None,
    concurrency: int | None = None,
    max_calls: int | None = None,
    fresh: bool = False,
    **options: Any,
) -> Estimate:
    """Estimate the share of traces that people would pass, and log one run.

    Args:
        judge: A judge that answers pass or fail, or its name or YAML file.
        traces: A file, a DataFrame or a list of traces. By default, the active experiment's.
        recorded: Use the verdicts that monitoring or `mlflow.genai.evaluate` put on the traces, and
            call no model. Traces without one are left out.
        labels: As for `evaluate`. By default, the labels that bear the judge's name.
        evaluation: An evaluation of this very judge, or its run id. Its verdicts on the labels are
            used, which saves those calls.
        random_sample: Whether the labels are a random draw from these traces. By default, they are
            taken to be one only if `review` drew them from these traces, or if all are labelled.
        by: "day" or "week", to add a rate for each period and a trend.
        timezone: Where days begin, such as "Asia/Tokyo".
        sample: Score only this many traces, drawn at random.
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no".
        concurrency: The most calls in flight.
        max_calls: A hard limit on calls of the judge, with retries but not 429s. One call of
            an agent, a built-in judge, an ensemble or your own code may make several requests.
        fresh: Ask again, and reuse no verdict from the last hour.
        **options: `tags`, `since`, `until` and `filter_string` narrow the experiment's traces. For
            a file, `inputs`, `outputs`, `encoding` and so on are as in `read_labels`.

    Returns:
        An `Estimate`, whose `rate` has a 95% interval from `low` to `high`. Its `method` is
        "stratified" for a random sample of labels, and "corrected" for any others.

    Example:
        >>> jk.estimate("refund_policy", since="30d", by="week").show()
    """
    if random_sample not in (None, True, False):
        raise InputError(
            "random_sample must be True, False or None, not {given!r}.", given=random_sample
        )
    recordings = Recordings.if_wanted(recorded)
    studied = StudiedJudge(recordings.judges(judge) if recordings else judge, passing=passing)
    require_single_replies(studied.scorer)
    labelled = labelled_for(studied, labels, evaluation, recordings)
    source = source_of_traffic(studied, traces, options, labelled.name, recordings)
    traffic = traffic_for(source, labelled, random_sample, sample)
    _require_enough_labels(traffic, labelled)
    starts = period_starts([*traffic.known, *traffic.to_score], by, timezone) if by else None
    table, counting = traffic.labelled, {case.id for case in labelled.evidence.table.cases}
    # In fully labelled traffic every label counts, but the judge is graded only on the evidence.
    unjudged = [case for case in table.cases if case.id in counting and not table.verdicts(case)]
    on_labels = Batch(studied.scorer, unjudged, 1, "labels")
    # An evaluation has checked its held-out verdicts already.
    (on_held_out,) = rechecks([studied], labelled.evidence, [] if evaluation else table.cases)
    on_traces = Batch(studied.scorer, traffic.to_score, 1, "traces")
    title = Message("Pass rate by {judge}", judge=studied.info.label)
    params = {"labels": labelled.name, "by": by, "sample": sample, **options}

    job = Job("estimate", [studied], concurrency, max_calls, reuse=not fresh, recordings=recordings)
    with job:
        job.check([on_labels, on_held_out, on_traces])
        paid, present = job.ask(on_labels, on_held_out)
        require_unchanged(labelled.evidence, [present])
        earlier = {key: row for key, row in table.columns[0].verdicts.items() if key in counting}
        column = replace(table.columns[0], verdicts={**earlier, **paid.verdicts})
        table = replace(table, columns=[column])
        errors = labelled_verdicts(table)
        if not traffic.is_random_sample:
            # A refusal here comes before the traces are paid for.
            errors.require_beating_chance()
        with job.run("estimate", title, traffic.experiment_id, params) as run:
            scored = VerdictTable(traffic.to_score, job.ask(on_traces), table.scale)
            if traffic.is_random_sample:
                overall = errors.stratified(verdict_tally(scored))
            else:
                known = label_tally(traffic.known, table.scale)
                overall = errors.corrected(verdict_tally(scored), known)
            periods, trend = (
                rates_by_period(starts, traffic, table, scored) if starts else ([], None)
            )
            rows = (
                row for each in (paid, present, *scored.columns) for row in each.verdicts.values()
            )
            missing = missing_in(VerdictTable(unjudged, [paid], table.scale), scored)
            result = Estimate(
                **vars(overall),
                judge=studied.info,
                basis=labelled.evidence.basis,
                corrections=_corrections(labelled.cases) - _corrections(table.cases),
                by=by,
                timezone=timezone if by else None,
                periods=periods,
                trend=trend,
                unrecorded=source.unrecorded,
                skipped=traffic.skipped,
                missing_verdicts=missing,
                usage=Usage.of(row[0] for row in rows),
                reused=job.reused,
                run_id=run.id,
                url=run_url(run.experiment_id, run.id),
                table=scored,
                steps=steps_on_traces(labelled.name),
            )
            _log(result, table, run)
    return result


def _require_enough_labels(traffic: Traffic, labelled: Labelled) -> None:
    table = traffic.labelled
    distinct = [label for label, _ in set(zip(table.human, units_of(table.cases), strict=True))]
    passes, fails = distinct.count(PASS), distinct.count(FAIL)
    if min(passes, fails) >= MIN_OF_EACH or (traffic.is_random_sample and distinct):
        return
    problem = Message(
        "Measuring the judge's errors takes at least {least} passes and {least} fails that count, "
        "with copies and sessions counted once (passes: {passes:,}, fails: {fails:,}). Queue a "
        "random sample for labelling with {review}.",
        least=MIN_OF_EACH,
        passes=passes,
        fails=fails,
        review=steps_on_traces(labelled.name).review(),
    )
    raise InputError(joined(problem, *map(str, labelled.evidence.left_out), separator="\n"))


def _corrections(cases: Sequence[Case]) -> int:
    return sum(case.picked == CORRECTION for case in cases)


def _log(result: Estimate, labelled: VerdictTable, run: Run) -> None:
    steps = {f"period/{key}": [period[key] for period in result.periods] for key in _METRICS[:3]}
    run.metrics({name: result[name] for name in _METRICS} | steps)
    direction = result.trend and result.trend.direction
    run.tags({"trend": direction, "basis": result.basis, "method": result.method})
    run.json("estimate.json", {**result.to_dict(), "labels": StoredTable.of(labelled).to_json()})
    run.table("verdicts.csv", result.to_frame())
    run.report(result.document())
