"""Each trace's labels and group, in lists. Only a trace that needs one becomes a `Case`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from mlflow_judgekit.core.case import SESSION_NAMES, Case, Label, groups_of
from mlflow_judgekit.core.digest import wording
from mlflow_judgekit.core.scale import Scale, Value
from mlflow_judgekit.labels.files.columns import OUTRANKING
from mlflow_judgekit.labels.files.table import Row
from mlflow_judgekit.workflows.agreement.columns import Layout, text_of
from mlflow_judgekit.workflows.agreement.traces import Traces

Labels = tuple[Label, ...]


class Cases:
    """The traces of a file, by their place. A `Case` for each would slow a large file down."""

    def __init__(self, layout: Layout, traces: Traces, scale: Scale) -> None:
        self._layout, self._scale = layout, scale
        self._firsts = [rows[0] for rows in traces]
        self._session = next(filter(None, map(layout.file.find, SESSION_NAMES)), "")
        # The number of each trace's first row.
        self.numbers = [row.number for row in self._firsts]
        read = list(map(self._reader(), traces))
        self.labels = [labels for labels, _ in read]
        # The label that counts, or None for a tie or no label.
        self.human = [vote for _, vote in read]

    def case(self, place: int) -> Case:
        cells = self._firsts[place].cells
        return Case(
            str(self.numbers[place]),
            cells.get(self._layout.column("inputs")),
            cells.get(self._layout.replies),
            labels=self.labels[place],
            case_id=self.case_id(place),
            session=text_of(cells.get(self._session)) or None,
        )

    def case_id(self, place: int) -> str | None:
        return text_of(self._firsts[place].cells.get(self._layout.id_column)) or None

    @cached_property
    def tags(self) -> list[dict[str, str]]:
        names = self._layout.tags
        return [{name: text_of(row.cells.get(name)) for name in names} for row in self._firsts]

    def groups(self) -> list[str | None] | None:
        """Group sessions and copies. Only a row with a question and a reply can be a known copy."""
        inputs, outputs = (
            self._cells(self._layout.column("inputs")),
            self._cells(self._layout.replies),
        )
        sessions = list(map(text_of, self._cells(self._session)))
        places = [
            at for at, text in enumerate(zip(inputs, outputs, strict=True)) if None not in text
        ]
        groups: list[str | None] = [f"session:{name}" if name else None for name in sessions]
        # Grouping takes several digests of each case, so those that are plainly alone are left out.
        if all(type(inputs[at]) is type(outputs[at]) is str for at in places):
            same_reply = _repeated(places, lambda at: wording(outputs[at]))
            copies = _repeated(same_reply, lambda at: wording(inputs[at]))
            ids = self._cells(self._layout.id_column)
            versions = _repeated(places, lambda at: text_of(ids[at]))
            places = sorted({*copies, *versions, *(at for at in places if sessions[at])})
        for at, group in zip(places, groups_of(list(map(self.case, places))), strict=True):
            groups[at] = group
        return groups if any(groups) else None

    def _cells(self, column: str) -> list[Any]:
        return [row.cells.get(column) for row in self._firsts]

    def _reader(self) -> Callable[[Sequence[Row]], tuple[Labels, Value | None]]:
        """Return a function from a trace's rows to its labels, and the one that counts."""
        layout, read = self._layout, self._scale.read
        reviewer = layout.column("reviewer") if len(layout.people) == 1 else ""
        reason = layout.column("reason")
        outranking = {kind: c for kind, role in OUTRANKING.items() if (c := layout.column(role))}

        def with_vote(labels: Labels) -> tuple[Labels, Value | None]:
            return labels, Case("", labels=labels).vote(self._scale)

        # Traces with the same votes share the objects, which makes a large file quicker to read.
        @cache
        def shared(votes: tuple[tuple[str, Value], ...]) -> tuple[Labels, Value | None]:
            return with_vote(tuple(Label(value, reviewer=name) for name, value in votes))

        def labels_in(rows: Sequence[Row]) -> tuple[Labels, Value | None]:
            # A reviewer's last row counts.
            votes = {
                (reviewer and text_of(row.cells.get(reviewer))) or column: value
                for row in rows
                for column in layout.people
                if (value := read(row.cells.get(column))) is not None
            }
            labels, vote = shared(tuple(votes.items()))
            if reviewer and reason and len(labels) > 1:
                # The report shows each reviewer's reason in a dispute.
                why = {text_of(r.cells.get(reviewer)): text_of(r.cells.get(reason)) for r in rows}
                labels = tuple(replace(x, reason=why.get(x.reviewer, "")) for x in labels)
            for kind, column in outranking.items():
                if given := [v for row in rows if (v := read(row.cells.get(column))) is not None]:
                    labels, vote = with_vote((*labels, Label(given[-1], kind=kind)))
            return labels, vote

        return labels_in


def _repeated(places: list[int], key: Callable[[int], str]) -> list[int]:
    keys = list(map(key, places))
    counts = Counter(keys)
    if len(counts) == len(keys):
        return []
    return [at for at, found in zip(places, keys, strict=True) if found and counts[found] > 1]
