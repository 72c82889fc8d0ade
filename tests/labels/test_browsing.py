"""Labels that people gave with a judge's verdict in view count alike in every verb."""

from collections import Counter

import mlflow
import pytest

import mlflow_judgekit as jk
from tests.support.labelling import correct, feedback
from tests.support.monitoring import opposite, record, tone_judge, traces, truth

pytestmark = pytest.mark.usefixtures("experiment")


def browse(confirmed, corrected, contradicted=0, passed_over=1):
    """The judge is wrong where people correct or contradict it."""
    ids = traces(corrected + contradicted + confirmed + passed_over)
    for n, trace_id in enumerate(ids):
        verdict = record(trace_id, opposite(n) if n < corrected + contradicted else truth(n))
        if n < corrected:
            correct(verdict, truth(n))
        elif n < len(ids) - passed_over:
            feedback(trace_id, truth(n))
    return ids


def picks(labels=None):
    return Counter(case.picked for case in labels or jk.load_labels("tone"))


def test_confirmations_do_not_flatter_a_judge_that_is_called(endpoint):
    browse(confirmed=30, corrected=10)
    said = {f'"a{n}"': opposite(n) if n < 10 else truth(n) for n in range(40)}
    endpoint.script = lambda call: next(
        value for reply, value in said.items() if reply in str(call.user) + str(call.system)
    )
    live = jk.evaluate(tone_judge(), repeats=1)
    recorded = jk.evaluate("tone", recorded=True)
    for result in (live, recorded):
        assert (result.n, result.agreement, result.only_picked) == (40, 0.75, True)
    assert jk.gate(tone_judge()).status == "inconclusive"


@pytest.mark.parametrize(
    ("done", "expected"),
    [
        ((3, 0, 0, 1), {"random": 3}),
        ((3, 2, 0, 0), {"random": 5}),
        ((3, 2, 0, 1), {"confirmation": 3, "correction": 2}),
        # One stray disagreement does not vouch for the confirmations.
        ((3, 2, 1, 1), {"confirmation": 4, "correction": 2}),
        ((3, 1, 5, 1), {"random": 8, "correction": 1}),
    ],
)
def test_which_labels_count(done, expected):
    browse(*done)
    assert picks() == expected


def test_no_filter_or_export_changes_it_and_a_random_draw_does():
    ids = browse(confirmed=3, corrected=2)
    expected = {"confirmation": 3, "correction": 2}
    mlflow.set_trace_tag(ids[3], "team", "a")
    assert picks(jk.load_labels("tone", tags={"team": "a"})) == {"confirmation": 1}
    jk.export_labels("tone", "all.csv")
    assert picks(jk.read_labels("all.csv", "tone")) == expected
    assert picks(jk.import_labels("all.csv", "tone")) == picks() == expected
    assert jk.check_labels("tone").hand_picked == 0
    assert (jk.review("tone").promoted, picks()) == (5, {"random": 5})


def test_yes_is_not_taken_to_contradict_fail():
    *others, corrected, passed_over = traces(8)
    for trace_id in others:
        record(trace_id, True)
        feedback(trace_id, "fail")
    record(passed_over, True)
    correct(record(corrected, True), False)
    assert picks() == {"confirmation": 6, "correction": 1}


def test_it_holds_for_conversations_until_a_draw_falls_on_them():
    for session in "abc":
        first, _ = traces(2, session, session)
        about = {"mlflow.trace.session": session}
        verdict = record(first, "pass", metadata=dict(about))
        if session == "a":
            correct(verdict, "fail")
        elif session == "b":
            feedback(first, "pass", metadata=about)
    assert picks() == {"confirmation": 1, "correction": 1}
    drawn = jk.review("tone", sessions=True)
    assert (drawn.n, drawn.promoted, picks()) == (1, 2, {"random": 2})
