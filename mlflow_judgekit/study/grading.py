"""Scoring an app's answers with a judge or a rubric. A single judge is a rubric of one."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.fields import Fields, require_single_replies
from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.digest import digest
from mlflow_judgekit.core.errors import InputError, JudgeError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.skipped import Skipped
from mlflow_judgekit.core.spelling import as_number
from mlflow_judgekit.core.step import Expression, option
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.core.verdict import Usage, Verdict
from mlflow_judgekit.judges.derived import require_one_score
from mlflow_judgekit.judges.registry import JudgeLike
from mlflow_judgekit.judges.rubric import Criteria, resolve_judge_or_rubric
from mlflow_judgekit.judges.rubric_prompt import split_rationale
from mlflow_judgekit.report.text import NO_VERDICT, number
from mlflow_judgekit.study.derived import usage_of
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.study.recorded.source import Recordings
from mlflow_judgekit.study.score_scale import ScoreScale
from mlflow_judgekit.tracking.runs import Run

NO_ANSWER = Message("The app gave no answer.")
_UNANSWERED = (Verdict(error=NO_ANSWER),)


class Grader:
    """The judge or the rubric that a verb was given."""

    def __init__(
        self,
        judge: JudgeLike | Criteria,
        scale: Sequence[float] | None,
        passing: object = None,
        recordings: Recordings | None = None,
    ) -> None:
        self.recordings = recordings
        found = resolve_judge_or_rubric(judge)
        self.name: str = found.name
        self.is_rubric = isinstance(found, Criteria)
        # By criterion. A single judge stands under its own name.
        self.judges: Mapping[str, StudiedJudge] = (
            {
                criterion: StudiedJudge(each, criterion, passing=passing)
                for criterion, each in found.items()
            }
            if isinstance(found, Criteria)
            else {found.name: StudiedJudge(found, passing=passing)}
        )
        for each in self.judges.values():
            require_one_score(each.scorer)
            each.require_direction()
        scorers = [each.scorer for each in self.judges.values()]
        self.scale = ScoreScale.of(scorers[0], self.name, scale)
        self.label_names = [*self.judges, *(scorer.name for scorer in scorers)]
        for scorer in scorers:
            require_single_replies(scorer)
        self._fields = [Fields(scorer) for scorer in scorers]

    def job(self, verb: str, concurrency: int | None, max_calls: int | None) -> Job:
        return shared_job([self], verb, concurrency, max_calls)

    def run(
        self, job: Job, kind: str, title: str, experiment_id: str | None, **params: object
    ) -> AbstractContextManager[Run]:
        judges = list(self.judges.values())
        return job.run(kind, title, experiment_id, params, about=judges, name=self.name)

    def row_id(self, case: Case) -> str:
        """Return the id that a case shares with all those that look the same to the judges.

        Such cases are judged once, so that a judge's own noise cannot tell them apart. A
        recorded verdict, though, belongs to its own trace.
        """
        if self.recordings:
            return case.id
        reads_traces = any(fields.uses_trace for fields in self._fields)
        return f"{case.content} {case.trace_id}" if reads_traces else case.content

    def batches(self, cases: Sequence[Case]) -> list[Batch]:
        """Return the calls for each criterion. A case with no answer needs none."""
        needs_reference = any("expectations" in fields.needed for fields in self._fields)
        if self.is_rubric and needs_reference and not any(case.expectations for case in cases):
            raise InputError(
                "The rubric {name!r} scores against a reference answer, and no answer has one. "
                "Add a 'reference' column or an expectation on the traces, or build the rubric "
                "with reference=False (reference: false in YAML).",
                name=self.name,
            )
        firsts: dict[str, Case] = {}
        for case in cases:
            if case.outputs is not None:
                firsts.setdefault(self.row_id(case), case)
        distinct = [replace(case, id=row_id) for row_id, case in firsts.items()]
        return [judge.watching(Batch(judge.scorer, distinct)) for judge in self.judges.values()]

    def grade(self, job: Job, cases: Sequence[Case]) -> "Grades":
        """Ask each criterion's judge once about each distinct answer."""
        batches = self.batches(cases)
        columns = [
            Column(judge.info, answered.verdicts, judge.criterion)
            for judge, answered in zip(self.judges.values(), job.ask(*batches), strict=True)
        ]
        for column in columns:
            self._require_verdicts(column)
        return Grades(self, VerdictTable(batches[0].cases, columns, self.scale.scale))

    def why_unusable(self, verdict: Verdict) -> str:
        return verdict.error or Message(
            "The judge gave {value!r:.100}, which is not {scale}.",
            value=verdict.value,
            scale=self.scale.describe(),
        )

    def _require_verdicts(self, column: Column) -> None:
        verdicts = [verdict for (verdict,) in column.verdicts.values()]
        unusable = [verdict for verdict in verdicts if self.scale.points(verdict.value) is None]
        scores = [verdict.value for verdict in unusable if as_number(verdict.value) is not None]
        # Such a judge's 1 would be read as a pass, even where 1 is its worst score.
        if scores and self.scale.is_pass_fail and not self.scale.is_declared:
            raise InputError(
                "{judge} gives scores, such as {score}. Give its lowest and highest score with "
                "{scale}.",
                judge=column.judge.label,
                score=scores[0],
                scale=option("scale", (Expression("LOW"), Expression("HIGH"))),
            )
        if unusable and len(unusable) == len(verdicts):
            raise JudgeError(
                "{judge} gave no verdict. {problem} Check the judge.",
                judge=column.judge.label,
                problem=self.why_unusable(unusable[0]),
            )


def shared_job(
    graders: Sequence[Grader], verb: str, concurrency: int | None, max_calls: int | None
) -> Job:
    # Stored journals are named by one digest of all the criteria, so `Job` must add no other.
    digests = [judge.info.digest for grader in graders for judge in grader.judges.values()]
    task = f"{verb} {digest(digests)}"
    return Job(task, (), concurrency, max_calls, recordings=graders[0].recordings)


@dataclass(frozen=True)
class Grades:
    """Reads a verdict table, with a column for each criterion, as any graded answer's scores."""

    grader: Grader
    table: VerdictTable

    def by_judge(self) -> list[tuple[Scorer, VerdictTable]]:
        judges = enumerate(self.grader.judges.values())
        return [(judge.scorer, self.table.only(column)) for column, judge in judges]

    def usage(self) -> Usage:
        return usage_of(self.by_judge())

    def spelled(self, total: float | None) -> str | float | None:
        """Return a total for people. Over several pass/fail criteria, it counts the passes."""
        return total if len(self.table.columns) > 1 else self.grader.scale.spell(total)

    def scores(self, case: Case) -> dict[str, float | None]:
        """Return the points by criterion. None is no verdict."""
        points = self.grader.scale.points
        return {name: points(verdict.value) for name, verdict in self._verdicts(case).items()}

    def total(self, case: Case) -> float | None:
        """Return the sum of the points, or None unless every criterion has a verdict."""
        given = [score for score in self.scores(case).values() if score is not None]
        return sum(given) if len(given) == len(self.table.columns) else None

    def comments(self, case: Case) -> tuple[dict[str, str], dict[str, str]]:
        """Return the judge's reasons, and its suggested improvements, by criterion."""
        reasons, suggestions = {}, {}
        for name, verdict in self._verdicts(case).items():
            if self.grader.scale.points(verdict.value) is None:
                reasons[name], suggestions[name] = self.grader.why_unusable(verdict), ""
            else:
                reasons[name], suggestions[name] = split_rationale(verdict.rationale)
        return reasons, suggestions

    def cells(self, case: Case) -> dict[str, object]:
        """Return each criterion's score, reason and suggestion, as the columns of a CSV."""
        scores, (reasons, suggestions) = self.scores(case), self.comments(case)
        parts: dict[str, Mapping[str, object]] = {
            "score": scores,
            "reason": reasons,
            "suggestion": suggestions,
        }
        return {f"{name}_{part}": parts[part][name] for name in scores for part in parts}

    def remarks(self, case: Case, criteria: Iterable[str]) -> str:
        """Return the judge's reason and suggestion for each of the criteria, one on each line."""
        scores, (reasons, suggestions) = self.scores(case), self.comments(case)
        lines = []
        for name in criteria:
            advice = suggestions[name] and Message("Suggestion: {text}", text=suggestions[name])
            remark = joined(reasons[name], advice)
            if self.grader.is_rubric:
                score = scores[name]
                remark = Message(
                    "{criterion} {score}: {remark}",
                    criterion=name,
                    score=Message("({note})", note=NO_VERDICT) if score is None else brief(score),
                    remark=remark,
                )
            lines.append(remark)
        return joined(*lines, separator="\n")

    def unjudged(self, cases: Iterable[Case], cause: Message) -> list[Skipped]:
        """Count the answers that were given but have no total, and give the commonest reason."""
        reasons: Counter[str] = Counter()
        for case in cases:
            missing = [name for name, score in self.scores(case).items() if score is None]
            if missing and case.outputs is not None:
                reasons[self.grader.why_unusable(self._verdicts(case)[missing[0]])] += 1
        return [
            Skipped(cause, reasons.total(), Message("{reason:.300}", reason=reason))
            for reason, _ in reasons.most_common(1)
        ]

    def _verdicts(self, case: Case) -> dict[str, Verdict]:
        row_id = self.grader.row_id(case)
        columns = zip(self.grader.judges, self.table.columns, strict=True)
        return {name: column.verdicts.get(row_id, _UNANSWERED)[0] for name, column in columns}


def brief(score: float) -> str:
    """Spell a score, with no decimals if it is whole."""
    return str(int(score)) if score == int(score) else number(score)
