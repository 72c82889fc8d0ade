"""What an alignment shows."""

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.step import Step, adopt_step
from mlflow_judgekit.judges.built_in import prompt_of
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import (
    Block,
    Code,
    Diff,
    Document,
    Headline,
    Note,
    Opinion,
    Table,
)
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.opening import with_change
from mlflow_judgekit.report.result import view
from mlflow_judgekit.study import cards
from mlflow_judgekit.study.blocks import basis_note, run_link
from mlflow_judgekit.study.pairs import is_storable
from mlflow_judgekit.study.reviewers import dispute_cards, how_to_rule, settle_first
from mlflow_judgekit.workflows.align.result import Alignment, Guideline
from mlflow_judgekit.workflows.align.writing import another_writer

_ALL = Message("alignment.json in the run has them all.")
_NOT_REGISTRABLE = Message(
    "MLflow cannot store this judge's address or key, so copy the new prompt, below, into your own "
    "definition of it."
)
_ONLY_CHOOSING = Message(
    "The test cannot allow for how you wrote your own guidelines. If you wrote them from these "
    "traces, the gain may be smaller on new ones."
)


@view.register
def _document(result: Alignment) -> Document:
    before = result.baseline
    headline = _headline(result)
    if result.diff and result.recommendation != "keep":
        headline = with_change(headline, result.comparison, Message("In the held-out test"))
    blocks: list[Block] = [headline, *_further_steps(result)]
    if result.consensus.needs_settling:
        rule = how_to_rule(result.steps.on_labels)
        blocks = [settle_first(_headline(result), result.consensus, rule)]
        if result.recommendation != "keep":
            blocks += _use_it_now(result)
        blocks += dispute_cards(result.consensus, rule, minor=True)
    if result.guidelines:
        blocks.append(_guideline_table(result))
    if result.diff:
        blocks += _held_out_blocks(result)
        blocks.append(
            Diff(
                Message("The prompt"),
                str(before.prompt),
                str(prompt_of(result.candidate)),
                minor=True,
            )
        )
    blocks += _doubtful_labels(result)
    blocks += cards.disagreement_cards(
        Message("Disagreements that remain"), result.disagreements, _ALL, minor=True
    )
    blocks += missing_blocks(result.comparison.missing_verdicts)
    blocks += skipped_blocks([*result.skipped, *result.comparison.left_out])
    blocks += sections.reuse_note(result.reused)
    calls = plural("{n:,} call.", "{n:,} calls.", n=result.calls)
    blocks.append(run_link(result.run_id, result.url, calls))
    return Document(Message("Alignment of {judge}", judge=before.label), blocks)


def _headline(result: Alignment) -> Headline:
    if result.recommendation == "keep":
        advice = Message("Keep {judge}.", judge=result.baseline.label)
        if result.steps.is_outdated:
            advice = Message("Do not adopt the new judge.")
        if not result.guidelines and any(
            skip.remedy == another_writer() for skip in result.skipped
        ):
            cause = Message("The writer gave no guideline that could be tried.")
            return Headline(joined(advice, cause), "unsure", another_writer())
        effect = _effect(result) if result.fixed > result.broken else None
        return Headline(
            joined(advice, effect, result.reason),
            "bad" if result.decision == "worse" else "unsure",
            _after_keeping(result),
        )
    if result.recommendation == "adopt":
        text = joined(Message("Adopt the new judge."), _effect(result), result.reason)
        if not _can_adopt(result):
            return Headline(text, "good", _NOT_REGISTRABLE)
        step = Message("Put it into service, if you have not yet:")
        return Headline(text, "good", step, adopt_step(result.run_id))
    text = joined(Message("Try the new judge."), _effect(result), result.reason)
    if not result.labels_needed:
        return Headline(text, "unsure", Message("The change is too small to be worth proving."))
    if not (review := _proving_review(result)):
        step = Message("To prove it, compare the two judges on labels that it did not learn from.")
        return Headline(text, "unsure", joined(step, result.steps.on_labels.label_more()))
    step = Message(
        "To prove it, label the {count:,} traces that this draws:", count=result.labels_needed
    )
    return Headline(text, "unsure", step, review)


def _after_keeping(result: Alignment) -> Message:
    steps = result.steps.on_labels
    if result.agreement_before == 1:
        # It has nothing to learn, so what is left is to measure it.
        evaluate = steps.on_judge("evaluate")
        step = evaluate and Message("Measure it with {evaluate}.", evaluate=evaluate)
        return joined(step)
    return joined(steps.label_more(), Message("Give each label a reason, and align again."))


def _proving_review(result: Alignment) -> Step | None:
    if not (result.labels_needed and result.steps.can_draw and _can_adopt(result)):
        return None
    return result.steps.review(result.labels_needed)


def _effect(result: Alignment) -> Message:
    counts = {"fixed": result.fixed, "total": result.n}
    if not result.broken:
        return Message(
            "Of the {total:,} cases that it learned from, the new judge fixes {fixed:,} and breaks "
            "none.",
            **counts,
        )
    return Message(
        "Of the {total:,} cases that it learned from, the new judge fixes {fixed:,} and breaks "
        "{broken:,}.",
        broken=result.broken,
        **counts,
    )


def _can_adopt(result: Alignment) -> bool:
    return is_storable(result.baseline)


def _further_steps(result: Alignment) -> list[Block]:
    if result.recommendation != "try":
        return []
    decide = Code(Message("Once those are labelled, decide"), str(result.steps.compare()))
    return [*([decide] if _proving_review(result) else []), *_use_it_now(result)]


def _use_it_now(result: Alignment) -> list[Block]:
    if not _can_adopt(result):
        return [Note(_NOT_REGISTRABLE)]
    return [Code(Message("To use it now, if you have not yet"), adopt_step(result.run_id))]


def _guideline_table(result: Alignment) -> Table:
    ranked = sorted(result.guidelines, key=lambda g: (not g.kept, g.broken - g.fixed))
    columns = (
        *(Message("Guideline"), Message("Outcome")),
        *(Message("Fixed"), Message("Broken"), Message("From traces")),
    )
    rows = [(g.text, _outcome(g), g.fixed, g.broken, len(g.sources) or None) for g in ranked]
    caption = Message(
        "The changes that were traced to each guideline, on all {total:,} traces. With the kept "
        "ones the judge agrees on {after:,} of them, against {before:,} before. It learned from "
        "them, so that is no proof. The test makes its own calls, so its counts may differ.",
        total=result.n,
        after=round(result.agreement_after * result.n),
        before=round(result.agreement_before * result.n),
    )
    whole = Message("guidelines.csv in the run has them all.")
    return Table(Message("Guidelines"), columns, rows, caption, whole)


def _outcome(guideline: Guideline) -> Message:
    guess = Message("It is a guess, since its traces have no reason.") if guideline.guess else None
    return joined(guideline.why_dropped or Message("Kept."), guess)


def _held_out_blocks(result: Alignment) -> list[Block]:
    comparison = result.comparison
    if not comparison.n:
        return []
    counts = Message(
        "Tested on traces that its guidelines did not come from, the new judge fixed {fixed:,} "
        "and broke {broken:,}, of {total:,}.",
        fixed=comparison.fixed,
        broken=comparison.broken,
        total=comparison.n,
    )
    is_own_work = result.held_out == "choosing"
    return [
        Note(counts),
        *([Note(_ONLY_CHOOSING)] if is_own_work else basis_note(comparison.basis)),
        *sections.comparison_blocks(comparison, result.baseline.label, Message("The new judge")),
    ]


def _doubtful_labels(result: Alignment) -> list[Block]:
    doubtful = [
        cards.judged_card(case, Opinion(Message("Why"), "", case.second_look))
        for case in result.disagreements
        if case.second_look
    ]
    return cards.card_list(Message("Labels worth a second look"), doubtful, whole=_ALL, minor=True)
