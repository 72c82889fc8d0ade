"""The data that `benchmarks.verbs` times the verbs on, and the steps for each kind of it.

A step is a command line, and the Python call that does the same. All text is recombined from the
example cases.
"""

import csv
import json
import random
import time
import zlib
from functools import partial
from pathlib import Path

GUIDELINE = "The amount includes shipping."
TURNS = 10
SYSTEM_PROMPT = "You are the support agent of a coffee shop. Follow its policy to the letter. " * 40


def script(call):
    """The judge misses a sixth of the failures, until it is given the guideline."""
    wrong = zlib.crc32(call.user.encode()) % 6 == 0 and GUIDELINE not in call.system
    return "fail" if "[fail]" in call.user and not wrong else "pass"


def write_judges(**more):
    for name, rule in (("a", "Be fair."), ("b", GUIDELINE)):
        policy = {"name": "refund", "model": "openai:/gpt-5.4-mini", "rules": [rule], **more}
        Path(f"{name}.yaml").write_text(json.dumps(policy))


def recombined(jk, size, dice):
    """Yield `size` distinct cases. A reply ends with its label, for the scripted judge to read."""
    paths = [jk.example_path(f"refund_{language}.csv") for language in ("en", "ja")]
    shipped = [row for path in paths for row in csv.DictReader(path.open(encoding="utf-8"))]
    for number in range(size):
        asked, case = shipped[number * 7 % len(shipped)], dice.choice(shipped)
        yield case | {
            "id": number,
            "category": asked["category"],
            "inputs": f"#{number} {asked['inputs']}",
            "outputs": f"{case['outputs']} [{case['label']}]",
            "judge": case["label"] if dice.random() < 0.8 else "pass",
        }


def rows(jk, size, runs, database):
    """Short questions and replies in CSV files."""
    dice = random.Random(size)
    for name, more in (("labels", ["label", "reason", "judge"]), ("new", [])):
        with open(f"{name}.csv", "w", encoding="utf-8", newline="") as file:
            columns = ["id", "inputs", "outputs", "category", *more]
            table = csv.DictWriter(file, columns, extrasaction="ignore")
            table.writeheader()
            table.writerows(recombined(jk, size, dice))
    write_judges()
    yield "judge create a.yaml", lambda: jk.register_judge("a.yaml")
    yield _import_step(jk, "labels.csv")
    yield (
        "agreement labels.csv --human label --judge judge",
        lambda: jk.agreement("labels.csv", "label", "judge"),
    )
    yield from _steps_on_labels(jk, runs, "out.csv", "labels.csv")
    yield "probe refund", lambda: jk.probe("refund")
    yield "estimate refund new.csv", lambda: jk.estimate("refund", "new.csv")
    yield "regress refund labels.csv new.csv", lambda: jk.regress("refund", "labels.csv", "new.csv")
    yield "score refund new.csv", lambda: jk.score("refund", "new.csv")
    yield _cascade_step(jk)
    yield _align_step(jk)


def chats(jk, size, runs, database, tool_calls=1):
    """An agent's traces as autologging leaves them, in sessions. Four in five have a label."""
    _log_chats(recombined(jk, size, random.Random(size)), database, tool_calls)
    write_judges()
    yield "judge create a.yaml", lambda: jk.register_judge("a.yaml")
    yield from _steps_on_labels(jk, runs, "out.jsonl", "out.jsonl")
    yield _import_step(jk, "out.jsonl")
    yield "probe refund", lambda: jk.probe("refund")
    yield "estimate refund", lambda: jk.estimate("refund")
    yield "regress refund out.jsonl out.jsonl", lambda: jk.regress("refund", *["out.jsonl"] * 2)
    yield "score refund", lambda: jk.score("refund")
    yield _cascade_step(jk)
    yield _align_step(jk)


def sessions(jk, size, runs, database):
    """Whole conversations from a file, with `size` turns in all, and a judge that reads them."""
    turns = list(recombined(jk, size, random.Random(size)))
    with open("labels.jsonl", "w", encoding="utf-8") as file:
        for start in range(0, size, TURNS):
            *earlier, last = turns[start : start + TURNS]
            said = [message for case in earlier for message in _exchange(case, is_last=False)]
            row = {"id": start, "conversation": [*said, *_exchange(last, is_last=True)]}
            print(json.dumps(row | {"label": last["label"], "reason": last["reason"]}), file=file)
    write_judges(fields=["conversation"])
    yield "judge create a.yaml", lambda: jk.register_judge("a.yaml")
    yield _import_step(jk, "labels.jsonl")
    yield from _steps_on_labels(jk, runs, "out.jsonl", "labels.jsonl", by_session=True)
    yield _align_step(jk)


WORKLOADS = {
    "rows": rows,
    "chats": chats,
    "agents": partial(chats, tool_calls=8),
    "sessions": sessions,
}


def _import_step(jk, path):
    return f"labels import {path} --judge refund", lambda: jk.import_labels(path, "refund")


def _cascade_step(jk):
    """The default loss takes over 100 cases or sessions. With fewer, no call would be timed."""
    line = "cascade a.yaml b.yaml --max-loss 0.25"
    return line, lambda: jk.cascade("a.yaml", "b.yaml", max_loss=0.25)


def _align_step(jk):
    line = f"align refund --guideline '{GUIDELINE}'"
    return line, lambda: jk.align("refund", guidelines=[GUIDELINE])


def _steps_on_labels(jk, runs, exported, labels, by_session=False):
    """`runs` gains the id of the evaluation, if that step is taken."""
    yield "labels check refund", lambda: jk.check_labels("refund")
    yield f"labels export {exported} --judge refund", lambda: jk.export_labels("refund", exported)
    yield "evaluate refund --repeats 1", lambda: jk.evaluate("refund", repeats=1)
    if runs:
        runs.append(jk.evaluate("b.yaml", labels, repeats=1).run_id)
        yield f"compare {runs[0]} {runs[1]}", lambda: jk.compare(*runs)
        yield f"gate {runs[1]} --min-kappa 0", lambda: jk.gate(runs[1], min_kappa=0)
    yield "history refund", lambda: jk.history("refund")
    if by_session:
        yield "review other --sessions", lambda: jk.review("other", sessions=True)
    else:
        yield "review other", lambda: jk.review("other")


def _exchange(case, is_last):
    """Only the last reply shows its label."""
    reply = case["outputs"] if is_last else case["outputs"].rpartition(" [")[0]
    return [{"role": "user", "content": case["inputs"]}, {"role": "assistant", "content": reply}]


def _log_chats(cases, database, tool_calls):
    """Write straight to the database, since MLflow's tracing API takes 25 ms a trace."""
    import mlflow
    from mlflow.entities import AssessmentSource, Feedback, TraceInfo, TraceLocation, TraceState
    from mlflow.tracing.client import TracingClient

    client, history = TracingClient(f"sqlite:///{database}"), []
    experiment_id = mlflow.get_experiment_by_name("benchmark").experiment_id
    an_hour_ago = int(time.time() - 3600) * 1000
    spans = []
    for number, case in enumerate(cases):
        history = history if number % TURNS else [{"role": "system", "content": SYSTEM_PROMPT}]
        trace_id, time_ms = f"tr-{number + 1:032x}", an_hour_ago + 10 * number
        label = Feedback(
            "refund", case["label"], source=AssessmentSource("HUMAN"), rationale=case["reason"]
        )
        info = TraceInfo(
            trace_id,
            TraceLocation.from_experiment_id(experiment_id),
            time_ms,
            TraceState.OK,
            execution_duration=1,
            trace_metadata={"mlflow.trace.session": f"session-{number // TURNS}"},
            tags={"category": case["category"]},
            assessments=[label] if number % 5 else [],
        )
        client.start_trace(info)
        spans += _chat_spans(trace_id, time_ms, history, case, tool_calls)
        history = [*history, *_exchange(case, is_last=False)]
    for start in range(0, len(spans), 800):
        client.log_spans(experiment_id, spans[start : start + 800])


def _chat_spans(trace_id, time_ms, history, case, tool_calls):
    from mlflow.entities import Span

    question, reply = _exchange(case, is_last=True)
    request = {"model": "app", "messages": [*history, question]}
    usage = {"prompt_tokens": 900, "completion_tokens": 60, "total_tokens": 960}
    response = {"id": trace_id, "choices": [{"index": 0, "message": reply}], "usage": usage}
    order = {"lines": [{"item": f"beans-{n}", "yen": 900 + n} for n in range(20)]}
    tool_call = [
        ("Completions", "CHAT_MODEL", request, {"choices": [{"finish_reason": "tool_calls"}]}),
        ("find_order", "TOOL", {"order": case["id"]}, order),
    ]
    steps = [
        ("agent", "AGENT", request, response),
        *tool_call * tool_calls,
        ("Completions", "CHAT_MODEL", request, response),
    ]
    for place, (name, kind, inputs, outputs) in enumerate(steps):
        attributes = {
            "mlflow.traceRequestId": trace_id,
            "mlflow.spanType": kind,
            "mlflow.spanInputs": inputs,
            "mlflow.spanOutputs": outputs,
        }
        yield Span.from_dict(
            {
                "trace_id": trace_id,
                "span_id": f"{place + 1:016x}",
                "parent_span_id": f"{1:016x}" if place else None,
                "name": name,
                "start_time_unix_nano": time_ms * 10**6 + place,
                "end_time_unix_nano": time_ms * 10**6 + place,
                "status": {"code": "STATUS_CODE_OK"},
                "attributes": {key: json.dumps(value) for key, value in attributes.items()},
            }
        )
