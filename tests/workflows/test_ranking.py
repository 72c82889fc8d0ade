"""Comparing several judges, and naming the cheapest."""

import json
from collections import Counter
from pathlib import Path

import flask
import mlflow
import openai
import pytest
from mlflow.genai.scorers import Guidelines, make_scorer_ensemble, scorer
from packaging.version import Version

import mlflow_judgekit as jk
from mlflow_judgekit.tracking.runs import find_runs, read_json
from testbed.endpoint import Call, Endpoint
from testbed.workspace import workspace  # noqa: F401
from tests.support.choosing import (  # noqa: F401
    OTHER,
    cases,
    decisions_script,
    judge,
    llm,
    stated,
    system_one,
    system_one_reply,
)
from tests.support.notebook import run_notebook

pytestmark = pytest.mark.usefixtures("experiment")
PASS_CHANCE = {"correct": 0.95, "wholly_wrong": 0.05, "partly_wrong": 0.6}
TOP_KEYS = {"kappa_delta", "delta_low", "delta_high", "p_value", "fixed", "broken", "decision"}


def right(name):
    return scorer(name=name)(lambda outputs: "strong=pass" in outputs)


@scorer
def rough(outputs):
    return stated(outputs) >= 0.5


def write_files(examples):
    Path("tone.yaml").write_text("name: tone\nrules: [Be kind.]\nmodel: openai:/own\n")
    rows = [f"{e.inputs},{e.outputs},{e.labels[0].value}" for e in examples]
    Path("tone.csv").write_text("\n".join(["inputs,outputs,label", *rows]))


@pytest.mark.skipif(not hasattr(openai.OpenAI, "decisions"), reason="It needs a newer openai.")
def test_every_kind_of_judge_stands_in_one_table(endpoint, system_one):
    def script(call):
        if "messages" in call.body and "Be brief" in json.dumps(call.body):
            return "yes" if llm(call) == "pass" else "no"
        return llm(call)

    endpoint.script = script
    with Endpoint(decisions_script, route="/decisions") as decisions:
        others = [
            judge("jev", "typesafe:/jev", base_url=system_one.root),
            judge("jev_bool", "typesafe:/jev", base_url=system_one.root, feedback_value_type=bool),
            judge("decisions", "openai:/decider", base_url=decisions.url, model_api="decisions"),
            Guidelines(name="built_in", guidelines="Be brief", model="openai:/scripted"),
            rough,
            make_scorer_ensemble(
                name="vote", scorers=[right("a"), right("b"), rough], ensemble_fn="majority_vote"
            ),
        ]
        result = jk.compare(judge(), others, cases(12, fooled=4), repeats=1)
    table = {standing.label: standing for standing in result.judges}
    assert {label: standing.kappa for label, standing in table.items()} == {
        **dict.fromkeys(("tone", "built_in", "vote"), 1.0),
        **dict.fromkeys(("jev", "jev_bool", "decisions", "rough"), 0.5),
    }
    assert (len(system_one.calls), len(decisions.calls)) == (32, 16)
    assert system_one.calls[0].headers["Authorization"] == "Bearer typesafe-test-key"
    briers = {label: s.calibration.brier for label, s in table.items() if s.calibration}
    expected = pytest.approx((12 * 0.03**2 + 4 * 0.97**2) / 16)
    assert briers == dict.fromkeys(("jev", "jev_bool", "decisions"), expected)
    assert {s.value: s.agreement for s in table["jev"].slices} == {"sure": 1, "fooled": 0}
    assert all(standing.usage.latency_median is not None for standing in result.judges)
    assert [c.broken for c in result.comparisons] == [4, 4, 4, 0, 4, 0]
    assert result.to_html().count("Do the probabilities of") >= 3
    assert read_json(result.run_id, "comparison.json")["judges"] == result.to_dict()["judges"]
    assert len(find_runs("comparison")) == 1


def test_two_judges_keep_their_keys_at_the_top_and_show_the_table():
    result = jk.compare(rough, right("exact"), cases(30, fooled=10), repeats=1)
    assert TOP_KEYS | {"judges", "comparisons", "cheapest"} <= set(result.to_dict())
    assert (result.decision, result.fixed, result.best) == ("better", 10, "exact")
    assert "Side by side" in str(result)


def test_more_candidates_need_more_evidence():
    labels = cases(35, fooled=5)
    assert jk.compare(rough, right("a"), labels, repeats=1).decision == "better"
    several = jk.compare(rough, [right("a"), right("b"), right("c")], labels, repeats=1)
    assert {comparison.decision for comparison in several.comparisons} == {"inconclusive"}
    assert not TOP_KEYS & set(several.to_dict())


@pytest.mark.parametrize(
    ("costs", "cheapest", "said"),
    [
        ({"dear": 9, "fair": 1, "rough": 0}, "fair", "fair is the cheapest judge shown"),
        ({"dear": 9, "rough": 0}, "dear", "at an unknown cost: fair"),
        ({"rough": 0}, None, "No cost is known"),
    ],
)
def test_the_cheapest_must_be_near_the_best_and_of_known_cost(costs, cheapest, said):
    sides = [right("dear"), right("fair"), rough]
    result = jk.compare(sides, labels=cases(100, fooled=20), repeats=1, costs=costs)
    assert [standing.within_margin for standing in result.judges] == [True, True, False]
    assert result.cheapest == cheapest
    assert said in result.cheapest_reason


def test_the_cheapest_of_poor_judges_is_not_recommended():
    sides = [rough, rough, rough]
    result = jk.compare(sides, labels=cases(60, fooled=60), repeats=1, costs={"rough": 1})
    assert result.cheapest
    assert result.document().blocks[0].tone == "bad"


def test_a_tie_on_few_labels_shows_nothing():
    result = jk.compare(right("a"), right("b"), cases(12), repeats=1, costs={"a": 2, "b": 1})
    assert result.cheapest is None
    assert "No judge is shown to be within 0.1" in result.cheapest_reason


def test_metered_cost_is_for_a_thousand_verdicts():
    @scorer
    def metered(outputs):
        metadata = {"mlflow.assessment.judgeCost": "0.002"}
        return mlflow.entities.Feedback(value=True, metadata=metadata)

    result = jk.compare(metered, rough, cases(6), repeats=2)
    assert [standing.cost for standing in result.judges] == [pytest.approx(2), None]


def test_one_prompt_on_several_models(endpoint, system_one, judgekit):
    endpoint.script = lambda call: llm(call) if call.body["model"] == "big" else OTHER[llm(call)]
    write_files(cases(6))
    Path("tone.yaml").write_text(Path("tone.yaml").read_text() + "temperature: 0\n")
    assert judgekit("labels", "import", "tone.csv", "--judge", "tone").exit_code == 0
    models = ["openai:/big", "openai:/small", "typesafe:/jev"]
    command = ["compare", "tone.yaml", *(f"--model={m}" for m in models), "--repeats=1", "--json"]
    assert json.loads(judgekit(*command, "--dry-run").stdout)["calls"] == 18
    assert not endpoint.calls

    printed = json.loads(judgekit(*command, "--cost", "typesafe:/jev=0.05").stdout)
    rows = [(row["label"], row["kappa"], row["cost"]) for row in printed["judges"]]
    assert rows == list(zip(models, [1, -1, 1], [None, None, 0.05], strict=True))
    assert {call.body["model"] for call in endpoint.calls} == {"big", "small"}
    # MLflow would average the three runs' feedback if they shared a name.
    trace = mlflow.search_traces(return_type="list")[0]
    notes = [a for a in trace.info.assessments if a.name.startswith("tone_agrees")]
    assert len({note.name for note in notes}) == 3
    runs = {note.metadata["mlflow.assessment.sourceRunId"] for note in notes}
    assert runs == {row["run_id"] for row in printed["judges"]}


def test_a_lone_model_is_held_against_the_judges_own(endpoint):
    endpoint.script = llm
    result = jk.compare(judge(), labels=cases(4), models="openai:/new", repeats=1)
    assert [standing.label for standing in result.judges] == ["openai:/scripted", "openai:/new"]


def test_a_judge_beside_itself_has_two_labels():
    result = jk.compare(rough, rough, cases(4), repeats=1)
    assert len({standing.label for standing in result.judges}) == 2


def test_the_table_rests_on_the_traces_that_all_share(judgekit):
    wide = jk.evaluate(rough, cases(10, fooled=10), repeats=1)
    narrow = jk.evaluate(right("exact"), cases(10), repeats=1)
    result = jk.compare(wide, [narrow, narrow.run_id])
    assert [(s.n, s.kappa, s.usage.verdicts) for s in result.judges] == [(10, 1, 10)] * 3
    planned = judgekit("compare", wide.run_id, narrow.run_id, "--dry-run", "--json")
    assert json.loads(planned.stdout)["calls"] == 0


def test_with_no_fair_trace_no_judge_is_named():
    hard = [type(e)(**{**vars(e), "picked": "unstable"}) for e in cases(6)]
    result = jk.compare(rough, [right("a"), right("b")], hard, repeats=1)
    assert (result.n, result.best, result.cheapest, list(result.judges)) == (0, None, None, [])
    assert "not drawn at random" in result.to_markdown()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "2 to 20 judges, not 1"),
        (["tone.yaml"] * 20, "not 21"),
        (["tone.yaml", "--model", "openai:/a"], "one judge's prompt"),
        (["--model", "nonsense"], "nonsense"),
        (["tone.yaml", "--margin", "5"], "not 5.0"),
        (["tone.yaml", "--margin", "nan"], "not nan"),
        (["tone.yaml", "--cost", "tone"], "'tone' is not like"),
        (["tone.yaml", "--cost", "tone=-1"], "not -1.0"),
        (["tone.yaml", "--cost", "other=1"], "'other'"),
        (["tone.yaml", "--max-calls", "5"], "needs 16"),
    ],
)
def test_bad_usage_is_refused_before_any_call(endpoint, judgekit, arguments, said):
    write_files(cases(4))
    done = judgekit("compare", "tone.yaml", *arguments, "--labels", "tone.csv")
    assert (done.exit_code, endpoint.calls) == (2, [])
    assert said in done.stderr


@pytest.mark.skipif(
    Version(mlflow.__version__) < Version("3.19"),
    reason="MLflow 3.17 has no decision models on Databricks.",
)
def test_the_notebook_runs_in_a_workspace(workspace):
    """The scripts read the labels, so these figures say nothing of any model."""
    labels = jk.read_labels(jk.example_path("lookalike_en.csv"), "lookalike")
    assert Counter(e.tags["kind"] for e in labels) == dict.fromkeys(PASS_CHANCE, 24)

    def kind(body):
        text = json.dumps(body, ensure_ascii=False)
        found = (e for e in labels if e.outputs in text and e.inputs in text)
        return next((e.tags["kind"] for e in found), "wholly_wrong")

    @workspace.app.post("/ai-gateway/typesafe/v1/systemone")
    def decide():
        decided.append(call := Call("", {}, flask.request.json))
        return json.loads(system_one_reply(call, PASS_CHANCE[kind(call.body)]).text)

    decided, endpoint = [], workspace.endpoint
    endpoint.script = lambda call: "pass" if kind(call.body) == "correct" else "fail"
    made = run_notebook("04_choosing_a_judge.py").variables
    slices = {part.value: part.agreement for part in made["comparison"].judges[1].slices}
    assert slices == {"correct": 1, "partly_wrong": 0, "wholly_wrong": 1}
    assert made["cascade"].saving == pytest.approx(2 / 3)
    assert 900 < len(endpoint.calls) + len(decided) < 1100


@pytest.mark.model
def test_the_local_judge_stands_beside_the_others():
    labels = jk.read_labels(jk.example_path("lookalike_en.csv"), "lookalike")[:4]
    lenient = scorer(name="lenient")(lambda outputs: True)
    result = jk.compare(jk.example_path("lookalike_en.yaml"), lenient, labels, repeats=1)
    local = result.judges[0]
    assert (local.cost, local.error_rate, local.calibration.n) == (0, 0, 4)
