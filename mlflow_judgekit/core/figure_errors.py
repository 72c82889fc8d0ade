"""Why the statistics refuse their input. `name` is always the name of an argument."""

from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.step import option

NO_LABELS = Message("No trace has a human label. Label some, then try again.")
NO_WEIGHT = Message("No question is left to compare. Give one a weight above 0.")
UNHASHABLE_GROUP = Message("groups must hold one name or number for each trace.")


def not_a_list(name: str, value: object) -> Message:
    return Message(
        "{name} must be a list, not {kind} {value!r:.40}.",
        name=name,
        kind=type(value).__name__,
        value=value,
    )


def nested_lists(name: str) -> Message:
    return Message("{name} holds lists. Give one value for each trace.", name=name)


def not_runs(name: str) -> Message:
    return Message(
        "{name} must hold one list of verdicts for each run. For one run, pass [verdicts].",
        name=name,
    )


def wrong_number_of_verdicts(name: str, verdicts: int, labels: int) -> Message:
    return Message(
        "{name} holds {verdicts:,} verdicts for {labels:,} human labels. Give one for each, with "
        "None where there is no verdict.",
        name=name,
        verdicts=verdicts,
        labels=labels,
    )


def wrong_number_of_entries(name: str, entries: int, labels: int) -> Message:
    return Message(
        "{name} holds {entries:,} entries for {labels:,} human labels. Give one for each.",
        name=name,
        entries=entries,
        labels=labels,
    )


def label_off_scale(label: object, scale: Scale) -> Message:
    return Message(
        "The label {label!r} is not on the scale ({scale}). Correct it, or list every class with "
        "{classes}.",
        label=label,
        scale=scale,
        classes=option("classes"),
    )


def too_many_slices(tag: str, count: int, limit: int) -> Message:
    return Message(
        "{tag!r} has {count:,} different values, and the limit for slices is {limit:,}. Slice by "
        "something coarser.",
        tag=tag,
        count=count,
        limit=limit,
    )
