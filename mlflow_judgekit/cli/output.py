"""--full and --html, which every command takes. Their values wait in click's context."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.files import reason_of, write_whole
from mlflow_judgekit.core.message import Message

if TYPE_CHECKING:
    from mlflow_judgekit.report.result import Rendered

_FULL, _PAGE = "judgekit.full", "judgekit.page"
_START_OF_PAGE = 300


def _keep_full(context: click.Context, _: click.Parameter, full: bool) -> None:
    context.meta[_FULL] = full


def _keep_page(context: click.Context, _: click.Parameter, given: str | None) -> None:
    # The path is checked while the arguments are read, and so before any paid call.
    context.meta[_PAGE] = None if given is None else _checked(given)


full_option = click.option(
    "--full",
    is_flag=True,
    expose_value=False,
    callback=_keep_full,
    help="Print the whole report, not one screen of it.",
)
html_option = click.option(
    "--html",
    metavar="FILE",
    expose_value=False,
    callback=_keep_page,
    help="Also save the whole report as one HTML page.",
)


def print_report(result: "Rendered", ending: str | None = None) -> None:
    from mlflow_judgekit.report import terminal
    from mlflow_judgekit.report.document import Note

    document = result.document()
    if ending:
        document = replace(document, blocks=[*document.blocks, Note(ending)])
    terminal.show(document, full=bool(_chosen(_FULL)))


@contextmanager
def saving_page(result: "Rendered") -> Iterator[Message | None]:
    """Save the page if one was asked for, and yield a sentence that says so.

    A failure is raised only after the block, so that a result which was paid for is still printed.
    """
    if (path := _chosen(_PAGE)) is None:
        yield None
        return
    try:
        write_whole(_checked(str(path)).resolve(), result.to_html().encode())
    except InputError:
        yield None
        raise
    yield Message("Saved the report as {path}.", path=path)


def _chosen(key: str) -> Any:
    context = click.get_current_context(silent=True)
    return context.meta.get(key) if context else None


def _checked(given: str) -> Path:
    path = Path(os.path.expanduser(given))
    if given.startswith("-") or given.endswith(("/", os.sep)) or os.path.isdir(path):
        raise InputError(
            "--html needs a file's name, such as report.html, not {given!r}.", given=given
        )
    try:
        folder = Path(os.path.realpath(path)).parent
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise InputError(
                "Cannot write {path}: its folder does not exist, or is read-only.", path=path
            )
        is_free = _is_free(path)
    except OSError as error:
        raise InputError(
            "Cannot write {target}: {reason}. Check the path.", target=path, reason=reason_of(error)
        ) from error
    if not is_free:
        raise InputError(
            "{path} exists and is not a judgekit report, so it is left alone. Give --html another "
            "name.",
            path=path,
        )
    return path


def _is_free(path: Path) -> bool:
    """Say whether a page may be written here: there is no file, an empty one, or an older page."""
    from mlflow_judgekit.report.html import SIGNATURE

    try:
        path.stat()
    except FileNotFoundError:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_START_OF_PAGE)
    return not start or (start.startswith(b"<!doctype html>") and SIGNATURE.encode() in start)
