"""The Japanese catalogue holds every message of the source, and no other."""

import re
from string import Formatter

from babel.messages.pofile import read_po

from mlflow_judgekit.core.language import catalogue_path
from tools.catalogue import extracted, translation_of

with catalogue_path("ja").open("rb") as file:
    ENTRIES = {entry.id: entry for entry in read_po(file) if entry.id}
WORDINGS = {entry.id for entry in extracted() if entry.id}
REMEDY = "`make messages` updates the catalogue, and lists what is left to translate."


def placeholders(template):
    return {(name, spec) for _, name, spec, _ in Formatter().parse(template) if name is not None}


def quoted(template):
    return set(re.findall(r"\{(\w+)!r", template))


def test_no_message_lacks_a_translation():
    done = {key for key, entry in ENTRIES.items() if translation_of(entry) and not entry.fuzzy}
    assert WORDINGS - done == set(), REMEDY


def test_no_translation_is_obsolete():
    assert set(ENTRIES) - WORDINGS == set(), REMEDY


def test_a_translation_has_its_messages_placeholders_options_and_code():
    kept = re.compile(r"--[a-z-]+|`[^`]+`|\b[A-Z]+_[A-Z_]+\b", re.A)
    for wording, entry in ENTRIES.items():
        english, japanese = wording[1] if entry.pluralizable else wording, translation_of(entry)
        if not japanese:
            continue
        assert placeholders(japanese) == placeholders(english), english
        in_brackets = set(re.findall(r"「\{(\w+)\}」", japanese))
        assert quoted(japanese) == quoted(english) - in_brackets, english
        assert set(kept.findall(japanese)) == set(kept.findall(english)), english
