"""Whole sentences that keep their template and values, so that they can be translated."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from string import Formatter
from typing import Any

from mlflow_judgekit.core.language import ENGLISH, catalogue, chosen, current_language, translations

# What each separator becomes after a wide character, since Japanese has no spaces.
_AFTER_WIDE = {" ": "", ", ": "、"}
# A template with fewer fixed characters, such as "{a} by {b}", would match other wordings too.
_LEAST_FIXED = 16


class Message(str):
    """Text for a user. `str()`, `print` and formatting give it in the reader's language.

    As a string it is its English wording, so it compares and stores alike in every language.
    String operations such as `+`, `join` and slices also see English, so call `str()` first.

    The template is a literal in the syntax of `str.format`, and holds whole sentences, or a whole
    title. Values are figures, names and users' text, never pieces of English. A template without
    values is taken as it is, braces included.
    """

    template: str
    values: Mapping[str, Any]
    # The template for other counts than 1, if the wording depends on the value `n`.
    plural_template: str | None = None

    def __new__(cls, template: str, /, **values: Any) -> "Message":
        token = chosen.set(ENGLISH)
        try:
            message = super().__new__(cls, template.format(**values) if values else template)
        finally:
            chosen.reset(token)
        message.template, message.values = template, values
        return message

    @property
    def english(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        language = current_language()
        return self.english if language == ENGLISH or not self else self._translated(language)

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def _translated(self, language: str) -> str:
        known = translations(language)
        if self.plural_template is None:
            template = known.gettext(self.template)
        else:
            form = 1 if self.values["n"] == 1 else 2
            template = known.ngettext(self.template, self.plural_template, form)
        return template.format(**self.values) if self.values else template

    def __reduce__(self) -> tuple[Any, ...]:
        # A value may be an object that cannot be pickled, so a copy keeps only the wording.
        return _Recalled, (self.english,)


def plural(one: str, many: str, /, *, n: float, **values: Any) -> Message:
    """Choose the template by the count `n`, which either template may use as `{n:,}`."""
    message = Message(one if n == 1 else many, n=n, **values)
    message.template, message.plural_template = one, many
    return message


def joined(*messages: str | None, separator: str = " ") -> Message:
    """Put whole sentences one after another, leaving out the empty ones."""
    return _Joined([message for message in messages if message], separator)


class _Joined(Message):
    parts: Sequence[str]
    separator: str

    def __new__(cls, parts: Sequence[str], separator: str) -> "_Joined":
        values = {f"part{number}": part for number, part in enumerate(parts)}
        message = super().__new__(cls, separator.join(f"{{{name}}}" for name in values), **values)
        assert isinstance(message, _Joined)
        message.parts, message.separator = parts, separator
        return message

    def _translated(self, language: str) -> str:
        text, *others = map(str, self.parts)
        for part in others:
            is_wide = unicodedata.east_asian_width(text[-1]) in "WF"
            text += _AFTER_WIDE.get(self.separator, self.separator) if is_wide else self.separator
            text += part
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return _Joined, (self.parts, self.separator)


def recalled(wording: str) -> Message:
    """Return one of our Messages from its English wording, which is all that a run stores."""
    return wording if isinstance(wording, Message) else _Recalled(wording)


class _Recalled(Message):
    def _translated(self, language: str) -> str:
        for wording, translation in _wordings(language):
            if self.startswith(wording.partition("{")[0]) and (
                found := _pattern(wording).fullmatch(self)
            ):
                values = found.groupdict()
                if "scale" in values:
                    # Only this value is our own wording, as in "pass or fail".
                    values["scale"] = str(_Recalled(values["scale"]))
                # The values are already spelled, so their format specs no longer apply.
                parts = Formatter().parse(translation)
                return "".join(text + (values[name] if name else "") for text, name, _, _ in parts)
        return self.english


@cache
def _wordings(language: str) -> list[tuple[str, str]]:
    """Each English template with its translation, those with the most fixed text first."""
    pairs = []
    for entry in catalogue(language):
        wordings = [entry.id] if isinstance(entry.id, str) else entry.id
        translation = entry.string if isinstance(entry.string, str) else (entry.string or "")[0]
        if entry.id and translation and not entry.fuzzy:
            # A singular may leave out the count, which its translation shows.
            pairs += [(w, translation if "{n" in w else _for_one(translation)) for w in wordings]
    distinct = (pair for pair in pairs if "{" not in pair[0] or _fixed(pair[0]) >= _LEAST_FIXED)
    return sorted(distinct, key=lambda pair: -_fixed(pair[0]))


def _fixed(template: str) -> int:
    return len(re.sub(r"\{.*?\}", "", template))


def _for_one(template: str) -> str:
    return re.sub(r"\{n(:[^}]*)?\}", "1", template)


def _pattern(template: str) -> re.Pattern[str]:
    pattern = ""
    for text, name in re.findall(r"(.*?)(?:\{(\w+)[^}]*\}|\Z)", template, re.DOTALL):
        group = f"(?P={name})" if f"(?P<{name}>" in pattern else f"(?P<{name}>.*?)"
        pattern += re.escape(text) + (group if name else "")
    return re.compile(pattern, re.DOTALL)
