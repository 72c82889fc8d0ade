"""Documents in a terminal: whole, or cut to one screen."""

import io
import math
from collections.abc import Iterable, Sequence
from functools import cache

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.text import Text

from mlflow_judgekit.core.step import is_terminal
from mlflow_judgekit.report import phrases
from mlflow_judgekit.report.document import Block, Document, Note
from mlflow_judgekit.report.screen import SCREEN_LINES, Slot, share_out, stand_in
from mlflow_judgekit.report.terminal_blocks import parts_of, sizes_of, text_of

_WIDEST = 120


def show(document: Document, *, full: bool = False) -> None:
    _print(document, Console(force_jupyter=False), full)


def to_text(document: Document, width: int = 80, *, full: bool = True) -> str:
    """Return what a terminal would show, without colours."""
    output = io.StringIO()
    _print(document, _plain_console(width, output), full)
    return "\n".join(line.rstrip() for line in output.getvalue().split("\n")).strip("\n")


def _plain_console(width: int, file: io.StringIO | None = None) -> Console:
    return Console(file=file, width=width, color_system=None, force_jupyter=False)


def _print(document: Document, console: Console, full: bool) -> None:
    console.width = width = min(console.width, _WIDEST)
    title = [text_of(document.title, "bold underline")] if document.title else []
    sized: Sequence[tuple[Block, int | None]] = [(block, None) for block in document.blocks]
    ending = []
    if not (full or document.uncut) and _needs_cutting(document, title, width):
        hint = phrases.FULL_IN_TERMINAL if is_terminal() else phrases.FULL_IN_PYTHON
        ending = [text_of(hint, "dim")]
        sized = _on_one_screen(document, width, SCREEN_LINES - _height([*title, *ending], width))
    parts: list[RenderableType] = [*title]
    for (block, size), gap in zip(sized, _gaps([block for block, _ in sized]), strict=True):
        parts += [*[text_of("")] * gap, *parts_of(block, width, size)]
    # A console in a legacy encoding, such as cp932, gets "?" for a character that it lacks.
    text = "".join(f"{line}\n" for line in _lines([*parts, *ending], console))
    console.file.write(text.encode(console.encoding, "replace").decode(console.encoding))
    console.file.flush()


def _needs_cutting(document: Document, title: Sequence[Text], width: int) -> bool:
    room = SCREEN_LINES - _height(title, width) - sum(_gaps(document.blocks))
    for block in document.blocks:
        # A long list is known to overflow without being laid out.
        if (room := room - sizes_of(block)[-1]) < 0:
            return True
        room += sizes_of(block)[-1] - _height(parts_of(block, width), width)
    return room < 0


def _on_one_screen(document: Document, width: int, room: int) -> list[tuple[Block, int | None]]:
    slots = [_slot(block, width) for block in document.blocks]

    def shown() -> list[tuple[Block, int | None]]:
        blocks = ((s.block if s.size is not None else stand_in(s.block), s.size) for s in slots)
        return [(block, size) for block, size in blocks if block]

    def is_full() -> bool:
        gaps = _gaps([block for block, _ in shown()])
        return sum(gaps) + sum(slot.height(slot.size) for slot in slots) > room

    share_out(slots, is_full)
    return shown()


def _slot(block: Block, width: int) -> Slot:
    @cache
    def height(size: int | None) -> int:
        shown = stand_in(block) if size is None else block
        return _height(parts_of(shown, width, size), width) if shown else 0

    return Slot(block, sizes_of(block), height)


def _gaps(blocks: Sequence[Block]) -> list[bool]:
    """Say which blocks get an empty line before them. Notes that follow each other do not."""
    return [
        not (place and isinstance(block, Note) and isinstance(blocks[place - 1], Note))
        for place, block in enumerate(blocks)
    ]


def _height(parts: Iterable[RenderableType], width: int) -> int:
    """Count rows on the screen, where the terminal itself wraps a line that is too long."""
    lines = _lines(parts, _plain_console(width))
    return sum(max(1, math.ceil(cell_len(line) / width)) for line in lines)


def _lines(parts: Iterable[RenderableType], console: Console) -> list[str]:
    with console.capture() as captured:
        for part in parts:
            is_whole = isinstance(part, Text) and bool(part.no_wrap)
            # Outside a group, rich would copy our `Prose` into a plain `Text`.
            console.print(part if is_whole else Group(part), soft_wrap=is_whole)
    return [line.rstrip(" ") for line in captured.get().split("\n")[:-1]]
