"""How many times the questions of each category count."""

from collections.abc import Mapping, Sequence
from numbers import Real

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.core.step import option
from mlflow_judgekit.workflows.regress.pairs import Question

_MAX_WEIGHT = 1e6
_CATEGORIES_NAMED = 30


def weight_of(question: Question, weights: Mapping[str, float]) -> float:
    return weights.get(question.category or "", 1)


def checked_weights(
    weights: Mapping[str, float] | None, questions: Sequence[Question]
) -> dict[str, float]:
    """Return the user's weights under the categories' own spellings."""
    if not isinstance(weights, Mapping | None):
        raise InputError(
            "weights must map categories to numbers, not {weights!r:.80}.", weights=weights
        )
    known = {spelling(each.category): each.category for each in questions if each.category}
    checked: dict[str, float] = {}
    for name, weight in (weights or {}).items():
        if spelling(name) not in known:
            raise _unknown_category(name, sorted(known.values()))
        if not isinstance(weight, Real) or not 0 <= float(weight) <= _MAX_WEIGHT:
            raise InputError(
                "The weight of {name!r} must be from 0 to {limit:,.0f}, not {weight!r}.",
                name=name,
                limit=_MAX_WEIGHT,
                weight=weight,
            )
        checked[known[spelling(name)]] = float(weight)
    if not any(weight_of(question, checked) for question in questions if question.new):
        raise InputError("Every category has the weight 0. Give one a weight above 0.")
    return checked


def _unknown_category(name: str, known: Sequence[str]) -> InputError:
    problem = Message("No question is in the category {name!r}.", name=name)
    if not known:
        return InputError(
            joined(problem, Message("Name the categories' column with {by}.", by=option("by")))
        )
    names = ", ".join(known[:_CATEGORIES_NAMED])
    return InputError(joined(problem, Message("The categories: {names}.", names=names)))
