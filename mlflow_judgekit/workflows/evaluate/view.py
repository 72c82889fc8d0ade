"""The summary of several judges' evaluations."""

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.report.document import Block, Document, Headline, Link, Table, Tone
from mlflow_judgekit.report.figures import estimate
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.opening import mistakes, out_of_judged
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.sections import GOOD_KAPPA, usage_note
from mlflow_judgekit.report.text import percent
from mlflow_judgekit.study.blocks import basis_note, run_link
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.reviewers import how_to_rule, how_to_settle
from mlflow_judgekit.study.trust import STATUS_NAMES
from mlflow_judgekit.workflows.evaluate.result import Evaluations, JudgeSummary


@view.register
def _document(result: Evaluations) -> Document:
    bases = dict.fromkeys(row.basis for row in result.judges)
    blocks: list[Block] = [
        _headline(result),
        _table(result),
        *(note for basis in bases for note in basis_note(basis)),
        *missing_blocks(result.missing_verdicts),
        usage_note(result.usage),
        *_link_to_weakest(result),
    ]
    title = plural("Evaluation of {n:,} judge", "Evaluation of {n:,} judges", n=len(result))
    return Document(title, blocks)


def _headline(result: Evaluations) -> Headline:
    others = [row for row in result.judges if row.status != "trusted"]
    good = [row.name for row in result.judges if row.status == "trusted"]
    answer = Message(
        "Can we rely on these judges? On {good:,} of {n:,}.", good=len(good), n=len(result)
    )
    text = Message("Shown to agree well with people: {names}.", names=", ".join(good))
    if (weakest := _weakest(result)) is None:
        again = Message("Evaluate them again as new labels come in.")
        return Headline(text, "good", again, answer=answer)
    rest = Message("Not shown to agree well: {names}.", names=", ".join(row.name for row in others))
    text = joined(text if good else None, rest)
    if unsettled := [
        key for key, one in result.evaluations.items() if one.consensus.needs_settling
    ]:
        lead = Message(
            "The policy needs settling first for {names}: reviewers agree poorly with each other.",
            names=", ".join(unsettled),
        )
        step = how_to_settle(how_to_rule(result.evaluations[unsettled[0]].steps))
        return Headline(joined(lead, text), "unsure", step, answer=answer)
    start = Message("Start with {name}, whose full report is linked below.", name=weakest.name)
    tone: Tone = "bad" if weakest.status == "not_trusted" else "unsure"
    return Headline(text, tone, joined(start, weakest.remedy), answer=answer)


def _table(result: Evaluations) -> Table:
    counts = {name: _mistakes(each) for name, each in result.evaluations.items()}
    kinds = list(dict.fromkeys(kind for each in counts.values() for kind in each))
    optional = Message("Labels"), Message("Traces"), Message("Agreement"), Message("No verdict")
    columns = (Message("Judge"), Message("Result"), *kinds, Message("Kappa"), *optional)
    rows = [
        (
            *(Link(row.name, row.url), STATUS_NAMES[row.status]),
            *(counts[row.name].get(kind) for kind in kinds),
            estimate(row.kappa, row.kappa_low, row.kappa_high),
            *(row.labels_name, row.n, percent(row.agreement), percent(row.error_rate)),
        )
        for row in result.judges
    ]
    caption = Message(
        "A judge is trusted when the whole 95% interval of its kappa, in brackets, is above "
        "{minimum:g}.",
        minimum=GOOD_KAPPA,
    )
    if weighted := [row.name for row in result.judges if row.measure == "kappa_weighted"]:
        near = Message(
            "Kappa is weighted, to credit near misses, for {names}.", names=", ".join(weighted)
        )
        caption = joined(caption, near)
    return Table(Message("Judges"), columns, rows, caption, optional=optional)


def _mistakes(evaluation: Evaluation) -> dict[Message, str]:
    figures = evaluation.evidence.figures
    counts = mistakes(figures) if figures else {}
    return {kind: out_of_judged(count) for kind, count in counts.items()}


def _weakest(result: Evaluations) -> JudgeSummary | None:
    others = (row for row in result.judges if row.status != "trusted")
    return min(others, key=lambda row: (row.status != "not_trusted", row.kappa or 0), default=None)


def _link_to_weakest(result: Evaluations) -> list[Block]:
    row = _weakest(result)
    return [run_link(row.run_id, row.url)] if row else []
