"""Work out the steps that go on from a verb, from the arguments that it was called with.

A step repeats the user's filters and options, so that following it never widens the labels. Those
arguments are resolved long before a result is made, so the running verb's are kept here.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import islice
from os import PathLike
from typing import Any, TypeVar

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.case import RANDOM
from mlflow_judgekit.core.errors import JudgekitError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.models import can_write
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.judges.derived import Criterion, DerivedJudge, criterion_named, source_of
from mlflow_judgekit.judges.guiding import plain_form
from mlflow_judgekit.judges.identity import identify
from mlflow_judgekit.judges.judge_file import read_judge
from mlflow_judgekit.judges.passing import declared_scale, takes_passing
from mlflow_judgekit.judges.registry import identify_registered, latest_judges, latest_number
from mlflow_judgekit.judges.threshold import Thresholded
from mlflow_judgekit.labels.assessments import is_human
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.resolve import FILTERS, NARROWING_FILTERS, Filtered, is_path
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.report.steps import READING_OPTIONS, NextSteps, Reference
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.sample import classes_to_list
from mlflow_judgekit.tracking.store import active_experiment_id, store_errors

T = TypeVar("T")
_JUDGE_PARAMETERS = ("judge", "baseline", "candidate", "judges", "cheap", "strong")
# Advice is not worth reading more traces than this.
_MOST_SEARCHED = 500
_TAKEN = "the steps of the evaluation whose labels are used"


@dataclass(frozen=True)
class _Call:
    arguments: Mapping[str, Any]
    # What the store has answered during this call. A decision is drafted many times.
    answers: dict[str, Any] = field(default_factory=dict)

    def once(self, question: object, ask: Callable[[], T]) -> T:
        if (key := repr(question)) not in self.answers:
            self.answers[key] = ask()
        answer: T = self.answers[key]
        return answer


_running: ContextVar[_Call | None] = ContextVar("running_verb", default=None)


@contextmanager
def called_with(arguments: Mapping[str, Any]) -> Iterator[None]:
    token = _running.set(_Call(arguments))
    try:
        yield
    finally:
        _running.reset(token)


def _call() -> _Call:
    return _running.get() or _Call({})


def steps_for(judge: StudiedJudge, labels: LabelSet, scale: Scale) -> NextSteps:
    """Return the steps on a judge and the labels that the running verb was given."""
    steps = with_judge(steps_on_labels(labels), judge)
    reading = dict(steps.reading)
    if declared_scale(judge.scorer) or not classes_to_list(scale):
        # Every verb can find these classes without being told.
        reading.pop("classes", None)
    is_one_of_several = judge.criterion or isinstance(_call().arguments.get("judge"), list | tuple)
    if is_one_of_several and (steps.labels_file or steps.are_object):
        # Only this verb knows which part of the table belongs to which judge.
        steps = replace(steps, labels_file=None, are_object=False, are_stored=False)
    has_reasons = any(case.reason(scale) for case in labels)
    can_align = _can_align(judge.scorer, has_reasons=has_reasons)
    return replace(steps, reading=reading, can_align=can_align)


def steps_on_labels(labels: LabelSet) -> NextSteps:
    """Return the steps on the labels that the running verb was given."""
    passed = Filtered.of(_call().arguments.get("labels"))
    earlier: NextSteps | None = _call().answers.get(_TAKEN)
    if earlier and passed.source is None:
        return replace(earlier, reading=_reading())
    source = passed.source
    is_file = isinstance(source, PathLike) or (isinstance(source, str) and is_path(source))
    is_object = not (source is None or is_file or isinstance(source, str))
    steps = NextSteps(
        labels_name=labels.name,
        are_stored=bool(labels.experiment_id) and not is_file,
        labels_file=str(source) if is_file else None,
        are_object=is_object,
        are_sessions=any(case.turns for case in labels.examples),
        may_be_subset=is_object,
        is_part=any(key in NARROWING_FILTERS for key in passed.filters)
        or (isinstance(source, LabelSet) and source.is_part),
        selecting=dict(passed.filters),
        reading=_reading(),
    )
    if not steps.are_stored or any(c.turns or c.picked != RANDOM for c in labels.examples):
        # A draw may also fall on a conversation, or on a hard trace that has a label.
        return steps
    if len(labels) >= _MOST_SEARCHED:
        # The search would stop before it could show that every trace has a label.
        return steps
    return replace(steps, can_draw=has_unlabelled(labels.name, steps.selecting))


def take_labels_of(steps: NextSteps) -> None:
    """Note that the running verb was given no labels, and uses those of an earlier evaluation."""
    _call().answers[_TAKEN] = steps


def on_labels(steps: NextSteps, labels: LabelSet) -> NextSteps:
    """Keep the judge of these steps, and take the labels that the running verb was given."""
    own = {key: getattr(steps, key) for key in ("judge", "judge_name", "reading", "can_align")}
    return replace(steps_on_labels(labels), **own)


def steps_on_traces(name: str) -> NextSteps:
    """Return the steps on the stored labels of the traces that the running verb selects."""
    given = _call().arguments
    filters = {key: given[key] for key in FILTERS if given.get(key)}
    return NextSteps(labels_name=name, selecting=filters, reading=_reading())


def given_criteria() -> Any:
    """Return the names into which the running verb was told to split a judge's scores."""
    return _call().arguments.get("criteria")


def steps_to_measure(judge: StudiedJudge) -> NextSteps:
    """Return the steps on all the stored labels of a judge that was given something to score."""
    name = judge.scorer.name
    steps = with_judge(NextSteps(labels_name=name, reading=_reading()), judge)
    if "recorded" in judge.info.definition:
        return replace(steps, judge=Reference(text=judge.info.name))
    (code, given), *others = _given_judges("judge")
    if judge.criterion and not others:
        # A rubric is evaluated whole, and each criterion finds its own labels.
        is_text = isinstance(given, str | PathLike)
        rubric = Reference(text=str(given)) if is_text else Reference(code=code)
        return replace(steps, judge=rubric)
    return steps


def steps_from_names(judge: JudgeInfo, labels_name: str, *, are_stored: bool) -> NextSteps:
    """Return the steps of a stored run that kept only these names."""
    reference = Reference(text=f"{judge.name}@{judge.version}") if judge.version else Reference()
    return NextSteps(
        labels_name=labels_name,
        judge_name=judge.name,
        judge=reference,
        are_stored=are_stored,
        can_align=bool(judge.prompt) and "source" not in judge.definition,
    )


def as_of_today(steps: NextSteps, judge: JudgeInfo) -> NextSteps:
    """Mend stored steps. Traces may have come since, and the bare name may mean a later version."""
    if not steps.can_draw:
        steps = replace(steps, can_draw=has_unlabelled(steps.labels_name, steps.selecting))
    if judge.version and steps.judge.text == judge.name:
        return replace(steps, judge=registered_reference(judge))
    return steps


def with_judge(steps: NextSteps, judge: StudiedJudge) -> NextSteps:
    reading = {key: value for key, value in steps.reading.items() if key != "threshold"}
    if rule := judge.info.definition.get("threshold"):
        # The rule that "auto" chose is given from now on.
        reading["threshold"] = rule
    if not takes_passing(judge.scorer, reading.get("passing")):
        # It was given for another of the verb's judges.
        del reading["passing"]
    reference = reference_to(judge)
    if reference.code and any(isinstance(each, Thresholded) for _, each in _given_judges()):
        # The object holds its threshold already.
        reading.pop("threshold", None)
    return replace(steps, judge=reference, judge_name=judge.info.name, reading=reading)


def reference_to(judge: StudiedJudge) -> Reference:
    """Name a judge by its registered name, or else as the running verb was given it."""
    return _call().once(("reference", judge.info.digest, judge.info.name), lambda: _find(judge))


def registered_reference(judge: JudgeInfo) -> Reference:
    """Name a version by its number, unless it is the one that its name stands for."""
    is_latest = judge.version == version_in_service(judge.name)
    return Reference(text=judge.name if is_latest else f"{judge.name}@{judge.version}")


def version_in_service(name: str) -> int | None:
    return _call().once(("latest", name), lambda: latest_number(name))


def has_unlabelled(name: str, selecting: Mapping[str, Any]) -> bool:
    """Say whether the active experiment has a trace that lacks a label of this name."""
    return _has_trace(name, selecting, is_labelled=False) is not False


def may_have_labelled(name: str) -> bool:
    """Return False only if no trace of the active experiment has a label of this name."""
    return _has_trace(name, {}, is_labelled=True) is not False


def _has_trace(name: str, selecting: Mapping[str, Any], *, is_labelled: bool) -> bool | None:
    """Return None if the store refuses to say, or has more traces than are searched."""
    filters = {key: value for key, value in selecting.items() if key in FILTERS}

    def search() -> bool | None:
        count = 0
        # Advice must not fail a verb whose calls are paid for, so a store may refuse to say.
        with suppress(JudgekitError), store_errors():
            found = TraceStore(active_experiment_id()).search(Selection(**filters))
            for info in islice(found, _MOST_SEARCHED):
                labels = (each for each in info.assessments if is_human(each))
                if any(label.name == name for label in labels) == is_labelled:
                    return True
                count += 1
            return None if count == _MOST_SEARCHED else False
        return None

    return _call().once(("trace", is_labelled, name, filters), search)


def _reading() -> dict[str, Any]:
    given: dict[str, Any] = {key: _call().arguments.get(key) for key in READING_OPTIONS["evaluate"]}
    given["recorded"] = given["recorded"] or None
    for key in ("order", "classes"):
        given[key] = list(given[key]) if isinstance(given[key], list | tuple) else None
    return {key: value for key, value in given.items() if value is not None}


def _find(judge: StudiedJudge) -> Reference:
    scorer, info = judge.scorer, judge.info
    if "recorded" in info.definition:
        # It is known only by its verdicts, so there is nothing to call.
        return Reference()
    if isinstance(scorer, DerivedJudge) and not isinstance(scorer, Criterion):
        scorer = scorer.source_judge
        info = identify_registered(scorer)
    if given := _as_given(scorer, files=True):
        return given
    if info.version:
        return registered_reference(info)
    if isinstance(scorer, Criterion) and _is_registered_criterion(scorer):
        return Reference(text=scorer.name)
    return _as_given(scorer, files=False) or _as_typed(scorer.name)


def _as_typed(name: str) -> Reference:
    """A judge that was loaded by name has no version if it was given a direction or an order."""
    typed = [each for _, each in _given_judges() if isinstance(each, str)]
    own = [text for text in typed if name in (text, text.rpartition("@")[0])]
    is_clear = len(own) == 1 and not _call().arguments.get("models")
    return Reference(text=own[0]) if is_clear else Reference()


def _as_given(scorer: Scorer, *, files: bool) -> Reference | None:
    """Find the judge among the verb's YAML files, or among its objects."""
    found: list[tuple[Reference, Scorer]] = []
    for code, given in _given_judges():
        if files and isinstance(given, str | PathLike) and str(given).lower().endswith("ml"):
            with suppress(JudgekitError):
                found.append((Reference(text=str(given)), read_judge(str(given))))
        elif not files and isinstance(given, Scorer):
            found.append((Reference(code=code), given))
    # A threshold that the verb gave changes the digest, but none of these.
    alike = [(reference, each) for reference, each in found if _outline(each) == _outline(scorer)]
    if len(alike) > 1:
        digest = identify(source_of(scorer)).digest
        alike = [pair for pair in alike if identify(source_of(pair[1])).digest == digest]
    return alike[0][0] if alike else None


def _outline(scorer: Scorer) -> tuple[object, ...]:
    info = identify(source_of(scorer))
    return scorer.name, info.model, info.prompt


def _given_judges(*parameters: str) -> Iterator[tuple[str, object]]:
    """Yield each judge that the verb was given, after the Python that stands for it."""
    for parameter in parameters or _JUDGE_PARAMETERS:
        given = _call().arguments.get(parameter)
        if isinstance(given, Mapping):
            yield from ((f"{parameter}[{key!r}]", each) for key, each in given.items())
        elif isinstance(given, list | tuple):
            yield from ((f"{parameter}[{place}]", each) for place, each in enumerate(given))
        else:
            yield parameter, given


def _is_registered_criterion(criterion: Criterion) -> bool:
    with suppress(JudgekitError):
        found = criterion_named(criterion.name, latest_judges())
        return found is not None and _outline(found) == _outline(criterion)
    return False


def _can_align(scorer: Scorer, *, has_reasons: bool) -> bool:
    try:
        plain = plain_form(scorer)
    except JudgekitError:
        return False
    # Where no model can word the guidelines, the reviewers' reasons are the guidelines.
    return has_reasons or can_write(str(plain.model), getattr(plain, "model_api", None))
