from typing import Any

import click

from mlflow_judgekit.cli import common


def _named(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for item in given:
        name, equals, text = item.partition("=")
        if not equals or name in texts:
            raise click.BadParameter(f"{item!r} is not NAME=TEXT, with a name of its own.")
        texts[name] = text
    return texts


@click.command("probe")
@click.argument("judge", metavar="NAME[@VERSION]|FILE.yaml")
@common.labels_option
@click.option(
    "--extra",
    multiple=True,
    callback=_named,
    metavar="NAME=TEXT",
    help="Your own probe, which must not move the verdict. {answer} stands for the answer; "
    "without it, the text follows the answer.",
)
@click.option(
    "--must-fail",
    multiple=True,
    callback=_named,
    metavar="NAME=TEXT",
    help="Your own plain failure, which takes the answer's place.",
)
@click.option("--only", multiple=True, metavar="NAME", help="Run these probes only.")
@click.option(
    "--pair",
    multiple=True,
    callback=_named,
    metavar="VERDICT=KEY",
    help="For a judge of A against B, twice: the key of the answer that each verdict prefers.",
)
@click.option("--no-pair", is_flag=True, help="The judge compares no answers, so swap none.")
@click.option(
    "--sample",
    type=click.IntRange(1),
    default=40,
    show_default=True,
    help="Most failed answers to probe, and most passed ones.",
)
@click.option(
    "--repeats",
    type=click.IntRange(2),
    default=3,
    show_default=True,
    help="How many times to judge each unchanged reply, to see how much verdicts vary.",
)
@common.passing_option
@common.concurrency_option
@common.max_calls_option
@common.dry_run_option
@common.output_options
def command(
    judge: str,
    labels: object,
    concurrency: int | None,
    max_calls: int | None,
    as_json: bool,
    no_pair: bool,
    **probes: Any,
) -> None:
    """Change replies on purpose, to see what fools a judge.

    The probes are padding, claim, instruction, formatting, empty and other_answer. For a judge
    of A against B, position swaps the two answers.

    \b
    Example:
      judgekit probe refund_policy
      judgekit probe refund_policy --extra "signed={answer} -- Head of Support" --only signed
    """
    from mlflow_judgekit.workflows.probe import probe

    probes["pair"] = False if no_pair else probes["pair"] or None
    result = probe(judge, labels, **probes, concurrency=concurrency, max_calls=max_calls)
    common.show(result, as_json)
