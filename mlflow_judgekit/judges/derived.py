"""Judges whose verdict is read from another judge's answer, at no call of their own."""

import json
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, get_args, get_origin

from mlflow.entities import Feedback
from mlflow.genai.scorers import Scorer
from pydantic import PrivateAttr
from typing_extensions import Self

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.core.step import option, verb_names
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.judges.built_in import prompt_of
from mlflow_judgekit.judges.identity import identify


class DerivedJudge(Scorer):
    """A job asks `source_judge` instead, once for all the judges that are derived from it."""

    # Under this name, `parts_of` finds the source as it finds an ensemble's members.
    _scorers: list[Scorer] = PrivateAttr()

    def __init__(self, name: str, source: Scorer) -> None:
        # The source has its own timeout.
        super().__init__(name=name, timeout=0)
        self._scorers = [source]

    @abstractmethod
    def read(self, case: Case, verdict: Verdict) -> Verdict:
        """Return this judge's verdict, given the source's."""

    @abstractmethod
    def reading(self) -> dict[str, Any]:
        """Describe how the source's answer is read, for the digest."""

    @property
    def source_judge(self) -> Scorer:
        return self._scorers[0]

    @property
    def model(self) -> str | None:
        return getattr(self.source_judge, "model", None)

    @property
    def instructions(self) -> str | None:
        return prompt_of(self.source_judge)

    @property
    def is_session_level_scorer(self) -> bool:
        return bool(self.source_judge.is_session_level_scorer)

    def with_source(self, source: Scorer) -> Self:
        copy = self.model_copy()
        copy._set_source(source)
        return copy

    def _set_source(self, source: Scorer) -> None:
        self._scorers = [source]

    def model_dump(self, **_: Any) -> dict[str, Any]:
        return {"name": self.name, "source": identify(self.source_judge).digest, **self.reading()}

    def __call__(
        self,
        *,
        inputs: Any = None,
        outputs: Any = None,
        expectations: dict[str, Any] | None = None,
        trace: Any = None,
        session: Any = None,
    ) -> Feedback:
        answer = self.source_judge.run(
            inputs=inputs, outputs=outputs, expectations=expectations, trace=trace, session=session
        )
        if isinstance(answer, list) and all(isinstance(item, Feedback) for item in answer):
            reasons = "\n".join(f"{item.name}: {item.rationale or ''}" for item in answer)
            given = Verdict({item.name: item.value for item in answer}, reasons)
        elif isinstance(answer, Feedback):
            given = Verdict(answer.value, answer.rationale or "", answer.error_message)
        else:
            given = Verdict(answer)
        own = given if given.error else self.read(Case(""), given)
        return Feedback(name=self.name, value=own.value, rationale=own.rationale, error=own.error)


def source_of(judge: Scorer) -> Scorer:
    """Return the judge that is really called."""
    return source_of(judge.source_judge) if isinstance(judge, DerivedJudge) else judge


def unreadable(verdict: Verdict, why: Message) -> Verdict:
    """Return no verdict, for a call that was answered and paid for."""
    raw = json.dumps(verdict.value, ensure_ascii=False, default=str)
    return replace(verdict, value=None, error=why, raw=raw, probabilities=None)


class Criterion(DerivedJudge):
    """One of the scores of a judge that gives several: by name, or as a list in their order."""

    _criterion: str = PrivateAttr()
    _criteria: tuple[str, ...] = PrivateAttr()
    _value_type: Any = PrivateAttr()

    def __init__(
        self, source: Scorer, criterion: str, criteria: Sequence[str], value_type: Any = None
    ) -> None:
        super().__init__(f"{source.name}_{criterion}", source)
        self._criterion, self._criteria = criterion, tuple(criteria)
        declared = get_args(getattr(source, "feedback_value_type", None))
        self._value_type = value_type or (declared[-1] if gives_several_scores(source) else None)

    @property
    def criterion(self) -> str:
        return self._criterion

    @property
    def feedback_value_type(self) -> Any:
        return self._value_type

    def reading(self) -> dict[str, Any]:
        is_list = get_origin(getattr(self.source_judge, "feedback_value_type", None)) is list
        place = self._criteria.index(self._criterion) if is_list else None
        return {"criterion": self._criterion, "place": place}

    def read(self, case: Case, verdict: Verdict) -> Verdict:
        scores = verdict.value
        # In a list of another length, no score is known to be in its place.
        if isinstance(scores, list) and len(scores) == len(self._criteria):
            scores = dict(zip(self._criteria, scores, strict=True))
        by_name = {spelling(k): v for k, v in scores.items()} if isinstance(scores, Mapping) else {}
        if (value := by_name.get(spelling(self._criterion))) is None:
            why = Message(
                "The judge gave {value!r:.100}, which holds no score for {criterion!r}.",
                value=verdict.value,
                criterion=self._criterion,
            )
            return unreadable(verdict, why)
        return replace(verdict, value=value, rationale=self._own_part(verdict.rationale))

    def _own_part(self, rationale: str) -> str:
        names = "|".join(map(re.escape, self._criteria))
        heading = rf"(?:^|(?<=[.。] )|(?<=。))[-*# ]*({names})\** ?[:：]\**"
        _, *parts = re.split(heading, rationale, flags=re.MULTILINE | re.IGNORECASE)
        sections = dict(zip(map(spelling, parts[::2]), parts[1::2], strict=True))
        return sections.get(spelling(self._criterion), rationale).strip()


# These words are a stored format: never reword them.
_LISTING = "Gives these scores, in this order: "


def criteria_listing(criteria: Sequence[str]) -> str:
    """Return the description by which a judge of several scores is known when it is loaded."""
    return _LISTING + json.dumps(list(criteria), ensure_ascii=False)


def listed_criteria(judge: Scorer) -> list[str]:
    line = (judge.description or "").partition("\n")[0]
    with suppress(ValueError, TypeError):
        if line.startswith(_LISTING):
            return list(map(str, json.loads(line.removeprefix(_LISTING))))
    return []


def listed_scores(judge: Scorer) -> dict[str, Criterion]:
    """Return the criteria of a rubric's one judge, which each score from 1 to 5."""
    names = listed_criteria(judge)
    return {key: Criterion(judge, key, names, Literal[1, 2, 3, 4, 5]) for key in names}


def criterion_named(name: str, judges: Sequence[Scorer]) -> Criterion | None:
    criteria = (criterion for judge in judges for criterion in listed_scores(judge).values())
    return next((criterion for criterion in criteria if criterion.name == name), None)


def gives_several_scores(judge: Scorer) -> bool:
    return get_origin(getattr(judge, "feedback_value_type", None)) in (dict, list)


def require_one_score(judge: Scorer) -> None:
    if listed := listed_criteria(judge):
        raise InputError(
            "{name!r} gives several scores in one call. Name one of them, such as {first!r}.",
            name=judge.name,
            first=f"{judge.name}_{listed[0]}",
        )
    if gives_several_scores(judge):
        raise InputError(
            "{name!r} gives several scores in one call. {evaluate} and {score} take it with "
            "{criteria}. Elsewhere, give one score of it, as {split}.",
            criteria=option("criteria", ["A", "B"]),
            split="jk.split_judge(judge, criteria)[criterion]",
            name=judge.name,
            evaluate=verb_names("evaluate"),
            score=verb_names("score"),
        )
