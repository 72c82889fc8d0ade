"""The values that a label or a verdict may take."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, Literal

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.grades import known_order
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.spelling import WHOLE_NUMBER, fold, spelling
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.words import FAIL_WORDS, NO_WORDS, PASS_WORDS, YES_WORDS

Value = str | int
# A verdict as the judge itself writes it.
Answer = bool | str | int
PASS = "pass"
FAIL = "fail"
MAX_CLASSES = 1001

_PASS_FAIL = dict.fromkeys(PASS_WORDS + YES_WORDS, PASS) | dict.fromkeys(
    FAIL_WORDS + NO_WORDS, FAIL
)
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+")
_CUSTOMARY_TOPS = (5, 10, 100)
_CONTAINERS = (dict, list, tuple, set)
# Up to this share of a column may be values of another scale, and still be taken for typos.
_MAX_STRAY_SHARE = 0.05


class ScaleError(InputError):
    """A column of labels fits no scale. `value` is the first label at fault, at `position`."""

    def __init__(self, message: str, value: object = None, position: int = 0) -> None:
        super().__init__(message)
        self.value = value
        self.position = position


@dataclass(frozen=True)
class Scale(Record):
    # "yes_no" has two answers, and nobody has said which is good (see `direction.py`).
    # "ordinal" has named grades, from the lowest to the highest.
    kind: Literal["pass_fail", "yes_no", "integer", "ordinal", "category"]
    classes: tuple[Value, ...]
    # The judge's own words for fail and for pass, where someone said which is good.
    answers: tuple[Answer, Answer] | None = field(default=None, compare=False)

    @property
    def is_two_sided(self) -> bool:
        return self.kind in ("pass_fail", "yes_no")

    @property
    def is_named(self) -> bool:
        return self.kind in ("ordinal", "category")

    @property
    def positions(self) -> Sequence[Value] | None:
        """Each class as a number, if a near miss is better than a far one."""
        if self.kind == "ordinal":
            return range(len(self.classes))
        return self.classes if self.kind == "integer" else None

    def answer_for(self, value: Value) -> Answer:
        """Return a class in the judge's own words."""
        if self.answers:
            return self.answers[self.classes.index(value)]
        is_boolean = self.kind == "yes_no" and value in ("false", "true")
        return value == "true" if is_boolean else value

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_dict().items() if value is not None}

    def read(self, raw: object) -> Value | None:
        """Return the class that `raw` spells, or None if it is blank or off the scale."""
        # This runs for every cell of a file, and most cells are plain text.
        return self._by_spelling.get(fold(raw) if type(raw) is str else spelling(raw))

    def including(self, verdicts: Iterable[object]) -> "Scale":
        """Add one judge's real answers to a scale that was only inferred from people's labels.

        A category or a whole number that no person used is a disagreement, not a missing verdict.
        Pass or fail gains no class. Verdicts that are on another kind of scale are refused.
        """
        answers = [v for v in verdicts if not isinstance(v, _CONTAINERS)]
        require_matching_verdicts(self, answers)
        if self.is_two_sided:
            return self
        new = {w: name for w, name in _first_spellings(answers).items() if self.read(w) is None}
        if not new:
            return self
        if self.kind == "ordinal":
            # As on a scale of integers, an answer that has no place in the order is no verdict.
            grades = _first_spellings(self.classes)
            placed = {word: name for word, name in new.items() if known_order([*grades, word])}
            wider = _known_grades(grades | placed) if placed else None
            return wider or self
        if self.kind == "integer":
            scores = [int(word) for word in new if WHOLE_NUMBER.fullmatch(word)]
            classes = sorted([*self.classes, *scores])
        else:
            classes = sorted([*self.classes, *new.values()], key=spelling)
        if len(classes) > MAX_CLASSES:
            raise InputError(
                "The labels and verdicts hold {count:,} different values, and the limit is "
                "{max_classes:,}. List the classes with {classes}.",
                count=len(classes),
                max_classes=MAX_CLASSES,
                classes=option("classes"),
            )
        return Scale(self.kind, tuple(classes))

    @cached_property
    def _by_spelling(self) -> dict[str, Value]:
        own = {spelling(value): value for value in self.classes}
        if self.kind == "integer":
            return own
        # Pass stands in for yes only where yes is known to be good.
        spelled = own | dict(zip(map(spelling, self.answers or ()), self.classes, strict=False))
        families = [PASS_WORDS, FAIL_WORDS, YES_WORDS, NO_WORDS]
        if not self.answers and not own.keys() & {*YES_WORDS, *NO_WORDS}:
            families = [PASS_WORDS + YES_WORDS, FAIL_WORDS + NO_WORDS]
        synonyms = {
            word: value
            for known, value in spelled.items()
            for family in families
            if known in family
            for word in family
        }
        return synonyms | spelled

    def __str__(self) -> str:
        return str(self._in_words())

    def _in_words(self) -> str:
        if self.kind == "integer":
            return Message("{low} to {high}", low=self.classes[0], high=self.classes[-1])
        if self.kind == "pass_fail":
            return Message("pass or fail")
        if self.kind == "yes_no":
            return Message("{yes} or {no}", no=self.classes[0], yes=self.classes[1])
        return ", ".join(map(str, self.classes))

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Scale":
        return cls(stored["kind"], tuple(stored["classes"]), stored.get("answers"))

    @classmethod
    def of(cls, classes: Iterable[object]) -> "Scale":
        """Return the scale of the classes that a judge declares or a user lists."""
        if isinstance(classes, str) or not isinstance(classes, Iterable):
            raise InputError(
                "classes must be a list, such as ['good', 'bad'], not {classes!r}.", classes=classes
            )
        names = _first_spellings(classes)
        meanings = [_PASS_FAIL.get(word) for word in names]
        if len(meanings) == 2 and set(meanings) == {PASS, FAIL}:
            return PASS_FAIL
        if not names:
            raise InputError("The list of classes is empty. Name at least two.")
        if all(WHOLE_NUMBER.fullmatch(word) for word in names):
            return cls("integer", tuple(sorted(int(word) for word in names)))
        return _known_grades(names) or cls("category", tuple(names.values()))

    @classmethod
    def ordered(cls, grades: Iterable[object]) -> "Scale":
        """Return the scale of named grades that a user lists from the lowest to the highest."""
        listed = list(grades) if isinstance(grades, list | tuple) else []
        names = _first_spellings(listed)
        if len(names) != len(listed) or len(names) < 3 or not cls.of(listed).is_named:
            raise InputError(
                "order must list three or more named grades once each, such as ['poor', 'fair', "
                "'good'], not {grades!r:.100}.",
                grades=grades,
            )
        return cls("ordinal", tuple(names.values()))

    @classmethod
    def infer(cls, labels: Iterable[object]) -> "Scale":
        """Read the scale from the whole column of people's labels."""
        column = list(labels)
        names = _first_spellings(column)
        if all(word in _PASS_FAIL for word in names):
            return PASS_FAIL
        if all(WHOLE_NUMBER.fullmatch(word) for word in names):
            return cls("integer", _customary_range([int(word) for word in names]))
        _refuse_mixture(column, names)
        if len(names) > MAX_CLASSES:
            raise InputError(
                "The labels hold {count:,} different values, and the limit is {max_classes:,}. "
                "Check that this is the label column.",
                count=len(names),
                max_classes=MAX_CLASSES,
            )
        return _known_grades(names) or cls("category", tuple(names[w] for w in sorted(names)))


PASS_FAIL = Scale("pass_fail", (FAIL, PASS))


def require_matching(scale: Scale, labels: Iterable[object]) -> None:
    """Refuse people's labels if they are on another scale than the judge's.

    Reading only those that happen to fit would give wrong figures: from 1 to 5, the worst score
    spells a pass. A stray typo among fitting labels is let through, to be skipped.
    """
    words = _count_spellings(labels)
    strays = Counter({word: n for word, n in words.items() if scale.read(word) is None})
    if not strays:
        return
    if (
        2 * strays.total() > words.total()
        or _looks_like_another_scale(scale, words)
        or (not scale.is_two_sided and all(word in _PASS_FAIL for word in words))
    ):
        raise InputError(
            "The labels do not match the judge's scale ({scale}): {count:,} of {total:,} are "
            "values such as {examples}. Use a judge that answers on the labels' scale, or convert "
            "the labels to the judge's. To read a judge's score as pass or fail, give {threshold}.",
            scale=scale,
            count=strays.total(),
            total=words.total(),
            examples=_examples(strays),
            threshold=option("threshold"),
        )


def require_matching_verdicts(scale: Scale, verdicts: Iterable[object]) -> None:
    """Refuse one judge's verdicts if they are real answers on another scale than the labels'.

    Replies that are on no scale at all are let through, as missing verdicts.
    """
    words = _count_spellings(verdicts)
    fitting = [word for word in words if scale.read(word) is not None]
    if scale.is_two_sided:
        # Only 0 and 1 can be misread. Beside words such as "pass", a number is merely unusable.
        mismatch = all(map(_NUMBER.fullmatch, fitting)) and _looks_like_another_scale(scale, words)
    else:
        scores_for_names = scale.is_named and all(map(_NUMBER.fullmatch, words))
        pass_fail = all(word in _PASS_FAIL for word in words) and set(words) - {"0", "1"}
        mismatch = bool(words and not fitting and (scores_for_names or pass_fail))
    if mismatch:
        raise InputError(
            "The judge's verdicts do not match the labels' scale ({scale}): it gave values such "
            "as {examples}. Use a judge that answers on the labels' scale or, if both are on a "
            "wider one, list its classes with {classes}. To read a score as pass or fail, give "
            "{threshold} with a number or auto.",
            scale=scale,
            examples=_examples(words - Counter({word: words[word] for word in fitting})),
            classes=option("classes"),
            threshold=option("threshold"),
        )


def _looks_like_another_scale(scale: Scale, words: Counter[str]) -> bool:
    """Tell whether too many values to be typos are numbers or pass/fail words off the scale."""
    foreign = sum(
        n
        for word, n in words.items()
        if scale.read(word) is None and (word in _PASS_FAIL or _NUMBER.fullmatch(word))
    )
    if not foreign:
        return False
    # Numbers with no 0 among them are scores from 1 up, however few are above 1.
    if scale.is_two_sided and all(_NUMBER.fullmatch(word) and word != "0" for word in words):
        return True
    share = foreign / words.total()
    return share >= 0.5 or (foreign > 1 and share > _MAX_STRAY_SHARE)


def _count_spellings(values: Iterable[object]) -> Counter[str]:
    return Counter(filter(None, map(spelling, values)))


def _examples(words: Counter[str]) -> str:
    return ", ".join(f"{word!r:.40}" for word in sorted(word for word, _ in words.most_common(3)))


def _first_spellings(values: Iterable[object]) -> dict[str, str]:
    names: dict[str, str] = {}
    for value in values:
        if (word := spelling(value)) and word not in names:
            names[word] = str(value.value if isinstance(value, Enum) else value).strip()
    return names


def _known_grades(names: dict[str, str]) -> Scale | None:
    order = known_order(names)
    return Scale("ordinal", tuple(names[word] for word in order)) if order else None


def _customary_range(scores: list[int]) -> tuple[int, ...]:
    # If nobody happened to give a 5, the judge's 5 is still a disagreement, not a missing verdict.
    low, high = min(*scores, 1), max(scores)
    high = max(high, -low) if low < 0 else next((t for t in _CUSTOMARY_TOPS if t >= high), high)
    if high - low >= MAX_CLASSES:
        raise InputError(
            "The labels run from {min:,} to {max:,}, and a scale may have {max_classes:,} steps "
            "at most. Check that this is the label column.",
            min=min(scores),
            max=max(scores),
            max_classes=MAX_CLASSES,
        )
    return tuple(range(low, high + 1))


def _refuse_mixture(column: list[object], names: dict[str, str]) -> None:
    """Refuse stray words among pass/fail words or scores: a typo must not become a class."""
    is_pass_fail = any(word in _PASS_FAIL and not word.isdigit() for word in names)
    fitting = set(_PASS_FAIL) if is_pass_fail else set(filter(WHOLE_NUMBER.fullmatch, names))
    if not fitting:
        return
    for position, value in enumerate(column):
        if (word := spelling(value)) and word not in fitting:
            problem = (
                Message(
                    "The label {label!r} is not pass or fail, as other labels are.", label=value
                )
                if is_pass_fail
                else Message(
                    "The label {label!r} is not a whole number, as other labels are.", label=value
                )
            )
            remedy = Message(
                "Correct it or, if it is a class of its own, list every class with {classes}.",
                classes=option("classes"),
            )
            raise ScaleError(joined(problem, remedy), value, position)
