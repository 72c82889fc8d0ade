"""The scale of a file, and each judge's recorded verdicts on it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from mlflow_judgekit.core.direction import directed, yes_no_scale
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Scale, Value, require_matching_verdicts
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.files.columns import OUTRANKING
from mlflow_judgekit.labels.files.problems import Problems
from mlflow_judgekit.labels.files.rows import off_scale as label_off_scale
from mlflow_judgekit.labels.files.rows import scale_of
from mlflow_judgekit.labels.files.table import Table
from mlflow_judgekit.workflows.agreement.columns import Layout
from mlflow_judgekit.workflows.agreement.traces import Traces

MAX_REPEATS = 100


def scale_in(layout: Layout, classes: Sequence[object] | None, passing: object) -> Scale:
    scale = _scale(layout, classes)
    if passing is not None:
        return directed(scale, passing)
    if scale.kind == "pass_fail":
        return _naming_yes(scale, _cells(layout.file, layout.judges[0]))
    return scale


def runs_of(
    layout: Layout, traces: Traces, columns: Sequence[str], scale: Scale
) -> list[list[Value | None]]:
    """Return one judge's verdicts as the statistics take them: a list for each run."""
    return [list(map(scale.read, run)) for run in _runs(layout, traces, columns, scale)]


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
    if any(word and scale.read(word) is None for word in set(map(spelling, labels))):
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
                    "these are two traces, give {no_id}.",
                    verdict=verdict,
                    earlier=run[trace],
                    no_id=option("id", "none"),
                )
                problems.add(layout.place(row), column, problem)
    problems.refuse_any()
    return list(runs.values())


def _cells(file: Table, columns: Sequence[str]) -> list[Any]:
    return [row.cells.get(column) for row in file.rows for column in columns]
