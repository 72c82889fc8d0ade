"""From any file to a flat table whose columns have roles. Every verb reads its files this way."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.cells import as_text
from mlflow_judgekit.labels.files import nested, tools, votes
from mlflow_judgekit.labels.files.columns import (
    HEADERS,
    KNOWN,
    NOTES,
    OUTRANKING,
    TURNS,
    WHOLE,
    Columns,
    tag_name,
)
from mlflow_judgekit.labels.files.datasets import dataset_rows, is_dataset
from mlflow_judgekit.labels.files.names import OTHER_NAMES, bare
from mlflow_judgekit.labels.files.options import OptionError
from mlflow_judgekit.labels.files.questions import require_no_lost_question
from mlflow_judgekit.labels.files.roles import Roles, no_column
from mlflow_judgekit.labels.files.rows import MAX_TAG_LENGTH
from mlflow_judgekit.labels.files.table import Table, listed, read_table

_LABEL_ROLES = ("label", *OUTRANKING.values())
# "No" is a label too, so it must not make a row look like the header.
_POSSIBLE = [name for names in OTHER_NAMES.values() for name in names if name != "no"]
_MLFLOW_ID = re.compile(r"\W*(tr-|trace:/)", re.IGNORECASE)
_ID_DIGITS = re.compile(r"[0-9a-f]{32}")


@dataclass(frozen=True)
class Purpose:
    """What a verb reads a file for."""

    # The labels' name. Without one, the file holds an app's answers, and its labels are ignored.
    name: str | None
    needed: Sequence[str]
    # The judge reads conversations, so a session column joins rows.
    by_session: bool = False
    # The verb's own columns. Only `agreement` has them, and it shows no text to a judge.
    own: Sequence[str] = ()
    # The names of further labels that the file may hold.
    other_names: Sequence[str] = ()
    # Tells whether the store holds any of these traces.
    finds_traces: Callable[[list[str]], bool] | None = None
    # Use only the roles' own headers, standard quotes and unmerged cells, as version 0.1 did.
    is_literal: bool = False


def open_table(source: Any, options: Mapping[str, Any], purpose: Purpose, max_rows: int) -> Table:
    chosen = _chosen(options, purpose)
    name = purpose.name or "label"
    if is_dataset(source):
        if "session" in chosen:
            raise InputError(
                "A dataset's records have no order, so they cannot be a session's turns."
            )
        source = dataset_rows(source, (name, *chosen.values()))
    named = [*purpose.own, *chosen.values()]
    named += [part for given in named for part in re.split("[,.]", given)]
    table = read_table(
        source,
        expect=named if purpose.own else [*KNOWN, name, *purpose.other_names, *named],
        possible=() if purpose.own or purpose.is_literal else _POSSIBLE,
        encoding=options.get("encoding"),
        sheet=options.get("sheet"),
        quoting=options.get("quoting", "standard" if purpose.is_literal else None),
        max_rows=max_rows,
    )
    if not purpose.is_literal:
        return tools.flattened(table)
    rows = [row._replace(cells={**row.cells, **dict.fromkeys(row.merged)}) for row in table.rows]
    return replace(table, rows=rows)


def lay_out(
    table: Table, options: Mapping[str, Any], purpose: Purpose
) -> tuple[Table, Columns, list[Message]]:
    """Return the table with one label in each row, its columns' roles, and remarks for the user."""
    search = Roles(table, purpose.name or "label", purpose.own)
    chosen = _chosen(options, purpose)
    search.choose(chosen)
    if (notes := search.table.find(NOTES)) and search.is_free(notes):
        search.found[NOTES] = notes
    # An export names its columns itself, and a tag in it may bear any name.
    is_literal = purpose.is_literal or NOTES in search.found
    remarks: list[Message] = []
    if is_literal:
        search.find_by_own_headers()
    else:
        remarks += _find_roles(search, chosen, purpose)
    roles = search.found
    if "label" in purpose.needed and not purpose.own and not WHOLE.keys() & roles.keys():
        roles |= _whole_column(search, purpose.by_session)
    _require_roles(search, purpose.needed)
    if "id" in search.guessed and "session" in roles:
        # The rows of a session that share an id would be taken for one turn.
        del roles["id"]
        search.guessed.remove("id")
    if not (is_literal or purpose.own or {"trace_id", *WHOLE} & roles.keys()):
        require_no_lost_question(search)
    table = _without_continued_rows(search.table, roles, purpose)
    # An id under another name is still a tag, by which users may pair or filter.
    used = {c for role, c in roles.items() if role != "id" or role not in search.guessed}
    tags = [column for column in table.columns if column not in {*used, *table.untagged}]
    if not purpose.own and (large := [column for column in tags if _is_large(table, column)]):
        tags = [column for column in tags if column not in large]
        remarks.append(
            Message(
                "Left out, as structures too large for a tag: {columns}.", columns=listed(large)
            )
        )
    found: Mapping[str, str] = roles
    if purpose.name is None:
        found = {role: column for role, column in roles.items() if role not in _LABEL_ROLES}
    elif "label" in roles and not is_literal:
        has_classes = options.get("classes") is not None
        table, found = votes.one_row_each(table, roles, purpose.name, has_classes=has_classes)
    guessed = search.guessed | (found.keys() - roles.keys())
    return table, Columns(found, {column: tag_name(column) for column in tags}, guessed), remarks


def _chosen(options: Mapping[str, Any], purpose: Purpose) -> dict[str, str]:
    chosen = {role: str(column) for role, column in options.items() if role in HEADERS | WHOLE}
    if "inputs" in purpose.needed:
        chosen.pop("outputs", None)
    return chosen


def _find_roles(search: Roles, chosen: Mapping[str, str], purpose: Purpose) -> Iterator[Message]:
    if purpose.name:
        search.find_label()
    search.find_by_own_headers()
    texts = ["inputs"] if "inputs" in purpose.needed else ["inputs", "outputs"]
    of_labels = ["label", "reviewer", "reason"] if purpose.name else []
    # Rows that stand for traces take their text from them, and `agreement` only compares texts.
    ids = search.table.filled(search.found.get("trace_id", ""))
    must_choose = not purpose.own and not any(_MLFLOW_ID.match(as_text(cell)) for cell in ids)
    search.find_by_other_names([*texts, *of_labels], must_choose=must_choose)
    for role in (role for role in texts if role not in chosen):
        search.fill_gaps(role)
    if "inputs" not in chosen:
        search.join_instruction()
    column = search.found.get("trace_id")
    if column and "trace_id" not in chosen and not purpose.own and _has_own_ids(search, purpose):
        del search.found["trace_id"]
        if search.lacks("id"):
            search.found["id"] = column
        yield Message(
            "The column {column!r} names no trace in MLflow, so it is read as the file's own ids.",
            column=column,
        )
    search.find_by_other_names(["id"])


def _has_own_ids(search: Roles, purpose: Purpose) -> bool:
    """Tell whether `trace_id` is another tool's. One id like MLflow's makes them all MLflow's."""
    has_chats = any(map(search.table.find, WHOLE["conversation"]))
    if not ({"outputs", *purpose.needed} - {"label"}) & search.found.keys() and not has_chats:
        return False
    ids = [as_text(cell).strip() for cell in search.table.filled(search.found["trace_id"])]
    if not ids or any(map(_MLFLOW_ID.match, ids)):
        return False
    # The digits alone are an id of MLflow 2, of OpenTelemetry, or of MLflow 3 with a damaged start.
    digits = [match[0] for text in ids if (match := _ID_DIGITS.search(text.lower()))]
    possible = list(dict.fromkeys([*digits, *(f"tr-{each}" for each in digits)]))
    return not (possible and purpose.finds_traces and purpose.finds_traces(possible))


def _whole_column(search: Roles, by_session: bool) -> dict[str, str]:
    """Where the labels are plainly about single replies, these headers make no conversation."""
    if TURNS in search.table.columns:
        return {"conversation": TURNS}
    is_meant = {
        "conversation": not {"outputs", "trace_id"} & search.found.keys(),
        "session": by_session and not {NOTES, "trace_id"} & search.found.keys(),
    }
    for role, headers in WHOLE.items():
        if is_meant[role] and search.lacks(role):
            column = next(filter(None, map(search.table.find, headers)), None)
            if column and search.is_free(column):
                return {role: column}
    return {}


def _require_roles(search: Roles, needed: Sequence[str]) -> None:
    stand_ins = {"label": _LABEL_ROLES, "outputs": ("outputs", "trace_id", "conversation")}
    has_own_id = "id" in search.found and "id" not in search.guessed
    if has_own_id and "label" in needed and search.lacks("label"):
        # A ruling may name an imported case by its id alone.
        stand_ins["outputs"] += tuple(OUTRANKING.values())
    for role in needed:
        if search.found.keys() & stand_ins.get(role, (role,)):
            continue
        if search.table.find(role):
            raise OptionError(
                "The column {role!r} is in use for something else. Give {flag}.",
                role=role,
                option=role,
                flag=option(role),
            )
        # The optional roles are named too, so that one more try is enough.
        wanted = dict.fromkeys([*needed, "inputs", *(["reason"] if "label" in needed else [])])
        flags = ", ".join(
            format(option(each)) for each in wanted if each != role and search.lacks(each)
        )
        problem = joined(
            no_column(search.table, role),
            Message("Name the one to use with {flag}.", flag=option(role)),
            Message("If the file has them, name these too: {flags}.", flags=flags)
            if flags
            else None,
        )
        raise OptionError(problem, option=role)


def _without_continued_rows(table: Table, roles: Mapping[str, str], purpose: Purpose) -> Table:
    """Join a row to the one above if all its text and labels are merged down from there."""
    if purpose.is_literal or not any(row.merged for row in table.rows):
        return table
    telling = [*purpose.own, *(c for role, c in roles.items() if role not in ("id", "reason"))]
    reason, rows = roles.get("reason", ""), [table.rows[0]]
    for row in table.rows[1:]:
        own = {column: cell for column, cell in row.cells.items() if column not in row.merged}
        if not row.merged or any(own.get(column) is not None for column in telling):
            rows.append(row)
        elif own.get(reason) is not None:
            text = "\n".join(as_text(each.cells.get(reason)) for each in (rows[-1], row)).strip()
            rows[-1] = rows[-1]._replace(cells={**rows[-1].cells, reason: text})
    return replace(table, rows=rows)


def _is_large(table: Table, column: str) -> bool:
    """Tell whether a column holds structures, such as a trace's spans, that no tag could hold."""
    cells = (cell for cell in table.filled(column) if not isinstance(cell, int | float))
    long = (cell for cell in cells if len(as_text(cell)) > MAX_TAG_LENGTH)
    return bare(column) != "tags" and nested.is_structure(nested.structure(next(long, None)))
