"""Delimited text, under each way of quoting that ordinary tools have."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.files.formats import MAX_BYTES
from mlflow_judgekit.labels.files.options import QUOTINGS, OptionError

Lines = list[list[str]]
_SEPARATORS = ",;\t|"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_QUOTED = r'"(?:[^"]|"")*"'
_BACKSLASH_QUOTED = r'"(?:[^"\\]|\\.|"")*"'
# MySQL's client and PostgreSQL's COPY write these characters as a backslash and a letter.
_LETTERS = {"n": "\\\n", "r": "\\\r", "t": "\\\t"}


@dataclass(frozen=True)
class Delimited:
    """A text as one separator splits it. Calling it yields the rows of cells."""

    path: Path
    text: str
    separator: str
    # The space after a separator belongs to it, as in a header typed as "a, b, c".
    spaced: bool = False

    def __call__(self, quoting: str = "standard") -> Iterator[list[str]]:
        text, dialect = self.text, dict[str, Any]()
        if quoting == "none":
            dialect = {"quoting": csv.QUOTE_NONE}
        elif quoting == "backslash":
            text, dialect = self._with_plain_escapes()
        csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
        # Without `strict`, one unclosed quote silently swallows every later row.
        reader = csv.reader(
            (line[0] for line in _LINE.finditer(text)),
            delimiter=self.separator,
            strict=True,
            skipinitialspace=self.spaced,
            **dialect,
        )
        done = 0
        try:
            for row in reader:
                yield row
                done += 1
        except csv.Error as error:
            raise OptionError(
                "{path}, row {number} has a stray or unclosed quote ({error}). Put the cell in "
                'quotes and double each quote inside it: "He said ""no""." If no cell in '
                "the file is quoted, give {quoting}.",
                path=self.path,
                number=done + 1,
                error=error,
                option="quoting",
                quoting=option("quoting", "none"),
            ) from error

    def rows(self, header: int, quoting: str | None) -> Lines:
        """Return every row. Without a `quoting`, take the one under which the rows fit the header.

        Args:
            header: The header's index among the rows.
            quoting: One of `QUOTINGS`, or None.
        """
        if quoting is not None:
            if quoting not in QUOTINGS:
                raise InputError(
                    "quoting must be one of {choices}, not {quoting!r}.",
                    choices=", ".join(QUOTINGS),
                    quoting=quoting,
                )
            return list(self(quoting))
        try:
            standard = list(self())
        except InputError:
            if other := self._escaped_rows(header) or self._unquoted_rows(header):
                return self._without_marks_of_r(other, header)
            raise
        if (self._shows_escapes() or not _fit(standard, header)) and (
            escaped := self._escaped_rows(header)
        ):
            return self._without_marks_of_r(escaped, header)
        if self._swallows_rows(standard, header) and (unquoted := self._unquoted_rows(header)):
            return unquoted
        return self._without_marks_of_r(standard, header)

    def _escaped_rows(self, header: int) -> Lines | None:
        if re.search(rf'\\["N\r\n{re.escape(self.separator)}]', self.text):
            with suppress(InputError):
                rows = list(self("backslash"))
                if _fit(rows, header) or self._has_row_names(rows, header):
                    return rows
        return None

    def _unquoted_rows(self, header: int) -> Lines | None:
        rows = list(self("none"))
        if not _fit(rows, header) or any('"' in name for name in rows[header]):
            return None
        # Many tools write tabs without quoting. Among commas, a cell that only opens or only
        # closes a quote is more likely a part of a quoted cell.
        is_balanced = all(cell.count('"') % 2 == 0 for row in rows for cell in row if _opens(cell))
        return rows if self.separator == "\t" or is_balanced else None

    def _shows_escapes(self) -> bool:
        """Tell whether the text holds a database's empty cell, or escapes quotes in bare cells."""
        if "\\" not in self.text:
            return False
        outside = re.sub(self._whole_cell(_BACKSLASH_QUOTED), "", self.text, flags=re.DOTALL)
        if '"' in re.sub(r"\\.", "", outside):
            # A database leaves quotes as they are, and so has no quoted cell to misread.
            outside = outside.replace('\\"', "") if self.separator == "\t" else ""
        return '\\"' in outside or re.search(self._whole_cell(r"\\N"), outside) is not None

    def _swallows_rows(self, rows: Lines, header: int) -> bool:
        """Tell whether a quote that is only text seems to have joined cells or rows."""
        if self.separator != "\t" or '"' not in self.text:
            return False
        joined = [cell for row in rows for cell in row if "\t" in cell]
        if not joined or len(rows[header]) > 2:
            return bool(joined)
        # Two columns can line up by chance, so a swallowed label must show too.
        pieces = (piece for cell in joined for piece in re.split(r"[\t\r\n]", cell))
        return any(PASS_FAIL.read(piece) and not piece.strip().isdigit() for piece in pieces)

    def _with_plain_escapes(self) -> tuple[str, dict[str, Any]]:
        """Rewrite the text so that each backslash escapes the next character, as `csv` expects."""
        text = re.sub(self._whole_cell(r"\\N"), "", self.text)
        parts = re.split(self._whole_cell(f"({_BACKSLASH_QUOTED})"), text, flags=re.DOTALL)
        escapes_quotes = '\\"' in text.replace("\\\\", "")
        if not escapes_quotes and not text.startswith('"') and self.separator == "\t":
            # Databases escape the separator, and so need no quotes.
            text = re.sub(r"\\(.)", lambda match: _LETTERS.get(match[1], match[0]), text)
            return self._unescaped_backslashes([text])[0], {
                "escapechar": "\\",
                "quoting": csv.QUOTE_NONE,
            }
        # Spark escapes backslashes only inside quotes, and R never does.
        for start in (0, 1):
            parts[start::2] = self._unescaped_backslashes(parts[start::2])
        return "".join(parts), {"escapechar": "\\"}

    def _unescaped_backslashes(self, parts: list[str]) -> list[str]:
        """Keep backslashes as text if one of them escapes nothing, as in a Windows path."""
        escapable = ('"', "\\", "\r", "\n", "\t", self.separator)
        escaped = (found for part in parts for found in re.findall(r"\\(.)", part, re.DOTALL))
        if all(character in escapable for character in escaped):
            return parts
        return [re.sub(r'\\(?!")', r"\\\\", part) for part in parts]

    def _whole_cell(self, pattern: str) -> str:
        edge = rf"[^{re.escape(self.separator)}\r\n]"
        return f"(?<!{edge}){pattern}(?!{edge})"

    def _has_row_names(self, rows: Lines, header: int) -> bool:
        """R's write.table starts each row with a name, which has no cell in the header."""
        body = [row for row in rows[header + 1 :] if row]
        is_longer = bool(body) and all(len(row) == len(rows[header]) + 1 for row in body)
        is_named = is_longer and len({row[0] for row in body}) == len(body)
        return is_named and any(row[-1] for row in body) and self._is_quoted()

    def _is_quoted(self) -> bool:
        """Tell whether every text is in quotes, which leaves only numbers, dates and R's words."""
        if not self.text.startswith('"'):
            return False
        outside = (
            re.sub(self._whole_cell(quoted), "", self.text, flags=re.DOTALL)
            for quoted in (_QUOTED, _BACKSLASH_QUOTED)
        )
        return any(not re.search(r"[^\W\d]", re.sub("NA|TRUE|FALSE", "", rest)) for rest in outside)

    def _without_marks_of_r(self, rows: Lines, header: int) -> Lines:
        """Leave out R's row names, and its NA for an empty cell. The text "NA" has quotes."""
        if self._has_row_names(rows, header):
            rows[header].insert(0, "")
        if "NA" not in self.text or not self._is_quoted():
            return rows
        # The quotes tell the two apart, and `csv` drops them. The cells come in the same order.
        cell = self._whole_cell(f"(?:{_BACKSLASH_QUOTED}|{_QUOTED}|NA)")
        marks = [m for m in re.findall(cell, self.text, re.DOTALL) if m in ("NA", '"NA"')]
        places = [(row, at) for row in rows for at, text in enumerate(row) if text == "NA"]
        if len(marks) == len(places):
            for (row, at), mark in zip(places, marks, strict=True):
                row[at] = "" if mark == "NA" else "NA"
        return rows


def splits(path: Path, text: str) -> list[Delimited]:
    """Return the text as each separator would split it."""
    # Only R separates with spaces, and then quotes the header.
    separators = _SEPARATORS + " " * bool(re.match(r'"[^"\r\n]*" "', text))
    return [Delimited(path, text, separator) for separator in separators]


def is_spaced(split: Delimited, header: int) -> bool:
    names: Sequence[str] = next(islice(split(), header, None), ())
    return len(names) > 1 and all(name.startswith(" ") for name in names[1:])


def _fit(rows: Lines, header: int) -> bool:
    """Tell whether every row has as many cells as the header."""
    widths = set(map(len, rows[header:])) - {0}
    return len(widths) == 1


def _opens(cell: str) -> bool:
    return cell.startswith('"')
