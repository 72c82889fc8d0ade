import click

from mlflow_judgekit.cli import common


@click.command("history")
@click.argument("name")
@common.output_options
def command(name: str, as_json: bool) -> None:
    """Show a judge's kappa by version and date.

    It marks where the labels or the provider's model changed, where `watch` found drift, and
    evaluations on traces that the judge learned from. No model is called.

    \b
    Example:
      judgekit history refund_policy
    """
    from mlflow_judgekit.workflows.history import history

    common.show(history(name), as_json)
