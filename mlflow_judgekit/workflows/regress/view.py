"""What `regress` shows."""

from collections.abc import Mapping, Sequence
from itertools import islice

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.report.document import (
    Block,
    Card,
    Document,
    Headline,
    Interval,
    IntervalFigure,
    Link,
    Note,
    Opinion,
    Passage,
    Table,
)
from mlflow_judgekit.report.figures import span
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.sections import usage_note
from mlflow_judgekit.report.text import number, percent, shorten
from mlflow_judgekit.stats.paired import Change
from mlflow_judgekit.study import cards
from mlflow_judgekit.study.blocks import run_link
from mlflow_judgekit.study.grading import brief
from mlflow_judgekit.study.last_measured import judge_caveats, last_measured_blocks
from mlflow_judgekit.workflows.regress.result import Regression

_NAMES_IN_A_SENTENCE = 5
_CATEGORIES_DRAWN = 15
_OVERALL = {
    "better": Message("The new app is better overall."),
    "worse": Message("The new app is worse overall."),
    "inconclusive": Message("No change is shown overall."),
}
_DECISIONS = {"better": Message("better"), "worse": Message("worse")}
_DROPPED = Message("dropped")
_NO_ANSWER = Message("(no answer)")


@view.register
def _document(result: Regression) -> Document:
    blocks: list[Block] = [
        _headline(result),
        Note(_summary(result)),
        *map(Note, _caveats(result)),
        *judge_caveats(result.judges),
        _figure(result),
        *_table(Message("By category"), Message("Category"), result.categories, result.weights),
        *_table(Message("By criterion"), Message("Criterion"), result.criteria, {}),
        *_worse_answers(result),
        *last_measured_blocks(result.judges),
        *missing_blocks(result.missing_verdicts),
        *skipped_blocks(result.skipped),
        usage_note(result.usage),
        run_link(result.run_id, result.url),
    ]
    return Document(Message("Regression test by {name}", name=result.name), blocks)


def _headline(result: Regression) -> Headline:
    overall = _OVERALL[result.decision]
    read = Message("Read the answers that got worse, below.")
    if result.regressed:
        parts = (*result.categories.items(), *result.criteria.items())
        worse = [name for name, change in parts if change.decision == "worse"]
        where = Message("It got worse in {names}.", names=_names(worse)) if worse else None
        return Headline(joined(Message("Regression."), overall, where), "bad", read)
    if result.likely_worse:
        text = Message(
            "Likely regression. The scores fell by more than chance is likely to explain, though "
            "the 95% interval does not prove it."
        )
        return Headline(text, "bad", read)
    if result.incomplete:
        text = Message("Incomplete. Too many scores are missing to rule out a regression.")
        return Headline(
            text,
            "bad",
            Message("Mend the causes of the missing scores, listed below, and run it again."),
        )
    if result.dropped:
        text = Message("The new app's scores dropped overall, which may be chance.")
        return Headline(text, "unsure", joined(read, Message("More questions would settle it.")))
    if result.flagged:
        text = Message("It dropped in {names}, which may be chance.", names=_names(result.flagged))
        settle = Message("More questions there would settle it.")
        return Headline(joined(overall, text), "unsure", joined(read, settle))
    if result.decision == "better":
        text = Message("No category or criterion is shown to be worse.")
        return Headline(joined(overall, text), "good")
    advice = Message("To show a change that is smaller than the interval, add more questions.")
    return Headline(overall, "unsure", advice)


def _names(names: Sequence[str]) -> str:
    shown = ", ".join(shorten(name, 40) for name in names[:_NAMES_IN_A_SENTENCE])
    others = len(names) - _NAMES_IN_A_SENTENCE
    return Message("{names} and {n:,} more", names=shown, n=others) if others > 0 else shown


def _summary(result: Regression) -> str:
    grader = result.grades.grader
    if grader.scale.is_pass_fail:
        levels = plural(
            "On {n:,} question, the pass rate went from {old} to {new}.",
            "On {n:,} questions, the pass rate went from {old} to {new}.",
            n=result.n,
            old=percent(result.old),
            new=percent(result.new),
        )
    else:
        levels = plural(
            "On {n:,} question, the mean score went from {old} to {new} out of {top:g}.",
            "On {n:,} questions, the mean score went from {old} to {new} out of {top:g}.",
            n=result.n,
            old=number(result.old),
            new=number(result.new),
            top=grader.scale.high * len(grader.judges),
        )
    change = Message(
        "That is a change of {delta} (95% interval {interval}). {higher:,} scored higher, "
        "{lower:,} lower and {same:,} the same.",
        delta=_signed(result.delta),
        interval=span(result.delta_low, result.delta_high),
        higher=result.improved,
        lower=len(result.worse),
        same=result.unchanged,
    )
    weighted = Message("The means are weighted by category.") if result.weights else None
    return joined(levels, change, weighted)


def _caveats(result: Regression) -> list[str]:
    old_unanswered = plural(
        "The old app gave no answer {n:,} time, which counts as the lowest score.",
        "The old app gave no answer {n:,} times, which counts as the lowest score.",
        n=result.unanswered["old"],
    )
    new_unanswered = plural(
        "The new app gave no answer {n:,} time, which counts as the lowest score.",
        "The new app gave no answer {n:,} times, which counts as the lowest score.",
        n=result.unanswered["new"],
    )
    withheld = Message(
        "The gain is not called better: it does not hold if the new app's missing answers and "
        "verdicts count as the lowest score."
    )
    references = plural(
        "The reference differs on {n:,} question. Both answers were judged against the same one.",
        "The reference differs on {n:,} questions. Both answers were judged against the same one.",
        n=result.references_changed,
    )
    ceiling = Message(
        "Both apps nearly always pass {names}, which therefore cannot show a gain. Add harder "
        "questions, or make the criterion stricter.",
        names=_names(result.ceiling),
    )
    applies = {
        old_unanswered: result.unanswered["old"],
        new_unanswered: result.unanswered["new"],
        withheld: result.withheld,
        references: result.references_changed,
        ceiling: result.ceiling,
    }
    return [caveat for caveat in applies if applies[caveat]]


def _signed(delta: float) -> str:
    return f"+{number(delta)}" if delta > 1e-9 else number(delta)


def _figure(result: Regression) -> IntervalFigure:
    changes = [(Message("Overall"), result), *islice(result.categories.items(), _CATEGORIES_DRAWN)]
    rows = [Interval(name, c.delta, c.delta_low, c.delta_high) for name, c in changes]
    is_rate = result.grades.grader.scale.is_pass_fail
    axis = Message("Change in the pass rate") if is_rate else Message("Change in the mean score")
    title = Message("New minus old, with 95% intervals")
    return IntervalFigure(title, axis, rows, [(Message("no change"), 0)], minor=True)


def _table(
    title: str, kind: str, changes: Mapping[str, Change], weights: Mapping[str, float]
) -> list[Block]:
    rows = [
        (
            f"{name} (×{weights[name]:g})" if name in weights else name,
            *(change.n, change.old, change.new, _signed(change.delta)),
            span(change.delta_low, change.delta_high),
            _DECISIONS.get(change.decision) or (_DROPPED if change.dropped else ""),
        )
        for name, change in changes.items()
    ]
    columns = (
        *(kind, Message("Questions"), Message("Old"), Message("New")),
        *(Message("Change"), Message("95% interval"), Message("Result")),
    )
    caption = Message(
        "With several rows, one can stand out by chance. So “worse” and “better” need more proof "
        "than an interval that leaves out 0."
    )
    if any(change.dropped and change.decision != "worse" for change in changes.values()):
        caption = joined(caption, Message("“dropped” is a fall that may be chance."))
    whole = Message("The run's regression.json has them all.")
    return [Table(title, columns, rows, caption, whole)] if rows else []


def _worse_answers(result: Regression) -> list[Block]:
    def spelled(score: float) -> str:
        word = result.grades.grader.scale.spell(score)
        return word if isinstance(word, str) else brief(score)

    def shown(label: str, answer: str | None, url: str | None) -> Passage:
        return Passage(label, _NO_ANSWER if answer is None else answer, url)

    worse = [
        Card(
            Link(answer.category or f"#{place}", None),
            [
                Passage(Message("Question"), answer.question),
                shown(Message("Old answer"), answer.old_answer, answer.old_url),
                shown(Message("New answer"), answer.new_answer, answer.new_url),
            ],
            [
                Opinion(
                    cards.JUDGE,
                    f"{shown_word(spelled(answer.old))} → {shown_word(spelled(answer.new))}",
                    answer.reason,
                )
            ],
        )
        for place, answer in enumerate(result.worse, 1)
    ]
    whole = Message("The run's answers.csv has every answer, reason and suggestion.")
    return cards.card_list(Message("Answers that got worse"), worse, whole=whole)
