import sys
from typing import Any

import click

from mlflow_judgekit.cli import common


@click.command("watch")
@click.argument("judge", metavar="NAME[@VERSION]|FILE.yaml")
@click.option("--reference", metavar="RUN_ID", help="The evaluation to compare with from now on.")
@click.option(
    "--top-up",
    metavar="N",
    type=click.IntRange(1),
    help="Fill the random review queue until N recent traces wait for a label.",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=200,
    show_default=True,
    help="Most traces for each of the two checks.",
)
@common.labels_option
@common.concurrency_option
@common.max_calls_option
@common.dry_run_option
@common.output_options
def command(judge: str, as_json: bool, **options: Any) -> None:
    """Exit with 1 if the judge or its traffic has drifted. Run it weekly.

    It asks the judge again about the traces of an earlier evaluation, and tests the change against
    the judge's own noise. It also tests whether the judge does worse on the random labels that came
    since, which --labels and the filters narrow. To accept a change, run `evaluate` again.

    \b
    Example:
      judgekit watch refund_policy
      judgekit watch refund_policy --top-up 20
    """
    from mlflow_judgekit.workflows.watch import watch

    result = watch(judge, **options)
    common.show(result, as_json)
    sys.exit(1 if result.drifted else 0)
