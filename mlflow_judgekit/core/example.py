"""A case to judge, with what people said about it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.scale import Scale, Value

RANDOM = "random"


@dataclass(frozen=True)
class Label(Record):
    """One reviewer's latest valid label, spelled as they gave it."""

    value: Any
    reason: str = ""
    reviewer: str = ""


@dataclass(frozen=True)
class Example(Record):
    # Unique in its set: the trace id where there is a trace.
    id: str
    inputs: Any = None
    outputs: Any = None
    expectations: Mapping[str, Any] | None = None
    labels: tuple[Label, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    trace_id: str | None = None
    # The id that the case had in its file.
    case_id: str | None = None
    # How it came to be reviewed. Anything but RANDOM means that it was picked for being hard.
    picked: str = RANDOM
    timestamp_ms: int | None = None
    # The MLflow trace, where it was loaded, for scorers that read spans.
    trace: Any = field(default=None, repr=False, compare=False, metadata=UNLISTED)

    @cached_property
    def content(self) -> str:
        """A digest of all that a judge is shown, equal for copies of one case."""
        return digest([self.inputs, self.outputs, self.expectations or None])

    @property
    def root_span_id(self) -> str | None:
        spans = self.trace.data.spans if self.trace else []
        return next((span.span_id for span in spans if span.parent_id is None), None)

    def vote(self, scale: Scale) -> Value | None:
        """Return the reviewers' majority, or None if they tie or gave no label on the scale."""
        return majority(scale.read(label.value) for label in self.labels)

    def reason(self, scale: Scale) -> str:
        """Return the reasons of the reviewers in the majority, one on each line."""
        vote = self.vote(scale)
        reasons = (label.reason for label in self.labels if scale.read(label.value) == vote)
        return "\n".join(dict.fromkeys(filter(None, reasons)))

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Example":
        return cls(**{**stored, "labels": tuple(Label(**label) for label in stored["labels"])})


def majority(values: Iterable[Value | None]) -> Value | None:
    """Return the most common value. A tie, or no value at all, gives None."""
    top = Counter(value for value in values if value is not None).most_common(2)
    if not top or (len(top) == 2 and top[0][1] == top[1][1]):
        return None
    return top[0][0]
