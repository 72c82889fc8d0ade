"""Write candidates, try them all together, trace each change to its cause, and choose."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.errors import JudgeError
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.workflows.align.attribution import Attribution
from mlflow_judgekit.workflows.align.candidates import Candidate, Drafts, Lesson, Wording
from mlflow_judgekit.workflows.align.effects import Effects, changes
from mlflow_judgekit.workflows.align.folds import Folds
from mlflow_judgekit.workflows.align.selection import Chooser
from mlflow_judgekit.workflows.align.trials import Guidelines, Judging, Trials

# What one round finds can change the choice, which then needs a round of its own.
_MAX_ROUNDS = 5

Write = Callable[[Sequence[Lesson], Sequence[frozenset[str]]], Drafts]


@dataclass(frozen=True)
class Findings:
    trials: Trials
    folds: Folds
    effects: Effects
    candidates: Sequence[Candidate]
    # Themes past the limit, which were never tried.
    untried: int
    # The guidelines that the judge came with, and those that were chosen on all the cases.
    old: Guidelines
    kept: Guidelines

    def changes(self) -> tuple[list[str], list[str]]:
        """Return the ids of the cases that the choice fixes, and of those that it breaks."""
        before, after = self.effects.outcome(self.old), self.effects.outcome(self.kept)
        return changes(before, after, self.effects.human)


def search(
    judging: Judging,
    cases: Sequence[Case],
    scale: Scale,
    *,
    old: Sequence[str] = (),
    given: Sequence[str] = (),
    write: Write | None = None,
) -> Findings:
    """`old` are the judge's present guidelines. New ones are `given`, or come from `write`."""
    # An order that depends on content alone, so that row order changes nothing.
    cases = sorted(cases, key=lambda case: (digest(case.content), case.id))
    folds, trials = Folds.of(cases, scale), Trials(judging, cases, scale)
    attribution = Attribution(trials)
    _ask_baseline(attribution, trials, old)

    lessons = _lessons(trials, attribution.effects, frozenset(old))
    drafts = write(lessons, folds.held_out) if write else Drafts()
    listed = [
        Candidate([Wording(text)], "old" if text in old else "given")
        for text in dict.fromkeys([*old, *given])
    ]
    candidates = [*listed, *(c for c in drafts.candidates if c.text not in old)]
    trials.add(candidate.text for candidate in candidates)
    kept = _Search(attribution, scale, candidates).run(folds)
    return Findings(
        trials, folds, attribution.effects, candidates, drafts.untried, frozenset(old), kept
    )


def _ask_baseline(attribution: Attribution, trials: Trials, old: Sequence[str]) -> None:
    attribution.baseline()
    trials.add(old)
    attribution.check(dict.fromkeys(trials.human, frozenset(old)))
    if set(attribution.effects.outcome(old).values()) == {None}:
        raise JudgeError(
            "The judge gave no verdict on the scale ({scale}), so there is nothing to align. "
            "Evaluate it to see what it answers.",
            scale=trials.scale,
        )


def _lessons(trials: Trials, effects: Effects, old: Guidelines) -> list[Lesson]:
    lessons = []
    for case in trials.cases:
        label, said = trials.human[case.id], effects.verdict(case.id, old)
        mistake = None if said in (label, None) else trials.verdict(case, old, said)
        if (reason := case.reason(trials.scale).strip()) or mistake:
            lessons.append(Lesson(case, label, reason, mistake))
    return lessons


class _Search:
    """A change is traced to one cause, which may hide others. So most steps look behind one."""

    def __init__(
        self, attribution: Attribution, scale: Scale, candidates: Sequence[Candidate]
    ) -> None:
        self._attribution, self._effects = attribution, attribution.effects
        self._scale, self._candidates = scale, candidates
        self._pool = frozenset(candidate.text for candidate in candidates)
        attribution.written_for = {key: c.text for c in candidates for key in c.mistakes}

    def run(self, folds: Folds) -> Guidelines:
        self._drop_reasons_that_miss_their_own_case()
        self._try(self._pool, self._effects.human)
        self._try_each_on_its_own_mistakes()
        self._try_without_the_harmful()
        self._try_without_those_that_fix_one_case()
        for held_out in folds.held_out:
            self._try_without_those_written_from(held_out)
        return self._try_the_choice()

    def _drop_reasons_that_miss_their_own_case(self) -> None:
        """The judge cannot check such a reason, so what it does to other cases is chance.

        Only the reason's own case decides this, and that case's fold never uses the reason.
        """
        plan = {
            key: frozenset([candidate.text])
            for candidate in self._candidates
            if candidate.kind == "reason" and len(candidate.mistakes) == 1
            for key in candidate.mistakes
        }
        # No cause is recorded yet, since it would hide a more general reason that fixes the case.
        for key, verdict in self._attribution.ask(plan).items():
            if verdict != self._effects.human[key]:
                self._pool -= plan[key]

    def _try_each_on_its_own_mistakes(self) -> None:
        """Another guideline may have overruled it there, or taken the credit."""
        plan = {key: frozenset([text]) for key, text in self._attribution.written_for.items()}
        self._attribution.check(plan)

    def _try_without_the_harmful(self) -> None:
        """A sweeping guideline hides what the others do."""
        for _ in range(_MAX_ROUNDS):
            dropped = self._pool - self._choose()
            harmful = frozenset(text for text in dropped if self._effects.alone(text)[1])
            if not harmful:
                return
            doubtful = [*self._decided_by(harmful), *self._wrong(self._pool)]
            self._pool -= harmful
            self._try(self._pool, doubtful)

    def _try_without_those_that_fix_one_case(self) -> None:
        """Another guideline may fix that case too, and so make this one needless."""
        self._attribution.check(
            {
                fixed[0]: self._pool - {candidate.text}
                for candidate in self._candidates
                if candidate.mistakes and len(fixed := self._effects.alone(candidate.text)[0]) == 1
            }
        )

    def _try_without_those_written_from(self, held_out: frozenset[str]) -> None:
        """The fold must do without these, so find out what the rest do for its training cases."""
        barred = frozenset(c.text for c in self._candidates if c.text_without(held_out) is None)
        self._try(self._pool - barred, set(self._decided_by(barred)) - held_out)

    def _try_the_choice(self) -> Guidelines:
        kept = self._choose()
        self._try(kept, self._in_doubt(kept))
        for _ in range(_MAX_ROUNDS):
            if (revised := self._choose()) == kept:
                break
            kept = revised
            self._try(kept, self._in_doubt(kept))
        return kept

    def _try(self, guidelines: Guidelines, keys: Iterable[str]) -> None:
        self._attribution.check(dict.fromkeys(keys, guidelines))

    def _choose(self) -> Guidelines:
        return Chooser(self._effects, self._scale).choose(self._candidates)

    def _decided_by(self, texts: Guidelines) -> list[str]:
        touched = self._effects.touched()
        return [key for key in touched if self._effects.cause(key, self._pool) & texts]

    def _wrong(self, guidelines: Guidelines) -> list[str]:
        outcome = self._effects.outcome(guidelines)
        return [key for key, label in self._effects.human.items() if outcome[key] != label]

    def _in_doubt(self, kept: Guidelines) -> list[str]:
        """A case that was right with more of the guidelines, and with fewer, needs no call."""
        return [*self._decided_by(self._pool - kept), *self._wrong(kept)]
