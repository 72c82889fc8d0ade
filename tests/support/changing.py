"""A model that can be changed behind its name, and labels to watch it on."""

import random
import re

import mlflow_judgekit as jk
from testbed.endpoint import verdict
from tests.support import graded
from tests.support.labelling import app_trace, feedback


class Model:
    """The model behind the endpoint. It gives the other verdict on the cases in `reverses`."""

    def __init__(self):
        self.reverses, self.special, self.noise = set(), {}, 0.0
        self.reported = {"model": "big-1", "fingerprint": "fp_a"}
        self.rng = random.Random(0)

    def __call__(self, call):
        number = int(re.search(r"> (\d+)", call.user)[1])
        if number in self.special:
            return self.special[number]()
        said = graded.script(call)
        if (number in self.reverses) != (self.rng.random() < self.noise):
            return verdict(graded.OTHER[said], "On second thoughts.", **self.reported)
        return verdict(said, **self.reported)


def imported(cases, **tags):
    rows = [{"id": c.id, "outputs": c.outputs, "label": c.labels[0].value} for c in cases]
    return jk.import_labels([{"inputs": f"Q{row['id']}", **row, **tags} for row in rows], "tone")


def text(result):
    return " ".join(str(result).split())


def labelled_trace(case):
    trace_id = app_trace(case.outputs, case.id)
    feedback(trace_id, case.labels[0].value)
    return trace_id
