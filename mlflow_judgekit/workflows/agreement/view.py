"""What `agreement` shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import Block, Document, Headline, Note, Table
from mlflow_judgekit.report.opening import with_answer
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.steps import NextSteps, where_all_are
from mlflow_judgekit.study.labels_needed import ToMeasure, labels_needed
from mlflow_judgekit.study.reviewers import apart_notes, dispute_cards, settle_first
from mlflow_judgekit.workflows.agreement.result import (
    RecordedAgreement,
    RecordedJudge,
    RecordedTrace,
)

_LISTED_TIES = 20


@view.register
def _document(result: RecordedAgreement) -> Document:
    rule = Message(
        "Put the final labels in one column, and give that as {human}.", human=option("human")
    )
    consensus, blocks = result.consensus, apart_notes(result.consensus)
    if consensus.needs_settling:
        headline = settle_first(Headline("", "unsure"), consensus, rule)
        blocks = [headline, *blocks, *dispute_cards(consensus, rule)]
    for comparison in result.comparisons:
        names = comparison.baseline.name, comparison.candidate.name
        blocks.append(sections.comparison_headline(comparison, *names))
        blocks += sections.comparison_blocks(comparison, *names)
    for judge in result.judges:
        lead = Message("These figures are for {judge}.", judge=judge.name)
        headline = sections.conclusion(judge, lead=lead if result.comparisons else None)
        if not (result.comparisons or consensus.needs_settling):
            headline = replace(headline, next_step=_next_step(judge))
        else:
            # The advice at the top of the page is the only one.
            headline = replace(headline, next_step="")
        blocks += [
            headline if consensus.needs_settling else with_answer(headline, judge),
            *sections.kappa_note(judge),
            *_off_scale(judge),
            *sections.agreement_blocks(judge, ceiling=result.ceiling, slices=judge.slices),
            *_trace_table(Message("Where the judge and people differ"), judge.disagreements),
            *_trace_table(Message("Where the judge differs between runs"), judge.unstable),
        ]
    title = Message("Agreement in {source}", source=result.source)
    return Document(title, [*blocks, *map(Note, _left_out(result))])


def _next_step(judge: RecordedJudge) -> str:
    """No step can name the judge, which is known only by its verdicts."""
    steps = NextSteps(labels_name="", are_stored=False, can_align=False)
    headline = sections.conclusion(judge, steps)
    if headline.tone == "unsure" and judge.commonest_share < 1:
        needed = labels_needed(ToMeasure.behind(judge))
        return joined(needed.text, steps.label_more() if needed.count else steps.improve())
    return headline.next_step


def _trace_table(title: Message, traces: Sequence[RecordedTrace]) -> list[Block]:
    rows = [
        (trace.row, trace.id, shown_word(trace.human), sections.votes(trace.votes))
        for trace in traces
    ]
    columns = Message("Row"), Message("Id"), Message("People"), Message("Judge")
    return [Table(title, columns, rows, whole=where_all_are())] if rows else []


def _off_scale(judge: RecordedJudge) -> list[Block]:
    rows = [(value, len(found), found[0]) for value, found in judge.off_scale.items()]
    title = Message("Verdicts that are not on the scale")
    columns = Message("Verdict"), Message("Count"), Message("First row")
    caption = Message(
        "These count as no verdict. The scale is {scale}; {classes} sets another.",
        classes=option("classes"),
        scale=judge.scale,
    )
    return (
        [Table(title, columns, rows, caption, gist=joined(title, caption, separator=": "))]
        if rows
        else []
    )


def _left_out(result: RecordedAgreement) -> Iterator[Message]:
    if ties := result.conflicts:
        yield plural(
            "Left out: {n:,} row on which reviewers tie (row {rows}).",
            "Left out: {n:,} rows on which reviewers tie (rows {rows}).",
            n=len(ties),
            rows=", ".join([*map(str, ties[:_LISTED_TIES]), *["…"] * (len(ties) > _LISTED_TIES)]),
        )
    if result.copies:
        yield plural(
            "Left out: {n:,} row that copied an earlier one, id included.",
            "Left out: {n:,} rows that copied an earlier one, id included.",
            n=result.copies,
        )
    if result.reused_ids:
        yield plural(
            "{n:,} row reused an id with other content, and counted as a separate trace. If it is "
            "not one, name the reviewers' column with {reviewer}, or add a 'repeat' column.",
            "{n:,} rows reused an id with other content, and counted as separate traces. If they "
            "are not, name the reviewers' column with {reviewer}, or add a 'repeat' column.",
            n=result.reused_ids,
            reviewer=option("reviewer"),
        )
