"""The previews of imported traces, which are all that MLflow's review screen shows of them.

An import writes previews that fit any store. When a trace is queued, they are written again for
the review screen: with the reference, as plain text, and whole where the store allows it.
"""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mlflow.entities import TraceInfo
from mlflow.exceptions import MlflowException

from mlflow_judgekit.core import chat
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.characters import encodable
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.turns import Turn
from mlflow_judgekit.labels.assessments import case_of
from mlflow_judgekit.labels.marks import IMPORTED, OWN_CASE
from mlflow_judgekit.labels.shown import question_text, reference_text, reply_text
from mlflow_judgekit.labels.traces import TraceStore

# The width of MLflow's columns, which PostgreSQL enforces and SQLite does not.
COLUMN_LIMIT = 1_000
# What MLflow's own client sends to a workspace.
DATABRICKS_LIMIT = 10_000
# Every search of the traces carries their previews.
WHOLE_LIMIT = 100_000

# It follows the heading of a reference in any language. The space is a no-break one.
_AFTER_HEADING = ":\xa0  \n"

# The review screen reads Markdown, in which "2*3*4" shows as 234 and a picture is fetched.
_MARKUP = re.compile(
    r"[\\`*~\[<]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])"
    # Inside a bare address, the backslash of an escape would show.
    r"|(?<=http):|(?<=https):|(?<=www)\."
)
_LINE_MARKUP = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+#>=|:]))")


def imported_previews(store: TraceStore, turn: Turn, queued: Case | None = None) -> dict[str, Any]:
    """Return a new trace's previews. Give the case as `queued` if it is stored only for a queue."""
    limit = DATABRICKS_LIMIT if store.on_databricks else COLUMN_LIMIT
    if queued and not store.on_databricks:
        request, response = review_previews(queued, limit)
    else:
        reference = reference_text(queued.expectations) if queued else ""
        request = _request(chat.question(chat.parsed(turn.inputs)), reference, limit)
        response = _fit(reply_text(turn.outputs), limit)
    return {"request_preview": request or None, "response_preview": response}


def prepare_earlier_imports(store: TraceStore, trace_ids: Sequence[str]) -> None:
    """As `prepare_for_review`, for the traces that version 0.1 cut without a mark."""
    infos = () if store.on_databricks else store.infos(trace_ids).values()
    prepare_for_review(store, (info for info in infos if OWN_CASE not in info.trace_metadata))


def prepare_for_review(store: TraceStore, infos: Iterable[TraceInfo]) -> None:
    """Rewrite the previews of imported traces. An app's own traces are not ours to change."""
    # A workspace is not known to take a trace twice.
    if store.on_databricks:
        return
    # A server does not say which database it runs on, so it is offered the whole text once.
    may_fit = store.client.tracking_uri.startswith(("sqlite", "http"))
    for trace in store.with_spans([info for info in infos if IMPORTED in info.tags]):
        if not trace.data.spans:
            continue
        case = case_of(trace, None, keep=False)
        if may_fit and _write(store, trace.info, review_previews(case, WHOLE_LIMIT)):
            continue
        may_fit = False
        _write(store, trace.info, review_previews(case, COLUMN_LIMIT))


def fits_the_columns(case: Case) -> bool:
    """Say whether the review previews that a new trace is stored with show the whole case."""
    return review_previews(case, COLUMN_LIMIT) == review_previews(case, WHOLE_LIMIT)


def shows_a_reference(info: TraceInfo) -> bool:
    """Say whether the preview holds a reference, which must then follow the trace's."""
    return _AFTER_HEADING in (info.request_preview or "")


def review_previews(case: Case, limit: int) -> tuple[str, str]:
    question, reference = question_text(case.inputs), reference_text(case.expectations)
    reply = reply_text(case.outputs)
    # The screen lays out a whole JSON text by itself.
    is_laid_out = _is_structure(reply) and len(_storable(reply)) <= limit
    is_chat = len(chat.user_turns(chat.parsed(case.inputs))) > 1
    return (
        _request(as_plain_text(question), as_plain_text(reference), limit, keep_end=is_chat),
        _fit(reply if is_laid_out else as_plain_text(reply), limit),
    )


def as_plain_text(text: str) -> str:
    """Return Markdown that shows the text as it is, with its line breaks and indents."""
    lines = []
    for line in re.split(r"\r\n|\r|\n", text.strip("\r\n")):
        words = line.lstrip(" \t")
        indent = "\xa0" * len(line[: len(line) - len(words)].expandtabs(4)) if words else ""
        lines.append(indent + _LINE_MARKUP.sub(r"\1\\", _MARKUP.sub(r"\\\g<0>", words)))
    return re.sub(r"(?<=[^\n])\n(?=[^\n])", "  \n", "\n".join(lines))


def _write(store: TraceStore, info: TraceInfo, previews: tuple[str, str]) -> bool:
    """Say whether the store holds these previews afterwards."""

    def holds(stored: TraceInfo) -> bool:
        return (stored.request_preview or "", stored.response_preview or "") == previews

    if holds(info):
        return True
    # MLflow adds this to the stored trace, so tags and labels that are left out stay as they are.
    update = replace(
        info, request_preview=previews[0], response_preview=previews[1], tags={}, assessments=[]
    )
    with suppress(MlflowException):
        store.client.add_trace(update)
        # MySQL may cut a text instead of refusing it.
        is_short = max(map(len, previews)) <= COLUMN_LIMIT
        return is_short or holds(store.client.get_trace_info(info.trace_id))
    return False


def _request(question: str, reference: str, limit: int, *, keep_end: bool = False) -> str:
    if not reference:
        return _fit(question, limit, keep_end=keep_end)
    heading = "\n\n" + str(Message("Reference answer")) + _AFTER_HEADING
    room = limit - len(heading)
    mark = Message("… [Cut short. The rest is under “View full trace”, “Assess”.]")
    reference = _fit(reference, max(room // 2, room - len(_storable(question))), mark)
    return (_fit(question, room - len(reference), keep_end=keep_end) + heading + reference).lstrip()


def _fit(text: str, limit: int, mark: str = "", *, keep_end: bool = False) -> str:
    text = _storable(text)
    if len(text) <= limit:
        return text
    if keep_end:
        mark = str(Message("[Cut short. “View full trace” has the earlier turns.] …"))
        return mark + text[len(mark) - limit :]
    mark = str(mark or Message("… [Cut short. “View full trace” has the rest.]"))
    return text[: limit - len(mark)].rstrip("\\") + mark


def _storable(text: str) -> str:
    # PostgreSQL refuses a NUL.
    return str(encodable(text.replace("\0", "\\x00")))


def _is_structure(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), dict | list)
    return False
