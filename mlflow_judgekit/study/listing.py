"""One case as a result lists it: the texts, people's reason and the judge's."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mlflow_judgekit import stats
from mlflow_judgekit.core.case import Case, majority
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.scale import Scale, Value
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.core.turns import in_one_line, messages_of
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.study.themes import titled_themes


@dataclass(frozen=True, kw_only=True)
class ListedCase(Record):
    """What every list of cases says about each. Its subclasses add the verdicts."""

    id: str
    trace_id: str | None
    url: str | None
    question: str
    reply: str
    inputs: Any
    outputs: Any
    # What the agent called, in one line.
    tool_calls: str = ""
    # For a whole conversation: each message's `role` and `content`, with tool calls among them.
    conversation: Sequence[dict[str, str]] = ()


def listed(case: Case, experiment_id: str | None) -> dict[str, Any]:
    """Return the fields of `ListedCase`. The experiment is the one that holds the traces."""
    texts = {name: getattr(case, name) for name in ("question", "reply", "inputs", "outputs")}
    texts["tool_calls"] = in_one_line(case.tool_calls)
    texts["conversation"] = tuple(messages_of(case.turns, tools=True))
    url = _url(case, experiment_id) if experiment_id and case.trace_id else None
    return {"id": case.shown_id, "trace_id": case.trace_id, "url": url, **texts}


def _url(case: Case, experiment_id: str) -> str | None:
    # `agreement` lists cases too, and it runs without importing MLflow.
    from mlflow_judgekit.tracking.links import session_url, trace_url

    if case.turns and case.session:
        return session_url(experiment_id, case.session)
    return trace_url(experiment_id, case.trace_id)


@dataclass(frozen=True, kw_only=True)
class JudgedCase(stats.Disagreement, ListedCase):
    human_reason: str
    # The majority of the runs, or None for a tie or no verdict.
    judge: Value | None
    judge_reason: str
    # Whether the judge learned from this case.
    seen: bool


@dataclass(frozen=True, kw_only=True)
class Theme(Record):
    """Disagreements to which people gave one label, for reasons that are worded alike."""

    # The most typical of those reasons, in the reviewer's own words.
    title: str
    human: Value
    n: int
    ids: Sequence[str]
    # The `row` of each of its disagreements.
    rows: Sequence[int]


def themes_among(cases: Sequence[JudgedCase], all_reasons: Sequence[str] = ()) -> Rows[Theme]:
    """Group the cases that have a reviewer's reason, largest theme first.

    `all_reasons` are those of every labelled case, which show what wording is common to all.
    """
    by_label = defaultdict(list)
    for case in cases:
        if case.human_reason.strip():
            by_label[case.human].append(case)
    found = [
        [alike[position] for position in theme]
        for alike in by_label.values()
        for theme in titled_themes([case.human_reason for case in alike], all_reasons)
    ]
    return Rows(
        Theme(
            title=members[0].human_reason,
            human=members[0].human,
            n=len(members),
            ids=[case.id for case in members],
            rows=[case.row for case in members],
        )
        for members in sorted(found, key=len, reverse=True)
    )


def judged_cases(
    table: VerdictTable, rows: Iterable[int], experiment_id: str | None
) -> Rows[JudgedCase]:
    """List these rows of the table, with the first judge's verdicts."""
    return Rows(_judged(table, row, experiment_id) for row in rows)


def _judged(table: VerdictTable, row: int, experiment_id: str | None) -> JudgedCase:
    case, human = table.cases[row], table.human[row]
    assert human is not None
    judge, reason = usual_verdict(table.verdicts(case), table.scale, human)
    return JudgedCase(
        **listed(case, experiment_id),
        row=row,
        human=human,
        votes=tuple(table.values(case)),
        human_reason=case.reason(table.scale),
        judge=judge,
        judge_reason=reason,
        seen=case.id in table.columns[0].seen,
    )


def usual_verdict(
    verdicts: Sequence[Verdict], scale: Scale, human: Value | None
) -> tuple[Value | None, str]:
    """Return the majority of the runs, with one of its rationales.

    If the runs tie, the rationale is that of a run which differs from the label.
    """
    read = [(scale.read(verdict.value), verdict) for verdict in verdicts]
    usual = majority(value for value, _ in read)
    value, verdict = min(read, key=lambda p: (p[0] is None, p[0] != usual, p[0] == human))
    if value is not None:
        return usual, verdict.rationale
    if verdict.error:
        return None, Message("No verdict: {error}", error=verdict.error)
    answer = json.dumps(verdict.value, ensure_ascii=False, default=str)
    return None, Message("No verdict: {answer} is not {scale}.", answer=answer, scale=scale)
