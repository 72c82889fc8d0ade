"""The document model. Every string in it is plain text, which each renderer escapes.

A block that is `minor` is of secondary interest, so it is the last to get room on one screen.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mlflow_judgekit.core.message import Message

Tone = Literal["good", "bad", "unsure", "neutral"]


@dataclass(frozen=True)
class Link:
    text: str
    url: str | None


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str
    detail: str = ""
    # What the value was, in a report on a change.
    before: str = ""


@dataclass(frozen=True)
class Headline:
    """The conclusion in plain words, and what to do next."""

    text: str
    tone: Tone = "neutral"
    next_step: str = ""
    # A command that takes the step, kept on one line so that it can be copied.
    command: str = ""

    # The reader's question with its short answer, which stands above the text.
    answer: str = ""
    # Figures that the report also gives in words, and that a page shows large.
    key_figures: Sequence[KeyFigure] = ()


@dataclass(frozen=True)
class Note:
    """A sentence or two. Unless it is minor, it is taken for a caveat and is always shown."""

    text: str
    link: Link | None = None
    minor: bool = False


# A column of numbers, or of `text.Numeric` cells, is aligned to the right.
Cell = str | int | float | bool | Link | None


@dataclass(frozen=True)
class Table:
    """Renderers round floats, show None as a dash, and say so when they cut rows or cells."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    # A sentence that says where the whole table is. It is shown only if something was cut.
    whole: str = ""
    # Columns that a terminal leaves out when it is too narrow for them.
    optional: Sequence[str] = ()
    minor: bool = False
    # For a table that holds a caveat: what is said in its place if one screen has no room for it.
    gist: str = ""


@dataclass(frozen=True)
class Passage:
    """One of a case's texts, such as its question, its reply or a message of a conversation."""

    label: str
    text: str
    url: str | None = None


@dataclass(frozen=True)
class Opinion:
    """What a person or a judge said of a case."""

    who: str
    verdict: str
    reason: str = ""
    # Whether the verdict calls the reply good or bad.
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Card:
    link: Link
    passages: Sequence[Passage]
    opinions: Sequence[Opinion]
    # What was said before the passages. A page folds it, and one screen leaves it out.
    earlier: Sequence[Passage] = ()


@dataclass(frozen=True)
class CardGroup:
    cards: Sequence[Card]
    title: str = ""
    # It holds the cards that belong to no other group.
    is_rest: bool = False


@dataclass(frozen=True)
class Cards:
    """A list of cases, in one group or under several titles. `whole` is as for a table."""

    title: str
    groups: Sequence[CardGroup]
    caption: str = ""
    whole: str = ""
    minor: bool = False


@dataclass(frozen=True)
class Code:
    title: str
    text: str
    minor: bool = False


@dataclass(frozen=True)
class Diff:
    title: str
    before: str
    after: str
    minor: bool = False


@dataclass(frozen=True)
class AxisTitle:
    """The title of an axis that needs more than a name."""

    name: str
    explanation: str = ""
    # Draw the axis as far as 1 however low the values are, so that a poor kappa does not fill it.
    up_to_one: bool = False

    @classmethod
    def of(cls, title: "str | AxisTitle") -> "AxisTitle":
        return title if isinstance(title, AxisTitle) else cls(title)

    def __str__(self) -> str:
        if not self.explanation:
            return str(self.name)
        return str(Message("{name}: {explanation}", name=self.name, explanation=self.explanation))


@dataclass(frozen=True)
class Interval:
    label: str
    value: float | None
    low: float | None = None
    high: float | None = None
    dots: Sequence[float] = ()


@dataclass(frozen=True)
class IntervalFigure:
    """One row for each estimate, with labelled reference lines across them."""

    title: str
    axis: str | AxisTitle
    rows: Sequence[Interval]
    references: Sequence[tuple[str, float]] = ()
    minor: bool = False


@dataclass(frozen=True)
class Point:
    x: float | str
    y: float | None
    low: float | None = None
    high: float | None = None
    label: str = ""
    # Drawn as a ring: a figure that is not to be taken at face value.
    hollow: bool = False


@dataclass(frozen=True)
class PointFigure:
    """Points with error bars, over numbers or over named steps such as days or versions."""

    title: str
    x_axis: str
    y_axis: str | AxisTitle
    points: Sequence[Point]
    joined: bool = False
    diagonal: bool = False
    # Labelled vertical lines, each at the point with that index.
    marks: Sequence[tuple[str, int]] = ()
    minor: bool = False


Block = Headline | Note | Table | Cards | Code | Diff | IntervalFigure | PointFigure


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]
    # It is written to be read from start to end, so a terminal does not cut it to one screen.
    uncut: bool = False
