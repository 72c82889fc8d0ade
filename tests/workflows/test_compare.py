import json
from typing import Literal

import pytest
from mlflow.genai.judges import make_judge

import mlflow_judgekit as jk
from tests.support import shop

CASES = (
    (10, "pass", ""),
    (6, "fail", "bad"),
    (9, "fail", "fix:shipping"),
    (1, "pass", "fix:shipping"),
)


@pytest.fixture(autouse=True)
def scripted(experiment, endpoint):
    endpoint.script = shop.script()


def evaluated(labels, *rules):
    return jk.evaluate(shop.judge(*rules), labels, repeats=1)


def test_two_versions_on_the_same_labels(judgekit):
    shop.labels(*CASES)
    jk.register_judge(shop.judge())
    jk.register_judge(shop.judge(shop.SHIPPING))
    result = json.loads(
        judgekit("compare", "refund@1", "refund@2", "--repeats", 1, "--json").stdout
    )
    assert (result["decision"], result["fixed"], result["broken"]) == ("better", 9, 1)
    assert [trace["id"] for trace in result["broken_traces"]] == ["q25"]
    assert 0 < result["delta_low"] < result["kappa_delta"] < result["delta_high"]
    assert jk.compare("refund@2", "refund@1", repeats=1).decision == "worse"


def test_stored_evaluations_are_compared_without_a_call(endpoint):
    labels = shop.labels(*CASES)
    before, after = evaluated(labels), evaluated(labels, shop.SHIPPING)
    endpoint.calls.clear()
    result = jk.compare(before.run_id, after)
    assert result.kappa_delta == pytest.approx(after.kappa - before.kappa)
    assert jk.compare(before, after, labels[:20]).n == 20
    assert not endpoint.calls


def test_a_judge_compared_with_itself_is_asked_afresh(endpoint):
    result = jk.compare(shop.judge(), shop.judge(), shop.frame(*CASES), repeats=1)
    assert (result.decision, len(endpoint.calls)) == ("inconclusive", 52)


def test_only_shared_traces_with_equal_labels_count():
    first, second = shop.frame(*CASES), shop.frame(*CASES)[2:].copy()
    second.loc[2, "label"] = "fail"
    result = jk.compare(evaluated(first), evaluated(second[::-1], shop.SHIPPING))
    assert (result.n, result.fixed) == (23, 9)
    assert [item.count for item in result.left_out] == [2, 1]


def test_equal_ids_in_unrelated_files_are_not_the_same_trace():
    other = shop.frame(*CASES).assign(inputs="Something else")
    with pytest.raises(jk.InputError, match="share no trace"):
        jk.compare(evaluated(shop.frame(*CASES)), evaluated(other))


def test_judges_on_different_scales_are_refused(endpoint):
    stars = make_judge("s", "{{ outputs }}", "openai:/m", feedback_value_type=Literal[1, 2, 3])
    before = evaluated(shop.frame(*CASES))
    endpoint.script = lambda call: 2
    after = jk.evaluate(stars, shop.frame((2, 1, ""), (2, 3, "")), repeats=1)
    with pytest.raises(jk.InputError, match="one scale"):
        jk.compare(before, after)
