"""Choosing a cascade's threshold, and what that way of choosing does on cases held out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mlflow_judgekit import stats
from mlflow_judgekit.calling.cascade import cheap_answer
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.stats.folds import grouped_folds
from mlflow_judgekit.stats.thresholds import choose_threshold, is_sure, labels_for, mistake_cost

# The columns of a cascade's table.
CHEAP, STRONG = 0, 1
LEAST_SAVING = 0.1


@dataclass(frozen=True)
class Fit:
    """What the judges said on each case of a table, and which cases the cheap one answers."""

    table: VerdictTable
    cheap: Sequence[Value | None]
    sureness: Sequence[float | None]
    strong: Sequence[Value | None]
    threshold: float | None = None
    # The rows that the cheap judge answers, each under a threshold chosen without its fold.
    answered: frozenset[int] = frozenset()
    # Why everything is passed on, if it is.
    reason: str = ""
    labels_needed: int | None = None

    @property
    def saving(self) -> float:
        return len(self.answered) / len(self.table.cases)

    @cached_property
    def comparison(self) -> stats.Comparison:
        """The strong judge alone is the baseline, and the held-out cascade is the candidate."""
        table = self.table
        both = [self.cheap[row] if row in self.answered else v for row, v in enumerate(self.strong)]
        sides = table.human, [self.strong], [both]
        return stats.compare(*sides, scale=table.scale, groups=table.groups)


def fit(table: VerdictTable, max_loss: float) -> Fit:
    """Choose the threshold on all cases, and keep it only if it holds up in cross-validation."""
    answers = [cheap_answer(table.verdicts(case, CHEAP), table.scale) for case in table.cases]
    cheap, sureness = zip(*answers, strict=True)
    strong = table.runs(STRONG)[0]

    def pass_all_on(reason: str, labels_needed: int | None = None) -> Fit:
        return Fit(table, cheap, sureness, strong, reason=reason, labels_needed=labels_needed)

    # A loss can be measured only where the strong judge gave a verdict.
    rows = [row for row, verdict in enumerate(strong) if verdict is not None]
    if too_few := too_few_labels(table, max_loss, rows):
        return pass_all_on(*too_few)
    mistake, _ = _mistake_and_groups(table, rows)

    def threshold_without(held_out: set[int]) -> float | None:
        arrays = table.human, cheap, sureness, strong, table.groups
        kept: list[list[Any]] = [[a[row] for row in rows if row not in held_out] for a in arrays]
        return choose_threshold(*kept, scale=table.scale, max_loss=max_loss, mistake=mistake)

    if (threshold := threshold_without(set())) is None:
        return pass_all_on(
            Message(
                "However sure the cheap judge is, it is not shown to come within {max_loss:g} of "
                "the strong judge's kappa.",
                max_loss=max_loss,
            )
        )
    answered: set[int] = set()
    for fold in grouped_folds(table.human, _held_out_together(table)):
        own = threshold_without(set(fold))
        answered.update(row for row in fold if is_sure(sureness[row], own))
    found = Fit(table, cheap, sureness, strong, threshold, frozenset(answered))
    objection = _objection(found, max_loss)
    return pass_all_on(objection) if objection else found


def unasked(blank: VerdictTable, reason: Message, labels_needed: int | None) -> Fit:
    """Return the fit that passes everything on, without a verdict from either judge."""
    table = replace(blank, columns=[replace(column, verdicts={}) for column in blank.columns])
    nothing = [None] * len(table.cases)
    return Fit(table, nothing, nothing, nothing, reason=reason, labels_needed=labels_needed)


def too_few_labels(
    table: VerdictTable, max_loss: float, rows: Sequence[int]
) -> tuple[Message, int | None] | None:
    """Say why no verdicts on these rows could make a threshold safe, and how many more it takes."""
    fewest = labels_for([table.human[row] for row in rows], max_loss)
    if fewest is None:
        return Message("There are too few labels to be safe: it takes labels of two kinds."), None
    mistake, groups = _mistake_and_groups(table, rows)
    if groups >= fewest:
        return None
    reason = Message(
        "There are too few labels to be safe: on {groups:,} of them, a single mistake costs "
        "{mistake:.3f} of kappa, and only {max_loss:g} may be lost.",
        groups=groups,
        mistake=mistake,
        max_loss=max_loss,
    )
    return reason, fewest - groups


def _mistake_and_groups(table: VerdictTable, rows: Sequence[int]) -> tuple[float, int]:
    """Return the kappa that a mistake on one group costs, and the number of groups."""
    groups = len({table.groups[row] for row in rows})
    return mistake_cost([table.human[row] for row in rows]) * len(rows) / groups, groups


def _objection(found: Fit, max_loss: float) -> Message | None:
    if found.saving < LEAST_SAVING:
        return Message(
            "The cheap judge could safely answer only {answered:,} of {total:,} replies, which "
            "would not repay asking it.",
            answered=len(found.answered),
            total=len(found.table.cases),
        )
    if (loss := -(found.comparison.kappa_delta or 0.0)) > max_loss + 1e-9:
        return Message(
            "When tested on replies that were not used to set it up, the cascade lost {loss:.3f} "
            "of kappa, and only {max_loss:g} may be lost.",
            loss=loss,
            max_loss=max_loss,
        )
    return None


def _held_out_together(table: VerdictTable) -> list[str]:
    """Name each case's group, joining the groups that are replies to one and the same question."""
    questions = defaultdict(set)
    for case, group in zip(table.cases, table.groups, strict=True):
        questions[group].add(case.question_key if case.inputs else group)
    return [
        min(questions[group]) if len(questions[group]) == 1 else group for group in table.groups
    ]
