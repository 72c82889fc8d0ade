"""A judge's scale read as points, where more points are better."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import FAIL, MAX_CLASSES, PASS, PASS_FAIL, Scale
from mlflow_judgekit.core.spelling import as_number
from mlflow_judgekit.core.step import Expression, option
from mlflow_judgekit.judges.passing import declared_scale


@dataclass(frozen=True)
class ScoreScale:
    """Every verdict becomes points here, and nowhere else. A pass is 1, and a fail is 0."""

    # The verdicts that the judge gives, which are also what reviewers are asked for.
    scale: Scale
    low: float
    high: float
    # Whether the judge names its scale itself.
    is_declared: bool

    @classmethod
    def of(cls, judge: Scorer, name: str, given: Sequence[float] | None) -> "ScoreScale":
        """Return the judge's own scale, else the range that the user gave, else pass or fail."""
        declared = declared_scale(judge)
        if declared and given is not None:
            raise InputError(
                "{name!r} declares its scale ({scale}). Drop scale.", name=name, scale=declared
            )
        if given is not None:
            low, high = _checked_range(given)
            steps = tuple(range(math.floor(low), math.ceil(high) + 1))
            return cls(Scale("integer", steps), low, high, is_declared=False)
        # Read as pass or fail, the worst score of 1 would be a pass.
        if getattr(judge, "feedback_value_type", None) in (int, float):
            raise InputError(
                "{name!r} gives scores, and declares no range. Give its lowest and highest score "
                "with {scale}.",
                name=name,
                scale=option("scale", (Expression("LOW"), Expression("HIGH"))),
            )
        scale = declared or PASS_FAIL
        if scale.kind == "pass_fail":
            return cls(scale, 0, 1, is_declared=declared is not None)
        if scale.is_named or len(scale.classes) < 2:
            raise InputError(
                "{name!r} answers {scale}, which are worth no points. Use a judge "
                "that gives pass or fail, or a score.",
                name=name,
                scale=scale,
            )
        return cls(scale, *_checked_range((scale.classes[0], scale.classes[-1])), is_declared=True)

    @property
    def is_pass_fail(self) -> bool:
        return self.scale.kind == "pass_fail"

    @property
    def span(self) -> float:
        return self.high - self.low

    def points(self, raw: object) -> float | None:
        """Return the points that a verdict is worth, or None if it is off the scale."""
        value = self.scale.read(raw)
        if self.is_pass_fail:
            return None if value is None else int(value == PASS)
        # A range that the user gave also holds the numbers between its whole steps.
        number = as_number(raw if value is None and not self.is_declared else value)
        return number if number is not None and self.low <= number <= self.high else None

    def spell(self, points: float | None) -> str | float | None:
        """Turn 1 and 0 back into pass and fail. Any other score stays a number."""
        if self.is_pass_fail and points in (0, 1):
            return PASS if points else FAIL
        return points

    def describe(self, criteria: int = 1) -> str:
        """Name the scale of a total over that many criteria."""
        if self.is_pass_fail:
            return str(self.scale)
        return Message("{low:g} to {high:g}", low=criteria * self.low, high=criteria * self.high)


def _checked_range(ends: object) -> tuple[float, float]:
    numbers = [as_number(end) for end in ends] if isinstance(ends, list | tuple) else []
    low, high = numbers if len(numbers) == 2 else (None, None)
    if low is None or high is None or not 0 < high - low < MAX_CLASSES:
        raise InputError(
            "scale must be the lowest and the highest score, under {limit:,} apart, not "
            "{given!r:.80}.",
            limit=MAX_CLASSES,
            given=ends,
        )
    return low, high
