import asyncio
import email.utils
import gc
import itertools
import random
import threading
import time

import pytest

from mlflow_judgekit import BudgetError, InputError, JudgeError, policy_judge
from mlflow_judgekit.calling import pace, retries
from mlflow_judgekit.calling.failures import retry_after
from mlflow_judgekit.calling.runner import Batch, Runner
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.secrets import redact
from mlflow_judgekit.core.verdict import Usage
from testbed.endpoint import after, completion, refusal, reset
from tests.support.scoring import chat_judge, examples, first, only, score, values

pytestmark = pytest.mark.usefixtures("quick_retries")


def test_each_verdict_lands_on_its_own_example(endpoint):
    endpoint.script = lambda call: after(random.random() / 100, call.user)
    reported = []

    def note(example, verdicts):
        reported.append((example.id, len(verdicts), threading.current_thread()))

    with Runner("task") as runner:
        table = runner.score(chat_judge(), examples(30), 3, on_case=note)
    assert list(table) == [example.id for example in examples(30)]
    assert all(e.outputs in v.value for e in examples(30) for v in table[e.id])
    assert sorted(reported) == sorted((key, 3, threading.current_thread()) for key in table)
    assert runner.calls == len(endpoint.calls) == 90


def test_complete_cases_are_reported_when_a_run_stops(endpoint):
    endpoint.script = first(5, lambda call: "pass", lambda call: refusal(401, "Who?"))
    reported = []
    with Runner(None, concurrency=1) as runner, pytest.raises(JudgeError) as error:
        runner.score(chat_judge(), examples(30), 1, on_case=lambda case, _: reported.append(case))
    assert len(reported) == 5
    # Without a journal there is nothing to continue from.
    assert "same command" not in str(error.value)


def test_a_complete_case_is_reported_while_other_calls_hang(endpoint, monkeypatch):
    monkeypatch.setattr("mlflow_judgekit.calling.completion.REPORT_SECONDS", 0.4)
    endpoint.script = first(1, lambda call: "pass", lambda call: after(3600))

    def interrupt(case, verdicts):
        raise InterruptedError

    with Runner(None, concurrency=1) as runner, pytest.raises(InterruptedError):
        runner.score(chat_judge(), examples(30), 1, on_case=interrupt)
    assert len(endpoint.calls) <= 2


def test_the_garbage_collectors_setting_is_restored():
    before = gc.get_threshold()
    outer, inner = Runner(None).__enter__(), Runner(None).__enter__()
    outer.__exit__(None)
    inner.__exit__(None)
    assert gc.get_threshold() == before


def test_only_the_same_judge_example_and_phase_share_a_call(endpoint):
    twins = [Case("a", "q", "a"), Case("b", "q", "a")]
    with Runner("task") as runner:
        batches = [Batch(chat_judge(), twins, 2, phase) for phase in ("x", "x", "y")]
        assert runner.count(batches) == 8
        runner.score_many(batches)
        runner.score(chat_judge(), twins, 3, "x")
        assert runner.score(chat_judge(), []) == {}
    assert len(endpoint.calls) == 10


def test_it_works_inside_a_running_event_loop(endpoint):
    async def cell():
        return only(chat_judge())

    assert asyncio.run(cell()).value == "pass"


def test_an_explicit_cap_is_reached_after_one_reply_and_holds_across_models(endpoint):
    endpoint.script = first(1, lambda call: "pass", lambda call: after(0.5))
    with Runner("task", concurrency=60) as runner:
        runner.score_many([Batch(chat_judge(model=f"openai:/{m}"), examples(70)) for m in "ab"])
    assert endpoint.most_at_once == 60


def test_concurrency_starts_low_rises_and_is_kept_with_the_connections(endpoint):
    endpoint.script = lambda call: after(0.3)
    with Runner("task") as runner:
        runner.score(chat_judge(), examples(16), 1)
        assert endpoint.most_at_once == 16
        ports = {id(call.request.protocol) for call in endpoint.calls}
        runner.score(chat_judge("Another {{ outputs }}"), examples(32), 1)
    assert endpoint.most_at_once == 32
    assert ports < {id(call.request.protocol) for call in endpoint.calls[16:]}


@pytest.mark.parametrize("concurrency", [None, 200])
def test_it_backs_off_to_what_the_provider_allows(endpoint, concurrency):
    busy = []

    async def script(call):
        if len(busy) >= 4:
            return refusal(429, "Rate limit reached.", {"Retry-After": "0.02"})
        busy.append(call)
        await asyncio.sleep(0.01)
        busy.pop()
        return "pass"

    endpoint.script = script
    assert values(score(chat_judge(), examples(300), concurrency=concurrency)) == ["pass"] * 300
    assert len(endpoint.calls) < 450


def test_nothing_is_sent_before_retry_after(endpoint):
    endpoint.script = first(16, lambda call: refusal(429, "Slow down.", {"Retry-After": "0.4"}))
    assert values(score(chat_judge(), examples(30))) == ["pass"] * 30
    assert endpoint.calls[16].arrived - endpoint.calls[0].arrived >= 0.4


def test_retry_after_may_be_a_date_or_nonsense():
    soon = email.utils.formatdate(time.time() + 100, usegmt=True)
    assert 90 < retry_after({"Retry-After": soon}) <= 100
    assert retry_after({"Retry-After-Ms": "250", "Retry-After": "1"}) == 0.25
    assert retry_after({"Retry-After": "soon"}) is None


def test_faults_lose_no_verdict(endpoint, monkeypatch):
    monkeypatch.setattr(pace, "MIN_DEADLINE", 0.2)
    faults = {
        **dict.fromkeys(range(0, 400, 10), lambda c: refusal(429, "Rate limit reached.")),
        **dict.fromkeys(range(1, 400, 20), lambda c: refusal(500, "The model was not found.")),
        **dict.fromkeys(range(2, 400, 30), reset),
        **dict.fromkeys((3, 103), lambda c: after(3600)),
    }
    count = itertools.count()
    endpoint.script = lambda call: faults.get(next(count), lambda c: "pass")(call)
    with Runner("task") as runner:
        assert values(runner.score(chat_judge(), examples(40))) == ["pass"] * 200
    refused = len(range(0, len(endpoint.calls), 10))
    assert runner.calls + refused == len(endpoint.calls) > 230


def test_mlflows_timeout_is_the_deadline(endpoint, monkeypatch):
    monkeypatch.setenv("MLFLOW_GATEWAY_ROUTE_TIMEOUT_SECONDS", "1")
    endpoint.script = first(1, lambda call: after(3600))
    assert only(chat_judge()).value == "pass"


def test_an_unparsable_reply_is_asked_again_and_paid_for(endpoint):
    endpoint.script = first(1, lambda call: completion("Hmm."))
    verdict = only(chat_judge())
    assert (verdict.value, verdict.raw, verdict.error) == ("pass", None, None)
    assert (verdict.reasks, verdict.input_tokens) == (1, 200)


@pytest.mark.parametrize(
    ("reply", "tries"),
    [
        (lambda: completion("Hmm."), 3),
        (lambda: refusal(400, "This model's maximum context length is 8 tokens."), 1),
        (lambda: refusal(403, "Blocked by the content policy."), 1),
        (lambda: refusal(429, "Request too large for gpt-5.4 on tokens per min."), 1),
        (lambda: refusal(500, "Oops."), 8),
    ],
)
def test_bad_examples_at_the_start_get_no_verdict_and_stop_nothing(endpoint, reply, tries):
    cases = [Case(str(i), "q", "bad" if i < 20 else "good") for i in range(40)]
    endpoint.script = lambda call: reply() if "bad" in call.user else after(0.05)
    table = score(chat_judge(), cases)
    assert values(table) == [None] * 20 + ["pass"] * 20
    assert len(endpoint.calls) == 20 + 20 * tries
    (failed,) = table["0"]
    assert failed.error
    assert (failed.raw, failed.reasks) == (("Hmm.", 2) if tries == 3 else (None, 0))
    assert Usage.of(v for row in table.values() for v in row).cost > 0


@pytest.mark.parametrize("concurrency", [None, 320])
@pytest.mark.parametrize(
    ("status", "message", "code", "headers", "remedy"),
    [
        (401, "Incorrect API key provided", "invalid_api_key", None, "OPENAI_API_KEY"),
        (403, "Invalid access token.", None, None, "DATABRICKS_TOKEN"),
        (403, "Forbidden", None, None, "OPENAI_API_KEY"),
        (404, "The model `x` does not exist", None, None, "model's name"),
        (400, "invalid model ID", None, None, "model's name"),
        (400, "temperature is not supported", None, None, "no call gave a verdict"),
        (429, "Pay up", "insufficient_quota", None, "quota"),
        (429, "You exceeded your current quota", None, None, "quota"),
        (429, "Daily limit", None, {"Retry-After": "7200"}, "7,200 seconds"),
        (402, "Insufficient Balance", None, None, "quota"),
    ],
)
def test_a_hopeless_run_stops_within_40_calls(
    endpoint, concurrency, status, message, code, headers, remedy
):
    endpoint.script = lambda call: refusal(status, message, headers, code)
    with pytest.raises(JudgeError, match=remedy) as error:
        score(chat_judge(), examples(200), 5, concurrency=concurrency)
    assert message in str(error.value)
    assert len(endpoint.calls) <= 16


def test_a_chosen_concurrency_does_not_wait_for_the_first_verdict(endpoint):
    async def script(call):
        while len(endpoint.calls) < 40:
            await asyncio.sleep(0.01)
        return "pass"

    endpoint.script = script
    assert values(score(chat_judge(), examples(40), concurrency=40)) == ["pass"] * 40
    assert endpoint.most_at_once >= 39


def test_a_refusal_that_quotes_an_example_is_not_taken_for_a_bad_key(endpoint):
    quoted = "Cannot process: 'an unauthorized charge'"
    endpoint.script = first(1, lambda call: refusal(422, quoted))
    assert values(score(chat_judge(), examples(30))).count("pass") == 29


def test_a_key_that_expires_under_another_status_stops_the_run(endpoint):
    endpoint.script = first(5, lambda call: "pass", lambda call: refusal(400, "API key expired."))
    with pytest.raises(JudgeError, match="API key expired"):
        score(chat_judge(), examples(200), 5)
    assert len(endpoint.calls) <= 5 + 40


def test_an_endpoint_that_never_replies_stops_the_run(endpoint, monkeypatch):
    monkeypatch.setenv("MLFLOW_GATEWAY_ROUTE_TIMEOUT_SECONDS", "1")
    endpoint.script = lambda call: after(3600)
    with pytest.raises(JudgeError, match="No reply came within 1 s"):
        score(chat_judge(), examples(100))
    assert len(endpoint.calls) <= 40


def test_a_limit_for_each_minute_is_no_spent_quota(endpoint):
    message = "You exceeded your current quota. Please retry in 2s."
    endpoint.script = first(1, lambda call: refusal(429, message))
    assert only(chat_judge()).value == "pass"


def test_endless_429s_stop_the_run(endpoint, monkeypatch):
    monkeypatch.setattr(retries, "THROTTLE_PATIENCE", 0.05)
    endpoint.script = lambda call: refusal(429, "Rate limit reached.")
    with pytest.raises(JudgeError, match="Rate limit reached"):
        score(chat_judge(), examples(100))


@pytest.mark.parametrize("reply", [lambda: completion("Hmm."), lambda: refusal(503, "Hmm.")])
@pytest.mark.parametrize("count", [1, 500])
def test_a_run_in_which_nothing_answers_is_an_error(endpoint, reply, count):
    endpoint.script = lambda call: reply()
    with pytest.raises(JudgeError, match="Hmm"):
        score(chat_judge(), examples(count), 2)
    assert len(endpoint.calls) < 300


def test_an_outage_stops_the_run_instead_of_emptying_it(endpoint):
    endpoint.script = first(5, lambda call: "pass", lambda call: refusal(503, "Down."))
    with pytest.raises(JudgeError, match=r"(?s)stopped answering.*continue from here"):
        score(chat_judge(), examples(500))


@pytest.mark.parametrize("model", ["openai:/m", "databricks:/m"])
def test_an_endpoint_that_is_down_says_so(monkeypatch, model):
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    with pytest.raises(JudgeError, match=r"(?s)127\.0\.0\.1:9.*server is running"):
        score(chat_judge(model=model), examples(100))


@pytest.mark.parametrize("key", ["", "two\nlines-of-secret"])
def test_a_missing_or_broken_key_is_refused_before_any_call(endpoint, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with Runner("task") as runner, pytest.raises(JudgeError, match="OPENAI_API_KEY") as error:
        runner.check([Batch(chat_judge(), examples(1))])
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("url", ["localhost:9/v1", "http://", "ftp://127.0.0.1:9"])
def test_a_malformed_address_is_an_error(endpoint, url):
    with pytest.raises(JudgeError, match="base_url"):
        only(chat_judge(base_url=url))


def test_a_key_that_the_provider_echoes_is_hidden(endpoint):
    endpoint.script = lambda call: refusal(401, f"No: {call.headers} {call.request.path_qs}")
    url = f"{endpoint.url}/chat/completions?code=in-the-query"
    with pytest.raises(JudgeError) as error:
        only(chat_judge(base_url=url, extra_headers={"X-Pass": "in-a-header"}))
    for secret in ("test-key", "in-a-header", "in-the-query"):
        assert secret not in str(error.value)
    assert redact("Incorrect key: sk-proj-****abcd") == "Incorrect key: [hidden]"


def test_a_plan_over_the_budget_is_refused_before_any_call(endpoint):
    with pytest.raises(BudgetError, match=r"needs 20 .* max_calls is 19"):
        score(chat_judge(), examples(4), 5, max_calls=19)
    assert not endpoint.calls
    assert len(values(score(chat_judge(), examples(4), 5, max_calls=20))) == 20


@pytest.mark.parametrize("address", ["environment", "chat_url"])
def test_a_429_does_not_use_up_the_budget(endpoint, address):
    endpoint.script = first(30, lambda call: refusal(429, "Rate limit reached."))
    judge = chat_judge(**({"base_url": endpoint.chat_url} if address == "chat_url" else {}))
    assert values(score(judge, examples(20), max_calls=20)) == ["pass"] * 20
    assert len(endpoint.calls) == 50


def test_429s_end_although_they_are_free(endpoint, monkeypatch):
    monkeypatch.setattr(retries, "LONGEST_WAIT", 0.001)
    endpoint.script = lambda call: refusal(429, "Rate limit reached.")
    with pytest.raises(JudgeError, match="no call gave a verdict"):
        score(chat_judge(), examples(1), max_calls=1)
    assert len(endpoint.calls) == 30


def test_retries_count_against_the_budget(endpoint):
    endpoint.script = first(10, lambda call: refusal(500, "Oops."))
    with pytest.raises(BudgetError, match="retries"):
        score(chat_judge(), examples(20), max_calls=25)
    assert len(endpoint.calls) == 25
    score(chat_judge(), examples(20), max_calls=5)


@pytest.mark.parametrize(
    "options",
    [
        *({"concurrency": value} for value in (0, 10**6, "8")),
        *({"max_calls": value} for value in (-1, 1.5)),
        *({"repeats": value} for value in (0, True, 10**9)),
        {"cases": examples(2000), "repeats": 1000},
        {"cases": examples(1) * 2},
        {"judge": print},
    ],
)
def test_bad_arguments_are_refused(endpoint, options):
    with pytest.raises(InputError):
        score(**{"judge": chat_judge(), "cases": examples(1)} | options)
    assert not endpoint.calls


def test_an_example_that_lacks_a_field_is_not_sent(endpoint):
    lacking = Case("lacking", inputs="q")
    table = score(chat_judge(), [*examples(1), lacking])
    assert "no outputs" in table["lacking"][0].error
    with pytest.raises(InputError, match="needs outputs"):
        only(chat_judge(), lacking)
    assert len(endpoint.calls) == 1


def test_a_policy_judge_runs_on_outputs_alone(endpoint):
    judge = policy_judge("policy", ["Be kind."], model="openai:/m")
    assert only(judge, Case("a", outputs="Hello")).value == "pass"
    assert 'inputs: ""' in endpoint.calls[0].user


def test_a_person_sees_the_calls_progress(endpoint, capsys, monkeypatch):
    monkeypatch.setattr("mlflow_judgekit.report.progress.in_notebook", lambda: True)
    with Runner(None) as runner:
        runner.score(chat_judge(), examples(3), repeats=2)
    shown = capsys.readouterr()
    assert shown.err.startswith("\rModel calls 0/6")
    assert "\n" not in shown.err
    assert not shown.out
