"""One version of the app: its stored answers, or a function that is asked now."""

import asyncio
import copy
import inspect
import os
import pkgutil
import re
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import reduce
from typing import Any

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.secrets import redact
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.cells import as_content, is_blank
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.resolve import resolve_cases
from mlflow_judgekit.report.progress import progress

Predict = Callable[..., Any]
# The tag under which an answer that was never given keeps the app's error.
APP_ERROR = "judgekit.app_error"

_ASKING = {"old": Message("Asking the old app"), "new": Message("Asking the new app")}
_TAG = re.compile(r"tags?\.([^=]+)=(.*)")
_FUNCTION = re.compile(r"(.+\.py|[\w.]{2,}):(\w[\w.]*)")


def open_version(source: Any, settings: Mapping[str, Any]) -> LabelSet | Predict:
    """Text is a file, `tags.KEY=VALUE` for stored traces, or `app.py:function`."""
    if isinstance(source, str) and not os.path.isfile(source):
        if tag := _TAG.fullmatch(source):
            found = resolve_cases(None, options={"tags": {tag[1].strip(): tag[2].strip()}})
            if not found.examples:
                raise InputError(
                    "The active experiment has no trace with {source}. Check it.", source=source
                )
            return found
        if function := _FUNCTION.fullmatch(source):
            return _imported(function[1], function[2])
    return source if callable(source) else resolve_cases(source, options=settings)


def _imported(module: str, name: str) -> Predict:
    is_file = module.endswith(".py")
    # As `python app.py` does, so that the app finds the modules beside it.
    sys.path.append(os.path.abspath(os.path.dirname(module) if is_file else "."))
    try:
        if is_file:
            first, *rest = name.split(".")
            found = reduce(getattr, rest, runpy.run_path(module)[first])
        else:
            found = pkgutil.resolve_name(f"{module}:{name}")
    except (Exception, SystemExit) as error:
        raise InputError(
            "{module}:{name} cannot be loaded: {error} Check it.",
            module=module,
            name=name,
            error=_described(error),
        ) from error
    if not callable(found):
        raise InputError(
            "{module}:{name} is not a function. Name one that takes a question.",
            module=module,
            name=name,
        )
    predict: Predict = found
    return predict


def name_of(source: Any) -> str:
    """Name a version for the run's parameters: by its path, its function or its type."""
    if isinstance(source, str | os.PathLike):
        return str(source)
    return str(getattr(source, "__name__", type(source).__name__))


def questions_to_ask(sources: Sequence[LabelSet | Predict | None]) -> list[Case]:
    """Return the questions of the first source that holds some."""
    for source in sources:
        if isinstance(source, LabelSet):
            return [case for case in source.examples if not is_blank(case.inputs)]
    raise InputError(
        "Two functions need questions to answer. Give them with {questions}.",
        questions=option("questions"),
    )


def answers_so_far(version: LabelSet | Predict, questions: Sequence[Case], side: str) -> LabelSet:
    """Return the stored answers. A function gets distinct placeholders, to count the calls by."""
    if isinstance(version, LabelSet):
        return version
    placeholders = (
        replace(question, outputs=f"{side} {row}", trace_id=None, trace=None)
        for row, question in enumerate(questions)
    )
    return LabelSet(examples=tuple(placeholders))


def require_a_baseline(old: LabelSet) -> None:
    if any(case.outputs is not None for case in old.examples):
        return
    problem = Message("The old app answered no question, so nothing can be compared.")
    if error := old.examples[0].tags.get(APP_ERROR):
        raise InputError("{problem} Its first error: {error}", problem=problem, error=error)
    raise InputError("{problem} Check its outputs.", problem=problem)


def ask(predict: Predict, questions: Sequence[Case], side: str, workers: int) -> LabelSet:
    """Call the app once for each question. An error is a failure to answer that question."""

    def answer(question: Case) -> Case:
        outputs, tags = None, dict(question.tags)
        try:
            outputs = _call(predict, copy.deepcopy(question.inputs))
        except Exception as error:
            tags[APP_ERROR] = _described(error)
        advance()
        outputs = None if is_blank(outputs) else outputs
        return replace(question, outputs=outputs, tags=tags, trace_id=None, trace=None)

    with progress(_ASKING[side], len(questions)) as advance:
        # Even one worker gets a thread, since asyncio.run fails in a notebook's main thread.
        pool = ThreadPoolExecutor(workers, "judgekit-app")
        try:
            futures = [pool.submit(copy_context().run, answer, each) for each in questions]
            return LabelSet(examples=tuple(future.result() for future in futures))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _call(predict: Predict, inputs: Any) -> Any:
    reply = predict(**inputs) if _takes_keywords(predict, inputs) else predict(inputs)
    if inspect.iscoroutine(reply):
        reply = asyncio.run(reply)
    if isinstance(reply, Iterator):
        parts = list(reply)
        reply = "".join(parts) if all(isinstance(part, str) for part in parts) else parts
    return as_content(reply.model_dump() if hasattr(reply, "model_dump") else reply)


def _takes_keywords(predict: Predict, inputs: Any) -> bool:
    """MLflow passes a dict of inputs as keywords. Any other function gets them whole."""
    try:
        inspect.signature(predict).bind(**inputs)
    except (TypeError, ValueError):
        return False
    return True


def _described(error: BaseException) -> str:
    return redact(f"{type(error).__name__}: {error}", ())[:500].rstrip(".") + "."
