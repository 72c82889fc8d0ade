"""`evaluate` on the verdicts that are on the traces already."""

import json
import time
from itertools import compress, product
from typing import Literal

import mlflow
import pytest
from mlflow.entities import AssessmentError, Feedback
from mlflow.genai.judges import make_judge
from mlflow.genai.scorers import Guidelines, RetrievalRelevance, Safety, scorer
from sklearn.metrics import cohen_kappa_score

import mlflow_judgekit as jk
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.judges.built_in import extended_list
from mlflow_judgekit.judges.prompt import with_guidelines
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.study.recorded.feedback import Provenance
from mlflow_judgekit.study.recorded.versions import Namesakes, Version, expected_of
from mlflow_judgekit.tracking import compat
from testbed.endpoint import completion
from tests.support.labelling import correct, feedback, stored
from tests.support.monitoring import (
    MODEL,
    PROMPT,
    label,
    left_out,
    opposite,
    record,
    tone_judge,
    traces,
    truth,
)

pytestmark = pytest.mark.usefixtures("experiment")
NEW_PROMPT = "Is the tone of {{ outputs }} kind?"
UNSCORED = "traces with no recorded verdict of 'tone'"


def recorded(judge="tone", labels=None, **options):
    return jk.evaluate(judge, labels, recorded=True, **options)


def labelled(count):
    ids = traces(count)
    label(ids)
    return ids


def record_all(ids, value=truth, **marks):
    return [record(trace_id, value(n), **marks) for n, trace_id in enumerate(ids)]


def run_mlflow(experiment, *scorers):
    mlflow.genai.evaluate(data=stored(experiment), scorers=list(scorers))


def test_contract_what_mlflows_own_feedback_says_about_its_judge(experiment, endpoint):
    endpoint.script = lambda call: completion("?") if "a1" in str(call.body) else "yes"
    good, bad = traces(2)
    tone_judge().register()
    rules = Guidelines(name="rules", guidelines=["One.", "Two."], model=MODEL)
    run_mlflow(experiment, jk.load_judge("tone"), rules)

    found = {a.name: a for a in mlflow.get_trace(good).info.assessments}
    assert (found["tone"].source.source_type, found["tone"].source.source_id) == (
        "LLM_JUDGE",
        MODEL,
    )
    marks = found["tone"].metadata
    assert (marks["guideline"], marks["mlflow.assessment.scorerVersion"]) == (PROMPT, "1")
    assert marks["mlflow.assessment.sourceRunId"] == mlflow.last_active_run().info.run_id
    assert found["rules"].metadata["guideline"] == "One.\nTwo."
    assert "mlflow.assessment.scorerVersion" not in found["rules"].metadata
    digest_of = compat.find("scorer_digest")
    assert marks.get("mlflow.assessment.scorerDigest") == (digest_of and digest_of(tone_judge()))
    (failed,) = (a for a in mlflow.get_trace(bad).info.assessments if a.name == "tone")
    assert (failed.source.source_type, failed.source.source_id) == ("CODE", "tone")
    assert failed.error
    assert "guideline" not in failed.metadata


def test_contract_monitoring_names_the_version_and_no_run(experiment, endpoint, monkeypatch):
    """This runs the server's own monitoring job, in this process."""
    from mlflow.genai.scorers.online.entities import OnlineScorer, OnlineScoringConfig
    from mlflow.genai.scorers.online.trace_processor import OnlineTraceScoringProcessor

    monkeypatch.setenv("MLFLOW_ONLINE_SCORING_DEFAULT_TRACE_COMPLETION_BUFFER_SECONDS", "0")
    endpoint.script = lambda call: completion("?") if "a1" in call.user else "pass"
    ids = labelled(3)
    # Only the number, and the digest where there is one, tell these two apart.
    jk.register_judge(tone_judge())
    jk.register_judge(tone_judge(inference_params={"temperature": 1}))
    config = OnlineScoringConfig("config", "scorer", 1.0, experiment)
    online = OnlineScorer("tone", json.dumps(jk.load_judge("tone@1").model_dump()), config, 1)
    store = compat.tracking_store(mlflow.get_tracking_uri())
    OnlineTraceScoringProcessor.create(experiment, [online], store).process_traces()

    (verdict,) = (a for a in mlflow.get_trace(ids[0]).info.assessments if a.metadata)
    assert verdict.metadata["mlflow.assessment.scorerVersion"] == "1"
    assert "mlflow.assessment.sourceRunId" not in verdict.metadata
    result = recorded("tone@1")
    assert (result.n, result.error_rate, result.skipped) == (3, pytest.approx(1 / 3), [])
    with pytest.raises(InputError, match="give tone@1 as the judge"):
        recorded()


def test_it_grades_what_mlflow_recorded_with_no_call_and_no_key(experiment, endpoint, monkeypatch):
    def answer(call):
        text = str(call.body)
        if "a5" in text:
            return completion("?")
        is_good = any(f"qa{n}" in text or f'"a{n}"' in call.user for n in (0, 1, 2, 4))
        return ("fail", "pass")[is_good] if "tone of" in text else ("no", "yes")[is_good]

    @scorer
    def short(outputs):
        return outputs != "a3"

    endpoint.script = answer
    labelled(6)
    rules = Guidelines(name="rules", guidelines="Be kind.", model=MODEL)
    run_mlflow(experiment, tone_judge(), rules, short, Safety(model=MODEL))
    run_mlflow(experiment, tone_judge(NEW_PROMPT))
    calls = len(endpoint.calls)
    monkeypatch.delenv("OPENAI_API_KEY")

    for judge in (tone_judge(), tone_judge(NEW_PROMPT), "tone", rules, "rules"):
        result = recorded(judge, "tone")
        assert (result.n, result.repeats, result.agreement) == (6, 1, 0.8)
        assert result.error_rate == pytest.approx(1 / 6)
        assert not result.skipped
    assert recorded("tone").judge.prompt == NEW_PROMPT
    assert recorded(Safety(model=MODEL), "tone").n == 6
    for judge in (short, "short"):
        assert recorded(judge, "tone").agreement == pytest.approx(4 / 6)
    with pytest.raises(InputError, match="is by tone@"):
        recorded(tone_judge(model="openai:/other"))
    assert len(endpoint.calls) == calls


@pytest.mark.skipif(not compat.find("scorer_digest"), reason="This MLflow records no digest.")
def test_the_digest_tells_settings_apart_and_outlasts_a_direction(experiment, endpoint):
    endpoint.script = lambda call: "a1" in call.user
    labelled(2)
    run_mlflow(experiment, tone_judge(feedback_value_type=bool))
    assert recorded(tone_judge(feedback_value_type=bool), passing=False).agreement == 1
    assert recorded("tone", passing=False).agreement == 1
    with pytest.raises(InputError, match="passing"):
        recorded("tone")
    warmer = tone_judge(feedback_value_type=bool, inference_params={"temperature": 1})
    with pytest.raises(InputError, match="is by tone@"):
        recorded(warmer, passing=False)


def test_the_run_serves_history_gate_and_compare(judgekit):
    ids = labelled(30)
    for judge in (tone_judge(), tone_judge(NEW_PROMPT)):
        jk.register_judge(judge)
    said = [opposite(n) if n < 12 else truth(n) for n in range(30)]
    record_all(ids, said.__getitem__, version=1)
    record_all(ids, version=2)

    new, old = recorded(), recorded("tone@1")
    assert old.kappa == pytest.approx(cohen_kappa_score(list(map(truth, range(30))), said))
    assert (new.judge.version, new.kappa, old.basis) == (2, 1, "all")
    assert [(e.version, e.repeats) for e in jk.history("tone").evaluations] == [(2, 1), (1, 1)]
    assert judgekit("gate", new.run_id).exit_code == 0
    assert jk.gate(old.run_id).status == "not_trusted"
    assert jk.compare(old.run_id, new.run_id).decision == "better"
    assert jk.load_evaluation(new.run_id).to_dict() == new.to_dict()
    assert mlflow.get_run(new.run_id).data.params["recorded"] == "True"
    printed = judgekit("evaluate", "tone", "--recorded", "--since", "1d", "--json")
    assert json.loads(printed.stdout)["usage"]["recorded"] == 30
    assert "called no model" in new.to_markdown()
    assert recorded(dry_run=True).calls == 0


def test_only_the_judges_own_feedback_is_a_verdict():
    ids = labelled(8)
    jk.register_judge(tone_judge())
    verdicts = record_all(ids[:6], version=1)
    recorded()
    # None of these is the judge's, though the overrides carry its metadata.
    for kind in ("CODE", "LLM_JUDGE"):
        earlier = verdicts.pop()
        source = mlflow.entities.AssessmentSource(kind, MODEL)
        change = {"value": "wrong", "source": source, "metadata": earlier.metadata}
        mlflow.override_feedback(
            trace_id=earlier.trace_id, assessment_id=earlier.assessment_id, **change
        )
    feedback(ids[6], "fail", kind="CODE", by="a script")
    feedback(ids[7], "pass", kind="CODE", by="tone")

    result = recorded()
    assert (result.n, result.repeats, result.agreement, result.error_rate) == (6, 1, 1, 0)
    assert left_out(result)[UNSCORED] == 1
    with pytest.raises(InputError, match="no trace has a judge's feedback"):
        recorded("tone_agrees", "tone")


def test_errors_and_edits_are_missing_verdicts_but_unscored_traces_are_not():
    ids = labelled(10)
    edited, *_ = record_all(ids[:6])
    record(ids[6], None, error=AssessmentError("SCORER_ERROR", "Timed out."))
    time.sleep(0.002)
    mlflow.update_assessment(ids[0], edited.assessment_id, Feedback(name="tone", value="fail"))

    result = recorded()
    assert (result.n, result.agreement, result.error_rate) == (7, 1, pytest.approx(2 / 7))
    assert {row.code for row in result.missing_verdicts} == {"edited", "other"}
    assert left_out(result) == {UNSCORED: 3}


def test_a_verdict_on_an_inner_span_is_none_on_the_reply():
    with mlflow.start_span("app") as root, mlflow.start_span("step") as step:
        root.set_outputs("reply")
    ids = [*traces(2), root.trace_id]
    label(ids)
    record_all(ids[:2])
    record(root.trace_id, "fail", span_id=step.span_id)
    assert recorded().n == 2
    record(root.trace_id, "pass", span_id=root.span_id)
    assert (recorded().n, recorded().agreement) == (3, 1)


def test_each_trace_counts_once_however_many_verdicts_it_has():
    ids = labelled(10)
    record_all(ids)
    for value in ("fail", "fail", "fail"):
        record(ids[0], value)
    record(ids[1], "fail")

    result = recorded()
    assert result.agreement == pytest.approx((9 + 1 / 4) / 10)
    assert (result.flip_rate, result.kappa_std, len(result.to_frame())) == (0.5, None, 14)
    assert "1 to 4 times" in result.summary
    assert "50% of the traces that have several" in result.to_markdown()
    assert recorded(repeats=1).agreement == 0.9


def overriding(ids, wrong):
    """The judge is wrong on the first traces, which people correct. They confirm the others."""
    for n, trace_id in enumerate(ids):
        verdict = record(trace_id, opposite(n) if n < wrong else truth(n))
        correct(verdict, truth(n)) if n < wrong else feedback(trace_id, truth(n))


def test_an_overridden_verdict_counts_against_the_judge_where_all_were_looked_at():
    overriding(traces(20), wrong=6)
    result = recorded()
    assert (result.n, result.agreement, result.only_picked) == (20, 0.7, False)
    assert jk.gate(result.run_id, "tone").n == 20


def test_confirmations_without_their_corrections_vouch_for_nothing():
    overriding(traces(40), wrong=10)
    record_all(traces(3, "b"))
    result = recorded()
    assert (result.n, result.agreement, result.only_picked) == (40, 0.75, True)
    assert jk.gate(result.run_id).status == "inconclusive"
    assert jk.gate(result.run_id, "tone").status == "inconclusive"
    assert "Neither kind is a random sample" in result.to_markdown()
    # A draw that could fall on corrections but not on confirmations would wrong the judge.
    assert jk.review("tone", recorded=True, n=5).considered == 43


def test_corrections_stand_apart_from_labels_that_were_given_blind():
    record_all(labelled(10))
    overriding(traces(3, "b"), wrong=3)
    record_all(traces(3, "c"))
    result = recorded()
    assert (result.n, result.agreement, result.corrections) == (10, 1, 3)
    assert result.picked.agreement == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"version": 1}, {"version": 2}),
        ({"prompt": PROMPT}, {"prompt": NEW_PROMPT}),
        ({}, {"version": 2}),
        # The number of a deleted version is used again.
        ({"version": 2, "prompt": "Is {{ outputs }} fine?"}, {"version": 2, "prompt": NEW_PROMPT}),
        ({"prompt": NEW_PROMPT, "model": "openai:/other"}, {"prompt": NEW_PROMPT}),
    ],
)
def test_no_other_judges_verdict_passes_for_this_versions(old, new):
    ids = labelled(6)
    for judge in (tone_judge(), tone_judge(NEW_PROMPT)):
        jk.register_judge(judge)
    record_all(ids, opposite, **old)
    with pytest.raises(InputError, match="No labelled trace has a recorded verdict of tone v2"):
        recorded("tone@2")
    record_all(ids[:4], **new)

    result = recorded()
    assert (result.judge.version, result.n, result.repeats, result.agreement) == (2, 4, 1, 1)
    (skip,) = result.skipped
    other = recorded(skip.remedy.split()[4])
    assert (skip.count, other.n, other.agreement) == (2, 6, 0)
    assert other.judge.version != 2


def test_no_feedback_is_ever_taken_for_two_versions(experiment):
    judges = [
        tone_judge(),
        tone_judge(NEW_PROMPT),
        tone_judge(model="openai:/other"),
        tone_judge(inference_params={"temperature": 1}),
    ]
    judges = list(map(jk.register_judge, judges))
    namesakes = Namesakes(TraceStore(experiment), "tone")
    versions = [Version(namesakes, judge) for judge in judges]
    for place, judge in enumerate(judges):
        marks = vars(expected_of(judge))
        # Any part of what MLflow writes may be absent.
        for kept in product([True, False], repeat=len(marks)):
            found = Provenance(**dict(compress(marks.items(), kept)))
            claims = [n for n, version in enumerate(versions) if version.gave(found)]
            assert claims == [place] or not (claims or found.version or found.digest)


def test_verdicts_that_name_no_version_are_graded_as_no_versions():
    record_all(labelled(4))
    jk.register_judge(tone_judge())
    assert recorded().judge.version == 1
    jk.register_judge(tone_judge(NEW_PROMPT))
    result = recorded()
    assert (result.judge.version, result.n) == (None, 4)
    assert "do not show which version" in result.to_markdown()


def test_versions_of_a_judge_that_is_not_registered_here():
    ids = labelled(4)
    record_all(ids, version=10)
    record_all(ids, opposite, version=9)
    assert (recorded().judge.label, recorded().agreement) == ("tone v10", 1)
    assert recorded("tone@9").agreement == 0
    with pytest.raises(InputError, match="those of tone@10, tone@9"):
        recorded("tone@3")


@pytest.mark.parametrize("is_registered", [True, False])
def test_what_the_judge_learned_from_stays_excluded(is_registered):
    prompt = with_guidelines(PROMPT, ["Fail a reply that is curt."])
    if is_registered:
        jk.register_judge(tone_judge())
        jk.register_judge(tone_judge(prompt))
    record_all(labelled(20), prompt=None if is_registered else prompt)
    result = recorded()
    assert (result.seen, result.evidence.figures) == (20, None)
    assert jk.gate(result.run_id).status == "inconclusive"


def test_an_aligned_list_of_guidelines_is_recognised_by_its_feedback_alone():
    listed = extended_list(Guidelines(guidelines="Be kind.", model=MODEL), ["Fail a curt reply."])
    record_all(labelled(4), prompt="\n".join(listed))
    assert recorded().seen == 4


def test_thresholds_and_several_judges():
    ids = labelled(12)
    record_all(ids, lambda n: 0.9 if truth(n) == "pass" else 0.2, name="quality")
    record_all(ids[:8], opposite)
    assert recorded("quality", "tone", threshold=0.5).kappa == 1
    chosen = recorded("quality", "tone", threshold="auto")
    assert (chosen.kappa, chosen.basis) == (1, "held_out_threshold")

    record_all(ids, lambda n: {"a": truth(n), "b": opposite(n)}, name="both")
    parts = recorded("both", {"a": "tone", "b": "tone"}, criteria=["a", "b"])
    assert [row.agreement for row in parts.judges] == [1, 0]
    record_all(ids, name="kind")
    several = recorded(["tone", "kind"], "tone")
    assert [(row.n, row.agreement) for row in several.judges] == [(8, 0), (12, 1)]


def test_a_session_counts_only_as_the_judge_saw_it(experiment, endpoint):
    firsts = [traces(2, f"s{n}", session=f"s{n}")[0] for n in range(3)]
    kind = Literal["pass", "fail"]
    judge = make_judge("tone", "Is {{ conversation }} good?", MODEL, feedback_value_type=kind)
    run_mlflow(experiment, judge)
    traces(1, "later", session="s2")
    time.sleep(0.002)
    for n, trace_id in enumerate(firsts):
        feedback(trace_id, truth(n), metadata={"mlflow.trace.session": f"s{n}"})
    for given in (judge, "tone"):
        result = recorded(given)
        assert (result.n, result.agreement) == (2, 0.5)
        assert "other turns" in result.skipped[0].cause


def test_each_chunk_has_its_own_verdict_unless_several_retrievers_hide_which(experiment, endpoint):
    endpoint.script = lambda call: "yes" if "useful" in str(call.body) else "no"
    for retrievers in (1, 2):
        with mlflow.start_span("app") as root:
            root.set_inputs({"question": f"q{retrievers}"})
            root.set_outputs("reply")
            for _ in range(retrievers):
                with mlflow.start_span("search", "RETRIEVER") as span:
                    span.set_outputs([{"page_content": "useful"}, {"page_content": "idle"}])
        mlflow.flush_trace_async_logging()
        feedback(root.trace_id, ["yes", "no"], name="retrieval_relevance", span_id=span.span_id)
    judge = RetrievalRelevance(model=MODEL)
    run_mlflow(experiment, judge)
    result = recorded(judge)
    assert (result.n, result.agreement, result.error_rate) == (4, 1, 0.5)
    assert [row.code for row in result.missing_verdicts] == ["several_retrievers"]


def test_it_says_what_to_do_when_nothing_is_recorded(judgekit):
    labelled(2)
    printed = judgekit("evaluate", "tone", "--recorded")
    assert printed.exit_code == 2
    assert "drop `--recorded`" in printed.output
    jk.register_judge(tone_judge())
    with pytest.raises(InputError, match=r"(?s)'tone' \(2\).*drop `recorded=True`"):
        recorded()
    with pytest.raises(InputError, match="rows that are not traces"):
        recorded("tone", [{"inputs": "q", "outputs": "a", "label": "pass"}])
    with pytest.raises(InputError, match="True or False"):
        jk.evaluate("tone", recorded="yes")
