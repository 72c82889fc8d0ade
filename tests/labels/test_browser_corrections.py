"""Correcting a label, ruling on a dispute and taking a second look, in the real MLflow UI."""

import mlflow
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import RANDOM, RULING, SECOND_LOOK, Label
from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.tracking.links import session_url, trace_url
from testbed.server import mlflow_server
from tests.support.browser import browser_page
from tests.support.labelling import app_trace, causes, feedback

pytestmark = pytest.mark.browser

TEXT = {"id": "c1", "inputs": "Can I return this?", "outputs": "No."}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture(scope="module")
def page():
    with browser_page() as page:
        yield page


@pytest.fixture(autouse=True)
def experiment_id(server, request):
    mlflow.set_tracking_uri(server)
    return mlflow.set_experiment(request.node.name).experiment_id


def visit(page, url):
    # An address that differs only after its "#" would keep the last page's data.
    page.goto("about:blank")
    page.goto(url)


def control(page, name):
    return page.locator(f"[data-component-id$='{name}']")


def saving(page):
    return page.expect_response(
        lambda reply: reply.url.endswith("/assessments") and reply.request.method == "POST"
    )


def pass_in_pane(page, url, name, reason):
    visit(page, url)
    add = page.get_by_text("Add feedback").first
    toggle = page.get_by_text("Assess").first
    toggle.wait_for()
    # The browser remembers whether the pane was open.
    if not add.is_visible():
        toggle.click()
    add.click()
    page.get_by_text("Human feedback").click()
    page.get_by_placeholder("Enter a feedback name").fill(name)
    page.keyboard.press("Tab")
    page.locator("textarea[data-component-id$='assessment-rationale-input']").fill(reason)
    with saving(page):
        page.get_by_text("Create", exact=True).click()


def start_review(page, url):
    visit(page, url)
    page.get_by_text("Start review").click()
    page.get_by_text("View full trace", exact=True).wait_for()


def submit(page, answer, reason):
    page.get_by_text(answer, exact=True).click()
    # The button is enabled once the screen has looked for an earlier answer to prefill.
    page.get_by_text("Submit", exact=True).click(trial=True)
    assert page.get_by_placeholder("Rationale (optional)").input_value() == ""
    page.get_by_placeholder("Rationale (optional)").fill(reason)
    with page.expect_response(lambda reply: "status" in reply.url.lower()), saving(page):
        page.get_by_text("Submit", exact=True).click()


def all_are_valid(trace_id):
    return all(found.valid for found in mlflow.get_trace(trace_id).info.assessments)


def test_the_trace_pane_corrects_a_label_from_a_queue_and_one_from_a_file(page, experiment_id):
    queued = app_trace("No.")
    start_review(page, jk.review("tone").url)
    submit(page, "Fail", "Curt.")
    rows = [TEXT | {"label": "fail"}]
    (imported,) = jk.import_labels(rows, "tone")

    for trace_id in (queued, imported.id):
        pass_in_pane(page, trace_url(experiment_id, trace_id), "tone", "It is only brief.")
    jk.import_labels(rows, "tone")
    corrected = (Label(True, "It is only brief.", "User"),)
    assert [case.labels for case in jk.load_labels("tone")] == [corrected] * 2
    assert all_are_valid(queued)
    assert all_are_valid(imported.id)


def test_a_lead_reads_the_votes_and_rules_in_the_conflicts_queue(page):
    rows = [TEXT | {"label": "pass", "reviewer": "abe", "reason": "It answers the question."}]
    (case,) = jk.import_labels(rows, "tone")
    feedback(case.id, False, "It gives no reason.", by="default")
    votes = jk.load_labels("tone")[0].votes
    url = jk.review("tone", pick="conflicts").url
    assert jk.review("tone", pick="conflicts").url == url

    start_review(page, url)
    page.get_by_text("View full trace", exact=True).click()
    page.get_by_text("Inputs / Outputs").wait_for()
    if not control(page, "toggle-assessment-expanded").count():
        control(page, "assessments-pane-toggle").click()
    for place in range(2):
        control(page, "toggle-assessment-expanded").nth(place).click()
    for text in ("abe", "It answers the question.", "It gives no reason."):
        page.get_by_text(text, exact=True).wait_for()
    control(page, "full-trace-drawer.close").click()
    submit(page, "Pass", "A plain no will do.")

    (ruled,) = jk.load_labels("tone")
    assert ruled.labels == (*votes, Label(True, "A plain no will do.", "default", kind=RULING))
    assert all_are_valid(case.id)
    assert jk.check_labels("tone").conflicts == ()
    assert jk.review("tone", pick="conflicts").url is None


def test_a_second_look_shows_neither_the_first_label_nor_the_verdict(page, endpoint):
    trace_id = app_trace("No.")
    feedback(trace_id, True, "My first thought.", by="default")
    endpoint.script = lambda call: "fail"
    judge = jk.policy_judge("tone", rules=["Be kind."], model="openai:/scripted")
    jk.evaluate(judge, repeats=1)

    start_review(page, jk.review("tone", pick="second-look").url)
    shown = page.locator("body").inner_text()
    assert "Judge this reply afresh" in shown
    assert not any(text in shown for text in ("My first thought.", "tone_agrees"))
    submit(page, "Fail", "It is curt.")

    (case,) = jk.load_labels("tone")
    assert case.labels == (
        Label(True, "My first thought.", "default"),
        Label(False, "It is curt.", "default", kind=SECOND_LOOK),
    )
    assert (case.vote(PASS_FAIL), case.picked) == ("fail", RANDOM)


def test_a_session_is_ruled_on_from_its_page(page, experiment_id):
    chat = [
        {"role": "user", "content": "Can I return this?"},
        {"role": "assistant", "content": "No."},
    ]
    rows = [{"id": "s", "messages": chat, "label": v, "reviewer": v} for v in ("pass", "fail")]
    jk.import_labels(rows, "tone")
    listed = jk.review("tone", pick="conflicts", sessions=True)
    url = session_url(experiment_id, listed.items[0].session)

    pass_in_pane(page, url, "Tone: Ruling", "Mistyped.")
    assert causes(jk.load_labels("tone")) == {
        "Labels named 'Tone: Ruling' instead of 'tone: ruling'": 1
    }
    pass_in_pane(page, url, listed.asks_for, "A plain no will do.")
    labels = jk.load_labels("tone")
    assert (labels[0].vote(PASS_FAIL), len(labels[0].votes), labels.skipped) == ("pass", 2, ())


def test_a_queue_that_is_deleted_in_the_ui_can_be_filled_again(page):
    trace_id = app_trace()
    first = jk.review("tone")
    visit(page, first.url)
    control(page, "queue-settings-trigger").click()
    page.get_by_text("Delete queue", exact=True).click()
    with page.expect_response(lambda reply: "delete" in reply.url):
        page.get_by_text("Delete", exact=True).click()

    start_review(page, jk.review("tone").url)
    submit(page, "Pass", "Fine.")
    assert [case.id for case in jk.load_labels("tone")] == [trace_id]
