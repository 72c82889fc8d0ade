"""Keeping keys and passwords out of everything that we store or show."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

HIDDEN = "[hidden]"
# Stands for a secret in a stored definition. This is a stored format.
NOT_STORED = "(not stored)"
# The name of a header or an environment variable that may hold a secret.
SECRET_NAME = re.compile(r"key|token|secret|password|auth|cookie|signature", re.I)

# A setting's name is read word by word, so that `max_tokens` is no secret.
_SECRET_SETTING = re.compile(
    r"\b((api|access)?(keys?|token)|secrets?|passw(or)?d|pwd|auth|authori[sz]ation|bearer|cookies?"
    r"|credentials?|headers)\b"
)
_HARMLESS_SETTING = re.compile(r"\b(cache key|(bos|eos|max|pad|sep|stop|unk) token|token ids?)\b")
# Any text in these may be a key. Elsewhere text is prose, which may well quote a made-up one.
_FREE_SETTINGS = ("inference_params", "kwargs")
_KEY_SHAPES = re.compile(r"\b(sk-[\w*.-]{6,}|dapi[0-9a-f]{16,}\S*)|(?<=Bearer )[\w*.~+/=-]{12,}")
_ADDRESS_SECRETS = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=\?)[\w-]+=[^\s'\"]+")
# Hiding a shorter value would hide ordinary words.
_MIN_LENGTH = 6
# A local server's dummy key, such as "placeholder", may be an ordinary word in a judge's reason.
_SHORTEST_KEY = 16
# A whole answer like billing_and_refunds is a category, even if a variable named *_KEY holds it.
_JOINED_WORDS = re.compile(r"[a-z]{1,15}(_[a-z]{1,15})+")

_remembered: set[str] = set()


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Hide the given secrets, the remembered ones, the environment's, and what looks like one."""
    known = {*secrets, *known_secrets()}
    spellings = {spelling for secret in known for spelling in _spellings(secret)}
    for spelling in sorted(spellings, key=len, reverse=True):
        if len(spelling) >= _MIN_LENGTH:
            text = text.replace(spelling, HIDDEN)
    return _ADDRESS_SECRETS.sub(HIDDEN, _KEY_SHAPES.sub(HIDDEN, text))


def hide_keys(answer: Any, secrets: Collection[str]) -> Any:
    """Hide these keys in a text, or anywhere in a list or a dict.

    Unlike `redact`, this is quick, and leaves what only looks like a key in a quotation.
    """
    if isinstance(answer, dict):
        return {name: hide_keys(item, secrets) for name, item in answer.items()}
    if isinstance(answer, list):
        return [hide_keys(item, secrets) for item in answer]
    if isinstance(answer, str) and not _JOINED_WORDS.fullmatch(answer):
        # A header's value may be a scheme and then the key.
        for key in (secret.strip().rpartition(" ")[2] for secret in secrets):
            if len(key) >= _SHORTEST_KEY and key in answer:
                answer = answer.replace(key, HIDDEN)
    return answer


def known_secrets() -> set[str]:
    """Return the remembered secrets, and the environment's."""
    return _remembered.copy() | set(secrets_among(os.environ))


def secrets_among(settings: Mapping[str, str]) -> list[str]:
    """Return the values of the headers or variables whose names suggest a secret."""
    return [value for name, value in settings.items() if SECRET_NAME.search(name)]


def remember(secrets: Iterable[str]) -> None:
    """Have `redact` hide these from now on, whichever code meets an echo of them."""
    _remembered.update(secrets)


def public_address(url: str) -> str:
    """Return an address without the password and the query, which may hold a key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def without_secrets(settings: Any, path: tuple[str, ...] = ()) -> Any:
    """Return a copy of nested settings that is safe to store."""
    if isinstance(settings, Mapping):
        return {name: without_secrets(item, (*path, str(name))) for name, item in settings.items()}
    if isinstance(settings, list | tuple):
        return [without_secrets(item, path) for item in settings]
    if _is_secret(settings, path):
        return NOT_STORED
    is_address = isinstance(settings, str) and path[-1:] == ("base_url",)
    return public_address(settings) if is_address else settings


def secrets_in(settings: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Yield each secret in nested settings, after the dotted name of its place."""
    if isinstance(settings, Mapping):
        for name, item in settings.items():
            yield from secrets_in(item, (*path, str(name)))
    elif isinstance(settings, list | tuple):
        for item in settings:
            yield from secrets_in(item, path)
    elif _is_secret(settings, path):
        yield ".".join(path), str(settings)


def _is_secret(value: object, path: tuple[str, ...]) -> bool:
    if not value or isinstance(value, bool) or not isinstance(value, str | int):
        return False
    # In a JSON schema, `properties` names the fields of an answer, which hold no values.
    names = [name for above, name in zip(("", *path), path, strict=False) if above != "properties"]
    if any(map(_names_a_secret, names)):
        return len(str(value)) >= _MIN_LENGTH or isinstance(value, str)
    if not isinstance(value, str) or not any(name in _FREE_SETTINGS for name in path):
        return False
    has_address_secret = "://" in value and _ADDRESS_SECRETS.search(value)
    from_environment = len(value) >= _MIN_LENGTH and any(
        value == secret and _names_a_secret(name) for name, secret in os.environ.items()
    )
    return bool(_KEY_SHAPES.search(value) or has_address_secret or from_environment)


def _names_a_secret(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", name).lower()
    return bool(_SECRET_SETTING.search(_HARMLESS_SETTING.sub("", words)))


def _spellings(secret: str) -> Iterator[str]:
    """Yield the ways in which a reply may echo a secret."""
    # A header's value may be a scheme and then the key.
    for part in {secret.strip(), *secret.split()[-1:]}:
        yield from (part, json.dumps(part)[1:-1], quote(part, safe="", errors="replace"))
