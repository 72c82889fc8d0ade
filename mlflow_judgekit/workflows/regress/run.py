"""Compare the old and the new version of an app on the same questions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError, require_count
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.skipped import Skip, Skipped, tally
from mlflow_judgekit.core.table import missing_in
from mlflow_judgekit.judges.registry import JudgeLike
from mlflow_judgekit.judges.rubric import Rubric
from mlflow_judgekit.labels.files.datasets import without_labels
from mlflow_judgekit.labels.files.options import ANSWER_OPTIONS, given_options
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.resolve import resolve_cases
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.study.grading import NO_ANSWER, Grader, Grades
from mlflow_judgekit.study.last_measured import last_measured
from mlflow_judgekit.study.plan import model_verb
from mlflow_judgekit.tracking.links import run_url, trace_url
from mlflow_judgekit.tracking.runs import Run
from mlflow_judgekit.workflows.regress import apps
from mlflow_judgekit.workflows.regress.changes import Compared, counts, find_changes
from mlflow_judgekit.workflows.regress.pairs import Question, pair_questions
from mlflow_judgekit.workflows.regress.result import Regression, WorseAnswer
from mlflow_judgekit.workflows.regress.weights import checked_weights, weight_of

_METRICS = ("n", "old", "new", "delta", "delta_low", "delta_high")
_LOGGED_CATEGORIES = 100
_WEIGHTLESS = (
    Message("Questions with the weight 0, which count only in their own category"),
    Message("Give the category a weight above 0."),
)


@model_verb
def regress(
    judge: JudgeLike | Rubric,
    old: Any,
    new: Any,
    questions: Any = None,
    *,
    by: str | None = None,
    weights: Mapping[str, float] | None = None,
    on: str | None = None,
    scale: Sequence[float] | None = None,
    workers: int = 1,
    passing: object = None,
    concurrency: int | None = None,
    max_calls: int | None = None,
    **options: Any,
) -> Regression:
    """Judge two versions' answers to the same questions, and log one MLflow run.

    Args:
        judge: A rubric, a pass/fail judge, or a judge whose higher scores are better; or the
            registered name or the YAML file of one.
        old: The old app's answers, as a file, a DataFrame, traces or "tags.KEY=VALUE"; or the app
            itself, as a function or "app.py:function".
        new: The new app, in any of the same forms.
        questions: The questions to compare on, with any references and categories. By default, a
            function is asked the other side's.
        by: The column or tag that holds the category. By default, "category".
        weights: How many times the questions of each category count. By default, once.
        on: "id" or a tag to pair answers on, in place of the question.
        scale: The lowest and the highest score of a judge that declares none.
        workers: How many questions a function is asked at a time.
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no".
        concurrency: The most calls to the judge in flight.
        max_calls: A hard limit on calls of the judge, with retries but not 429s. One call of
            an agent, a built-in judge, an ensemble or your own code may make several requests.
        **options: The columns `inputs`, `outputs`, `expectations` and `id`, and a file's
            `encoding`, `sheet` or `quoting`.

    Returns:
        A `Regression`, with the change overall, by category and by criterion. It is false if the
        new app `regressed` or is `likely_worse`, or if the test is `incomplete`.

    Example:
        >>> assert jk.regress("faq.yaml", "old.json", "new.json", weights={"payments": 2})
    """
    settings = given_options(options, ANSWER_OPTIONS)
    require_count("workers", workers)
    grader = Grader(judge, scale, passing)
    if grader.scale.is_pass_fail and len(grader.judges) > 1:
        raise InputError("Several pass/fail criteria have no one pass rate. Give one of them.")
    old, new, questions = (without_labels(s, grader.label_names) for s in (old, new, questions))
    versions = {"old": apps.open_version(old, settings), "new": apps.open_version(new, settings)}
    listed = None
    if questions is not None:
        listed = resolve_cases(questions, options=settings, need="inputs")
    to_ask = apps.questions_to_ask([listed, *versions.values()])
    judges = last_measured(grader.judges)
    sides = {side: apps.answers_so_far(version, to_ask, side) for side, version in versions.items()}

    def pair_sides() -> tuple[list[Question], Counter[Skip]]:
        given = None if listed is None else listed.examples
        return pair_questions(sides["old"].examples, sides["new"].examples, given, on=on, by=by)

    with grader.job("regress", concurrency, max_calls) as job:
        # Whatever can be refused is refused before an app is called.
        paired, unpaired = pair_sides()
        weights = checked_weights(weights, paired)
        job.check(grader.batches(_answers_to(paired)))
        for side, version in versions.items():
            if not isinstance(version, LabelSet):
                sides[side] = apps.ask(version, to_ask, side, workers)
                paired, unpaired = pair_sides()
            apps.require_a_baseline(sides["old"])
        title = Message("Regression test by {name}", name=grader.name)
        names = {"old": apps.name_of(old), "new": apps.name_of(new)}
        params = {**names, "on": on, "weights": weights or None}
        with grader.run(job, "regression", title, sides["new"].experiment_id, **params) as run:
            grades = grader.grade(job, _answers_to(paired))
            found = find_changes(paired, grades, weights)
            changes, deltas = found.changes, [each.change() for each in found.compared]
            fallen = sorted((c for c in found.compared if c.change() < 0), key=Compared.change)
            result = Regression(
                **vars(changes.overall),
                name=grader.name,
                passed=not (changes.fails or found.incomplete),
                regressed=changes.regressed,
                likely_worse=changes.likely_worse,
                incomplete=found.incomplete,
                withheld=found.withheld,
                categories=changes.categories,
                criteria=changes.criteria,
                flagged=[name for name, change in changes.categories.items() if change.dropped],
                ceiling=found.ceiling,
                weights=weights,
                worse=Rows(_worse_answer(each, sides, grades) for each in fallen),
                improved=sum(delta > 0 for delta in deltas),
                unchanged=deltas.count(0),
                unanswered={
                    side: sum(case.outputs is None for case in _answers_to(paired, [side]))
                    for side in sides
                },
                references_changed=sum(question.reference_changed for question in paired),
                skipped=[
                    *_unread(sides, listed),
                    *tally(unpaired),
                    *_uncounted(paired, grades, weights),
                ],
                judges=judges,
                missing_verdicts=missing_in(grades.table, read=grades.grader.scale.points),
                usage=grades.usage(),
                run_id=run.id,
                url=run_url(run.experiment_id, run.id),
                questions=paired,
                grades=grades,
            )
            _log(result, run)
    return result


def _answers_to(questions: Sequence[Question], sides: Sequence[str] = ("old", "new")) -> list[Case]:
    return [case for question in questions for side in sides for case in getattr(question, side)]


def _worse_answer(fallen: Compared, sides: Mapping[str, LabelSet], grades: Grades) -> WorseAnswer:
    def worst_first(cases: Sequence[Case]) -> list[Case]:
        scored = (case for case in cases if counts(case, grades))
        return sorted(scored, key=lambda case: (case.outputs is not None, grades.total(case) or 0))

    before, after = worst_first(fallen.question.old)[-1], worst_first(fallen.question.new)[0]
    if after.outputs is None:
        reason: str = joined(NO_ANSWER, after.tags.get(apps.APP_ERROR))
    else:
        reason = grades.remarks(after, [min(grades.grader.judges, key=fallen.change)])
    old, new = fallen.pair()
    return WorseAnswer(
        id=after.shown_id,
        category=fallen.question.category,
        question=after.question,
        old_answer=None if before.outputs is None else before.reply,
        new_answer=None if after.outputs is None else after.reply,
        old=old,
        new=new,
        delta=fallen.change(),
        reason=reason,
        old_url=trace_url(sides["old"].experiment_id, before.trace_id),
        new_url=trace_url(sides["new"].experiment_id, after.trace_id),
    )


def _unread(sides: Mapping[str, LabelSet], listed: LabelSet | None) -> list[Skipped]:
    """Return what was left out on reading each source, and say which source that was."""
    sources = {
        Message("Old answers"): sides["old"].skipped,
        Message("New answers"): sides["new"].skipped,
        Message("The list of questions"): () if listed is None else listed.skipped,
    }
    return [
        replace(skip, cause=Message("{source}: {cause}", source=source, cause=skip.cause))
        for source, skipped in sources.items()
        for skip in skipped
    ]


def _uncounted(
    questions: Sequence[Question], grades: Grades, weights: Mapping[str, float]
) -> list[Skipped]:
    """Return what was paired, yet has no part in the total."""
    weightless = sum(not weight_of(question, weights) for question in questions if question.new)
    return [
        *grades.unjudged(_answers_to(questions, ["old"]), Message("Old answers with no verdict")),
        *grades.unjudged(_answers_to(questions, ["new"]), Message("New answers with no verdict")),
        *tally(Counter({_WEIGHTLESS: weightless})),
    ]


def _log(result: Regression, run: Run) -> None:
    categories = list(result.categories.items())[:_LOGGED_CATEGORIES]
    run.metrics(
        {key: result[key] for key in _METRICS}
        | {f"category/{name}/delta": change.delta for name, change in categories}
        | {f"criterion/{name}/delta": change.delta for name, change in result.criteria.items()}
    )
    run.tags({key: result[key] for key in ("decision", "passed", "regressed", "likely_worse")})
    run.json("regression.json", result.to_dict())
    run.table("answers.csv", result.to_frame())
    run.report(result.document())
