"""Labels that were revised after an evaluation, and how much of that a decision may rest on.

People look again where the judge disagreed, so they find the mistakes that count against it and
miss those that count for it. A decision must therefore also hold with the revisions thinned out,
until they are what a second look at a random share of all the labels would have found.
Or it must hold without them, so that looking again never costs a decision that both sets of
labels support.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.tracking.formats import EarlierLabels

# By case id. A case whose labels have never changed since an evaluation is absent.
Revisions = Mapping[str, EarlierLabels]
# A case with its earlier labels, and with its present ones.
_Pair = tuple[Case, Case]
UNEVEN_REVISIONS = Message(
    "But that holds only with labels that were revised after an evaluation, and they were not "
    "checked again as often where a judge agreed as where it disagreed."
)


def on_first_labels(table: VerdictTable, revisions: Revisions) -> tuple[VerdictTable, int]:
    """Return the table with each label as it was first evaluated, and how many differ now."""
    first = {
        case.id: replace(case, labels=(Label(revisions[case.id].first),))
        for case, label in zip(table.cases, table.human, strict=True)
        if case.id in revisions and table.scale.read(revisions[case.id].first) not in (None, label)
    }
    return _with(table, first), len(first)


def unflattering_tables(table: VerdictTable, revisions: Revisions) -> list[VerdictTable]:
    """Return the table with uneven revisions thinned out, and then with all of those undone.

    The list is empty if no revision is uneven.
    """
    thinned: dict[str, Case] = {}
    unrevised: dict[str, Case] = {}
    for stratum in _strata(table.cases, revisions, table.scale) if revisions else ():
        if surplus := _surplus(table, stratum):
            thinned |= {case.id: case for case in surplus}
            unrevised |= {case.id: case for case in _revised(stratum, table.scale)}
    if not thinned:
        return []
    undone = [thinned] if thinned.keys() == unrevised.keys() else [thinned, unrevised]
    return [_with(table, cases) for cases in undone]


def _surplus(table: VerdictTable, stratum: Sequence[_Pair]) -> list[Case]:
    """Return the earlier state of the cases that were revised because of what the judges said.

    If all the labels that a judge contradicted were checked again, and a fifth of the others, a
    fifth of the revisions among the first stay.
    """
    scale, judges = table.scale, range(len(table.columns))
    cells = defaultdict(list)
    for before, now in stratum:
        label = before.vote(scale)
        disagreed = tuple(table.usual(now, judge) not in (None, label) for judge in judges)
        cells[disagreed].append((before, now))
    shares = [_share_checked(cell, scale) for cell in cells.values()]
    surplus = []
    for cell, share in zip(cells.values(), shares, strict=True):
        revised = sorted(_revised(cell, scale), key=lambda case: digest(["revision", case.key]))
        kept = round(len(revised) * min(shares) / share) if revised else 0
        surplus += revised[kept:]
    return surplus


def beyond_doubt(cases: Sequence[Case], revisions: Revisions, scale: Scale) -> set[str]:
    """Return the ids of the cases whose present labels can flatter no judge at all.

    That holds in a stratum where every label was checked again, or where none was revised or newly
    disputed. A dispute that a judge prompted must not pass for one that owes nothing to it.
    """

    def is_unchallenged(before: Case, now: Case) -> bool:
        is_newly_disputed = now.is_disputed(scale) and not before.is_disputed(scale)
        return before.vote(scale) == now.vote(scale) and not is_newly_disputed

    return {
        now.id
        for stratum in _strata(cases, revisions, scale)
        if all(is_unchallenged(*pair) for pair in stratum) or _share_checked(stratum, scale) == 1
        for _, now in stratum
    }


def _strata(cases: Sequence[Case], revisions: Revisions, scale: Scale) -> list[list[_Pair]]:
    """Set disputed labels apart, since ruling on all of them owes nothing to any judge.

    So are those that had a ruling or a second look already, which no queue asks about again.
    """
    strata = defaultdict(list)
    for case in cases:
        before = _before(case, revisions, scale)
        is_final = bool(before.ruling or before.second_look)
        strata[before.is_disputed(scale), is_final].append((before, case))
    return list(strata.values())


def _revised(pairs: Sequence[_Pair], scale: Scale) -> list[Case]:
    return [before for before, now in pairs if before.vote(scale) != now.vote(scale)]


def says_the_same(one: Sequence[Label], other: Sequence[Label], scale: Scale) -> bool:
    """Compare two lists of labels, apart from names and spellings, which an import may change."""

    def said(labels: Sequence[Label]) -> list[tuple[str, str]]:
        return sorted((label.kind, str(scale.read(label.value))) for label in labels)

    return one is other or said(one) == said(other)


def _before(case: Case, revisions: Revisions, scale: Scale) -> Case:
    if case.id not in revisions:
        return case
    before = replace(case, labels=revisions[case.id].labels)
    return case if before.vote(scale) is None else before


def _share_checked(cell: Sequence[_Pair], scale: Scale) -> float:
    """A label counts as checked again if it changed, or if someone added one beside it."""
    return sum(not says_the_same(old.labels, new.labels, scale) for old, new in cell) / len(cell)


def _with(table: VerdictTable, cases: Mapping[str, Case]) -> VerdictTable:
    return replace(table, cases=[cases.get(c.id, c) for c in table.cases]) if cases else table
