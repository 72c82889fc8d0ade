"""A report as the MLflow UI shows it: two artifacts, and the run's description."""

import re
from dataclasses import replace

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.report.document import Document, Headline, Link, Note
from mlflow_judgekit.report.html import to_html
from mlflow_judgekit.report.markdown import to_markdown
from mlflow_judgekit.report.text import shorten
from mlflow_judgekit.tracking import links

# The size of a tag that every store accepts.
_MAX_DESCRIPTION_BYTES = 5000
_NO_LINKS = Note(
    Message("MLflow's viewer disables links on this page. They work in report.md."), minor=True
)


def report_files(document: Document, experiment_id: str, run_id: str) -> dict[str, str]:
    """Return report.html and report.md. Each says, under its conclusion, what the other is for."""
    page = Link(Message("See this report with its charts."), _html_url(experiment_id, run_id))
    return {
        "report.html": to_html(_with_note(document, _NO_LINKS)),
        "report.md": _inside_ui(to_markdown(_with_note(document, Note("", page)))),
    }


def description(document: Document, experiment_id: str, run_id: str) -> str:
    """Return the conclusion and the links. MLflow folds away all but the first few lines."""
    headline = next((b for b in document.blocks if isinstance(b, Headline)), Headline(""))
    report = Link(Message("Open the report."), links.report_url(experiment_id, run_id))
    blocks: list[Headline | Note] = [
        Note(shorten(joined(headline.answer, headline.text), 600), report),
        Headline("", next_step=headline.next_step, command=headline.command),
    ]
    itself = (None, links.run_url(experiment_id, run_id), report.url)
    notes = [block for block in document.blocks if isinstance(block, Note)]
    blocks += [note for note in notes if note.link and note.link.url not in itself]
    while len((text := to_markdown(Document("", blocks))).encode()) > _MAX_DESCRIPTION_BYTES:
        blocks.pop()
    return _inside_ui(text)


def _html_url(experiment_id: str, run_id: str) -> str | None:
    """MLflow's viewer stays on its file if only the part after # changes. A query reloads it."""
    url = links.report_url(experiment_id, run_id, "report.html")
    return url and url.replace("/#/", f"/?report={run_id}#/", 1)


def _with_note(document: Document, note: Note) -> Document:
    return replace(document, blocks=[*document.blocks[:1], note, *document.blocks[1:]])


def _inside_ui(markdown: str) -> str:
    """Make links relative where the UI's address is only a guess, so they work on any port."""
    return re.sub(rf"\]\({re.escape(links.LOCAL_UI)}/(?=[#?])", "](", markdown)
