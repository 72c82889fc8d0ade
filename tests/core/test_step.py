import ast
import pickle
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlflow_judgekit
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.step import NamedLabels, in_terminal, option, step
from mlflow_judgekit.report.document import Document, Headline, Note
from mlflow_judgekit.report.html import to_html
from mlflow_judgekit.report.markdown import to_markdown
from mlflow_judgekit.report.terminal import to_text


@given(st.text(min_size=1), st.text(min_size=1))
def test_any_text_arrives_as_it_was_in_both_spellings(name, rule):
    call = ast.parse(step("gate", name, threshold=rule), mode="eval").body
    assert (call.args[0].value, call.keywords[0].value.value) == (name, rule)
    with in_terminal():
        words = shlex.split(step("gate", name, threshold=rule))
    expected = ["--threshold", rule, "--", name] if name[0] == "-" else [name, "--threshold", rule]
    assert words == ["judgekit", "gate", *expected]


@pytest.mark.parametrize(
    ("make", "python", "command"),
    [
        (
            lambda: step("review", "a", judges=["a@1", "a@2"], n=5, recorded=None),
            'jk.review("a", judges=["a@1", "a@2"], n=5)',
            "judgekit review a --judge a@1 --judge a@2 -n 5",
        ),
        (
            lambda: step("gate", "a", passing=False, order=["low", "high"]),
            'jk.gate("a", passing=False, order=["low", "high"])',
            "judgekit gate a --passing False --order low,high",
        ),
        (
            lambda: step("align", "a", labels=NamedLabels(None, "a", {"tags": {"split": "x"}})),
            'jk.align("a", labels=jk.load_labels("a", tags={"split": "x"}))',
            "judgekit align a --tag split=x",
        ),
        (lambda: option("max_loss"), "max_loss=", "--max-loss"),
        (lambda: option("random_sample", False), "random_sample=False", "--no-random-sample"),
    ],
)
def test_both_spellings(make, python, command):
    with in_terminal():
        assert make() == command
    assert make() == python


def test_a_step_stands_between_backticks_only_in_a_sentence():
    gate = step("gate", "a")
    assert Message("Run {gate}.", gate=gate) == 'Run `jk.gate("a")`.'
    assert str(gate) == pickle.loads(pickle.dumps(gate)) == 'jk.gate("a")'


def test_no_template_holds_a_command_or_a_call():
    """It would be wrong in the other spelling, and a translation could break it."""
    package, found = Path(mlflow_judgekit.__file__).parent, []
    command = re.compile(r"`judgekit |: judgekit \w|\bjk\.\w+\(")
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            name = getattr(getattr(node, "func", None), "id", "")
            if name in ("Message", "plural") or name.endswith("Error"):
                texts = [each.value for each in node.args if isinstance(each, ast.Constant)]
                found += [(path.name, text) for text in texts if command.search(str(text))]
    assert found == []


@pytest.mark.parametrize("width", [30, 50, 80, 200])
def test_a_terminal_never_breaks_a_step_across_lines(width):
    labels = NamedLabels(None, "返金 方針", {"filter_string": "tags.`a b` = 'c d'"})
    with in_terminal():
        steps = step("review", "返金 方針", n=20), step("align", "返金 方針", labels=labels)
    advice = Message("Label more with {one}. Or else try {other}.", one=steps[0], other=steps[1])
    text = to_text(Document("", [Headline("Unsure.", "unsure", advice), Note(advice)]), width)
    assert [text.count(f"{each}") for each in steps] == [2, 2]
    assert "".join(text.split()).count("".join(advice.split())) == 2


def test_a_step_on_its_own_line_has_no_backticks_which_a_shell_would_run():
    with in_terminal():
        document = Document("", [Headline("Good.", "good", "Then:", step("gate", "a"))])
    assert "\n  judgekit gate a" in to_text(document)
    assert ">judgekit gate a<" in to_html(document)
    assert "\njudgekit gate a\n" in to_markdown(document)
