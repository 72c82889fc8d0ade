"""Whole conversations as cases: from sessions, from files, and through the verbs."""

import json
import re

import mlflow
import pandas as pd
import pytest
from mlflow.entities import AssessmentSource
from mlflow.genai import make_judge, scorer
from mlflow.genai.scorers import ConversationalToolCallEfficiency, UserFrustration

import mlflow_judgekit as jk
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.turns import glimpse
from mlflow_judgekit.labels import sessions
from mlflow_judgekit.study import visible
from tests.support import agent as app
from tests.support.advice import Page
from tests.support.agent import SESSION, label_session
from tests.support.labelling import causes, correct, feedback, stored

MODEL = "openai:/scripted"
GUIDELINE = "Fail a conversation that ends without a supervisor."


@pytest.fixture
def agent(experiment):
    with app.agent() as running:
        yield running


def judge(rule="Escalate.", fields=("conversation",)):
    return jk.policy_judge("tone", [rule], model=MODEL, fields=fields)


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def rows(count):
    return [
        {
            "id": f"c{n}",
            "messages": chat(f"Refund {n}.", "Let me look.", "Well?", ("Escalated.", "No.")[n % 2]),
            "label": ("pass", "fail")[n % 2],
            "reason": ("", "Nobody escalated it.")[n % 2],
        }
        for n in range(count)
    ]


def bodies(endpoint):
    sent = sorted(json.dumps(call.body) for call in endpoint.calls)
    endpoint.calls.clear()
    return sent


JUDGES = {
    "policy": (judge, "pass"),
    "expectations": (lambda: judge(fields=["conversation", "expectations"]), "pass"),
    "frustration": (lambda: UserFrustration(name="tone", model=MODEL), "none"),
    "tools": (lambda: ConversationalToolCallEfficiency(name="tone", model=MODEL), "yes"),
}


@pytest.mark.parametrize("kind", JUDGES)
def test_the_judge_is_sent_what_mlflow_sends(kind, agent, experiment, endpoint):
    build, answer = JUDGES[kind]
    endpoint.script = lambda call: answer
    first, _ = agent.talk("s/1 'a'", "返金しました。", tools=[app.find_order, app.refund])
    source, about = AssessmentSource("HUMAN", "User"), {SESSION: "s/1 'a'"}
    mlflow.log_expectation(
        trace_id=first, name="goal", value="Refund", source=source, metadata=about
    )
    mlflow.log_expectation(trace_id=first, name="turn", value="Greet", source=source)
    label_session(first, "s/1 'a'", answer)
    build().run(session=stored(experiment))
    expected = bodies(endpoint)

    evaluation = jk.evaluate(build(), repeats=1)
    assert (evaluation.n, evaluation.agreement, bodies(endpoint)) == (1, 1, expected)
    jk.export_labels("tone", "sessions.csv")
    for labels in ("sessions.csv", jk.load_evaluation(evaluation.run_id).labels()):
        jk.evaluate(build(), labels, repeats=1)
        assert bodies(endpoint) == expected
    again = jk.import_labels("sessions.csv", "tone")
    assert (again.traces_added, again.labels_added, again.labels_unchanged) == (0, 0, 1)


def test_a_file_is_sent_as_mlflow_sends_it_once_imported(experiment, endpoint):
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": '{"n": 7}'}}
    messages = [
        {"role": "system", "content": "SECRET"},
        *chat("42", "Hello."),
        {"role": "user", "content": "Refund it."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "refunded"},
        {"role": "assistant", "content": "Done."},
        {"role": "user", "content": "Bye."},
    ]
    table = [{"conversation": json.dumps(messages), "label": "yes"}]
    endpoint.script = lambda call: "yes"
    efficiency = ConversationalToolCallEfficiency(name="tone", model=MODEL)
    jk.evaluate(efficiency, table, repeats=1)
    assert json.loads(endpoint.calls[0].user.removeprefix("conversation: ")) == [
        *chat("42", "Hello.", "Refund it."),
        {"role": "tool", "content": "Tool: refund\nInputs: {'n': 7}\nOutputs: refunded"},
        {"role": "assistant", "content": "Done."},
        {"role": "user", "content": "Bye."},
    ]
    from_file = bodies(endpoint)
    assert jk.import_labels(table, "tone").traces_added == 3
    efficiency.run(session=stored(experiment))
    assert bodies(endpoint) == from_file
    assert jk.load_labels("tone")[0].content == jk.read_labels(table)[0].content


def test_a_session_is_graded_only_on_the_turns_that_the_reviewer_saw(agent, endpoint):
    first, _ = agent.talk("s", "No.")
    label_session(first, "s", False, by="abe")
    agent.turn("Please!", "Escalated.", session="s")
    assert len(jk.load_labels("tone")[0].turns) == 2
    jk.evaluate(judge(), repeats=1)
    assert "Please!" not in endpoint.calls[0].user

    # A file's label is about the file's turns, whenever it is imported.
    jk.export_labels("tone", "seen.jsonl")
    jk.import_labels(pd.read_json("seen.jsonl", lines=True).assign(reviewer="ito"), "tone")
    (case,) = jk.load_labels("tone")
    assert (len(case.turns), len(case.labels)) == (2, 2)

    label_session(first, "s", True, by="mori")
    labels = jk.load_labels("tone")
    assert (len(labels[0].turns), [label.reviewer for label in labels[0].labels]) == (3, ["mori"])
    assert causes(labels) == {sessions.OUTGROWN[0]: 2}


def test_labels_of_a_session_and_of_a_turn_stay_apart(agent, endpoint):
    first, _ = agent.talk("s", "No.")
    feedback(first, True)
    with pytest.raises(InputError, match="session page"):
        jk.evaluate(judge())
    assert not endpoint.calls
    correct(label_session(first, "s", True), False)
    whole = jk.evaluate(judge(), repeats=1)
    single = jk.evaluate(judge(fields=["inputs", "outputs"]), repeats=1)
    assert (whole.table.human, causes(whole)) == (["fail"], {"Labels on a single reply": 1})
    assert (single.table.human, causes(single)) == (["pass"], {visible.WHOLE_SESSION[0]: 1})

    (wrong,) = jk.load_evaluation(whole.run_id).disagreements
    assert wrong.url.endswith("/chat-sessions/s")
    said = [
        *(("User", "Refund order s."), ("Assistant", "Let me look.")),
        *(("User", "Well?"), ("Assistant", "No.")),
    ]
    assert re.search(
        ".*".join(f">{who}<.*>{re.escape(text)}<" for who, text in said), whole.to_html(), re.S
    )
    assert " ".join(f"{who} {text}" for who, text in said) in " ".join(str(whole).split())


def test_a_session_column_joins_rows_only_for_a_conversation(experiment, endpoint):
    table = [
        {"session": name, "inputs": question, "outputs": f"{question} {name}", "label": label}
        for question in ("Hello", "Refund")
        for name, label in (("a", "pass"), ("b", "fail"))
    ]
    assert jk.evaluate(judge(fields=["outputs"]), table, repeats=1).n == 4
    assert jk.evaluate(judge(), table, repeats=1).n == 2
    labels = jk.import_labels(table, "tone", session="session")
    assert [(c.case_id, c.reply, len(c.turns)) for c in labels] == [
        ("a", "Refund a", 2),
        ("b", "Refund b", 2),
    ]
    assert not labels.skipped
    table[0]["label"] = "fail"
    with pytest.raises(InputError, match="gives this case"):
        jk.evaluate(judge(), table)


@pytest.mark.parametrize(
    "cell", ["Hello", "[]", [{"role": "boss", "content": "Hi"}], [1], {"a": 1}]
)
def test_a_cell_that_is_no_conversation_is_named(cell):
    with pytest.raises(InputError, match="row 1, column 'conversation'"):
        jk.read_labels([{"conversation": cell, "label": "pass"}])


def test_importing_again_adds_only_what_changed(experiment):
    table = [*rows(2), {**rows(3)[2], "label": None}]
    assert jk.import_labels(table, "tone").traces_added == 6
    table[0]["label"] = "fail"
    again = jk.import_labels(table, "tone")
    assert (again.traces_added, again.labels_changed, again.labels_unchanged) == (0, 1, 1)
    labels = jk.load_labels("tone")
    assert ([case.labels[0].value for case in labels], labels.unlabelled) == (["fail"] * 2, 1)


def test_align_compare_and_gate_take_conversations(experiment, endpoint):
    def script(call):
        if "judge_instructions" in call.user or '"notes"' in call.user:
            return GUIDELINE
        return "fail" if GUIDELINE in call.system and "Escalated" not in call.user else "pass"

    endpoint.script = script
    labels = jk.import_labels(rows(24), "tone")
    alignment = jk.align(judge(), labels)
    assert alignment.decision == "better"
    assert any("Assistant: No." in call.user for call in endpoint.calls)
    comparison = jk.compare(judge(), alignment.judge, labels=rows(24), repeats=1)
    assert (comparison.decision, comparison.basis) == ("better", "cross_fitted")
    assert jk.gate(alignment.judge, labels=labels, min_kappa=0.3, repeats=1).passed

    grown = [{**row, "messages": [*row["messages"], *chat("Bye.", "Bye.")]} for row in rows(26)]
    evaluation = jk.evaluate(alignment.judge, grown, repeats=2)
    assert evaluation.seen == 24
    assert "Over 2 runs its verdict never changed." in Page(evaluation).text


def test_an_undecided_comparison_advises_a_draw_that_takes_conversations(agent, endpoint):
    endpoint.script = lambda call: (
        "fail" if "Be firm" in call.system and "Refund 1." in call.user else "pass"
    )
    jk.import_labels(rows(12), "tone")
    agent.talk("new", "Hello.")
    page = Page(jk.compare(judge(), judge("Be firm."), repeats=1))
    assert page.result.decision == "inconclusive"
    review = eval(page.step("review"), {"jk": jk})
    assert (review.sessions, review.n) == (True, 1)


def test_a_scorer_of_your_own_is_shown_no_label(agent):
    @scorer(name="tone")
    def unlabelled(session):
        return len(session) == 2 and not any(trace.info.assessments for trace in session)

    label_session(agent.talk("s", "No.")[0], "s", "pass")
    assert jk.evaluate(unlabelled, repeats=1, passing=True).agreement == 1


def test_review_lists_the_sessions_that_have_no_label(agent):
    label_session(agent.talk("done", "No.")[0], "done", False)
    agent.talk("open", "No.")
    jk.register_judge(judge())
    review = jk.review("tone")
    assert [item.session for item in review.items] == ["open"]
    assert "/chat-sessions/open" in str(review)


@pytest.mark.parametrize(
    "verb",
    [
        lambda: jk.score(judge(), [{"outputs": "Hi"}]),
        lambda: jk.probe(judge(), rows(4)),
        lambda: jk.estimate(judge(), labels=rows(4)),
        lambda: jk.cascade(judge(), judge("Other."), rows(4)),
        lambda: jk.regress(judge(), [{"outputs": "Hi"}], [{"outputs": "Ho"}]),
        lambda: jk.compare(judge(), make_judge("tone", "{{ outputs }}", MODEL), labels=rows(4)),
        lambda: jk.review("tone", pick="flips", judges=judge()),
    ],
)
def test_the_other_verbs_refuse_before_any_call(verb, experiment, endpoint):
    with pytest.raises(InputError, match=r"(?i)whole conversations"):
        verb()
    assert not endpoint.calls


@pytest.mark.parametrize("turns", [1, 4, 60])
def test_a_long_conversation_is_shown_to_its_end(turns):
    text = glimpse(chat(*["word " * 200] * (2 * turns - 1), "Escalated."), 600)
    assert len(text) <= 600
    assert text.endswith("Assistant: Escalated.")


@pytest.mark.parametrize("language", ["en", "ja"])
def test_the_example_is_half_passes_and_every_failure_has_a_reason(language, experiment, endpoint):
    policy, labels = (jk.example_path(f"escalation_{language}.{end}") for end in ("yaml", "jsonl"))
    evaluation = jk.evaluate(str(policy), labels, repeats=1)
    assert (evaluation.n, evaluation.groups, evaluation.agreement) == (16, 16, 0.5)
    assert all(case.human_reason for case in evaluation.disagreements)


def test_a_label_on_a_trace_stays_there_beside_a_column_of_messages(agent):
    first, _ = agent.talk("s", "No.")
    table = [{"trace_id": first, "session": "s", "messages": chat("Hi", "No."), "label": "fail"}]
    assert not jk.read_labels(table, "tone")[0].turns
    with pytest.raises(InputError, match="single reply"):
        jk.evaluate(judge(), table)


def test_a_frame_of_conversations_reads_back():
    labels = jk.read_labels(rows(2))
    assert [case.turns for case in jk.read_labels(labels.to_frame())] == [c.turns for c in labels]


def test_a_conversation_that_the_prompt_quotes_counts_as_seen(experiment, endpoint):
    example = "Pass this. Customer: Refund 0. Shop: Let me look. Customer: Well? Shop: Escalated."
    assert jk.evaluate(judge(example), rows(4), repeats=1).seen == 1


def test_a_stored_evaluation_runs_again_without_its_traces(agent, experiment, endpoint):
    traces = agent.talk("s", "No.")
    label_session(traces[0], "s", False)
    before = jk.evaluate(judge(), repeats=1)
    expected = bodies(endpoint)
    mlflow.MlflowClient().delete_traces(experiment, trace_ids=traces[1:])
    jk.evaluate(judge(), jk.load_evaluation(before.run_id).labels(), repeats=1)
    assert bodies(endpoint) == expected
