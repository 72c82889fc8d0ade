"""Keeping a random sample of recent traces in the review queue."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

from mlflow_judgekit.core.case import RANDOM
from mlflow_judgekit.core.errors import InputError, require_count
from mlflow_judgekit.core.step import option, step
from mlflow_judgekit.labels.assessments import labels_of
from mlflow_judgekit.labels.chunks import require_whole_replies
from mlflow_judgekit.labels.marks import picked_tag
from mlflow_judgekit.labels.queues import add_to_queue
from mlflow_judgekit.labels.sampling import draw, still_to_label
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.labels.waiting import Waiting
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.evaluation.passing import with_direction
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.visible import Sight
from mlflow_judgekit.workflows.watch.recent import recent_start
from mlflow_judgekit.workflows.watch.result import ToppedUp

_RECENT = timedelta(days=30)


def require_queue(judge: StudiedJudge, size: int) -> None:
    require_count("top_up", size)
    require_whole_replies(judge.scorer)
    if Sight.of(judge.scorer).conversations:
        raise InputError(
            "A review queue cannot hold whole conversations. Drop {top_up}, and list some to label "
            "with {review}.",
            top_up=option("top_up"),
            review=step("review", judge.info.name, sessions=True, since="7d"),
        )


def top_up_queue(
    store: TraceStore,
    name: str,
    size: int,
    selection: Selection,
    judge: StudiedJudge,
    reference: Evaluation,
) -> ToppedUp:
    """Add random traces to the queue `name`, until `size` recent ones wait there for a label."""
    if selection.since is None:
        selection = replace(selection, since=recent_start(store, reference, _RECENT) or _RECENT)
    queue = Waiting(store, name, name)
    drawn_before = replace(selection, tags={**(selection.tags or {}), picked_tag(name): RANDOM})
    waiting = sum(
        queue.is_pending(info.trace_id) and not labels_of(info, name)
        for info in store.search(drawn_before)
    )
    drawn, _ = draw(
        store,
        name,
        selection,
        max(size - waiting, 0),
        RANDOM,
        Counter(),
        is_waiting=queue.is_anywhere,
        unanswered=not Sight.of(judge.scorer).needs_reply,
    )
    cases = still_to_label(store, name, drawn)
    if not cases and not waiting:
        return ToppedUp(queue=name, url=None, added=0, waiting=0)
    _, (reader,) = with_direction([reference], None)
    ids = [case.id for case in cases]
    queued = add_to_queue(name, ids, picked=RANDOM, scale=reader.scale, judges=[judge.scorer])
    queue.reopen(ids)
    return ToppedUp(queue=queued.queue, url=queued.url, added=len(ids), waiting=waiting + len(ids))
