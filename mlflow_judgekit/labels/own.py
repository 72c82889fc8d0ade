"""Each judge's own labels, in a source that holds those of several."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.step import is_terminal
from mlflow_judgekit.labels.files.datasets import without_labels
from mlflow_judgekit.labels.files.layout import Purpose, open_table
from mlflow_judgekit.labels.files.options import LABEL_OPTIONS
from mlflow_judgekit.labels.files.reading import MAX_ROWS
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.resolve import (
    Filtered,
    is_path,
    resolve_cases,
    resolve_labels,
    traces_in,
)


@dataclass(frozen=True)
class Owner:
    """A judge, by the names that its labels may bear."""

    name: str
    # Set for one criterion of a rubric.
    criterion: str | None = None
    # The classes to read a table's labels on, if they could otherwise be taken for typos.
    classes: Sequence[object] | None = None

    @property
    def names(self) -> list[str]:
        return list(filter(None, [self.name, self.criterion]))


def own_labels(
    labels: Any, owners: Sequence[Owner], file_options: Mapping[str, Any] | None = None
) -> list[Any]:
    """Return a source of labels for each judge. Only whole judges may share one set of labels."""
    if isinstance(labels, Mapping):
        return [_from_mapping(labels, owner) for owner in owners]
    if Filtered.of(labels).source is None:
        return [_on_traces(labels, owner) for owner in owners]
    if isinstance(labels, Filtered):
        given = {key: value for key, value in labels.filters.items() if key in LABEL_OPTIONS}
        return [replace(labels, source=own) for own in own_labels(labels.source, owners, given)]
    if traces := traces_in(labels):
        return [_on_traces(traces, owner) for owner in owners]
    table = without_labels(labels, [name for owner in owners for name in owner.names])
    if _is_table(table) and (found := _in_columns(table, owners, file_options or {})):
        return found
    if criterion := next((owner for owner in owners if owner.criterion), None):
        raise _lacks_labels(criterion)
    return [labels] * len(owners)


def _from_mapping(labels: Mapping[str, Any], owner: Owner) -> Any:
    for name in owner.names:
        if name in labels:
            return labels[name]
    raise _lacks_labels(owner)


def _on_traces(traces: Any, owner: Owner) -> Any:
    if owner.criterion is None:
        return traces
    try:
        return resolve_labels(traces, owner.name)
    except InputError as under_full_name:
        try:
            return resolve_labels(traces, owner.criterion)
        except InputError:
            raise under_full_name from None


def _is_table(labels: Any) -> bool:
    if isinstance(labels, str):
        return is_path(labels)
    is_rows = isinstance(labels, list | tuple) and all(isinstance(row, dict) for row in labels)
    return is_rows or isinstance(labels, os.PathLike) or hasattr(labels, "columns")


def _in_columns(
    source: Any, owners: Sequence[Owner], given: Mapping[str, Any]
) -> list[LabelSet] | None:
    """Return None if no judge has a column of its own."""
    if "label" in given:
        return None
    names = [name for owner in owners for name in owner.names]
    table = open_table(source, given, Purpose(names[0], (), other_names=names), MAX_ROWS)
    columns = [next(filter(None, map(table.find, owner.names)), None) for owner in owners]
    if not any(columns):
        return None
    if None in columns:
        raise _lacks_labels(owners[columns.index(None)])
    reasons = [table.find(f"{column}_reason") for column in columns]
    found = []
    for owner, column, reason in zip(owners, columns, reasons, strict=True):
        options = {"label": column, "reason": reason, "classes": owner.classes, **given}
        labels = resolve_cases(source, owner.name, options, need="label")
        found.append(_without_tags(labels, {*columns, *reasons}))
    return found


def _without_tags(labels: LabelSet, names: set[str | None]) -> LabelSet:
    """The other judges' labels are no tags to slice by."""
    cases = (
        replace(case, tags={key: value for key, value in case.tags.items() if key not in names})
        for case in labels.examples
    )
    return replace(labels, examples=tuple(cases))


def _lacks_labels(owner: Owner) -> InputError:
    problem = Message(
        "{name!r} needs labels of its own, and these hold none named {column!r}. Give a table "
        "with a column for each judge or criterion.",
        name=owner.name,
        column=owner.names[-1],
    )
    mapping = Message("Or give a dict of labels, with the judges' names as its keys.")
    return InputError(joined(problem, None if is_terminal() else mapping))
