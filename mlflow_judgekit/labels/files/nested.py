"""Structures inside cells, and the dotted paths that reach into them."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from mlflow_judgekit.labels.files.names import fold
from mlflow_judgekit.labels.files.table import Table, columns_of

# The rows that are looked at to tell what a column holds.
_SAMPLE = 200
_DEPTH_SHOWN = 4
_ITEM = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d*)?|True|False|None)"""
# NumPy prints a list without commas, and so pandas writes it to CSV.
_NUMPY_LIST = re.compile(rf"\[\s*{_ITEM}(?:\s+{_ITEM})+\s*\]")
_STARTS_AS_STRUCTURE = re.compile(r"""\s*(\[\s*)*(\{\s*["']|\[\s*["'])""")


def structure(cell: Any) -> Any:
    """Return the list or object that a cell holds, or spells as JSON or Python. Else, the cell."""
    if not isinstance(cell, str):
        cell = cell.tolist() if hasattr(cell, "tolist") else cell
        return list(cell) if isinstance(cell, tuple) else cell
    text = cell.strip()
    if not text.startswith(("[", "{")):
        return cell
    if _NUMPY_LIST.fullmatch(text):
        text = f"[{', '.join(re.findall(_ITEM, text))}]"
    for parse in (json.loads, ast.literal_eval):
        # Python warns of a backslash that escapes nothing.
        with warnings.catch_warnings(), suppress(ValueError, SyntaxError, TypeError):
            warnings.simplefilter("ignore")
            with suppress(RecursionError, MemoryError):
                found = parse(text)
                return found if isinstance(found, list | dict) else cell
    return cell


def is_structure(value: Any) -> bool:
    """Tell whether a value is a list or an object, or the text of one that cannot be parsed."""
    if isinstance(value, str):
        return _STARTS_AS_STRUCTURE.match(value) is not None
    return isinstance(value, list | Mapping)


def may_hold_structures(table: Table, column: str) -> bool:
    cells = [row.cells.get(column) for row in table.rows]
    if not set(map(type, cells)) <= {str, int, float, bool, type(None)}:
        return True
    return any(isinstance(c, str) and c.lstrip().startswith(("[", "{")) for c in set(cells))


def with_path(table: Table, path: str) -> Table | None:
    """Add a column of the values at a dotted path. Return None if no row has that path.

    A number picks an item of a list. A name is looked up in every item, and `*` takes each value
    of an object as the label of the reviewer that its key names.
    """
    steps = re.sub(r"\[(\d+|\*)\]", r".\1", path).split(".")
    for length in range(len(steps) - 1, 0, -1):
        if parent := table.find(".".join(steps[:length])):
            break
    else:
        return None
    steps = steps[length:]
    values = [_at(row.cells.get(parent), steps) for row in table.rows]
    if not any(map(_is_found, values)):
        return None
    rows = []
    for row, value in zip(table.rows, values, strict=True):
        # The value moves out, so that a judge who is shown the rest never sees a label in it.
        rest = _without(row.cells.get(parent), steps)
        rows.append(row._replace(cells={**row.cells, path: value, parent: rest}))
    untagged = {*table.untagged, parent}
    return replace(table, columns=(*table.columns, path), rows=rows, untagged=untagged)


def _at(cell: Any, steps: Sequence[str]) -> Any:
    if not steps:
        return cell
    value, (step, *rest) = structure(cell), steps
    if isinstance(value, list):
        if step.isdecimal():
            return _at(value[int(step)], rest) if int(step) < len(value) else None
        return [_at(item, rest if step == "*" else steps) for item in value]
    if not isinstance(value, Mapping):
        return None
    if step == "*":
        return [{"reviewer": key, "label": _at(item, rest)} for key, item in value.items()]
    key, rest = _next_key(value, steps)
    return None if key is None else _at(value[key], rest)


def _next_key(value: Mapping[Any, Any], steps: Sequence[str]) -> tuple[Any, list[str]]:
    """Return the key that the first steps name, and the other steps. A key may hold dots."""
    for length in range(1, len(steps) + 1):
        name = ".".join(steps[:length])
        keys = [name] if name in value else [key for key in value if fold(key) == fold(name)]
        if keys:
            return keys[0], list(steps[length:])
    return None, []


def _without(cell: Any, steps: Sequence[str]) -> Any:
    if not isinstance(value := structure(cell), Mapping):
        return cell
    key, rest = _next_key(value, steps)
    if key is None:
        return cell
    if rest:
        return {**value, key: _without(value[key], rest)}
    return {name: item for name, item in value.items() if name != key} or None


def _is_found(value: Any) -> bool:
    return any(map(_is_found, value)) if isinstance(value, list) else value is not None


def sample(table: Table, place: str) -> list[Any]:
    """Return the first values in a column or at a path, with each list's items one by one."""
    first = replace(table, rows=table.rows[: 10 * _SAMPLE])
    if place not in table.columns:
        first = with_path(first, place) or first
    cells = map(structure, islice(first.filled(place), _SAMPLE))
    return [item for cell in cells for item in (cell if isinstance(cell, list) else [cell])]


def keys_in(table: Table, column: str) -> list[str]:
    """Return the keys of the objects in a column's first rows."""
    cells = map(structure, islice(table.filled(column), _SAMPLE))
    return list({str(key): None for cell in cells if isinstance(cell, Mapping) for key in cell})


def spread(table: Table, column: str) -> Table:
    """Replace a column of objects by a column for each key, named as `column.key`."""
    rows = []
    for row in table.rows:
        cells = dict(row.cells)
        if isinstance(held := structure(cells.get(column)), Mapping):
            del cells[column]
            cells |= {f"{column}.{key}": value for key, value in held.items()}
        rows.append(row._replace(cells=cells))
    return replace(table, columns=columns_of(rows), rows=rows)


def paths_in(table: Table, columns: Iterable[str]) -> list[str]:
    """Return the paths to the values inside these columns, for a message to offer."""
    cells = ((c, cell) for c in columns for cell in islice(table.filled(c), 3))
    found = (path for c, cell in cells for path in paths_to(structure(cell), c) if path != c)
    return list(dict.fromkeys(found))


def paths_to(value: Any, path: str, depth: int = 0) -> Iterator[str]:
    if isinstance(value, Mapping) and depth < _DEPTH_SHOWN:
        for key, item in value.items():
            yield from paths_to(item, f"{path}.{key}", depth + 1)
    elif isinstance(value, list) and value and isinstance(value[0], Mapping):
        yield from paths_to(value[0], path, depth + 1)
    else:
        yield path
