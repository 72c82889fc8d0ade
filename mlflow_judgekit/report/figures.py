"""The geometry of the two kinds of figure, and their reading as rows where none can be drawn."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from mlflow_judgekit.report.document import Interval, IntervalFigure, Point, PointFigure, Table
from mlflow_judgekit.report.text import DASH

Figure = IntervalFigure | PointFigure
_KAPPA = re.compile(r"kappa(:| by | \(|$)", re.IGNORECASE)


def known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None and math.isfinite(value)]


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    @classmethod
    def over(cls, values: Iterable[float | None], name: str = "") -> "Axis":
        """Return round ticks that take in zero and every value."""
        found = [0.0, *known(values)]
        low, high = min(found), max(found)
        # A poor kappa must not fill the axis, and a large share is read against the whole.
        if (high < 1 and _KAPPA.match(name)) or 0.3 < high < 1 or high - low < 1e-9:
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
    return Axis.over([*values, *(value for _, value in figure.references)], figure.axis)


@dataclass(frozen=True)
class Plot:
    """A figure of points, laid out in pixels."""

    LEFT, RIGHT, TOP, BOTTOM = 64, 720, 28, 268
    MAX_POINTS, MAX_TICKS = 500, 8

    y_axis: Axis
    x_ticks: list[tuple[float, str]]
    # Those that have a value, each after its x.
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
        y_axis = Axis.over([*heights, *(numbers if figure.diagonal else ())], figure.y_axis)
        if len(numbers) == len(points):
            x_axis = y_axis if figure.diagonal else Axis.over(numbers)
            xs = [x_axis.place(x, cls.LEFT, cls.RIGHT) for x in numbers]
            ticks = [(x_axis.place(t, cls.LEFT, cls.RIGHT), f"{t:g}") for t in x_axis.ticks]
            before = 0.0
        else:
            step = (cls.RIGHT - cls.LEFT) / len(points)
            xs = [round(cls.LEFT + step * (index + 0.5), 1) for index in range(len(points))]
            every = math.ceil(len(points) / cls.MAX_TICKS)
            ticks = [(x, str(point.x)) for x, point in zip(xs, points, strict=True)][::-every]
            # A change happens between two steps.
            before = step / 2

        marks: list[tuple[float, str]] = []
        labelled = -math.inf
        for label, index in sorted(figure.marks, key=lambda mark: mark[1]):
            if 0 <= index - left_off < len(xs):
                x = round(xs[index - left_off] - before, 1)
                has_room = x - labelled > 110
                marks.append((x, label if has_room else ""))
                labelled = x if has_room else labelled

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
    return next((f"{round(v, 2) + 0.0:,.2f}" for v in known([value])), DASH)


def span(low: float | None, high: float | None) -> str:
    return f"{rounded(low)} to {rounded(high)}" if len(known((low, high))) == 2 else DASH


def estimate(value: float | None, low: float | None, high: float | None) -> str:
    """Spell a figure with its interval: "0.62 (0.41 to 0.80)"."""
    if not known([value]):
        return "undefined"
    bounds = span(low, high)
    return rounded(value) if bounds == DASH else f"{rounded(value)} ({bounds})"


def as_intervals(figure: Figure) -> IntervalFigure:
    """Turn a figure of points on its side, one row for each."""
    if isinstance(figure, IntervalFigure):
        return figure
    rows = []
    for index, point in enumerate(figure.points):
        x = point.x.replace("\n", " ") if isinstance(point.x, str) else f"{point.x:.3g}"
        marks = [f"({label})" for label, at in figure.marks if at == index]
        label = " ".join(filter(None, [x, point.label, *marks]))
        rows.append(Interval(label, point.y, point.low, point.high))
    return IntervalFigure(figure.title, f"{figure.y_axis} by {figure.x_axis}", rows)


def references(figure: IntervalFigure) -> str:
    return " ".join(f"{label}: {rounded(value)}." for label, value in figure.references)


def as_table(figure: Figure) -> Table:
    intervals = as_intervals(figure)
    # MLflow's viewer cuts a long heading, so the axis's explanation goes under the table.
    heading, _, explanation = intervals.axis.partition(": ")
    columns = ["", heading]
    rows = [[row.label, estimate(row.value, row.low, row.high)] for row in intervals.rows]
    if any(row.dots for row in intervals.rows):
        columns.append("Each run")
        for cells, row in zip(rows, intervals.rows, strict=True):
            cells.append(", ".join(map(rounded, row.dots)))
    caption = f"{intervals.axis}. " if explanation else ""
    return Table(figure.title, columns, rows, (caption + references(intervals)).strip())
