"""What a comparison of several judges shows."""

from collections.abc import Sequence
from dataclasses import replace

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import option
from mlflow_judgekit.report import document as d
from mlflow_judgekit.report.agreement_details import has_weak_slice
from mlflow_judgekit.report.figures import estimate
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.sections import MEASURE_AXES, reuse_note
from mlflow_judgekit.report.text import DASH, number, percent
from mlflow_judgekit.study.blocks import (
    basis_note,
    calibration_blocks,
    judge_links,
    measure_name,
    run_link,
)
from mlflow_judgekit.study.comparison import JudgeComparison, comparison_document
from mlflow_judgekit.study.failures import failure_summary
from mlflow_judgekit.study.trust import MAX_MISSING, MEND_MISSING, is_poor
from mlflow_judgekit.workflows.compare.advice import with_cost
from mlflow_judgekit.workflows.compare.result import RankedPair, Ranking, Standing

_DECISIONS = {
    "better": Message("better"),
    "worse": Message("worse"),
    "inconclusive": Message("inconclusive"),
}


@view.register
def _ranking_document(result: Ranking) -> d.Document:
    title = plural(
        "{judges} judges on {n:,} trace",
        "{judges} judges on {n:,} traces",
        n=result.n,
        judges=len(result.comparisons) + 1,
    )
    if not result.judges:
        reason = d.Headline(result.comparisons[0].reason)
        return d.Document(title, [*_opening(result, reason), *skipped_blocks(result.left_out)])
    blocks = [
        *_opening(result, _headline(result)),
        *basis_note(result.basis),
        _table(result),
        _plot(result.judges),
        _against_baseline(result),
        *_details(result.judges),
        *missing_blocks(result.missing_verdicts),
        *skipped_blocks(result.left_out),
        *reuse_note(result.reused),
        *_judge_links(result),
        run_link(result.run_id, result.url),
    ]
    return d.Document(title, blocks)


@view.register
def _pair_document(result: RankedPair) -> d.Document:
    """The comparison's own report, with the ranking after its figures and before its traces."""
    document = comparison_document(result)
    if not result.judges:
        return document
    headline, *others = document.blocks
    assert isinstance(headline, d.Headline)
    headline, cost_notes = with_cost(headline, result)
    blocks = [headline, *others]
    tables = (place + 1 for place, block in enumerate(blocks) if isinstance(block, d.Table))
    place = next(tables, len(blocks))
    blocks[place:place] = [_table(result), *cost_notes, *_details(result.judges)]
    return d.Document(document.title, [*blocks, *reuse_note(result.reused)])


def _opening(result: Ranking, headline: d.Headline) -> list[d.Block]:
    """Put any failed judges first, since the best or the cheapest may be among them."""
    if not result.failed:
        return [headline]
    step = Message("Mend that, and run the same command again. It pays only for what is missing.")
    text = joined(failure_summary(result.failed), headline.text)
    errors = [
        d.Note(Message("{judge}: {error}", judge=judge.label, error=judge.error))
        for judge in result.failed
    ]
    return [d.Headline(text, "bad", step), *errors]


def _headline(result: Ranking) -> d.Headline:
    within = [judge for judge in result.judges if judge.within_margin]
    text = result.cheapest_reason
    if all(is_poor(judge) for judge in result.judges):
        poor = Message("But no judge here agrees with people well enough to rely on.")
        first = result.best or result.judges[0].label
        step = joined(
            Message("Start with {judge}.", judge=first), result.judge_steps[first].improve()
        )
        return d.Headline(joined(text, poor), "bad", step)
    if len(within) == 1 or (within and all(judge.cost is not None for judge in within)):
        choice = result.cheapest or within[0].label
        if any(judge.label == choice and is_poor(judge) for judge in within):
            poor = Message("But it does not agree with people well enough to rely on.")
            return d.Headline(joined(text, poor), "bad", result.judge_steps[choice].improve())
        step = Message("Read the slices and its evaluation, then use {judge}.", judge=choice)
        return d.Headline(text, "good", step)
    if within:
        step = Message("Give the unknown costs with {costs}.", costs=option("costs"))
        return d.Headline(text, "unsure", step)
    best = result.best and Message("{judge} has the highest kappa here.", judge=result.best)
    if proved := [c for c in result.comparisons if _proves_best(c, result)]:
        new, old = result.best, proved[0].baseline_judge.label
        best = Message("{new} is better than {old}.", new=new, old=old)
        return d.Headline(joined(best, text), "unsure", Message("Use {new}.", new=new))
    if all(judge.error_rate > MAX_MISSING for judge in result.judges):
        return d.Headline(joined(best, text), "unsure", MEND_MISSING)
    wider = Message("Or accept a larger loss, with {margin}.", margin=option("margin"))
    step = joined(result.judge_steps[result.judges[0].label].label_more(), wider)
    return d.Headline(joined(best, text), "unsure", step)


def _judge_links(result: Ranking) -> list[d.Block]:
    """Many judges' links would fill a terminal, so they are minor here."""
    candidates = (comparison.candidate_judge for comparison in result.comparisons)
    notes = judge_links(result.comparisons[0].baseline_judge, *candidates)
    return [replace(note, minor=True) for note in notes]


def _proves_best(comparison: JudgeComparison, result: Ranking) -> bool:
    return comparison.decision == "better" and comparison.candidate_judge.label == result.best


def _table(result: Ranking) -> d.Table:
    rows = [
        (
            d.Link(judge.label, judge.url),
            estimate(*judge.decisive),
            judge.shortfall,
            judge.usage.latency_median,
            _cost(judge, Message("unknown")),
            percent(judge.error_rate),
            _weakest(judge),
        )
        for judge in result.judges
    ]
    kappa = Message("{measure} (95% interval)", measure=measure_name(result.judges[0].measure))
    columns = (
        *(Message("Judge"), kappa, Message("Behind at most"), Message("Seconds"), Message("Cost")),
        *(Message("No verdict"), Message("Weakest slice")),
    )
    caption = Message(
        "“Behind at most” is the most kappa that a judge may lose to the best one, with its "
        "missing verdicts counted as wrong; the margin is {margin:g}. Seconds are for one call, "
        "and cost is for 1,000 verdicts.",
        margin=result.margin,
    )
    return d.Table(Message("Side by side"), columns, rows, caption, optional=columns[-1:])


def _plot(judges: Sequence[Standing]) -> d.PointFigure:
    # There is little room under a point, and models of one provider start alike.
    names = [judge.label.rpartition(":/")[2].removeprefix("databricks-") for judge in judges]
    if len(set(names)) < len(names):
        names = [judge.label for judge in judges]
    named = zip(names, judges, strict=True)
    points = [
        d.Point(
            Message(
                "{name}\n({cost}, {seconds} s)",
                name=name,
                cost=_cost(judge, "$?"),
                seconds=number(judge.usage.latency_median),
            ),
            *judge.decisive,
        )
        for name, judge in sorted(named, key=lambda p: (p[1].cost is None, p[1].cost or 0))
    ]
    return d.PointFigure(
        Message("Agreement with people, cheapest first"),
        Message("judge (cost of 1,000 verdicts, seconds a call)"),
        MEASURE_AXES[judges[0].measure],
        points,
        minor=True,
    )


def _cost(judge: Standing, unknown: str) -> str:
    return unknown if judge.cost is None else f"${number(judge.cost)}"


def _weakest(judge: Standing) -> str:
    # A small slice is often the weakest by chance alone.
    parts = [p for p in judge.slices if p.agreement is not None and not p.small and p.n < judge.n]
    part = min(parts, key=lambda part: part.agreement or 0.0, default=None)
    if part is None or part.agreement == 1:
        return DASH
    return f"{part.tag}: {part.value} ({percent(part.agreement)})"


def _against_baseline(result: Ranking) -> d.Table:
    rows = [
        (
            c.candidate_judge.label,
            _DECISIONS[c.decision],
            c.kappa_delta,
            c.p_value,
            c.fixed,
            c.broken,
        )
        for c in result.comparisons
    ]
    columns = (
        *(Message("Judge"), Message("Decision"), Message("Change in kappa")),
        *(Message("p"), Message("Fixed"), Message("Broken")),
    )
    caption = Message("One-sided, and corrected for trying {n} candidates.", n=len(rows))
    return d.Table(Message("Against {judge}", judge=result.judges[0].label), columns, rows, caption)


def _details(judges: Sequence[Standing]) -> list[d.Block]:
    rows = [
        (
            f"{parts[0].tag}: {parts[0].value}{' *' if parts[0].small else ''}",
            parts[0].n,
            *(percent(part.agreement) for part in parts),
        )
        for parts in zip(*(judge.slices for judge in judges), strict=True)
    ]
    has_small = any(part.small for part in judges[0].slices)
    table = d.Table(
        Message("Agreement by tag"),
        (Message("Slice"), Message("Traces"), *(judge.label for judge in judges)),
        rows,
        Message("* Too few traces to conclude much.") if has_small else "",
        Message("Each judge's slices has them all."),
    )
    plots = [block for j in judges for block in calibration_blocks(j.label, j.calibration)]
    return [table, *plots] if any(has_weak_slice(j.slices, j) for j in judges) else plots
