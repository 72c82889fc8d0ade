"""What reviewers are told beside a question, and when that text may be brought up to date."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.case import RULING, SECOND_LOOK, VOTE
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.direction import is_reversed
from mlflow_judgekit.core.errors import StoreError
from mlflow_judgekit.core.keywords import in_language
from mlflow_judgekit.core.language import LANGUAGES, chosen
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import PASS_FAIL, Scale
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.judges.derived import listed_scores
from mlflow_judgekit.judges.policy_text import policy_of
from mlflow_judgekit.judges.registry import latest_judges
from mlflow_judgekit.judges.rubric import fellow_criteria
from mlflow_judgekit.labels.ranks import labels_name, stored_name

# MLflow refuses a longer instruction.
MAX_INSTRUCTION = 1_000
# Version 0.1 gave every question this instruction.
_FIRST_INSTRUCTION = (
    "Judge the reply. If it falls short, say why in one sentence about what it does."
)
# What comes before the policy when people are asked for something else than a vote.
_OPENINGS = {
    RULING: Message(
        "Reviewers differ on this reply, and your answer settles it. Their votes and reasons are "
        "under “View full trace”, “Assess”."
    ),
    SECOND_LOOK: Message(
        "Judge this reply afresh, without looking up its first label or the judge's verdict. Many "
        "first labels are right."
    ),
}
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Question:
    """A label that people are asked for."""

    name: str
    scale: Scale
    # What the judge of this name is told to do, if there is one.
    policy: str = ""
    is_registered: bool = False
    needs_reference: bool = False
    kind: str = VOTE

    @property
    def is_in_own_words(self) -> bool:
        return self.scale.kind == "yes_no" or is_reversed(self.scale)

    @property
    def task(self) -> str:
        """The policy, or else what to do without one."""
        if self.policy:
            return self.policy
        if self.is_in_own_words:
            return Message(
                "Answer the question that the judge {name!r} is asked about the reply.",
                name=labels_name(self.name),
            )
        return Message("Judge the reply.")

    @property
    def meaning_of_pass(self) -> Message | None:
        """For a policy that speaks of other answers than pass and fail."""
        answers = self.scale.answers
        if not (self.policy and answers) or answers == PASS_FAIL.classes:
            return None
        is_needed = is_reversed(self.scale) or spelling(answers[1]) in self.policy.casefold()
        return Message("The answer “{good}” is a pass.", good=answers[1]) if is_needed else None

    @property
    def reason_wanted(self) -> Message:
        if self.is_in_own_words:
            return Message("Say why in one sentence about what the reply does.")
        return Message("If the reply falls short, say what it does wrong.")

    @property
    def is_cut(self) -> bool:
        return len(self._instruction(self.task)) > MAX_INSTRUCTION

    @property
    def instruction(self) -> str:
        if not self.is_cut:
            return self._instruction(self.task)
        if self.is_registered:
            mark = Message("… [The policy goes on. Read it on this experiment's Judges page.]")
        else:
            mark = Message("… [The policy goes on. Ask the queue's owner for the rest.]")
        start = str(self.task)[: MAX_INSTRUCTION - len(self._instruction(mark)) - 1]
        # Half a rule may say the opposite of the whole, so the cut falls after a sentence.
        end = max(start.rfind(stop) for stop in ("\n", ". ", "。")) + 1
        return self._instruction(joined(start[: end if end > len(start) / 2 else None], mark))

    def _instruction(self, task: str) -> str:
        where = Message("“View full trace” has any text that is cut short.")
        if self.needs_reference:
            where = Message("“View full trace” has any cut text, and the reference under “Assess”.")
        # The screen runs lines together, so the brackets keep these apart from the last rule.
        hints = Message("[{hints}]", hints=joined(self.reason_wanted, where))
        parts = _OPENINGS.get(self.kind), task, self.meaning_of_pass, hints
        return str(joined(*parts, separator="\n"))


def questions_for(
    names: Sequence[str], scale: Scale, judges: Sequence[Scorer] = (), kind: str = VOTE
) -> list[Question]:
    """Return a question for each name, with the policy of the given or else registered judge.

    The other criteria of a registered rubric come too, all in the rubric's order.
    """
    registered = registered_by_label()
    known = registered | {judge.name: judge for judge in judges}

    def question(name: str) -> Question:
        if (judge := known.get(name)) is None:
            return Question(name, scale)
        policy = policy_of(judge)
        is_registered = name in registered and policy_of(registered[name]) == policy
        prompt = str(getattr(judge, "instructions", ""))
        return Question(name, scale, policy, is_registered, "{{ expectations }}" in prompt)

    if kind != VOTE:
        return [replace(question(name), name=stored_name(name, kind), kind=kind) for name in names]
    fellows = fellow_criteria(registered[names[0]]) if names[0] in registered else []
    is_part = len(names) == 1 and names[0] in fellows
    return [question(name) for name in (fellows if is_part else names)]


def registered_by_label() -> dict[str, Scorer]:
    """Return the latest judges, and the criteria of those that give several scores, by name."""
    # Labels often come before any judge, and some stores have no registry.
    with suppress(StoreError):
        judges = latest_judges()
        criteria = [criterion for judge in judges for criterion in listed_scores(judge).values()]
        return {judge.name: judge for judge in [*criteria, *judges]}
    return {}


class Authorship:
    """The instructions that we wrote, as digests in the experiment's tags. Others are people's."""

    def __init__(self, experiment_id: str) -> None:
        self.experiment_id = experiment_id
        self._client = mlflow.MlflowClient()

    def write(self, question: Question, store: Callable[[str], Any], earlier: str = "") -> Any:
        """Record the instruction, and then `store` it, so that an interruption disowns nothing."""
        digests = f"{digest(earlier)} {digest(question.instruction)}"
        # Without the record, the question merely counts as a person's.
        with suppress(MlflowException):
            self._client.set_experiment_tag(self.experiment_id, _tag(question), digests)
        stored = store(question.instruction)
        if question.is_cut:
            _logger.warning(
                Message(
                    "Reviewers see only the start of the policy of {name!r}, since MLflow shows "
                    "{limit:,} characters. Send them the rest, or shorten the question in the UI.",
                    name=question.name,
                    limit=MAX_INSTRUCTION,
                )
            )
        return stored

    def update(self, question: Question, current: str, store: Callable[[str], Any]) -> None:
        """Replace an outdated instruction, unless a person wrote it or it says more than ours."""
        # A colleague who works in another language leaves the reviewers' language as it is.
        if current in _in_every_language(question):
            return
        tags = self._client.get_experiment(self.experiment_id).tags
        is_ours = digest(current) in tags.get(_tag(question), "").split()
        if current == _FIRST_INSTRUCTION or (is_ours and question.policy):
            # Someone who may add to a queue may not be allowed to edit its questions.
            try:
                self.write(question, store, current)
            except MlflowException as error:
                _logger.warning(
                    Message(
                        "The review question {name!r} keeps its earlier instruction: {reason}",
                        name=question.name,
                        reason=error.message,
                    )
                )


def _in_every_language(question: Question) -> Iterator[str]:
    """Only a language that is asked for by name replaces another."""
    for language in [chosen.get()] if chosen.get() else LANGUAGES:
        with in_language(language):
            instruction = question.instruction
        yield instruction


def _tag(question: Question) -> str:
    return f"judgekit.question.{digest(question.name)}"
