"""Read a file, measure each judge in it, and compare the later judges with the first."""

from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from typing_extensions import Unpack

from mlflow_judgekit import stats
from mlflow_judgekit.core.case import Case, groups_of
from mlflow_judgekit.core.digest import wording
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.garbage import fewer_collections
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.labels.files.options import LABEL_OPTIONS, FileOptions, given_options
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.study.reviewers import consensus_of
from mlflow_judgekit.workflows.agreement.columns import Columns, Layout, read_layout
from mlflow_judgekit.workflows.agreement.result import (
    RecordedAgreement,
    RecordedComparison,
    RecordedJudge,
    RecordedTrace,
)
from mlflow_judgekit.workflows.agreement.traces import gather_traces
from mlflow_judgekit.workflows.agreement.verdicts import off_scale, verdict_table


@fewer_collections()
def agreement(
    source: Any,
    human: Columns | None = None,
    judge: str | Sequence[Columns] = (),
    *,
    by: Columns = (),
    passing: object = None,
    **options: Unpack[FileOptions],
) -> RecordedAgreement:
    """Measure the verdicts in a file or DataFrame against the labels beside them.

    Args:
        source: A CSV, TSV, xlsx, JSON or JSON Lines file, a DataFrame, or a list of dicts.
        human: The column of people's labels. Several columns are reviewers, who vote. By default,
            it is found as `import_labels` finds it.
        judge: One item for each judge, naming a column for each of its runs, as in
            `["old_1,old_2", "new_1,new_2"]`. Later judges are compared with the first.
        by: Columns whose values are also measured one by one.
        passing: The one of two answers that means a good reply, such as False or "no", in labels
            and verdicts alike. By default yes and true are a pass, as for MLflow's own judges.
        **options: How to read the file, as for `import_labels`: the columns `id`, `reviewer`,
            `inputs`, `outputs` and so on, and `classes`, `encoding`, `sheet` and `quoting`.

    Returns:
        Each judge's figures, the comparisons, and how well the reviewers agree with each other.

    Example:
        >>> rows = [{"label": "pass", "verdict": "yes"}, {"label": "fail", "verdict": "no"}]
        >>> agreement(rows, human="label", judge="verdict").judges[0].kappa
        1.0
    """
    judges = [judge] if isinstance(judge, str) else list(judge)
    if not judges:
        raise InputError("Name a column of verdicts with --judge (judge= in Python).")
    given = given_options(options, LABEL_OPTIONS)
    if human is not None and "label" in given:
        raise InputError("human= and label= name the same column. Give one of them.")
    with fewer_collections():
        layout = read_layout(source, human or given.pop("label", None), judges, by, given)
        return _measure(layout, given.get("classes"), passing)


def _measure(layout: Layout, classes: Any, passing: object) -> RecordedAgreement:
    file = layout.file
    traces, copies, reused_ids = gather_traces(layout)
    table = verdict_table(layout, traces, classes, passing)
    _require_labels(table, file.source, layout.people)

    scale, groups = table.scale, _groups(table)
    first, *others = runs = [table.runs(column) for column in range(len(table.columns))]
    if others:
        compared = stats.compare_many(table.human, first, others, scale=scale, groups=groups)
        figures = [compared[0].baseline, *(comparison.candidate for comparison in compared)]
    else:
        compared, figures = [], [stats.agreement(table.human, first, scale=scale, groups=groups)]

    tags = [case.tags for case in table.cases]
    baseline, *candidates = measured = [
        RecordedJudge(
            **vars(found) | _in_file_terms(found, table),
            name=column.judge.name,
            columns=columns,
            slices=stats.slices(table.human, own, tags, scale=scale, by=layout.tags, groups=groups)
            if layout.tags
            else [],
            off_scale=off_scale(file, columns, scale) if found.error_rate else {},
        )
        for found, column, columns, own in zip(
            figures, table.columns, layout.judges, runs, strict=True
        )
    ]
    shared = (case.votes for case in table.cases if len(case.labels) > 1)
    votes = zip(table.cases, table.human, strict=True)
    return RecordedAgreement(
        judges=measured,
        comparisons=[
            _comparison(comparison, baseline, candidate, table)
            for comparison, candidate in zip(compared, candidates, strict=True)
        ],
        ceiling=stats.ceiling(
            ({label.reviewer: label.value for label in labels} for labels in shared), scale=scale
        ),
        consensus=consensus_of(table.cases, scale, None),
        source=file.source,
        conflicts=[int(case.id) for case, vote in votes if case.labels and vote is None],
        copies=copies,
        reused_ids=reused_ids,
    )


def _require_labels(table: VerdictTable, source: str, people: Sequence[str]) -> None:
    if any(label is not None for label in table.human):
        return
    if any(case.labels for case in table.cases):
        raise InputError(
            "{source} has no usable label in {columns!r}: reviewers tie on every labelled row.",
            source=source,
            columns=",".join(people),
        )
    raise InputError(
        "{source} has no usable label in {columns!r}: it is empty.",
        source=source,
        columns=",".join(people),
    )


def _groups(table: VerdictTable) -> list[str | None] | None:
    """Group the copies of a case. Only a row with a question and a reply can be known as one."""
    cases = [case for case in table.cases if case.inputs is not None and case.outputs is not None]
    if not (alike := _may_share_a_group(cases)):
        return None
    groups = dict(zip((case.id for case in alike), groups_of(alike), strict=True))
    return [groups.get(case.id) for case in table.cases]


def _may_share_a_group(cases: list[Case]) -> list[Case]:
    """Leave out the cases that are plainly alone, since grouping takes digests of each case."""
    if not all(type(case.inputs) is type(case.outputs) is str for case in cases):
        return cases

    def repeated(among: list[Case], key: Callable[[Case], str | None]) -> list[Case]:
        keys = list(map(key, among))
        counts = Counter(keys)
        return [c for c, k in zip(among, keys, strict=True) if k is not None and counts[k] > 1]

    same_reply = repeated(cases, lambda case: wording(case.outputs))
    copies = repeated(same_reply, lambda case: wording(case.inputs))
    related = [*repeated(cases, attrgetter("case_id")), *repeated(cases, attrgetter("session"))]
    return list({case.id: case for case in (*copies, *related)}.values())


def _in_file_terms(figures: stats.Agreement, table: VerdictTable) -> dict[str, Any]:
    """Restate the figures that name traces, by the file's own row numbers and ids."""

    def traces(found: Sequence[stats.Disagreement]) -> Rows[RecordedTrace]:
        cases = ((table.cases[trace.row], trace) for trace in found)
        return Rows(RecordedTrace(int(c.id), t.human, t.votes, c.case_id) for c, t in cases)

    return {
        "disagreements": traces(figures.disagreements),
        "unstable": traces(figures.unstable),
        # The statistics also count ties here, which the result lists apart as conflicts.
        "unlabelled": sum(not case.labels for case in table.cases),
    }


def _comparison(
    figures: stats.Comparison,
    baseline: RecordedJudge,
    candidate: RecordedJudge,
    table: VerdictTable,
) -> RecordedComparison:
    restated: dict[str, Any] = {
        "fixed_rows": [int(table.cases[place].id) for place in figures.fixed_rows],
        "broken_rows": [int(table.cases[place].id) for place in figures.broken_rows],
        "baseline": baseline,
        "candidate": candidate,
    }
    return RecordedComparison(**vars(figures) | restated)
