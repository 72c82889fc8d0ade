"""Which recent reply stands in for which call. Within a job, no reply stands in for two."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TypeVar

from mlflow_judgekit.calling.fields import Fields
from mlflow_judgekit.calling.recent import Model, Paid, Purpose, RecentVerdicts, Request
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.errors import JudgekitError
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.verdict import Reported, Verdict

K = TypeVar("K")
# By a call's key: what it asks, and what for.
Wanted = Mapping[str, tuple[Request, Purpose]]


class ModelChanged(JudgekitError):
    """Reused verdicts came from another model than the one that answers now."""

    def __init__(self, model: str, calls: int) -> None:
        super().__init__(
            "The provider has changed {model} within the last hour, so no verdict is reused.",
            model=model,
        )
        # How many calls the job had made by then.
        self.calls = calls


def request_for(judge: JudgeInfo, address: object, fields: Fields, case: Case) -> Request | None:
    """Return what identifies a call across commands, or None if its verdict is never shared.

    The case's id is no part of it, so a row of a file and the trace made from it share verdicts.
    """
    if address is None:
        return None
    # The text too, since the order of a dict's keys changes the prompt.
    shown: list[object] = [address, case.content, repr(fields.of(case))]
    if fields.uses_trace or fields.uses_session:
        shown += [case.trace_id, case.steps, [turn.trace_id for turn in case.turns]]
    return Request(judge.digest, digest(shown), Model(str(judge.model), digest(address)))


class Sharing:
    """What one job takes from the recent verdicts, and what it adds to them."""

    def __init__(self, job: str, may_reuse: bool) -> None:
        # The ids of the replies that the job has used.
        self.taken: set[int] = set()
        self._recent, self._may_reuse = RecentVerdicts(job), may_reuse
        self._reused: dict[Model, list[Verdict]] = defaultdict(list)
        self._paid: dict[Model, list[Verdict]] = defaultdict(list)

    def match(self, wanted: Mapping[K, tuple[Request, Purpose]]) -> dict[K, tuple[int, Verdict]]:
        """Return a reply and its id for each call that has one. Nothing is taken yet."""
        if not self._may_reuse:
            return {}
        # Each judge is looked up apart, since one that fails often gets no reuse.
        keys: dict[tuple[str, Purpose], dict[Request, list[K]]] = defaultdict(dict)
        for key, (request, purpose) in wanted.items():
            keys[request.judge, purpose].setdefault(request, []).append(key)
        matched, used = {}, set(self.taken)
        for (_, purpose), by_request in keys.items():
            for request, replies in self._recent.find(by_request, purpose).items():
                free = [reply for reply in replies if reply[0] not in used]
                for key, reply in zip(by_request[request], free, strict=False):
                    matched[key] = reply
                    used.add(reply[0])
        return matched

    def take(self, matched: Mapping[str, tuple[int, Verdict]], wanted: Wanted) -> None:
        ids = {key: number for key, (number, _) in matched.items()}
        self.taken.update(ids.values())
        for key, (_, verdict) in matched.items():
            self._reused[wanted[key][0].model].append(verdict)
        self._recent.mark_as_guiding([ids[key] for key in ids if wanted[key][1] is Purpose.CHOOSE])

    def offer(
        self, wanted: Wanted, verdicts: Mapping[str, Verdict], arrived: Mapping[str, float]
    ) -> None:
        """Keep what has arrived, in the order of its runs, so that it is reused in that order."""
        replies = [
            Paid(*wanted[key], verdicts[key], arrived[key]) for key in wanted if key in arrived
        ]
        self._recent.add(replies, are_afresh=not self._may_reuse)
        for paid in replies:
            self._paid[paid.request.model].append(paid.verdict)

    def require_same_models(self, calls: int) -> None:
        for model, reused in self._reused.items():
            if Reported.of(self._paid[model]).is_another_model(Reported.of(reused)):
                raise ModelChanged(model.name, calls)
