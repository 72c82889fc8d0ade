import os
import runpy
import shutil
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from testbed.endpoint import Endpoint

GUARD = Path(__file__).parent / "support" / "guard"
# The discard port: a client that no test has pointed anywhere finds nothing, on this machine.
NOWHERE = "http://127.0.0.1:9"

for name in list(os.environ):
    if name.startswith(("MLFLOW_", "OPENAI_", "DATABRICKS_")):
        del os.environ[name]
os.environ.update(
    JUDGEKIT_LANG="en",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    OPENAI_BASE_URL=f"{NOWHERE}/v1",
    DATABRICKS_HOST=NOWHERE,
    DATABRICKS_TOKEN="test-token",
    DATABRICKS_AUTH_TYPE="pat",
    DATABRICKS_CONFIG_FILE=os.devnull,
    PYTHONPATH=str(GUARD),
)
runpy.run_path(str(GUARD / "sitecustomize.py"))

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, tmp_path_factory, monkeypatch):
    """Give each test its own folder and journal, and fail it if it dials another host."""
    private = tmp_path_factory.mktemp("private")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUDGEKIT_HOME", str(private))
    # A Japanese notebook sets this in our process.
    monkeypatch.setenv("JUDGEKIT_LANG", "en")
    dials = private / "dials"
    if not any(map(request.node.get_closest_marker, ("model", "llama", "install"))):
        monkeypatch.setenv("JUDGEKIT_TEST_DIALS", str(dials))
    yield
    assert not dials.exists(), f"The test dialled {dials.read_text()}"


@pytest.fixture(scope="session")
def store_uri(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"


@pytest.fixture
def experiment(store_uri, tmp_path_factory):
    """The id of a new, active experiment in a real SQLite store. Subprocesses inherit both."""
    import mlflow

    mlflow.set_tracking_uri(store_uri)
    artifacts = tmp_path_factory.mktemp("artifacts").as_uri()
    experiment_id = mlflow.create_experiment(uuid.uuid4().hex, artifact_location=artifacts)
    mlflow.set_experiment(experiment_id=experiment_id)
    yield experiment_id
    # Alignments are looked for in the whole store, and tests use the same cases and guidelines.
    with closing(sqlite3.connect(store_uri.removeprefix("sqlite:///"))) as store, store:
        store.execute("DELETE FROM tags WHERE key = 'judgekit.kind'")


@pytest.fixture
def another_store(store_uri, tmp_path):
    """Call it to move to a store that holds no alignment. A copy is quicker than a new one."""
    import mlflow

    shutil.copy(store_uri.removeprefix("sqlite:///"), tmp_path / "other.db")

    def move():
        mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/other.db")
        name = "elsewhere"
        mlflow.create_experiment(name, artifact_location=(tmp_path / name).as_uri())
        mlflow.set_experiment(name)

    return move


@pytest.fixture
def endpoint(monkeypatch):
    """The scripted endpoint, to which every `openai:/` model now points."""
    with Endpoint() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test-key")
        yield running


@pytest.fixture
def judgekit():
    """Run the command in this process."""
    from mlflow_judgekit.cli.main import main

    return lambda *args: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
