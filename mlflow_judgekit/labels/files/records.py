"""JSON and DataFrames, as numbered records."""

import json
import re
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.labels.files.formats import too_many_rows
from mlflow_judgekit.labels.files.names import fold

Records = Iterator[tuple[int, Any]]
# An object may hold its records under one of these keys, beside facts about the file.
_HOLDERS = ("data", "rows", "records", "examples", "items", "cases", "results", "tasks", "samples")


def is_json(path: Path, text: str) -> bool:
    if path.suffix.lower() in (".csv", ".tsv"):
        return False
    return "json" in path.suffix.lower() or re.match(r'\s*(\[\s*)?\{\s*"', text) is not None


def json_records(path: Path, text: str, wanted: Set[str]) -> Records:
    """Yield the objects of a JSON list, of JSON Lines, or of a table in one object.

    `wanted` holds the folded names of columns, which tell one record from a table of them.
    """
    decoder, space = json.JSONDecoder(), re.compile(r"\S")
    documents, position = [], 0
    try:
        while start := space.search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            documents.append(document)
    except (ValueError, RecursionError) as error:
        raise InputError(
            "{path} is not valid JSON: {error}. Correct it there.", path=path, error=error
        ) from error
    if len(documents) == 1:
        documents = _unwrapped(documents[0], wanted)
    return enumerate(documents, 1)


def _unwrapped(document: Any, wanted: Set[str]) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or not document:
        return [document]
    values = list(document.values())
    match document:
        case {"columns": list(names), "data": [list(), *_] as rows}:
            # This is what DataFrame.to_json writes with orient="split".
            return [dict(zip(names, r, strict=False)) if isinstance(r, list) else r for r in rows]
    is_record = bool(wanted & set(map(fold, document)) - {"id"})
    lists = [key for key, value in document.items() if isinstance(value, list)]
    holders = [key for key in lists if key in _HOLDERS and not is_record]
    if len(values) == len(lists) == 1 or len(holders) == 1:
        return list(document[(holders or lists)[0]])
    if len(lists) == len(values) and len(set(map(len, values))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if all(isinstance(value, dict) and value for value in values):
        if all(key.isdigit() for value in values for key in value):
            # What DataFrame.to_json writes by default: each column, by row number.
            return [{name: cells.get(row) for name, cells in document.items()} for row in values[0]]
        if not is_record and all(wanted & set(map(fold, value)) for value in values):
            return [{"id": key} | record for key, record in document.items()]
    return [document]


def frame_records(frame: Any, max_rows: int) -> Records:
    if isinstance(frame, list | tuple):
        return enumerate(frame, 1)
    import pandas as pd

    if hasattr(frame, "toPandas"):
        frame = frame.limit(max_rows + 1).toPandas()
    elif hasattr(frame, "to_pandas"):
        # Hugging Face datasets, Polars and Arrow all have this method.
        frame = frame.to_pandas()
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            "Expected a file's path or a DataFrame, not {kind}.", kind=type(frame).__name__
        )
    if len(frame) > max_rows:
        raise too_many_rows(Message("The DataFrame"), max_rows)
    if levels := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(levels)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError("The DataFrame has two columns named {name!r}. Rename one.", name=twice)
    return enumerate(frame.astype(object).where(frame.notna(), None).to_dict("records"), 1)
