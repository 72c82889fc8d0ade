"""What cost adds to the advice about two judges. The page must never advise both."""

from dataclasses import replace

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.report.document import Headline, Note
from mlflow_judgekit.study.comparison import use
from mlflow_judgekit.study.trust import is_poor
from mlflow_judgekit.workflows.compare.result import RankedPair


def with_cost(headline: Headline, result: RankedPair) -> tuple[Headline, list[Note]]:
    """Return the headline, and any note that offers the other judge as a saving."""
    if (side := _cheaper_and_near(result)) is None:
        return headline, []
    cheaper = result.judges[side].label
    if result.decision == "inconclusive" and not (result.steps and result.steps.is_outdated):
        saving = Message(
            "{judge} costs less, and is shown to be within {margin:g} of the best kappa.",
            judge=cheaper,
            margin=result.margin,
        )
        headline = replace(headline, text=joined(headline.text, saving), tone="good")
        return use(headline, result, side), []
    if result.decision != ("better", "worse")[side]:
        # Only a judge that the comparison advises against is worth offering as a saving.
        return headline, []
    trade = Message(
        "If cost matters more, {judge} is cheaper, and loses at most {loss:.2f} of kappa.",
        judge=cheaper,
        loss=result.judges[side].shortfall,
    )
    return headline, [Note(trade)]


def _cheaper_and_near(result: RankedPair) -> int | None:
    """Return the place of a good judge that costs less than the other, and is nearly as good."""
    first, second = result.judges
    if not result.weighs_cost or first.cost is None or second.cost in (None, first.cost):
        return None
    side = int((second.cost or 0) < first.cost)
    cheaper = result.judges[side]
    return side if cheaper.within_margin and not is_poor(cheaper) else None
