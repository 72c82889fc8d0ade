"""The ways of searching an experiment for traces to label."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.core.errors import InputError, JudgeError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.labels.loading import find_labels
from mlflow_judgekit.labels.marks import is_traffic
from mlflow_judgekit.labels.sampling import MAX_SCANNED, draw, still_to_label
from mlflow_judgekit.labels.sessions import session_of
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.study.second_look import second_look
from mlflow_judgekit.workflows.review.picks import Pick, contested, disputed, flipping

_NO_VERDICT = (
    Message("calls that gave no verdict"),
    Message("Mend the causes listed under “Missing verdicts”."),
)


@dataclass(frozen=True)
class Found:
    # The best come first.
    picks: Sequence[Pick]
    considered: int
    # The ids of the unlabelled traces that the judges were run on.
    pool: Sequence[str] = ()
    promoted: int = 0
    # The judge whose evaluation a second look goes by.
    judge: JudgeInfo | None = None
    # The ids of the traces that already have the answer that the queue asks for.
    settled: Sequence[str] = ()


@dataclass(frozen=True)
class Search:
    store: TraceStore
    # The labels' name.
    name: str
    selection: Selection
    scale: Scale
    skips: Counter[Skip] = field(default_factory=Counter)
    # The verdicts that each search paid for.
    asked: list[VerdictTable] = field(default_factory=list)
    # The judge reads the trace, so one without a reply can be labelled too.
    unanswered: bool = False
    # Whole conversations are searched, in place of single replies.
    sessions: bool = False
    # Says whether a trace id still waits in a queue that asks the same question.
    is_waiting: Callable[[str], bool] = field(default=lambda trace_id: False)

    def at_random(self, size: int) -> Found:
        drawn, total = self._draw(size, RANDOM)
        unlabelled = still_to_label(self.store, self.name, drawn)
        picks = [Pick(case, Message("Drawn at random.")) for case in unlabelled]
        return Found(picks, total, promoted=len(drawn) - len(picks))

    def in_conflict(self) -> Found:
        cases = self._labelled()
        ruled = [case.id for case in cases if case.ruling and not case.is_disputed(self.scale)]
        return Found(contested(cases, self.scale), len(cases), settled=ruled)

    def in_evaluations(self, pick: str, evaluations: Sequence[Evaluation]) -> Found:
        """Their traces are labelled already, so this asks for a second opinion."""
        if pick == "flips":
            require_repeats(max(evaluation.repeats for evaluation in evaluations))
        table = self._as_labelled_now(evaluations)
        return Found(_ranked(pick, table), len(table.cases))

    def for_second_look(self, evaluation: Evaluation, size: int) -> Found:
        table = self._as_labelled_now([evaluation])
        table = table.where(lambda case: case.vote(self.scale) is not None)
        settled = [case.id for case in table.cases if case.second_look or case.ruling]
        skip = {*settled, *(case.id for case in table.cases if self.is_waiting(case.id))}
        # Whoever runs the command may be the reviewer, so all picks give the same cause.
        why = Message("It is due a second look.")
        picks = [Pick(each.case, why) for each in second_look(table, size, skip=skip)]
        return Found(picks, len(table.cases), judge=evaluation.judge, settled=settled)

    def by_running(
        self, pick: str, job: Job, judges: Sequence[StudiedJudge], pool: int, repeats: int
    ) -> Found:
        cases, _ = self._draw(pool, pick)
        if not cases:
            return Found([], 0)
        table = self.ask(job, judges, cases, repeats)
        require_verdicts(table)
        return Found(_ranked(pick, table), len(cases), [case.id for case in cases])

    def ask(
        self, job: Job, judges: Sequence[StudiedJudge], cases: Sequence[Case], repeats: int
    ) -> VerdictTable:
        table = VerdictTable(cases, job.ask(*batches_of(judges, cases, repeats)), self.scale)
        self.asked.append(table)
        for column in range(len(judges)):
            self.skips[_NO_VERDICT] += sum(table.values(case, column).count(None) for case in cases)
        return table

    def selected_sessions(self) -> set[str]:
        """Return the sessions of which any turn matches the filters."""
        newest = filter(is_traffic, islice(self.store.search(self.selection), MAX_SCANNED))
        return set(filter(None, map(session_of, newest)))

    def _draw(self, size: int, pick: str) -> tuple[list[Case], int]:
        return draw(
            self.store,
            self.name,
            self.selection,
            size,
            pick,
            self.skips,
            is_waiting=self.is_waiting,
            unanswered=self.unanswered,
        )

    def _labelled(self) -> list[Case]:
        labels = find_labels(
            self.store, self.name, Selection() if self.sessions else self.selection
        )
        self.skips.update({(skip.cause, skip.remedy): skip.count for skip in labels.skipped})
        if not self.sessions:
            return [case for case in labels if not case.turns]
        selected = self.selected_sessions()
        return [case for case in labels if case.turns and case.session in selected]

    def _as_labelled_now(self, evaluations: Sequence[Evaluation]) -> VerdictTable:
        """Return the evaluations' verdicts beside the stored traces and their present labels."""
        cases, columns = self._labelled(), []
        for evaluation in evaluations:
            table = evaluation.table
            # An evaluation of a file has other ids than the traces that its import made.
            is_of_file = not any(case.trace_id for case in table.cases)
            columns.append(table.column_on(cases) if is_of_file else table.columns[0])
        cases = [case for case in cases if any(case.id in column.verdicts for column in columns)]
        if not cases:
            raise InputError(
                "The evaluation covers no trace here that is labelled {name!r}. Check the "
                "experiment and the filters. If it was run on a file, import that first.",
                name=self.name,
            )
        return VerdictTable(cases, columns, self.scale)


def batches_of(judges: Sequence[StudiedJudge], cases: Sequence[Case], repeats: int) -> list[Batch]:
    # Each has its own phase, so that a judge which is given twice is asked afresh.
    return [Batch(judge.scorer, cases, repeats, str(place)) for place, judge in enumerate(judges)]


def require_verdicts(table: VerdictTable) -> None:
    for place, column in enumerate(table.columns):
        if all(value is None for case in table.cases for value in table.values(case, place)):
            first = table.verdicts(table.cases[0], place)[0]
            raise JudgeError(
                "{judge} gave no verdict on the scale ({scale}), but {answer!r:.200}. Check the "
                "judge.",
                judge=column.judge.label,
                scale=table.scale,
                answer=first.error or first.value,
            )


def require_repeats(repeats: int) -> None:
    if repeats < 2:
        raise InputError(
            "A judge can flip only with 2 or more repeats, not {repeats}.", repeats=repeats
        )


def _ranked(pick: str, table: VerdictTable) -> list[Pick]:
    return flipping(table) if pick == "flips" else disputed(table)
