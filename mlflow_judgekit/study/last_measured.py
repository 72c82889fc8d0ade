"""How well a judge was last found to agree with people, by the same evidence as a gate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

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
from mlflow_judgekit.tracking.links import run_url
from mlflow_judgekit.tracking.runs import find_runs, get_run
from mlflow_judgekit.tracking.store import experiments_to_search


@dataclass(frozen=True, kw_only=True)
class LastMeasured(Record):
    judge: JudgeInfo
    # False if exactly this judge has no figure on random traces that it did not learn from.
    measured: bool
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
    for run, evidence in _stored_evidence(judge):
        if figures := evidence.figures:
            kappa, low, high = figures.decisive
            started = datetime.fromtimestamp(run.info.start_time / 1000, timezone.utc)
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
                date=started.date().isoformat(),
                run_id=run.info.run_id,
                url=run_url(run.info.experiment_id, run.info.run_id),
            )
    return LastMeasured(judge=judge, measured=False)


def _stored_evidence(judge: JudgeInfo) -> Iterator[tuple[Run, Evidence]]:
    """Yield the judge's evaluations, newest first, and then the alignment that made it."""
    for run in find_runs("evaluation", experiment_ids=experiments_to_search(), digest=judge.digest):
        yield run, load_evaluation(run.info.run_id).evidence
    if found := stored_held_out(judge):
        run_id, held_out = found
        evidence = evidence_in(held_out.candidate.table(), use_held_out=False)
        yield get_run(run_id), replace(evidence, basis="cross_fitted")


def last_measured_blocks(judges: Mapping[str, LastMeasured]) -> list[Block]:
    blocks: list[Block] = []
    if never := [each.judge.name for each in judges.values() if not each.measured]:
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
