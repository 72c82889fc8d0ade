"""What the error of a scorer that was called as itself means. MLflow gives most only as text."""

import re

from mlflow.exceptions import MlflowException
from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.failures import (
    DOWN_REMEDY,
    Failure,
    Kind,
    Target,
    cause_in,
    fatal_failure,
)
from mlflow_judgekit.calling.replies import unreadable
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.missing import UNAVAILABLE
from mlflow_judgekit.core.secrets import redact
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.judges.parts import address_of, parts_of

# MLflow tries again after 429, 500, 502 and 503, but not after these.
_NOT_RETRIED = (408, 504, 529)
# What MLflow says of a reply that it cannot read, followed by that reply.
_UNREADABLE = re.compile(
    r"(?:Failed to parse response from judge model\. Response: "
    r"|Invalid JSON response from Databricks judge: .*?LLM output: "
    r"|Response missing 'result' field: "
    r"|Empty response from Databricks judge)(.*)",
    re.S,
)
_THROTTLED = re.compile(r"\b429\b|rate.?limit|too many requests|request_limit_exceeded", re.I)
_DATABRICKS_STATUS = re.compile(r"Databricks judge API error \(code=(\d{3})\)")
_NO_AGENTS = Message("Databricks' default judge needs the databricks-agents package.")
_AGENTS_REMEDY = Message(
    "Install this package's `databricks` extra, or run `pip install databricks-agents`. Or give "
    "the judge a serving endpoint, as model='databricks:/NAME'."
)


def scorer_failure(scorer: Scorer, error: Exception | str) -> Failure:
    parts = parts_of(scorer)
    named = isinstance(error, str | MlflowException)
    message = redacted_for(scorer, str(error) if named else f"{type(error).__name__}: {error}")
    if reply := _UNREADABLE.search(message):
        return unreadable(reply[1], Verdict())
    if "pip install databricks-agents" in message:
        return Failure(Kind.FATAL, _NO_AGENTS, remedy=_AGENTS_REMEDY)
    status = _status(error)
    if status in _NOT_RETRIED:
        return Failure(Kind.TRANSIENT, message)
    # Other errors of a scorer's own code may be about one case, such as a link that is dead.
    from_provider = status in (401, 402, 429) or "Failed to invoke judge model" in message
    # Of several judges inside one scorer, the error does not say which one failed.
    targets = {Target.of(part) for part in parts if getattr(part, "model", None)}
    target = targets.pop() if len(targets) == 1 else Target()
    if failure := fatal_failure(status, message, message, target, from_provider=from_provider):
        return failure
    if "Failed to connect to" in message or type(error).__name__ == "APIConnectionError":
        return Failure(Kind.UNREACHABLE, message, remedy=DOWN_REMEDY)
    if status == 429 or _THROTTLED.search(message):
        return Failure(Kind.THROTTLED, message)
    is_down = status is not None and status >= 500
    return Failure(Kind.REFUSED, message, cause=UNAVAILABLE if is_down else cause_in(message))


def redacted_for(scorer: Scorer, text: str) -> str:
    headers = [value for part in parts_of(scorer) for value in (address_of(part)[1] or {}).values()]
    return redact(text, headers)


def _status(error: object) -> int | None:
    """Return the HTTP status on a model client's error, which MLflow keeps as its own's cause."""
    if found := _DATABRICKS_STATUS.search(str(error)):
        return int(found[1])
    while isinstance(error, BaseException):
        if isinstance(status := getattr(error, "status_code", None), int):
            return status
        error = error.__cause__
    return None
