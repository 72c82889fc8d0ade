"""The `judgekit` command."""

import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from mlflow_judgekit.cli.common import fail
from mlflow_judgekit.cli.language import add_language_option
from mlflow_judgekit.core.errors import JudgekitError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.secrets import redact
from mlflow_judgekit.core.step import in_terminal

CRASHED = 4
INTERRUPTED = 130
OUTPUT_CLOSED = 141

# Each is the module of that name in this package, which defines `command`.
COMMANDS = (
    "demo",
    "judge",
    "labels",
    "review",
    "evaluate",
    "align",
    "compare",
    "agreement",
    "gate",
    "watch",
    "history",
    "score",
    "regress",
    "estimate",
    "cascade",
    "probe",
)


class Judgekit(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__package__}.{cmd_name}").command
        add_language_option(command)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # click cannot suggest a command that has not been loaded.
        name = args[0]
        if name not in COMMANDS and not ctx.resilient_parsing:
            for close in get_close_matches(name, COMMANDS, n=1):
                ctx.fail(f"No such command {name!r}. Did you mean {close!r}?")
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exit_codes():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_codes(), in_terminal():
            return super().invoke(ctx)


@contextmanager
def _exit_codes() -> Iterator[None]:
    """Give each failure its own code. click and Python would exit with 1, as a failed gate does."""
    try:
        yield
    except JudgekitError as error:
        fail(str(error), error.exit_code)
    except (KeyboardInterrupt, click.Abort):
        fail(Message("Interrupted. Run the same command again to continue."), INTERRUPTED)
    except (click.UsageError, click.exceptions.Exit):
        raise
    except click.ClickException as error:
        fail(error.format_message(), JudgekitError.exit_code)
    except BrokenPipeError:
        # Python would fail again on flushing the output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(OUTPUT_CLOSED)
    except Exception:
        message = Message(
            "judgekit crashed, so there is no result. Please report this, with the lines below.\n"
            "{traceback}",
            traceback=redact(traceback.format_exc().rstrip()),
        )
        fail(message, CRASHED)


@click.group(cls=Judgekit, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mlflow-judgekit")
def main() -> None:
    """Find out whether an LLM judge can be trusted, and make it better.

    MLFLOW_TRACKING_URI and MLFLOW_EXPERIMENT_NAME choose the store and the experiment.
    Without them, the store is mlflow.db in the current folder.

    \b
    Example:
      judgekit judge create refund.yaml
      judgekit labels import labels.csv --judge refund_policy
      judgekit evaluate refund_policy
      judgekit align refund_policy --register
      judgekit compare refund_policy@1 refund_policy@2

    \b
    Exit codes: 0 done, 1 a gate did not pass or watch found drift,
    2 bad usage or input, 3 the judge could not be run, 4 an unexpected crash.
    """
    # MLflow announces every table that it creates; its warnings still show.
    logging.disable(logging.INFO)


add_language_option(main)
