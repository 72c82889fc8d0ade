"""Score unlabelled answers, and send to people those that should not pass by themselves."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.skipped import Skipped, tally
from mlflow_judgekit.core.table import missing_in
from mlflow_judgekit.labels.file_pools import record_pool
from mlflow_judgekit.labels.files.datasets import without_labels
from mlflow_judgekit.labels.labelset import LabelSet
from mlflow_judgekit.labels.resolve import resolve_cases
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.study.grading import Grader, Grades, shared_job
from mlflow_judgekit.study.job import Job
from mlflow_judgekit.study.last_measured import last_measured
from mlflow_judgekit.study.listing import listed
from mlflow_judgekit.study.panel import Judges, is_list, members_of
from mlflow_judgekit.study.plan import model_verb
from mlflow_judgekit.study.recorded.source import Recordings
from mlflow_judgekit.study.run_feedback import own_feedback_name
from mlflow_judgekit.tracking.feedback import TraceFeedback
from mlflow_judgekit.tracking.feedback_names import SCORE
from mlflow_judgekit.tracking.links import run_url, trace_url
from mlflow_judgekit.tracking.runs import Run
from mlflow_judgekit.workflows.score.result import Answer, ScoredAnswer, Scores
from mlflow_judgekit.workflows.score.routing import Router, Rule
from mlflow_judgekit.workflows.score.routing_queue import Routed, send_to_people
from mlflow_judgekit.workflows.score.several import graders_for, routers_for, summarise_all

_METRICS = ("n", "passed", "review", "queued", "no_verdict", "mean_total")
_UNANSWERED = (
    Message("Questions that the app did not answer, which no mean includes"),
    Message("Find out why the app failed on them."),
)


@model_verb
def score(
    judge: Judges,
    data: Any = None,
    *,
    recorded: bool = False,
    rules: Rule | Sequence[Rule] | None = None,
    queue: str | bool = True,
    scale: Sequence[float] | None = None,
    passing: object = None,
    criteria: Sequence[str] | None = None,
    concurrency: int | None = None,
    max_calls: int | None = None,
    **options: Any,
) -> Any:
    """Score each answer once, queue those that meet a rule, and log one MLflow run.

    Args:
        judge: A rubric, a pass/fail judge, or a judge whose higher scores are better; or the
            registered name or the YAML file of one. Or a list of those, which share one budget.
        data: The answers: a file, a DataFrame, or a list of traces or of dicts. By default, the
            experiment's traces.
        recorded: Use the verdicts that monitoring or `mlflow.genai.evaluate` put on the traces, and
            call no model. Traces without one are left out.
        rules: What sends an answer to people, in place of the default rules. Each is text such as
            "accuracy <= 3" or "tags.category = payments", or a function of an answer. An answer
            with no verdict or a high-risk tag is always sent.
        queue: The review queue's name, True for "NAME (routed)", or False to queue nothing.
        scale: The lowest and the highest score of a judge that declares none.
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no".
        criteria: The names of the scores, for a judge that gives several in one call.
        concurrency: The most calls in flight.
        max_calls: A hard limit on calls of the judge, with retries but not 429s. One call of
            an agent, a built-in judge, an ensemble or your own code may make several requests.
        **options: With `data`, the columns `inputs`, `outputs`, `expectations` and `id`, and the
            file's `encoding`, `sheet` or `quoting`. Without it, `tags`, `since`, `until`,
            `filter_string` and `limit`, which choose among the traces.

    Returns:
        `Scores`, whose `answers` each have a `status` of "pass" or "review", and their scores.
        For a list, `SeveralScores`, which holds those of each judge.

    Example:
        >>> jk.score("faq.yaml", "answers.csv", rules="accuracy <= 3").to_frame()
    """
    if not isinstance(queue, str | bool) or (isinstance(queue, str) and not queue.strip()):
        raise InputError("queue must be a name, True or False, not {queue!r:.80}.", queue=queue)
    if recordings := Recordings.if_wanted(recorded):
        judge = recordings.judges(judge)
    graders = graders_for(members_of(judge, criteria), scale, passing, recordings)
    routers = routers_for(graders, rules)
    if len(graders) > 1 and isinstance(queue, str):
        raise InputError(
            "Each judge has a queue of its own, 'NAME (routed)'. Drop the queue's name."
        )
    names = [name for grader in graders for name in grader.label_names]
    source = _answers_in(without_labels(data, names), options, graders)
    with shared_job(graders, "score", concurrency, max_calls) as job:
        job.check([batch for grader in graders for batch in grader.batches(source.examples)])
        results = [_score(job, *each, source, queue) for each in zip(graders, routers, strict=True)]
    return summarise_all(results) if is_list(judge) else results[0]


def _score(job: Job, grader: Grader, router: Router, source: LabelSet, queue: str | bool) -> Scores:
    cases = source.examples
    judges = last_measured(grader.judges, on_traces=bool(source.experiment_id))
    queue_name = f"{grader.name} (routed)" if queue is True else queue or None
    title = Message("Scores by {name}", name=grader.name)
    rule_names = "; ".join(router.rules)
    with (
        grader.run(job, "score", title, source.experiment_id, rules=rule_names) as run,
        # Under the label's own name, it would hide people's labels in a comparison of runs.
        TraceFeedback(run, own_feedback_name(run, grader.name, SCORE, None, cases)) as feedback,
    ):
        grades = grader.grade(job, cases)
        graded = [_answer(case, grades, run.experiment_id) for case in cases]
        why = {answer.case.id: router.why(answer) for answer in graded}
        for_review = [case for case in cases if why[case.id]]
        routed = Routed()
        if queue_name and for_review:
            routed = send_to_people(
                grader,
                for_review,
                queue_name,
                run.experiment_id,
                lambda case, key: feedback.for_new_trace(key, *_note(case, why[case.id], grades)),
            )
            if any(routed.trace_ids[case.id] != case.trace_id for case in for_review):
                names = [judge.info.name for judge in grader.judges.values()]
                record_pool(run, names, for_review, [c for c in cases if not why[c.id]])
        times_met = Counter(rule for rules_met in why.values() for rule in set(rules_met))
        whole = [answer for answer in graded if answer.total is not None]
        result = Scores(
            name=grader.name,
            n=len(cases),
            passed=len(cases) - len(for_review),
            review=len(for_review),
            queued=len(routed.added),
            passed_with_low_scores=sum(router.is_low(a) for a in graded if not why[a.case.id]),
            no_verdict=len(cases) - len(whole),
            means={name: _mean([a.scores[name] for a in whole]) for name in grader.judges},
            mean_total=_mean([answer.total for answer in whole]),
            rules={rule: times_met[rule] for rule in router.rules},
            answers=Rows(_with_outcome(a, why[a.case.id], routed, run) for a in graded),
            queue=queue_name,
            queue_url=routed.url,
            judges=judges,
            skipped=[*source.skipped, *_without_a_total(cases, grades)],
            missing_verdicts=missing_in(grades.table, read=grades.grader.scale.points),
            usage=grades.usage(),
            run_id=run.id,
            url=run_url(run.experiment_id, run.id),
            grades=grades,
        )
        _log(result, run, feedback)
    return result


def _answers_in(data: Any, options: Mapping[str, Any], graders: Sequence[Grader]) -> LabelSet:
    if recordings := graders[0].recordings:
        judges = [judge.scorer for grader in graders for judge in grader.judges.values()]
        source = recordings.traffic(judges, data, None, options)
    else:
        source = resolve_cases(data, options=options)
    if any(case.outputs is not None for case in source.examples):
        return source
    if data is None:
        raise InputError("There is no answer to score. Check the experiment and the filters.")
    raise InputError("There is no answer to score. Check the outputs column.")


def _answer(case: Case, grades: Grades, experiment_id: str) -> Answer:
    reasons, suggestions = grades.comments(case)
    return Answer(
        **listed(case, experiment_id),
        expectations=case.expectations,
        tags=case.tags,
        scores=grades.scores(case),
        total=grades.total(case),
        reasons=reasons,
        suggestions=suggestions,
        case=case,
    )


def _with_outcome(answer: Answer, why: Sequence[str], routed: Routed, run: Run) -> ScoredAnswer:
    # A file's row gets a trace only when it is queued.
    trace_id = routed.trace_ids.get(answer.case.id, answer.trace_id)
    linked = replace(answer, trace_id=trace_id, url=trace_url(run.experiment_id, trace_id))
    return ScoredAnswer(
        **vars(linked),
        status="review" if why else "pass",
        why=why,
        queued=answer.case.id in routed.added,
    )


def _without_a_total(cases: Sequence[Case], grades: Grades) -> list[Skipped]:
    unanswered = tally(Counter({_UNANSWERED: sum(case.outputs is None for case in cases)}))
    cause = Message("Answers with no verdict, which no mean includes")
    return [*unanswered, *grades.unjudged(cases, cause)]


def _mean(values: Sequence[Any]) -> float | None:
    return fmean(values) if values else None


def _log(result: Scores, run: Run, feedback: TraceFeedback) -> None:
    means = {f"mean/{criterion}": mean for criterion, mean in result.means.items()}
    run.metrics({name: result[name] for name in _METRICS} | means)
    run.json("scores.json", result.to_dict())
    run.table("scores.csv", result.to_frame())
    run.report(result.document())
    for answer in result.answers:
        if answer.case.trace_id or answer.queued:
            is_own = answer.trace_id == answer.case.trace_id
            note = _note(answer.case, answer.why, result.grades)
            feedback.add(
                answer.trace_id, *note, span_id=answer.case.root_span_id if is_own else None
            )


def _note(case: Case, why: Sequence[str], grades: Grades) -> tuple[Any, str, dict[str, str]]:
    """Return the value, the rationale and the metadata of the feedback that a reviewer reads."""
    if why:
        outcome = Message("For review: {rules}.", rules=joined(*why, separator=", "))
    else:
        outcome = Message("Passed.")
    rationale = joined(outcome, grades.remarks(case, grades.scores(case)), separator="\n\n")
    return grades.spelled(grades.total(case)), rationale, {"status": "review" if why else "pass"}
