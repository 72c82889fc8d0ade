"""What a reader must know about figures that rest on recorded verdicts."""

from mlflow_judgekit.core.case import CONFIRMATION
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message, plural
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.report.document import Block, Note


def recorded_notes(table: VerdictTable) -> list[Block]:
    confirmations = sum(case.picked == CONFIRMATION for case in table.cases)
    text = plural(
        "People corrected the verdicts that they disagreed with, and {n:,} other label only "
        "confirms a verdict. Neither kind is a random sample.",
        "People corrected the verdicts that they disagreed with, and {n:,} other labels only "
        "confirm a verdict. Neither kind is a random sample.",
        n=confirmations,
    )
    return [*unknown_version_note(table.judge), *([Note(text)] if confirmations else [])]


def unknown_version_note(judge: JudgeInfo) -> list[Block]:
    if "recorded" not in judge.definition or not judge.definition.get("holds"):
        return []
    text = Message(
        "The recorded verdicts do not show which version of {name!r} gave them. They may be of "
        "several, so these figures vouch for none.",
        name=judge.name,
    )
    return [Note(text)]
