"""MLflow's two unrelated review queue APIs, behind the same few calls."""

import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from mlflow_judgekit.core.direction import is_reversed, says_good_or_bad
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.questions import Authorship, Question
from mlflow_judgekit.tracking import compat
from mlflow_judgekit.tracking.server import require_current_server, workspace_queues
from mlflow_judgekit.tracking.store import unless_missing

_MAX_OPTIONS = 10


class QueueApi(Protocol):
    def find(self, queue: str) -> str | None: ...
    def question(self, name: str) -> Any:
        """Return the question that asks for this label, or None."""

    def ensure(self, queue: str, names: Sequence[str], questions: Sequence[Question]) -> str:
        """Return the id of a queue that asks for the labels `names`, which `questions` describe."""

    def assign(self, queue_id: str, reviewers: Sequence[str]) -> None: ...
    def members(self, queue_id: str) -> dict[str, str]:
        """Return "pending", "complete" or "declined" for each trace, by its `item_id`."""

    def asking(self, name: str) -> dict[str, str]:
        """Return the name of each shared queue that asks for this label, by the queue's id."""

    def set_status(self, queue_id: str, trace_ids: Sequence[str], status: str) -> None: ...

    def item_id(self, trace_id: str) -> str: ...
    def add(self, queue_id: str, trace_ids: Sequence[str]) -> None: ...


class OpenSourceQueues:
    def __init__(self, experiment_id: str) -> None:
        self.experiment_id = experiment_id
        require_current_server()
        consequence = Message("Review queues cannot be used.")
        self._api = compat.require("review_queues", consequence)
        self.inputs = compat.require("label_schemas", consequence)

    def find(self, queue: str) -> str | None:
        found = unless_missing(
            lambda: self._api.get_review_queue(name=queue, experiment_id=self.experiment_id)
        )
        return found.queue_id if found else None

    def ensure(self, queue: str, names: Sequence[str], questions: Sequence[Question]) -> str:
        # The review screen shows the newest question first.
        stored = _ensure_questions(self, questions[::-1], names)
        schemas = {name: str(schema.schema_id) for name, schema in stored.items()}
        if queue_id := self.find(queue):
            existing = self._api.get_review_queue(queue_id)
            # A reviewer's own queue asks every question.
            if existing.queue_type != "user":
                _require_asked(
                    queue, [n for n, key in schemas.items() if key not in existing.schema_ids]
                )
            return queue_id
        created = self._api.create_review_queue(
            queue,
            queue_type="custom",
            schema_ids=list(schemas.values()),
            experiment_id=self.experiment_id,
        )
        return str(created.queue_id)

    def question(self, name: str) -> Any:
        return unless_missing(
            lambda: self.inputs.get_label_schema(name, experiment_id=self.experiment_id)
        )

    def create_question(self, name: str, answer: Any, instruction: str) -> Any:
        # Questions are listed by their time in milliseconds, so no two may share one.
        time.sleep(0.002)
        return self.inputs.create_label_schema(
            name,
            type="feedback",
            input=answer,
            instruction=instruction,
            enable_comment=True,
            experiment_id=self.experiment_id,
        )

    def instruct(self, question: Any, instruction: str) -> None:
        self.inputs.update_label_schema(question.schema_id, instruction=instruction)

    def assign(self, queue_id: str, reviewers: Sequence[str]) -> None:
        users = self._api.get_review_queue(queue_id).users
        self._api.update_review_queue(queue_id, users=[*users, *reviewers])

    def members(self, queue_id: str) -> dict[str, str]:
        items = _every(self._api.list_review_queue_items, queue_id)
        return {item.item_id: item.status.lower() for item in items}

    def asking(self, name: str) -> dict[str, str]:
        schema_id = getattr(self.question(name), "schema_id", None)
        queues = _every(partial(self._api.list_review_queues, experiment_id=self.experiment_id))
        return {queue.queue_id: queue.name for queue in queues if schema_id in queue.schema_ids}

    def set_status(self, queue_id: str, trace_ids: Sequence[str], status: str) -> None:
        by = None if status == "pending" else "judgekit"
        for trace_id in trace_ids:
            self._api.set_review_queue_item_status(
                queue_id, item_id=trace_id, status=status, completed_by=by
            )

    def item_id(self, trace_id: str) -> str:
        return trace_id

    def add(self, queue_id: str, trace_ids: Sequence[str]) -> None:
        self._api.add_items_to_review_queue(queue_id, item_ids=list(trace_ids))


class DatabricksQueues:
    def __init__(self, experiment_id: str, grant_access: bool) -> None:
        self.experiment_id = experiment_id
        self.grant_access = grant_access
        self._api = self.inputs = compat.require(
            "databricks_queues", Message("Databricks review queues cannot be used.")
        )
        if grant_access and not _can_grant(self._api.add_review_queue_member):
            raise InputError(
                "This version of MLflow cannot grant reviewers access. Upgrade it to 3.19, or "
                "leave out {grant} and share the experiment in the workspace.",
                grant=option("grant_access", True),
            )

    def _call(self, function: Callable[..., Any], *args: Any, **options: Any) -> None:
        # Left to themselves, newer versions grant permissions on the experiment and its tables.
        if _can_grant(function):
            options["grant_access"] = self.grant_access
        function(self.experiment_id, *args, **options)

    @workspace_queues()
    def find(self, queue: str) -> str | None:
        queues = _every(self._api.list_review_queues, self.experiment_id)
        return next((found.queue_id for found in queues if found.display_name == queue), None)

    @workspace_queues()
    def ensure(self, queue: str, names: Sequence[str], questions: Sequence[Question]) -> str:
        stored = _ensure_questions(self, questions, names)
        question_ids = [str(question.question_id) for question in stored.values()]
        if queue_id := self.find(queue):
            asked = self._api.resolve_effective_review_questions(self.experiment_id, queue_id)
            titles = {question.title for question in asked}
            _require_asked(queue, [name for name in names if name not in titles])
            return queue_id
        created = self._api.create_review_queue(
            self.experiment_id, queue, question_ids=question_ids
        )
        return str(created.queue_id)

    def question(self, name: str) -> Any:
        questions = _every(self._api.list_review_questions, self.experiment_id)
        return next((found for found in questions if found.title == name), None)

    def create_question(self, name: str, answer: Any, instruction: str) -> Any:
        return self._api.create_review_question(
            self.experiment_id,
            title=name,
            type="FEEDBACK",
            input=answer,
            instruction=instruction,
            enable_comment=True,
        )

    def instruct(self, question: Any, instruction: str) -> None:
        self._api.update_review_question(
            self.experiment_id, question.question_id, instruction=instruction
        )

    def assign(self, queue_id: str, reviewers: Sequence[str]) -> None:
        for user in reviewers:
            self._call(self._api.add_review_queue_member, queue_id, user)

    def members(self, queue_id: str) -> dict[str, str]:
        return {key: item.status.lower() for key, item in self._items(queue_id).items()}

    def asking(self, name: str) -> dict[str, str]:
        questions = partial(self._api.resolve_effective_review_questions, self.experiment_id)
        return {
            queue.queue_id: queue.display_name
            for queue in _every(self._api.list_review_queues, self.experiment_id)
            if any(question.title == name for question in questions(queue.queue_id))
        }

    def set_status(self, queue_id: str, trace_ids: Sequence[str], status: str) -> None:
        items = self._items(queue_id)
        for trace_id in trace_ids:
            own_id = items[self.item_id(trace_id)].item_id
            self._api.set_review_queue_item_status(
                self.experiment_id, queue_id, own_id, status.upper()
            )

    def _items(self, queue_id: str) -> dict[str, Any]:
        items = _every(self._api.list_review_queue_items, self.experiment_id, queue_id)
        return {self.item_id(item.trace_id): item for item in items if item.trace_id}

    def item_id(self, trace_id: str) -> str:
        # Items leave out the Unity Catalog location.
        return trace_id.rpartition("/")[2]

    def add(self, queue_id: str, trace_ids: Sequence[str]) -> None:
        self._call(self._api.add_review_queue_items, queue_id, trace_ids=list(trace_ids))


def _can_grant(function: Callable[..., Any]) -> bool:
    return "grant_access" in inspect.signature(function).parameters


def stores_true_for_pass(question: Any) -> bool:
    """Tell whether a question's button for True calls the reply good, as "Pass" does."""
    return says_good_or_bad(getattr(getattr(question, "input", None), "positive_label", None))


def _ensure_questions(
    api: OpenSourceQueues | DatabricksQueues, questions: Sequence[Question], names: Sequence[str]
) -> dict[str, Any]:
    """Create the questions that are missing, and update the instructions of those in `names`."""
    authorship, stored = Authorship(api.experiment_id), {}
    for question in questions:
        name, found = question.name, api.question(question.name)
        if found is None:
            answer = _answer(api.inputs, question.scale)
            found = authorship.write(question, partial(api.create_question, name, answer))
        elif name in names:
            _require_feedback(name, found.type)
            _require_same_sense(question, found)
            # Other buttons, or no room for a reason, show that a person has edited the question.
            if _has_our_answers(api.inputs, found, question.scale) and found.enable_comment:
                authorship.update(question, found.instruction or "", partial(api.instruct, found))
        stored[name] = found
    return {name: stored[name] for name in names}


def _has_our_answers(inputs: Any, stored: Any, scale: Scale) -> bool:
    # A person may have made a question for a scale that we cannot offer.
    with suppress(InputError):
        return bool(stored.input == _answer(inputs, scale))
    return False


def _require_same_sense(question: Question, stored: Any) -> None:
    if question.is_in_own_words and stores_true_for_pass(stored):
        raise InputError(
            "The review question {name!r} stores true for Pass, and this judge's true may mean a "
            "failure. If it means a good reply, give {passing}. Otherwise rewrite the question's "
            "answers as pass or fail, and delete it in the MLflow UI.",
            name=question.name,
            passing=option("passing", True),
        )


def _answer(api: Any, scale: Scale) -> Any:
    # The first button stores True, which must mean what the judge's True does.
    if scale.kind == "yes_no":
        return api.InputPassFail("Yes", "No")
    if is_reversed(scale):
        return api.InputPassFail("Yes (fail)", "No (pass)")
    if scale.answers and scale.read(True) is None:
        return api.InputCategorical([str(answer) for answer in scale.answers])
    if scale.kind == "pass_fail":
        return api.InputPassFail("Pass", "Fail")
    if len(scale.classes) <= _MAX_OPTIONS:
        return api.InputCategorical([str(value) for value in scale.classes])
    if scale.kind == "integer":
        return api.InputNumeric(scale.classes[0], scale.classes[-1])
    raise InputError(
        "A review question offers {max_options} choices at most, and this scale has {count}. "
        "Label these cases in a file instead.",
        max_options=_MAX_OPTIONS,
        count=len(scale.classes),
    )


def _require_feedback(name: str, kind: Any) -> None:
    if str(getattr(kind, "value", kind)).lower() == "expectation":
        raise InputError(
            "The review question {name!r} collects expectations, not labels. Rename it in the "
            "MLflow UI, then run this again.",
            name=name,
        )


def _require_asked(queue: str, unasked: Sequence[str]) -> None:
    if unasked:
        raise InputError(
            "The queue {queue!r} exists, but does not ask for {name!r}. Name another with "
            "{option}.",
            queue=queue,
            name=unasked[0],
            option=option("queue"),
        )


def _every(list_page: Callable[..., Any], *ids: str) -> Iterator[Any]:
    token = None
    while True:
        page = list_page(*ids, page_token=token)
        yield from page
        if not (token := page.token):
            return
