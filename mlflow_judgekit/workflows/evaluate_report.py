"""What an evaluation shows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mlflow_judgekit.labels.labelset import skipped_blocks
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import Block, Document, Headline, Link, Note, Table
from mlflow_judgekit.report.rows import as_cell
from mlflow_judgekit.workflows.cases import Case

if TYPE_CHECKING:
    from mlflow_judgekit.workflows.evaluation import Evaluation


def evaluation_document(result: "Evaluation") -> Document:
    blocks: list[Block] = [
        _headline(result),
        *_caveats(result),
        *sections.agreement_blocks(result, ceiling=result.ceiling, slices=result.slices),
        *case_table("Where the judge and people differ", result.disagreements),
        *case_table("Where the judge differs between runs", result.unstable),
        *case_table("Differences on traces picked for being hard", result.picked_disagreements),
        *skipped_blocks(result.skipped),
        sections.usage_note(result.usage),
        Note("", Link(f"MLflow run {result.run_id}", result.url)),
    ]
    return Document(f"Evaluation of {result.judge.label}", blocks)


def case_table(title: str, cases: Sequence[Case]) -> list[Block]:
    columns = ("Trace", "Input", "Output", "People", "Their reason", "Judge", "Its reason")
    rows = [
        (
            Link(case.id + (" (learned from)" if case.seen else ""), case.url),
            *map(as_cell, (case.inputs, case.outputs, case.human, case.human_reason)),
            *map(as_cell, (case.votes, case.judge_reason)),
        )
        for case in cases
    ]
    return [Table(title, columns, rows)] if rows else []


def _headline(result: "Evaluation") -> Headline:
    if not result.seen:
        return sections.conclusion(result)
    if result.unseen is None:
        return Headline(
            f"The judge learned from all {result.n:,} of these traces, so the figures below "
            "flatter it.",
            next_step="Label new traces, or read the held-out figures of its alignment.",
        )
    fair = sections.conclusion(result.unseen)
    lead = f"On the {result.unseen.n:,} traces that the judge did not learn from:"
    return Headline(f"{lead} {fair.text}", fair.tone, fair.next_step)


def _caveats(result: "Evaluation") -> list[Block]:
    notes: list[Block] = []
    if result.only_picked:
        notes.append(Note("Every trace was picked for being hard. Label a random sample as well."))
    if count := result.context.unexplained_guidelines:
        notes.append(
            Note(f"No alignment in this store says which traces {count} guidelines came from.")
        )
    parts = {
        "Not learned from": result.unseen,
        "All, as below": result if result.unseen or result.picked else None,
        "Picked for being hard": result.picked,
    }
    rows = [
        (name, part.n, part.agreement, part.kappa, part.kappa_low, part.kappa_high)
        for name, part in parts.items()
        if part
    ]
    columns = ("Traces", "Count", "Agreement", "Kappa", "From", "To")
    return [*notes, Table("Figures apart", columns, rows)] if rows else notes
