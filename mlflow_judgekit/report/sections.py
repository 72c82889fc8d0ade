"""The parts of a report that come from the statistics, shared by every workflow."""

from collections import Counter
from collections.abc import Sequence

from mlflow_judgekit.core import figure_messages
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.verdict import Usage
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.report import agreement_details
from mlflow_judgekit.report.document import (
    AxisTitle,
    Block,
    Headline,
    Interval,
    IntervalFigure,
    Note,
    Table,
    Tone,
)
from mlflow_judgekit.report.figures import rounded, span
from mlflow_judgekit.report.opening import mistakes, out_of_judged
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.report.text import NO_VERDICT, number, percent
from mlflow_judgekit.stats import Agreement, Ceiling, Comparison, Measure, Slice

# Landis and Koch's "substantial" agreement starts here. It chooses a headline's words, no more.
GOOD_KAPPA = 0.6
_MANY_MISSING = 0.1
_KAPPA_RANGE = Message("0 is chance, 1 is perfect agreement")
KAPPA_AXIS = AxisTitle(Message("Kappa"), _KAPPA_RANGE, up_to_one=True)
MEASURE_AXES: dict[Measure, AxisTitle] = {
    "kappa": KAPPA_AXIS,
    "kappa_weighted": AxisTitle(Message("Weighted kappa"), _KAPPA_RANGE, up_to_one=True),
}
_AGREEMENT_TITLE = Message("Agreement with people")


def conclusion(
    agreement: Agreement, steps: NextSteps | None = None, *, lead: str | None = None
) -> Headline:
    """Say what the judge did, whether that can be trusted, and what to do next.

    `lead` is whole sentences that go first, such as one that says which traces the figures cover.
    """
    summary = joined(lead, agreement.summary)
    _, low, high = agreement.decisive
    if agreement.error_rate == 1:
        return Headline(summary, "bad", Message("Mend the cause of the missing verdicts."))
    if low is None or high is None or agreement.commonest_share == 1:
        return Headline(summary, "unsure", Message("Label some replies of another class."))

    tone: Tone
    next_step: str
    if agreement.error_rate > _MANY_MISSING:
        tone = "bad"
        finding = Message(
            "Too many verdicts are missing to rely on it, and the figures cover only the rest."
        )
        next_step = Message("Mend the cause of the missing verdicts, then measure it again.")
    elif low >= GOOD_KAPPA:
        tone, finding = "good", Message("It agrees well with people.")
        next_step = steps.keep_checking() if steps else ""
    elif high < GOOD_KAPPA:
        tone, finding = "bad", Message("It does not agree with people well enough to rely on.")
        next_step = steps.improve() if steps else ""
    else:
        tone, finding = "unsure", Message("These labels cannot yet show whether to rely on it.")
        next_step = steps.label_more() if steps else ""
    return Headline(joined(lead, finding, agreement.summary), tone, next_step)


def measure_sentence(agreement: Agreement) -> Message:
    """Name the measure that decisions rest on, and give its value and interval."""
    value, low, high = agreement.decisive
    if agreement.measure == "kappa_weighted":
        return Message(
            "Weighted kappa, which credits near misses, is {value} (95% interval {interval}).",
            value=rounded(value),
            interval=span(low, high),
        )
    return Message(
        "Kappa is {value} (95% interval {interval}).",
        value=rounded(value),
        interval=span(low, high),
    )


def kappa_note(agreement: Agreement, repeated: Agreement | None = None) -> list[Block]:
    """Give what follows a conclusion: kappa, its interval, and how it varies between runs.

    `repeated` has the runs, where the kappa that counts comes from held-out verdicts instead.
    """
    if agreement.agreement is None:
        return []
    kappa = measure_sentence(agreement)
    if agreement.decisive.value is None:
        kappa = joined(Message("Kappa is undefined."), agreement.undefined[agreement.measure])
    return [Note(joined(kappa, agreement_details.stability_note(repeated or agreement).text))]


def kappa_interval(label: str, agreement: Agreement) -> Interval:
    """Return a row of Cohen's kappa, for a figure on `KAPPA_AXIS`."""
    runs = [kappa for kappa in agreement.kappa_runs if kappa is not None]
    dots = runs if agreement.repeats > 1 else ()
    return Interval(label, agreement.kappa, agreement.kappa_low, agreement.kappa_high, dots)


def decisive_interval(label: str, agreement: Agreement) -> Interval:
    """Return a row of the measure that decides, for a figure on its axis in `MEASURE_AXES`."""
    if agreement.measure == "kappa":
        return kappa_interval(label, agreement)
    return Interval(label, *agreement.decisive)


def agreement_blocks(
    agreement: Agreement,
    *,
    ceiling: Ceiling | None = None,
    slices: Sequence[Slice] = (),
    parts: Sequence[Interval] = (),
) -> list[Block]:
    """`parts` are the figure's rows, where some of the traces are reported apart."""
    rows = list(parts or [kappa_interval(Message("Judge"), agreement)])
    if agreement.kappa_weighted is not None:
        rows.append(decisive_interval(Message("Judge, weighted"), agreement))
    references = []
    if ceiling and ceiling.kappa is not None:
        label = plural(
            "People with each other, on {n:,} trace",
            "People with each other, on {n:,} traces",
            n=ceiling.n,
        )
        references.append((label, ceiling.kappa))
    blocks: list[Block] = [agreement_details.slices_table(slices)] if slices else []
    if any(row.value is not None for row in rows):
        # With one row and no reference, the figure only repeats `kappa_note`.
        is_minor = len(rows) == 1 and not references
        blocks.append(IntervalFigure(_AGREEMENT_TITLE, KAPPA_AXIS, rows, references, is_minor))
    if agreement.agreement is not None:
        blocks += [
            agreement_details.raw_agreement_note(agreement),
            agreement_details.confusion_table(agreement),
        ]
    return blocks


def comparison_headline(
    comparison: Comparison,
    baseline_name: str,
    candidate_name: str | None,
    *,
    lead: str | None = None,
) -> Headline:
    """Say which side is better, and what to do next.

    With no `candidate_name`, the candidate is called the new judge. `lead` is as for `conclusion`.
    """
    counts = figure_messages.fixed_and_broken(comparison.fixed, comparison.broken, comparison.n)
    text = joined(
        lead,
        _outcome(comparison.decision, baseline_name, candidate_name),
        counts if comparison.n else None,
        comparison.reason,
    )
    if comparison.decision == "better":
        return Headline(text, "good", _switch(candidate_name, broke_some=comparison.broken > 0))
    if comparison.decision == "worse":
        return Headline(text, "bad", Message("Keep {baseline}.", baseline=baseline_name))
    keep = Message("Keep {baseline} for now.", baseline=baseline_name)
    more = Message("Label more cases, and compare again.")
    return Headline(text, "unsure", joined(keep, more if comparison.labels_needed else None))


def _outcome(decision: str, old: str, new: str | None) -> Message:
    if new is None:
        return {
            "better": Message("The new judge is better than {old}.", old=old),
            "worse": Message("The new judge is worse than {old}.", old=old),
            "inconclusive": Message(
                "The new judge is not shown to be better or worse than {old}.", old=old
            ),
        }[decision]
    return {
        "better": Message("{new} is better than {old}.", new=new, old=old),
        "worse": Message("{new} is worse than {old}.", new=new, old=old),
        "inconclusive": Message(
            "{new} is not shown to be better or worse than {old}.", new=new, old=old
        ),
    }[decision]


def _switch(new: str | None, *, broke_some: bool) -> Message:
    use = Message("Use the new judge.") if new is None else Message("Use {new}.", new=new)
    return joined(use, Message("Read what it broke first.") if broke_some else None)


def comparison_blocks(
    comparison: Comparison, baseline_name: str, candidate_name: str
) -> list[Block]:
    sides = (baseline_name, comparison.baseline), (candidate_name, comparison.candidate)
    rows = [decisive_interval(name, side) for name, side in sides]
    axis = MEASURE_AXES[comparison.measure]
    before, after = mistakes(comparison.baseline), mistakes(comparison.candidate)
    table = [[name, out_of_judged(before[name]), out_of_judged(after[name])] for name in before]
    changes = (
        Message("{mistakes}: {old} → {new}.", mistakes=name, old=old, new=new)
        for name, old, new in table
    )
    gist = joined(*changes)
    shares = {
        "agreement": Message("Agreement"),
        "flip_rate": Message("Verdict flips between runs"),
        "error_rate": Message("No verdict"),
    }
    table += [
        [title, *(percent(side[key]) for _, side in sides)]
        for key, title in shares.items()
        if any(side[key] for _, side in sides)
    ]
    # Without this, the mistakes would not seem to add up with the traces fixed and broken.
    ties = Message(
        "A range includes the replies on which the runs were split. Those never count as fixed or "
        "broken."
    )
    has_tie = any(outcome.tie for _, side in sides for outcome in side.outcomes)
    blocks: list[Block] = [
        Table("", ("", baseline_name, candidate_name), table, ties if has_tie else "", gist=gist),
        IntervalFigure(_AGREEMENT_TITLE, axis, rows),
    ]
    if comparison.kappa_delta is not None and comparison.p_value is not None:
        blocks.append(Note(_change(comparison, comparison.p_value)))
    if unanswered := figure_messages.not_answered(comparison.unanswered):
        blocks.append(Note(unanswered))
    return blocks


def _change(comparison: Comparison, p_value: float) -> Message:
    delta, level = comparison.kappa_delta, 100 * comparison.delta_level
    interval = span(comparison.delta_low, comparison.delta_high)
    p = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    if comparison.measure == "kappa_weighted":
        return Message(
            "Weighted kappa changed by {delta:+.2f} ({level:.3g}% interval {interval}; one-sided "
            "{p}).",
            delta=delta,
            level=level,
            interval=interval,
            p=p,
        )
    return Message(
        "Kappa changed by {delta:+.2f} ({level:.3g}% interval {interval}; one-sided {p}).",
        delta=delta,
        level=level,
        interval=interval,
        p=p,
    )


def votes(verdicts: Sequence[Value | None]) -> str:
    """Spell every repeat's verdict: "pass 4/5, fail 1/5"."""
    tally = Counter(NO_VERDICT if value is None else shown_word(str(value)) for value in verdicts)
    if len(verdicts) == 1:
        return next(iter(tally))
    shares = (
        Message("{verdict} {count}/{runs}", verdict=verdict, count=count, runs=len(verdicts))
        for verdict, count in tally.most_common()
    )
    return joined(*shares, separator=", ")


def reuse_sentence(reused: int) -> Message:
    return plural(
        "{n:,} verdict from the last hour was reused; {fresh} asks again.",
        "{n:,} verdicts from the last hour were reused; {fresh} asks again.",
        n=reused,
        fresh=option("fresh", True),
    )


def reuse_note(reused: int) -> list[Block]:
    return [Note(reuse_sentence(reused))] if reused else []


def usage_note(usage: Usage) -> Note:
    if usage.reused and not usage.verdicts:
        return Note(joined(Message("It took no call."), reuse_sentence(usage.reused)))
    if usage.recorded and usage.recorded == usage.verdicts:
        text = plural(
            "It used {n:,} verdict that was recorded on the traces, and called no model.",
            "It used {n:,} verdicts that were recorded on the traces, and called no model.",
            n=usage.recorded,
        )
        return Note(text)
    sentences = [plural("It took {n:,} verdict.", "It took {n:,} verdicts.", n=usage.verdicts)]
    if usage.reused:
        sentences.append(reuse_sentence(usage.reused))
    if usage.reasks:
        sentences.append(
            plural(
                "{n:,} reply was asked for again.",
                "{n:,} replies were asked for again.",
                n=usage.reasks,
            )
        )
    if usage.input_tokens is not None and usage.output_tokens is not None:
        sentences.append(
            Message(
                "{sent:,} tokens went in, and {received:,} came out.",
                sent=usage.input_tokens,
                received=usage.output_tokens,
            )
        )
    if usage.cost is None:
        sentences.append(Message("The cost is unknown."))
    else:
        sentences.append(Message("The cost was ${cost}.", cost=number(usage.cost)))
    if usage.latency_median is not None:
        sentences.append(
            Message(
                "A typical call took {median} s, and 95% took {slow} s or less.",
                median=number(usage.latency_median),
                slow=number(usage.latency_p95),
            )
        )
    return Note(joined(*sentences), minor=not usage.reused)
