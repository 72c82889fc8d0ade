"""Which of a dry run's calls the last hour's verdicts would stand in for."""

from collections import Counter
from collections.abc import Sequence

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.fields import Fields
from mlflow_judgekit.calling.recent import RecentVerdicts
from mlflow_judgekit.calling.runner import Batch, Runner
from mlflow_judgekit.calling.sharing import Sharing, request_for
from mlflow_judgekit.core.errors import JudgeError
from mlflow_judgekit.judges.identity import identify


def reusable(judge: Scorer, batches: Sequence[Batch]) -> Counter[tuple[str, str, str]]:
    """Count the reused verdicts by their phase, their case's id and its content. None is taken.

    Finding a judge's address takes its key, so a dry run without one foresees no reuse.
    """
    own = identify(judge)
    if not RecentVerdicts("").holds_any(str(own.model)):
        return Counter()
    try:
        with Runner(None) as runner:
            address = runner.address_of(judge)
    except JudgeError:
        return Counter()
    fields = Fields(judge)
    wanted = {
        ((batch.phase, case.id, case.content), run): (request, batch.purpose)
        for batch in batches
        if batch.judge is judge
        for case in batch.cases
        if (request := request_for(own, address, fields, case))
        for run in range(batch.repeats)
    }
    return Counter(call for call, _ in Sharing("", may_reuse=True).match(wanted))
