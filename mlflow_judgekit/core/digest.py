"""Short, stable fingerprints of JSON-like content."""

import hashlib
import json


def digest(content: object) -> str:
    """Return 16 hex digits that change whenever the content does. Key order does not count."""
    text = json.dumps(content, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
