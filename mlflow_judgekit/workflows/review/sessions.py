"""Conversations to label. MLflow's queues hold single traces, so these are listed as links."""

from mlflow_judgekit.core.case import RANDOM, VOTE
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.skipped import tally
from mlflow_judgekit.labels.loading import find_labels
from mlflow_judgekit.labels.queues import record_pick
from mlflow_judgekit.labels.ranks import stored_name
from mlflow_judgekit.labels.sampling import draw_order
from mlflow_judgekit.labels.sessions import conversations_at, turns_by_session
from mlflow_judgekit.labels.traces import Selection
from mlflow_judgekit.workflows.review.picks import ASKS_FOR, CONFLICTS, LOOK_AGAIN, Pick
from mlflow_judgekit.workflows.review.result import Review, ReviewItem
from mlflow_judgekit.workflows.review.search import Found, Search
from mlflow_judgekit.workflows.review.sides import Sides


def review_sessions(search: Search, pick: str, sides: Sides, n: int) -> Review:
    if pick == RANDOM:
        found = _at_random(search, n)
    elif pick == CONFLICTS:
        found = search.in_conflict()
    elif pick == LOOK_AGAIN:
        found = search.for_second_look(sides.evaluations[0], n)
    else:
        raise InputError(
            "Whole conversations can be picked at random, by conflicts or for a second look, but "
            "not by {pick}.",
            pick=pick,
        )
    items = tuple(ReviewItem.of(each, pick) for each in found.picks[:n])
    return Review(
        name=search.name,
        pick=pick,
        asks_for=stored_name(search.name, ASKS_FOR.get(pick, VOTE)),
        queue="",
        queue_id=None,
        url=None,
        n=len(items),
        items=items,
        considered=found.considered,
        promoted=found.promoted,
        calls=0,
        skipped=tally(search.skips),
        experiment_id=search.store.experiment_id,
        judge=found.judge,
        sessions=True,
    )


def _at_random(search: Search, n: int) -> Found:
    store, name = search.store, search.name
    # Without the sessions whose labels do not count yet, it would be a sample of the others.
    labels = find_labels(store, name, Selection())
    counting = {case.session for case in labels if case.turns and case.picked == RANDOM}
    sessions = search.selected_sessions() - counting
    drawn = sorted(sessions, key=lambda session: draw_order(name, RANDOM, session))[:n]
    cases = conversations_at(store, name, turns_by_session(store, drawn), search.skips)
    # The mark tells their labels from those of someone who came across a verdict.
    record_pick(store, list(store.infos([str(c.trace_id) for c in cases]).values()), name, RANDOM)
    picks = [Pick(case, Message("Drawn at random.")) for case in cases if not case.labels]
    return Found(picks, len(sessions), promoted=len(cases) - len(picks))
