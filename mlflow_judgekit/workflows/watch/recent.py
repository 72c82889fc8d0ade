"""Finding the labels that came after the reference, and that count as evidence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import Any

from mlflow_judgekit.core.case import Case, groups_of
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.skipped import Skipped, tally
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.judges.built_in import is_per_chunk
from mlflow_judgekit.labels.assessments import label_hints
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.loading import find_labels
from mlflow_judgekit.labels.marks import IMPORTED
from mlflow_judgekit.labels.resolve import Filtered
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.study.evaluation import Evaluation, labels_for
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.sample import Sample
from mlflow_judgekit.study.visible import Sight

_OLDER = (
    Message("labelled traces that are older than the newest trace in the reference evaluation"),
    Message("To count them as recent, select the traces by date."),
)
_UNUSABLE = (
    Message("recent traces with no majority label on the judge's scale"),
    Message("Settle those labels."),
)


@dataclass(frozen=True)
class Recent:
    # The cases that count, with no verdict yet.
    table: VerdictTable
    left_out: Sequence[Skipped]
    # The experiment that holds the traces, if they are stored.
    traces_in: str | None
    # The ids of the reference's cases that pass the user's filters, and so are of the same kind.
    comparable: frozenset[str]

    def like(self, earlier: VerdictTable) -> VerdictTable:
        return earlier.where(lambda case: case.id in self.comparable)


def labels_name(reference: Evaluation) -> str:
    """A file's labels have no name in the store, where they would bear the judge's."""
    return reference.labels_name if reference.context.traces_in else reference.judge.name


def labels_today(
    store: TraceStore, judge: StudiedJudge, reference: Evaluation, labels: Any
) -> LabelSet:
    """Load the labels. It is no error if the usual place holds none, as in a quiet week."""
    given, name = Filtered.of(labels), labels_name(reference)
    is_usual = given.source is None or (isinstance(given.source, str) and given.source == name)
    if is_usual and not is_per_chunk(judge.scorer):
        found = find_labels(store, name, Selection(**given.filters))
    elif given.source is None and not reference.context.traces_in:
        found = LabelSet(name=name, examples=())
    else:
        found = labels_for([reference], replace(given, source=name) if is_usual else labels)
    return Sight.of(judge.scorer).narrow(found)


def recent_in(
    store: TraceStore,
    labels: LabelSet,
    judge: StudiedJudge,
    reference: Evaluation,
    limit: int,
    selection: Selection,
) -> Recent:
    """Return the newest `limit` cases that count. A user's `since` says which traces are recent."""
    known = reference.table.cases
    groups = groups_of([*known, *labels])
    known_groups, known_traces = set(groups[: len(known)]), {c.trace_id for c in known} - {None}
    new = [
        case
        for case, group in zip(labels, groups[len(known) :], strict=True)
        if group not in known_groups and case.trace_id not in known_traces
    ]
    older = set() if selection.since is not None else _older(store, new, known)
    skipped = (*labels.skipped, *tally(Counter({_OLDER: len(older)})))
    fresh = replace(labels[:], examples=tuple(c for c in new if c.id not in older), skipped=skipped)
    comparable = _comparable(store, labels_name(reference), known, selection)
    if all(case.vote(reference.scale) is None for case in fresh):
        unusable = tally(Counter({_UNUSABLE: len(fresh)}))
        return Recent(replace(reference.table, cases=[]), (*skipped, *unusable), None, comparable)
    sample = Sample.on(reference.scale, fresh, judge.info.name)
    evidence = sample.evidence_for([judge], use_held_out=False)
    newest = sorted(evidence.table.cases, key=lambda case: case.timestamp_ms or 0)[-limit:]
    return Recent(
        replace(evidence.table, cases=newest), evidence.left_out, labels.experiment_id, comparable
    )


def _comparable(
    store: TraceStore, name: str, known: Sequence[Case], selection: Selection
) -> frozenset[str]:
    """One slice of the traffic may always have been harder than the whole."""
    alike = LabelSet(examples=tuple(known)).where(**(selection.tags or {})).examples
    if selection.filter_string:
        matching = store.search(
            Selection(filter_string=selection.filter_string), *label_hints(name)
        )
        ids = {info.trace_id for info in matching}
        alike = tuple(case for case in alike if case.trace_id in ids)
    return frozenset(case.id for case in alike)


def recent_start(store: TraceStore, reference: Evaluation, longest: timedelta) -> datetime | None:
    """Return when recent traffic starts, if that is less than `longest` ago."""
    ends_at = (_traffic_ends_at(store, reference.table.cases) or 0) / 1000
    start = datetime.fromtimestamp(ends_at, timezone.utc)
    return start if start > datetime.now(timezone.utc) - longest else None


def _traffic_ends_at(store: TraceStore, cases: Sequence[Case]) -> int | None:
    """Return the time of the newest case, unless it was imported and so bears the import's time."""
    newest = _newest(cases)
    return newest.timestamp_ms if newest and not _imported(store, [newest]) else None


def _older(store: TraceStore, cases: Sequence[Case], known: Sequence[Case]) -> set[str]:
    """Return the ids of the cases from before the reference, which may have been filtered."""
    if (newest := _newest(known)) is None:
        return set()
    older = [c for c in cases if c.timestamp_ms and c.timestamp_ms < (newest.timestamp_ms or 0)]
    if older and _traffic_ends_at(store, known) is None:
        older = _imported(store, older)
    return {case.id for case in older}


def _newest(cases: Sequence[Case]) -> Case | None:
    timed = (case for case in cases if case.timestamp_ms)
    return max(timed, key=lambda case: case.timestamp_ms or 0, default=None)


def _imported(store: TraceStore, cases: Sequence[Case]) -> list[Case]:
    infos = store.infos([case.trace_id for case in cases if case.trace_id])
    imported = {key for key, info in infos.items() if IMPORTED in info.tags}
    return [case for case in cases if case.trace_id in imported]
