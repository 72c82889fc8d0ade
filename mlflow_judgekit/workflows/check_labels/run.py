"""Look through a label set for each kind of problem."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from mlflow_judgekit import stats
from mlflow_judgekit.core.case import CONFIRMATION, CORRECTION, RANDOM, Case
from mlflow_judgekit.core.digest import wording
from mlflow_judgekit.core.direction import directed
from mlflow_judgekit.core.keywords import with_language
from mlflow_judgekit.core.scale import FAIL
from mlflow_judgekit.labels.files.rows import scale_of
from mlflow_judgekit.labels.resolve import resolve_labels
from mlflow_judgekit.study.direction import require_readable
from mlflow_judgekit.study.reviewers import consensus_of, shared_votes
from mlflow_judgekit.study.steps import called_with, steps_on_labels
from mlflow_judgekit.workflows.check_labels.result import Flagged, LabelCheck
from mlflow_judgekit.workflows.check_labels.sufficiency import sufficiency

# On a longer scale, the balance leaves out the classes that nobody used.
_MOST_CLASSES_LISTED = 11


@with_language
def check_labels(
    labels: Any, *, classes: Iterable[object] | None = None, passing: object = None
) -> LabelCheck:
    """Look for problems in labels, and say whether there are enough. Nothing is stored.

    Args:
        labels: A label set, the name of stored labels, a file, a DataFrame, or a list of traces.
        classes: Every label that is allowed, for a scale that is neither pass/fail nor whole
            numbers.
        passing: For labels that say yes or no, the one that means a good reply. By default, yes.

    Returns:
        A `LabelCheck`, with the class `balance`, whether the labels are `enough`, the reviewers'
        `consensus`, and the cases that have each kind of problem.

    Example:
        >>> jk.check_labels("refund_policy").show()
    """
    found = resolve_labels(labels, "label", classes)
    with called_with({"labels": labels, "classes": classes, "passing": passing}):
        steps = steps_on_labels(found)
    cases = found.labelled
    scale = scale_of([label.value for case in cases for label in case.labels], classes)
    if passing is not None:
        scale = directed(scale, passing)
        require_readable(scale, found, found.name)
    votes = {case.id: vote for case in cases if (vote := case.vote(scale)) is not None}
    decided = [case for case in cases if case.id in votes]
    conflicts = [case for case in cases if case.is_disputed(scale)]

    # Another reference can justify another label, so only copies with the same one contradict.
    same_reference = _groups(
        decided, lambda case: (case.full_key, wording(case.expectations or {}))
    )
    both_ways = {
        case.id: case
        for group in same_reference
        if len({votes[case.id] for case in group}) > 1
        for case in group
    }
    consistent = [case for case in decided if case.id not in both_ways]
    same_label = _groups(consistent, lambda case: (case.full_key, votes[case.id]))
    same_id = _groups((case for case in cases if case.case_id), lambda case: case.case_id)
    reused = [group for group in same_id if len({case.content for case in group}) > 1]

    counts = Counter(votes.values())
    is_short = len(scale.classes) <= _MOST_CLASSES_LISTED
    sample = [case for case in decided if case.picked == RANDOM]
    return LabelCheck(
        name=found.name,
        n=len(decided),
        unlabelled=found.unlabelled,
        hand_picked=sum(case.picked not in (RANDOM, CORRECTION, CONFIRMATION) for case in decided),
        corrections=found.corrections,
        scale=scale,
        balance={value: counts[value] for value in scale.classes if counts[value] or is_short},
        reviewers=dict(Counter(label.reviewer for case in cases for label in case.votes)),
        ceiling=stats.ceiling(shared_votes(cases, scale), scale=scale),
        consensus=consensus_of(cases, scale, found.experiment_id),
        **vars(sufficiency(sample, scale)),
        fails_without_reason=_flag(
            case for case in decided if votes[case.id] == FAIL and not case.reason(scale).strip()
        ),
        ties=_flag(case for case in conflicts if case.id not in votes),
        conflicts=_flag(conflicts),
        labelled_both_ways=_flag(both_ways.values()),
        copies=_flag(case for group in same_label for case in group[1:]),
        reused_ids=_flag(case for group in reused for case in group),
        off_scale=_flag(
            case for case in cases if any(scale.read(label.value) is None for label in case.labels)
        ),
        skipped=found.skipped,
        experiment_id=found.experiment_id,
        steps=steps,
    )


def _groups(cases: Iterable[Case], key: Callable[[Case], Hashable]) -> list[list[Case]]:
    """Return each group of two or more cases that share a key."""
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return [group for group in groups.values() if len(group) > 1]


def _flag(cases: Iterable[Case]) -> tuple[Flagged, ...]:
    return tuple(
        Flagged(case.shown_id, case.trace_id, case.question, case.reply, case.outputs, case.labels)
        for case in cases
    )
