"""What every renderer does alike: spelling a cell, cutting a table, comparing two texts."""

import difflib
import math
import numbers
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.step import Step
from mlflow_judgekit.report import phrases
from mlflow_judgekit.report.document import Cards, Cell, Diff, Document, Link, Table


class Numeric(Message):
    """A figure that is already spelled. A table aligns it as it does a number."""


DASH = Numeric("–")
NO_VERDICT = Message("no verdict")
MAX_COLUMNS = 30
# The most rows or cards of one block, and characters of one cell, that a whole report shows.
PAGE_ROWS, PAGE_CELL = 200, 600
# Control characters, line separators, direction overrides, and halves of a surrogate pair.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_WEB_ADDRESS = re.compile(r"(https?://|#/)[^\s\x00-\x1f\x7f-\x9f]+\Z")
# About how many characters of HTML or Markdown surround each cell.
_MARKUP_PER_CELL = 10


def printable(text: object) -> str:
    """Spell out the characters that would drive a terminal, or that UTF-8 cannot hold."""
    lines = str(text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], lines)


def address(link: Link) -> str | None:
    """Return the link's address if it is a web page's."""
    return link.url if link.url and _WEB_ADDRESS.match(link.url) else None


def steps_in(*values: object) -> list[Step]:
    """Return the steps to type that these messages advise."""
    steps = [value for value in values if isinstance(value, Step)]
    messages = (value for value in values if isinstance(value, Message))
    return steps + [step for message in messages for step in steps_in(*message.values.values())]


def around_steps(sentence: str, steps: Sequence[Step]) -> list[str]:
    """Split a sentence into words and steps, in turn. Users' backticks stay text."""
    any_step = "|".join(map(re.escape, steps))
    return re.split(f"`({any_step})`", str(sentence)) if steps else [str(sentence)]


def number(value: float | None) -> Numeric:
    """Round to two decimals, keeping a small figure such as a cost or a p-value above zero."""
    if value is None or not math.isfinite(value):
        return DASH
    if abs(value) < 1e-9:
        return Numeric("0.00")
    if abs(value) < 0.005:
        return Numeric(f"{value:.{-math.floor(math.log10(abs(value)))}f}".rstrip("0"))
    return Numeric(f"{value:,.2f}")


def percent(share: float | None) -> Numeric:
    """Spell a share, never rounding "a few" to 0% or "nearly all" to 100%."""
    if share is None:
        return DASH
    if 0 < share < 0.01:
        return Numeric("under 1%")
    if 0.99 < share < 1 - 1e-9:
        return Numeric("over 99%")
    return Numeric(f"{share:.0%}")


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def shorten(text: str, limit: int) -> str:
    text = str(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def clip(text: str, cells: int) -> str:
    """Cut a text to one line of that width, in which a Japanese character counts twice."""
    from rich.cells import cell_len, set_cell_size

    line = " ".join(str(text).split())
    return line if cell_len(line) <= cells else set_cell_size(line, cells - 1).rstrip() + "…"


def spell(cell: Cell) -> str:
    if isinstance(cell, Link):
        return printable(cell.text)
    if isinstance(cell, bool):
        return Message("yes") if cell else Message("no")
    if isinstance(cell, numbers.Integral):
        return str(cell)
    if cell is None or isinstance(cell, float):
        return number(cell)
    return printable(cell)


@dataclass(frozen=True)
class FittedTable:
    """The part of a table that a renderer shows. Its caption says what was left out."""

    columns: list[str]
    numeric: list[bool]
    rows: list[list[Link]]
    caption: str
    # The steps to type that stand in its cells or its caption.
    steps: list[Step]


def fit(table: Table, *, rows: int, cell: int, characters: float = math.inf) -> FittedTable:
    """Cut a table to that many rows, characters in a cell, and characters in all."""
    columns = [shorten(printable(name), cell) for name in table.columns[:MAX_COLUMNS]]
    shown: list[list[Link]] = []
    clipped = False
    for row in table.rows[:rows]:
        cells = []
        for value in row[:MAX_COLUMNS]:
            text = spell(value)
            clipped |= len(text) > cell
            url = address(value) if isinstance(value, Link) else None
            cells.append(Link(shorten(text, cell), url))
        characters -= sum(len(c.text) + len(c.url or "") // 4 + _MARKUP_PER_CELL for c in cells)
        if characters < 0 and shown:
            break
        shown.append(cells)

    cuts: list[str] = []
    if len(shown) < len(table.rows):
        cuts.append(phrases.showing_rows(len(shown), len(table.rows)))
    if len(columns) < len(table.columns):
        cuts.append(phrases.showing_columns(len(columns), len(table.columns)))
    if clipped:
        cuts.append(phrases.TEXT_IS_CUT)
    if cuts:
        cuts.append(table.whole)
    caption = printable(joined(table.caption, *cuts))
    numeric = [_is_numeric(table, index, len(shown)) for index in range(len(columns))]
    steps = steps_in(table.caption, table.whole, *chain(*table.rows[: len(shown)]))
    return FittedTable(columns, numeric, shown, caption, list(dict.fromkeys(steps)))


def fit_on_page(table: Table, document: Document) -> FittedTable:
    return fit(table, rows=PAGE_ROWS, cell=PAGE_CELL, characters=characters_on_page(document))


def characters_on_page(document: Document) -> float:
    """Return each list's share of a page that stays under 2 MB, at five bytes to a character."""
    lists = sum(isinstance(block, Table | Cards) for block in document.blocks)
    return min(100_000, 300_000 / max(lists, 1))


def _is_numeric(table: Table, column: int, rows: int) -> bool:
    cells = [row[column] for row in table.rows[:rows] if row[column] is not None]
    return bool(cells) and all(
        isinstance(cell, Numeric | numbers.Real) and not isinstance(cell, bool) for cell in cells
    )


def diff_lines(diff: Diff) -> Iterator[tuple[str, str]]:
    """Yield every line of both texts after its sign: "-", "+" or a space."""
    before, after = (printable(text).splitlines() for text in (diff.before, diff.after))
    for change, a, b, c, d in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if change == "equal":
            yield from ((" ", line) for line in before[a:b])
        else:
            yield from (("-", line) for line in before[a:b])
            yield from (("+", line) for line in after[c:d])
