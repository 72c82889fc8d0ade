"""The one module that touches MLflow's private names. Contract tests pin each of them."""

from typing import Any


def address_of(judge: Any) -> tuple[str | None, dict[str, str] | None]:
    """Return the `base_url` and `extra_headers` that a judge was built with."""
    return getattr(judge, "_base_url", None), getattr(judge, "_extra_headers", None)
