"""Keeps our feedback from filling a trace on Databricks, where people could then add no label.

A trace there reportedly takes 50 assessments. The runs keep every verdict that is removed here.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mlflow_judgekit.tracking.feedback_names import SCORE, without_run_mark

SOURCE_ID = "judgekit"
# The metadata key by which MLflow's UI ties a feedback to a run.
SOURCE_RUN_ID = "mlflow.assessment.sourceRunId"
# Names that differ only in their run's mark count as one name here.
KEPT_OF_ONE_NAME = 5
# Beyond this many, each name keeps only its latest, so that many judges cannot fill a trace either.
KEPT_IN_ALL = 20


def outdated(assessments: Sequence[Any], name: str) -> list[str]:
    """Return the ids of our own feedback to delete, before one more of this name is added."""
    by_name = defaultdict(list)
    for feedback in _removable(assessments):
        by_name[without_run_mark(feedback.name)].append(feedback)
    same_name = by_name.pop(without_run_mark(name), [])
    surplus = same_name[: -(KEPT_OF_ONE_NAME - 1)]
    kept = same_name[len(surplus) :]
    total = 1 + len(kept) + sum(map(len, by_name.values()))
    superseded = _oldest_first([*kept, *(old for row in by_name.values() for old in row[:-1])])
    surplus += superseded[: max(0, total - KEPT_IN_ALL)]
    return [feedback.assessment_id for feedback in surplus]


def _removable(assessments: Sequence[Any]) -> list[Any]:
    """Return our own feedback that nothing depends on, oldest first."""
    ours = _oldest_first([found for found in assessments if _is_ours(found)])
    needed = {found.overrides for found in assessments}
    # The first `_score` feedback of each name says which pool a trace was picked from.
    firsts = {without_run_mark(found.name): found.assessment_id for found in reversed(ours)}
    needed |= {key for name, key in firsts.items() if name.endswith(SCORE)}
    return [f for f in ours if f.assessment_id not in needed and f.valid is not False]


def _is_ours(assessment: Any) -> bool:
    source = assessment.source
    is_by_us = source.source_type == "CODE" and source.source_id == SOURCE_ID
    # A correction copies the metadata of the feedback that it overrides.
    return is_by_us and SOURCE_RUN_ID in (assessment.metadata or {}) and not assessment.overrides


def _oldest_first(assessments: Sequence[Any]) -> list[Any]:
    return sorted(assessments, key=lambda found: found.create_time_ms or 0)
