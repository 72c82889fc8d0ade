from pathlib import Path

import click

from mlflow_judgekit.cli.common import output_options, show
from mlflow_judgekit.core.language import LANGUAGES, current_language
from mlflow_judgekit.core.models import LOCAL_MODEL


@click.command("demo")
@click.option("--model", help=f"The judge's model. By default, {LOCAL_MODEL}.")
@click.option(
    "--language",
    type=click.Choice(LANGUAGES),
    help="The language of the policy and the cases, if not that of --lang.",
)
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="judgekit-demo",
    show_default=True,
    help="Where its own SQLite store goes.",
)
@output_options
def command(model: str | None, language: str | None, folder: Path, as_json: bool) -> None:
    """Run the whole loop on the refund example.

    \b
    Example:
      judgekit demo
      judgekit demo --lang ja
      judgekit demo --model openai:/gpt-5.4-mini
    """
    from mlflow_judgekit.demo import demo

    def tell(step: str) -> None:
        click.echo(str(step), err=True)

    show(demo(model, language or current_language(), folder, tell), as_json)
