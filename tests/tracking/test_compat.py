import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.tracing.constant import AssessmentMetadataKey
from mlflow.utils.validation import path_not_unique, validate_param_and_metric_name

import mlflow_judgekit as jk
from mlflow_judgekit.calling.stock import takes_api_root
from mlflow_judgekit.labels.updating import is_tag_name
from mlflow_judgekit.tracking import compat
from mlflow_judgekit.tracking.pruning import SOURCE_RUN_ID
from tests.support import shop

PACKAGE = Path(jk.__file__).parent
# The modules of MLflow's API reference that we use.
DOCUMENTED = {
    "mlflow",
    "mlflow.entities",
    "mlflow.environment_variables",
    "mlflow.exceptions",
    "mlflow.genai",
    "mlflow.genai.judges",
    "mlflow.genai.scorers",
    "mlflow.tracing",
}


def names_in_use():
    """Return the private names that we need of this MLflow.

    Version 3.17 takes no API root, and gives feedback no digest of its scorer.
    """
    unused = set() if takes_api_root() else {"base_url_fallback", "scorer_digest"}
    return {name: place for name, place in compat.PRIVATE_NAMES.items() if name not in unused}


def private_parts_in(source):
    """Yield each undocumented module that the code imports, and each private name that it uses."""
    private = set(compat.PRIVATE_ATTRIBUTES.values())
    private |= {name for _, name in compat.PRIVATE_NAMES.values() if name[:1].isupper()}
    private |= {"_tracking_client", "_tracing_client", "ManagedSessionMaker"}
    for node in ast.walk(ast.parse(source)):
        modules = []
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "mlflow":
            modules = [node.module]
            yield from (alias.name for alias in node.names if alias.name.startswith("_"))
        elif isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            if owner.split(".")[0] == "mlflow" and "(" not in owner:
                modules = [owner]
            is_underscored = node.attr.startswith("_") and not node.attr.endswith("__")
            if (node.attr in private and owner != "self") or (modules and is_underscored):
                yield node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            yield from {getattr(node.args[1], "value", None)} & private
        yield from (m for m in modules if m.split(".")[0] == "mlflow" and m not in DOCUMENTED)


def test_only_compat_names_mlflows_private_parts():
    sources = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    found = {
        name: parts
        for name, path in sources.items()
        if name != "tracking/compat.py"
        and (parts := list(private_parts_in(path.read_text(encoding="utf-8"))))
    }
    assert found == {}


@pytest.mark.parametrize(
    "source",
    [
        "from mlflow.utils.uri import is_databricks_uri",
        "import mlflow.tracing.client",
        "from mlflow.genai import _hidden",
        "mlflow.tracking.fluent.anything()",
        "mlflow._hidden",
        "judge._base_url",
        "getattr(judge, '_scorers', ())",
    ],
)
def test_that_check_sees_each_way_to_name_one(source):
    assert list(private_parts_in(source))


def test_this_version_of_mlflow_has_every_name(experiment, store_uri):
    assert [name for name in names_in_use() if compat.find(name) is None] == []
    store = compat.tracking_store(store_uri)
    assert all(compat.store_attribute(store, name) for name in compat.STORE_ATTRIBUTES)
    assert SOURCE_RUN_ID == AssessmentMetadataKey.SOURCE_RUN_ID


@given(st.text("a返/.: -_'\n", max_size=5))
def test_tag_names_follow_mlflows_rule(name):
    accepted = bool(validate_param_and_metric_name(name)) and not path_not_unique(name)
    assert is_tag_name(name) == accepted


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks a process for each name.")
def test_the_loop_outlives_the_removal_of_each_private_name(endpoint, tmp_path):
    endpoint.script = shop.script()
    removals = {"nothing": ("none", "", "")}
    removals |= {name: ("module", *place) for name, place in names_in_use().items()}
    removals |= {f"scorer.{n}": ("scorer", "", n) for n in compat.PRIVATE_ATTRIBUTES.values()}
    removals |= {f"store.{n}": ("store", "", n) for n in compat.STORE_ATTRIBUTES.values()}
    environment = {name: value for name, value in os.environ.items() if "EXPERIMENT" not in name}
    environment["MLFLOW_TRACKING_URI"] = f"sqlite:///{tmp_path}/mlflow.db"
    # A connection must not be shared with a fork.
    environment["MLFLOW_SQLALCHEMYSTORE_POOLCLASS"] = "NullPool"
    printed = subprocess.check_output(
        [sys.executable, Path(__file__).with_name("without_private_names.py")],
        input=json.dumps(removals),
        text=True,
        env=environment,
    )
    outcomes = {k: v for line in printed.splitlines() for k, v in json.loads(line).items()}
    assert outcomes.keys() == removals.keys()
    usual = outcomes["nothing"]
    assert usual == {"import": 6, "register": [1], "evaluate": [6, 4 / 6, 6, pytest.approx(0.4)]}
    for title, outcome in outcomes.items():
        assert "crash" not in outcome, outcome["crash"]
        for step, result in outcome.items():
            assert result == usual[step] or "refused" in result, (title, step, result)
    refused = {title for title, outcome in outcomes.items() if outcome != usual}
    assert {title for title in refused if not title.startswith("scorer.")} == {
        "TracingClient",
        "store.start_trace",
        "store.log_spans",
    }
    assert outcomes["TracingClient"]["evaluate"] == usual["evaluate"]
    assert "New traces cannot be written" in outcomes["TracingClient"]["import"]["refused"]


def test_the_loop_never_writes_to_the_environment(experiment, endpoint, monkeypatch):
    # Importing scikit-learn sets two OpenMP variables, which is its own doing.
    pytest.importorskip("sklearn")
    endpoint.script, written = shop.script(), []
    with monkeypatch.context() as patch:
        patch.setattr(os, "putenv", lambda name, value: written.append(name))
        patch.setattr(os, "unsetenv", written.append)
        labels = shop.labels((10, "pass", ""), (5, "fail", "bad"), (5, "fail", "fix:card"))
        judge = jk.register_judge(shop.judge())
        jk.load_evaluation(jk.evaluate(judge, labels, repeats=1).run_id)
        aligned = jk.align(judge, labels)
        jk.compare(judge, aligned.judge, labels=labels, repeats=1)
    assert written == []
