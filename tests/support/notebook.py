"""Runs a Databricks source-format notebook from top to bottom, in this process."""

import ast
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
HEADER = "# Databricks notebook source\n"
SEPARATOR = "\n# COMMAND ----------\n"


@dataclass
class Outcome:
    variables: dict = field(default_factory=dict)
    # What display() and displayHTML() were given, and each cell's last expression.
    shown: list = field(default_factory=list)
    # The arguments of each %pip cell, which is not run.
    installs: list = field(default_factory=list)
    widgets: dict = field(default_factory=dict)
    exit_value: str | None = None


class _Exit(BaseException):
    pass


def cells(name):
    text = (NOTEBOOKS / name).read_text(encoding="utf-8")
    assert text.startswith(HEADER), f"Databricks would import {name} as a file, not a notebook."
    return [cell.strip() for cell in text.removeprefix(HEADER).split(SEPARATOR)]


def magic(cell):
    """Return a magic cell's text, such as "%md ...", or None for Python."""
    lines = cell.splitlines()
    if not any(line.startswith("# MAGIC") for line in lines):
        return None
    assert all(line.startswith("# MAGIC") for line in lines), f"Magic mixed with Python: {cell}"
    return "\n".join(line[len("# MAGIC ") :] for line in lines)


def run_notebook(name, widgets=None, **provided):
    """Run notebooks/NAME with these widget values. `provided` adds globals, such as `spark`."""
    outcome, given = Outcome(), dict(widgets or {})

    def declare(name, default, label=None):
        outcome.widgets.setdefault(name, str(given.pop(name, default)))

    def dropdown(name, default, choices, label=None):
        declare(name, default)
        assert {default, outcome.widgets[name]} <= set(choices)

    def restart():
        outcome.variables.clear()
        outcome.variables.update(builtins)

    def leave(value):
        outcome.exit_value = value
        raise _Exit

    def display(value):
        if type(value).__module__.startswith("pandas"):
            # Databricks hands a DataFrame to Spark through Arrow, and refuses an empty one.
            import pyarrow

            assert pyarrow.Table.from_pandas(value).num_rows
        elif hasattr(type(value), "_repr_html_"):
            value._repr_html_()
        outcome.shown.append(value)

    dbutils = SimpleNamespace(
        widgets=SimpleNamespace(text=declare, dropdown=dropdown, get=outcome.widgets.__getitem__),
        library=SimpleNamespace(restartPython=restart),
        notebook=SimpleNamespace(exit=leave),
    )
    builtins = {"dbutils": dbutils, "display": display, "displayHTML": outcome.shown.append}
    builtins |= {"__name__": "__main__", **provided}
    restart()
    try:
        for number, cell in enumerate(cells(name), 1):
            if (text := magic(cell)) is None:
                _run_cell(cell, f"<{name}, cell {number}>", outcome.variables, display)
            elif text.startswith("%pip install "):
                outcome.installs.append(text.split()[2:])
            else:
                assert text.startswith("%md"), f"This runner does not know {text.split()[0]}."
    except _Exit:
        pass
    assert not given, f"{name} has no widget named {sorted(given)}."
    return outcome


def _run_cell(source, where, variables, display):
    tree = ast.parse(source, where)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, where, "exec"), variables)
    if last:
        value = eval(compile(ast.Expression(last.value), where, "eval"), variables)
        if value is not None:
            display(value)
