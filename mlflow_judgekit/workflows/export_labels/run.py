"""Write labels to a file that imports back as the same set, or hand out traces to label."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlflow_judgekit.core.errors import InputError, require_count
from mlflow_judgekit.core.keywords import with_language
from mlflow_judgekit.core.skipped import tally
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.files.formats import SUFFIXES
from mlflow_judgekit.labels.files.options import given_options
from mlflow_judgekit.labels.files.writing import write_file, write_unless_taken
from mlflow_judgekit.labels.labelset import LabelSet, require_name
from mlflow_judgekit.labels.questions import questions_for
from mlflow_judgekit.labels.resolve import FILTERS, Filtered, is_path, resolve_labels
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.study.asking import criteria_of_rubric, latest_version, scale_to_ask_on
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.visible import Sight
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors
from mlflow_judgekit.workflows.export_labels.drawing import Drawing
from mlflow_judgekit.workflows.export_labels.result import Export
from mlflow_judgekit.workflows.export_labels.workbook import handout_workbook

ROWS = 50


@with_language
def export_labels(
    labels: Any,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    unlabelled: bool = False,
    n: int | None = None,
    reviewer: str | None = None,
    sessions: bool = False,
    classes: Sequence[object] | None = None,
    passing: object = None,
    **filters: Any,
) -> Export:
    """Write labels to a file that imports back as the same set, or traces to a workbook to label.

    Args:
        labels: A label set, the name of stored labels, a file, a DataFrame, or a list of traces.
            With `unlabelled`, the labels' name, or a judge or its YAML file.
        path: Where to write. It ends in .csv, .tsv, .xlsx, .json or .jsonl.
        overwrite: Whether to replace a file that exists and holds something else.
        unlabelled: Write a random draw of unlabelled traces, as an .xlsx workbook that a colleague
            fills in and `import_labels` takes back. The next five options are for this.
        n: The most traces to draw. By default, 50.
        reviewer: The colleague's name, to be filled in on every row.
        sessions: Draw whole conversations. It is implied if the judge reads conversations.
        classes: Every label that people may give. By default, the judge's scale.
        passing: For a judge that answers yes or no, the answer that means a good reply.
        **filters: `tags`, `since`, `until` and `filter_string`, which choose among stored traces.

    Returns:
        An `Export`, with the `path` and the numbers of cases and `rows`.

    Example:
        >>> jk.export_labels("refund_policy", "to_label.xlsx", unlabelled=True, n=30)
    """
    target, filters = Path(path).expanduser(), given_options(filters, FILTERS)
    if unlabelled:
        size = ROWS if n is None else n
        return _hand_out(
            labels, target, overwrite, size, reviewer, sessions, classes, passing, filters
        )
    if sessions or any(option is not None for option in (n, reviewer, classes, passing)):
        raise InputError(
            "That option is for a workbook to fill in. Add {unlabelled}, or drop it.",
            unlabelled=option("unlabelled", True),
        )
    if target.suffix.lower() not in SUFFIXES:
        raise InputError(
            "Cannot tell the format of {target}. End it in {suffixes}.",
            target=target,
            suffixes=", ".join(SUFFIXES),
        )
    source = Filtered(labels, filters) if filters else labels
    found = source if isinstance(source, LabelSet) else resolve_labels(source, "label")
    return Export(
        name=found.name,
        path=str(target),
        n=len(found),
        unlabelled=found.unlabelled,
        rows=write_file(found.examples, target, overwrite=overwrite),
        skipped=found.skipped,
    )


def _hand_out(
    judge: Any,
    target: Path,
    overwrite: bool,
    n: int,
    reviewer: str | None,
    sessions: bool,
    classes: Sequence[object] | None,
    passing: object,
    filters: Mapping[str, Any],
) -> Export:
    require_count("n", n)
    if target.suffix.lower() != ".xlsx":
        raise InputError(
            "A workbook to fill in ends in .xlsx, and {target} does not.", target=target
        )
    with store_errors():
        store = TraceStore(active_experiment_id())
        name, judges = _judge_to_label_for(store, judge)
        scale = scale_to_ask_on(store, name, classes, passing, judges)
        sight = Sight.of(judges[0].scorer) if judges else Sight(False, False, needs_reply=True)
        sight = replace(sight, conversations=sessions or sight.conversations)
        questions = questions_for([name], scale, [each.scorer for each in judges])
        (question,) = (each for each in questions if each.name == name)
        drawing = Drawing(store, name, Selection(**filters), target.name)
        drawn = drawing.draw(n, sight)
        workbook = handout_workbook(drawn.unlabelled, question, reviewer, tools=sight.steps)
        write_unless_taken(target, workbook, overwrite=overwrite)
        drawing.record(drawn)
    return Export(
        name=name,
        path=str(target),
        n=len(drawn.unlabelled),
        unlabelled=len(drawn.unlabelled),
        rows=len(drawn.unlabelled),
        skipped=tally(drawing.skips),
        considered=drawn.considered,
        promoted=len(drawn.cases) - len(drawn.unlabelled),
    )


def _judge_to_label_for(store: TraceStore, judge: Any) -> tuple[str, list[StudiedJudge]]:
    """Return the labels' name, and their judge if there is one yet."""
    if not isinstance(judge, str) or judge.lower().endswith((".yaml", ".yml")):
        studied = StudiedJudge(judge)
        return studied.info.name, [studied]
    require_name(judge)
    if is_path(judge):
        raise InputError("Unlabelled traces are drawn from the experiment. Give the judge's name.")
    if criteria := criteria_of_rubric(store, judge):
        raise InputError(
            "A workbook asks for one criterion of a rubric. Name one of {criteria}.",
            criteria=", ".join(criteria),
        )
    return judge, latest_version(judge)
