from typing import Any

import click

from mlflow_judgekit.cli import common
from mlflow_judgekit.cli.files import file_options
from mlflow_judgekit.labels.files.options import LABEL_OPTIONS


@click.command("agreement")
@click.argument("file")
@click.option(
    "--human",
    "--label",
    multiple=True,
    metavar="COL[,COL…]",
    help="People's labels. Several columns are reviewers, who vote. By default, found as by "
    "`labels import`.",
)
@click.option(
    "--judge",
    multiple=True,
    required=True,
    metavar="COL[,COL…]",
    help="One judge's verdicts, a column for each repeat. Give it again for another judge.",
)
@click.option("--by", multiple=True, metavar="COL", help="Also measure each value of this column.")
@file_options(*(name for name in LABEL_OPTIONS if name != "label"))
@common.passing_option
@common.output_options
def command(
    file: str,
    human: tuple[str, ...],
    judge: tuple[str, ...],
    by: tuple[str, ...],
    classes: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure verdicts that are in a file, with no model or store.

    FILE is CSV, TSV, xlsx, JSON or JSON Lines, with people's labels beside the verdicts.

    \b
    Example:
      judgekit agreement results.csv --human label --judge verdict --by category
      judgekit agreement results.csv --human label --judge old_1,old_2 --judge new_1,new_2
    """
    from mlflow_judgekit.workflows.agreement import agreement

    listed = classes.split(",") if classes else None
    common.show(agreement(file, human or None, judge, by=by, classes=listed, **options), as_json)
