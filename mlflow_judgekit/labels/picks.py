"""Which labels are a fair sample, once some traces have been picked for a cause.

A pick splits its pool in two: the picked traces, which are hard, and the rest, which are therefore
easy. Neither part is a fair sample by itself. So their labels count in the pool's own proportions,
and a fully labelled pool counts whole. Labels from before the pick, and random draws, always count.

This looks at the whole experiment, so that no filter or slice can change the answer.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from mlflow.entities import TraceInfo

from mlflow_judgekit.core.case import CORRECTION, RANDOM, Case
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.labels import assessments
from mlflow_judgekit.labels.assessments import labels_of, picked_of, run_of
from mlflow_judgekit.labels.marks import (
    IMPORTED,
    awaited_tag,
    is_traffic,
    picked_tag,
    pool_tag,
    receipts_tag,
)
from mlflow_judgekit.labels.ranks import kinds_by_name
from mlflow_judgekit.labels.searching import search_labelled
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.tracking.feedback_names import SCORE, is_named_after, without_run_mark

# A pick passed over the trace, and too few of the picked ones are labelled to balance its label.
UNPICKED = "unpicked"
# After this many unlabelled traces, a pool's proportions are taken from the part seen so far.
MAX_UNLABELLED_SCANNED = 2_000


@dataclass(frozen=True)
class _Member:
    """A trace of a pool. Times are in milliseconds."""

    info: TraceInfo
    # The search clause that finds its pool. It is empty if the pick left no record of the pool.
    pool: str
    picked_at: float
    labelled_at: float | None


def with_fair_picks(
    store: TraceStore, name: str, cases: Sequence[Case], unstored: Iterable[TraceInfo] = ()
) -> tuple[Case, ...]:
    """Return the cases, with `picked` of RANDOM for exactly the labels that are a fair sample."""
    is_labelled = any(case.labels for case in cases)
    return with_changes(cases, pick_changes(store, name, unstored) if is_labelled else {})


def with_changes(cases: Iterable[Case], changes: Mapping[str, str]) -> tuple[Case, ...]:
    """Return the cases with the `picked` that `changes` gives for their ids."""
    return tuple(
        replace(case, picked=changes[case.id]) if case.id in changes else case for case in cases
    )


def pick_changes(
    store: TraceStore, name: str, unstored: Iterable[TraceInfo] = ()
) -> dict[str, str]:
    """Return the `picked` of each labelled trace that its pool overrules, by trace id.

    `unstored` are traces whose labels are in a file, and not in the store.
    """
    tag = picked_tag(name)
    picked = store.search(Selection(), f"tags.`{tag}` != '{RANDOM}'")
    if all(info.tags.get(tag, RANDOM) == RANDOM for info in picked):
        return {}
    searched = search_labelled(store, name, Selection())
    stored = assessments.reply_infos(store, (i for i in searched if labels_of(i, name)), name)
    names = kinds_by_name(name)
    labelled = {info.trace_id: _member(info, name, math.inf) for info in unstored}
    for info in filter(lambda info: labels_of(info, name), stored):
        own = (a for a in info.assessments if a.name in names and assessments.is_human(a))
        labelled[info.trace_id] = _member(info, name, min(a.create_time_ms or 0 for a in own))
    pools = defaultdict(list)
    for member in labelled.values():
        if _is_eligible(member, name):
            pools[member.pool].append(member)
    changes: dict[str, str] = {}
    for pool, members in pools.items():
        if pool:
            changes |= _Pool(store, name, pool, labelled).changes(members)
        # All that is known of an unrecorded pick is that it came before its traces' labels.
        elif times := [m.labelled_at or math.inf for m in members if _is_picked(m, name)]:
            changes |= _Pool(store, name, pool, labelled, min(times)).changes(members)
    return changes


def _member(info: TraceInfo, name: str, labelled_at: float | None) -> _Member:
    """A trace belongs to the first pool that held it. `score` marks its pool with its feedback."""
    records = [
        (float(found.create_time_ms or 0), f"attributes.run_id = '{run_of(found)}'")
        for found in info.assessments
        if without_run_mark(found.name).endswith(SCORE)
        and found.source.source_id == "judgekit"
        and run_of(found)
        # The labels of a rubric are named after it and a criterion.
        and (
            f"{name}_".startswith(without_run_mark(found.name).removesuffix("score"))
            or is_named_after(found.name, name, SCORE)
        )
    ]
    if (moment := info.tags.get(pool_tag(name), "")).isdecimal():
        records.append((float(moment), f"tags.`{pool_tag(name)}` = '{moment}'"))
    picked_at, pool = min(records, default=(math.inf, ""))
    return _Member(info, pool, picked_at, labelled_at)


def _is_picked(member: _Member, name: str) -> bool:
    return bool(member.info.tags.get(picked_tag(name), RANDOM) != RANDOM)


def _is_eligible(member: _Member, name: str) -> bool:
    """A row that was imported with its label was drawn elsewhere, from an unknown pool."""
    tags = member.info.tags
    came_labelled = (
        IMPORTED in tags
        and receipts_tag(name) in tags
        and awaited_tag(name) not in tags
        and (member.labelled_at or 0) < member.picked_at
    )
    return is_traffic(member.info) and not came_labelled


@dataclass(frozen=True)
class _Pool:
    store: TraceStore
    name: str
    clause: str
    # Every labelled trace of the experiment, by id.
    labelled: Mapping[str, _Member]
    # A pool without a record is taken to be all the traffic up to this time.
    until: float = math.inf

    def changes(self, labelled: Sequence[_Member]) -> dict[str, str]:
        members = list(filter(self._holds, labelled))
        if all(_is_picked(member, self.name) for member in members):
            return {}
        picked, rest = self._parts(members)
        # A correction is no part of a sample, unless every other trace was looked at too.
        rest = [member for member in rest if picked_of(member.info, self.name) != CORRECTION]
        scanned = self._scan(MAX_UNLABELLED_SCANNED if rest else 1)
        is_split = any(_is_picked(member, self.name) for member in scanned)
        if is_split and all(member.labelled_at is not None for member in scanned):
            return {member.info.trace_id: RANDOM for member in members}
        all_picked, all_rest = self._parts(scanned)
        if not (rest and all_picked):
            return {}
        picked_ids, rest_ids = ([m.info.trace_id for m in part] for part in (picked, rest))
        return balanced(picked_ids, rest_ids, len(all_picked) / max(len(all_rest), 1))

    def _holds(self, member: _Member) -> bool:
        is_here = member.pool == self.clause and member.info.request_time <= self.until
        return is_here and _is_eligible(member, self.name)

    def _scan(self, most_unlabelled: int) -> list[_Member]:
        """Return the pool's traces, newest first, up to that many unlabelled ones."""
        members = []
        for info in self.store.search(Selection(), *filter(None, [self.clause])):
            member = self.labelled.get(info.trace_id) or _member(info, self.name, None)
            if self._holds(member):
                members.append(member)
                most_unlabelled -= member.labelled_at is None
                if not most_unlabelled:
                    break
        return members

    def _parts(self, members: Iterable[_Member]) -> tuple[list[_Member], list[_Member]]:
        """Return the picked traces and the rest, without those whose labels count anyway."""
        picked: list[_Member] = []
        rest: list[_Member] = []
        for member in members:
            is_drawn = member.info.tags.get(picked_tag(self.name)) == RANDOM
            is_earlier = (member.labelled_at or math.inf) < min(member.picked_at, self.until)
            if not (is_drawn or is_earlier):
                (picked if _is_picked(member, self.name) else rest).append(member)
        return picked, rest


def balanced(picked: Sequence[str], rest: Sequence[str], picked_per_rest: float) -> dict[str, str]:
    """Keep as many labels of each part as the other part's can balance, to the nearest trace."""
    picked_kept = round(len(rest) * picked_per_rest)
    rest_kept = math.floor((len(picked) + 0.5) / picked_per_rest)
    # The order of digests says nothing about the traces, and is always the same.
    return {
        **dict.fromkeys(sorted(picked, key=digest)[:picked_kept], RANDOM),
        **dict.fromkeys(sorted(rest, key=digest)[rest_kept:], UNPICKED),
    }
