"""Choosing and cutting the cards that a renderer has room for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest

from mlflow_judgekit.core.message import joined
from mlflow_judgekit.report import phrases
from mlflow_judgekit.report.document import Card, Cards, Document, Link, Opinion, Passage
from mlflow_judgekit.report.text import PAGE_ROWS, address, characters_on_page, printable, shorten

_LONGEST_NAME = 100
_LONGEST_TITLE = 240
_MOST_OPINIONS = 30
# About how many characters of text would take as many bytes as the HTML around a passage.
_MARKUP_PER_PART = 60
# An overview lists this many groups, and then one line for all the other cards.
_MOST_IN_OVERVIEW = 8


@dataclass(frozen=True)
class Detail:
    """The most that one card shows: characters of a text, and messages of a conversation."""

    characters: int = 2000
    messages: int = 40
    earlier_messages: int = 40


# Where nothing can be folded, a long chat would push the verdicts and their reasons out of sight.
UNFOLDED = Detail(characters=800, messages=9, earlier_messages=2)
_FULL = Detail()


@dataclass(frozen=True)
class FittedGroup:
    title: str
    # How many cards the group has, of which `cards` are shown.
    size: int
    cards: list[Card]
    is_rest: bool


@dataclass(frozen=True)
class FittedCards:
    """The cards that a renderer shows. The caption says what was left out."""

    groups: list[FittedGroup]
    caption: str
    # How many cards there are, shown or not.
    total: int

    @property
    def overview(self) -> list[FittedGroup]:
        """The groups to list before any card. One or two can be seen without a list."""
        if len(self.groups) <= _MOST_IN_OVERVIEW + 1:
            return self.groups if len(self.groups) > 2 else []
        listed = self.groups[:_MOST_IN_OVERVIEW]
        others = self.total - sum(group.size for group in listed)
        return [*listed, FittedGroup(str(phrases.more_cases(others)), others, [], is_rest=True)]


def fit_cards(
    block: Cards, *, most: int, characters: float = math.inf, detail: Detail = _FULL
) -> FittedCards:
    """Take cards from each group in turn, so that a large group cannot crowd out the others."""
    groups = [
        FittedGroup(
            printable(shorten(group.title, _LONGEST_TITLE)), len(group.cards), [], group.is_rest
        )
        for group in block.groups[:PAGE_ROWS]
    ]
    shown, is_cut = 0, False
    for place, whole in islice(_in_turn(block), most):
        card = _cut(whole, detail)
        characters -= sum(len(text) + _MARKUP_PER_PART for text in _texts(card))
        if characters < 0 and shown:
            break
        groups[place].cards.append(card)
        shown += 1
        is_cut |= len(whole.passages) > detail.messages + 1
        is_cut |= len(whole.earlier) > detail.earlier_messages + 1
        is_cut |= any(len(text) > detail.characters for text in _texts(whole))
    total = sum(len(group.cards) for group in block.groups)
    cuts = [phrases.showing_cases(shown, total)] if shown < total else []
    cuts += [phrases.TEXT_IS_CUT] if is_cut else []
    caption = joined(block.caption if shown else None, *cuts, block.whole if cuts else None)
    return FittedCards(groups, printable(caption), total)


def fit_cards_on_page(block: Cards, document: Document, detail: Detail = _FULL) -> FittedCards:
    return fit_cards(block, most=PAGE_ROWS, characters=characters_on_page(document), detail=detail)


def without_middle(passages: Sequence[Passage], most: int) -> list[Passage]:
    """Keep how a long conversation begins and ends, and say how much is between."""
    if len(passages) <= most + 1:
        return list(passages)
    first = most // 3
    gap = Passage("…", phrases.more_messages(len(passages) - most))
    return [*passages[:first], gap, *passages[first - most :]]


def _in_turn(block: Cards) -> Iterator[tuple[int, Card]]:
    for cards in zip_longest(*(group.cards for group in block.groups[:PAGE_ROWS])):
        yield from ((place, card) for place, card in enumerate(cards) if card)


def _texts(card: Card) -> list[str]:
    return [
        card.link.url or "",
        *(passage.text for passage in (*card.earlier, *card.passages)),
        *(opinion.reason for opinion in card.opinions),
    ]


def _cut(card: Card, detail: Detail) -> Card:
    def name(text: str) -> str:
        return shorten(" ".join(printable(text).split()), _LONGEST_NAME)

    def prose(text: str) -> str:
        return printable(_both_ends(str(text).strip(), detail.characters))

    def parts(passages: Sequence[Passage], most: int) -> list[Passage]:
        return [
            replace(passage, label=name(passage.label), text=prose(passage.text))
            for passage in without_middle(passages, most)
            if passage.text.strip()
        ]

    opinions = [
        Opinion(name(opinion.who), name(opinion.verdict), prose(opinion.reason), opinion.tone)
        for opinion in card.opinions[:_MOST_OPINIONS]
    ]
    link = Link(name(card.link.text), address(card.link))
    earlier = parts(card.earlier, detail.earlier_messages)
    return Card(link, parts(card.passages, detail.messages), opinions, earlier)


def _both_ends(text: str, limit: int) -> str:
    """Cut out the middle, since a reply often ends with its answer and a reason with its point."""
    half = (limit - 3) // 2
    return text if len(text) <= limit else f"{text[:half]} … {text[-half:]}"
