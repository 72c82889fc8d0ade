"""What an evaluation shows."""

from dataclasses import replace

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.agreement_details import has_weak_slice
from mlflow_judgekit.report.document import Block, Document, Headline, Interval, Note, Table
from mlflow_judgekit.report.figures import estimate
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.opening import with_answer
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.steps import where_all_are
from mlflow_judgekit.study import blocks, cards
from mlflow_judgekit.study.evaluation.label_notes import change_notes, second_look_table
from mlflow_judgekit.study.evaluation.result import Evaluation
from mlflow_judgekit.study.evidence import OUTDATED
from mlflow_judgekit.study.recorded.notes import recorded_notes
from mlflow_judgekit.study.reviewers import (
    Consensus,
    apart_notes,
    dispute_cards,
    how_to_rule,
    settle_first,
)
from mlflow_judgekit.study.trust import (
    evidence_check,
    missing_check,
    when_nothing_counts,
    when_unsure,
    worst,
)


@view.register
def _document(result: Evaluation) -> Document:
    consensus, rule = result.consensus, how_to_rule(result.steps)
    disputes = dispute_cards(consensus, rule, minor=not consensus.needs_settling)
    figures = result.evidence.figures
    shows_slices = result.context.by or has_weak_slice(result.slices, result)
    parts: list[Block] = [
        opening(result),
        *sections.kappa_note(figures or result, result if result.seen else None),
        *apart_notes(consensus),
        *(disputes if consensus.needs_settling else []),
        *change_notes(result),
        *blocks.conversations_note(result.table.cases),
        *_caveats(result),
        *missing_blocks(result.missing_verdicts),
        *cards.disagreement_cards(
            Message("Where the judge and people differ"),
            result.disagreements,
            Message("disagreements.csv in the run has them all."),
            themes=result.themes,
        ),
        *sections.agreement_blocks(
            result,
            ceiling=result.ceiling,
            slices=result.slices if shows_slices else (),
            parts=_intervals(result),
        ),
        *second_look_table(result),
        *([] if consensus.needs_settling else disputes),
        *_unstable(result),
        *cards.disagreement_cards(
            Message("Differences on traces that were not drawn at random"),
            result.picked_disagreements,
            where_all_are(),
            minor=True,
        ),
        *blocks.calibration_blocks(result.judge.label, result.calibration),
        *skipped_blocks(result.left_out),
        sections.usage_note(result.usage),
        *blocks.judge_links(result.judge),
        blocks.run_link(result.run_id, result.url),
    ]
    return Document(Message("Evaluation of {judge}", judge=result.judge.label), parts)


def opening(result: Evaluation) -> Headline:
    """Say whether to rely on the judge, its mistakes in whole replies, and what to do next."""
    headline = settle_first(_headline(result), result.consensus, how_to_rule(result.steps))
    return with_answer(headline, result.evidence.figures)


def dataset_name(result: Evaluation) -> str:
    """Return kappa and its labels in a few words, for MLflow's comparison of runs."""
    figures = result.held_out or result
    values = {"n": figures.n, "kappa": estimate(*figures.decisive)}
    values["measure"] = blocks.measure_name(figures.measure)
    if result.held_out or result.basis == "held_out_threshold":
        return Message("{measure} {kappa} on {n:,} held-out labels", **values)
    if result.seen:
        return Message("{measure} {kappa} on {n:,} labels that it learned from", **values)
    if result.only_picked:
        return Message("{measure} {kappa} on {n:,} labels (hard traces only)", **values)
    return Message("{measure} {kappa} on {n:,} labels", **values)


def _headline(result: Evaluation) -> Headline:
    evidence, steps = result.evidence, result.steps
    if result.only_picked:
        lead = Message("No trace was drawn at random, so these figures are not typical.")
        return Headline(joined(lead, result.summary), "unsure", steps.label_more())
    if evidence.figures is None:
        return Headline(_why_flattered(result), "unsure", when_nothing_counts(evidence, steps))
    headline = sections.conclusion(evidence.figures, steps)
    if headline.tone == "unsure" and evidence.figures.commonest_share < 1:
        headline = replace(headline, next_step=when_unsure(evidence.figures, steps))
    if headline.tone == "good":
        # The report must not say that a judge agrees well where the gate would not trust it.
        checks = [
            missing_check(result.error_rate),
            # An unsettled policy is put before the whole headline, so it is not repeated here.
            evidence_check(replace(evidence, consensus=Consensus()), sections.GOOD_KAPPA, steps),
        ]
        if (check := worst(checks)).status != "trusted":
            text = joined(evidence.figures.summary, check.reason)
            headline = Headline(text, "unsure", check.remedy)
    if not result.seen:
        return headline
    lead = plural(
        "This counts {n:,} trace, judged without any guideline that was written from it.",
        "This counts {n:,} traces, each judged without any guideline that was written from it.",
        n=evidence.figures.n,
    )
    return replace(headline, text=joined(headline.text, lead))


def _why_flattered(result: Evaluation) -> Message:
    if result.evidence.left_out[-1].cause == OUTDATED[0]:
        return Message(
            "The judge now does clearly worse than when it was aligned, even on the traces that it "
            "learned from. {measure}",
            measure=sections.measure_sentence(result),
        )
    if unexplained := result.context.unexplained_guidelines:
        return plural(
            "The prompt has {n:,} guideline that no alignment's record accounts for. If it was "
            "written from these traces, the figures below flatter the judge.",
            "The prompt has {n:,} guidelines that no alignment's record accounts for. If they were "
            "written from these traces, the figures below flatter the judge.",
            n=unexplained,
        )
    return Message(
        "The judge learned from all {n:,} of these traces, so the figures below flatter it.",
        n=result.n,
    )


def _caveats(result: Evaluation) -> list[Block]:
    notes = blocks.basis_note(result.basis) if result.evidence.figures else []
    notes += blocks.threshold_note(result.threshold)
    notes += recorded_notes(result.table)
    if result.held_out:
        flattered = Message(
            "Unlike the conclusion above, the cases and figures below cover all {n:,} traces, "
            "unless marked. The judge learned from {seen:,} of them, which flatters it.",
            n=result.n,
            seen=result.seen,
        )
        notes.append(Note(flattered))
    return [*notes, *blocks.groups_note(result)]


def _intervals(result: Evaluation) -> list[Interval]:
    """Return a row for each part of the traces, if some are reported apart."""
    if not (result.seen or result.picked):
        return []
    if result.seen:
        own = Message("All ({n:,}), flattered", n=result.n)
    else:
        own = Message("Drawn at random ({n:,})", n=result.n)
    rows = [sections.kappa_interval(own, result)]
    if held_out := result.held_out:
        rows.insert(0, sections.kappa_interval(Message("Held out ({n:,})", n=held_out.n), held_out))
    if picked := result.picked:
        rows.append(sections.kappa_interval(Message("Not at random ({n:,})", n=picked.n), picked))
    return rows


def _unstable(result: Evaluation) -> list[Block]:
    listed = {case.row for case in result.disagreements}
    cases = [case for case in result.unstable if case.row not in listed]
    table = Table(
        Message("Where it agrees, but not in every run"),
        (Message("Trace"), Message("Reply"), Message("People"), Message("Judge")),
        [
            (cards.case_link(c), c.reply, shown_word(c.human), sections.votes(c.votes))
            for c in cases
        ],
        cards.learned_from_caption(cases),
        Message("verdicts.csv in the run has every verdict."),
        minor=True,
    )
    return [table] if cases else []
