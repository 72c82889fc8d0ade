"""What a scorer holds beside its public fields: an address, other scorers or a function."""

from typing import Any

from mlflow_judgekit.core.secrets import remember, secrets_among, secrets_in
from mlflow_judgekit.tracking import compat


def address_of(judge: Any) -> tuple[str | None, dict[str, str] | None]:
    """Return the `base_url` and `extra_headers` that a judge was built with."""
    return compat.attribute(judge, "base_url"), compat.attribute(judge, "extra_headers")


def parts_of(scorer: Any) -> list[Any]:
    """Return the scorer and all that it holds: an ensemble's members, or MemAlign's judge."""
    members = compat.attribute(scorer, "ensemble_members") or ()
    held = [*members, compat.attribute(scorer, "memalign_judge")]
    return [scorer, *(part for member in held if member is not None for part in parts_of(member))]


def function_of(scorer: Any) -> Any:
    """Return the function behind a `@scorer`, or None for any other scorer."""
    return compat.attribute(scorer, "scorer_function")


def remember_keys(scorer: Any) -> None:
    """Have the keys in a scorer's headers and settings hidden, should a reply echo them."""
    for part in parts_of(scorer):
        remember(secrets_among(address_of(part)[1] or {}))
        settings = {"inference_params": getattr(part, "inference_params", None)}
        remember(secret for _, secret in secrets_in(settings))
