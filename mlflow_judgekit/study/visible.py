"""The labelled cases that a judge can be graded on, as that judge sees them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.fields import Fields
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.skipped import Skip, tally
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.loading import NO_OUTPUTS

WHOLE_SESSION = (
    Message("Labels on a whole session"),
    Message(
        "This judge reads one reply. Label the trace that holds it, or use a judge of the whole "
        'conversation, such as policy_judge(fields=["conversation"]).'
    ),
)


def _one_reply() -> Skip:
    remedy = Message(
        "This judge reads whole conversations. Label sessions on MLflow's session page, or import "
        "a file with a 'conversation' column or with {session}.",
        session=option("session"),
    )
    return Message("Labels on a single reply"), remedy


@dataclass(frozen=True)
class Sight:
    """What a judge reads of a case."""

    conversations: bool
    steps: bool
    needs_reply: bool

    @classmethod
    def of(cls, judge: Scorer) -> "Sight":
        fields = Fields(judge)
        steps = fields.uses_trace or fields.uses_session
        return cls(fields.uses_session, steps, "outputs" in fields.needed or not steps)

    @classmethod
    def shown_by(cls, cases: Sequence[Case]) -> "Sight":
        """Work it out from the cases of a stored evaluation, whose judge is not at hand."""
        return cls(
            conversations=any(case.turns for case in cases),
            steps=any(case.steps for case in cases),
            needs_reply=all(case.outputs is not None for case in cases),
        )

    def narrow(self, labels: LabelSet) -> LabelSet:
        """A session's label never counts as a turn's, nor a turn's as its session's."""
        skips: Counter[Skip] = Counter()
        kept = []
        for case in labels.examples:
            if skip := self._unfit(case):
                skips[skip] += bool(case.labels)
            else:
                kept.append(replace(case, steps="") if case.steps and not self.steps else case)
        skipped = (*labels.skipped, *tally(skips))
        narrowed = replace(labels[:], examples=tuple(kept), skipped=skipped)
        if labels and not narrowed:
            problem = Message("No label named {name!r} suits this judge.", name=labels.name)
            raise InputError(joined(problem, *map(str, skipped), separator="\n"))
        return narrowed

    def _unfit(self, case: Case) -> Skip | None:
        if bool(case.turns) != self.conversations:
            return WHOLE_SESSION if case.turns else _one_reply()
        return NO_OUTPUTS if self.needs_reply and case.outputs is None else None


def require_one_level(judges: Sequence[Scorer]) -> None:
    names = {judge.is_session_level_scorer: judge.name for judge in judges}
    if len(names) > 1:
        raise InputError(
            "{whole!r} reads whole conversations and {single!r} reads one reply, so no label fits "
            "both. Evaluate each by itself.",
            whole=names[True],
            single=names[False],
        )
