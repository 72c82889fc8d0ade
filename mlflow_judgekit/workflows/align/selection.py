"""Choosing the guidelines that help, by their effects on some of the cases. It makes no call."""

from collections.abc import Sequence
from typing import Any

from mlflow_judgekit import stats
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.workflows.align.candidates import Candidate
from mlflow_judgekit.workflows.align.effects import Effects, Outcome, changes
from mlflow_judgekit.workflows.align.trials import Guidelines

MAX_GUIDELINES = 12
MAX_CHARACTERS = 4000


def worth_keeping(fixed: Any, broken: Any) -> Any:
    """Take counts or arrays. A guideline that moves many verdicts both ways often leads by luck."""
    return (fixed > 2 * broken) | (fixed - broken > 3 * (fixed + broken) ** 0.5)


class Chooser:
    """It never sees the labels of the cases that are `held_out`."""

    def __init__(
        self, effects: Effects, scale: Scale, held_out: frozenset[str] = frozenset()
    ) -> None:
        self._effects, self._scale = effects, scale
        self._human = {key: label for key, label in effects.human.items() if key not in held_out}
        self._touched = {key: self._human[key] for key in effects.touched() if key in self._human}

    def choose(self, pool: Sequence[Candidate]) -> Guidelines:
        """Take the best addition again and again, so that no two guidelines do one job."""
        active = self._effects.activity()
        left = [c for c in pool if active[c.text] or c.kind == "old"]
        kept: list[str] = []
        while left:
            before = self._effects.outcome(kept)
            afters = {c.text: self._effects.outcome([*kept, c.text]) for c in left}
            gains = {text: self._net(before, after) for text, after in afters.items()}
            left.sort(key=lambda candidate: -gains[candidate.text])
            while left:
                best = left.pop(0)
                if _fits([*kept, best.text]) and self._improves(best, before, afters[best.text]):
                    kept.append(best.text)
                    break
        return frozenset(kept)

    def why_dropped(self, candidate: Candidate, kept: Guidelines) -> Message:
        effects, text = self._effects, candidate.text
        current, with_it = effects.outcome(kept), effects.outcome([*kept, text])
        if self._improves(candidate, current, with_it):
            return Message(
                "A prompt takes {guidelines} guidelines or {characters:,} characters.",
                guidelines=MAX_GUIDELINES,
                characters=MAX_CHARACTERS,
            )
        fixed, broken = effects.alone(text)
        if broken and not fixed:
            return Message("It fixes no wrong verdict, and turns right ones wrong.")
        if broken and not self._improves(candidate, effects.bare, effects.outcome([text])):
            return Message("It fixes too few verdicts to make up for those that it breaks.")
        if set(changes(current, with_it, self._touched)[1]) - set(broken):
            return Message("It breaks traces when it is used with the kept guidelines.")
        if fixed and all(current[key] == self._human[key] for key in fixed):
            return Message("The kept guidelines already do its work.")
        if len(fixed) == 1:
            return Message("It describes one case, and fixes no other.")
        if fixed:
            return Message("It adds too little to the kept guidelines.")
        return Message("No change was traced to it.")

    def kappa(self, outcome: Outcome) -> float:
        human, verdicts = list(self._human.values()), [outcome[key] for key in self._human]
        return stats.agreement(human, [verdicts], scale=self._scale).decisive.value or 0

    def _net(self, before: Outcome, after: Outcome) -> int:
        fixed, broken = changes(before, after, self._touched)
        return len(fixed) - len(broken)

    def _improves(self, candidate: Candidate, before: Outcome, after: Outcome) -> bool:
        fixed, broken = changes(before, after, self._touched)
        if candidate.kind == "old" and not broken:
            # These labels may hold no case of what it once taught the judge.
            return True
        if len(fixed) < candidate.least_fixed or not worth_keeping(len(fixed), len(broken)):
            return False
        # More agreement can mean less kappa, as when the judge is taught to pass everything.
        only_fixes = sum(before[key] != after[key] for key in self._touched) == len(fixed)
        return only_fixes or self.kappa(after) >= self.kappa(before)


def _fits(texts: Sequence[str]) -> bool:
    return len(texts) <= MAX_GUIDELINES and sum(map(len, texts)) <= MAX_CHARACTERS
