"""Held-out verdicts are old. A verb that uses them in place of calls checks that they hold."""

from collections.abc import Sequence
from dataclasses import replace

from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.table import Column
from mlflow_judgekit.study.evidence import Evidence
from mlflow_judgekit.study.held_out import is_outdated
from mlflow_judgekit.study.job import StudiedJudge


def rechecks(
    judges: Sequence[StudiedJudge], evidence: Evidence, cases: Sequence[Case]
) -> list[Batch]:
    """Return a batch for each judge, of those cases on which its verdict is a held-out one."""
    held_out = [case for case in cases if case.id in evidence.held_out]
    return [
        Batch(judge.scorer, [c for c in held_out if c.id in column.verdicts], 1, f"recheck {side}")
        for side, (judge, column) in enumerate(zip(judges, evidence.table.columns, strict=True))
    ]


def require_unchanged(evidence: Evidence, present: Sequence[Column]) -> None:
    """Refuse a judge whose answers to `rechecks` are clearly worse than its held-out verdicts."""
    table = evidence.table
    for side, column in enumerate(present):
        earlier = {case.full_content: table.verdicts(case, side) for case in table.cases}
        own = replace(column, seen=frozenset(column.verdicts))
        if is_outdated(replace(table, columns=[own]), [earlier]):
            raise InputError(
                "{judge} now does clearly worse than when it was aligned, so the alignment's test "
                "no longer holds for it. The model behind it may have changed. Align it again, or "
                "give only labels that it did not learn from.",
                judge=column.judge.label,
            )
