"""Runs the code in the docs, page by page, on a fresh store and the scripted endpoint."""

import json
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md"), ROOT / "CHANGELOG.md"])
# A `sh` block sets up or measures the project itself, which other parts of CI do.
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RELEASED = ROOT / "tests" / "stored" / "1" / "docs_code.txt"
RUN_BLOCKS = """
import json, subprocess, sys
names = {"__name__": "__main__"}
for number, (language, code) in enumerate(json.load(sys.stdin)):
    if language == "bash":
        subprocess.run(["bash", "-euc", code], check=True)
    else:
        open(f"block{number}.py", "w", encoding="utf-8").write(code)
        exec(compile(code, f"block{number}.py", "exec"), names)
"""


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def released_pages():
    _, *parts = re.split(r"^==> (.+) <==$", RELEASED.read_text(encoding="utf-8"), flags=re.M)
    return dict(zip(parts[::2], map(BLOCK.findall, parts[1::2]), strict=True))


def any_judge(call):
    """Answer on whatever scale is asked for, always alike for one case."""
    result = call.body["response_format"]["json_schema"]["schema"]["properties"]["result"]
    options = result.get("enum") or {"boolean": [True, False], "integer": [5, 2]}.get(
        result["type"]
    )
    if "Write one guideline" in call.system:
        return "The amount includes shipping."
    options = options or ["pass", "fail"]
    return options[zlib.crc32(call.user.encode()) % len(options)]


def judge_that_learns(call):
    """Pass every refund reply, but give the right label once the prompt has a guideline."""
    if "Group reviewers' notes" in call.system:
        return "shipping: " + ", ".join(map(str, range(1, 21)))
    if "Write one guideline" in call.system:
        return "The amount includes shipping."
    if "## Guidelines" not in call.system:
        return "pass"
    examples = pd.read_csv(ROOT / "labels" / "refund_en.csv")
    return next(row.label for row in examples.itertuples() if row.outputs in call.user)


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    prose = re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.+)$", prose, flags=re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run(code_blocks, endpoint, script=any_judge):
    endpoint.script = script
    store = ("MLFLOW_TRACKING", "MLFLOW_EXPERIMENT")
    env = {name: value for name, value in os.environ.items() if not name.startswith(store)}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    done = subprocess.run(
        [sys.executable, "-c", RUN_BLOCKS],
        input=json.dumps(code_blocks),
        env=env,
        text=True,
        capture_output=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


@pytest.mark.docs
@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_the_code_runs(page, endpoint):
    run(blocks(page), endpoint)


@pytest.mark.docs
def test_the_tutorial_ends_at_version_2_if_the_judge_learns(endpoint):
    check = ("python", "assert jk.load_judge('refund_policy').scorer_version == 2")
    run([*blocks(ROOT / "docs" / "tutorial.md"), check], endpoint, judge_that_learns)


@pytest.mark.docs
@pytest.mark.parametrize("name", released_pages())
def test_the_released_code_runs_unchanged(name, endpoint):
    run(released_pages()[name], endpoint)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_sections_lead_to_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text(encoding="utf-8"))
    targets = [(page.parent / (path or page.name), anchor) for path, anchor in links]
    assert [(path.name, anchor) for path, anchor in targets if anchor not in anchors(path)] == []
