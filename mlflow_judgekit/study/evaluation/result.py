"""The result of an evaluation, worked out from its verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from mlflow_judgekit import stats
from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.keywords import with_language
from mlflow_judgekit.core.missing import MissingVerdicts
from mlflow_judgekit.core.record import UNLISTED
from mlflow_judgekit.core.scale import FAIL, PASS, PASS_FAIL
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.table import VerdictTable, missing_in
from mlflow_judgekit.core.verdict import Usage
from mlflow_judgekit.judges.registry import with_version_url
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.report.steps import NextSteps
from mlflow_judgekit.stats.calibration import Calibration, calibration
from mlflow_judgekit.study.evidence import Evidence, agreement_of, evidence_in
from mlflow_judgekit.study.listing import JudgedCase, Theme, judged_cases, themes_among
from mlflow_judgekit.study.reviewers import Consensus, consensus_of
from mlflow_judgekit.study.revisions import on_first_labels
from mlflow_judgekit.study.second_look import doubtful_rows
from mlflow_judgekit.study.slices import slices_of
from mlflow_judgekit.study.steps import as_of_today, steps_from_names
from mlflow_judgekit.tracking.formats import EvaluationContext, LabelChanges, StoredEvaluation
from mlflow_judgekit.tracking.links import run_url

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(stats.Agreement, Result):
    """How well one judge agrees with people, on the `n` randomly drawn cases."""

    disagreements: Sequence[JudgedCase]
    # The disagreements that have a reviewer's reason, grouped by it, largest theme first.
    themes: Sequence[Theme]
    unstable: Sequence[JudgedCase]
    judge: JudgeInfo
    run_id: str
    url: str | None
    labels_name: str
    labels_digest: str
    slices: Sequence[stats.Slice]
    ceiling: stats.Ceiling | None
    # For a judge that gives probabilities.
    calibration: Calibration | None
    # How many of the n cases the judge learned from and, if any, the figures on the others.
    seen: int
    unseen: stats.Agreement | None
    # If it learned from any, the figures that a gate goes by: held-out verdicts and new labels.
    held_out: stats.Agreement | None
    basis: str
    # For a score that is read as pass or fail, the scores that pass, such as ">= 0.7".
    threshold: str | None
    # The figures on cases that were picked for a cause, which are not among the n.
    picked: stats.Agreement | None
    picked_disagreements: Sequence[JudgedCase]
    # There were no others, so the figures above are those of the picked cases.
    only_picked: bool
    # What could not be judged or graded. `left_out` adds what was, but may not decide.
    skipped: Sequence[Skipped]
    left_out: Sequence[Skipped]
    # The ids of the cases on which reviewers tie.
    conflicts: Sequence[str]
    # How many labels exist only because someone corrected a judge's verdict.
    corrections: int
    # Whether reviewers agree with each other, and their open disputes.
    consensus: Consensus
    # The labels that the judge contradicts and nobody has checked again, likeliest wrong first.
    second_look: Sequence[JudgedCase]
    # None unless the last evaluation on labels of this name held some of these cases.
    label_changes: LabelChanges | None
    # How many labels that count were revised after an evaluation and, if any, the figures before.
    revised: int
    first_labels: stats.Agreement | None
    usage: Usage
    missing_verdicts: Sequence[MissingVerdicts]
    table: VerdictTable = field(metadata=UNLISTED)
    evidence: Evidence = field(metadata=UNLISTED)
    context: EvaluationContext = field(metadata=UNLISTED)

    @property
    def steps(self) -> NextSteps:
        """The steps on this judge and these labels."""
        return self.context.steps or steps_from_names(
            self.judge, self.labels_name, are_stored=bool(self.context.traces_in)
        )

    def labels(self) -> LabelSet:
        """Return the labels as they were."""
        cases, experiment_id = tuple(self.table.cases), self.context.traces_in
        return LabelSet(name=self.labels_name, examples=cases, experiment_id=experiment_id)

    def to_frame(self) -> "pd.DataFrame":
        """Return every verdict: one row for each case and repeat."""
        import pandas as pd

        table = self.table
        return pd.DataFrame(
            {
                "id": case.shown_id,
                "trace_id": case.trace_id,
                "repeat": repeat,
                "human": human,
                "judge": table.scale.read(verdict.value),
                "human_reason": reason,
                "judge_reason": verdict.rationale,
                "error": verdict.error,
                "seen": case.id in table.columns[0].seen,
                "picked": case.picked,
            }
            for case, human in zip(table.cases, table.human, strict=True)
            for reason in [case.reason(table.scale)]
            for repeat, verdict in enumerate(table.verdicts(case), 1)
        )


def summarise(table: VerdictTable, context: EvaluationContext) -> Evaluation:
    unsettled = len(context.conflicts) if context.unsettled is None else context.unsettled
    evidence = evidence_in(table, context.skipped, unsettled=unsettled)
    evidence = replace(evidence, consensus=_consensus(table, context), revisions=context.revisions)
    first, revised = on_first_labels(evidence.table, context.revisions)
    typical = table.where(lambda case: case.picked == RANDOM)
    hard = table.where(lambda case: case.picked != RANDOM)
    main = typical if typical.cases else hard
    unseen = main.where(lambda case: case.id not in table.columns[0].seen)
    seen = len(main.cases) - len(unseen.cases)
    figures = (None if seen else evidence.figures) or agreement_of(main)
    picked = agreement_of(hard) if hard.cases and typical.cases else None

    def listed(among: VerdictTable, found: Sequence[stats.Disagreement]) -> Sequence[JudgedCase]:
        return judged_cases(among, (item.row for item in found), context.traces_in)

    with_texts: dict[str, Any] = {
        "disagreements": listed(main, figures.disagreements),
        "unstable": listed(main, figures.unstable),
    }
    return Evaluation(
        **vars(figures) | with_texts,
        themes=themes_among(
            with_texts["disagreements"], [c.reason(table.scale) for c in table.cases]
        ),
        judge=table.judge,
        run_id=context.run_id,
        url=run_url(context.experiment_id, context.run_id),
        labels_name=context.labels_name,
        labels_digest=_labels_digest(main),
        slices=slices_of(main, context.by),
        ceiling=stats.ceiling(context.ceiling_labels, scale=table.scale),
        calibration=calibration_of(main),
        seen=seen,
        unseen=agreement_of(unseen) if seen and unseen.cases else None,
        held_out=evidence.figures if seen else None,
        basis=evidence.basis,
        threshold=table.judge.definition.get("threshold"),
        picked=picked,
        picked_disagreements=listed(hard, picked.disagreements if picked else []),
        only_picked=not typical.cases,
        skipped=context.skipped,
        left_out=evidence.left_out,
        conflicts=context.conflicts,
        corrections=context.corrections,
        consensus=evidence.consensus,
        second_look=judged_cases(table, _worth_a_second_look(table), context.traces_in),
        label_changes=context.label_changes,
        revised=revised,
        first_labels=agreement_of(first) if revised else None,
        missing_verdicts=missing_in(table),
        usage=table.usage(),
        table=table,
        evidence=evidence,
        context=context,
    )


def _consensus(table: VerdictTable, context: EvaluationContext) -> Consensus:
    if len(context.ties) < len(context.conflicts):
        # An old run did not keep its ties, and without them reviewers would seem to agree.
        return Consensus()
    return consensus_of([*table.cases, *context.ties], table.scale, context.traces_in)


def _worth_a_second_look(table: VerdictTable) -> list[int]:
    cases = table.cases
    return [r for r in doubtful_rows(table) if not (cases[r].second_look or cases[r].ruling)]


@with_language
def load_evaluation(run_id: str) -> Evaluation:
    """Load a stored evaluation, with the labels as they were. No model is called.

    Args:
        run_id: The id of the run that `evaluate`, `compare` or `gate` logged.

    Returns:
        The `Evaluation`, which `compare` and `gate` take in place of a judge.

    Example:
        >>> jk.load_evaluation(jk.history("refund_policy").evaluations[-1].run_id).show()
    """
    stored = StoredEvaluation.load(run_id)
    stored = stored.model_copy(
        update={"judge": with_version_url(stored.judge, stored.context.experiment_id)}
    )
    table, unexplained = stored.table(), stored.context.unexplained_guidelines
    if unexplained:
        # Format 1 did not yet take such a judge to have seen every case.
        seen = frozenset(case.id for case in table.cases)
        column = replace(table.columns[0], seen=seen, unexplained_guidelines=unexplained)
        table = replace(table, columns=[column])
    if stored.context.unsettled is None:
        table = replace(table, cases=list(map(_as_read_by_format_1, table.cases)))
    steps = stored.context.steps and as_of_today(stored.context.steps, table.judge)
    return summarise(table, stored.context.model_copy(update={"steps": steps}))


def _as_read_by_format_1(case: Case) -> Case:
    labels = (replace(x, may_be_rewritten=x.value in (PASS, FAIL)) for x in case.labels)
    return replace(case, labels=tuple(labels))


def calibration_of(table: VerdictTable) -> Calibration | None:
    rows = [[verdict.probabilities for verdict in table.verdicts(case)] for case in table.cases]
    return calibration(table.human, rows, table.scale)


def _labels_digest(table: VerdictTable) -> str:
    # Format 1 read yes as a pass, and the same labels must keep their digest.
    is_yes_no = table.scale.kind == "yes_no"
    labels = [PASS_FAIL.read(label) for label in table.human] if is_yes_no else table.human
    pairs = zip(table.cases, labels, strict=True)
    return digest(sorted(f"{case.full_content} {label}" for case, label in pairs))
