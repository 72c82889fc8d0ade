"""What a report opens with: whether to rely on a judge, and its mistakes in replies."""

from collections.abc import Iterator
from dataclasses import replace

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.outcomes import LabelCount, count_for, near_misses
from mlflow_judgekit.core.scale import FAIL, PASS
from mlflow_judgekit.report.document import Headline, KeyFigure
from mlflow_judgekit.report.figures import rounded, span
from mlflow_judgekit.report.text import DASH, Numeric
from mlflow_judgekit.stats import Agreement, Comparison

_ANSWERS = {
    "good": Message("Can we rely on this judge? Yes."),
    "bad": Message("Can we rely on this judge? Not as it is."),
    "unsure": Message("Can we rely on this judge? Not on this evidence."),
}


def with_answer(headline: Headline, figures: Agreement | None) -> Headline:
    """Add the answer that the tone stands for. `figures` are those that the headline rests on."""
    keys = _key_figures(figures) if figures and figures.agreement is not None else []
    return replace(headline, answer=_ANSWERS[headline.tone], key_figures=keys)


def with_change(headline: Headline, comparison: Comparison, basis: str = "") -> Headline:
    """Add the candidate's figures, each after the baseline's. `basis` says what they rest on."""
    sides = comparison.baseline, comparison.candidate
    # A decision on drawn disagreements rests on other traces than these figures do.
    if comparison.n != comparison.baseline.n or any(side.agreement is None for side in sides):
        return headline
    before = {key.label: key.value for key in _key_figures(comparison.baseline)}
    keys = [
        replace(key, before=before[key.label], detail=joined(basis, key.detail, separator="\n"))
        for key in _key_figures(comparison.candidate)
        if key.label in before
    ]
    return replace(headline, key_figures=keys)


def mistakes(figures: Agreement) -> dict[Message, LabelCount]:
    """Name each kind of mistake, with its counts."""
    if figures.scale.kind != "pass_fail":
        return {Message("Replies judged differently"): count_for(figures.outcomes)}
    return {
        Message("Real failures missed"): count_for(figures.outcomes, FAIL),
        Message("Good replies rejected"): count_for(figures.outcomes, PASS),
    }


def out_of_judged(count: LabelCount) -> str:
    """Where the runs are split, one call may go either way, so the count is a range."""
    if not count.judged:
        return DASH
    if count.tied:
        values = {"wrong": count.wrong, "most": count.wrong + count.tied, "judged": count.judged}
        return Numeric("{wrong:,}–{most:,} of {judged:,}", **values)
    return Numeric("{wrong:,} of {judged:,}", wrong=count.wrong, judged=count.judged)


def _key_figures(figures: Agreement) -> list[KeyFigure]:
    near = near_misses(figures.outcomes, figures.scale)
    by_one_step = Message("{n:,} by only one step", n=near) if near else None
    keys = [
        KeyFigure(
            name, out_of_judged(count), joined(by_one_step, *_undecided(count), separator="; ")
        )
        for name, count in mistakes(figures).items()
    ]
    kappa, low, high = figures.decisive
    if kappa is None or figures.commonest_share == 1:
        return keys
    name = Message("Kappa") if figures.measure == "kappa" else Message("Weighted kappa")
    interval = Message("95% interval {interval}", interval=span(low, high))
    return [*keys, KeyFigure(name, rounded(kappa), interval)]


def _undecided(count: LabelCount) -> Iterator[Message]:
    if count.tied:
        yield Message("its runs were split on {n:,}", n=count.tied)
    if count.unanswered:
        yield Message("{n:,} more without a verdict", n=count.unanswered)
