"""What `agreement` shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import Block, Document, Note, Table
from mlflow_judgekit.report.text import count

if TYPE_CHECKING:
    from mlflow_judgekit.workflows.agreement import RecordedAgreement, RecordedJudge, RecordedTrace


def agreement_document(result: "RecordedAgreement") -> Document:
    blocks: list[Block] = []
    for comparison in result.comparisons:
        names = comparison.baseline.name, comparison.candidate.name
        blocks.append(sections.comparison_headline(comparison, *names))
        blocks += sections.comparison_blocks(comparison, *names)
    for judge in result.judges:
        headline = sections.conclusion(judge)
        lead = f"{judge.name}: " if result.comparisons else ""
        # The usual next steps are commands for a judge that we can run.
        blocks += [
            replace(headline, text=lead + headline.text, next_step=""),
            *_off_scale(judge),
            *sections.agreement_blocks(judge, ceiling=result.ceiling, slices=judge.slices),
            *_trace_table("Where the judge and people differ", judge.disagreements),
            *_trace_table("Where the judge differs between runs", judge.unstable),
        ]
    return Document(f"Agreement in {result.source}", [*blocks, *map(Note, _left_out(result))])


def _trace_table(title: str, traces: Sequence["RecordedTrace"]) -> list[Block]:
    rows = [
        (str(trace.row), trace.id, trace.human, sections.votes(trace.votes)) for trace in traces
    ]
    whole = "--json lists them all."
    return [Table(title, ("Row", "Id", "People", "Judge"), rows, whole=whole)] if rows else []


def _off_scale(judge: "RecordedJudge") -> list[Block]:
    rows = [(value, len(found), str(found[0])) for value, found in judge.off_scale.items()]
    caption = f"These count as no verdict. The scale is {judge.scale}; --classes sets another."
    columns = ("Verdict", "Count", "First row")
    return [Table("Verdicts that are not on the scale", columns, rows, caption)] if rows else []


def _left_out(result: "RecordedAgreement") -> Iterator[str]:
    if ties := result.conflicts:
        rows = ", ".join(map(str, ties[:20])) + (", …" if ties[20:] else "")
        yield f"Left out: {count(len(ties), 'row')} on which reviewers tie (row {rows})."
    if result.copies:
        yield f"Left out: {count(result.copies, 'row')} that copied an earlier one, id included."
    if result.reused_ids:
        yield (
            f"{count(result.reused_ids, 'row')} reused an id with other content, and counted as "
            "separate traces. If they are not, tell them apart in a 'reviewer' or 'repeat' column."
        )
