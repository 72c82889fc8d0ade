"""A file's cases, joined to the existing traces that its rows name."""

from collections import Counter
from dataclasses import replace

from mlflow.entities import TraceInfo

from mlflow_judgekit.core.case import CORRECTION, RANDOM, Case
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.skipped import tally
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.assessments import expectations_of
from mlflow_judgekit.labels.files.reading import LabelFile, Need
from mlflow_judgekit.labels.handouts import with_conversations
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.loading import cases_at, keep_answers
from mlflow_judgekit.labels.picks import with_fair_picks
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors


def named_traces(
    file: LabelFile, store: TraceStore, name: str
) -> tuple[dict[str, TraceInfo], dict[str, Case]]:
    """Return each named trace and its case. Refuse the file if one must exist and does not."""
    infos = store.infos(_trace_ids(file))
    here = {key: info for key, info in infos.items() if store.holds(info)}
    found = cases_at(store, list(here.values()), name, Counter(), unanswered=True)
    loaded = {case.id: case for case in found.examples}
    cases = {key: loaded[info.trace_id] for key, info in here.items() if info.trace_id in loaded}
    for row in file.cases:
        if (key := row.first.trace_id) in cases or not row.first.attaches:
            continue
        if key in here:
            problem = Message("The trace {id!r} has no spans to judge. Remove the row.", id=key)
        elif key in infos:
            problem = Message(
                "The trace {id!r} is not in the active experiment. Choose its experiment with "
                "MLFLOW_EXPERIMENT_NAME or mlflow.set_experiment.",
                id=key,
            )
        else:
            problem = Message(
                "There is no trace {id!r:.100}. Check the id and MLFLOW_TRACKING_URI.", id=key
            )
            if row.first.outputs is not None:
                remedy = Message(
                    "To store the file's own text instead, give {none}.",
                    none=option("trace_id", "none"),
                )
                problem, file.problems.option = joined(problem, remedy), "trace_id"
        file.problems.add_role(row.first, "trace_id", problem)
    file.problems.refuse_any()
    return here, cases


def cases_in_file(file: LabelFile, name: str | None, need: Need) -> LabelSet:
    """Return the file's cases, with the text of the traces that they name. Nothing is written."""
    file = with_conversations(file)
    # An exported row's trace may be in another store, so no case claims a trace until it is found.
    ids = [row.first.case_id or f"row {row.first.number}" for row in file.cases]
    uses = Counter(ids)
    cases = [
        replace(row.case, id=key if uses[key] == 1 else row.case.id, trace_id=None)
        for key, row in zip(ids, file.cases, strict=True)
    ]
    experiment_id = None
    if any(row.first.attaches if name else row.first.trace_id for row in file.cases):
        with store_errors():
            store = TraceStore(active_experiment_id())
            if name:
                cases = _labels_on_traces(file, cases, store, name)
            else:
                cases, experiment_id = (
                    _answers_on_traces(file, cases, store, need),
                    store.experiment_id,
                )
    kept = cases if name else keep_answers(cases, file.skips)
    return LabelSet(
        name=name or "",
        examples=tuple(kept),
        skipped=tally(file.skips),
        experiment_id=experiment_id,
    )


def _labels_on_traces(
    file: LabelFile, cases: list[Case], store: TraceStore, name: str
) -> list[Case]:
    """Give each case as an import would leave it, where the trace's own details are kept."""
    infos, stored = named_traces(file, store, name)

    def on_trace(case: Case, trace_id: str) -> Case:
        trace = stored[trace_id]
        by_people = expectations_of(infos[trace_id], by_people=True)
        layers = (trace.expectations, case.expectations, by_people)
        expectations = {key: value for layer in layers for key, value in (layer or {}).items()}
        tags = {**case.tags, **trace.tags}
        # The file gives the trace a label that corrects nothing.
        picked = RANDOM if case.votes and trace.picked == CORRECTION else trace.picked
        return replace(
            trace, labels=case.labels, tags=tags, expectations=expectations or None, picked=picked
        )

    joined = [
        on_trace(case, str(row.first.trace_id)) if row.first.attaches else case
        for row, case in zip(file.cases, cases, strict=True)
    ]
    rows = (row for row in file.cases if row.first.attaches and row.case.labels)
    labelled = [infos[str(row.first.trace_id)] for row in rows]
    return list(with_fair_picks(store, name, joined, labelled))


def _answers_on_traces(
    file: LabelFile, cases: list[Case], store: TraceStore, need: Need
) -> list[Case]:
    """A row stands for the trace that it names, unless it gives another answer."""
    here = [info for info in store.infos(_trace_ids(file)).values() if store.holds(info)]
    stored = {case.trace_id: case for case in cases_at(store, here, None, Counter()).examples}
    has_text = need in file.columns.roles
    answers: dict[str, Case] = {}
    for row, case in zip(file.cases, cases, strict=True):
        trace = stored.get(row.first.trace_id)
        if trace and (not has_text or trace.outputs == case.outputs):
            expectations = case.expectations or trace.expectations
            case = replace(trace, expectations=expectations, tags={**trace.tags, **case.tags})
        elif not has_text:
            problem = Message("The active experiment has no such trace.")
            file.problems.add_role(row.first, "trace_id", problem)
        answers.setdefault(case.id, case)
    file.problems.refuse_any()
    return list(answers.values())


def _trace_ids(file: LabelFile) -> list[str]:
    return list(dict.fromkeys(row.first.trace_id for row in file.cases if row.first.trace_id))
