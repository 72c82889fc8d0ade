"""Whether evidence shows that a judge can be trusted. The worst of the checks decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mlflow_judgekit import stats
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.report.sections import GOOD_KAPPA
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.study.blocks import measure_name
from mlflow_judgekit.study.evidence import CORRECTED, LEARNED, PICKED, Evidence, agreement_of
from mlflow_judgekit.study.labels_needed import ToMeasure, labels_needed
from mlflow_judgekit.study.reviewers import how_to_rule, how_to_settle, unsettled_policy
from mlflow_judgekit.study.revisions import UNEVEN_REVISIONS

Status = Literal["trusted", "not_trusted", "inconclusive"]

STATUS_NAMES = {
    "trusted": Message("trusted"),
    "not_trusted": Message("not trusted"),
    "inconclusive": Message("inconclusive"),
}
MAX_MISSING = 0.05
MEND_MISSING = Message("Mend the causes listed under “Missing verdicts”, then run it again.")
SAME_JUDGE = Message(
    "Both sides are the same judge, so the model behind it has probably changed. If you can, name "
    "a fixed version of the model."
)
_WORST_FIRST = ("not_trusted", "inconclusive", "trusted")


@dataclass(frozen=True)
class Check(Record):
    name: str
    status: Status
    reason: str
    remedy: str = ""


def worst(checks: Sequence[Check]) -> Check:
    """Return the check that decides: the first of the worst, or the last if all are met."""
    found = min(checks, key=lambda check: _WORST_FIRST.index(check.status))
    return checks[-1] if found.status == "trusted" else found


def missing_check(error_rate: float) -> Check:
    reason = Message(
        "{share:.1%} of verdicts are missing, and the limit is {limit:.0%}.",
        share=error_rate,
        limit=MAX_MISSING,
    )
    if error_rate <= MAX_MISSING:
        return Check("verdicts", "trusted", reason)
    return Check("verdicts", "inconclusive", reason, MEND_MISSING)


def evidence_check(evidence: Evidence, minimum: float, steps: NextSteps) -> Check:
    """Check kappa on all that is known about the labels: how they were revised, and disputed."""
    check = _kappa_at_worst(evidence, minimum, steps)
    evens = evidence.without_uneven_revisions if check.status == "trusted" else []
    if evens and all(_kappa_at_worst(even, minimum, steps).status != "trusted" for even in evens):
        check = flattered(check, steps)
    return on_settled_policy(check, evidence, steps)


def on_settled_policy(check: Check, evidence: Evidence, steps: NextSteps) -> Check:
    """While reviewers agree poorly, neither more labels nor `align` is the remedy."""
    if check.status == "trusted" or not evidence.consensus.needs_settling:
        return check
    reason = joined(unsettled_policy(evidence.consensus), check.reason)
    return replace(check, reason=reason, remedy=how_to_settle(how_to_rule(steps)))


def flattered(check: Check, steps: NextSteps) -> Check:
    """Return a check that was met, but only thanks to revisions that the judge prompted."""
    reason = joined(check.reason, UNEVEN_REVISIONS)
    if not steps.are_stored:
        remedy = Message(
            "Have the other labels checked again too, and give every result in a column named "
            "'ruling'. Or label new cases."
        )
    else:
        remedy = Message(
            "Have the other labels checked again too: run {review}, and answer its queue, until it "
            "finds nothing more. Then every revision counts. Or label new traces.",
            review=steps.review(pick="second-look"),
        )
    return Check(check.name, "inconclusive", reason, remedy)


def _kappa_at_worst(evidence: Evidence, minimum: float, steps: NextSteps) -> Check:
    """Kappa must be above the minimum, and stay so whatever the left-out cases would have said."""
    if (figures := evidence.figures) is None:
        last = evidence.left_out[-1]
        reason = Message("No trace is left to vouch for it. Left out: {cause}.", cause=last.cause)
        return Check("kappa", "inconclusive", reason, when_nothing_counts(evidence, steps))
    check = kappa_check(figures, minimum, steps)
    if check.status == "trusted" and evidence.own:
        # Held-out verdicts are old. The judge's own flatter it, so they can only count against it.
        own = kappa_check(agreement_of(evidence.own), minimum, steps)
        if own.status != "trusted":
            lead = Message(
                "It met the minimum in the alignment's test, but its present verdicts do not."
            )
            return replace(own, reason=joined(lead, own.reason))
    if check.status != "trusted" or not (evidence.unsettled or figures.error_rate):
        return check
    at_worst = [agreement_of(table, missing_as_wrong=True) for table in evidence.worst_cases()]
    if all(kappa_check(each, minimum, steps).status == "trusted" for each in at_worst):
        return check
    return overturned(check, evidence, steps)


def overturned(check: Check, evidence: Evidence, steps: NextSteps) -> Check:
    """Return a check that was met, but only by leaving out cases that could overturn it."""
    if evidence.unsettled:
        doubt = Message(
            "But that leaves out traces whose label is not settled ({count:,}), and it does not "
            "hold if they and any missing verdicts count as wrong.",
            count=evidence.unsettled,
        )
        check_labels = steps.check_labels
        where = check_labels and Message("{check} lists them.", check=check_labels)
        remedy = joined(Message("Settle those labels."), where)
    else:
        doubt = Message("But that does not hold if the missing verdicts count as wrong.")
        remedy = MEND_MISSING
    return Check(check.name, "inconclusive", joined(check.reason, doubt), remedy)


def kappa_check(figures: stats.Agreement, minimum: float, steps: NextSteps) -> Check:
    kappa, low, high = figures.decisive
    if kappa is None or low is None or high is None:
        reason = joined(Message("Kappa is undefined."), figures.undefined[figures.measure])
        return Check("kappa", "inconclusive", reason)
    if figures.commonest_share == 1:
        return one_class_check(figures.commonest_label)
    measure = measure_name(figures.measure)
    values = {
        "measure": measure,
        "kappa": kappa,
        "low": low,
        "high": high,
        "n": figures.n,
        "minimum": minimum,
    }
    if low > minimum:
        reason = Message(
            "{measure} is {kappa:.2f} (95% interval {low:.2f} to {high:.2f}, {n:,} traces), above "
            "the minimum of {minimum:g}.",
            **values,
        )
        return Check("kappa", "trusted", reason)
    if high < minimum:
        reason = Message(
            "{measure} is {kappa:.2f} (95% interval {low:.2f} to {high:.2f}, {n:,} traces), below "
            "the minimum of {minimum:g}.",
            **values,
        )
        return Check("kappa", "not_trusted", reason, steps.improve())
    reason = Message(
        "{measure} is {kappa:.2f} (95% interval {low:.2f} to {high:.2f}, {n:,} traces), so it may "
        "be above or below the minimum of {minimum:g}.",
        **values,
    )
    remedy = _more_labels(figures, kappa - minimum, steps)
    return Check("kappa", "inconclusive", reason, remedy)


def one_class_check(label: object) -> Check:
    reason = Message("Every label is {label!r}, so kappa cannot be above 0.", label=label)
    return Check("kappa", "inconclusive", reason, Message("Label some replies of another class."))


def baseline_check(
    comparison: stats.Comparison, name: str, margin: float, steps: NextSteps
) -> Check:
    delta, low, high = comparison.kappa_delta, comparison.delta_low, comparison.delta_high
    if delta is None or low is None or high is None:
        return Check("baseline", "inconclusive", comparison.reason)
    if (missing := comparison.baseline.error_rate) > MAX_MISSING:
        reason = Message(
            "{share:.1%} of the baseline's verdicts are missing, so it is no yardstick.",
            share=missing,
        )
        return Check(
            "baseline", "inconclusive", reason, Message("Evaluate {name} again.", name=name)
        )
    found = Message(
        "{measure} changes by {delta:+.2f} against {name} ({level:.0%} interval {low:+.2f} to "
        "{high:+.2f}).",
        measure=measure_name(comparison.measure),
        **{"name": name, "delta": delta, "level": comparison.delta_level, "low": low, "high": high},
    )
    if comparison.decision == "worse":
        reason = joined(found, Message("That is worse."))
        return Check("baseline", "not_trusted", reason)
    if low > -margin:
        reason = joined(found, Message("That rules out a loss of {margin:g}.", margin=margin))
        return Check("baseline", "trusted", reason)
    reason = joined(found, Message("That does not rule out a loss of {margin:g}.", margin=margin))
    remedy = _more_labels(comparison.candidate, delta + margin, steps)
    return Check("baseline", "inconclusive", reason, remedy)


def is_poor(figures: stats.Agreement) -> bool:
    """Say whether a judge is shown not to agree well with people."""
    high = figures.decisive[2]
    return high is not None and high < GOOD_KAPPA and figures.commonest_share < 1


def when_nothing_counts(evidence: Evidence, steps: NextSteps) -> str:
    """Say what to do when every case was left out."""
    last = evidence.left_out[-1]
    needs_labels = last.cause in (PICKED[0], CORRECTED[0], LEARNED[0])
    if needs_labels and not evidence.table.columns[0].unexplained_guidelines:
        return steps.label_more()
    return last.remedy


def when_unsure(figures: stats.Agreement, steps: NextSteps) -> Message:
    """Say what to do when the labels cannot show whether to rely on the judge."""
    if figures.error_rate > MAX_MISSING:
        # No number of labels would get it through a gate.
        return MEND_MISSING
    needed = labels_needed(ToMeasure.behind(figures))
    if not needed.count:
        return joined(needed.text, steps.improve())
    if (figures.decisive.value or 0) <= GOOD_KAPPA:
        # The labels would most likely confirm that it falls short, as a gate says too.
        return joined(steps.improve(), needed.text, steps.label_more())
    align = steps.on_judge("align") if figures.disagreements else None
    meanwhile = align and Message("If the disagreements share a cause, try {align}.", align=align)
    return joined(needed.text, steps.label_more(), meanwhile)


def _more_labels(figures: stats.Agreement, gap: float, steps: NextSteps) -> Message:
    """`gap` is how far the estimate is on the right side of the bar."""
    if gap <= 0:
        return joined(Message("More labels are unlikely to pass it."), steps.improve())
    needed = labels_needed(ToMeasure.behind(figures))
    return joined(needed.text, steps.label_more() if needed.count else steps.improve())
