"""Verdicts from the last hour stand in for calls, but never for two, and never where unfair."""

import itertools
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from mlflow.entities import Feedback
from mlflow.genai import make_judge, scorer
from mlflow.genai.scorers import Guidelines

from mlflow_judgekit import JudgeError
from mlflow_judgekit.calling import recent
from mlflow_judgekit.calling.recent import Purpose
from mlflow_judgekit.calling.recent_file import recent_path
from mlflow_judgekit.calling.runner import Batch, Runner
from mlflow_judgekit.core.verdict import Usage
from testbed.endpoint import Endpoint, completion, refusal, verdict
from tests.support.scoring import chat_judge, examples, first

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture(autouse=True)
def numbered(endpoint):
    """Every reply's rationale is a number of its own."""
    numbers = itertools.count()
    endpoint.script = lambda call: verdict("yes", str(next(numbers)))


def ask(repeats=1, judge=None, cases=None, *, reuse=True, purpose=Purpose.MEASURE, **limits):
    batch = Batch(judge or chat_judge(), cases or examples(4), repeats, purpose=purpose)
    with Runner("task", reuse=reuse, **limits) as runner:
        (table,) = runner.score_many([batch])
    return [each for row in table.values() for each in row]


def built_in_judge():
    return Guidelines(name="tone", guidelines=["Be kind."], model="openai:/scripted")


def replies(verdicts):
    return [each.rationale for each in verdicts]


def reused(verdicts):
    return sum(each.reused for each in verdicts)


def test_only_a_job_that_may_reuse_does_and_it_takes_the_latest(endpoint):
    ask(2, reuse=False)
    latest = ask(2, reuse=False)
    assert replies(ask(2, max_calls=0)) == replies(latest)
    assert len(endpoint.calls) == 16


def test_one_reply_never_stands_for_two_repeats_sides_or_copies(endpoint):
    ask(3)
    cases = [*examples(4), replace(examples(4)[0], id="copy")]
    with Runner("task", reuse=True) as runner:
        tables = runner.score_many([Batch(chat_judge(), cases, 1, side) for side in "ab"])
        tables += runner.score_many([Batch(chat_judge(), cases, 2, "a", first_run=1)])
    every = replies(each for table in tables for row in table.values() for each in row)
    assert len(set(every)) == len(every) == 20
    assert (runner.reused, runner.calls) == (12, 8)


def test_a_continued_job_does_not_meet_its_own_replies_again(endpoint):
    working = endpoint.script
    endpoint.script = first(3, working, lambda call: refusal(401, "Who?"))
    with pytest.raises(JudgeError):
        ask(2, concurrency=1)
    endpoint.script = working
    assert len(set(replies(ask(2)))) == 8


def test_usage_counts_only_what_was_paid_now():
    ask(2)
    usage = Usage.of(ask(3))
    assert (usage.verdicts, usage.reused, usage.input_tokens) == (4, 8, 400)
    free = Usage.of(ask(3))
    assert (free.verdicts, free.input_tokens, free.cost) == (0, 0, 0)
    assert free.latency_median


def test_the_judge_the_address_and_the_text_must_be_the_same(monkeypatch):
    ask()
    assert reused(ask(cases=[replace(c, id=f"other {c.id}") for c in examples(4)])) == 4
    assert not reused(ask(cases=[replace(c, outputs=f"{c.outputs}!") for c in examples(4)]))
    assert not reused(ask(judge=chat_judge(inference_params={"temperature": 1})))
    with Endpoint() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        assert not reused(ask())


def test_a_built_in_is_reused_and_code_is_not(endpoint):
    built_in = built_in_judge()
    inner = make_judge("inner", "Is {{ outputs }} kind?", model="openai:/scripted")

    @scorer
    def wrapper(outputs):
        return inner(outputs=outputs).value

    for judge, expected in ((built_in, 4), (wrapper, 0)):
        ask(judge=judge)
        assert reused(ask(judge=judge)) == expected


def test_verdicts_that_guided_a_choice_serve_only_other_choices():
    measured = ask(2)
    guiding = ask(purpose=Purpose.CHOOSE)
    assert set(replies(ask())) == set(replies(measured)) - set(replies(guiding))
    chosen = ask(4, purpose=Purpose.CHOOSE)
    assert (reused(chosen), reused(ask(4, purpose=Purpose.CHOOSE)), reused(ask())) == (8, 16, 0)


def test_a_batch_that_stands_alone_neither_takes_nor_gives():
    ask()
    assert not reused(ask(purpose=Purpose.ALONE))
    assert reused(ask(2)) == 4


def test_a_failed_call_is_made_again(endpoint):
    working = endpoint.script
    endpoint.script = first(1, lambda call: refusal(400, "No."), working)
    assert sum(bool(each.error) for each in ask(10)) == 1
    again = ask(10)
    assert (reused(again), any(each.error for each in again)) == (39, False)


def test_reuse_does_not_hide_how_often_a_judge_fails(endpoint):
    numbers = itertools.count()
    cut_off = lambda: completion('{"result', finish_reason="length")  # noqa: E731
    endpoint.script = lambda call: cut_off() if next(numbers) % 5 == 4 else "yes"
    ask(10)
    again = ask(5)
    assert (reused(again), sum(bool(each.error) for each in again)) == (0, 4)


def test_replies_of_an_earlier_model_are_dropped(endpoint):
    ask()
    renamed = verdict("yes").text.replace('"model": "scripted"', '"model": "newer"')
    endpoint.script = lambda call: type(verdict(""))(text=renamed, content_type="application/json")
    ask(cases=examples(1), reuse=False)
    assert reused(ask()) == 1


def test_a_model_that_is_renamed_within_one_job_leaves_only_its_new_replies(endpoint):
    endpoint.script = first(
        3, lambda call: verdict("no", model="old"), lambda call: verdict("yes", model="new")
    )
    ask(concurrency=1)
    again = ask()
    assert (reused(again), {each.value for each in again}) == (1, {"yes"})


def test_one_more_fingerprint_beside_the_known_one_is_the_same_model(endpoint):
    endpoint.script = lambda call: verdict("yes", fingerprint="a")
    ask()
    endpoint.script = first(1, lambda call: verdict("yes", fingerprint="b"), endpoint.script)
    assert (reused(ask(2)), reused(ask(2))) == (4, 8)


@pytest.mark.parametrize(("seconds", "expected"), [(3500, 4), (3700, 0), (-3600, 0)])
def test_verdicts_expire_and_are_erased(endpoint, monkeypatch, seconds, expected):
    working, endpoint.script = endpoint.script, lambda call: verdict("yes", "An old secret.")
    ask()
    endpoint.script, later = working, time.time() + seconds
    # A file that is in use is kept, so its old rows must go one by one.
    os.utime(recent_path(), (later, later))
    monkeypatch.setattr(recent.time, "time", lambda: later)
    assert reused(ask()) == expected
    assert (b"An old secret." in recent_path().read_bytes()) == bool(expected)


def test_the_file_is_private_and_holds_no_key_or_case():
    ask(judge=chat_judge(extra_headers={"X-Api-Key": "header-secret"}))
    path = recent_path()
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    for text in ("test-key", "header-secret", examples(1)[0].outputs):
        assert text.encode() not in path.read_bytes()


@pytest.mark.parametrize("judge", [chat_judge, built_in_judge])
def test_a_key_that_a_rationale_echoes_is_not_kept(endpoint, monkeypatch, judge):
    monkeypatch.setenv("OPENAI_API_KEY", key := "0123456789abcdefghij")
    endpoint.script = lambda call: verdict("yes", f"Saw {call.headers['Authorization']}.")
    assert set(replies(ask(judge=judge()))) == {"Saw Bearer [hidden]."}
    assert key.encode() not in recent_path().read_bytes()


def test_a_key_is_hidden_in_the_verdict_too_and_a_quoted_one_stays(monkeypatch):
    monkeypatch.setenv("PROXY_API_KEY", key := "0123456789abcdefghij")

    @scorer
    def echo(outputs):
        return Feedback(value=f"Key {key}", rationale="The reply shows sk-abcdef123456.")

    answers = {(each.value, each.rationale) for each in ask(judge=echo)}
    assert answers == {("Key [hidden]", "The reply shows sk-abcdef123456.")}


def test_a_key_is_hidden_among_several_scores_and_a_setting_that_is_a_verdict_stays(monkeypatch):
    monkeypatch.setenv("PROXY_API_KEY", key := "0123456789abcdefghij")
    monkeypatch.setenv("ROUTING_KEY", team := "billing_and_refunds")

    @scorer
    def echo(outputs):
        return Feedback(value={"team": team, "notes": [f"Key {key}"]})

    assert ask(judge=echo)[0].value == {"team": team, "notes": ["Key [hidden]"]}


def test_a_key_that_is_made_of_words_is_hidden_too(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "my_own_proxy_password")
    endpoint.script = lambda call: verdict("yes", f"Saw {call.headers['Authorization']}.")
    assert set(replies(ask())) == {"Saw Bearer [hidden]."}


def test_a_damaged_or_unusable_file_costs_only_calls(caplog):
    ask()
    recent_path().write_bytes(b"not a database" * 100)
    assert not reused(ask())
    assert "cannot be used" in caplog.text
    ask()
    assert reused(ask()) == 4
    recent_path().unlink()
    recent_path().mkdir()
    assert len(ask()) == 4


def test_another_process_reuses_them(endpoint):
    ask()
    program = "from tests.calling.test_reuse import *; assert reused(ask()) == 4"
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)
    assert len(endpoint.calls) == 4
