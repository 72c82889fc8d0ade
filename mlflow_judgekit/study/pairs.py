"""Two judges that are held against each other: how to open them, and what to do next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.secrets import NOT_STORED
from mlflow_judgekit.core.step import Step, adopt_step, call, either, register_step, step
from mlflow_judgekit.report.steps import NextSteps, Reference
from mlflow_judgekit.study.candidates import load_candidate, load_original
from mlflow_judgekit.study.evaluation import Evaluation, is_run_id
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.steps import has_unlabelled, reference_to, version_in_service
from mlflow_judgekit.tracking.runs import get_run, tag


@runtime_checkable
class AlignmentLike(Protocol):
    """What `align` returns, as far as other verbs need it."""

    @property
    def run_id(self) -> str: ...
    @property
    def original(self) -> Scorer: ...
    @property
    def candidate(self) -> Scorer: ...


@dataclass(frozen=True)
class AlignedPair:
    run_id: str
    # The judge that was aligned, and then its candidate.
    judges: Sequence[StudiedJudge]


def aligned_pair(given: Sequence[object]) -> AlignedPair | None:
    """Return both judges of an alignment, if it or its run id is all that was given."""
    if not any(map(_is_alignment, given)):
        return None
    if len(given) > 1:
        first = next(filter(_is_alignment, given))
        run = first.run_id if isinstance(first, AlignmentLike) else str(first)
        raise InputError(
            "An alignment stands for two judges, so give it alone, and give labels by keyword. To "
            "hold its candidate against another judge, use {candidate}.",
            candidate=either(call("load_candidate", run), "judge", "export", run, "candidate.yaml"),
        )
    if isinstance(alignment := given[0], AlignmentLike):
        run_id, scorers = alignment.run_id, (alignment.original, alignment.candidate)
    else:
        run_id = str(alignment)
        scorers = load_original(run_id), load_candidate(run_id)
    before, after = judges = [StudiedJudge(scorer) for scorer in scorers]
    if before.info.prompt == after.info.prompt:
        raise InputError(
            "The alignment in run {run_id} left the prompt as it was, so there is nothing to "
            "compare. Add labels with reasons, and align again.",
            run_id=run_id,
        )
    return AlignedPair(run_id, judges)


def _is_alignment(side: object) -> bool:
    if is_run_id(side):
        return tag(get_run(str(side)), "kind") == "alignment"
    return isinstance(side, AlignmentLike)


@dataclass(frozen=True)
class PairSteps:
    """The steps that prove a change, and that put either judge into service."""

    on_labels: NextSteps
    # The baseline, and then the candidate.
    references: Sequence[Reference]
    judges: Sequence[JudgeInfo]
    # The version that monitoring runs, if the two judges are forms of one registered judge.
    in_service: int | None
    can_draw: bool
    # The run of the alignment that they come from, if it can stand for them.
    alignment: str | None = None

    @classmethod
    def of(
        cls,
        sides: Sequence[StudiedJudge | Evaluation],
        on_labels: NextSteps,
        alignment: str | None = None,
    ) -> "PairSteps":
        judges = [side.judge if isinstance(side, Evaluation) else side.info for side in sides]
        references = list(map(_lasting_reference, sides, judges))
        # An alignment is proved on all the traffic, whichever labels it learned from.
        is_selected = on_labels.are_stored and not alignment
        on_labels = replace(on_labels, judge_name=judges[0].name)
        can_draw = has_unlabelled(on_labels.labels_name, on_labels.selecting if is_selected else {})
        is_one_name = judges[0].name == judges[1].name
        in_service = version_in_service(judges[0].name) if is_one_name else None
        return cls(on_labels, references, judges, in_service, can_draw, alignment)

    def review(self, n: int) -> Step | None:
        # Conversations cannot be drawn among the judges' disagreements.
        if self.on_labels.are_sessions or not (judges := self._arguments()):
            return None
        steps = replace(self.on_labels, selecting={}) if self.alignment else self.on_labels
        return steps.review(pick="disagree", judges=judges, n=n)

    def compare(self) -> Step | None:
        if self.alignment:
            return step("compare", self.alignment)
        steps = self.on_labels.on_another_day()
        labels = steps.labels()
        if not (judges := self._arguments()) or labels is None:
            return None
        return steps.spelled("compare", *judges, labels=labels)

    def is_in_service(self, side: int) -> bool:
        return self.in_service is not None and self.judges[side].version == self.in_service

    @property
    def is_outdated(self) -> bool:
        """Whether a third version has taken the baseline's place in service."""
        versions = [judge.version for judge in self.judges]
        return bool(self.in_service and versions[0] and self.in_service not in versions)

    def against_service(self, side: int) -> Step | None:
        """Return the step that compares one of the two with the version in service."""
        current = Reference(text=f"{self.judges[0].name}@{self.in_service}")
        return replace(self, references=[current, self.references[side]], alignment=None).compare()

    def register(self, side: int) -> Step | None:
        """Return the step that puts a judge into service in place of the other one."""
        if self.alignment and side:
            return adopt_step(self.alignment)
        judge, reference = self.judges[side], self.references[side]
        if self.in_service is None or self.is_in_service(side) or not is_storable(judge):
            return None
        if judge.version:
            return register_step(f"{judge.name}@{judge.version}", is_file=False)
        return register_step(reference.argument) if reference.argument else None

    def _arguments(self) -> list[Any]:
        if self.alignment:
            return [self.alignment]
        arguments = [reference.argument for reference in self.references]
        # Neither `review` nor `compare` takes a threshold.
        has_threshold = any("threshold" in judge.definition for judge in self.judges)
        is_named = all(each.code for each in self.references) or not has_threshold
        return arguments if all(arguments) and is_named else []


def is_storable(judge: JudgeInfo) -> bool:
    """Say whether MLflow could register the judge, or rebuild it from a run, as it is."""
    definition = judge.definition
    is_whole = not any(map(definition.get, ("base_url", "extra_headers", "source")))
    return is_whole and NOT_STORED not in str(definition)


def _lasting_reference(side: StudiedJudge | Evaluation, judge: JudgeInfo) -> Reference:
    """Give a version its number, since the bare name passes to whichever is registered next."""
    reference = side.steps.judge if isinstance(side, Evaluation) else reference_to(side)
    if isinstance(side, Evaluation) and reference.code:
        # The variable that stood for the judge may now stand for its evaluation.
        return Reference()
    is_bare = judge.version and reference.text == judge.name
    return Reference(text=f"{judge.name}@{judge.version}") if is_bare else reference
