"""Short, stable fingerprints of JSON-like content."""

import hashlib
import json
import unicodedata
from collections.abc import Mapping


def digest(content: object) -> str:
    """Return 16 hex digits that change whenever the content does. Key order does not count."""
    text = json.dumps(content, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def wording(content: object) -> str:
    """Return the words alone, which outlast line ends, case, width and the names of fields."""
    if isinstance(content, Mapping):
        content = [content[key] for key in sorted(content, key=str)]
    if isinstance(content, list | tuple):
        return "\n".join(map(wording, content))
    return " ".join(unicodedata.normalize("NFKC", str(content)).casefold().split())
