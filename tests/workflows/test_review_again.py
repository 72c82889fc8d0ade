"""Queues that ask again: for a ruling, for a second look, and after a queue was deleted."""

import mlflow
import pytest
from mlflow.genai import label_schemas, review_queues

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import RANDOM
from mlflow_judgekit.core.scale import PASS_FAIL
from tests.support.labelling import cases, feedback

pytestmark = pytest.mark.usefixtures("experiment")

CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "No."}]


def judge(rule="Be kind."):
    return jk.policy_judge("tone", rules=[rule], model="openai:/scripted")


def ids_of(result):
    return [item.trace_id for item in result.items]


def answer(result, trace_id, value, reason=None):
    """Do what the review screen does when nobody is signed in."""
    (schema_id,) = review_queues.get_review_queue(result.queue_id).schema_ids
    name = label_schemas.get_label_schema(schema_id=schema_id).name
    review_queues.set_review_queue_item_status(
        result.queue_id, item_id=trace_id, status="complete", completed_by="default"
    )
    return feedback(trace_id, value, reason, name=name, by="default")


def disputed(count, **text):
    votes = [("abe", "pass", "It answers."), ("mori", "fail", "It is curt.")]
    return [
        ({"id": row["id"], **text} if text else row)
        | {"reviewer": who, "label": label, "reason": reason}
        for row in cases(count)
        for who, label, reason in votes
    ]


def test_a_dispute_is_settled_for_good_and_the_reviewers_agree_no_better_for_it(endpoint):
    agreed = [row | {"reviewer": who} for row in cases(6)[2:] for who in ("abe", "mori")]
    jk.import_labels([*disputed(2), *agreed], "tone")
    endpoint.script = lambda call: "pass"
    before = jk.evaluate(judge(), repeats=1)
    queued = jk.review("tone", pick="conflicts")
    assert (queued.n, queued.queue, queued.asks_for) == (2, "tone (rulings)", "tone: ruling")
    assert "It is curt." in str(queued)
    question = label_schemas.get_label_schema(queued.asks_for, experiment_id=queued.experiment_id)
    assert "settles it" in question.instruction
    assert "picked for being hard" not in str(queued)

    first, second = ids_of(queued)
    answer(queued, first, False)
    waiting = jk.review("tone", pick="conflicts")
    assert (waiting.n, waiting.waiting, waiting.url) == (0, 1, queued.url)
    assert "1 trace still waits" in str(waiting)
    assert queued.url in str(waiting)

    answer(queued, second, True)
    assert jk.review("tone", pick="conflicts").url is None
    after = jk.evaluate(judge(), repeats=1)
    assert (before.n, len(before.conflicts), after.n, len(after.conflicts)) == (4, 2, 6, 0)
    assert after.ceiling == before.ceiling
    assert {case.picked for case in jk.load_labels("tone")} == {RANDOM}


def test_a_dispute_whose_ruling_was_deleted_is_asked_about_again():
    (case,) = jk.import_labels(disputed(1), "tone")
    queued = jk.review("tone", pick="conflicts")
    mlflow.delete_assessment(case.id, answer(queued, case.id, False).assessment_id)
    assert ids_of(jk.review("tone", pick="conflicts")) == [case.id]
    (item,) = review_queues.list_review_queue_items(queued.queue_id)
    assert item.status == "pending"


def test_a_dispute_that_was_ruled_on_in_a_file_leaves_the_queue():
    assert "No trace here has a usable label" in str(jk.review("tone", pick="conflicts"))
    ruled, mistyped = jk.import_labels(disputed(2), "tone")
    queue_id = jk.review("tone", pick="conflicts").queue_id
    jk.import_labels([{"trace_id": ruled.id, "ruling": "fail"}], "tone")
    feedback(mistyped.id, False, name="tone ruling")

    def pending():
        items = review_queues.list_review_queue_items(queue_id, status="pending")
        return {item.item_id for item in items}

    jk.review("tone", pick="conflicts", dry_run=True)
    assert pending() == {ruled.id, mistyped.id}
    again = jk.review("tone", pick="conflicts")
    assert (again.waiting, pending()) == (1, {mistyped.id})
    assert "'tone ruling' instead of 'tone: ruling'" in again.skipped[0].cause


def test_a_conflicts_queue_of_version_1_does_not_stand_in_the_way():
    jk.import_labels([*disputed(1), {"outputs": "Unlabelled."}], "tone")
    jk.review("tone", queue="tone (conflicts)")
    assert jk.review("tone", pick="conflicts").n == 1


def test_a_conversation_is_ruled_on_or_looked_at_again_on_its_own_page(endpoint):
    (case,) = jk.import_labels(disputed(1, messages=CHAT), "tone")
    listed = jk.review("tone", pick="conflicts", sessions=True)
    assert [item.session for item in listed.items] == [case.session]
    assert "'tone: ruling'" in str(listed)
    about = {"mlflow.trace.session": case.session}
    ruling = feedback(case.trace_id, False, name="tone: ruling", metadata=about)
    (ruled,) = jk.load_labels("tone")
    assert (ruled.vote(PASS_FAIL), ruled.votes) == ("fail", case.votes)
    assert jk.review("tone", pick="conflicts", sessions=True).n == 0

    mlflow.delete_assessment(case.trace_id, ruling.assessment_id)
    feedback(case.trace_id, False, metadata=about)
    endpoint.script = lambda call: "pass"
    reader = jk.policy_judge("tone", ["Be kind."], model="openai:/x", fields=["conversation"])
    jk.evaluate(reader, repeats=1)
    listed = jk.review("tone", pick="second-look")
    assert (listed.n, listed.sessions, listed.asks_for) == (1, True, "tone: second look")
    feedback(case.trace_id, True, name=listed.asks_for, metadata=about)
    (revised,) = jk.load_labels("tone")
    assert revised.vote(PASS_FAIL) == "pass"
    assert revised.before_second_look().vote(PASS_FAIL) == "fail"


def wrong_on_a1_and_a3(call):
    return "fail" if any(f'"a{n}"' in call.user for n in (5, 7, 9)) else "pass"


def test_a_second_look_hides_the_verdict_and_keeps_the_first_label(endpoint, judgekit):
    by_id = {case.id: case.case_id for case in jk.import_labels(cases(10), "tone")}
    endpoint.script = wrong_on_a1_and_a3
    with pytest.raises(jk.InputError, match=r'Run `jk\.evaluate\("tone"\)` first'):
        jk.review("tone", pick="second-look")
    jk.evaluate(judge(), repeats=1)
    endpoint.script = lambda call: pytest.fail("A second look calls no model.")

    queued = jk.review("tone", pick="second-look")
    assert (queued.n, queued.calls, queued.queue) == (4, 0, "tone (second-look)")
    assert {"c1", "c3"} < {by_id[key] for key in ids_of(queued)}
    assert len({(item.why, item.picked) for item in queued.items}) == 1
    assert not any(key in str(queued) for key in by_id)

    for key in ids_of(queued):
        answer(queued, key, by_id[key] == "c1" or int(by_id[key][1:]) % 2 == 0)
    labels = {case.case_id: case for case in jk.load_labels("tone")}
    assert labels["c1"].vote(PASS_FAIL) == "pass"
    assert labels["c1"].before_second_look().vote(PASS_FAIL) == "fail"
    assert {case.picked for case in labels.values()} == {RANDOM}

    # The verdicts are the old evaluation's, and the labels are today's.
    assert "Put 6 traces" in judgekit("review", "tone", "--pick", "second-look").stdout
    assert jk.review("tone", pick="second-look").waiting == 6


def test_a_second_look_goes_by_the_given_judge_or_evaluation_even_of_a_file(endpoint):
    rows = cases(10)
    endpoint.script = wrong_on_a1_and_a3
    of_file = jk.evaluate(judge(), rows, repeats=1)
    with pytest.raises(jk.InputError, match="import that first"):
        jk.review("tone", pick="second-look", judges=of_file)
    jk.import_labels([rows[0], rows[1] | {"ruling": "fail"}, *rows[2:]], "tone")
    endpoint.script = lambda call: "pass"
    other = jk.evaluate(judge("Be brief."), repeats=1)

    for given in (of_file.run_id, judge()):
        queued = jk.review("tone", pick="second-look", judges=given)
        assert queued.n == 2
        assert {"a1", "a3"} & {item.reply for item in queued.items} == {"a3"}
        review_queues.delete_review_queue(queued.queue_id)
    latest = jk.review("tone", pick="second-look")
    assert (latest.n, latest.judge) == (8, other.judge)
    with pytest.raises(jk.InputError, match="only one"):
        jk.review("tone", pick="second-look", judges=[of_file, other])


def test_the_unanswered_traces_of_a_deleted_queue_are_drawn_again():
    jk.import_labels(cases(5, label=None), "tone")
    first = jk.review("tone", n=3)
    answered, *unanswered = ids_of(first)
    answer(first, answered, True)
    elsewhere = jk.review("tone", queue="Monday")
    assert elsewhere.n == 2
    assert jk.review("tone", queue="Tuesday").url in (first.url, elsewhere.url)

    review_queues.delete_review_queue(first.queue_id)
    assert ids_of(jk.review("tone")) == unanswered


def test_a_pick_takes_back_its_own_traces_but_none_of_a_random_draw(endpoint):
    jk.import_labels(cases(6, label=None), "tone")
    asked = []

    def flips(call):
        asked.append(call.user)
        return ("pass", "fail")[asked.count(call.user) % 2]

    endpoint.script = flips
    drawn = jk.review("tone", n=2)
    hard = jk.review("tone", pick="flips", judges=judge(), repeats=2)
    assert jk.review("tone", pick="flips", judges=judge(), repeats=2).url == hard.url
    for queued in (drawn, hard):
        review_queues.delete_review_queue(queued.queue_id)
    again = jk.review("tone", pick="flips", judges=judge(), repeats=2)
    assert (hard.n, set(ids_of(again))) == (4, set(ids_of(hard)))


def test_a_draw_between_two_judges_goes_on_after_its_queue_is_deleted(endpoint):
    jk.import_labels(cases(6, label=None), "tone")
    endpoint.script = lambda call: "pass" if "Be kind." in call.system else "fail"
    pair = [judge(), judge("Be brief.")]
    first = jk.review("tone", pick="disagree", judges=pair, n=3)
    answered, *unanswered = ids_of(first)
    answer(first, answered, True)
    review_queues.delete_review_queue(first.queue_id)
    again = jk.review("tone", pick="disagree", judges=pair, n=2)
    assert (ids_of(again), again.calls) == (unanswered, 0)
    assert not set(ids_of(jk.review("tone", pick="disagree", judges=pair))) & set(ids_of(first))


@pytest.mark.parametrize("text", [{}, {"outputs": "a0"}, {"inputs": "q0", "outputs": "a0"}])
def test_a_ruling_finds_its_case_by_id_with_any_part_of_its_text(text):
    jk.import_labels(disputed(2), "tone")
    jk.import_labels([{"id": "c0", "outputs": "Another file's.", "label": "pass"}], "style")
    rows = [{"id": "c0", **text, "ruling": "fail", "reason": "Rude."}]
    assert jk.import_labels(rows, "tone").traces_added == 0
    ruled, _ = jk.load_labels("tone")
    assert (ruled.vote(PASS_FAIL), ruled.reason(PASS_FAIL)) == ("fail", "Rude.\nIt is curt.")


def test_a_ruling_whose_id_names_no_case_or_several_is_refused():
    jk.import_labels([*cases(1), *cases(1, outputs="Other.")], "tone")
    for case_id, problem in {"c0": "Several stored cases", "c9": "No imported reply"}.items():
        with pytest.raises(jk.InputError, match=problem):
            jk.import_labels([{"id": case_id, "ruling": "fail"}], "tone")
    with pytest.raises(jk.InputError, match="no column 'outputs'"):
        jk.import_labels([{"No.": "c0", "ruling": "fail"}], "tone")


def test_a_label_that_contradicts_an_earlier_ruling_is_reported():
    (case,) = jk.import_labels(cases(1, ruling="fail"), "tone")
    assert not jk.load_labels("tone").skipped
    feedback(case.id, True)
    (skip,) = jk.load_labels("tone").skipped
    assert (skip.count, "'tone: ruling'" in skip.remedy) == (1, True)


def test_a_second_look_against_two_reviewers_goes_to_a_ruling():
    (case,) = jk.import_labels([*cases(1, reviewer="abe"), *cases(1, reviewer="mori")], "tone")
    feedback(case.id, False, "No apology.", name="tone: second look")
    assert jk.load_labels("tone")[0].vote(PASS_FAIL) == "pass"
    assert "No apology." in str(jk.review("tone", pick="conflicts"))


def test_exports_of_anonymous_corrections_add_no_second_vote(experiment):
    corrected, looked_at = jk.import_labels(cases(2), "tone")
    feedback(corrected.id, False)
    feedback(looked_at.id, True, name="tone: second look", by="default")
    jk.export_labels("tone", "old.csv")
    feedback(corrected.id, True, by="default")
    feedback(looked_at.id, False)
    jk.export_labels("tone", "new.csv")
    again = jk.import_labels("new.csv", "tone")
    assert (again.labels_added, again.labels_changed, again.skipped) == (0, 0, ())
    mlflow.set_experiment(f"copy of {experiment}")
    jk.import_labels("old.csv", "tone")
    assert [case.vote(PASS_FAIL) for case in jk.import_labels("new.csv", "tone")] == [
        "pass",
        "fail",
    ]


def test_a_second_opinion_that_replaces_an_anonymous_label_counts_as_a_revision(endpoint):
    for case in jk.import_labels(cases(10, label=None), "tone").examples:
        feedback(case.id, int(case.case_id[1:]) % 2 == 0)
    endpoint.script = lambda call: (
        "pass" if "Be brief." in call.system else wrong_on_a1_and_a3(call)
    )
    pair = [jk.evaluate(each, repeats=1) for each in (judge(), judge("Be brief."))]
    queued = jk.review("tone", pick="disagree", judges=pair)
    for trace_id in ids_of(queued):
        answer(queued, trace_id, True)
    after = jk.evaluate(judge("Be brief."), repeats=1)
    assert (after.agreement, after.revised, after.first_labels.agreement) == (0.8, 3, 0.5)
    (fair,) = after.evidence.without_uneven_revisions
    assert fair.figures.agreement == 0.5
