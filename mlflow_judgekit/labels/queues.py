"""Putting traces before people, with a record of how each was picked."""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from mlflow.entities import TraceInfo
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.batching import batched
from mlflow_judgekit.core.case import RANDOM, VOTE
from mlflow_judgekit.core.dry_run import stop_if_dry_run
from mlflow_judgekit.core.errors import InputError, JudgekitError
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.scale import PASS_FAIL, Scale
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.assessments import labels_of, reply_infos
from mlflow_judgekit.labels.labelset import MAX_NAME_LENGTH, require_name
from mlflow_judgekit.labels.marks import picked_tag, pool_tag
from mlflow_judgekit.labels.previews import prepare_earlier_imports, prepare_for_review
from mlflow_judgekit.labels.questions import questions_for
from mlflow_judgekit.labels.queue_apis import (
    DatabricksQueues,
    OpenSourceQueues,
    QueueApi,
    stores_true_for_pass,
)
from mlflow_judgekit.labels.ranks import kinds_by_name, stored_name
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.tracking.links import queue_url
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors


@dataclass(frozen=True)
class Queued(Record):
    queue: str
    queue_id: str
    url: str | None
    # The traces that were not in the queue before.
    added: tuple[str, ...]


def api_of(store: TraceStore, *, grant_access: bool = False) -> QueueApi:
    if store.on_databricks:
        return DatabricksQueues(store.experiment_id, grant_access)
    return OpenSourceQueues(store.experiment_id)


def asks_pass_or_fail(name: str, experiment_id: str) -> bool:
    """Tell whether a review question for this label stores True for a good reply."""
    # A store without review queues has no such question.
    with suppress(JudgekitError), store_errors():
        api = api_of(TraceStore(experiment_id))
        return any(stores_true_for_pass(api.question(own)) for own in kinds_by_name(name))
    return False


def add_to_queue(
    name: str,
    trace_ids: Iterable[str],
    *,
    picked: str,
    kind: str = VOTE,
    pool: Sequence[str] = (),
    ready: Collection[str] = (),
    also: Sequence[str] = (),
    queue: str | None = None,
    scale: Scale = PASS_FAIL,
    judges: Sequence[Scorer] = (),
    reviewers: Sequence[str] = (),
    grant_access: bool = False,
    experiment_id: str | None = None,
) -> Queued:
    """Put traces in a queue that asks for the label `name`, creating what is missing.

    `picked` is "random" for a random draw, or the cause for which they were chosen. It comes back
    as `Case.picked`. `pool` holds the ids of all the traces that a cause chose among, which
    decides when their labels are a fair sample. `also` names further labels to ask for, on the same
    scale. Each question shows the policy of the judge of its name, from `judges` or else from the
    registry. Adding the same traces again changes nothing.

    With a `kind` other than VOTE, it asks for a ruling or a second look, which marks no trace.
    `ready` traces were just stored with their pick and whole previews, and are not read again.
    """
    names = list(dict.fromkeys([name, *also]))
    for asked in names:
        require_name(asked)
    if not picked.strip():
        raise InputError("`picked` is empty. Say how the traces were chosen, such as 'random'.")
    queue = (queue or name).strip()
    if not 0 < len(queue) <= MAX_NAME_LENGTH or queue.lower() == "default":
        raise InputError(
            "The queue name {queue!r:.300} is empty, too long or reserved. Name another with "
            "{option}.",
            queue=queue,
            option=option("queue"),
        )
    stop_if_dry_run()
    ids = list(dict.fromkeys(trace_ids))
    with store_errors():
        store = TraceStore(experiment_id or active_experiment_id())
        unread = [key for key in ids if key not in ready]
        infos = store.infos(unread)
        if missing := [key for key in unread if key not in infos or not store.holds(infos[key])]:
            raise InputError(
                "The experiment has no trace {trace_id!r}. Nothing was queued.", trace_id=missing[0]
            )
        api = api_of(store, grant_access=grant_access)
        stored = [stored_name(asked, kind) for asked in names]
        queue_id = api.ensure(queue, stored, questions_for(names, scale, judges, kind))
        if reviewers:
            api.assign(queue_id, [reviewers] if isinstance(reviewers, str) else reviewers)
        # Marked first, so that no answer can arrive on a hard trace that still looks random.
        for asked in names if kind == VOTE else ():
            _record_pool(store, pool, asked)
            record_pick(store, list(infos.values()), asked, picked)
        prepare_for_review(store, infos.values())
        members = api.members(queue_id)
        prepare_earlier_imports(store, [key for key in members if members[key] == "pending"])
        added = [key for key in ids if api.item_id(key) not in members]
        for batch in batched(added, 100):
            api.add(queue_id, batch)
        return Queued(queue, queue_id, queue_url(store.experiment_id, queue_id), tuple(added))


def _record_pool(store: TraceStore, trace_ids: Sequence[str], name: str) -> None:
    """A trace stays in the first pool that held it."""
    tag, now = pool_tag(name), str(time.time_ns() // 10**6)
    new = [key for key, info in store.infos(trace_ids).items() if tag not in info.tags]
    store.client.each(lambda key: store.client.set_trace_tag(key, tag, now), new)


def record_pick(store: TraceStore, infos: Sequence[TraceInfo], name: str, picked: str) -> None:
    """A random draw marks any trace. A cause marks only one that is neither marked nor labelled."""
    stop_if_dry_run()
    tag = picked_tag(name)

    def record(info: TraceInfo) -> None:
        is_new = tag not in info.tags and not labels_of(info, name)
        if is_new or (picked == RANDOM and info.tags.get(tag) != RANDOM):
            store.client.set_trace_tag(info.trace_id, tag, picked)

    store.client.each(record, reply_infos(store, infos, name))
