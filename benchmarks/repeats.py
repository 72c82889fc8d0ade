"""Simulate `compare` and `gate` on five runs, and with runs added only while they could matter."""

from benchmarks.common import loopback, parser, print_table


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--trials", type=int, default=200)
    arguments.add_argument("--labels", type=int, default=80)
    arguments.add_argument("--seed", type=int, default=0)
    options = arguments.parse_args()
    trials = 2 if options.quick else options.trials
    loopback()
    from testbed.simulations.repeats import NOISES, QUESTIONS, rates

    rows = (
        (question, name, *(f"{x:.1%}" for x in shares), f"{found.mean_runs:.1f}")
        for question in QUESTIONS
        for name, noise in NOISES.items()
        for found in [rates(question, noise, trials, options.labels, options.seed)]
        for shares in [(found.fixed, found.adaptive, found.same_decision)]
    )
    print_table(("Claim", "Noise", "Five runs", "As needed", "Same decision", "Mean runs"), rows)


if __name__ == "__main__":
    main()
