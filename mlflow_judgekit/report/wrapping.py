"""Breaking Japanese lines in a terminal. rich breaks only at spaces, which Japanese lacks."""

import re
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.containers import Lines
from rich.text import Text

_WIDE = "\u3001-\u30ff\u3400-\u9fff\uff01-\uff60"
_HAS_WIDE = re.compile(f"[{_WIDE}]")
# What stays on one line: a wide character or a word, with the punctuation that clings to it.
_CLOSING = "、。，．：・ー」』）】］！？…ァィェォッャュョっゃゅょ"
# A number also stays with its counter, as in "20 件".
_COUNT = "[0-9][0-9,.]* [件回行個秒]"
_UNIT = re.compile(f"[「『（【［]*(?:{_COUNT}|[{_WIDE}]|[^ \n{_WIDE}]+)[{_CLOSING}]* *| +|\n")
# A Japanese heading may break anywhere, but is hard to read in fewer cells than these.
_NARROWEST_HEADING = 12


def narrowest(heading: str) -> int:
    """Return the width that a heading needs if it wraps."""
    longest = max((cell_len(unit.strip()) for unit in _UNIT.findall(heading)), default=1)
    is_wide = _HAS_WIDE.search(heading)
    return max(longest, min(cell_len(heading), _NARROWEST_HEADING)) if is_wide else longest


class Prose(Text):
    """Text that may also break between wide characters."""

    def wrap(self, console: Console, width: int, **options: Any) -> Lines:
        if self.no_wrap or not _HAS_WIDE.search(self.plain):
            return super().wrap(console, width, **options)
        lines = self.divide(_breaks(self.plain, width))
        return Text("\n", overflow=self.overflow).join(lines).wrap(console, width, **options)


def _breaks(text: str, width: int) -> list[int]:
    breaks, used = [], 0
    for unit in _UNIT.finditer(text):
        if unit[0] == "\n":
            used = 0
            continue
        if used and used + cell_len(unit[0].rstrip()) > width:
            breaks.append(unit.start())
            used = 0
        used += cell_len(unit[0])
    return breaks
