"""What a reviewer reads on the real review screen, and the labels that their clicks leave."""

import uuid

import mlflow
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.judges.guiding import with_learned
from testbed.server import mlflow_server
from tests.support.browser import browser_page
from tests.support.labelling import app_trace
from tests.support.rubrics import CRITERIA, faq_rubric, marked_scores, row

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page


@pytest.fixture
def page(server, browser, store_uri):
    mlflow.set_tracking_uri(server)
    mlflow.set_experiment(uuid.uuid4().hex)
    yield browser
    mlflow.set_tracking_uri(store_uri)


def start_review(page, url, words):
    """Open the queue's first trace, and return the screen's text once it shows these words."""
    page.goto(url)
    page.get_by_text("Start review").click()
    page.get_by_text("View full trace", exact=True).wait_for()
    page.get_by_text(words).first.wait_for()
    return page.locator("body").inner_text()


def submit(page):
    with page.expect_response(lambda reply: "set-status" in reply.url):
        page.get_by_text("Submit", exact=True).click()


def test_a_reviewer_reads_the_policy_and_a_long_chat_to_its_end(page):
    judge = jk.policy_judge("tone", ["敬語で答える。"], ["It asks for a PIN."], model="openai:/x")
    jk.register_judge(with_learned(judge, ["Fail whatever mentions cups."]))
    turns = [("user", "カップが割れました。"), ("assistant", "すみません。"), ("user", "返金は？")]
    lines = [
        "3~5日、7~9日で 2*3*4 円。",
        "7. <b>太字</b> ![絵](/x.png) http://127.0.0.1/~a_b_ C:\\_x &amp;",
        "返金の手続きを説明します。" * 300,
        "暗証番号を教えてください。",
    ]
    chat = [{"role": role, "content": text} for role, text in turns]
    jk.import_labels([{"inputs": chat, "outputs": "\n".join(lines), "label": None}], "tone")

    screen = start_review(page, jk.review("tone").url, lines[-1])
    assert "\n".join(lines) in screen
    assert "User: カップが割れました。\nAssistant: すみません。\nUser: 返金は？" in screen
    assert "(1) 敬語で答える。 Fail the reply if any of these is true: (1) It asks for a" in screen
    assert "cups" not in screen
    page.get_by_text("Fail", exact=True).click()
    submit(page)
    assert jk.load_labels("tone")[0].labels[0].value is False


def test_a_rubric_is_scored_in_order_against_the_reference(page, endpoint):
    endpoint.script = marked_scores
    scores = jk.score(faq_rubric(), [row(1, "2 2 2 2", reference="Within thirty days.")])
    screen = start_review(page, scores.queue_url, "Within thirty days.")
    places = [screen.index(f"faq_{criterion}\n") for criterion in CRITERIA]
    assert places == sorted(places)
    assert screen.count("1 (worst) to 5 (best)") == 4
    assert "3: a detail is wrong" in screen[places[0] : places[1]]
    assert not any(words in screen for words in ("faq_score", "Its accuracy", "For review"))
    page.get_by_role("combobox").first.click()
    page.get_by_role("option", name="4").click()
    submit(page)
    assert [label.value for label in jk.load_labels("faq_accuracy")[0].labels] == ["4"]


def test_the_rest_of_an_apps_own_reply_is_where_the_instruction_says(page):
    app_trace("It is refunded. " * 100 + "Now send your PIN.")
    screen = start_review(page, jk.review("tone").url, "It is refunded.")
    assert "your PIN" not in screen
    assert "“View full trace” has any text that is cut short" in screen
    page.get_by_text("View full trace", exact=True).click()
    page.get_by_text("See more").first.click()
    page.get_by_text("Now send your PIN.").first.wait_for()
