"""The one rule of evidence: which cases a decision may rest on, and with which verdicts.

1. A case needs a majority label on the judge's scale (see `sample.py`).
2. It must have been drawn at random. Cases picked for a cause are not typical.
3. No judge may have learned from it, unless an alignment holds verdicts from without it.
   Those are old, so they count only while the judge answers as well as it did then.
4. Copies of a case, and the turns of one session, count as one group.
5. Cases that were drawn at random among two judges' disagreements decide between those two alone.
6. A decision must also hold without the revisions that a judge prompted (see `revisions.py`).
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from mlflow_judgekit import stats
from mlflow_judgekit.core.case import CORRECTION, RANDOM, Case, Label
from mlflow_judgekit.core.direction import SOME_SAY_PASS, direction_needed, says_good_or_bad
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.skipped import Skip, Skipped
from mlflow_judgekit.core.table import Column, VerdictTable, twins_of
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.study.held_out import ByContent, held_out_of, is_outdated
from mlflow_judgekit.study.lineage import Lineage
from mlflow_judgekit.study.reviewers import Consensus
from mlflow_judgekit.study.revisions import Revisions, unflattering_tables
from mlflow_judgekit.study.uneven import for_uneven_counts
from mlflow_judgekit.tracking.formats import PooledTrace

# What the figures rest on. docs/evidence.md explains each.
Basis = Literal[
    "all", "unseen", "cross_fitted", "pooled", "hand_edited", "held_out_threshold", "disagreements"
]

_EVALUATE_AGAIN = Message("Evaluate each judge on the same labels.")
_LABEL_AT_RANDOM = Message("Label a random sample.")
NOT_SHARED = Message("traces that not every side was evaluated on"), _EVALUATE_AGAIN
RELABELLED = Message("traces whose label differs between the evaluations"), _EVALUATE_AGAIN
PICKED = Message("traces that were not drawn at random"), _LABEL_AT_RANDOM
CORRECTED = Message("corrections of verdicts that people came across"), _LABEL_AT_RANDOM
LEARNED = Message("traces that a judge learned from"), Message("Label new traces.")
OUTDATED = (
    Message("traces that a judge learned from, on which the verdicts have changed since then"),
    Message("The model behind the judge may have changed. Align it again, or label new traces."),
)
UNEXPLAINED = (
    Message("traces that a judge may have learned from, as its guidelines have no record"),
    Message(
        "Bring the judge with its record: export it to a YAML file where it was aligned. Or align "
        "it again here, and then label new traces."
    ),
)


@dataclass(frozen=True)
class Evidence:
    """The part of a verdict table that a decision may use. It may hold no case."""

    table: VerdictTable
    basis: Basis = "all"
    # All that does not count, in the order in which the rule left it out.
    left_out: Sequence[Skipped] = ()
    # The ids of the cases whose verdicts are an alignment's held-out ones.
    held_out: frozenset[str] = frozenset()
    # If there are any, the same table with the judges' own verdicts, which flatter them.
    own: VerdictTable | None = None
    # For each column, the chance that its held-out gain is luck in choosing guidelines.
    selection_p_values: Sequence[float] = ()
    # How many randomly drawn cases are missing because their label is not settled.
    unsettled: int = 0
    consensus: Consensus = field(default_factory=Consensus)
    revisions: Revisions = field(default_factory=dict)
    # If cases were left out because evaluations label them differently, all on their first labels.
    with_relabelled: "Evidence | None" = None

    @cached_property
    def without_uneven_revisions(self) -> list["Evidence"]:
        """If revised labels may flatter a decision, it must also hold on one of these."""
        if self.with_relabelled:
            return [self.with_relabelled]
        tables = unflattering_tables(self.table, self.revisions)
        return [replace(self, table=table, own=None, revisions={}) for table in tables]

    @cached_property
    def figures(self) -> stats.Agreement | None:
        """The first judge's agreement with people, or None if no case counts."""
        return agreement_of(self.table) if self.table.cases else None

    def worst_cases(self) -> list[VerdictTable]:
        """Return the table with the unsettled cases put back, in each way that could harm most.

        The last judge has no verdict on them, which a caller counts as wrong. Any others are right.
        """
        if not self.unsettled:
            return [self.table]
        commonest = [label for label, _ in Counter(self.table.human).most_common(2)]
        return [self._with_cases_labelled(labels) for labels in [*zip(commonest), commonest]]

    def _with_cases_labelled(self, labels: Sequence[Any]) -> VerdictTable:
        added = [
            Case(f"unsettled {row}", outputs=row, labels=(Label(labels[row % len(labels)]),))
            for row in range(self.unsettled)
        ]
        right = {case.id: [Verdict(case.labels[0].value)] for case in added}
        *others, last = self.table.columns
        columns = [replace(column, verdicts={**column.verdicts, **right}) for column in others]
        return replace(self.table, cases=[*self.table.cases, *added], columns=[*columns, last])


def agreement_of(table: VerdictTable, column: int = 0, **options: Any) -> stats.Agreement:
    """Measure one judge on every case of a table, whether or not it is evidence."""
    runs = table.runs(column)
    figures = stats.agreement(table.human, runs, scale=table.scale, groups=table.groups, **options)
    return figures if options else for_uneven_counts(figures, table, column)


def evidence_in(
    table: VerdictTable,
    left_out: Sequence[Skipped] = (),
    *,
    unsettled: int = 0,
    use_held_out: bool = True,
) -> Evidence:
    """Apply the rule to labelled cases. `left_out` is what never reached the table.

    The columns need no verdicts yet, so a verb can find out first which calls are worth making.
    """
    sieve = _Sieve(table, left_out)
    sieve.keep(lambda case: case.picked != CORRECTION, CORRECTED)
    sieve.keep(lambda case: case.picked == RANDOM, PICKED)
    learned = [case for case in sieve.table.cases if _is_seen(case, table.columns)]
    stand_ins, p_values = _stand_ins(table.columns if learned and use_held_out else ())
    held_out = [case for case in learned if stand_ins and _is_held_out(case, table, stand_ins)]
    if held_out and is_outdated(replace(table, cases=held_out), stand_ins):
        outdated, held_out = {case.id for case in held_out}, []
        sieve.keep(lambda case: case.id not in outdated, OUTDATED)
    unusable = {case.id for case in learned} - {case.id for case in held_out}
    is_unexplained = any(column.unexplained_guidelines for column in table.columns)
    sieve.keep(lambda case: case.id not in unusable, UNEXPLAINED if is_unexplained else LEARNED)
    kept = sieve.table
    if held_out:
        pairs = zip(kept.columns, stand_ins, strict=True)
        kept = replace(kept, columns=[_with_stand_ins(*pair, held_out) for pair in pairs])
    never_asked = sum(skip.count for skip in left_out if skip.cause in (LEARNED[0], UNEXPLAINED[0]))
    return Evidence(
        table=kept,
        basis=_basis(kept, len(learned) + never_asked, len(held_out)),
        left_out=sieve.left_out,
        held_out=frozenset(case.id for case in held_out),
        own=sieve.table if held_out else None,
        selection_p_values=p_values if held_out else (),
        unsettled=unsettled,
    )


def may_be_drawn(cases: Sequence[Case], lineages: Sequence[Lineage]) -> list[Case]:
    """Return the cases that neither of two judges learned from."""
    seen = frozenset[str]().union(*(lineage.seen(cases) for lineage in lineages))
    return [case for case in cases if case.id not in seen]


def answers_to(
    queued: Sequence[PooledTrace], labelled: Sequence[Case], lineages: Sequence[Lineage]
) -> dict[str, Case]:
    """Return the labelled case for each drawn trace that has one, by the trace's id.

    It is that trace, or a row of a file, and must show a judge what the trace did in the draw.
    """
    cases = {(case.trace_id, case.full_content): case for case in may_be_drawn(labelled, lineages)}
    found = {t.id: cases.get((t.id, t.content)) or cases.get((None, t.content)) for t in queued}
    return {key: case for key, case in found.items() if case}


def indirect_cases(evidence: Evidence) -> frozenset[str]:
    """Return the ids of the cases that may not count as wins beside drawn disagreements.

    Held-out gains rise and fall together, and a prompt that was edited by hand was fitted to them.
    """
    return evidence.held_out.union(*(column.edited_after for column in evidence.table.columns))


def side_by_side(tables: Sequence[VerdictTable]) -> tuple[VerdictTable, list[Skipped]]:
    """Join judges' tables on the cases that all of them hold with one label."""
    tables = _in_the_same_words(tables)
    first = tables[0]
    _require_one_scale(tables)
    twins = [twins_of(first.cases, table.cases) for table in tables]
    only_theirs = {
        case.full_content
        for table, found in zip(tables, twins, strict=True)
        for matched in [{twin.id for twin in found.values()}]
        for case in table.cases
        if case.id not in matched
    }
    sieve = _Sieve(first)
    sieve.keep(lambda case: all(case.id in found for found in twins), NOT_SHARED, len(only_theirs))
    sieve.keep(lambda case: len({t[case.id].vote(first.scale) for t in twins}) == 1, RELABELLED)
    if not (cases := sieve.table.cases):
        raise InputError(
            "The evaluations share no trace with the same label. {remedy}", remedy=_EVALUATE_AGAIN
        )
    # If any of the judges read a case's steps, they tell it from other cases with its words.
    steps = [max(found[case.id].steps for found in twins) for case in cases]
    cases = [c if c.steps == s else replace(c, steps=s) for c, s in zip(cases, steps, strict=True)]
    columns = [table.column_on(cases) for table in tables]
    scale = _ordered_scale(tables) or first.scale
    for table in tables:
        scale = scale.including(table.scale.classes) if scale.kind == table.scale.kind else scale
    return VerdictTable(cases, columns, scale), sieve.left_out


class _Sieve:
    """Narrows a table step by step, and counts what each step leaves out."""

    def __init__(self, table: VerdictTable, left_out: Sequence[Skipped] = ()) -> None:
        self.table, self.left_out = table, list(left_out)

    def keep(self, counts: Callable[[Case], bool], skip: Skip, also_lost: int = 0) -> None:
        kept = self.table.where(counts)
        if lost := len(self.table.cases) - len(kept.cases) + also_lost:
            self.left_out.append(Skipped(skip[0], lost, skip[1]))
            self.table = kept


def _is_seen(case: Case, columns: Sequence[Column]) -> bool:
    return any(case.id in column.seen for column in columns)


def _stand_ins(columns: Sequence[Column]) -> tuple[list[ByContent], list[float]]:
    """Return each judge's held-out verdicts, and the p-value of its choice of guidelines."""
    records = [held_out_of(column.judge) if column.seen else None for column in columns]
    # An alignment asked its own baseline on the same terms as its candidate.
    baselines = {r.baseline_digest: r.baseline for r in records if r and len(columns) == 2}
    verdicts = [
        {**(record.candidate if record else {}), **baselines.get(column.judge.digest, {})}
        for column, record in zip(columns, records, strict=True)
    ]
    return list(verdicts), [record.selection_p_value if record else 0.0 for record in records]


def _is_held_out(case: Case, table: VerdictTable, stand_ins: Sequence[ByContent]) -> bool:
    pairs = zip(table.columns, stand_ins, strict=True)
    return all(
        case.full_content in verdicts for column, verdicts in pairs if case.id in column.seen
    )


def _with_stand_ins(column: Column, stand_ins: ByContent, cases: Sequence[Case]) -> Column:
    swapped = {
        case.id: stand_ins[case.full_content] for case in cases if case.full_content in stand_ins
    }
    return replace(column, verdicts={**column.verdicts, **swapped}, seen=frozenset())


def _basis(kept: VerdictTable, learned: int, held_out: int) -> Basis:
    if any(case.id in column.edited_after for column in kept.columns for case in kept.cases):
        return "hand_edited"
    if any(column.holds_out_threshold for column in kept.columns):
        return "held_out_threshold"
    if held_out:
        return "cross_fitted" if held_out == len(kept.cases) else "pooled"
    return "unseen" if learned else "all"


def _in_the_same_words(tables: Sequence[VerdictTable]) -> Sequence[VerdictTable]:
    """Make an answer mean the same in every table, though the judges differ on which is good."""
    if not all(table.scale.is_two_sided for table in tables):
        return tables
    if undirected := next((table for table in tables if table.scale.kind == "yes_no"), None):
        for table in tables:
            answers = [v.value for case in table.cases for v in table.verdicts(case)]
            labels = [label.value for case in table.cases for label in case.labels]
            if table.scale.kind != "yes_no" and any(map(says_good_or_bad, answers + labels)):
                raise direction_needed(undirected.judge.name, SOME_SAY_PASS)
        return [replace(table, scale=undirected.scale) for table in tables]
    if len({table.scale.answers for table in tables}) == 1:
        return tables
    return [_as_pass_or_fail(table) for table in tables]


def _as_pass_or_fail(table: VerdictTable) -> VerdictTable:
    cases = [case.read_on(table.scale) for case in table.cases]
    return VerdictTable(cases, [replace(column, own_scale=table.scale) for column in table.columns])


def _ordered_scale(tables: Sequence[VerdictTable]) -> Scale | None:
    """Return the order of grades that some tables have, if it holds for the labels of all."""
    orders = [table.scale for table in tables if table.scale.kind == "ordinal"]
    widest = max(orders, key=lambda scale: len(scale.classes), default=None)
    if widest is None or any(widest.read(label) is None for label in tables[0].human):
        return None
    for order in orders:
        ours = [grade for grade in map(widest.read, order.classes) if grade is not None]
        if [grade for grade in widest.classes if grade in ours] not in (ours, ours[::-1]):
            raise InputError(
                "The judges order their grades differently: {one} against {other}.",
                one=widest,
                other=order,
            )
    return widest


def _require_one_scale(tables: Sequence[VerdictTable]) -> None:
    first = tables[0]
    for other in tables[1:]:
        kinds_differ = (first.scale.kind == "integer") != (other.scale.kind == "integer")
        if kinds_differ or all(first.scale.read(value) is None for value in other.scale.classes):
            raise InputError(
                "{first} answers {first_scale}, but {other} answers {other_scale}. Only judges on "
                "one scale can be compared.",
                first=first.judge.label,
                first_scale=first.scale,
                other=other.judge.label,
                other_scale=other.scale,
            )
