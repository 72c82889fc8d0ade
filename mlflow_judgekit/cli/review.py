"""`judgekit review`: fill a review queue, and print its link."""

from typing import Any

import click

from mlflow_judgekit.cli.common import (
    concurrency_option,
    dry_run_option,
    max_calls_option,
    output_options,
    passing_option,
    recorded_option,
    show,
    trace_options,
)
from mlflow_judgekit.cli.files import file_options


@click.command()
@click.argument("name")
@click.option(
    "--pick",
    type=click.Choice(["random", "flips", "disagree", "conflicts", "second-look"]),
    default="random",
    show_default=True,
    help="A random sample; where the judge flips or versions disagree; reviewers' conflicts, for "
    "a ruling; or the labels of the last evaluation that are worth a second look.",
)
@click.option(
    "-n", "--n", type=click.IntRange(1), default=20, show_default=True, help="Traces to add."
)
@click.option(
    "--judge",
    "judges",
    metavar="NAME[@VERSION]|RUN_ID",
    multiple=True,
    help="A judge to run, an alignment whose two judges to run, or an evaluation to read. By "
    "default, NAME's latest version or two.",
)
@click.option(
    "--pool",
    type=click.IntRange(1),
    help="Most unlabelled traces to run the judges on: 100, or 300 between two judges.",
)
@click.option(
    "--repeats",
    type=click.IntRange(1),
    help="How many times to ask each judge about each trace: 5, or 1 between two judges.",
)
@click.option("--sessions", is_flag=True, help="List whole conversations to label.")
@click.option("--queue", help="The queue's name. By default, NAME and the way of picking.")
@file_options("classes")
@passing_option
@click.option("--reviewer", "reviewers", metavar="USER", multiple=True, help="Assign this user.")
@click.option(
    "--grant-access", is_flag=True, help="On Databricks, grant reviewers the permissions to review."
)
@recorded_option
@trace_options
@concurrency_option
@max_calls_option
@dry_run_option
@output_options
def command(name: str, as_json: bool, **options: Any) -> None:
    """Put traces in a review queue, for people to label.

    The queue asks for the label NAME, which is your judge's name, and for a reason.

    Traces that are picked for being hard are marked, and `evaluate` reports them apart. With two
    judges or an alignment, `--pick disagree` draws at random among their disagreements, and
    `compare` decides from those labels.

    \b
    Example:
      judgekit review refund_policy -n 40 --since 7d
      judgekit review refund_policy --pick flips
      judgekit review refund_policy --pick second-look
      judgekit review refund_policy --pick disagree --judge ALIGNMENT_RUN_ID -n 11
    """
    from mlflow_judgekit.workflows.review import review

    show(review(name, **options), as_json)
