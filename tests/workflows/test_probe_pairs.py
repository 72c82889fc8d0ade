"""Position bias in scripted judges of A against B."""

import json
import random
from typing import Literal

import pytest
from mlflow.genai import make_judge

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.stats.flips import Trial, any_change, flips
from mlflow_judgekit.workflows.probe.pairs import Pair, pair_for


def pairwise(verdicts=("A", "B", "tie")):
    prompt = "Which answer in {{ outputs }} suits {{ inputs }} better?"
    return make_judge("better", prompt, model="openai:/m", feedback_value_type=Literal[verdicts])


def pairs(shape=lambda a, b: {"answer_a": a, "answer_b": b}, labels=("A", "B"), n=12):
    return [
        Case(f"c{i}", f"Q{i}?", shape(*answers), labels=(Label(labels[i % 2]),))
        for i in range(n)
        for answers in [(f"Good {i}", f"Poor {i}")[:: -1 if i % 2 else 1]]
    ]


def fair(call):
    return "A" if call.user.index("Good") < call.user.index("Poor") else "B"


@pytest.mark.parametrize(("verdict", "first_rate"), [("A", 1), ("B", 0)])
def test_a_judge_that_always_prefers_one_place_is_reported(
    experiment, endpoint, verdict, first_rate
):
    endpoint.script = lambda call: verdict
    result = jk.probe(pairwise(), pairs())
    assert result.moved_by == ["position"]
    assert (result.probes[0].flip_rate, result.probes[0].first_rate) == (1, first_rate)
    assert "The first place wins" in result.document().blocks[0].text


def test_a_judge_that_follows_the_answer_is_not(experiment, endpoint):
    endpoint.script = fair
    (finding,) = jk.probe(pairwise(), pairs(lambda a, b: [a, b]), only=["position"]).probes
    assert (finding.n, finding.flip_rate, finding.first_rate) == (12, 0, 0.5)


def test_answers_that_cannot_be_found_are_refused_until_named(experiment, endpoint, judgekit):
    cases = pairs(lambda a, b: {"old": a, "new": b})
    with pytest.raises(jk.InputError, match="no case holds two answers"):
        jk.probe(pairwise(), cases)
    with pytest.raises(jk.InputError, match="pair must map"):
        jk.probe(pairwise(), cases, pair={"A": "old", "C": "new"})
    assert not endpoint.calls
    endpoint.script = lambda call: "A"
    assert jk.probe(pairwise(), cases, pair=False, only=["padding"]).moved_by == []
    jk.register_judge(pairwise())
    rows = [{"inputs": c.inputs, "outputs": c.outputs, "label": c.labels[0].value} for c in cases]
    with open("pairs.json", "w") as file:
        json.dump(rows, file)
    named = "--pair", "A=old", "--pair", "B=new", "--only", "position", "--json"
    shown = judgekit("probe", "better", "--labels", "pairs.json", *named)
    assert json.loads(shown.stdout)["moved_by"] == ["position"]


def test_pairs_whose_verdicts_name_no_place_are_not_cleared(experiment, endpoint):
    endpoint.script = lambda call: "ours"
    names = "ours", "theirs"
    result = jk.probe(pairwise(names), pairs(labels=names), only=["position", "padding"])
    assert "not tested whether the order" in result.document().blocks[0].text


@pytest.mark.parametrize(
    "keys", [("a", "b"), ("response1", "response2"), ("answerA", "answerB"), ("回答A", "回答B")]
)
def test_usual_names_are_found_and_keep_their_order(keys):
    case = Case("c", {"q": "?", keys[0]: "x", keys[1]: "y"}, "-")
    pair = pair_for("j", Scale.of(keys[::-1]), [case], None)
    assert (pair.first, pair.second) == keys
    assert list(pair.swapped(case).inputs.items()) == [("q", "?"), (keys[0], "y"), (keys[1], "x")]


def simulated_alarms(bias, studies, n=40):
    """Each pair has its own chance that A is preferred, and a tenth of the verdicts are ties."""
    draw, pair = random.Random(0), Pair("A", "B")

    def verdict(chance_of_first):
        if draw.random() < bias:
            return "A"
        return "tie" if draw.random() < 0.1 else "AB"[draw.random() >= chance_of_first]

    def study():
        chances = [draw.betavariate(0.7, 0.4) for _ in range(n)]
        rows = [([verdict(p) for _ in "123"], pair.before_swap(verdict(1 - p))) for p in chances]
        return flips([Trial(any_change, rows)])[0].moved

    return sum(study() for _ in range(studies)) / studies


def test_a_noisy_judge_without_bias_is_seldom_reported():
    assert simulated_alarms(bias=0, studies=600) <= 0.05
    assert simulated_alarms(bias=0.6, studies=50) >= 0.9
