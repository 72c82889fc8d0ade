"""A scorer in which a cheap judge answers when it is sure, and a strong one answers the rest."""

import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from mlflow.entities import AssessmentSource, Feedback
from mlflow.genai.scorers import Scorer
from pydantic import PrivateAttr

from mlflow_judgekit.calling.cascade_file import Rule, SavedCascade, SavedJudge
from mlflow_judgekit.calling.failures import Failure, Kind
from mlflow_judgekit.calling.fields import Fields, lacking, require_single_replies
from mlflow_judgekit.calling.local import LocalCaller, is_local
from mlflow_judgekit.calling.threads import call_scorer
from mlflow_judgekit.core.case import Case, majority
from mlflow_judgekit.core.direction import directed
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.missing import LACKS_FIELD
from mlflow_judgekit.core.scale import PASS_FAIL, Scale, Value
from mlflow_judgekit.core.verdict import Usage, Verdict
from mlflow_judgekit.judges.identity import identify
from mlflow_judgekit.judges.passing import declared_scale, with_passing
from mlflow_judgekit.stats.calibration import on_scale
from mlflow_judgekit.stats.thresholds import is_sure

# MLflow calls scorers from many threads, and the local model takes one caller at a time.
_LOCAL_TURN = threading.Lock()
_ANSWERED = {
    "cheap": Message("The cheap judge answered."),
    "strong": Message("The strong judge answered."),
}


def cheap_answer(verdicts: Sequence[Verdict], scale: Scale) -> tuple[Value | None, float | None]:
    """Return the verdict and its sureness: its probability, or its share of several votes."""
    values = [scale.read(verdict.value) for verdict in verdicts]
    value = majority(values)
    if value is None:
        return None, None
    if len(verdicts) > 1:
        return value, Counter(values)[value] / len(values)
    share = on_scale(verdicts[0].probabilities, scale).get(value)
    # Rounded, so that a fail at 1 - 0.03 is as sure as a pass at 0.97.
    return value, None if share is None else round(share, 12)


class CascadeScorer(Scorer):
    """Two judges and the rule that says which of them answers."""

    _rule: Rule = PrivateAttr()
    _judges: tuple["_Part", "_Part"] = PrivateAttr()
    # As in an ensemble: the runner checks these judges' addresses, and hides their keys.
    _scorers: list[Scorer] = PrivateAttr()

    def __init__(self, cheap: Scorer, strong: Scorer, rule: Rule) -> None:
        # Each of the two judges has its own timeout.
        super().__init__(name=rule.name, timeout=0)
        self._rule = rule
        self._judges = _Part(cheap), _Part(with_passing(strong, rule.strong_passing))
        self._scorers = [part.judge for part in self._asked() if not is_local(part.judge)]

    @property
    def threshold(self) -> float | None:
        return self._rule.threshold

    @property
    def answers_as(self) -> Scorer:
        return self._judges[1].judge

    @property
    def model(self) -> str:
        return "cascade"

    @property
    def feedback_value_type(self) -> Any:
        return Literal[tuple(self._rule.values)]

    @property
    def required_columns(self) -> set[str]:
        return {name for part in self._asked() for name in part.fields.required}

    def model_dump(self, **_: Any) -> dict[str, Any]:
        """Describe the cascade for its digest and its runs. `save` is what can be loaded."""
        cheap, strong = (identify(part.judge).to_dict() for part in self._judges)
        unnumbered = {"version": None}
        return {**self._rule.to_json(), "cheap": cheap | unnumbered, "strong": strong | unnumbered}

    def saved(self) -> SavedCascade:
        cheap, strong = (SavedJudge.of(part.judge) for part in self._judges)
        return SavedCascade(cascade=self._rule, cheap=cheap, strong=strong)

    def save(self, path: str | Path) -> None:
        """Write a JSON file for `load_cascade`. It holds no key and no code."""
        self.saved().write(path)

    def __call__(
        self,
        *,
        inputs: Any = None,
        outputs: Any = None,
        expectations: dict[str, Any] | None = None,
        trace: Any = None,
        session: Any = None,
    ) -> Feedback:
        case = Case("", inputs, outputs, expectations, trace=trace)
        (cheap, strong), (cheap_scale, scale) = self._judges, self._scales()
        votes = 0 if self.threshold is None else self._rule.votes
        asked = [cheap.ask_or_abstain(case).read_on(cheap_scale) for _ in range(votes)]
        value, sureness = cheap_answer(asked, scale)
        metadata = {} if sureness is None else {"judgekit.sureness": str(sureness)}
        if error := next((verdict.error for verdict in asked if verdict.error), None):
            metadata["judgekit.cheap_error"] = error
        if is_sure(sureness, self.threshold):
            side, verdict = "cheap", next(v for v in asked if scale.read(v.value) == value)
        else:
            side, verdict = "strong", strong.ask(case)
            asked.append(verdict)
        # With no threshold, the strong judge may never have been asked how it spells its answers.
        spelled = {} if self.threshold is None else {scale.read(v): v for v in self._rule.values}
        usage = Usage.of(asked)
        totals = {"InputTokens": usage.input_tokens, "OutputTokens": usage.output_tokens}
        for name, total in {**totals, "Cost": usage.cost}.items():
            if total is not None:
                metadata[f"mlflow.assessment.judge{name}"] = str(total)
        return Feedback(
            name=self.name,
            value=spelled.get(scale.read(verdict.value), verdict.value),
            rationale=str(joined(_ANSWERED[side], verdict.rationale)),
            source=AssessmentSource("LLM_JUDGE", f"cascade:/{side}"),
            metadata={**metadata, "judgekit.answered_by": side},
        )

    def _scales(self) -> tuple[Scale, Scale]:
        """Return the scales on which the cheap judge and the strong one are read."""
        rule, scale = self._rule, Scale.of(self._rule.values)
        if rule.strong_passing is not None:
            scale = directed(scale, rule.strong_passing)
        if rule.cheap_passing is not None:
            cheap = with_passing(self._judges[0].judge, rule.cheap_passing)
            return declared_scale(cheap) or scale, scale
        return PASS_FAIL if scale.answers else scale, scale

    def _asked(self) -> Sequence["_Part"]:
        return self._judges[1:] if self.threshold is None else self._judges


class _Part:
    """One of the two judges, which is sent what it was sent when the threshold was chosen."""

    def __init__(self, judge: Scorer) -> None:
        require_single_replies(judge)
        self.judge, self.fields = judge, Fields(judge)
        self._local = LocalCaller(judge) if is_local(judge) else None

    def ask(self, case: Case) -> Verdict:
        shown = self.fields.of(case)
        if self.fields.uses_trace:
            shown["trace"] = case.trace
        if missing := self.fields.missing(shown):
            raise Failure(Kind.REFUSED, lacking(missing), cause=LACKS_FIELD)
        if self._local is None:
            return call_scorer(self.judge, case, shown)
        with _LOCAL_TURN:
            verdict = self._local(case)
        if verdict.error is not None:
            raise Failure(Kind.REFUSED, verdict.error)
        return verdict

    def ask_or_abstain(self, case: Case) -> Verdict:
        try:
            return self.ask(case)
        except Failure as failure:
            return Verdict(error=failure.message)
