"""Read a file, measure each judge in it, and compare the later judges with the first."""

from collections.abc import Sequence
from typing import Any

from typing_extensions import Unpack

from mlflow_judgekit import stats
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.garbage import fewer_collections
from mlflow_judgekit.core.keywords import with_language
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.files.options import LABEL_OPTIONS, FileOptions, given_options
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.study.reviewers import consensus_of
from mlflow_judgekit.workflows.agreement.cases import Cases
from mlflow_judgekit.workflows.agreement.columns import Columns, Layout, read_layout
from mlflow_judgekit.workflows.agreement.result import (
    RecordedAgreement,
    RecordedComparison,
    RecordedJudge,
    RecordedTrace,
)
from mlflow_judgekit.workflows.agreement.traces import gather_traces
from mlflow_judgekit.workflows.agreement.verdicts import off_scale, runs_of, scale_in


@fewer_collections()
@with_language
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
        raise InputError("Name a column of verdicts with {judge}.", judge=option("judge"))
    given = given_options(options, LABEL_OPTIONS)
    if human is not None and "label" in given:
        raise InputError(
            "{human} and {label} name the same column. Give one of them.",
            human=option("human"),
            label=option("label"),
        )
    with fewer_collections():
        layout = read_layout(source, human or given.pop("label", None), judges, by, given)
        return _measure(layout, given.get("classes"), passing)


def _measure(layout: Layout, classes: Any, passing: object) -> RecordedAgreement:
    file = layout.file
    traces, copies, reused_ids = gather_traces(layout)
    scale = scale_in(layout, classes, passing)
    cases = Cases(layout, traces, scale)
    first, *others = runs = [runs_of(layout, traces, columns, scale) for columns in layout.judges]
    _require_labels(cases, file.source, layout.people)

    human, groups = cases.human, cases.groups()
    if others:
        compared = stats.compare_many(human, first, others, scale=scale, groups=groups)
        figures = [compared[0].baseline, *(comparison.candidate for comparison in compared)]
    else:
        compared, figures = [], [stats.agreement(human, first, scale=scale, groups=groups)]

    baseline, *candidates = measured = [
        RecordedJudge(
            **vars(found) | _in_file_terms(found, cases),
            name=",".join(columns),
            columns=columns,
            slices=stats.slices(human, own, cases.tags, scale=scale, by=layout.tags, groups=groups)
            if layout.tags
            else [],
            off_scale=off_scale(file, columns, scale) if found.error_rate else {},
        )
        for found, columns, own in zip(figures, layout.judges, runs, strict=True)
    ]
    shared = [cases.case(place) for place, labels in enumerate(cases.labels) if len(labels) > 1]
    votes = zip(cases.numbers, cases.labels, human, strict=True)
    return RecordedAgreement(
        judges=measured,
        comparisons=[
            _comparison(comparison, baseline, candidate, cases)
            for comparison, candidate in zip(compared, candidates, strict=True)
        ],
        ceiling=stats.ceiling(
            ({label.reviewer: label.value for label in case.votes} for case in shared), scale=scale
        ),
        consensus=consensus_of(shared, scale, None),
        source=file.source,
        conflicts=[number for number, labels, vote in votes if labels and vote is None],
        copies=copies,
        reused_ids=reused_ids,
    )


def _require_labels(cases: Cases, source: str, people: Sequence[str]) -> None:
    if any(label is not None for label in cases.human):
        return
    if any(cases.labels):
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


def _in_file_terms(figures: stats.Agreement, cases: Cases) -> dict[str, Any]:
    """Restate the figures that name traces, by the file's own row numbers and ids."""

    def traces(found: Sequence[stats.Disagreement]) -> Rows[RecordedTrace]:
        return Rows(
            RecordedTrace(cases.numbers[t.row], t.human, t.votes, cases.case_id(t.row))
            for t in found
        )

    return {
        "disagreements": traces(figures.disagreements),
        "unstable": traces(figures.unstable),
        # The statistics also count ties here, which the result lists apart as conflicts.
        "unlabelled": cases.labels.count(()),
    }


def _comparison(
    figures: stats.Comparison,
    baseline: RecordedJudge,
    candidate: RecordedJudge,
    cases: Cases,
) -> RecordedComparison:
    restated: dict[str, Any] = {
        "fixed_rows": [cases.numbers[place] for place in figures.fixed_rows],
        "broken_rows": [cases.numbers[place] for place in figures.broken_rows],
        "baseline": baseline,
        "candidate": candidate,
    }
    return RecordedComparison(**vars(figures) | restated)
