"""The table of what a result left out."""

from collections.abc import Sequence

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.report.document import Block, Table


def skipped_blocks(skipped: Sequence[Skipped]) -> list[Block]:
    rows = [(skip.cause, skip.count, skip.remedy) for skip in skipped]
    columns = Message("Cause"), Message("Count"), Message("What to do")
    causes = (Message("{cause} ({n:,})", cause=skip.cause, n=skip.count) for skip in skipped)
    gist = Message("Left out: {causes}.", causes=joined(*causes, separator="; "))
    return [Table(Message("Left out"), columns, rows, gist=gist)] if rows else []
