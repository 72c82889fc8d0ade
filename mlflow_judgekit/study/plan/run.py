"""Stop a verb before its first call, and price the calls that it was about to make."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.fields import Fields, nothing_to_judge
from mlflow_judgekit.calling.limits import check_sizes
from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.dry_run import run_dry
from mlflow_judgekit.core.garbage import fewer_collections
from mlflow_judgekit.core.keywords import document_keyword, with_language
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.study.derived import as_asked
from mlflow_judgekit.study.plan.result import JudgePrice, Plan
from mlflow_judgekit.study.plan.reuse import reusable
from mlflow_judgekit.study.plan.tokens import Meter, total
from mlflow_judgekit.study.steps import called_with

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)
# By a call's phase, its case's id and its content: the case, and how often it is asked about.
_Calls = dict[tuple[str, str, str], tuple[Case, int]]
_DOCUMENTATION = """\
dry_run: Call no model and store nothing, but return a `Plan` with the calls, tokens and
        dollars that this would take."""


class Verb(Protocol[P, R_co]):
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    @overload
    def __call__(self, *args: Any, dry_run: Literal[True], **kwargs: Any) -> Plan: ...
    @overload
    def __call__(self, *args: Any, dry_run: bool, **kwargs: Any) -> R_co | Plan: ...
    @overload
    def __call__(self, *args: Any, language: str | None, **kwargs: Any) -> R_co: ...


def model_verb(verb: Callable[P, R_co]) -> Verb[P, R_co]:
    """Add what every verb that calls a model shares.

    It gains the keywords `dry_run` and `language`, in its signature and its docstring too. While it
    runs, its arguments are kept for the next steps, and garbage is collected less often.
    """

    @functools.wraps(verb)
    def run(*args: Any, dry_run: bool = False, **kwargs: Any) -> Any:
        work = functools.partial(verb, *args, **kwargs)
        arguments = dict(zip(inspect.signature(verb).parameters, args, strict=False), **kwargs)
        with fewer_collections(), called_with(arguments):
            return plan_of(work) if dry_run else work()

    document_keyword(run, "dry_run", _DOCUMENTATION)
    return cast(Verb[P, R_co], with_language(run))


def plan_of(work: Callable[[], object]) -> Plan:
    """Return the plan of the first verb that `work` runs. It needs no key."""
    stop = run_dry(work)
    certain, possible = (list(map(as_asked, each)) for each in (stop.certain, stop.possible))
    check_sizes([(batch.cases, batch.repeats) for batch in certain])
    judges = {id(batch.judge): batch.judge for batch in (*certain, *possible) if batch.cases}
    prices = Rows(_price(judge, certain, possible, stop.reuse) for judge in judges.values())
    return Plan(
        calls=sum(price.calls for price in prices),
        calls_high=sum(price.calls_high for price in prices),
        reused=sum(price.reused for price in prices),
        **{
            name: total(price[name] for price in prices)
            for name in ("input_tokens", "output_tokens", "cost", "cost_high")
        },
        n=max((len(batch.cases) for batch in certain), default=0),
        repeats=max((batch.repeats for batch in certain), default=0),
        judges=len(judges),
        prices=prices,
    )


def _price(
    judge: Scorer, certain: Sequence[Batch], possible: Sequence[Batch], reuse: bool
) -> JudgePrice:
    meter = Meter(judge)
    least, most = _calls(judge, certain), _calls(judge, [*certain, *possible])
    wanted = sum(repeats for _, repeats in least.values())
    if reuse:
        least = _unpaid(least, reusable(judge, certain))
        most = _unpaid(most, reusable(judge, [*certain, *possible]))
    use, calls = meter.use(least.values()), sum(repeats for _, repeats in least.values())
    return JudgePrice(
        name=judge.name,
        version=getattr(judge, "scorer_version", None),
        model=meter.model,
        basis=meter.basis,
        calls=calls,
        reused=wanted - calls,
        **vars(use),
        calls_high=sum(repeats for _, repeats in most.values()),
        cost_high=use.cost if most == least else meter.use(most.values()).cost,
    )


def _unpaid(calls: _Calls, saved: Mapping[tuple[str, str, str], int]) -> _Calls:
    return {key: (case, repeats - saved.get(key, 0)) for key, (case, repeats) in calls.items()}


def _calls(judge: Scorer, batches: Iterable[Batch]) -> _Calls:
    """As in a real run, equal calls are made once, and none on a case that lacks a field."""
    fields, calls = Fields(judge), _Calls()
    lacking: list[str] = []
    for batch in (batch for batch in batches if batch.judge is judge):
        for case in batch.cases:
            shown = {**fields.of(case), "trace": case.trace_id or case.trace, "session": case.turns}
            if missing := fields.missing(shown):
                lacking = missing
                continue
            key = batch.phase, case.id, case.content
            calls[key] = case, max(batch.repeats, calls.get(key, (case, 0))[1])
    if lacking and not calls:
        raise nothing_to_judge(judge.name, lacking)
    return calls
