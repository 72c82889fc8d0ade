"""Telling a reply that holds no verdict, which may be drift, from a failed call, which is not."""

from dataclasses import replace

from mlflow_judgekit.core import missing
from mlflow_judgekit.core.errors import JudgeError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.table import VerdictTable, missing_in
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.stats.drift import UNREADABLE

# No check is made if the share of failed calls is this much above the reference's.
_MAX_MORE_FAILED = 0.2
_MODELS_DOING = (missing.TOO_LONG, missing.FILTERED, missing.REFUSED)


def runs_in(table: VerdictTable) -> list[list[object]]:
    """Lay verdicts out for `stats.drift`. Unlike in `table.runs`, none is used twice."""
    rows = [[_read(v, table.scale) for v in table.verdicts(case)] for case in table.cases]
    repeats = max(map(len, rows))
    return [[row[run] if run < len(row) else None for row in rows] for run in range(repeats)]


def with_replies(table: VerdictTable) -> VerdictTable:
    """Keep the cases on which the model replied at least once."""
    return table.where(
        lambda case: any(_read(v, table.scale) is not None for v in table.verdicts(case))
    )


def require_answers(now: VerdictTable, earlier: VerdictTable) -> None:
    """Refuse to call a judge unchanged when many of its calls fail."""
    share = _failed_share(now)
    if share <= _failed_share(earlier) + _MAX_MORE_FAILED and share < 1:
        return
    failed = {
        key: [verdict for verdict in row if _has_failed(verdict, now.scale)]
        for key, row in now.columns[0].verdicts.items()
    }
    commonest = missing_in(replace(now, columns=[replace(now.columns[0], verdicts=failed)]))[0]
    problem = Message(
        "{share:.0%} of the calls to {judge} failed, so it cannot be checked for drift. For "
        "example: {example}",
        share=share,
        judge=now.judge.label,
        example=commonest.example,
    )
    raise JudgeError(joined(problem, commonest.remedy, separator="\n"))


def _failed_share(table: VerdictTable) -> float:
    unasked = (missing.LACKS_FIELD, missing.NOT_ASKED)
    calls = [v for case in table.cases for v in table.verdicts(case) if v.cause not in unasked]
    return sum(_has_failed(verdict, table.scale) for verdict in calls) / max(len(calls), 1)


def _has_failed(verdict: Verdict, scale: Scale) -> bool:
    return _read(verdict, scale) is None and verdict.cause != missing.LACKS_FIELD


def _read(verdict: Verdict, scale: Scale) -> object:
    if (value := scale.read(verdict.value)) is not None:
        return value
    has_replied = verdict.error is None or verdict.raw is not None
    return UNREADABLE if has_replied or verdict.cause in _MODELS_DOING else None
