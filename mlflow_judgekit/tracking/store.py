"""Reaching the tracking store, and saying plainly when that fails."""

import os
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import mlflow
import requests
from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException

from mlflow_judgekit.core.errors import InputError, JudgekitError, StoreError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.report.text import shorten
from mlflow_judgekit.tracking import compat
from mlflow_judgekit.tracking.location import (
    in_databricks_runtime,
    on_databricks,
    server_address,
    without_credentials,
)
from mlflow_judgekit.tracking.new_store import create_if_new
from mlflow_judgekit.tracking.settings import store_settings

T = TypeVar("T")

_DATABASES = ("postgresql", "mysql", "sqlite", "mssql")
_STORE_LIBRARIES = ("mlflow", "requests", "sqlalchemy", "alembic", "sqlite3", "databricks")
_DEFAULT_EXPERIMENT_ID = "0"
_BAD_REQUESTS = ("FEATURE_DISABLED", "INVALID_PARAMETER_VALUE", "RESOURCE_LIMIT_EXCEEDED")
# A server that answered is not checked again for this long.
_RECHECK_SECONDS = 5

_last_reached: dict[str, float] = {}


@contextmanager
def store_errors() -> Iterator[None]:
    """Turn the store's failures into StoreError. Also a decorator: `@store_errors()`."""
    try:
        with store_settings():
            _require_reachable()
            yield
    except JudgekitError:
        raise
    except Exception as error:
        # MLflow's database session wraps any error that passes through it.
        if isinstance(error, MlflowException) and isinstance(error.__cause__, JudgekitError):
            raise error.__cause__ from None
        if not _is_from_store(error):
            raise
        problem = Message(
            "The MLflow store at {address} could not be used: {reason}.", **_details(error)
        )
        raise StoreError(joined(problem, _remedy(error))) from _safe_cause(error)


@store_errors()
def active_experiment_id() -> str:
    """Return the experiment that MLflow's own settings choose."""
    choose = compat.find("active_experiment_id") or _experiment_in_environment
    try:
        experiment_id = choose()
    except MlflowException as error:
        if error.error_code == "RESOURCE_ALREADY_EXISTS":  # Another process has just created it.
            return str(choose())
        # MLflow says that MLFLOW_EXPERIMENT_ID does not exist, whatever the store answered.
        cause = error.__cause__
        raise (error if cause is None or is_missing(cause) else cause) from None
    if experiment_id is None:
        raise InputError(
            "No experiment is chosen. Set MLFLOW_EXPERIMENT_NAME, or call mlflow.set_experiment(), "
            "with a workspace path such as /Users/you@example.com/judges."
        )
    return str(experiment_id)


def _experiment_in_environment() -> str | None:
    # The id comes first, since `mlflow.set_experiment` records its choice there.
    if experiment_id := os.environ.get("MLFLOW_EXPERIMENT_ID"):
        return str(mlflow.get_experiment(experiment_id).experiment_id)
    if name := os.environ.get("MLFLOW_EXPERIMENT_NAME"):
        found = mlflow.get_experiment_by_name(name)
        return str(found.experiment_id if found else mlflow.create_experiment(name))
    return None if on_databricks() else _DEFAULT_EXPERIMENT_ID


@store_errors()
def experiments_to_search() -> list[str]:
    """Return every experiment, deleted ones too. A workspace has too many: only the active one."""
    if on_databricks():
        return [active_experiment_id()]
    found = mlflow.search_experiments(view_type=ViewType.ALL)
    return [experiment.experiment_id for experiment in found]


def is_missing(error: BaseException) -> bool:
    """Say whether the store answered that there is no such thing."""
    codes = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")
    return isinstance(error, MlflowException) and error.error_code in codes


def unless_missing(get: Callable[..., T], *args: str) -> T | None:
    try:
        return get(*args)
    except MlflowException as error:
        if is_missing(error) or "span data" in error.message:
            return None
        raise


def _is_from_store(error: Exception) -> bool:
    if isinstance(error, ImportError | NameError | AttributeError):
        # MLflow's own code misses a library, or one of its own parts.
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        return bool(frame.f_globals.get("__name__", "").startswith("mlflow."))
    return any(kind.__module__.split(".")[0] in _STORE_LIBRARIES for kind in type(error).__mro__)


def _require_reachable() -> None:
    uri = mlflow.get_tracking_uri()
    is_database = uri.split(":")[0].split("+")[0] in _DATABASES
    address = None if is_database or in_databricks_runtime() else server_address()
    reached = _last_reached.get(address or uri)
    # MLflow is slow to give up on a database only when it first connects.
    if reached is not None and (is_database or time.monotonic() - reached < _RECHECK_SECONDS):
        return
    try:
        if is_database:
            _connect(uri)
        elif address:
            _ping(address)
    except Exception as error:
        problem = Message(
            "The MLflow store at {address} cannot be reached: {reason}.", **_details(_root(error))
        )
        raise StoreError(joined(problem, _remedy())) from None
    _last_reached[address or uri] = time.monotonic()


def _ping(address: str) -> None:
    """Any answer will do, even a refusal: it shows that something is listening."""
    # MLflow may accept a certificate that we were not given, so a TLS error is an answer too.
    with suppress(requests.exceptions.SSLError):
        requests.head(f"{address}/health", timeout=(5, 10))


def _connect(uri: str) -> None:
    import sqlalchemy

    url = sqlalchemy.make_url(uri)
    is_file = url.database not in (None, "", ":memory:") and "uri" not in url.query
    if url.get_backend_name() == "sqlite" and is_file:
        create_if_new(Path(str(url.database)))
    sqlalchemy.inspect(sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool))


def _root(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _safe_cause(error: Exception) -> Exception | None:
    """Keep the cause out of the traceback if it could show the store's password."""
    uri = mlflow.get_tracking_uri()
    return error if without_credentials(uri) == uri else None


def _details(cause: BaseException) -> dict[str, str]:
    reason = " ".join(without_credentials(str(cause)).split())
    return {
        "address": without_credentials(server_address() or mlflow.get_tracking_uri()),
        "reason": shorten(reason, 400).rstrip("."),
    }


def _remedy(error: Exception | None = None) -> Message | None:
    code = error.error_code if isinstance(error, MlflowException) else None
    if code in _BAD_REQUESTS:
        # The store was reached and knows the user, so its own words say what is wrong.
        return None
    if code == "ENDPOINT_NOT_FOUND" and on_databricks():
        return Message("This workspace does not offer that feature. Ask its administrator.")
    if code == "UNAUTHENTICATED" and not on_databricks():
        return Message(
            "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
        )
    if on_databricks():
        return Message(
            "Check the workspace's address and your credentials (DATABRICKS_HOST, or the profile)."
        )
    return Message("Check MLFLOW_TRACKING_URI, that the store is running, and your access to it.")
