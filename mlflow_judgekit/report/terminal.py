"""Documents in a terminal. Text reaches rich only as `Text`, so it is never read as markup."""

import io
from collections.abc import Iterator

from rich import box
from rich import table as rich_table
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.style import Style
from rich.text import Text

from mlflow_judgekit.report import figures
from mlflow_judgekit.report.document import (
    Block,
    Code,
    Diff,
    Document,
    Headline,
    Interval,
    IntervalFigure,
    Link,
    Note,
    Table,
)
from mlflow_judgekit.report.text import Shown, address, diff_lines, fit, printable, shorten

ROWS = 30
# A table too wide for the screen is shown as records, which take several lines each.
RECORD_LINES = 24
CELL = 200
_TONES = {"good": "bold green", "bad": "bold red", "unsure": "bold yellow"}
_SIGNS = {"+": "green", "-": "red", " ": "dim"}
_BAR = 31


def show(document: Document) -> None:
    _print(document, Console(force_jupyter=False))


def to_text(document: Document, width: int = 80) -> str:
    """Return what a terminal would show, without colours."""
    output = io.StringIO()
    _print(document, Console(file=output, width=width, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in output.getvalue().split("\n")).strip("\n")


def _print(document: Document, console: Console) -> None:
    console.width = min(console.width, 120)
    with console.capture() as captured:
        if document.title:
            console.print(_text(document.title, "bold underline"))
        previous = None
        for block in document.blocks:
            if not (isinstance(block, Note) and isinstance(previous, Note)):
                console.print()
            for part in _block(block, console.width):
                # An address or a prompt is left for the terminal to wrap, so it can be copied.
                console.print(part, soft_wrap=isinstance(part, Text) and bool(part.no_wrap))
            previous = block
    # A console in a legacy encoding, such as cp932, gets "?" for a character that it lacks.
    lines = "".join(line.rstrip(" ") + "\n" for line in captured.get().split("\n")[:-1])
    console.file.write(lines.encode(console.encoding, "replace").decode(console.encoding))
    console.file.flush()


def _text(text: str, style: str | Style = "", *, whole: bool = False) -> Text:
    return Text(printable(text), style, overflow="fold", no_wrap=whole)


def _block(block: Block, width: int) -> Iterator[RenderableType]:
    if isinstance(block, Headline):
        yield _text(block.text, _TONES[block.tone])
        if block.next_step:
            yield _text("") + _text("Next: ", "bold") + _text(block.next_step)
        return
    if isinstance(block, Note):
        url = address(block.link) if block.link else None
        words = f"{block.text} {block.link.text}" if block.link else block.text
        yield _text(f"{words.strip()}{':' if url else ''}")
        if url:
            yield _text(f"  {url}", "blue", whole=True)
        return
    if block.title:
        yield _text(block.title, "bold")
    if isinstance(block, Code):
        yield _text(block.text, whole=True)
    elif isinstance(block, Diff):
        for sign, line in diff_lines(block):
            yield _text(f"{sign} {line}", _SIGNS[sign], whole=True)
    elif isinstance(block, Table):
        yield from _table(block, width)
    else:
        yield from _figure(figures.as_intervals(block))


def _cell(cell: Link) -> Text:
    return _text(" ".join(cell.text.split()), Style(link=cell.url))


def _table(table: Table, width: int) -> Iterator[RenderableType]:
    shown = fit(table, rows=ROWS, cell=CELL)
    if not shown.rows:
        yield _text("None.")
    elif _fits(shown, width):
        yield _grid(shown)
    else:
        shown = fit(table, rows=max(3, RECORD_LINES // (len(shown.columns) + 1)), cell=CELL)
        yield from _records(shown)
    if shown.caption:
        yield _text(shown.caption, "dim")


def _fits(table: Shown, width: int) -> bool:
    """Say whether the columns fit side by side, if headings and long text are wrapped."""
    needed = 0
    for index, name in enumerate(table.columns):
        widest = max(cell_len(row[index].text) for row in table.rows)
        needed += 2 + max([min(widest, 32), *map(cell_len, name.split())])
    return needed - 2 <= width


def _grid(table: Shown) -> rich_table.Table:
    grid = rich_table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for index, (name, numeric) in enumerate(zip(table.columns, table.numeric, strict=True)):
        widest = max(cell_len(row[index].text) for row in table.rows)
        grid.add_column(
            _text(name),
            justify="right" if numeric else "left",
            overflow="fold",
            # Only long text gives way, so a figure or an id is never split.
            width=max([widest, *map(cell_len, name.split())]) if widest <= 32 else None,
        )
    for row in table.rows:
        grid.add_row(*map(_cell, row))
    return grid


def _records(table: Shown) -> Iterator[RenderableType]:
    for index, row in enumerate(table.rows):
        record = rich_table.Table.grid(padding=(0, 2, 0, 0))
        record.add_column(style="dim", width=min(20, max(map(cell_len, table.columns))))
        record.add_column(overflow="fold")
        for name, cell in zip(table.columns, row, strict=True):
            if cell.text:
                record.add_row(_text(name), _cell(cell))
        yield Padding(record, (1 if index else 0, 0, 0, 2), expand=False)


def _figure(figure: IntervalFigure) -> Iterator[RenderableType]:
    axis = figures.value_axis(figure)
    grid = rich_table.Table.grid(padding=(0, 2, 0, 0))
    grid.add_column(overflow="fold")
    grid.add_column(no_wrap=True, style="blue")
    grid.add_column(no_wrap=True)
    for row in figure.rows[:ROWS]:
        estimate = figures.estimate(row.value, row.low, row.high)
        grid.add_row(_text(shorten(row.label, 60)), _text(_bar(row, axis)), _text(estimate))
    low, high = f"{axis.ticks[0]:g}", f"{axis.ticks[-1]:g}"
    grid.add_row("", _text(low + high.rjust(_BAR - len(low)), "dim"), "")
    yield grid
    cut = f" Showing {ROWS} of {len(figure.rows):,} rows." if len(figure.rows) > ROWS else ""
    yield _text(f"{figure.axis}. {figures.references(figure)}{cut}", "dim")


def _bar(row: Interval, axis: figures.Axis) -> str:
    def columns(*values: float | None) -> list[int]:
        return [round(axis.place(value, 0, _BAR - 1)) for value in figures.known(values)]

    bar = ["."] * _BAR
    if len(ends := columns(row.low, row.high)) == 2:
        bar[ends[0] : ends[1] + 1] = "=" * (ends[1] + 1 - ends[0])
    for column in columns(row.value):
        bar[column] = "O"
    return "".join(bar)
