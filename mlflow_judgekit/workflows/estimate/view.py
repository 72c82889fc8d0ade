"""What an estimate shows."""

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.labelset import correction_blocks
from mlflow_judgekit.report.document import (
    Block,
    Cell,
    Document,
    Headline,
    Note,
    Point,
    PointFigure,
    Table,
)
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.sections import usage_note
from mlflow_judgekit.report.text import percent
from mlflow_judgekit.study.blocks import basis_note, run_link
from mlflow_judgekit.study.recorded.notes import unknown_version_note
from mlflow_judgekit.workflows.estimate.result import Estimate
from mlflow_judgekit.workflows.estimate.traffic import ENOUGH_RANDOM_LABELS


@view.register
def _document(result: Estimate) -> Document:
    blocks = [
        _headline(result),
        _method_note(result),
        *unknown_version_note(result.judge),
        *_unrecorded_note(result),
        *basis_note(result.basis),
        *correction_blocks(result.corrections),
        *(_period_blocks(result) if result.periods else []),
        *missing_blocks(result.missing_verdicts),
        *skipped_blocks(result.skipped),
        usage_note(result.usage),
        run_link(result.run_id, result.url),
    ]
    return Document(Message("Pass rate, judged by {judge}", judge=result.judge.label), blocks)


def _headline(result: Estimate) -> Headline:
    text = joined(result.summary, result.trend.summary if result.trend else None)
    if result.trend and result.trend.direction == "falling":
        return Headline(
            text, "bad", Message("Read the latest failures, in the run's verdicts.csv.")
        )
    return Headline(text)


def _method_note(result: Estimate) -> Note:
    if result.effective_labels is None:
        method = Message(
            "On {labelled:,} labelled traces, the judge caught {caught} of the fails and kept "
            "{kept} of the passes, and its pass rate is corrected for that.",
            labelled=result.labelled,
            caught=percent(result.fails_caught),
            kept=percent(result.passes_kept),
        )
        advice = Message(
            "A random sample of these very traces needs no such assumption. Draw one with "
            "{review} or, if these labels are one, say so with {option}.",
            # A smaller draw may be passed over in favour of the labels that there are.
            review=result.steps.review(n=ENOUGH_RANDOM_LABELS),
            option=option("random_sample", True),
        )
        can_draw = any(case.trace_id for case in result.table.cases)
        return Note(joined(method, result.assumption, advice if can_draw else None))
    if not result.n and not result.missing:
        return Note(Message("Every trace is labelled, so this is people's rate."))
    method = plural(
        "The labels are a random sample of these traces, and correct the judge's passes and fails "
        "separately. With the judge's help, {n:,} label is as precise as {worth:,.0f} would be "
        "alone.",
        "The labels are a random sample of these traces, and correct the judge's passes and fails "
        "separately. With the judge's help, {n:,} labels are as precise as {worth:,.0f} would be "
        "alone.",
        n=result.labelled,
        worth=result.effective_labels,
    )
    return Note(joined(method, result.assumption))


def _unrecorded_note(result: Estimate) -> list[Block]:
    text = plural(
        "{n:,} trace has no recorded verdict of this judge. The rate holds for it too only if the "
        "judge scored a random sample, with no filter and over the whole period.",
        "{n:,} traces have no recorded verdict of this judge. The rate holds for them too only if "
        "the judge scored a random sample, with no filter and over the whole period.",
        n=result.unrecorded,
    )
    return [Note(text)] if result.unrecorded else []


def _period_blocks(result: Estimate) -> list[Block]:
    title, axis = Message("By day"), Message("Day ({zone})", zone=result.timezone)
    if result.by == "week":
        title, axis = Message("By week"), Message("Week from ({zone})", zone=result.timezone)
    points = [Point(p.start, p.rate, p.low, p.high) for p in result.periods]
    rows: list[list[Cell]] = [
        [p.start, p.n, p.missing, *map(percent, (p.judged_rate, p.rate, p.low, p.high))]
        for p in result.periods
    ]
    columns = (
        *(axis, Message("Verdicts"), Message("Missing"), Message("Judge passed")),
        *(Message("People would"), Message("From"), Message("To")),
    )
    caption = Message(
        "Every period is corrected with the same labels, so the intervals can overlap even where "
        "the trend is clear. A period has no rate if its traces are too few, or too unlike the "
        "labelled ones."
    )
    return [
        PointFigure(
            Message("Estimated pass rate"),
            axis,
            Message("Pass rate"),
            points,
            joined=True,
            minor=True,
        ),
        Table(title, columns, rows, caption, Message("The result's periods has them all.")),
    ]
