"""`judgekit labels`: import, export and check people's labels."""

from dataclasses import replace
from typing import Any

import click

from mlflow_judgekit.cli.common import output_options, passing_option, show, trace_options
from mlflow_judgekit.cli.files import file_options
from mlflow_judgekit.labels.files.options import LABEL_OPTIONS

_judge_option = click.option(
    "--judge",
    "name",
    metavar="NAME",
    help="The labels' name. Needed if the experiment has several.",
)


@click.group()
def command() -> None:
    """Import, export and check people's labels.

    \b
    Example:
      judgekit labels import labels.csv --judge refund_policy
      judgekit labels check refund_policy
      judgekit labels export labels.xlsx --judge refund_policy
    """


@command.command("import")
@click.argument("file")
@click.option(
    "--judge",
    "name",
    metavar="NAME",
    help="The judge that the labels are for. By default, the name of their column.",
)
@file_options(*LABEL_OPTIONS)
@output_options
def import_command(file: str, name: str | None, as_json: bool, **options: Any) -> None:
    """Store a file's rows as traces with people's labels.

    FILE is CSV, TSV, xlsx, JSON or JSON Lines.

    The columns are id, inputs, outputs, label, reason, reviewer and expectations; any others
    become tags. With a trace_id column, the labels go on those traces. Nothing is stored unless
    the whole file is sound, and importing again adds only what has changed.

    \b
    Example:
      judgekit labels import labels.csv --judge refund_policy
      judgekit labels import faq.xlsx --label accuracy --judge accuracy
    """
    from mlflow_judgekit.labels.importing import import_labels

    show(
        import_labels(file, options["label"] or "label" if name is None else name, **options),
        as_json,
    )


@command.command("export")
@click.argument("file")
@_judge_option
@trace_options
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@click.option(
    "--unlabelled", is_flag=True, help="Write a random draw of unlabelled traces, to be filled in."
)
@click.option("-n", type=int, help="With --unlabelled, the most traces to draw. By default, 50.")
@click.option("--reviewer", metavar="NAME", help="With --unlabelled, who will fill it in.")
@click.option("--sessions", is_flag=True, help="With --unlabelled, draw whole conversations.")
@file_options("classes")
@passing_option
@output_options
def export_command(file: str, name: str | None, as_json: bool, **options: Any) -> None:
    """Write the labels to a file, or a workbook to fill in.

    FILE ends in .csv, .tsv, .xlsx, .json or .jsonl. You can edit it and import it again.

    With --unlabelled, FILE is a workbook for a colleague to fill in, with a drop-down for the
    label and the judge's policy. `labels import` then puts their labels on the same traces.

    \b
    Example:
      judgekit labels export labels.xlsx --judge refund_policy --since 30d
      judgekit labels export abe.xlsx --judge refund_policy --unlabelled -n 30 --reviewer abe
    """
    from mlflow_judgekit.labels.loading import load_labels, only_label_name
    from mlflow_judgekit.labels.resolve import FILTERS
    from mlflow_judgekit.workflows.export_labels import export_labels

    labels: Any = name or only_label_name()
    if not options["unlabelled"]:
        labels = load_labels(labels, **{key: options.pop(key) for key in FILTERS})
    show(export_labels(labels, file, **options), as_json)


@command.command("check")
@click.argument("source", metavar="[NAME|FILE]", required=False)
@_judge_option
@trace_options
@file_options(*LABEL_OPTIONS)
@passing_option
@output_options
def check_command(
    source: str | None, name: str | None, passing: str | None, as_json: bool, **options: Any
) -> None:
    """Find problems in the labels, and say if there are enough.

    \b
    Example:
      judgekit labels check refund_policy
      judgekit labels check labels.csv --encoding cp932
    """
    from mlflow_judgekit.labels.loading import only_label_name
    from mlflow_judgekit.labels.resolve import Filtered, is_path, resolve_cases
    from mlflow_judgekit.study.steps import called_with, steps_on_labels
    from mlflow_judgekit.workflows.check_labels import check_labels

    if name is None:
        name = "label" if source and is_path(source) else source or only_label_name()
    labels = resolve_cases(source, name, options, need="label")
    check = check_labels(labels, classes=options["classes"], passing=passing)
    given = Filtered(source or name, {key: v for key, v in options.items() if v is not None})
    with called_with({"labels": given, "passing": passing}):
        show(replace(check, steps=steps_on_labels(labels)), as_json)
