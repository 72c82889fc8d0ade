"""The exports of labelling tools, as flat tables.

Each question that people answered becomes a column. Its cell lists their answers, in the form that
`votes.py` reads: `[{"reviewer": ..., "label": ...}]`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from mlflow_judgekit.labels.files.names import is_remark
from mlflow_judgekit.labels.files.nested import keys_in, structure
from mlflow_judgekit.labels.files.table import Table, columns_of

Cells = Mapping[str, Any]
# Each column's name, and one person's answer in it.
Answers = Iterator[tuple[str, Cells]]
_RESPONSES = ".responses"


def flattened(table: Table) -> Table:
    """Return a tool's export with a column for each question. Any other table stays as it is."""
    columns = set(table.columns)
    if {"data", "annotations"} <= columns and any(
        "result" in item for cell in table.filled("annotations") for item in _objects(cell)
    ):
        return _label_studio(table)
    if {"fields", "responses"} <= columns and keys_in(table, "fields"):
        return _as_questions(table, _argilla_fields, _argilla_answers)
    if any(f"{column}.users" in columns for column in columns if column.endswith(_RESPONSES)):
        return _as_questions(table, _flat_argilla_fields, _flat_argilla_answers)
    if {"trace_id", "assessments", "request", "response"} <= columns:
        return _mlflow_search(table)
    return table


def _as_questions(
    table: Table, fields_of: Callable[[Cells], Cells], answers_of: Callable[[Cells], Answers]
) -> Table:
    answered = [_by_question(answers_of(row.cells)) for row in table.rows]
    questions = list({name: None for answers in answered for name in answers})
    rows = []
    for row, answers in zip(table.rows, answered, strict=True):
        fields = fields_of(row.cells).items()
        cells = {f"data.{key}" if key in questions else key: value for key, value in fields}
        rows.append(row._replace(cells=cells | answers))
    return replace(
        table,
        columns=columns_of(rows),
        rows=rows,
        untagged=set(questions),
        answers=[name for name in questions if not is_remark(name)],
        remarks=[name for name in questions if is_remark(name)],
    )


def _by_question(answers: Answers) -> dict[str, list[Cells]]:
    found = defaultdict(list)
    for name, answer in answers:
        found[name].append(answer)
    return dict(found)


def _objects(cell: Any) -> list[Cells]:
    items = structure(cell)
    return [item for item in items if isinstance(item, Mapping)] if isinstance(items, list) else []


def _object(cell: Any) -> Cells:
    return found if isinstance(found := structure(cell), Mapping) else {}


def _label_studio(table: Table) -> Table:
    texts = set()

    def results(made: Cells) -> Iterator[tuple[str, Any]]:
        for result in _objects(made.get("result")):
            name, kind = str(result.get("from_name")), result.get("type")
            value = _object(result.get("value"))
            if kind == "textarea":
                texts.add(name)
                yield name, value.get("text")
            elif kind in ("choices", "rating", "number", "taxonomy"):
                yield name, value.get(kind)
            elif kind == "pairwise":
                yield name, value.get("selected")

    def fields(task: Cells) -> Cells:
        data = {"data.id" if k == "id" else k: v for k, v in _object(task.get("data")).items()}
        predicted = (found for made in _objects(task.get("predictions")) for found in results(made))
        predictions = {f"predictions.{name}": value for name, value in predicted}
        return {**_object(task.get("meta")), "id": task.get("id"), **data, **predictions}

    def answers(task: Cells) -> Answers:
        made = [a for a in _objects(task.get("annotations")) if not a.get("was_cancelled")]
        # A person may annotate a task twice. The later annotation has the higher id.
        made.sort(key=lambda one: one["id"] if isinstance(one.get("id"), int) else 0)
        latest = {repr(one.get("completed_by", at)): one for at, one in enumerate(made)}
        for one in latest.values():
            for name, value in results(one):
                yield name, {"reviewer": one.get("completed_by"), "label": value}

    flat = _as_questions(table, fields, answers)
    questions = [*flat.answers, *flat.remarks]
    return replace(
        flat,
        answers=[name for name in questions if name not in texts],
        remarks=[name for name in questions if name in texts],
    )


def _argilla_fields(record: Cells) -> Cells:
    suggested = _object(record.get("suggestions")).items()
    return {
        **_object(record.get("metadata")),
        "id": record.get("id"),
        **_object(record.get("fields")),
        **{f"{name}.suggestion": _object(one).get("value") for name, one in suggested},
    }


def _argilla_answers(record: Cells) -> Answers:
    for name, responses in _object(record.get("responses")).items():
        yield from ((name, response) for response in _objects(responses))
    # Argilla's server lists the responses by person, and its client by question.
    for response in _objects(record.get("responses")):
        for name, answer in _object(response.get("values")).items():
            yield name, {**response, **_object(answer)}


def _flat_argilla_fields(record: Cells) -> Cells:
    return {key: value for key, value in record.items() if _RESPONSES not in key}


def _flat_argilla_answers(record: Cells) -> Answers:
    def items(column: str) -> list[Any]:
        return found if isinstance(found := structure(record.get(column)), list) else []

    for column in (column for column in record if column.endswith(_RESPONSES)):
        users, states = (dict(enumerate(items(f"{column}.{key}"))) for key in ("users", "status"))
        for at, value in enumerate(items(column)):
            answer = {"reviewer": users.get(at), "label": value, "status": states.get(at)}
            yield column.removesuffix(_RESPONSES), answer


def _mlflow_search(table: Table) -> Table:
    """Give the table of `mlflow.search_traces` the columns `human.NAME` and `judge.NAME`."""
    rows, added = [], set[str]()
    for row in table.rows:
        made = sorted(_objects(row.cells.get("assessments")), key=_made_at)
        people: dict[tuple[str, Any], Cells] = {}
        verdicts = {}
        for one in (one for one in made if one.get("valid") is not False and "feedback" in one):
            name, source = one.get("assessment_name"), _object(one.get("source"))
            value, who = _object(one["feedback"]).get("value"), str(source.get("source_id"))
            if source.get("source_type") == "HUMAN":
                answer = {"reviewer": who, "label": value, "reason": one.get("rationale")}
                people[f"human.{name}", who] = answer
            else:
                verdicts[f"judge.{name}"] = value
        found = _by_question((name, answer) for (name, _), answer in people.items()) | verdicts
        added.update(found)
        rows.append(row._replace(cells={**found, **row.cells}))
    # These describe the trace itself, and are no tags to put on it.
    own = {"trace", "spans", "assessments", "trace_metadata", "client_request_id", "state"}
    untagged = {*added, *own, "request_time", "execution_duration"}
    return replace(table, columns=columns_of(rows), rows=rows, untagged=untagged)


def _made_at(assessment: Cells) -> str:
    return str(assessment.get("last_update_time") or assessment.get("create_time") or "")
