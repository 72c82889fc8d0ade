"""Every kind of link that a report prints, opened in the real MLflow UI."""

import dataclasses
import re
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote

import mlflow
import pandas as pd
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.tracking import links
from mlflow_judgekit.tracking.server import ui_is_at_least
from mlflow_judgekit.workflows.judge import list_judges, show_judge
from testbed.endpoint import Endpoint
from testbed.server import mlflow_server
from tests.support import graded
from tests.support.browser import browser_page

pytestmark = pytest.mark.browser

TEXT = "<b>太字</b> **x** ![i](http://127.0.0.1:9/i) www.x.test a|b `c` $1 and $2"
SESSION = "顧客 1/a"
# The rule that only this version of the judge has.
RULES = {"1": "Slip.", "2": "Be brief."}
# The addresses that each function in `links` makes, after the experiment's own.
KINDS = {
    "run_url": r"runs/(\w+)",
    "report_url": r"runs/(\w+)/artifacts/(report\.\w+)",
    "trace_url": r"traces\?traceId=(.+)",
    "session_url": r"chat-sessions/(.+)",
    "judge_url": r"judges\?(.+)",
    "queue_url": r"review-queue\?selectedQueueId=(.+)",
    "runs_comparison_url": r"evaluation-runs/(\w+)/details\?.*compareRuns=(\w+)",
}


def log_turn(question, **metadata):
    """Log a trace that is older than any period that the UI shows by default."""
    started = time.time_ns() - 60 * 86_400 * 10**9
    inputs = {"messages": [{"role": "user", "content": question}]}
    span = mlflow.start_span_no_context(
        "agent", inputs=inputs, metadata=metadata, start_time_ns=started
    )
    span.end(outputs="<fail> No.", end_time_ns=started + 10**9)
    mlflow.flush_trace_async_logging()


def run_the_verbs():
    """Return real results, by name. Version 1 agrees on 6 of 8 traces, and version 2 on all."""
    rows = [
        {"id": c.id, "inputs": f"Ask {c.id}", "outputs": c.outputs, "label": c.labels[0].value}
        for c in graded.examples(right=6, hard=2)
    ]
    labels = jk.import_labels(pd.DataFrame(rows).assign(reason=TEXT), "tone")
    old, new = (jk.register_judge(graded.judge(rule)) for rule in RULES.values())
    before, after = (jk.evaluate(judge, repeats=1) for judge in (old, new))
    log_turn("Where is my cup?", **{"mlflow.trace.session": SESSION})
    return {
        "before": before,
        "after": after,
        "compare": jk.compare(before, after),
        "history": jk.history("tone"),
        "judge list": list_judges(),
        "judge show": show_judge("tone@1"),
        "review": jk.review("tone"),
        "review sessions": jk.review("tone", sessions=True),
        "align": jk.align(old, labels, guidelines=["Be brief."]),
        "first score": jk.score(old, labels, queue=False),
        "second score": jk.score(graded.judge("Fail all."), labels, queue=False),
    }


def script(call):
    return "fail" if "Fail all." in call.system else graded.script(call)


@pytest.fixture(scope="module")
def ui(tmp_path_factory, store_uri):
    folder = tmp_path_factory.mktemp("ui")
    with mlflow_server(folder) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUDGEKIT_HOME", str(folder))
        # The server's own database, opened directly: links must work on a port that we never knew.
        mlflow.set_tracking_uri(f"sqlite:///{folder}/server.db")
        experiment_id = mlflow.create_experiment("ui", (folder / "runs").as_uri())
        mlflow.set_experiment(experiment_id=experiment_id)
        with Endpoint() as endpoint:
            endpoint.script = script
            patch.setenv("OPENAI_BASE_URL", endpoint.url)
            patch.setenv("OPENAI_API_KEY", "test-key")
            results = run_the_verbs()
        with browser_page() as page:
            # The assistant's panel would cover the page, and look for models on other ports.
            page.context.route("**/mlflow/assistant/**", lambda route: route.abort())
            page.context.add_init_script(
                'localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true")'
            )
            home = f"/#/experiments/{experiment_id}/"
            yield SimpleNamespace(url=url, home=home, page=page, results=results)
    mlflow.set_tracking_uri(store_uri)


def urls_in(part):
    """Yield each address in a document, whatever kind of block holds it."""
    if dataclasses.is_dataclass(part):
        yield from urls_in(list(vars(part).values()))
    elif isinstance(part, list | tuple):
        for item in part:
            yield from urls_in(item)
    elif isinstance(part, str):
        yield from re.findall(re.escape(links.LOCAL_UI) + r"\S*", part)


def printed(ui):
    """Return the path of each link in the results' documents, and in their runs' descriptions."""
    urls = [url for result in ui.results.values() for url in urls_in(result.document())]
    description = mlflow.get_run(ui.results["before"].run_id).data.tags["mlflow.note.content"]
    urls += [f"{links.LOCAL_UI}/{path}" for path in re.findall(r"\]\((#/.*?)\)", description)]
    return list(dict.fromkeys(url.removeprefix(links.LOCAL_UI + ui.home) for url in urls))


def visit(ui, path):
    """Leave the last page first, so that none of its text can pass for the next one's."""
    ui.page.goto(f"{ui.url}/#/no-such-page")
    ui.page.get_by_text("Page Not Found").first.wait_for()
    ui.page.goto(ui.url + ui.home + path)


def shows(page, text, **options):
    page.get_by_text(text, **options).filter(visible=True).first.wait_for()


def reads(page, pattern):
    """Wait until the page's text matches. `pattern` is a JavaScript regular expression."""
    page.wait_for_function(
        "p => new RegExp(p).test(document.body.innerText)", arg=pattern, polling=300
    )


def follow(ui, name):
    """Click a link as a user would, and return `ui` on the tab that it opens in."""
    link = ui.page.get_by_role("link", name=name, exact=True).first
    if link.get_attribute("target") != "_blank":
        link.click()
        return ui
    with ui.page.context.expect_page() as opened:
        link.click()
    opened.value.set_default_timeout(90_000)
    return SimpleNamespace(**vars(ui) | {"page": opened.value})


def result_of(ui, run_id):
    return next(r for r in ui.results.values() if getattr(r, "run_id", None) == run_id)


def check_run_url(ui, run_id):
    shows(ui.page, result_of(ui, run_id).document().blocks[0].text[:60])
    shows(ui.page, "Open the report.")


def check_report_url(ui, run_id, _):
    ui.page.get_by_role("heading", name=result_of(ui, run_id).document().title).wait_for()


def check_trace_url(ui, trace_id):
    """The list behind the trace shows every reply, so look in the trace's own pane."""
    reply = mlflow.get_trace(unquote(trace_id)).data.spans[0].outputs
    shows(ui.page, "Inputs / Outputs")
    reads(ui.page, rf"Inputs / Outputs[^]*{reply}")


def check_session_url(ui, session):
    assert unquote(session) == SESSION
    shows(ui.page, "Where is my cup?")
    shows(ui.page, "Turn 1")


def check_judge_url(ui, query):
    version = dict(parse_qsl(query))["selectedScorerVersion"]
    reads(ui.page, rf"- Be kind.\s+- {RULES[version]}")


def check_queue_url(ui, _):
    ui.page.get_by_text("Start review").click()
    shows(ui.page, "View full trace", exact=True)
    shows(ui.page, "Where is my cup?")


def check_runs_comparison_url(ui, baseline, candidate):
    page = ui.page
    assert (baseline, candidate) == (ui.results["before"].run_id, ui.results["after"].run_id)
    reads(page, r"tone v1\s+Baseline\s+\S+\s+tone v2\s+Dataset\s+Kappa 0.50 .*\s+Kappa 1.00 ")
    reads(page, rf"tone_agrees\s+75%\s+—\s+tone_agrees_v2_{candidate[:6]}\s+—\s+100%")
    page.get_by_text("Compare traces row by row").first.click()
    for case in ui.results["compare"].fixed_traces:
        reads(page, rf"{case.question}\s+tone v1[^]*?(True|False)")
        rows = page.inner_text("body").split(case.question)[1]
        assert re.findall("tone v.|True|False", rows)[:4] == ["tone v1", "False", "tone v2", "True"]


def is_offered(kind):
    since = {"runs_comparison_url": (3, 18), "judge_url": (3, 19)}
    return ui_is_at_least(since.get(kind, (3, 0)))


def test_no_kind_of_link_goes_unchecked(ui):
    assert {name for name in vars(links) if name.endswith("_url")} == set(KINDS)
    assert [p for p in printed(ui) if not any(re.fullmatch(k, p) for k in KINDS.values())] == []


@pytest.mark.parametrize("kind", KINDS)
def test_each_link_opens_the_page_that_it_names(ui, kind):
    found = [match for path in printed(ui) if (match := re.fullmatch(KINDS[kind], path))]
    assert bool(found) == is_offered(kind)
    for match in found:
        visit(ui, match[0])
        globals()[f"check_{kind}"](ui, *match.groups())


@pytest.mark.parametrize(
    ("result", "header"),
    [
        ("before", r"tone_agrees\s+TRUE\s+75%"),
        ("after", r"tone_agrees_v2_\w+\s+TRUE\s+100%"),
        ("first score", r"tone_score\s+STRING\s+2 values\s+fail\s+50%"),
        ("second score", r"tone_score_\w+\s+STRING\s+1 value\w*\s+fail\s+100%"),
    ],
)
def test_a_runs_traces_tab_shows_its_own_figure(ui, result, header):
    # The header has the run's own figure at first, and then the one that the server counts.
    with ui.page.expect_response(
        lambda reply: (
            "traces/metrics" in reply.url and "assessment_count" in (reply.request.post_data or "")
        )
    ) as counted:
        visit(ui, f"runs/{ui.results[result].run_id}/traces")
    counted.value.finished()
    shows(ui.page, "Ask c0")
    ui.page.wait_for_timeout(500)
    reads(ui.page, header)


def test_an_evaluation_runs_own_page_shows_its_own_figure(ui):
    if not is_offered("runs_comparison_url"):
        pytest.skip("This MLflow has no such page.")
    visit(ui, f"evaluation-runs/{ui.results['before'].run_id}/details")
    reads(ui.page, r"tone_agrees[^]{0,40}75%")


def test_the_report_leads_to_its_traces_and_to_the_page_with_charts(ui):
    before = ui.results["before"]
    visit(ui, f"runs/{before.run_id}")
    report = follow(ui, "Open the report.")
    reason = report.page.get_by_role("listitem").filter(has_text="太字").first
    assert reason.inner_text().strip().endswith(TEXT)
    assert reason.locator("a, img, b").count() == 0
    case = before.disagreements[0]
    check_trace_url(follow(report, case.id), case.trace_id)

    visit(ui, f"runs/{before.run_id}/artifacts/report.md")
    charts = follow(ui, "See this report with its charts.").page.frame_locator("iframe")
    shows(charts, before.document().title)
    charts.locator("svg").first.wait_for(state="attached")
