import click

from mlflow_judgekit.cli import common


@click.command("align")
@click.argument("judge", metavar="NAME[@VERSION]|FILE.yaml")
@common.labels_option
@click.option("--guideline", multiple=True, help="Test this text; none is written. Repeatable.")
@click.option("--writer", metavar="MODEL", help="Words the guidelines. By default, the judge's.")
@click.option("--register", is_flag=True, help="Register the new judge, if it proved better.")
@common.concurrency_option
@common.max_calls_option
@common.json_option
def command(
    judge: str,
    labels: str | None,
    guideline: tuple[str, ...],
    writer: str | None,
    register: bool,
    concurrency: int | None,
    max_calls: int | None,
    as_json: bool,
) -> None:
    """Append guidelines from people's reasons, and verify the gain.

    \b
    Example:
      judgekit align refund_policy --register
      judgekit align refund_policy --guideline "The amount includes shipping."
    """
    from mlflow_judgekit.judges.registry import load_judge, require_registrable
    from mlflow_judgekit.workflows.align import align

    loaded = load_judge(judge)
    if register:
        require_registrable(loaded)
    alignment = align(
        loaded,
        labels,
        guidelines=guideline or None,
        writer=writer,
        max_calls=max_calls,
        concurrency=concurrency,
    )
    common.show(alignment, as_json)
    if register and alignment.decision == "better":
        version = alignment.register().scorer_version
        click.echo(f"Registered as version {version}." if version else "Registered.", err=True)
    elif register:
        click.echo("Not registered, because it was not shown to be better.", err=True)
