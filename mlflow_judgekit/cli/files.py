"""The options that say how to read a file."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import click

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.labels.files.options import LABEL_OPTIONS, QUOTINGS, OptionError

F = TypeVar("F", bound=Callable[..., Any])

_COLUMNS = {
    "id": "The column of ids. Any column option also takes a path such as data.id, or none.",
    "trace_id": "The column of MLflow's trace ids.",
    "inputs": "The column of questions, or several with commas between them.",
    "outputs": "The column of replies.",
    "label": "The column of people's labels, or one for each reviewer with commas between them.",
    "reason": "The column of their reasons.",
    "reviewer": "The column that names who gave each label.",
    "expectations": "The column of reference answers.",
    "conversation": "The column of messages, for labels on whole conversations.",
    "session": "Rows that share this column are one conversation, which is labelled as a whole.",
    "ruling": "The column of rulings, which outrank all votes.",
}
_OPTIONS: dict[str, dict[str, Any]] = {
    **{role: {"metavar": "COLUMN", "help": text} for role, text in _COLUMNS.items()},
    "classes": {"metavar": "A,B,...", "help": "Every label that is allowed."},
    "encoding": {"help": "The file's encoding, such as cp932. By default, UTF-8."},
    "sheet": {"help": "The sheet of a workbook."},
    "quoting": {
        "type": click.Choice(QUOTINGS),
        "help": "How CSV or TSV is quoted. By default, as makes its rows fit the header.",
    },
}


def file_options(*names: str, hidden: bool = False) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for name in reversed(names):
            flag = f"--{name.replace('_', '-')}"
            command = click.option(flag, hidden=hidden, **_OPTIONS[name])(command)
        return command

    return apply


# A verb's --classes is its own, since it describes stored labels too.
LABEL_FILE = tuple(name for name in LABEL_OPTIONS if name != "classes")


def label_file_options(command: F) -> F:
    """Give a command with --labels the options of `labels import`, which its help leaves out."""

    @functools.wraps(command)
    def run(**options: Any) -> Any:
        try:
            return command(**options)
        except InputError as error:
            # In Python these verbs have no file options, so the error sends users to an import.
            flags = click.get_current_context().params
            if isinstance(error.__cause__, OptionError) and error.__cause__.option in flags:
                raise error.__cause__ from None
            raise

    return file_options(*LABEL_FILE, hidden=True)(cast(F, run))
