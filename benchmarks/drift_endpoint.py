"""Simulation, end to end: `evaluate` and `watch` on a scripted endpoint whose model changes."""

import re
from itertools import cycle, islice

import numpy as np

from benchmarks.common import fresh_store, loopback, parser, print_table
from testbed.endpoint import Endpoint
from testbed.simulations.drift import CHANGES, POPULATION, judge_of, worse


def trial(name, model, changed, endpoint, rng):
    """Watch a judge as it was, with 40 recent labels, and then after its model has changed."""
    import mlflow_judgekit as jk

    def serve(served):
        endpoint.script = lambda call: served.run([int(re.search(r"#(\d+)", call.user)[1])], rng)[0]

    cases = rng.choice(POPULATION, 80, replace=False)
    labels = zip(cases, model.labels(cases), strict=True)
    rows = [{"inputs": "Q", "outputs": f"Reply #{case}", "label": label} for case, label in labels]
    judge = jk.policy_judge(name, ["Be right."], model="openai:/scripted")
    serve(model)
    jk.evaluate(judge, rows[:40])
    steady = jk.watch(judge, rows)
    serve(changed)
    return steady, jk.watch(judge)


def main():
    trials = 1 if parser(__doc__).parse_args().quick else 20
    rng, model = np.random.default_rng(2000), judge_of(0.75, 0.3, 1.75)
    with Endpoint() as endpoint:
        loopback(endpoint.url)
        with fresh_store():
            pairs = [
                trial(f"judge{number}", model, worse(model, change, 0.2), endpoint, rng)
                for number, change in enumerate(islice(cycle(CHANGES.values()), trials))
            ]
    names = "Unchanged, with 40 recent labels", "Kappa falls by 0.2"
    rows = (
        [
            name,
            f"{sum(w.drifted for w in found)} of {trials}",
            f"{np.mean([w.calls for w in found]):.0f}",
        ]
        for name, found in zip(names, zip(*pairs, strict=True), strict=True)
    )
    print_table(["Model", "Alarms", "Mean calls"], rows)


if __name__ == "__main__":
    main()
