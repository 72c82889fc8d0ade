"""The writer: a model that groups people's reasons into themes, and words a guideline for each."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mlflow.genai.judges import Judge

from mlflow_judgekit.calling.local import is_local
from mlflow_judgekit.calling.recent import Purpose
from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.digest import digest, wording
from mlflow_judgekit.core.errors import InputError, JudgeError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.models import can_write
from mlflow_judgekit.core.scale import FAIL, PASS_FAIL, Scale, Value
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.turns import glimpse, in_one_line, messages_of
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.judges.copying import copy_judge, provider_of
from mlflow_judgekit.judges.passing import declared_answers
from mlflow_judgekit.judges.policy import build_judge
from mlflow_judgekit.judges.prompt import escape_braces, with_guidelines
from mlflow_judgekit.report.text import shorten
from mlflow_judgekit.study.job import Job
from mlflow_judgekit.workflows.align import prompts
from mlflow_judgekit.workflows.align.candidates import Lesson, Theme, similar_lessons

MAX_LENGTH = 1000
# In bytes, since a few characters of Japanese can be a whole guideline.
MIN_BYTES = 8
# One request groups this many lessons, the judge's mistakes first.
MAX_GROUPED = 150
# How many characters of each text the writer reads when it groups, and when it words.
_GLANCE = 400
_READ = 3000

_THEME_LINE = re.compile(r":\s*\[?((?:\d{1,6}[\s,、]*)+)\]?[\s.。]*$")


def another_writer() -> Message:
    return Message(
        "Name another model with {writer}, or test a list of your own with {guidelines}.",
        writer=option("writer"),
        guidelines=option("guidelines"),
    )


def writer_for(judge: Judge, model: str | None) -> Judge | None:
    """Return the writer, or None where the judge's model cannot write and no other was named.

    The writer is a judge whose result is text, so it shares the runner, journal and providers.
    """
    settings = judge.model_dump()["instructions_judge_pydantic_data"]
    own = settings["model"]
    task = prompts.WORD + (prompts.AS_STATEMENT if is_local(judge) else prompts.AS_RULE)
    if model not in (None, own):
        if not isinstance(model, str) or not can_write(model):
            raise InputError(
                "writer must name a chat model, as 'openai:/…' does, not {model!r}.", model=model
            )
        if provider_of(model) != provider_of(own):
            return build_judge("guideline_writer", task, model, None, {})
    elif not can_write(own, settings.get("model_api")):
        return None
    # The same provider is reached at the judge's own address, never at its public one.
    return copy_judge(
        judge,
        name="guideline_writer",
        description=None,
        instructions=task,
        model=model or own,
        model_api="default",
        feedback_value_type=str,
        aggregations=[],
        # A token limit that suits a verdict would cut a guideline short.
        inference_params=None,
    )


def reason_as_guideline(judge: Judge, scale: Scale, lesson: Lesson) -> str | None:
    """Return a reviewer's reason as a guideline for this judge, if it can serve as one."""
    if not lesson.reason or len(lesson.reason) > MAX_LENGTH or not _can_teach(judge, lesson):
        return None
    if is_local(judge):
        return escape_braces(lesson.reason)
    word = _own_word(judge, scale, lesson.label)
    verdict = json.dumps(word) if isinstance(word, bool) else word
    return escape_braces(prompts.REASON_AS_RULE.format(verdict=verdict, reason=lesson.reason))


class ModelWriter:
    """An answer that cannot be used is counted in `skipped`, and stops nothing."""

    def __init__(self, job: Job, writer: Judge, judge: Judge, scale: Scale) -> None:
        self._job, self._writer, self._judge, self._scale = job, writer, judge, scale
        self.skipped: list[Skipped] = []

    def group(self, lessons: Sequence[Lesson]) -> list[Theme]:
        usable = [lesson for lesson in lessons if _can_teach(self._judge, lesson)]
        ranked = sorted(usable, key=lambda lesson: (not lesson.mistake, not lesson.reason))
        left = dict(enumerate(ranked[:MAX_GROUPED], 1))
        if len(left) < 2:
            return similar_lessons(ranked)
        found = (
            [left.pop(number) for number in numbers if number in left]
            for numbers in self._numbers_by_theme(left)
        )
        themes: list[Theme] = [theme for theme in found if theme]
        if not themes:
            cause = Message("reasons that were grouped by their wording, as the writer did not")
            self.skipped.append(Skipped(cause, len(left), another_writer()))
            return similar_lessons(ranked[:MAX_GROUPED])
        return themes + similar_lessons([lesson for lesson in left.values() if lesson.mistake])

    def word(self, themes: Sequence[Theme]) -> list[str | None]:
        # An old guideline may have come from a held-out case, so the writer is not shown any.
        instructions = with_guidelines(self._judge.instructions, [])
        records = [
            {"judge_instructions": instructions, "cases": list(map(self._in_full, theme))}
            for theme in themes
        ]
        replies = self._ask(self._writer, records)
        texts = [self._guideline(reply.value) for reply in replies]
        if failed := [reply for reply, text in zip(replies, texts, strict=True) if not text]:
            said = failed[0].error or json.dumps(failed[0].value, ensure_ascii=False, default=str)
            cause = Message(
                "drafts that failed, were too long or were no guideline, such as: {said}",
                said=shorten(said, 200),
            )
            self.skipped.append(Skipped(cause, len(failed), another_writer()))
        return texts

    def _numbers_by_theme(self, lessons: Mapping[int, Lesson]) -> list[list[int]]:
        notes = [{"number": number, **self._note(lesson)} for number, lesson in lessons.items()]
        answer = ""
        # One filtered text may fail this request. If the writer is down, wording will say so.
        with suppress(JudgeError):
            grouper = copy_judge(self._writer, instructions=prompts.GROUP)
            answer = self._ask(grouper, [{"notes": notes}])[0].value
        lines = re.split(r"\\n|[\n;；]", answer) if isinstance(answer, str) else []
        matches = filter(None, (_THEME_LINE.search(wording(line)) for line in lines))
        return [list(map(int, re.findall(r"\d+", match[1]))) for match in matches]

    def _ask(self, writer: Judge, records: Sequence[Mapping[str, Any]]) -> list[Verdict]:
        cases = [Case(digest([place, record]), record) for place, record in enumerate(records)]
        # Aligning again gives the writer another try, so its replies are never reused.
        batch = Batch(writer, cases, 1, "write", purpose=Purpose.ALONE)
        replies = self._job.ask(batch)[0].verdicts if cases else {}
        return [replies[case.id][0] for case in cases]

    def _note(self, lesson: Lesson) -> dict[str, Any]:
        label = {"person_label": _own_word(self._judge, self._scale, lesson.label)}
        if lesson.reason:
            return label | {"person_reason": shorten(lesson.reason, _GLANCE)}
        return label | self._texts(lesson.case, _GLANCE)

    def _in_full(self, lesson: Lesson) -> dict[str, Any]:
        label = _own_word(self._judge, self._scale, lesson.label)
        return {
            **self._texts(lesson.case, _READ),
            "person_label": label,
            "person_reason": shorten(lesson.reason, _READ),
            "judge_verdict": lesson.mistake.value if lesson.mistake else label,
            "judge_rationale": shorten(lesson.mistake.rationale, _READ) if lesson.mistake else "",
        }

    def _texts(self, case: Case, limit: int) -> dict[str, str]:
        """The writer sees only what the judge sees, so it cannot write a rule about the rest."""
        seen = {field.name for field in self._judge.get_input_fields()}
        reference = case.expectations and json.dumps(case.expectations, ensure_ascii=False)
        texts = [
            ("inputs", "question", case.question),
            ("outputs", "reply", case.reply),
            ("expectations", "reference", reference),
            ("trace", "tool_calls", in_one_line(case.tool_calls)),
        ]
        if case.turns:
            # The judge reads the turns without their tool calls, and needs their end as well.
            whole = {"conversation": glimpse(messages_of(case.turns), limit)}
            return whole | (
                {"reference": reference} if reference and "expectations" in seen else {}
            )
        return {
            name: shorten(text, limit)
            for field, name, text in texts
            if text and seen & {field, "trace"}
        }

    def _guideline(self, answer: object) -> str | None:
        text = answer.strip() if isinstance(answer, str) else ""
        # A model that mistakes the task answers with a bare verdict.
        is_verdict = self._scale.read(text) is not None or PASS_FAIL.read(text) is not None
        fits = len(text.encode(errors="replace")) >= MIN_BYTES and len(text) <= MAX_LENGTH
        return escape_braces(text) if fits and not is_verdict else None


def _can_teach(judge: Judge, lesson: Lesson) -> bool:
    """The local judge's guidelines are statements, and a statement can only fail a reply."""
    return lesson.label == FAIL or not is_local(judge)


def _own_word(judge: Judge, scale: Scale, label: Value | None) -> object:
    """Spell a label as the judge would answer it, such as False or "no" for a failure."""
    words = (word for word in declared_answers(judge) if scale.read(word) == label)
    return None if label is None else next(words, scale.answer_for(label))
