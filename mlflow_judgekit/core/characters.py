"""Text that UTF-8 can hold."""

import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(value: Any) -> Any:
    """Spell out half of an emoji as `\\ud83d`, in a text or anywhere in a list or a dict.

    JSON allows such a half, and a model that is cut off leaves one. No file or store accepts it.
    """
    if value is None or (isinstance(value, str) and value.isascii()):
        return value
    if isinstance(value, str) and _SURROGATE.search(value):
        paired = value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return paired.encode("utf-8", "backslashreplace").decode()
    if isinstance(value, dict):
        return {encodable(key): encodable(item) for key, item in value.items()}
    return [encodable(item) for item in value] if isinstance(value, list) else value
