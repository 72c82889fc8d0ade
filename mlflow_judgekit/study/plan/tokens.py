"""Estimates of the tokens and the money that a judge's calls take, made without any call."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling import stock
from mlflow_judgekit.calling.fields import Fields
from mlflow_judgekit.calling.local import is_local
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.judges.built_in import prompt_of
from mlflow_judgekit.judges.identity import identify
from mlflow_judgekit.judges.parts import parts_of
from mlflow_judgekit.study.plan.result import TokenBasis
from mlflow_judgekit.tracking.runs import find_runs, tag

# A verdict and a few sentences of rationale, from a model that does not think first.
ASSUMED_REPLY_TOKENS = 150
# Each provider has its own tokenizer, and none can be had without a download.
_TOKENS_PER_ASCII_CHARACTER = 0.23
_TOKENS_PER_OTHER_CHARACTER = 0.75


@dataclass(frozen=True)
class Use:
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


def tokens_in(text: str) -> float:
    in_ascii = len(text.encode("ascii", "ignore"))
    others = len(text) - in_ascii
    return in_ascii * _TOKENS_PER_ASCII_CHARACTER + others * _TOKENS_PER_OTHER_CHARACTER


def total(parts: Iterable[Any]) -> Any:
    """Return the sum, or None if a part is unknown."""
    listed = list(parts)
    return None if None in listed else sum(listed)


class Meter:
    """Estimates one judge's use: the prompts from their text, and the rest from an earlier run."""

    def __init__(self, judge: Scorer) -> None:
        self._judge, self._fields = judge, Fields(judge)
        self.model = identify(judge).model
        self._chat = _chat_prompt(judge)
        # An agent, an ensemble and a scorer's own code send requests that we cannot foresee.
        self._prompt = None
        if self.model and parts_of(judge) == [judge] and not self._fields.uses_trace:
            self._prompt = prompt_of(judge)
        self._earlier = _use_per_verdict(judge, needs_same_digest=self._prompt is None)

    @property
    def basis(self) -> TokenBasis:
        if is_local(self._judge):
            return "free"
        if self._earlier:
            return "measured"
        return "unknown" if self._prompt is None else "assumed"

    def use(self, calls: Iterable[tuple[Case, int]]) -> Use:
        """Return the use of asking about each case that many times."""
        calls = list(calls)
        count = sum(repeats for _, repeats in calls)
        if self.basis == "free" or not count:
            return Use(0, 0, 0.0)
        if self.basis == "unknown":
            return Use()
        output_tokens = round(count * self._earlier.get("output_tokens", ASSUMED_REPLY_TOKENS))
        if self._prompt is None:
            cost = self._earlier.get("cost")
            return Use(
                round(count * self._earlier["input_tokens"]), output_tokens, cost and cost * count
            )
        input_tokens = round(sum(tokens_in(self._request(case)) * times for case, times in calls))
        return Use(input_tokens, output_tokens, _cost(self.model, input_tokens, output_tokens))

    def _request(self, case: Case) -> str:
        fields = self._fields.of(case)
        if self._chat:
            payload = self._chat.payload(fields, structured=True)
            texts = [message["content"] for message in payload["messages"]]
            return "".join([*texts, json.dumps(payload["response_format"])])
        turns = [[turn.inputs, turn.outputs] for turn in case.turns]
        return json.dumps([self._prompt, fields, turns], ensure_ascii=False, default=str)


def _chat_prompt(judge: Scorer) -> stock.ChatPrompt | None:
    with suppress(*stock.CHANGED_IN_MLFLOW):
        if stock.is_chat_judge(judge):
            return stock.ChatPrompt(judge)
    return None


def _cost(model: str | None, input_tokens: int, output_tokens: int) -> float | None:
    # Databricks' default judge has no provider in its name, and no listed price.
    if not model or ":/" not in model:
        return None
    with suppress(*stock.CHANGED_IN_MLFLOW):
        return stock.listed_cost(model, input_tokens, output_tokens)
    return None


def _use_per_verdict(judge: Scorer, *, needs_same_digest: bool) -> dict[str, float]:
    """Return the mean use in the latest evaluation of a judge of this name on this model."""
    info = identify(judge)
    for run in find_runs("evaluation", judge=info.name):
        is_same = tag(run, "digest") == info.digest
        is_alike = not needs_same_digest and run.data.params.get("model") == info.model
        metrics = run.data.metrics
        use = {name: metrics.get(f"usage/{name}") for name in vars(Use())}
        if (is_same or is_alike) and use["input_tokens"] and use["output_tokens"]:
            verdicts = metrics["usage/verdicts"]
            return {name: value / verdicts for name, value in use.items() if value is not None}
    return {}
