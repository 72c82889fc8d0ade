"""The check that a file which seems to have no questions has none under an unknown name."""

from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.files import nested
from mlflow_judgekit.labels.files.columns import WHOLE
from mlflow_judgekit.labels.files.names import fold, is_mostly_prose, is_remark, suggests_questions
from mlflow_judgekit.labels.files.options import OptionError
from mlflow_judgekit.labels.files.roles import Roles
from mlflow_judgekit.labels.files.table import listed


def require_no_lost_question(search: Roles) -> None:
    """Take a chat for the question, and refuse the file if some other column may hold it."""
    table, found = search.table, search.found
    if "inputs" in search.absent or table.has_values(found.get("inputs", "")):
        return
    free = [column for column in table.columns if search.is_free(column)]
    if chats := [column for column in free if fold(column) in WHOLE["conversation"]]:
        found["inputs"] = chats[0]
        search.guessed.add("inputs")
        return
    # A reviewer's comment follows the reply. One that comes before it may be what it replies to.
    earlier = table.columns[: table.columns.index(found["outputs"])] if "outputs" in found else ()
    if "reason" in search.guessed and fold(found["reason"]) in ("comment", "コメント"):
        free.append(found["reason"])

    def may_hold_questions(place: str) -> bool:
        cells = nested.sample(table, place)
        is_afterword = is_remark(place) and place not in earlier
        return not is_afterword and (is_mostly_prose(cells) or suggests_questions(place, cells))

    if places := list(filter(may_hold_questions, [*free, *nested.paths_in(table, free)])):
        raise OptionError(
            "{source} has no column that is known to hold the questions, so a judge would not be "
            "shown them. They may be in {columns}. Name the column with {inputs}, or give {none} "
            "if the replies answer no question.",
            source=table.source,
            columns=listed(places),
            option="inputs",
            inputs=option("inputs"),
            none=option("inputs", "none"),
        )
