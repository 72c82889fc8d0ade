"""Conversations from a file, stored as sessions with a trace for each turn."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from mlflow.entities import Trace

from mlflow_judgekit.core.batching import batched
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.labels.sessions import conversations_at, turns_by_session
from mlflow_judgekit.labels.steps import root_of
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.labels.updating import marks_for, new_trace, plan_update
from mlflow_judgekit.labels.writing import later_turns, trace_id_for, write_spans, write_traces

_BATCH = 200


def import_sessions(
    store: TraceStore, name: str, cases: Sequence[Case], counts: Counter[str], skips: Counter[Skip]
) -> list[Case]:
    """Store what is new, and return the conversations as they now stand.

    `counts` gains the "traces" that were written, and the labels as `plan_update` counts them.
    """
    if not cases:
        return []
    homes = _exported_from_here(store, cases)
    firsts: dict[str, Case] = {}
    traces: list[Trace] = []
    copies: Counter[str] = Counter()
    clock = time.time_ns() // 10**6 - sum(len(case.turns) for case in cases)
    for case in cases:
        if case.id in homes:
            firsts[homes[case.id]] = case
            continue
        # Another reference is the same conversation, and other turns under its id are another.
        text = digest([case.case_id, [turn.content for turn in case.turns]])
        copies[text] += 1
        key = digest([text, copies[text]])
        own = replace(case, session=f"imported-{key}")
        first = new_trace(store, name, trace_id_for(store, key), own, clock + len(traces), skips)
        firsts[first.info.trace_id] = own
        # The labelled trace comes last, so that an interruption leaves no label on half a session.
        traces += [*later_turns(store, first, own), first]
    stored = store.infos([*homes.values(), *(trace.info.trace_id for trace in traces)])
    new = [trace for trace in traces if trace.info.trace_id not in stored]
    for batch in batched(new, _BATCH):
        write_traces(store, batch)
    counts["traces"] += len(new)
    whole = {t.info.trace_id for t in store.with_spans(list(stored.values())) if root_of(t)}
    spanless = stored.keys() - whole
    if unfinished := [t for t in traces if t.info.trace_id in spanless]:
        write_spans(store, [Trace(stored[t.info.trace_id], t.data) for t in unfinished])
    for trace_id, case in firsts.items():
        if trace_id not in stored:
            counts["added"] += len(case.labels)
            continue
        update = plan_update(stored[trace_id], case, name, marks_for(case, name))
        update.write(store.client)
        counts += update.counts
        skips += update.skips
    sessions = turns_by_session(store, {str(case.session) for case in firsts.values()})
    return conversations_at(store, name, sessions, skips)


def _exported_from_here(store: TraceStore, cases: Sequence[Case]) -> dict[str, str]:
    """Map each conversation that is the start of a stored session to that session's first trace."""
    sessions = turns_by_session(store, {case.session for case in cases if case.session})
    stored = {found.session: found for found in conversations_at(store, "", sessions, Counter())}
    return {
        case.id: str(found.trace_id)
        for case in cases
        if (found := stored.get(case.session))
        and [t.content for t in found.turns[: len(case.turns)]] == [t.content for t in case.turns]
    }
