"""What the renderers and their templates say on their own, around a document's blocks."""

from mlflow_judgekit.core.message import Message, plural

NEXT = Message("Next:")
EMPTY_TABLE = Message("None.")
TEXT_IS_CUT = Message("Long text is cut at “…”.")
FULL_IN_PYTHON = Message("Cut to one screen. show(full=True) shows the rest.")
FULL_IN_TERMINAL = Message(
    "Cut to one screen. --full shows the rest, and --html FILE saves a page."
)
SHOW_ALL = Message("Show all")
SHOW_LESS = Message("Show less")
BARS_AND_DOTS = Message(
    "The bar is the 95% interval: how far the figure could move on other traces. Each small dot "
    "is one run."
)


def row_count(rows: int) -> Message:
    return plural("{n:,} row", "{n:,} rows", n=rows)


def showing_rows(shown: int, total: int) -> Message:
    return Message("Showing {shown:,} of {total:,} rows.", shown=shown, total=total)


def showing_cases(shown: int, total: int) -> Message:
    return Message("Showing {shown:,} of {total:,} cases.", shown=shown, total=total)


def showing_lines(shown: int, total: int) -> Message:
    return Message("Showing {shown:,} of {total:,} lines.", shown=shown, total=total)


def more_cases(cases: int) -> Message:
    return plural("{n:,} more case", "{n:,} more cases", n=cases)


def more_messages(messages: int) -> Message:
    return plural("{n:,} more message", "{n:,} more messages", n=messages)


def earlier_messages(messages: int) -> Message:
    return plural("{n:,} earlier message", "{n:,} earlier messages", n=messages)


def unchanged_lines(lines: int) -> Message:
    return plural("{n:,} unchanged line", "{n:,} unchanged lines", n=lines)


def showing_columns(shown: int, total: int) -> Message:
    return Message("Showing {shown:,} of {total:,} columns.", shown=shown, total=total)


def points_left_off(points: int) -> Message:
    return plural("The first point is left off.", "The first {n:,} points are left off.", n=points)
