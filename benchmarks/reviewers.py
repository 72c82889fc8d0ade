"""Simulate how often a team is told to settle its policy, and a reviewer is said to stand apart."""

from itertools import product

import numpy as np

from benchmarks.stats_common import parser, print_table, span
from testbed.simulations.reviewers import OVERLAPS, named, told_to_settle

SIZES = (20, 50, 100)
# Each row: the error rates of a team of some size, and which of `named`'s shares is reported.
TEAMS = {
    "Anyone, where all err on 5%": (lambda k: [0.05] * k, 2),
    "Anyone, where all err on 10%": (lambda k: [0.1] * k, 2),
    "Anyone, where all err on 30%": (lambda k: [0.3] * k, 2),
    "Anyone, where they err on 8% to 12%": (lambda k: np.linspace(0.08, 0.12, k), 2),
    "An ordinary reviewer, beside one who guesses": (lambda k: [1] + [0.08] * (k - 1), 1),
    "The one who guesses": (lambda k: [1] + [0.08] * (k - 1), 0),
    "One who errs on 30%, where the others err on 8%": (lambda k: [0.3] + [0.08] * (k - 1), 0),
}


def summary(shares):
    return f"{np.mean(shares):.1%} ({span(shares, '.0%')})"


def policy_rows(seeds):
    for kappa in (0.8, 0.6, 0.5, 0.4, 0.2, 0.0):
        teams = list(product((2, 3, 5), OVERLAPS, (0.1, 0.3)))
        cells = [[told_to_settle(kappa, k, n, o, f, seeds) for k, o, f in teams] for n in SIZES]
        yield kappa, *map(summary, cells)


def apart_rows(seeds):
    for name, (errors, share) in TEAMS.items():
        teams = list(product((3, 4, 5), OVERLAPS))
        cells = [[named(errors(k), n, o, seeds)[share] for k, o in teams] for n in SIZES]
        yield name, *map(summary, cells)


def main():
    seeds = 2 if parser(__doc__).parse_args().quick else 400
    print(f"{seeds} teams for each setting. A cell is the mean over settings, and their range.\n")
    sizes = [f"{n} cases" for n in SIZES]
    print_table(("Told to settle, at a true kappa of", *sizes), policy_rows(seeds))
    print_table(("Said to stand apart", *sizes), apart_rows(seeds))


if __name__ == "__main__":
    main()
