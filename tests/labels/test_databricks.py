"""MLflow's real Databricks clients, against a stand-in for the workspace."""

from functools import partial
from inspect import signature

import flask
import pytest
from mlflow.genai.databricks import review_queues

import mlflow_judgekit as jk
from mlflow_judgekit.labels.queues import add_to_queue
from testbed.unity_catalog import refuse
from testbed.workspace import workspace  # noqa: F401
from tests.support.labelling import cases, causes, feedback, substance


@pytest.fixture(params=[True, False], ids=["unity catalog", "experiment"])
def in_catalog(request, workspace):
    @workspace.app.before_request
    def keep_to_limits():
        if b"feedback." in flask.request.get_data() and "/search" in flask.request.path:
            return refuse(400, "INVALID_PARAMETER_VALUE", "Not supported.")
        if len(flask.request.args.getlist("trace_ids")) > 10:
            return refuse(400, "BAD_REQUEST", "Too many traces.")
        return None

    if request.param:
        workspace.catalog.link(workspace.experiment_id)
    return request.param


def test_import_load_change_and_attach(workspace, in_catalog):
    rows = cases(12, reference="r", team="a")
    rows[0]["outputs"] = '{"a": 1}'
    imported = jk.import_labels(rows, "tone")
    loaded = jk.load_labels("tone")
    assert substance(loaded) == substance(jk.read_labels(rows))
    assert loaded.examples == imported.examples
    prefix = next((f"trace:/{place}/" for place in workspace.catalog.experiments), "tr-")
    assert loaded[0].trace_id.startswith(prefix)
    rows[0]["label"] = "fail"
    again = jk.import_labels(rows, "tone")
    assert (again.traces_added, again.labels_changed, again.labels_unchanged) == (0, 1, 11)
    attached = jk.import_labels([{"trace_id": loaded[1].trace_id, "label": "OK"}], "speed")
    assert attached[0].outputs == jk.load_labels("speed")[0].outputs == "a1"


def test_a_queue_is_made_once_and_grants_nothing_unasked(workspace, in_catalog):
    ids = [example.id for example in jk.import_labels(cases(3, label=None), "tone").examples]

    def strays():
        expected = ("/mlflow/", "/managed-evals/", "/otel/", "/.well-known/", "/health")
        return [
            path for _, path in workspace.requests if not any(part in path for part in expected)
        ]

    hard = add_to_queue("tone", ids[:1], picked="flips", reviewers=["abe@example.com"])
    page = f"{workspace.url}/ml/experiments/{workspace.experiment_id}/review-queue"
    assert hard.url == f"{page}?selectedQueueId={hard.queue_id}"
    assert add_to_queue("tone", ids[:2], picked="flips").added == (ids[1],)
    assert jk.review("tone").queue_id == hard.queue_id
    question, queue, member, *items = workspace.queues.resources.values()
    assert (question["title"], question["enable_comment"]) == ("tone", True)
    assert question["pass_fail"] == {"positive_label": "Pass", "negative_label": "Fail"}
    assert (queue["question_names"], member["user"]) == ([question["name"]], "abe@example.com")
    assert [item["v4_trace"]["trace_id"] for item in items] == [i.split("/")[-1] for i in ids]
    assert strays() == []
    granting = partial(
        add_to_queue,
        "tone",
        ids,
        picked="random",
        reviewers=["mori@example.com"],
        grant_access=True,
    )
    if "grant_access" in signature(review_queues.add_review_queue_member).parameters:
        granting()
        # When it is asked to grant, the client starts by looking up who is calling.
        assert strays() != []
    else:
        with pytest.raises(jk.InputError, match="cannot grant"):
            granting()


def test_a_ruling_is_asked_for_and_a_deleted_queue_is_filled_again(workspace, in_catalog):
    votes = [cases(1, label=label, reviewer=label)[0] for label in ("pass", "fail")]
    tied, blank = jk.import_labels([*votes, {"outputs": "Unlabelled."}], "tone").examples

    drawn = jk.review("tone")
    assert jk.review("tone", queue="another").url == drawn.url
    review_queues.delete_review_queue(workspace.experiment_id, drawn.queue_id)
    assert [item.trace_id for item in jk.review("tone").items] == [blank.id]

    rulings = jk.review("tone", pick="conflicts")
    where = (workspace.experiment_id, rulings.queue_id)
    (question,) = review_queues.resolve_effective_review_questions(*where)
    assert question.title == "tone: ruling"
    assert jk.review("tone", pick="conflicts").waiting == 1
    (item,) = review_queues.list_review_queue_items(*where)
    review_queues.set_review_queue_item_status(*where, item.item_id, "COMPLETE")
    assert jk.review("tone", pick="conflicts").n == 1
    assert [item.status for item in review_queues.list_review_queue_items(*where)] == ["PENDING"]

    feedback(tied.id, False, name=question.title, by="lead@example.com")
    feedback(blank.id, True, name="Tone", by="abe@example.com")
    labels = jk.load_labels("tone")
    assert (labels[0].votes, labels[0].ruling.value) == (tied.votes, False)
    assert causes(labels) == {"Labels named 'Tone' instead of 'tone'": 1}
    assert jk.review("tone", pick="conflicts").url is None
    assert [item.status for item in review_queues.list_review_queue_items(*where)] == ["COMPLETE"]
