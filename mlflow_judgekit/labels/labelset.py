"""The cases that bear one label name, and what was left out on the way."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from mlflow_judgekit.core.case import CORRECTION, Case
from mlflow_judgekit.core.direction import in_own_words
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, plural
from mlflow_judgekit.core.record import UNLISTED
from mlflow_judgekit.core.scale import Scale
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.labels.files.columns import plain_rows
from mlflow_judgekit.report.document import Block, Document, Headline, Note, Table
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.result import Result

if TYPE_CHECKING:
    import pandas as pd

MAX_NAME_LENGTH = 250
# Keys of a label set that are worked out from its cases.
_COUNTS = ("n", "unlabelled", "corrections")


def correction_blocks(corrections: int) -> list[Block]:
    text = plural(
        "On {n:,} trace, the label is a correction of a judge's verdict that someone came across. "
        "An alignment learns from it, but only a random sample can show how good the judge is.",
        "On {n:,} traces, the label is a correction of a judge's verdict that someone came "
        "across. An alignment learns from them, but only a random sample can show how good the "
        "judge is.",
        n=corrections,
    )
    return [Note(text)] if corrections else []


def require_name(name: object) -> None:
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise InputError(
            "The labels' name must be text of 1 to {limit} characters, not "
            "{name!r:.300}. Use the judge's name.",
            limit=MAX_NAME_LENGTH,
            name=name,
        )
    if name.startswith("mlflow."):
        raise InputError(
            "Names such as {name!r} belong to MLflow. Use the judge's name.", name=name
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class LabelSet(Result):
    """`len`, iteration and slicing cover the labelled cases; `examples` has the others too."""

    # Empty for an app's answers, which are read without labels.
    name: str = ""
    examples: tuple[Case, ...]
    skipped: tuple[Skipped, ...] = ()
    experiment_id: str | None = None
    # A filter or a slice left some labels out, so figures on these may not hold for the rest.
    is_part: bool = field(default=False, compare=False, metadata=UNLISTED)

    @cached_property
    def labelled(self) -> tuple[Case, ...]:
        return tuple(case for case in self.examples if case.labels)

    @property
    def n(self) -> int:
        return len(self)

    @property
    def unlabelled(self) -> int:
        return len(self.examples) - len(self)

    @property
    def corrections(self) -> int:
        return sum(case.picked == CORRECTION for case in self)

    def __len__(self) -> int:
        return len(self.labelled)

    def __iter__(self) -> Iterator[Case]:
        return iter(self.labelled)

    def __contains__(self, item: object) -> bool:
        """A string is one of the result's keys. A case is one of the labelled cases."""
        if isinstance(item, Case):
            return item in self.labelled
        return item in _COUNTS or super().__contains__(item)

    @overload
    def __getitem__(self, key: str) -> Any: ...
    @overload
    def __getitem__(self, key: int) -> Case: ...
    @overload
    def __getitem__(self, key: slice) -> "LabelSet": ...
    def __getitem__(self, key: str | int | slice) -> Any:
        if isinstance(key, str):
            return super().__getitem__(key)
        if isinstance(key, slice):
            return self._only(self.labelled[key])
        return self.labelled[key]

    def where(self, **tags: str) -> "LabelSet":
        """Return the cases that have all these tags, as in `labels.where(split="test")`."""
        wanted = {key: str(value) for key, value in tags.items()}.items()
        return self._only(tuple(case for case in self.examples if wanted <= case.tags.items()))

    def _only(self, cases: tuple[Case, ...]) -> "LabelSet":
        is_part = self.is_part or sum(bool(case.labels) for case in cases) < len(self)
        return LabelSet(
            name=self.name, examples=cases, experiment_id=self.experiment_id, is_part=is_part
        )

    def to_dict(self) -> dict[str, Any]:
        return {key: self[key] for key in _COUNTS} | super().to_dict()

    def to_frame(self) -> "pd.DataFrame":
        """Return one row for each reviewer's label, and one for each unlabelled case."""
        import pandas as pd

        return pd.DataFrame([row for _, _, row in plain_rows(self.examples)])

    def document(self) -> Document:
        title = Message("Labels: {name}", name=self.name)
        return Document(title, [Headline(self._summary()), *self._blocks()])

    def _summary(self) -> Message:
        if not self.unlabelled:
            return plural("{n:,} labelled case.", "{n:,} labelled cases.", n=self.n)
        return plural(
            "{n:,} labelled case, and {unlabelled:,} unlabelled.",
            "{n:,} labelled cases, and {unlabelled:,} unlabelled.",
            n=self.n,
            unlabelled=self.unlabelled,
        )

    def _blocks(self) -> list[Block]:
        values = [label.value for case in self for label in case.labels]
        try:
            scale = Scale.infer(values)
            counts = Counter(map(_two_sided if scale.is_two_sided else scale.read, values))
        except InputError:
            counts = Counter(map(spelling, values))
        balance = Table(
            Message("Labels"),
            (Message("Label"), Message("Count")),
            [(shown_word(label), count) for label, count in counts.most_common()],
        )
        return [
            *([balance] if values else []),
            *correction_blocks(self.corrections),
            *skipped_blocks(self.skipped),
        ]


def _two_sided(label: object) -> str | int | None:
    return spelling(in_own_words(label))
