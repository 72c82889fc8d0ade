"""Why verdicts are missing: each cause's code, its name and its remedy."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.record import Record
from mlflow_judgekit.core.verdict import Verdict

# These codes are stored with verdicts, and appear in results.
CUT_OFF = "cut_off"
REFUSED = "refused"
FILTERED = "filtered"
THINKING = "thinking"
TWO_VERDICTS = "two_verdicts"
INVALID_JSON = "invalid_json"
EMPTY = "empty"
OFF_SCALE = "off_scale"
TOO_LONG = "too_long"
LACKS_FIELD = "lacks_field"
UNAVAILABLE = "unavailable"
OTHER = "other"
UNRECORDED = "unrecorded"
EDITED = "edited"
SEVERAL_RETRIEVERS = "several_retrievers"
# This marks a place in a table that no call was made for, so reports do not list it.
NOT_ASKED = "not_asked"

NAMES = {
    CUT_OFF: Message("The reply was cut off at the token limit."),
    REFUSED: Message("The model refused to judge."),
    FILTERED: Message("The provider's content filter blocked it."),
    THINKING: Message("Thinking or other text came before the JSON, so MLflow cannot read it."),
    TWO_VERDICTS: Message("The reply held two differing verdicts."),
    INVALID_JSON: Message("The reply is not JSON with a result and a rationale."),
    EMPTY: Message("The judge's answer was empty."),
    OFF_SCALE: Message("The verdict is not on the scale."),
    TOO_LONG: Message("The case is too long for the model."),
    LACKS_FIELD: Message("The case lacks a field that the judge reads."),
    UNAVAILABLE: Message("The provider was busy, down or too slow, at every try."),
    OTHER: Message("The call failed."),
    UNRECORDED: Message("The verdict is from an earlier run, which kept no cause."),
    EDITED: Message("The recorded verdict was edited, so what the judge said is lost."),
    SEVERAL_RETRIEVERS: Message("The trace holds a verdict for each of several retrievers."),
}
_HIDE_THINKING = Message(
    "Turn the model's thinking off, or have its server keep thinking out of the reply."
)
_USE_SCHEMA = Message("Use a model that supports structured output.")
REMEDIES = {
    CUT_OFF: Message(
        "Raise max_tokens or max_completion_tokens in inference_params. Thinking counts towards it."
    ),
    REFUSED: Message("Say in the prompt that the text is only to be rated, or use another model."),
    FILTERED: Message("Relax the filter for this endpoint, or have people judge these cases."),
    THINKING: _HIDE_THINKING,
    TWO_VERDICTS: _HIDE_THINKING,
    INVALID_JSON: _USE_SCHEMA,
    EMPTY: _USE_SCHEMA,
    OFF_SCALE: Message(
        "Name the allowed verdicts in the prompt, and in the judge's feedback_value_type."
    ),
    TOO_LONG: Message("Shorten the case, or use a model with a longer context."),
    LACKS_FIELD: Message("Add the field to the cases, or use a judge that does not read it."),
    UNAVAILABLE: Message("Run it again later, or with a lower concurrency."),
    OTHER: Message("Mend what the example's error names, then run it again."),
    UNRECORDED: Message("Evaluate the judge again to see the cause."),
    EDITED: Message("Override a verdict instead of editing it, which keeps both."),
    SEVERAL_RETRIEVERS: Message("MLflow does not record which is which. Call the judge instead."),
}
_MAX_EXAMPLE = 300


@dataclass(frozen=True)
class MissingVerdicts(Record):
    """The calls to one judge that gave no verdict for one cause."""

    judge: str
    code: str
    cause: str
    count: int
    # The first such case, and what the judge or its provider said about it.
    example_id: str
    example: str
    remedy: str


def missing_by_cause(
    verdicts: Iterable[tuple[str, Case, Verdict]], read: Callable[[object], object]
) -> list[MissingVerdicts]:
    """Group the missing verdicts, commonest cause first. Each comes with its judge's label.

    `read` returns None for a value that is off the scale.
    """
    groups = defaultdict(list)
    for judge, case, verdict in verdicts:
        if verdict.cause != NOT_ASKED and read(verdict.value) is None:
            groups[judge, _code_of(verdict)].append(
                (case.case_id or case.trace_id or case.id, _example_of(verdict))
            )
    return [
        MissingVerdicts(judge, code, NAMES[code], len(found), *found[0], REMEDIES[code])
        for (judge, code), found in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]


def _code_of(verdict: Verdict) -> str:
    if verdict.error is not None:
        # A verdict of format 1 has no code.
        return verdict.cause if verdict.cause in NAMES else OTHER
    if verdict.value is not None:
        return OFF_SCALE
    # Of a verdict that an aligned judge carries, only the value is kept.
    return UNRECORDED if verdict.seconds is None else EMPTY


def _example_of(verdict: Verdict) -> str:
    said = verdict.raw or verdict.error or ("" if verdict.value is None else repr(verdict.value))
    if len(said) <= _MAX_EXAMPLE:
        return said
    # The end shows where a reply was cut off, and what followed its thinking.
    return f"{said[: _MAX_EXAMPLE // 2]} … {said[-_MAX_EXAMPLE // 2 :]}"
