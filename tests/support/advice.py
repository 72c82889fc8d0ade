"""A reader who types what a report advises, in Python or in a terminal."""

import re
import shlex
from pathlib import Path

import pytest
import yaml
from mlflow.genai import review_queues

import mlflow_judgekit as jk
from mlflow_judgekit.cli import common
from mlflow_judgekit.report.document import Headline
from mlflow_judgekit.report.screen import SCREEN_LINES
from tests.support import shop
from tests.support.labelling import feedback

GOOD = ((12, "pass", ""), (12, "fail", "bad"))
FEW = ((3, "pass", ""), (3, "fail", "bad"))
# The first version misses most failures, and the guideline about shipping mends them all.
POOR = ((10, "pass", ""), (1, "fail", "bad"), (9, "fail", "fix:shipping"))
PROMISING = ((8, "pass", ""), (5, "fail", "bad"), (3, "fail", "fix:shipping"))
# A verb that is only named, as in `jk.score`, is no step.
_STEP = re.compile(r"(?:`|^)((?:judgekit \w+ |jk\.\w+\()[^\n]*?)(?:`|$)", re.MULTILINE)


def texts_in(value):
    """Yield every text in a document, or in a part of one."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from texts_in(item)
    elif hasattr(value, "__dataclass_fields__"):
        yield from texts_in(list(vars(value).values()))


class Page:
    """A result, with its document as the reader saw it."""

    def __init__(self, result):
        self.result, self.document = result, result.document()
        self.headline = next(b for b in self.document.blocks if isinstance(b, Headline))
        self.text = "\n".join(texts_in(self.document))
        self.advice = f"{self.headline.next_step}\n{self.headline.command!s}".strip()
        self.steps = list(dict.fromkeys(_STEP.findall(self.text)))

    def step(self, word):
        """Return the first step that has this word as its verb."""
        found = [s for s in self.steps if re.match(rf"(judgekit (\w+ )?|jk\.){word}", s)]
        assert found, f"No step to {word} in: {self.text}"
        return found[0]


class InPython:
    prefix = "jk."

    def __init__(self):
        self.variables = {"jk": jk}

    def types(self, python, command=None):
        result = eval(python, self.variables)
        return self.checked(Page(result)) if hasattr(result, "document") else result

    def checked(self, page):
        # A cascade is a scorer, so only Python can use it.
        steps = [step for step in page.steps if not step.startswith("jk.load_cascade")]
        assert all(step.startswith(self.prefix) for step in steps), steps
        assert not re.search(r"\b(NAME|FILE|JUDGE)\b", page.text), page.text
        return page


class InTerminal(InPython):
    prefix = "judgekit "

    def __init__(self, judgekit, monkeypatch):
        self.run, self.pages, show = judgekit, [], common.print_report

        def keep(result, *args, **options):
            self.pages.append(Page(result))
            show(result, *args, **options)

        monkeypatch.setattr(common, "print_report", keep)

    def types(self, python, command=None):
        done = self.run(*shlex.split(command or python)[1:])
        # A gate that is not passed exits with 1.
        assert done.exit_code in (0, 1), done.output
        page = self.pages[-1]
        assert len(done.stdout.splitlines()) <= SCREEN_LINES, done.stdout
        # What is printed can be copied: a step is on one line, and a whole line has no backticks.
        assert all(step in done.stdout for step in _STEP.findall(page.advice)), done.stdout
        assert not page.headline.command or f"  {page.headline.command!s}\n" in done.stdout
        return self.checked(page)


@pytest.fixture(params=["python", "terminal"])
def reader(request, judgekit, monkeypatch):
    return InPython() if request.param == "python" else InTerminal(judgekit, monkeypatch)


def registered(*judges):
    for judge in judges or [shop.judge()]:
        jk.register_judge(judge)


def unlabelled(*groups, **tags):
    frame = shop.frame(*((count, None, words) for count, words in groups), prefix="new")
    return jk.import_labels(frame.assign(reason="", **tags), "refund")


def answer_all(review, label):
    for item in review_queues.list_review_queue_items(review.queue_id, status="pending"):
        feedback(item.item_id, label == "pass", name="refund", by="default")


def judge_file(path, *rules):
    settings = {"name": "refund", "model": "openai:/scripted", "rules": ["Be fair.", *rules]}
    Path(path).write_text(yaml.safe_dump(settings))


def evaluate(reader):
    return reader.types('jk.evaluate("refund", repeats=1)', "judgekit evaluate refund --repeats 1")
