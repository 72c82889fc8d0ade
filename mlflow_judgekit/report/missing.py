"""The table of why verdicts are missing."""

from collections.abc import Sequence

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.missing import MissingVerdicts
from mlflow_judgekit.report.document import Block, Table


def missing_blocks(missing: Sequence[MissingVerdicts]) -> list[Block]:
    columns = (
        *(Message("Judge"), Message("Cause, and what to do")),
        *(Message("Calls"), Message("Example")),
    )
    rows = [
        (row.judge, joined(row.cause, row.remedy), row.count, f"{row.example_id}: {row.example}")
        for row in missing
    ]
    if not rows:
        return []
    commonest = max(missing, key=lambda row: row.count)
    gist = Message(
        "Missing verdicts: {n:,}. The commonest cause: {cause}",
        n=sum(row.count for row in missing),
        cause=joined(commonest.cause, commonest.remedy),
    )
    return [Table(Message("Missing verdicts"), columns, rows, gist=gist)]
