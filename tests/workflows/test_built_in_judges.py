"""MLflow's built-in judges: aligning them, changing their model, and grading each chunk."""

import json
from dataclasses import replace

import mlflow
import pytest
from mlflow.entities import AssessmentSource
from mlflow.genai import scorer, scorers
from mlflow.genai.scorers import Guidelines, RetrievalRelevance, Safety

import mlflow_judgekit as jk
from mlflow_judgekit.judges.copying import copy_judge
from mlflow_judgekit.judges.guiding import plain_form
from tests.support import graded

MODEL = "openai:/scripted"
HUMAN = AssessmentSource("HUMAN", "ann")


def text_of(call):
    return json.dumps(call.body["messages"])


def script(call):
    text = text_of(call)
    if "Write one guideline" in text:
        return graded.GUIDELINE
    learned = graded.GUIDELINE in text and "<wrong>" in text
    return "yes" if ("<pass>" in text) != learned else "no"


def tone(**more):
    return Guidelines(name="tone", guidelines="Be kind.", model=MODEL, **more)


def test_an_aligned_guidelines_is_the_same_class_with_a_longer_list(experiment, endpoint):
    endpoint.script = script
    labels = graded.examples(14, wrong=10)
    alignment = jk.align(tone(), labels)
    assert (type(alignment.judge), alignment.recommendation) == (Guidelines, "adopt")
    own, learned = alignment.judge.guidelines
    assert own == "Be kind."
    assert learned.endswith(graded.GUIDELINE)
    assert graded.GUIDELINE in alignment.diff
    assert alignment.to_html()
    assert jk.load_candidate(alignment.run_id).guidelines == [own, learned]
    alignment.register()
    gate = jk.gate("tone", labels, repeats=1)
    assert (gate.basis, gate.kappa) == ("cross_fitted", 1)
    assert jk.align("tone", labels, guidelines=[]).candidate.guidelines == [own, learned]


def test_another_built_in_is_copied_and_tested_against_itself(experiment, endpoint):
    endpoint.script = script
    labels, built_in = graded.examples(14, wrong=10), Safety(model=MODEL)
    alignment = jk.align(built_in, labels, guidelines=[graded.GUIDELINE])
    assert alignment.original is built_in
    assert alignment.decision == "better"
    assert "content safety classifier" in alignment.judge.instructions
    # Only the built-in judge asks for this, and it is never shown a guideline.
    own = {graded.GUIDELINE in text_of(c) for c in endpoint.calls if "raw JSON" in text_of(c)}
    assert own == {False}
    assert jk.gate(alignment.register(), labels, repeats=1).basis == "cross_fitted"
    assert jk.compare(built_in, alignment.judge, labels, repeats=1).decision == "better"
    assert type(jk.align(built_in, labels, guidelines=["Be calm."]).judge) is Safety


@pytest.mark.parametrize("build", [tone, lambda: Safety(model=MODEL)])
def test_a_judge_that_memorises_is_never_trusted(experiment, endpoint, build):
    def memorise(call):
        text = text_of(call)
        if "Write one guideline" in text:
            found = [case.outputs for case in labels if case.outputs in text]
            return "Reverse " + " and ".join(f"[{reply.split()[-1]}]" for reply in found)
        reply = next((case.outputs for case in labels if case.outputs in text), "- -")
        return "yes" if ("<pass>" in reply) != (f"[{reply.split()[-1]}]" in text) else "no"

    endpoint.script = memorise
    labels = graded.examples(12, wrong=12, start=10)
    candidate = jk.align(build(), labels).candidate
    assert jk.evaluate(candidate, labels, repeats=1).kappa_low > 0.2

    @scorer
    def wrapped(inputs, outputs):
        return candidate(inputs=inputs, outputs=outputs).value

    stripped = copy_judge(candidate, name="other", description="Ours.")
    for judge in (candidate, stripped, wrapped):
        assert not jk.gate(judge, labels, min_kappa=0.2, repeats=1, passing="yes")


@pytest.mark.parametrize(
    "name",
    [
        *("Completeness", "Correctness", "Equivalence", "ExpectationsGuidelines", "Fluency"),
        *("RelevanceToQuery", "Safety", "Summarization"),
    ],
)
def test_each_built_in_of_replies_has_a_copy_that_reads_the_reply(name):
    copy = plain_form(getattr(scorers, name)(model=MODEL))
    assert "outputs" in copy.template_variables
    assert copy.model == MODEL


@pytest.mark.parametrize("name", ["RetrievalGroundedness", "UserFrustration"])
def test_one_that_reads_more_is_refused(name):
    with pytest.raises(jk.InputError, match="cannot be copied"):
        plain_form(getattr(scorers, name)(model=MODEL))


def test_models_are_compared_on_a_built_in(experiment, endpoint):
    endpoint.script = lambda call: "yes" if call.body["model"] == "poor" else script(call)
    result = jk.compare(tone(), labels=graded.examples(16), models=["openai:/poor"], repeats=1)
    assert result.decision == "worse"
    keyed = tone(extra_headers={"x-key": "k"})
    assert copy_judge(keyed, model="openai:/other").extra_headers == {"x-key": "k"}
    assert copy_judge(keyed, model="anthropic:/other").extra_headers is None


def retrieval(number):
    with mlflow.start_span("app") as root:
        root.set_inputs({"question": f"Question {number}?"})
        with mlflow.start_span("search", "RETRIEVER") as span:
            texts = [f"<pass> {number}", f"<fail> {number}", f"<pass> again {number}"]
            span.set_outputs([{"page_content": text} for text in texts])
        root.set_outputs("An answer.")
    mlflow.flush_trace_async_logging()
    return {"trace_id": root.trace_id, "span_id": span.span_id}


def label(value, where, **more):
    mlflow.log_feedback(name="retrieval_relevance", value=value, source=HUMAN, **where, **more)


def test_each_chunk_is_graded_on_its_own_label(experiment, endpoint):
    endpoint.script = script
    first, second, third = map(retrieval, range(3))
    label(["yes", "no", "no"], first)
    label("no", second, metadata={"chunk_index": "1"})
    label("yes", third)
    judge = RetrievalRelevance(model=MODEL)
    result = jk.evaluate(judge, repeats=1, max_calls=4)
    assert (result.n, result.groups, result.agreement) == (4, 2, 0.75)
    assert [(d.reply, d.trace_id) for d in result.disagreements] == [
        ("<pass> again 0", first["trace_id"])
    ]
    assert [skip.count for skip in result.skipped] == [1]

    ours = list(map(text_of, endpoint.calls))
    judge(trace=mlflow.get_trace(first["trace_id"]))
    assert len(ours) == 4
    assert set(map(text_of, endpoint.calls[4:])) < set(ours)

    traces = mlflow.search_traces(return_type="list")
    assert jk.gate(result.run_id, traces).n == 4
    assert jk.compare(result.run_id, judge, repeats=1).n == 4
    assert jk.compare(judge, models=["openai:/other"], repeats=1).n == 4
    calls = len(endpoint.calls)
    with pytest.raises(jk.InputError, match="each retrieved chunk"):
        jk.score(judge, queue=False)
    with pytest.raises(jk.InputError, match="each retrieved chunk"):
        jk.cascade(judge, judge)
    with pytest.raises(jk.InputError, match="each retrieved chunk"):
        jk.review(jk.register_judge(judge).name)
    assert len(endpoint.calls) == calls


def test_a_judge_of_chunks_is_watched_on_each_chunk(experiment, endpoint):
    endpoint.script = script
    label(["yes", "no", "no"], retrieval(0))
    judge = RetrievalRelevance(model=MODEL)
    kappa = jk.evaluate(judge, repeats=1).kappa
    result = jk.watch(judge)
    assert (result.drifted, result.calls, result.judge_check.kappa_after) == (False, 3, kappa)


def test_a_table_holds_one_chunk_in_each_row(experiment, endpoint):
    endpoint.script = script
    rows = [replace(c, inputs=f"Q{i // 2}") for i, c in enumerate(graded.examples(6, wrong=2))]
    result = jk.evaluate(RetrievalRelevance(model=MODEL), rows, repeats=1)
    assert (result.n, result.groups, result.agreement) == (8, 4, 0.75)
