"""The parts of a report that come from the statistics, shared by every workflow."""

from collections import Counter
from collections.abc import Sequence

from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.core.verdict import Usage
from mlflow_judgekit.report.document import (
    Block,
    Cell,
    Headline,
    Interval,
    IntervalFigure,
    Note,
    Table,
    Tone,
)
from mlflow_judgekit.report.figures import estimate, rounded, span
from mlflow_judgekit.report.text import DASH, command, count, number, percent
from mlflow_judgekit.stats import Agreement, Ceiling, Comparison, Slice

# Landis and Koch's "substantial" agreement starts here. It words a headline, and gates nothing.
GOOD_KAPPA = 0.6
_MANY_ERRORS = 0.1
_MAX_SQUARE = 11
KAPPA_AXIS = "Kappa: 0 is chance, 1 is perfect agreement"


def conclusion(agreement: Agreement, name: str | None = None) -> Headline:
    """Say what the judge did, whether that can be trusted, and what to do next."""
    low, high = agreement.kappa_low, agreement.kappa_high
    if agreement.error_rate == 1:
        return Headline(agreement.summary, "bad", "Find out why the calls gave no verdict.")
    if low is None or high is None or agreement.commonest_share == 1:
        return Headline(agreement.summary, "unsure", "Label some replies of another class.")

    kappa = f"kappa is {rounded(agreement.kappa)} (95% interval {span(low, high)})"
    if agreement.kappa_weighted_low is not None and agreement.kappa_weighted_high is not None:
        low, high = agreement.kappa_weighted_low, agreement.kappa_weighted_high
        weighted = f"{rounded(agreement.kappa_weighted)} (95% interval {span(low, high)})"
        kappa = f"weighted kappa, which credits near misses, is {weighted}"
    review, align = command("review", name), command("align", name)
    tone: Tone
    if agreement.error_rate > _MANY_ERRORS:
        tone, verdict = "bad", "Too many verdicts are missing to rely on it; on the rest,"
        next_step = "Find out why the calls gave no verdict, then measure it again."
    elif low >= GOOD_KAPPA:
        tone, verdict = "good", "It agrees well with people:"
        next_step = f"Check that it stays so, in CI or on a schedule, with {command('gate', name)}."
    elif high < GOOD_KAPPA:
        tone, verdict = "bad", "It does not agree with people well enough to rely on:"
        next_step = f"Read the disagreements, then teach it people's reasons with {align}."
    else:
        tone, verdict = "unsure", "These labels cannot yet show whether to rely on it:"
        next_step = (
            f"Label more traces with {review}. If the disagreements share a cause, try {align}."
            if agreement.disagreements
            else f"Label more traces with {review}, to narrow the interval."
        )
    return Headline(f"{agreement.summary} {verdict} {kappa}.", tone, next_step)


def kappa_interval(label: str, agreement: Agreement) -> Interval:
    runs = [kappa for kappa in agreement.kappa_runs if kappa is not None]
    dots = runs if agreement.repeats > 1 else ()
    return Interval(label, agreement.kappa, agreement.kappa_low, agreement.kappa_high, dots)


def agreement_blocks(
    agreement: Agreement,
    *,
    ceiling: Ceiling | None = None,
    slices: Sequence[Slice] = (),
    parts: Sequence[Interval] = (),
) -> list[Block]:
    """`parts` are the figure's rows, where some of the traces are reported apart."""
    rows = list(parts or [kappa_interval("Judge", agreement)])
    if agreement.kappa_weighted is not None:
        bounds = agreement.kappa_weighted_low, agreement.kappa_weighted_high
        rows.append(Interval("Judge, weighted", agreement.kappa_weighted, *bounds))
    references = []
    if ceiling and ceiling.kappa is not None:
        references.append(
            (f"People with each other, on {count(ceiling.n, 'trace')}", ceiling.kappa)
        )
    blocks: list[Block] = []
    if any(row.value is not None for row in rows):
        blocks.append(IntervalFigure("Agreement with people", KAPPA_AXIS, rows, references))
    if agreement.kappa is None and agreement.agreement is not None:
        blocks.append(Note(f"Kappa is undefined. {agreement.undefined['kappa']}"))
    if agreement.agreement is not None:
        blocks += [Note(_raw_agreement(agreement)), Note(_stability(agreement))]
        blocks.append(_confusion(agreement))
    return [*blocks, _slices(slices)] if slices else blocks


def comparison_headline(
    comparison: Comparison, baseline_name: str, candidate_name: str, name: str | None = None
) -> Headline:
    changes = (
        f": it fixed {count(comparison.fixed, 'trace')} and broke {comparison.broken:,}, "
        f"of {comparison.n:,}"
        if comparison.n
        else ""
    )
    inconclusive = comparison.decision == "inconclusive"
    verdict = "not shown to be better or worse" if inconclusive else comparison.decision
    text = f"{candidate_name} is {verdict} than {baseline_name}{changes}. {comparison.reason}"
    if comparison.decision == "better":
        read = "Read what it broke, then use" if comparison.broken else "Use"
        return Headline(text, "good", f"{read} {candidate_name}.")
    if comparison.decision == "worse":
        return Headline(text, "bad", f"Keep {baseline_name}.")
    more = f" Label more traces with {command('review', name)}, and compare again."
    keep = f"Keep {baseline_name} for now.{more if comparison.labels_needed else ''}"
    return Headline(text, "unsure", keep)


def comparison_blocks(
    comparison: Comparison, baseline_name: str, candidate_name: str
) -> list[Block]:
    sides = (baseline_name, comparison.baseline), (candidate_name, comparison.candidate)
    rows = [kappa_interval(name, side) for name, side in sides]
    blocks: list[Block] = [IntervalFigure("Agreement with people", KAPPA_AXIS, rows)]
    if comparison.kappa_delta is not None and comparison.p_value is not None:
        p = "< 0.001" if comparison.p_value < 0.001 else f"= {comparison.p_value:.3f}"
        blocks.append(
            Note(
                f"Kappa changed by {comparison.kappa_delta:+.2f} "
                f"({100 * comparison.delta_level:.3g}% interval "
                f"{span(comparison.delta_low, comparison.delta_high)}; one-sided p {p})."
            )
        )
    if comparison.unanswered:
        left_out = count(comparison.unanswered, "trace")
        blocks.append(Note(f"{left_out} had no verdict from one side or both."))
    shares = {
        "Agreement": "agreement",
        "Failures caught": "fails_caught",
        "Passes kept": "passes_kept",
        "Verdict flips between runs": "flip_rate",
        "No verdict": "error_rate",
    }
    table = [
        [title, *(percent(side[key]) for _, side in sides)]
        for title, key in shares.items()
        if any(side[key] if key == "error_rate" else side[key] is not None for _, side in sides)
    ]
    return [*blocks, Table("", ("", baseline_name, candidate_name), table)]


def votes(verdicts: Sequence[Value | None]) -> str:
    """Spell every repeat's verdict: "pass 4/5, fail 1/5"."""
    tally = Counter("no verdict" if value is None else str(value) for value in verdicts)
    if len(verdicts) == 1:
        return next(iter(tally))
    return ", ".join(f"{value} {n}/{len(verdicts)}" for value, n in tally.most_common())


def usage_note(usage: Usage) -> Note:
    parts = [count(usage.verdicts, "verdict")]
    if usage.reasks:
        parts.append(f"{usage.reasks:,} asked again")
    if usage.input_tokens is not None and usage.output_tokens is not None:
        parts.append(f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out")
    parts.append("cost unknown" if usage.cost is None else f"cost ${number(usage.cost)}")
    if usage.latency_median is not None:
        median, slow = number(usage.latency_median), number(usage.latency_p95)
        parts.append(f"{median} s a call (95% within {slow} s)")
    return Note("; ".join(parts) + ".")


def _raw_agreement(agreement: Agreement) -> str:
    text = (
        f"It agreed with people {percent(agreement.agreement)} of the time on "
        f"{count(agreement.n, 'trace')}; always saying {agreement.commonest_label!r} would agree "
        f"{percent(agreement.commonest_share)} of the time."
    )
    if agreement.error_rate:
        text += f" Calls with no verdict, which are left out: {percent(agreement.error_rate)}."
    if agreement.unlabelled:
        text += f" Left out for having no label: {count(agreement.unlabelled, 'row')}."
    return text


def _stability(agreement: Agreement) -> str:
    if agreement.repeats == 1:
        return "One run cannot show how much the judge varies between runs."
    if agreement.flip_rate is None:
        return agreement.undefined["flip_rate"]
    runs = f"Over {agreement.repeats} runs"
    if not agreement.flip_rate:
        return f"{runs} its verdict never changed."
    flips = f"{runs} its verdict changed on {percent(agreement.flip_rate)} of the traces"
    if agreement.kappa_std is None:
        return f"{flips}."
    spread, variance = number(agreement.kappa_std), number(agreement.kappa_variance)
    return f"{flips}, and kappa's standard deviation was {spread} (variance {variance})."


def _confusion(agreement: Agreement) -> Table:
    means = {(cell.human, cell.judge): cell.count for cell in agreement.confusion}
    caption = f"Traces, on average over {agreement.repeats} runs." if agreement.repeats > 1 else ""

    def traces(human: Value, judge: Value | None) -> Cell:
        return f"{means.get((human, judge), 0):,.2f}".rstrip("0").rstrip(".")

    title = "What people said, and what the judge said"
    used = {value for pair in means for value in pair}
    classes = [
        c for c in agreement.scale.classes if c in used or agreement.scale.kind == "pass_fail"
    ]
    if len(classes) > _MAX_SQUARE:
        pairs = sorted(means, key=lambda pair: -means[pair])
        listed = [(str(h), "no verdict" if j is None else str(j), traces(h, j)) for h, j in pairs]
        return Table(title, ("People", "Judge", "Traces"), listed, caption)
    verdicts: list[Value | None] = [*classes, *([None] if None in used else [])]
    columns = ["", *("No verdict" if v is None else f"Judge: {v}" for v in verdicts)]
    rows = [[f"People: {human}", *(traces(human, v) for v in verdicts)] for human in classes]
    return Table(title, columns, rows, caption)


def _slices(slices: Sequence[Slice]) -> Table:
    # With one label throughout, kappa is 0 or undefined whatever the judge does.
    rows = [
        (
            f"{part.tag}: {part.value}{' *' if part.small else ''}",
            part.n,
            percent(part.agreement),
            DASH
            if part.kappa is None or part.commonest_share == 1
            else estimate(part.kappa, part.kappa_low, part.kappa_high),
        )
        for part in sorted(slices, key=lambda part: (part.tag, part.agreement or 0))
    ]
    captions = {
        "* Too few traces to conclude much.": any(part.small for part in slices),
        f"{DASH} Kappa needs verdicts, and labels of two kinds.": any(r[-1] == DASH for r in rows),
    }
    caption = " ".join(text for text, applies in captions.items() if applies)
    columns = ("Slice", "Traces", "Agreement", "Kappa (95% interval)")
    return Table(
        "By tag, weakest first", columns, rows, caption, "They are all in slices (--json)."
    )
