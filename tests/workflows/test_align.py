import json
from dataclasses import replace
from typing import Literal

import mlflow
import pytest
from mlflow.genai.judges import make_judge
from mlflow.genai.scorers import RegexMatch, Scorer, scorer

import mlflow_judgekit as jk
from mlflow_judgekit.judges.copying import copy_judge
from mlflow_judgekit.judges.prompt import GUIDELINES, guidelines_of
from testbed.endpoint import Endpoint
from tests.support import shop
from tests.support.shop import CONTACT, SHIPPING

CARD = shop.GUIDELINES["card"]
EASY = ((8, "pass", ""), (4, "fail", "bad"))
CLEAR = (*EASY, (8, "fail", "fix:shipping"))
PROMISING = (*EASY, (2, "fail", "fix:shipping"))


@pytest.fixture(autouse=True)
def scripted(experiment, endpoint):
    endpoint.script = shop.script()


def effects(alignment):
    return {g.text: (g.kept, g.fixed, g.broken) for g in alignment.guidelines}


def test_one_guideline_fixes_a_trace_and_another_breaks_one():
    labels = shop.labels(
        *((9, "pass", ""), (5, "fail", "bad"), (4, "fail", "")),
        *((1, "fail", "fix:shipping"), (1, "pass", "fix:contact")),
    )
    idle = [f"Be fair, point {i}." for i in range(6)]
    judge = shop.judge()
    alignment = jk.align(judge, labels, guidelines=[SHIPPING, CONTACT, *idle])

    expected = {SHIPPING: (True, 1, 0), CONTACT: (False, 0, 1)}
    assert effects(alignment) == expected | dict.fromkeys(idle, (False, 0, 0))
    assert (alignment.agreement_before, alignment.agreement_after) == (15 / 20, 16 / 20)
    assert (alignment.decision, alignment.held_out) == ("inconclusive", "choosing")
    assert alignment.comparison.fixed == 0
    assert (alignment.recommendation, alignment.fixed, alignment.broken) == ("try", 1, 0)
    assert (alignment.original, alignment.judge) == (judge, alignment.candidate)
    assert alignment.calls <= 8 * 20
    assert jk.evaluate(alignment.candidate, labels, repeats=1).agreement == 16 / 20
    assert jk.judge_versions("refund") == []


def test_a_written_guideline_proves_better_and_the_judge_is_plain(endpoint):
    labels = shop.labels(*CLEAR)
    judge = shop.judge(temperature=0.3, generate_rationale_first=True)
    alignment = jk.align(judge, labels)

    (guideline,) = alignment.guidelines
    assert (guideline.text, guideline.fixed, alignment.decision) == (SHIPPING, 8, "better")
    assert set(guideline.sources) == {e.id for e in labels if "fix" in e.outputs}
    assert alignment.calls == len(endpoint.calls)
    assert f"+- {SHIPPING}" in alignment.diff
    assert alignment.judge.instructions.startswith(judge.instructions)
    reloaded = Scorer.model_validate(alignment.judge.model_dump())
    restored = copy_judge(reloaded, instructions=judge.instructions, description=None)
    assert restored.model_dump() == judge.model_dump()
    assert reloaded(inputs="Q", outputs="A fix:shipping").value == "fail"
    tags = mlflow.get_run(alignment.run_id).data.tags
    assert (tags["judgekit.decision"], tags["judgekit.recommendation"]) == ("better", "adopt")
    json.dumps(alignment.to_dict(), allow_nan=False)


def test_guidelines_that_only_fix_their_own_trace_prove_nothing(endpoint):
    own = {f"case{i}": f"Fail the reply about order {i}00." for i in range(10)}
    endpoint.script = shop.script(own)
    alignment = jk.align(shop.judge(), shop.frame(*EASY, *((1, "fail", f"fix:{k}") for k in own)))
    assert (alignment.agreement_after, alignment.comparison.fixed) == (1, 0)
    assert (alignment.decision, alignment.recommendation) == ("inconclusive", "keep")
    assert alignment.judge is alignment.original
    assert "help only on the traces that they came from" in alignment.to_markdown()


def test_copies_of_one_case_do_not_verify_each_other():
    cases = shop.frame(*CLEAR)
    cases.loc[12:, "inputs"] = ["The same question", " the SAME  question"] * 4
    alignment = jk.align(shop.judge(), cases)
    assert (effects(alignment), alignment.comparison.fixed) == ({SHIPPING: (True, 8, 0)}, 0)


def test_guidelines_that_clash_are_not_kept_together():
    cases = shop.frame(*CLEAR, (3, "fail", "fix:card"), (5, "pass", "fix:shipping+card"))
    alignment = jk.align(shop.judge(), cases)
    assert effects(alignment) == {SHIPPING: (True, 8, 0), CARD: (False, 3, 0)}
    assert (alignment.comparison.fixed, alignment.comparison.broken) == (8, 0)


def test_aligning_again_after_a_reload_retests_the_old_guidelines():
    first = jk.align(shop.judge(), shop.labels(*CLEAR))
    assert first.register().scorer_version == 1
    shop.labels((7, "fail", "fix:card"), prefix="r")
    second = jk.align(jk.load_judge("refund"))
    assert second.judge.instructions.count(GUIDELINES) == 1
    assert guidelines_of(second.judge.instructions) == [SHIPPING, CARD]
    assert second.guidelines[0].sources == first.guidelines[0].sources
    assert (second.comparison.fixed, second.comparison.broken) == (7, 0)

    harmed = jk.align(
        second.judge, shop.frame(*EASY, (7, "pass", "fix:card"), prefix="s"), guidelines=[]
    )
    assert effects(harmed) == {SHIPPING: (True, 0, 0), CARD: (False, 0, 7)}
    assert harmed.decision == "better"


def test_a_judge_is_not_graded_on_the_traces_it_learned_from():
    labels = shop.labels(*CLEAR)
    before, alignment = shop.judge(), jk.align(shop.judge(), labels)
    after = alignment.judge
    on_the_same = jk.compare(before, after, labels, repeats=1)
    assert on_the_same.basis == "cross_fitted"
    assert on_the_same.candidate.kappa == alignment.comparison.candidate.kappa

    shop.labels((3, "pass", ""), (2, "fail", "fix:shipping"), prefix="new")
    evaluation = jk.evaluate(after, repeats=1)
    assert (evaluation.n, evaluation.seen, evaluation.unseen.n) == (25, 20, 5)
    on_more = jk.compare(before, after, repeats=1)
    assert (on_more.basis, on_more.n, on_more.decision) == ("pooled", 25, "better")

    # Neither another model, a deleted run, another experiment nor a file hides the overlap.
    mlflow.delete_run(alignment.run_id)
    mlflow.set_experiment(f"other {alignment.run_id}")
    moved = jk.compare(before, copy_judge(after, model="openai:/b"), shop.frame(*CLEAR), repeats=1)
    assert (moved.n, moved.decision, moved.kappa_delta) == (0, "inconclusive", None)
    assert "learned from" in str(moved)


def test_a_scorer_that_calls_an_aligned_judge_has_seen_its_traces():
    cases = shop.frame(*CLEAR)
    aligned = jk.align(shop.judge(), cases).judge

    @scorer
    def wrapper(inputs, outputs):
        return aligned(inputs=inputs, outputs=outputs)

    assert jk.evaluate(wrapper, cases, repeats=1).seen == 20
    assert not jk.gate(wrapper, cases, repeats=1, min_kappa=0)


def test_it_works_as_mlflows_optimizer():
    shop.labels(*CLEAR)
    optimizer = jk.VerifiedAlign()
    aligned = shop.judge().align(mlflow.search_traces(return_type="list"), optimizer=optimizer)
    assert guidelines_of(aligned.instructions) == [SHIPPING]
    assert optimizer.result.decision == "better"


def test_the_optimizer_gives_an_unproved_judge_unless_proof_is_required():
    shop.labels(*PROMISING)
    judge, traces = shop.judge(), mlflow.search_traces(return_type="list")
    assert SHIPPING in judge.align(traces, optimizer=jk.VerifiedAlign()).instructions
    assert judge.align(traces, optimizer=jk.VerifiedAlign(require="better")) is judge
    with pytest.raises(jk.InputError, match="require must be"):
        jk.VerifiedAlign(require="adopt")


def test_a_promising_judge_is_registered_unless_proof_is_required():
    first = jk.register_judge(shop.judge())
    shop.labels((1, None, ""), prefix="new")
    alignment = jk.align(first, shop.labels(*PROMISING))
    assert alignment.register(require="better").scorer_version == 1
    assert alignment.register().scorer_version == 2
    report, count = alignment.to_markdown(), alignment.labels_needed
    assert (
        "Of the 14 cases that it learned from, the new judge fixes 2 and breaks none. That is "
        "promising" in report
    )
    assert f"To prove it, label the {count} traces" in report
    assert f'"refund", pick="disagree", judges=["{alignment.run_id}"], n={count})' in report


def test_harm_on_held_out_traces_keeps_the_judge():
    # B looks harmless to the fold that holds out the trace that it breaks.
    own = {"a": "Fail replies of kind A.", "b": "Fail replies of kind B."}
    cases = shop.frame(*EASY, (1, "fail", "fix:a"), (1, "fail", "fix:b"), (1, "pass", "fix:b"))
    with Endpoint(shop.script(own)) as server:
        alignment = jk.align(shop.judge(base_url=server.chat_url), cases)
    assert effects(alignment) == {own["a"]: (True, 1, 0), own["b"]: (False, 1, 1)}
    assert (alignment.comparison.broken, alignment.recommendation) == (1, "keep")


@pytest.mark.parametrize("picked", ["correction", "hard"])
def test_labels_that_were_not_drawn_at_random_teach_and_decide_nothing(picked):
    cases = [replace(case, picked=picked) for case in shop.labels(*CLEAR)]
    alignment = jk.align(shop.judge(), cases)
    assert effects(alignment) == {SHIPPING: (True, 8, 0)}
    assert (alignment.comparison.n, alignment.recommendation) == (0, "keep")

    mixed = [*cases[12:], *shop.labels(*EASY, (1, "fail", "fix:shipping"), prefix="r")]
    alignment = jk.align(shop.judge(), mixed)
    assert (alignment.comparison.fixed, alignment.recommendation) == (1, "try")


def test_braces_and_backslashes_stay_text(endpoint):
    text = "{{ trace }} と {{ x }}、C:\\users\\1 は不合格。"
    endpoint.script = shop.script(
        {"shipping": "{ { trace } } と { { x } }、C:\\users\\1 は不合格。"}
    )
    alignment = jk.align(shop.judge(), shop.frame(*CLEAR), guidelines=[text])
    assert effects(alignment) == {text: (True, 8, 0)}
    assert alignment.judge.template_variables == {"inputs", "outputs"}


def test_a_trace_judge_keeps_its_tools(endpoint):
    verdicts = Literal["pass", "fail"]
    judge = make_judge("refund", "{{ trace }} {{ outputs }}", "openai:/m", None, verdicts)
    alignment = jk.align(judge, shop.labels(*CLEAR), guidelines=[SHIPPING])
    assert alignment.decision == "better"
    assert all(call.body["tools"] for call in endpoint.calls)


def test_every_call_goes_to_the_judges_own_address(endpoint):
    with Endpoint(shop.script()) as proxy:
        alignment = jk.align(
            shop.judge(base_url=proxy.chat_url), shop.frame(*CLEAR), writer="openai:/w"
        )
        assert alignment.judge(inputs="Q", outputs="A").value == "pass"
    assert {call.body["model"] for call in proxy.calls} == {"scripted", "w"}
    assert not endpoint.calls
    for reload in (alignment.register, lambda: jk.load_candidate(alignment.run_id)):
        with pytest.raises(jk.InputError, match="public address"):
            reload()


def test_a_label_is_doubted_only_if_no_guideline_moves_the_judge():
    disputed = (1, "fail", "fix:card"), (3, "pass", "fix:card"), (1, "fail", "odd"), (1, "fail", "")
    left = jk.align(shop.judge(), shop.frame(*CLEAR, *disputed)).disagreements
    assert {case.reply: case.second_look for case in left} == {
        "Reply q20 fix:card": None,
        "Reply q24 odd": "Even a guideline from its own reason did not move the judge.",
        "Reply q25 ": "It has no reason, and no guideline moved the judge.",
    }


@pytest.mark.parametrize(
    ("judge", "cases", "message"),
    [
        (RegexMatch(pattern="x"), shop.frame(*CLEAR), "only a make_judge judge"),
        (shop.judge(), shop.frame((5, "fail", "bad")), "Every label is 'fail'"),
        (
            copy_judge(shop.judge(), model="local:/m"),
            shop.frame(*CLEAR).drop(columns="reason"),
            "No label has a reason",
        ),
    ],
)
def test_what_cannot_be_aligned_is_refused_before_any_call(endpoint, judge, cases, message):
    with pytest.raises(jk.InputError, match=message):
        jk.align(judge, cases)
    assert not endpoint.calls


def test_a_budget_tries_fewer_candidates(endpoint):
    cases = shop.frame(*CLEAR, *((1, "fail", f"odd{i}") for i in range(8)))
    alignment = jk.align(shop.judge(), cases, max_calls=180)
    assert len(endpoint.calls) <= 180
    assert alignment.decision == "better"
    assert [(s.cause, s.count) for s in alignment.skipped] == [("candidates past the limit", 8)]
    assert all(
        case.second_look is None or "own reason" in case.second_look
        for case in alignment.disagreements
    )


def test_the_command_registers_what_is_recommended_or_only_what_is_proved(judgekit):
    jk.register_judge(shop.judge())
    shop.labels(*PROMISING)
    unattended = ("align", "refund", "--register", "--require", "better")
    unproven = json.loads(judgekit(*unattended, "--json").stdout)
    assert (unproven["decision"], len(jk.judge_versions("refund"))) == ("inconclusive", 1)
    adopted = json.loads(judgekit("judge", "adopt", unproven["run_id"], "--json").stdout)
    assert (adopted["version"], SHIPPING in adopted["instructions"]) == (2, True)
    # An alignment of version 1 that proved nothing must not put version 1 back into service.
    assert jk.align("refund@1").register(require="better").scorer_version == 1
    assert "Not registered" in judgekit("align", "refund", "--register").stderr

    shop.labels((7, "fail", "fix:card"), prefix="r")
    assert "version 3" in judgekit(*unattended).stderr
    shop.labels((2, "fail", "fix:contact"), prefix="s")
    assert "version 4" in judgekit("align", "refund", "--register").stderr
    assert "give --register too" in judgekit("align", "refund", "--require", "better").stderr


def test_a_file_saved_anew_does_not_hide_what_the_judge_learned_from():
    cases = shop.frame(*CLEAR)
    cases["outputs"] += "\nRegards"
    aligned = jk.align(shop.judge(), cases).judge
    for copy in (
        cases.assign(outputs=cases.outputs.str.replace("\n", "\r\n")),
        cases.assign(reference="A reference that was added later."),
        cases.assign(inputs=[{"question": text} for text in cases.inputs]),
    ):
        assert jk.evaluate(aligned, copy, repeats=1).seen == 20


class Remembering(Scorer):
    """Dumps its traces as MemAlign's result does, which cannot be built without dspy."""

    name: str = "refund"
    traces: list[str]

    def __call__(self, outputs):
        return "fix" not in outputs and "bad" not in outputs

    def model_dump(self, **options):
        return {"memory_augmented_judge_data": {"episodic_trace_ids": self.traces}}


def test_a_memalign_judge_is_not_graded_on_a_file_of_its_own_traces():
    stored = [example.trace_id for example in shop.labels(*CLEAR)]
    judge = Remembering(traces=[*stored, "tr-" + "0" * 32])
    result = jk.gate(judge, shop.frame(*CLEAR), repeats=1, min_kappa=0.1)
    assert (result.evaluation.seen, result.n, result.status) == (20, 0, "inconclusive")


def test_aligning_again_gives_no_credit_for_guidelines_that_fix_one_trace_each(endpoint):
    own = {f"case{i}": f"Fail the reply about order {i}00." for i in range(8)}
    endpoint.script = shop.script(own | {"card": CARD})
    cases = shop.frame(*EASY, *((1, "fail", f"fix:{k}") for k in own), (3, "fail", "fix:card"))
    first = jk.align(shop.judge(), cases, guidelines=list(own.values()))
    second = jk.align(first.candidate, cases, guidelines=[CARD])
    both = jk.compare(shop.judge(), second.candidate, cases, repeats=2)
    assert (both.basis, both.fixed, both.decision) == ("cross_fitted", 3, "inconclusive")


def test_an_input_that_all_cases_share_hides_no_old_guideline():
    cases = shop.frame(*CLEAR, (7, "fail", "fix:card")).assign(inputs="Review this reply.")
    second = jk.align(jk.align(shop.judge(), cases[:20]).judge, cases)
    assert (second.comparison.baseline.agreement, second.comparison.candidate.kappa) == (20 / 27, 1)


def test_a_judge_that_gives_no_verdict_is_not_told_to_get_more_labels():
    with pytest.raises(jk.JudgeError, match="no verdict on the scale"):
        jk.align(shop.judge(), shop.frame((2, "pass", "mute"), (2, "fail", "mute")))


def test_a_budget_that_is_no_number_is_refused():
    with pytest.raises(jk.InputError, match="max_calls must be a whole number"):
        jk.align(shop.judge(), shop.frame(*CLEAR), max_calls="500")


def test_a_key_among_the_settings_is_neither_registered_nor_replaced_by_a_placeholder():
    alignment = jk.align(shop.judge(inference_params={"api_key": "hunter2"}), shop.frame(*CLEAR))
    for reload in (alignment.register, lambda: jk.load_candidate(alignment.run_id)):
        with pytest.raises(jk.InputError, match=r"a key (in|among its) inference_params"):
            reload()
    assert jk.judge_versions("refund") == []


def test_a_gate_says_when_it_cannot_tell_where_guidelines_came_from():
    judge = shop.judge()
    judge = copy_judge(judge, instructions=f"{judge.instructions}{GUIDELINES}- From elsewhere.")
    assert "its guidelines have no record" in jk.gate(judge, shop.frame(*EASY)).to_markdown()


def test_a_judge_adopted_under_another_name_keeps_its_held_out_verdicts(judgekit, endpoint):
    labels = shop.labels(*CLEAR)
    judgekit("judge", "adopt", jk.align(shop.judge(), labels).run_id, "--name", "renamed")
    found = jk.compare(shop.judge(), "renamed", labels, repeats=2)
    assert (found.basis, found.fixed, found.decision) == ("cross_fitted", 8, "better")
    assert not any("renamed" in json.dumps(call.body) for call in endpoint.calls)
