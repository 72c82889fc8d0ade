"""The notes and tables that stand under a judge's agreement."""

from collections.abc import Sequence

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.report.document import Cell, Note, Table
from mlflow_judgekit.report.figures import estimate
from mlflow_judgekit.report.steps import where_all_are
from mlflow_judgekit.report.text import DASH, number, percent
from mlflow_judgekit.stats import Agreement, Slice

# With more classes than this, the confusion table lists pairs instead of drawing a square.
_MAX_SQUARE = 11
_UNDECIDED = {True: Message("Runs tie"), False: Message("No verdict")}


def raw_agreement_note(agreement: Agreement) -> Note:
    share = plural(
        "It agreed with people {agreement} of the time on {n:,} trace; always saying {label!r} "
        "would agree {always} of the time.",
        "It agreed with people {agreement} of the time on {n:,} traces; always saying {label!r} "
        "would agree {always} of the time.",
        n=agreement.n,
        agreement=percent(agreement.agreement),
        label=shown_word(agreement.commonest_label),
        always=percent(agreement.commonest_share),
    )
    grouped = plural(
        "Copies, and turns of one session, count once, so the intervals rest on {n:,} group.",
        "Copies, and turns of one session, count once, so the intervals rest on {n:,} groups.",
        n=agreement.groups,
    )
    missing = Message(
        "Calls with no verdict, which are left out: {share}.", share=percent(agreement.error_rate)
    )
    unlabelled = plural(
        "Left out for having no label: {n:,} row.",
        "Left out for having no label: {n:,} rows.",
        n=agreement.unlabelled,
    )
    return Note(
        joined(
            share,
            grouped if agreement.groups < agreement.n else None,
            missing if agreement.error_rate else None,
            unlabelled if agreement.unlabelled else None,
        ),
        minor=not agreement.unlabelled,
    )


def stability_note(agreement: Agreement) -> Note:
    runs = agreement.repeats
    if runs == 1:
        return Note(Message("One run cannot show how much the judge varies between runs."))
    if agreement.flip_rate is None:
        return Note(agreement.undefined["flip_rate"])
    if not agreement.kappa_runs:
        share = percent(agreement.flip_rate)
        return Note(
            Message("Its verdict changed on {share} of the traces that have several.", share=share)
        )
    if not agreement.flip_rate:
        return Note(Message("Over {runs:,} runs its verdict never changed.", runs=runs))
    flips = Message(
        "Over {runs:,} runs its verdict changed on {share} of the traces.",
        runs=runs,
        share=percent(agreement.flip_rate),
    )
    spread = Message(
        "Kappa's standard deviation was {deviation} (variance {variance}).",
        deviation=number(agreement.kappa_std),
        variance=number(agreement.kappa_variance),
    )
    return Note(joined(flips, None if agreement.kappa_std is None else spread))


def confusion_table(agreement: Agreement) -> Table:
    title = Message("What people said, and what the judge said")
    by_majority = Message("Traces, each by the majority of {runs:,} runs.", runs=agreement.repeats)
    caption = joined(by_majority if agreement.repeats > 1 else None, _own_words(agreement))
    outcomes = agreement.outcomes
    used = {value for each in outcomes for value in (each.human, each.judge)}
    classes = [c for c in agreement.scale.classes if c in used or agreement.scale.is_two_sided]
    if len(classes) > _MAX_SQUARE:
        listed = [
            (each.human, _UNDECIDED[each.tie] if each.judge is None else each.judge, each.count)
            for each in sorted(outcomes, key=lambda each: -each.count)
        ]
        headings = Message("People"), Message("Judge"), Message("Traces")
        return Table(title, headings, listed, caption, minor=True)
    columns: dict[tuple[Value | None, bool], str] = {
        (verdict, False): Message("Judge: {verdict}", verdict=shown_word(verdict))
        for verdict in classes
    }
    columns |= {(None, each.tie): _UNDECIDED[each.tie] for each in outcomes if each.judge is None}
    counts = {(each.human, each.judge, each.tie): each.count for each in outcomes}
    rows: list[list[Cell]] = [
        [
            Message("People: {label}", label=shown_word(human)),
            *(counts.get((human, *column), 0) for column in columns),
        ]
        for human in classes
    ]
    return Table(title, ["", *columns.values()], rows, caption, minor=True)


def _own_words(agreement: Agreement) -> Message | None:
    if not (answers := agreement.scale.answers):
        return None
    return Message("Here {good!r} is a pass, and {bad!r} a fail.", bad=answers[0], good=answers[1])


def has_weak_slice(slices: Sequence[Slice], whole: Agreement) -> bool:
    """Say whether the judge is clearly weaker on some slice than on all the traces."""
    for part in slices:
        pairs = [(part.agreement_high, whole.agreement)]
        pairs += [(part.decisive.high, whole.decisive.value)] if _has_kappa(part) else []
        if any(high is not None and usual is not None and high < usual for high, usual in pairs):
            return True
    return False


def slices_table(slices: Sequence[Slice]) -> Table:
    rows = [
        (
            f"{part.tag}: {part.value}{' *' if part.small else ''}",
            part.n,
            percent(part.agreement),
            estimate(*part.decisive) if _has_kappa(part) else DASH,
        )
        for part in sorted(slices, key=lambda part: (part.agreement or 0, part.tag))
    ]
    small = Message("* Too few traces to conclude much.")
    no_kappa = Message("{dash} Kappa needs verdicts, and labels of two kinds.", dash=DASH)
    caption = joined(
        small if any(part.small for part in slices) else None,
        None if all(map(_has_kappa, slices)) else no_kappa,
    )
    kappa = (
        Message("Weighted kappa (95% interval)")
        if slices[0].measure == "kappa_weighted"
        else Message("Kappa (95% interval)")
    )
    return Table(
        Message("By tag, weakest first"),
        (Message("Slice"), Message("Traces"), Message("Agreement"), kappa),
        rows,
        caption,
        where_all_are(),
    )


def _has_kappa(part: Slice) -> bool:
    # With one label throughout, kappa is 0 or undefined whatever the judge does.
    return part.decisive.value is not None and part.commonest_share < 1
