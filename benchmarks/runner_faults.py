"""Evaluate through 429s, 500s, resets and hangs, and compare the figures with a clean run's."""

import time

from benchmarks import runner_common as bench
from benchmarks.common import fresh_store, loopback, parser, print_table

LATENCY = 0.1


def row(faults):
    from mlflow_judgekit import evaluate

    with bench.endpoint(LATENCY, faults=faults) as requests:
        started = time.perf_counter()
        result = evaluate(bench.judge(), repeats=bench.REPEATS)
        seconds = time.perf_counter() - started
    return [
        ", ".join(f"{share:.0%} {name}" for name, share in bench.FAULTS.items())
        if faults
        else "None",
        f"{requests.value:,}",
        f"{result.error_rate:.1%}",
        f"{result.agreement:.4f}",
        f"{result.kappa:.4f} ({result.kappa_low:.4f} to {result.kappa_high:.4f})",
        f"{seconds:.1f} s",
    ]


def main():
    traces = 20 if parser(__doc__).parse_args().quick else 200
    loopback()
    print(f"{traces} traces × {bench.REPEATS} repeats, default settings\n")
    with fresh_store():
        bench.import_traces(traces)
        columns = ["Faults", "Requests", "No verdict", "Agreement", "Kappa", "Time"]
        print_table(columns, map(row, (False, True)))


if __name__ == "__main__":
    main()
