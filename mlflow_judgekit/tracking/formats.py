"""The JSON that runs store and later releases read back. A field's name here is a stored format.

Format 2 only adds fields to format 1, so a default is all that a migration takes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_serializer, field_validator
from typing_extensions import Self

from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import recalled
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.tracking.runs import Run, read_json


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump()


class Artifact(Stored):
    """A whole JSON file in a run."""

    filename: ClassVar[str]

    def save(self, run: Run) -> None:
        run.json(self.filename, self.to_json())

    @classmethod
    def load(cls, run_id: str) -> Self:
        try:
            return cls.model_validate(read_json(run_id, cls.filename))
        except ValidationError as error:
            raise InputError(
                "{filename} in the run {run_id} is damaged. Run it again.",
                filename=cls.filename,
                run_id=run_id,
            ) from error


class StoredTable(Stored):
    """One judge's verdicts, beside the labels as they were."""

    judge: JudgeInfo
    scale: Scale
    examples: list[Case]
    verdicts: dict[str, list[Verdict]]
    seen: list[str]
    edited_after: list[str] = []
    holds_out_threshold: bool = False

    @classmethod
    def of(cls, table: VerdictTable, **more: Any) -> Self:
        (column,) = table.columns
        return cls(
            judge=column.judge,
            scale=table.scale,
            examples=list(table.cases),
            verdicts={case.id: list(table.verdicts(case)) for case in table.cases},
            seen=sorted(column.seen),
            edited_after=sorted(column.edited_after),
            holds_out_threshold=column.holds_out_threshold,
            **more,
        )

    def table(self) -> VerdictTable:
        seen, edited_after = frozenset(self.seen), frozenset(self.edited_after)
        column = Column(self.judge, self.verdicts, seen=seen, edited_after=edited_after)
        column = replace(column, holds_out_threshold=self.holds_out_threshold)
        return VerdictTable(self.examples, [column], self.scale)

    def to_json(self) -> dict[str, Any]:
        # A case's own form leaves out its trace, and unset fields would double a verdict's size.
        rest = self.model_dump(
            exclude={"judge": {"alias", "url"}, "examples": True, "verdicts": True}
        )
        return rest | {
            "examples": [case.to_dict() for case in self.examples],
            "verdicts": {key: list(map(_set_fields, row)) for key, row in self.verdicts.items()},
        }


def _set_fields(verdict: Verdict) -> dict[str, Any]:
    fields = vars(verdict) | {"reused": verdict.reused or None}
    return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True)
class EarlierLabels:
    """What a case's labels were before someone checked them again."""

    # The label that counted when the case was first evaluated.
    first: Any
    # Its labels then or, once all the labels like it have been checked again, after that check.
    labels: tuple[Label, ...]


@dataclass(frozen=True)
class LabelRecord:
    # The case's `key`, and then the fields of `EarlierLabels`.
    key: str
    first: Any
    labels: tuple[Label, ...]
    # The label that counted in this evaluation, or None if only earlier ones held the case.
    last: Any = None
    # Whether the judge of this evaluation contradicted it.
    contradicted: bool = False


class StoredLabelHistory(Artifact):
    filename = "label_history.json"
    cases: list[LabelRecord]

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


@dataclass(frozen=True)
class LabelChanges(Record):
    """How many cases gained, changed or lost their label, since the evaluation with this run id."""

    since: str
    added: int
    changed: int
    removed: int
    # On how many of the removed ones the judge had disagreed.
    removed_disagreements: int


class EvaluationContext(Stored):
    """All that an evaluation knows besides its verdicts."""

    run_id: str
    experiment_id: str
    # The experiment that holds the traces, if they are stored.
    traces_in: str | None
    labels_name: str
    skipped: list[Skipped]
    # The ids of the cases on which reviewers tie.
    conflicts: list[str]
    # How many randomly drawn cases have labels but no usable one. Format 1 counted only the ties.
    unsettled: int | None = None
    # Each reviewer's label, on the cases that several of them labelled.
    ceiling_labels: list[dict[str, Any]]
    unexplained_guidelines: int
    by: list[str] | None
    corrections: int = 0
    # The cases that `conflicts` names. The first release did not keep them.
    ties: list[Case] = []
    label_changes: LabelChanges | None = None
    # By case id, for the cases that were checked again after an evaluation.
    revisions: dict[str, EarlierLabels] = {}
    # How to name the judge and the labels in a next step. The first release did not keep it.
    steps: NextSteps | None = None

    @field_validator("skipped")
    @classmethod
    def _translatable(cls, skipped: list[Skipped]) -> list[Skipped]:
        return [replace(s, cause=recalled(s.cause), remedy=recalled(s.remedy)) for s in skipped]

    @field_serializer("ties")
    def _without_traces(self, ties: list[Case]) -> list[dict[str, Any]]:
        return [case.to_dict() for case in ties]


class StoredEvaluation(StoredTable, Artifact):
    """The figures are left out, since loading works them out again from the verdicts."""

    filename = "evaluation.json"
    context: EvaluationContext


class StoredHeldOut(Artifact):
    """An alignment's verdicts on each case, under guidelines that the case had no part in."""

    filename = "cross_fitted.json"
    baseline: StoredTable
    candidate: StoredTable
    # The chance that choosing among useless guidelines would gain as much.
    luck: float

    def to_json(self) -> dict[str, Any]:
        sides = {"baseline": self.baseline.to_json(), "candidate": self.candidate.to_json()}
        return sides | {"luck": self.luck}


@dataclass(frozen=True)
class PooledTrace:
    """A trace of a random pool, with the verdicts that it was drawn by."""

    id: str
    # The `content`, `key` and `series` of its case.
    content: str
    key: str
    session: str | None
    # One from each of the two judges.
    verdicts: list[Verdict]

    @property
    def full_key(self) -> str:
        """A pool keeps no steps, so its traces with the same words count once."""
        return self.key

    @property
    def series(self) -> str | None:
        return self.session


class StoredFilePool(Artifact):
    """The rows of a file that `score` routed to people, and the rest, each by its case's `key`."""

    filename = "pool.json"
    # The names of the labels that the queue asks for.
    names: list[str]
    picked: list[str]
    rest: list[str]


class StoredDraw(Artifact):
    """What one review added to the pool of two judges, and which traces it queued."""

    filename = "draw.json"
    # A digest of each judge, in the order of the verdicts.
    judges: list[str]
    pool: list[PooledTrace]
    queued: list[str]

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class StoredThresholds(Artifact):
    filename = "thresholds.json"
    # For each case on which a threshold was chosen, the one that was chosen without it.
    held_out: Mapping[str, str]


class StoredCandidate(Artifact):
    filename = "candidate.json"
    definition: dict[str, Any]


class Origin(Stored):
    """Where a guideline came from."""

    # The ids of the cases that it was written from.
    sources: tuple[str, ...] = ()
    # The keys of those cases' questions. A guideline that a person wrote is put down to the
    # questions that it fixed.
    authors: tuple[str, ...] = ()
    # By author, the wording that was written and chosen without it, or "" if there was none.
    stand_ins: Mapping[str, str] = {}


class StoredLineage(Artifact):
    filename = "lineage.json"
    # The keys, trace ids and session digests of the cases that the candidate learned from.
    learned: Sequence[str]
    # The guidelines that were kept.
    origins: Mapping[str, Origin]
    # Those that were written from the cases and then dropped. A person may still paste one in.
    dropped: Sequence[str] = ()
