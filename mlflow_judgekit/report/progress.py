"""A progress bar on stderr, for a person who is watching."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from mlflow_judgekit.report.result import in_notebook
from mlflow_judgekit.report.text import printable

Advance = Callable[..., None]


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Advance]:
    """Yield `advance(steps=1)`, which any thread may call. A log or a pipe is left clean."""
    shown: AbstractContextManager[Advance]
    if total != 0 and in_notebook():
        shown = _line(printable(description), total)
    elif total != 0 and sys.stderr.isatty():
        shown = _bar(printable(description), total)
    else:
        shown = nullcontext(lambda steps=1: None)
    with shown as advance:
        yield advance


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[Advance]:
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(20),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps=1: bar.advance(task, steps)


@contextmanager
def _line(description: str, total: int | None) -> Iterator[Advance]:
    """A notebook understands a carriage return, but not a terminal's other controls."""
    from rich.cells import cell_len

    lock = threading.Lock()
    done, drawn = 0, time.monotonic()

    def text() -> str:
        return f"{description} {done:,}" + (f"/{total:,}" if total else "")

    def draw(line: str) -> None:
        print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def advance(steps: int = 1) -> None:
        nonlocal done, drawn
        with lock:
            done += steps
            if time.monotonic() - drawn > 0.5:
                drawn = time.monotonic()
                draw(text())

    draw(text())
    try:
        yield advance
    finally:
        # Erase the line, or each round of an alignment would leave one behind.
        draw(" " * cell_len(text()) + "\r")
