"""How well a judge was last found to agree with people, by the same evidence as a gate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from mlflow.entities import Run

from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.report.document import Block, Link, Note, Table
from mlflow_judgekit.report.figures import estimate
from mlflow_judgekit.report.text import percent
from mlflow_judgekit.stats import Measure
from mlflow_judgekit.study.blocks import basis_note, measure_name
from mlflow_judgekit.study.evaluation import load_evaluation
from mlflow_judgekit.study.evidence import Evidence, evidence_in
from mlflow_judgekit.study.held_out import stored_held_out
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.outdated import drift_since, outdated_reason, watch_that_outdates
from mlflow_judgekit.study.watches import PastWatch
from mlflow_judgekit.tracking.links import run_url
from mlflow_judgekit.tracking.runs import find_runs, get_run, started_at
from mlflow_judgekit.tracking.store import experiments_to_search

_MEASURE_AGAIN = Message("Evaluate it again before relying on these scores.")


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
    # What the figures rest on. docs/figures.md lists the values.
    basis: str | None = None
    # The share of verdicts that were missing, and the labelled traces that did not count.
    error_rate: float | None = None
    left_out: Sequence[Skipped] = ()
    date: str | None = None
    run_id: str | None = None
    url: str | None = None


def last_measured(judges: Mapping[str, StudiedJudge]) -> dict[str, LastMeasured]:
    """Look up the newest figures of each criterion's judge. No model is called."""
    return {criterion: _look_up(judge.info) for criterion, judge in judges.items()}


def _look_up(judge: JudgeInfo) -> LastMeasured:
    outdated_by = None
    for run, evidence, watch in _stored_evidence(judge):
        if watch:
            outdated_by = outdated_by or watch
        elif figures := evidence.figures:
            kappa, low, high = figures.decisive
            return LastMeasured(
                judge=judge,
                measured=True,
                n=len(evidence.table.cases),
                measure=figures.measure,
                kappa=kappa,
                kappa_low=low,
                kappa_high=high,
                kappa_weighted=figures.kappa_weighted,
                basis=evidence.basis,
                error_rate=figures.error_rate,
                left_out=evidence.left_out,
                date=started_at(run)[:10],
                run_id=run.info.run_id,
                url=run_url(run.info.experiment_id, run.info.run_id),
            )
    return LastMeasured(judge=judge, measured=False, outdated_by=outdated_by)


def _stored_evidence(judge: JudgeInfo) -> Iterator[tuple[Run, Evidence, PastWatch | None]]:
    """Yield the judge's evaluations, newest first, and then the alignment that made it.

    Each comes with the watch that outdates it, if there is one.
    """
    for run in find_runs("evaluation", experiment_ids=experiments_to_search(), digest=judge.digest):
        evaluation = load_evaluation(run.info.run_id)
        yield run, evaluation.evidence, watch_that_outdates(evaluation)
    if found := stored_held_out(judge):
        run_id, held_out = found
        evidence = evidence_in(held_out.candidate.table(), use_held_out=False)
        run = get_run(run_id)
        yield run, replace(evidence, basis="cross_fitted"), drift_since(judge, run)


def last_measured_blocks(judges: Mapping[str, LastMeasured]) -> list[Block]:
    blocks: list[Block] = [
        Note(joined(outdated_reason(each.judge, each.outdated_by), _MEASURE_AGAIN))
        for each in judges.values()
        if each.outdated_by
    ]
    if never := [e.judge.name for e in judges.values() if not (e.measured or e.outdated_by)]:
        text = plural(
            "Never measured against people: {names}. Evaluate it on a random sample "
            "that the judge did not learn from, before relying on these scores.",
            "Never measured against people: {names}. Evaluate them on a random sample "
            "that the judges did not learn from, before relying on these scores.",
            n=len(never),
            names=", ".join(never),
        )
        blocks.append(Note(text))
    if measured := [each for each in judges.values() if each.measured]:
        blocks.append(_table(measured))
        for basis in dict.fromkeys(each.basis for each in measured):
            blocks += basis_note(basis or "")
    return blocks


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
