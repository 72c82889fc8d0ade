"""Has the traffic changed? Compare the judge on recent labels with the judge on earlier ones."""

from dataclasses import replace

from mlflow_judgekit import stats
from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.message import Message, plural
from mlflow_judgekit.core.table import VerdictTable
from mlflow_judgekit.stats import drift
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.study.listing import judged_cases
from mlflow_judgekit.workflows.watch.asking_again import at_most, counting
from mlflow_judgekit.workflows.watch.recent import Recent
from mlflow_judgekit.workflows.watch.replies import require_answers, runs_in, with_replies
from mlflow_judgekit.workflows.watch.result import TrafficCheck

# With fewer independent cases on either side, the test could hardly find anything.
LEAST_GROUPS = 10
# Beyond this, more earlier cases slow the test and add nothing, as the recent ones are far fewer.
_MAX_EARLIER_CASES = 1000


def obstacle(recent: VerdictTable, earlier: VerdictTable) -> Message | None:
    """Say why the traffic cannot be checked, if it cannot."""
    if not recent.cases:
        return Message("No recent random labels were found.")
    if (count := len(set(recent.groups))) < LEAST_GROUPS:
        return plural(
            "Only {n:,} recent label counts, and it takes {least}.",
            "Only {n:,} recent labels count, and it takes {least}.",
            n=count,
            least=LEAST_GROUPS,
        )
    if len(set(earlier.groups)) < LEAST_GROUPS:
        return Message(
            "The reference has too few traces to compare with. They must be random, match any "
            "filters, and not be among those that the judge learned from."
        )
    return None


def batch_of(judge: StudiedJudge, recent: VerdictTable) -> Batch:
    return Batch(judge.scorer, recent.cases, drift.RECENT_RUNS, "recent")


def check_traffic(
    job: Job,
    judge: StudiedJudge,
    new: Recent,
    reference: Evaluation,
    now: VerdictTable,
    status: drift.JudgeStatus,
) -> tuple[TrafficCheck, VerdictTable | None]:
    """Return the check, and the verdicts on the recent cases if they were asked for.

    `now` and `status` are the first check's. If the judge has changed, its verdicts of today are on
    both sides, so that the traffic is not blamed for that.
    """
    today = new.like(counting(with_replies(now)))
    can_use_today = len(set(today.groups)) >= LEAST_GROUPS
    by_todays_judge = can_use_today if status == "harmless" else status != "unchanged"
    recent, earlier = new.table, today if by_todays_judge else new.like(reference.evidence.table)
    if reason := obstacle(recent, earlier):
        return TrafficCheck(status="not_checked", n=len(recent.cases), reason=reason), None
    (column,) = job.ask(batch_of(judge, recent))
    asked = replace(recent, columns=[column])
    require_answers(asked, reference.table)
    recent, earlier = with_replies(asked), with_replies(earlier)
    if reason := obstacle(recent, earlier):
        return TrafficCheck(status="not_checked", n=len(recent.cases), reason=reason), asked
    fall = drift.traffic_change(
        _judged(at_most(earlier, _MAX_EARLIER_CASES)), _judged(recent), recent.scale
    )
    before, after = _figures(earlier), _figures(recent)
    if fall.p_value is None:
        reason = Message("Kappa is undefined, since all the labels and verdicts are alike.")
        return TrafficCheck(status="not_checked", n=after.n, reason=reason), asked
    check = TrafficCheck(
        status="drifted" if fall.drifted else "unchanged",
        n=after.n,
        n_before=before.n,
        p_value=fall.p_value,
        kappa_before=before.decisive.value,
        kappa_after=after.decisive.value,
        kappa_low=after.decisive.low,
        kappa_high=after.decisive.high,
        basis=reference.basis,
        by_todays_judge=by_todays_judge,
        disagreements=judged_cases(
            recent, (each.row for each in after.disagreements), new.traces_in
        ),
    )
    return check, asked


def _judged(table: VerdictTable) -> drift.Judged:
    runs = drift.unreadable_as_wrong(table.human, runs_in(table), table.scale)
    return drift.Judged(table.human, runs, table.groups)


def _figures(table: VerdictTable) -> stats.Agreement:
    human, runs, groups = _judged(table)
    return stats.agreement(human, runs, scale=table.scale, groups=groups)
