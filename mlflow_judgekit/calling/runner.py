"""Asks judges for verdicts: quickly, within a budget, and never twice for the same call."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.call import Call, Caller
from mlflow_judgekit.calling.callers import Callers
from mlflow_judgekit.calling.completion import Completions, OnCase
from mlflow_judgekit.calling.dispatch import Dispatcher
from mlflow_judgekit.calling.fields import Fields, Traces, lacking, nothing_to_judge
from mlflow_judgekit.calling.journal import Journal
from mlflow_judgekit.calling.limits import Budget, check_limits, check_sizes
from mlflow_judgekit.calling.recent import Purpose, Request
from mlflow_judgekit.calling.retries import RunStopped
from mlflow_judgekit.calling.sharing import Sharing, request_for
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.errors import InputError, JudgeError
from mlflow_judgekit.core.garbage import fewer_collections
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.missing import LACKS_FIELD
from mlflow_judgekit.core.verdict import Verdict, Verdicts
from mlflow_judgekit.judges.identity import identify
from mlflow_judgekit.report.progress import progress

_RESUME = Message("Run the same command again to continue from here.")


@dataclass(frozen=True)
class Batch:
    judge: Scorer
    cases: Sequence[Case]
    repeats: int = 1
    # The same judge and case under another phase is a separate call.
    phase: str = ""
    # Called in the caller's thread, once all of a case's repeats are in.
    on_case: OnCase | None = None
    purpose: Purpose = Purpose.MEASURE
    # How many runs of these cases earlier batches of this phase have asked for.
    first_run: int = 0


@dataclass(frozen=True)
class _Judge:
    # Held so that no other object takes its id.
    scorer: Scorer
    info: JudgeInfo
    key: str
    fields: Fields
    caller: Caller


@dataclass
class _Plan:
    # For each batch, each case with the keys of its repeats.
    rows: list[list[tuple[Case, list[str]]]] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    # By key: the calls whose verdicts commands may share, and the replies that stand in for some.
    shared: dict[str, tuple[Request, Purpose]] = field(default_factory=dict)
    reused: dict[str, tuple[int, Verdict]] = field(default_factory=dict)
    # When each call's verdict came.
    arrived: dict[str, float] = field(default_factory=dict)


class Runner:
    """Use it in a `with` block. Leaving without an error finishes the task for good.

    `task` names the command and its arguments: a run that was cut short continues under the same
    name. With None, nothing is written to disk. `partial_job` says that the cases are one part of
    a larger job, so it is no error if there are only a few and none gets a verdict.
    With `reuse`, verdicts that other commands paid for in the last hour stand in for calls.
    `last_change` gives the time when a model was seen to change. No older run is continued.
    """

    def __init__(
        self,
        task: str | None,
        concurrency: int | None = None,
        max_calls: int | None = None,
        *,
        partial_job: bool = False,
        reuse: bool = False,
        last_change: Callable[[], float] = lambda: 0.0,
    ) -> None:
        check_limits(concurrency, max_calls)
        self._task, self._partial_job, self._may_reuse = task, partial_job, reuse
        self._last_change = last_change
        self._resume_advice = None if task is None else _RESUME
        self._budget = Budget(max_calls, self._resume_advice)
        self._callers = Callers(concurrency, self._budget.spend)
        self._dispatcher = Dispatcher(concurrency, self._budget, partial_job=partial_job)
        self._sharing: Sharing | None = None
        self._journal: Journal | None = None
        self._known: dict[str, Verdict] = {}
        # By name, since an alignment asks many variants of one judge.
        self._warned: set[str] = set()
        self._judges: dict[int, _Judge] = {}
        self._met_needs: set[frozenset[str]] = set()
        self._traces = Traces()
        self._scored = False
        self._is_unfinished = False
        self._while_open = contextlib.ExitStack()

    def __enter__(self) -> "Runner":
        self._while_open.enter_context(fewer_collections())
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            self._dispatcher.close(self._callers.close)
        finally:
            self._while_open.close()
            if self._journal:
                # A dry run leaves the journal for the real one.
                self._journal.close(
                    finished=self._scored and not (error_type or self._is_unfinished)
                )
                self._journal = None

    @property
    def calls(self) -> int:
        """The requests sent so far, with retries, but without those refused with a 429."""
        return self._budget.calls

    @property
    def reused(self) -> int:
        return len(self._sharing.taken) if self._sharing else 0

    def address_of(self, judge: Scorer) -> object:
        """Return where the judge's calls would go, or None if its verdicts are never reused."""
        return self._judge(judge).caller.address

    def can_afford(self, batches: Sequence[Batch]) -> bool:
        return self._budget.allows(self.count(batches))

    def count(self, batches: Sequence[Batch]) -> int:
        """Return how many calls `score_many` would make if none failed. Makes none."""
        return len(self._plan(batches).calls)

    def check(self, batches: Sequence[Batch]) -> None:
        """Raise what `score_many` would raise before its first call."""
        self._budget.require(self.count(batches))

    def score(
        self,
        judge: Scorer,
        cases: Sequence[Case],
        repeats: int = 5,
        phase: str = "",
        on_case: OnCase | None = None,
    ) -> Verdicts:
        return self.score_many([Batch(judge, cases, repeats, phase, on_case)])[0]

    def score_many(self, batches: Sequence[Batch]) -> list[Verdicts]:
        """Return a table of verdicts for each batch. All batches are in flight together."""
        plan = self._plan(batches)
        self._budget.require(len(plan.calls))
        self._scored = True
        if self._sharing:
            self._sharing.take(plan.reused, plan.shared)
            self._known |= {key: verdict for key, (_, verdict) in plan.reused.items()}
        verdicts = plan.verdicts
        completions = Completions(verdicts)
        for batch, rows in zip(batches, plan.rows, strict=True):
            if batch.on_case:
                for case, keys in rows:
                    completions.watch(case, keys, batch.on_case)
        completions.report()
        try:
            self._make_calls(plan, completions)
        except RunStopped as stop:
            resume = self._resume_advice if stop.has_verdicts else None
            raise JudgeError(joined(stop.message, resume, separator="\n")) from None
        finally:
            if self._sharing:
                self._sharing.offer(plan.shared, verdicts, plan.arrived)
            completions.report()
        if self._sharing:
            self._sharing.require_same_models(self.calls)
        return [
            {case.id: [verdicts[key] for key in keys] for case, keys in rows} for rows in plan.rows
        ]

    def keep_journal(self) -> None:
        """Leave the task unfinished, so that running it again pays only for what is missing."""
        self._is_unfinished = True

    def _make_calls(self, plan: _Plan, completions: Completions) -> None:
        calls_when_all_sent = self.calls + len(plan.calls)
        with (
            progress(
                Message("Model calls"), 0 if self._partial_job else len(plan.calls)
            ) as advance,
            contextlib.closing(self._dispatcher.run([*plan.calls.values()], self._record)) as done,
        ):
            for result in done:
                if result is not None:
                    key, verdict = result
                    plan.verdicts[key], plan.arrived[key] = verdict, time.time()
                    advance()
                    completions.arrived(key)
                if completions.is_due or self.calls >= calls_when_all_sent:
                    completions.report()

    def _plan(self, batches: Sequence[Batch]) -> _Plan:
        check_sizes([(batch.cases, batch.repeats) for batch in batches])
        if self._journal is None and self._task is not None:
            self._journal = Journal(self._task, self._last_change)
            self._known = dict(self._journal.verdicts)
            self._sharing = Sharing(self._journal.name, self._may_reuse)
        plan, unmet = _Plan(), {}
        for batch in batches:
            judge = self._judge(batch.judge)
            runs = range(batch.first_run, batch.first_run + batch.repeats)
            judge.fields.warn_of_blank_inputs(batch.judge.name, batch.cases, self._warned)
            plan.rows.append([])
            for case in batch.cases:
                fields = judge.fields.of(case)
                # The text too, since the order of a dict's keys changes the prompt.
                identity = [case.id, case.trace_id, case.content, repr(fields)]
                stem = digest([judge.key, batch.phase, identity])
                keys = [f"{stem}/{run}" for run in runs]
                plan.rows[-1].append((case, keys))
                if judge.fields.uses_trace:
                    fields["trace"] = self._traces.of(case)
                if judge.fields.uses_session:
                    fields["session"] = self._traces.session_of(case)
                if missing := judge.fields.missing(fields):
                    unmet[judge.fields.needed] = (batch.judge.name, missing)
                    unasked = Verdict(error=lacking(missing), cause=LACKS_FIELD)
                    plan.verdicts.update(dict.fromkeys(keys, unasked))
                    continue
                self._met_needs.add(judge.fields.needed)
                request = request_for(judge.info, judge.caller.address, judge.fields, case)
                for key in keys:
                    if key in self._known:
                        plan.verdicts[key] = self._known[key]
                        continue
                    plan.calls[key] = Call(key, judge.caller, case, fields)
                    if request:
                        plan.shared[key] = request, batch.purpose
        if not self._partial_job and (never_met := unmet.keys() - self._met_needs):
            raise nothing_to_judge(*unmet[never_met.pop()])
        plan.reused = self._sharing.match(plan.shared) if self._sharing else {}
        for key, (_, verdict) in plan.reused.items():
            del plan.calls[key]
            plan.verdicts[key] = verdict
        return plan

    def _judge(self, scorer: Scorer) -> _Judge:
        if id(scorer) not in self._judges:
            if not isinstance(scorer, Scorer):
                raise InputError(
                    "The judge must be an MLflow scorer, not {kind}. Build one with make_judge, "
                    "or decorate a function with @scorer.",
                    kind=type(scorer).__name__,
                )
            fields, caller = Fields(scorer), self._callers.of(scorer)
            own = identify(scorer)
            key = digest([own.digest, caller.identity])
            self._judges[id(scorer)] = _Judge(scorer, own, key, fields, caller)
        return self._judges[id(scorer)]

    def _record(self, key: str, verdict: Verdict) -> None:
        if self._journal:
            self._journal.add(key, verdict)
        self._known[key] = verdict
