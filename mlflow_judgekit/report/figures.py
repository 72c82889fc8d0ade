"""The geometry of the two kinds of figure, and their reading as rows where none can be drawn."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.report.document import (
    AxisTitle,
    Interval,
    IntervalFigure,
    Point,
    PointFigure,
    Table,
)
from mlflow_judgekit.report.text import DASH, Numeric

Figure = IntervalFigure | PointFigure


def known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None and math.isfinite(value)]


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    @classmethod
    def over(cls, values: Iterable[float | None], *, up_to_one: bool = False) -> "Axis":
        """Return round ticks that take in zero and every value."""
        found = [0.0, *known(values)]
        low, high = min(found), max(found)
        # Values between 0.3 and 1 are usually shares, which are best read against the whole.
        if (high < 1 and up_to_one) or 0.3 < high < 1 or high - low < 1e-9:
            high = 1
        unit = 10.0 ** math.floor(math.log10((high - low) / 6))
        step = next(unit * m for m in (1, 2, 5, 10, 20) if (high - low) / (unit * m) <= 7)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls([float(f"{index * step:.6g}") for index in range(first, last + 1)])

    def place(self, value: float, start: float, end: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(start + share * (end - start), 1)


def value_axis(figure: IntervalFigure) -> Axis:
    values = [v for row in figure.rows for v in (row.value, row.low, row.high, *row.dots)]
    values += [value for _, value in figure.references]
    return Axis.over(values, up_to_one=AxisTitle.of(figure.axis).up_to_one)


@dataclass(frozen=True)
class Plot:
    """A figure of points, laid out in pixels."""

    LEFT, RIGHT, TOP, BOTTOM = 64, 720, 28, 268
    MAX_POINTS, MAX_TICKS = 500, 8

    y_axis: Axis
    x_ticks: list[tuple[float, str]]
    # The points that have a value, each with its x in pixels.
    points: list[tuple[float, Point]]
    marks: list[tuple[float, str]]
    line: str
    diagonal: str
    left_off: int

    def y(self, value: float) -> float:
        return self.y_axis.place(value, self.BOTTOM, self.TOP)

    @classmethod
    def of(cls, figure: PointFigure) -> "Plot":
        points = figure.points[-cls.MAX_POINTS :]
        left_off = len(figure.points) - len(points)
        heights = [value for point in points for value in (point.y, point.low, point.high)]
        numbers = [point.x for point in points if not isinstance(point.x, str)]
        heights += numbers if figure.diagonal else []
        y_axis = Axis.over(heights, up_to_one=AxisTitle.of(figure.y_axis).up_to_one)
        if len(numbers) == len(points):
            x_axis = y_axis if figure.diagonal else Axis.over(numbers)
            xs = [x_axis.place(x, cls.LEFT, cls.RIGHT) for x in numbers]
            ticks = [(x_axis.place(t, cls.LEFT, cls.RIGHT), f"{t:g}") for t in x_axis.ticks]
            mark_offset = 0.0
        else:
            step = (cls.RIGHT - cls.LEFT) / len(points)
            xs = [round(cls.LEFT + step * (index + 0.5), 1) for index in range(len(points))]
            every = math.ceil(len(points) / cls.MAX_TICKS)
            ticks = [(x, str(point.x)) for x, point in zip(xs, points, strict=True)][::-every]
            # A mark stands for a change, so it is drawn between its step and the one before.
            mark_offset = step / 2

        marks: list[tuple[float, str]] = []
        last_label_x = -math.inf
        for label, index in sorted(figure.marks, key=lambda mark: mark[1]):
            if 0 <= index - left_off < len(xs):
                x = round(xs[index - left_off] - mark_offset, 1)
                has_room = x - last_label_x > 110
                marks.append((x, label if has_room else ""))
                last_label_x = x if has_room else last_label_x

        line, pen = "", "M"
        for x, point in zip(xs, points, strict=True):
            for y in known([point.y]):
                line += f"{pen}{x} {y_axis.place(y, cls.BOTTOM, cls.TOP)}"
            pen = "L" if known([point.y]) else "M"
        diagonal = f"M{cls.LEFT} {cls.BOTTOM}L{cls.RIGHT} {cls.TOP}" if figure.diagonal else ""
        placed = [(x, point) for x, point in zip(xs, points, strict=True) if known([point.y])]
        return cls(y_axis, ticks, placed, marks, line, diagonal, left_off)


def rounded(value: float | None) -> str:
    """Spell an estimate. Its third decimal is noise, however small it is."""
    return next((Numeric(f"{round(v, 2) + 0.0:,.2f}") for v in known([value])), DASH)


def span(low: float | None, high: float | None) -> str:
    if len(known((low, high))) < 2:
        return DASH
    return Message("{low} to {high}", low=rounded(low), high=rounded(high))


def estimate(value: float | None, low: float | None, high: float | None) -> str:
    """Spell a figure with its interval: "0.62 (0.41 to 0.80)"."""
    if not known([value]):
        return Message("undefined")
    if len(known((low, high))) < 2:
        return rounded(value)
    return Message("{value} ({interval})", value=rounded(value), interval=span(low, high))


def as_intervals(figure: Figure) -> IntervalFigure:
    """Turn a figure of points on its side, one row for each."""
    if isinstance(figure, IntervalFigure):
        return figure
    rows = []
    for index, point in enumerate(figure.points):
        x = str(point.x).replace("\n", " ") if isinstance(point.x, str) else f"{point.x:.3g}"
        marks = [Message("({mark})", mark=label) for label, at in figure.marks if at == index]
        label = joined(x, point.label, *marks)
        rows.append(Interval(label, point.y, point.low, point.high))
    y_axis = AxisTitle.of(figure.y_axis)
    name = Message("{y_axis} by {x_axis}", y_axis=y_axis.name, x_axis=figure.x_axis)
    return IntervalFigure(figure.title, replace(y_axis, name=name), rows)


def caption(figure: IntervalFigure, *, with_axis: bool = True) -> Message:
    """Say in words what a drawing shows by its axis and its reference lines."""
    lines = (
        Message("{label}: {value}.", label=label, value=rounded(value))
        for label, value in figure.references
    )
    return joined(Message("{axis}.", axis=str(figure.axis)) if with_axis else None, *lines)


def as_table(figure: Figure) -> Table:
    intervals = as_intervals(figure)
    # MLflow's viewer cuts a long heading, so the axis's explanation goes under the table.
    axis = AxisTitle.of(intervals.axis)
    columns = ["", axis.name]
    rows = [[row.label, estimate(row.value, row.low, row.high)] for row in intervals.rows]
    if any(row.dots for row in intervals.rows):
        columns.append(Message("Each run"))
        for cells, row in zip(rows, intervals.rows, strict=True):
            cells.append(", ".join(map(rounded, row.dots)))
    return Table(figure.title, columns, rows, caption(intervals, with_axis=bool(axis.explanation)))
