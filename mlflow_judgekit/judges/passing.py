"""A judge's scale, and its `passing` verdict: the answer that means a good reply.

The judge carries that verdict in its description. MLflow keeps a description through copying and
registering, and never sends it to the model, so it changes neither the verdicts nor the digest.
"""

import json
import re
import types
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.direction import (
    directed,
    says_good_or_bad,
    yes_no_scale,
)
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.record import plain
from mlflow_judgekit.core.scale import PASS, Scale
from mlflow_judgekit.core.step import option
from mlflow_judgekit.judges.order import carried_order
from mlflow_judgekit.judges.parts import parts_of
from mlflow_judgekit.judges.prompt import POLICY_TASK
from mlflow_judgekit.tracking import compat

AnyScorer = TypeVar("AnyScorer", bound=Scorer)

# These words are a stored format: never reword them.
_LEAD = "For mlflow-judgekit, the verdict that means a good reply is: "
_LINE = re.compile(rf"\n*{re.escape(_LEAD)}([^\n]*)")


def declared_answers(scorer: Scorer) -> Sequence[Any]:
    """Return the answers that the judge's type spells out. `str` and `int` spell out none."""
    declared = getattr(scorer, "feedback_value_type", None)
    if get_origin(declared) in (Union, types.UnionType):
        declared = next(each for each in get_args(declared) if each is not type(None))
    if declared is bool:
        return False, True
    return get_args(declared) if get_origin(declared) is Literal else ()


def declared_scale(scorer: Scorer, classes: Sequence[object] | None = None) -> Scale | None:
    """Return the scale that the judge spells out, or that of `classes`, in its direction."""
    passing = passing_of(scorer)
    scale = _undirected_scale(scorer, classes)
    return scale if passing is None else directed(scale, passing)


def _undirected_scale(scorer: Scorer, classes: Sequence[object] | None = None) -> Scale | None:
    order = carried_order(scorer)
    if order and (classes is None or set(map(order.read, classes)) == set(order.classes)):
        return order
    answers = declared_answers(scorer) if classes is None else classes
    if classes is None and not answers:
        return None
    scale = Scale.of(answers)
    is_yes_no = scale.is_two_sided and _asks_its_own_question(scorer)
    return (yes_no_scale(answers) if is_yes_no else None) or scale


def passing_of(scorer: Scorer) -> Any:
    """Return the passing verdict that the scorer or a judge in it carries, or None."""
    for part in [scorer, *_speakers(scorer)]:
        if found := _LINE.search(part.description or ""):
            with suppress(ValueError):
                return json.loads(found[1])
            return found[1]
    return None


def lacks_direction(scorer: Scorer) -> bool:
    """Tell whether the scorer may answer yes or no, with nothing to say which is good."""
    scale = declared_scale(scorer)
    return _asks_its_own_question(scorer) if scale is None else scale.kind == "yes_no"


def has_convention(prompt: str | None) -> bool:
    """Tell whether a `make_judge` prompt is a policy judge's, for which yes is a pass."""
    return POLICY_TASK in (prompt or "")


def _asks_its_own_question(scorer: Scorer) -> bool:
    judges = (part for part in _speakers(scorer) if type(part) is compat.plain_judge_class())
    return any(not has_convention(judge.instructions) for judge in judges)


def _speakers(scorer: Scorer) -> list[Any]:
    """Return the scorers in whose words this one answers. A cascade names its strong judge."""
    return parts_of(getattr(scorer, "answers_as", scorer))


def with_passing(scorer: AnyScorer, passing: object) -> AnyScorer:
    """Return a copy of the scorer that carries this passing verdict. None changes nothing."""
    if passing is None:
        return scorer
    scale = directed(_undirected_scale(scorer), passing)
    if _has_direction(scorer):
        require_same_direction(scorer.name, declared_scale(scorer), passing)
        return scorer
    if scale.answers is None:
        return scorer
    answer = scale.answers[1] if declared_answers(scorer) else plain(passing)
    line = _LEAD + json.dumps(answer, ensure_ascii=False)
    description = "\n\n".join(filter(None, [scorer.description, line]))
    copy: AnyScorer = scorer.model_copy(update={"description": description})
    return copy


def takes_passing(scorer: Scorer, passing: object) -> bool:
    """Tell whether `with_passing` accepts this verdict for the scorer."""
    with suppress(InputError):
        with_passing(scorer, passing)
        return True
    return False


def require_same_direction(judge: str, scale: Scale | None, passing: object) -> None:
    """Refuse a passing verdict that contradicts the one that a judge has already."""
    if scale is None or scale.read(passing) == PASS:
        return
    raise InputError(
        "For {judge!r}, a good reply is {own!r} and not {passing!r}. Leave out {option}, or "
        "correct the judge.",
        judge=judge,
        own=scale.answer_for(PASS),
        passing=passing,
        option=option("passing"),
    )


def _has_direction(scorer: Scorer) -> bool:
    return (
        passing_of(scorer) is not None
        or has_convention(getattr(scorer, "instructions", None))
        or any(map(says_good_or_bad, declared_answers(scorer)))
    )


def without_passing(description: str | None) -> str | None:
    return _LINE.sub("", description or "") or None
