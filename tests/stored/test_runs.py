"""The runs and judges of every stored format open whole, and are still recognised."""

import pytest

import mlflow_judgekit as jk
from tests.stored.record import CARD, CHAT_GUIDELINE, GUIDELINE, KIND, RUDE, rows

EVALUATIONS = (
    "evaluation_v1",
    "evaluation_v2",
    "tone_evaluation",
    "chat_evaluation",
    "code_evaluation",
)
ANSWER = [{"inputs": "Is it ready?", "outputs": KIND[0]}]


def renders(result):
    return all([result.to_dict(), result.to_html(), result.to_markdown(), len(result.to_frame())])


@pytest.mark.parametrize("name", EVALUATIONS)
def test_an_evaluation_opens_with_the_figures_that_it_logged(stored, name):
    run, loaded = stored.run(name), jk.load_evaluation(stored.id(name))
    for figure in ("n", "agreement", "kappa", "fails_caught", "passes_kept", "error_rate"):
        assert loaded[figure] == pytest.approx(run["metrics"][figure])
    assert loaded.judge.digest == run["tags"]["judgekit.digest"]
    assert loaded.labels_digest == run["tags"]["judgekit.labels_digest"]
    assert loaded.seen == int(run["tags"]["judgekit.seen"])
    assert loaded.usage.verdicts == run["metrics"]["usage/verdicts"] == len(loaded.to_frame())
    assert renders(loaded)


def test_an_evaluation_keeps_its_unseen_and_picked_parts_and_its_reasons(stored):
    assert jk.load_evaluation(stored.id("evaluation_v2")).unseen.n == 10
    assert jk.load_evaluation(stored.id("tone_evaluation")).picked.n == 1
    missed = jk.load_evaluation(stored.id("evaluation_v1")).disagreements
    assert [row.human_reason for row in missed] == [CARD[2]] * 10


def test_history_lists_finished_evaluations_only(stored):
    history = jk.history("refund")
    assert [(row.run_id, row.version, row.seen) for row in history.evaluations] == [
        (stored.id("evaluation_v1"), 1, 0),
        (stored.id("evaluation_v2"), 2, 12),
    ]
    assert history.evaluations[1].unseen_kappa == 1
    assert renders(history)
    assert [row.n for row in jk.history("polite").evaluations] == [10]


@pytest.mark.parametrize("name", ["tone", "chat"])
def test_the_same_judge_on_the_same_labels_is_known_as_the_same(stored, name):
    jk.evaluate(f"{name}@1", repeats=1)
    then, now = jk.history(name).evaluations
    assert (now.digest, now.n, now.labels_changed) == (then.digest, then.n, False)


def test_stored_evaluations_compare_as_they_did_with_no_call(stored, endpoint):
    logged = stored.run("comparison")["metrics"]
    before, after = (jk.load_evaluation(stored.id(f"evaluation_v{n}")) for n in (1, 2))
    # Format 1 decided on the unseen traces alone, where held-out verdicts are now pooled with them.
    unseen = [case for case in after.labels() if case.id not in after.table.columns[0].seen]
    comparison = jk.compare(before, after, unseen if stored.version == 1 else None)
    for figure in ("n", "kappa_delta", "fixed", "broken"):
        assert comparison[figure] == pytest.approx(logged[figure])
    pooled = jk.compare(before.run_id, after.run_id)
    assert (pooled.basis, pooled.n, endpoint.calls) == ("pooled", 22, [])
    assert renders(pooled)


def test_a_code_scorers_evaluation_of_a_file_pairs_with_one_of_traces(stored):
    comparison = jk.compare(stored.id("code_evaluation"), stored.id("evaluation_v2"))
    assert (comparison.n, comparison.fixed, comparison.broken) == (10, 3, 0)


def test_a_stored_evaluation_pairs_with_a_new_one(stored):
    comparison = jk.compare(stored.id("evaluation_v1"), jk.evaluate("refund@2", repeats=1))
    assert (comparison.basis, comparison.n, comparison.broken) == ("pooled", 22, 0)


def test_a_stored_evaluation_is_gated_on_held_out_verdicts_and_unseen_traces(stored, endpoint):
    gate = jk.gate(stored.id("evaluation_v2"), min_kappa=0.1)
    assert (gate.status, gate.basis, gate.n, gate.kappa) == ("trusted", "pooled", 22, 1)
    assert endpoint.calls == []


def test_a_stored_evaluation_corrects_an_estimate_as_it_did(stored):
    answers = stored.files / "answers.csv"
    estimate = jk.estimate("refund@2", answers, evaluation=stored.id("evaluation_v2"))
    for figure in ("n", "judged_rate", "fails_caught", "passes_kept"):
        assert estimate[figure] == pytest.approx(stored.run("estimate")["metrics"][figure])


@pytest.mark.parametrize(
    ("judge", "run", "basis", "n"),
    [
        # As in a gate, 10 new labels are pooled with 12 held-out verdicts.
        ("refund@2", "evaluation_v2", "pooled", 22),
        ("chat@1", "chat_evaluation", "all", 8),
        ("chat@2", "chat_alignment", "cross_fitted", 8),
    ],
)
def test_score_finds_the_run_that_measured_its_judge(stored, judge, run, basis, n):
    (trust,) = jk.score(judge, ANSWER, queue=False).to_dict()["judges"].values()
    assert (trust["run_id"], trust["basis"], trust["n"]) == (stored.id(run), basis, n)


@pytest.mark.parametrize(
    ("run", "name", "guideline"),
    [("alignment", "refund", GUIDELINE), ("chat_alignment", "chat", CHAT_GUIDELINE)],
)
def test_a_candidate_is_the_judge_that_was_registered(stored, run, name, guideline):
    candidate = jk.load_candidate(stored.id(run))
    assert candidate.instructions == jk.load_judge(f"{name}@2").instructions
    assert f"- {guideline}" in candidate.instructions


def test_aligning_again_replaces_the_guideline_section(stored):
    candidate = jk.align("refund@2", guidelines=[]).candidate
    assert candidate.instructions.count(GUIDELINE) == 1


def test_a_cascade_opens_from_its_run_and_knows_what_it_was_fitted_on(stored):
    cascade = jk.load_cascade(stored.id("cascade"))
    assert cascade.threshold == stored.run("cascade")["metrics"]["threshold"]
    feedback = cascade(inputs="Is it ready?", outputs=RUDE[0])
    assert (feedback.value, feedback.metadata["judgekit.answered_by"]) == ("fail", "cheap")
    assert jk.evaluate(cascade, stored.files / "cascade.csv", repeats=1).seen == 12
    assert jk.evaluate(cascade, rows("new", [KIND, RUDE]), repeats=1).seen == 0


def test_a_registered_rubric_opens(stored, endpoint):
    endpoint.script = lambda call: 5
    answers = [{**ANSWER[0], "reference": KIND[0]}]
    scores = jk.score(jk.load_rubric("faq"), answers, queue=False)
    assert scores.means == {"accuracy": 5, "clarity": 5}


@pytest.mark.parametrize("name", ["comparison", "score", "regression", "estimate", "probe"])
def test_another_kind_of_run_is_named_when_it_is_taken_for_an_evaluation(stored, name):
    with pytest.raises(jk.InputError, match=name):
        jk.load_evaluation(stored.id(name))


def test_an_alignment_is_compared_from_its_run_with_calls_for_new_labels_and_a_recheck(
    stored, endpoint
):
    result = jk.compare(stored.id("alignment"), repeats=1)
    assert (result.decision, result.basis) == ("better", "pooled")
    assert (result.baseline_judge.version, result.candidate_judge.version) == (1, 2)
    # The decision rests on the 12 held-out verdicts too, so each judge is rechecked on them once.
    assert len(endpoint.calls) == 2 * (result.n - 12) + 2 * 12


@pytest.mark.parametrize("judge", ["refund@1", "refund@2", "chat@1", "tone@1"])
def test_a_stored_evaluation_is_a_reference_for_watch(stored, judge):
    result = jk.watch(judge)
    assert (result.judge_check.status, result.drifted) == ("unchanged", False)
    assert not result.model_changed
