"""What people have been asked already. The queues themselves say so, since they can be deleted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from mlflow_judgekit.core.dry_run import is_dry_run
from mlflow_judgekit.labels.queues import api_of
from mlflow_judgekit.labels.traces import TraceStore

_PENDING, _COMPLETE = "pending", "complete"


@dataclass(frozen=True)
class WaitingQueue:
    name: str
    queue_id: str
    # How many of its traces nobody has answered.
    pending: int


class Waiting:
    """The queue that is about to be filled, and the others that ask the same question."""

    def __init__(self, store: TraceStore, question: str, queue: str) -> None:
        self._api, self._question, self._queue = api_of(store), question, queue.strip()
        self._queue_id = self._api.find(self._queue)
        self._own = self._api.members(self._queue_id) if self._queue_id else {}

    def is_member(self, trace_id: str) -> bool:
        return self._api.item_id(trace_id) in self._own

    def is_pending(self, trace_id: str) -> bool:
        return self._own.get(self._api.item_id(trace_id)) == _PENDING

    def is_here(self, trace_id: str) -> bool:
        """Say whether the trace waits in this queue, or was declined there."""
        return self._is_open_in(self._own, trace_id)

    def is_anywhere(self, trace_id: str) -> bool:
        return any(self._is_open_in(members, trace_id) for members in self._all.values())

    def queue_to_answer(self) -> WaitingQueue | None:
        """Return this queue if traces wait in it, or else another in which some do."""
        for (name, queue_id), members in self._all.items():
            if pending := list(members.values()).count(_PENDING):
                return WaitingQueue(name, queue_id, pending)
        return None

    def reopen(self, trace_ids: Iterable[str]) -> None:
        """Ask again about those that are marked as done, since their answer has been deleted."""
        self._move(trace_ids, _COMPLETE, _PENDING)

    def close(self, trace_ids: Iterable[str]) -> None:
        """Stop asking about those that were answered elsewhere, such as in a file."""
        self._move(trace_ids, _PENDING, _COMPLETE)

    def _move(self, trace_ids: Iterable[str], old: str, new: str) -> None:
        moved = [key for key in trace_ids if self._own.get(self._api.item_id(key)) == old]
        if moved and not is_dry_run():
            self._api.set_status(str(self._queue_id), moved, new)
            self._own.update(dict.fromkeys(map(self._api.item_id, moved), new))

    def _is_open_in(self, members: Mapping[str, str], trace_id: str) -> bool:
        return members.get(self._api.item_id(trace_id), _COMPLETE) != _COMPLETE

    @cached_property
    def _all(self) -> dict[tuple[str, str], Mapping[str, str]]:
        """The members of each queue by its name and id, with this queue first."""
        own = {(self._queue, self._queue_id): self._own} if self._queue_id else {}
        asking = self._api.asking(self._question).items()
        others = {
            (name, key): self._api.members(key) for key, name in asking if key != self._queue_id
        }
        return {**own, **others}
