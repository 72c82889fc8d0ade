"""The random draw for a workbook. It continues the draw of `review`, so both make one sample."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.core.errors import InputError, JudgekitError
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.labels.loading import find_labels
from mlflow_judgekit.labels.marks import is_traffic
from mlflow_judgekit.labels.queues import record_pick
from mlflow_judgekit.labels.sampling import MAX_SCANNED, draw, draw_order, handout_tag
from mlflow_judgekit.labels.sessions import conversations_at, session_of, turns_by_session
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.labels.waiting import Waiting
from mlflow_judgekit.study.visible import Sight
from mlflow_judgekit.tracking.store import store_errors


@dataclass(frozen=True)
class Drawn:
    # A draw may also fall on a hard trace that has its label already.
    cases: Sequence[Case]
    considered: int

    @property
    def unlabelled(self) -> list[Case]:
        return [case for case in self.cases if not case.labels]


@dataclass(frozen=True)
class Drawing:
    store: TraceStore
    # The labels' name.
    name: str
    selection: Selection
    # The file's name. Its traces go in no other workbook, and exporting it again brings them back.
    workbook: str
    skips: Counter[Skip] = field(default_factory=Counter)

    def draw(self, n: int, sight: Sight) -> Drawn:
        drawn = self._sessions(n) if sight.conversations else self._traces(n, sight)
        if not drawn.unlabelled:
            raise InputError(
                "There is nothing to label. Whatever matches the filters is labelled {name!r}, "
                "waits in a queue, or is in another workbook. To get a workbook's unlabelled rows "
                "again, export it under the same file name.",
                name=self.name,
            )
        return drawn

    def record(self, drawn: Drawn) -> None:
        store, tag = self.store, handout_tag(self.name)
        replies = store.infos([case.id for case in drawn.cases if not case.turns])
        record_pick(store, list(replies.values()), self.name, RANDOM)
        store.client.each(
            lambda case: store.client.set_trace_tag(str(case.trace_id), tag, self.workbook),
            drawn.unlabelled,
        )

    def _traces(self, n: int, sight: Sight) -> Drawn:
        cases, considered = draw(
            self.store,
            self.name,
            self.selection,
            n,
            RANDOM,
            self.skips,
            is_waiting=self._in_a_queue(),
            workbook=self.workbook,
            unanswered=not sight.needs_reply,
        )
        return Drawn(cases, considered)

    def _in_a_queue(self) -> Callable[[str], bool]:
        # A workbook needs no queues, and some stores have none.
        with suppress(JudgekitError), store_errors():
            return Waiting(self.store, self.name, self.name).is_anywhere
        return lambda trace_id: False

    def _sessions(self, n: int) -> Drawn:
        store, name, tag = self.store, self.name, handout_tag(self.name)
        newest = filter(is_traffic, islice(store.search(self.selection), MAX_SCANNED))
        labelled = {case.session for case in find_labels(store, name, Selection()) if case.turns}
        elsewhere = store.search(Selection(), f"tags.`{tag}` != ''")
        taken = {session_of(i) for i in elsewhere if i.tags.get(tag) not in (None, self.workbook)}
        sessions = set(filter(None, map(session_of, newest))) - labelled - taken
        drawn = sorted(sessions, key=lambda session: draw_order(name, RANDOM, session))[:n]
        cases = conversations_at(store, name, turns_by_session(store, drawn), self.skips)
        return Drawn(sorted(cases, key=lambda case: drawn.index(str(case.session))), len(sessions))
