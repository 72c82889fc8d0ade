"""The private SQLite file of recent verdicts, which all of a user's processes share.

It only saves money, so a command that cannot use the file goes on without it.
"""

import contextlib
import logging
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from mlflow_judgekit.calling.journal import journal_folder
from mlflow_judgekit.core.message import Message

REUSE_SECONDS = 3600
_BUSY_SECONDS = 10
_SCHEMA = """
PRAGMA auto_vacuum = FULL; PRAGMA secure_delete = ON; PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS replies (
    id INTEGER PRIMARY KEY AUTOINCREMENT, judge TEXT, request TEXT, model TEXT, address TEXT,
    arrived REAL, job TEXT, job_started REAL, has_guided INTEGER, reported_model TEXT,
    fingerprint TEXT, verdict TEXT
);
CREATE INDEX IF NOT EXISTS by_request ON replies (judge, request);
CREATE INDEX IF NOT EXISTS by_arrival ON replies (arrived);
"""

_logger = logging.getLogger(__name__)


def recent_path() -> Path:
    # The name holds the format, so that two installed releases never read each other's file.
    return journal_folder().parent / "recent" / "verdicts-2.sqlite"


class RecentFile:
    def __init__(self) -> None:
        self._path, self._is_usable = recent_path(), True

    @contextlib.contextmanager
    def opened(self, *, create: bool = False) -> Iterator[sqlite3.Connection | None]:
        """Give a connection, or None if there is no file to use. An error only ends the block."""
        db = None
        try:
            db = self._connect(create) if self._is_usable else None
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)
        try:
            with db or contextlib.nullcontext():
                yield db
        except (sqlite3.Error, ValueError, TypeError) as error:
            self._give_up(error)
        finally:
            if db:
                db.close()

    def _connect(self, create: bool) -> sqlite3.Connection | None:
        """Open the file, and erase what has expired."""
        now, path = time.time(), self._path
        with contextlib.suppress(FileNotFoundError):
            if now - path.stat().st_mtime > REUSE_SECONDS:
                path.unlink()
        if not path.exists():
            if not create:
                return None
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        db = sqlite3.connect(f"{path.as_uri()}?mode=rw", _BUSY_SECONDS, uri=True)
        try:
            db.executescript(_SCHEMA)
            with db:
                # A time well in the future means that the clock was set back.
                expired = "DELETE FROM replies WHERE arrived < ? OR arrived > ?"
                db.execute(expired, (now - REUSE_SECONDS, time.time() + 2 * _BUSY_SECONDS))
        except sqlite3.Error:
            db.close()
            raise
        return db

    def _give_up(self, error: Exception) -> None:
        self._is_usable = False
        if not isinstance(error, OSError | sqlite3.OperationalError):
            # The file is damaged, so the next command starts a new one.
            with contextlib.suppress(OSError):
                self._path.unlink()
        _logger.warning(
            Message(
                "The recent verdicts in {path} cannot be used, so calls may be repeated: {error}",
                path=self._path,
                error=str(error),
            )
        )
