"""Simulate how well a second look finds wrong labels, and how much it flatters the judge."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.stats_common import parser, print_table
from testbed.simulations.second_look import found, labelled, simulated_judge, trial

CASES, ERRORS, DEFERENCES = 100, (0.05, 0.17, 0.25), (0, 0.5)
_LABELS = ("true", "first", "revised", "thinned")


def finding_row(name, draw, seeds):
    rng = np.random.default_rng(1)
    drawn = (draw(rng) for _ in range(seeds))
    counts = [found(labelled(rng, truth, runs), truth) for truth, runs in drawn]
    wrong, listed, hits = np.sum(counts, axis=0)
    share_listed = listed / seeds / len(draw(rng)[0])
    return name, f"{share_listed:.0%}", f"{hits / wrong:.0%}", f"{hits / listed:.0%}"


def finding_rows(seeds, llmbar):
    for error in ERRORS:
        name = f"Simulated, wrong on {error:.0%}"
        yield finding_row(name, lambda rng, e=error: simulated_judge(rng, CASES, e), seeds)
    if llmbar:
        frame = pd.read_csv(llmbar).dropna(subset="gpt4_rules")
        one = frame["human"].iloc[0]
        recorded = (frame["human"] == one).to_numpy(), (frame[["gpt4_rules"]] == one).to_numpy()
        yield finding_row("LLMBar's `gpt4_rules`", lambda _: recorded, seeds)


def flattery_rows(seeds):
    for error, deference in product(ERRORS, DEFERENCES):
        rng = np.random.default_rng(2)
        trials = [trial(rng, *simulated_judge(rng, CASES, error), deference) for _ in range(seeds)]
        means = {name: np.mean([one[name] for one in trials], axis=0) for name in _LABELS}
        yield (
            *(f"{error:.0%}", f"{deference:.0%}"),
            *(f"{means[name][0]:.2f}, {means[name][1]:.0%}" for name in _LABELS),
            f"{100 * means['first'][2]:+.1f} to {100 * means['revised'][2]:+.1f}",
        )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--llmbar", type=Path, help="llmbar.csv, for a real judge's verdicts")
    given = arguments.parse_args()
    seeds = 3 if given.quick else 300
    print(f"{seeds} seeds a row.\n")
    columns = ("Judge", "Labels listed", "Wrong labels that are listed", "Listed that are wrong")
    print_table(columns, finding_rows(seeds, given.llmbar))
    columns = ("Judge wrong on", "Gives way", "True labels", "First", "Revised", "Thinned")
    print_table((*columns, "Error of the pass rate, in points"), flattery_rows(seeds))


if __name__ == "__main__":
    main()
