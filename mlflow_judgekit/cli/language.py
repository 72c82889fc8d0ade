"""`--lang`, which every command takes, before or after its verb."""

import click

from mlflow_judgekit.core.keywords import in_language
from mlflow_judgekit.core.language import LANGUAGES


def _choose(context: click.Context, _: click.Parameter, language: str | None) -> None:
    # A group leaves JUDGEKIT_LANG unchecked, since its command's --lang may yet replace it.
    if language or not isinstance(context.command, click.Group):
        # The root outlives the command, so its errors are printed in this language too.
        context.find_root().with_resource(in_language(language))


def add_language_option(command: click.Command) -> None:
    """Add it to a command and to those under it. One that has its own is left as it is."""
    if not any("--lang" in parameter.opts for parameter in command.params):
        click.option(
            "--lang",
            type=click.Choice(LANGUAGES),
            callback=_choose,
            is_eager=True,
            expose_value=False,
            help="The language of reports and errors. By default JUDGEKIT_LANG, or else the "
            "system's locale.",
        )(command)
    for subcommand in getattr(command, "commands", {}).values():
        add_language_option(subcommand)
