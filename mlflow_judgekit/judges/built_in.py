"""MLflow's built-in judges: their settings, and the prompt that they stand for."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlflow.genai.scorers import Guidelines, RetrievalRelevance, Scorer

from mlflow_judgekit.judges.prompt import RULES, section, with_guidelines

# This is a stored format: it marks the entries that an alignment added to a `Guidelines` list.
_LEARNED = "From reviewers (follow this where it differs from the guidelines above): "


def is_built_in(scorer: object) -> bool:
    """Tell whether this is one of MLflow's own judges that call a model, and no subclass of one."""
    kind = type(scorer)
    return kind.__module__ == Guidelines.__module__ and "model" in getattr(kind, "model_fields", ())


def is_per_chunk(scorer: object) -> bool:
    return isinstance(scorer, RetrievalRelevance)


def settings_of(judge: Scorer) -> dict[str, Any]:
    """Return the arguments that would build this built-in judge again."""
    return {name: getattr(judge, name) for name in type(judge).model_fields}


def prompt_of(scorer: Scorer) -> str | None:
    """Return a judge's prompt. That of `Guidelines` includes its list, in our own sections."""
    prompt = getattr(scorer, "instructions", None)
    if type(scorer) is Guidelines:
        return _with_list(str(prompt), scorer.guidelines)
    return prompt if isinstance(prompt, str) else None


def prompt_in(definition: Mapping[str, Any]) -> str | None:
    """As `prompt_of`, for a stored definition."""
    built_in = definition.get("builtin_scorer_pydantic_data") or {}
    if definition.get("builtin_scorer_class") == Guidelines.__name__:
        return _with_list(built_in["instructions"], built_in["guidelines"])
    return (definition.get("instructions_judge_pydantic_data") or built_in).get("instructions")


def prompt_recorded_as(text: str) -> str:
    """As `prompt_of`, for a feedback's record of its prompt, in which MLflow joins a list."""
    own, *learned = text.split("\n" + _LEARNED)
    return with_guidelines(own, learned) if learned else text


def extended_list(judge: Guidelines, learned: Sequence[str]) -> str | list[str]:
    """Return the user's own entries, and then these in place of any that were learned before."""
    own, earlier = _split(judge.guidelines)
    if not learned and not earlier:
        return judge.guidelines
    return [*own, *(_LEARNED + text for text in learned)]


def own_guidelines(judge: Guidelines) -> list[str]:
    """Return the entries that the user wrote, without those that were learned."""
    return _split(judge.guidelines)[0]


def _with_list(instructions: str, entries: str | Sequence[str]) -> str:
    own, learned = _split(entries)
    return with_guidelines(f"{instructions}\n\n{section(RULES, own)}", learned)


def _split(entries: str | Sequence[str]) -> tuple[list[str], list[str]]:
    texts = [entries] if isinstance(entries, str) else entries
    own = [text for text in texts if not text.startswith(_LEARNED)]
    return own, [text.removeprefix(_LEARNED) for text in texts if text.startswith(_LEARNED)]
