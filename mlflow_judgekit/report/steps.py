"""The steps that go on from a result, on the same judge and the same labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.step import Expression, NamedLabels, Step, as_data, is_terminal, step

# The options that say how to read a judge, by the verbs that take them.
READING_OPTIONS = {
    "evaluate": ("passing", "threshold", "order", "classes", "recorded"),
    "gate": ("passing", "threshold", "order"),
    "review": ("passing", "classes", "recorded"),
    "align": ("passing",),
    "compare": ("passing",),
    "watch": (),
}


@dataclass(frozen=True, kw_only=True)
class Reference:
    """How a step names a judge. With neither field, no step can."""

    # A registered name, with its version unless it is the latest, or the path of a YAML file.
    text: str | None = None
    # For an object that has no such name: the Python that stands for it, such as `judge`.
    code: str | None = None

    @property
    def argument(self) -> str | Expression | None:
        if self.text or is_terminal() or not self.code:
            return self.text
        return Expression(self.code)


@dataclass(frozen=True, kw_only=True)
class NextSteps:
    """An evaluation stores this with its run, so add only fields that have a default."""

    labels_name: str
    judge_name: str | None = None
    judge: Reference = Reference()
    # The labels are on stored traces, where a review adds to them. Otherwise they are in a table.
    are_stored: bool = True
    labels_file: str | None = None
    # They were passed as a Python object, which a step calls `labels`.
    are_object: bool = False
    # They may be only some of the labels with their name, and nothing says which.
    may_be_subset: bool = False
    # A filter or a slice is known to have left some of the labels out.
    is_part: bool = False
    # The filters and file options that selected the labels.
    selecting: Mapping[str, Any] = field(default_factory=dict)
    # The `READING_OPTIONS` that were given.
    reading: Mapping[str, Any] = field(default_factory=dict)
    can_align: bool = True
    # Whether a random draw would find a trace to queue.
    can_draw: bool = True
    # The labels are on whole conversations.
    are_sessions: bool = False

    def on_judge(self, verb: str, **options: Any) -> Step | None:
        """Return the verb's step on this judge, or None if it cannot be spelled here."""
        judge, labels = self.judge.argument, self.labels(learns=verb == "align")
        if judge is None or labels is None or (verb == "align" and not self.can_align):
            return None
        if "classes" in self.reading and verb != "evaluate":
            return None
        return self.spelled(verb, judge, labels=labels, **options)

    def spelled(self, verb: str, *arguments: Any, **options: Any) -> Step:
        if options.get("labels") == NamedLabels(None, self.labels_name):
            del options["labels"]
        reading = {key: self.reading.get(key) for key in READING_OPTIONS[verb]}
        return step(verb, *arguments, **reading | options)

    def labels(self, *, learns: bool = False) -> NamedLabels | Expression | None:
        """Name the very labels that were used. Only a step that `learns` nothing may take more."""
        if self.are_object and not is_terminal():
            return Expression("labels")
        if self.labels_file:
            return NamedLabels(self.labels_file, self.labels_name, self.selecting)
        if not self.are_stored or (self.may_be_subset and learns):
            return None
        source = None if self.labels_name == self.judge_name else self.labels_name
        return NamedLabels(source, self.labels_name, self.selecting)

    def on_another_day(self) -> "NextSteps":
        """Name stored labels by their name, since an object of them lacks those added later."""
        return replace(self, are_object=self.are_object and not self.are_stored)

    def review(self, **options: Any) -> Step:
        filters = dict(self.selecting) if self.are_stored else {}
        if "pick" in options:
            options["recorded"] = None
        if self.are_sessions:
            options["sessions"] = True
        return self.spelled("review", self.labels_name, **filters | options)

    @property
    def check_labels(self) -> Step | None:
        labels = self.labels()
        return step("check_labels", labels) if labels else None

    def label_more(self) -> Message:
        """Say how to get more labels that count."""
        if not self.are_stored:
            return Message("Add more labelled cases to your table, chosen at random.")
        if self.can_draw:
            return Message("Label more traces at random with {review}.", review=self.review())
        return Message(
            "No unlabelled trace is left to draw, so log more of your app's traces, or import "
            "more cases."
        )

    def improve(self) -> Message:
        """Say how to make the judge better."""
        if align := self.on_judge("align"):
            return Message(
                "Read the disagreements, then teach the judge people's reasons with {align}.",
                align=align,
            )
        if self.can_align:
            return Message(
                "Read the disagreements, then align the judge on the labels that it may learn from."
            )
        return Message("Read the disagreements, then try another prompt or another model.")

    def keep_checking(self) -> Message:
        if gate := self.on_judge("gate"):
            return Message(
                "Check that it stays so, in CI or on a schedule, with {gate}.", gate=gate
            )
        return Message("Evaluate it again as new labels come in.")


def where_all_are() -> Message:
    """Say where to find the rows that a report leaves out."""
    return Message("{data} gives them all.", data=as_data())
