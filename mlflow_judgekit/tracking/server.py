"""What a tracking server or a workspace must offer before we write to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import mlflow
import requests
from mlflow.exceptions import MlflowException

from mlflow_judgekit.core.errors import StoreError
from mlflow_judgekit.core.step import option, verb_names
from mlflow_judgekit.tracking import compat
from mlflow_judgekit.tracking.location import on_databricks, server_address
from mlflow_judgekit.tracking.settings import store_settings

# Older servers store spans under other trace ids, or drop labels, and answer that all went well.
OLDEST_SERVER = (3, 14)
_VERSION = re.compile(r"(\d+)\.(\d+)[\w.+-]*")
_SWITCHED_OFF = re.compile(r"not enabled|is disabled|not available", re.I)


def is_tracking_server() -> bool:
    return mlflow.get_tracking_uri().startswith(("http://", "https://"))


def get_from_server(route: str, **query: str) -> requests.Response | None:
    """Return the tracking server's reply, or None if there is no server or it refuses."""
    request, credentials = compat.find("http_request"), compat.find("host_credentials")
    if not (is_tracking_server() and request and credentials):
        return None
    # MLflow's own request carries the user's login and certificates.
    reply: requests.Response = request(
        credentials(mlflow.get_tracking_uri()), route, "GET", params=query, raise_on_status=False
    )
    return reply if reply.ok else None


def server_version() -> str | None:
    """Return the tracking server's version, or None if there is no server or it does not say."""
    reply = get_from_server("/version")
    found = None if reply is None else _VERSION.fullmatch(reply.text.strip())
    return found[0] if found else None


def ui_is_at_least(release: tuple[int, int]) -> bool:
    """Say whether the UI is this new. A workspace, or a server that does not say, is."""
    if on_databricks():
        return True
    # A file or a database is shown by the `mlflow ui` that is installed here.
    version = _version_at(mlflow.get_tracking_uri()) if is_tracking_server() else mlflow.__version__
    return version is None or _release(version) >= release


@cache
def _version_at(tracking_uri: str) -> str | None:
    """Ask each server once. `tracking_uri` is the current one, and only keys the cache."""
    try:
        with store_settings():
            return server_version()
    except MlflowException:
        return None


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def require_current_server() -> None:
    """Refuse a tracking server that would lose imported traces, and that has no review queues."""
    version = server_version()
    if version and _release(version) < OLDEST_SERVER:
        raise StoreError(
            "The tracking server at {address} runs MLflow {version}, which loses imported traces "
            "and has no review queues. Nothing was imported or queued. Upgrade the server to "
            "{oldest} or later. Until then, give the label file itself, with {labels}.",
            labels=option("labels", "FILE"),
            address=server_address(),
            version=version,
            oldest=".".join(map(str, OLDEST_SERVER)),
        )


@contextmanager
def workspace_queues() -> Iterator[None]:
    """Explain a workspace that has no review queues. Also a decorator: `@workspace_queues()`."""
    try:
        yield
    except MlflowException as error:
        codes = ("ENDPOINT_NOT_FOUND", "FEATURE_DISABLED", "NOT_IMPLEMENTED")
        if error.error_code not in codes and not _SWITCHED_OFF.search(error.message):
            raise
        raise StoreError(
            "This workspace does not offer review queues: {reason} Ask its administrator whether "
            "they can be turned on. Until then, label traces on the experiment's Traces page, or "
            "import a label file. {score} works without a queue if you give {no_queue}.",
            reason=error.message,
            score=verb_names("score"),
            no_queue=option("queue", False),
        ) from None
