import click

from mlflow_judgekit.cli import common


@click.command("compare")
@click.argument("baseline")
@click.argument("candidate")
@common.labels_option
@common.repeats_option
@common.concurrency_option
@common.max_calls_option
@common.json_option
def command(
    baseline: str,
    candidate: str,
    labels: str | None,
    repeats: int,
    concurrency: int | None,
    max_calls: int | None,
    as_json: bool,
) -> None:
    """Decide whether one judge is better than another.

    Each is NAME[@VERSION], a YAML file, or the run id of an evaluation, which takes no call.

    \b
    Example:
      judgekit compare refund_policy@1 refund_policy@2
    """
    from mlflow_judgekit.workflows.compare import compare

    comparison = compare(
        baseline, candidate, labels, repeats=repeats, concurrency=concurrency, max_calls=max_calls
    )
    common.show(comparison, as_json)
