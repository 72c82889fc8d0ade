"""What reviewers are told beside each question, through both of MLflow's queue APIs."""

from typing import Literal

import mlflow
import pytest
from mlflow.genai import label_schemas, make_judge, review_queues, scorers
from mlflow.genai.databricks import review_queues as workspace_queues

import mlflow_judgekit as jk
from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.judges.guiding import with_learned
from mlflow_judgekit.judges.policy_text import policy_of
from mlflow_judgekit.labels.questions import MAX_INSTRUCTION, Question
from mlflow_judgekit.labels.queues import add_to_queue
from testbed.workspace import workspace  # noqa: F401
from tests.support.labelling import app_trace, cases, feedback
from tests.support.rubrics import CRITERIA, faq_rubric, marked_scores, row

MODEL = "openai:/scripted"
RELEASED = "Judge the reply. If it falls short, say why in one sentence about what it does."
NAMES = [f"faq_{criterion}" for criterion in CRITERIA]


class OpenSource:
    def __init__(self, experiment_id):
        self.id = experiment_id

    def shown(self, queue):
        """The instructions by name, in the order of the review screen."""
        asked = review_queues.get_review_queue(name=queue, experiment_id=self.id).schema_ids
        listed = label_schemas.list_label_schemas(experiment_id=self.id)
        return {found.name: found.instruction for found in listed if found.schema_id in asked}

    def create(self, name, instruction, buttons=("Pass", "Fail")):
        label_schemas.create_label_schema(
            name,
            type="feedback",
            input=label_schemas.InputPassFail(*buttons),
            instruction=instruction,
            enable_comment=True,
            experiment_id=self.id,
        )

    def edit(self, name, instruction):
        found = label_schemas.get_label_schema(name, experiment_id=self.id)
        label_schemas.update_label_schema(found.schema_id, instruction=instruction)


class Databricks(OpenSource):
    def shown(self, queue):
        queues = workspace_queues.list_review_queues(self.id)
        (key,) = [found.queue_id for found in queues if found.display_name == queue]
        asked = workspace_queues.resolve_effective_review_questions(self.id, key)
        return {found.title: found.instruction for found in asked}

    def create(self, name, instruction, buttons=("Pass", "Fail")):
        workspace_queues.create_review_question(
            self.id,
            title=name,
            type="FEEDBACK",
            input=workspace_queues.InputPassFail(*buttons),
            instruction=instruction,
            enable_comment=True,
        )

    def edit(self, name, instruction):
        (found,) = [q for q in workspace_queues.list_review_questions(self.id) if q.title == name]
        workspace_queues.update_review_question(self.id, found.question_id, instruction=instruction)


@pytest.fixture(params=["open source", "databricks"])
def ui(request):
    if request.param == "databricks":
        return Databricks(request.getfixturevalue("workspace").experiment_id)
    return OpenSource(request.getfixturevalue("experiment"))


def queue_with(rule):
    (case,) = jk.import_labels(cases(1, label=None), "tone").examples
    judges = [jk.policy_judge("tone", [rule], model=MODEL)] if rule else []
    add_to_queue("tone", [case.id], picked="random", judges=judges)


POLICY = jk.policy_judge("tone", ["Be kind.", "敬語で。"], ["It asks for a PIN."], model=MODEL)
OWN = make_judge(
    "tone",
    "Is {{ outputs }} polite?\n\nQuestion: {{ inputs }}\nBe strict: {{outputs}}",
    model=MODEL,
    feedback_value_type=Literal["pass", "fail"],
)


@pytest.mark.parametrize(
    ("judge", "expected"),
    [
        (
            POLICY,
            "Rules:\n(1) Be kind.\n(2) 敬語で。\n"
            "Fail the reply if any of these is true:\n(1) It asks for a PIN.",
        ),
        (
            jk.policy_judge("tone", ["Use {braces}."], model=MODEL, fields=["conversation"]),
            "Rules:\n(1) Use {braces}.",
        ),
        (OWN, "Is [the reply] polite?\nBe strict: [the reply]"),
        (scorers.Guidelines(guidelines=["Be kind."], model=MODEL), "Rules:\n(1) Be kind."),
        (scorers.Guidelines(guidelines="Be kind.", model=MODEL), "Rules:\n(1) Be kind."),
    ],
)
def test_a_policy_is_its_authors_words_and_nothing_that_was_learned(judge, expected):
    assert policy_of(judge) == expected
    assert policy_of(with_learned(judge, ["Fail a reply that says no."])) == expected


def test_a_threshold_says_which_scores_pass():
    clarity = faq_rubric(one_call=True)["clarity"]
    assert (
        policy_of(jk.with_threshold(clarity, 4)) == f"{policy_of(clarity)}\nA score >= 4 is a pass."
    )


def test_a_built_in_judge_without_guidelines_is_described():
    assert policy_of(scorers.Safety(model=MODEL)) == scorers.Safety(model=MODEL).description


@pytest.mark.parametrize("one_call", [False, True])
def test_a_criterion_has_only_its_own_description_and_examples(one_call):
    warmth = {"description": "Is it warm?\nReally?", "examples": [{"answer": "No.", "score": 1}]}
    rubric = faq_rubric(criteria={"tone": "Is it calm?", "warmth": warmth}, one_call=one_call)
    best = "Score from 1 (worst) to 5 (best).\n"
    assert policy_of(rubric["tone"]) == f"{best}Is it calm?"
    examples = "Examples:\n(1) Answer: No.\nScore: 1"
    assert policy_of(rubric["warmth"]) == f"{best}Is it warm?\nReally?\n{examples}"


@pytest.mark.parametrize("sentence", ["Never promise a date. ", "日付を約束しない。", "x", "👍"])
def test_an_instruction_of_any_length_fits_and_says_when_it_is_cut(sentence):
    for length in range(700, 1_100, 7):
        policy = (sentence * length)[:length]
        text = Question("tone", PASS_FAIL, policy, is_registered=True).instruction
        assert len(text) <= MAX_INSTRUCTION
        assert (policy in text) != ("Judges page" in text)
        assert "View full trace" in text


def test_a_routed_queue_explains_each_criterion_in_the_rubrics_order(ui, endpoint):
    endpoint.script = marked_scores
    scores = jk.score(faq_rubric(), [row(1, "2 2 2 2", reference="Thirty days.")])
    shown = ui.shown("faq (routed)")
    assert list(shown) == NAMES
    assert len(set(shown.values())) == 4
    assert all("1 (worst) to 5 (best)" in text for text in shown.values())
    assert "3: a detail is wrong" in shown["faq_accuracy"]
    info = mlflow.get_trace(scores.answers[0].trace_id).info
    assert "Thirty days." in info.request_preview
    assert "Its accuracy" not in str([shown, info.request_preview, info.response_preview])


@pytest.mark.parametrize("one_call", [False, True])
def test_review_takes_a_rubric_or_one_of_its_criteria(experiment, one_call):
    faq_rubric(one_call=one_call).register()
    jk.import_labels(cases(2, label=None), "other")
    ui = OpenSource(experiment)
    jk.review("faq_relevance", n=1)
    assert list(ui.shown("faq_relevance")) == ["faq_relevance"]
    queued = jk.review("faq")
    assert (queued.n, queued.name) == (2, "faq")
    assert "faq" in queued.evaluate
    assert "faq_accuracy" not in str(queued)
    assert list(ui.shown("faq")) == NAMES
    assert "2: only the topic is shared" in ui.shown("faq")["faq_relevance"]


def test_labels_under_a_rubrics_own_name_are_still_asked_for(experiment):
    faq_rubric().register()
    feedback(app_trace(), True, name="faq")
    app_trace("Another.")
    jk.review("faq")
    assert list(OpenSource(experiment).shown("faq")) == ["faq"]


def test_review_shows_the_registered_policy(experiment):
    jk.register_judge(with_learned(POLICY, ["Fail a reply that says no."]))
    app_trace()
    jk.review("tone")
    text = OpenSource(experiment).shown("tone")["tone"]
    assert text.startswith(policy_of(POLICY))
    assert "says no" not in text


def test_our_instruction_follows_the_policy_until_a_person_edits_it(ui):
    ui.create("tone", RELEASED)
    queue_with("Be kind.")
    assert "Be kind." in ui.shown("tone")["tone"]
    queue_with("Be brief.")
    queue_with(None)
    text = ui.shown("tone")["tone"]
    assert "Be brief." in text
    assert "Be kind." not in text
    ui.edit("tone", f"{text} Ask Abe.")
    queue_with("Be exact.")
    assert ui.shown("tone") == {"tone": f"{text} Ask Abe."}


@pytest.mark.parametrize("made", [("Mine.",), (None,), (RELEASED, ("Good", "Bad"))])
def test_a_question_that_a_person_made_or_changed_is_kept(ui, made):
    ui.create("tone", *made)
    queue_with("Be kind.")
    assert (ui.shown("tone")["tone"] or None) == made[0]
