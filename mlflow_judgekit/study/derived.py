"""Asking the judge that a derived one reads, and counting each such call once."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.core.verdict import Usage, Verdict, Verdicts
from mlflow_judgekit.judges.derived import DerivedJudge, source_of
from mlflow_judgekit.labels.chunks import require_single_chunks


def as_asked(batch: Batch) -> Batch:
    """Return the batch that is really sent. The runner makes equal calls of several only once."""
    judge, on_case = batch.judge, batch.on_case
    require_single_chunks(judge, batch.cases)
    if not isinstance(judge, DerivedJudge):
        return batch

    def on_source_case(case: Case, verdicts: Sequence[Verdict]) -> object:
        return on_case and on_case(case, [_read_all(judge, case, each) for each in verdicts])

    return replace(batch, judge=source_of(judge), on_case=on_source_case if on_case else None)


def as_answered(batch: Batch, verdicts: Verdicts) -> Verdicts:
    """Return the verdicts of the batch's own judge, given those of the judge that was asked."""
    if not isinstance(batch.judge, DerivedJudge):
        return verdicts
    return {
        case.id: [_read_all(batch.judge, case, each) for each in verdicts[case.id]]
        for case in batch.cases
    }


def read_column(judge: DerivedJudge, cases: Sequence[Case], verdicts: Verdicts) -> Verdicts:
    """Return a derived judge's verdicts, given those of its own source."""
    return {case.id: [_read(judge, case, each) for each in verdicts[case.id]] for case in cases}


def usage_of(answers: Iterable[tuple[Scorer, VerdictTable]]) -> Usage:
    """Total the usage in each judge's table of one column. A call that they share counts once."""
    calls: dict[object, Sequence[Verdict]] = {}
    for place, (judge, table) in enumerate(answers):
        caller = id(source_of(judge)) if isinstance(judge, DerivedJudge) else place
        calls |= {(caller, case.id, case.content): table.verdicts(case) for case in table.cases}
    return Usage.of(verdict for verdicts in calls.values() for verdict in verdicts)


def _read_all(judge: Scorer, case: Case, verdict: Verdict) -> Verdict:
    if not isinstance(judge, DerivedJudge):
        return verdict
    return _read(judge, case, _read_all(judge.source_judge, case, verdict))


def _read(judge: DerivedJudge, case: Case, verdict: Verdict) -> Verdict:
    return verdict if verdict.error is not None else judge.read(case, verdict)
