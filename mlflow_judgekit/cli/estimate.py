from typing import Any

import click

from mlflow_judgekit.cli import common
from mlflow_judgekit.cli.score import JUDGE, answer_file_options


@click.command("estimate")
@click.argument("judge", metavar=JUDGE)
@click.argument("traces", metavar="[FILE]", required=False)
@common.source_option
@click.option("--evaluation", metavar="RUN_ID", help="Take the judge's errors from this run.")
@click.option(
    "--random-sample/--no-random-sample",
    default=None,
    help="Whether the labels are a random draw from these traces. By default, only if `review` "
    "drew them from these traces, or if all are labelled.",
)
@click.option("--by", type=click.Choice(["day", "week"]), help="Show whether quality is falling.")
@click.option("--timezone", default="UTC", show_default=True, help="Where days begin, for --by.")
@click.option("--sample", type=click.IntRange(1), help="Score only this many, drawn at random.")
@common.trace_options
@answer_file_options
@common.recorded_option
@common.passing_option
@common.concurrency_option
@common.max_calls_option
@common.fresh_option
@common.dry_run_option
@common.output_options
def command(judge: str, traces: str | None, as_json: bool, **options: Any) -> None:
    """Estimate the share of traces that people would pass.

    It scores the experiment's traces, or the rows of FILE, and allows for the errors
    that the judge makes on labelled traces.

    \b
    Example:
      judgekit estimate refund_policy --since 30d --by week --timezone Asia/Tokyo
    """
    from mlflow_judgekit.workflows.estimate import estimate

    common.show(estimate(judge, traces, **options), as_json)
