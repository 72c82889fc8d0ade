"""Which labels are a fair sample, once people have labelled with a judge's verdict in view.

People who browse traces correct the wrong verdicts and pass over most of the right ones, so their
corrections do not count. But then their other labels flatter the judge, if they gave those only
where they agreed with it. So both kinds count or neither does.

This looks at the whole experiment, so that no filter or slice can change the answer.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from mlflow.entities import TraceInfo

from mlflow_judgekit.core.case import CONFIRMATION, CORRECTION, RANDOM
from mlflow_judgekit.core.direction import said, says_good_or_bad
from mlflow_judgekit.labels.assessments import (
    is_human,
    is_verdict,
    labels_of,
    on_reply,
    picked_of,
    session_info,
)
from mlflow_judgekit.labels.marks import IMPORTED, picked_tag
from mlflow_judgekit.labels.picks import pick_changes
from mlflow_judgekit.labels.searching import search_labelled
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.tracking.spans import SESSION

# Other labels still count if leaving out the corrections hides less than this share of the
# disagreements, since people then mostly gave a label whatever the verdict was.
MAX_SHARE_HIDDEN = 0.2


def browsing_changes(store: TraceStore, name: str, infos: Iterable[TraceInfo]) -> dict[str, str]:
    """Return the `picked` of each case that this rule overrules, by case id.

    `infos` are the traces in question. The store is searched only if the rule may affect them.
    """
    if not any(_follows_a_verdict(info, name) for info in _by_case(infos, name).values()):
        return {}
    judged = _by_case(search_labelled(store, name, Selection()), name)
    is_all_labelled = all(labels_of(info, name) for info in judged.values())
    # In a pick's pool, the pool has the last word.
    pooled = pick_changes(store, name)
    browsed = {key: info for key, info in judged.items() if key not in pooled}
    return changes_among(browsed, name, is_all_labelled=is_all_labelled)


def changes_among(
    cases: Mapping[str, TraceInfo], name: str, *, is_all_labelled: bool = False
) -> dict[str, str]:
    """Apply the rule. Each info holds only the assessments that are about its case."""
    corrections = {key for key, info in cases.items() if picked_of(info, name) == CORRECTION}
    if not corrections:
        return {}
    if is_all_labelled and len(corrections) < len(cases):
        return dict.fromkeys(corrections, RANDOM)
    others = [
        key
        for key, info in cases.items()
        if key not in corrections and _follows_a_verdict(info, name)
    ]
    disagreements = len(corrections) + sum(_contradicts(cases[key], name) for key in others)
    hides_many = len(corrections) >= MAX_SHARE_HIDDEN * disagreements
    return dict.fromkeys(others, CONFIRMATION) if hides_many else {}


def _by_case(infos: Iterable[TraceInfo], name: str) -> dict[str, TraceInfo]:
    """Return the assessments of each reply and each session that has a judge's verdict."""
    cases, sessions = {}, defaultdict(list)
    for info in infos:
        if any(found.name == name for found in info.assessments):
            cases[info.trace_id] = replace(info, assessments=on_reply(info))
            sessions[info.trace_metadata.get(SESSION)].append(info)
    for session, turns in sessions.items():
        if about := [found for info in turns for found in session_info(info).assessments]:
            first = min(turns, key=lambda info: (info.request_time, info.trace_id))
            cases[f"session {session}"] = replace(first, assessments=about)
    return {key: info for key, info in cases.items() if _verdicts(info, name)}


def _verdicts(info: TraceInfo, name: str) -> list[Any]:
    named = (found for found in info.assessments if found.name == name and is_verdict(found))
    return sorted(named, key=lambda found: found.create_time_ms or 0)


def _follows_a_verdict(info: TraceInfo, name: str) -> bool:
    """Tell whether someone chose to label the case with a verdict before their eyes."""
    labels = [found for found in info.assessments if found.name == name and is_human(found)]
    verdicts = _verdicts(info, name)
    if not (labels and verdicts) or picked_tag(name) in info.tags:
        return False
    first = min(labels, key=lambda label: label.create_time_ms or 0)
    is_later = (first.create_time_ms or 0) >= (verdicts[0].create_time_ms or 0)
    return is_later and IMPORTED not in (first.metadata or {})


def _contradicts(info: TraceInfo, name: str) -> bool:
    """Yes is not known to contradict "fail", since only the judge's question says which is good."""
    verdicts = [found.value for found in _verdicts(info, name) if found.value is not None]
    labels = [label.value for label in labels_of(info, name)]
    return bool(verdicts and labels) and all(
        says_good_or_bad(label) == says_good_or_bad(verdict) and said(label) != said(verdict)
        for label in labels
        for verdict in verdicts
    )
