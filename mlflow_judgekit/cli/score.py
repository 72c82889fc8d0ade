from typing import Any

import click

from mlflow_judgekit.cli import common
from mlflow_judgekit.cli.common import F
from mlflow_judgekit.cli.files import file_options
from mlflow_judgekit.labels.files.options import ANSWER_OPTIONS

JUDGE = "NAME[@VERSION]|FILE.yaml"


answer_file_options = file_options(*ANSWER_OPTIONS)


def answer_options(function: F) -> F:
    """How to read files of answers, and how to run the judge on them."""
    scale = click.option(
        "--scale",
        type=float,
        nargs=2,
        metavar="LOW HIGH",
        help="The range of scores, for a judge that declares none.",
    )
    function = common.dry_run_option(common.output_options(function))
    running = common.concurrency_option(common.max_calls_option(function))
    return answer_file_options(scale(common.passing_option(running)))


@click.command("score")
@click.argument("arguments", metavar=f"{JUDGE}... [FILE]", nargs=-1, required=True)
@click.option(
    "--rule",
    "rules",
    multiple=True,
    metavar="RULE",
    help="In place of the default rules: 'accuracy <= 3' or 'tags.category = payments'.",
)
@click.option("--queue", help="The review queue. By default, 'NAME (routed)'.")
@click.option("--no-queue", is_flag=True, help="List the answers for review, and queue nothing.")
@common.trace_options
@click.option("--limit", type=click.IntRange(1), help="Only this many of the newest traces.")
@common.recorded_option
@common.criteria_option
@answer_options
def command(
    arguments: tuple[str, ...],
    rules: tuple[str, ...],
    queue: str | None,
    no_queue: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Score replies, and queue the doubtful ones for people.

    It scores the rows of FILE, or the experiment's traces. By default an answer goes to people
    if the judge fails it, its accuracy is 2 or less, or its total is 12 or less (3 for each
    criterion). One that has no verdict, or is tagged high-risk, always does.

    \b
    Example:
      judgekit score faq.yaml answers.json
      judgekit score faq tone answers.json
      judgekit score faq --since 1d --rule 'accuracy <= 3'
    """
    from mlflow_judgekit.labels.resolve import is_path
    from mlflow_judgekit.workflows.score import score

    *others, last = arguments
    has_file = others and is_path(last) and not last.lower().endswith((".yaml", ".yml"))
    judges, data = (others, last) if has_file else (list(arguments), None)
    judge = judges if len(judges) > 1 else judges[0]
    wanted = not no_queue and (True if queue is None else queue)
    common.show(score(judge, data, rules=rules or None, queue=wanted, **options), as_json)
