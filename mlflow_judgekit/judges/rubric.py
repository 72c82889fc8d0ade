"""Rubrics, which score criteria from 1 to 5: with a judge for each, or with one for them all."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.judges.carried import without_record
from mlflow_judgekit.judges.derived import (
    Criterion,
    criteria_listing,
    listed_criteria,
    listed_scores,
    source_of,
)
from mlflow_judgekit.judges.judge_file import judge_from, read_settings
from mlflow_judgekit.judges.passing import declared_scale
from mlflow_judgekit.judges.policy import build_judge, sentences
from mlflow_judgekit.judges.registry import (
    JudgeLike,
    latest_judges,
    register_judge,
    require_registrable,
    resolve_judge,
)
from mlflow_judgekit.judges.rubric_prompt import CRITERIA, SCORES, criterion_prompt, one_call_prompt

TOTAL = "total"
MAX_CRITERIA = 20
# This is a stored format. Each judge's description lists all the criteria of its rubric, so that
# `load_rubric` can leave out a criterion that was dropped but is still registered.
_DESCRIPTION_PREFIX = "One criterion of the rubric "


class UnknownCriterion(InputError, KeyError):
    # KeyError would print the message in quotes.
    __str__ = Exception.__str__


class Criteria(Mapping[str, Scorer]):
    """Judges by criterion, on any scale."""

    def __init__(self, name: str, judges: Mapping[str, Scorer]) -> None:
        self.name = name
        self._judges = dict(judges)

    def __getitem__(self, criterion: str) -> Scorer:
        if criterion not in self._judges:
            raise UnknownCriterion(
                "{rubric!r} has no criterion {criterion!r}.", rubric=self, criterion=criterion
            )
        return self._judges[criterion]

    def __iter__(self) -> Iterator[str]:
        return iter(self._judges)

    def __len__(self) -> int:
        return len(self._judges)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {', '.join(self)}>"


class Rubric(Criteria):
    """Judges by criterion. `rubric["accuracy"]` can be evaluated, aligned and registered."""

    def __init__(self, name: str, judges: Mapping[str, Scorer]) -> None:
        super().__init__(name, judges)
        for criterion, judge in self._judges.items():
            if not isinstance(judge, Scorer) or declared_scale(judge) != SCORES:
                raise InputError(
                    "The judge for {criterion!r} must score from 1 to 5. Build it with "
                    "rubric_judge, or with feedback_value_type=Literal[1, 2, 3, 4, 5].",
                    criterion=criterion,
                )

    def replace(self, **judges: Scorer) -> "Rubric":
        """Return a copy with other judges, as in `rubric.replace(accuracy=alignment.judge)`."""
        for criterion in judges:
            self[criterion]
        return Rubric(self.name, self._judges | judges)

    def register(self) -> "Rubric":
        """Register each judge as NAME_CRITERION, or the one for all criteria as NAME.

        Monitoring runs the latest versions.
        """
        if any(isinstance(judge, Criterion) for judge in self.values()):
            return _one_call_rubric(register_judge(self._only_judge()))
        for judge in self.values():
            require_registrable(judge)
        return Rubric(self.name, {key: register_judge(judge) for key, judge in self.items()})

    def _only_judge(self) -> Scorer:
        source, *others = map(source_of, self.values())
        if any(other is not source for other in others) or listed_criteria(source) != list(self):
            raise InputError(
                "Only some criteria of {name!r} share one call, so it could not be loaded back. "
                "Register its judges one by one, and put the rubric together in Python.",
                name=self.name,
            )
        return source


def rubric_judge(
    name: str,
    criteria: Sequence[str] | Mapping[str, Any] = tuple(CRITERIA),
    *,
    model: str,
    reference: bool = True,
    temperature: float | None = None,
    one_call: bool = False,
    **make_judge_args: Any,
) -> Rubric:
    """Build one judge for each criterion, named NAME_CRITERION, which scores from 1 to 5.

    Args:
        name: The rubric's name.
        criteria: A list of built-in criteria, or a mapping from each name to its description.
            A description is text, None for the built-in one, or
            `{"description": ..., "examples": [{"answer": ..., "score": ...}]}`.
        model: The model's URI, such as "openai:/gpt-5.4-mini". There is no default.
        reference: Whether each answer is compared with a reference answer.
        temperature: The sampling temperature. By default none is sent.
        one_call: Build one judge, named NAME, that gives all the scores in one call. It costs
            less, but its criteria cannot be aligned.
        **make_judge_args: Further arguments of MLflow's `make_judge`, such as `base_url`.

    Returns:
        The rubric, which maps each criterion to its judge. It is not registered.

    Example:
        >>> rubric = jk.rubric_judge("faq", ["accuracy", "clarity"], model="openai:/gpt-5.4-mini")
    """
    if not isinstance(name, str) or not name.strip():
        raise InputError("The rubric's name must be text, not {name!r}.", name=name)
    for option, given in {"reference": reference, "one_call": one_call}.items():
        if not isinstance(given, bool):
            raise InputError(
                "{option} must be true or false, not {given!r:.80}.", option=option, given=given
            )
    specs = _specs(criteria)
    own: dict[str, Any] = {
        "feedback_value_type": Literal[1, 2, 3, 4, 5],
        "description": _DESCRIPTION_PREFIX + json.dumps({name: list(specs)}, ensure_ascii=False),
    }
    if taken := sorted({*own, "rules", "fail_if", "fields"} & make_judge_args.keys()):
        raise InputError(
            "A rubric takes no {setting}. Say it in a criterion's description.", setting=taken[0]
        )
    if one_call:
        # MLflow cannot give a dict's keys to a strict schema, and a list needs none.
        own = {"feedback_value_type": list[int], "description": criteria_listing(list(specs))}
        prompt = one_call_prompt(specs, reference=reference)
        return _one_call_rubric(
            build_judge(name, prompt, model, temperature, make_judge_args | own)
        )
    judges = {
        key: build_judge(
            f"{name}_{key}",
            criterion_prompt(key, spec, reference=reference),
            model,
            temperature,
            make_judge_args | own,
        )
        for key, spec in specs.items()
    }
    return Rubric(name, judges)


def split_judge(judge: JudgeLike, criteria: Sequence[str]) -> Criteria:
    """Split a judge that gives several scores in one call into a judge for each, for any verb.

    Args:
        judge: A judge that returns a dict of scores, a list of scores, or a list of feedbacks.
        criteria: The scores' names. For a list of scores, in the list's order.

    Returns:
        A mapping from each criterion to a scorer named NAME_CRITERION. Those that are used
        together share their calls.

    Example:
        >>> jk.gate(jk.split_judge("quality", ["accuracy", "clarity"])["accuracy"])
    """
    source, names = resolve_judge(judge), list(_specs(criteria))
    if listed := listed_criteria(source):
        rubric = _one_call_rubric(source)
        return (
            rubric
            if names == listed
            else Criteria(source.name, {key: rubric[key] for key in names})
        )
    return Criteria(source.name, {key: Criterion(source, key, names) for key in names})


def _one_call_rubric(judge: Scorer) -> Rubric:
    return Rubric(judge.name, listed_scores(judge))


def _specs(criteria: Any) -> dict[str, Any]:
    items = criteria if isinstance(criteria, list | tuple) else [criteria] if criteria else []
    pairs = [
        pair
        for item in items
        for pair in (item.items() if isinstance(item, Mapping) else [(item, None)])
    ]
    names = sentences("criteria", [name for name, _ in pairs])
    if not 0 < len(names) <= MAX_CRITERIA:
        raise InputError(
            "A rubric has 1 to {max_criteria} criteria, not {count:,}.",
            max_criteria=MAX_CRITERIA,
            count=len(names),
        )
    folded = [TOTAL, *map(spelling, names)]
    if clashes := [name for name in names if folded.count(spelling(name)) > 1]:
        raise InputError(
            "The name {name!r} is taken, by another criterion or by the total. Rename it.",
            name=clashes[0],
        )
    return {name: spec for name, (_, spec) in zip(names, pairs, strict=True)}


def load_rubric(reference: str | Path) -> Rubric:
    """Load a registered rubric, or build the one in a YAML file.

    Args:
        reference: The rubric's name, for the latest version of each criterion, or a file's path.

    Returns:
        The rubric, which maps each criterion to its judge.

    Example:
        >>> judge = jk.load_rubric("faq")["accuracy"]
    """
    found = resolve_judge_or_rubric(reference)
    if not isinstance(found, Rubric):
        raise InputError(
            "{reference!r} is one judge, not a rubric. Use load_judge.", reference=str(reference)
        )
    return found


def read_judge_or_rubric(path: str | Path, **overrides: Any) -> Scorer | Rubric:
    """A YAML file with the key `criteria` holds the arguments of `rubric_judge`."""
    settings = read_settings(path, **overrides)
    return rubric_judge(**settings) if "criteria" in settings else judge_from(settings)


def resolve_judge_or_rubric(judge: JudgeLike | Criteria) -> Scorer | Criteria:
    found = _resolved(judge)
    if isinstance(found, Scorer) and listed_criteria(found):
        return _one_call_rubric(found)
    return found


def _resolved(judge: JudgeLike | Criteria) -> Scorer | Criteria:
    if isinstance(judge, Criteria):
        return judge
    if not isinstance(judge, str | Path):
        return resolve_judge(judge)
    if isinstance(judge, Path) or judge.lower().endswith((".yaml", ".yml")):
        return read_judge_or_rubric(judge)
    return _registered(judge) or resolve_judge(judge)


def _registered(name: str) -> Rubric | None:
    judges = {judge.name: judge for judge in latest_judges()}
    lists = {key: _criteria_listed(judge, name) for key, judge in judges.items()}
    claimed = set(lists.values()) - {()}
    if not claimed:
        return None
    if name in judges:
        raise InputError(
            "{name!r} names both a judge and a rubric. Give the rubric's YAML file.", name=name
        )
    whole = [keys for keys in claimed if all(lists.get(f"{name}_{k}") == keys for k in keys)]
    if len(whole) != 1:
        members = ", ".join(sorted(key for key in lists if lists[key]))
        raise InputError(
            "The registered judges {members} do not make up one rubric {name!r}. Delete those "
            "that it no longer has, and register it again.",
            members=members,
            name=name,
        )
    return Rubric(name, {key: judges[f"{name}_{key}"] for key in whole[0]})


def criteria_as_labels(judge: Scorer, rubric: str) -> list[str]:
    """Return the names of the rubric's judges, in order, if this judge is of that rubric."""
    source = source_of(judge)
    keys = listed_criteria(source) if source.name == rubric else _criteria_listed(source, rubric)
    return [f"{rubric}_{key}" for key in keys]


def fellow_criteria(judge: Scorer) -> list[str]:
    """As `criteria_as_labels`, for whichever rubric the judge is in."""
    # Both a rubric's name and a criterion's may hold underscores.
    rubrics = [judge.name[:at] for at, character in enumerate(judge.name) if character == "_"]
    return [name for rubric in rubrics for name in criteria_as_labels(judge, rubric)]


def _criteria_listed(judge: Scorer, rubric: str) -> tuple[str, ...]:
    listing = without_record(judge.description) or ""
    try:
        return tuple(map(str, json.loads(listing.removeprefix(_DESCRIPTION_PREFIX))[rubric]))
    except (ValueError, KeyError, TypeError):
        return ()
