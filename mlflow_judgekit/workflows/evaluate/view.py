"""The summary of several judges' evaluations."""

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.report.document import Block, Document, Headline, Link, Table, Tone
from mlflow_judgekit.report.figures import estimate
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.sections import GOOD_KAPPA, usage_note
from mlflow_judgekit.report.text import percent
from mlflow_judgekit.study.blocks import basis_note, measure_name
from mlflow_judgekit.study.reviewers import how_to_rule, how_to_settle
from mlflow_judgekit.study.trust import STATUS_NAMES
from mlflow_judgekit.workflows.evaluate.result import Evaluations


@view.register
def _document(result: Evaluations) -> Document:
    bases = dict.fromkeys(row.basis for row in result.judges)
    blocks: list[Block] = [
        _headline(result),
        _table(result),
        *(note for basis in bases for note in basis_note(basis)),
        *missing_blocks(result.missing_verdicts),
        usage_note(result.usage),
    ]
    title = plural("Evaluation of {n:,} judge", "Evaluation of {n:,} judges", n=len(result))
    return Document(title, blocks)


def _headline(result: Evaluations) -> Headline:
    others = [row for row in result.judges if row.status != "trusted"]
    text = Message(
        "Judges that are shown to agree well with people: {good:,} of {n:,}.",
        good=len(result) - len(others),
        n=len(result),
    )
    if unsettled := [
        key for key, one in result.evaluations.items() if one.consensus.needs_settling
    ]:
        lead = Message(
            "The policy needs settling first for {names}: reviewers agree poorly with each other.",
            names=", ".join(unsettled),
        )
        step = how_to_settle(how_to_rule(result.evaluations[unsettled[0]].steps))
        return Headline(joined(lead, text), "unsure", step)
    if not others:
        return Headline(text, "good")
    weakest = min(others, key=lambda row: (row.status != "not_trusted", row.kappa or 0))
    step = Message(
        "Start with {name}: its report is in the run {run_id}.",
        name=weakest.name,
        run_id=weakest.run_id,
    )
    tone: Tone = "bad" if weakest.status == "not_trusted" else "unsure"
    return Headline(text, tone, joined(step, weakest.remedy))


def _table(result: Evaluations) -> Table:
    labels, agreement, missing = Message("Labels"), Message("Agreement"), Message("No verdict")
    columns = (
        *(Message("Judge"), labels, Message("Traces"), Message("Measure")),
        *(Message("Value (95% interval)"), agreement, missing, Message("Result")),
    )
    rows = [
        (
            *(Link(row.name, row.url), row.labels_name, row.n, measure_name(row.measure)),
            estimate(row.kappa, row.kappa_low, row.kappa_high),
            *(percent(row.agreement), percent(row.error_rate), STATUS_NAMES[row.status]),
        )
        for row in result.judges
    ]
    caption = Message(
        "Each result is that of a gate with a minimum of {minimum:g}, for that judge alone.",
        minimum=GOOD_KAPPA,
    )
    return Table(Message("Judges"), columns, rows, caption, optional=[labels, agreement, missing])
