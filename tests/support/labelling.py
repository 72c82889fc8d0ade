"""Traces and labels, made the way an app and the MLflow UI make them."""

from pathlib import Path

import mlflow
from mlflow.entities import AssessmentSource

INPUTS = Path(__file__).parent.parent / "labels" / "inputs"


def app_trace(outputs="A reply.", inputs="A question?", tags=None):
    with mlflow.start_span("app") as span:
        span.set_inputs({"question": inputs})
        if outputs is not None:
            span.set_outputs(outputs)
        mlflow.update_current_trace(tags=tags)
    mlflow.flush_trace_async_logging()
    return span.trace_id


def feedback(trace_id, value, reason=None, *, name="tone", by="User", kind="HUMAN", **more):
    source = AssessmentSource(kind, by)
    return mlflow.log_feedback(
        trace_id=trace_id, name=name, value=value, rationale=reason, source=source, **more
    )


def correct(earlier, value, reason=None, *, by="User"):
    """The UI copies the metadata of what it corrects, and prefills its rationale."""
    return mlflow.override_feedback(
        trace_id=earlier.trace_id,
        assessment_id=earlier.assessment_id,
        value=value,
        rationale=earlier.rationale if reason is None else reason,
        source=AssessmentSource("HUMAN", by),
        metadata=earlier.metadata,
    )


def stored(experiment_id):
    return mlflow.search_traces(locations=[experiment_id], return_type="list")


def cases(count, **columns):
    """Rows that pass and fail in turn."""
    return [
        {"id": f"c{n}", "inputs": f"q{n}", "outputs": f"a{n}", "label": ("pass", "fail")[n % 2]}
        | columns
        for n in range(count)
    ]


def substance(labels):
    """All of a label set that does not depend on where it is stored."""
    return [
        (e.case_id, e.inputs, e.outputs, e.expectations, e.content, e.labels, e.tags, e.picked)
        for e in labels.examples
    ]


def causes(labels):
    return {skip.cause: skip.count for skip in labels.skipped}
