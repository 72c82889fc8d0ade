"""The one rule of evidence, and that every verb goes by it."""

import json
import random
from dataclasses import replace
from typing import Literal

import mlflow
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.entities import AssessmentSource
from mlflow.genai import make_judge

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import CORRECTION, RANDOM, Case, Label
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.study.evidence import evidence_in
from testbed.endpoint import refusal
from tests.support import graded
from tests.support.graded import aligned, examples, judge
from tests.support.labelling import app_trace


@pytest.fixture
def scripted(experiment, endpoint):
    endpoint.script = graded.script
    return endpoint


def copies(cases, times):
    return [replace(case, id=f"{case.id}-{copy}") for case in cases for copy in range(times)]


def tied(count, start=500):
    votes = (Label("pass", reviewer="a"), Label("fail", reviewer="b"))
    return [replace(case, labels=votes) for case in examples(count, start=start)]


@given(st.lists(st.tuples(st.sampled_from([RANDOM, "flips", CORRECTION]), st.booleans())))
def test_every_case_either_counts_or_is_left_out_with_a_cause(kinds):
    cases = [Case(str(i), outputs=i, picked=picked) for i, (picked, _) in enumerate(kinds)]
    seen = frozenset(case.id for case, (_, learned) in zip(cases, kinds, strict=True) if learned)
    table = VerdictTable(cases, [Column(JudgeInfo("j", None, "d", None), {}, seen=seen)])
    evidence = evidence_in(table, use_held_out=False)
    assert evidence.table.cases == [c for c in cases if c.picked == RANDOM and c.id not in seen]
    assert len(evidence.table.cases) + sum(s.count for s in evidence.left_out) == len(cases)


def test_two_cases_copied_twelve_times_are_two_cases(scripted):
    two = jk.gate(judge(), examples(2), repeats=1)
    copied = jk.gate(judge(), copies(examples(2), 12), repeats=1)
    assert (copied.status, copied.n, copied.figures.groups) == ("inconclusive", 24, 2)
    assert copied.kappa_low == pytest.approx(two.kappa_low)
    assert "only as much evidence as 2" in copied.evaluation.to_markdown()


def test_copies_count_once_even_if_each_has_a_session_of_its_own(scripted):
    cases = [replace(case, session=case.id) for case in copies(examples(2), 12)]
    assert jk.gate(judge(), cases, repeats=1).figures.groups == 2


def test_the_turns_of_two_sessions_are_two_units(scripted):
    turns = [replace(case, session=f"s{row // 12}") for row, case in enumerate(examples(24))]
    assert jk.gate(judge(), examples(24), repeats=1).status == "trusted"
    result = jk.gate(judge(), turns, repeats=1)
    assert (result.status, result.figures.groups) == ("inconclusive", 2)


def rows_of(cases):
    rows = [{"id": c.id, "inputs": c.inputs, "outputs": c.outputs} for c in cases]
    return pd.DataFrame(rows).assign(label=[case.labels[0].value for case in cases])


@pytest.mark.parametrize("column", ["session", "Session_ID", "セッション"])
def test_the_turns_of_two_sessions_in_a_file_are_two_units(scripted, column):
    rows = rows_of(examples(24)).assign(**{column: ["a"] * 12 + ["b"] * 12})
    jk.import_labels(rows, "tone")
    for labels in (rows, "tone"):
        result = jk.gate(judge(), labels, repeats=1)
        assert (result.status, result.n, result.figures.groups) == ("inconclusive", 24, 2)
    assert "only as much evidence as 2" in result.to_markdown()
    recorded = jk.agreement(rows.assign(said=rows.label), human="label", judge="said")
    assert recorded.judges[0].groups == 2


def test_ten_rows_that_were_edited_and_imported_again_are_ten_units(scripted):
    rows = rows_of(examples(10))
    jk.import_labels(rows, "tone")
    jk.import_labels(rows.assign(outputs=rows.outputs + " Thanks."), "tone")
    result = jk.gate(judge(), repeats=1)
    assert (result.status, result.n, result.figures.groups) == ("inconclusive", 20, 10)
    jk.import_labels(rows.assign(inputs="Another file's question?"), "tone")
    assert jk.gate(judge(), repeats=1).figures.groups == 20


def test_copies_of_one_fixed_case_prove_no_gain(scripted):
    cases = examples(20) + copies(examples(0, hard=1, start=50), 12)
    result = jk.compare(judge("Slip."), judge(), cases, repeats=1)
    assert (result.fixed, result.decision) == (12, "inconclusive")


def test_one_new_label_is_pooled_with_eighty_held_out_verdicts(scripted):
    learned = examples(60, wrong=20)
    candidate = aligned(learned)
    alone = jk.gate(candidate, learned, repeats=3)
    pooled = jk.gate(candidate, learned + examples(1, start=100), repeats=3)
    assert (alone.status, alone.n, alone.basis) == ("trusted", 80, "cross_fitted")
    assert (pooled.status, pooled.n, pooled.basis) == ("trusted", 81, "pooled")
    assert pooled.evaluation.held_out.kappa_low == pooled.kappa_low
    assert jk.history("tone").evaluations[-1].evidence.low == pooled.kappa_low


def test_held_out_verdicts_do_not_speak_for_a_model_that_has_changed_since(scripted):
    learned, new = examples(60, wrong=20), examples(10, start=100)
    candidate = aligned(learned)
    scripted.script = lambda call: "pass"
    gate = jk.gate(candidate, learned, repeats=1)
    assert (gate.status, gate.n, gate.evaluation.kappa) == ("inconclusive", 0, 0)
    assert "may have changed" in gate.to_markdown()
    assert jk.history("tone").evaluations[-1].evidence is None
    assert not jk.gate(candidate, learned, baseline=judge(), repeats=1)
    assert jk.compare(judge(), candidate, learned, repeats=1).decision == "inconclusive"
    with_new = jk.gate(candidate, learned + new, repeats=1)
    assert (with_new.n, with_new.kappa, with_new.basis) == (10, 0, "unseen")
    with pytest.raises(jk.InputError, match="may have changed"):
        jk.estimate(candidate, examples(40, start=200), labels=learned)
    with pytest.raises(jk.InputError, match="may have changed"):
        jk.cascade(judge("Be brief."), candidate, learned, max_loss=0.1)
    assert "now does clearly worse" in gate.evaluation.document().blocks[0].text


def test_a_gate_must_hold_on_the_present_verdicts_too(scripted):
    learned = examples(14, wrong=10)
    candidate = aligned(learned)
    assert jk.gate(candidate, learned, repeats=1)
    slips = [case.outputs for case in learned[:4]]

    def script(call):
        said = graded.script(call)
        return graded.OTHER[said] if any(text in call.user for text in slips) else said

    scripted.script = script
    gate = jk.gate(candidate, learned, repeats=1, fresh=True)
    assert (gate.status, gate.basis) == ("inconclusive", "cross_fitted")
    assert "its present verdicts do not" in gate.summary


def test_new_labels_that_contradict_the_held_out_gain_count_against_it(scripted):
    learned = examples(20, wrong=6)
    candidate = aligned(learned)
    assert jk.compare(judge(), candidate, learned, repeats=1).decision == "better"
    # The guideline reverses these too, and here people side with the old judge.
    against = [
        replace(case, labels=(Label(graded.OTHER[case.labels[0].value]),))
        for case in examples(0, wrong=6, start=100)
    ]
    result = jk.compare(judge(), candidate, learned + against, repeats=1)
    assert (result.basis, result.fixed, result.broken) == ("pooled", 6, 6)
    assert result.decision == "inconclusive"


def test_corrections_teach_an_alignment_and_decide_nothing(scripted):
    labels = examples(60) + examples(0, wrong=24, start=100, picked=CORRECTION)
    gate = jk.gate(judge(), labels, repeats=1)
    assert (gate.status, gate.kappa, gate.n, gate.evaluation.corrections) == ("trusted", 1, 60, 24)
    alignment = jk.align(judge(), labels, guidelines=[graded.GUIDELINE])
    assert (alignment.guidelines[0].kept, alignment.guidelines[0].fixed) == (True, 24)
    assert (alignment.decision, alignment.comparison.n) == ("inconclusive", 60)


def test_a_scored_files_rows_count_as_one_pool(scripted):
    rows = rows_of(examples(19, wrong=1))
    scores = jk.score(judge(), rows.drop(columns="label"))
    passed = [answer.status == "pass" for answer in scores.answers]
    jk.import_labels(rows[passed], "tone")
    assert jk.gate(judge(), repeats=1).n == 0
    for answer in scores.answers:
        if answer.queued:
            person = AssessmentSource("HUMAN", "abe")
            mlflow.log_feedback(trace_id=answer.trace_id, name="tone", value="fail", source=person)
    gate = jk.gate(judge(), repeats=1)
    assert (gate.n, gate.kappa) == (20, pytest.approx(0.9))
    # The whole file is a fair sample by itself, so the queue's copies are not added to it.
    jk.import_labels(rows, "tone")
    assert jk.gate(judge(), repeats=1).n == 20


def test_a_gate_does_not_pass_when_reviewers_tie_on_most_traces(scripted, judgekit):
    result = jk.gate(judge(), examples(30) + tied(70), repeats=1)
    assert (result.kappa, result.status) == (1, "inconclusive")
    assert "whose label is not settled (70)" in result.summary
    assert "traces on which reviewers tie | 70" in result.to_markdown()
    assert result.evaluation.document().blocks[0].tone == "unsure"
    stored = json.loads(judgekit("gate", result.run_id, "--json").stdout)
    assert (stored["status"], [s["count"] for s in stored["left_out"]]) == ("inconclusive", [70])


def test_the_next_command_names_the_judge_and_the_labels_that_were_measured(scripted, judgekit):
    rows = rows_of(examples(30))
    assert "`jk.gate(judge, labels=labels)`" in next_step(jk.evaluate(judge(), rows))
    jk.register_judge(judge())
    jk.import_labels(rows, "by us")
    command = next_step(jk.evaluate("tone", "by us", repeats=1)).split("`")[1]
    assert command == 'jk.gate("tone", labels="by us")'
    few = jk.load_labels("by us")[:8]
    app_trace()
    assert '`jk.review("by us")`' in next_step(jk.evaluate("tone", few, repeats=1))
    assert "held" not in jk.history("tone").document().blocks[0].text


def next_step(result):
    return result.document().blocks[0].next_step


def test_a_few_ties_that_could_overturn_nothing_do_not_stop_a_gate(scripted):
    assert jk.gate(judge(), examples(98) + tied(2), repeats=1)


def test_ties_can_overturn_a_gate_against_a_baseline_too(scripted):
    old = jk.evaluate(judge(), examples(80) + tied(20), repeats=1)
    assert jk.gate(judge("Be brief."), examples(80), baseline=old, repeats=1)
    result = jk.gate(judge("Be brief."), baseline=old, repeats=1)
    assert [check.status for check in result.checks] == ["trusted", "trusted", "inconclusive"]
    assert [skip.count for skip in jk.compare(old, old).left_out] == [20]


def test_a_filter_that_refuses_half_the_bad_replies_fails_the_gate(scripted):
    def case(number, label, words):
        return Case(f"c{number}", "Hello?", f"<{label}> {words} {number}", labels=(Label(label),))

    kinds = [("pass", "")] * 180 + [("fail", "")] * 10 + [("fail", "<filtered>")] * 10
    scripted.script = lambda call: (
        refusal(400, "Filtered.") if "<filtered>" in call.user else graded.script(call)
    )
    result = jk.gate(judge(), [case(i, *kind) for i, kind in enumerate(kinds)], repeats=1)
    assert (result.kappa, result.error_rate, result.status) == (1, 0.05, "inconclusive")
    assert "missing verdicts count as wrong" in result.summary
    assert result.evaluation.document().blocks[0].tone == "unsure"


def scored(labels, verdicts):
    pairs = enumerate(zip(labels, verdicts, strict=True))
    return [Case(str(i), "Q", f"{i} says={said}", labels=(Label(x),)) for i, (x, said) in pairs]


def echo(endpoint, kind=int):
    endpoint.script = lambda call: kind(call.user.split("says=")[1].strip('"'))


def test_evaluate_and_gate_go_by_the_same_kappa_on_a_scale_of_scores(scripted):
    echo(scripted)
    dice = random.Random(0)
    labels = [dice.randint(1, 5) for _ in range(100)]
    near = [min(5, max(1, label + dice.choice([-1, 0, 1]))) for label in labels]
    stars = make_judge(
        "s", "{{ outputs }}", "openai:/m", feedback_value_type=Literal[1, 2, 3, 4, 5]
    )
    gate = jk.gate(stars, scored(labels, near), repeats=1)
    evaluation = gate.evaluation
    assert evaluation.kappa_high < 0.6 < evaluation.kappa_weighted_low
    assert (gate.status, evaluation.document().blocks[0].tone) == ("trusted", "good")
    assert (gate.measure, gate.kappa) == ("kappa_weighted", evaluation.kappa_weighted)
    assert "Weighted kappa" in gate.summary
    assert jk.history("s").evaluations[0].evidence.kappa == gate.kappa


@pytest.mark.parametrize("lowest", [0, 1])
def test_scores_against_a_pass_fail_judge_are_refused_before_any_call(scripted, lowest):
    labels = [lowest + number % (6 - lowest) for number in range(200)]
    for verb in (jk.evaluate, jk.gate, jk.align):
        with pytest.raises(jk.InputError, match="do not match the judge's scale"):
            verb(judge(), scored(labels, labels))
    assert not scripted.calls


def test_an_answer_that_no_person_used_is_a_disagreement(scripted):
    echo(scripted, str)
    labels, said = ["good", "poor"] * 5, ["good", "poor"] * 4 + ["fair"] * 2
    topic = make_judge("topic", "{{ outputs }}", "openai:/m", feedback_value_type=str)
    result = jk.evaluate(topic, scored(labels, said), repeats=1)
    assert (result.error_rate, result.agreement) == (0, 0.8)
    assert jk.load_evaluation(result.run_id).agreement == 0.8
    scripted.script = lambda call: "good"
    always = jk.evaluate(topic, scored(labels, said), repeats=1)
    assert jk.compare(always, result).candidate.error_rate == 0


def test_when_one_judge_fails_the_others_runs_stay_finished(scripted):
    scripted.script = lambda call: (
        refusal(401, "Bad key") if "Slip." in call.system else graded.script(call)
    )
    with pytest.raises(jk.JudgeError):
        jk.compare(judge(), judge("Slip."), examples(6), repeats=1)
    runs = mlflow.search_runs(order_by=["start_time"], output_format="list")
    assert [run.info.status for run in runs] == ["FINISHED", "FAILED"]
    assert jk.load_evaluation(runs[0].info.run_id).kappa == 1
