"""Loading the traces whose rate is estimated."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.labels import assessments
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.loading import NOT_TRAFFIC
from mlflow_judgekit.labels.marks import IMPORTED, awaited_tag
from mlflow_judgekit.labels.resolve import resolve_cases
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.study.job import StudiedJudge
from mlflow_judgekit.study.recorded.naming import how_to_record
from mlflow_judgekit.study.recorded.source import Recordings
from mlflow_judgekit.tracking.store import store_errors


@dataclass(frozen=True)
class Source:
    cases: Sequence[Case]
    # How many were found, before the imported rows were left out.
    found: int
    skips: Counter[Skip]
    experiment_id: str | None
    # How many more traces there are, which have no recorded verdict.
    unrecorded: int = 0
    # The ids of cases that may teach the judge's errors, but would weigh too much as traffic.
    surplus: frozenset[str] = frozenset()


def source_of_traffic(
    judge: StudiedJudge,
    traces: Any,
    options: Mapping[str, Any],
    name: str,
    recordings: Recordings | None,
) -> Source:
    if recordings:
        found = recordings.traffic([judge.scorer], traces, name, options)
    else:
        found = resolve_cases(traces, name, options)
    imported = _imported_with_label(found) if traces is None else set()
    cases = [case for case in found.examples if case.id not in imported]
    skips = Counter[Skip]()
    for skip in found.skipped:
        skips[skip.cause, skip.remedy] += skip.count
    skips[NOT_TRAFFIC] += len(imported)
    source = Source(cases, len(found.examples), skips, found.experiment_id)
    if not (recordings and recordings.uncovered):
        return source
    recording = recordings.of(judge.scorer)
    late = [case.id for case in cases if recording.is_labelled_first(case, name)]
    return _as_sample(replace(source, unrecorded=recordings.uncovered), late, judge)


def _as_sample(source: Source, labelled_first: Sequence[str], judge: StudiedJudge) -> Source:
    """A trace may have been scored because it had a label, and not as part of monitoring's sample.

    Such traces are thinned to the share of the other traces that were scored.
    """
    if not (others := len(source.cases) - len(labelled_first)):
        problem = Message(
            "Only labelled traces have a recorded verdict of {judge}, so the verdicts say nothing "
            "about the other traces ({count:,}).",
            judge=judge.info.label,
            count=source.unrecorded,
        )
        raise InputError(joined(problem, how_to_record()))
    share_unscored = source.unrecorded / (others + source.unrecorded)
    surplus = random.Random(0).sample(labelled_first, round(len(labelled_first) * share_unscored))
    return replace(source, surplus=frozenset(surplus))


@store_errors()
def _imported_with_label(source: LabelSet) -> set[str]:
    """Return the ids of the rows that came with their label, which may have been curated."""
    if source.experiment_id is None or not source.labelled:
        return set()
    infos = TraceStore(source.experiment_id).search(
        Selection(), *assessments.label_hints(source.name)
    )
    awaited = awaited_tag(source.name)
    ids = {i.trace_id for i in infos if IMPORTED in i.tags and awaited not in i.tags}
    return ids & {case.id for case in source if case.picked == RANDOM}
