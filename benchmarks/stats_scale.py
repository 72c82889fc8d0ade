"""Time and peak memory of the statistics on many simulated traces, each case in a new process."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import numpy as np

from benchmarks.stats_common import parser, print_table
from mlflow_judgekit import stats

SCALES = {
    "pass/fail": ["pass", "fail"],
    "1 to 5": [1, 2, 3, 4, 5],
    "100 categories": [f"topic {number}" for number in range(100)],
}


def measure(scale, function, n):
    rng, names = np.random.default_rng(0), np.array(SCALES[scale], dtype=object)
    human = rng.choice(names, n)

    def judge():
        runs = np.where(rng.random((5, n)) < 0.7, human, rng.choice(names, (5, n)))
        return np.where(rng.random((5, n)) < 0.01, None, runs).tolist()

    judges = [judge()] if function == "agreement" else [judge(), judge()]
    start = time.perf_counter()
    getattr(stats, function)(human.tolist(), *judges)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{seconds:.2f}", f"{peak / (2**20 if sys.platform == 'darwin' else 2**10):.0f}"


def rows(sizes):
    for case in product(SCALES, ("agreement", "compare"), sizes):
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
            yield *case[:2], f"{case[2]:,}", *pool.submit(measure, *case).result()


if __name__ == "__main__":
    sizes = (1000,) if parser(__doc__).parse_args().quick else (10_000, 100_000)
    print_table(("Scale", "Function", "Traces, 5 runs", "Seconds", "Peak MB"), rows(sizes))
