from pathlib import Path

import click

from mlflow_judgekit.cli.common import output_options, passing_option, show


@click.group("judge")
def command() -> None:
    """Register and export judges, and look at their versions."""


@command.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--model", help="Use this model in place of the file's.")
@output_options
def create(file: Path, model: str | None, as_json: bool) -> None:
    """Register the judge in a YAML file. Unchanged content makes no new version.

    \b
    The file holds the arguments of policy_judge, or those of make_judge:
      name: refund_policy
      model: openai:/gpt-5.4-mini
      rules:
        - Refunds of 20,000 yen or more are escalated.
      fail_if:
        - The agent asks for the card number.

    \b
    Example:
      judgekit judge create refund.yaml
    """
    from mlflow_judgekit.workflows.judge import create_judge

    show(create_judge(file, model), as_json)


@command.command("list")
@click.argument("name", required=False)
@output_options
def list_(name: str | None, as_json: bool) -> None:
    """List the versions of every registered judge, or of one.

    \b
    Example:
      judgekit judge list refund_policy
    """
    from mlflow_judgekit.workflows.judge import list_judges

    show(list_judges(name), as_json)


@command.command("show")
@click.argument("judge", metavar="NAME[@VERSION]")
@output_options
def show_(judge: str, as_json: bool) -> None:
    """Print a judge's model and prompt.

    \b
    Example:
      judgekit judge show refund_policy@2
    """
    from mlflow_judgekit.workflows.judge import show_judge

    show(show_judge(judge), as_json)


@command.command()
@click.argument("source", metavar="RUN_ID|NAME@VERSION")
@click.option("--name", help="Register it under this name.")
@output_options
def adopt(source: str, name: str | None, as_json: bool) -> None:
    """Register an alignment's new judge, even if it is not proved better.

    With NAME@VERSION, register that version again, which puts it back into service.

    \b
    Example:
      judgekit judge adopt 3f1c0d5a9b7e4c2d8a6f1e0b9c7d5a3e
    """
    from mlflow_judgekit.workflows.judge import adopt_judge

    show(adopt_judge(source, name), as_json)


@command.command()
@click.argument("judge", metavar="NAME[@VERSION]|RUN_ID")
@click.argument("file", metavar="FILE.yaml", type=click.Path(path_type=Path))
@passing_option
@click.option("--overwrite", is_flag=True, help="Replace a file that holds something else.")
@output_options
def export(judge: str, file: Path, passing: str | None, overwrite: bool, as_json: bool) -> None:
    """Write a judge, or an alignment's new judge, to a YAML file.

    An aligned judge takes along its record of what it learned from, so that a gate can test it
    fairly in any store.

    \b
    Example:
      judgekit judge export refund_policy@2 refund.yaml
    """
    from mlflow_judgekit.workflows.judge import export_judge

    show(export_judge(judge, file, passing=passing, overwrite=overwrite), as_json)
