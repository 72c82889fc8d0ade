"""What choosing a cascade shows."""

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import Step, call, option
from mlflow_judgekit.report.document import Block, Document, Headline, IntervalFigure, Note, Table
from mlflow_judgekit.report.figures import span
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.sections import MEASURE_AXES, decisive_interval
from mlflow_judgekit.report.text import number, percent
from mlflow_judgekit.study.blocks import basis_note, measure_name, run_link
from mlflow_judgekit.study.job import distinct_labels
from mlflow_judgekit.study.trust import is_poor
from mlflow_judgekit.workflows.cascade.result import CascadeFigures

_NOT_CALLED = Message("Neither judge was called, since no answer could change that.")


@view.register
def _document(result: CascadeFigures) -> Document:
    title = Message("Cascade for {name}", name=result.name)
    ending = [*skipped_blocks(result.left_out), run_link(result.run_id, result.url)]
    if not result.was_asked:
        return Document(title, [_headline(result), Note(_NOT_CALLED), *ending])
    cheap, strong = distinct_labels([result.cheap, result.strong])
    judges = {
        Message("Strong: {judge}", judge=strong): result.sides["strong"],
        Message("Cheap: {judge}", judge=cheap): result.sides["cheap"],
    }
    sides = {**judges, Message("Cascade"): result.sides["cascade"]}
    rows = [decisive_interval(label, side) for label, side in sides.items()]
    blocks: list[Block] = [
        _headline(result),
        IntervalFigure(Message("Agreement with people"), MEASURE_AXES[result.measure], rows),
        *basis_note(result.basis),
        *([] if result.threshold is None else _savings(result, result.threshold)),
        *(_missing(label, side.error_rate) for label, side in judges.items() if side.error_rate),
        *missing_blocks(result.missing_verdicts),
    ]
    return Document(title, [*blocks, *ending])


def _headline(result: CascadeFigures) -> Headline:
    if result.threshold is None:
        next_step = Message("Label more traces, or try another cheap judge.")
        if result.labels_needed:
            next_step = plural(
                "Label at least {n:,} more trace, or accept a larger {max_loss}.",
                "Label at least {n:,} more traces, or accept a larger {max_loss}.",
                n=result.labels_needed,
                max_loss=option("max_loss"),
            )
        text = joined(Message("Everything is passed on to the strong judge."), result.reason)
        return Headline(text, "unsure", next_step)
    text = Message(
        "The cheap judge answers {saving} of the traces, and passes {passed_on} on. {measure} is "
        "{kappa}, against {strong_kappa} for the strong judge alone.",
        saving=percent(result.saving),
        passed_on=percent(result.passed_on),
        measure=measure_name(result.measure),
        kappa=number(result.kappa),
        strong_kappa=number(result.strong_kappa),
    )
    if is_poor(result.sides["cascade"]):
        poor = Message("That is not good enough to rely on.")
        return Headline(joined(text, poor), "bad", Message("Improve the strong judge first."))
    if result.cost_saving is not None and result.cost_saving <= 0:
        dear = Message("But it saves no money.")
        return Headline(joined(text, dear), "bad", Message("Try a cheaper judge."))
    if (most_lost := -(result.delta_low or 0.0)) > result.max_loss:
        doubt = Message(
            "These labels cannot rule out a loss of {most_lost:.3f}, against the {max_loss:g} "
            "allowed.",
            most_lost=most_lost,
            max_loss=result.max_loss,
        )
        confirm = Message("Before you rely on it, compare it with the strong judge on new labels.")
        return Headline(joined(text, doubt), "unsure", confirm)
    use = Message(
        "Use it in Python as {cascade}, and evaluate it again as new labels come in.",
        cascade=Step(call("load_cascade", result.run_id).code),
    )
    return Headline(text, "good", use)


def _savings(result: CascadeFigures, threshold: float) -> list[Block]:
    when_sure = Message(
        "The cheap judge is sure when it gives its verdict a probability of {threshold:.3f} or "
        "more.",
        threshold=threshold,
    )
    if result.votes > 1:
        when_sure = Message(
            "The cheap judge is sure when at least {alike} of its {votes} answers agree.",
            alike=round(threshold * result.votes),
            votes=result.votes,
        )
    change = Message(
        "Each of the {n:,} traces was judged under a threshold that was chosen without it. The "
        "cascade fixed {fixed:,} and broke {broken:,}, which changed kappa by {delta:+.3f} (90% "
        "interval {interval}).",
        n=result.n,
        fixed=result.fixed,
        broken=result.broken,
        delta=result.kappa_delta or 0,
        interval=span(result.delta_low, result.delta_high),
    )
    rows = [
        (Message("Strong calls"), _saved(result.saving)),
        (Message("Cost"), _saved(result.cost_saving)),
        (Message("Time"), _saved(result.time_saving)),
    ]
    caption = Message("Cost and time include the cheap judge's.")
    table = Table(Message("Saving"), ("", Message("Saved")), rows, caption)
    return [table, Note(joined(when_sure, change))]


def _saved(share: float | None) -> str:
    if share is None:
        return Message("unknown")
    return percent(share) if share >= 0 else Message("none: {extra:.0%} more", extra=-share)


def _missing(judge: str, share: float) -> Note:
    text = Message(
        "{judge} gave no verdict on {share} of the traces.", judge=judge, share=percent(share)
    )
    return Note(text)
