"""The package as a user gets it: a wheel or a git URL, in a new environment, outside the clone."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_package(source, endpoint, tmp_path):
    uv = (sys.executable, "-m", "uv")
    requirement = f"mlflow-judgekit @ git+{ROOT.as_uri()}"
    if source == "wheel":
        run(*uv, "build", "--out-dir", "dist", ROOT)
        (requirement,) = Path("dist").glob("*.whl")
    run(*uv, "venv", "--python", sys.executable, "env")
    run(*uv, "pip", "install", "--python", "env", requirement)
    endpoint.script = lambda call: "A guideline." if "Write one" in call.system else "pass"

    result = json.loads(run("env/bin/judgekit", "demo", "--model", "openai:/scripted", "--json"))
    assert result["comparison"]["n"] == 44
    assert len(list(tmp_path.glob("judgekit-demo/**/report.html"))) == 5
    assert list(tmp_path.glob("env/lib/*/site-packages/mlflow_judgekit/py.typed"))


@pytest.mark.parametrize("arguments", [["--help"], ["labels", "import", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [Path(sys.executable).with_name("judgekit"), *arguments]
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"mlflow", "numpy", "pandas", "rich"}


def test_every_command_shows_an_example_and_every_public_name_loads(judgekit):
    import mlflow_judgekit as jk
    from mlflow_judgekit.cli.main import main

    assert all(getattr(jk, name) for name in dir(jk))
    for name in main.list_commands(None):
        for sub in getattr(main.get_command(None, name), "commands", [None]):
            text = judgekit(*filter(None, (name, sub)), "--help").stdout
            assert "Example" in text, (name, sub)
            assert "--json" in text, (name, sub)
