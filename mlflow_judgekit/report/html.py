"""Documents as HTML. Charts are inline SVG, so the reader's browser supplies the fonts."""

from functools import cache, partial
from itertools import groupby, takewhile
from typing import Any

import jinja2
from rich.cells import cell_len

from mlflow_judgekit.core.language import current_language
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.report import cards, figures, phrases, text
from mlflow_judgekit.report.document import Diff, Document, Link, Note

# Every page says this near its start, so that it can be told from a file of the user's.
SIGNATURE = '<meta name="generator" content="mlflow-judgekit">'
# About how wide a line of a card or of a table's cell is.
_LINE_CELLS = 60


def to_html(document: Document) -> str:
    """Return a page that needs no other file, script or font."""
    return _render(document, page=True)


def to_fragment(document: Document) -> str:
    """Return HTML for a notebook cell. It takes the host's colours and restyles nothing there."""
    return _render(document, page=False)


def _render(document: Document, *, page: bool) -> str:
    html = (
        _environment()
        .get_template("document.html")
        .render(
            document=document,
            page=page,
            footer_place=_footer_place(document),
            fit=partial(text.fit_on_page, document=document),
            fit_cards=partial(cards.fit_cards_on_page, document=document),
        )
    )
    return text.printable(html)


def _is_long(passage: str, lines: int) -> bool:
    """Say whether folding a text to that many lines is likely to hide a good part of it."""
    return cell_len(passage) > _LINE_CELLS * (lines + 2) or passage.count("\n") >= lines + 2


def _is_too_wide_for_phone(table: text.FittedTable) -> bool:
    """Say whether each row must become a list. A grid of figures is better left to scroll."""
    has_prose = any(cell_len(cell.text) > _LINE_CELLS / 2 for row in table.rows for cell in row)
    has_words = not all(table.numeric[1:])
    return len(table.columns) > 3 and (has_prose or has_words)


def _footer_place(document: Document) -> int | None:
    """Return the place of the first of the closing notes, if they hold the links to MLflow."""
    notes = list(takewhile(lambda block: isinstance(block, Note), reversed(document.blocks)))
    has_link = any(isinstance(note, Note) and note.link for note in notes)
    return len(document.blocks) - len(notes) if has_link else None


def _diff_runs(diff: Diff) -> list[tuple[str, list[str]]]:
    """Return each run of added, removed or unchanged lines after its sign."""
    runs = groupby(text.diff_lines(diff), key=lambda pair: pair[0])
    return [(sign, [line for _, line in run]) for sign, run in runs]


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mlflow_judgekit.report"),
        autoescape=True,
        # Older releases of MarkupSafe would escape a Message's English wording.
        finalize=lambda value: str(value) if isinstance(value, Message) else value,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    helpers: dict[str, Any] = {
        "kind": lambda block: type(block).__name__,
        "Link": Link,
        "address": text.address,
        "around_steps": text.around_steps,
        "steps_in": text.steps_in,
        "diff_runs": _diff_runs,
        "is_long": _is_long,
        "is_too_wide_for_phone": _is_too_wide_for_phone,
        "signature": SIGNATURE,
        "figures": figures,
        "language": current_language,
        "phrases": phrases,
        "clip": text.clip,
        "width": cell_len,
    }
    environment.globals.update(helpers)
    return environment
