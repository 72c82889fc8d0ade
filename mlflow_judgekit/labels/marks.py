"""The tags and the metadata that we leave on traces and on imported labels."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlflow.entities import AssessmentSource, Feedback, TraceInfo

from mlflow_judgekit.core.case import VOTE, Case, Label
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.labels.cells import as_text
from mlflow_judgekit.labels.files.rows import OWN_PREFIXES
from mlflow_judgekit.labels.ranks import (
    meaning,
    stored_name,
)
from mlflow_judgekit.tracking.spans import SESSION

# On a trace, this tag says that an import made it. On a label, this key holds its `_seal`.
IMPORTED = "judgekit.imported"
CASE_ID = "judgekit.id"
# In the metadata of an imported trace that cannot be an earlier one with another reference.
OWN_CASE = "judgekit.own_case"
# In the metadata of an imported conversation's traces and labels: how many turns it had.
TURNS_SEEN = "judgekit.turns"
# On the worst rows of a scored file, which were stored only so that they could be queued.
ROUTED_COPY = "judgekit.routed_copy"
# MLflow puts this on the traces that a scorer's own calls leave.
SCORER_TRACE = "mlflow.trace.sourceScorer"
# This many receipts fit in one tag.
_MAX_RECEIPTS = 200


def picked_tag(name: str) -> str:
    # A label's name may hold characters that a tag's name may not.
    return f"judgekit.picked.{digest(name)}"


def pool_tag(name: str) -> str:
    """Marks every trace that a pick chose among, with the time of the pick in milliseconds."""
    return f"judgekit.pool.{digest(name)}"


def awaited_tag(name: str) -> str:
    """Marks a case that was imported under this name without a label."""
    return f"judgekit.unlabelled.{digest(name)}"


def receipts_tag(name: str) -> str:
    """Lists the labels that imports have written, since MLflow keeps no sign of a deleted one."""
    return f"judgekit.receipts.{digest(name)}"


def receipt(value: Any, reviewer: str, kind: str = VOTE) -> str:
    """Return the entry in `receipts_tag` which shows that an import wrote this label."""
    return digest([meaning(value), *_whose(reviewer, kind)])


def as_given_receipt(label: Label) -> str:
    """Return the entry which shows that the file itself said pass or fail, and not yes or no."""
    return digest(["as given", label.value, *_whose(label.reviewer, label.kind)])


def _whose(reviewer: str, kind: str) -> list[str]:
    # The receipts of votes were stored before labels had kinds.
    return [reviewer] if kind == VOTE else [reviewer, kind]


def receipts(labels: Sequence[Label], earlier: str = "") -> str:
    as_given = (as_given_receipt(label) for label in labels if label.is_pass_or_fail_as_given)
    written = (receipt(label.value, label.reviewer, label.kind) for label in labels)
    listed = dict.fromkeys([*earlier.split(), *as_given, *written])
    return " ".join(list(listed)[-_MAX_RECEIPTS:])


def is_traffic(info: TraceInfo) -> bool:
    """Say whether a trace belongs in a sample of what the app does."""
    return ROUTED_COPY not in info.tags and SCORER_TRACE not in info.tags


def reviewer_of(feedback: Feedback) -> str:
    return feedback.source.source_id or "default"


def imported_feedback(
    name: str,
    label: Label,
    trace_id: str,
    overrides: str | None = None,
    about: Mapping[str, str] | None = None,
) -> Feedback:
    return Feedback(
        name=stored_name(name, label.kind),
        value=label.value,
        rationale=label.reason or None,
        source=AssessmentSource("HUMAN", label.reviewer),
        trace_id=trace_id,
        metadata={IMPORTED: _seal(label, overrides), **(about or {})},
        overrides=overrides,
    )


def about_session(case: Case) -> dict[str, str]:
    """Return the metadata that makes an assessment one of this whole conversation, if it is one."""
    return {SESSION: str(case.session), TURNS_SEEN: str(len(case.turns))} if case.turns else {}


def is_as_imported(feedback: Feedback) -> bool:
    """Say whether an import wrote this label, and nobody has changed it since."""
    seal = (feedback.metadata or {}).get(IMPORTED)
    label = Label(feedback.value, feedback.rationale or "", reviewer_of(feedback))
    return seal is not None and seal == _seal(label, feedback.overrides)


def _seal(label: Label, overrides: str | None) -> str:
    """Return a digest of the label as imported, which any later edit breaks.

    A plain flag would not do, since the UI edits in place and copies metadata into corrections.
    """
    return digest([as_text(label.value), label.reason, label.reviewer, overrides or None])


def tags_of(info: TraceInfo) -> dict[str, str]:
    return {k: v for k, v in sorted(info.tags.items()) if not k.startswith(OWN_PREFIXES)}
