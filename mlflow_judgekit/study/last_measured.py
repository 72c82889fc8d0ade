"""How well a judge was last found to agree with people, by the same evidence as a gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from mlflow.entities import Run

from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.step import verb_names
from mlflow_judgekit.report.document import Block, Link, Note, Table
from mlflow_judgekit.report.figures import estimate
from mlflow_judgekit.report.sections import GOOD_KAPPA
from mlflow_judgekit.report.text import percent
from mlflow_judgekit.stats import Measure
from mlflow_judgekit.study.blocks import basis_note, measure_name
from mlflow_judgekit.study.evidence import Evidence, evidence_in
from mlflow_judgekit.study.held_out import stored_held_out
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.latest import Latest, latest_evaluation
from mlflow_judgekit.study.outdated import drift_since, outdated_reason
from mlflow_judgekit.study.steps import given_criteria, may_have_labelled, steps_to_measure
from mlflow_judgekit.study.watches import PastWatch
from mlflow_judgekit.tracking.links import run_url
from mlflow_judgekit.tracking.runs import find_runs, get_run, started_at
from mlflow_judgekit.tracking.store import experiments_to_search


@dataclass(frozen=True, kw_only=True)
class LastMeasured(Record):
    judge: JudgeInfo
    # False if exactly this judge has no figure on random traces that it did not learn from.
    measured: bool
    # The watch that found drift since its last figure. It then counts as not measured.
    outdated_by: PastWatch | None = None
    n: int = 0
    # Which kappa the next three are: "kappa", or "kappa_weighted" on a scale of integers.
    measure: Measure = "kappa"
    kappa: float | None = None
    kappa_low: float | None = None
    kappa_high: float | None = None
    kappa_weighted: float | None = None
    # Set if its scores were measured as pass or fail: the scores that passed, such as ">= 0.7".
    threshold: str | None = None
    # What the figures rest on. docs/evidence.md lists the values.
    basis: str | None = None
    # The share of verdicts that were missing, and the labelled traces that did not count.
    error_rate: float | None = None
    left_out: Sequence[Skipped] = ()
    date: str | None = None
    run_id: str | None = None
    url: str | None = None
    # The figures cover only some of its labels, such as one slice, and it has no others.
    is_part: bool = False
    # A newer evaluation that was passed over, since it covered only some of the labels.
    newer_part: "LastMeasured | None" = field(default=None, metadata=UNLISTED)
    # How to measure it on all its labels, where that is still to do.
    remedy: str = field(default="", metadata=UNLISTED)


def last_measured(
    judges: Mapping[str, StudiedJudge], *, on_traces: bool = False
) -> dict[str, LastMeasured]:
    """Look up the figures of each criterion's judge. No model is called.

    `on_traces` says that the answers being scored are stored traces, which a review can draw.
    """
    found = {criterion: _look_up(judge) for criterion, judge in judges.items()}
    for criterion, each in found.items():
        if each.is_part or not each.measured:
            found[criterion] = replace(each, remedy=_how_to_measure(judges[criterion], on_traces))
    return found


def _look_up(judge: StudiedJudge) -> LastMeasured:
    """Return the figures of its latest evaluation, or else of the alignment that made it."""
    latest = latest_evaluation(_evaluation_runs(judge))
    if latest is None or not latest.is_current:
        outdated_by = latest.outdated_by if latest else None
        unmeasured = LastMeasured(judge=judge.info, measured=False, outdated_by=outdated_by)
        return _by_alignment(judge.info) or unmeasured
    evaluated = _by_evaluation(judge.info, latest)
    aligned = _by_alignment(judge.info) if latest.is_part and not latest.is_poor else None
    if aligned and aligned.measured:
        return replace(aligned, newer_part=evaluated)
    return evaluated


def _evaluation_runs(judge: StudiedJudge) -> list[Run]:
    evaluations = partial(find_runs, "evaluation", experiment_ids=experiments_to_search())
    own = evaluations(digest=judge.info.digest)
    if own or "threshold" in judge.info.definition:
        return own
    # A score can be measured against pass/fail labels only through a threshold.
    return evaluations(judge=judge.info.name, asked=judge.asked_digest)


def _by_evaluation(judge: JudgeInfo, latest: Latest) -> LastMeasured:
    return replace(
        _figures(judge, latest.run, latest.evaluation.evidence),
        is_part=latest.is_part,
        newer_part=_by_evaluation(judge, latest.newer_part) if latest.newer_part else None,
    )


def _by_alignment(judge: JudgeInfo) -> LastMeasured | None:
    if not (found := stored_held_out(judge)):
        return None
    run_id, held_out = found
    run = get_run(run_id)
    if watch := drift_since(judge, run):
        return LastMeasured(judge=judge, measured=False, outdated_by=watch)
    evidence = evidence_in(held_out.candidate.table(), use_held_out=False)
    is_measured = evidence.figures is not None
    return _figures(judge, run, replace(evidence, basis="cross_fitted")) if is_measured else None


def _figures(judge: JudgeInfo, run: Run, evidence: Evidence) -> LastMeasured:
    assert evidence.figures is not None
    kappa, low, high = evidence.figures.decisive
    return LastMeasured(
        judge=judge,
        measured=True,
        n=len(evidence.table.cases),
        measure=evidence.figures.measure,
        kappa=kappa,
        kappa_low=low,
        kappa_high=high,
        kappa_weighted=evidence.figures.kappa_weighted,
        threshold=evidence.table.judge.definition.get("threshold"),
        basis=evidence.basis,
        error_rate=evidence.figures.error_rate,
        left_out=evidence.left_out,
        date=started_at(run)[:10],
        run_id=run.info.run_id,
        url=run_url(run.info.experiment_id, run.info.run_id),
    )


def _how_to_measure(judge: StudiedJudge, on_traces: bool) -> Message:
    steps = steps_to_measure(judge)
    run = Message("Evaluate it on a random sample that it did not learn from.")
    if evaluate := steps.on_judge("evaluate", criteria=given_criteria()):
        run = Message("To measure agreement with people, run {evaluate}.", evaluate=evaluate)
    if any(map(may_have_labelled, filter(None, (steps.labels_name, judge.criterion)))):
        return run
    labels = Message(
        "First have people label a random sample of answers, and import their labels under the "
        "name {name!r} with {load}.",
        name=steps.labels_name,
        load=verb_names("import_labels"),
    )
    if on_traces:
        labels = Message(
            "First have people label a random sample with {review}.", review=steps.review()
        )
    return joined(labels, Message("Then run {evaluate}.", evaluate=evaluate) if evaluate else run)


def judge_caveats(judges: Mapping[str, LastMeasured]) -> list[Block]:
    """Say why these judges' scores may not be relied on, if there is a reason.

    Each caveat gives the remedy for its first judge only, so that several fit one screen.
    """
    blocks: list[Block] = [
        Note(joined(outdated_reason(each.judge, each.outdated_by), each.remedy))
        for each in judges.values()
        if each.outdated_by
    ]
    if never := [each for each in judges.values() if not (each.measured or each.outdated_by)]:
        text = Message(
            "Never measured against people: {names}. So do not rely on these scores yet.",
            names=_names(never),
        )
        blocks.append(Note(joined(text, never[0].remedy)))
    if parts := [each for each in judges.values() if each.is_part]:
        text = Message(
            "Measured only on a part of the labels, such as one tag: {names}. That figure may not "
            "hold for these answers.",
            names=_names(parts),
        )
        blocks.append(Note(joined(text, parts[0].remedy)))
    if poor := [
        e for e in judges.values() if e.kappa_high is not None and e.kappa_high < GOOD_KAPPA
    ]:
        text = Message(
            "Agreed poorly with people when last measured: {names}. So do not rely on these "
            "scores.",
            names=_names(poor),
        )
        blocks.append(Note(text))
    return blocks


def last_measured_blocks(judges: Mapping[str, LastMeasured]) -> list[Block]:
    if not (measured := [each for each in judges.values() if each.measured]):
        return []
    bases = dict.fromkeys(each.basis or "" for each in measured)
    return [
        _table(measured),
        *(_threshold_note(each) for each in measured if each.threshold),
        *(_newer_part_note(each.newer_part) for each in measured if each.newer_part),
        *(note for basis in bases for note in basis_note(basis)),
    ]


def _names(judges: Sequence[LastMeasured]) -> str:
    return ", ".join(each.judge.name for each in judges)


def _threshold_note(measured: LastMeasured) -> Note:
    text = Message(
        "{judge} was measured as pass or fail, with scores {rule} as a pass.",
        judge=measured.judge.label,
        rule=measured.threshold,
    )
    return Note(text)


def _newer_part_note(part: LastMeasured) -> Note:
    text = Message(
        "A newer evaluation of {judge} covered only a part of the labels ({n:,}), where kappa was "
        "{kappa}.",
        judge=part.judge.label,
        n=part.n,
        kappa=estimate(part.kappa, part.kappa_low, part.kappa_high),
    )
    return Note(text)


def _table(measured: Sequence[LastMeasured]) -> Table:
    columns = (
        *(Message("Judge"), Message("Measure"), Message("Value (95% interval)")),
        *(Message("Traces"), Message("Left out"), Message("No verdict"), Message("Measured")),
    )
    rows = [
        (
            Link(each.judge.label, each.url),
            measure_name(each.measure),
            estimate(each.kappa, each.kappa_low, each.kappa_high),
            each.n,
            sum(skip.count for skip in each.left_out),
            percent(each.error_rate),
            each.date,
        )
        for each in measured
    ]
    caption = Message(
        "1 is perfect, and 0 is chance. The figure covers only the verdicts that were given."
    )
    title = Message("The judge's agreement with people")
    kappas = (Message("{name}: {kappa}", name=row[0].text, kappa=row[2]) for row in rows)
    gist = Message("Kappa when last measured: {kappas}.", kappas=joined(*kappas, separator="; "))
    return Table(title, columns, rows, caption, gist=gist)
