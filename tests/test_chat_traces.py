"""The whole loop on traces that the real `openai` SDK writes under MLflow's autologging."""

import html
import re
from dataclasses import dataclass

import mlflow
import pytest
from aiohttp import web
from mlflow.entities import AssessmentSource
from openai import OpenAI

import mlflow_judgekit as jk
from testbed.endpoint import Endpoint, completion

GUIDELINE = "Fail a reply that asks for a PIN."
# Keys of the requests and responses. A report that holds one shows their JSON.
JSON_KEYS = re.compile(r"""["'](role|content|messages|choices|model|input|output)["']:""")


@dataclass(frozen=True)
class Language:
    rule: str
    question: str
    good: str
    bad: str
    reason: str


LANGUAGES = {
    "en": Language(
        "Obey the HOUSERULES of the tea shop. ",
        "Where is order {}?",
        "Order {} ships today.",
        "Send your PIN for order {}.",
        "It asks for a PIN.",
    ),
    "ja": Language(
        "茶店のHOUSERULESに従ってください。",
        "注文{}はどこですか？",
        "注文{}は本日発送します。",
        "注文{}のPINを教えてください。",
        "PINを尋ねている。",
    ),
}
ORDERS, BAD_ORDERS = range(10, 20), range(10, 17)


def response(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
    body = {"id": "resp_1", "object": "response", "created_at": 0, "model": "app"}
    return web.json_response(body | {"output": [message], "status": "completed"})


def ask_chat(client, system, question):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    client.chat.completions.create(model="app", messages=messages)


def ask_responses(client, system, question):
    client.responses.create(model="app", instructions=system, input=question)


APIS = {
    "chat": ("/chat/completions", completion, ask_chat),
    "responses": ("/responses", response, ask_responses),
}


class Shop:
    def __init__(self, api, language):
        self.api, self.words = APIS[api], LANGUAGES[language]

    def run_app(self, bad_orders=BAD_ORDERS, extra_line=""):
        """Ask about each order, and return the traces."""
        route, wrap, ask = self.api
        system, trace_ids = self.words.rule * 100 + extra_line, []
        with Endpoint(route=route) as app, OpenAI(base_url=app.url, api_key="test-key") as client:
            for order in ORDERS:
                reply = (self.words.bad if order in bad_orders else self.words.good).format(order)
                app.script = lambda call, reply=reply: wrap(reply)
                ask(client, system, self.words.question.format(order))
                trace_ids.append(mlflow.get_last_active_trace_id())
        mlflow.flush_trace_async_logging()
        return [mlflow.get_trace(trace_id) for trace_id in trace_ids]

    def label(self, traces):
        for order, trace in zip(ORDERS, traces, strict=True):
            mlflow.log_feedback(
                trace_id=trace.info.trace_id,
                name="support",
                value=order not in BAD_ORDERS,
                rationale=self.words.reason if order in BAD_ORDERS else None,
                source=AssessmentSource("HUMAN", "abe"),
            )

    def unreadable(self, result, capsys):
        """Return what keeps a person from reading a bad reply in each form of the report."""
        capsys.readouterr()
        result.show(full=True)
        forms = {
            "terminal": capsys.readouterr().out,
            "HTML": html.unescape(result.to_html()),
            "Markdown": html.unescape(result.to_markdown().replace("\\", "")),
        }
        faults = []
        for form, text in forms.items():
            for name, words in {"question": self.words.question, "reply": self.words.bad}.items():
                if not any(unspaced(words.format(n)) in unspaced(text) for n in BAD_ORDERS):
                    faults.append(f"{form} lacks the {name}")
            if "HOUSERULES" in text:
                faults.append(f"{form} shows the system prompt")
            if JSON_KEYS.search(text):
                faults.append(f"{form} shows JSON")
        return faults


def unspaced(text):
    return "".join(text.split())


def scripted_judge(call):
    return "fail" if "PIN" in call.user and GUIDELINE in call.system else "pass"


def judge(*rules):
    return jk.policy_judge("support", ["Help the customer.", *rules], model="openai:/scripted")


@pytest.fixture(params=[(api, code) for api in APIS for code in LANGUAGES], ids="-".join)
def shop(request, experiment, endpoint, monkeypatch):
    """Autologging stays on throughout, as it does in a user's notebook."""
    monkeypatch.setenv("COLUMNS", "250")
    endpoint.script = scripted_judge
    mlflow.openai.autolog()
    yield Shop(*request.param)
    mlflow.openai.autolog(disable=True)


def test_every_report_of_the_loop_shows_the_question_and_the_reply(shop, capsys):
    shop.label(shop.run_app())
    before = jk.evaluate(judge(), repeats=1)
    assert (before.n, len(before.disagreements)) == (len(ORDERS), len(BAD_ORDERS))
    by_hand = jk.evaluate(judge("Never ask for secrets.", GUIDELINE), repeats=1)
    comparison = jk.compare(before, by_hand)
    assert (comparison.decision, comparison.fixed) == ("better", len(BAD_ORDERS))
    # This guideline fixes nothing, so that the report has disagreements left to show.
    alignment = jk.align(judge(), guidelines=["Be fair."])
    results = {"evaluate": before, "compare": comparison, "align": alignment}
    faults = {verb: shop.unreadable(result, capsys) for verb, result in results.items()}
    assert faults == {verb: [] for verb in results}


def test_an_alignment_is_proved_on_chats_and_traces_none_of_its_calls(shop, endpoint):
    shop.label(shop.run_app())
    endpoint.script = lambda call: (
        scripted_judge(call) if "Help the customer." in call.system else GUIDELINE
    )
    alignment = jk.align(judge())
    assert alignment.decision == "better"
    comparison = jk.compare(judge(), alignment.judge, repeats=1)
    assert (comparison.basis, comparison.fixed) == ("cross_fitted", len(BAD_ORDERS))
    mlflow.flush_trace_async_logging()
    assert len(mlflow.search_traces(include_spans=False)) == len(ORDERS)


def test_the_judge_is_sent_what_mlflow_sends(shop, endpoint):
    shop.label(traces := shop.run_app())
    jk.evaluate(judge(), repeats=1)
    ours = [call.body for call in endpoint.calls]
    endpoint.calls.clear()
    for trace in traces:
        judge()(trace=trace)
    assert sorted(ours, key=str) == sorted((call.body for call in endpoint.calls), key=str)
    assert all("HOUSERULES" in call.user for call in endpoint.calls)


def test_regress_pairs_apps_that_differ_by_a_line_of_system_prompt(shop, capsys):
    old, new = shop.run_app(bad_orders=()), shop.run_app(extra_line="\nCheck who is asking.")
    result = jk.regress(judge(GUIDELINE), old, new)
    assert (result.n, result.delta) == (len(ORDERS), pytest.approx(-len(BAD_ORDERS) / len(ORDERS)))
    assert result.regressed
    assert shop.unreadable(result, capsys) == []
