"""Documents as HTML. Charts are inline SVG, so the reader's browser supplies the fonts."""

import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby
from typing import Any

import jinja2
from rich.cells import cell_len

from mlflow_judgekit.core.language import current_language
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.step import Step
from mlflow_judgekit.report import cards, figures, phrases, text
from mlflow_judgekit.report.document import Diff, Document, Link

# Every page says this near its start, so that it can be told from a file of the user's.
SIGNATURE = '<meta name="generator" content="mlflow-judgekit">'
# A text that is wider or has more lines is folded.
_LONG_TEXT_CELLS, _LONG_TEXT_LINES = 520, 7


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
            fit=partial(text.fit_on_page, document=document),
            fit_cards=partial(cards.fit_cards_on_page, document=document),
        )
    )
    return text.printable(html)


def _is_long(passage: str) -> bool:
    return cell_len(passage) > _LONG_TEXT_CELLS or passage.count("\n") >= _LONG_TEXT_LINES


def _around_steps(sentence: str) -> list[str]:
    """Split a message into words and the steps to type, in turn. Users' backticks stay text."""
    steps = "|".join(re.escape(step) for step in _steps_in(sentence))
    return re.split(f"`({steps})`", str(sentence)) if steps else [sentence]


def _steps_in(value: object) -> Iterator[Step]:
    if isinstance(value, Step):
        yield value
    elif isinstance(value, Message):
        for part in value.values.values():
            yield from _steps_in(part)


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
        "around_steps": _around_steps,
        "diff_runs": _diff_runs,
        "is_long": _is_long,
        "signature": SIGNATURE,
        "figures": figures,
        "language": current_language,
        "phrases": phrases,
        "clip": text.clip,
        "width": cell_len,
        "widest": lambda labels: max((cell_len(str(x)) for x in labels), default=0),
    }
    environment.globals.update(helpers)
    return environment
