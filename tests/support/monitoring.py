"""Traces with a judge's verdicts on them, written quickly and in the form that MLflow gives."""

import time
from typing import Literal

import mlflow
from mlflow.entities import AssessmentSource, Feedback
from mlflow.genai.judges import make_judge

from tests.support.labelling import feedback

MODEL = "openai:/scripted"
PROMPT = "Is the tone of {{ outputs }} good?"


def tone_judge(prompt=PROMPT, model=MODEL, **more):
    more = {"feedback_value_type": Literal["pass", "fail"]} | more
    return make_judge("tone", prompt, model=model, **more)


def traces(count, prefix="a", session=None):
    ids = []
    for n in range(count):
        with mlflow.start_span("app") as span:
            span.set_inputs({"question": f"q{prefix}{n}"})
            span.set_outputs(f"{prefix}{n}")
            if session:
                mlflow.update_current_trace(metadata={"mlflow.trace.session": session})
        ids.append(span.trace_id)
        if n % 100 == 99:
            mlflow.flush_trace_async_logging()
    mlflow.flush_trace_async_logging()
    return ids


def record(trace_id, value, *, name="tone", version=None, prompt=None, model=MODEL, **more):
    """Write a verdict as monitoring does. With no version and no prompt, it names no judge."""
    marks = {"mlflow.assessment.scorerVersion": version and str(version), "guideline": prompt}
    metadata = {key: text for key, text in marks.items() if text} | more.pop("metadata", {})
    source = AssessmentSource("LLM_JUDGE", model)
    given = Feedback(name=name, value=value, source=source, metadata=metadata, **more)
    return mlflow.log_assessment(trace_id, given)


def truth(n):
    return ("pass", "fail")[n % 2]


def opposite(n):
    return truth(n + 1)


def label(ids, value=truth, **more):
    for n, trace_id in enumerate(ids):
        feedback(trace_id, value(n), **more)
    # Whatever is written next is later, by the store's clock of milliseconds.
    time.sleep(0.002)


def left_out(result):
    return {str(skip.cause): skip.count for skip in result.skipped}
