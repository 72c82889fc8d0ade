"""A progress bar on stderr, for a person who is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mlflow_judgekit.report.result import in_notebook
from mlflow_judgekit.report.text import printable


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`, which any thread may call. A log or a pipe is left clean."""
    notebook = in_notebook()
    if total == 0 or not (notebook or sys.stderr.isatty()):
        yield lambda steps=1: None
        return

    from rich import progress as bars
    from rich.console import Console

    # In a notebook rich would need ipywidgets. A carriage return redraws a line everywhere.
    console = Console(stderr=True, force_jupyter=False, force_terminal=notebook or None)
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(20),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=console,
        transient=not notebook,
        refresh_per_second=1 if notebook else 4,
        redirect_stdout=False,
        redirect_stderr=not notebook,
    ) as bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda steps=1: bar.advance(task, steps)
