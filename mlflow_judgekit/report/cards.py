"""Choosing and cutting the cards that a renderer has room for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest

from mlflow_judgekit.core.message import joined
from mlflow_judgekit.report import phrases
from mlflow_judgekit.report.document import Card, Cards, Document, Link, Opinion, Passage
from mlflow_judgekit.report.text import PAGE_ROWS, address, characters_on_page, printable, shorten

_LONGEST_TEXT = 2000
_LONGEST_NAME = 100
_LONGEST_TITLE = 240
_MOST_PASSAGES = 40
_MOST_OPINIONS = 30
# About how many characters of text would take as many bytes as the HTML around a passage.
_MARKUP_PER_PART = 60


@dataclass(frozen=True)
class FittedGroup:
    title: str
    # How many cards the group has, of which `cards` are shown.
    size: int
    cards: list[Card]


@dataclass(frozen=True)
class FittedCards:
    """The cards that a renderer shows. The caption says what was left out."""

    groups: list[FittedGroup]
    caption: str


def fit_cards(block: Cards, *, most: int, characters: float = math.inf) -> FittedCards:
    """Take cards from each group in turn, so that a large group cannot crowd out the others."""
    groups = [
        FittedGroup(printable(shorten(group.title, _LONGEST_TITLE)), len(group.cards), [])
        for group in block.groups[:PAGE_ROWS]
    ]
    shown, is_cut = 0, False
    for place, whole in islice(_in_turn(block), most):
        card = _cut(whole)
        characters -= sum(len(text) + _MARKUP_PER_PART for text in _texts(card))
        if characters < 0 and shown:
            break
        groups[place].cards.append(card)
        shown += 1
        is_cut |= max(len(whole.earlier), len(whole.passages)) > _MOST_PASSAGES + 1
        is_cut |= any(len(text) > _LONGEST_TEXT for text in _texts(whole))
    total = sum(len(group.cards) for group in block.groups)
    cuts = [phrases.showing_cases(shown, total)] if shown < total else []
    cuts += [phrases.TEXT_IS_CUT] if is_cut else []
    caption = joined(block.caption, *cuts, block.whole if cuts else None)
    return FittedCards(groups, printable(caption))


def fit_cards_on_page(block: Cards, document: Document) -> FittedCards:
    return fit_cards(block, most=PAGE_ROWS, characters=characters_on_page(document))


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


def _cut(card: Card) -> Card:
    def name(text: str) -> str:
        return shorten(" ".join(printable(text).split()), _LONGEST_NAME)

    def prose(text: str) -> str:
        return printable(shorten(str(text).strip(), _LONGEST_TEXT))

    def parts(passages: Sequence[Passage]) -> list[Passage]:
        return [
            replace(passage, label=name(passage.label), text=prose(passage.text))
            for passage in without_middle(passages, _MOST_PASSAGES)
            if passage.text.strip()
        ]

    opinions = [
        Opinion(name(opinion.who), name(opinion.verdict), prose(opinion.reason))
        for opinion in card.opinions[:_MOST_OPINIONS]
    ]
    link = Link(name(card.link.text), address(card.link))
    return Card(link, parts(card.passages), opinions, parts(card.earlier))
