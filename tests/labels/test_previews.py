"""Reviewers see all of an imported case, or are told where the rest is."""

import json

import mlflow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.labels import queues, writing
from mlflow_judgekit.labels.previews import as_plain_text, prepare_for_review, review_previews
from mlflow_judgekit.labels.shown import question_text
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.tracking.store import active_experiment_id
from testbed.postgres import postgres
from testbed.workspace import workspace  # noqa: F401
from tests.support.labelling import app_trace

LONG = "返金します。" * 400 + "おわり"
CHAT = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "My cup broke."},
    {"role": "assistant", "content": "Sorry."},
    {"role": "user", "content": "Refund?"},
]


def imported(**row):
    return jk.import_labels([{"label": None} | row], "tone").examples[0].id


def previews(trace_id):
    info = mlflow.get_trace(trace_id).info
    return info.request_preview, info.response_preview


def test_an_import_marks_the_cut_and_a_queue_shows_all(experiment):
    trace_id = imported(inputs=LONG, outputs=LONG, reference="Thirty days.")
    for text in previews(trace_id):
        assert len(text) == 1_000
        assert text.endswith("“View full trace” has the rest.]")
    jk.review("tone")
    assert previews(trace_id) == (f"{LONG}\n\nReference answer:\xa0  \nThirty days.", LONG)


def test_a_workspace_gets_longer_previews(workspace):
    question, reply = previews(imported(inputs=LONG, outputs=LONG * 5))
    assert (question, len(reply)) == (LONG, 10_000)
    assert "View full trace" in reply


def test_queueing_changes_nothing_else_and_the_case_is_still_recognised(experiment):
    row = {"inputs": "q", "outputs": "- 2*3\n- _x_", "label": "pass", "team": "a", "reference": "r"}
    before = jk.import_labels([row], "speed").examples
    stored = mlflow.get_trace(before[0].id)
    jk.review("tone")
    after = mlflow.get_trace(before[0].id)
    assert after.info.response_preview != stored.info.response_preview
    assert stored.info.tags.items() <= after.info.tags.items()
    assert after.info.trace_metadata == stored.info.trace_metadata
    assert jk.load_labels("speed").examples == before
    assert jk.import_labels([row | {"reference": "new"}], "speed").traces_added == 0
    assert previews(before[0].id)[0].endswith("\nnew")


def test_a_trace_that_the_release_cut_and_queued_is_mended(experiment, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(writing, "OWN_CASE", "unknown")
        released.setattr(writing, "imported_previews", lambda *_: {"response_preview": LONG[:1000]})
        released.setattr(queues, "prepare_for_review", lambda *_: None)
        trace_id = imported(inputs="Refund?", outputs=LONG)
        jk.review("tone")
    assert previews(trace_id)[1] == LONG[:1000]
    imported(outputs="Another.")
    jk.review("tone")
    assert previews(trace_id) == ("Refund?", LONG)


@pytest.mark.services
def test_postgresql_keeps_marked_previews_and_the_labels(store_uri, monkeypatch):
    with postgres() as uri:
        mlflow.set_tracking_uri(uri)
        mlflow.set_experiment("support")
        row = {"inputs": LONG, "outputs": LONG, "reference": LONG, "label": "pass"}
        (case,) = jk.import_labels([row], "speed")
        store = TraceStore(active_experiment_id())
        # Behind a server the database is unknown, so the whole text is offered and refused.
        monkeypatch.setattr(store.client, "tracking_uri", "http://127.0.0.1")
        prepare_for_review(store, store.infos([case.id]).values())
        assert [text.count("View full trace") for text in previews(case.id)] == [2, 1]
        assert jk.load_labels("speed").examples == (case,)
    mlflow.set_tracking_uri(store_uri)


def test_an_apps_own_trace_keeps_its_previews(experiment):
    trace_id = app_trace(LONG)
    before = previews(trace_id)
    jk.review("tone")
    assert previews(trace_id) == before


@pytest.mark.parametrize("spell", [lambda chat: chat, json.dumps])
def test_a_chat_is_text_even_from_a_cell_of_json(experiment, spell):
    answer = {"choices": [{"message": {"role": "assistant", "content": "Yes."}}]}
    trace_id = imported(inputs=spell({"messages": CHAT}), outputs=spell(answer))
    assert previews(trace_id) == ("Refund?", "Yes.")
    jk.review("tone")
    said = "User: My cup broke.  \nAssistant: Sorry.  \nUser: Refund?"
    assert previews(trace_id) == (said, "Yes.")


def test_what_comes_with_a_question_is_shown_too():
    assert question_text({"ask": "Why?", "docs": ["a", "b"]}) == "ask: Why?\ndocs:\n- a\n- b"
    request = {"messages": CHAT[-1:], "model": "m", "context": "Thirty days.", "top_p": 1}
    assert question_text(request) == "Thirty days.\n\nRefund?"


def test_a_long_chat_keeps_its_latest_question():
    chat = [{"role": "user", "content": LONG}, *CHAT]
    question, _ = review_previews(Case("", chat, "Yes."), 1_000)
    assert "earlier turns" in question
    assert question.endswith("User: Refund?")


@given(st.lists(st.integers(1, 1_500), min_size=3, max_size=3), st.sampled_from("aあ*\0"))
def test_previews_fit_a_column_and_each_cut_is_marked(lengths, character):
    question, reply, reference = (
        character * n + end for n, end in zip(lengths, "①②③", strict=True)
    )
    case = Case("", question, reply, {"expected_response": reference})
    texts = review_previews(case, 1_000)
    assert max(map(len, texts)) <= 1_000
    shown = "".join(texts)
    assert shown.count("View full trace") == sum(end not in shown for end in "①②③")


@given(st.lists(st.sampled_from([*"ab1.)_*`~[]()<>!#-+=|:\\&; \n\t", "&amp;", "http://", "\n\n"])))
def test_markdown_shows_users_text_as_it_is(pieces):
    text = "".join(pieces)
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(as_plain_text(text))
    assert {block.type for block in blocks} <= {"paragraph_open", "inline", "paragraph_close"}
    parts = [part for block in blocks for part in block.children or ()]
    assert {part.type for part in parts} <= {"text", "hardbreak"}
    assert "".join("".join(part.content for part in parts).split()) == "".join(text.split())
