"""What the statistics of pass rates say, and why they refuse."""

from collections.abc import Iterable

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.step import option

ASSUMPTIONS = {
    "stratified": Message("This assumes that the labels are a random sample of these traces."),
    "corrected": Message(
        "This assumes that the labelled passes and fails are each typical of these traces, so that "
        "the judge errs on both as often. The mix of passes and fails among the labels does not "
        "matter."
    ),
}
ANY_RATE_FITS = Message(
    "Any pass rate is possible with these labels and verdicts, so there is nothing to report. "
    "Score more traces that are not copies, or label a random sample of them."
)


def summary(
    *, rate: float, low: float, high: float, judged_rate: float | None, n: int, missing: int
) -> Message:
    lead = Message(
        "People would pass about {rate:.0%} of these traces (95% interval {low:.0%} to "
        "{high:.0%}).",
        rate=rate,
        low=low,
        high=high,
    )
    judged = Message(
        "The judge passed {share:.0%} of the {n:,} without a label.", share=judged_rate or 0, n=n
    )
    unanswered = plural(
        "It gave no verdict on {n:,} more trace, which the rate includes.",
        "It gave no verdict on {n:,} more traces, which the rate includes.",
        n=missing,
    )
    return joined(lead, judged if n or missing else None, unanswered if missing else None)


def not_pass_fail(scale: Scale) -> Message:
    return Message("A pass rate needs pass or fail labels, and these are {scale}.", scale=scale)


def one_class(passes: float, fails: float) -> Message:
    return Message(
        "The judge's errors cannot be measured without verdicts on labels of both kinds (passes: "
        "{passes:,.0f}, fails: {fails:,.0f}). Label a random sample.",
        passes=passes,
        fails=fails,
    )


def no_better_than_chance(*, caught: float, fails: float, kept: float, passes: float) -> Message:
    return Message(
        "On these labels the judge is no better than chance, or not clearly so (fails caught: "
        "{caught:,.0f} of {fails:,.0f}, passes kept: {kept:,.0f} of {passes:,.0f}). Its verdicts "
        "say too little about the true pass rate. Align the judge, or label more traces.",
        caught=caught,
        fails=fails,
        kept=kept,
        passes=passes,
    )


def no_verdicts(traces: int) -> Message:
    return Message(
        "No unlabelled trace has a verdict of pass or fail (traces: {traces:,}).", traces=traces
    )


def unexplained(judged_rate: float) -> Message:
    return Message(
        "The judge passed {judged_rate:.0%} of these traces. No true rate explains that, given its "
        "errors on the labels, so the labels are not typical of these traces. Label a random "
        "sample of them.",
        judged_rate=judged_rate,
    )


def not_random(labelled: Iterable[float], unlabelled: Iterable[float]) -> Message:
    """Each argument counts the fails, the passes and the missing verdicts."""
    first, second = (" / ".join(f"{n:,.0f}" for n in counts) for counts in (labelled, unlabelled))
    return Message(
        "The labels are no random sample of these traces, or the judge did not treat both alike. "
        "Its fails / passes / missing verdicts are {first} on the labels, but {second} on the "
        "others. Use {option}, or label a new random sample.",
        option=option("random_sample", False),
        first=first,
        second=second,
    )
