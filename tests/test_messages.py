"""Every text that a user sees is a whole, translatable Message. Checked on the source."""

import ast
import re
from pathlib import Path
from string import Formatter

import pytest

import mlflow_judgekit
from mlflow_judgekit.cli.main import COMMANDS

PACKAGE = Path(mlflow_judgekit.__file__).parent
# These two build Messages from templates that their callers give.
BUILDERS = {"core/message.py", "core/errors.py"}
FILES = sorted({path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py")} - BUILDERS)
# Each block's parameters, in order. None stands for one that holds no text for users.
BLOCKS = {
    "Document": ["title"],
    "Headline": ["text", None, "next_step", None, "answer"],
    "Note": ["text"],
    "Link": ["text"],
    "Table": ["title", "columns", "rows", "caption", "whole", "optional"],
    "KeyFigure": ["label", "value", "detail"],
    "Cards": ["title", None, "caption", "whole"],
    "CardGroup": [None, "title"],
    "Passage": ["label"],
    "Opinion": ["who"],
    "Code": ["title"],
    "Diff": ["title"],
    "AxisTitle": ["name", "explanation"],
    "Interval": ["label"],
    "IntervalFigure": ["title", "axis", None, "references"],
    "Point": [None, None, None, None, "label"],
    "PointFigure": ["title", "x_axis", "y_axis", None, None, None, "marks"],
    "Skipped": ["cause", None, "remedy"],
}
WORD = re.compile(r"[A-Za-z]{2}")
SENTENCE = re.compile(r"[A-Za-z]{2,} [a-z]+")


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", "")


def parsed(file):
    return ast.parse((PACKAGE / file).read_text(encoding="utf-8"))


def our_errors():
    """Map each error's name to the keywords that it takes for itself, and not for its template."""
    classes = [n for file in FILES for n in ast.walk(parsed(file)) if isinstance(n, ast.ClassDef)]
    classes += [n for n in parsed("core/errors.py").body if isinstance(n, ast.ClassDef)]
    errors = {"JudgekitError"}
    while new := {c.name for c in classes if errors & set(map(name_of, c.bases))} - errors:
        errors |= new
    return {
        c.name: {node.arg for node in ast.walk(c) if isinstance(node, ast.arg)}
        for c in classes
        if c.name in errors
    }


ERRORS = our_errors()


def is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def raw_english(node):
    """Yield the English in an expression that is not inside a Message."""
    if is_text(node) and WORD.search(node.value):
        yield node
    elif isinstance(node, ast.JoinedStr | ast.List | ast.Tuple | ast.BoolOp):
        for part in getattr(node, "values", None) or getattr(node, "elts", []):
            yield from raw_english(part)
    elif isinstance(node, ast.BinOp):
        yield from (*raw_english(node.left), *raw_english(node.right))
    elif isinstance(node, ast.IfExp):
        yield from (*raw_english(node.body), *raw_english(node.orelse))
    elif isinstance(node, ast.ListComp | ast.GeneratorExp):
        yield from raw_english(node.elt)
    elif isinstance(node, ast.Call) and name_of(node.func) in ("format", "join", "strip"):
        for part in (getattr(node.func, "value", None), *node.args):
            yield from raw_english(part)


def is_spliced(node):
    """Tell whether an expression joins strings, after which they cannot be translated."""
    if isinstance(node, ast.IfExp):
        return is_spliced(node.body) or is_spliced(node.orelse)
    return isinstance(node, ast.JoinedStr | ast.BinOp)


def template_problems(call, templates):
    if not all(map(is_text, templates)):
        yield "the template is not a string literal"
        return
    given = {keyword.arg for keyword in call.keywords}
    if not given:
        if any(re.search(r"\{[a-z_]+(![rs])?(:[^ }]*)?\}(?!\})", t.value) for t in templates[:1]):
            yield "a placeholder has no value"
        return
    fields = {f for t in templates for _, f, _, _ in Formatter().parse(t.value) if f is not None}
    if None in given:
        return
    # `plural` needs `n` to choose a template, even if neither shows it.
    optional = {"n"} if len(templates) == 2 else ERRORS.get(name_of(call.func), set())
    if fields - given or given - fields - optional:
        yield f"the placeholders {sorted(fields)} do not match the values {sorted(given)}"


def call_problems(call):
    name, arguments = name_of(call.func), call.args
    if name == "Message":
        yield from template_problems(call, arguments[:1])
    elif name == "plural":
        yield from template_problems(call, arguments[:2])
    elif name in ERRORS and arguments:
        if is_text(arguments[0]):
            yield from template_problems(call, arguments[:1])
        elif is_spliced(arguments[0]) or any(raw_english(arguments[0])):
            yield "an error is given text that is not a Message"
    elif name == "joined":
        if any(is_spliced(a) or any(raw_english(a)) for a in arguments):
            yield "joined is given text that is not a Message"
    elif name in BLOCKS:
        texts = dict(zip(BLOCKS[name], arguments, strict=False))
        texts |= {k.arg: k.value for k in call.keywords if k.arg in BLOCKS[name]}
        for parameter, node in texts.items():
            is_prose = parameter in ("text", "next_step", "caption", "cause", "remedy")
            if parameter and (any(raw_english(node)) or (is_prose and is_spliced(node))):
                yield f"{name}'s {parameter} is not a Message"


def problems(tree):
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [f"line {call.lineno}: {problem}" for call in calls for problem in call_problems(call)]


@pytest.mark.parametrize("file", FILES)
def test_text_for_users_is_whole_messages(file):
    assert problems(parsed(file)) == []


@pytest.mark.parametrize("file", [file for file in FILES if file.startswith("stats/")])
def test_the_statistics_hold_no_sentence(file):
    nodes = list(ast.walk(parsed(file)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [node.value for node in nodes if is_text(node) and node not in docstrings]
    assert list(filter(SENTENCE.search, texts)) == []


@pytest.mark.parametrize(
    "source",
    [
        'Message(f"No {name}.")',
        "Message(template, name=name)",
        'Message("No {name}.")',
        'Message("No {name}.", other=1)',
        'Message("No {name}.", name=1, other=1)',
        'plural("A trace.", "{count} traces.", n=2)',
        'InputError(f"{cause} {remedy}")',
        'InputError("No " + name)',
        'InputError("No {}.".format(name))',
        'Note("Done.")',
        'Note(first + " " + second)',
        'Headline(text, "good", next_step="Go on." if more else "")',
        'Table(title, ("Trace", name), rows)',
        'joined(first, "Then this.")',
    ],
)
def test_the_check_finds_each_fault(source):
    assert len(problems(ast.parse(source))) == 1


def test_the_check_accepts_messages_and_users_text():
    source = """
Headline(joined(lead, Message("No {name!r}.", name=name)), "good", "", "judgekit gate")
Table("", ["", name], [[f"{tag}: {value}"]], plural("A trace.", "{n:,} traces.", n=2))
InputError("Write {{ inputs }} in the prompt.")
"""
    assert problems(ast.parse(source)) == []


FIXED_FORM = re.compile(r"(?<![\w-])--[a-z{]|= in Python|=\w+ in Python|`judgekit |`jk\.")
VERB_IN_BACKTICKS = re.compile(rf"`({'|'.join(COMMANDS)})\b")
# Only a terminal shows what these files say of its options.
FOR_TERMINALS = ("cli/", "report/phrases.py")
STEP_MAKERS = {"option", "step", "either", "verb_names", "import_step", "register_step"}


def fixed_forms(tree):
    """Return the templates that spell an option or a command, which `core/step.py` does."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    messages = (call for call in calls if name_of(call.func) in ("Message", "plural", *ERRORS))
    templates = [node.value for call in messages for node in call.args if is_text(node)]
    return [text for text in templates if FIXED_FORM.search(text) or VERB_IN_BACKTICKS.search(text)]


def test_each_reader_sees_only_their_own_form_of_an_option():
    shared = [file for file in FILES if not file.startswith(FOR_TERMINALS)]
    assert [text for file in shared for text in fixed_forms(parsed(file))] == []


@pytest.mark.parametrize(
    "text", ["Give --sheet (sheet= in Python).", "Give --{role}.", "Run `labels export`."]
)
def test_the_check_finds_a_fixed_form(text):
    assert fixed_forms(ast.parse(f"InputError({text!r})")) == [text]


def test_no_step_is_spelled_at_import_when_the_reader_is_not_yet_known():
    constants = (n for file in FILES for n in parsed(file).body if isinstance(n, ast.Assign))
    calls = (node for each in constants for node in ast.walk(each) if isinstance(node, ast.Call))
    ours = (call for call in calls if isinstance(call.func, ast.Name))
    assert [ast.unparse(call) for call in ours if call.func.id in STEP_MAKERS] == []
