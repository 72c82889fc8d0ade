"""`estimate`, `score` and `review` on the verdicts that are on the traces already."""

import pytest
from mlflow.entities import AssessmentError

import mlflow_judgekit as jk
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.labels.traces import TraceStore
from tests.support.labelling import app_trace, feedback
from tests.support.monitoring import label, left_out, opposite, record, tone_judge, traces, truth

pytestmark = pytest.mark.usefixtures("experiment")
UNSCORED = "traces with no recorded verdict of 'tone'"


def register_two():
    for judge in (tone_judge(), tone_judge("Is {{ outputs }} kind?")):
        jk.register_judge(judge)


def test_estimate_corrects_each_version_with_its_own_errors():
    register_two()
    # People pass 3 in 4 of the traffic. Version 1 fails every third pass, and version 2 is right.
    known, traffic = traces(24), traces(48, "b")
    for n, key in enumerate(known):
        record(key, "fail" if n % 6 == 0 else truth(n), version=1)
        record(key, truth(n), version=2)
    label(known)
    for n, key in enumerate(traffic):
        record(key, "pass" if n % 4 > 1 else "fail", version=1)
        record(key, "pass" if n % 4 else "fail", version=2)
    label(traces(5, "c")[:2])

    old, new = (jk.estimate(name, recorded=True) for name in ("tone@1", "tone"))
    assert (old.judged_rate, old.passes_kept) == (0.5, pytest.approx(2 / 3))
    assert (new.judged_rate, new.passes_kept) == (0.75, 1)
    assert old.rate == pytest.approx(48 / 72) == new.rate
    assert (new.n, new.missing, new.unrecorded, left_out(new)[UNSCORED]) == (48, 0, 5, 5)
    assert len(new.skipped) == 1
    assert "5 traces have no recorded verdict" in new.to_markdown()
    evaluation = jk.evaluate("tone@1", recorded=True)
    assert jk.estimate("tone@1", recorded=True, evaluation=evaluation).rate == old.rate
    with pytest.raises(InputError, match="whose errors are not those of tone v2"):
        jk.estimate("tone", recorded=True, evaluation=evaluation)


def test_traces_that_were_scored_for_having_a_label_do_not_outweigh_the_sample():
    known, traffic = traces(20), traces(100, "b")
    label(known)
    for n, key in enumerate(known):
        record(key, truth(n))
    with pytest.raises(InputError, match="Only labelled traces have a recorded verdict"):
        jk.estimate("tone", recorded=True)
    for key in traffic[:20]:
        record(key, "pass")
    # Of all 120 traces 92% pass, but of the 40 with a verdict only 75% do.
    assert jk.estimate("tone", recorded=True).rate == pytest.approx(110 / 120, abs=0.05)


def test_review_draws_the_random_sample_that_estimate_recognises(judgekit):
    ids = traces(60)
    for n, key in enumerate(ids[:40]):
        record(key, truth(n))
    review = jk.review("tone", recorded=True, n=16)
    drawn = [item.trace_id for item in review.items]
    assert (review.considered, left_out(review)) == (40, {UNSCORED: 20})
    assert 'jk.evaluate("tone", recorded=True)' in review.to_markdown()
    for key in drawn:
        feedback(key, truth(ids.index(key)))
    result = jk.estimate("tone", recorded=True)
    assert (result.method, result.labelled, result.rate) == ("stratified", 16, 0.5)
    for verb in ("estimate", "score", "review"):
        assert "0 calls" in judgekit(verb, "tone", "--recorded", "--dry-run").output


def test_review_finds_flips_and_disagreements_without_a_call():
    register_two()
    ids = traces(8)
    for n, key in enumerate(ids[:6]):
        record(key, opposite(n) if n < 2 else truth(n), version=1)
        record(key, truth(n), version=2)
    with pytest.raises(InputError, match="only one recorded verdict"):
        jk.review("tone", pick="flips", recorded=True)
    record(ids[4], "fail", version=2)
    record(ids[5], "fail", version=2)
    flips = jk.review("tone", pick="flips", recorded=True)
    assert ([item.trace_id for item in flips.items], flips.considered) == ([ids[4]], 2)
    assert jk.review("tone", pick="disagree", recorded=True, dry_run=True).calls_high == 0
    differ = jk.review("tone", pick="disagree", recorded=True)
    assert {item.trace_id for item in differ.items} == {*ids[:2], ids[4]}
    assert flips.calls == differ.calls == 0
    with pytest.raises(InputError, match="Drop `recorded=True`"):
        jk.review("tone", pick="conflicts", recorded=True)


def test_score_routes_by_each_traces_own_verdict_and_reads_no_other_spans(monkeypatch):
    copies, failed, unscored = [app_trace(), app_trace()], app_trace("x"), traces(4)
    record(copies[0], "pass")
    record(copies[1], "fail", rationale="Curt.")
    record(failed, None, error=AssessmentError("SCORER_ERROR", "Timed out."))
    read, with_spans = [], TraceStore.with_spans

    def watched(store, infos, **more):
        read.extend(info.trace_id for info in infos)
        return with_spans(store, infos, **more)

    monkeypatch.setattr(TraceStore, "with_spans", watched)
    result = jk.score("tone", recorded=True)
    assert (result.n, result.passed, result.queued, result.no_verdict) == (3, 1, 2, 1)
    assert {a.trace_id: a.reasons["tone"] for a in result.answers}[copies[1]] == "Curt."
    assert left_out(result)[UNSCORED] == 4
    assert not set(read) & set(unscored)
    assert jk.score("tone", recorded=True, limit=2, queue=False).n == 2
    with pytest.raises(InputError, match="rows that are not traces"):
        jk.score("tone", [{"inputs": "q", "outputs": "a"}], recorded=True)


def test_score_takes_a_rubric_and_scores_that_declare_no_range():
    rubric = jk.rubric_judge(
        "faq", ["accuracy", "clarity"], model="openai:/scripted", reference=False
    )
    rubric.register()
    ids = traces(3)
    for n, key in enumerate(ids):
        record(key, 1 + 2 * n, name="faq_accuracy")
        record(key, 0.5 * n, name="quality")
    for key in ids[:2]:
        record(key, 5, name="faq_clarity")
    result = jk.score("faq", recorded=True, queue=False)
    assert (result.n, result.mean_total, result.no_verdict) == (2, 7, 0)
    assert jk.score("quality", recorded=True, scale=(0, 1), queue=False).mean_total == 0.5
