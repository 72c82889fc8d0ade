"""Which labels are a fair sample, once `score` has routed some rows of a file.

Only the routed rows become traces, so the run records the pool by each row's words. People then
answer the queue, and may import their labels for the other rows. Neither part is fair by itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.labels.picks import balanced
from mlflow_judgekit.tracking.formats import StoredFilePool
from mlflow_judgekit.tracking.runs import Run, find_runs

# A random sample that should hold this many routed rows holds none under 1% of the time.
_TOO_MANY_TO_MISS = 5


def record_pool(
    run: Run, names: Sequence[str], picked: Sequence[Case], rest: Sequence[Case]
) -> None:
    picked_keys, rest_keys = (sorted({case.key for case in part}) for part in (picked, rest))
    StoredFilePool(names=list(names), picked=picked_keys, rest=rest_keys).save(run)
    run.tags({"file_pool": "true"})


def with_file_pools(
    experiment_id: str, name: str, cases: Sequence[Case], load: Callable[[int], Sequence[Case]]
) -> tuple[Case, ...]:
    """Return the cases with `picked` set by those pools.

    `load` returns every labelled case from a time on, whatever the user's filters.
    """
    runs = find_runs("score", experiment_ids=[experiment_id], file_pool="true")
    pools = [(run.info.start_time, StoredFilePool.load(run.info.run_id)) for run in runs]
    pools = [(started, pool) for started, pool in pools if name in pool.names]
    # A pool changes nothing until a row that it passed over is labelled, which is seldom.
    later = {case.key for case in load(min(started for started, _ in pools))} if pools else set()
    pools = [(started, pool) for started, pool in pools if not later.isdisjoint(pool.rest)]
    labelled = load(0) if pools else []
    changes: dict[str, str] = {}
    # The runs come newest first, and the first pool that held a row has the last word.
    for started, pool in pools:
        changes |= _changes(pool, labelled, started)
    return tuple(replace(c, picked=changes[c.id]) if c.id in changes else c for c in cases)


def _changes(pool: StoredFilePool, labelled: Sequence[Case], started: int) -> dict[str, str]:
    picked_keys, rest_keys = set(pool.picked), set(pool.rest)
    later = [c for c in labelled if c.picked == RANDOM and (c.timestamp_ms or 0) >= started]
    rest = [case for case in later if case.key in rest_keys]
    # Labels that came for rows of both parts were drawn without regard to the routing.
    if not rest or any(case.key in picked_keys for case in later):
        return {}
    picked_per_rest = len(picked_keys) / len(rest_keys)
    is_whole = rest_keys == {case.key for case in rest}
    if not is_whole and len(rest) * picked_per_rest < _TOO_MANY_TO_MISS:
        return {}
    picked = [case.id for case in labelled if case.key in picked_keys and case.picked != RANDOM]
    return balanced(picked, [case.id for case in rest], picked_per_rest)
