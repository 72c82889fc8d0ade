"""Find traces to label, and put them in a review queue."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.case import RANDOM, VOTE
from mlflow_judgekit.core.dry_run import stop_if_dry_run
from mlflow_judgekit.core.errors import InputError, require_count
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.skipped import Skip, tally
from mlflow_judgekit.core.step import step
from mlflow_judgekit.core.table import missing_in
from mlflow_judgekit.labels.labelset import require_name
from mlflow_judgekit.labels.queues import add_to_queue
from mlflow_judgekit.labels.ranks import stored_name
from mlflow_judgekit.labels.traces import Moment, Selection, TraceStore
from mlflow_judgekit.labels.waiting import Waiting
from mlflow_judgekit.study.asking import criteria_of_rubric, latest_version, scale_to_ask_on
from mlflow_judgekit.study.draws import RUN_KIND
from mlflow_judgekit.study.job import Job
from mlflow_judgekit.study.plan import model_verb
from mlflow_judgekit.study.recorded.source import Recordings
from mlflow_judgekit.tracking.links import queue_url
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors
from mlflow_judgekit.workflows.review.disagreements import draw_disagreements
from mlflow_judgekit.workflows.review.picks import ASKS_FOR, CONFLICTS, LOOK_AGAIN, PICKS, Pick
from mlflow_judgekit.workflows.review.result import Review, ReviewItem
from mlflow_judgekit.workflows.review.search import Found, Search, require_repeats
from mlflow_judgekit.workflows.review.sessions import review_sessions
from mlflow_judgekit.workflows.review.sides import (
    Sides,
    evaluating,
    open_sides,
    sight_of,
    without_version,
)

POOL, REPEATS = 100, 5
# A draw between two judges stops once it has enough, and one verdict from each is a fair sample.
DRAW_POOL, DRAW_REPEATS = 300, 1
# Version 0.1 made queues named "(conflicts)", which ask for votes. MLflow cannot change that.
_QUEUE_TITLES = {CONFLICTS: "rulings"}


@model_verb
def review(
    name: str,
    *,
    pick: str = RANDOM,
    n: int = 20,
    judges: Any = None,
    recorded: bool = False,
    pool: int | None = None,
    repeats: int | None = None,
    queue: str | None = None,
    sessions: bool = False,
    classes: Sequence[object] | None = None,
    passing: object = None,
    reviewers: Sequence[str] = (),
    grant_access: bool = False,
    tags: Mapping[str, Any] | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    filter_string: str | None = None,
    concurrency: int | None = None,
    max_calls: int | None = None,
) -> Review:
    """Put traces in a review queue that asks people for a label and a reason.

    Args:
        name: The labels' name, which is usually the judge's. A random pick also takes a registered
            rubric's name, and asks for each of its criteria. "name@2" asks for the same labels as
            "name", and any pick that needs a judge takes that version.
        pick: "random"; "flips", where a judge's runs differ; "disagree", where judges differ;
            "conflicts", which asks for a ruling where reviewers differ; or "second-look", which
            asks again about labels that an evaluation casts doubt on, mixed with others. With two
            judges or an alignment, "disagree" draws at random among their disagreements, and
            `compare` decides from those labels.
        n: The most traces to add.
        judges: For "flips" and "disagree": a judge or a list of them, an alignment or its run id,
            or evaluations or their run ids, which take no call. By default, the latest version of
            the judge `name`, or its last two. For "second-look": an evaluation, or the judge whose
            latest one to use. By default, the latest evaluation of these labels.
        recorded: Choose only among the traces on which monitoring or `mlflow.genai.evaluate` put
            the judges' verdicts, and go by those. No model is called.
        pool: The most unlabelled traces to run the judges on. It is 100 by default, or 300 for a
            draw between two judges, which stops once it has found `n`.
        repeats: How many times each judge is asked about each trace. It is 5 by default, or 1 for
            a draw between two judges.
        queue: The queue's name. By default, `name` and the way of picking, or "rulings".
        sessions: List whole conversations to label, with links, since a queue holds only traces.
            It is implied if the judge `name` reads conversations.
        classes: Every label that people may give. By default, the judge's scale.
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no". The question's buttons then say which is the pass.
        reviewers: The users to assign to the queue.
        grant_access: On Databricks, grant the reviewers the permissions that reviewing needs.
        tags: Choose only among traces with these tags.
        since: Choose only among traces from this time on, such as "2027-01-31" or "7d".
        until: Choose only among traces before this time.
        filter_string: Choose only among traces that match this MLflow filter.
        concurrency: The most calls in flight.
        max_calls: A hard limit on calls of the judge, with retries but not 429s. One call of
            an agent, a built-in judge, an ensemble or your own code may make several requests.

    Returns:
        A `Review`, with the queue's `url` and the `items` that were added.

    Example:
        >>> jk.review("refund_policy", pick="disagree", judges=alignment, n=11).url
    """
    require_name(name)
    if pick not in PICKS:
        raise InputError(
            "pick must be one of {picks}, not {pick!r}.", picks=", ".join(PICKS), pick=pick
        )
    require_count("n", n)
    for option, count in {"pool": pool, "repeats": repeats}.items():
        if count is not None:
            require_count(option, count)
    recordings = Recordings.if_wanted(recorded)
    name, judges = without_version(name, pick, judges, recorded=recorded)
    sides = open_sides(name, pick, judges, recordings)
    selection = Selection(tags, since, until, filter_string)
    pool = pool or (DRAW_POOL if sides.pair else POOL)
    repeats = repeats or (DRAW_REPEATS if sides.pair else REPEATS)
    queue = queue or (name if pick == RANDOM else f"{name} ({_QUEUE_TITLES.get(pick, pick)})")
    kind = ASKS_FOR.get(pick, VOTE)
    with store_errors():
        store = TraceStore(active_experiment_id())
        # A rubric's queue asks for every criterion, and its traces are drawn for the first.
        given_name = name
        name, *also = (criteria_of_rubric(store, name) if pick == RANDOM else []) or [name]
        sight = sight_of(name, sides)
        scale = scale_to_ask_on(store, name, classes, passing, sides.judges, sides.evaluations)
        skips: Counter[Skip] = Counter()
        if recordings:
            scorers, least = [judge.scorer for judge in sides.judges], 2 if pick == "flips" else 1
            selection, skips = recordings.to_draw_from(scorers, selection, least)
            stop_if_dry_run()
        unanswered = bool(sight and not sight.needs_reply)
        search = Search(store, name, selection, scale, skips, unanswered=unanswered)
        if sessions or (sight and sight.conversations):
            return review_sessions(replace(search, sessions=True), pick, sides, n)
        # This also finds out, before any call, whether the store has review queues.
        waiting = Waiting(store, stored_name(name, kind), queue)
        search = replace(search, is_waiting=waiting.is_anywhere)
        shown = [judge.scorer for judge in latest_version(name) or sides.judges[:1]]
        target = _Queue(
            search, waiting, pick, kind, queue, reviewers, grant_access, also, shown, recorded
        )
        task = f"review {pick} {repeats}"
        with Job(task, sides.judges, concurrency, max_calls, recordings=recordings) as job:
            if sides.pair:
                return _draw(target, job, sides, n, pool, repeats)
            found = _find(search, pick, job, sides, n, pool, repeats)
            chosen = list(filter(target.lacks, found.picks))[:n]
            result = target.fill(replace(found, picks=chosen), job.calls)
            is_rubric = name != given_name
            evaluate = step("evaluate", given_name) if is_rubric else evaluating(name, sides.judges)
            return replace(result, name=given_name, evaluate=evaluate)


@dataclass(frozen=True)
class _Queue:
    search: Search
    waiting: Waiting
    pick: str
    # The kind of label that it asks for.
    kind: str
    name: str
    reviewers: Sequence[str]
    grant_access: bool
    # The further labels to ask for, and the judge whose policy reviewers are shown.
    also: Sequence[str]
    judges: Sequence[Scorer]
    recorded: bool

    def lacks(self, pick: Pick) -> bool:
        # A second opinion is asked for only once. Any other pick shows that its answer is missing.
        if self.kind == VOTE and pick.case.labels:
            return not self.waiting.is_member(pick.case.id)
        return not self.waiting.is_here(pick.case.id)

    def fill(self, found: Found, calls: int) -> Review:
        search, experiment_id = self.search, self.search.store.experiment_id
        queue, queue_id, pending = self.name, None, 0
        self.waiting.close(found.settled)
        if found.picks:
            queue_id = self._add(found)
        elif earlier := self.waiting.queue_to_answer():
            queue, queue_id, pending = earlier.name, earlier.queue_id, earlier.pending
        return Review(
            name=search.name,
            pick=self.pick,
            asks_for=stored_name(search.name, self.kind),
            queue=queue,
            queue_id=queue_id,
            url=queue_url(experiment_id, queue_id) if queue_id else None,
            n=len(found.picks),
            items=tuple(ReviewItem.of(each, self.pick) for each in found.picks),
            considered=found.considered,
            promoted=found.promoted,
            calls=calls,
            recorded=self.recorded,
            skipped=tally(search.skips),
            waiting=pending,
            judge=found.judge,
            missing_verdicts=tuple(missing_in(*search.asked, read=search.scale.read)),
            experiment_id=experiment_id,
        )

    def _add(self, found: Found) -> str:
        trace_ids = [each.case.id for each in found.picks]
        queued = add_to_queue(
            self.search.name,
            trace_ids,
            picked=self.pick,
            kind=self.kind,
            pool=found.pool,
            queue=self.name,
            scale=self.search.scale,
            also=self.also,
            judges=self.judges,
            reviewers=self.reviewers,
            grant_access=self.grant_access,
        )
        self.waiting.reopen(trace_ids)
        return queued.queue_id


def _find(
    search: Search, pick: str, job: Job, sides: Sides, n: int, pool: int, repeats: int
) -> Found:
    if pick == RANDOM:
        return search.at_random(n)
    if pick == CONFLICTS:
        return search.in_conflict()
    if pick == LOOK_AGAIN:
        return search.for_second_look(sides.evaluations[0], n)
    if sides.evaluations:
        return search.in_evaluations(pick, sides.evaluations)
    if pick == "flips":
        require_repeats(repeats)
    return search.by_running(pick, job, sides.judges, pool, repeats)


def _draw(target: _Queue, job: Job, sides: Sides, n: int, pool: int, repeats: int) -> Review:
    """Draw and queue disagreements. Only a run that finishes is part of the judges' record."""
    search, infos = target.search, [judge.info for judge in sides.judges]
    drawn = draw_disagreements(search, job, sides.judges, n, pool, repeats)
    title = Message(
        "Where {first} and {second} differ", first=infos[0].label, second=infos[1].label
    )
    params = {"labels": search.name, "repeats": repeats}
    with job.run(
        RUN_KIND, title, search.store.experiment_id, params, about=sides.judges[1:]
    ) as run:
        drawn.added.save(run, infos, search.name)
        result = target.fill(drawn.found, job.calls)
        result = replace(result, differing=drawn.differing, run_id=run.id, pair=sides.pair)
        run.metrics({name: result[name] for name in ("considered", "differing", "n", "calls")})
        run.report(result.document())
    return result
