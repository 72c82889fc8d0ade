"""Decide whether one judge agrees with people better than another, or choose among several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, overload

from mlflow_judgekit.core.errors import InputError, require_count
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.models import EXAMPLE_MODEL, leaves_local_model
from mlflow_judgekit.core.step import option
from mlflow_judgekit.judges.copying import copy_judge, provider_of
from mlflow_judgekit.study.comparison import log_decision, shared_evidence, with_draws
from mlflow_judgekit.study.evaluation import (
    Evaluation,
    Side,
    evaluations_of,
    open_side,
    reused_in,
)
from mlflow_judgekit.study.failures import JudgeFailures
from mlflow_judgekit.study.job import StudiedJudge, distinct_labels, with_shared_passing
from mlflow_judgekit.study.outdated import require_current
from mlflow_judgekit.study.pairs import AlignedPair, AlignmentLike, PairSteps, aligned_pair
from mlflow_judgekit.study.plan import Plan, model_verb
from mlflow_judgekit.study.reusing import afresh_if_the_model_changes
from mlflow_judgekit.study.steps import steps_for
from mlflow_judgekit.tracking.links import report_url, run_url, runs_comparison_url
from mlflow_judgekit.tracking.runs import Run, get_run, logged_run
from mlflow_judgekit.tracking.store import active_experiment_id
from mlflow_judgekit.workflows.compare.failed import failed_judges
from mlflow_judgekit.workflows.compare.outcome import Outcome
from mlflow_judgekit.workflows.compare.pair import Pair
from mlflow_judgekit.workflows.compare.ranking import Sources, check_margin_and_costs, rank
from mlflow_judgekit.workflows.compare.result import RankedPair, Ranking

Sides = list[Side] | tuple[Side, ...]
MAX_JUDGES = 20


@overload
def compare(*sides: Any, dry_run: Literal[True], **options: Any) -> Plan: ...
@overload
def compare(baseline: AlignmentLike, *, labels: Any = None, **options: Any) -> RankedPair: ...
@overload
def compare(baseline: Side, candidate: Side, labels: Any = None, **options: Any) -> RankedPair: ...
@overload
def compare(
    baseline: Side | Sides, candidate: Sides | None = None, labels: Any = None, **options: Any
) -> Ranking: ...
@model_verb
@afresh_if_the_model_changes
def compare(
    baseline: Side | Sides | AlignmentLike,
    candidate: Side | Sides | None = None,
    labels: Any = None,
    *,
    models: Sequence[str] = (),
    margin: float = 0.1,
    costs: Mapping[str, float] | None = None,
    repeats: int | None = None,
    concurrency: int | None = None,
    max_calls: int | None = None,
    fresh: bool = False,
    passing: object = None,
) -> Ranking:
    """Compare a judge with another, or with a list of others, on the same labels.

    If `review` drew among the disagreements of these very two judges, those labels decide, together
    with the random ones.

    Args:
        baseline: A judge, as for `evaluate`; or an evaluation or its run id, which takes no call.
            An alignment or its run id stands for both of its judges, and takes no `candidate`.
        candidate: Another judge or evaluation, or a list of them.
        labels: As for `evaluate`. By default, those of an evaluation among the sides, or else
            those that bear the baseline's name.
        models: Models to try the baseline's prompt on, in place of candidates.
        margin: How much kappa a cheaper judge may lose to the best one.
        costs: Dollars for 1,000 verdicts, by a judge's name or model, where MLflow has no price.
        repeats: How many times each judge is asked about each labelled case. By default, twice and
            up to five times, only on the cases and in the runs that could change the decision.
        concurrency: The most calls in flight.
        max_calls: A hard limit on calls of all the judges, with retries but not 429s. One call of
            an agent, a built-in judge, an ensemble or your own code may make several requests.
        fresh: Ask again, and reuse no verdict from the last hour.
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no". A judge that has its own keeps it.

    Returns:
        A `Ranking`. With two judges it is a `RankedPair`, whose `decision` is "better", "worse" or
        "inconclusive".

    Raises:
        JudgeError: Fewer than two judges could be run. Otherwise, `failed` lists any that failed.

    Example:
        >>> jk.compare("refund_policy@1", "refund_policy@2").decision
    """
    given, costs = [*_listed(baseline), *_listed(candidate)], {} if costs is None else costs
    sides, aligned = _sides(given, _listed(models))
    judges = [side.judge if isinstance(side, Evaluation) else side.info for side in sides]
    check_margin_and_costs(margin, costs, judges)
    _refuse_outdated_sides(sides, judges)
    if repeats is not None:
        require_count("repeats", repeats)
    pair, names, failed = _pair(sides, aligned, labels, passing), distinct_labels(judges), []
    outcome = Outcome(pair, margin, weighs_cost=bool(costs) or _is_a_choice(judges))
    options: dict[str, Any] = {"concurrency": concurrency, "max_calls": max_calls}
    if pair and (aligned or not pair.sample.cases):
        evidence, reused = pair.evidence(repeats, outcome.of, reuse=not fresh, **options)
        name, traces_in = pair.drawn_name, pair.sample.labels.experiment_id
        each_steps = [
            steps_for(judge, pair.sample.labels, pair.sample.scale) for judge in pair.judges
        ]
        sources = Sources([_alignment_run(aligned)] * 2 if aligned else [], traces_in, traces_in)
    else:
        failures = JudgeFailures(bearable=len(sides) - 2)
        evaluations = evaluations_of(
            sides,
            pair.sample.labels if pair else labels,
            passing=passing,
            repeats=outcome.decider() if repeats is None else repeats,
            reuse=not fresh,
            failures=failures,
            **options,
        )
        failed = failed_judges(sides, names, failures, evaluations)
        evidence, sources = shared_evidence(evaluations), _sources(evaluations)
        name = pair.drawn_name if pair else evaluations[0].labels_name
        reused, each_steps = reused_in(evaluations, sides), [each.steps for each in evaluations]
    # The others keep the labels that `costs` may name them by.
    ran = [label for label in names if all(f.label != label for f in failed)]
    ranking = replace(rank(evidence, sources, ran, margin, costs), failed=failed, reused=reused)
    judge_steps = dict(zip(ran, each_steps, strict=True))
    ranking = replace(ranking, judge_steps=judge_steps, weighs_cost=outcome.weighs_cost)
    if len(sides) == 2:
        comparison = ranking.comparisons[0]
        if pair and pair.draws.queued:
            traces_in = sources.traces_in or active_experiment_id()
            comparison = with_draws(comparison, evidence, pair.draws, pair.answers, traces_in)
        on_labels = replace(each_steps[0], labels_name=name)
        steps = PairSteps.of(sides, on_labels, aligned.run_id if aligned else None)
        ranking = replace(ranking, comparisons=[replace(comparison, steps=steps)])
    return _logged(ranking, sources)


def _refuse_outdated_sides(
    sides: Sequence[StudiedJudge | Evaluation], judges: Sequence[JudgeInfo]
) -> None:
    """Refuse to hold a judge of today against what another said before its model changed.

    A judge may be held against its own past, and stored runs against each other.
    """
    stored = [side for side in sides if isinstance(side, Evaluation)]
    if len(stored) == len(sides) or len({judge.digest for judge in judges}) == 1:
        return
    for side in stored:
        require_current(side, if_traffic_drifted=False)


def _is_a_choice(judges: Sequence[JudgeInfo]) -> bool:
    """Two prompts on one model are compared for their quality alone."""
    return len(judges) > 2 or judges[0].model != judges[1].model


def _pair(
    sides: Sequence[StudiedJudge | Evaluation],
    aligned: AlignedPair | None,
    labels: Any,
    passing: object,
) -> Pair | None:
    """Return None for an ordinary comparison. An evaluation keeps its labels as they were."""
    judges = [side for side in sides if isinstance(side, StudiedJudge)]
    if not len(judges) == len(sides) == 2:
        return None
    judges = with_shared_passing(judges, passing)
    if aligned:
        return Pair.of_alignment(replace(aligned, judges=judges), labels)
    return Pair.of_judges(judges, labels)


def _sides(
    given: Sequence[Any], models: Sequence[str]
) -> tuple[Sequence[StudiedJudge | Evaluation], AlignedPair | None]:
    if not (aligned := aligned_pair(given)):
        return _named_sides(given, models), None
    if models:
        raise InputError("An alignment cannot be tried on other models. Name one judge instead.")
    return aligned.judges, aligned


def _named_sides(given: Sequence[Any], models: Sequence[str]) -> list[StudiedJudge | Evaluation]:
    if models and len(given) != 1:
        raise InputError(
            "Models are tried with one judge's prompt, and {count} were given. Name one judge, and "
            "give labels by keyword.",
            count=len(given),
        )
    total = max(len(models), 2) if models else len(given)
    if not 2 <= total <= MAX_JUDGES:
        raise InputError(
            "A comparison takes 2 to {limit} judges, not {total}. Name the judges, an alignment's "
            "run id, or one judge and the models to try, with {models}.",
            limit=MAX_JUDGES,
            total=total,
            models=option("models"),
        )
    sides = list(map(open_side, given))
    if not models:
        return sides
    (judge,) = sides
    if isinstance(judge, Evaluation):
        raise InputError("An evaluation cannot be tried on other models. Name its judge instead.")
    # A lone model is held against the judge's own.
    return [*(sides if len(models) == 1 else []), *(_on_model(judge, model) for model in models)]


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def _on_model(judge: StudiedJudge, model: object) -> StudiedJudge:
    if not isinstance(model, str) or not model:
        raise InputError(
            "Each model must be named, as in {example!r}, not {model!r}.",
            example=EXAMPLE_MODEL,
            model=model,
        )
    # A decision model does not sample, and MLflow refuses it a temperature.
    is_unsampled = provider_of(model) == "typesafe" or leaves_local_model(judge.info.model, model)
    unsampled = {"inference_params": None} if is_unsampled else {}
    return StudiedJudge(copy_judge(judge.scorer, model=model, **unsampled))


def _sources(evaluations: Sequence[Evaluation]) -> Sources:
    first, last = evaluations[0].context, evaluations[-1].context
    if not all(evaluation.run_id for evaluation in evaluations):
        # No call could matter, so no judge was evaluated.
        return Sources([(None, None)] * len(evaluations), first.traces_in, first.traces_in)
    runs = [(evaluation.run_id, evaluation.url) for evaluation in evaluations]
    return Sources(runs, last.experiment_id, first.traces_in, first.by, are_evaluations=True)


def _alignment_run(aligned: AlignedPair) -> tuple[str, str | None]:
    return aligned.run_id, run_url(get_run(aligned.run_id).info.experiment_id, aligned.run_id)


def _logged(result: Ranking, sources: Sources) -> Ranking:
    run_ids = [run_id for run_id, _ in sources.runs if run_id]
    title = Message(
        "{baseline} against {candidate}",
        baseline=result.comparisons[0].baseline_judge.label,
        candidate=", ".join(comparison.candidate_judge.label for comparison in result.comparisons),
    )
    params = {
        "baseline_run": run_ids[0] if run_ids else None,
        "candidate_run": " ".join(run_ids[1:]) or None,
        "margin": result.margin,
    }
    tags = {"judge": result.comparisons[-1].candidate_judge.name, "cheapest": result.cheapest}
    with logged_run("comparison", title, params, tags, sources.experiment_id) as run:
        comparisons = [
            replace(comparison, run_id=run.id, url=_side_by_side_url(run, sources, place))
            for place, comparison in enumerate(result.comparisons, 1)
        ]
        url = run_url(run.experiment_id, run.id)
        result = replace(result, comparisons=comparisons, run_id=run.id, url=url)
        if len(comparisons) == 1 and not result.failed:
            result = RankedPair(**vars(result) | vars(comparisons[0]))
            log_decision(result, run)
        else:
            run.metrics({"n": result.n, "judge/kappa": [judge.kappa for judge in result.judges]})
        run.json("comparison.json", result.to_dict())
        run.report(result.document())
    return result


def _side_by_side_url(run: Run, sources: Sources, candidate: int) -> str | None:
    """Link to MLflow's comparison of two evaluations, if each side has one."""
    if not sources.are_evaluations:
        return None
    before, after = (str(sources.runs[place][0]) for place in (0, candidate))
    side_by_side = runs_comparison_url(run.experiment_id, before, after)
    # Where MLflow has no such page, our own report lists the traces that changed.
    return side_by_side or report_url(run.experiment_id, run.id)
