"""Reading a judge's score as pass or fail."""

import operator
import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

from mlflow.genai.scorers import Scorer
from pydantic import PrivateAttr

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import FAIL, PASS
from mlflow_judgekit.core.spelling import as_number
from mlflow_judgekit.core.step import verb_names
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.judges.derived import DerivedJudge, require_one_score, unreadable
from mlflow_judgekit.judges.passing import declared_answers
from mlflow_judgekit.judges.registry import JudgeLike, resolve_judge

AUTO = "auto"
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_RULE = re.compile(rf"\s*({'|'.join(_COMPARISONS)})?(.*)")


class Thresholded(DerivedJudge):
    """`rule` says which scores pass, as ">= 0.7". While it is AUTO, scores are left as they are."""

    _rule: str = PrivateAttr()
    # For the cases on which the rule was chosen, the rules that were chosen without them.
    _held_out: Mapping[str, str] = PrivateAttr()

    def __init__(
        self, source: Scorer, rule: str, held_out: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(source.name, source)
        self._rule, self._held_out = rule, held_out or {}

    @property
    def rule(self) -> str:
        return self._rule

    @property
    def feedback_value_type(self) -> Any:
        return Literal["pass", "fail"]

    def reading(self) -> dict[str, Any]:
        return {"threshold": self._rule}

    def held_out_rule(self, case: Case) -> str | None:
        return next(filter(None, map(self._held_out.get, names_of(case))), None)

    def read(self, case: Case, verdict: Verdict) -> Verdict:
        score = None if isinstance(verdict.value, bool) else as_number(verdict.value)
        if score is None:
            why = Message("The judge gave {value!r:.100}, which is no number.", value=verdict.value)
            return unreadable(verdict, why)
        if self._rule == AUTO:
            return replace(verdict, value=score)
        comparison, bound = (self.held_out_rule(case) or self._rule).split()
        passes = _COMPARISONS[comparison](score, float(bound))
        rationale = joined(Message("Score: {score}.", score=score), verdict.rationale)
        return replace(
            verdict, value=PASS if passes else FAIL, rationale=rationale, probabilities=None
        )


def names_of(case: Case) -> tuple[str, str]:
    """Return what a case is known by: first as itself, and then as any copy of it."""
    return f"{case.id} {case.key}", case.key


def with_threshold(judge: JudgeLike, threshold: float | str) -> Scorer:
    """Turn a judge that gives a score into one that answers pass or fail, for any verb.

    Args:
        judge: A judge that gives a number, or its name or YAML file.
        threshold: The scores that pass, such as ">= 0.7" or "<= 0.2". A bare number passes itself
            and all above it.

    Returns:
        A scorer of the same name, which MLflow can run but not register.

    Example:
        >>> jk.estimate(jk.with_threshold("helpfulness", evaluation.threshold))
    """
    if threshold == AUTO:
        raise InputError(
            "Only {evaluate} and {gate} choose a threshold. Give one, as '>= 0.7'.",
            evaluate=verb_names("evaluate"),
            gate=verb_names("gate"),
        )
    return thresholded(resolve_judge(judge), threshold)


def thresholded(judge: Scorer, threshold: float | str) -> Thresholded:
    """As `with_threshold`, which may also be AUTO."""
    source = judge.source_judge if isinstance(judge, Thresholded) else judge
    require_one_score(source)
    if any(isinstance(x, bool) or as_number(x) is None for x in declared_answers(source)):
        raise InputError("{name!r} gives no score, so it takes no threshold.", name=source.name)
    return Thresholded(source, AUTO if threshold == AUTO else rule_of(threshold))


def rule_of(threshold: object) -> str:
    is_given = isinstance(threshold, str | Real) and not isinstance(threshold, bool)
    found = _RULE.fullmatch(str(threshold)) if is_given else None
    if not found or (bound := as_number(found[2])) is None:
        raise InputError(
            "threshold must say which scores pass, as '>= 0.7' or '<= 0.2' do, or be 'auto', not "
            "{given!r:.80}.",
            given=threshold,
        )
    return f"{found[1] or '>='} {bound}"
