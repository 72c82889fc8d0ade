"""What a comparison shows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mlflow_judgekit.labels.labelset import skipped_blocks
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import Block, Diff, Document, Link, Note, Table
from mlflow_judgekit.report.rows import as_cell

if TYPE_CHECKING:
    from mlflow_judgekit.workflows.comparison import Change, JudgeComparison

_BASES = {
    "unseen": "These figures rest on the traces that neither judge learned from.",
    "cross_fitted": "These figures are cross-fitted: each trace was judged with guidelines that "
    "were written and chosen without it.",
}


def comparison_document(result: "JudgeComparison") -> Document:
    before, after = result.baseline_judge, result.candidate_judge
    blocks: list[Block] = [
        sections.comparison_headline(result, before.label, after.label),
        *basis_note(result),
        *(sections.comparison_blocks(result, before.label, after.label) if result.n else []),
        *_change_table("Fixed", result.fixed_traces),
        *_change_table("Broken", result.broken_traces),
        *skipped_blocks(result.left_out),
    ]
    if before.prompt and after.prompt and before.prompt != after.prompt:
        blocks.append(Diff("The prompt", before.prompt, after.prompt))
    if result.url:
        blocks.append(Note("", Link("Compare the two runs in MLflow", result.url)))
    return Document(f"{before.label} against {after.label}", blocks)


def basis_note(result: "JudgeComparison") -> list[Block]:
    return [Note(_BASES[result.basis])] if result.n and result.basis in _BASES else []


def _change_table(title: str, changes: Sequence["Change"]) -> list[Block]:
    columns = ("Trace", "Output", "People", "Their reason", "Before", "After", "Its reason now")
    rows = [
        (
            Link(c.id, c.url),
            *map(as_cell, (c.outputs, c.human, c.human_reason, c.before, c.after, c.after_reason)),
        )
        for c in changes
    ]
    return [Table(title, columns, rows)] if rows else []
