"""What a judge's history shows of its watches. A weekly job makes many, so it shows the changes."""

from collections.abc import Iterator, Sequence

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.verdict import Reported
from mlflow_judgekit.report.document import Block, Cell, Link, Table
from mlflow_judgekit.study.watches import PastWatch, reported_change
from mlflow_judgekit.workflows.history.result import Entry, History

_JUDGE_FINDINGS = {
    "harmless": Message("The judge changed slightly."),
    "improved": Message("The judge improved."),
    "drifted": Message("The judge drifted."),
}


def in_order(history: History) -> list[Entry | PastWatch]:
    events: list[Entry | PastWatch] = [*history.evaluations, *history.watches]
    return sorted(events, key=lambda event: event.started_ms)


def new_drift(watch: PastWatch, watches: Sequence[PastWatch]) -> tuple[str, float | None] | None:
    """Name the drift that this watch was the first to find, with the kappa that showed it."""
    earlier = [
        w for w in watches if w.reference == watch.reference and w.started_ms < watch.started_ms
    ]
    if watch.judge_status == "drifted" and all(w.judge_status != "drifted" for w in earlier[-1:]):
        return Message("judge drifted"), watch.kappa
    if watch.traffic_status == "drifted" and all(
        w.traffic_status != "drifted" for w in earlier[-1:]
    ):
        return Message("traffic drifted"), watch.recent_kappa
    return None


def unaccepted_drift(history: History) -> PastWatch | None:
    """Return the latest watch, if it found drift and the judge is not accepted or replaced."""
    if not (history.watches and (last := history.watches[-1]).drifted):
        return None
    later = (entry for entry in history.evaluations if entry.started_ms > last.started_ms)
    return None if any(e.is_by_evaluate or e.digest != last.digest for e in later) else last


def watch_blocks(history: History) -> list[Block]:
    if not history.watches:
        return []
    caption = plural(
        "There is {n:,} watch.",
        "There are {n:,} watches. These are the latest, and those that found something new.",
        n=len(history.watches),
    )
    columns = Message("When (UTC)"), Message("Found"), Message("Run")
    return [Table(Message("Watches, newest first"), columns, [*_rows(history)][::-1], caption)]


def _rows(history: History) -> Iterator[list[Cell]]:
    last_finding: dict[str, str] = {}
    last_reported: dict[str, Reported] = {}
    for event in in_order(history):
        news = reported_change(last_reported.get(event.digest, Reported()), event.reported)
        if event.reported != Reported():
            last_reported[event.digest] = event.reported
        if isinstance(event, PastWatch):
            finding = _finding(event)
            is_new = finding != last_finding.get(event.reference, "")
            last_finding[event.reference] = finding
            if news or is_new or event is history.watches[-1]:
                text = joined(finding or Message("No drift."), news)
                yield [event.date[:16].replace("T", " "), text, Link(event.run_id, event.url)]


def _finding(watch: PastWatch) -> Message:
    on_traffic = Message("The traffic drifted.") if watch.traffic_status == "drifted" else None
    return joined(_JUDGE_FINDINGS.get(watch.judge_status), on_traffic)
