"""The traces as a source of verdicts. A `Job` that is given `Recordings` calls no judge."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mlflow.entities import TraceInfo
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.limits import check_sizes
from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.skipped import Skip, Skipped, tally
from mlflow_judgekit.core.verdict import Verdicts
from mlflow_judgekit.judges.derived import source_of
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.loading import load_traffic
from mlflow_judgekit.labels.marks import IMPORTED, is_traffic
from mlflow_judgekit.labels.resolve import FILTERS, resolve_cases
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.study.recorded.naming import how_to_record, judge_named
from mlflow_judgekit.study.recorded.recording import Recording
from mlflow_judgekit.study.recorded.versions import Namesakes
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors


@dataclass(frozen=True)
class Covered(Selection):
    """Those traces of a selection that have recorded verdicts. The others' spans are never read."""

    why_not: Callable[[TraceInfo], Skip | None] = lambda _: None
    # By trace id, the traffic that was admitted, and why the rest of it was not.
    admitted: dict[str, TraceInfo] = field(default_factory=dict)
    refused: dict[str, Skip] = field(default_factory=dict)
    skips: Counter[Skip] = field(default_factory=Counter)
    # Imported rows are traffic only in an experiment that has no other.
    own_traces: set[str] = field(default_factory=set)

    def admits(self, info: TraceInfo) -> bool:
        if not (super().admits(info) and is_traffic(info)):
            return False
        if IMPORTED not in info.tags:
            self.own_traces.add(info.trace_id)
        if why := self.why_not(info):
            self.skips[why] += info.trace_id not in self.refused
            self.refused[info.trace_id] = why
        else:
            self.admitted[info.trace_id] = info
        return why is None


class Recordings:
    """The recorded verdicts of all the judges of one verb."""

    @store_errors()
    def __init__(self) -> None:
        self.store = TraceStore(active_experiment_id())
        self.infos: dict[str, TraceInfo] = {}
        self._namesakes: dict[str, Namesakes] = {}
        # By the judge's id. Each holds its judge, so that no other object takes that id.
        self._recordings: dict[int, Recording] = {}
        # How many traces the latest `traffic` left out for having no verdict.
        self.uncovered = 0

    @classmethod
    def if_wanted(cls, recorded: object) -> "Recordings | None":
        if not isinstance(recorded, bool):
            raise InputError("recorded must be True or False, not {given!r:.80}.", given=recorded)
        return cls() if recorded else None

    @store_errors()
    def judges(self, given: Any) -> Any:
        """Return what a verb was given, with a stand-in for each name that no judge answers to."""
        if isinstance(given, list | tuple):
            return list(map(self.judges, given))
        return judge_named(given, self._named) if isinstance(given, str) else given

    def of(self, judge: Scorer) -> Recording:
        source = source_of(judge)
        if id(source) not in self._recordings:
            self._recordings[id(source)] = Recording(source, self._named(source.name), self.infos)
        return self._recordings[id(source)]

    @store_errors()
    def answer(self, batches: Sequence[Batch]) -> list[Verdicts]:
        """Answer as a runner does, with up to `repeats` verdicts on each case."""
        check_sizes([(batch.cases, batch.repeats) for batch in batches])
        answers: list[Verdicts] = []
        for batch in batches:
            (recording := self.of(batch.judge)).load(batch.cases)
            answers.append({c.id: recording.verdicts(c, batch.repeats) for c in batch.cases})
            if batch.on_case:
                for case in batch.cases:
                    batch.on_case(case, answers[-1][case.id])
        return answers

    @store_errors()
    def narrow(self, judges: Sequence[Scorer], cases: LabelSet) -> LabelSet:
        """Keep the cases on which every judge has a verdict, and count the others as left out."""
        recordings = list(map(self.of, judges))
        for recording in recordings:
            recording.load(cases.examples)
        why = {c.id: _first(each.why_not(c) for each in recordings) for c in cases.examples}
        kept = tuple(case for case in cases.examples if not why[case.id])
        skipped = tally(Counter(filter(None, why.values())))
        return replace(cases[:], examples=kept, skipped=(*cases.skipped, *skipped))

    def to_draw_from(
        self, judges: Sequence[Scorer], selection: Selection, least: int
    ) -> tuple[Selection, Counter[Skip]]:
        """Narrow a selection to the traces with `least` verdicts of each judge, if it has any.

        The counter of the other traces grows as the selection is searched.
        """
        covered = self._covering(judges, selection, least)
        if next(self.store.search(covered), None) is None:
            raise nothing_recorded(judges, tally(covered.skips))
        return covered, covered.skips

    def traffic(
        self, judges: Sequence[Scorer], source: Any, name: str | None, options: Mapping[str, Any]
    ) -> LabelSet:
        """As `resolve_cases`, but only the answers on which every judge has a verdict."""
        given = {key: value for key, value in options.items() if value is not None}
        self.uncovered = 0
        if source is None and given.keys() <= {*FILTERS, "limit"}:
            limit = given.pop("limit", None)
            covered = self._covering(judges, Selection(**given))
            found = load_traffic(name, covered, limit)
            self.infos.update(covered.admitted)
            own = covered.own_traces
            skips = Counter(why for key, why in covered.refused.items() if key in own or not own)
            cases = tuple(case for case in found.examples if case.id in own or not own)
            found = replace(found, examples=cases, skipped=(*found.skipped, *tally(skips)))
            self.uncovered = skips.total()
        else:
            found = resolve_cases(source, name, options)
        narrowed = self.narrow(judges, found)
        self.uncovered += len(found.examples) - len(narrowed.examples)
        if not narrowed.examples:
            raise nothing_recorded(judges, narrowed.skipped)
        return narrowed

    def _covering(self, judges: Sequence[Scorer], selection: Selection, least: int = 1) -> Covered:
        recordings = list(map(self.of, judges))
        return Covered(
            **vars(selection),
            why_not=lambda info: _first(each.why_not_on(info, least) for each in recordings),
        )

    def _named(self, name: str) -> Namesakes:
        return self._namesakes.setdefault(name, Namesakes(self.store, name))


def nothing_recorded(judges: Sequence[Scorer], skipped: Sequence[Skipped]) -> InputError:
    names = list(dict.fromkeys(source_of(judge).name for judge in judges))
    if len(judges) > 1:
        problem = Message(
            "None of these traces has recorded verdicts of all the judges ({names}).",
            names=", ".join(names),
        )
    else:
        problem = Message("None of these traces has a recorded verdict of {name!r}.", name=names[0])
    return InputError(joined(problem, *left_out_lines(skipped), how_to_record(), separator="\n"))


def left_out_lines(skipped: Sequence[Skipped]) -> list[Message]:
    return [Message("Left out: {cause} ({count:,}). {remedy}", **vars(skip)) for skip in skipped]


def _first(reasons: Iterable[Skip | None]) -> Skip | None:
    return next(filter(None, reasons), None)
