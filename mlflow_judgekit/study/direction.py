"""Reading people's labels the right way up, for a judge that answers yes or no."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.case import Label
from mlflow_judgekit.core.direction import (
    SOME_SAY_PASS,
    YES_NO,
    direction_needed,
    is_reversed,
    says_good_or_bad,
)
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.scale import PASS_FAIL, Scale
from mlflow_judgekit.core.step import import_step, option
from mlflow_judgekit.judges.passing import declared_scale
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.queues import asks_pass_or_fail


class Reader(NamedTuple):
    """A judge's name, and the scale on which it reads labels."""

    name: str
    scale: Scale


def reader_of(judge: Scorer, classes: Sequence[object] | None = None) -> Reader:
    return Reader(judge.name, declared_scale(judge, classes) or PASS_FAIL)


def say_good_or_bad(labels: LabelSet) -> bool:
    """Tell whether some labels call a reply good or bad, and do not answer the judge's question."""
    return any(says_good_or_bad(x.value) for x in _each(labels)) or _may_be_passes(labels)


def require_readable(scale: Scale, labels: LabelSet, judge: str) -> None:
    """Refuse labels that this scale could read upside down."""
    if scale.kind == "yes_no" and say_good_or_bad(labels):
        raise direction_needed(judge, SOME_SAY_PASS)
    if not is_reversed(scale):
        return
    if rewritten := sum(label.may_be_rewritten for label in _each(labels)):
        raise InputError(
            "For {judge!r}, yes means a failure. But judgekit 0.1 stored yes and true as 'pass', "
            "so labels that it read from a file ({count:,}) may be upside down. Import the "
            "original file again with {load}, or give it with {labels}.",
            load=import_step(labels.name),
            labels=option("labels"),
            judge=judge,
            count=rewritten,
        )
    if _may_be_passes(labels):
        raise InputError(
            "For {judge!r}, true means a failure. But the review question {name!r} stores true "
            "for Pass, so its answers would be read upside down. Export the labels, write pass or "
            "fail in place of true and false, and use that file. If nobody answered the question, "
            "delete it in the MLflow UI instead.",
            judge=judge,
            name=labels.name,
        )


def in_shared_words(labels: LabelSet, readers: Sequence[Reader]) -> LabelSet:
    """Return the labels as pass or fail, if the judges would read them differently.

    A label has one meaning, which it takes from the judge whose name it bears.
    """
    scales = [reader.scale for reader in readers]
    if any(scale.kind != "pass_fail" for scale in scales) or len({s.answers for s in scales}) == 1:
        return labels
    owners = [r for r in readers if labels.experiment_id and r.name == labels.name] or readers
    owner = owners[0]
    if owner.scale.answers is None:
        for other in owners:
            require_readable(other.scale, labels, other.name)
            if is_reversed(other.scale) and any(YES_NO.read(x.value) for x in _each(labels)):
                raise InputError(
                    "The labels say yes or no (true or false). Yes is a pass for {first!r} and a "
                    "failure for {other!r}. Write the labels as pass or fail.",
                    first=owner.name,
                    other=other.name,
                )
        owner = next((other for other in owners if other.scale.answers), owner)
    require_readable(owner.scale, labels, owner.name)
    return replace(labels, examples=tuple(case.read_on(owner.scale) for case in labels.examples))


def require_one_direction(readers: Sequence[Reader]) -> None:
    """Refuse to read judges on one scale, if yes is a failure for only some of them."""
    if len({is_reversed(reader.scale) for reader in readers}) > 1:
        raise InputError(
            "Yes is a failure for {judge!r}, but not for the other judges, so their disagreements "
            "cannot be drawn. Give {passing} if they lack it, or compare them on a random sample.",
            judge=next(reader.name for reader in readers if is_reversed(reader.scale)),
            passing=option("passing"),
        )


def _each(labels: LabelSet) -> list[Label]:
    return [label for case in labels for label in case.labels]


def _may_be_passes(labels: LabelSet) -> bool:
    """Tell whether some labels may come from a review question that stores True for Pass."""
    has_booleans = any(isinstance(label.value, bool) for label in _each(labels))
    experiment_id = labels.experiment_id
    return bool(has_booleans and experiment_id and asks_pass_or_fail(labels.name, experiment_id))
