"""Writing and finding our runs. Nothing here touches a run that the user has open."""

import json
import math
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mlflow
from mlflow import MlflowClient, entities
from mlflow.exceptions import MlflowException

from mlflow_judgekit.core.dry_run import stop_if_dry_run
from mlflow_judgekit.core.errors import InputError, StoreError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.record import plain
from mlflow_judgekit.core.step import step
from mlflow_judgekit.report.document import Document
from mlflow_judgekit.report.spreadsheet import to_csv
from mlflow_judgekit.report.text import printable, shorten
from mlflow_judgekit.tracking import compat
from mlflow_judgekit.tracking.location import without_credentials
from mlflow_judgekit.tracking.pages import description, report_files
from mlflow_judgekit.tracking.settings import download_settings
from mlflow_judgekit.tracking.store import active_experiment_id, is_missing, store_errors

if TYPE_CHECKING:
    import pandas as pd

SCHEMA_VERSION = 2
TAG_PREFIX = "judgekit."
# MLflow would cut a longer param itself, with a warning.
_MAX_VALUE = 6000
_MAX_KEY = 250
_SAFE_IN_FILTER = re.compile(r"[\w.@:/-]+", re.ASCII)


@dataclass(frozen=True)
class Run:
    id: str
    experiment_id: str
    client: MlflowClient

    @store_errors()
    def metrics(self, values: Mapping[str, float | Sequence[float | None] | None]) -> None:
        """Log each figure once. A list is logged as steps, and None is left out."""
        now = int(time.time() * 1000)
        metrics = [
            entities.Metric(_key(name), float(figure), now, step)
            for name, value in values.items()
            for step, figure in enumerate(value if isinstance(value, Sequence) else [value])
            if figure is not None and math.isfinite(figure)
        ]
        self.client.log_batch(self.id, metrics=metrics, synchronous=True)

    @store_errors()
    def params(self, values: Mapping[str, object]) -> None:
        params = [entities.Param(*item) for item in _texts(values).items()]
        self.client.log_batch(self.id, params=params, synchronous=True)

    @store_errors()
    def tags(self, values: Mapping[str, object]) -> None:
        tags = [entities.RunTag(*item) for item in _texts(values, TAG_PREFIX).items()]
        self.client.log_batch(self.id, tags=tags, synchronous=True)

    def json(self, filename: str, content: Mapping[str, Any]) -> None:
        versioned = {**content, "schema_version": SCHEMA_VERSION}
        try:
            text = json.dumps(versioned, ensure_ascii=False, allow_nan=False, default=plain)
        except (ValueError, TypeError):  # A NaN, or a key that is not text.
            text = json.dumps(plain(versioned), ensure_ascii=False)
        self._write({filename: text})

    def table(self, filename: str, frame: "pd.DataFrame") -> None:
        """Store a whole table as CSV."""
        self._write({filename: to_csv(frame)})

    @store_errors()
    def dataset(self, name: str, digest: str) -> None:
        """Name the run's data. MLflow's comparison of evaluation runs shows this, and no metric."""
        dataset = entities.Dataset(
            shorten(printable(name), _MAX_KEY), digest, "code", '{"tags": {}}'
        )
        context = entities.InputTag("mlflow.data.context", "eval")
        self.client.log_inputs(self.id, [entities.DatasetInput(dataset, [context])])

    @store_errors()
    def report(self, document: Document) -> None:
        """Store report.html and report.md, and describe the run by the report's conclusion."""
        self._write(report_files(document, self.experiment_id, self.id))
        text = description(document, self.experiment_id, self.id)
        self.client.set_tag(self.id, "mlflow.note.content", text, synchronous=True)

    @store_errors()
    def _write(self, files: Mapping[str, str]) -> None:
        try:
            with tempfile.TemporaryDirectory() as folder:
                for filename, text in files.items():
                    path = Path(folder, filename)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    # Half of a surrogate pair becomes \udXXX, which JSON reads back as it was.
                    path.write_bytes(text.encode("utf-8", "backslashreplace"))
                self.client.log_artifacts(self.id, folder)
        except OSError as error:
            raise StoreError(
                "{filenames} could not be stored: {reason}. Check your access to the experiment's "
                "artifact location.",
                filenames=", ".join(files),
                reason=without_credentials(str(error)),
            ) from error


@contextmanager
def logged_run(
    kind: str,
    name: str,
    params: Mapping[str, object] | None = None,
    tags: Mapping[str, object] | None = None,
    experiment_id: str | None = None,
) -> Iterator[Run]:
    """Make a run that ends FINISHED, or FAILED on an error, or KILLED on an interruption."""
    stop_if_dry_run()
    with store_errors():
        experiment_id = experiment_id or active_experiment_id()
        all_tags = _texts({**(tags or {}), "kind": kind}, TAG_PREFIX)
        if parent := mlflow.active_run():
            all_tags["mlflow.parentRunId"] = parent.info.run_id
        # These name the user, the script or notebook, and the git commit.
        if add_context := compat.find("context_tags"):
            all_tags = add_context(all_tags)
        client = MlflowClient()
        run_name = shorten(printable(name), _MAX_KEY)
        created = client.create_run(experiment_id, tags=all_tags, run_name=run_name)
    run = Run(created.info.run_id, experiment_id, client)
    try:
        run.params(params or {})
        yield run
    except BaseException as error:
        # The first error is the one to report, even if the store has now gone too.
        with suppress(StoreError), store_errors():
            client.set_terminated(run.id, "FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    with store_errors():
        client.set_terminated(run.id)


@store_errors()
def get_run(run_id: str) -> entities.Run:
    try:
        return MlflowClient().get_run(str(run_id))
    except MlflowException as error:
        if is_missing(error) or error.error_code == "INVALID_PARAMETER_VALUE":
            raise InputError(
                "There is no run with the id {run_id!r}. Check the id and MLFLOW_TRACKING_URI; "
                "{history} lists a judge's evaluations.",
                history=step("history", "NAME"),
                run_id=run_id,
            ) from None
        raise


@store_errors()
def read_json(run_id: str, filename: str) -> dict[str, Any]:
    """Return what `Run.json` stored."""
    run, client = get_run(run_id), MlflowClient()
    with tempfile.TemporaryDirectory() as folder, download_settings():
        try:
            stored = Path(client.download_artifacts(run_id, filename, folder)).read_bytes()
        except (MlflowException, OSError) as error:
            parent = filename.rpartition("/")[0] or None
            if filename in [file.path for file in client.list_artifacts(run_id, parent)]:
                raise StoreError(
                    "{filename} could not be read: {reason}. Check your access to the "
                    "experiment's artifact location.",
                    filename=filename,
                    reason=without_credentials(str(error)),
                ) from None
            raise InputError(_no_such_file(run, filename)) from None
    try:
        content: dict[str, Any] = json.loads(stored)
        is_newer = content["schema_version"] > SCHEMA_VERSION
    except (ValueError, KeyError, TypeError):
        raise InputError(
            "{filename} in the run {run_id} is damaged. Run it again.",
            filename=filename,
            run_id=run_id,
        ) from None
    if is_newer:
        raise InputError(
            "{filename} in the run {run_id} has schema version {schema_version}, and this "
            "mlflow-judgekit reads up to {newest}. Upgrade it to read the run.",
            filename=filename,
            run_id=run_id,
            schema_version=content["schema_version"],
            newest=SCHEMA_VERSION,
        )
    return content


def _no_such_file(run: entities.Run, filename: str) -> Message:
    status = run.info.status
    if kind := tag(run, "kind"):
        about = Message(
            "Its kind is {kind!r}, and its status is {status}.", kind=kind, status=status
        )
    else:
        about = Message("judgekit did not make it, and its status is {status}.", status=status)
    problem = Message(
        "The run {run_id} holds no {filename}.", run_id=run.info.run_id, filename=filename
    )
    return joined(problem, about, Message("Check the run id."))


@store_errors()
def find_runs(
    kind: str, *, experiment_ids: Sequence[str] | None = None, deleted: bool = False, **tags: object
) -> list[entities.Run]:
    """Return our finished runs that have these tags, newest first. `deleted` adds deleted ones."""
    wanted = _texts({**tags, "kind": kind}, TAG_PREFIX)
    # MLflow's filters have no escape for a quote, so other values are only matched here.
    clauses = [f"tags.`{k}` = '{v}'" for k, v in wanted.items() if _SAFE_IN_FILTER.fullmatch(v)]
    searched = [active_experiment_id()] if experiment_ids is None else list(experiment_ids)
    found: list[entities.Run] = []
    token = None
    while searched:
        page = MlflowClient().search_runs(
            searched,
            " AND ".join([*clauses, "attributes.status = 'FINISHED'"]),
            entities.ViewType.ALL if deleted else entities.ViewType.ACTIVE_ONLY,
            order_by=["attributes.start_time DESC"],
            page_token=token,
        )
        found += [run for run in page if wanted.items() <= run.data.tags.items()]
        if not (token := page.token):
            break
    return found


def tag(run: entities.Run, key: str) -> str | None:
    """Return one of our tags."""
    value: str | None = run.data.tags.get(TAG_PREFIX + key)
    return value


def started_at(run: entities.Run) -> str:
    """Return when a run started, in ISO 8601 and UTC."""
    started = datetime.fromtimestamp(run.info.start_time / 1000, timezone.utc)
    return started.isoformat(timespec="seconds")


def _texts(values: Mapping[str, object], prefix: str = "") -> dict[str, str]:
    return {
        _key(prefix + key): shorten(printable(value), _MAX_VALUE)
        for key, value in values.items()
        if value is not None
    }


def _key(name: str) -> str:
    """Replace what MLflow refuses in a key, which it also treats as a path."""
    parts = re.sub(r"[^\w ./-]", "_", name[:_MAX_KEY]).split("/")
    return "/".join(
        part if part.strip(".") and not part.startswith("..") else "_" for part in parts
    )
