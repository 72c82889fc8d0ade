"""One verb's calls and its MLflow run: the judges, the plan, the budget and the run's lifetime."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.runner import Batch, Runner
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.direction import direction_needed, yes_no_scale
from mlflow_judgekit.core.dry_run import is_dry_run, stop_if_dry_run
from mlflow_judgekit.core.judge import JudgeInfo
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.table import Column
from mlflow_judgekit.core.verdict import Verdict
from mlflow_judgekit.judges.derived import DerivedJudge, source_of
from mlflow_judgekit.judges.identity import identify
from mlflow_judgekit.judges.passing import declared_answers, lacks_direction, with_passing
from mlflow_judgekit.judges.registry import JudgeLike, identify_registered, resolve_judge
from mlflow_judgekit.study.derived import as_answered, as_asked
from mlflow_judgekit.study.edits import edited_after
from mlflow_judgekit.study.lineage import Lineage, lineage_of
from mlflow_judgekit.study.recorded.source import Recordings
from mlflow_judgekit.study.reusing import forget_before_watched_changes, last_watched_change
from mlflow_judgekit.tracking.runs import Run, logged_run

_ANSWERS_WATCHED = 200


class StudiedJudge:
    """A judge that a verb was given, with what the store knows about it."""

    def __init__(
        self, judge: JudgeLike, criterion: str | None = None, *, passing: object = None
    ) -> None:
        self.scorer: Scorer = with_passing(resolve_judge(judge), passing)
        # Set for each judge of a rubric.
        self.criterion = criterion
        self.given_at_ms = int(time.time() * 1000)
        # Its answers so far, if only they can show that it needs a direction.
        self._answers: list[Any] | None = None

    def require_direction(self, why: Message | None = None) -> None:
        """Refuse a judge that answers yes or no, unless it is known which is good.

        If the judge declares no answers, its job is stopped at the first that show it.
        """
        if not lacks_direction(self.scorer):
            return
        if declared_answers(self.scorer):
            raise direction_needed(self.scorer.name, why)
        self._answers = []

    def watching(self, batch: Batch) -> Batch:
        """Return the batch, with the check of its answers that `require_direction` asked for."""
        if (answers := self._answers) is None or batch.judge is not self.scorer:
            return batch

        def check(case: Case, verdicts: Sequence[Verdict]) -> None:
            if len(answers) < _ANSWERS_WATCHED:
                answers.extend(v.value for v in verdicts if v.value is not None)
                if yes_no_scale(answers):
                    raise direction_needed(self.scorer.name)
            if batch.on_case:
                batch.on_case(case, verdicts)

        return replace(batch, on_case=check)

    @cached_property
    def info(self) -> JudgeInfo:
        return identify_registered(self.scorer)

    @property
    def asked_digest(self) -> str:
        """The digest of the judge that is really called, whose answers any threshold can reuse."""
        is_derived = isinstance(self.scorer, DerivedJudge)
        return (identify(source_of(self.scorer)) if is_derived else self.info).digest

    @cached_property
    def lineage(self) -> Lineage:
        return lineage_of(self.info)

    def blank_column(self, cases: Sequence[Case], experiment_id: str | None) -> Column:
        """Return a column with no verdicts yet, which knows the cases that the judge has met."""
        return Column(
            self.info,
            {},
            self.criterion,
            seen=self.lineage.seen(cases),
            edited_after=edited_after(self.info, cases, experiment_id, self.given_at_ms),
            unexplained_guidelines=len(self.lineage.unexplained),
        )


def with_shared_passing(judges: Sequence[StudiedJudge], passing: object) -> list[StudiedJudge]:
    """Give `passing` to the judges that lack a direction or, if none does, to all of them."""
    lacking = [judge for judge in judges if lacks_direction(judge.scorer)] or judges
    return [StudiedJudge(j.scorer, passing=passing) if j in lacking else j for j in judges]


class Job:
    """Use it in a `with` block. All its calls share one budget and one journal.

    `task` names the verb and its subject. With the judges' digests, it names the journal, so that
    a job which was cut short continues where it stopped. With `reuse`, a model's verdicts from the
    last hour stand in for calls. Without it, what the job pays for can still be reused by others.
    With `recordings`, the traces answer every batch, and no judge is called.
    """

    def __init__(
        self,
        task: str,
        judges: Sequence[StudiedJudge],
        concurrency: int | None = None,
        max_calls: int | None = None,
        *,
        reuse: bool = False,
        recordings: Recordings | None = None,
    ) -> None:
        self._judges, self._may_reuse, self._recordings = judges, reuse, recordings
        name = " ".join([task, *(judge.asked_digest for judge in judges)])
        last_change = partial(last_watched_change, [judge.info for judge in judges])
        self._runner = Runner(name, concurrency, max_calls, reuse=reuse, last_change=last_change)
        if reuse and not recordings:
            forget_before_watched_changes(judge.info for judge in judges)

    def __enter__(self) -> "Job":
        self._runner.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._runner.__exit__(*error)

    @property
    def calls(self) -> int:
        """The requests sent so far, with retries, but without those refused with a 429."""
        return self._runner.calls

    @property
    def reused(self) -> int:
        """How many calls were saved so far by reusing verdicts."""
        return self._runner.reused

    def can_afford(self, batches: Sequence[Batch]) -> bool:
        return self._runner.can_afford(list(map(as_asked, self._to_call(batches))))

    def end_dry_run(self, certain: Sequence[Batch], possible: Sequence[Batch] = ()) -> None:
        """End a dry run here, with the batches that would follow, and those that might."""
        stop_if_dry_run(self._to_call(certain), self._to_call(possible), reuse=self._may_reuse)

    def check(self, batches: Sequence[Batch]) -> None:
        """Refuse what cannot be run or afforded. Call it first, so that a refusal leaves no run."""
        self.end_dry_run(batches)
        asked = list(map(as_asked, batches))
        if not self._recordings:
            self._runner.check(asked)

    def prepare(self, batch: Batch) -> None:
        """Refuse a judge that cannot be called, whatever the budget. It makes no call."""
        if not is_dry_run():
            self._runner.count([batch])

    def repeats_in(self, batch: Batch) -> int:
        """Return the most verdicts that one of the batch's cases gets."""
        if not self._recordings:
            return batch.repeats
        (verdicts,) = self._recordings.answer([replace(as_asked(batch), on_case=None)])
        return max(map(len, verdicts.values()))

    def keep_journal(self) -> None:
        """Leave the job unfinished, so that running it again pays only for what is missing."""
        self._runner.keep_journal()

    def ask(self, *batches: Batch) -> list[Column]:
        """Return a column of verdicts for each batch. All of them are in flight together."""
        self.end_dry_run(batches)
        for judge in self._judges:
            batches = tuple(map(judge.watching, batches))
        answer = self._recordings.answer if self._recordings else self._runner.score_many
        answers = map(as_answered, batches, answer(list(map(as_asked, batches))))
        return [self._column(batch.judge, v) for batch, v in zip(batches, answers, strict=True)]

    def run(
        self,
        kind: str,
        title: str,
        experiment_id: str | None,
        params: Mapping[str, object],
        *,
        about: Sequence[StudiedJudge] = (),
        name: str | None = None,
    ) -> AbstractContextManager[Run]:
        """Open a run `about` one judge, or about a rubric's judges under its `name`.

        By default it is about the job's own judges.
        """
        judges, all_params = about or self._judges, dict(params)
        for judge in judges:
            info, prefix = judge.info, f"{judge.criterion}/" if judge.criterion and name else ""
            own = {"judge": info.name, "judge_version": info.version, "judge_digest": info.digest}
            all_params |= {prefix + k: v for k, v in {**own, "model": info.model}.items()}
        if self._recordings:
            all_params["recorded"] = True
        digests = " ".join(judge.info.digest for judge in judges)
        tags = {"judge": name or judges[0].info.name, "digest": digests}
        # Several thresholds on one score share this digest, and so share what a watch finds.
        tags["asked"] = " ".join(judge.asked_digest for judge in judges)
        return logged_run(kind, title, params=all_params, tags=tags, experiment_id=experiment_id)

    def _to_call(self, batches: Sequence[Batch]) -> Sequence[Batch]:
        return () if self._recordings else batches

    def _column(self, scorer: Scorer, verdicts: Any) -> Column:
        for judge in self._judges:
            if judge.scorer is scorer:
                return Column(judge.info, verdicts, judge.criterion)
        return Column(identify(scorer), verdicts)


def distinct_labels(judges: Sequence[JudgeInfo]) -> list[str]:
    """Tell judges apart by name, then by version or model, and at last by their place."""

    def label(judge: JudgeInfo) -> str:
        namesakes = [other for other in judges if other.name == judge.name]
        if len(namesakes) == 1 and not judge.version:
            return judge.name
        models = [other.model for other in namesakes]
        if all(other.version for other in namesakes) or models.count(judge.model) > 1:
            return judge.label
        if not judge.model:
            return judge.label
        return judge.model if len(namesakes) == len(judges) else f"{judge.name} on {judge.model}"

    labels = [label(judge) for judge in judges]
    uses = Counter(labels)
    return [text if uses[text] == 1 else f"{text} #{i}" for i, text in enumerate(labels, 1)]
