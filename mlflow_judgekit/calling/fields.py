"""What a scorer is shown of a case, and whether the case has it."""

import copy
import inspect
import logging
from collections.abc import Sequence
from typing import Any

import mlflow
from mlflow.entities import Expectation, Trace
from mlflow.genai.judges import Judge
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import verb_names
from mlflow_judgekit.core.turns import Turn
from mlflow_judgekit.judges.parts import parts_of
from mlflow_judgekit.judges.policy import inputs_optional
from mlflow_judgekit.tracking.spans import unstored_session

FIELDS = frozenset({"inputs", "outputs", "expectations", "trace"})

_logger = logging.getLogger(__name__)


class Fields:
    def __init__(self, scorer: Scorer) -> None:
        if getattr(scorer, "session_level", None):
            raise InputError(
                "The judge {name!r} reads groups of sessions, which is not supported. Build it "
                "without session_level.",
                name=scorer.name,
            )
        self.uses_session = bool(scorer.is_session_level_scorer)
        parts = parts_of(scorer)
        self.needed = FIELDS & {name for part in parts for name in _needed(part)}
        readers = [part for part in parts if "inputs" in _needed(part)]
        self._blank_inputs = bool(readers) and all(map(inputs_optional, readers))
        # A judge without inputs or outputs turns into an agent if it is handed a trace.
        self.uses_trace = "trace" in self.needed or any(map(_may_read_trace, parts))
        if self.uses_session:
            self.needed, self.uses_trace = self.needed & {"expectations"} | {"session"}, False

    def of(self, case: Case) -> dict[str, Any]:
        """Return the case's text. The runner adds its `trace` or its `session`."""
        if self.uses_session:
            # MLflow gives a conversation's expectations only to a judge whose prompt names them.
            is_shown = case.expectations and "expectations" in self.needed
            return {"expectations": dict(case.expectations or {}) if is_shown else None}
        blank = case.inputs is None and self._blank_inputs
        return {
            "inputs": "" if blank else case.inputs,
            "outputs": case.outputs,
            "expectations": dict(case.expectations) if case.expectations else None,
        }

    def warn_of_blank_inputs(self, judge: str, cases: Sequence[Case], warned: set[str]) -> None:
        """Say, once for each name, that a judge which can do without the question will have to."""
        if not self._blank_inputs or judge in warned:
            return
        if blank := [case for case in cases if case.inputs is None and not case.turns]:
            warned.add(judge)
            _logger.warning(
                plural(
                    "The judge {judge!r} reads the question, but {n:,} case ({id}) has none. It "
                    "is shown only the reply.",
                    "The judge {judge!r} reads the question, but {n:,} cases, such as {id}, have "
                    "none. It is shown only their replies.",
                    n=len(blank),
                    judge=judge,
                    id=blank[0].shown_id,
                )
            )

    @property
    def required(self) -> list[str]:
        """The fields without which a case cannot be judged."""
        return self.missing(self.of(Case("")))

    def missing(self, fields: dict[str, Any]) -> list[str]:
        return sorted(name for name in self.needed if fields.get(name) is None)


class Traces:
    """Each case's trace, fetched once if need be, and without anyone's verdict on it."""

    def __init__(self) -> None:
        self._fetched: dict[str, Trace | None] = {}

    def session_of(self, case: Case) -> list[Trace] | None:
        """Return a conversation's stored traces, or else ones that are made from its turns."""
        stored = list(filter(None, (self._bare(turn, case) for turn in case.turns)))
        is_whole = len(stored) == len(case.turns)
        return (stored if is_whole else unstored_session(case.turns, case.shown_id)) or None

    def of(self, case: Case) -> Trace | None:
        return self._bare(case, case)

    def _bare(self, source: Case | Turn, case: Case) -> Trace | None:
        trace: Trace | None = source.trace
        if source.trace_id and not (trace and trace.data and trace.data.spans):
            if source.trace_id not in self._fetched:
                self._fetched[source.trace_id] = mlflow.get_trace(source.trace_id, silent=True)
            trace = self._fetched[source.trace_id]
        if trace is None:
            return None
        info = copy.copy(trace.info)
        info.assessments = [
            item
            for item in info.assessments
            if isinstance(item, Expectation) and item.name in (case.expectations or {})
        ]
        return Trace(info, trace.data)


def require_single_replies(scorer: Scorer) -> None:
    """Refuse a judge of conversations, in a verb that works on one reply at a time."""
    if scorer.is_session_level_scorer:
        raise InputError(
            "The judge {name!r} reads whole conversations, and this works on single replies. "
            "These take such a judge: {verbs}.",
            name=scorer.name,
            verbs=verb_names("evaluate", "compare", "align", "gate", "review"),
        )


def lacking(missing: Sequence[str]) -> Message:
    """Say why one case gets no verdict."""
    return Message("This case has no {fields}, which the judge needs.", fields=", ".join(missing))


def nothing_to_judge(judge: str, missing: Sequence[str]) -> InputError:
    problem = Message(
        "The judge {judge!r} needs {fields}, which no case has.",
        judge=judge,
        fields=", ".join(missing),
    )
    if "trace" in missing:
        remedy = Message(
            "Use labels on traces in this MLflow store. Importing a label file makes them."
        )
    else:
        remedy = Message("Add it to the cases, or use a judge that does not read it.")
    return InputError(joined(problem, remedy))


def _needed(scorer: Scorer) -> set[str]:
    declared = getattr(scorer, "template_variables", getattr(scorer, "required_columns", None))
    if declared is not None:
        return set(declared)
    trace = _trace_parameter(scorer)
    return {"trace"} if trace and trace.default is trace.empty else set()


def _may_read_trace(scorer: Scorer) -> bool:
    if len(parts_of(scorer)) > 1:
        return False
    stock = isinstance(scorer, Judge) and type(scorer).__module__.startswith("mlflow.")
    return not stock and _trace_parameter(scorer) is not None


def _trace_parameter(scorer: Scorer) -> inspect.Parameter | None:
    return inspect.signature(scorer.__call__).parameters.get("trace")
