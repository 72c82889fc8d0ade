from typing import Literal

import click

from mlflow_judgekit.cli import common
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined


@click.command("align")
@click.argument("judge", metavar="NAME[@VERSION]|FILE.yaml")
@common.labels_option
@click.option(
    "--guideline", multiple=True, help="Test your own guideline, and write none. Repeatable."
)
@click.option(
    "--writer", metavar="MODEL", help="The model that writes guidelines. By default, the judge's."
)
@click.option("--register", is_flag=True, help="Register the new judge, if it is recommended.")
@click.option(
    "--require",
    type=click.Choice(["better"]),
    help="With --register: only if it is proved better. For unattended jobs.",
)
@common.passing_option
@common.concurrency_option
@common.max_calls_option
@common.fresh_option
@common.dry_run_option
@common.output_options
def command(
    judge: str,
    labels: object,
    guideline: tuple[str, ...],
    writer: str | None,
    register: bool,
    require: Literal["better"] | None,
    passing: str | None,
    concurrency: int | None,
    max_calls: int | None,
    fresh: bool,
    as_json: bool,
) -> None:
    """Improve a judge with people's reasons, and test the gain.

    \b
    Example:
      judgekit align refund_policy --register
      judgekit align refund_policy --register --require better
      judgekit align refund_policy --guideline "The amount includes shipping."
    """
    from mlflow_judgekit.judges.registry import identify_registered, load_judge, require_registrable
    from mlflow_judgekit.workflows.align import align

    if require and not register:
        raise InputError("--require limits what is registered, so give --register too.")
    if register:
        require_registrable(load_judge(judge))
    alignment = align(
        judge,
        labels,
        guidelines=guideline or None,
        writer=writer,
        passing=passing,
        max_calls=max_calls,
        fresh=fresh,
        concurrency=concurrency,
    )
    common.show(alignment, as_json)
    if not register:
        return
    if alignment.recommendation == "keep":
        outcome = Message("Not registered, because the recommendation is to keep the judge.")
    elif require and alignment.decision != require:
        outcome = Message("Not registered, because it was not shown to be better.")
    elif (registered := identify_registered(alignment.register())).version:
        done = Message("Registered as version {version}.", version=registered.version)
        outcome = joined(done, registered.url, separator="\n  ")
    else:
        outcome = Message("Registered.")
    click.echo(str(outcome), err=True)
