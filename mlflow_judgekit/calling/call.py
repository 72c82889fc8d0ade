"""A call, how it is made, and what has been learned about the model or scorer that it goes to."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from mlflow_judgekit.calling.pace import ConcurrencyLimit, Deadline
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.verdict import Verdict

# Only this many calls are sent until one gives a verdict. If all of them fail, the run stops.
OPENING_CALLS = 16
# A bad key or model is refused within this time. After it, a user who chose the concurrency gets
# all of it, without waiting for the first verdict.
OPENING_SECONDS = 0.15
# The first call with a setting such as a temperature goes alone for up to this long, since many
# models refuse one.
LONE_SECONDS = 1.0


@dataclass(eq=False)
class EndpointState:
    """What all calls to one model, or to one scorer, share."""

    name: str
    limit: ConcurrencyLimit
    # None for a scorer that is called as itself: it has its own timeout and its own retries.
    deadline: Deadline | None = None
    # How long the opening calls go alone if none fails. None is until the first verdict.
    opening_seconds: float | None = None
    # Whether any call has given a verdict, and whether any try has failed.
    answered: bool = False
    has_failed: bool = False
    # The cases and calls that were given up since the last verdict. Many of them mean an outage.
    exhausted: set[str] = field(default_factory=set)
    # When the present unbroken series of 429s began.
    throttled_since: float | None = None
    # What to do about the last call that gave no verdict.
    remedy: str = ""
    # The names of the settings that have been sent to it.
    tried_settings: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Caller:
    state: EndpointState
    # Makes one try. Raises Failure if it gives no verdict.
    ask: Callable[[Case, dict[str, Any]], Coroutine[Any, Any, Verdict]]
    # What decides the verdicts besides the judge's digest. It goes into the journal's keys.
    identity: object = None
    # The names of the settings that each request holds.
    settings: tuple[str, ...] = ()
    # Where the model is. None for code, or an unknown address: such verdicts are never reused.
    address: object = None


@dataclass(frozen=True, slots=True)
class Call:
    key: str
    caller: Caller
    case: Case
    fields: dict[str, Any]
