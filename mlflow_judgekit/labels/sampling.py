"""Random draws of traces that nobody has been asked about yet."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

from mlflow.entities import TraceInfo

from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.labels.assessments import labels_of, picked_of, reply_infos
from mlflow_judgekit.labels.browsing import browsing_changes
from mlflow_judgekit.labels.loading import cases_at
from mlflow_judgekit.labels.marks import is_traffic, picked_tag
from mlflow_judgekit.labels.picks import pick_changes
from mlflow_judgekit.labels.queues import record_pick
from mlflow_judgekit.labels.traces import Selection, TraceStore

MAX_SCANNED = 20_000


def draw_order(name: str, picked: str, trace_id: str) -> str:
    """Return a trace's place in a fixed shuffle. `estimate` recognises a random draw by it."""
    return digest([name, picked, trace_id])


def handout_tag(name: str) -> str:
    """Holds the file name of the workbook in which a trace was handed out for labelling."""
    return f"judgekit.handout.{digest(name)}"


def draw(
    store: TraceStore,
    name: str,
    selection: Selection,
    size: int,
    picked: str,
    skips: Counter[Skip],
    *,
    is_waiting: Callable[[str], bool],
    workbook: str | None = None,
    unanswered: bool = False,
) -> tuple[list[Case], int]:
    """Return up to `size` traces, and the number that they were drawn from.

    A random sample may draw any trace whose label does not count yet, such as one that was picked
    for being hard. Without those it would be a sample of the easy traces.

    `is_waiting` says whether a trace id is still in a queue. An unanswered one that is not can be
    drawn again. A draw for a `workbook` leaves out the traces of other workbooks. A queue takes
    those last, since a workbook may never come back.
    """
    shuffled, changes = _shuffled(store, name, selection, picked), {}
    if picked == RANDOM:
        changes = pick_changes(store, name) | browsing_changes(store, name, shuffled)

    def is_open(info: TraceInfo) -> bool:
        counts = changes.get(info.trace_id, picked_of(info, name)) == RANDOM
        if picked == RANDOM and not counts:
            return True
        if labels_of(info, name):
            return False
        if picked_tag(name) not in info.tags:
            return True
        # A trace keeps the mark of a random draw, so a pick for a cause would bias that sample.
        return (picked == RANDOM or not counts) and not is_waiting(info.trace_id)

    infos = list(filter(is_open, shuffled))
    tag = handout_tag(name)
    if workbook:
        infos = [info for info in infos if info.tags.get(tag, workbook) == workbook]
    else:
        infos.sort(key=lambda info: tag in info.tags)
    waiting = iter(infos)
    drawn: list[Case] = []
    while batch := list(islice(waiting, size - len(drawn))):
        drawn += cases_at(store, batch, name, skips, unanswered=unanswered).examples
    return drawn, len(infos)


def still_to_label(store: TraceStore, name: str, drawn: Sequence[Case]) -> list[Case]:
    """Return the unlabelled traces of a random draw. The others are marked, so that they count."""
    answered = store.infos([case.id for case in drawn if case.labels])
    record_pick(store, list(answered.values()), name, RANDOM)
    return [case for case in drawn if not case.labels]


def shuffled_unlabelled(
    store: TraceStore, name: str, selection: Selection, order: str
) -> list[TraceInfo]:
    """Return the unlabelled traces, even those that wait in a queue, as `order` shuffles them."""
    return [info for info in _shuffled(store, name, selection, order) if not labels_of(info, name)]


def _shuffled(store: TraceStore, name: str, selection: Selection, order: str) -> list[TraceInfo]:
    newest = reply_infos(store, islice(store.search(selection), MAX_SCANNED), name)
    # The same traces give the same draw, so an interrupted run finds its verdicts in the journal.
    return sorted(filter(is_traffic, newest), key=lambda i: draw_order(name, order, i.trace_id))
