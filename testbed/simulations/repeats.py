"""Decisions on five runs, against those on two runs with more only while they could matter.

Both rules see the same simulated verdicts. A judge is its chance of a wrong verdict on each trace.
"""

from dataclasses import dataclass

import numpy as np

from mlflow_judgekit import stats
from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.stats._kappa import Kappa
from mlflow_judgekit.stats._resampling import change_draws, gain_p_value, interval, kappa_draws
from mlflow_judgekit.study.repeats import FIRST_RUNS, MOST_RUNS, could_change
from testbed.simulations.alignment import JUDGE

KAPPA = Kappa(2, None)
WORDS = ("fail", "pass")
VERDICTS = tuple(map(Verdict, WORDS))


@dataclass(frozen=True)
class Noise:
    # The chance that a call gives the other verdict, and the share of traces that are coin tosses.
    stray: float = 0.0
    tosses: float = 0.0

    def chances(self, luck, error):
        """Return each trace's chance of a wrong verdict. Over all traces, its mean is `error`."""
        steady_error = (error - self.tosses / 2) / (1 - self.tosses)
        usually_wrong = (steady_error - self.stray) / (1 - 2 * self.stray)
        assert usually_wrong >= 0
        is_wrong = luck < usually_wrong * (1 - self.tosses)
        chances = np.where(is_wrong, 1 - self.stray, self.stray)
        return np.where(luck > 1 - self.tosses, 0.5, chances)


NOISES = {
    "1% of calls stray": Noise(stray=0.01),
    "8% of calls stray": Noise(stray=0.08),
    "16% of traces are coin tosses": Noise(tosses=0.16),
}


# These decide as the verbs do when no verdict is missing, but skip the figures that only reports
# need. A test checks that they agree. Each judge is an array of traces by runs.
def gate(human, votes):
    groups = np.arange(len(human))
    low, high = interval(kappa_draws(KAPPA, human, votes, groups, 0), KAPPA.mean(human, votes))
    return "trusted" if low > 0.6 else "not_trusted" if high < 0.6 else "inconclusive"


def compare(human, before, after):
    delta = round(KAPPA.mean(human, after) - KAPPA.mean(human, before), 14)
    sides = (before, after) if delta > 0 else (after, before)
    if not delta or gain_p_value(KAPPA, human, *sides, np.arange(len(human)), 0) > stats.ALPHA:
        return "inconclusive"
    return "better" if delta > 0 else "worse"


def gate_with_baseline(human, before, after):
    if (decision := compare(human, before, after)) != "inconclusive":
        return "trusted" if decision == "better" else "not_trusted"
    draws = change_draws(KAPPA, human, before, after, np.arange(len(human)), 0)
    low, _ = interval(draws, KAPPA.mean(human, after) - KAPPA.mean(human, before), stats.ALPHA)
    return "trusted" if low > -0.1 else "inconclusive"


# Each with the claim that is counted, and each judge's error rate. Half the traces pass, so kappa
# is 1 less twice the error rate.
QUESTIONS = {
    "false `trusted`: kappa is 0.6": (gate, "trusted", [0.2]),
    "true `trusted`: kappa is 0.8": (gate, "trusted", [0.1]),
    "false `better`: equal kappas": (compare, "better", [0.2, 0.2]),
    "true `better`: 0.6 to 0.8": (compare, "better", [0.2, 0.1]),
    "false `trusted`: 0.1 under a baseline": (gate_with_baseline, "trusted", [0.15, 0.2]),
}


@dataclass(frozen=True)
class Rates:
    # How often the claim is made on five runs, and with runs added only as needed.
    fixed: float
    adaptive: float
    same_decision: float
    mean_runs: float


def simulated(errors, noise, n, rng):
    """Return people's labels, and five runs of each judge."""
    human, shared, judges = rng.integers(0, 2, n), rng.random(n), []
    for error in errors:
        # Two judges find the same traces hard, except for a quarter of them.
        luck = np.where(rng.random(n) < 0.25, rng.random(n), shared)
        judges.append((human ^ (rng.random((MOST_RUNS, n)) < noise.chances(luck, error))).T)
    return human, judges


def rates(question, noise, trials, n=80, seed=0):
    decide, claim, errors = QUESTIONS[question]
    rng, rows = np.random.default_rng([seed, n]), []
    for _ in range(trials):
        human, judges = simulated(errors, noise, n, rng)
        runs, fixed = _runs_needed(decide, human, judges), decide(human, *judges)
        adaptive = decide(human, *(j[:, :runs] for j in judges)) if runs < MOST_RUNS else fixed
        rows.append((fixed == claim, adaptive == claim, fixed == adaptive, runs))
    return Rates(*np.mean(rows, axis=0).tolist())


def _runs_needed(decide, human, judges):
    cases = [Case(str(row), labels=(Label(WORDS[label]),)) for row, label in enumerate(human)]

    def table(votes):
        rows = {str(row): [VERDICTS[vote] for vote in own] for row, own in enumerate(votes)}
        return VerdictTable(cases, [Column(JUDGE, rows)])

    def coded(_, own):
        rows = own.columns[0].verdicts.values()
        return np.array([[verdict.value == "pass" for verdict in row] for row in rows], dtype=int)

    for runs in range(FIRST_RUNS, MOST_RUNS):
        tables = {place: table(votes[:, :runs]) for place, votes in enumerate(judges)}
        if not could_change(tables, coded, lambda own: decide(human, *map(own.get, sorted(own)))):
            return runs
    return MOST_RUNS
