"""The model name and fingerprint that a provider reports."""

import mlflow
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.core.verdict import Reported
from testbed.endpoint import verdict
from tests.support import graded


@pytest.mark.parametrize(
    ("model", "fingerprint", "expected"),
    [
        ("big-2027-01", "fp_1", Reported(("big-2027-01",), ("fp_1",))),
        ("big", 7, Reported(("big",))),
        ("echo of test-key", "f" * 900, Reported(("echo of [hidden]",), ("f" * 200,))),
    ],
)
def test_an_evaluation_keeps_what_was_reported(experiment, endpoint, model, fingerprint, expected):
    endpoint.script = lambda call: verdict("pass", model=model, fingerprint=fingerprint)
    run_id = jk.evaluate(graded.judge(), graded.examples(right=2), repeats=1).run_id
    assert jk.load_evaluation(run_id).table.reported() == expected
    tags = mlflow.get_run(run_id).data.tags
    logged = tags.get("judgekit.reported_model"), tags.get("judgekit.fingerprint")
    assert Reported.from_tags(*logged) == expected


def test_only_a_name_that_was_not_seen_before_is_new():
    both, one = Reported(("a",), ("x", "y")), Reported(("a",), ("y",))
    assert both.has_new_fingerprint(one)
    assert not one.has_new_fingerprint(both)
    assert not both.has_new_model(one)
    assert not both.has_new_fingerprint(Reported())
