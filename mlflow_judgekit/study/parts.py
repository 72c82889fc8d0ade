"""Whether an evaluation covers all of a judge's labels, or only a part, such as one tag."""

from mlflow_judgekit.labels.resolve import NARROWING_FILTERS
from mlflow_judgekit.study.evaluation import Evaluation

# A table that keeps at most this share of its rows counts as a part. With more, it was only tidied.
_LARGEST_PART = 0.8
# An evaluation needs this many labels to accept a drift, unless the reference itself is small.
_ENOUGH_LABELS = 20


def is_known_part(evaluation: Evaluation) -> bool:
    """Say whether a filter or a slice is known to have narrowed the labels."""
    return evaluation.steps.is_part or bool(_narrowing(evaluation))


def is_of_all_stored_labels(evaluation: Evaluation) -> bool:
    steps = evaluation.context.steps
    is_by_name = steps is not None and steps.are_stored and not steps.may_be_subset
    return is_by_name and _is_unfiltered(evaluation)


def is_cut_from(newer: Evaluation, earlier: Evaluation) -> bool:
    """Say whether its cases are a subset of the earlier ones, as with some rows of a table."""
    if _is_whole_source(newer, earlier):
        return False
    own, others = (
        set(zip((case.content for case in table.cases), table.human, strict=True))
        for table in (newer.table, earlier.table)
    )
    return own < others and len(own) <= _LARGEST_PART * len(others)


def can_replace(newer: Evaluation, reference: Evaluation) -> bool:
    """Say whether an evaluation is wide enough to accept the drift found against a reference."""
    if _is_whole_source(newer, reference):
        return True
    if filters := _narrowing(newer):
        is_as_wide = filters == _narrowing(reference)
    else:
        is_as_wide = is_known_part(reference) or not is_known_part(newer)
    is_large_enough = newer.n >= min(_ENOUGH_LABELS, _LARGEST_PART * reference.n)
    is_by_date = "since" in newer.steps.selecting
    return is_as_wide and is_large_enough and (is_by_date or not is_cut_from(newer, reference))


def _is_whole_source(newer: Evaluation, earlier: Evaluation) -> bool:
    """Say whether it read all of the store, or all of the same file, even if that has shrunk."""
    file = newer.steps.labels_file
    is_same_file = file is not None and file == earlier.steps.labels_file
    return is_of_all_stored_labels(newer) or (is_same_file and _is_unfiltered(newer))


def _is_unfiltered(evaluation: Evaluation) -> bool:
    return not (is_known_part(evaluation) or "since" in evaluation.steps.selecting)


def _narrowing(evaluation: Evaluation) -> dict[str, object]:
    selecting = evaluation.steps.selecting
    return {key: value for key, value in selecting.items() if key in NARROWING_FILTERS}
