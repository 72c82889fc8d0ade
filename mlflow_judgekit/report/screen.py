"""Fitting a report on one screen: which blocks get the lines, and how many each gets.

Headlines and notes are never cut, since they hold the conclusion, its caveats and the links. The
lines that are left go to the cases, then to the other blocks in order, and last to minor ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlflow_judgekit.report.document import Block, Cards, Code, Headline, Note, Table

SCREEN_LINES = 35
# What a block may take in each round, so that an early block cannot crowd out the later ones.
_SHARES = (8, 14)


@dataclass
class Slot:
    """A block's place on the screen. `size` counts its rows, cards or lines; None hides it."""

    block: Block
    # The sizes in which it can be shown, smallest first.
    sizes: range
    # The lines that it takes in a size.
    height: Callable[[int | None], int]
    size: int | None = None


def is_essential(block: Block) -> bool:
    is_command = isinstance(block, Code) and "\n" not in block.text
    return isinstance(block, Headline) or (
        (isinstance(block, Note) or is_command) and not block.minor
    )


def stand_in(block: Block) -> Note | None:
    """Return what must be said in place of a block that is hidden."""
    return Note(block.gist) if isinstance(block, Table) and block.gist else None


def share_out(slots: Sequence[Slot], is_full: Callable[[], bool]) -> None:
    """Give each slot its size. `is_full` says whether the present sizes overflow the screen."""
    for slot in slots:
        slot.size = slot.sizes[-1] if is_essential(slot.block) else None
    others = [slot for slot in slots if slot.size is None]
    others.sort(key=lambda slot: not isinstance(slot.block, Cards))
    main = [slot for slot in others if not _is_minor(slot.block)]
    notes = [slot for slot in others if isinstance(slot.block, Note)]
    for share in _SHARES:
        for slot in main:
            _grow(slot, is_full, share)
    for slot in [*notes, *main, *others]:
        _grow(slot, is_full, SCREEN_LINES)


def _is_minor(block: Block) -> bool:
    return not isinstance(block, Headline) and block.minor


def _grow(slot: Slot, is_full: Callable[[], bool], share: int) -> None:
    """Take the largest size that fits. Only the smallest may be taller than the share."""
    fitted = slot.size
    for size in slot.sizes:
        if fitted is not None and size <= fitted:
            continue
        slot.size = size
        if not is_full() and (fitted is None or slot.height(size) <= share):
            fitted = size
        # A whole block needs no line to say that it was cut, so it may fit where a part does not.
        elif size < slot.sizes[-1] - 2:
            break
    if fitted is None and isinstance(slot.block, Cards) and len(slot.block.groups) > 1:
        # Where not even one card fits, the themes alone still say what the prompt lacks.
        slot.size = 0
        fitted = None if is_full() else 0
    slot.size = fitted
