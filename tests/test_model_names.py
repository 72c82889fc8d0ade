"""No file names a model whose shutdown has been announced, however far off that is."""

import json
import re
import subprocess
from functools import cache
from importlib.resources import files
from pathlib import Path

import pytest
import yaml

from mlflow_judgekit.core import models
from mlflow_judgekit.judges.judge_file import read_judge

ROOT = Path(__file__).parents[1]
# Records of the past, and this file's own examples.
EXEMPT = ("tests/stored/", "CHANGELOG.md", "tests/test_model_names.py")
# The catalogue lists only hosted models.
EXAMPLES = {uri for name, uri in vars(models).items() if name.endswith("EXAMPLE_MODEL")}
WORD = re.compile(r"(?:(\w+):/)?(\w[\w.\-/]*\w)")


@cache
def catalogue():
    """Return MLflow's record of each model, by its URI."""
    return {
        f"{file.name.removesuffix('.json')}:/{name}": record
        for file in (files("mlflow.utils") / "model_catalog").iterdir()
        if file.name.endswith(".json")
        for name, record in json.loads(file.read_text(encoding="utf-8"))["models"].items()
    }


@cache
def shutdowns():
    """Return each announced date, by the model's URI."""
    dates = {
        uri: r["deprecation_date"] for uri, r in catalogue().items() if "deprecation_date" in r
    }
    source = (files("openai") / "types/shared/chat_model.py").read_text(encoding="utf-8")
    for entry in source.partition("Deprecated values:")[2].split("\n- "):
        if date := re.search(r"\d{4}-\d\d-\d\d(?=\.)", entry.rpartition('":')[2]):
            dates |= {f"openai:/{name}": date[0] for name in re.findall(r'"([^"\s]+)"', entry)}
    return dates


def models_in(text):
    """Return the URIs in a text. A bare name with a hyphen may be any large provider's model."""
    found = set()
    for provider, name in set(WORD.findall(text)):
        if provider:
            found.add(f"{provider}:/{name}")
        elif "-" in name:
            found |= {f"{p}:/{name}" for p in ("openai", "anthropic", "gemini", "databricks")}
    return found & (catalogue().keys() | shutdowns().keys())


@cache
def named():
    """Return each file with each model that it names. Files that are not committed yet count."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return [
        (path, uri)
        for path in listed.split("\0")
        if (ROOT / path).is_file() and not path.startswith(EXEMPT)
        for uri in models_in((ROOT / path).read_text(encoding="utf-8", errors="ignore"))
    ]


def test_no_named_model_has_a_shutdown_date():
    assert [(path, uri, shutdowns()[uri]) for path, uri in named() if uri in shutdowns()] == []


def test_users_see_only_the_models_of_one_module():
    shown = {uri for path, uri in named() if not path.startswith(("tests/", "testbed/"))}
    chat_models = {uri for uri in shown if catalogue().get(uri, {}).get("mode") == "chat"}
    # A decision model is named for what it is, and not as an example of a chat model.
    assert {uri for uri in chat_models if not uri.startswith("typesafe:/")} == EXAMPLES


@pytest.mark.parametrize("text", ['model="openai:/gpt-4-0314"', "Use gpt-4-0314.", "`gpt-4-0314`"])
def test_the_check_finds_a_dated_model(text):
    assert models_in(text) & shutdowns().keys() == {"openai:/gpt-4-0314"}


@pytest.mark.parametrize("path", sorted((ROOT / "labels").glob("*.yaml")), ids=lambda p: p.name)
def test_no_shipped_policy_sets_a_temperature_for_a_hosted_model(path):
    policy = yaml.safe_load(path.read_text(encoding="utf-8"))
    if not policy["model"].startswith("local:/"):
        assert not policy.keys() & {"temperature", "inference_params"}


def test_another_model_does_not_inherit_the_local_models_temperature():
    path = ROOT / "labels/refund_en.yaml"
    assert read_judge(path, model="local:/other").inference_params == {"temperature": 0.2}
    assert not read_judge(path, model=models.EXAMPLE_MODEL).inference_params
