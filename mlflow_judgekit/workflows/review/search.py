"""The ways of searching an experiment for traces to label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.core.errors import InputError, JudgeError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.labels.loading import find_labels
from mlflow_judgekit.labels.queues import record_pick
from mlflow_judgekit.labels.sampling import draw
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.job import Job, StudiedJudge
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

    def at_random(self, size: int) -> Found:
        drawn, total = draw(
            self.store,
            self.name,
            self.selection,
            size,
            RANDOM,
            self.skips,
            unanswered=self.unanswered,
        )
        answered = self.store.infos([case.id for case in drawn if case.labels])
        record_pick(self.store, list(answered.values()), self.name, RANDOM)
        picks = [Pick(case, Message("Drawn at random.")) for case in drawn if not case.labels]
        return Found(picks, total, promoted=len(answered))

    def in_conflict(self) -> Found:
        labels = find_labels(self.store, self.name, self.selection)
        replies = [case for case in labels if not case.turns]
        return Found(contested(replies, self.scale), len(replies))

    def in_evaluations(self, pick: str, evaluations: Sequence[Evaluation]) -> Found:
        """Their traces are labelled already, so this asks for a second opinion."""
        if pick == "flips":
            require_repeats(max(evaluation.repeats for evaluation in evaluations))
        columns = [evaluation.table.columns[0] for evaluation in evaluations]
        labels = find_labels(self.store, self.name, self.selection)
        cases = [case for case in labels if any(case.id in column.verdicts for column in columns)]
        if not cases:
            raise InputError(
                "The evaluation covers no trace here that is labelled {name!r}. Check the "
                "experiment and the filters. If it was run on a file, import that first.",
                name=self.name,
            )
        return Found(_ranked(pick, VerdictTable(cases, columns, self.scale)), len(cases))

    def by_running(
        self, pick: str, job: Job, judges: Sequence[StudiedJudge], pool: int, repeats: int
    ) -> Found:
        cases, _ = draw(
            self.store,
            self.name,
            self.selection,
            pool,
            pick,
            self.skips,
            unanswered=self.unanswered,
        )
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
