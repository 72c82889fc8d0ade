"""What `score` shows."""

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.report.document import (
    Block,
    Card,
    Cell,
    Document,
    Headline,
    Link,
    Note,
    Opinion,
    Table,
    Tone,
)
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.sections import usage_note
from mlflow_judgekit.report.text import spell
from mlflow_judgekit.study import cards
from mlflow_judgekit.study.blocks import run_link
from mlflow_judgekit.study.grading import Grader
from mlflow_judgekit.study.last_measured import judge_caveats, last_measured_blocks
from mlflow_judgekit.study.recorded.notes import unknown_version_note
from mlflow_judgekit.workflows.score.result import Answer, Scores, SeveralScores


@view.register
def _document(result: Scores) -> Document:
    blocks: list[Block] = [
        _headline(result),
        *judge_caveats(result.judges),
        *_queue_note(result),
        Table(Message("Rules met"), (Message("Rule"), Message("Answers")), [*result.rules.items()]),
        *_means(result),
        *_for_review(result),
        *(note for each in result.judges.values() for note in unknown_version_note(each.judge)),
        *last_measured_blocks(result.judges),
        *missing_blocks(result.missing_verdicts),
        *skipped_blocks(result.skipped),
        usage_note(result.usage),
        run_link(result.run_id, result.url),
    ]
    return Document(Message("Scores by {name}", name=result.name), blocks)


@view.register
def _summary(result: SeveralScores) -> Document:
    text = plural(
        "{passed:,} of {n:,} answer passed with every judge.",
        "{passed:,} of {n:,} answers passed with every judge.",
        n=result.n,
        passed=result.passed,
    )
    columns = (
        *(Message("Judge"), Message("Passed"), Message("For review"), Message("No verdict")),
        *(Message("Passed with a low score"), Message("Mean total"), Message("Review queue")),
    )
    rows: list[list[Cell]] = [
        [
            *(Link(name, each.url), each.passed, each.review, each.no_verdict),
            *(each.passed_with_low_scores, each.mean_total),
            Link(each.queue, each.queue_url) if each.queue and each.review else None,
        ]
        for name, each in result.scores.items()
    ]
    caption = Message("Each judge's run has its answers and its reasons.")
    judges = {j.judge.name: j for each in result.scores.values() for j in each.judges.values()}
    skipped = {str(skip): skip for each in result.scores.values() for skip in each.skipped}
    is_doubtful = result.review or any(s.passed_with_low_scores for s in result.scores.values())
    blocks: list[Block] = [
        Headline(text, "unsure" if is_doubtful else "good", _read_each(result)),
        *judge_caveats(judges),
        Table(Message("Judges"), columns, rows, caption, optional=columns[4:]),
        *last_measured_blocks(judges),
        *missing_blocks(result.missing_verdicts),
        *skipped_blocks(list(skipped.values())),
        usage_note(result.usage),
        *(_where_to_review(each) for each in result.scores.values() if each.review),
    ]
    return Document(Message("Scores by {name}", name=", ".join(result.scores)), blocks)


def _where_to_review(result: Scores) -> Note:
    """Not every terminal can open a link in a table, so it is written out too."""
    link = Link(Message("Scores by {name}", name=result.name), result.url)
    if result.queue_url:
        link = Link(Message("Review queue {name}", name=result.queue), result.queue_url)
    return Note("", link, minor=True)


def _read_each(result: SeveralScores) -> str:
    if not result.review:
        return ""
    if any(each.queue for each in result.scores.values()):
        return Message("Have people answer each judge's review queue.")
    return Message("Read the answers for review in each judge's run.")


def _headline(result: Scores) -> Headline:
    passed = plural(
        "{passed:,} of {n:,} answer passed.",
        "{passed:,} of {n:,} answers passed.",
        n=result.n,
        passed=result.passed,
    )
    review = plural(
        "{n:,} needs a person's review.", "{n:,} need a person's review.", n=result.review
    )
    if not result.passed_with_low_scores:
        tone: Tone = "unsure" if result.review else "good"
        return Headline(joined(passed, review), tone, _next_step(result))
    low = plural(
        "{n:,} passed with a low score, since your rules replace the default ones.",
        "{n:,} passed with low scores, since your rules replace the default ones.",
        n=result.passed_with_low_scores,
    )
    return Headline(joined(passed, review, low), "unsure", _next_step(result))


def _next_step(result: Scores) -> str:
    if not result.review:
        return ""
    if result.queued:
        return Message("Send reviewers the link to the review queue.")
    return Message("Read the answers under “For review”.")


def _queue_note(result: Scores) -> list[Block]:
    if not result.review:
        return []
    if result.queue is None:
        return [Note(Message("Nothing was queued, as asked."))]
    text = plural(
        "{n:,} answer was newly queued.", "{n:,} answers were newly queued.", n=result.queued
    )
    if earlier := result.review - result.queued:
        rest = plural(
            "{n:,} was already queued or labelled.",
            "{n:,} were already queued or labelled.",
            n=earlier,
        )
        text = joined(text, rest)
    return [Note(text, Link(Message("Review queue {name}", name=result.queue), result.queue_url))]


def _means(result: Scores) -> list[Block]:
    scale = result.grades.grader.scale
    if scale.is_pass_fail or result.mean_total is None:
        return []
    rows = [(name, mean, scale.describe()) for name, mean in result.means.items()]
    if len(rows) > 1:
        rows.append((Message("total"), result.mean_total, scale.describe(criteria=len(rows))))
    columns = Message("Criterion"), Message("Mean"), Message("Scale")
    caption = plural(
        "They leave out {n:,} answer that has no total.",
        "They leave out {n:,} answers that have no total.",
        n=result.no_verdict,
    )
    return [Table(Message("Mean scores"), columns, rows, caption if result.no_verdict else "")]


def _for_review(result: Scores) -> list[Block]:
    grader = result.grades.grader
    routed = [answer for answer in result.answers if answer.why]
    routed.sort(key=lambda answer: (answer.total is not None, answer.total or 0))
    shown = [
        Card(
            Link(answer.id, answer.url),
            cards.exchange(answer.question, answer.reply),
            [
                Opinion(
                    cards.JUDGE,
                    ""
                    if answer.total is None
                    else shown_word(spell(result.grades.spelled(answer.total))),
                    result.grades.remarks(answer.case, _weakest(answer, grader)),
                ),
                Opinion(Message("Rule"), "", joined(*answer.why, separator=", ")),
            ],
        )
        for answer in routed
    ]
    whole = Message("The run's scores.csv has every answer, reason and suggestion.")
    return cards.card_list(Message("For review"), shown, whole=whole)


def _weakest(answer: Answer, grader: Grader) -> list[str]:
    """Name the one criterion whose reason is most worth reading. Full marks need no reason."""
    scores = {name: score for name, score in answer.scores.items() if score is not None}
    if missing := [name for name in answer.scores if name not in scores]:
        return missing[:1]
    weakest = min(scores, key=scores.__getitem__)
    return [] if grader.is_rubric and scores[weakest] == grader.scale.high else [weakest]
