"""Verdicts of an unfinished task, kept on disk so that it can continue without paying again.

Each run of a task has one SQLite file, which it locks until it ends. The system frees the lock of
a killed process, so a file that can be locked is one to continue from.
"""

import contextlib
import errno
import json
import logging
import os
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

from platformdirs import user_cache_path

from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.verdict import Verdict

VERSION = 1
FINISHED = -1
STALE_SECONDS = 14 * 24 * 3600

_logger = logging.getLogger(__name__)


def journal_folder() -> Path:
    home = os.environ.get("JUDGEKIT_HOME") or user_cache_path("mlflow-judgekit")
    return Path(home).expanduser().absolute() / "journal"


class Journal:
    """`last_change` gives the time of a change to the task's models. Older files are dropped."""

    def __init__(self, task: str, last_change: Callable[[], float] = lambda: 0.0) -> None:
        folder, prefix = journal_folder(), digest(task)
        self.verdicts: dict[str, Verdict] = {}
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _remove_older(folder.glob("*.sqlite"), time.time() - STALE_SECONDS)
            if unfinished := list(folder.glob(f"{prefix}-*.sqlite")):
                _remove_older(unfinished, last_change())
            if not any(map(self._claim, sorted(folder.glob(f"{prefix}-*.sqlite")))):
                self._create(folder, prefix)
        except (OSError, sqlite3.Error) as error:
            raise _unwritable(error) from error

    @property
    def name(self) -> str:
        """It stays the same when the task is continued."""
        return self._path.stem

    def add(self, key: str, verdict: Verdict) -> None:
        try:
            # Only a missing verdict has a cause, and none is kept, so the format needs no field.
            # A reused verdict is not journalled either.
            fields = {k: v for k, v in verdict.to_dict().items() if k not in ("cause", "reused")}
            row = (key, json.dumps(fields))
            self._db.execute("INSERT OR REPLACE INTO verdicts VALUES (?, ?)", row)
        except sqlite3.Error as error:
            raise _unwritable(error) from error
        self.verdicts[key] = verdict

    def close(self, *, finished: bool) -> None:
        if finished or not self.verdicts:
            _discard(self._db, self._path)
        self._db.close()

    def _create(self, folder: Path, prefix: str) -> None:
        # The same command in another process may claim a new file first.
        for _ in range(10):
            path = folder / f"{prefix}-{uuid.uuid4().hex[:12]}.sqlite"
            path.touch(mode=0o600)
            if self._claim(path):
                return
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    def _claim(self, path: Path) -> bool:
        if (db := _lock(path)) is None:
            return False
        version = _version(db)
        if version > VERSION:
            db.close()
            raise InputError(
                "{path} was written by a newer mlflow-judgekit (format {version}; this one reads "
                "{supported}). Upgrade to continue from it, or delete it to start again.",
                path=path,
                version=version,
                supported=VERSION,
            )
        try:
            if version != FINISHED:
                db.execute("CREATE TABLE IF NOT EXISTS verdicts (key TEXT PRIMARY KEY, json TEXT)")
                db.execute(f"PRAGMA user_version = {VERSION}")
                rows = db.execute("SELECT key, json FROM verdicts")
                self.verdicts = {key: Verdict(**json.loads(text)) for key, text in rows}
                self._db, self._path = db, path
                return True
        except (sqlite3.DatabaseError, ValueError, TypeError):
            _warn_of_damage(path)
        _discard(db, path)
        return False


def _lock(path: Path) -> sqlite3.Connection | None:
    """Open a journal for this run alone. Return None if another run has it, or it is unreadable."""
    db = None
    try:
        db = sqlite3.connect(
            f"{path.as_uri()}?mode=rw", 0, isolation_level=None, check_same_thread=False, uri=True
        )
        # Without syncing, a write costs microseconds and still outlives the process.
        db.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;"
            "BEGIN EXCLUSIVE; COMMIT"
        )
    except sqlite3.DatabaseError as error:
        if db:
            db.close()
        if not isinstance(error, sqlite3.OperationalError):
            _warn_of_damage(path)
            path.unlink(missing_ok=True)
        return None
    return db


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _discard(db: sqlite3.Connection, path: Path) -> None:
    # The mark stops a run that locks the file between our closing and removing it.
    with contextlib.suppress(sqlite3.Error):
        db.execute(f"PRAGMA user_version = {FINISHED}")
    db.close()
    with contextlib.suppress(OSError):
        path.unlink()


def _remove_older(paths: Iterable[Path], than: float) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_mtime < than and (db := _lock(path)):
                if _version(db) <= VERSION:
                    _discard(db, path)
                db.close()


def _warn_of_damage(path: Path) -> None:
    _logger.warning(
        Message("The journal {path} is damaged, so its calls are made again.", path=path)
    )


def _unwritable(error: Exception) -> InputError:
    return InputError(
        "The journal of paid calls cannot be written in {folder}: {error}. Set "
        "JUDGEKIT_HOME to a folder on a local disk that you may write to.",
        folder=journal_folder(),
        error=error,
    )
