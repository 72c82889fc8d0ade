"""Run judges repeatedly on labelled cases, and log a run for each."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import CORRECTION, Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.judges.derived import DerivedJudge
from mlflow_judgekit.labels.chunks import is_chunk
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.study.edits import hand_written_digest
from mlflow_judgekit.study.evaluation.result import Evaluation, summarise
from mlflow_judgekit.study.evaluation.thresholds import (
    cases_to_choose_on,
    chooses_threshold,
    held_out_rules,
    log_folds,
    with_chosen_threshold,
    with_earlier_folds,
)
from mlflow_judgekit.study.evaluation.view import dataset_name
from mlflow_judgekit.study.failures import JudgeFailures
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.study.label_history import LabelHistory
from mlflow_judgekit.study.listing import usual_verdict
from mlflow_judgekit.study.recorded.source import Recordings
from mlflow_judgekit.study.reviewers import shared_votes
from mlflow_judgekit.study.run_feedback import own_feedback_name
from mlflow_judgekit.study.sample import Sample, shared_labels
from mlflow_judgekit.study.steps import steps_for
from mlflow_judgekit.tracking.feedback import TraceFeedback
from mlflow_judgekit.tracking.feedback_names import AGREES
from mlflow_judgekit.tracking.formats import EvaluationContext, StoredEvaluation
from mlflow_judgekit.tracking.runs import Run
from mlflow_judgekit.tracking.spans import SESSION

# MLflow lists a run's metrics in the order in which they were logged.
_MAIN_METRICS = ("kappa", "kappa_low", "kappa_high", "agreement", "n")
_WEIGHTED_METRICS = ("kappa_weighted", "kappa_weighted_low", "kappa_weighted_high")
_OTHER_METRICS = (
    *("kappa_std", "kappa_variance", *_WEIGHTED_METRICS, "kappa_majority"),
    *("fails_caught", "passes_kept", "flip_rate", "error_rate"),
)


def evaluate_each(
    judges: Sequence[StudiedJudge],
    labels: Any,
    *,
    repeats: int = 5,
    concurrency: int | None = None,
    max_calls: int | None = None,
    by: Sequence[str] | None = None,
    classes: Sequence[object] | None = None,
    failures: JudgeFailures | None = None,
    reuse: bool = False,
) -> list[Evaluation]:
    """Evaluate the judges on the same labels."""
    samples = samples_for(judges, labels, classes)
    limits: dict[str, Any] = {"concurrency": concurrency, "max_calls": max_calls, "reuse": reuse}
    return evaluate_samples(judges, samples, repeats=repeats, by=by, failures=failures, **limits)


def evaluate_samples(
    judges: Sequence[StudiedJudge],
    samples: Sequence[Sample],
    *,
    repeats: int,
    concurrency: int | None,
    max_calls: int | None,
    by: Sequence[str] | None,
    failures: JudgeFailures | None = None,
    recordings: Recordings | None = None,
    reuse: bool = False,
) -> list[Evaluation]:
    """Evaluate the judges in turn, under one budget. If one fails, the earlier runs stay whole.

    With `failures`, a judge that fails is noted there and left out, and the others go on.
    """
    judges, by = list(map(with_earlier_folds, judges)), _checked_tags(by, samples)
    batches = batches_for(judges, samples, repeats)
    task = f"evaluate {samples[0].labels.name}"
    with Job(task, judges, concurrency, max_calls, reuse=reuse, recordings=recordings) as job:
        if failures:
            apart = zip(judges, samples, batches, strict=True)
            tasks = [partial(_evaluate_alone, job, *each, by) for each in apart]
            return failures.run_each(job, batches, tasks)
        job.check(batches)
        answers = _derived_answers(job, batches)
        parts = zip(judges, samples, batches, answers, strict=True)
        return [evaluate_one(job, *each, by) for each in parts]


def samples_for(
    judges: Sequence[StudiedJudge], labels: Any, classes: Sequence[object] | None = None
) -> list[Sample]:
    """Every judge gets the same labels, each on its own scale."""
    shared = shared_labels(judges, labels, classes)
    return [Sample.for_judge(judge.scorer, shared, classes) for judge in judges]


def batches_for(
    judges: Sequence[StudiedJudge], samples: Sequence[Sample], repeats: int
) -> list[Batch]:
    for judge, sample in zip(judges, samples, strict=True):
        if chooses_threshold(judge):
            cases_to_choose_on(judge, sample)
    return [
        Batch(judge.scorer, sample.cases, repeats, _phase(judge, judges[:place]))
        for place, (judge, sample) in enumerate(zip(judges, samples, strict=True))
    ]


def _phase(judge: StudiedJudge, earlier: Sequence[StudiedJudge]) -> str:
    """A judge that is compared with itself is asked afresh. Different readings share one call."""
    if isinstance(judge.scorer, DerivedJudge):
        return str(sum(other.info.digest == judge.info.digest for other in earlier))
    return str(len(earlier))


def _derived_answers(job: Job, batches: Sequence[Batch]) -> list[Column | None]:
    """Ask the derived judges together and ahead, so that not even a failed call is made twice."""
    derived = [batch for batch in batches if isinstance(batch.judge, DerivedJudge)]
    columns = iter(job.ask(*derived) if derived else [])
    return [next(columns) if isinstance(b.judge, DerivedJudge) else None for b in batches]


def _checked_tags(by: Sequence[str] | None, samples: Sequence[Sample]) -> list[str] | None:
    if by is None:
        return None
    wanted = list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [by]
    known = sorted({tag for s in samples for case in s.labels.examples for tag in case.tags})
    if unknown := [tag for tag in wanted if tag not in known]:
        raise InputError(
            "No labelled trace has the tag {tag!r}. Their tags are: {known}.",
            tag=unknown[0],
            known=", ".join(known) or Message("none"),
        )
    return wanted


def _evaluate_alone(
    job: Job, judge: StudiedJudge, sample: Sample, batch: Batch, by: list[str] | None
) -> Evaluation:
    """Ask no other judge meanwhile, so that an error is this judge's own."""
    (answered,) = _derived_answers(job, [batch])
    return evaluate_one(job, judge, sample, batch, answered, by)


def evaluate_one(
    job: Job,
    judge: StudiedJudge,
    sample: Sample,
    batch: Batch,
    answered: Column | None,
    by: list[str] | None = None,
) -> Evaluation:
    """Log one judge's run. If it has not `answered` yet, it is asked while the run is open."""
    if answered and chooses_threshold(judge):
        judge, answered = with_chosen_threshold(judge, sample, answered)
    info, labels = judge.info, sample.labels
    blank = judge.blank_column(sample.cases, labels.experiment_id)
    params = {"labels": labels.name, "repeats": job.repeats_in(batch)}
    traced = [case for case in sample.cases if case.trace_id]
    with (
        job.run("evaluation", info.label, labels.experiment_id, params, about=[judge]) as run,
        TraceFeedback(
            run, own_feedback_name(run, info.name, AGREES, info.version, traced)
        ) as feedback,
    ):
        note = partial(_note_on_trace, feedback, info, sample)
        if answered:
            for case in sample.cases:
                note(case, answered.verdicts[case.id])
        else:
            (answered,) = job.ask(replace(batch, on_case=note))
        is_held_out = bool(held_out_rules(judge, sample.cases))
        column = replace(blank, verdicts=answered.verdicts, holds_out_threshold=is_held_out)
        scale = sample.scale_with(chain.from_iterable(column.verdicts.values()))
        table = VerdictTable(sample.cases, [column], scale)
        sample = replace(sample, scale=scale)
        history = LabelHistory.of(sample)
        evaluation = summarise(table, context_of(run, judge, sample, history, by))
        history.to_store(table).save(run)
        _log(evaluation, judge, run)
    return evaluation


def context_of(
    run: Run | None,
    judge: StudiedJudge,
    sample: Sample,
    history: LabelHistory,
    by: list[str] | None = None,
) -> EvaluationContext:
    """Without a run it is for a draft, which is never stored."""
    return EvaluationContext(
        run_id=run.id if run else "",
        experiment_id=run.experiment_id if run else "",
        traces_in=sample.labels.experiment_id,
        labels_name=sample.labels.name,
        skipped=list(sample.skipped),
        conflicts=[case.id for case in sample.ties],
        unsettled=sample.unsettled,
        # Ties belong in the reviewers' agreement, which leaving them out would flatter.
        ceiling_labels=shared_votes(sample.labels, sample.scale),
        unexplained_guidelines=len(judge.lineage.unexplained),
        by=by,
        corrections=sum(case.picked == CORRECTION for case in sample.cases),
        ties=list(sample.ties),
        label_changes=history.changes,
        revisions=history.revisions,
        steps=steps_for(judge, sample.labels, sample.scale),
    )


def _note_on_trace(
    feedback: TraceFeedback,
    judge: JudgeInfo,
    sample: Sample,
    case: Case,
    verdicts: Sequence[Verdict],
) -> None:
    # A trace has one note from each evaluation, which no single chunk could speak for.
    if case.trace_id is None or is_chunk(case):
        return
    scale = sample.scale
    # One case cannot show that the scales differ. The evaluation checks that on all of them.
    with suppress(InputError):
        scale = sample.scale_with(verdicts)
    human = case.vote(scale)
    usual, reason = usual_verdict(verdicts, scale, human)
    votes = [scale.read(verdict.value) for verdict in verdicts]
    agrees = usual == human if any(vote is not None for vote in votes) else None
    words = (Message("no verdict") if vote is None else shown_word(str(vote)) for vote in votes)
    lead = Message(
        "People: {human}. {judge}: {said}.",
        human=shown_word(human),
        judge=judge.label,
        said=joined(*words, separator=", "),
    )
    metadata = {"verdict": "" if usual is None else str(usual), "digest": judge.digest}
    rationale = joined(lead, reason, separator="\n\n")
    metadata |= {SESSION: str(case.session)} if case.turns else {}
    feedback.add(case.trace_id, agrees, rationale, metadata, span_id=case.root_span_id)


def _log(evaluation: Evaluation, judge: StudiedJudge, run: Run) -> None:
    StoredEvaluation.of(evaluation.table, context=evaluation.context).save(run)
    log_folds(run, judge, evaluation.table.cases)
    metrics = {name: evaluation[name] for name in (*_MAIN_METRICS, *_OTHER_METRICS)}
    metrics["repeat/kappa"] = evaluation.kappa_runs
    metrics["repeat/agreement"] = evaluation.agreement_runs
    metrics |= {f"usage/{name}": value for name, value in evaluation.usage.to_dict().items()}
    for part in ("unseen", "held_out", "picked", "first_labels"):
        if figures := evaluation[part]:
            metrics |= {f"{part}/{n}": figures[n] for n in (*_MAIN_METRICS, *_WEIGHTED_METRICS)}
    if evaluation.calibration:
        metrics["brier"] = evaluation.calibration.brier
    run.metrics(metrics)
    tags = {name: evaluation[name] for name in ("labels_digest", "seen", "only_picked", "basis")}
    tags |= {"labels": evaluation.labels_name, **evaluation.table.reported().tags()}
    run.tags(tags | {"prompt": hand_written_digest(judge.info), "job_started": judge.given_at_ms})
    run.dataset(dataset_name(evaluation), evaluation.labels_digest)
    run.table("verdicts.csv", evaluation.to_frame())
    run.table("disagreements.csv", Rows(evaluation.disagreements).to_frame())
    run.report(evaluation.document())
