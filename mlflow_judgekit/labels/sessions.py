"""Whole conversations: a session's traces, and the labels that people gave it as a whole."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from mlflow.entities import Trace, TraceInfo

from mlflow_judgekit.core.case import Case, conversation
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.record import plain
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.core.turns import Turn
from mlflow_judgekit.labels import assessments
from mlflow_judgekit.labels.assessments import labels_of, session_info
from mlflow_judgekit.labels.marks import (
    CASE_ID,
    TURNS_SEEN,
    awaited_tag,
    is_as_imported,
    is_traffic,
    tags_of,
)
from mlflow_judgekit.labels.ranks import kinds_by_name
from mlflow_judgekit.labels.steps import root_of, tool_calls_of
from mlflow_judgekit.labels.traces import PAGE, Selection, TraceStore, is_safe_in_filter
from mlflow_judgekit.tracking.spans import SESSION, texts_of

# A search for one session takes about as long as reading this many traces in one pass.
_TRACES_PER_SEARCH = 20
# Up to this many, each turn keeps its trace. Beyond it, they are fetched again for the judge.
_KEPT_TURNS = 2_000
OUTGROWN = (
    Message("Labels that were given before a session's later turns, which another reviewer saw"),
    Message("Label the session again, as it is now."),
)
INCOMPLETE = (
    Message("Sessions whose labelled turns are missing or unfinished"),
    Message("If an import was interrupted, run it again. Otherwise label the session again."),
)
OTHER_LEVEL = (
    Message("Labels on a group of sessions, or on another session than their trace's"),
    Message("Label each session by itself, on its own page."),
)


def session_of(info: TraceInfo) -> str | None:
    return info.trace_metadata.get(SESSION) or None


def labelled_sessions(
    store: TraceStore, name: str, infos: Iterable[TraceInfo], skips: Counter[Skip]
) -> list[Case]:
    """Return the sessions that have, or await, a label on one of these traces."""
    wanted = {str(session_of(info)) for info in infos if _is_asked_about(info, name, skips)}
    return conversations_at(store, name, turns_by_session(store, wanted), skips)


def _is_asked_about(info: TraceInfo, name: str, skips: Counter[Skip]) -> bool:
    is_awaited = awaited_tag(name) in info.tags and TURNS_SEEN in info.trace_metadata
    names = kinds_by_name(name)
    for found in filter(assessments.is_human, filter(assessments.is_valid, info.assessments)):
        about = (found.metadata or {}).get(SESSION)
        skips[OTHER_LEVEL] += found.name in names and about not in (None, session_of(info))
    return bool(labels_of(session_info(info), name, skips)) or is_awaited


def turns_by_session(store: TraceStore, sessions: Collection[str]) -> dict[str, list[TraceInfo]]:
    """Return every trace of these sessions, in the order in which MLflow shows them to a judge."""
    found = {info.trace_id: info for info in _search_sessions(store, sessions)}
    turns = defaultdict(list)
    for info in sorted(found.values(), key=lambda info: (info.request_time, info.trace_id)):
        if (session := session_of(info)) in sessions and is_traffic(info):
            turns[str(session)].append(info)
    return dict(turns)


def _search_sessions(store: TraceStore, sessions: Collection[str]) -> Iterable[TraceInfo]:
    """Return at least these sessions' traces, at a cost that does not grow with the experiment."""
    everything = store.search(Selection())
    # Databricks documents no LIKE for metadata, and each refused filter would read every trace.
    if store.on_databricks and not all(map(is_safe_in_filter, sessions)):
        return everything
    if (affordable := _TRACES_PER_SEARCH * len(sessions)) >= PAGE:
        newest = list(islice(everything, affordable + 1))
        if len(newest) <= affordable:
            return newest
    hints = map(_session_hint, sessions)
    found = store.client.each(lambda hint: list(store.search(Selection(), hint)), hints)
    return chain.from_iterable(found)


def _session_hint(session: str) -> str:
    if is_safe_in_filter(session):
        return f"metadata.`{SESSION}` = '{session}'"
    # A filter has no escapes, so a wildcard stands for each character that it might misread.
    pattern = re.sub(r"\W+", "%", session)
    return f"metadata.`{SESSION}` LIKE '{pattern}'"


def conversations_at(
    store: TraceStore,
    name: str,
    sessions: Mapping[str, Sequence[TraceInfo]],
    skips: Counter[Skip],
) -> list[Case]:
    """Return each session as it was when it was last labelled, or as it is if it never was."""
    seen = {session: _as_labelled(infos, name, skips) for session, infos in sessions.items()}
    wanted = [info for infos, _ in seen.values() for info in infos]
    keep = len(wanted) <= _KEPT_TURNS
    turns = {
        trace.info.trace_id: _turn(trace, keep=keep)
        for trace in store.with_spans(wanted)
        if root_of(trace)
    }
    cases = []
    for session, (infos, whole) in seen.items():
        if not infos or any(info.trace_id not in turns for info in infos):
            skips[INCOMPLETE] += 1
            continue
        case = conversation(
            f"session {session}",
            [turns[info.trace_id] for info in infos],
            expectations=assessments.expectations_of(session_info(infos[0])),
            labels=labels_of(whole, name),
            tags=tags_of(whole),
            trace_id=whole.trace_id,
            case_id=whole.tags.get(CASE_ID, session),
            picked=assessments.picked_of(whole, name),
            timestamp_ms=whole.request_time,
            session=session,
        )
        cases.append(case)
    return cases


def _as_labelled(
    infos: Sequence[TraceInfo], name: str, skips: Counter[Skip]
) -> tuple[Sequence[TraceInfo], TraceInfo]:
    """Return the turns that the latest reviewer saw, and the assessments that are about those."""
    about = [found for info in infos for found in session_info(info).assessments]
    whole = replace(infos[0], assessments=about)
    lengths = {
        found.assessment_id: turns_seen(found, infos)
        for found in filter(assessments.is_human, about)
        if found.name in kinds_by_name(name) and assessments.is_valid(found)
    }
    longest = max(lengths.values(), default=len(infos))
    kept = [found for found in about if lengths.get(found.assessment_id, longest) == longest]
    current = replace(whole, assessments=kept)
    skips[OUTGROWN] += len(labels_of(whole, name)) - len(labels_of(current, name))
    return infos[:longest] if longest <= len(infos) else [], current


def turns_seen(label: Any, infos: Sequence[TraceInfo]) -> int:
    """A reviewer saw the turns that had ended by then. A label from a file says how many it had."""
    stated = (label.metadata or {}).get(TURNS_SEEN, "")
    if stated.isdecimal() and is_as_imported(label):
        return int(stated)
    seen = [_had_ended(info, label.last_update_time_ms) for info in infos]
    # If a turn was unfinished while later ones had ended, it is not known what the reviewer saw.
    return sum(seen) if all(seen[: sum(seen)]) else 0


def _had_ended(info: TraceInfo, time_ms: int) -> bool:
    # The turns of an imported conversation are stored at once, under made-up times.
    if TURNS_SEEN in info.trace_metadata:
        return True
    ended = info.request_time + (info.execution_duration or 0)
    return bool(ended <= time_ms and info.state != "IN_PROGRESS")


def _turn(trace: Trace, *, keep: bool) -> Turn:
    inputs, outputs = plain(texts_of(root_of(trace)))
    return Turn(inputs, outputs, tool_calls_of(trace), trace.info.trace_id, trace if keep else None)
