"""Writing a user's file in one step, and saying why a file cannot be used."""

import errno
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message

# The operating system words its errors in English, so the common ones are ours to translate.
_REASONS: dict[int | None, Message] = {
    errno.ENOENT: Message("No such file or directory"),
    errno.EACCES: Message("Permission denied"),
    errno.EISDIR: Message("Is a directory"),
}


def reason_of(error: OSError) -> str | None:
    return _REASONS.get(error.errno, error.strerror)


def holds_something_else(target: Path, data: bytes) -> bool:
    with _file_errors(target):
        return target.exists() and target.read_bytes() != data


def write_whole(target: Path, data: bytes) -> None:
    """The file is never left half written."""
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    with _file_errors(target):
        try:
            draft.write_bytes(data)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _file_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            "Cannot write {target}: {reason}. Check the path.",
            target=target,
            reason=reason_of(error),
        ) from error
