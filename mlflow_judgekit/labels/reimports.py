"""A case that is imported again with another reference is still the same case.

An imported trace's id depends on the reference, so the earlier trace is found by its text instead.
Version 0.1 stored a second trace, and such a split case is put together again when it is loaded.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from mlflow.entities import TraceInfo

from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.labels import assessments
from mlflow_judgekit.labels.cells import as_text
from mlflow_judgekit.labels.files.reading import reply_digest
from mlflow_judgekit.labels.marks import (
    CASE_ID,
    IMPORTED,
    OWN_CASE,
    awaited_tag,
    is_as_imported,
    is_traffic,
    receipts_tag,
    reviewer_of,
)
from mlflow_judgekit.labels.shown import reply_text
from mlflow_judgekit.labels.traces import Selection, TraceStore

Infos = Mapping[str, TraceInfo]
_PREVIEW_COMPARED = 40


def earlier_traces(
    store: TraceStore, name: str, cases: Mapping[str, Case], infos: Infos
) -> tuple[dict[str, str], set[str]]:
    """Match a file's cases, keyed by the trace id that each would get, to the stored `infos`.

    Return the ids that must change to those of earlier traces, and the ids of the older halves of
    the split cases among them.
    """
    lookalikes = _lookalikes(store, cases, infos)
    newest = {
        older.id: parts[-1].id
        for parts in _split_cases(store, name, lookalikes, infos)
        for older in parts[:-1]
    }
    moved = {key: newest[key] for key in cases if key in newest and newest[key] not in cases}
    taken = {*cases, *newest, *moved.values()}
    free = defaultdict(list)
    for stored in lookalikes:
        if stored.id not in taken:
            free[stored.case_id, reply_digest(stored)].append(stored)
    # Equal references are matched first. Another label's reference is never replaced.
    for may_differ in (False, True):
        for key, case in cases.items() if free else ():
            if key in infos or key in moved:
                continue
            candidates = free.get((case.case_id, reply_digest(case)), [])
            for stored in candidates:
                is_replaceable = may_differ and _is_imported_as(infos[stored.id], name)
                if is_replaceable or stored.expectations == case.expectations:
                    moved[key] = stored.id
                    candidates.remove(stored)
                    break
    return moved, set(newest)


def _lookalikes(store: TraceStore, cases: Mapping[str, Case], infos: Infos) -> list[Case]:
    """Load the imported traces that may hold one of the cases under another id, oldest first."""

    def look(case_id: str | None, preview: str | None) -> tuple[str | None, str]:
        # A queued trace's preview has backslashes before what Markdown would read.
        return case_id, "".join((preview or "").replace("\\", "").split())[:_PREVIEW_COMPARED]

    # Version 0.1 wrote a chat's preview as JSON.
    wanted = {
        look(c.case_id, text)
        for c in cases.values()
        for text in (reply_text(c.outputs), c.reply, as_text(c.outputs))
    }
    looks = {
        key: look(info.tags.get(CASE_ID), info.response_preview)
        for key, info in infos.items()
        if IMPORTED in info.tags and is_traffic(info)
    }
    unexplained = wanted & {found for key, found in looks.items() if key not in cases}
    alike = [infos[key] for key, found in looks.items() if found in unexplained]
    traces = store.with_spans(sorted(alike, key=lambda info: info.request_time))
    return [assessments.case_of(trace, None, keep=False) for trace in traces]


def _is_imported_as(info: TraceInfo, name: str) -> bool:
    marks = {receipts_tag(name), awaited_tag(name)}
    return IMPORTED in info.tags and not marks.isdisjoint(info.tags)


def join_split_cases(
    store: TraceStore, name: str, cases: Sequence[Case], infos: Infos
) -> tuple[Case, ...]:
    """Return each split case once, on its newest trace, with the labels of all its traces."""
    by_id = {case.id: case for case in cases}
    for parts in _split_cases(store, name, cases, infos):
        by_id[parts[-1].id] = _joined(name, parts, [infos[part.id] for part in parts])
        for older in parts[:-1]:
            del by_id[older.id]
    return tuple(by_id.values())


def _split_cases(
    store: TraceStore, name: str, cases: Sequence[Case], infos: Infos
) -> Iterator[list[Case]]:
    """Yield the traces of each split case, oldest first."""
    same_text = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.timestamp_ms or 0):
        if _is_imported_as(infos[case.id], name) and OWN_CASE not in infos[case.id].trace_metadata:
            same_text[case.case_id, reply_digest(case)].append(case)
    import_starts = cache(lambda: _import_starts(store))
    for (case_id, _), group in same_text.items():
        if len({_imported_references(infos[case.id]) for case in group}) == 1:
            continue
        if case_id:
            yield group
            continue
        # Without ids, equal rows of one file are separate cases. Each pairs with a row of the next.
        imports = defaultdict(list)
        for case in group:
            imports[import_starts().get(case.id)].append(case)
        if len(imports) > 1 and len(set(map(len, imports.values()))) == 1:
            yield from map(list, zip(*imports.values(), strict=True))


def _imported_references(info: TraceInfo) -> str:
    written = assessments.valid_expectations(info)
    return digest({e.name: e.value for e in written if e.source.source_id == "imported"})


def _import_starts(store: TraceStore) -> dict[str, int]:
    """Return when each trace's import began. One import's traces are a millisecond apart."""
    imported = store.search(Selection(tags={IMPORTED: "true"}))
    starts, start, previous = {}, 0, -2
    for moment, trace_id in sorted((info.request_time, info.trace_id) for info in imported):
        start, previous = start if moment - previous <= 1 else moment, moment
        starts[trace_id] = start
    return starts


def _joined(name: str, parts: Sequence[Case], infos: Sequence[TraceInfo]) -> Case:
    """The newest import counts, except where a person has had their say on any of the traces."""

    def is_overruled(label: Any) -> bool:
        if not assessments.is_human(label) or not is_as_imported(label):
            return False
        reviewer = reviewer_of(label)
        histories = (assessments.history_of(info, label.name, reviewer) for info in infos)
        return any(map(assessments.is_changed_by_a_person, histories))

    kept = [found for info in infos for found in info.assessments if not is_overruled(found)]
    whole = replace(infos[-1], assessments=kept)
    references = assessments.expectations_of(whole) or {}
    references |= assessments.expectations_of(whole, by_people=True) or {}
    picks = [part.picked for part in parts if part.labels] or [parts[-1].picked]
    return replace(
        parts[-1],
        labels=assessments.labels_of(whole, name),
        expectations=references or None,
        tags={key: value for part in parts for key, value in part.tags.items()},
        picked=RANDOM if RANDOM in picks else picks[-1],
    )
