"""What choosing a cascade shows."""

from dataclasses import replace

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import Expression, Step, call, option
from mlflow_judgekit.report.document import Block, Document, Headline, IntervalFigure, Note, Table
from mlflow_judgekit.report.figures import span
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.opening import mistakes, out_of_judged
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.sections import MEASURE_AXES, decisive_interval
from mlflow_judgekit.report.text import percent
from mlflow_judgekit.study.blocks import basis_note, run_link
from mlflow_judgekit.study.job import distinct_labels
from mlflow_judgekit.study.trust import MAX_MISSING, MEND_MISSING, is_poor
from mlflow_judgekit.workflows.cascade.result import CascadeFigures

_NOT_CALLED = Message("Neither judge was called, since no answer could change that.")
_AGAIN = Message("Then run it again.")
_ANSWERS = {
    "good": Message("Can the cheap judge take over part of the work? Yes."),
    "bad": Message("Can the cheap judge take over part of the work? Not as it is."),
    "unsure": Message("Can the cheap judge take over part of the work? Not on this evidence."),
}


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
    headline = _finding(result)
    return replace(headline, answer=_ANSWERS[headline.tone])


def _finding(result: CascadeFigures) -> Headline:
    if result.threshold is None:
        return _all_passed_on(result)
    answered = round(result.saving * result.n)
    text = Message(
        "The cheap judge answers {answered:,} of the {n:,} replies ({saving}), and passes "
        "{rest:,} on to the strong one.",
        answered=answered,
        n=result.n,
        saving=percent(result.saving),
        rest=result.n - answered,
    )
    text = joined(text, *_mistakes(result))
    if is_poor(result.sides["cascade"]):
        poor = Message("The cascade does not agree with people well enough to rely on.")
        return _improve_first(result, joined(text, poor))
    if result.cost_saving is not None and result.cost_saving <= 0:
        dear = Message("But it saves no money.")
        return Headline(joined(text, dear), "bad", Message("Try a cheaper judge."))
    if (most_lost := -(result.delta_low or 0.0)) > result.max_loss:
        doubt = Message(
            "These labels cannot rule out a loss of {most_lost:.3f} of kappa, against the "
            "{max_loss:g} allowed.",
            most_lost=most_lost,
            max_loss=result.max_loss,
        )
        return Headline(joined(text, doubt), "unsure", joined(result.steps.label_more(), _AGAIN))
    unsaved = {side: Expression(side) for side in result.unsaved}
    use = Message("A cascade runs in Python. Load it as a scorer:")
    return Headline(text, "good", use, Step(call("load_cascade", result.run_id, **unsaved).code))


def _all_passed_on(result: CascadeFigures) -> Headline:
    text = joined(Message("Everything is passed on to the strong judge."), result.reason)
    if result.was_asked and any(side.error_rate > MAX_MISSING for side in result.sides.values()):
        return Headline(text, "unsure", MEND_MISSING)
    if result.labels_needed:
        needed = plural(
            "It takes at least {n:,} more label.",
            "It takes at least {n:,} more labels.",
            n=result.labels_needed,
        )
        looser = None
        if result.looser_max_loss:
            looser = Message(
                "Or accept a larger loss, with {max_loss}.",
                max_loss=option("max_loss", result.looser_max_loss),
            )
        return Headline(text, "unsure", joined(needed, result.steps.label_more(), _AGAIN, looser))
    if not result.was_asked:
        return Headline(text, "unsure", Message("Label some replies of another class."))
    if is_poor(result.sides["strong"]):
        poor = Message("Even the strong judge does not agree with people well enough to rely on.")
        return _improve_first(result, joined(text, poor))
    return Headline(text, "unsure", Message("Keep the strong judge, or try another cheap one."))


def _improve_first(result: CascadeFigures, text: Message) -> Headline:
    advice = Message("Improve the strong judge first. An evaluation shows its mistakes.")
    return Headline(text, "bad", advice, result.steps.on_judge("evaluate") or "")


def _mistakes(result: CascadeFigures) -> list[Message]:
    both, alone = (mistakes(result.sides[side]) for side in ("cascade", "strong"))
    return [
        Message(
            "{mistake}: {both}, against {alone} for the strong judge alone.",
            mistake=name,
            both=out_of_judged(both[name]),
            alone=out_of_judged(alone[name]),
        )
        for name in both
    ]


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
        "Each of the {n:,} replies was tested with a threshold that was chosen on the others. "
        "Against the strong judge alone, the cascade fixed {fixed:,} and broke {broken:,}, which "
        "changed kappa by {delta:+.3f} (90% interval {interval}).",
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
