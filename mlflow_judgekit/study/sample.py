"""Labelled cases on a judge's scale: those with a majority label, and what was left out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.core.direction import SOME_SAY_PASS, says_good_or_bad, yes_no_scale
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import Scale, ScaleError, require_matching
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.step import import_step, verb_names
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.judges.built_in import is_per_chunk
from mlflow_judgekit.judges.derived import require_one_score
from mlflow_judgekit.judges.passing import declared_answers, declared_scale, lacks_direction
from mlflow_judgekit.labels.chunks import labelled_chunks
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.resolve import resolve_labels
from mlflow_judgekit.study.direction import (
    in_shared_words,
    reader_of,
    require_readable,
    say_good_or_bad,
)
from mlflow_judgekit.study.evidence import Evidence, evidence_in
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.visible import Sight, require_one_level


@dataclass(frozen=True)
class Sample:
    labels: LabelSet
    scale: Scale
    # The cases that have a majority label on the scale.
    cases: Sequence[Case]
    # Those on which reviewers tie.
    ties: Sequence[Case]
    # How many randomly drawn cases are labelled, yet have no majority label on the scale.
    unsettled: int
    skipped: Sequence[Skipped]
    # Neither the judge nor the user named the scale, so it was read from the labels.
    is_scale_inferred: bool = False
    # The judge declares no answers. If they prove to be yes or no, nothing says which is good.
    may_lack_direction: bool = False
    # Labelled cases that were taken out of `cases`, since a decision could not rest on them.
    unjudged: Sequence[Case] = ()

    @classmethod
    def for_judge(
        cls, judge: Scorer, labels: Any, classes: Sequence[object] | None = None
    ) -> "Sample":
        """Resolve whatever the user gave as `labels`, on the scale of `classes` or the judge."""
        known = declared_scale(judge, classes)
        found = Sight.of(judge).narrow(labels_for_judge(judge, labels, classes))
        if known:
            return cls.on(known, found, judge.name)
        sample = cls.on(_inferred_scale(found), found)
        may_lack_direction = sample.scale.is_two_sided and lacks_direction(judge)
        return replace(sample, is_scale_inferred=True, may_lack_direction=may_lack_direction)

    @classmethod
    def on(cls, scale: Scale, labels: LabelSet, judge: str | None = None) -> "Sample":
        require_readable(scale, labels, judge or labels.name)
        require_matching(scale, (label.value for case in labels for label in case.labels))
        cases, ties, unsettled, strays = [], [], 0, Counter[str]()
        for case in labels:
            off_scale = [label.value for label in case.labels if scale.read(label.value) is None]
            strays.update(map(repr, off_scale))
            if case.vote(scale) is not None:
                cases.append(case)
                continue
            unsettled += case.picked == RANDOM
            if len(off_scale) < len(case.labels):
                ties.append(case)
        skipped = [*labels.skipped, *_off_scale(strays, scale), *_tied(ties)]
        if not cases:
            raise _no_usable_label(labels.name, skipped)
        return cls(labels, scale, cases, ties, unsettled, skipped)

    @cached_property
    def needs_direction(self) -> bool:
        """Whether these labels could not be matched with answers of yes or no."""
        return self.may_lack_direction and say_good_or_bad(self.labels)

    def scale_with(self, verdicts: Iterable[Verdict]) -> Scale:
        """Return the scale on which to read one judge's verdicts.

        An inferred scale takes in the answers that no person used, which are disagreements.
        """
        if not self.is_scale_inferred:
            return self.scale
        answers = [verdict.value for verdict in verdicts]
        if self.may_lack_direction and (own := yes_no_scale(answers)):
            if self.needs_direction:
                require_readable(own, self.labels, self.labels.name)
            return own
        return self.scale.including(answers)

    def blank_table(self, judges: Sequence[StudiedJudge]) -> VerdictTable:
        """Return these cases with a column for each judge, and no verdict yet."""
        columns = [judge.blank_column(self.cases, self.labels.experiment_id) for judge in judges]
        return VerdictTable(self.cases, columns, self.scale)

    def evidence_for(
        self, judges: Sequence[StudiedJudge], *, use_held_out: bool = True
    ) -> Evidence:
        """Return the cases that count for these judges, before any of them is asked."""
        table = self.blank_table(judges)
        return evidence_in(table, self.skipped, unsettled=self.unsettled, use_held_out=use_held_out)


def shared_labels(
    judges: Sequence[StudiedJudge], labels: Any, classes: Sequence[object] | None = None
) -> LabelSet:
    """Resolve the first judge's labels, in words that mean the same to all the judges.

    Where labels or verdicts say pass or fail, a judge that says yes or no needs its direction.
    """
    scorers = [judge.scorer for judge in judges]
    require_one_level(scorers)
    found = labels_for_judge(scorers[0], labels, classes)
    found = in_shared_words(found, [reader_of(scorer, classes) for scorer in scorers])
    if lacking := [judge for judge in judges if lacks_direction(judge.scorer)]:
        declared = [answer for scorer in scorers for answer in declared_answers(scorer)]
        if any(map(says_good_or_bad, declared)) or say_good_or_bad(found):
            for judge in lacking:
                judge.require_direction(SOME_SAY_PASS)
    return found


def labels_for_judge(
    judge: Scorer, labels: Any, classes: Sequence[object] | None = None, name: str | None = None
) -> LabelSet:
    """Resolve `labels` to the kind of case on which this judge gives one verdict."""
    require_one_score(judge)
    if is_per_chunk(judge):
        return labelled_chunks(labels, name or judge.name)
    scale, by_session = declared_scale(judge, classes), judge.is_session_level_scorer
    return labels_on(scale, labels, name or judge.name, by_session=by_session)


def labels_on(scale: Scale | None, labels: Any, name: str, *, by_session: bool = False) -> LabelSet:
    """Resolve `labels`, so that no class of a scale that is known already is taken for a typo."""
    return resolve_labels(labels, name, classes_to_list(scale), by_session=by_session)


def classes_to_list(scale: Scale | None) -> Sequence[object] | None:
    """Return a scale's classes, if reading them from a file could take some for typos."""
    listed = scale.classes if scale and scale.is_named else ()
    try:
        Scale.infer(listed)
    except ScaleError:
        return listed
    return None


def _inferred_scale(labels: LabelSet) -> Scale:
    try:
        return Scale.infer(label.value for case in labels for label in case.labels)
    except ScaleError as error:
        remedy = Message(
            "Only {evaluate} has that option; elsewhere, declare the classes in the judge, as "
            "feedback_value_type=Literal[...].",
            evaluate=verb_names("evaluate"),
        )
        raise InputError(joined(error.message, remedy)) from error


def _off_scale(strays: Counter[str], scale: Scale) -> list[Skipped]:
    if not strays:
        return []
    ((label, _),) = strays.most_common(1)
    cause = Message("labels that are not {scale}, such as {label:.60}", scale=scale, label=label)
    return [Skipped(cause, strays.total(), Message("Label them on the judge's scale."))]


def _tied(ties: Sequence[Case]) -> list[Skipped]:
    remedy = Message("Rule on each tie, or ask one more reviewer.")
    return [Skipped(Message("traces on which reviewers tie"), len(ties), remedy)] if ties else []


def _no_usable_label(name: str, skipped: Sequence[Skipped]) -> InputError:
    causes = [Message("Left out: {cause} ({count:,}). {remedy}", **vars(s)) for s in skipped]
    remedy = Message("Import some with {load}.", load=import_step(name))
    problem = Message("No trace has a usable label named {name!r}.", name=name)
    return InputError(joined(problem, *(causes or [remedy])))
