"""Choosing a name for a run's feedback that no other run has used on the same traces."""

from collections.abc import Sequence
from itertools import islice

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError, StoreError
from mlflow_judgekit.labels.assessments import label_hints
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.tracking.feedback_names import feedback_name, run_mark
from mlflow_judgekit.tracking.runs import Run
from mlflow_judgekit.tracking.store import store_errors

# If the search has not ended after this many traces, the name is taken to be in use.
_MOST_SEARCHED = 2_000


def own_feedback_name(
    run: Run, judge: str, suffix: str, version: int | None, cases: Sequence[Case]
) -> str:
    """Return the plain name if none of the cases' traces has it yet, or else the run's own."""
    plain = feedback_name(judge, suffix)
    try:
        is_free = not cases or not _is_in_use(plain, run.experiment_id, cases)
    except (InputError, StoreError):  # The run's own name is safe without a search.
        is_free = False
    return plain if is_free else feedback_name(judge, suffix + run_mark(version, run.id))


@store_errors()
def _is_in_use(name: str, experiment_id: str, cases: Sequence[Case]) -> bool:
    trace_ids = {case.trace_id for case in cases}
    # A file's row may have a trace from an earlier run, and only storing it would show which.
    any_trace_counts = None in trace_ids
    found = TraceStore(experiment_id).search(_period_of(cases), *label_hints(name))
    for info in islice(found, _MOST_SEARCHED):
        has_name = any(assessment.name == name for assessment in info.assessments)
        if has_name and (any_trace_counts or info.trace_id in trace_ids):
            return True
    return next(found, None) is not None


def _period_of(cases: Sequence[Case]) -> Selection:
    """Narrow the search to the cases' times, so that a daily run passes over the earlier days."""
    # A conversation's time need not be that of the trace that takes its feedback.
    times = [case.timestamp_ms for case in cases if case.timestamp_ms and not case.turns]
    if len(times) < len(cases):
        return Selection()
    first, last = min(times), max(times)
    return Selection(
        filter_string=f"trace.timestamp_ms >= {first} AND trace.timestamp_ms <= {last}"
    )
