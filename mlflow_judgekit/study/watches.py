"""What each `watch` leaves in its run's tags and metrics, for `history` and the next `watch`."""

from dataclasses import dataclass, field
from typing import Literal, cast

from mlflow import MlflowClient
from mlflow.entities import Run

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.verdict import Reported
from mlflow_judgekit.stats.drift import JudgeStatus
from mlflow_judgekit.tracking.links import run_url
from mlflow_judgekit.tracking.runs import Run as OpenRun
from mlflow_judgekit.tracking.runs import find_runs, started_at, tag

RUN_KIND = "watch"
TrafficStatus = Literal["unchanged", "drifted", "not_checked"]


@dataclass(frozen=True, kw_only=True)
class PastWatch(Record):
    """One finished `watch`."""

    run_id: str
    url: str | None
    # When it started, in ISO 8601 and UTC.
    date: str
    started_ms: int = field(metadata=UNLISTED)
    version: int | None
    digest: str
    # The run id of the evaluation that it compared with.
    reference: str
    drifted: bool
    judge_status: JudgeStatus
    traffic_status: TrafficStatus
    # That day's kappa on the reference's traces, and on the recent labels.
    kappa: float | None
    recent_kappa: float | None
    reported: Reported

    @classmethod
    def of(cls, run: Run) -> "PastWatch":
        params, metrics = run.data.params, run.data.metrics
        return cls(
            run_id=run.info.run_id,
            url=run_url(run.info.experiment_id, run.info.run_id),
            date=started_at(run),
            started_ms=run.info.start_time,
            version=int(params["judge_version"]) if "judge_version" in params else None,
            digest=params["judge_digest"],
            reference=params["reference"],
            drifted=tag(run, "drifted") == "True",
            judge_status=cast(JudgeStatus, tag(run, "judge_status")),
            traffic_status=cast(TrafficStatus, tag(run, "traffic_status")),
            kappa=metrics.get("judge/kappa_after"),
            recent_kappa=metrics.get("traffic/kappa_after"),
            reported=reported_in(run),
        )


def watch_runs(name: str) -> list[Run]:
    """Return the finished watches of every version of a judge, newest first."""
    return find_runs(RUN_KIND, judge=name)


def mark_as_by_evaluate(run_id: str, experiment_id: str) -> None:
    """A gate or a comparison logs an evaluation too, but only `evaluate` may accept a change."""
    OpenRun(run_id, experiment_id, MlflowClient()).tags({"verb": "evaluate"})


def is_by_evaluate(run: Run) -> bool:
    return tag(run, "verb") == "evaluate"


def reused_by(run: Run) -> int:
    """Count an evaluation's verdicts that an earlier command had paid for."""
    return int(run.data.metrics.get("usage/reused", 0))


def reported_in(run: Run) -> Reported:
    return Reported.from_tags(tag(run, "reported_model"), tag(run, "fingerprint"))


def reported_change(earlier: Reported, now: Reported) -> Message:
    """Say what the provider reports differently. The text is empty if nothing is new."""
    model = Message(
        "The provider now reports the model {now}, not {earlier}.",
        now=", ".join(now.models),
        earlier=", ".join(earlier.models),
    )
    fingerprint = Message(
        "The model's fingerprint is now {now}, not {earlier}.",
        now=", ".join(now.fingerprints),
        earlier=", ".join(earlier.fingerprints),
    )
    return joined(
        model if now.has_new_model(earlier) else None,
        fingerprint if now.has_new_fingerprint(earlier) else None,
    )
