"""Short, stable fingerprints of JSON-like content."""

import hashlib
import json
import unicodedata
from collections.abc import Mapping

# `json.dumps` would build an encoder for each call.
_as_json = json.JSONEncoder(sort_keys=True, default=str).encode


def digest(content: object) -> str:
    """Return 16 hex digits that change whenever the content does. Key order does not count."""
    return hashlib.sha256(_as_json(content).encode()).hexdigest()[:16]


def wording(content: object) -> str:
    """Return the words alone, which outlast line ends, case, width and the names of fields."""
    # Most content is text, and the other tests are slow.
    if not isinstance(content, str):
        if isinstance(content, Mapping):
            content = [content[key] for key in sorted(content, key=str)]
        if isinstance(content, list | tuple):
            return "\n".join(map(wording, content))
    return " ".join(unicodedata.normalize("NFKC", str(content)).casefold().split())
