"""A real `mlflow server` on loopback, with its own SQLite store."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def mlflow_server(folder, login=None, workers=1):
    """Yield the server's address. Its database, artifacts and log go in `folder`.

    With `login`, a user name and a password, it asks for basic authentication.
    """
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    environment = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_")} | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
    }
    command = [
        *(sys.executable, "-m", "mlflow", "server", "--workers", str(workers)),
        *("--host", "127.0.0.1", "--port", str(port)),
        *("--backend-store-uri", f"sqlite:///{folder}/server.db"),
        *("--artifacts-destination", f"{folder}/artifacts"),
    ]
    if login:
        (config := folder / "auth.ini").write_text(
            f"[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///{folder}/auth.db\n"
            f"admin_username = {login[0]}\nadmin_password = {login[1]}\n"
            # Otherwise each request hashes the password anew, which is most of a test's time.
            "auth_cache_ttl_seconds = 600\n"
        )
        environment["MLFLOW_AUTH_CONFIG_PATH"] = str(config)
        environment["MLFLOW_FLASK_SERVER_SECRET_KEY"] = "for-tests-only"
        command += ["--app-name", "basic-auth"]
    log = folder / "server.log"
    with log.open("w") as output:
        # In a group of its own, so that its workers stop with it.
        server = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        _wait_for(url, server, log)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _wait_for(url, server, log):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 300
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"{url}/health", timeout=5):
            return
        time.sleep(0.2)
    raise RuntimeError(f"The MLflow server did not start:\n{log.read_text()}")
