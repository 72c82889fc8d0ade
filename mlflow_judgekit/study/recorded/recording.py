"""One judge's verdicts on each case, read from the traces without their spans."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mlflow.entities import Assessment, Feedback, TraceInfo
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.fields import Fields
from mlflow_judgekit.core import missing
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.judges.built_in import is_built_in, is_per_chunk
from mlflow_judgekit.labels.assessments import (
    is_from_a_scorer,
    is_human,
    on_reply,
    reply_info,
    run_of,
    session_info,
)
from mlflow_judgekit.labels.chunks import CHUNK_INDEX
from mlflow_judgekit.labels.sessions import turns_by_session, turns_seen
from mlflow_judgekit.study.recorded.feedback import (
    given_by_a_judge,
    no_verdict,
    verdict_of,
)
from mlflow_judgekit.study.recorded.versions import Namesakes, Version

_NOT_A_TRACE = (
    Message("rows that are not traces, and so have no recorded verdict"),
    Message("Use labels on the app's traces, or call the judge instead."),
)
_OTHER_TURNS = (
    Message("sessions that had other turns when the judge saw them than when they were labelled"),
    Message("Label each session once it has ended."),
)


@dataclass(frozen=True)
class _Found:
    # Oldest first.
    own: Sequence[Feedback]
    # Why there are none.
    why_not: Skip | None = None


class Recording:
    """`load` the cases first. `infos` is shared by all of a verb's judges."""

    def __init__(self, judge: Scorer, namesakes: Namesakes, infos: dict[str, TraceInfo]) -> None:
        self._judge, self._namesakes, self._infos = judge, namesakes, infos
        self._store, self._version = namesakes.store, Version(namesakes, judge)
        self._reads_spans = Fields(judge).uses_trace
        self._found: dict[str, _Found] = {}
        self._assessments: dict[str, Sequence[Assessment]] = {}
        self._references: dict[object, str] = {}

    @property
    def name(self) -> str:
        return self._judge.name

    def load(self, cases: Iterable[Case]) -> None:
        new = [case for case in cases if case.id not in self._found]
        wanted = {case.trace_id for case in new if case.trace_id} - self._infos.keys()
        self._infos.update(self._store.infos(sorted(wanted)))
        sessions = {str(case.session) for case in new if case.turns and case.trace_id}
        turns = turns_by_session(self._store, sessions) if sessions else {}
        replies = self._without_inner_spans(case for case in new if not case.turns)
        for case in new:
            if case.turns and (infos := turns.get(str(case.session))):
                about = [found for info in infos for found in session_info(info).assessments]
                found = self._in_session(about, infos, len(case.turns))
            elif not case.turns and (info := replies.get(str(case.trace_id))):
                about = on_reply(info)
                found = self._among(self._on_chunk(about, case))
            else:
                about, found = [], _Found([], _NOT_A_TRACE)
            self._found[case.id], self._assessments[case.id] = found, about

    def why_not(self, case: Case) -> Skip | None:
        """Say why the case has no verdict of this judge, if it has none."""
        return self._found[case.id].why_not

    def why_not_on(self, info: TraceInfo, least: int = 1) -> Skip | None:
        """As `why_not`, for a trace that is not loaded as a case, and may need several."""
        is_session = self._judge.is_session_level_scorer
        found = self._among(session_info(info).assessments if is_session else on_reply(info))
        if 0 < len(found.own) < least:
            cause = Message("traces with only one recorded verdict of {name!r}", name=self.name)
            return cause, Message(
                "Run mlflow.genai.evaluate on them again, or call the judge instead."
            )
        return found.why_not

    def verdicts(self, case: Case, most: int) -> list[Verdict]:
        """Return the latest verdicts on the case, oldest first."""
        own = self._found[case.id].own
        if self._judges_each_retriever() and self._has_one_run_twice(case):
            return [no_verdict(missing.SEVERAL_RETRIEVERS)]
        return list(map(verdict_of, own[-most:]))

    def first_time_ms(self, cases: Iterable[Case]) -> int:
        return min(found.create_time_ms or 0 for c in cases for found in self._found[c.id].own)

    def is_labelled_first(self, case: Case, labels_name: str) -> bool:
        """Tell whether a person had labelled the case before the judge gave any verdict on it."""
        judged = self.first_time_ms([case])
        labels = (a for a in self._assessments[case.id] if a.name == labels_name and is_human(a))
        return any((label.create_time_ms or 0) < judged for label in labels)

    def _among(self, assessments: Iterable[Assessment]) -> _Found:
        given = given_by_a_judge(assessments, self.name)
        sources = list(map(self._namesakes.provenance_of, given))
        if own := [f for f, by in zip(given, sources, strict=True) if self._version.gave(by)]:
            return _Found(own)
        if not given:
            cause = Message("traces with no recorded verdict of {name!r}", name=self.name)
            return _Found([], (cause, Message("Nothing, if monitoring scores only a sample.")))
        if sources[-1] not in self._references:
            self._references[sources[-1]] = self._namesakes.reference_to(sources[-1])
        other = self._references[sources[-1]]
        cause = Message("traces whose recorded verdict is by {other} instead", other=other)
        return _Found([], (cause, Message("To use those, give {other} as the judge.", other=other)))

    def _in_session(
        self, about: Sequence[Assessment], infos: Sequence[TraceInfo], labelled_turns: int
    ) -> _Found:
        found = self._among(about)
        own = [each for each in found.own if turns_seen(each, infos) == labelled_turns]
        return _Found(own) if own else _Found([], found.why_not or _OTHER_TURNS)

    def _without_inner_spans(self, cases: Iterable[Case]) -> dict[str, TraceInfo]:
        """A verdict on one step is none on the reply. MLflow puts its own on the root span."""
        infos = {key: self._infos[key] for c in cases if (key := c.trace_id) in self._infos and key}
        unclear = [
            info
            for info in ([] if self._reads_spans else infos.values())
            for given in [given_by_a_judge(info.assessments, self.name)]
            if any(found.span_id and not is_from_a_scorer(found) for found in given)
        ]
        traces = self._store.with_spans(unclear)
        return infos | {trace.info.trace_id: reply_info(trace, self.name) for trace in traces}

    def _on_chunk(self, about: Sequence[Assessment], case: Case) -> Sequence[Assessment]:
        if not is_per_chunk(self._judge):
            return [found for found in about if _chunk_of(found) is None]
        index = case.id.rpartition("/")[2]
        return [found for found in about if _chunk_of(found) in (None, index)]

    def _judges_each_retriever(self) -> bool:
        return is_built_in(self._judge) and type(self._judge).__name__.startswith("Retrieval")

    def _has_one_run_twice(self, case: Case) -> bool:
        """MLflow moves each retriever's verdict to the root span, so they look like repeats."""
        own = self._among(self._assessments[case.id]).own
        return max(Counter((run_of(found), _chunk_of(found)) for found in own).values()) > 1


def _chunk_of(assessment: Assessment) -> str | None:
    index = (assessment.metadata or {}).get(CHUNK_INDEX)
    return None if index is None else str(index)
