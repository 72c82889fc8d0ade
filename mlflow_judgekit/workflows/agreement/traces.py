"""The rows of each trace: one, or one for each of its reviewers and repeats."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby

from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.labels.files.grouping import CaseFinder, Text
from mlflow_judgekit.labels.files.table import Row
from mlflow_judgekit.workflows.agreement.columns import Layout, text_of

Traces = Sequence[Sequence[Row]]


def gather_traces(layout: Layout) -> tuple[Traces, int, int]:
    """Return the traces, the number of exact copies left out, and the number of reused ids."""
    guessed, rows = layout.found.guessed, layout.file.rows
    is_session = bool(layout.column("session"))
    trusts_ids = is_session or (bool(layout.column("id")) and "id" not in guessed)
    ids = [text_of(row.cells.get(layout.id_column)) for row in rows] if trusts_ids else []
    shares_ids = len(set(ids)) < len(ids)
    kept = _without_copies(rows, ids) if shares_ids else rows
    has_teller = is_session or layout.column("reviewer") or layout.repeat
    if has_teller and (shares_ids or not trusts_ids):
        traces = list(_gathered(layout, kept, trusts_ids))
    else:
        traces = [[row] for row in kept]
    if not shares_ids:
        return traces, 0, 0
    copies = len({row.number for row in rows}) - len({row.number for row in kept})
    named = [case_id for trace in traces if (case_id := layout.place(trace[0]).case_id)]
    return traces, copies, len(named) - len(set(named))


def _without_copies(rows: Sequence[Row], ids: Sequence[str]) -> list[Row]:
    firsts: dict[object, Row] = {}
    for row, case_id in zip(rows, ids, strict=True):
        firsts.setdefault(repr(row.cells) if case_id else id(row), row)
    return list(firsts.values())


def _gathered(layout: Layout, rows: Sequence[Row], trusts_ids: bool) -> Iterator[list[Row]]:
    is_session, reviewer = bool(layout.column("session")), layout.column("reviewer")
    inputs, outputs, references = (
        layout.column("inputs"),
        layout.replies,
        layout.column("expectations"),
    )
    # Only columns with their own names are sure to mean that rows with one id are one trace.
    is_sure = trusts_ids and bool(
        is_session or layout.repeat or "reviewer" not in layout.found.guessed
    )
    finder = CaseFinder(trusts_ids=is_sure)
    groups: dict[Hashable, list[Row]] = defaultdict(list)
    for row in rows:
        cells = row.cells
        case_id = text_of(cells.get(layout.id_column))
        text = Text(cells.get(inputs), cells.get(outputs), cells.get(references))
        if case_id and not is_session:
            text = finder.complete(row.number, case_id, text)
        words = "" if is_session else repr(text).replace("\\r\\n", "\\n")
        # Without a reply or an id, nothing shows that two rows are about the same trace.
        if text.outputs is None or trusts_ids:
            words += repr(case_id or (row.number if text.outputs is None else ""))
        person = text_of(cells.get(reviewer)), text_of(cells.get(layout.repeat))
        groups[finder.key(row.number, case_id, words, person)].append(row)
    for group in groups.values():
        if len(group) == 1 or (is_sure and layout.place(group[0]).case_id) or _agree(layout, group):
            yield group
        else:
            yield from (list(same) for _, same in groupby(group, key=lambda row: row.number))


def _agree(layout: Layout, rows: Sequence[Row]) -> bool:
    """Tell whether the rows give each judge one verdict a run, as those of one trace do."""
    verdicts: dict[tuple[str, str], object] = {}
    for row in rows:
        run = text_of(row.cells.get(layout.repeat))
        for column in (column for columns in layout.judges for column in columns):
            word = spelling(row.cells.get(column))
            verdict = PASS_FAIL.read(word) or word
            if verdict and verdicts.setdefault((column, run), verdict) != verdict:
                return False
    return True
