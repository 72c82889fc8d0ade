"""The default loop on a scripted judge, with the calls counted where they arrive.

It uses only public functions, so it also runs against an earlier commit.
"""

import random
import re

import pandas as pd

import mlflow_judgekit as jk
from testbed.simulations.alignment import EIGHT, World, mixed

# The ways of giving the new labels: to the alignment, to its two judges, or without the old ones.
WAYS = ("alignment", "judges", "new labels alone")


def run_loop(endpoint, way, n=80, noise=0.0, seed=0, saving=True):
    """Evaluate, align eight guidelines, compare on `n` new labels, and gate.

    Return each step's calls for each of the `n` labels, and the three decisions. Without `saving`,
    nothing is reused, and every judge is run five times.
    """
    world, stray = World(mixed, seed, 2 * n, noise), random.Random(seed)

    def script(call):
        key = re.search(r"Reply (\d+)", call.user)[1]
        said, _ = world.steady_verdict(key, [text for text in EIGHT if text in call.system])
        return {"pass": "fail", "fail": "pass"}[said] if stray.random() < noise else said

    rows = pd.DataFrame(
        {"id": c.id, "inputs": c.inputs, "outputs": c.outputs, "label": c.labels[0].value}
        for c in world.cases
    )
    old, later = rows[:n], rows[n:] if way == "new labels alone" else rows
    judge = jk.policy_judge("tone", ["Be kind."], model="openai:/scripted")
    endpoint.script, calls = script, {}

    def counted(verb, *arguments, **options):
        endpoint.calls.clear()
        result = verb(*arguments, **options)
        calls[verb.__name__] = len(endpoint.calls) / n
        return result

    fresh = {} if saving else {"fresh": True}
    fixed = {} if saving else {"fresh": True, "repeats": 5}
    counted(jk.evaluate, judge, old)
    alignment = counted(jk.align, judge, old, guidelines=EIGHT, **fresh)
    sides = [alignment] if way == "alignment" else [judge, alignment.candidate]
    comparison = counted(jk.compare, *sides, labels=later, **fixed)
    gate = counted(jk.gate, alignment.candidate, later, **fixed)
    return calls, (alignment.decision, comparison.decision, gate.status)
