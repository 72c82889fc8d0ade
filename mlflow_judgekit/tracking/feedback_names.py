"""The names of the feedback that our runs leave on traces.

A run's Traces tab in MLflow averages all feedback of one name on the run's traces, whichever run
wrote it. So two runs never use one name on the same trace: the first writes `tone_agrees`, and a
later one adds its judge's version and the start of its run id, as in `tone_agrees_v2_1a9aef`.
"""

import re

from mlflow_judgekit.core.digest import digest

AGREES = "_agrees"
SCORE = "_score"
# SQL stores hold an assessment's name in a column of this length.
_MAX_NAME = 250
_RUN_MARK = re.compile(rf"(?:(?<={AGREES})|(?<={SCORE}))(?:_v\d+)?_[0-9a-f]{{6}}\Z")


def feedback_name(judge: str, suffix: str) -> str:
    """Return `judge` with a suffix such as "_agrees", shortened if the store could not hold it."""
    if len(judge + suffix) <= _MAX_NAME:
        return judge + suffix
    ending = f"…{digest(judge)[:8]}{suffix}"
    return judge[: _MAX_NAME - len(ending)] + ending


def run_mark(version: int | None, run_id: str) -> str:
    """Return the ending that makes a feedback's name one run's own."""
    return f"_v{version}_{run_id[:6]}" if version else f"_{run_id[:6]}"


def without_run_mark(name: str) -> str:
    return _RUN_MARK.sub("", name)


def is_named_after(name: str, judge: str, suffix: str) -> bool:
    """Say whether any run of `judge` would give its feedback this name."""
    mark = name.removeprefix(without_run_mark(name))
    return name == feedback_name(judge, suffix + mark)
