"""Documents as Markdown, for MLflow's artifact viewer, run descriptions and pull requests."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from mlflow_judgekit.core.step import Step
from mlflow_judgekit.report import phrases
from mlflow_judgekit.report.cards import UNFOLDED, FittedCards, fit_cards_on_page
from mlflow_judgekit.report.document import (
    Block,
    Card,
    Cards,
    Code,
    Diff,
    Document,
    Headline,
    Link,
    Note,
    Table,
)
from mlflow_judgekit.report.figures import as_table
from mlflow_judgekit.report.text import (
    DASH,
    FittedTable,
    address,
    around_steps,
    clip,
    diff_lines,
    fit_on_page,
    printable,
    steps_in,
)

# Entities where some renderer, such as the one for MLflow's run descriptions, ignores a backslash.
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "&#96;", "$": "&#36;", "\\": "&#92;"}
_ESCAPES = str.maketrans(_ENTITIES | {mark: f"\\{mark}" for mark in "*[]|~#"})
_WORDS = re.compile(r"([\w.+:/@?=%-]+)", re.ASCII)
_AUTOLINK = re.compile(r"://|www\.|@", re.IGNORECASE)
_EMPHASIS = re.compile(r"(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_EMOJI = re.compile(r":(?=[\w+-]+:)", re.ASCII)
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+=]))(.)")


def to_markdown(document: Document) -> str:
    title = [f"# {_inline(document.title)}"] if document.title else []
    parts = [_block(block, document) for block in document.blocks]
    return "\n\n".join([*title, *parts]) + "\n"


def _block(block: Block, document: Document) -> str:
    if isinstance(block, Headline):
        label = f"**{_inline(phrases.NEXT)}**"
        next_step = f"\n\n{label} {_paragraph(block.next_step)}" if block.next_step else ""
        command = f"\n\n{_fenced(printable(block.command), 'text')}" if block.command else ""
        answer = f"**{_inline(str(block.answer).strip())}**\n\n" if block.answer else ""
        return (answer + _paragraph(block.text) + next_step + command).strip()
    if isinstance(block, Note):
        link = f" {_link(block.link)}" if block.link else ""
        return (_paragraph(block.text) + link).strip()
    if isinstance(block, Code):
        body = _fenced(printable(block.text), "text")
    elif isinstance(block, Cards):
        body = _cards(fit_cards_on_page(block, document, UNFOLDED))
    elif isinstance(block, Diff):
        body = _fenced("\n".join(f"{sign} {line}" for sign, line in diff_lines(block)), "diff")
    else:
        body = _table(fit_on_page(block if isinstance(block, Table) else as_table(block), document))
    return f"## {_inline(block.title)}\n\n{body}" if block.title else body


def _cards(shown: FittedCards) -> str:
    overview = "\n".join(f"- {_paragraph(clip(group.title, 200))}" for group in shown.overview)
    parts = [_paragraph(shown.caption), overview]
    for group in shown.groups:
        parts += [f"### {_inline(group.title)}"] if group.title else []
        parts += map(_card, group.cards)
    return "\n\n".join(filter(None, parts))


def _card(card: Card) -> str:
    fields = [
        (part.label, _link(Link(part.text, part.url)) if part.url else _paragraph(part.text))
        for part in (*card.earlier, *card.passages)
    ]
    fields += [
        (one.who, " – ".join(map(_paragraph, filter(None, (one.verdict, one.reason)))))
        for one in card.opinions
    ]
    # The further lines of an item are indented, so that they stay in it.
    items = (
        f"- **{_inline(name)}:** {text}".replace("\n", "\n  ") for name, text in fields if text
    )
    return "\n".join([f"#### {_link(card.link) or DASH}", "", *items])


def _table(table: FittedTable) -> str:
    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    # Renderers differ on a bar inside code in a cell, so such a step stays text.
    steps = [step for step in table.steps if "|" not in step]
    lines = [
        row(map(_inline, table.columns)),
        row("--:" if numeric else "---" for numeric in table.numeric),
        *(row(_link(cell, steps) for cell in cells) for cells in table.rows),
    ]
    body = "\n".join(lines) if table.rows else _inline(phrases.EMPTY_TABLE)
    return f"{body}\n\n{_paragraph(table.caption, table.steps)}".rstrip()


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _link(link: Link, steps: Sequence[Step] = ()) -> str:
    url = address(link)
    text = _with_steps(link.text, steps)
    return f"[{text}]({quote(url, safe=':/#?&=%@+,')})" if url else text


def _paragraph(text: str, steps: Sequence[Step] = ()) -> str:
    lines = filter(None, map(str.rstrip, printable(text).split("\n")))
    return "  \n".join(_line(line, steps or steps_in(text)) for line in lines)


def _line(line: str, steps: Sequence[Step]) -> str:
    """Markdown drops leading spaces, which carry meaning in a reply that holds code."""
    words = line.lstrip()
    indent = "&nbsp;" * len(line.removesuffix(words).expandtabs(4))
    return indent + _BLOCK_START.sub(r"\1\\\2", _with_steps(words, steps))


def _with_steps(line: str, steps: Sequence[Step]) -> str:
    """Escape a line, and set the steps in it as code. A step that holds code of its own is text."""
    parts = around_steps(line, [step for step in steps if "`" not in step and step.isprintable()])
    return "".join(f"`{part}`" if place % 2 else _inline(part) for place, part in enumerate(parts))


def _inline(text: str) -> str:
    """Escape text for one line. Renderers link an address even if escaped, so it becomes code."""
    parts, plain = [], ""
    for word in _WORDS.split(printable(text).replace("\n", " ↵ ")):
        if _AUTOLINK.search(word):
            code = word.rstrip(".:?") if _AUTOLINK.search(word.rstrip(".:?")) else word
            parts += [_escape(plain), f"`{code}`"]
            plain = word[len(code) :]
        else:
            plain += word
    return "".join([*parts, _escape(plain)])


def _escape(text: str) -> str:
    return _EMPHASIS.sub(r"\\_", _EMOJI.sub("&#58;", text.translate(_ESCAPES)))
