import click

from mlflow_judgekit.cli import common


@click.command("cascade")
@click.argument("cheap")
@click.argument("strong")
@common.labels_option
@click.option(
    "--max-loss",
    type=float,
    default=0.02,
    show_default=True,
    help="Kappa that may be lost to the strong judge alone.",
)
@click.option("--name", help="The scorer's name. By default, the strong judge's.")
@click.option("--save", metavar="FILE.json", help="Write the cascade here, for load_cascade.")
@common.passing_option
@common.concurrency_option
@common.max_calls_option
@common.dry_run_option
@common.output_options
def command(
    cheap: str,
    strong: str,
    labels: object,
    max_loss: float,
    name: str | None,
    save: str | None,
    passing: str | None,
    concurrency: int | None,
    max_calls: int | None,
    as_json: bool,
) -> None:
    """Let a cheap judge answer when sure, and a strong one otherwise.

    Each is NAME[@VERSION] or a YAML file. By default, the labels are those with the strong
    judge's name.

    \b
    Example:
      judgekit cascade quick.yaml refund_policy --save cascade.json
    """
    from mlflow_judgekit.workflows.cascade import cascade

    result = cascade(
        cheap,
        strong,
        labels,
        max_loss=max_loss,
        name=name,
        save=save,
        passing=passing,
        concurrency=concurrency,
        max_calls=max_calls,
    )
    common.show(result.figures, as_json)
