"""Why a call gave no verdict, from the replies and errors that real providers send."""

import json

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from mlflow.exceptions import MlflowException
from mlflow.genai.scorers import Guidelines, make_scorer_ensemble, scorer

from mlflow_judgekit import JudgeError
from mlflow_judgekit.calling.replies import has_differing_verdicts, unreadable
from mlflow_judgekit.calling.stock import read_answer
from mlflow_judgekit.core.missing import NAMES
from mlflow_judgekit.core.verdict import Verdict
from testbed.endpoint import Endpoint, completion, refusal
from tests.support.scoring import chat_judge, examples, first, only, score, values

pytestmark = pytest.mark.usefixtures("quick_retries")

PASS, FAIL = (json.dumps({"result": value, "rationale": "r"}) for value in ("pass", "fail"))
DRAFT = f"<think>\n```json\n{FAIL}\n```\nNo, wait.</think>\n"


def fenced(text):
    return f"```json\n{text}\n```"


@pytest.fixture(params=["pooled", "as itself"])
def route(request, monkeypatch):
    if request.param == "as itself":
        monkeypatch.setattr("mlflow_judgekit.calling.stock.is_chat_judge", lambda judge: False)


def outcome(endpoint, reply, judge=None):
    """Return the verdict on a case that always gets `reply`, and the calls that it took."""
    endpoint.script = lambda call: reply() if "answer 0." in call.user else "pass"
    (verdict,) = score(judge or chat_judge(), examples(2))["id-0"]
    return verdict, len(endpoint.calls) - 1


@pytest.mark.parametrize(
    ("reply", "cause", "calls"),
    [
        (lambda: completion("", "length"), "cut_off", 1),
        (lambda: completion("<think>Let me", "length"), "cut_off", 1),
        (lambda: completion(None, refusal="I cannot help with that."), "refused", 1),
        (lambda: completion(None, "content_filter"), "filtered", 1),
        (lambda: completion([{"type": "reasoning", "summary": []}]), "thinking", 1),
    ],
)
def test_a_cause_that_only_the_whole_reply_shows(endpoint, reply, cause, calls):
    verdict, made = outcome(endpoint, reply)
    assert (verdict.value, verdict.cause, made) == (None, cause, calls)
    assert NAMES[cause] in verdict.error


@pytest.mark.parametrize(
    ("reply", "cause", "calls"),
    [
        (lambda: completion(PASS[:-2], "length"), "cut_off", 1),
        (lambda: completion(f"<think>Hmm.</think>{PASS}"), "thinking", 1),
        (lambda: completion(f"Sure: {PASS}"), "thinking", 3),
        (lambda: completion(DRAFT + fenced(PASS)), "two_verdicts", 1),
        (lambda: completion(DRAFT + PASS), "two_verdicts", 1),
        (lambda: completion(DRAFT + '{"result": "pass"}'), "two_verdicts", 1),
        (lambda: completion(f"{fenced(FAIL)}\nOr rather:\n{fenced(PASS)}"), "two_verdicts", 1),
        (lambda: completion("It passes."), "invalid_json", 3),
        (lambda: completion(""), "empty", 3),
        (lambda: refusal(400, "It triggered the content management policy."), "filtered", 1),
        (lambda: refusal(400, "This model's maximum context length is 8 tokens."), "too_long", 1),
        (lambda: refusal(504, "Gateway timeout."), "unavailable", 8),
        (lambda: refusal(400, "No."), "other", 1),
    ],
)
@pytest.mark.usefixtures("route")
def test_a_cause_that_will_repeat_is_paid_for_once(endpoint, reply, cause, calls):
    verdict, made = outcome(endpoint, reply)
    assert (verdict.value, verdict.cause, made) == (None, cause, calls)


@pytest.mark.parametrize(
    ("stop", "content", "cause"),
    [
        ("max_tokens", [{"type": "text", "text": "{"}], "cut_off"),
        ("refusal", [], "refused"),
    ],
)
def test_anthropics_reasons_for_stopping(monkeypatch, stop, content, cause):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic-key")
    reply = {"id": "1", "model": "m", "role": "assistant", "stop_reason": stop, "content": content}
    reply["usage"] = {"input_tokens": 3, "output_tokens": 2}
    with Endpoint(lambda call: web.json_response(reply), route="/messages") as proxy:
        with pytest.raises(JudgeError, match=NAMES[cause]):
            only(chat_judge(model="anthropic:/m", base_url=proxy.chat_url))
        assert len(proxy.calls) == 1


@pytest.mark.parametrize("kind", ["built-in", "ensemble", "inside code"])
def test_no_kind_of_scorer_is_graded_on_a_draft(endpoint, kind):
    @scorer
    def inside_code(inputs, outputs):
        return chat_judge()(inputs=inputs, outputs=outputs).value == "pass"

    built_in = Guidelines(guidelines="Be kind.", model="openai:/m")
    judge = {
        "built-in": lambda: built_in,
        "ensemble": lambda: make_scorer_ensemble(
            name="both", scorers=[built_in], ensemble_fn="majority_vote"
        ),
        "inside code": lambda: inside_code,
    }[kind]()
    wavering = (DRAFT + fenced(PASS)).replace("pass", "yes").replace("fail", "no")
    endpoint.script = lambda call: completion(wavering) if "answer 0." in call.user else "yes"
    verdicts = score(judge, examples(2))
    assert [(row[0].value is None, row[0].cause) for row in verdicts.values()] == [
        (True, "two_verdicts"),
        (False, None),
    ]


def test_mlflow_itself_still_takes_the_draft(endpoint):
    only(Guidelines(guidelines="Be kind.", model="openai:/m"))
    endpoint.script = lambda call: completion(DRAFT + fenced(PASS))
    assert chat_judge()(inputs="q", outputs="a").value == "fail"


@pytest.mark.parametrize(
    "text",
    [
        DRAFT + fenced(FAIL.replace("fail", "FAIL")),
        f'The tool gave {{"result": 42}} here.\n{fenced(FAIL)}',
        json.dumps({"result": "fail", "rationale": "r", "quoted": json.loads(PASS)}),
    ],
)
@pytest.mark.usefixtures("route")
def test_one_verdict_said_twice_or_beside_a_quotation_stands(endpoint, text):
    assert outcome(endpoint, lambda: completion(text))[0].value == "fail"


@given(st.lists(st.sampled_from([PASS, FAIL, DRAFT, "```", "{", '"', "\n", "é"])).map("".join))
def test_no_rationale_makes_a_second_verdict_and_any_text_has_a_cause(text):
    reply = json.dumps({"result": "pass", "rationale": text})
    assert read_answer(reply)[0] == "pass"
    assert not has_differing_verdicts(reply)
    assert unreadable(text, Verdict()).cause in NAMES


@pytest.mark.parametrize("status", [408, 504, 529])
def test_what_mlflow_does_not_retry_is_retried(endpoint, status):
    judge = Guidelines(guidelines="Be kind.", model="openai:/m")
    endpoint.script = first(3, lambda call: refusal(status, "Overloaded"), lambda call: "yes")
    with pytest.raises(MlflowException, match="Overloaded"):
        judge(inputs="q", outputs="a")
    assert len(endpoint.calls) == 1
    assert only(judge).value == "yes"


@pytest.mark.parametrize(
    "said",
    [
        "Unsupported value: 'temperature' does not support 0 with this model.",
        "Unsupported parameter: 'temperature' is not supported with this model.",
        "BAD_REQUEST: Model m does not support the temperature parameter.",
        "`temperature` is deprecated for this model.",
    ],
)
@pytest.mark.usefixtures("route")
def test_a_refused_setting_is_named_after_one_call(endpoint, monkeypatch, said):
    monkeypatch.setattr("mlflow_judgekit.calling.dispatch.LONE_SECONDS", 60)
    endpoint.script = lambda call: refusal(400, said)
    judge = chat_judge(inference_params={"n": 1, "temperature": 0})
    with pytest.raises(JudgeError, match="refuses the setting 'temperature'"):
        score(judge, examples(50), 5, concurrency=100)
    assert len(endpoint.calls) == 1


def test_a_long_case_is_not_blamed_on_a_setting(endpoint):
    said = "'max_tokens' is too large. This model's maximum context length is 4096 tokens."
    endpoint.script = lambda call: refusal(400, said) if "answer 0." in call.user else "pass"
    judge = chat_judge(inference_params={"max_tokens": 99})
    assert values(score(judge, examples(2))) == [None, "pass"]


@pytest.mark.usefixtures("route")
def test_a_missing_serving_endpoint_gets_the_workspaces_remedy(endpoint, monkeypatch):
    monkeypatch.setenv("DATABRICKS_HOST", endpoint.url.removesuffix("/v1"))
    said = {"error_code": "ENDPOINT_NOT_FOUND", "message": "The given endpoint does not exist."}
    endpoint.script = lambda call: web.json_response(said, status=404)
    with pytest.raises(JudgeError, match="Serving page") as error:
        only(chat_judge(model="databricks:/gone"))
    assert "OPENAI" not in str(error.value)
