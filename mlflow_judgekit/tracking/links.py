"""Addresses of pages in the MLflow UI. A server is asked for its version once, and no more."""

import os
from urllib.parse import quote, urlencode

from mlflow_judgekit.tracking import compat
from mlflow_judgekit.tracking.location import on_databricks, server_address
from mlflow_judgekit.tracking.server import ui_is_at_least

# Where `mlflow ui` serves a store that is a file or a database.
LOCAL_UI = "http://127.0.0.1:5000"
# The releases of MLflow that added these pages.
_RUN_COMPARISON_SINCE = (3, 18)
_JUDGE_VERSION_SINCE = (3, 19)


def ui_address() -> str | None:
    """Return the root of the UI. JUDGEKIT_UI_URL names it where browsers use another address."""
    address = os.environ.get("JUDGEKIT_UI_URL", "").rstrip("/") or server_address()
    return address or (None if on_databricks() else LOCAL_UI)


def trace_url(experiment_id: str | None, trace_id: str | None) -> str | None:
    return _page(experiment_id, "traces", traceId=trace_id) if trace_id else None


def session_url(experiment_id: str | None, session: str) -> str | None:
    return _page(experiment_id, "chat-sessions", session)


def run_url(experiment_id: str | None, run_id: str | None) -> str | None:
    return _page(experiment_id, f"runs/{run_id}") if run_id else None


def report_url(experiment_id: str | None, run_id: str, name: str = "report.md") -> str | None:
    """Link to a run's report. Links work in MLflow's viewer for Markdown, and not for HTML."""
    return _page(experiment_id, f"runs/{run_id}/artifacts/{name}")


def runs_comparison_url(
    experiment_id: str | None, baseline_run_id: str | None, candidate_run_id: str | None
) -> str | None:
    """Link to MLflow's comparison of two evaluation runs, if its UI has that page.

    The older page, `evaluation-runs?compareToRunUuid=`, shows every change as +0%.
    """
    if not (baseline_run_id and candidate_run_id and ui_is_at_least(_RUN_COMPARISON_SINCE)):
        return None
    # The page takes the run in its path for the baseline.
    query = {"compare": "true", "compareFrom": "runs", "compareRuns": candidate_run_id}
    return _page(experiment_id, f"evaluation-runs/{baseline_run_id}/details", **query)


def judge_url(experiment_id: str | None, name: str, version: int | None) -> str | None:
    """Link to one version of a judge. An older UI would show the latest version in its place."""
    if version is None or not ui_is_at_least(_JUDGE_VERSION_SINCE):
        return None
    return _page(experiment_id, "judges", selectedScorerName=name, selectedScorerVersion=version)


def queue_url(experiment_id: str | None, queue_id: str) -> str | None:
    return _page(experiment_id, "review-queue", selectedQueueId=queue_id)


def _page(experiment_id: str | None, path: str, item: str = "", /, **query: object) -> str | None:
    root = ui_address()
    if root is None or experiment_id is None:
        return None
    prefix = "ml" if on_databricks() else "#"
    chosen_workspace = compat.find("request_workspace")
    workspace = chosen_workspace() if chosen_workspace else os.environ.get("MLFLOW_WORKSPACE")
    given = {**query, "workspace": workspace or None}
    search = urlencode({k: v for k, v in given.items() if v is not None}, quote_via=quote)
    place = quote(f"{experiment_id}/{path}") + (item and f"/{quote(item, safe='')}")
    return f"{root}/{prefix}/experiments/{place}?{search}".rstrip("?")
