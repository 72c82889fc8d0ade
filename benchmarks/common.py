"""What the benchmarks share: a loopback environment, a fresh store, and a Markdown table."""

import contextlib
import os
import tempfile
from pathlib import Path

from benchmarks.stats_common import parser, print_table

__all__ = ["fresh_store", "loopback", "parser", "print_table"]

# The discard port: a client that is pointed nowhere else finds nothing, on this machine.
NOWHERE = "http://127.0.0.1:9"


def loopback(url=f"{NOWHERE}/v1"):
    """Point every model client at loopback. Call it before importing MLflow."""
    for name in list(os.environ):
        if name.startswith(("MLFLOW_", "OPENAI_", "DATABRICKS_")):
            del os.environ[name]
    os.environ.update(
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_MODEL_CATALOG_URI="",
        MLFLOW_LOGGING_LEVEL="ERROR",
        OPENAI_BASE_URL=url,
        OPENAI_API_KEY="benchmark-key",
        DATABRICKS_HOST=NOWHERE,
        DATABRICKS_TOKEN="benchmark-token",
        DATABRICKS_AUTH_TYPE="pat",
        DATABRICKS_CONFIG_FILE=os.devnull,
    )


@contextlib.contextmanager
def fresh_store():
    """Make a store, an experiment and a journal in a new folder. Subprocesses inherit them."""
    import mlflow

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["JUDGEKIT_HOME"] = name
        mlflow.set_tracking_uri(f"sqlite:///{folder / 'mlflow.db'}")
        artifacts = (folder / "artifacts").as_uri()
        mlflow.set_experiment(experiment_id=mlflow.create_experiment("benchmark", artifacts))
        yield folder
