import sys
from typing import Any

import click

from mlflow_judgekit.cli import common


@click.command("gate")
@click.argument("judge")
@click.option(
    "--min-kappa",
    type=float,
    help="Kappa's whole interval must be above this. By default 0.6, or 0 with --baseline.",
)
@click.option("--baseline", metavar="JUDGE", help="It must be shown to be no worse than this one.")
@click.option("--margin", type=float, help="The loss of kappa to rule out. By default, 0.1.")
@common.labels_option
@common.adaptive_repeats_option
@common.concurrency_option
@common.max_calls_option
@common.fresh_option
@common.dry_run_option
@common.passing_option
@common.threshold_option
@common.order_option
@common.output_options
def command(judge: str, as_json: bool, **options: Any) -> None:
    """Exit with 1 unless the judge is shown to be trustworthy.

    JUDGE is NAME[@VERSION], a YAML file, or the run id of an evaluation, which takes no call.

    \b
    Example:
      judgekit gate refund_policy --min-kappa 0.6
      judgekit gate refund.yaml --baseline refund_policy --labels labels.csv
    """
    from mlflow_judgekit.workflows.gate import gate

    result = gate(judge, **options)
    common.show(result, as_json)
    sys.exit(0 if result else 1)
