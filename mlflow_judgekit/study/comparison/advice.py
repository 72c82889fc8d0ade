"""What to do after a comparison of two judges, given which of them is in service."""

from dataclasses import replace

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import Step
from mlflow_judgekit.report.document import Headline
from mlflow_judgekit.study.comparison.result import JudgeComparison
from mlflow_judgekit.study.pairs import PairSteps
from mlflow_judgekit.study.trust import SAME_JUDGE, is_poor

BASELINE, CANDIDATE = 0, 1


def advised(headline: Headline, result: JudgeComparison) -> Headline:
    """Replace the headline's general advice with steps that can be followed."""
    if (steps := result.steps) is None:
        return headline
    if result.baseline_judge.digest == result.candidate_judge.digest:
        is_changed = result.decision != "inconclusive"
        return replace(headline, next_step=SAME_JUDGE if is_changed else "")
    if steps.is_outdated:
        return _neither_in_service(headline, result, steps)
    if result.decision == "better":
        headline = use(headline, result, CANDIDATE)
    elif result.decision == "worse":
        headline = use(headline, result, BASELINE)
    else:
        return _undecided(headline, result, steps)
    chosen = result.candidate if result.decision == "better" else result.baseline
    if not is_poor(chosen):
        return headline
    poor = Message("But neither judge agrees with people well enough to rely on.")
    tone = "unsure" if headline.tone == "good" else headline.tone
    return replace(headline, text=joined(headline.text, poor), tone=tone)


def use(headline: Headline, result: JudgeComparison, side: int) -> Headline:
    """Advise one of the two judges, with the step that puts it into service if it is not."""
    steps, labels = result.steps, (result.baseline_judge.label, result.candidate_judge.label)
    if side == BASELINE:
        step, register = back_to_baseline(steps, *labels)
        return replace(headline, next_step=step, command=register or "")
    chosen, register = labels[side], steps.register(side) if steps else None
    if steps and steps.is_in_service(CANDIDATE):
        step = Message("Keep {judge}, which is the version in service.", judge=chosen)
        return replace(headline, next_step=step, command="")
    read = Message("Read what it broke first.") if result.broken else None
    old, new = result.baseline_judge, result.candidate_judge
    step = joined(Message("Use {new}.", new=chosen), read)
    if not register and new.prompt == old.prompt and new.model != old.model:
        step = joined(step, Message("To switch, give your judge that model and register it."))
    return replace(headline, next_step=step, command=register or "")


def back_to_baseline(steps: PairSteps | None, old: str, new: str) -> tuple[Message, Step | None]:
    """The baseline can be kept only if the candidate has not taken its place yet."""
    if not (steps and steps.is_in_service(CANDIDATE)):
        return Message("Keep {baseline}.", baseline=old), None
    step = Message("Go back to {old}, since {new} is the version in service.", old=old, new=new)
    return step, steps.register(BASELINE)


def _neither_in_service(headline: Headline, result: JudgeComparison, steps: PairSteps) -> Headline:
    step = Message(
        "Neither is the version in service, which is v{version}. Compare with that before you "
        "change it.",
        version=steps.in_service,
    )
    leader = BASELINE if result.decision == "worse" else CANDIDATE
    return replace(headline, next_step=step, command=steps.against_service(leader) or "")


def _undecided(headline: Headline, result: JudgeComparison, steps: PairSteps) -> Headline:
    meanwhile = None
    if steps.is_in_service(CANDIDATE):
        meanwhile = Message(
            "{judge} is the version in service, and can stay for now.",
            judge=result.candidate_judge.label,
        )
    elif steps.in_service and not result.baseline_judge.version:
        meanwhile = Message("Keep the version in service for now.")
    elif not (steps.alignment and result.fixed > result.broken and result.labels_needed):
        # An alignment that leads has advised trying its judge, and nothing here speaks against it.
        meanwhile = Message("Keep {baseline} for now.", baseline=result.baseline_judge.label)
    step, command = _to_settle(result, steps)
    return replace(headline, next_step=joined(meanwhile, step), command=command or "")


def _to_settle(result: JudgeComparison, steps: PairSteps) -> tuple[Message | None, str | None]:
    waiting = result.draw.queued - result.draw.answered if result.draw else 0
    # Skipped traces may never get a label, so they must not hold up the advice to draw more.
    if result.draw and waiting > result.draw.passed_over:
        step = plural(
            "Label the {n:,} drawn trace that has no settled label yet, and compare again.",
            "Label the {n:,} drawn traces that have no settled label yet, and compare again.",
            n=waiting,
        )
        return step, steps.compare()
    if not result.labels_needed:
        return None, None
    if steps.can_draw and (review := steps.review(result.labels_needed)):
        step = Message("To settle it, label the traces that this draws, and compare again.")
        return step, review
    settle = Message("To settle it, compare again on more labels.")
    return joined(settle, steps.on_labels.label_more()), None
