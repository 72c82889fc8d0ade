import sys

import click

from mlflow_judgekit.cli import common
from mlflow_judgekit.core.errors import JudgeError


def _costs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    costs = {}
    for text in given:
        name, _equals, dollars = text.rpartition("=")
        try:
            costs[name] = float(dollars)
        except ValueError:
            raise click.BadParameter(f"{text!r} is not like typesafe:/jev=0.05.") from None
    return costs


@click.command("compare")
@click.argument("baseline")
@click.argument("candidates", nargs=-1)
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="MODEL",
    help="Try the baseline's prompt on this model. Give two or more, or one to compare with the "
    "judge's own.",
)
@click.option(
    "--margin",
    type=float,
    default=0.1,
    show_default=True,
    help="Kappa that a cheaper judge may lose to the best.",
)
@click.option(
    "--cost",
    "costs",
    multiple=True,
    callback=_costs,
    metavar="NAME=DOLLARS",
    help="What 1,000 verdicts of this judge or model cost, where MLflow does not know.",
)
@common.labels_option
@common.adaptive_repeats_option
@common.concurrency_option
@common.max_calls_option
@common.fresh_option
@common.dry_run_option
@common.passing_option
@common.output_options
def command(
    baseline: str,
    candidates: tuple[str, ...],
    models: tuple[str, ...],
    margin: float,
    costs: dict[str, float],
    labels: object,
    repeats: int | None,
    concurrency: int | None,
    max_calls: int | None,
    fresh: bool,
    passing: str | None,
    as_json: bool,
) -> None:
    """Decide which judge is better, and which is the best value.

    Each is NAME[@VERSION], a YAML file, or the run id of an evaluation, which takes no call. An
    alignment's run id stands for both of its judges. If a judge cannot be run, the others still
    are, and the exit code is 3.

    \b
    Example:
      judgekit compare refund_policy@1 refund_policy@2
      judgekit compare ALIGNMENT_RUN_ID
      judgekit compare refund_policy --model openai:/gpt-5.4 --model openai:/gpt-5.4-mini
    """
    from mlflow_judgekit.workflows.compare import compare

    comparison = compare(
        baseline,
        candidates,
        labels,
        models=models,
        margin=margin,
        costs=costs,
        repeats=repeats,
        concurrency=concurrency,
        max_calls=max_calls,
        fresh=fresh,
        passing=passing,
    )
    common.show(comparison, as_json)
    if comparison.failed:
        sys.exit(JudgeError.exit_code)
