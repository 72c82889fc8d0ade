"""Draw at random among the traces on which two judges differ, so that the labels can decide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from mlflow.entities import TraceInfo

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.dry_run import is_dry_run
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.labels.assessments import labels_of
from mlflow_judgekit.labels.loading import cases_at
from mlflow_judgekit.labels.sampling import shuffled_unlabelled
from mlflow_judgekit.study.draws import Draws, pooled
from mlflow_judgekit.study.evidence import may_be_drawn
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.tracking.formats import PooledTrace
from mlflow_judgekit.workflows.review.picks import Pick, what_each_said
from mlflow_judgekit.workflows.review.search import Found, Search, batches_of, require_verdicts

# Fewer traces at a time would save few calls, and leave the endpoint idle.
_SMALLEST_ROUND = 10
_LEARNED = (
    Message("unlabelled traces that a judge learned from"),
    Message("Log new traces."),
)


@dataclass(frozen=True)
class Drawn:
    found: Found
    # What this draw adds to the earlier ones of the same two judges.
    added: Draws
    differing: int


def draw_disagreements(
    search: Search, job: Job, judges: Sequence[StudiedJudge], n: int, most: int, repeats: int
) -> Drawn:
    """Ask the judges about traces in a random order, until they differ on `n` or `most` are asked.

    Stopping early depends on no label, so it leaves the disagreements a random sample.
    """
    earlier = Draws.load([judge.info for judge in judges], search.name)
    # Each pair has its own order, or it would start with what another pair's draw picked over.
    order = " ".join(sorted(judge.info.digest for judge in judges))
    infos = shuffled_unlabelled(search.store, search.name, search.selection, order)
    unlabelled = {info.trace_id: info for info in infos}
    asked = {trace.id for trace in earlier.pool}
    waiting = islice((info for info in infos if info.trace_id not in asked), most)
    draws, new = earlier, list[PooledTrace]()

    # A trace that was drawn and never answered counts against a judge, so it is asked for first.
    dropped = [key for key in earlier.queued if key in unlabelled and not search.is_waiting(key)]

    def chosen() -> list[str]:
        return [*dropped, *(key for key in draws.to_queue(search.scale) if key in unlabelled)][:n]

    def drawable(batch: Sequence[TraceInfo]) -> Sequence[Case]:
        loaded = cases_at(
            search.store, batch, search.name, search.skips, unanswered=search.unanswered
        ).examples
        cases = may_be_drawn(loaded, [judge.lineage for judge in judges])
        search.skips[_LEARNED] += len(loaded) - len(cases)
        return cases

    while lacking := n - len(chosen()):
        if not (batch := list(islice(waiting, _round_size(lacking, draws, search)))):
            break
        if cases := drawable(batch):
            if is_dry_run():
                later = batches_of(judges, drawable(list(waiting)), repeats)
                job.end_dry_run(batches_of(judges, cases, repeats), possible=later)
            table = search.ask(job, judges, cases, repeats)
            if not new:
                require_verdicts(table)
            new += [pooled(table, case) for case in cases]
            draws = replace(earlier, pool=[*earlier.pool, *new])

    # MLflow lists the items that are queued together by their ids.
    to_load = [unlabelled[key] for key in sorted(chosen())]
    cases = list(
        cases_at(
            search.store, to_load, search.name, search.skips, unanswered=search.unanswered
        ).examples
    )
    columns = [
        Column(judge.info, {trace.id: [trace.verdicts[side]] for trace in draws.pool})
        for side, judge in enumerate(judges)
    ]
    table = VerdictTable(cases, columns, search.scale)
    picks = [Pick(case, what_each_said(table, case)) for case in cases]
    # A label may have been given outside the queue, where the trace would then wait for ever.
    queued = search.store.infos([key for key in earlier.queued if key not in unlabelled])
    settled = [key for key, info in queued.items() if labels_of(info, search.name)]
    found = Found(picks, len(draws.pool), [trace.id for trace in draws.pool], settled=settled)
    added = Draws(new, [case.id for case in cases])
    return Drawn(found, added, len(draws.differing(search.scale)))


def _round_size(lacking: int, draws: Draws, search: Search) -> int:
    """Ask about half as many traces as should yield the disagreements that are lacking."""
    traces_for_each = (len(draws.pool) + 2) / (len(draws.differing(search.scale)) + 1)
    return max(_SMALLEST_ROUND, lacking, round(lacking * traces_for_each / 2))
