"""The old and the new answers to each question. Row order means nothing."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.digest import digest, wording
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.skipped import Skip
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.cells import is_blank

# It is a key of `categories` and of `weights`, so it is not translated.
UNCATEGORISED = "(none)"
_CATEGORY_TAGS = ("category", "カテゴリ", "カテゴリー", "分類")
_NO_KEY = Message("Answers with no question, or no id, to pair on"), Message("Fill it in.")
_NOT_LISTED = (
    Message("Answers to questions that are not in the list"),
    Message("Add them to the questions."),
)
_ONLY_OLD = Message("Questions missing from the new answers"), Message("Ask the new app too.")
_ONLY_NEW = Message("Questions that only the new app was asked"), Message("Ask the old app too.")
_NEITHER = Message("Questions that neither app was asked"), Message("Ask both.")


@dataclass(frozen=True)
class Question:
    # What its answers were paired on.
    key: str
    old: Sequence[Case]
    # Empty if the new app's answers leave the question out.
    new: Sequence[Case]
    category: str | None
    # The two sides came with different references, and both are judged by one.
    reference_changed: bool


def pair_questions(
    old: Sequence[Case],
    new: Sequence[Case],
    listed: Sequence[Case] | None,
    *,
    on: str | None,
    by: str | None,
) -> tuple[list[Question], Counter[Skip]]:
    """Return every question that the old app was asked, and a count of what is left out."""
    skips: Counter[Skip] = Counter()
    before, after, asked = (_grouped(side, on, skips) for side in (old, new, listed or ()))
    if listed is not None:
        for side in (before, after):
            skips[_NOT_LISTED] += sum(len(side.pop(key)) for key in side.keys() - asked.keys())
    if not before.keys() & after.keys():
        raise _nothing_shared(old, new, on, listed is not None)
    skips[_ONLY_OLD] = len(before.keys() - after.keys())
    skips[_ONLY_NEW] = len(after.keys() - before.keys())
    skips[_NEITHER] = len(asked.keys() - before.keys() - after.keys())
    questions = [
        _question(key, before[key], after.get(key, []), asked.get(key, []), by) for key in before
    ]
    if any(question.category for question in questions):
        return _with_one_spelling(questions), skips
    if by:
        tags = sorted({tag for case in (*old, *new) for tag in case.tags})
        raise InputError(
            "No question has the column or tag {by!r}. They have: {tags}.",
            by=by,
            tags=", ".join(tags) or Message("none"),
        )
    return questions, skips


def _grouped(cases: Iterable[Case], on: str | None, skips: Counter[Skip]) -> dict[str, list[Case]]:
    groups: dict[str, list[Case]] = {}
    for case in cases:
        if key := _pairing_key(case, on):
            groups.setdefault(key, []).append(case)
        else:
            skips[_NO_KEY] += 1
    return groups


def _pairing_key(case: Case, on: str | None) -> str | None:
    if on is None:
        return None if is_blank(case.inputs) else case.question_key
    value = _tag(case, [on]) or (case.case_id if on == "id" else None)
    # Letter case may be all that tells two ids apart, so only width and spacing are ignored.
    return " ".join(unicodedata.normalize("NFKC", value or "").split())


def _question(
    key: str, old: list[Case], new: list[Case], listed: list[Case], by: str | None
) -> Question:
    by_priority = [listed, new, old]
    inputs, reference = _shared(by_priority, "inputs"), _shared(by_priority, "expectations")

    def to_judge(case: Case) -> Case:
        # An answer keeps its own inputs. One that pairs on an id may have come without any.
        own_inputs = inputs if is_blank(case.inputs) else case.inputs
        return replace(case, inputs=own_inputs, expectations=reference or case.expectations)

    categories = (_tag(case, [by] if by else _CATEGORY_TAGS) for case in (*listed, *new, *old))
    references = {wording(case.expectations) for case in (*old, *new) if case.expectations}
    return Question(
        key=key,
        old=[to_judge(case) for case in old],
        new=[to_judge(case) for case in new],
        category=next(filter(None, categories), None),
        reference_changed=bool(reference) and len(references) > 1,
    )


def _shared(by_priority: Sequence[Sequence[Case]], field: str) -> Any:
    """Return the field's value on the first side that has one.

    If one side's answers differ in it, and the list does not settle it, no value is shared.
    """
    values: list[Mapping[str, Any]] = [
        {digest(case[field]): case[field] for case in side if case[field] is not None}
        for side in by_priority
    ]
    if len(values[0]) != 1 and any(len(side) > 1 for side in values):
        return None
    return next((value for side in values for value in side.values()), None)


def _with_one_spelling(questions: Sequence[Question]) -> list[Question]:
    """Give every question a category, spelled as it was where it first appears."""
    first_spellings: dict[str, str] = {}
    return [
        replace(question, category=first_spellings.setdefault(spelling(name), name))
        for question in questions
        for name in [question.category or UNCATEGORISED]
    ]


def _tag(case: Case, names: Sequence[str]) -> str | None:
    wanted = set(map(spelling, names))
    found = (value.strip() for key, value in case.tags.items() if spelling(key) in wanted)
    return next(filter(None, found), None)


def _nothing_shared(
    old: Sequence[Case], new: Sequence[Case], on: str | None, is_listed: bool
) -> InputError:
    scope = Message("Only the listed questions count.") if is_listed else None
    if on:
        problem = Message("The old and new answers share no {on!r}.", on=on)
        return InputError(joined(problem, scope, Message("Check that name.")))
    problem = Message(
        "The old and new answers share no question: they start with {old!r:.100} and {new!r:.100}.",
        old=old[0].question if old else "",
        new=new[0].question if new else "",
    )
    remedy = Message(
        "Name the column with {inputs}, or pair on an id or a tag with {on}.",
        inputs=option("inputs"),
        on=option("on"),
    )
    return InputError(joined(problem, scope, remedy))
