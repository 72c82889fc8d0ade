"""Simulated judges whose model or traffic may change, and what `watch` decides about them."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.stats import drift
from testbed.simulations.kappa import table_kappa

POPULATION = 20_000
WORDS = np.array(["fail", "pass"])


@dataclass(frozen=True, eq=False)
class Judge:
    """It passes a case if the case's `merit`, plus fresh `noise` in each run, is above 0."""

    human: np.ndarray
    merit: np.ndarray
    noise: float

    @property
    def chance_of_pass(self):
        return ndtr(self.merit / max(self.noise, 1e-9))

    @property
    def kappa(self):
        said = np.c_[1 - self.chance_of_pass, self.chance_of_pass]
        return table_kappa(np.array([said[~self.human].sum(0), said[self.human].sum(0)]))

    def labels(self, cases):
        return WORDS[self.human[cases].astype(int)].tolist()

    def run(self, cases, rng):
        passes = self.merit[cases] + self.noise * rng.normal(size=len(cases)) > 0
        return WORDS[passes.astype(int)].tolist()


@cache
def judge_of(passes, noise, skill):
    rng = np.random.default_rng(0)
    human = rng.random(POPULATION) < passes
    return Judge(human, np.where(human, skill, -skill) + rng.normal(size=POPULATION), noise)


def _luck():
    return np.random.default_rng(1).normal(size=POPULATION)


def reverses_some(judge, size):
    """A systematic change: a fixed set of cases gets the other verdict."""
    return replace(judge, merit=np.where(ndtr(_luck()) < size / 8, -judge.merit, judge.merit))


def another_model(judge, size):
    """Every case is seen a little differently, so some mistakes go and more come."""
    return replace(judge, merit=judge.merit + size * _luck())


def noisier(judge, size):
    return replace(judge, noise=judge.noise + size)


def more_lenient(judge, size):
    return replace(judge, merit=judge.merit + size)


def stricter(judge, size):
    return replace(judge, merit=judge.merit - size)


CHANGES = {
    "Systematic": reverses_some,
    "Another model": another_model,
    "Noisier": noisier,
    "More lenient": more_lenient,
    "Stricter": stricter,
}


@cache
def worse(judge, change, fall):
    """Return the judge after a change of the size that lowers its true kappa by `fall`."""
    size = brentq(lambda size: judge.kappa - change(judge, size).kappa - fall, 0, 4, xtol=1e-3)
    return change(judge, size)


@dataclass(frozen=True)
class Check:
    judge_drifted: bool
    traffic_drifted: bool
    # The calls that the first question took, for each case.
    runs: int

    @property
    def alarm(self):
        return self.judge_drifted or self.traffic_drifted


def check(judge, today, cases, earlier, rng, recent=(), on_recent=None):
    """Decide as `watch` does. `on_recent` is the judge as it does on the recent cases."""
    runs = []

    def ask_again():
        runs.append(today.run(cases, rng))
        return runs[-1]

    change = drift.judge_change(judge.labels(cases), earlier, ask_again, PASS_FAIL)
    has_fallen = False
    if len(recent):
        on_recent, basis = on_recent or today, earlier if change.status == "unchanged" else runs
        answers = [on_recent.run(recent, rng) for _ in range(drift.RECENT_RUNS)]
        sides = (judge.labels(cases), basis), (on_recent.labels(recent), answers)
        has_fallen = drift.traffic_change(*(drift.Judged(*s) for s in sides), PASS_FAIL).drifted
    return Check(change.status == "drifted", has_fallen, len(runs))


def checks(judge, trials, seed, *, today=None, on_recent=None, repeats=5, recent=0, n=40):
    """Each trial draws its own labelled cases, evaluates the judge, and watches it once."""
    rng = np.random.default_rng(seed)
    for _ in range(trials):
        cases, new = rng.integers(POPULATION, size=n), rng.integers(POPULATION, size=recent)
        earlier = [judge.run(cases, rng) for _ in range(repeats)]
        yield check(judge, today or judge, cases, earlier, rng, new, on_recent)


def on_another_day(judge, spread, rng):
    """The provider's load or hardware shifts each case alike in all of one day's runs."""
    return replace(judge, merit=judge.merit + spread * rng.normal(size=POPULATION))


def checks_with_daily_noise(judge, spread, trials, seed, n=40):
    rng = np.random.default_rng(seed)
    for _ in range(trials):
        then, today = (on_another_day(judge, spread, rng) for _ in range(2))
        cases = rng.integers(POPULATION, size=n)
        yield check(judge, today, cases, [then.run(cases, rng) for _ in range(5)], rng)


def weekly_alarms(judge, weeks, labels_a_week, rng, n=40):
    """Watch an unchanged judge against one reference, while new labels add up."""
    cases, new = (
        rng.integers(POPULATION, size=n),
        rng.integers(POPULATION, size=weeks * labels_a_week),
    )
    earlier = [judge.run(cases, rng) for _ in range(5)]
    so_far = (new[: week * labels_a_week] for week in range(1, weeks + 1))
    return [check(judge, judge, cases, earlier, rng, recent).alarm for recent in so_far]


def share(found, name):
    return float(np.mean([getattr(each, name) for each in found]))
