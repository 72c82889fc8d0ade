"""Cases as cards, for every verb that lists them."""

from collections.abc import Sequence

from mlflow_judgekit.core import chat
from mlflow_judgekit.core.case import Label
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.scale import FAIL, PASS, Value
from mlflow_judgekit.core.words import shown_word
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import (
    Block,
    Card,
    CardGroup,
    Cards,
    Link,
    Opinion,
    Passage,
    Tone,
)
from mlflow_judgekit.study.listing import JudgedCase, ListedCase, Theme, themes_among

PEOPLE, JUDGE = Message("People"), Message("Judge")
_TOOL_CALLS = Message("Tool calls")
_HOW_GROUPED = Message("Grouped by similar wording. Each title is one reviewer's reason.")
_SPEAKERS = {"user": Message("User"), "assistant": Message("Assistant"), "tool": _TOOL_CALLS}


def exchange(question: str, reply: str) -> list[Passage]:
    return [Passage(Message("Question"), question), Passage(Message("Reply"), reply)]


def case_card(case: ListedCase, *opinions: Opinion) -> Card:
    link = case_link(case) if isinstance(case, JudgedCase) else Link(case.id, case.url)
    if case.conversation:
        return Card(link, _spoken(case.conversation), opinions)
    question, reply = exchange(case.question, case.reply)
    # A chat request also holds what was said before the question, which is its last user message.
    said = chat.history(case.inputs)
    asked = max((place for place, m in enumerate(said) if m["role"] == "user"), default=0)
    earlier = _spoken([message for message in said[:asked] if message["role"] != "tool"])
    tools = [Passage(_TOOL_CALLS, case.tool_calls)] if case.tool_calls else []
    return Card(link, [question, *tools, reply], opinions, earlier)


def _spoken(messages: Sequence[dict[str, str]]) -> list[Passage]:
    return [Passage(_SPEAKERS[m["role"]], m["content"]) for m in messages]


def judged_card(case: JudgedCase, *further: Opinion) -> Card:
    judge = Opinion(JUDGE, sections.votes(case.votes), case.judge_reason, tone_of(case.judge))
    return case_card(case, people_opinion(case.human, case.human_reason), judge, *further)


def people_opinion(label: Value, reason: str) -> Opinion:
    return Opinion(PEOPLE, shown_word(str(label)), reason, tone_of(label))


def tone_of(verdict: Value | None) -> Tone:
    return "good" if verdict == PASS else "bad" if verdict == FAIL else "neutral"


def label_opinions(labels: Sequence[Label]) -> list[Opinion]:
    return [
        Opinion(
            label.reviewer or Message("Reviewer {n}", n=n),
            shown_word(str(label.value)),
            label.reason,
        )
        for n, label in enumerate(labels, 1)
    ]


def case_link(case: JudgedCase) -> Link:
    marked_id = f"{case.id} *" if case.seen else case.id
    return Link(marked_id, case.url)


def learned_from_caption(cases: Sequence[JudgedCase]) -> str:
    is_marked = any(case.seen for case in cases)
    return Message("* The judge learned from this trace.") if is_marked else ""


def card_list(
    title: str, cards: Sequence[Card], caption: str = "", whole: str = "", *, minor: bool = False
) -> list[Block]:
    """Return one block of these cards, or none. `whole` says where any that are cut can be read."""
    return [Cards(title, [CardGroup(cards)], caption, whole, minor)] if cards else []


def disagreement_cards(
    title: str,
    cases: Sequence[JudgedCase],
    whole: str,
    *,
    themes: Sequence[Theme] | None = None,
    minor: bool = False,
) -> list[Block]:
    """Show each case with both verdicts and both reasons, under the themes that several share."""
    themes = themes_among(cases) if themes is None else themes
    cards = {case.row: judged_card(case) for case in cases}
    is_mixed = len({case.human for case in cases}) > 1
    groups = [
        CardGroup([cards.pop(row) for row in theme.rows], _theme_title(theme, is_mixed))
        for theme in themes
        if theme.n > 1
    ]
    caption = joined(_HOW_GROUPED if groups else None, learned_from_caption(cases))
    if cards:
        others = plural("{n:,} other case", "{n:,} other cases", n=len(cards))
        groups.append(CardGroup(list(cards.values()), others if groups else "", is_rest=True))
    return [Cards(title, groups, caption, whole, minor)] if cases else []


def _theme_title(theme: Theme, names_label: bool) -> Message:
    values = {"n": theme.n, "reason": " ".join(theme.title.split())}
    if names_label:
        return Message(
            "{n:,} cases labelled {label}: {reason}", label=shown_word(theme.human), **values
        )
    return Message("{n:,} cases: {reason}", **values)
