"""A filled-in handout, checked against the store before its labels are used."""

import os
from collections import Counter
from dataclasses import replace
from typing import Any

from mlflow_judgekit.core.case import VOTE, Case, Label, conversation
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.direction import said
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.labels.assessments import labels_of, session_info
from mlflow_judgekit.labels.files.reading import FileCase, LabelFile
from mlflow_judgekit.labels.files.rows import UNNAMED_REVIEWER
from mlflow_judgekit.labels.sessions import conversations_at, turns_by_session
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors


def name_to_store(file: LabelFile, name: str) -> str:
    """A handout's labels answer one judge's question, so they are stored under its name."""
    if file.handout and name not in ("label", file.handout.name):
        raise InputError(
            "This workbook asked for labels named {asked!r}, not {name!r}. Import it under that "
            "name.",
            asked=file.handout.name,
            name=name,
        )
    return file.handout.name if file.handout else name


def protect_unsigned_labels(store: TraceStore, file: LabelFile, source: Any) -> None:
    """Refuse a second copy of a workbook whose unsigned labels would replace the first copy's.

    Unsigned rows all count as one reviewer. So each trace records the file that its unsigned label
    came from, and only that file may change it.
    """
    if not (handout := file.handout):
        return
    tag = f"judgekit.filled_in.{digest(handout.name)}"
    origin = digest(os.path.realpath(source) if isinstance(source, str | os.PathLike) else "")
    rows = [row for row in file.cases if row.first.number in handout.unsigned]
    rows = [row for row in rows if _unsigned(row.case.labels)]
    infos = store.infos([str(row.first.trace_id) for row in rows])
    first_labels = []
    for row in rows:
        if (info := infos.get(str(row.first.trace_id))) is None or not store.holds(info):
            continue
        about = session_info(info) if handout.notes[info.trace_id].session else info
        earlier, given = _unsigned(labels_of(about, handout.name)), _unsigned(row.case.labels)
        if earlier is None:
            first_labels.append(info.trace_id)
        elif given and info.tags.get(tag) != origin and _would_replace(given, earlier):
            problem = Message(
                "It is empty, and another file without a name gave this case {earlier!r}. Write "
                "the colleague's name to add a vote, or {unnamed!r} to replace that label.",
                earlier=earlier.value,
                unnamed=UNNAMED_REVIEWER,
            )
            file.problems.add_role(row.first, "reviewer", problem)
    file.problems.refuse_any()
    store.client.each(lambda key: store.client.set_trace_tag(key, tag, origin), first_labels)


def _unsigned(labels: tuple[Label, ...]) -> Label | None:
    return next((x for x in labels if x.reviewer == UNNAMED_REVIEWER and x.kind == VOTE), None)


def _would_replace(given: Label, earlier: Label) -> bool:
    loses_reason = bool(given.reason) and earlier.reason not in given.reason
    return said(given.value) != said(earlier.value) or loses_reason


def with_conversations(file: LabelFile) -> LabelFile:
    """Give each row that stands for a session the turns that the colleague was shown."""
    notes = file.handout.notes if file.handout else {}
    if not (sessions := {note.session for note in notes.values() if note.session}):
        return file
    with store_errors():
        store = TraceStore(active_experiment_id())
        found = conversations_at(store, "", turns_by_session(store, sessions), Counter())
    stored: dict[str | None, Case] = {case.session: case for case in found}

    def as_shown(row: FileCase) -> FileCase:
        note = notes[str(row.first.trace_id)]
        if not note.session:
            return row
        case = stored.get(note.session)
        if case is None or case.trace_id != note.trace_id or len(case.turns) < note.turns:
            problem = Message(
                "The active experiment does not have all the turns of the session {session!r}. "
                "Check the experiment, or remove the row.",
                session=note.session,
            )
            file.problems.add_role(row.first, "session", problem)
            return row
        turns = case.turns[: note.turns]
        whole = conversation(
            row.case.id,
            turns,
            expectations=case.expectations,
            labels=row.case.labels,
            tags=row.case.tags,
            session=note.session,
        )
        return replace(row, case=whole, first=replace(row.first, trace_id=None, turns=turns))

    cases = list(map(as_shown, file.cases))
    file.problems.refuse_any()
    return replace(file, cases=cases)
