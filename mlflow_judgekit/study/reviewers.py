"""What reviewers' disagreements show: an unsettled policy, or one reviewer who stands apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlflow_judgekit.core.case import RANDOM, Case, Label, groups_of
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.scale import Scale, Value
from mlflow_judgekit.report.document import Block, Headline, Note
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.report.steps import NextSteps, where_all_are
from mlflow_judgekit.stats.reviewers import agree_poorly, standing_apart
from mlflow_judgekit.study import cards
from mlflow_judgekit.study.listing import ListedCase, listed

# The advice to settle the policy ends when no more than this share of the disputes is still open,
# so that a few which nobody can decide do not hold everything up.
_MOST_LEFT_OPEN = 0.1


@dataclass(frozen=True, kw_only=True)
class Dispute(ListedCase):
    """A case on which reviewers differ, and nobody has ruled."""

    labels: tuple[Label, ...]
    # The label that counts meanwhile, or None for a tie.
    human: Value | None


@dataclass(frozen=True)
class ReviewerApart(Record):
    reviewer: str
    # How often their label differs from another reviewer's, and how often two others' labels do.
    differs: float
    others_differ: float


@dataclass(frozen=True)
class Consensus(Record):
    """How far reviewers are of one mind, on the `n` randomly drawn cases that several labelled."""

    n: int = 0
    # On how many of those they differ, whether or not someone has ruled since.
    differ: int = 0
    agree_poorly: bool = False
    # They agree poorly, and their disputes are not ruled on yet. This comes before other advice.
    needs_settling: bool = False
    apart: Sequence[ReviewerApart] = ()
    # Ties first. These include the cases that were not drawn at random.
    disputes: Sequence[Dispute] = ()


def consensus_of(cases: Iterable[Case], scale: Scale, traces_in: str | None) -> Consensus:
    """Weigh the votes on these cases. The ties must be among them, or agreement is flattered."""
    several = [
        case for case in cases if len(case.labels) > 1 and len(_votes_by_name(case, scale)) > 1
    ]
    open_cases = [case for case in several if case.is_disputed(scale)]
    disputes = Rows(
        Dispute(**listed(case, traces_in), labels=case.labels, human=case.vote(scale))
        for case in sorted(open_cases, key=lambda case: case.vote(scale) is not None)
    )
    shared = [case for case in several if case.picked == RANDOM]
    rows = [_votes_by_name(case, scale) for case in shared]
    if not (differ := sum(len(set(row.values())) > 1 for row in rows)):
        return Consensus(n=len(shared), disputes=disputes)
    names = list(dict.fromkeys(name for row in rows for name in row))
    votes = np.array([[row.get(name, -1) for name in names] for row in rows])
    # Rows that hold only labels are not copies of each other, though their texts are the same.
    named = [
        c.id if c.outputs is None else g for c, g in zip(shared, groups_of(shared), strict=True)
    ]
    groups = np.unique(named, return_inverse=True)[1]
    is_poor = agree_poorly(votes, groups, scale)
    still_open = sum(case.picked == RANDOM for case in open_cases)
    return Consensus(
        n=len(shared),
        differ=differ,
        agree_poorly=is_poor,
        needs_settling=is_poor and still_open > _MOST_LEFT_OPEN * differ,
        apart=[
            ReviewerApart(name, one.differs, one.others_differ)
            for one in standing_apart(votes, groups, scale)
            if isinstance(name := names[one.column], str)
        ],
        disputes=disputes,
    )


def shared_votes(cases: Iterable[Case], scale: Scale) -> list[dict[str, Value | None]]:
    """Return each reviewer's vote on the randomly drawn cases that several of them labelled."""
    return [
        {label.reviewer: scale.read(label.value) for label in case.votes}
        for case in cases
        if len(case.votes) > 1 and case.picked == RANDOM
    ]


def _votes_by_name(case: Case, scale: Scale) -> dict[str | int, int]:
    """Return each vote's place on the scale. A vote with no name goes by its position."""
    return {
        label.reviewer or position: scale.classes.index(value)
        for position, label in enumerate(case.votes)
        if (value := scale.read(label.value)) is not None
    }


def unsettled_policy(consensus: Consensus) -> Message:
    return Message(
        "The policy needs settling first: reviewers agree poorly with each other, and differ on "
        "{differ:,} of the {n:,} cases that several of them labelled.",
        differ=consensus.differ,
        n=consensus.n,
    )


def how_to_settle(rule: Message) -> Message:
    """`rule` says how to give a dispute its final label, here and in the functions below."""
    write = Message("Go through the disputes together, and write what you decide into the policy.")
    return joined(write, rule)


def how_to_rule(steps: NextSteps) -> Message:
    if not steps.are_stored:
        return Message("Give each dispute its final label in a column named 'ruling'.")
    return Message("Rule on each dispute with {review}.", review=steps.review(pick="conflicts"))


def settle_first(headline: Headline, consensus: Consensus, rule: Message) -> Headline:
    """Put an unsettled policy before a finding, in place of the advice that would follow."""
    if not consensus.needs_settling:
        return headline
    return replace(
        headline,
        text=joined(unsettled_policy(consensus), headline.text),
        tone="unsure" if headline.tone == "good" else headline.tone,
        next_step=how_to_settle(rule),
        command="",
    )


def apart_notes(consensus: Consensus) -> list[Block]:
    return [
        Note(
            Message(
                "{reviewer} stands apart, differing from other reviewers {differs:.0%} of the "
                "time, where they differ from each other {others_differ:.0%} of the time. Ask how "
                "they read the policy: they may be the one who is right.",
                **vars(one),
            )
        )
        for one in consensus.apart
    ]


def dispute_cards(consensus: Consensus, rule: Message, *, minor: bool = False) -> list[Block]:
    """Show each open dispute with its texts, and everyone's label and reason."""
    if not (disputes := consensus.disputes):
        return []
    ties = sum(case.human is None for case in disputes)
    meanwhile = plural(
        "Until then the majority counts, and the {n:,} tie, listed first, is left out.",
        "Until then the majority counts, and the {n:,} ties, listed first, are left out.",
        n=ties,
    )
    return cards.card_list(
        Message("Reviewers in conflict ({n:,})", n=len(disputes)),
        [cards.case_card(case, *cards.label_opinions(case.labels)) for case in disputes],
        joined(rule, meanwhile if ties else Message("Until then the majority counts.")),
        where_all_are(),
        minor=minor,
    )
