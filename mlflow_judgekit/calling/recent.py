"""The last hour's verdicts of model judges, which any command of this user may reuse."""

import json
import sqlite3
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from mlflow_judgekit.calling.recent_file import RecentFile
from mlflow_judgekit.core import missing
from mlflow_judgekit.core.verdict import Reported, Verdict

# Failed calls are never reused, so reusing the rest would hide how often a judge fails. Above this
# share, which is the most that a gate allows, nothing is reused.
MAX_FAILED = 0.05
# An outage is not the judge's failure, and a case that is too long will fail again.
_HIDES_NOTHING = (missing.UNAVAILABLE, missing.TOO_LONG)


class Purpose(Enum):
    """What a batch's verdicts are for, which decides what it may share with other commands."""

    MEASURE = "it takes no verdict that guided a choice, and later commands may take its own"
    CHOOSE = "it takes any verdict, and from then on only other choices may have that verdict"
    ALONE = "it takes no verdict, and no later command takes its own"


class Model(NamedTuple):
    """The model as a judge names it, and a digest of its address."""

    name: str
    address: str


@dataclass(frozen=True, slots=True)
class Request:
    """Digests of the judge, and of its address together with all that it is shown of a case."""

    judge: str
    content: str
    model: Model


@dataclass(frozen=True, slots=True)
class Paid:
    request: Request
    purpose: Purpose
    verdict: Verdict
    arrived: float


class RecentVerdicts:
    """One job's access to the file.

    `job` names its journal. A job never takes what it paid for itself, even before it was cut
    short, since its journal has those replies already.
    """

    def __init__(self, job: str) -> None:
        self._job, self._started, self._file = job, time.time(), RecentFile()

    def holds_any(self, model_name: str) -> bool:
        with self._file.opened() as db:
            query = "SELECT 1 FROM replies WHERE model = ? LIMIT 1"
            return bool(db and db.execute(query, [model_name]).fetchone())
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
        with self._file.opened() as db:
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
        with self._file.opened() as db:
            if db:
                db.executemany("UPDATE replies SET has_guided = 1 WHERE id = ?", zip(ids))

    def add(self, replies: Sequence[Paid], *, are_afresh: bool) -> None:
        """Keep these replies. Of a failed call, only the fact that it failed is kept.

        `are_afresh` says that they were asked for without looking for earlier ones.
        """
        rows = [
            (
                *(paid.request.judge, paid.request.content, *paid.request.model, paid.arrived),
                *(self._job, self._started, paid.purpose is Purpose.CHOOSE),
                *(paid.verdict.reported_model, paid.verdict.fingerprint),
                json.dumps(paid.verdict.to_dict()) if paid.verdict.error is None else None,
            )
            for paid in replies
            if paid.purpose is not Purpose.ALONE and paid.verdict.cause not in _HIDES_NOTHING
        ]
        if not replies:
            return
        with self._file.opened(create=bool(rows)) as db:
            if db:
                # No other process may add replies between our looking and our erasing.
                db.execute("BEGIN IMMEDIATE")
                db.executemany(f"INSERT INTO replies VALUES (NULL{', ?' * 11})", rows)
                for model in {paid.request.model for paid in replies}:
                    own = [paid for paid in replies if paid.request.model == model]
                    self._erase_outdated(db, model, own, are_afresh)
                    _erase_before_last_renaming(db, model)

    def forget(self, model_name: str, before: float) -> None:
        """Erase what a model of this name replied before that time, at any address."""
        with self._file.opened() as db:
            if db:
                query = "DELETE FROM replies WHERE model = ? AND arrived < ?"
                db.execute(query, (model_name, before))

    def _erase_outdated(
        self, db: sqlite3.Connection, model: Model, replies: Sequence[Paid], are_afresh: bool
    ) -> None:
        """Erase other jobs' earlier replies from this model, if the new ones replace them.

        That goes for every judge on the model. Otherwise a comparison could credit a prompt with
        what the model's change did.
        """
        earlier = "FROM replies WHERE model = ? AND address = ? AND job != ? AND arrived <= ?"
        limits = *model, self._job, max(paid.arrived for paid in replies)
        names = db.execute(f"SELECT DISTINCT reported_model, fingerprint {earlier}", limits)
        now = Reported.of(paid.verdict for paid in replies)
        is_replaced = now.is_another_model(Reported.of_pairs(names.fetchall()))
        if are_afresh and not is_replaced:
            # A model can change under the same name. Keeping the earlier replies only where the
            # new ones agree with them would hide the judge's noise.
            asked = {(paid.request.judge, paid.request.content) for paid in replies}
            is_replaced = not asked.isdisjoint(
                db.execute(f"SELECT judge, request {earlier}", limits)
            )
        if is_replaced:
            db.execute(f"DELETE {earlier}", limits)


def _erase_before_last_renaming(db: sqlite3.Connection, model: Model) -> None:
    """The reported name can change within one job, and a slow job can add its replies late."""
    named = "FROM replies WHERE model = ?1 AND address = ?2 AND reported_model IS NOT NULL"
    latest = f"SELECT reported_model {named} ORDER BY arrived DESC LIMIT 1"
    renamed = f"SELECT max(arrived) {named} AND reported_model != ({latest})"
    db.execute(
        f"DELETE FROM replies WHERE model = ?1 AND address = ?2 AND arrived <= ({renamed})", model
    )


def _reused(text: str) -> Verdict:
    return replace(Verdict(**json.loads(text)), reused=True)
