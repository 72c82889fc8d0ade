"""Each kind of block in a terminal. Text reaches rich only as `Text`, never as markup."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich import box
from rich import table as rich_table
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.style import Style
from rich.text import Text

from mlflow_judgekit.core.message import joined
from mlflow_judgekit.report import figures, phrases
from mlflow_judgekit.report.cards import fit_cards, without_middle
from mlflow_judgekit.report.document import (
    Block,
    Card,
    Cards,
    Code,
    Diff,
    Headline,
    Interval,
    IntervalFigure,
    Link,
    Note,
    Table,
)
from mlflow_judgekit.report.screen import SCREEN_LINES
from mlflow_judgekit.report.text import (
    DASH,
    PAGE_CELL,
    PAGE_ROWS,
    FittedTable,
    address,
    clip,
    diff_lines,
    fit,
    printable,
    shorten,
)
from mlflow_judgekit.report.wrapping import Prose, narrowest

# A step in a sentence, with the punctuation after it. A filter may hold backticks of its own.
_STEP = re.compile(r"(`(?:judgekit |jk\.)(?:[^`]|(?<=\.)`[^`]*`)*`)[.,。、]? ?")
_TONES = {"good": "green", "bad": "red", "unsure": "yellow", "neutral": ""}
_SIGNS = {"+": "green", "-": "red", " ": "dim"}
# A whole table holds at most this many. Cards count their markup too, and get twice as many.
_CHARACTERS = 60_000
# What one screen shows at most.
_SCREEN_CELL = 200
_SCREEN_GROUPS = 4
_SCREEN_PASSAGES = 4
# A record with more columns than this gets one line for each.
_MANY_COLUMNS = 5
# Widths, in characters.
_BAR = 21
_GAP = 2
_LONGEST_ID = 35
_LONGEST_LABEL = 20
_NARROWEST_PROSE = 24


def sizes_of(block: Block) -> range:
    """Return the numbers of rows, cards or lines that one screen could show of a block."""
    if isinstance(block, Headline | Note):
        return range(1)
    if isinstance(block, Cards):
        least, total = 1, sum(len(group.cards) for group in block.groups)
    elif isinstance(block, Table):
        # Some rows of a caveat would pass for all of it, so its gist is better.
        least, total = SCREEN_LINES if block.gist else 1, len(block.rows)
    elif isinstance(block, Code | Diff):
        # A first line or two is often only a heading.
        least, total = 3, len(_lines(block, changes_only=True))
    else:
        # A figure is there to compare its rows.
        least, total = 3, len(figures.as_intervals(block).rows)
    return range(min(least, total), min(total, SCREEN_LINES) + 1)


def parts_of(block: Block, width: int, size: int | None = None) -> Iterator[RenderableType]:
    """Yield a block's parts: all of it, or one of its `sizes_of` for one screen."""
    if isinstance(block, Headline):
        yield from _headline(block, width)
        return
    if isinstance(block, Note):
        url = address(block.link) if block.link else None
        words = joined(block.text, block.link.text) if block.link else block.text
        yield from _with_whole_steps(text_of(f"{str(words).strip()}{':' if url else ''}"), width)
        if url:
            yield text_of(f"  {url}", "blue", whole=True)
        return
    if block.title:
        yield text_of(block.title, "bold")
    if isinstance(block, Code | Diff):
        lines = _lines(block, changes_only=size is not None)
        yield from lines[:size]
        if size is not None and size < len(lines):
            yield text_of(phrases.showing_lines(size, len(lines)), "dim")
    elif isinstance(block, Cards):
        yield from _cards(block, width, size)
    elif isinstance(block, Table):
        yield from _table(block, width, size)
    elif isinstance(block, IntervalFigure):
        yield from _figure(block, block.rows[: size or PAGE_ROWS])
    else:
        turned = figures.as_intervals(block)
        yield from _figure(turned, turned.rows[-(size or PAGE_ROWS) :])


def text_of(text: str, style: str | Style = "", *, whole: bool = False) -> Text:
    """`whole` leaves an address or a prompt for the terminal to wrap, so that it can be copied."""
    return Prose(printable(text), style, overflow="fold", no_wrap=whole)


def _headline(block: Headline, width: int) -> Iterator[Text]:
    stressed = f"bold {_TONES[block.tone]}".strip()
    if block.answer:
        yield text_of(block.answer, stressed)
    yield text_of(block.text, "" if block.answer else stressed)
    if block.next_step:
        advice = (
            text_of("").append(str(phrases.NEXT), "bold").append(printable(f" {block.next_step}"))
        )
        yield from _with_whole_steps(advice, width)
    if block.command:
        yield text_of(f"  {block.command!s}", whole=True)


def _with_whole_steps(text: Text, width: int) -> Iterator[Text]:
    """Give a step a line of its own if wrapping would break it, so that it can be copied."""
    lines = [line.plain for line in text.wrap(Console(width=width), width)] if "`" in text else []
    steps = _STEP.finditer(text.plain) if len(lines) > 1 else ()
    broken = next((step for step in steps if not any(step[1] in line for line in lines)), None)
    if broken is None:
        yield text
        return
    # A slice is a plain `Text`, which cannot wrap Japanese.
    before = text_of("").append_text(text[: broken.start()])
    after = text_of("").append_text(text[broken.end() :])
    yield from [before] if before else []
    yield text_of(f"  {broken[0]}", whole=True)
    yield from _with_whole_steps(after, width) if after else []


def _lines(block: Code | Diff, *, changes_only: bool) -> list[Text]:
    if isinstance(block, Code):
        return [text_of(line, whole=True) for line in printable(block.text).split("\n")]
    return [
        text_of(f"{sign} {line}", _SIGNS[sign], whole=True)
        for sign, line in diff_lines(block)
        if not changes_only or (sign != " " and line.strip())
    ]


def _cards(block: Cards, width: int, size: int | None) -> Iterator[RenderableType]:
    is_whole = size is None
    shown = fit_cards(
        block if is_whole else replace(block, whole=""),
        most=PAGE_ROWS if size is None else size,
        characters=2 * _CHARACTERS,
    )
    for place, group in enumerate(shown.groups):
        if group.title and is_whole:
            yield text_of(f"\n{group.title}" if place else group.title, "cyan")
        # One screen also names the largest groups for whose cards it has no room.
        elif group.title and (group.cards or place < _SCREEN_GROUPS):
            yield text_of(clip(group.title, width), "cyan")
        for card in group.cards:
            name = text_of(card.link.text or DASH, Style(link=card.link.url, underline=True))
            yield text_of("  ") + name
            yield _card(card, width, is_whole=is_whole)
    if shown.caption:
        yield text_of(shown.caption, "dim")


def _card(card: Card, width: int, *, is_whole: bool) -> RenderableType:
    """On one screen, a passage gets one line and a reason gets two."""
    passages = (
        [*card.earlier, *card.passages]
        if is_whole
        else without_middle(card.passages, _SCREEN_PASSAGES)
    )
    fields = [(part.label, Link(part.text, address(Link("", part.url))), 1) for part in passages]
    fields += [
        (one.who, Link(joined(one.verdict, one.reason, separator=" – "), None), 2)
        for one in card.opinions
    ]
    room = width - 4 - _GAP - _label_width([label for label, _, _ in fields])
    # Wrapping at spaces wastes the end of a line.
    cells = {1: room, 2: 2 * room - 12}
    return _record(
        [
            (label, cell if is_whole else replace(cell, text=clip(cell.text, cells[lines])))
            for label, cell, lines in fields
        ],
        indent=4,
    )


def _cell(cell: Link) -> Text:
    return text_of(" ".join(str(cell.text).split()), Style(link=cell.url))


def _table(table: Table, width: int, size: int | None) -> Iterator[RenderableType]:
    rows, longest = (PAGE_ROWS, PAGE_CELL) if size is None else (size, _SCREEN_CELL)
    if table.optional and not _column_widths(fit(table, rows=SCREEN_LINES, cell=longest), width):
        kept = [i for i, name in enumerate(table.columns) if name not in table.optional]
        narrow = [[row[i] for i in kept] for row in table.rows]
        table = replace(table, columns=[table.columns[i] for i in kept], rows=narrow)
    shown = fit(table, rows=rows, cell=longest, characters=_CHARACTERS)
    if not shown.rows:
        yield text_of(phrases.EMPTY_TABLE)
    elif widths := _column_widths(shown, width):
        yield _grid(shown, widths)
    else:
        for place, row in enumerate(shown.rows):
            yield from [text_of("")] if place else []
            if size is not None and len(row) > _MANY_COLUMNS:
                room = width - 2 - _GAP - _label_width(shown.columns)
                row = [replace(cell, text=clip(cell.text, room)) for cell in row]
            yield _record(list(zip(shown.columns, row, strict=False)), indent=2)
    if shown.caption:
        yield text_of(shown.caption, "dim")


def _column_widths(table: FittedTable, width: int) -> list[int] | None:
    """Fit the columns side by side if that can be done, wrapping headings and then long text."""
    room = width - _GAP * (len(table.columns) - 1)
    widths, least, unwrapped = [], [], []
    for index, name in enumerate(table.columns):
        text = max((cell_len(row[index].text) for row in table.rows), default=0)
        heading = narrowest(name)
        unwrapped.append(max(text, cell_len(name), 1))
        widths.append(max(text, heading))
        # A figure or an id is never split.
        least.append(max(text if text <= _LONGEST_ID else _NARROWEST_PROSE, heading))
    if sum(unwrapped) <= room:
        return unwrapped
    if sum(least) > room:
        return None
    while sum(widths) > room:
        widest = max(range(len(widths)), key=lambda i: widths[i] - least[i])
        widths[widest] -= 1
    return widths


def _grid(table: FittedTable, widths: list[int]) -> rich_table.Table:
    grid = rich_table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, _GAP - 1, 0, 0)
    )
    for name, numeric, width in zip(table.columns, table.numeric, widths, strict=True):
        grid.add_column(text_of(name), justify="right" if numeric else "left", width=width)
    for row in table.rows:
        grid.add_row(*map(_cell, row))
    return grid


def _label_width(labels: Sequence[str]) -> int:
    return min(_LONGEST_LABEL, max((cell_len(str(label)) for label in labels), default=0))


def _record(fields: Sequence[tuple[str, Link]], indent: int) -> RenderableType:
    record = rich_table.Table.grid(padding=(0, _GAP, 0, 0))
    record.add_column(style="dim", width=_label_width([name for name, _ in fields]))
    record.add_column(overflow="fold")
    for name, cell in fields:
        if cell.text:
            record.add_row(text_of(name), _cell(cell))
    return Padding(record, (0, 0, 0, indent), expand=False)


def _figure(figure: IntervalFigure, rows: Sequence[Interval]) -> Iterator[RenderableType]:
    axis = figures.value_axis(figure)
    grid = rich_table.Table.grid(padding=(0, 2, 0, 0))
    grid.add_column(overflow="fold")
    grid.add_column(no_wrap=True, style="blue")
    grid.add_column(no_wrap=True)
    for row in rows:
        estimate = figures.estimate(row.value, row.low, row.high)
        grid.add_row(text_of(shorten(row.label, 60)), text_of(_bar(row, axis)), text_of(estimate))
    low, high = f"{axis.ticks[0]:g}", f"{axis.ticks[-1]:g}"
    grid.add_row("", text_of(low + high.rjust(_BAR - len(low)), "dim"), "")
    yield grid
    total = len(figure.rows)
    cut = phrases.showing_rows(len(rows), total) if len(rows) < total else None
    yield text_of(joined(figures.caption(figure), cut), "dim")


def _bar(row: Interval, axis: figures.Axis) -> str:
    def columns(*values: float | None) -> list[int]:
        return [round(axis.place(value, 0, _BAR - 1)) for value in figures.known(values)]

    bar = ["."] * _BAR
    if len(ends := columns(row.low, row.high)) == 2:
        bar[ends[0] : ends[1] + 1] = "=" * (ends[1] + 1 - ends[0])
    for column in columns(row.value):
        bar[column] = "O"
    return "".join(bar)
