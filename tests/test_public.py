"""What `help(jk)` and an IDE show, and the contract that every result keeps."""

import inspect
import json
import pydoc
import re

import pandas as pd
import pytest

import mlflow_judgekit as jk
from tests.support import graded

PUBLIC = {name: getattr(jk, name) for name in jk.__all__}
FUNCTIONS = {name: item for name, item in PUBLIC.items() if inspect.isfunction(item)}
FUNCTIONS |= {
    f"stats.{name}": getattr(jk.stats, name)
    for name in ("agreement", "ceiling", "compare", "compare_many", "corrected_rate", "slices")
}


def test_help_lists_every_function_and_result_type():
    text = pydoc.plain(pydoc.render_doc(jk))
    for name, item in PUBLIC.items():
        assert not callable(item) or re.search(rf"^    (class )?{name}\(", text, re.M), name


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_its_parameters_its_result_and_an_example(name):
    doc = inspect.getdoc(FUNCTIONS[name])
    for parameter in inspect.signature(FUNCTIONS[name]).parameters:
        assert re.search(rf"^    (\*\*)?(\w+, )*{parameter}(, \w+)*:", doc, re.M), parameter
    assert "\nReturns:\n" in doc
    assert "\nExample:\n" in doc


def results():
    judge, labels = graded.judge(), graded.examples(24, wrong=4)
    rows = [
        {"inputs": f"Q{c.id}", "outputs": c.outputs, "label": c.labels[0].value} for c in labels
    ]
    yield jk.read_labels(rows)
    yield jk.import_labels([*rows, {"inputs": "Q", "outputs": "<pass> waiting"}], "tone")
    yield jk.export_labels("tone", "labels.csv")
    yield jk.check_labels("tone")
    yield jk.review("tone")
    yield jk.evaluate(judge, labels, repeats=1)
    yield jk.evaluate([judge], labels, repeats=1)
    yield jk.score([judge], rows, queue=False)
    yield jk.watch(judge)
    yield jk.history("tone")
    yield jk.gate(judge, labels, repeats=1)
    yield jk.compare(judge, graded.judge("Slip."), labels, repeats=1)
    yield jk.compare(judge, [graded.judge("Slip."), graded.judge("Be brief.")], labels, repeats=1)
    yield jk.agreement([{"a": "pass", "b": "pass"}, {"a": "fail", "b": "pass"}], "a", "b")
    yield jk.score(judge, rows, queue=False)
    yield jk.regress(judge, rows, rows)
    yield jk.estimate(judge, [{"outputs": c.outputs + "?"} for c in labels], labels=labels)
    yield jk.cascade(graded.judge("Slip."), judge, labels)
    yield jk.probe(judge, labels, only="padding", repeats=2)
    yield jk.align(judge, labels, guidelines=[graded.GUIDELINE])


def test_every_result_keeps_the_contract_and_its_type_is_exported(experiment, endpoint, capsys):
    endpoint.script = graded.script
    for result in results():
        kind = type(result).__name__
        assert PUBLIC[kind] is type(result)
        assert not type(result).__doc__.startswith(f"{kind}("), f"{kind} has no docstring."
        keys = json.loads(json.dumps(result.to_dict(), allow_nan=False))
        for key in keys:
            assert key in result, (kind, key)
            assert result[key] is getattr(result, key) or result[key] == getattr(result, key)
        assert "no such key" not in result
        assert isinstance(result.to_frame(), pd.DataFrame)
        assert "</html>" in result.to_html()
        assert result.to_markdown().startswith("# ")
        capsys.readouterr()
        result.show()
        assert capsys.readouterr().out
