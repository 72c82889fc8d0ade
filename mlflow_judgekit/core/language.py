"""Which language the reader wants, and its catalogue of translations."""

import gettext
import io
import locale
import os
import re
import sys
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from babel.messages import Catalog

ENGLISH = "en"
LANGUAGES = (ENGLISH, "ja")
VARIABLE = "JUDGEKIT_LANG"
# In the order in which gettext reads them.
_LOCALE_VARIABLES = ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")
# Windows spells out the language of a locale, as in Japanese_Japan.
_FULL_NAMES = {"english": ENGLISH, "japanese": "ja"}

# Set by `--lang` and `language=`.
chosen: ContextVar[str | None] = ContextVar("language", default=None)


def current_language() -> str:
    return chosen.get() or _default_language()


def language_to_repeat() -> str | None:
    """Return the language that was asked for, if the next call would not get it by default."""
    return None if chosen.get() == _default_language() else chosen.get()


def _default_language() -> str:
    asked = language_named(os.environ.get(VARIABLE, ""))
    return asked or language_named(_system_locale()) or ENGLISH


def language_named(name: str) -> str | None:
    """Return the language of a name such as ja, ja-JP or ja_JP.UTF-8, if it is one of ours."""
    code = re.split(r"[-_.:@]", name.strip().lower())[0]
    return code if code in LANGUAGES else _FULL_NAMES.get(code)


def _system_locale() -> str:
    named = next(filter(None, map(os.environ.get, _LOCALE_VARIABLES)), "")
    return named or (sys.platform == "win32" and locale.getlocale()[0]) or ""


def catalogue_path(language: str) -> Path:
    return Path(__file__).parent / "locale" / f"{language}.po"


@cache
def catalogue(language: str) -> "Catalog":
    """The .po file is read as it is, so there is no compiled copy that could go stale."""
    from babel.messages.pofile import read_po

    with catalogue_path(language).open("rb") as file:
        entries = read_po(file)
    # Compiled as it is, an untranslated plural would always come out as the English singular.
    for entry in [entry for entry in entries if entry.id and not any(entry.string or "")]:
        entries.delete(entry.id)
    return entries


@cache
def translations(language: str) -> gettext.NullTranslations:
    from babel.messages.mofile import write_mo

    compiled = io.BytesIO()
    write_mo(compiled, catalogue(language))
    return gettext.GNUTranslations(io.BytesIO(compiled.getvalue()))
