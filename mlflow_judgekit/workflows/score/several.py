"""Scoring with several judges or rubrics at once: which option is whose, and their summary."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.step import verb_names
from mlflow_judgekit.judges.passing import declared_scale, lacks_direction
from mlflow_judgekit.judges.rubric import Criteria
from mlflow_judgekit.study.derived import usage_of
from mlflow_judgekit.study.grading import Grader
from mlflow_judgekit.study.recorded.source import Recordings
from mlflow_judgekit.workflows.score.result import Scores, SeveralScores
from mlflow_judgekit.workflows.score.routing import Router, Rule, applies_to

_Option = TypeVar("_Option")


def graders_for(
    members: Sequence[Scorer | Criteria],
    scale: Sequence[float] | None,
    passing: object,
    recordings: Recordings | None,
) -> list[Grader]:
    """`scale` and `passing` go to the judges that need them or, if none does, to all."""
    names = [member.name for member in members]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(
            "Two judges are named {name!r}, and would overwrite each other's scores. To choose "
            "between them, use {compare}.",
            name=twice[0],
            compare=verb_names("compare"),
        )
    firsts = [next(iter(m.values())) if isinstance(m, Mapping) else m for m in members]
    scales = _for_those(scale, [declared_scale(judge) is None for judge in firsts])
    directions = _for_those(
        passing,
        [lacks_direction(j) and own is None for j, own in zip(firsts, scales, strict=True)],
    )
    return [Grader(*own, recordings) for own in zip(members, scales, directions, strict=True)]


def routers_for(graders: Sequence[Grader], rules: Rule | Sequence[Rule] | None) -> list[Router]:
    """A rule about one criterion goes to those that have it. The others keep their defaults."""
    if rules is None or len(graders) == 1:
        return [Router(grader, rules) for grader in graders]
    given: Sequence[Any] = rules if isinstance(rules, list | tuple) else [rules]
    # A rule that suits no judge goes to all, so that it is refused.
    strays = [rule for rule in given if not any(applies_to(rule, grader) for grader in graders)]
    own = ([rule for rule in given if rule in strays or applies_to(rule, g)] for g in graders)
    return [
        Router(grader, rules if not given else its_own or None)
        for grader, its_own in zip(graders, own, strict=True)
    ]


def summarise_all(results: Sequence[Scores]) -> SeveralScores:
    by_answer = zip(*(result.answers for result in results), strict=True)
    review = sum(any(answer.why for answer in answers) for answers in by_answer)
    return SeveralScores(
        n=results[0].n,
        passed=results[0].n - review,
        review=review,
        scores={result.name: result for result in results},
        missing_verdicts=[row for result in results for row in result.missing_verdicts],
        usage=usage_of(part for result in results for part in result.grades.by_judge()),
    )


def _for_those(option: _Option | None, needs: Sequence[bool]) -> list[_Option | None]:
    return [option if need or not any(needs) else None for need in needs]
