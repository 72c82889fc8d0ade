"""What a review queued, and where people find it."""

from dataclasses import dataclass, field
from typing import Any

from mlflow_judgekit.core.case import Label
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.missing import MissingVerdicts
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.step import Step
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.study.pairs import PairSteps
from mlflow_judgekit.workflows.review.picks import CONFLICTS, Pick


@dataclass(frozen=True)
class ReviewItem(Record):
    trace_id: str
    # As `Case.picked` will give it.
    picked: str
    why: str
    question: str
    reply: str
    outputs: Any
    # Set if the whole conversation is to be labelled.
    session: str | None = None
    # For a dispute: each reviewer's vote and reason, and any second look.
    votes: tuple[Label, ...] = ()

    @classmethod
    def of(cls, pick: Pick, how: str) -> "ReviewItem":
        case = pick.case
        return cls(
            trace_id=str(case.trace_id),
            picked=case.picked if case.labels else how,
            why=pick.why,
            question=case.question,
            reply=case.reply,
            outputs=case.outputs,
            session=case.session if case.turns else None,
            votes=case.labels if how == CONFLICTS else (),
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Review(Result):
    """The traces that were put before people."""

    # The labels' name, or a rubric's.
    name: str
    pick: str
    # The name of the feedback that people are asked for. A ruling and a second look have their own.
    asks_for: str
    # If nothing was picked, these three are of a queue in which traces still wait. Without one,
    # the id and the link are None, since no queue is made for nothing.
    queue: str
    queue_id: str | None
    url: str | None
    n: int
    items: tuple[ReviewItem, ...]
    # How many traces they were chosen among.
    considered: int
    # Hard traces with a label that the random draw fell on, which now count as random.
    promoted: int
    calls: int
    skipped: tuple[Skipped, ...]
    experiment_id: str
    # If nothing was picked: how many traces still wait in `queue`.
    waiting: int = 0
    # For a second look: the judge whose evaluation it goes by.
    judge: JudgeInfo | None = None
    missing_verdicts: tuple[MissingVerdicts, ...] = ()
    # For a draw among two judges' disagreements: on how many of the considered traces they differ,
    # and the run that records the pool.
    differing: int | None = None
    run_id: str | None = None
    # The items are whole conversations, which are listed and not queued.
    sessions: bool = False
    # They were chosen among the traces that have recorded verdicts.
    recorded: bool = False
    pair: PairSteps | None = field(default=None, metadata=UNLISTED)
    # The step that follows the answers, if a judge is known.
    evaluate: Step | None = field(default=None, metadata=UNLISTED)
