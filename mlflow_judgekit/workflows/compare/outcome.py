"""What a comparison decides, without its figures. Only calls that could change this are made."""

from collections.abc import Hashable
from dataclasses import dataclass

from mlflow_judgekit.stats.shortfall import shortfalls
from mlflow_judgekit.study.comparison import compare_judges, shared_evidence, with_draws
from mlflow_judgekit.study.evaluation import Decider, Evaluations
from mlflow_judgekit.study.evidence import Evidence
from mlflow_judgekit.workflows.compare.pair import Pair


@dataclass(frozen=True)
class Outcome:
    pair: Pair | None
    margin: float
    # Which judges are within the margin is decided too, since the cheapest of them is named.
    weighs_cost: bool

    def of(self, evidence: Evidence) -> Hashable:
        table, within = evidence.table, []
        if self.weighs_cost and table.cases:
            runs = list(map(table.runs, range(len(table.columns))))
            bounds = shortfalls(table.human, runs, scale=table.scale, groups=table.groups)
            within = [i for i, b in enumerate(bounds) if b is not None and b <= self.margin]
        return tuple(self._decisions(evidence)), tuple(within)

    def decider(self) -> Decider:
        return Decider(self._of_evaluations, self._is_foregone)

    def _decisions(self, evidence: Evidence) -> list[str]:
        comparisons = compare_judges(evidence, None)
        if self.pair and self.pair.answers:
            draws, answers = self.pair.draws, self.pair.answers
            comparisons = [with_draws(comparisons[0], evidence, draws, answers, None)]
        return [comparison.decision for comparison in comparisons]

    def _of_evaluations(self, drafts: Evaluations) -> Hashable:
        return self.of(shared_evidence(list(drafts.values()))) if len(drafts) > 1 else None

    def _is_foregone(self, unasked: Evaluations) -> bool:
        """New verdicts on cases that a judge learned from can only take a decision away."""
        evidence = shared_evidence(list(unasked.values()))
        table = evidence.table
        if not table.cases:
            return True
        is_recorded = all(
            case.id in evidence.held_out and column.verdicts.get(case.id)
            for case in table.cases
            for column in table.columns
        )
        return is_recorded and set(self._decisions(evidence)) == {"inconclusive"}
