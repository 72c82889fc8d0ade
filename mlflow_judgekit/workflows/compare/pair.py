"""A comparison of an alignment's two judges, or of two for which disagreements were drawn."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from os import PathLike
from typing import Any

from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.judges.passing import declared_scale
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.loading import load_labels
from mlflow_judgekit.study.direction import reader_of, require_one_direction
from mlflow_judgekit.study.draws import Draws, drawn_names
from mlflow_judgekit.study.evidence import Evidence, answers_to, evidence_in
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.study.label_history import LabelHistory
from mlflow_judgekit.study.pairs import AlignedPair
from mlflow_judgekit.study.rechecking import rechecks
from mlflow_judgekit.study.repeats import Columns, ask_until_settled, could_change
from mlflow_judgekit.study.sample import Sample, labels_for_judge, labels_on
from mlflow_judgekit.tracking.formats import StoredHeldOut
from mlflow_judgekit.tracking.runs import get_run


@dataclass(frozen=True)
class Pair:
    judges: Sequence[StudiedJudge]
    # The labelled cases, apart from those whose labels count only as answers to the draws.
    sample: Sample
    # The name of the labels that the draws asked for.
    drawn_name: str
    draws: Draws
    answers: Mapping[str, Case]

    @classmethod
    def of_alignment(cls, aligned: AlignedPair, labels: Any) -> "Pair":
        judge, names = aligned.judges[0].scorer, drawn_names([j.info for j in aligned.judges])
        own_name = get_run(aligned.run_id).data.params.get("labels", judge.name)
        name = names[0] if names else own_name
        if labels is None:
            return cls._of(aligned.judges, _with_own_labels(name, own_name, aligned.run_id), name)
        found = labels_on(
            declared_scale(judge), labels, name, by_session=judge.is_session_level_scorer
        )
        if found.name in names or not names:
            name = found.name
        return cls._of(aligned.judges, found, name, _stored(name).labelled if names else ())

    @classmethod
    def of_judges(cls, judges: Sequence[StudiedJudge], labels: Any) -> "Pair | None":
        """Return None if nothing was drawn for these two, or the labels are a slice without it."""
        if not (names := drawn_names([judge.info for judge in judges])):
            return None
        first = judges[0].scorer
        found = labels_for_judge(first, labels)
        if found.name not in names:
            return None
        if labels is None or (isinstance(labels, str) and labels == found.name):
            return cls._of(judges, found, found.name)
        pair = cls._of(judges, found, found.name, _stored(found.name).labelled)
        # Stored traces that the user chose, such as one topic's, ask about those traces alone.
        is_slice = not isinstance(labels, str | PathLike) and any(case.trace_id for case in found)
        given = {case.id for case in found}
        return None if is_slice and any(c.id not in given for c in pair.answers.values()) else pair

    @classmethod
    def _of(
        cls,
        judges: Sequence[StudiedJudge],
        labels: LabelSet,
        drawn_name: str,
        stored: Sequence[Case] = (),
    ) -> "Pair":
        """The answers to the draws are looked for among the labels, and among the `stored` ones."""
        require_one_direction([reader_of(judge.scorer) for judge in judges])
        sample = Sample.for_judge(judges[0].scorer, labels)
        draws = Draws.load([judge.info for judge in judges], drawn_name)
        pool = {trace.id: trace for trace in draws.pool}
        answers = answers_to(
            [pool[key] for key in draws.queued],
            [*(case for case in stored if case.vote(sample.scale) is not None), *sample.cases],
            [judge.lineage for judge in judges],
        )
        drawn = {case.id for case in answers.values() if case.picked != RANDOM}
        others = replace(labels, examples=tuple(c for c in labels.examples if c.id not in drawn))
        cases = [case for case in sample.cases if case.id not in drawn]
        return cls(judges, replace(sample, labels=others, cases=cases), drawn_name, draws, answers)

    def evidence(
        self, repeats: int | None, outcome: Callable[[Evidence], Hashable], **options: Any
    ) -> tuple[Evidence, int]:
        """Return the evidence of the random labels, and how many verdicts were reused.

        Only the verdicts that it lacks are asked for. The options are those of a `Job`.
        """
        blank = self._with_pooled(self.sample.blank_table(self.judges))
        recorded = self._evidence_in(blank)
        batches = self._batches(recorded, repeats or 1)
        on_held_out = rechecks(self.judges, recorded, recorded.table.cases)

        def with_answers(columns: Columns) -> Evidence:
            return replace(recorded, table=self._filled(recorded.table, columns))

        def is_open(columns: Columns) -> bool:
            table = with_answers(columns).table
            tables = {side: replace(table, columns=[column]) for side, column in columns.items()}
            return could_change(
                tables, lambda _, own: own.columns[0], lambda more: outcome(with_answers(more))
            )

        with Job(f"compare {self.sample.labels.name}", self.judges, **options) as job:
            asked: Columns = {}
            if repeats and any(batch.cases for batch in batches):
                job.end_dry_run(batches, on_held_out)
                asked = dict(enumerate(job.ask(*batches)))
            elif any(batch.cases for batch in batches):
                asked = ask_until_settled(job, batches, is_open, afterwards=on_held_out)
            evidence, own = with_answers(asked), self._filled(blank, asked)
            # Held-out verdicts are old. If the outcome rests on them, they must still hold.
            if evidence.held_out and outcome(evidence) != outcome(self._evidence_in(own, False)):
                own = self._filled(own, dict(enumerate(job.ask(*on_held_out))))
                evidence = self._evidence_in(own)
            return evidence, job.reused

    def _evidence_in(self, table: VerdictTable, use_held_out: bool = True) -> Evidence:
        skipped, unsettled = self.sample.skipped, self.sample.unsettled
        evidence = evidence_in(table, skipped, unsettled=unsettled, use_held_out=use_held_out)
        return replace(evidence, revisions=self._history.revisions)

    @cached_property
    def _history(self) -> LabelHistory:
        return LabelHistory.of(self.sample)

    def _with_pooled(self, table: VerdictTable) -> VerdictTable:
        """Add the verdicts that the draws recorded."""
        contents = {(case.id, case.content) for case in table.cases}
        pooled = [trace for trace in self.draws.pool if (trace.id, trace.content) in contents]
        columns = [
            _with(column, {trace.id: [trace.verdicts[side]] for trace in pooled})
            for side, column in enumerate(table.columns)
        ]
        return replace(table, columns=columns)

    def _filled(self, table: VerdictTable, answers: Columns) -> VerdictTable:
        """Add the judges' answers, and put the table on a scale that holds all of them."""
        columns = [
            _with(column, answers[side].verdicts) if side in answers else column
            for side, column in enumerate(table.columns)
        ]
        rows = [row for column in columns for row in column.verdicts.values()]
        scale = self.sample.scale_with(chain(*rows, *(t.verdicts for t in self.draws.pool)))
        return VerdictTable(table.cases, columns, scale)

    def _batches(self, evidence: Evidence, repeats: int) -> list[Batch]:
        batches = []
        for side, column in enumerate(evidence.table.columns):
            cases = [case for case in evidence.table.cases if case.id not in column.verdicts]
            batches.append(Batch(self.judges[side].scorer, cases, repeats, str(side)))
        return batches


def _with(column: Column, verdicts: Mapping[str, Any]) -> Column:
    return replace(column, verdicts={**verdicts, **column.verdicts})


def _stored(name: str) -> LabelSet:
    with suppress(InputError):
        return load_labels(name)
    return LabelSet(name=name, examples=())


def _with_own_labels(name: str, own_name: str, run_id: str) -> LabelSet:
    """Return the stored labels, and the alignment's own if they had a file or another name."""
    own = StoredHeldOut.load(run_id).baseline.examples
    if not (elsewhere := [case for case in own if case.trace_id is None or name != own_name]):
        return load_labels(name)
    stored = _stored(name)
    contents, ids = {case.content for case in stored}, {case.id for case in stored}
    added = [case for case in elsewhere if case.content not in contents and case.id not in ids]
    return replace(stored, examples=(*stored.labelled, *added))
