"""The report of `labels check`."""

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.labels.labelset import correction_blocks
from mlflow_judgekit.report.document import Block, Card, Document, Headline, Link, Note, Table
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.text import percent
from mlflow_judgekit.study import cards
from mlflow_judgekit.study.reviewers import apart_notes, dispute_cards, how_to_rule, settle_first
from mlflow_judgekit.tracking.links import trace_url
from mlflow_judgekit.workflows.check_labels.result import Flagged, LabelCheck


@view.register
def document(check: LabelCheck) -> Document:
    consensus = check.consensus
    rule = how_to_rule(check.steps)
    disputes, findings = dispute_cards(consensus, rule), _findings(check)
    headline = _headline(check, len(disputes) + len(findings) + bool(consensus.apart))
    shares = [
        (shown_word(value), n, percent(n / max(check.n, 1))) for value, n in check.balance.items()
    ]
    reviewers = list(check.reviewers.items())
    blocks: list[Block] = [
        settle_first(headline, consensus, rule),
        *_agreement_note(check),
        *apart_notes(consensus),
        *(disputes if consensus.needs_settling else []),
        *([] if consensus.needs_settling else [Note(check.enough_reason)]),
        Table(
            Message("Class balance"), (Message("Label"), Message("Cases"), Message("Share")), shares
        ),
        Table(Message("Reviewers"), (Message("Reviewer"), Message("Labels")), reviewers),
        *_not_counted(check),
        *([] if consensus.needs_settling else disputes),
        *findings,
        *skipped_blocks(check.skipped),
    ]
    return Document(Message("Label check: {name}", name=check.name), blocks)


def _headline(check: LabelCheck, kinds: int) -> Headline:
    problems = Message("No problems found.")
    if kinds:
        problems = plural(
            "{n} kind of problem to look at.", "{n} kinds of problem to look at.", n=kinds
        )
    if check.enough:
        size = plural(
            "{n:,} labelled case: enough to measure a judge.",
            "{n:,} labelled cases: enough to measure a judge.",
            n=check.n,
        )
        return Headline(joined(size, problems), "unsure" if kinds else "good")
    size = plural(
        "{n:,} labelled case: too few to measure a judge closely.",
        "{n:,} labelled cases: too few to measure a judge closely.",
        n=check.n,
    )
    step = check.steps.label_more()
    return Headline(joined(size, problems), "unsure", step)


def _agreement_note(check: LabelCheck) -> list[Block]:
    if not (ceiling := check.ceiling):
        return []
    kappa = None
    if ceiling.kappa is not None:
        kappa = Message("Kappa between them is {kappa:.2f}.", kappa=ceiling.kappa)
    return [Note(joined(ceiling.summary, kappa))]


def _not_counted(check: LabelCheck) -> list[Block]:
    notes: list[Block] = []
    if n := check.unlabelled:
        text = plural("{n:,} case is not labelled yet.", "{n:,} cases are not labelled yet.", n=n)
        notes.append(Note(text))
    if n := check.hand_picked:
        text = plural(
            "{n:,} case is reported apart, because a review or a scoring split some traces into "
            "hard and easy ones, and only part of those is labelled. Label the rest to make it "
            "count.",
            "{n:,} cases are reported apart, because a review or a scoring split some traces into "
            "hard and easy ones, and only part of those is labelled. Label the rest to make them "
            "count.",
            n=n,
        )
        notes.append(Note(text))
    return [*notes, *correction_blocks(check.corrections)]


def _findings(check: LabelCheck) -> list[Block]:
    kinds = [
        (
            check.off_scale,
            Message("Labels that fit no scale ({n:,})", n=len(check.off_scale)),
            Message("Correct them, or list every class with {classes}.", classes=option("classes")),
        ),
        (
            check.labelled_both_ways,
            Message("The same case labelled both ways ({n:,})", n=len(check.labelled_both_ways)),
            Message("They have the same question, reply and reference. Correct the wrong label."),
        ),
        (
            check.fails_without_reason,
            Message("Fails without a reason ({n:,})", n=len(check.fails_without_reason)),
            Message("Add one: an alignment learns from the reasons."),
        ),
        (
            check.copies,
            Message("Copies of an earlier case ({n:,})", n=len(check.copies)),
            Message("A copy adds no evidence. Keep one of each."),
        ),
        (
            check.reused_ids,
            Message("One id with several texts ({n:,})", n=len(check.reused_ids)),
            Message("If one replaced the other, delete the old trace."),
        ),
    ]
    return [
        block
        for cases, title, remedy in kinds
        for block in cards.card_list(title, [_card(c, check.experiment_id) for c in cases], remedy)
    ]


def _card(case: Flagged, experiment_id: str | None) -> Card:
    url = trace_url(experiment_id, case.trace_id) if experiment_id and case.trace_id else None
    passages = cards.exchange(case.question, case.reply)
    return Card(Link(case.id, url), passages, cards.label_opinions(case.labels))
