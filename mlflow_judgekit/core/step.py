"""A step that we advise: a line of Python in Python, and a command in a terminal."""

import json
import math
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from mlflow_judgekit.core.language import language_to_repeat

# The commands and options whose names are not those of the function and its keywords.
_COMMANDS = {"import_labels": "labels import", "check_labels": "labels check"}
_FLAGS = {
    "costs": "--cost",
    "filter_string": "--filter",
    "guidelines": "--guideline",
    "judges": "--judge",
    "language": "--lang",
    "models": "--model",
    "n": "-n",
    "name": "--judge",
    "tags": "--tag",
}
_LISTED_WITH_COMMAS = ("classes", "criteria", "order")

# Not a context variable, since a command's worker threads must see it too.
_is_terminal = False


@contextmanager
def in_terminal() -> Iterator[None]:
    """Spell steps as commands in this block. The `judgekit` command runs inside it."""
    global _is_terminal
    before, _is_terminal = _is_terminal, True
    try:
        yield
    finally:
        _is_terminal = before


def is_terminal() -> bool:
    return _is_terminal


class Step(str):
    """A step as it is typed here. As a value of a `Message`, it stands between backticks.

    It is spelled when it is made, so make it inside a function, and never in a constant.
    """

    def __format__(self, spec: str) -> str:
        return f"`{self!s}`"


@dataclass(frozen=True)
class Expression:
    """Python for something that has no name, such as the `labels` that the user passed."""

    code: str


@dataclass(frozen=True)
class NamedLabels:
    """Stored labels or a label file, with the filters and file options that select them."""

    # None for the labels that are stored under the judge's own name.
    source: str | None
    name: str
    options: Mapping[str, Any] = field(default_factory=dict)


def step(verb: str, /, *arguments: Any, **options: Any) -> Step:
    """Spell a call of `jk.<verb>`, or its command. Options that are None are left out."""
    options = {**options, "language": language_to_repeat()}
    options = {key: value for key, value in options.items() if value is not None}
    if not _is_terminal:
        return Step(_call(verb, arguments, options))
    values = [each.source or each.name if _is_labels(each) else str(each) for each in arguments]
    for labels in filter(_is_labels, arguments):
        options = {**labels.options, **options}
    flags = [word for key, value in options.items() for word in _words(key, value)]
    # After "--", a name that starts with a dash is not taken for an option.
    words = [*flags, "--", *values] if any(v.startswith("-") for v in values) else values + flags
    return Step(shlex.join(["judgekit", *_COMMANDS.get(verb, verb).split(), *words]))


def either(python: Expression, *command: str) -> Step:
    """Spell a step whose command is not laid out like its call."""
    if not _is_terminal:
        return Step(python.code)
    language = language_to_repeat()
    return Step(shlex.join(["judgekit", *command, *(("--lang", language) if language else ())]))


def call(function: str, /, *arguments: Any, **options: Any) -> Expression:
    return Expression(_call(function, arguments, options))


def option(keyword: str, value: object = None) -> Step:
    """Spell an option, such as `--max-loss` or `max_loss=`, with its value if it is known."""
    if not _is_terminal:
        return Step(f"{keyword}={'' if value is None else _python(value)}")
    return Step(shlex.join(_words(keyword, True if value is None else value)))


def verb_names(*verbs: str) -> str:
    """Name verbs in a sentence, as `jk.score` or `judgekit score`, with commas between them."""
    names = (
        f"judgekit {_COMMANDS.get(verb, verb)}" if _is_terminal else f"jk.{verb}" for verb in verbs
    )
    return ", ".join(format(Step(name)) for name in names)


def as_data() -> Step:
    """Spell how to get a result's every figure and row."""
    return Step("--json" if _is_terminal else "to_dict()")


def register_step(judge: str | Expression | None = None, *, is_file: bool = True) -> Step:
    """Spell how to register a judge: by default any, and otherwise a file or an earlier version."""
    python = call("register_judge", judge or Expression("judge"))
    return either(python, "judge", "create" if is_file else "adopt", str(judge or "FILE.yaml"))


def import_step(name: str | None = None) -> Step:
    """Spell how to import a label file, whose path only the reader knows."""
    return step("import_labels", "FILE", name=name or "NAME")


def adopt_step(run_id: str) -> Step:
    """Spell how to register the candidate of an alignment."""
    python = call("register_judge", call("load_candidate", run_id))
    return either(python, "judge", "adopt", run_id)


def _is_labels(value: object) -> bool:
    return isinstance(value, NamedLabels)


def _words(keyword: str, value: Any) -> list[str]:
    flag = _FLAGS.get(keyword, f"--{keyword.replace('_', '-')}")
    if isinstance(value, NamedLabels):
        selecting = [word for pair in value.options.items() for word in _words(*pair)]
        return [flag, value.source, *selecting] if value.source else selecting
    if isinstance(value, bool) and keyword != "passing":
        return [flag if value else flag.replace("--", "--no-", 1)]
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    if not isinstance(value, list | tuple):
        return [flag, str(value)]
    if keyword in _LISTED_WITH_COMMAS:
        return [flag, ",".join(map(str, value))]
    if keyword == "scale":
        return [flag, *map(_python, value)]
    return [word for item in value for word in (flag, str(item))]


def _call(function: str, arguments: Any, options: Mapping[str, Any]) -> str:
    parts = [*map(_python, arguments), *(f"{k}={_python(v)}" for k, v in options.items())]
    return f"jk.{function}({', '.join(parts)})"


def _python(value: Any) -> str:
    if isinstance(value, Expression):
        return value.code
    if isinstance(value, NamedLabels):
        return _labels_in_python(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_python(k)}: {_python(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_python, value))}]"
    if value is None or isinstance(value, int | float):
        return repr(value)
    if isinstance(value, timedelta):
        value = f"{math.ceil(value / timedelta(minutes=1))}m"
    text = str(value)
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)


def _labels_in_python(labels: NamedLabels) -> str:
    if not labels.options:
        return _python(labels.source or labels.name)
    if labels.source in (None, labels.name):
        return _call("load_labels", [labels.name], labels.options)
    options = dict(labels.options)
    tags = options.pop("tags", None)
    read = _call("read_labels", [labels.source, labels.name], options)
    return f"{read}.where(**{_python(tags)})" if tags else read
