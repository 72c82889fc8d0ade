"""Reading a file where the store has a say: its trace ids, and what was imported from it before."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from mlflow.entities import TraceInfo

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import plural
from mlflow_judgekit.labels.files.reading import FileCase, LabelFile, Need, read_file
from mlflow_judgekit.labels.loading import find_labels
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.labels.writing import trace_id_for
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors

_logger = logging.getLogger(__name__)


def read_cases(
    source: Any,
    name: str | None,
    options: Mapping[str, Any],
    *,
    need: Need = "label",
    by_session: bool = False,
) -> LabelFile:
    """As `read_file`. The store is opened only where an id may name something in it."""

    @store_errors()
    def stored() -> Iterable[Case]:
        return find_labels(TraceStore(active_experiment_id()), str(name), Selection()).examples

    file = read_file(
        source,
        name,
        options,
        need=need,
        by_session=by_session,
        finds_traces=_finds_traces,
        stored_cases=stored if name else None,
    )
    for remark in file.remarks:
        _logger.warning(remark)
    return file


def _finds_traces(trace_ids: list[str]) -> bool:
    with store_errors():
        return bool(TraceStore(active_experiment_id()).infos(trace_ids))


def as_first_imported(
    file: LabelFile,
    source: Any,
    name: str,
    options: Mapping[str, Any],
    store: TraceStore,
    infos: Mapping[str, TraceInfo],
) -> LabelFile:
    """Keep each row on the trace that it got while its question or its reviewer was not read.

    A trace's id depends on its question, so such a row would otherwise be stored and counted twice.
    """

    def stored(row: FileCase) -> TraceInfo | None:
        return infos.get(row.first.trace_id or trace_id_for(store, row.case.id))

    reviewer = file.columns.roles["reviewer"] if "reviewer" in file.columns.guessed else None
    unsettled = {
        number
        for row in file.cases
        if not (info := stored(row)) or reviewer in info.tags
        for number in row.numbers
    }
    if not infos or not unsettled:
        return file
    try:
        literal = read_file(source, name, options, is_literal=True)
    except InputError:
        return file
    # Another file may have the same reply, but then the tag holds another question.
    question = file.columns.roles.get("inputs", "")
    kept = [
        row
        for row in literal.cases
        if row.numbers & unsettled
        and (info := stored(row))
        and info.tags.get(question) == row.case.tags.get(question)
    ]
    if not kept:
        return file
    _logger.warning(
        plural(
            "{n:,} case was imported before without its question or its reviewer's name. It stays "
            "so, as it would otherwise count twice. To store it whole, import the file into a new "
            "experiment, or delete its trace first.",
            "{n:,} cases were imported before without their questions or their reviewers' names. "
            "They stay so, as they would otherwise count twice. To store them whole, import the "
            "file into a new experiment, or delete their traces first.",
            n=len(kept),
        )
    )
    numbers = {number for row in kept for number in row.numbers}
    cases = [*kept, *(row for row in file.cases if not row.numbers & numbers)]
    return replace(file, cases=sorted(cases, key=lambda row: row.first.number))
