"""A label file, stored as traces with people's feedback."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mlflow.entities import Trace, TraceInfo
from typing_extensions import Unpack

from mlflow_judgekit.core.batching import batched
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.garbage import fewer_collections
from mlflow_judgekit.core.keywords import with_language
from mlflow_judgekit.core.message import Message, plural
from mlflow_judgekit.core.record import UNLISTED
from mlflow_judgekit.core.skipped import Skip, tally
from mlflow_judgekit.core.step import option, step
from mlflow_judgekit.judges.registry import is_registered
from mlflow_judgekit.labels.assessments import reply_info
from mlflow_judgekit.labels.attaching import named_traces
from mlflow_judgekit.labels.browsing import browsing_changes
from mlflow_judgekit.labels.confirming import confirm_stored
from mlflow_judgekit.labels.file_traces import as_first_imported, read_cases
from mlflow_judgekit.labels.files.options import LABEL_OPTIONS, FileOptions, given_options
from mlflow_judgekit.labels.files.reading import LabelFile, reply_digest
from mlflow_judgekit.labels.handouts import (
    name_to_store,
    protect_unsigned_labels,
    with_conversations,
)
from mlflow_judgekit.labels.labelset import LabelSet, require_name
from mlflow_judgekit.labels.loading import KEPT_TRACES, find_labels, read_traces, with_picks_settled
from mlflow_judgekit.labels.marks import CASE_ID, IMPORTED, TURNS_SEEN
from mlflow_judgekit.labels.picks import with_changes
from mlflow_judgekit.labels.previews import prepare_for_review, shows_a_reference
from mlflow_judgekit.labels.reimports import earlier_traces
from mlflow_judgekit.labels.session_imports import import_sessions
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.labels.updating import marks_for, new_trace, plan_update
from mlflow_judgekit.labels.writing import storable, trace_id_for, write_spans, write_traces
from mlflow_judgekit.report.document import Document, Headline, Note
from mlflow_judgekit.report.progress import progress
from mlflow_judgekit.tracking.server import require_current_server
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors

_BATCH = 200


@dataclass(frozen=True, kw_only=True, repr=False)
class ImportedLabels(LabelSet):
    """The file's cases as they now stand in the store, and what the import did."""

    traces_added: int
    labels_added: int
    labels_changed: int
    labels_unchanged: int
    # Ids that an earlier import stored with other text, under this name.
    reused_ids: tuple[str, ...]
    # Whether a judge of this name is registered.
    has_judge: bool = field(default=False, metadata=UNLISTED)

    def document(self) -> Document:
        done = Message(
            "Traces added: {traces:,}. Labels added: {added:,}; changed: {changed:,}; already "
            "there: {unchanged:,}.",
            traces=self.traces_added,
            added=self.labels_added,
            changed=self.labels_changed,
            unchanged=self.labels_unchanged,
        )
        notes = [done, *self._unread_columns()]
        if self.reused_ids:
            reused = plural(
                "The id {id!r} came with other text before. The earlier trace keeps its labels and "
                "still counts. If the new text replaces it, delete it in the MLflow UI.",
                "{n:,} ids, such as {id!r}, came with other text before. The earlier traces keep "
                "their labels and still count. If the new text replaces them, delete them in the "
                "MLflow UI.",
                n=len(self.reused_ids),
                id=self.reused_ids[0],
            )
            notes.append(reused)
        blocks = [
            Headline(self._summary(), "good", self._next_step()),
            *map(Note, notes),
            *self._blocks(),
        ]
        return Document(Message("Imported: {name}", name=self.name), blocks)

    def _next_step(self) -> Message:
        if not self.n:
            return Message(
                "Have people label them with {review}.", review=step("review", self.name)
            )
        if self.has_judge:
            evaluate = step("evaluate", self.name)
            return Message("Run {command} to measure the judge.", command=evaluate)
        return Message(
            "Check them with {check}, then measure your judge against them.",
            check=step("check_labels", self.name),
        )

    def _unread_columns(self) -> Iterator[Message]:
        """A column under an unknown header becomes a tag, which no judge or writer reads."""
        tags = ", ".join(map(repr, sorted({key for case in self.examples for key in case.tags})))
        missing = [case.shown_id for case in self.examples if case.inputs is None]
        if tags and len(missing) == len(self.examples):
            yield Message(
                "No case has inputs. If one of the columns kept as tags ({tags}) holds them, name "
                "it with {inputs}. Delete these traces first, or both will count.",
                tags=tags,
                inputs=option("inputs"),
            )
        elif missing:
            yield plural(
                "{n:,} case ({id}) has no question, so a judge is shown only its reply.",
                "{n:,} cases, such as {id}, have no question, so a judge is shown only their "
                "replies.",
                n=len(missing),
                id=missing[0],
            )
        if tags and self and not any(label.reason for case in self for label in case.labels):
            yield Message(
                "No case has a reason. If one of the columns kept as tags ({tags}) holds it, name "
                "it with {reason}.",
                tags=tags,
                reason=option("reason"),
            )


@with_language
def import_labels(source: Any, name: str, **options: Unpack[FileOptions]) -> ImportedLabels:
    """Store a label file or a DataFrame in the active experiment, as traces with people's labels.

    Nothing is written unless the whole file is sound. Importing again adds only what is new or
    changed, and never overrides a label or a reference that a person made or edited in MLflow.

    Args:
        source: The path of a CSV, TSV, xlsx, JSON or JSON Lines file, a DataFrame, an MLflow
            evaluation dataset, or a list of dicts.
        name: The labels' name, which is the judge's.
        **options: How to read the file. `id`, `trace_id`, `inputs`, `outputs`, `label`, `reason`,
            `reviewer`, `ruling` and `expectations` each name the column with that role, a dotted
            path to it, or "none". `classes` lists the labels of a scale that is neither pass/fail
            nor whole numbers. `encoding` and `quoting` are a text file's. `sheet` names the sheet
            of a workbook. For labels on whole conversations, `conversation` names a column of
            messages, or `session` the column that the turns of one share.

    Returns:
        The file's cases as a `LabelSet`, with counts of what was added and changed.

    Example:
        >>> jk.import_labels("labels.csv", "refund_policy", encoding="cp932").show()
    """
    require_name(name)
    given = given_options(options, LABEL_OPTIONS)
    file = read_cases(source, name, given)
    name = name_to_store(file, name)
    with store_errors(), fewer_collections():
        require_current_server()
        store = TraceStore(active_experiment_id())
        protect_unsigned_labels(store, file, source)
        file = with_conversations(file)
        earlier = store.search(Selection(tags={IMPORTED: "true"}))
        infos = {i.trace_id: i for i in earlier if TURNS_SEEN not in i.trace_metadata}
        file = as_first_imported(file, source, name, given, store, infos)
        conversations = [storable(store, row.case) for row in file.cases if row.case.turns]
        file = replace(file, cases=[row for row in file.cases if not row.case.turns])
        cases = _by_trace(file, store, name, infos)
        moved, older_halves = earlier_traces(store, name, cases, infos)
        cases = {moved.get(key, key): storable(store, case) for key, case in cases.items()}
        infos = {key: i for key, i in infos.items() if key in cases or key not in older_halves}
        importer = _Importer(store, name, infos, file.skips)
        with progress(Message("Importing"), len(cases)) as advance:
            written = importer.store_all(cases, advance)
        new = {key: bool(case.labels) for key, case in cases.items() if key not in infos}
        confirm_stored(store, name, new)
        stored = with_picks_settled(store, name, written)
        sessions = import_sessions(store, name, conversations, importer.counts, file.skips)
        updated = (infos[key] for key in cases if key in infos)
        stored = with_changes(stored, browsing_changes(store, name, updated))
        if older_halves:
            whole = {case.id: case for case in find_labels(store, name, Selection()).examples}
            stored = tuple(whole.get(case.id, case) for case in stored)
    return ImportedLabels(
        name=name,
        examples=(*stored, *sessions),
        skipped=tally(file.skips),
        experiment_id=store.experiment_id,
        traces_added=len(cases.keys() - infos.keys()) + importer.counts["traces"],
        labels_added=importer.counts["added"],
        labels_changed=importer.counts["changed"],
        labels_unchanged=importer.counts["unchanged"],
        reused_ids=_reused_ids(cases, infos, name),
        has_judge=is_registered(name),
    )


def _by_trace(
    file: LabelFile, store: TraceStore, name: str, infos: dict[str, TraceInfo]
) -> dict[str, Case]:
    """Return the cases by the id of their trace. Named traces are added to `infos`."""
    named, stored = named_traces(file, store, name)
    infos.update((info.trace_id, info) for info in named.values())
    cases: dict[str, Case] = {}
    for row in file.cases:
        found = stored.get(row.first.trace_id or "")
        if found and (row.first.attaches or reply_digest(found) == reply_digest(row.case)):
            trace_id = found.id
        else:
            trace_id = trace_id_for(store, row.case.id)
        if cases.setdefault(trace_id, row.case) is not row.case:
            problem = Message(
                "Another row means the same trace. Give both the same id, or remove one."
            )
            file.problems.add_role(row.first, "trace_id", problem)
    file.problems.refuse_any()
    return cases


def _reused_ids(
    cases: Mapping[str, Case], infos: Mapping[str, TraceInfo], name: str
) -> tuple[str, ...]:
    others = {
        info.tags.get(CASE_ID)
        for key, info in infos.items()
        if key not in cases and any(found.name == name for found in info.assessments)
    }
    ids = dict.fromkeys(case.case_id for case in cases.values())
    return tuple(case_id for case_id in ids if case_id and case_id in others)


class _Importer:
    def __init__(
        self, store: TraceStore, name: str, infos: Mapping[str, TraceInfo], skips: Counter[Skip]
    ) -> None:
        self.store, self.name, self.infos, self.skips = store, name, infos, skips
        self.counts: Counter[str] = Counter()
        self.clock = time.time_ns() // 10**6

    def store_all(
        self, cases: Mapping[str, Case], advance: Callable[[int], Any]
    ) -> tuple[Case, ...]:
        stored: list[Case] = []
        for ids in batched(list(cases), _BATCH):
            traces = self._add({key: cases[key] for key in ids if key not in self.infos})
            traces |= self._update({key: cases[key] for key in ids if key in self.infos})
            keep = len(cases) <= KEPT_TRACES
            stored += read_traces(
                map(traces.__getitem__, ids), self.name, self.skips, keep=keep, unanswered=True
            )
            advance(len(ids))
        return tuple(stored)

    def _build(self, trace_id: str, case: Case, time_ms: int) -> Trace:
        return new_trace(self.store, self.name, trace_id, case, time_ms, self.skips)

    def _add(self, cases: Mapping[str, Case]) -> dict[str, Trace]:
        # A millisecond apart, so that loading gives them back in the file's order.
        traces = {
            key: self._build(key, case, time_ms)
            for time_ms, (key, case) in enumerate(cases.items(), self.clock)
        }
        self.clock += len(cases)
        if traces:
            write_traces(self.store, list(traces.values()))
        self.counts["added"] += sum(len(case.labels) for case in cases.values())
        return traces

    def _update(self, cases: Mapping[str, Case]) -> dict[str, Trace]:
        infos = [self.infos[key] for key in cases]
        data = {trace.info.trace_id: trace.data for trace in self.store.with_spans(infos)}
        unfinished = [
            Trace(info, self._build(key, cases[key], info.request_time).data)
            for key, info in zip(cases, infos, strict=True)
            if key not in data or not data[key].spans
        ]
        if unfinished:
            write_spans(self.store, unfinished)
            data |= {trace.info.trace_id: trace.data for trace in unfinished}
        updates = [
            plan_update(
                reply_info(Trace(self.infos[key], data[key]), self.name),
                case,
                self.name,
                marks_for(case, self.name),
            )
            for key, case in cases.items()
        ]
        if updates and self.store.client.can_write_together:
            self.store.client.write_together([update.write for update in updates])
        else:
            self.store.client.each(lambda update: update.write(self.store.client), updates)
        for update in updates:
            self.counts += update.counts
            self.skips += update.skips
        changed = self.store.infos(
            [u.info.trace_id for u in updates if u.assessments or u.tags or u.receipts]
        )
        prepare_for_review(self.store, filter(shows_a_reference, changed.values()))
        return {key: Trace(changed.get(key, self.infos[key]), data[key]) for key in cases}
