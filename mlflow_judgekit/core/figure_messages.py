"""The figures in plain words: each `summary`, each `reason`, and why a figure is undefined."""

from collections.abc import Mapping, Sequence

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.outcomes import LabelCount, Outcome, count_for, near_misses
from mlflow_judgekit.core.scale import FAIL, PASS, Scale, Value
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.words import shown_word

# The mean number of traces in a run, by people's label and the judge's verdict (None for none).
Confusion = Mapping[tuple[Value, Value | None], float]

NOT_ORDERED = Message("The scale is not one of integers or of ordered grades.")
NOT_PASS_FAIL = Message("The scale is not pass or fail.")
NO_JUDGED_FAIL = Message("No reply that people failed has a verdict.")
NO_JUDGED_PASS = Message("No reply that people passed has a verdict.")
NO_VERDICT = Message("The judge gave no verdict.")
ONE_VERDICT_EACH = Message("It takes two verdicts on one trace to see a flip.")
ONE_KAPPA = Message("It takes two runs with a kappa to measure its spread.")
RUNS_TIE = Message("The runs tie on every trace.")
ONE_LABEL = Message(
    "People and the judge gave every judged reply the same label, so chance alone would agree "
    "every time. Label some replies of another class."
)
REVIEWERS_GAVE_ONE_LABEL = Message(
    "Reviewers gave the replies that they share one label, so chance alone would agree."
)

LOST_WITH_MISSING_AS_WRONG = Message(
    "The change does not hold once missing verdicts are counted as wrong. Mend the cause of the "
    "missing verdicts, then compare again."
)
LOST_ON_SHARED_TRACES = Message(
    "The change does not hold on the traces that both sides answered. Mend the cause of the "
    "missing verdicts, then compare again."
)


def no_direction() -> Message:
    return Message(
        "Nobody has said which answer means a good reply. Name it with {passing}.",
        passing=option("passing"),
    )


def agreement_summary(
    confusion: Confusion,
    outcomes: Sequence[Outcome],
    scale: Scale,
    repeats: int,
    kappa: float | None,
    missing: int | None = None,
) -> Message:
    labels = {human for human, _ in confusion}
    verdicts = {judge for _, judge in confusion} - {None}
    if not verdicts:
        return Message(
            "The judge gave no verdict on the scale ({scale}), so nothing could be measured.",
            scale=scale,
        )
    if scale.kind == "pass_fail":
        sentences = [_on_failures(count_for(outcomes, FAIL)), _on_passes(count_for(outcomes, PASS))]
    else:
        sentences = [_on_all(count_for(outcomes), near_misses(outcomes, scale))]
    if confusion != {(each.human, each.judge): each.count for each in outcomes} and repeats > 1:
        sentences.append(Message("A reply counts by the majority of {runs:,} runs.", runs=repeats))
    if missing is None:
        missing = round(repeats * sum(n for (_, judge), n in confusion.items() if judge is None))
    if missing:
        sentences.append(
            plural("{n:,} call gave no verdict.", "{n:,} calls gave no verdict.", n=missing)
        )
    if len(labels) == 1:
        sentences.append(
            Message(
                "People gave every reply the label {label!r}, so these labels cannot show whether "
                "the judge tells replies apart.",
                label=shown_word(labels.pop()),
            )
        )
    elif len(verdicts) == 1:
        sentences.append(
            Message(
                "It always said {verdict!r}, which is no better than chance.",
                verdict=shown_word(verdicts.pop()),
            )
        )
    elif kappa is not None and kappa < 0:
        sentences.append(Message("The judge did worse than chance."))
    return joined(*sentences)


def counted_as_wrong(summary: str, calls: int) -> Message:
    note = plural(
        "The {n:,} call that gave no verdict is counted as wrong.",
        "The {n:,} calls that gave no verdict are counted as wrong.",
        n=calls,
    )
    return joined(summary, note if calls else None)


def _on_failures(count: LabelCount) -> Message | None:
    if not count.total:
        return None
    marked = plural(
        "Reviewers marked {n:,} reply as a failure.",
        "Reviewers marked {n:,} replies as failures.",
        n=count.total,
    )
    if count.tied:
        missed = Message(
            "The judge missed {missed:,} of them, and its runs were split on {tied:,}.",
            missed=count.wrong,
            tied=count.tied,
        )
    elif not count.wrong:
        missed = Message("The judge missed none.")
    elif count.wrong == count.total:
        missed = Message("The judge caught no failure.")
    else:
        missed = Message("The judge missed {missed:,} of them.", missed=count.wrong)
    return joined(marked, missed if count.judged else None, _unanswered(count))


def _on_passes(count: LabelCount) -> Message | None:
    if not count.total:
        return None
    passed = plural(
        "Reviewers passed {n:,} reply.", "Reviewers passed {n:,} replies.", n=count.total
    )
    if count.tied:
        rejected = Message(
            "The judge rejected {rejected:,} of them, and its runs were split on {tied:,}.",
            rejected=count.wrong,
            tied=count.tied,
        )
    elif count.wrong:
        rejected = Message("The judge rejected {rejected:,} of them.", rejected=count.wrong)
    else:
        rejected = Message("The judge rejected none.")
    return joined(passed, rejected if count.judged else None, _unanswered(count))


def _on_all(count: LabelCount, near: int) -> Message:
    agreed = plural(
        "The judge agreed with people on {agreed:,} of {n:,} reply.",
        "The judge agreed with people on {agreed:,} of {n:,} replies.",
        n=count.total,
        agreed=count.right,
    )
    one_step = Message("On {n:,} more it was only one step away.", n=near)
    split = Message("Its runs were split on {n:,}.", n=count.tied) if count.tied else None
    return joined(agreed, one_step if near else None, split, _unanswered(count))


def _unanswered(count: LabelCount) -> Message | None:
    sentence = Message("The judge gave no verdict on {n:,} of them.", n=count.unanswered)
    return sentence if count.unanswered else None


def comparison_summary(
    decision: str, *, fixed: int, broken: int, n: int, reason: str, unanswered: int
) -> Message:
    outcomes = {
        "better": Message("The candidate is better."),
        "worse": Message("The candidate is worse."),
        "inconclusive": Message("The candidate is not shown to be better or worse."),
    }
    return joined(
        outcomes[decision], fixed_and_broken(fixed, broken, n), reason, not_answered(unanswered)
    )


def fixed_and_broken(fixed: int, broken: int, total: int) -> Message:
    return plural(
        "It fixed {n:,} trace and broke {broken:,}, of {total:,}.",
        "It fixed {n:,} traces and broke {broken:,}, of {total:,}.",
        n=fixed,
        broken=broken,
        total=total,
    )


def not_answered(traces: int) -> Message | None:
    sentence = plural(
        "{n:,} trace had no verdict from one side or both.",
        "{n:,} traces had no verdict from one side or both.",
        n=traces,
    )
    return sentence if traces else None


def baseline_undefined(why: str) -> Message:
    return joined(Message("The baseline's kappa is undefined."), why)


def candidate_undefined(why: str) -> Message:
    return joined(Message("The candidate's kappa is undefined."), why)


def change_shown(measure: str, delta: float) -> Message:
    if measure == "kappa_weighted":
        return Message(
            "A change of {delta:+.2f} in weighted kappa is more than chance explains.", delta=delta
        )
    return Message("A change of {delta:+.2f} in kappa is more than chance explains.", delta=delta)


def change_unsettled(measure: str, delta: float) -> Message:
    if measure == "kappa_weighted":
        return Message("A change of {delta:+.2f} in weighted kappa could be chance.", delta=delta)
    return Message("A change of {delta:+.2f} in kappa could be chance.", delta=delta)


def random_labels_to_settle(labels: int | None) -> Message:
    if labels is None:
        return Message("It is too small to be worth proving.")
    return Message(
        "About {labels:,} more labels would settle a change of this size.", labels=labels
    )


def ceiling_summary(agreement: float, replies: int) -> Message:
    return plural(
        "Reviewers agreed with each other {agreement:.0%} of the time, on the {n:,} reply that two "
        "or more of them labelled.",
        "Reviewers agreed with each other {agreement:.0%} of the time, on the {n:,} replies that "
        "two or more of them labelled.",
        n=replies,
        agreement=agreement,
    )


def calibration_summary(brier: float, base: float) -> Message:
    return Message(
        "The error of its probabilities (Brier score) is {brier:.3f}, where 0 is perfect. Giving "
        "every reply the same probabilities would at best score {base:.3f}.",
        brier=brier,
        base=base,
    )
