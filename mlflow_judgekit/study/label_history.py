"""What the labels of one name were at earlier evaluations.

Each evaluation stores a small record that includes its predecessor's, so only the last is read.
Cases are matched by their words, since a file's rows move and an import gives them new ids.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mlflow.entities import Run

from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.errors import JudgekitError
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.study.revisions import beyond_doubt, says_the_same
from mlflow_judgekit.study.sample import Sample
from mlflow_judgekit.tracking.formats import (
    EarlierLabels,
    LabelChanges,
    LabelRecord,
    StoredEvaluation,
    StoredLabelHistory,
)
from mlflow_judgekit.tracking.runs import find_runs, tag

# If the last evaluation's record cannot be read, one of the few before it serves.
_RUNS_TRIED = 3


@dataclass(frozen=True)
class LabelHistory:
    cases: Sequence[Case]
    scale: Scale
    # The last evaluation, if there was one.
    run_id: str | None
    # By case id, the records of the cases that were evaluated before.
    known: dict[str, LabelRecord]
    # The records of the cases that have no label here.
    others: Sequence[LabelRecord]

    @classmethod
    def of(cls, sample: Sample, evaluated: VerdictTable | None = None) -> "LabelHistory":
        """Look up the labels' name. If it was never evaluated, `evaluated` stands in."""
        run_id, records = _last_records(sample.labels.name, sample.labels.experiment_id)
        if evaluated and not records:
            records = _records_of(evaluated)
        cases = [*sample.cases, *sample.unjudged]
        return cls(cases, sample.scale, run_id, *_match(cases, records, sample.scale))

    @cached_property
    def revisions(self) -> dict[str, EarlierLabels]:
        found = ((case, self._record(case)) for case in self.cases)
        return {
            case.id: EarlierLabels(record.first, record.labels)
            for case, record in found
            if self.scale.read(record.first) != case.vote(self.scale)
            or not says_the_same(record.labels, case.labels, self.scale)
        }

    @property
    def changes(self) -> LabelChanges | None:
        """What changed since the last evaluation, unless that was on other cases altogether."""
        last = {key: record.last for key, record in self.known.items() if record.last is not None}
        if not (self.run_id and last):
            return None
        kept = [case for case in self.cases if case.id in last]
        return LabelChanges(
            since=self.run_id,
            added=len(self.cases) - len(kept),
            changed=sum(self.scale.read(last[case.id]) != case.vote(self.scale) for case in kept),
            removed=sum(record.last is not None for record in self.others),
            removed_disagreements=sum(record.contradicted for record in self.others),
        )

    def to_store(self, table: VerdictTable) -> StoredLabelHistory:
        """Return the record that this evaluation leaves for the next one."""
        # Later revisions are measured from here, or one even check would excuse them all.
        fair = beyond_doubt(self.cases, self.revisions, self.scale) if self.revisions else set()
        records = [replace(record, last=None, contradicted=False) for record in self.others]
        for case in self.cases:
            record = replace(
                self._record(case),
                last=_deciding(case, self.scale),
                contradicted=table.usual(case) not in (None, case.vote(table.scale)),
            )
            records.append(
                replace(record, labels=_bare(case.labels)) if case.id in fair else record
            )
        return StoredLabelHistory.model_construct(cases=records)

    def _record(self, case: Case) -> LabelRecord:
        record = self.known.get(case.id)
        if record and self.scale.read(record.first) is not None:
            return record
        return _first_record(case, self.scale)


def _last_records(name: str, experiment_id: str | None) -> tuple[str | None, list[LabelRecord]]:
    searched = [experiment_id] if experiment_id else None
    runs = find_runs("evaluation", experiment_ids=searched, labels=name)
    if not runs:
        # The evaluations of the first release have no such tag.
        by_judge = find_runs("evaluation", experiment_ids=searched, judge=name)
        runs = [run for run in by_judge if run.data.params.get("labels") == name]
    for run in runs[:_RUNS_TRIED]:
        with suppress(JudgekitError):
            return run.info.run_id, _records_in(run)
    return None, []


def _records_in(run: Run) -> list[LabelRecord]:
    if tag(run, "labels"):
        return StoredLabelHistory.load(run.info.run_id).cases
    return _records_of(StoredEvaluation.load(run.info.run_id).table())


def _records_of(table: VerdictTable) -> list[LabelRecord]:
    scale = table.scale
    return [replace(_first_record(c, scale), last=_deciding(c, scale)) for c in table.cases]


def _first_record(case: Case, scale: Scale) -> LabelRecord:
    """A second look follows an evaluation, even if this store does not hold that one."""
    before = case.before_second_look() if case.second_look else case
    first = case if before.vote(scale) is None else before
    return LabelRecord(case.key, _deciding(first, scale), _bare(first.labels))


def _deciding(case: Case, scale: Scale) -> Any:
    """Return the label that counts in people's own words, which any judge's scale can read."""
    vote = case.vote(scale)
    return next(label.value for label in case.labels if scale.read(label.value) == vote)


def _bare(labels: Iterable[Label]) -> tuple[Label, ...]:
    return tuple(Label(label.value, kind=label.kind) for label in labels)


def _match(
    cases: Sequence[Case], records: Iterable[LabelRecord], scale: Scale
) -> tuple[dict[str, LabelRecord], list[LabelRecord]]:
    """Give each case a record of its own. Among copies, those with the same label pair up first."""
    waiting: dict[str, dict[object, list[LabelRecord]]] = defaultdict(dict)
    for record in records:
        waiting[record.key].setdefault(scale.read(record.last), []).append(record)
    known = {}
    for case in cases:
        if alike := waiting[case.key].get(case.vote(scale)):
            known[case.id] = alike.pop(0)
    for case in cases:
        if case.id not in known and (left := next(filter(None, waiting[case.key].values()), None)):
            known[case.id] = left.pop(0)
    return known, [r for by_label in waiting.values() for left in by_label.values() for r in left]
