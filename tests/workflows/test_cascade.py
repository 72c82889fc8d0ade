"""Choosing a cascade, using it as a scorer, and saving it."""

import copy
import dataclasses
import json
import shutil
from collections import Counter
from pathlib import Path
from typing import Literal

import mlflow
import pytest
from mlflow.genai.scorers import Guidelines, make_scorer_ensemble, scorer

import mlflow_judgekit as jk
from mlflow_judgekit.calling import local
from mlflow_judgekit.calling.local_model import Reading
from mlflow_judgekit.core.case import CORRECTION, Case, Label
from mlflow_judgekit.judges.identity import bytecode_digest, identify
from mlflow_judgekit.study.trust import MEND_MISSING
from mlflow_judgekit.tracking.runs import find_runs
from testbed.endpoint import refusal
from testbed.simulations import cascade as simulation
from tests.support.choosing import (  # noqa: F401
    OTHER,
    case,
    cases,
    judge,
    llm,
    stated,
    system_one,
)

pytestmark = pytest.mark.usefixtures("experiment")
# A wide allowance lets 40 labels do, which keeps these tests quick.
FEW = {"labels": cases(28, unsure=12), "max_loss": 0.1}
NEW = cases(6, unsure=4, start=1000)


@pytest.fixture
def cheap(system_one):
    return judge("jev", "typesafe:/jev", base_url=system_one.root, feedback_value_type=bool)


@pytest.fixture
def strong(endpoint):
    endpoint.script = llm
    return judge()


def say(cascade, example):
    return cascade(inputs=example.inputs, outputs=example.outputs)


def test_sure_and_right_on_70_percent_saves_those_calls(cheap, strong, endpoint):
    result = jk.cascade(cheap, strong, cases(140, unsure=60))
    assert (result.threshold, result.saving, result.kappa, result.kappa_delta) == (0.97, 0.7, 1, 0)
    assert result.passed_on == pytest.approx(0.3)
    assert result.cheap_kappa == pytest.approx(0.7)
    assert (result.cost_saving, list(result.undefined)) == (None, ["cost_saving"])
    assert all(result[key] == getattr(result, key) for key in result.to_dict())
    assert ("kappa" in result, "kapa" in result) == (True, False)
    assert Counter(result.to_frame()["answered_by"]) == {"cheap": 140, "strong": 60}
    assert "answers 140 of the 200 replies (70%)" in repr(result)
    (run,) = find_runs("cascade")
    assert (run.info.run_id, run.data.metrics["saving"]) == (result.run_id, 0.7)

    endpoint.calls.clear()
    data = [{"inputs": {"question": e.inputs}, "outputs": e.outputs} for e in NEW]
    table = mlflow.genai.evaluate(data=data, scorers=[result]).result_df
    # The cheap judge says True and False; the cascade speaks as the strong one.
    assert dict(zip(table["response"], table["tone/value"], strict=True)) == {
        e.outputs: e.labels[0].value for e in NEW
    }
    assert len(endpoint.calls) == 4


def test_it_is_marked_as_having_learned_from_its_labels(cheap, strong):
    jk.cascade(cheap, strong, **FEW).save("c.json")
    evaluation = jk.evaluate(jk.load_cascade("c.json"), [*FEW["labels"][:8], *NEW], repeats=1)
    assert (evaluation.seen, evaluation.unseen.n, evaluation.unseen.kappa) == (8, 10, 1)
    assert evaluation.usage.input_tokens == 18 * 50 + 4 * 100


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        (cases(30), "too few labels to be safe: on 30"),
        (cases(20)[::2], "two kinds"),
        (cases(1), "two kinds"),
        (
            [dataclasses.replace(e, id=f"{e.id}/{i}") for e in cases(10) for i in range(20)],
            "too few labels to be safe: on 10",
        ),
        (
            [dataclasses.replace(e, session=f"s{i % 10}") for i, e in enumerate(cases(120))],
            "too few labels to be safe: on 10",
        ),
        (cases(90, fooled=14), "However sure the cheap judge is"),
    ],
    ids=["few", "one kind", "one", "copies", "sessions", "sure and wrong"],
)
def test_when_it_is_not_safe_everything_is_passed_on(cheap, strong, system_one, labels, said):
    result = jk.cascade(cheap, strong, labels)
    assert (result.threshold, result.passed_on, result.saving) == (None, 1, 0)
    assert said in result.reason
    assert "Everything is passed on" in str(result)
    system_one.calls.clear()
    assert say(result, case(1, "fail", p=0.99)).value == "fail"
    assert not system_one.calls


def test_the_strong_judges_missing_verdicts_are_not_blamed_on_the_labels(cheap, strong, endpoint):
    endpoint.script = lambda call: "No idea." if len(endpoint.calls) > 10 else llm(call)
    headline = jk.cascade(cheap, strong, **FEW).document().blocks[0]
    assert headline.next_step == MEND_MISSING


def test_it_can_be_copied_compared_and_probed_like_any_judge(cheap, strong):
    result = copy.deepcopy(jk.cascade(cheap, strong, **FEW))
    assert result.saving == 0.7
    on_its_own_labels = jk.compare(strong, result, FEW["labels"][:4], repeats=1)
    assert (on_its_own_labels.n, on_its_own_labels.decision) == (0, "inconclusive")
    assert "learned from" in str(on_its_own_labels)
    on_new = jk.compare(strong, result, NEW, repeats=1)
    assert [(s.label, s.kappa) for s in on_new.judges] == [("openai:/scripted", 1), ("cascade", 1)]
    assert jk.probe(result, NEW, only="claim").probes[0].n == 5


def test_a_judge_without_probabilities_is_sure_when_its_answers_agree(strong, endpoint):
    asked = Counter()

    def script(call):
        asked[call.user] += call.body["model"] == "small"
        wavers = call.body["model"] == "small" and 0.1 < stated(call.user) < 0.9
        return OTHER[llm(call)] if wavers and asked[call.user] % 3 else llm(call)

    endpoint.script = script
    result = jk.cascade(judge(model="openai:/small"), strong, **FEW)
    assert (result.votes, result.threshold, result.saving, result.kappa) == (3, 1, 0.7, 1)
    assert len(endpoint.calls) == 40 * 3 + 40
    sides = [say(result, example).metadata["judgekit.answered_by"] for example in NEW]
    assert sides == ["cheap"] * 6 + ["strong"] * 4


def test_cost_is_saved_net_of_the_cheap_judge():
    def priced(name, dollars, answer):
        metadata = {"mlflow.assessment.judgeCost": str(dollars)}
        return scorer(name=name)(
            lambda outputs: mlflow.entities.Feedback(value=answer(outputs), metadata=metadata)
        )

    def rule(text):
        return "unsure" if 0.1 < stated(text) < 0.9 else stated(text) > 0.5

    dear = priced("dear", 30, lambda text: "strong=pass" in text)
    assert jk.cascade(priced("rule", 1, rule), dear, **FEW).cost_saving == pytest.approx(0.6)
    assert "saves no money" in str(jk.cascade(priced("rule", 8, rule), dear, **FEW))


def test_a_local_cheap_judge_works_inside_both_harnesses(strong, endpoint, monkeypatch):
    class Model:
        def read(self, text, statements):
            return [Reading(8 * (0.5 - stated(text)), 10, 0.001) for _ in statements]

    monkeypatch.setattr(local, "load_model", lambda name: Model())
    small = jk.policy_judge("small", fail_if=["It is rude."], model="local:/stand-in")
    loaded = jk.load_cascade(jk.cascade(small, strong, **FEW).run_id)
    endpoint.calls.clear()
    assert jk.evaluate(loaded, NEW, repeats=1).kappa == 1
    data = [{"inputs": {"question": e.inputs}, "outputs": e.outputs} for e in NEW]
    values = mlflow.genai.evaluate(data=data, scorers=[loaded]).result_df["tone/value"]
    assert (Counter(values), len(endpoint.calls)) == ({"pass": 5, "fail": 5}, 8)


def test_policy_judges_need_no_inputs_inside_it_either(cheap, strong):
    result = jk.cascade(cheap, strong, **FEW)
    bare = [dataclasses.replace(example, inputs=None) for example in NEW]
    assert jk.evaluate(result, bare, repeats=1).error_rate == 0


def test_a_failed_cheap_call_is_passed_on_and_a_failed_strong_one_is_no_verdict(
    cheap, strong, system_one, endpoint
):
    result = jk.cascade(cheap, strong, **FEW)
    system_one.script = lambda call: refusal(400, "No.")
    feedback = say(result, NEW[0])
    assert (feedback.value, feedback.metadata["judgekit.answered_by"]) == ("pass", "strong")
    assert "400" in feedback.metadata["judgekit.cheap_error"]
    endpoint.script = lambda call: refusal(400, "No.") if "Reply 1001" in call.user else llm(call)
    assert jk.evaluate(result, NEW, repeats=1).error_rate == 0.1


def test_a_saved_cascade_keeps_its_addresses_and_its_digest(cheap, strong, system_one, monkeypatch):
    result = jk.cascade(cheap, strong, **FEW, name="routed", save="c.json")
    monkeypatch.setattr("mlflow.genai.judges.typesafe.TYPESAFE_API_BASE_URL", "http://127.0.0.1:9")
    for source in ("c.json", result.run_id):
        loaded = jk.load_cascade(source)
        assert (loaded.name, identify(loaded).digest) == ("routed", identify(result).digest)
        assert say(loaded, NEW[0]).metadata["judgekit.answered_by"] == "cheap"
    assert json.loads(Path("c.json").read_text())["schema_version"] == 2


@scorer
def coded(outputs):
    return "strong=pass" in outputs or outputs == "hunter2-secret"


@pytest.mark.parametrize(
    "build",
    [
        lambda url: judge(extra_headers={"Authorization": "Bearer hunter2-secret"}),
        lambda url: judge(base_url=f"{url}?key=hunter2-secret"),
        lambda url: judge(inference_params={"api_key": "hunter2-secret"}),
        lambda url: coded,
        lambda url: make_scorer_ensemble(name="e", scorers=[coded], ensemble_fn="majority_vote"),
        lambda url: make_scorer_ensemble(
            name="e", scorers=[judge(base_url=url)], ensemble_fn="majority_vote"
        ),
    ],
    ids=["header", "address", "setting", "code", "code inside", "address inside"],
)
def test_keys_and_code_are_not_saved_and_are_asked_for_again(cheap, strong, endpoint, build):
    private = build(endpoint.chat_url)
    result = jk.cascade(cheap, private, cases(4), save="c.json")
    folder = Path(mlflow.artifacts.download_artifacts(run_id=result.run_id))
    assert not any("hunter2" in path.read_text() for path in [Path("c.json"), *folder.iterdir()])
    with pytest.raises(jk.InputError, match="strong=judge"):
        jk.load_cascade("c.json")
    with pytest.raises(jk.InputError, match="given as strong=, differs"):
        jk.load_cascade("c.json", strong=cheap)
    assert say(jk.load_cascade("c.json", strong=private), NEW[0]).value in ("pass", True)


def test_a_built_in_is_saved_whole(cheap, endpoint):
    endpoint.script = lambda call: "yes"
    built_in = Guidelines(name="tone", guidelines="Be kind.", model="openai:/scripted")
    jk.cascade(cheap, built_in, cases(4), save="c.json")
    assert say(jk.load_cascade("c.json"), NEW[0]).value == "yes"


def test_damaged_files_are_refused_and_other_files_are_kept(cheap, strong, endpoint):
    result = jk.cascade(cheap, strong, cases(4), save="c.json")
    good = json.loads(Path("c.json").read_text())
    code = {**good["strong"], "definition": coded.model_dump()}
    for text, said in [
        ("", "not a saved cascade"),
        ("[]", "not a saved cascade"),
        (json.dumps(good | {"schema_version": 3}), "Upgrade"),
        (json.dumps(good | {"cheap": 3}), "damaged"),
        (json.dumps(good | {"cascade": good["cascade"] | {"threshold": 7}}), "not 7"),
        (json.dumps(good | {"strong": code}), "Python code"),
    ]:
        Path("bad.json").write_text(text)
        with pytest.raises(jk.InputError, match=said):
            jk.load_cascade("bad.json")
    Path("wide.json").write_text(json.dumps(good), encoding="utf-16")
    assert jk.load_cascade("wide.json").name == "tone"
    result.save("c.json")
    shutil.copy(jk.example_path("faq_en.json"), "faq.json")
    endpoint.calls.clear()
    for path, said in [("faq.json", "is no cascade"), ("none/c.json", "folder")]:
        with pytest.raises(jk.InputError, match=said):
            jk.cascade(cheap, strong, cases(4), save=path)
    assert not endpoint.calls


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"max_loss": 0}, "not 0"),
        ({"max_loss": "2%"}, "not '2%'"),
        ({"name": " "}, "name"),
        ({**FEW, "max_calls": 7}, "needs 80"),
        ({"cheap": judge(feedback_value_type=Literal[1, 2, 3])}, "answers 1 to 3"),
        ({"labels": [dataclasses.replace(e, picked="hard") for e in NEW]}, "not drawn at random"),
    ],
)
def test_bad_usage_is_refused_before_any_call(strong, endpoint, options, said):
    with pytest.raises(jk.JudgekitError, match=said):
        jk.cascade(**{"cheap": strong, "strong": strong, "labels": cases(4)} | options)
    assert (endpoint.calls, find_runs("cascade")) == ([], [])


def test_the_command(strong, system_one, judgekit):
    for name, model in [("cheap", "typesafe:/jev"), ("strong", "openai:/scripted")]:
        Path(f"{name}.yaml").write_text(f"name: tone\nrules: [Be kind.]\nmodel: {model}\n")
    rows = [f"{e.inputs},{e.outputs},{e.labels[0].value}" for e in FEW["labels"]]
    Path("tone.csv").write_text("\n".join(["inputs,outputs,label", *rows]))
    command = ["cascade", "cheap.yaml", "strong.yaml", "--labels", "tone.csv", "--save", "c.json"]
    assert "It takes at least 60 more labels" in " ".join(judgekit(*command).stdout.split())
    printed = json.loads(judgekit(*command, "--max-loss", "0.1", "--json").stdout)
    assert (printed["saving"], jk.load_cascade("c.json").threshold) == (0.7, printed["threshold"])


@pytest.mark.parametrize("world", [{}, {"strong": 0.95}, {"passes": 0.7}])
def test_in_simulation_it_saves_half_and_loses_little(world):
    for seed in range(10):
        reported_saving, reported_loss, saving, loss = simulation.trial(seed, **world)
        assert min(reported_saving, saving) >= 0.5
        assert max(reported_loss, loss) <= 0.02


def test_a_trace_has_no_say_in_the_threshold_that_it_is_judged_under(cheap, strong):
    """The least sure cases share an input, so no other fold holds one to vouch for them."""
    labels = [case(i, "pass", p=0.99) if i % 2 else case(i, "fail", p=0.01) for i in range(50)]
    copies = [case(i, "pass", p=0.9, question="One question?") for i in range(50, 60)]
    result = jk.cascade(cheap, strong, labels + copies, max_loss=0.1)
    assert (result.threshold, result.saving) == (0.9, pytest.approx(50 / 60))


def test_a_loss_that_the_labels_cannot_rule_out_is_in_the_headline(cheap, strong):
    result = jk.cascade(cheap, strong, cases(38, fooled=2), max_loss=0.2)
    headline = result.document().blocks[0]
    assert (result.threshold, result.delta_low < -0.2, headline.tone) == (0.97, True, "unsure")
    assert "cannot rule out a loss" in headline.text


def test_a_code_scorer_that_format_1_saved_is_recognised_and_another_is_not(cheap):
    def build(word):
        @scorer
        def tone(outputs):
            return word in outputs

        return tone

    jk.cascade(cheap, build("=pass"), cases(4), save="c.json")
    stored = json.loads(Path("c.json").read_text())
    assert stored["strong"]["digest"] != bytecode_digest(build("=pass"))
    stored["strong"]["digest"] = bytecode_digest(build("=pass"))
    Path("c.json").write_text(json.dumps(stored))
    assert say(jk.load_cascade("c.json", strong=build("=pass")), NEW[0]).value is True
    with pytest.raises(jk.InputError, match="differs"):
        jk.load_cascade("c.json", strong=build("=fail"))


def test_a_lambda_that_format_1_saved_loads_with_a_warning(cheap, caplog):
    bare = scorer(name="tone")(lambda outputs: True)
    jk.cascade(cheap, bare, cases(4), save="c.json")
    jk.load_cascade("c.json", strong=bare)
    assert "only its name" not in caplog.text
    path = Path("c.json")
    path.write_text(path.read_text().replace(identify(bare).digest, bytecode_digest(bare)))
    jk.load_cascade("c.json", strong=bare)
    assert "only its name" in caplog.text


def test_it_counts_the_cases_that_a_gate_counts_and_remembers_its_judges_lessons(
    cheap, strong, endpoint
):
    learned, new = cases(14, unsure=6), cases(14, unsure=6, start=100)
    slipped = [case(n, "fail", p=0.5, strong="pass") for n in range(50, 56)]
    guideline = "An even chance is a fail."
    endpoint.script = lambda c: "fail" if guideline in c.system and "p=0.5" in c.user else llm(c)
    aligned = jk.align(strong, learned + slipped, guidelines=[guideline]).candidate
    corrections = [dataclasses.replace(c, picked=CORRECTION) for c in cases(0, fooled=8, start=200)]
    labels = learned + new + corrections
    result, gate = (
        jk.cascade(cheap, aligned, labels, max_loss=0.1),
        jk.gate(aligned, labels, repeats=1),
    )
    assert (result.n, result.basis, result.left_out) == (gate.n, gate.basis, gate.left_out)
    assert (result.n, result.basis, result.saving) == (40, "pooled", 0.7)
    assert result.to_dict()["left_out"][0]["count"] == 8
    assert "corrections" in result.to_markdown()
    assert jk.evaluate(jk.load_cascade(result.run_id), slipped + NEW, repeats=1).seen == 6


@pytest.mark.parametrize(("slip", "threshold"), [(1, 0.5), (4, None)])
def test_on_a_scale_of_integers_it_goes_by_weighted_kappa(slip, threshold):
    """The cheap judge scores eight of the worst replies too high, by a little or by a lot."""
    scores = [1 + n % 5 for n in range(100)]
    labels = [Case(f"c{n}", f"q{n}", [n, s], labels=(Label(s),)) for n, s in enumerate(scores)]

    def rough(outputs):
        n, score = outputs
        return "unsure" if n >= 90 else score + slip * (score == 1 and n < 40)

    def with_odds(outputs):
        value = rough(outputs)
        odds = {str(value): 1 if outputs[0] < 80 else 0.5}
        return mlflow.entities.Feedback(
            value=value, metadata={"typesafe.probabilities": json.dumps(odds)}
        )

    exact = scorer(name="exact")(lambda outputs: outputs[1])
    result = jk.cascade(scorer(with_odds), exact, labels, max_loss=0.06)
    assert (result.measure, result.threshold) == ("kappa_weighted", threshold)
    assert result.kappa > 0.97
    assert "Weighted kappa" in str(result)
