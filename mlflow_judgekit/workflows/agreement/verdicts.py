"""A file's labels and recorded verdicts, as a verdict table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from mlflow_judgekit.core.case import SESSION_NAMES, Case, Label
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.direction import directed, yes_no_scale
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Scale, Value, require_matching_verdicts, spelling
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.labels.files.columns import OUTRANKING
from mlflow_judgekit.labels.files.problems import Problems
from mlflow_judgekit.labels.files.rows import off_scale as label_off_scale
from mlflow_judgekit.labels.files.rows import scale_of
from mlflow_judgekit.labels.files.table import Row, Table
from mlflow_judgekit.workflows.agreement.columns import Layout, text_of
from mlflow_judgekit.workflows.agreement.traces import Traces

MAX_REPEATS = 100


def verdict_table(
    layout: Layout, traces: Traces, classes: Sequence[object] | None, passing: object
) -> VerdictTable:
    """Make a case of each trace. Its id is the number of the trace's first row."""
    file, scale = layout.file, _scale(layout, classes)
    if passing is not None:
        scale = directed(scale, passing)
    elif scale.kind == "pass_fail":
        scale = _naming_yes(scale, _cells(file, layout.judges[0]))
    cases = _cases(layout, traces, scale)
    columns = [_column(layout, traces, cases, names, scale) for names in layout.judges]
    return VerdictTable(cases, columns, scale)


def off_scale(file: Table, columns: Sequence[str], scale: Scale) -> Mapping[str, list[int]]:
    """Return the verdicts that are neither blank nor on the scale, with their rows."""
    found = defaultdict(list)
    # A row of the file with several labels is here once for each.
    for row in {row.number: row for row in file.rows}.values():
        for column in columns:
            if scale.read(value := row.cells.get(column)) is None and spelling(value):
                found[str(value)].append(row.number)
    return dict(found)


def _scale(layout: Layout, classes: Sequence[object] | None) -> Scale:
    """Return the scale, and refuse a label that is off it or a judge that answers on another."""
    file = layout.file
    labelled = [*layout.people, *filter(None, map(layout.column, OUTRANKING.values()))]
    labels = _cells(file, labelled)
    scale = scale_of(labels, classes)
    if any(scale.read(label) is None and spelling(label) for label in set(labels)):
        problems = Problems(file.source, {})
        for row, column in ((row, column) for row in file.rows for column in labelled):
            if scale.read(label := row.cells.get(column)) is None and spelling(label):
                problems.add(layout.place(row), column, label_off_scale(label, scale), "classes")
        problems.refuse_any()
    for columns in layout.judges:
        if classes is None:
            scale = scale.including(_cells(file, columns))
        else:
            require_matching_verdicts(scale, _cells(file, columns))
    return scale


def _naming_yes(scale: Scale, verdicts: Sequence[object]) -> Scale:
    """Have the report say that yes was read as a pass, where the judge answers yes or no."""
    own = yes_no_scale(verdicts)
    return directed(own, True) if own else scale


def _cases(layout: Layout, traces: Traces, scale: Scale) -> list[Case]:
    reviewer = layout.column("reviewer") if len(layout.people) == 1 else ""
    id_column, inputs, outputs = layout.id_column, layout.column("inputs"), layout.replies
    session = next(filter(None, map(layout.file.find, SESSION_NAMES)), "")
    reason = layout.column("reason")
    outranking = {kind: c for kind, role in OUTRANKING.items() if (c := layout.column(role))}

    # Cases with the same labels share the objects, which makes a large file much quicker to read.
    @cache
    def shared(by_reviewer: tuple[tuple[str, Value], ...]) -> tuple[Label, ...]:
        return tuple(Label(value, reviewer=name) for name, value in by_reviewer)

    def case(rows: Sequence[Row]) -> Case:
        # A reviewer's last row counts.
        by_reviewer = {
            (reviewer and text_of(row.cells.get(reviewer))) or column: value
            for row in rows
            for column in layout.people
            if (value := scale.read(row.cells.get(column))) is not None
        }
        labels = shared(tuple(by_reviewer.items()))
        if reviewer and reason and len(labels) > 1:
            # The report shows each reviewer's reason in a dispute.
            why = {text_of(row.cells.get(reviewer)): text_of(row.cells.get(reason)) for row in rows}
            labels = tuple(replace(x, reason=why.get(x.reviewer, "")) for x in labels)
        for kind, column in outranking.items():
            given = [v for row in rows if (v := scale.read(row.cells.get(column))) is not None]
            labels += tuple(Label(value, kind=kind) for value in given[-1:])
        cells = rows[0].cells
        return Case(
            str(rows[0].number),
            cells.get(inputs),
            cells.get(outputs),
            labels=labels,
            tags={tag: text_of(cells.get(tag)) for tag in layout.tags} if layout.tags else {},
            case_id=text_of(cells.get(id_column)) or None,
            session=(session and text_of(cells.get(session))) or None,
        )

    return [case(rows) for rows in traces]


def _column(
    layout: Layout, traces: Traces, cases: Sequence[Case], names: Sequence[str], scale: Scale
) -> Column:
    @cache
    def shared(values: tuple[Value | None, ...]) -> tuple[Verdict, ...]:
        return tuple(map(Verdict, values))

    runs = [map(scale.read, run) for run in _runs(layout, traces, names, scale)]
    verdicts = map(shared, zip(*runs, strict=True))
    judge = JudgeInfo(",".join(names), version=None, digest=digest(list(names)), model=None)
    return Column(judge, dict(zip((case.id for case in cases), verdicts, strict=True)))


def _runs(layout: Layout, traces: Traces, columns: Sequence[str], scale: Scale) -> list[list[Any]]:
    """Return one run of verdicts, as written, for each column and each value of `repeat`."""
    if len(traces) == len(layout.file.rows):
        return [[rows[0].cells.get(column) for rows in traces] for column in columns]
    repeat, problems = layout.repeat, Problems(layout.file.source, {})
    runs: dict[tuple[str, str], list[Any]] = defaultdict(lambda: [None] * len(traces))
    for trace, rows in enumerate(traces):
        for row, column in ((row, column) for column in columns for row in rows):
            run, verdict = runs[column, spelling(row.cells.get(repeat))], row.cells.get(column)
            if len(runs) > MAX_REPEATS * len(columns):
                raise InputError(
                    "{source} has over {max_repeats} values in the column {column!r}. That column "
                    "must number the judge's runs; rename it if it does not.",
                    source=layout.file.source,
                    column=repeat,
                    max_repeats=MAX_REPEATS,
                )
            if not spelling(run[trace]):
                run[trace] = verdict
            elif spelling(verdict) and scale.read(verdict) != scale.read(run[trace]):
                problem = Message(
                    "The verdict is {verdict!r:.60}, but an earlier row with this id has "
                    "{earlier!r:.60}. Number the judge's runs in a column named 'repeat' or, if "
                    "these are two traces, give --id none (id= in Python).",
                    verdict=verdict,
                    earlier=run[trace],
                )
                problems.add(layout.place(row), column, problem)
    problems.refuse_any()
    return list(runs.values())


def _cells(file: Table, columns: Sequence[str]) -> list[Any]:
    return [row.cells.get(column) for row in file.rows for column in columns]
