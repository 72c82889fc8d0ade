"""The one answer to "how many more labels?": a rounded figure, and the aim that it is for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mlflow_judgekit import stats
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.stats import planning

# Labels are enough to measure a judge at the first margin. A close call takes the next ones.
MARGINS = (0.2, 0.15, 0.1)
# With fewer labels than this, a change that looks tiny may well be a large one.
_FEWEST_TO_DISMISS = 50


@dataclass(frozen=True)
class ToMeasure:
    """The aim of measuring a judge's kappa more closely. It depends on the labels alone."""

    # How many independent labels each class has.
    class_sizes: Mapping[Value, float]
    # The aim is the first of these that the labels do not reach yet.
    margins: Sequence[float] = MARGINS

    @classmethod
    def of(cls, labels: Mapping[Value, int], groups: int) -> "ToMeasure":
        """Take the count of each label, and the number of groups that their cases form."""
        total = sum(labels.values())
        return cls({label: count * groups / total for label, count in labels.items()})

    @classmethod
    def behind(cls, figures: stats.Agreement) -> "ToMeasure":
        """Take the labels on which a judge's figures rest."""
        sizes: dict[Value, float] = defaultdict(float)
        for cell in figures.confusion:
            sizes[cell.human] += cell.count
        return cls.of({label: round(size) for label, size in sizes.items()}, figures.groups)


@dataclass(frozen=True)
class ToProve:
    """The aim of proving a change, with labels on traces where the two judges differ.

    The defaults are for a proof that starts from nothing.
    """

    # Labelled disagreements that count already: those that the leading judge won, and lost.
    wins: int = 0
    losses: int = 0
    # The share of wins at which the leading judge's kappa is no higher.
    break_even: float = 0.5
    # The change in kappa as measured so far, and on how many independent labels.
    change: float | None = None
    measured_on: int = 0


@dataclass(frozen=True)
class LabelsNeeded:
    # None where more labels are not worth asking for, or would not help.
    count: int | None
    # Whole sentences that give the figure and its aim, or say why there is none.
    text: Message


def labels_needed(aim: ToMeasure | ToProve) -> LabelsNeeded:
    """Say about how many more labels the aim takes."""
    return _to_measure(aim) if isinstance(aim, ToMeasure) else _to_prove(aim)


def _to_measure(aim: ToMeasure) -> LabelsNeeded:
    sizes = list(aim.class_sizes.values())
    if len(sizes) < 2:
        return LabelsNeeded(None, Message("Label some cases of another class."))
    for margin in aim.margins:
        if count := planning.labels_to_measure(sizes, margin):
            text = Message(
                "About {count:,} more labels, drawn at random, would narrow the uncertainty of "
                "kappa to about ±{margin}, if the judge is good.",
                count=count,
                margin=margin,
            )
            return LabelsNeeded(count, joined(text, _about_a_rare_class(aim.class_sizes)))
    text = Message(
        "These labels already measure a good judge's kappa to ±{margin}. A closer call is too "
        "small a difference to be worth more labels.",
        margin=aim.margins[-1],
    )
    return LabelsNeeded(None, text)


def _about_a_rare_class(class_sizes: Mapping[Value, float]) -> Message | None:
    label, size = sorted(class_sizes.items(), key=lambda item: -item[1])[1]
    if size >= planning.FEWEST_IN_A_CLASS:
        return None
    return Message(
        "That takes at least {fewest} cases labelled {label!r}.",
        fewest=planning.FEWEST_IN_A_CLASS,
        label=label,
    )


def _to_prove(aim: ToProve) -> LabelsNeeded:
    is_tiny = aim.change is not None and abs(aim.change) < stats.SMALLEST_CHANGE
    count = planning.labels_to_prove(aim.wins, aim.losses, aim.break_even, stats.SEQUENTIAL_ALPHA)
    if count is None or (is_tiny and aim.measured_on >= _FEWEST_TO_DISMISS):
        return LabelsNeeded(None, Message("Any change is too small to be worth proving."))
    text = Message(
        "About {count:,} more labels, on traces where the two judges differ, would prove a change "
        "that fixes far more than it breaks.",
        count=count,
    )
    return LabelsNeeded(count, text)
