"""The one way from whatever a user passes to a set of cases."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlflow.entities import Trace
from typing_extensions import Unpack

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.keywords import with_language
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.skipped import Skip, tally
from mlflow_judgekit.core.step import import_step, is_terminal, step
from mlflow_judgekit.labels.attaching import cases_in_file
from mlflow_judgekit.labels.file_traces import read_cases
from mlflow_judgekit.labels.files.datasets import is_dataset, source_traces
from mlflow_judgekit.labels.files.formats import SUFFIXES
from mlflow_judgekit.labels.files.options import (
    ANSWER_OPTIONS,
    LABEL_OPTIONS,
    FileOptions,
    OptionError,
    given_options,
)
from mlflow_judgekit.labels.files.reading import Need
from mlflow_judgekit.labels.labelset import LabelSet, require_name
from mlflow_judgekit.labels.loading import (
    cases_from_traces,
    keep_answers,
    load_labels,
    load_traffic,
)
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors

FILTERS = ("tags", "since", "until", "filter_string")
# The labels since a date are as typical of today's traffic as all the labels are.
NARROWING_FILTERS = tuple(key for key in FILTERS if key != "since")
_NO_SOURCE = (
    Message("Records with neither a label nor a trace of their own in this store"),
    Message("Give each record an expectation or a tag that has the judge's name."),
)


@dataclass(frozen=True)
class Filtered:
    """A source with `FILTERS` or file options, for a verb that works out the labels' name."""

    source: Any
    filters: Mapping[str, Any]

    @classmethod
    def of(cls, labels: Any) -> "Filtered":
        return labels if isinstance(labels, Filtered) else cls(labels, {})


@with_language
def read_labels(source: Any, name: str = "label", **options: Unpack[FileOptions]) -> LabelSet:
    """Read a label file or a DataFrame without storing it.

    Args:
        source: The path of a CSV, TSV, xlsx, JSON or JSON Lines file, a DataFrame, an MLflow
            evaluation dataset, or a list of dicts.
        name: The labels' name, which is the judge's.
        **options: How to read the file. `id`, `trace_id`, `inputs`, `outputs`, `label`, `reason`,
            `reviewer`, `ruling` and `expectations` each name the column with that role, a dotted
            path to it, or "none". `classes` lists the labels of a scale that is neither pass/fail
            nor whole numbers. `encoding` and `quoting` are a text file's. `sheet` names the sheet
            of a workbook. For labels on whole conversations, `conversation` names a column of
            messages, or `session` the column that the turns of one share.

    Returns:
        A `LabelSet`, which every verb takes as `labels`.

    Example:
        >>> labels = jk.read_labels("labels.csv", "refund_policy", outputs="reply")
    """
    require_name(name)
    file = read_cases(source, name, given_options(options, LABEL_OPTIONS))
    return cases_in_file(file, name, "label")


def resolve_labels(
    labels: Any, name: str, classes: Iterable[object] | None = None, *, by_session: bool = False
) -> LabelSet:
    """Resolve the `labels` of a verb that has no file options. At least one case has a label."""
    given = Filtered.of(labels)
    options = {"classes": classes, **given.filters}
    try:
        return resolve_cases(given.source, name, options, need="label", by_session=by_session)
    except OptionError as error:
        raise _read_it_first(error, name) from error


def resolve_cases(
    source: Any,
    name: str | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    need: Need = "outputs",
    by_session: bool = False,
) -> LabelSet:
    """Return the cases of any source, as `.examples`. Their ids are unique.

    Args:
        source: A file, a DataFrame, a label set, a label's name, or a list of traces, cases or
            dicts. None means the active experiment: its labelled traces if labels are needed, and
            otherwise its traffic.
        name: The name of the labels to read. Without one, the cases are an app's answers, and a
            question that the app did not answer is kept, with `outputs` of None.
        options: The user's file options, or `FILTERS` and `limit` for stored traces.
        need: "label" for at least one labelled case, "outputs" for answers, or "inputs" for
            questions alone, which may also be a list of strings.
        by_session: The judge reads conversations, so a file's session column joins its rows.
    """
    if name is not None:
        require_name(name)
    file_options = LABEL_OPTIONS if need == "label" else ANSWER_OPTIONS
    filters = FILTERS if need == "label" else (*FILTERS, "limit")
    given = given_options(options or {}, (*file_options, *filters))
    is_name = name is not None and isinstance(source, str) and not is_path(source)
    if source is None or is_name:
        return _from_store(source, name, given, need)
    # A table's other columns are its tags, but it has no times, and MLflow cannot search it.
    tags = given.pop("tags", {}) if need == "label" else {}
    if stray := [key for key in given if key in filters]:
        raise InputError(
            "The option {option!r} is for stored traces, not given ones. Drop it.", option=stray[0]
        )
    try:
        found = _from_given(source, name, given, need, by_session)
    except OptionError as error:
        if error.option in file_options:
            raise
        raise _read_it_first(error, name) from error
    if tags and not (found := found.where(**tags)).examples:
        raise InputError(
            "None of the cases given has {tags}. Check the spelling of the tag and its value.",
            tags=", ".join(f"{key}={value}" for key, value in tags.items()),
        )
    if need == "label" and not found:
        raise InputError(
            plural(
                "The one case given has no label. Label it first.",
                "None of the {n:,} cases given has a label. Label some first.",
                n=len(found.examples),
            )
        )
    return found


def is_path(text: str) -> bool:
    return Path(text).suffix.lower() in SUFFIXES or os.path.isfile(text)


def _from_store(
    label_name: str | None, name: str | None, options: dict[str, Any], need: Need
) -> LabelSet:
    # The classes describe a scale, so they may come with stored labels too.
    if stray := [key for key in options if key in LABEL_OPTIONS and key != "classes"]:
        raise InputError(
            "The option {option!r} is for a file, and none is given. Give one, or drop it.",
            option=stray[0],
        )
    filters = {key: value for key, value in options.items() if key in FILTERS}
    if label_name or need == "label":
        return load_labels(label_name or name or "", **filters)
    return load_traffic(name, Selection(**filters), options.get("limit"))


def _from_given(
    source: Any, name: str | None, options: dict[str, Any], need: Need, by_session: bool
) -> LabelSet:
    if isinstance(source, LabelSet):
        return source if name else _as_answers(source)
    if is_dataset(source):
        return _from_dataset(source, name, options, need)
    if (traces := traces_in(source)) is not None:
        source = traces
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "columns"):
        items = list(source) if isinstance(source, Iterable) else [source]
        if not items and name is None:
            raise InputError("The list of answers is empty. Check the search or the filter.")
        if all(isinstance(item, Case) for item in items):
            found = LabelSet(name=name or "", examples=_distinct(items))
            return found if name else _as_answers(found)
        if all(isinstance(item, Trace) for item in items):
            return cases_from_traces(items, name, need_labels=need == "label")
        if need == "inputs" and all(isinstance(item, str) for item in items):
            items, options = [{"inputs": item} for item in items], {}
        if not all(isinstance(item, dict) for item in items):
            raise InputError(
                "Give a file, a DataFrame, a label set, or a list of traces or of dicts, not "
                "{source!r:.80}.",
                source=source,
            )
        source = items
    return cases_in_file(
        read_cases(source, name, options, need=need, by_session=by_session), name, need
    )


def _from_dataset(dataset: Any, name: str | None, options: dict[str, Any], need: Need) -> LabelSet:
    """Records that hold no labels stand for the traces that they were made from."""
    try:
        file = read_cases(dataset, name, options, need=need)
    except OptionError as error:
        if error.option != "label" or not (trace_ids := source_traces(dataset)):
            raise
        with store_errors():
            store = TraceStore(active_experiment_id())
            traces = list(store.with_spans(list(store.infos(trace_ids).values())))
        found = cases_from_traces(traces, name, need_labels=True)
        gone = tally(Counter({_NO_SOURCE: len(dataset.to_df()) - len(traces)}))
        return replace(found, skipped=(*found.skipped, *gone))
    return cases_in_file(file, name, need)


def _as_answers(found: LabelSet) -> LabelSet:
    skips: Counter[Skip] = Counter()
    if any(case.turns for case in found.examples):
        raise InputError("These cases are whole conversations. Give single answers here.")
    answers = keep_answers(found.examples, skips)
    return replace(found[:], examples=answers, skipped=tally(skips))


def _distinct(cases: list[Case]) -> tuple[Case, ...]:
    by_id: dict[str, Case] = {}
    for case in cases:
        if by_id.setdefault(case.id, case) != case:
            raise InputError("Two cases have the id {id!r}. Give each its own.", id=case.id)
    return tuple(by_id.values())


def _read_it_first(error: OptionError, name: str | None) -> InputError:
    remedy = Message(
        "That option belongs to {load}. Import the table with it, then use the imported labels.",
        load=import_step(name),
    )
    if not is_terminal():
        remedy = Message(
            "That option belongs to {read}. Read the table with it, and pass on the result.",
            read=step("read_labels", "FILE", name=name or "NAME"),
        )
    return InputError(joined(error.message, remedy, separator="\n"))


def traces_in(source: Any) -> list[Trace] | None:
    """Return the traces, if the source is a list or a search's table of them."""
    columns = set(getattr(source, "columns", ()))
    if {"trace", "assessments"} <= columns and "label" not in columns:
        # This is the DataFrame that mlflow.search_traces returns by default.
        return [Trace.from_json(t) if isinstance(t, str) else t for t in source["trace"]]
    is_list = isinstance(source, list | tuple) and all(isinstance(t, Trace) for t in source)
    return list(source) if is_list else None
