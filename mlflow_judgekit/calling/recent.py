"""The last hour's verdicts of model judges, which any command of this user may reuse.

They are in one SQLite file that all processes share. It only saves money, so a command that cannot
use the file goes on without it.
"""

import contextlib
import json
import logging
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from mlflow_judgekit.calling.journal import journal_folder
from mlflow_judgekit.core import missing
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.verdict import Verdict

REUSE_SECONDS = 3600
# Failed calls are never reused, so reusing the rest would hide how often a judge fails. Above this
# share, which is the most that a gate allows, nothing is reused.
MAX_FAILED = 0.05
# An outage is not the judge's failure, and a case that is too long will fail again.
_HIDES_NOTHING = (missing.UNAVAILABLE, missing.TOO_LONG)
_BUSY_SECONDS = 10
_SCHEMA = """
PRAGMA auto_vacuum = FULL; PRAGMA secure_delete = ON; PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS replies (
    id INTEGER PRIMARY KEY AUTOINCREMENT, judge TEXT, request TEXT, arrived REAL,
    job TEXT, job_started REAL, has_guided INTEGER, model TEXT, verdict TEXT
);
CREATE INDEX IF NOT EXISTS by_request ON replies (judge, request);
CREATE INDEX IF NOT EXISTS by_arrival ON replies (arrived);
"""

_logger = logging.getLogger(__name__)


class Purpose(Enum):
    """What a batch's verdicts are for, which decides what it may share with other commands."""

    MEASURE = "it takes no verdict that guided a choice, and later commands may take its own"
    CHOOSE = "it takes any verdict, and from then on only other choices may have that verdict"
    ALONE = "it takes no verdict, and no later command takes its own"


@dataclass(frozen=True, slots=True)
class Request:
    """Digests of the judge, and of its address together with all that it is shown of a case."""

    judge: str
    content: str


@dataclass(frozen=True, slots=True)
class Paid:
    request: Request
    purpose: Purpose
    verdict: Verdict
    arrived: float


def recent_path() -> Path:
    # The name holds the format, so that two installed releases never read each other's file.
    return journal_folder().parent / "recent" / "verdicts-1.sqlite"


class RecentVerdicts:
    """One job's access to the file.

    `job` names its journal. A job never takes what it paid for itself, even before it was cut
    short, since its journal has those replies already.
    """

    def __init__(self, job: str) -> None:
        self._job, self._started, self._path = job, time.time(), recent_path()
        self._is_usable = True

    def holds_any(self, judge: str) -> bool:
        with self._opened() as db:
            query = "SELECT 1 FROM replies WHERE judge = ? LIMIT 1"
            return bool(db and db.execute(query, [judge]).fetchone())
        return False

    def find(
        self, requests: Collection[Request], purpose: Purpose
    ) -> Mapping[Request, Sequence[tuple[int, Verdict]]]:
        """Return each request's replies with their ids, starting with the latest job's."""
        if purpose is Purpose.ALONE or not requests:
            return {}
        query = (
            "SELECT id, verdict FROM replies WHERE judge = ? AND request = ? AND job != ? "
            "AND has_guided <= ? ORDER BY job_started DESC, id"
        )
        limits = self._job, purpose is Purpose.CHOOSE
        with self._opened() as db:
            if db is None:
                return {}
            found = {
                request: db.execute(query, (request.judge, request.content, *limits)).fetchall()
                for request in requests
            }
            failed = [text is None for rows in found.values() for _, text in rows]
            if sum(failed) <= MAX_FAILED * len(failed):
                return {
                    request: [(number, _reused(text)) for number, text in rows if text]
                    for request, rows in found.items()
                }
        return {}

    def mark_as_guiding(self, ids: Collection[int]) -> None:
        if not ids:
            return
        with self._opened() as db:
            if db:
                db.executemany("UPDATE replies SET has_guided = 1 WHERE id = ?", zip(ids))

    def add(self, replies: Sequence[Paid]) -> None:
        """Keep these replies. Of a failed call, only the fact that it failed is kept."""
        rows = [
            (
                *(paid.request.judge, paid.request.content, paid.arrived, self._job, self._started),
                *(paid.purpose is Purpose.CHOOSE, paid.verdict.reported_model),
                json.dumps(paid.verdict.to_dict()) if paid.verdict.error is None else None,
            )
            for paid in replies
            if paid.purpose is not Purpose.ALONE and paid.verdict.cause not in _HIDES_NOTHING
        ]
        if not replies:
            return
        models = {(paid.request.judge, paid.verdict.reported_model) for paid in replies}
        with self._opened(create=bool(rows)) as db:
            if db:
                # Once the provider names another model, earlier replies no longer speak for it.
                db.executemany("DELETE FROM replies WHERE judge = ? AND model != ?", models)
                db.executemany("INSERT INTO replies VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    @contextlib.contextmanager
    def _opened(self, *, create: bool = False) -> Iterator[sqlite3.Connection | None]:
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


def _reused(text: str) -> Verdict:
    return replace(Verdict(**json.loads(text)), reused=True)
