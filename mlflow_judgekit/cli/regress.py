import contextlib
import sys
from typing import Any

import click

from mlflow_judgekit.cli import common
from mlflow_judgekit.cli.score import JUDGE, answer_options


def _weights(_context: object, _option: object, given: tuple[str, ...]) -> dict[str, float]:
    weights = {}
    for pair in given:
        try:
            category, weight = pair.rsplit("=", 1)
            weights[category] = float(weight)
        except ValueError:
            raise click.BadParameter(f"write it as CATEGORY=NUMBER, not {pair!r}.") from None
    return weights


@click.command("regress")
@click.argument("judge", metavar=JUDGE)
@click.argument("old")
@click.argument("new")
@click.option(
    "--fail-on",
    type=click.Choice(["never", "worse", "likely", "dropped"]),
    default="likely",
    show_default=True,
    help="When to exit with 1: on a proved regression or an incomplete test (worse), also on a "
    "likely regression (likely), or also on a fall that may be chance (dropped).",
)
@click.option("--questions", metavar="FILE", help="The questions, references and categories.")
@click.option("--by", metavar="TAG", help="The category's column or tag. By default, category.")
@click.option(
    "--weight",
    "weights",
    multiple=True,
    metavar="CATEGORY=N",
    callback=_weights,
    help="Count this category's questions N times.",
)
@click.option("--on", metavar="id|TAG", help="Pair on this, in place of the question's text.")
@click.option("--workers", type=click.IntRange(1), default=1, help="Calls to an app at a time.")
@answer_options
def command(judge: str, old: str, new: str, fail_on: str, as_json: bool, **options: Any) -> None:
    """Test whether a new version of an app gives worse replies.

    OLD and NEW are each a file of answers, tags.KEY=VALUE for the experiment's traces, or
    app.py:FUNCTION to call the app. The exit code is 1 if the new app does not pass.

    \b
    Example:
      judgekit regress faq.yaml old.json new.json --weight payments=2
      judgekit regress faq tags.version=v1 tags.version=v2
      judgekit regress faq old.json app.py:answer
    """
    from mlflow_judgekit.workflows.regress import regress

    # What an app prints must not end up in the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        result = regress(judge, old, new, **options)
    common.show(result, as_json)
    fails = {
        "never": False,
        "worse": result.regressed or result.incomplete,
        "likely": not result.passed,
        "dropped": not result.passed or result.dropped or bool(result.flagged),
    }
    sys.exit(1 if fails[fail_on] else 0)
