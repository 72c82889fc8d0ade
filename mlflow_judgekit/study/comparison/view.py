"""What a comparison of two judges shows."""

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import (
    Block,
    Card,
    Diff,
    Document,
    Headline,
    Link,
    Note,
    Opinion,
)
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.opening import with_change
from mlflow_judgekit.report.result import view
from mlflow_judgekit.study import cards
from mlflow_judgekit.study.blocks import basis_note, judge_links
from mlflow_judgekit.study.comparison.advice import advised
from mlflow_judgekit.study.comparison.result import Change, JudgeComparison


@view.register
def comparison_document(result: JudgeComparison) -> Document:
    before, after = result.baseline_judge, result.candidate_judge
    blocks: list[Block] = [with_change(_headline(result), result)]
    if result.n:
        blocks += [*basis_note(result.basis), *_draw_notes(result)]
    if result.baseline.n:
        blocks += sections.comparison_blocks(result, before.label, after.label)
    blocks += [
        *_change_cards(result),
        *missing_blocks(result.missing_verdicts),
        *skipped_blocks(result.left_out),
    ]
    if before.prompt and after.prompt and before.prompt != after.prompt:
        blocks.append(Diff(Message("The prompt"), before.prompt, after.prompt))
    blocks += judge_links(before, after)
    if result.url:
        blocks.append(Note("", Link(Message("Compare the two runs in MLflow"), result.url)))
    title = Message("{baseline} against {candidate}", baseline=before.label, candidate=after.label)
    return Document(title, blocks)


def _headline(result: JudgeComparison) -> Headline:
    before, after = result.baseline_judge, result.candidate_judge
    return advised(sections.comparison_headline(result, before.label, after.label), result)


def _draw_notes(result: JudgeComparison) -> list[Block]:
    if not (draw := result.draw) or not draw.answered:
        return []
    counts = Message(
        "The judges differ on {differing:,} of {pool:,} random unlabelled traces, and people "
        "labelled {answered:,} of those.",
        differing=draw.differing,
        pool=draw.pool,
        answered=draw.answered,
    )
    if result.kappa_delta is not None:
        weighting = Message(
            "The change in kappa is weighted by those counts. Each judge's own figures rest on "
            "the random labels alone."
        )
        return [Note(joined(counts, weighting))]
    assumption = Message(
        "Until then, the decision assumes that people give each label about as often as the "
        "judges do."
    )
    assumption = joined(assumption, result.steps.on_labels.label_more() if result.steps else None)
    return [Note(counts), Note(joined(result.undefined["kappa_delta"], assumption))]


def _change_cards(result: JudgeComparison) -> list[Block]:
    """What broke comes first: it is the shorter list when all is well, and the one to read."""
    broken = Message("Broken: right before, wrong now")
    fixed = Message("Fixed: wrong before, right now")
    whole = Message("comparison.json in the run has them all.")
    broke_some = bool(result.broken_traces)
    return [
        *cards.card_list(broken, list(map(_card, result.broken_traces)), whole=whole),
        *cards.card_list(
            fixed, list(map(_card, result.fixed_traces)), whole=whole, minor=broke_some
        ),
    ]


def _card(change: Change) -> Card:
    before, after = (Message("a tie") if v is None else v for v in (change.before, change.after))
    verdicts = f"{shown_word(before)} → {shown_word(after)}"
    judge = Opinion(cards.JUDGE, verdicts, change.after_reason, cards.tone_of(change.after))
    return cards.case_card(change, cards.people_opinion(change.human, change.human_reason), judge)
