"""What a watch shows."""

from collections.abc import Iterator

from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import Block, Document, Headline, Link, Note, Opinion, Table
from mlflow_judgekit.report.figures import estimate, rounded
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.result import view
from mlflow_judgekit.study import blocks as shared
from mlflow_judgekit.study import cards
from mlflow_judgekit.study.watches import reported_change
from mlflow_judgekit.workflows.watch.result import (
    JudgeCheck,
    Reference,
    ToppedUp,
    TrafficCheck,
    Watch,
)

# With less than this, a reference misses many changes.
_ENOUGH_CASES, _ENOUGH_RUNS = 30, 3
_JUDGE_ANSWERS = {
    "unchanged": Message("no sign of it"),
    "harmless": Message("slightly"),
    "improved": Message("yes, improved"),
    "drifted": Message("yes, drifted"),
}
_TRAFFIC_ANSWERS = {
    "unchanged": Message("no sign of it"),
    "drifted": Message("yes, drifted"),
    "not_checked": Message("not checked"),
}


def summary_of(
    judge: JudgeInfo, reference: Reference, own: JudgeCheck, traffic: TrafficCheck
) -> Message:
    values = {"judge": judge.label, "date": reference.date[:10]}
    lead = {
        "unchanged": Message(
            "{judge} answers as it did on {date}, apart from the usual variation between runs.",
            **values,
        ),
        "harmless": Message(
            "{judge} has changed since {date}, but too little to matter.", **values
        ),
        "improved": Message(
            "{judge} has changed since {date}, and now agrees better with people.", **values
        ),
        "drifted": Message(
            "{judge} has drifted: it judges the same traces differently than on {date}.", **values
        ),
    }[own.status]
    if traffic.status == "drifted":
        fall = Message(
            "The traffic has drifted: on recent traces, the judge agrees less with people."
        )
        return joined(lead, fall) if own.status == "drifted" else joined(fall, lead)
    return lead if own.status == "drifted" else joined(Message("No drift found."), lead)


@view.register
def _document(result: Watch) -> Document:
    traffic = result.traffic_check
    blocks: list[Block] = [_headline(result), _checks(result), *_notes(result), *_changed(result)]
    if traffic.status == "drifted":
        whole = Message("The run's disagreements.csv has them all.")
        title = Message("Recent traces that the judge gets wrong")
        blocks += cards.disagreement_cards(title, traffic.disagreements, whole)
    blocks += [
        *missing_blocks(result.missing_verdicts),
        *skipped_blocks(result.left_out),
        shared.run_link(
            result.run_id,
            result.url,
            plural("It took {n:,} call.", "It took {n:,} calls.", n=result.calls),
        ),
    ]
    return Document(Message("Watch on {judge}", judge=result.judge.label), blocks)


def _headline(result: Watch) -> Headline:
    status, steps = result.judge_check.status, result.steps
    evaluate = steps.on_judge("evaluate") or ""
    if status == "drifted":
        step = Message(
            "Read the traces below. Go back to the earlier model if you can. To accept the judge "
            "as it is now, evaluate it:"
        )
        return Headline(result.summary, "bad", step, evaluate)
    if result.traffic_check.status == "drifted":
        step = joined(steps.improve(), Message("To accept the judge as it is, evaluate it:"))
        return Headline(result.summary, "bad", step, evaluate)
    if status == "improved":
        step = Message("To watch it from this new level, evaluate it:")
        return Headline(result.summary, "good", step, evaluate)
    if result.traffic_check.status == "not_checked" and steps.can_draw and not result.queue:
        step = Message("To check the traffic too, have people label a random sample of it:")
        return Headline(result.summary, "good", step, steps.review(since=result.recent_since))
    return Headline(result.summary, "good")


def _checks(result: Watch) -> Table:
    own, traffic = result.judge_check, result.traffic_check
    measure = shared.measure_name(result.measure)
    columns = (
        *(Message("Question"), Message("Answer"), Message("Traces")),
        Message("{measure} then", measure=measure),
        Message("{measure} now", measure=measure),
    )
    on_recent = estimate(traffic.kappa_after, traffic.kappa_low, traffic.kappa_high)
    rows = [
        (
            *(Message("Has the judge changed?"), _JUDGE_ANSWERS[own.status], own.n),
            *(rounded(own.kappa_before), rounded(own.kappa_after)),
        ),
        (
            *(Message("Has the traffic changed?"), _TRAFFIC_ANSWERS[traffic.status], traffic.n),
            rounded(traffic.kappa_before),
            rounded(None) if traffic.status == "not_checked" else on_recent,
        ),
    ]
    caveats = joined(traffic.reason, *_caveats(result))
    kappas = (
        Message(
            "{question} {measure}: {old} → {new}.",
            question=question,
            measure=measure,
            old=old,
            new=new,
        )
        for question, _, _, old, new in rows[: 1 if traffic.status == "not_checked" else 2]
    )
    return Table(Message("Checks"), columns, rows, caveats, gist=joined(*kappas, caveats))


def _caveats(result: Watch) -> Iterator[Message]:
    own, traffic = result.judge_check, result.traffic_check
    if not own.is_typical:
        yield Message(
            "The check of the judge includes traces that were picked or learned from, so it shows "
            "only the change, and not how good the judge is."
        )
    if own.relabelled:
        yield plural(
            "{n:,} label has been edited since, and both of the judge's kappas use it.",
            "{n:,} labels have been edited since, and both of the judge's kappas use them.",
            n=own.relabelled,
        )
    if traffic.by_todays_judge:
        yield Message("The check of the traffic uses today's judge on old and recent traces.")
    if traffic.status == "drifted" and traffic.basis == "hand_edited":
        yield Message(
            "The prompt was edited with the earlier traces in view, so their figure may flatter it."
        )


def _notes(result: Watch) -> Iterator[Note]:
    reference = result.reference
    if change := reported_change(reference.reported, result.reported):
        is_alone = result.judge_check.status == "unchanged"
        yield Note(joined(change, Message("That alone is not drift.") if is_alone else None))
    if result.queue:
        yield _queue_note(result.queue)
    has_changed = result.drifted or result.judge_check.status == "improved"
    judge = result.steps.judge.argument or result.judge.name
    move = result.steps.spelled("watch", judge, reference=reference.newer_run_id)
    if reference.is_newer_part:
        text = Message(
            "The latest evaluation covered only a part of the labels, so this watch still compares "
            "with the one of {date}. If that part is all that matters now, run {watch}.",
            date=reference.date[:10],
            watch=move,
        )
        yield Note(text)
    elif reference.newer_run_id and not has_changed:
        text = Message(
            "A later evaluation does not move the reference, since slow drift could then hide. To "
            "move it, run {watch}.",
            watch=move,
        )
        yield Note(text)
    elif reference.repeats < _ENOUGH_RUNS or result.judge_check.n < _ENOUGH_CASES:
        text = Message(
            "With fewer than {cases} traces or {runs} runs in the reference, a change is easily "
            "missed. Evaluate the judge on more, and give that run's id to {reference}.",
            reference=option("reference"),
            cases=_ENOUGH_CASES,
            runs=_ENOUGH_RUNS,
        )
        if not result.drifted:
            yield Note(text)


def _queue_note(queue: ToppedUp) -> Note:
    if not queue.waiting:
        return Note(Message("No trace since the reference evaluation is left to put in the queue."))
    text = plural(
        "{n:,} random trace waits for a label ({added:,} added now).",
        "{n:,} random traces wait for a label ({added:,} added now).",
        n=queue.waiting,
        added=queue.added,
    )
    return Note(text, Link(Message("Review queue {name}", name=queue.queue), queue.url))


def _changed(result: Watch) -> list[Block]:
    changed = [
        cards.case_card(
            case,
            Opinion(cards.PEOPLE, shown_word(str(case.human))),
            Opinion(Message("Judge then"), sections.votes(case.votes_before)),
            Opinion(Message("Judge now"), sections.votes(case.votes_after), case.reason_after),
        )
        for case in result.changed
    ]
    whole = Message("The run's changed.csv has them all.")
    return cards.card_list(Message("Traces that changed"), changed, whole=whole)
