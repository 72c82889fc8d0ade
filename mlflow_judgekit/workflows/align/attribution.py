"""Try guidelines together, and spend further calls only to explain the verdicts that change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.study.themes import similarities
from mlflow_judgekit.workflows.align.effects import Effects
from mlflow_judgekit.workflows.align.trials import NO_GUIDELINES, Guidelines, Inquiry, Trials

# A verdict is confirmed once it has this many more votes than all others.
CONFIRMED = 2
# A change is put down to a guideline once this many calls with it have shown the change.
SIGHTINGS = 3
# A rationale names the guideline that it is most like, if it is at least this like it.
_NAMED = 0.1
# Bisecting starts with this many cases. What they show tells where to look first in the rest.
_FIRST_WAVE = 4
# The weight of a guideline that has changed nothing yet, where each change found weighs 1.
_UNSEEN_WEIGHT = 0.5
# Each stray verdict, and each further guideline in one cause, takes another bisection.
_MAX_BISECTIONS = 5


class Attribution:
    """Fills in `effects`."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.effects = Effects(trials.human)
        # By case id, the guideline that was written to fix the case.
        self.written_for: Mapping[str, str] = {}

    def baseline(self) -> None:
        """Find each case's verdict with no guideline."""
        said = self.ask({case.id: NO_GUIDELINES for case in self._trials.cases})
        for key, value in said.items():
            self.effects.record(key, NO_GUIDELINES, value)

    def check(self, plan: Mapping[str, Guidelines]) -> None:
        """Judge each case, by id, with its guidelines, and explain every unexpected verdict."""
        said = self.ask(plan)
        surprises = [
            case
            for case in self._trials.cases
            if case.id in plan and said[case.id] != self.effects.verdict(case.id, plan[case.id])
        ]
        hints = self._hints(surprises, plan, said)
        surprises.sort(key=lambda case: case.id not in hints)
        size = len(hints) + _FIRST_WAVE
        while surprises:
            wave, surprises = surprises[:size], surprises[size:]
            self._trials.run(
                {c.id: self._explain(c, plan[c.id], said[c.id], hints.get(c.id)) for c in wave}
            )
            size *= 2

    def ask(self, plan: Mapping[str, Guidelines]) -> dict[str, Value | None]:
        """Ask once about each case, and again where the verdict differs from the label."""
        said = {}

        def ask(case: Case) -> Inquiry[None]:
            said[case.id] = yield from self._trials.usual(case, plan[case.id], 1)
            if said[case.id] != self._trials.human[case.id]:
                said[case.id] = yield from self._trials.usual(case, plan[case.id], CONFIRMED)

        self._trials.run({case.id: ask(case) for case in self._trials.cases if case.id in plan})
        return {case.id: said[case.id] for case in self._trials.cases if case.id in plan}

    def _hints(
        self,
        cases: Sequence[Case],
        plan: Mapping[str, Guidelines],
        said: Mapping[str, Value | None],
    ) -> dict[str, str]:
        """Guess each change's guideline: the one that the rationale names, or the case's own."""
        texts = self._trials.ordered(NO_GUIDELINES.union(*plan.values()))
        rationales = [self._trials.verdict(c, plan[c.id], said[c.id]).rationale for c in cases]
        hints = {}
        for case, scores in zip(cases, similarities(rationales, texts), strict=True):
            suspects = plan[case.id] - self.effects.cause(case.id, plan[case.id])
            named = {t: s for t, s in zip(texts, scores, strict=True) if t in suspects}
            best = [text for text in named if named[text] >= max(_NAMED, *named.values())]
            if len(best) == 1:
                hints[case.id] = best[0]
            elif self.written_for.get(case.id) in suspects:
                hints[case.id] = self.written_for[case.id]
        return hints

    def _explain(
        self, case: Case, guidelines: Guidelines, changed: Value | None, hint: str | None
    ) -> Inquiry[None]:
        known = self.effects.cause(case.id, guidelines)
        # The earlier verdict may have been the stray one.
        earlier = yield from self._trials.usual(case, known, CONFIRMED)
        self.effects.record(case.id, known, earlier)
        if earlier == changed:
            return
        change = _Change(self._trials, case, known, changed)
        if hint and (yield from change.is_caused_by(known | {hint})):
            self.effects.record(case.id, known | {hint}, changed)
            return
        if hint and not (yield from change.shows(guidelines, CONFIRMED)):
            return
        activity = self.effects.activity()
        suspects = sorted(self._trials.ordered(guidelines - known), key=lambda t: -activity[t])
        weights = [activity[text] + _UNSEEN_WEIGHT for text in suspects]
        if cause := (yield from change.find_cause(suspects, weights)):
            self.effects.record(case.id, cause, changed)


@dataclass(frozen=True)
class _Change:
    """A case whose verdict became `value` when guidelines were added to the `known` ones."""

    trials: Trials
    case: Case
    known: Guidelines
    value: Value | None

    def shows(self, guidelines: Guidelines, lead: int = 1) -> Inquiry[bool]:
        return self.trials.gives(self.case, guidelines, self.value, lead)

    def is_caused_by(self, cause: Guidelines) -> Inquiry[bool]:
        if not (yield from self.shows(cause)):
            return False
        missing = SIGHTINGS - self.trials.times_seen_with_more(self.case, cause, self.value)
        # Chance changes a verdict more easily where the judge wavers, so each dissent costs a call.
        earlier = self.trials.tally(self.case, self.known)
        dissent = earlier.total() - max(earlier.values())
        return (yield from self.shows(cause, max(missing, 1) + dissent))

    def find_cause(self, suspects: list[str], weights: list[float]) -> Inquiry[Guidelines | None]:
        """Add the suspects in order, and find the one that brings the change."""
        present = self.known
        for _ in range(_MAX_BISECTIONS):
            last = yield from self._bisect(present, suspects, weights)
            cause, before = present | {suspects[last]}, present.union(suspects[:last])
            if (yield from self.is_caused_by(cause)):
                return cause
            # Either a stray verdict misled the bisection, or this suspect needs an earlier one.
            if not (yield from self.shows(before | cause, CONFIRMED)):
                if last == len(suspects) - 1:
                    return None
            elif last == 0:
                return None
            elif not (yield from self.shows(before, CONFIRMED)):
                if (yield from self.shows(cause, CONFIRMED)):
                    return cause
                present, suspects = cause, suspects[:last]
        return None

    def _bisect(
        self, present: Guidelines, suspects: list[str], weights: list[float]
    ) -> Inquiry[int]:
        """Each step halves the remaining weight, so likely suspects are found in fewer calls."""
        weight_before = np.cumsum([0, *weights])
        too_few, enough = 0, len(suspects)
        while enough - too_few > 1:
            half = (weight_before[too_few] + weight_before[enough]) / 2
            count = min(range(too_few + 1, enough), key=lambda n: abs(weight_before[n] - half))
            if (yield from self.shows(present.union(suspects[:count]))):
                enough = count
            else:
                too_few = count
        return enough - 1
