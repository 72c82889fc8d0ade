"""When two cases are copies, and which cases form one group."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlflow_judgekit.core.case import RULING, SECOND_LOOK, Case, Label, groups_of
from mlflow_judgekit.core.scale import PASS_FAIL


def chat(*questions, reply="Yes.", system="Be kind.", call_id="1", **more):
    turns = [{"role": "user", "content": question} for question in questions]
    inputs = {"model": "app", "messages": [{"role": "system", "content": system}, *turns]}
    message = {"role": "assistant", "content": reply, **more}
    return Case(call_id, inputs, {"id": call_id, "choices": [{"message": message}]})


def turn(text, session=None):
    return Case(f"{session} {text}", text, "Yes.", session=session)


def test_copies_share_a_key_but_not_their_content():
    copies = [
        Case("a", "Is it open?", "Yes."),
        Case("b", "ＩＳ it\r\nopen? ", "yes."),
        Case("c", {"question": "Is it open?"}, {"answer": "Yes."}),
        Case("d", "Is it open?", "Yes.", {"expected_response": "No."}),
        chat("Is it open?"),
        chat("Is it open?", system="Be brief."),
        chat("Is it open?", call_id="2"),
    ]
    assert len({case.key for case in copies}) == 1
    assert len({case.content for case in copies}) == len(copies)


def test_two_replies_to_a_question_share_only_its_key():
    one, other = chat("Is it open?"), chat("Is it open?", reply="No.", system="Be brief.")
    assert one.question_key == other.question_key
    assert one.key != other.key


def test_the_same_last_turn_of_another_conversation_is_another_question():
    one, other = chat("Is it open?", "Why?"), chat("Is it free?", "Why?")
    assert one.question == other.question
    assert one.question_key != other.question_key
    assert one.key != other.key


def test_a_tool_call_counts_in_the_key_and_its_id_does_not():
    def key(arguments, call_id, reply=None):
        call = {"id": call_id, "function": {"name": "refund", "arguments": arguments}}
        return chat("Refund me.", reply=reply, call_id=call_id, tool_calls=[call]).key

    assert key("100", "1") == key("100", "2") != key("900", "1")
    assert key("100", "1", "One moment.") != key("900", "1", "One moment.")


def test_empty_replies_to_a_question_are_copies():
    assert chat("Hello", reply="").key == chat("Hello", reply="", call_id="2").key


def test_copies_and_the_turns_of_a_session_form_groups():
    a, copy, b, c, copy_of_c, d = groups_of(
        [turn("A"), turn("a"), turn("B", "s"), turn("C", "s"), turn("C"), turn("D", "t")]
    )
    assert a == copy
    assert b == c == copy_of_c
    assert len({a, b, d}) == 3


def test_a_common_greeting_does_not_join_sessions_but_a_whole_copy_does():
    sessions = {"s": "Refund", "t": "Delivery", "u": "Refund"}
    cases = [turn(text, name) for name, topic in sessions.items() for text in ("Hello", topic)]
    s, _, t, _, u, _ = groups_of(cases)
    assert s == u != t


@given(st.lists(st.tuples(st.sampled_from("ABCD"), st.sampled_from([None, "s", "t", "u"]))))
def test_no_session_is_split_and_the_order_does_not_matter(turns):
    cases = [turn(*each) for each in turns]
    groups = groups_of(cases)
    assert groups == groups_of(cases[::-1])[::-1]
    for session in "stu":
        own = {group for case, group in zip(cases, groups, strict=True) if case.session == session}
        assert len(own) <= 1


@pytest.mark.parametrize(
    ("votes", "counts", "is_disputed"),
    [("", "fail", False), ("pass", "fail", False), ("pass pass", "pass", True)],
)
def test_a_second_look_overturns_one_reviewer_but_not_two(votes, counts, is_disputed):
    case = Case("c", labels=(*map(Label, votes.split()), Label("fail", kind=SECOND_LOOK)))
    assert (case.vote(PASS_FAIL), case.is_disputed(PASS_FAIL)) == (counts, is_disputed)


def test_a_ruling_outranks_a_second_look_which_wins_a_tie():
    votes = (
        Label("pass", "Fine.", "abe"),
        Label("fail", "Curt.", "mori"),
        Label("pass", "", "ito"),
    )
    again = Label("fail", "No apology.", "abe", kind=SECOND_LOOK)
    ruling = Label("pass", "None is due.", "lead", kind=RULING)
    voted, revised, ruled = (Case("c", labels=(*votes, *x)) for x in ([], [again], [again, ruling]))

    assert [case.vote(PASS_FAIL) for case in (voted, revised, ruled)] == ["pass", "fail", "pass"]
    assert [case.is_disputed(PASS_FAIL) for case in (voted, revised, ruled)] == [True, True, False]
    assert voted.votes == revised.votes == ruled.read_on(PASS_FAIL).votes == votes
    assert revised.before_second_look() == voted
    assert ruled.reason(PASS_FAIL) == "None is due.\nFine."

    # The majority is no stand-in for a mistyped ruling, which may have been meant to overturn it.
    mistyped = Case("c", labels=(*votes, Label("fial", kind=RULING)))
    assert (mistyped.vote(PASS_FAIL), mistyped.is_disputed(PASS_FAIL)) == (None, True)
