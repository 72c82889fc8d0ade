"""Simulation: how often `watch` raises an alarm at 40 labels, with and without drift.

The method was designed on judges of skill 1.5 and noise 0, 0.4 and 0.8, with seed 1. None is here.
"""

from itertools import chain, count, product

import numpy as np

from benchmarks.stats_common import parser, print_table
from testbed.simulations import drift
from testbed.simulations.drift import CHANGES, checks, judge_of, share, worse

PASSES, NOISES, SKILLS = (0.5, 0.75, 0.9), (0, 0.3, 0.6, 1.0), (1.25, 1.75)
PASS_COLUMNS = [f"{passes:.0%} passes" for passes in PASSES]
seeds = count(1000)


def judges(passes=PASSES, noises=NOISES):
    return [judge_of(*each) for each in product(passes, noises, SKILLS)]


def false_alarms(trials):
    def row(noise):
        found = [
            [c for j in judges([p], [noise]) for c in checks(j, trials, next(seeds), recent=40)]
            for p in PASSES
        ]
        every, chances = [*chain(*found)], [j.chance_of_pass for j in judges(noises=[noise])]
        differing = np.mean([2 * chance * (1 - chance) for chance in chances])
        alarms = (f"{share(each, 'alarm'):.1%}" for each in found)
        return [f"{differing:.0%}", *alarms, f"{share(every, 'runs'):.1f}"]

    print(f"No drift, both checks, 40 recent labels, {2 * trials} trials a figure:\n")
    print_table(["Two runs differ on", *PASS_COLUMNS, "Runs asked"], map(row, NOISES))


def found(change, among, trials, repeats=5):
    """Return the share of alarms for each judge, when its true kappa has fallen by 0.2."""
    return [
        share(checks(j, trials, next(seeds), today=worse(j, change, 0.2), repeats=repeats), "alarm")
        for j in among
    ]


def changed_model(trials):
    def row(name, change):
        usual = [found(change, judges([passes]), trials) for passes in PASSES]
        short = [found(change, judges([0.75]), trials, repeats) for repeats in (2, 1)]
        cells = (f"{np.mean(each):.0%} ({min(each):.0%})" for each in usual)
        return [name, *cells, " / ".join(f"{np.mean(each):.0%}" for each in short)]

    print(f"Kappa falls by 0.2: mean (lowest) of 8 judges, {trials} trials each:\n")
    columns = ["Change", *PASS_COLUMNS, "75% passes, reference of 2 runs / 1"]
    print_table(columns, (row(*each) for each in CHANGES.items()))


def changed_traffic(trials):
    def cell(fall, n):
        pairs = ((j, worse(j, drift.reverses_some, fall)) for j in judges([0.75], [0.3]))
        every = [
            each
            for judge, harder in pairs
            for each in checks(judge, trials, next(seeds), on_recent=harder, recent=n, n=n)
        ]
        return f"{share(every, 'traffic_drifted'):.0%}"

    print(f"Kappa is lower on recent traffic, 75% passes, {2 * trials} trials a figure:\n")
    rows = ([fall, cell(fall, 40), cell(fall, 200)] for fall in (0.2, 0.4))
    print_table(["Fall", "40 labels a side", "200 labels a side"], rows)


def limits(trials):
    judge, rng = judge_of(0.75, 0.3, 1.25), np.random.default_rng(next(seeds))
    for spread in (0.1, 0.3):
        alarms = share(drift.checks_with_daily_noise(judge, spread, 4 * trials, rng), "alarm")
        print(f"Daily shift of {spread}, beside a noise of 0.3: {alarms:.1%} false alarms")
    quarters = np.array([drift.weekly_alarms(judge, 13, 10, rng) for _ in range(trials)])
    print(
        f"13 weekly watches, 10 new labels a week: {quarters.mean():.1%} false alarms, and at "
        f"least one in {quarters.any(axis=1).mean():.0%} of {trials} series"
    )


def main():
    trials = 2 if parser(__doc__).parse_args().quick else 100
    kappas = [judge.kappa for judge in judges()]
    print(f"The judges' true kappas are {min(kappas):.2f} to {max(kappas):.2f}.\n")
    false_alarms(2 * trials)
    changed_model(trials)
    changed_traffic(trials)
    limits(trials)


if __name__ == "__main__":
    main()
