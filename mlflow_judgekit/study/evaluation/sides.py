"""The sides of a comparison or a gate: judges to evaluate now, or evaluations made earlier."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from mlflow_judgekit.core.case import CORRECTION
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.skipped import tally
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.judges.registry import JudgeLike
from mlflow_judgekit.labels.chunks import is_chunk, labelled_chunks
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.study.direction import in_shared_words, require_readable
from mlflow_judgekit.study.evaluation.deciding import Decider, evaluate_to_decide
from mlflow_judgekit.study.evaluation.passing import with_direction
from mlflow_judgekit.study.evaluation.result import Evaluation, load_evaluation, summarise
from mlflow_judgekit.study.evaluation.run import evaluate_each
from mlflow_judgekit.study.evidence import NOT_SHARED
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.label_history import LabelHistory
from mlflow_judgekit.study.reviewers import shared_votes
from mlflow_judgekit.study.sample import Sample, labels_on
from mlflow_judgekit.study.steps import on_labels, take_labels_of
from mlflow_judgekit.study.visible import Sight
from mlflow_judgekit.tracking.formats import EvaluationContext

# A judge, its name or its file; or an evaluation, or its run id.
Side = JudgeLike | Evaluation
_RUN_ID = re.compile(r"[0-9a-f]{32}")


def is_run_id(value: object) -> bool:
    return isinstance(value, str) and bool(_RUN_ID.fullmatch(value))


def open_side(side: Side) -> StudiedJudge | Evaluation:
    if isinstance(side, Evaluation):
        return side
    return load_evaluation(str(side)) if is_run_id(side) else StudiedJudge(side)


def labels_for(sides: Sequence[StudiedJudge | Evaluation], labels: Any) -> Any:
    """Return the labels to use: those given, or else those of the first evaluated side."""
    done = next((side for side in sides if isinstance(side, Evaluation)), None)
    if done is None:
        return labels
    if labels is None:
        take_labels_of(done.steps)
        return done.labels()
    if any(map(is_chunk, done.table.cases)):
        return labelled_chunks(labels, done.labels_name)
    by_session = Sight.shown_by(done.table.cases).conversations
    return labels_on(done.scale, labels, done.labels_name, by_session=by_session)


def evaluations_of(
    sides: Sequence[StudiedJudge | Evaluation],
    labels: Any,
    *,
    passing: object = None,
    repeats: int | Decider = 5,
    reuse: bool = False,
    **options: Any,
) -> list[Evaluation]:
    """Return an evaluation for each side that did not fail. The options are `evaluate_each`'s.

    With a `Decider` for `repeats`, the judges are asked only what its decision needs.
    """
    sides, readers = with_direction(sides, passing)
    shared = labels_for(sides, labels)
    if isinstance(shared, LabelSet):
        shared = in_shared_words(shared, readers)
    done = {
        place: _restated(side, readers[place].scale, None if labels is None else shared)
        for place, side in enumerate(sides)
        if isinstance(side, Evaluation)
    }
    _require_own_replies(list(done.values()))
    judges = {place: side for place, side in enumerate(sides) if isinstance(side, StudiedJudge)}
    # A stored side's replies may be among the recent ones, and must not answer for both sides.
    digests = {each.judge.digest for each in done.values()}
    options["reuse"] = reuse and all(
        digests.isdisjoint([judge.info.digest, judge.asked_digest]) for judge in judges.values()
    )
    made: list[Evaluation] = []
    if judges and isinstance(repeats, Decider):
        made = evaluate_to_decide(judges, done, shared, repeats, **options)
    elif judges and not isinstance(repeats, Decider):
        made = evaluate_each(list(judges.values()), shared, repeats=repeats, **options)
    fresh, places = iter(made), list(judges)
    failed = {places[i] for i in failures.errors} if (failures := options.get("failures")) else ()
    return [done[p] if p in done else next(fresh) for p in range(len(sides)) if p not in failed]


def reused_in(evaluations: Sequence[Evaluation], sides: Sequence[object]) -> int:
    """Count the verdicts that were reused just now. A stored side reuses none."""
    stored = {side.run_id for side in sides if isinstance(side, Evaluation)}
    return sum(each.usage.reused for each in evaluations if each.run_id not in stored)


def _require_own_replies(stored: Sequence[Evaluation]) -> None:
    """Refuse two runs of one judge that hold the same reply. They would agree by construction."""

    def replies(evaluation: Evaluation) -> set[object]:
        # A reply's time is measured so finely that it tells the reply from every other.
        table = evaluation.table
        return {(c.content, v.seconds) for c in table.cases for v in table.verdicts(c) if v.seconds}

    for one, other in combinations(stored, 2):
        if one.run_id == other.run_id or one.judge.digest != other.judge.digest:
            continue
        if (one.usage.reused or other.usage.reused) and replies(one) & replies(other):
            raise InputError(
                "The runs {one} and {other} hold the same replies, which were reused, so they "
                "cannot be compared. Evaluate the judge again.",
                one=one.run_id,
                other=other.run_id,
            )


def _restated(evaluation: Evaluation, scale: Scale, labels: LabelSet | None) -> Evaluation:
    """Return an evaluation on the scale, and beside the labels, that were asked for."""
    if (scale, scale.answers) == (evaluation.scale, evaluation.scale.answers):
        return (
            evaluation
            if labels is None
            else _relabelled(evaluation, scale, labels, evaluation.context)
        )
    # Reviewers agree with each other equally, whichever of two classes is the good one.
    renamed = dict(zip(evaluation.scale.classes, scale.classes, strict=True))
    shared = [
        {who: renamed.get(x) for who, x in row.items()} for row in evaluation.context.ceiling_labels
    ]
    context = evaluation.context.model_copy(update={"ceiling_labels": shared})
    if labels is not None:
        return _relabelled(evaluation, scale, labels, context)
    require_readable(scale, evaluation.labels(), evaluation.judge.name)
    return summarise(replace(evaluation.table, scale=scale), context)


def _relabelled(
    evaluation: Evaluation, scale: Scale, labels: LabelSet, context: EvaluationContext
) -> Evaluation:
    """Put an evaluation's verdicts beside the labels that were asked for."""
    labels = Sight.shown_by(evaluation.table.cases).narrow(labels)
    sample = Sample.on(scale, labels, evaluation.judge.name)
    column = evaluation.table.column_on(sample.cases)
    cases = [case for case in sample.cases if case.id in column.verdicts]
    if not cases:
        raise InputError(
            "The evaluation of {judge} holds none of these traces. Pass the judge itself, to "
            "evaluate it on them.",
            judge=evaluation.judge.label,
        )
    unjudged = tally(Counter({NOT_SHARED: len(sample.cases) - len(cases)}))
    changes = {
        "skipped": [*sample.skipped, *unjudged],
        "conflicts": [case.id for case in sample.ties],
        "ties": list(sample.ties),
        "ceiling_labels": shared_votes(sample.labels, scale),
        "label_changes": None,
        "revisions": LabelHistory.of(sample, evaluation.table).revisions,
        "unsettled": sample.unsettled,
        "corrections": sum(case.picked == CORRECTION for case in cases),
    }
    context = context.model_copy(update=changes | {"steps": on_labels(evaluation.steps, labels)})
    return summarise(VerdictTable(cases, [column], sample.scale), context)
