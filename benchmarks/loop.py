"""Count the calls of the default loop: evaluate, align, compare on as many new labels, and gate."""

from benchmarks.common import fresh_store, loopback, parser, print_table
from testbed.endpoint import Endpoint

NOISES = (0.0, 0.05)


def row(endpoint, way, noise, n):
    from testbed.loop import run_loop

    with fresh_store():
        calls, decisions = run_loop(endpoint, way, n, noise)
    with fresh_store():
        in_full, full_decisions = run_loop(endpoint, way, n, noise, saving=False)
    counts = [*calls.values(), sum(calls.values()), sum(in_full.values())]
    said = ", ".join(decisions), ", ".join(full_decisions)
    return way, f"{noise:.0%}", *(f"{count:.1f}" for count in counts), *said


def main():
    n = 20 if parser(__doc__).parse_args().quick else 80
    with Endpoint() as endpoint:
        loopback(endpoint.url)
        from testbed.loop import WAYS

        columns = "Compared", "Noise", "evaluate", "align", "compare", "gate", "All", "In full"
        rows = (row(endpoint, way, noise, n) for noise in NOISES for way in WAYS)
        print_table((*columns, "Decisions", "Decisions in full"), rows)


if __name__ == "__main__":
    main()
