"""Proving a change with labels on the traces where two judges differ."""

import json
import re
import shlex

import mlflow
import pytest
from mlflow.genai import review_queues

import mlflow_judgekit as jk
from mlflow_judgekit.study.candidates import load_original
from tests.support import shop
from tests.support.labelling import feedback

pytestmark = pytest.mark.usefixtures("experiment")

TRAINING = ((8, "pass", ""), (5, "fail", "bad"), (3, "fail", "fix:shipping"))


@pytest.fixture(autouse=True)
def scripted(endpoint):
    endpoint.script = shop.script()


def traffic(*groups):
    """Each group is a count and the reply's words."""
    frame = shop.frame(*((count, None, words) for count, words in groups), prefix="new")
    return jk.import_labels(frame.assign(reason=""), "refund")


def two_judges():
    return shop.judge(), shop.judge(shop.SHIPPING)


def answer(queue_id, labels):
    """Answer the queue's waiting items in the order that it shows them. None skips one."""
    items = review_queues.list_review_queue_items(queue_id, status="pending")
    for item, label in zip(items, labels, strict=False):
        if label is not None:
            feedback(item.item_id, label == "pass", name="refund", by="default")
            review_queues.set_review_queue_item_status(
                queue_id, item_id=item.item_id, status="complete", completed_by="default"
            )


def printed_command(text):
    (command,) = re.findall(r"^\s*judgekit (.*)$", text, re.MULTILINE)
    return shlex.split(command)


def test_align_review_label_and_compare_in_python(endpoint):
    labels = shop.labels(*TRAINING)
    traffic((30, ""), (8, "bad"), (22, "fix:shipping"))
    alignment = jk.align(shop.judge(), labels, guidelines=[shop.SHIPPING])
    endpoint.calls.clear()
    unproved = jk.compare(alignment)
    assert (unproved.decision, unproved.basis) == ("inconclusive", "cross_fitted")
    assert (unproved.labels_needed, alignment.comparison.labels_needed) == (11, 11)
    assert not endpoint.calls

    review = jk.review("refund", pick="disagree", judges=alignment, n=11)
    assert review.n == 11
    assert all("fix:shipping" in item.reply for item in review.items)
    assert review.calls == len(endpoint.calls) == 2 * review.considered < 2 * 60
    assert "Label the 11 drawn traces" in str(jk.compare(alignment))
    answer(review.queue_id, ["fail"] * 10 + ["pass"])
    proved = jk.compare(alignment)
    assert (proved.decision, proved.basis) == ("better", "disagreements")
    assert (proved.fixed, proved.broken, proved.draw.pool) == (10, 1, review.considered)
    assert "fixed 10 traces and broke 1, of 11." in proved.summary
    assert 0 < proved.delta_low < proved.kappa_delta < proved.delta_high
    assert proved.p_value <= 0.05
    assert len(endpoint.calls) == review.calls
    assert jk.judge_versions("refund") == []
    # Labels that were loaded before the review do not hide its answers.
    assert jk.compare(alignment, labels=labels).decision == "better"
    json.dumps(proved.to_dict(), allow_nan=False)
    # The drawn labels are not typical, so they are no part of one judge's own kappa.
    assert jk.gate(alignment.original, repeats=1).n == len(labels)


def test_the_printed_commands_lead_from_an_alignment_to_its_adoption(judgekit, tmp_path):
    shop.frame(*TRAINING).to_csv("labels.csv", index=False)
    traffic((20, ""), (5, "bad"), (12, "fix:shipping"))
    jk.register_judge(shop.judge())
    run_id = jk.align("refund", "labels.csv", guidelines=[shop.SHIPPING]).run_id
    to_review = printed_command(judgekit("compare", run_id).stdout)
    assert to_review == ["review", "refund", "--pick", "disagree", "--judge", run_id, "-n", "11"]
    to_compare = printed_command(judgekit(*to_review).stdout)
    answer(review_queues.get_review_queue(name="refund (disagree)").queue_id, ["fail"] * 11)
    assert "make 0 calls" in judgekit(*to_compare, "--dry-run").stdout
    proved = json.loads(judgekit(*to_compare, "--labels", "labels.csv", "--json").stdout)
    assert (proved["decision"], proved["draw"]["answered"]) == ("better", 11)
    assert judgekit(*printed_command(judgekit(*to_compare).stdout)).exit_code == 0
    assert jk.compare("refund@1", "refund@2", repeats=1).decision == "better"


def test_an_alignment_asks_for_more_of_the_labels_that_it_was_given():
    jk.import_labels(shop.frame(*TRAINING), "checked by us")
    traffic((1, ""))
    alignment = jk.align(shop.judge(), "checked by us", guidelines=[shop.SHIPPING])
    assert alignment.document().blocks[0].command.startswith('jk.review("checked by us", pick=')


def test_drawn_labels_alone_decide_and_only_between_their_two_judges(endpoint):
    traffic((20, ""), (11, "fix:shipping"))
    old, new = two_judges()
    review = jk.review("refund", pick="disagree", judges=[old, new], n=11)
    answer(review.queue_id, ["fail"] * 9 + ["pass"] * 2)
    result = jk.compare(old, new)
    assert (result.decision, result.n, len(endpoint.calls)) == ("better", 11, review.calls)
    assert result.kappa_delta is result.delta_low is None
    assert "random labels" in result.undefined["kappa_delta"]
    assert "assumes" in result.to_markdown()
    assert jk.compare(new, old).decision == "worse"
    other = jk.compare(old, shop.judge(shop.SHIPPING, "Be fair."), repeats=1)
    assert (other.decision, other.n, other.draw) == ("inconclusive", 0, None)
    assert jk.gate(new, repeats=1).n == 0


def test_a_second_draw_continues_the_first_and_a_skipped_trace_counts_against(endpoint):
    traffic((25, ""), (20, "fix:shipping"))
    old, new = two_judges()
    first = jk.review("refund", pick="disagree", judges=[old, new], n=8)
    answer(first.queue_id, [None] + ["fail"] * 7)
    early = jk.compare(old, new)
    assert (early.decision, early.draw.passed_over, early.fixed) == ("inconclusive", 1, 7)
    second = jk.review("refund", pick="disagree", judges=[new, old], n=8)
    assert len({item.trace_id for item in (*first.items, *second.items)}) == 16
    assert len(endpoint.calls) == 2 * second.considered
    # The five items that nobody has reached yet count for nothing.
    answer(second.queue_id, ["fail"] * 3)
    late = jk.compare(old, new)
    assert (late.decision, late.draw.passed_over, late.fixed) == ("better", 1, 10)


def test_random_labels_add_their_disagreements_and_a_slice_is_compared_alone():
    labels = shop.labels(*TRAINING)
    traffic((10, ""), (5, "bad"), (5, "fix:shipping"))
    old, new = two_judges()
    answer(jk.review("refund", pick="disagree", judges=[old, new], n=5).queue_id, ["fail"] * 5)
    result = jk.compare(old, new, repeats=2)
    assert (result.decision, result.fixed, result.n, result.baseline.n) == ("better", 8, 21, 16)
    assert jk.load_evaluation(result.judges[0].run_id).picked is None
    sliced = jk.compare(old, new, labels, repeats=1)
    assert (sliced.decision, sliced.fixed, sliced.basis) == ("inconclusive", 3, "all")


def test_a_draw_skips_what_was_learned_and_queues_one_trace_of_a_session():
    labels = shop.labels(*TRAINING)
    alignment = jk.align(shop.judge(), labels, guidelines=[shop.SHIPPING])
    learned = shop.frame(*TRAINING).tail(1).assign(id="copy", label=None, reason="")
    jk.import_labels(learned, "refund")
    for turn in range(3):
        with mlflow.start_span("app") as span:
            span.set_inputs({"question": f"Turn {turn}"})
            span.set_outputs("Reply fix:shipping")
            mlflow.update_current_trace(metadata={"mlflow.trace.session": "one"})
    mlflow.flush_trace_async_logging()
    review = jk.review("refund", pick="disagree", judges=alignment.run_id)
    assert (review.n, review.differing, review.considered) == (1, 3, 3)
    assert [skip.count for skip in review.skipped] == [1]


def test_what_cannot_be_compared_is_refused():
    labels = shop.labels(*TRAINING)
    unchanged = jk.align(shop.judge(), labels, guidelines=["Be fair."])
    assert load_original(unchanged.run_id).instructions == shop.judge().instructions
    with pytest.raises(jk.InputError, match="left the prompt as it was"):
        jk.compare(unchanged.run_id)
    with pytest.raises(jk.InputError, match="give it alone"):
        jk.compare(unchanged, labels)


def test_a_draw_that_could_not_be_queued_is_not_recorded_and_not_paid_for_twice(endpoint):
    traffic((3, "fix:shipping"))
    judges = list(two_judges())
    with pytest.raises(jk.InputError, match="reserved"):
        jk.review("refund", pick="disagree", judges=judges, queue="default")
    assert jk.review("refund", pick="disagree", judges=judges).n == 3
    assert len(endpoint.calls) == 6
