"""What an evaluation says about its labels: what changed, and what is worth a second look."""

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import Block, Note, Table
from mlflow_judgekit.report.figures import estimate
from mlflow_judgekit.study import blocks, cards
from mlflow_judgekit.study.evaluation.result import Evaluation

_MOST_LISTED = 5


def change_notes(result: Evaluation) -> list[Block]:
    sentences = []
    if (changes := result.label_changes) and (changes.added or changes.changed or changes.removed):
        sentences.append(
            Message(
                "Labels since the last evaluation: {added:,} added, {changed:,} changed, and "
                "{removed:,} removed or not selected.",
                added=changes.added,
                changed=changes.changed,
                removed=changes.removed,
            )
        )
    if changes and changes.removed_disagreements > changes.removed / 2:
        sentences.append(
            Message(
                "The judge had disagreed with {n:,} of those left out, which flatters it.",
                n=changes.removed_disagreements,
            )
        )
    if first := result.first_labels:
        sentences.append(
            plural(
                "{n:,} label was revised after an evaluation, which can flatter the judge. "
                "{measure} on the first labels is {first}.",
                "{n:,} labels were revised after an evaluation, which can flatter the judge. "
                "{measure} on the first labels is {first}.",
                n=result.revised,
                measure=blocks.measure_name(first.measure),
                first=estimate(*first.decisive),
            )
        )
    return [Note(joined(*sentences))] if sentences else []


def second_look_table(result: Evaluation) -> list[Block]:
    """List the few likeliest mistakes. Their reasons are on the cards of the disagreements."""
    if not result.second_look or result.consensus.needs_settling:
        return []
    cases = result.second_look[:_MOST_LISTED]
    if not result.steps.are_stored:
        step = Message("Check as many labels on which it agreed, or revisions will flatter it.")
    else:
        step = Message(
            "{review} queues them, mixed with labels on which it agreed.",
            review=result.steps.review(pick="second-look"),
        )
    table = Table(
        Message(
            "Labels worth a second look ({shown:,} of {n:,})",
            shown=len(cases),
            n=len(result.second_look),
        ),
        (Message("Trace"), Message("Reply"), Message("People"), Message("Judge")),
        [
            (cards.case_link(c), c.reply, shown_word(c.human), sections.votes(c.votes))
            for c in cases
        ],
        joined(Message("Where the judge is most firmly against a label, it may be right."), step),
        minor=True,
    )
    return [table]
