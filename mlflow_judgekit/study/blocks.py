"""The parts of a report that several verbs show alike."""

from collections.abc import Sequence

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import option, verb_names
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import Block, Link, Note, Point, PointFigure
from mlflow_judgekit.stats import Agreement, Measure
from mlflow_judgekit.stats.calibration import Calibration

_BASES = {
    "unseen": Message("These figures rest on the traces that no judge here learned from."),
    "cross_fitted": Message(
        "These figures are a fair test: each trace was judged with guidelines that came from the "
        "other traces. A guideline that you wrote yourself may still owe something to that trace."
    ),
    "pooled": Message(
        "These figures combine new labels with the alignment's own test, in which each trace was "
        "judged with guidelines that came from the other traces."
    ),
    "disagreements": Message(
        "The decision rests on labelled traces where the two judges differ: those drawn for this "
        "purpose, and any among the random labels that neither judge learned from."
    ),
    "held_out_threshold": Message(
        "The threshold was chosen from these labels. To keep the figures fair, each trace was "
        "judged by a threshold that was chosen on the other traces."
    ),
    "hand_edited": Message(
        "The prompt was edited by hand after an evaluation showed its disagreements on these very "
        "traces, so these figures may flatter it. Confirm them on new traces."
    ),
}


def basis_note(basis: str) -> list[Block]:
    """Say what the figures rest on, unless that is simply all the labels."""
    return [Note(_BASES[basis])] if basis in _BASES else []


def groups_note(figures: Agreement) -> list[Block]:
    grouped = Message(
        "Copies or versions of a case, and the turns of one session, count as one unit. So these "
        "{n:,} traces are only as much evidence as {groups:,}.",
        n=figures.n,
        groups=figures.groups,
    )
    return [Note(grouped)] if figures.groups < figures.n else []


def threshold_note(rule: str | None) -> list[Block]:
    text = Message(
        "Scores {rule} are read as a pass. To use the judge in this way, give {threshold} to "
        "{evaluate} or {gate}.",
        threshold=option("threshold", rule),
        rule=rule,
        evaluate=verb_names("evaluate"),
        gate=verb_names("gate"),
    )
    return [Note(text)] if rule else []


def conversations_note(cases: Sequence[Case]) -> list[Block]:
    text = Message("Each reply or trace that is counted here is a whole conversation.")
    return [Note(text)] if any(case.turns for case in cases) else []


def measure_name(measure: Measure) -> str:
    return sections.MEASURE_AXES[measure].name


def run_link(run_id: str | None, url: str | None, lead: str = "") -> Note:
    return Note(lead, Link(Message("MLflow run {run_id}", run_id=run_id), url))


def judge_link(label: str, url: str | None) -> list[Note]:
    """Link to a judge's version in MLflow, if it has a page there."""
    return [Note("", Link(Message("Judge {judge} in MLflow", judge=label), url))] if url else []


def judge_links(*judges: JudgeInfo) -> list[Note]:
    labels = {judge.url: judge.label for judge in judges}
    return [note for url, label in labels.items() for note in judge_link(label, url)]


def calibration_blocks(name: str, figures: Calibration | None) -> list[Block]:
    """Draw the probabilities only if some of them clearly do not hold."""
    if figures is None:
        return []
    if all(
        round(part.low, 2) <= round(part.stated, 2) <= round(part.high, 2) for part in figures.bins
    ):
        holds = Message("These labels show no fault in the probabilities of {name}.", name=name)
        return [Note(joined(holds, figures.summary), minor=True)]
    points = [
        Point(
            *(round(part.stated, 2), part.observed, part.low, part.high),
            plural("({n:,} trace)", "({n:,} traces)", n=part.n),
        )
        for part in figures.bins
    ]
    return [
        PointFigure(
            Message("Do the probabilities of {name} hold?", name=name),
            Message("stated probability of {event}", event=figures.event),
            Message("Share that people labelled so"),
            points,
            joined=True,
            diagonal=True,
            minor=True,
        ),
        Note(
            Message(
                "Some probabilities of {name} are far from the share that people labelled so. "
                "{summary}",
                name=name,
                summary=figures.summary,
            )
        ),
    ]
