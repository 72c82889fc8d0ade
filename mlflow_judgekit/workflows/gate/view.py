"""What a gate shows."""

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import Block, Document, Headline, Note, Table, Tone
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.opening import with_answer
from mlflow_judgekit.report.result import view
from mlflow_judgekit.study.blocks import (
    basis_note,
    groups_note,
    judge_links,
    run_link,
    threshold_note,
)
from mlflow_judgekit.study.evaluation.label_notes import change_notes
from mlflow_judgekit.study.reviewers import how_to_rule, how_to_settle, unsettled_policy
from mlflow_judgekit.study.trust import STATUS_NAMES, worst
from mlflow_judgekit.workflows.gate.result import Gate

_TONES: dict[str, Tone] = {"trusted": "good", "not_trusted": "bad", "inconclusive": "unsure"}
_NOT_CALLED = Message("The judge was not called, since no answer could make it pass.")

_CHECKS = {
    "verdicts": Message("verdicts"),
    "kappa": Message("kappa"),
    "baseline": Message("baseline"),
}


@view.register
def _document(result: Gate) -> Document:
    text = joined(result.figures.summary if result.figures else None, result.summary)
    headline = Headline(text, _TONES[result.status], worst(result.checks).remedy)
    blocks: list[Block] = [with_answer(headline, result.figures)]
    consensus = result.evaluation.consensus
    if result.passed and consensus.needs_settling:
        step = how_to_settle(how_to_rule(result.evaluation.steps))
        blocks.append(Note(joined(unsettled_policy(consensus), step)))
    blocks += change_notes(result.evaluation)
    if result.figures:
        blocks += basis_note(result.basis)
        blocks += groups_note(result.figures)
    blocks += threshold_note(result.evaluation.threshold)
    columns = Message("Check"), Message("Result"), Message("Why")
    # One screen may cut the last rows, so the checks that were not met come first.
    checks = sorted(result.checks, key=lambda check: check.status == "trusted")
    rows = [
        (_CHECKS.get(check.name, check.name), STATUS_NAMES[check.status], check.reason)
        for check in checks
    ]
    blocks.append(Table(Message("Checks"), columns, rows))
    if (comparison := result.comparison) and comparison.n:
        names = comparison.baseline_judge.label, result.judge.label
        blocks += sections.comparison_blocks(comparison, *names)
    blocks += [
        *missing_blocks(result.missing_verdicts),
        *skipped_blocks(result.left_out),
        *sections.reuse_note(result.reused),
        *judge_links(result.judge),
        run_link(result.run_id, result.evaluation.url) if result.run_id else Note(_NOT_CALLED),
    ]
    return Document(Message("Gate for {judge}", judge=result.judge.label), blocks)
