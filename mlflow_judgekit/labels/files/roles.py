"""Which column has which role: as the user says, by the role's own headers, or by other names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.cells import is_blank
from mlflow_judgekit.labels.files import nested
from mlflow_judgekit.labels.files.columns import HEADERS, KNOWN
from mlflow_judgekit.labels.files.names import (
    OTHER_NAMES,
    QUESTION_IDS,
    WRAPPERS,
    bare,
    fold,
    is_mostly_prose,
)
from mlflow_judgekit.labels.files.options import OptionError
from mlflow_judgekit.labels.files.table import Row, Table, listed

_TEXTS = ("inputs", "outputs")


def reach(table: Table, name: str) -> tuple[Table, str]:
    """Return the column that a name or a dotted path means, in a table that has it."""
    if column := table.find(name):
        return table, column
    if found := nested.with_path(table, name):
        return found, name
    raise InputError(no_column(table, name))


def no_column(table: Table, name: str) -> Message:
    paths = nested.paths_in(table, [c for c in table.columns if c not in table.answers])
    inside = Message("The paths inside them are {paths}.", paths=listed(paths)) if paths else None
    return joined(table.no_column(name), inside)


@dataclass
class Roles:
    """The search for each role's column. It adds columns to `table` for paths and joined inputs."""

    table: Table
    # The labels' name.
    name: str
    # Columns that have a meaning already, such as a judge's verdicts.
    taken: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.found: dict[str, str] = {}
        # The roles that the user said the file does not have.
        self.absent: set[str] = set()
        # The roles that were found under another name than their own.
        self.guessed: set[str] = set()

    def choose(self, chosen: Mapping[str, str]) -> None:
        for role, name in chosen.items():
            is_column = self.table.find(name) is not None
            if fold(name) in ("", "none") and not is_column:
                self.absent.add(role)
            elif role in ("inputs", "label") and "," in name and not is_column:
                self._join(role, [part.strip() for part in name.split(",")])
            else:
                self.table, self.found[role] = reach(self.table, name)

    def find_by_own_headers(self) -> None:
        for role, headers in {**HEADERS, "label": ("label", self.name, *HEADERS["label"])}.items():
            columns = (column for column in map(self.table.find, headers) if self.is_free(column))
            if self.lacks(role) and (column := next(columns, None)):
                self.found[role] = column

    def find_label(self) -> None:
        """Choose the labels' column where the order of `HEADERS` would not be enough."""
        if not self.lacks("label"):
            return
        columns = map(self.table.find, ("label", self.name))
        plain, named = (column if self.is_free(column) else None for column in columns)
        if answers := [column for column in self.table.answers if self.is_free(column)]:
            own = named if named != plain else None
            meant = [own] if own else [plain] if plain in answers else answers
            if len(meant) > 1:
                raise self._several("label", answers)
            self.found["label"] = str(meant[0])
        elif plain and named and fold(self.name) not in KNOWN:
            filled = [column for column in (plain, named) if self.table.has_values(column)]
            if len(filled) > 1 and (number := self._first_difference(plain, named)):
                raise OptionError(
                    "{source} has the columns {plain!r} and {named!r}, which differ in row "
                    "{number}. Name the one that holds people's labels with {label}.",
                    source=self.table.source,
                    plain=plain,
                    named=named,
                    number=number,
                    option="label",
                    label=option("label"),
                )
            self.found["label"] = (filled or [plain])[0]

    def find_by_other_names(self, roles: Sequence[str], *, must_choose: bool = False) -> None:
        """`must_choose` refuses a file in which two columns could be the question or the reply."""
        self._spread_wrappers(roles)
        for role in roles:
            is_empty = role in _TEXTS and role in self.found and self._is_empty_by_default(role)
            if not self.lacks(role) and not is_empty:
                continue
            columns = list(dict.fromkeys(self._candidates(role)))
            columns = [column for column in columns if self.table.has_values(column)] or (
                [] if is_empty else columns[:1]
            )
            if role in _TEXTS and len(columns) > 1:
                columns = [column for column in columns if self.holds_prose(column)] or columns
                if len(columns) > 1 and must_choose and self._overlap(columns):
                    raise self._several(role, columns)
            if columns:
                self.found[role] = columns[0]
                self.guessed.add(role)

    def join_instruction(self) -> None:
        """In instruction data, `input` is only the material that `instruction` is about."""
        inputs, instruction = self.found.get("inputs", ""), self.table.find("instruction")
        is_apart = instruction and self.is_free(instruction) and self.holds_prose(instruction)
        if fold(inputs) == "input" and instruction and is_apart:
            self._join("inputs", [instruction, inputs])
            self.guessed.add("inputs")

    def fill_gaps(self, role: str) -> None:
        """Join the columns of files that were put together, each with its own name for the role."""
        if not (column := self.found.get(role)):
            return
        for other in list(self._candidates(role)):
            rows = self.table.rows
            filled = (row for row in rows if not is_blank(row.cells.get(other)))
            if self.table.has_values(other) and all(is_blank(r.cells.get(column)) for r in filled):
                rows = [
                    row if is_blank(cell := row.cells.get(other)) else _with(row, column, cell)
                    for row in rows
                ]
                untagged = {*self.table.untagged, other}
                self.table = replace(self.table, rows=rows, untagged=untagged)

    def lacks(self, role: str) -> bool:
        return role not in self.found and role not in self.absent

    def is_free(self, column: str | None) -> bool:
        return column is not None and column not in (*self.found.values(), *self.taken)

    def holds_prose(self, column: str) -> bool:
        return is_mostly_prose(nested.sample(self.table, column))

    def _overlap(self, columns: Sequence[str]) -> bool:
        rows = self.table.rows
        return any(sum(not is_blank(row.cells.get(c)) for c in columns) > 1 for row in rows)

    def _is_empty_by_default(self, role: str) -> bool:
        column = self.found[role]
        return fold(column) in HEADERS[role] and not self.table.has_values(column)

    def _first_difference(self, *columns: str) -> int | None:
        for row in self.table.rows:
            cells = (row.cells.get(column) for column in columns)
            if len({PASS_FAIL.read(cell) or spelling(cell) for cell in cells}) > 1:
                return row.number
        return None

    def _names_of(self, role: str) -> list[str]:
        names = [*HEADERS[role], *OTHER_NAMES.get(role, ())]
        if role == "label":
            names.insert(0, self.name)
        elif role == "reason":
            names.insert(0, f"{self.found.get('label', self.name)}_reason")
            names += self.table.remarks if len(self.table.remarks) == 1 else []
        elif role == "id" and "outputs" in self.found:
            names += QUESTION_IDS
        return [bare(name) for name in names]

    def _candidates(self, role: str) -> Iterator[str]:
        """Yield the free columns that bear one of the role's names, alone or after a wrapper's."""
        free = [column for column in self.table.columns if self.is_free(column)]
        # LangSmith and pandas flatten {"inputs": {"question": ...}} in these ways.
        own = f"|{role[:-1]}s?[._]" if role in _TEXTS else ""
        prefix = re.compile(rf"(?:{'|'.join(WRAPPERS)})\.{own}", re.IGNORECASE)
        inner = {c: bare(c[match.end() :]) for c in free if (match := prefix.match(c))}
        names = self._names_of(role)
        direct = [column for name in names for column in free if bare(column) == name]
        yield from direct or (column for name in names for column in inner if inner[column] == name)

    def _spread_wrappers(self, roles: Sequence[str]) -> None:
        for column in self.table.columns:
            if fold(column) not in WRAPPERS or not self.is_free(column):
                continue
            keys = set(map(bare, nested.keys_in(self.table, column)))
            missing = (r for r in (*_TEXTS, "label") if r in roles and self.lacks(r))
            if any(keys & {*self._names_of(r)} and not any(self._candidates(r)) for r in missing):
                self.table = nested.spread(self.table, column)

    def _join(self, role: str, names: Sequence[str]) -> None:
        """Make one column of several: the parts of the inputs, or each reviewer's labels."""
        parts = []
        for name in names:
            self.table, column = reach(self.table, name)
            parts.append(column)
        column, rows = ",".join(parts), []
        for row in self.table.rows:
            given = {part: row.cells[part] for part in parts if not is_blank(row.cells.get(part))}
            votes = [{"reviewer": part, "label": cell} for part, cell in given.items()]
            rows.append(_with(row, column, (votes if role == "label" else given) or None))
        columns, untagged = (*self.table.columns, column), {*self.table.untagged, *parts}
        self.table = replace(self.table, columns=columns, rows=rows, untagged=untagged)
        self.found[role], self.taken = column, [*self.taken, *parts]

    def _several(self, role: str, columns: Sequence[str]) -> OptionError:
        problem = Message(
            "{source} has several columns that could have the role {role!r}: {columns}. Name one "
            "with {flag}.",
            source=self.table.source,
            role=role,
            columns=listed(columns),
            flag=option(role),
        )
        both = Message("To show the judge several, put commas between their names.")
        return OptionError(joined(problem, both if role == "inputs" else None), option=role)


def _with(row: Row, column: str, cell: object) -> Row:
    return row._replace(cells={**row.cells, column: cell})
