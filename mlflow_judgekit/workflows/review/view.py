"""What a review shows."""

from mlflow_judgekit.core.case import RANDOM
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import option
from mlflow_judgekit.report.document import (
    Block,
    Card,
    Document,
    Headline,
    Link,
    Note,
    Opinion,
)
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.result import view
from mlflow_judgekit.study import cards
from mlflow_judgekit.study.pairs import PairSteps
from mlflow_judgekit.tracking.links import session_url, trace_url
from mlflow_judgekit.workflows.review.picks import CONFLICTS, LOOK_AGAIN
from mlflow_judgekit.workflows.review.result import Review, ReviewItem

_WHY_NOTHING = {
    RANDOM: Message("Every trace with outputs is labelled or queued already."),
    "flips": Message("The judge gave the same verdict in every run."),
    "disagree": Message("The judges agree on all that are not queued already."),
    CONFLICTS: Message("No dispute lacks a ruling, other than those that are queued already."),
    LOOK_AGAIN: Message("Every label has had a second look or a ruling, or is queued already."),
}
_WHAT_IS_ASKED = {
    CONFLICTS: Message("Each answer is a ruling, which outranks the votes. They are kept."),
    LOOK_AGAIN: Message(
        "Reviewers should not look up where the judge agreed. Each answer outranks the first "
        "label, which is kept."
    ),
}


@view.register
def _document(review: Review) -> Document:
    if review.sessions:
        return _sessions_document(review)
    blocks: list[Block] = [_headline(review)]
    if review.url:
        link = Link(Message("Review queue"), review.url)
        blocks.append(Note(Message("Send reviewers this link."), link))
    blocks += _what_the_labels_count_for(review)
    blocks += _listed(review)
    title = Message("Review: {name}", name=review.name)
    return Document(
        title, [*blocks, *missing_blocks(review.missing_verdicts), *skipped_blocks(review.skipped)]
    )


def _sessions_document(review: Review) -> Document:
    found = plural(
        "There is {n:,} conversation to label, out of {total:,}.",
        "There are {n:,} conversations to label, out of {total:,}.",
        n=review.n,
        total=review.considered,
    )
    step = Message(
        "MLflow's review queues hold only single traces. Open each link, and add feedback named "
        "{name!r} to the session.",
        name=review.asks_for,
    )
    links = [
        Note("", Link(session, session_url(review.experiment_id, session)), minor=place > 0)
        for place, session in enumerate(str(item.session) for item in review.items)
    ]
    blocks: list[Block] = [Headline(found, next_step=step if links else ""), *links]
    blocks += [*_what_the_labels_count_for(review), *_listed(review)]
    title = Message("Review: {name}", name=review.name)
    return Document(title, [*blocks, *skipped_blocks(review.skipped)])


def _headline(review: Review) -> Headline:
    if not review.items:
        return _nothing_queued(review)
    queued = plural(
        "Put {n:,} trace in the queue {queue!r}.",
        "Put {n:,} traces in the queue {queue!r}.",
        n=review.n,
        queue=review.queue,
    )
    if review.pair:
        return _drawn(review, queued, review.pair)
    if review.pick == RANDOM:
        how = Message("The draw was at random, among {total:,}.", total=review.considered)
    elif review.judge:
        how = Message(
            "The pick goes by the evaluation of {judge}, among {total:,}.",
            judge=review.judge.label,
            total=review.considered,
        )
    else:
        how = Message(
            "The pick was by {pick}, among {total:,}.", pick=review.pick, total=review.considered
        )
    step = Message("Once they are answered, evaluate your judge on them.")
    if review.evaluate:
        step = Message("Once they are answered, run {evaluate}.", evaluate=review.evaluate)
    return Headline(joined(queued, how), "good", step)


def _drawn(review: Review, queued: Message, pair: PairSteps) -> Headline:
    how = Message(
        "The draw was at random, among the {differing:,} of {total:,} unlabelled traces on which "
        "the two judges differ.",
        differing=review.differing,
        total=review.considered,
    )
    step = Message("Once they are all answered, compare the two judges.")
    return Headline(joined(queued, how), "good", step, pair.compare() or "")


def _nothing_queued(review: Review) -> Headline:
    if review.waiting:
        waits = plural(
            "Nothing to queue. {n:,} trace still waits in the queue {queue!r}.",
            "Nothing to queue. {n:,} traces still wait in the queue {queue!r}.",
            n=review.waiting,
            queue=review.queue,
        )
        # A search with judges may find more, so its hint stays.
        is_by_judges = review.calls > 0
        if not is_by_judges:
            return Headline(waits)
        return Headline(joined(waits, _WHY_NOTHING[review.pick]), next_step=_search_more(review))
    more_traces = Message("Log more of your app's traces, or import cases with a blank label.")
    if not review.considered:
        if review.pick in _WHAT_IS_ASKED:
            why = Message("No trace here has a usable label named {name!r}.", name=review.name)
            return Headline(joined(Message("Nothing to queue."), why))
        text = joined(Message("Nothing to queue."), _WHY_NOTHING[RANDOM])
        return Headline(text, next_step=more_traces)
    nothing = plural(
        "Nothing to queue among {n:,} trace.",
        "Nothing to queue among {n:,} traces.",
        n=review.considered,
    )
    step = more_traces if review.pick == RANDOM else _search_more(review)
    return Headline(joined(nothing, _WHY_NOTHING[review.pick]), next_step=step)


def _search_more(review: Review) -> str:
    hint = Message("More traces, or a larger {pool}, may turn some up.", pool=option("pool"))
    return hint if review.pick in ("flips", "disagree") else ""


def _what_the_labels_count_for(review: Review) -> list[Block]:
    notes = []
    if review.pair and review.items:
        notes.append(
            Message(
                "Their labels decide between these two judges, and a skipped trace counts against "
                "the one that leads. They are not typical, so an evaluation reports them apart."
            )
        )
    elif review.pick in _WHAT_IS_ASKED and review.items:
        notes.append(_WHAT_IS_ASKED[review.pick])
    elif any(item.picked != RANDOM for item in review.items):
        notes.append(
            Message("These were picked for being hard, so an evaluation reports them apart.")
        )
    if review.promoted:
        notes.append(
            plural(
                "The draw also fell on {n:,} trace that was labelled as a hard case. That label "
                "now counts as a random one.",
                "The draw also fell on {n:,} traces that were labelled as hard cases. Those labels "
                "now count as random ones.",
                n=review.promoted,
            )
        )
    return [Note(text) for text in notes]


def _listed(review: Review) -> list[Block]:
    if not review.items or review.pick in (RANDOM, LOOK_AGAIN):
        return []
    title = Message("Disputes") if review.pick == CONFLICTS else Message("Queued")
    return cards.card_list(title, [_card(review, item) for item in review.items])


def _card(review: Review, item: ReviewItem) -> Card:
    link = Link(item.trace_id, trace_url(review.experiment_id, item.trace_id))
    if item.session:
        link = Link(item.session, session_url(review.experiment_id, item.session))
    opinions = [Opinion(Message("Why"), "", item.why or "")]
    if review.pick == CONFLICTS:
        opinions = cards.label_opinions(item.votes)
    return Card(link, cards.exchange(item.question, item.reply), opinions)
