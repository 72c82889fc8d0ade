"""Let a cheap judge answer when it is sure, and pass the rest to a strong one."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.cascade import CascadeScorer
from mlflow_judgekit.calling.cascade_file import Rule, SavedCascade, SavedJudge, check_target
from mlflow_judgekit.calling.fields import require_single_replies
from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.missing import NOT_ASKED
from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.judges.passing import declared_answers, declared_scale, passing_of
from mlflow_judgekit.judges.registry import JudgeLike, resolve_judge
from mlflow_judgekit.labels.chunks import require_whole_replies
from mlflow_judgekit.study.evaluation import is_run_id
from mlflow_judgekit.study.evidence import Evidence
from mlflow_judgekit.study.job import Job, StudiedJudge, with_shared_passing
from mlflow_judgekit.study.plan import model_verb
from mlflow_judgekit.study.rechecking import rechecks, require_unchanged
from mlflow_judgekit.study.sample import Sample, shared_labels
from mlflow_judgekit.study.steps import steps_for
from mlflow_judgekit.tracking.runs import Run
from mlflow_judgekit.workflows.cascade.fitting import (
    CHEAP,
    STRONG,
    Fit,
    fit,
    too_few_labels,
    unasked,
)
from mlflow_judgekit.workflows.cascade.result import Cascade, figures_of

# A judge that gives no probabilities is asked this many times, and is as sure as it is consistent.
VOTES = 3
_METRICS = (
    *("n", "threshold", "kappa", "kappa_low", "kappa_high", "strong_kappa", "cheap_kappa"),
    *("kappa_delta", "passed_on", "saving", "cost_saving", "time_saving"),
)


@model_verb
def cascade(
    cheap: JudgeLike,
    strong: JudgeLike,
    labels: Any = None,
    *,
    max_loss: float = 0.02,
    name: str | None = None,
    save: str | Path | None = None,
    passing: object = None,
    concurrency: int | None = None,
    max_calls: int | None = None,
) -> Cascade:
    """Choose how sure a cheap judge must be to answer for a strong one, and log one run.

    Args:
        cheap: The judge that is asked first, or its name or YAML file.
        strong: The judge that answers when the cheap one is not sure.
        labels: As for `evaluate`. By default, the labels that bear the strong judge's name.
        max_loss: The kappa that may be lost against the strong judge alone.
        name: The cascade's name. By default, the strong judge's.
        save: A file to write the cascade to, for `load_cascade`.
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no".
        concurrency: The most calls in flight.
        max_calls: A hard limit on calls of all the judges, with retries but not 429s. One call of
            an agent, a built-in judge, an ensemble or your own code may make several requests.

    Returns:
        A `Cascade`, which is a scorer and a result. Each case in its figures was judged under a
        threshold that was chosen without it. A `threshold` of None passes everything on.

    Example:
        >>> jk.cascade("quick.yaml", "refund_policy", save="cascade.json").passed_on
    """
    judges = with_shared_passing([StudiedJudge(cheap), StudiedJudge(strong)], passing)
    for judge in judges:
        require_single_replies(judge.scorer)
    name = judges[STRONG].scorer.name if name is None else name
    _check_options(max_loss, name, save)
    for judge in judges:
        require_whole_replies(judge.scorer)
    sample = _sample(judges, labels)
    evidence = sample.evidence_for(judges)
    if not evidence.table.cases:
        problem = Message("No labelled trace can test a cascade.")
        raise InputError(joined(problem, *map(str, evidence.left_out), separator="\n"))

    labels_name, title = sample.labels.name, Message("Cascade for {name}", name=name)
    info = judges[CHEAP].info
    params = {"labels": labels_name, "max_loss": float(max_loss)}
    params |= {"cheap": info.label, "cheap_model": info.model}
    with Job(f"cascade {labels_name}", judges, concurrency, max_calls) as job:
        too_few = too_few_labels(evidence.table, float(max_loss), range(len(evidence.table.cases)))
        batches = [] if too_few else _first_batches(job, judges, evidence)
        experiment_id = sample.labels.experiment_id
        with job.run("cascade", title, experiment_id, params, about=[judges[STRONG]]) as run:
            if too_few:
                found, votes = unasked(evidence.table, *too_few), VOTES
            else:
                table, votes = _ask(job, batches, evidence, sample)
                found = fit(table, float(max_loss))
            rule = Rule(
                name=name,
                threshold=found.threshold,
                votes=votes,
                values=_spellings(judges[STRONG].scorer, found.table),
                learned_from=_learned_from(judges, sample, found),
                cheap_passing=passing_of(judges[CHEAP].scorer),
                strong_passing=passing_of(judges[STRONG].scorer),
            )
            steps = steps_for(judges[STRONG], sample.labels, sample.scale)
            figures = figures_of(
                found, rule, evidence, float(max_loss), run, steps, _unsaved(judges)
            )
            result = Cascade(judges[CHEAP].scorer, judges[STRONG].scorer, rule, figures)
            _log(result, run)
        if save is not None:
            result.save(save)
    return result


def load_cascade(
    source: str | Path, *, cheap: JudgeLike | None = None, strong: JudgeLike | None = None
) -> CascadeScorer:
    """Load a cascade as a scorer.

    Args:
        source: The file that it was saved to, or the id of the run that chose it.
        cheap: The cheap judge again, if it holds Python code or a key, which are never saved. It
            must be the same judge that the threshold was chosen for.
        strong: The strong judge again, likewise.

    Returns:
        The scorer, with its `threshold`.

    Example:
        >>> mlflow.genai.evaluate(data=rows, scorers=[jk.load_cascade("cascade.json")])
    """
    saved = SavedCascade.load(str(source)) if is_run_id(source) else SavedCascade.read(source)
    return CascadeScorer(
        saved.cheap.restored("cheap", None if cheap is None else resolve_judge(cheap)),
        saved.strong.restored("strong", None if strong is None else resolve_judge(strong)),
        saved.cascade,
    )


def _unsaved(judges: Sequence[StudiedJudge]) -> list[str]:
    sides = zip(("cheap", "strong"), judges, strict=True)
    return [side for side, judge in sides if not SavedJudge.of(judge.scorer).is_whole]


def _check_options(max_loss: object, name: object, save: str | Path | None) -> None:
    if not isinstance(max_loss, Real) or not 0 < float(max_loss) < 1:
        raise InputError(
            "max_loss is a loss of kappa between 0 and 1, such as 0.02, not {max_loss!r}.",
            max_loss=max_loss,
        )
    if not isinstance(name, str) or not name.strip():
        raise InputError("A cascade's name must be text, not {name!r}.", name=name)
    if save is not None:
        check_target(save)


def _sample(judges: Sequence[StudiedJudge], labels: Any) -> Sample:
    """Read the labels on the strong judge's scale or, if it declares none, the cheap one's."""
    cheap, strong = judges[CHEAP].scorer, judges[STRONG].scorer
    if any(passing_of(judge.scorer) is not None for judge in judges):
        for judge in judges:
            judge.require_direction()
    own = declared_scale(cheap)
    classes = own.classes if own and not own.is_two_sided and not declared_scale(strong) else None
    sample = Sample.for_judge(strong, shared_labels(judges[::-1], labels, classes), classes)
    covered = set(map(sample.scale.read, [*own.classes, *declared_answers(cheap)] if own else ()))
    if own and not set(sample.scale.classes) <= covered:
        raise InputError(
            "{cheap} answers {cheap_scale}, but {strong} answers {strong_scale}. The cheap judge "
            "must have every value that the strong one has.",
            cheap=cheap.name,
            cheap_scale=own,
            strong=strong.name,
            strong_scale=sample.scale,
        )
    return sample


def _first_batches(job: Job, judges: Sequence[StudiedJudge], evidence: Evidence) -> list[Batch]:
    """Return each judge's first run, once it is affordable and held-out verdicts still hold."""
    batches = [
        Batch(judge.scorer, _to_ask(evidence.table, column), 1, phase)
        for column, (judge, phase) in enumerate(zip(judges, ("cheap", "strong"), strict=True))
    ]
    on_held_out = rechecks(judges, evidence, evidence.table.cases)
    job.end_dry_run([*batches, *on_held_out], possible=[replace(batches[CHEAP], repeats=VOTES)])
    job.check([*batches, *on_held_out])
    require_unchanged(evidence, job.ask(*on_held_out))
    return batches


def _to_ask(table: VerdictTable, column: int) -> list[Case]:
    """Return the cases without a held-out verdict. Exact copies share one call."""
    return list({c.full_content: c for c in table.cases if not table.verdicts(c, column)}.values())


def _ask(
    job: Job, batches: Sequence[Batch], evidence: Evidence, sample: Sample
) -> tuple[VerdictTable, int]:
    """Return the evidence with both judges' verdicts, and how often the cheap one is asked."""
    blank = evidence.table
    (first,) = job.ask(batches[CHEAP])
    so_far = [*first.verdicts.values(), *blank.columns[CHEAP].verdicts.values()]
    votes = 1 if any(row[0].probabilities for row in so_far) else VOTES
    batches = [replace(batches[CHEAP], repeats=votes), batches[STRONG]]

    def filled(known: Column, batch: Batch, asked: Column) -> Column:
        by_content = {case.full_content: asked.verdicts[case.id] for case in batch.cases}
        rows = {c.id: known.verdicts.get(c.id) or by_content[c.full_content] for c in blank.cases}
        # An alignment may have asked more or less often. A vote that it lacks is no verdict.
        padding = [Verdict(seconds=0.0, cost=0.0, cause=NOT_ASKED)] * batch.repeats
        return replace(
            known, verdicts={k: [*r, *padding][: batch.repeats] for k, r in rows.items()}
        )

    columns = list(map(filled, blank.columns, batches, job.ask(*batches)))
    # Only the strong judge's answers extend the scale. The cheap one's, such as "unsure", do not.
    scale = sample.scale_with(row[0] for row in columns[STRONG].verdicts.values())
    own = declared_scale(batches[CHEAP].judge) or PASS_FAIL
    if own.answers or scale.answers:
        columns[CHEAP] = replace(columns[CHEAP], own_scale=own)
    return VerdictTable(blank.cases, columns, scale), votes


def _spellings(strong: Scorer, table: VerdictTable) -> list[Any]:
    """Spell the scale as the strong judge does, so that the cascade can take its place."""
    said = [row[0].value for row in table.columns[STRONG].verdicts.values()]
    said += declared_answers(strong)
    spelled = {table.scale.read(raw): raw for raw in said}
    return [spelled.get(value, table.scale.answer_for(value)) for value in table.scale.classes]


def _learned_from(judges: Sequence[StudiedJudge], sample: Sample, found: Fit) -> list[str]:
    """Return the marks of all that either judge learned from, and of what chose the threshold."""
    chose = [] if found.threshold is None else found.table.cases
    marks: set[str] = set()
    for judge in judges:
        # A case that a prompt quotes has no mark in its lineage.
        seen = judge.lineage.seen(sample.cases)
        marks.update(judge.lineage.including([*chose, *(c for c in sample.cases if c.id in seen)]))
    return sorted(marks)


def _log(result: Cascade, run: Run) -> None:
    run.metrics({name: result[name] for name in _METRICS})
    result.saved().save(run)
    answers = {answer.id: answer.to_dict() for answer in result.figures.answers}
    run.json("figures.json", {**result.to_dict(), "answers": answers})
    run.report(result.document())
