"""The result of an alignment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from mlflow.genai.judges import Judge
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.errors import InputError, StoreError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.step import Expression, call, either
from mlflow_judgekit.judges.built_in import prompt_of
from mlflow_judgekit.judges.registry import load_judge, register_judge
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.study.comparison import JudgeComparison
from mlflow_judgekit.study.listing import JudgedCase
from mlflow_judgekit.study.pairs import PairSteps
from mlflow_judgekit.study.reviewers import Consensus

Requirement = Literal["better"] | None


@dataclass(frozen=True)
class Guideline(Record):
    text: str
    kept: bool
    # The changes that were traced to it alone, on all the labelled traces.
    fixed: int
    broken: int
    # The traces of its theme.
    sources: Sequence[str]
    fixed_ids: Sequence[str]
    broken_ids: Sequence[str]
    # It was in the judge already.
    old: bool
    # The writer had no reason to go on, and guessed one.
    guess: bool
    why_dropped: str | None


@dataclass(frozen=True, kw_only=True)
class Remaining(JudgedCase):
    # Why its label is worth a second look, if it is.
    second_look: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Alignment(Result):
    """The guidelines that were tried on a judge, what they did, and which judge to use."""

    # The strict test: "better", "worse" or "inconclusive".
    decision: str
    # The better bet: "adopt" (proved better), "try" (likely better) or "keep", and why.
    recommendation: str
    reason: str
    guidelines: Sequence[Guideline]
    # Before against after, on cross-fitted verdicts. The decision rests on this alone.
    comparison: JudgeComparison
    # "writing and choosing", or "choosing" where the user wrote guidelines.
    held_out: str
    n: int
    # On the traces that the candidate learned from, so these four prove nothing.
    fixed: int
    broken: int
    agreement_before: float
    agreement_after: float
    # For "try": about how many labels would prove the gain. None if it is too small to be worth it.
    labels_needed: int | None
    disagreements: Sequence[Remaining]
    diff: str
    skipped: Sequence[Skipped]
    calls: int
    # How many more calls were saved by reusing verdicts from the last hour.
    reused: int
    baseline: JudgeInfo
    labels_name: str
    consensus: Consensus
    # The experiment that holds the traces, if they are stored.
    traces_in: str | None = field(metadata=UNLISTED)
    steps: PairSteps = field(metadata=UNLISTED)
    run_id: str
    url: str | None
    # The judge as it was given, and with the kept guidelines.
    original: Judge = field(metadata=UNLISTED)
    candidate: Judge = field(metadata=UNLISTED)
    # The candidate if the recommendation is "adopt" or "try", and otherwise the original.
    judge: Judge = field(metadata=UNLISTED)

    def register(self, *, candidate: bool = False, require: Requirement = None) -> Scorer:
        """Register the recommended judge. Monitoring runs the latest version, so this deploys it.

        Args:
            candidate: Register the new judge even if the recommendation is "keep".
            require: With "better", take the new judge only if it is proved better, and otherwise
                the original. Use it in unattended jobs.

        Returns:
            The registered judge. An original that was registered already gets no new version.

        Example:
            >>> alignment.register(require="better").scorer_version
        """
        if candidate and require:
            raise InputError("Give candidate=True or require='better', but not both.")
        chosen = self.candidate if candidate else judge_to_use(self, require)
        if prompt_of(chosen) == self.baseline.prompt and self.baseline.version:
            # Registering an earlier version again would put it back into service.
            return load_judge(f"{self.baseline.name}@{self.baseline.version}")
        try:
            return register_judge(chosen)
        except StoreError as error:
            candidate_code = call("load_candidate", self.run_id).code
            renamed = Expression(f'{candidate_code}.model_copy(update={{"name": "NEW_NAME"}})')
            python = call("register_judge", renamed)
            raise StoreError(
                "{error} The aligned prompt is kept in run {run_id}. To register it under another "
                "name, run {adopt}.",
                adopt=either(python, "judge", "adopt", self.run_id, "--name", "NEW_NAME"),
                error=error,
                run_id=self.run_id,
            ) from error


def judge_to_use(alignment: Alignment, require: Requirement) -> Judge:
    check_requirement(require)
    return alignment.original if require and alignment.decision != require else alignment.judge


def check_requirement(require: object) -> None:
    if require not in (None, "better"):
        raise InputError("require must be 'better' or None, not {require!r}.", require=require)
