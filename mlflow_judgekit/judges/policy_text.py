"""A judge's policy in words for the people who label: no placeholders, and nothing learned."""

import re
from collections.abc import Sequence
from typing import Any

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.judges.built_in import is_built_in, own_guidelines, prompt_of
from mlflow_judgekit.judges.carried import without_record
from mlflow_judgekit.judges.derived import Criterion
from mlflow_judgekit.judges.parts import parts_of
from mlflow_judgekit.judges.policy import without_boilerplate
from mlflow_judgekit.judges.prompt import FAIL_IF, RULES, items_under, section, with_guidelines
from mlflow_judgekit.judges.rubric_prompt import criteria_in
from mlflow_judgekit.judges.threshold import AUTO, Thresholded

_FIELDS = {
    "inputs": Message("[the question]"),
    "outputs": Message("[the reply]"),
    "expectations": Message("[the reference]"),
    "trace": Message("[the full trace]"),
    "conversation": Message("[the conversation]"),
}
_PLACEHOLDER = re.compile(rf"\{{\{{\s*({'|'.join(_FIELDS)})\s*\}}\}}")
# A line such as "Reply: {{ outputs }}" only hands the judge what a reviewer has on the screen.
_HANDOVER = re.compile(
    r"^[ \t]*(?:(?:the |user |user's )?"
    r"(?:question|request|inputs?|reply|response|answer|outputs?|reference|質問|回答|入力|出力)"
    rf"[:：]\s*)?{_PLACEHOLDER.pattern}[ \t]*$",
    re.IGNORECASE | re.MULTILINE,
)


def policy_of(judge: Scorer) -> Message:
    """Return what the judge's author asked for, or an empty text if the judge has no such words.

    Learned guidelines are left out. They restate earlier labels, and a reviewer who followed them
    would only confirm the judge.
    """
    # The innermost parts hold the author's words: MemAlign adds what it learned around them.
    innermost = [part for part in parts_of(judge) if len(parts_of(part)) == 1]
    criterion = next((p.criterion for p in parts_of(judge) if isinstance(p, Criterion)), None)
    texts = dict.fromkeys(_own_words(part, criterion) for part in innermost)
    return joined(*texts, _threshold(judge), separator="\n")


def _threshold(judge: Scorer) -> Message | None:
    if not isinstance(judge, Thresholded) or judge.rule == AUTO:
        return None
    return Message("A score {rule} is a pass.", rule=judge.rule)


def _own_words(judge: Any, criterion: str | None) -> str:
    if is_built_in(judge) and hasattr(judge, "guidelines"):
        return _rules(own_guidelines(judge))
    prompt = None if is_built_in(judge) else prompt_of(judge)
    if not prompt:
        return without_record(judge.description) or ""
    prompt = with_guidelines(prompt, [])
    criteria = criteria_in(prompt)
    if criterion in criteria or len(criteria) == 1:
        return _criterion(*criteria[criterion if criterion in criteria else next(iter(criteria))])
    part = Message("Give only the score for “{criterion}”.", criterion=criterion)
    return joined(part if criterion else None, _instructions(prompt), separator="\n")


def _criterion(description: str, examples: Sequence[str]) -> Message:
    return joined(
        Message("Score from 1 (worst) to 5 (best)."),
        description,
        Message("Examples:\n{items}", items=_numbered(examples)) if examples else None,
        separator="\n",
    )


def _instructions(prompt: str) -> Message:
    rules, failures = items_under(RULES, prompt), items_under(FAIL_IF, prompt)
    rest = prompt.replace(section(RULES, rules), "").replace(section(FAIL_IF, failures), "")
    rest = _HANDOVER.sub("", without_boilerplate(rest))
    rest = _PLACEHOLDER.sub(lambda found: str(_FIELDS[found[1]]), rest)
    failing = Message("Fail the reply if any of these is true:\n{items}", items=_numbered(failures))
    lines = (line.strip() for line in rest.splitlines())
    return joined(*lines, _rules(rules), failing if failures else None, separator="\n")


def _rules(rules: Sequence[str]) -> str:
    return Message("Rules:\n{items}", items=_numbered(rules)) if rules else ""


def _numbered(items: Sequence[str]) -> str:
    # MLflow's review screen runs lines together, and numbers still tell the items apart.
    return "\n".join(f"({number}) {item}" for number, item in enumerate(items, 1))
