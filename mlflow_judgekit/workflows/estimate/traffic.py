"""The traces whose rate is estimated, and whether the labels are a random sample of them."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mlflow_judgekit.core.case import RANDOM, Case
from mlflow_judgekit.core.errors import InputError, require_count
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.skipped import Skip, Skipped, tally
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.labels.marks import picked_tag
from mlflow_judgekit.labels.sampling import draw_order
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.tracking.store import store_errors
from mlflow_judgekit.workflows.estimate.labelled import Labelled
from mlflow_judgekit.workflows.estimate.source import Source

# A draw still stands for the traffic if it missed up to this share, such as the newest traces.
MAX_SHARE_MISSED = 0.05
# A smaller random sample is used only if it is at least half of all the labels that count.
ENOUGH_RANDOM_LABELS = 30
_NOT_DRAWN = (
    Message("labels outside the random sample of these traces"),
    Message("To enlarge the sample, label more of these traces at random."),
)
_AWAITED = (
    Message("traces drawn for review that have no label yet"),
    Message("Finish the queue. Skipping the hard ones would skew the rate."),
)
_NOT_SCORED = Message("traces outside the random sample"), Message("Nothing.")


@dataclass(frozen=True)
class Traffic:
    # Whether `labelled` is a random sample of the traffic.
    is_random_sample: bool
    # The labels that the estimate rests on, with any verdicts that are known already.
    labelled: VerdictTable
    # The traffic has two parts: traces that count by their label, and those that are scored.
    known: Sequence[Case]
    to_score: Sequence[Case]
    # All the labels and traces that are left out.
    skipped: Sequence[Skipped]
    experiment_id: str | None


def traffic_for(
    source: Source, labelled: Labelled, random_sample: bool | None, sample: int | None
) -> Traffic:
    """The last two arguments are those of `estimate`."""
    if sample is not None:
        require_count("sample", sample)
    cases, skips = source.cases, Counter(source.skips)
    table, inside = labelled.evidence.table, _ids_among(labelled.cases, cases)
    if random_sample is None:
        drawn = _random_sample(source, inside, labelled, skips)
        table, random_sample = replace(table, cases=drawn or table.cases), bool(drawn)
    known = [case for case in table.cases if case.id in inside]
    # Other labelled traces are scored like any trace. They were chosen for a cause, so the rest of
    # the traffic would not be typical without them.
    known_ids = {case.id for case in known}
    to_score = [case for case in cases if case.id not in known_ids]
    known, to_score = (
        [c for c in part if c.id not in source.surplus] for part in (known, to_score)
    )
    if not to_score and not (random_sample and known):
        raise InputError(
            "There is no unlabelled trace to score, among {count:,} found. Give a file of "
            "unlabelled replies, or check the experiment and the filters.",
            count=source.found,
        )
    if sample is not None and sample < len(to_score):
        skips[_NOT_SCORED] += len(to_score) - sample
        # The labelled part shrinks alike, so that both keep their shares of the traffic.
        known = random.Random(0).sample(known, round(len(known) * sample / len(to_score)))
        to_score = random.Random(0).sample(to_score, sample)
    # A labelled trace without a recorded verdict is counted among the traffic's already.
    counted = {cause for cause, _ in +source.skips} if source.unrecorded else set()
    labels_left_out = _labels_left_out(labelled, table.cases)
    skipped = [*(skip for skip in labels_left_out if skip.cause not in counted), *tally(skips)]
    return Traffic(random_sample, table, known, to_score, skipped, source.experiment_id)


def _labels_left_out(labelled: Labelled, used: Sequence[Case]) -> list[Skipped]:
    offered, left_out = labelled.evidence.table.cases, labelled.evidence.left_out
    if not {case.id for case in used} <= {case.id for case in offered}:
        # The traffic is fully labelled, so labels count that are no evidence about the judge.
        offered, left_out = labelled.cases, labelled.unusable
    return [*left_out, *tally(Counter({_NOT_DRAWN: len(offered) - len(used)}))]


def _ids_among(labelled: Sequence[Case], cases: Sequence[Case]) -> set[str]:
    """Ids alone will not do for rows, since two files may both have a row 1."""
    there = {case.id: case for case in cases if case.trace_id or case.labels}
    return {c.id for c in labelled if c.id in there and c.key == there[c.id].key}


def _random_sample(
    source: Source, inside: set[str], labelled: Labelled, skips: Counter[Skip]
) -> list[Case]:
    """Return the labelled cases that are shown to be a random sample of it, if enough are."""
    if not inside:
        return []
    evidence, ties = labelled.evidence.table.cases, set(labelled.ties)
    cases, experiment_id = source.cases, source.experiment_id
    if not source.unrecorded and all(case.id in inside or case.id in ties for case in cases):
        # With every trace labelled, it no longer matters why each one was.
        return [case for case in labelled.cases if case.id in inside]
    reached = {case.id for case in evidence} & inside | ties | _drawn(labelled.name, experiment_id)
    ids = {case.id for case in _reached_prefix(cases, reached, labelled.name)}
    drawn = [case for case in evidence if case.id in ids and case.id in inside]
    if not drawn or len(drawn) < min(ENOUGH_RANDOM_LABELS, len(evidence) / 2):
        return []
    skips[_AWAITED] += len((ids & reached) - inside - ties)
    return drawn


def _reached_prefix(cases: Sequence[Case], reached: set[str], name: str) -> Sequence[Case]:
    """Return the longest start of `review`'s order in which nearly every case was `reached`.

    That order is a fixed shuffle, so any start of it is a random sample of these very cases. If the
    draw had other filters, or came before much of the traffic, it has left gaps from the beginning.
    """
    ordered = sorted(cases, key=lambda case: draw_order(name, RANDOM, case.id))
    end = missed = 0
    for place, case in enumerate(ordered, 1):
        if case.id not in reached:
            missed += 1
        elif missed <= MAX_SHARE_MISSED * place:
            end = place
    return ordered[:end]


@store_errors()
def _drawn(name: str, experiment_id: str | None) -> set[str]:
    """Return the ids of the traces that `review` drew at random, labelled or not."""
    if experiment_id is None:
        return set()
    tag = picked_tag(name)
    infos = TraceStore(experiment_id).search(Selection(), f"tags.`{tag}` = '{RANDOM}'")
    return {info.trace_id for info in infos if info.tags.get(tag) == RANDOM}
