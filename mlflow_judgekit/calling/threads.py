"""Calls any scorer as itself, from threads."""

import asyncio
import contextlib
import contextvars
import copy
import json
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import mlflow
from mlflow.entities import Feedback
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.failures import Failure, Kind
from mlflow_judgekit.calling.raw_replies import raw_replies
from mlflow_judgekit.calling.replies import has_differing_verdicts, unreadable
from mlflow_judgekit.calling.scorer_errors import redacted_for, scorer_failure
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import JudgekitError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.record import plain
from mlflow_judgekit.core.secrets import known_secrets
from mlflow_judgekit.core.verdict import Verdict


class Workers:
    """A pool of daemon threads. Python would wait at exit for those of its own pool."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Verdict], Callable[[], Verdict]] | None]
        self._jobs = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._started = 0

    async def run(self, job: Callable[[], Verdict]) -> Verdict:
        future: Future[Verdict] = Future()
        self._jobs.put((future, job))
        if not self._idle.acquire(blocking=False):
            self._started += 1
            context = contextvars.copy_context()
            threading.Thread(target=context.run, args=[self._work], daemon=True).start()
        return await asyncio.wrap_future(future)

    async def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)

    def _work(self) -> None:
        # Off in this thread alone: the user's other threads go on tracing.
        with mlflow.tracing.context(enabled=False):
            for future, job in iter(self._jobs.get, None):
                if not future.set_running_or_notify_cancel():
                    continue
                try:
                    verdict = job()
                except BaseException as error:
                    self._idle.release()
                    stop = Failure(
                        Kind.FATAL, Message("The scorer raised {error}.", error=repr(error))
                    )
                    future.set_exception(error if isinstance(error, Exception) else stop)
                else:
                    self._idle.release()
                    future.set_result(verdict)


def call_scorer(scorer: Scorer, _: Case, fields: dict[str, Any]) -> Verdict:
    # A scorer may edit its arguments, which the other repeats share.
    fields = {k: v if k in ("trace", "session") else copy.deepcopy(v) for k, v in fields.items()}
    started = time.monotonic()
    try:
        with raw_replies() as replies:
            result = scorer.run(**fields)
    except JudgekitError:
        raise
    except Exception as error:
        raise scorer_failure(scorer, error) from None
    verdict = replace(_verdict(scorer, result), seconds=time.monotonic() - started)
    if reply := next(filter(has_differing_verdicts, replies), None):
        paid = replace(verdict, value=None, rationale="", probabilities=None)
        raise unreadable(redacted_for(scorer, reply), paid)
    return verdict.without_keys(known_secrets())


def _verdict(scorer: Scorer, result: Any) -> Verdict:
    if not isinstance(result, list) and not hasattr(result, "rationale"):
        return Verdict(value=plain(result))
    feedbacks = result if isinstance(result, list) else [result]
    feedbacks = [item for item in feedbacks if item.name == scorer.name] or feedbacks
    if not feedbacks:
        raise Failure(Kind.REFUSED, Message("The scorer returned an empty list."))
    for item in feedbacks:
        if error := getattr(item, "error", None):
            raise scorer_failure(scorer, f"{error.error_code}: {error.error_message}")
    if len({item.name for item in feedbacks}) < len(feedbacks):
        message = Message(
            "The scorer returned {count} feedbacks, and some share a name.", count=len(feedbacks)
        )
        remedy = Message("Return one under the scorer's own name.")
        raise Failure(Kind.REFUSED, message, remedy=remedy)
    return verdict_in(feedbacks)


def verdict_in(feedbacks: list[Feedback]) -> Verdict:
    """Return the verdict that one call's feedbacks hold. They have no error, and distinct names."""
    value: Any
    if len(feedbacks) == 1:
        value, rationale = feedbacks[0].value, feedbacks[0].rationale or ""
    else:
        value = {item.name: item.value for item in feedbacks}
        rationale = "\n".join(f"{f.name}: {f.rationale}" for f in feedbacks if f.rationale)
    return Verdict(
        value=plain(value),
        rationale=str(rationale),
        probabilities=_probabilities(feedbacks[0]) if len(feedbacks) == 1 else None,
        input_tokens=_total(feedbacks, "judgeInputTokens", int),
        output_tokens=_total(feedbacks, "judgeOutputTokens", int),
        cost=_total(feedbacks, "judgeCost", float),
    )


def _total(feedbacks: list[Feedback], name: str, number: type) -> Any:
    try:
        return sum(number((f.metadata or {})[f"mlflow.assessment.{name}"]) for f in feedbacks)
    except (KeyError, TypeError, ValueError):
        return None


def _probabilities(feedback: Feedback) -> dict[str, float] | None:
    metadata = feedback.metadata or {}
    for source in ("judgekit", "typesafe", "openai.decisions", "gemini.decisions"):
        with contextlib.suppress(KeyError, ValueError):
            true = float(metadata[f"{source}.probability"])
            return {"True": true, "False": 1 - true}
        with contextlib.suppress(KeyError, ValueError):
            given = json.loads(metadata[f"{source}.probabilities"])
            if isinstance(given, list):
                given = {item["value"]: item["probability"] for item in given}
            return {str(value): float(share) for value, share in given.items()}
    return None
