"""Agreement by tag."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mlflow_judgekit.core import figure_errors
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.record import UNLISTED
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.stats._agreement import Agreement, Disagreement, agreement_of
from mlflow_judgekit.stats._coding import Column, Labelled, Runs, as_list

SMALL = 20
# A tag with more values than this names traces, as an id does, rather than grouping them.
MAX_VALUES = 50
MAX_VALUES_ASKED_FOR = 1000


@dataclass(frozen=True, kw_only=True, repr=False)
class Slice(Agreement):
    """The same figures, for the traces whose `tag` has this `value`."""

    tag: str
    value: str
    # Too few independent traces for the figures to mean much.
    small: bool
    # The whole set's result prints these traces already.
    disagreements: Sequence[Disagreement] = field(metadata=UNLISTED)
    unstable: Sequence[Disagreement] = field(metadata=UNLISTED)


def slices(
    human: Column,
    runs: Runs,
    tags: Iterable[Mapping[str, str]],
    *,
    scale: Scale | None = None,
    by: Collection[str] | None = None,
    groups: Column | None = None,
    seed: int = 0,
) -> list[Slice]:
    """Measure each value of the tags in `by`, or else of every tag that groups traces.

    Args:
        human: People's label on each trace.
        runs: One list of verdicts for each run of the judge, in the order of `human`.
        tags: Each trace's tags, by name.
        scale: The scale, as a `Scale`. By default, it is read from the labels.
        by: The tags to slice by. By default, those that have up to 50 different values.
        groups: Each trace's group, as for `agreement`.
        seed: Seeds the bootstrap.

    Returns:
        The figures of `agreement` for each value of each tag, sorted by tag and value.

    Example:
        >>> tags = [{"topic": "refund"}, {"topic": "refund"}, {"topic": "delivery"}]
        >>> [(s.value, s.agreement) for s in slices([1, 0, 0], [[1, 0, 1]], tags)]
        [('delivery', 0.0), ('refund', 1.0)]
    """
    labelled = Labelled(human, scale, groups=groups)
    votes, tagged = labelled.votes(runs), as_list(tags, "tags")
    if len(tagged) != labelled.total:
        raise InputError(figure_errors.wrong_number_of_entries("tags", len(tagged), labelled.total))
    members: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, row in enumerate(labelled.rows.tolist()):
        for tag, value in tagged[row].items():
            if (by is None or tag in by) and spelling(value):
                members[tag][str(value).strip()].append(place)
    found = []
    for tag, values in sorted(members.items()):
        if by is None and (len(values) > MAX_VALUES or len(values) == len(votes)):
            continue
        if len(values) > MAX_VALUES_ASKED_FOR:
            raise InputError(figure_errors.too_many_slices(tag, len(values), MAX_VALUES_ASKED_FOR))
        for value, places in sorted(values.items()):
            figures = agreement_of(labelled.only(np.array(places)), votes[places], seed)
            found.append(Slice(**vars(figures), tag=tag, value=value, small=figures.groups < SMALL))
    return found
