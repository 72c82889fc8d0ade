"""Has the judge changed? Ask it again about the cases of the reference."""

from collections.abc import Sequence
from dataclasses import replace

from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.table import VerdictTable, twins_of
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.judges.built_in import is_per_chunk
from mlflow_judgekit.labels.chunks import labelled_chunks
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.stats import drift
from mlflow_judgekit.study.evaluation import Evaluation
from mlflow_judgekit.study.evidence import evidence_in
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.study.listing import listed, usual_verdict
from mlflow_judgekit.workflows.watch.replies import require_answers, runs_in, with_replies
from mlflow_judgekit.workflows.watch.result import ChangedCase, JudgeCheck

# With fewer cases that count as evidence, the others are asked about too. Any case can show that a
# judge has changed, though it cannot show how good the judge is.
_ENOUGH_TYPICAL = 30


def cases_to_ask(reference: Evaluation, limit: int) -> VerdictTable:
    """Return the reference's verdicts on at most `limit` cases, which are the same every time."""
    answered = with_replies(reference.table)
    if all(value is None for case in answered.cases for value in answered.values(case)):
        raise InputError(
            "The evaluation {run_id} holds no verdict. Evaluate the judge again, and give the new "
            "run's id to {reference}.",
            run_id=reference.run_id,
            reference=option("reference"),
        )
    typical = _distinct(counting(answered).cases)
    cases = typical if len(typical) >= _ENOUGH_TYPICAL else _distinct([*typical, *answered.cases])
    return at_most(replace(answered, cases=cases), limit)


def counting(table: VerdictTable) -> VerdictTable:
    """Return the cases on which the judge's own verdicts are evidence."""
    return evidence_in(table, use_held_out=False).table


def at_most(table: VerdictTable, limit: int) -> VerdictTable:
    """Keep a fixed random sample: a case's key is a digest, so its order is that of a shuffle."""
    kept = {case.id for case in sorted(table.cases, key=lambda case: case.full_key)[:limit]}
    return table.where(lambda case: case.id in kept)


def _distinct(cases: Sequence[Case]) -> list[Case]:
    """Copies of a case would cost more calls, and count one change several times."""
    first: dict[str, Case] = {}
    for case in cases:
        first.setdefault(case.full_key, case)
    return list(first.values())


def batches_of(judge: StudiedJudge, earlier: VerdictTable) -> list[Batch]:
    """Return a batch for each run that may be needed."""
    cases = earlier.cases
    if is_per_chunk(judge.scorer):
        # A stored case has lost the trace that shows the judge its chunk alone.
        cases = labelled_chunks(list(cases), judge.info.name).examples
    return [Batch(judge.scorer, cases, 1, f"run {run}") for run in range(drift.MAX_RUNS)]


def check_judge(
    job: Job,
    batches: Sequence[Batch],
    earlier: VerdictTable,
    labelled_today: Sequence[Case],
    traces_in: str | None,
) -> tuple[JudgeCheck, Rows[ChangedCase], VerdictTable]:
    """Return the check, the cases that changed, and the new verdicts."""
    verdicts: dict[str, list[Verdict]] = {case.id: [] for case in earlier.cases}
    now = replace(earlier, columns=[replace(earlier.columns[0], verdicts=verdicts)])
    waiting = iter(batches)

    def ask_again() -> drift.Run:
        (column,) = job.ask(next(waiting))
        for key, row in column.verdicts.items():
            verdicts[key] += row
        require_answers(now, earlier)
        return runs_in(now)[-1]

    today = _relabelled(earlier, labelled_today)
    change = drift.judge_change(
        earlier.human, runs_in(earlier), ask_again, earlier.scale, human_now=today.human
    )
    answered = with_replies(now)
    check = JudgeCheck(
        status=change.status,
        n=len(answered.cases),
        repeats=len(runs_in(now)),
        p_value=change.p_value,
        kappa_before=change.kappa_before,
        kappa_after=change.kappa_after,
        is_typical=len(counting(answered).cases) == len(answered.cases),
        relabelled=sum(was != label for was, label in zip(earlier.human, today.human, strict=True)),
    )
    return check, Rows(_changed(today, now, row, traces_in) for row in change.rows), now


def _relabelled(table: VerdictTable, labelled_today: Sequence[Case]) -> VerdictTable:
    """Give each case today's labels, where it still has a majority."""
    twins = twins_of(table.cases, (c for c in labelled_today if c.vote(table.scale) is not None))
    cases = [replace(case, labels=twins.get(case.id, case).labels) for case in table.cases]
    return replace(table, cases=cases)


def _changed(
    earlier: VerdictTable, now: VerdictTable, row: int, traces_in: str | None
) -> ChangedCase:
    case, human = earlier.cases[row], earlier.human[row]
    usual, reason_before = usual_verdict(earlier.verdicts(case), earlier.scale, human)
    # Where only some runs have moved, it is their reason that tells something new.
    moved = [v for v in now.verdicts(case) if now.scale.read(v.value) != usual]
    return ChangedCase(
        **listed(case, traces_in),
        human=human,
        votes_before=tuple(earlier.values(case)),
        votes_after=tuple(now.values(case)),
        reason_before=reason_before,
        reason_after=usual_verdict(moved or now.verdicts(case), now.scale, human)[1],
    )
