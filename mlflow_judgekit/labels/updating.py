"""What an import changes on a trace that already exists."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mlflow.entities import Trace, TraceInfo

from mlflow_judgekit.core.case import CONFIRMATION, CORRECTION, RANDOM, VOTE, Case, Label
from mlflow_judgekit.core.direction import said
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.labels import assessments
from mlflow_judgekit.labels.files.rows import UNNAMED_REVIEWER
from mlflow_judgekit.labels.marks import (
    CASE_ID,
    IMPORTED,
    about_session,
    awaited_tag,
    imported_feedback,
    picked_tag,
    receipt,
    receipts,
    receipts_tag,
)
from mlflow_judgekit.labels.picks import UNPICKED
from mlflow_judgekit.labels.ranks import ANONYMOUS, meaning, standing, stored_name
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.labels.writing import build_trace, expectation
from mlflow_judgekit.tracking.trace_client import TraceClient

KEPT_LABEL = (
    Message("Labels that a person has made or changed in MLflow"),
    Message("Theirs was kept. To change it, add the right label in the MLflow UI."),
)
REPLACED_RULING = (
    Message("Rulings and second looks that a later one has replaced"),
    Message("The later one counts. To go back, give yours again in the MLflow UI."),
)
DELETED_LABEL = (
    Message("Imported labels that a person has deleted in MLflow"),
    Message("They stay deleted. To bring one back, add it in the MLflow UI."),
)
KEPT_DETAIL = (
    Message("Tags and expectations that differ from the trace's own"),
    Message("The trace's were kept. To change them, edit them in the MLflow UI."),
)
UNSETTABLE_TAG = (
    Message("Tags whose names MLflow does not accept here"),
    Message("Name their columns with letters, digits, spaces, _ and - only."),
)


@dataclass
class Update:
    info: TraceInfo
    assessments: list[Any] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)
    receipts: dict[str, str] = field(default_factory=dict)
    # How many labels were "added", "changed" and "unchanged".
    counts: Counter[str] = field(default_factory=Counter)
    skips: Counter[Skip] = field(default_factory=Counter)

    def write(self, store: TraceClient) -> None:
        for key, value in self.tags.items():
            store.set_trace_tag(self.info.trace_id, key, value)
        for assessment in self.assessments:
            store.add_assessment(assessment)
        # Last, so that an interrupted import cannot look like a deletion.
        for key, value in self.receipts.items():
            store.set_trace_tag(self.info.trace_id, key, value)


def is_tag_name(key: str) -> bool:
    """Say whether MLflow accepts this name, which it also treats as a relative path."""
    characters = r"[/\w. -]*" if os.name == "nt" else r"[/\w. :-]*"
    is_plain_path = posixpath.normpath(key) == key != "." and not key.startswith(("..", "/"))
    return is_plain_path and re.fullmatch(characters, key) is not None


def marks_for(case: Case, name: str, *, is_new: bool = False) -> dict[str, str]:
    """Return the tags that an import leaves on the case's trace."""
    # On a trace that exists, loading works these out, so that later labels can change them.
    unmarked = (RANDOM,) if is_new else (RANDOM, CORRECTION, CONFIRMATION, UNPICKED)
    marks = {
        CASE_ID: case.case_id,
        picked_tag(name): None if case.picked in unmarked else case.picked,
        awaited_tag(name): None if case.labels else "true",
    }
    return {key: value for key, value in marks.items() if value}


def new_trace(
    store: TraceStore, name: str, trace_id: str, case: Case, time_ms: int, skips: Counter[Skip]
) -> Trace:
    if not store.takes_any_tag_name:
        tags = {key: value for key, value in case.tags.items() if is_tag_name(key)}
        skips[UNSETTABLE_TAG] += len(case.tags) - len(tags)
        case = replace(case, tags=tags)
    return build_trace(store, trace_id, case, name, marks_for(case, name, is_new=True), time_ms)


def plan_update(info: TraceInfo, case: Case, name: str, marks: Mapping[str, str]) -> Update:
    about = about_session(case)
    info = assessments.session_info(info) if about else info
    update = Update(info, tags={key: v for key, v in marks.items() if key not in info.tags})
    given = assessments.given_labels(info, name)
    counting = standing(given)
    # An export writes a label as it counts, which may be with another kind or reason than it has.
    latest = {(x.kind, x.reviewer): x for x in [*(label for label, _ in given), *counting]}
    for label in _under_stored_anonymous_id(case.labels, counting):
        stored = latest.get((label.kind, label.reviewer))
        if overruled := _overruled(label, stored, counting):
            update.skips[overruled] += 1
            continue
        if stored is None or not _same(label, stored):
            _plan_label(update, name, _with_stored_reason(label, stored), about)
            continue
        update.counts["unchanged"] += 1
        if stored.may_be_rewritten and label.is_pass_or_fail_as_given:
            _add_receipt(update, name, label)
    for key, value in case.tags.items():
        if info.tags.get(key, "").strip() == value.strip():
            continue
        if key in info.tags and IMPORTED not in info.tags:
            update.skips[KEPT_DETAIL] += 1
        elif not is_tag_name(key):
            update.skips[UNSETTABLE_TAG] += 1
        else:
            update.tags[key] = value
    references = assessments.expectations_of(info) or {}
    for key, value in (case.expectations or {}).items():
        if references.get(key) == value:
            continue
        earlier = [found for found in assessments.valid_expectations(info) if found.name == key]
        if all(map(assessments.is_imported_expectation, earlier)):
            overrides = earlier[-1].assessment_id if earlier else None
            update.assessments.append(expectation(info.trace_id, key, value, overrides, about))
        else:
            update.skips[KEPT_DETAIL] += 1
    return update


def _under_stored_anonymous_id(labels: Sequence[Label], counting: Sequence[Label]) -> list[Label]:
    """Make a file's one anonymous vote a new version of the trace's, and not a second vote."""
    ours, theirs = (
        [label for label in each if label.kind == VOTE and label.reviewer in ANONYMOUS]
        for each in (labels, counting)
    )
    if len(ours) != 1 or len(theirs) != 1:
        return list(labels)
    return [replace(x, reviewer=theirs[0].reviewer) if x is ours[0] else x for x in labels]


def _overruled(label: Label, stored: Label | None, counting: Sequence[Label]) -> Skip | None:
    """Return why a file's label must give way to another person's, if it must."""
    differing = [
        x for x in counting if x.kind == label.kind and meaning(x.value) != meaning(label.value)
    ]
    if label.kind == VOTE:
        is_corrected = any(other.reviewer in ANONYMOUS for other in differing)
        return KEPT_LABEL if is_corrected and label.reviewer == UNNAMED_REVIEWER else None
    # An old file must not bring back the ruling that a later one replaced.
    is_old = stored is not None and meaning(stored.value) == meaning(label.value)
    return REPLACED_RULING if is_old and differing else None


def _same(given: Label, stored: Label) -> bool:
    """Another spelling is no change, and a file without the reasons does not erase them."""
    # An old export of a label must not undo the import that gave it its own words back.
    read = meaning if given.may_be_rewritten else said
    is_alike = read(given.value) == read(stored.value)
    return is_alike and given.reason.split() in ([], stored.reason.split())


def _with_stored_reason(given: Label, stored: Label | None) -> Label:
    """Keep the reason of a label that only changes from "pass" to yes, or the like."""
    if stored and meaning(given.value) == meaning(stored.value):
        return replace(given, reason=given.reason or stored.reason)
    return given


def _add_receipt(update: Update, name: str, label: Label) -> None:
    tag = receipts_tag(name)
    earlier = update.receipts.get(tag, update.info.tags.get(tag, ""))
    update.receipts[tag] = receipts([label], earlier)


def _plan_label(update: Update, name: str, label: Label, about: Mapping[str, str]) -> None:
    own = assessments.history_of(update.info, stored_name(name, label.kind), label.reviewer)
    valid = list(filter(assessments.is_valid, own))
    if assessments.is_changed_by_a_person(own):
        update.skips[KEPT_LABEL] += 1
        return
    written = update.info.tags.get(receipts_tag(name), "")
    is_there = meaning(label.value) in {meaning(found.value) for found in own}
    if receipt(label.value, label.reviewer, label.kind) in written and not is_there:
        update.skips[DELETED_LABEL] += 1
        return
    _add_receipt(update, name, label)
    overrides = valid[-1].assessment_id if valid else None
    update.assessments.append(
        imported_feedback(name, label, update.info.trace_id, overrides, about)
    )
    update.counts["changed" if valid else "added"] += 1
