"""A file's bytes and text, within the limits."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.files import reason_of
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.step import option
from mlflow_judgekit.labels.files.options import OptionError

MAX_BYTES = 200_000_000
SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".gz", ".zip", ".pdf", ".docx")

# A function that yields the rows of cells. Each call starts again at the first row.
Grid = Callable[[], Iterator[Sequence[Any]]]


def too_many_rows(source: str, limit: int) -> InputError:
    return InputError(
        "{source} has more than {limit:,} rows, which is the limit. Split it.",
        source=source,
        limit=limit,
    )


def require_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            "{path} holds more than the limit of {megabytes} MB. Split it.",
            path=path,
            megabytes=MAX_BYTES // 10**6,
        )


def read_bytes(path: Path) -> bytes:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(
            "{path} is a {suffix} file. Save it as xlsx, CSV or JSON Lines.",
            path=path,
            suffix=path.suffix,
        )
    try:
        require_size(path, path.stat().st_size)
        with path.open("rb") as file:
            # A pipe has no size until it is read.
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            "Cannot read {path}: {reason}. Check the path.", path=path, reason=reason_of(error)
        ) from error
    require_size(path, len(data))
    return data


def decode(path: Path, data: bytes, encoding: str | None) -> str:
    def refusal(cause: Message) -> OptionError:
        remedy = Message(
            "Name its encoding with {encoding}: cp932 for Japanese Excel, cp1252 for Western "
            "Excel, utf-16 for Unicode text. Or save it as CSV UTF-8.",
            encoding=option("encoding"),
        )
        return OptionError(joined(cause, remedy), option="encoding")

    try:
        text = data.decode(encoding or "utf-8")
    except LookupError as error:
        cause = Message("There is no text encoding {encoding!r}.", encoding=encoding)
        raise refusal(cause) from error
    except UnicodeError as error:
        cause = Message(
            "{path} is not in the {encoding} encoding.", path=path, encoding=encoding or "UTF-8"
        )
        raise refusal(cause) from error
    if "\0" in text:
        raise refusal(Message("{path} holds NUL bytes, so it is not plain text.", path=path))
    return text.removeprefix("\ufeff")
