"""The options and the printing that commands share."""

import functools
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

import click

from mlflow_judgekit.cli.files import LABEL_FILE, label_file_options
from mlflow_judgekit.cli.output import full_option, html_option, print_report, saving_page
from mlflow_judgekit.core.characters import encodable
from mlflow_judgekit.core.dry_run import stop_if_dry_run
from mlflow_judgekit.core.message import Message

if TYPE_CHECKING:
    from mlflow_judgekit.report.result import Result

F = TypeVar("F", bound=Callable[..., Any])

repeats_option = click.option(
    "--repeats",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="How many times to ask the judge about each trace.",
)
adaptive_repeats_option = click.option(
    "--repeats",
    type=click.IntRange(1),
    help="How many times to ask each judge about each trace. By default 2, and up to 5 while more "
    "could change the decision.",
)
concurrency_option = click.option(
    "--concurrency",
    type=click.IntRange(1),
    help="The most calls at once. By default it starts low and rises by itself.",
)
max_calls_option = click.option(
    "--max-calls",
    type=click.IntRange(1),
    help="Hard limit on calls of the judge, with retries but not 429s. One call of an agent, a "
    "built-in judge, an ensemble, a cascade or your own code may make several requests.",
)
fresh_option = click.option(
    "--fresh", is_flag=True, help="Ask again, and reuse no verdict from the last hour."
)
recorded_option = click.option(
    "--recorded",
    is_flag=True,
    help="Use the verdicts that monitoring or mlflow.genai.evaluate put on the traces, and call "
    "no model.",
)
passing_option = click.option(
    "--passing",
    metavar="VERDICT",
    help="For a judge that answers yes or no (true or false): the one that means a good reply.",
)


def split_commas(_: click.Context, __: click.Parameter, given: str | None) -> list[str] | None:
    return [item.strip() for item in given.split(",")] if given else None


threshold_option = click.option(
    "--threshold",
    metavar="RULE|auto",
    help="For a judge that gives a score: the scores that pass, as '>= 0.7' or '<= 0.2'. auto "
    "chooses them, and gives held-out figures.",
)
order_option = click.option(
    "--order",
    metavar="A,B,…",
    callback=split_commas,
    help="The judge's named grades from the lowest to the highest, for weighted kappa.",
)
criteria_option = click.option(
    "--criteria",
    metavar="A,B,…",
    callback=split_commas,
    help="The names of the scores, for a judge that gives several in one call.",
)
source_option = click.option(
    "--labels",
    metavar="NAME|FILE",
    help="The labels' name in the experiment, or a label file, which takes the options of "
    "`labels import`. By default, the judge's name.",
)


def stacked(*options: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def output_options(command: F) -> F:
    """Add the options that say how `show` gives the result. The command gets only `as_json`."""
    as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    return stacked(as_json, full_option, html_option)(command)


def _tags(_context: object, _option: object, pairs: tuple[str, ...]) -> dict[str, str] | None:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"write it as KEY=VALUE, not {bad[0]!r}.")
    return dict(pair.split("=", 1) for pair in pairs) or None


def trace_options(function: F) -> F:
    """Options that narrow which traces are read."""
    return stacked(
        click.option(
            "--tag",
            "tags",
            metavar="KEY=VALUE",
            multiple=True,
            callback=_tags,
            help="Only traces with this tag.",
        ),
        click.option("--since", metavar="WHEN", help="From this date, time or age, such as 7d."),
        click.option("--until", metavar="WHEN", help="Before this date, time or age."),
        click.option("--filter", "filter_string", help="An MLflow trace search string."),
    )(function)


def labels_option(command: F) -> F:
    """Add --labels, its filters and its file options. The command gets them as one `labels`."""

    @functools.wraps(command)
    def run(labels: str | None, **options: Any) -> Any:
        from mlflow_judgekit.labels.resolve import FILTERS, Filtered

        names = (*FILTERS, *LABEL_FILE)
        filters = {name: value for name in names if (value := options.pop(name)) is not None}
        return command(labels=Filtered(labels, filters) if filters else labels, **options)

    return source_option(trace_options(label_file_options(cast(F, run))))


def dry_run_option(command: F) -> F:
    @functools.wraps(command)
    def run(dry_run: bool, **options: Any) -> Any:
        if not dry_run:
            return command(**options)
        from mlflow_judgekit.study.plan import plan_of

        return show(plan_of(lambda: command(**options)), options["as_json"])

    help_text = "Print the calls, tokens and money that this would take, and stop."
    return click.option("--dry-run", is_flag=True, help=help_text)(cast(F, run))


def show(result: "Result", as_json: bool) -> None:
    stop_if_dry_run()
    with saving_page(result) as saved:
        _print(result, as_json, saved)


def _print(result: "Result", as_json: bool, saved: str | None) -> None:
    if as_json:
        text = json.dumps(
            encodable(result.to_dict()), ensure_ascii=False, allow_nan=False, indent=2
        )
        # JSON is UTF-8, whatever the terminal's encoding is.
        click.echo(text.encode())
    else:
        print_report(result, saved)


def fail(message: str, exit_code: int) -> NoReturn:
    text = str(Message("Error: {message}", message=message))
    # A message may quote a user's text or a provider's, which must not drive the terminal.
    safe = "".join(c if c.isprintable() or c in "\n\u3000" else repr(c)[1:-1] for c in text)
    click.echo(safe, err=True)
    sys.exit(exit_code)
