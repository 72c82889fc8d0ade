from typing import Any

import click

from mlflow_judgekit.cli import common


@click.command("evaluate")
@click.argument("judges", metavar="NAME[@VERSION]|FILE.yaml...", nargs=-1, required=True)
@common.labels_option
@common.recorded_option
@common.repeats_option
@click.option("--by", multiple=True, metavar="TAG", help="Slice by these tags only.")
@click.option(
    "--classes",
    metavar="A,B,…",
    callback=common.split_commas,
    help="The scale, for a judge that declares none.",
)
@common.concurrency_option
@common.max_calls_option
@common.dry_run_option
@common.passing_option
@common.threshold_option
@common.order_option
@common.criteria_option
@common.output_options
def command(
    judges: tuple[str, ...],
    by: tuple[str, ...],
    concurrency: int | None,
    max_calls: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure a judge against people's labels, and log the run.

    Several judges, or the criteria of a rubric, are each measured on their own labels.

    \b
    Example:
      judgekit evaluate refund_policy
      judgekit evaluate refund_policy@1 --repeats 3 --by category --json
      judgekit evaluate refund_policy tone
      judgekit evaluate refund_policy --recorded --since 30d
    """
    from mlflow_judgekit.workflows.evaluate import evaluate

    given = judges if len(judges) > 1 else judges[0]
    result = evaluate(given, by=by or None, concurrency=concurrency, max_calls=max_calls, **options)
    common.show(result, as_json)
