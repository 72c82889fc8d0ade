"""Append guidelines to a judge, keep those that help, and verify the gain on held-out traces."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mlflow.entities import Trace
from mlflow.genai.judges import AlignmentOptimizer, Judge

from mlflow_judgekit.calling.recent import Purpose
from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.errors import BudgetError, InputError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.judges.built_in import prompt_of
from mlflow_judgekit.judges.guiding import plain_form, with_learned
from mlflow_judgekit.judges.identity import identify
from mlflow_judgekit.judges.policy import sentences
from mlflow_judgekit.judges.prompt import escape_braces, guidelines_of
from mlflow_judgekit.judges.registry import JudgeLike
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.study.comparison import log_decision
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.study.learning import record_alignment
from mlflow_judgekit.study.pairs import PairSteps
from mlflow_judgekit.study.plan import model_verb
from mlflow_judgekit.study.reusing import afresh_if_the_model_changes
from mlflow_judgekit.study.reviewers import consensus_of
from mlflow_judgekit.study.sample import Sample
from mlflow_judgekit.study.steps import steps_for
from mlflow_judgekit.tracking.formats import Origin
from mlflow_judgekit.tracking.links import run_url
from mlflow_judgekit.tracking.runs import Run
from mlflow_judgekit.workflows.align.candidates import MAX_CANDIDATES, reason_drafts, written_drafts
from mlflow_judgekit.workflows.align.recommendation import recommend
from mlflow_judgekit.workflows.align.result import (
    Alignment,
    Requirement,
    check_requirement,
    judge_to_use,
)
from mlflow_judgekit.workflows.align.rows import guideline_rows, remaining
from mlflow_judgekit.workflows.align.search import Findings, Write, search
from mlflow_judgekit.workflows.align.trials import Guidelines, Question, phase_after
from mlflow_judgekit.workflows.align.verification import CALLS_A_LABEL, Verification, verify
from mlflow_judgekit.workflows.align.writing import ModelWriter, reason_as_guideline, writer_for

MAX_GIVEN = 50
# The baseline, the trial of all candidates, and each side's verification take a call a label.
_LEAST_CALLS_A_LABEL = 4
# What a tight budget sets aside for each label, and then to word and explain each candidate.
_RESERVED_A_LABEL = 6
_RESERVED_A_CANDIDATE = 10


@model_verb
@afresh_if_the_model_changes
def align(
    judge: JudgeLike,
    labels: Any = None,
    *,
    guidelines: Sequence[str] | None = None,
    writer: str | None = None,
    passing: object = None,
    max_calls: int | None = None,
    concurrency: int | None = None,
    fresh: bool = False,
) -> Alignment:
    """Add guidelines from people's reasons to a judge, and log one run. Nothing is registered.

    Args:
        judge: A `make_judge`, `policy_judge` or built-in judge, or the name of a registered one.
        labels: Labelled traces, a table or a file. By default, the labels with the judge's name.
        guidelines: Your own guidelines to test, in place of written ones. An empty list retests
            those that the judge has.
        writer: The model that groups the reasons and words the guidelines. By default, the judge's.
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no". The new judge keeps it.
        max_calls: The most model calls to make, the writer's included.
        concurrency: The most calls at once. By default it adapts to the provider.
        fresh: Ask again, and reuse no verdict from the last hour.

    Returns:
        What each guideline fixed and broke, the decision, the recommendation, and the judge to use.

    Example:
        >>> alignment = jk.align("refund_policy")
        >>> alignment.recommendation
        'try'
    """
    studied = StudiedJudge(judge, passing=passing)
    original: Any = studied.scorer
    # The writer is shown this form, and copied from it.
    plain = plain_form(original)
    given = _given(guidelines, writer)
    writing_judge = writer_for(plain, writer) if guidelines is None else None
    sample = Sample.for_judge(original, labels)
    origins = studied.lineage.origins
    old = {text: origins.get(text, Origin()) for text in guidelines_of(plain.instructions)}
    _require_something_to_learn(sample, needs_reasons=not (old or given or writing_judge))

    with Job("align", [studied], concurrency, max_calls, reuse=not fresh) as job:
        judging, limit = _Variants(job, original), _affordable(max_calls, len(sample.cases))
        # A guideline adds little to the prompt, so each call is priced as the original's.
        first = Batch(judging.judge(()), sample.cases, 1, phase_after(0), purpose=Purpose.CHOOSE)
        rest = replace(first, repeats=_LEAST_CALLS_A_LABEL - 1, phase="", purpose=Purpose.ALONE)
        job.end_dry_run([first, rest], possible=[replace(rest, repeats=CALLS_A_LABEL - 1)])
        # A refusal must come before the run is opened.
        job.check([first])
        if sample.may_lack_direction:
            sample = _in_the_judges_words(sample, judging)
        model_writer = writing_judge and ModelWriter(job, writing_judge, plain, sample.scale)
        write: Write | None = None
        if model_writer:
            write = partial(written_drafts, model_writer, limit)
        elif guidelines is None:
            as_guideline = partial(reason_as_guideline, plain, sample.scale)
            write = partial(reason_drafts, as_guideline, limit)

        title, traces_in = f"{studied.info.label} alignment", sample.labels.experiment_id
        with job.run("alignment", title, traces_in, {"labels": sample.labels.name}) as run:
            findings = search(
                judging, sample.cases, sample.scale, old=list(old), given=list(given), write=write
            )
            candidate = judging.judge(findings.trials.ordered(findings.kept))
            sides = [Column(studied.info, {}), Column(identify(candidate), {})]
            blank = VerdictTable(sample.cases, sides, sample.scale)
            verified = verify(
                judging, findings, blank, old, max_calls=max_calls, traces_in=traces_in
            )
            candidate = _record(run, studied, candidate, findings, verified)
            skipped = [*sample.skipped, *(model_writer.skipped if model_writer else [])]
            advice, (fixed, broken) = recommend(findings, verified.comparison), findings.changes()
            own_steps = steps_for(studied, sample.labels, sample.scale)
            is_own_work = given or studied.lineage.unexplained
            alignment = Alignment(
                decision=verified.comparison.decision,
                recommendation=advice.action,
                reason=advice.reason,
                guidelines=guideline_rows(findings, verified.origins, given),
                comparison=verified.comparison,
                held_out="choosing" if is_own_work else "writing and choosing",
                n=len(sample.cases),
                fixed=len(fixed),
                broken=len(broken),
                agreement_before=_share_right(findings, findings.old),
                agreement_after=_share_right(findings, findings.kept),
                labels_needed=advice.labels_needed,
                disagreements=remaining(findings, traces_in),
                diff=_diff(studied.info, candidate),
                skipped=[*skipped, *(_unused(findings) if write else [])],
                calls=job.calls,
                reused=job.reused,
                baseline=studied.info,
                labels_name=sample.labels.name,
                consensus=consensus_of(sample.labels, sample.scale, traces_in),
                traces_in=traces_in,
                steps=PairSteps.of([studied, StudiedJudge(candidate)], own_steps, run.id),
                run_id=run.id,
                url=run_url(run.experiment_id, run.id),
                original=original,
                candidate=candidate,
                judge=original if advice.action == "keep" else candidate,
            )
            _log(run, alignment)
    return alignment


class VerifiedAlign(AlignmentOptimizer):
    """`align` as an MLflow optimizer. It returns the recommended judge; `result` has the details.

    Args:
        require: With "better", return the new judge only if it is proved better.
        **options: The keyword arguments of `align`.

    Example:
        >>> aligned = judge.align(traces, optimizer=jk.VerifiedAlign(require="better"))
    """

    def __init__(self, *, require: Requirement = None, **options: Any) -> None:
        check_requirement(require)
        self._require, self._options = require, options
        self.result: Alignment | None = None

    def align(self, judge: Judge, traces: list[Trace]) -> Judge:
        self.result = align(judge, traces, **self._options)
        return judge_to_use(self.result, self._require)


class _Variants:
    """Asks copies of one judge that differ only in their guidelines."""

    def __init__(self, job: Job, original: Judge) -> None:
        self._job, self._original = job, original
        self._judges: dict[tuple[str, ...], Judge] = {}

    @property
    def calls(self) -> int:
        """Reused verdicts count too, so that reuse does not change how the gain is verified."""
        return self._job.calls + self._job.reused

    def judge(self, guidelines: tuple[str, ...]) -> Judge:
        if guidelines not in self._judges:
            self._judges[guidelines] = with_learned(self._original, guidelines)
        return self._judges[guidelines]

    def ask(self, questions: Sequence[Question]) -> Sequence[Column]:
        batches = (
            Batch(self.judge(q.guidelines), q.cases, q.repeats, q.phase, purpose=q.purpose)
            for q in questions
        )
        return self._job.ask(*batches)


def _in_the_judges_words(sample: Sample, judging: _Variants) -> Sample:
    """Find out whether the judge answers yes or no. The search reuses these calls."""
    (column,) = judging.ask([Question((), sample.cases, 1, phase_after(0))])
    return replace(sample, scale=sample.scale_with(row[0] for row in column.verdicts.values()))


def _given(guidelines: Sequence[str] | None, writer: str | None) -> dict[str, str]:
    """Map each of the user's guidelines, as the prompt will hold it, to how they wrote it."""
    if guidelines is None:
        return {}
    if writer is not None:
        raise InputError("Give guidelines to test, or a writer to word them, but not both.")
    texts = sentences("guidelines", guidelines)
    if len(texts) > MAX_GIVEN:
        raise InputError(
            "{count:,} guidelines are too many. Test {limit} at most.",
            count=len(texts),
            limit=MAX_GIVEN,
        )
    return {escape_braces(text): text for text in texts}


def _require_something_to_learn(sample: Sample, needs_reasons: bool) -> None:
    if len(labels := {case.vote(sample.scale) for case in sample.cases}) < 2:
        raise InputError(
            "Every label is {label!r}, so a judge that always said so would look perfect. Label "
            "some traces of another class.",
            label=labels.pop(),
        )
    if needs_reasons and not any(case.reason(sample.scale) for case in sample.cases):
        raise InputError(
            "No label has a reason, and with no writer the reasons are the guidelines. Add "
            "reasons, name a model with {writer}, or test a list of your own with {guidelines}.",
            writer=option("writer"),
            guidelines=option("guidelines"),
        )


def _affordable(max_calls: int | None, labels: int) -> int:
    """Return how many written candidates the budget has room for."""
    if max_calls is None:
        return MAX_CANDIDATES
    if max_calls < labels * _LEAST_CALLS_A_LABEL:
        raise BudgetError(
            "max_calls is {max_calls:,}, but aligning on {labels:,} labels takes at least "
            "{least:,} calls, and usually up to {usual:,}. Raise it, or use fewer labels.",
            max_calls=max_calls,
            labels=labels,
            least=labels * _LEAST_CALLS_A_LABEL,
            usual=labels * CALLS_A_LABEL,
        )
    room = (max_calls - labels * _RESERVED_A_LABEL) // _RESERVED_A_CANDIDATE
    return max(1, min(MAX_CANDIDATES, room))


def _record(
    run: Run, original: StudiedJudge, candidate: Judge, findings: Findings, verified: Verification
) -> Judge:
    kept = {text: verified.origins[text] for text in findings.trials.ordered(findings.kept)}
    written = (c for c in findings.candidates if verified.origins[c.text].sources)
    texts = dict.fromkeys(wording.text for each in written for wording in each.wordings)
    dropped = [text for text in texts if text not in kept]
    held_out = verified.held_out
    if not all(verified.origins[text].authors for text in findings.old):
        # An old guideline's authors are unknown, so it may come from any case that the judge met.
        seen = original.lineage.seen(held_out.cases)
        held_out = replace(held_out, columns=[replace(c, seen=seen) for c in held_out.columns])
    return record_alignment(
        run, original, candidate, held_out, verified.selection_p_value, kept, dropped
    )


def _share_right(findings: Findings, guidelines: Guidelines) -> float:
    outcome, human = findings.effects.outcome(guidelines), findings.effects.human
    return sum(outcome[key] == label for key, label in human.items()) / len(human)


def _diff(before: JudgeInfo, candidate: Judge) -> str:
    old, new = str(before.prompt).split("\n"), str(prompt_of(candidate)).split("\n")
    return "\n".join(difflib.unified_diff(old, new, before.label, "candidate", lineterm=""))


def _unused(findings: Findings) -> list[Skipped]:
    trials, outcome = findings.trials, findings.effects.outcome(findings.kept)
    wrong = (case for case in trials.cases if outcome[case.id] != trials.human[case.id])
    unused = [
        Skipped(
            Message("disagreements without a reason"),
            sum(not case.reason(trials.scale) for case in wrong),
            Message("Add reasons, then align again."),
        ),
        Skipped(
            Message("candidates past the limit"),
            findings.untried,
            Message("Align the new judge again."),
        ),
    ]
    return [skip for skip in unused if skip.count]


def _log(run: Run, alignment: Alignment) -> None:
    log_decision(alignment.comparison, run)
    run.tags({"recommendation": alignment.recommendation})
    kept = sum(guideline.kept for guideline in alignment.guidelines)
    run.metrics({"calls": alignment.calls, "guidelines": len(alignment.guidelines), "kept": kept})
    run.json("alignment.json", alignment.to_dict())
    run.table("guidelines.csv", Rows(alignment.guidelines).to_frame())
    run.report(alignment.document())
