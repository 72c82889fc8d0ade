"""Time and peak memory of the whole of `evaluate`, as the number of traces grows."""

import re
import time
from pathlib import Path

from benchmarks import runner_common as bench
from benchmarks.common import fresh_store, loopback, parser, print_table

LATENCY = 0.05


def evaluate_once():
    from mlflow_judgekit import evaluate

    started, cpu = time.perf_counter(), time.process_time()
    evaluation = evaluate(bench.judge(), repeats=bench.REPEATS)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    assert evaluation.error_rate == 0
    # Linux's own high-water mark: ru_maxrss would carry over the parent's.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return evaluation.n, seconds, cpu, int(peak[1]) / 1024


def row(traces):
    with fresh_store():
        bench.import_traces(traces)
        n, seconds, cpu, megabytes = bench.in_new_process(evaluate_once)
    calls = n * bench.REPEATS
    return [
        f"{n:,}",
        f"{calls:,}",
        f"{seconds:.1f} s",
        f"{cpu / n * 1000:.1f} ms",
        f"{megabytes:.0f} MB",
    ]


def main():
    quick = parser(__doc__).parse_args().quick
    loopback()
    print(f"{bench.REPEATS} repeats, {LATENCY * 1000:.0f} ms a reply, default settings\n")
    with bench.endpoint(LATENCY):
        sizes = (50, 200) if quick else (1000, 3000, 10_000)
        print_table(
            ["Traces", "Calls", "Time", "CPU for each trace", "Peak memory"], map(row, sizes)
        )


if __name__ == "__main__":
    main()
