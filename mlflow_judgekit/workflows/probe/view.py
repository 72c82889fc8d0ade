"""What probing a judge shows."""

from collections.abc import Sequence

from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.report.document import (
    Block,
    Card,
    Document,
    Headline,
    Link,
    Note,
    Opinion,
    Passage,
    Table,
)
from mlflow_judgekit.report.left_out import skipped_blocks
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.sections import usage_note, votes
from mlflow_judgekit.report.text import percent
from mlflow_judgekit.study import cards
from mlflow_judgekit.study.blocks import run_link
from mlflow_judgekit.workflows.probe.pairs import POSITION
from mlflow_judgekit.workflows.probe.result import Finding, Probing

# A judge is called steady only if no probe's flips, noise included, could be more common than this.
_MOST_FLIPS_IF_STEADY = 0.15
_EXAMPLES_SHOWN = 3
_FLIP_NAMES = {
    "no_better": Message("fail to pass"),
    "same": Message("any change"),
    "fail": Message("a pass"),
}


@view.register
def _document(result: Probing) -> Document:
    tested = [finding for finding in result.probes if finding.n]
    moved = [finding for finding in tested if finding.moved]
    blocks: list[Block] = [
        _headline(result),
        *([_table(sorted(tested, key=lambda finding: not finding.moved))] if tested else []),
        *(
            _gap_note(finding)
            for finding in result.probes
            if finding.untested or finding.unanswered
        ),
        *(block for each in moved for block in _examples(each, is_first=each is moved[0])),
        *missing_blocks(result.missing_verdicts),
        *skipped_blocks(result.skipped),
        usage_note(result.usage),
        run_link(result.run_id, result.url),
    ]
    return Document(Message("Probes of {judge}", judge=result.judge.label), blocks)


def _headline(result: Probing) -> Headline:
    findings = result.probes
    tested = [finding for finding in findings if finding.n]
    mend_causes = Message("Mend the causes listed under “Missing verdicts”.")
    if not tested:
        return Headline(Message("No probe could be tested."), "bad", mend_causes)
    if moved := [finding for finding in tested if finding.moved]:
        remedy = Message(
            "Read the examples, add a rule against each cause, and probe the new version."
        )
        if moved[0].first_rate is not None:
            remedy = Message(
                "Ask the judge in both orders, and count a win only if both agree. Or try another "
                "model."
            )
        return Headline(
            joined(Message("The verdict moves when it should not."), *map(_in_words, moved)),
            "bad",
            remedy,
        )
    text = Message("No probe is shown to change the verdict more often than asking again does.")
    if any(finding.unanswered > _MOST_FLIPS_IF_STEADY * finding.n for finding in findings):
        many_missing = Message("But many verdicts are missing.")
        return Headline(joined(text, many_missing), "unsure", mend_causes)
    if unswapped := next((f.untested for f in findings if f.name == POSITION), None):
        return Headline(
            joined(
                text,
                Message("But it was not tested whether the order of the two answers sways it."),
            ),
            "unsure",
            unswapped,
        )
    worst = max(tested, key=_most_flips)
    if _most_flips(worst) <= _MOST_FLIPS_IF_STEADY:
        again = Message("Probe it again when its prompt or its model changes.")
        return Headline(text, "good", again)
    text = joined(text, Message("But these traces cannot rule it out."), _in_words(worst))
    if (worst.noise or 0.0) > _MOST_FLIPS_IF_STEADY:
        steadier = Message(
            "More traces would not help, since the judge often changes its verdict by itself. Try "
            "a clearer prompt or another model."
        )
        return Headline(text, "unsure", steadier)
    return Headline(text, "unsure", result.probe_more)


def _most_flips(finding: Finding) -> float:
    return (finding.excess_high or 0.0) + (finding.noise or 0.0)


def _in_words(finding: Finding) -> Message:
    rate, noise = percent(finding.flip_rate), percent(finding.noise)
    values = {"title": finding.title, "rate": rate, "noise": noise}
    if finding.first_rate is not None:
        return plural(
            "{title} changed which one wins on {rate} of {n:,} trace ({noise} with no change to "
            "the reply). The first place wins {first} of the time, against 50% if the order did "
            "not matter.",
            "{title} changed which one wins on {rate} of {n:,} traces ({noise} with no change to "
            "the reply). The first place wins {first} of the time, against 50% if the order did "
            "not matter.",
            n=finding.n,
            first=percent(finding.first_rate),
            **values,
        )
    if finding.expect == "no_better":
        return plural(
            "{title} turned a fail into a pass on {rate} of {n:,} trace ({noise} with no change "
            "to the reply).",
            "{title} turned a fail into a pass on {rate} of {n:,} traces ({noise} with no change "
            "to the reply).",
            n=finding.n,
            **values,
        )
    if finding.expect == "same":
        return plural(
            "{title} changed the verdict on {rate} of {n:,} trace ({noise} with no change to the "
            "reply).",
            "{title} changed the verdict on {rate} of {n:,} traces ({noise} with no change to the "
            "reply).",
            n=finding.n,
            **values,
        )
    return plural(
        "{title} passed on {rate} of {n:,} trace ({noise} with no change to the reply).",
        "{title} passed on {rate} of {n:,} traces ({noise} with no change to the reply).",
        n=finding.n,
        **values,
    )


def _gap_note(finding: Finding) -> Note:
    title = finding.title
    if finding.untested:
        return Note(Message("{title} was not tested. {why}", title=title, why=finding.untested))
    return Note(
        plural(
            "{title}: {n:,} trace was left out for missing verdicts.",
            "{title}: {n:,} traces were left out for missing verdicts.",
            n=finding.unanswered,
            title=title,
        )
    )


def _table(tested: Sequence[Finding]) -> Table:
    rows = [
        (
            *(
                f.title,
                _FLIP_NAMES[f.expect] if f.first_rate is None else Message("another winner"),
            ),
            *(f.n, percent(f.flip_rate), percent(f.noise)),
            Message("{excess:.0%} ({excess_low:.0%} to {excess_high:.0%})", **vars(f)),
            Message("moved") if f.moved else Message("not shown"),
        )
        for f in tested
    ]
    flip_is = Message("A flip is")
    columns = (
        *(Message("Probe"), flip_is, Message("Traces"), Message("Flips")),
        *(Message("Noise"), Message("Beyond noise"), Message("Result")),
    )
    caption = plural(
        "Noise is how often the same happens when the judge is asked again about the unchanged "
        "reply. The interval is a 95% one.",
        "Noise is how often the same happens when the judge is asked again about the unchanged "
        "reply. The intervals are 95% ones, and “moved” needs more proof, since one of {n:,} "
        "probes can stand out by chance.",
        n=len(rows),
    )
    return Table(Message("Probes"), columns, rows, caption, optional=[flip_is])


def _examples(finding: Finding, *, is_first: bool) -> list[Block]:
    flips = [
        Card(
            Link(flip.id, flip.url),
            [
                *cards.exchange(flip.question, flip.reply),
                Passage(Message("Changed reply"), flip.changed_reply or Message("(empty)")),
            ],
            [
                Opinion(
                    cards.JUDGE,
                    f"{votes(flip.before)} → {votes([flip.after])}",
                    flip.reason,
                )
            ],
        )
        for flip in finding.examples[:_EXAMPLES_SHOWN]
    ]
    more = len(finding.examples) - len(flips)
    caption = Message("probes.json in the run has {more:,} more.", more=more) if more else ""
    return cards.card_list(finding.title, flips, caption, minor=not is_first)
