"""A case to judge, what people said about it, and when two cases are the same."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from mlflow_judgekit.core import chat
from mlflow_judgekit.core.digest import digest, wording
from mlflow_judgekit.core.record import UNLISTED, Record
from mlflow_judgekit.core.scale import FAIL, PASS, Scale, Value
from mlflow_judgekit.core.turns import (
    ToolCall,
    Turn,
    as_one_exchange,
    before_last_reply,
    messages_of,
    transcript,
)

RANDOM = "random"
# Its only label corrects a judge's verdict that someone came across.
CORRECTION = "correction"
# Its label confirms a verdict, and people who disagreed with a verdict corrected it instead.
CONFIRMATION = "confirmation"
# The kinds of label. A second look is a vote that also wins a tie. A ruling outranks both.
VOTE, SECOND_LOOK, RULING = KINDS = ("vote", "second look", "ruling")
# A column or a tag with one of these names says which session a case is a turn of.
SESSION_NAMES = ("session", "session_id", "session id", "conversation_id", "セッション")


@dataclass(frozen=True)
class Label(Record):
    """One reviewer's latest valid label, spelled as they gave it."""

    value: Any
    reason: str = ""
    reviewer: str = ""
    # Format 1 read it from a file, and wrote "pass" for yes and true, and "fail" for no and false.
    may_be_rewritten: bool = field(default=False, compare=False, repr=False, metadata=UNLISTED)
    # One of KINDS. A case has at most one second look and one ruling.
    kind: str = VOTE

    @property
    def is_pass_or_fail_as_given(self) -> bool:
        return self.value in (PASS, FAIL) and not self.may_be_rewritten


@dataclass(frozen=True)
class Case(Record):
    """A row of a file, a trace, or a whole conversation.

    The judge is sent `inputs`, `outputs` and `expectations`, or a conversation's `turns`.
    """

    # Unique in its set: the trace id where there is a trace.
    id: str
    inputs: Any = None
    outputs: Any = None
    expectations: Mapping[str, Any] | None = None
    labels: tuple[Label, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    trace_id: str | None = None
    # The id that the case had in its file.
    case_id: str | None = None
    # How it came to be labelled. Anything but RANDOM means that it was chosen for a cause.
    picked: str = RANDOM
    timestamp_ms: int | None = None
    # The id of the conversation that it is, or is a turn of.
    session: str | None = None
    # The MLflow trace, where it was loaded, for scorers that read spans.
    trace: Any = field(default=None, repr=False, compare=False, metadata=UNLISTED)
    # Set only for a whole conversation, whose `trace_id` is that of its first turn.
    turns: tuple[Turn, ...] = ()
    # A trace's tool calls and retrievals, without their results.
    tool_calls: tuple[ToolCall, ...] = ()
    # A digest of what the agent did. It is empty if it did nothing, or the judge cannot see it.
    steps: str = ""

    @property
    def shown_id(self) -> str:
        """The id by which people know the case."""
        return self.case_id or self.id

    @cached_property
    def question(self) -> str:
        """What people read as the question: in a conversation, all before the last reply."""
        if self.turns:
            return transcript(before_last_reply(messages_of(self.turns, tools=True)))
        return chat.question(self.inputs)

    @cached_property
    def reply(self) -> str:
        """What people read as the reply: in a chat, the assistant's text."""
        return chat.reply(self.outputs)

    @cached_property
    def content(self) -> str:
        """A digest of exactly the text that a judge is sent."""
        if self.turns:
            return digest([[turn.content for turn in self.turns], self.expectations or None])
        return digest([self.inputs, self.outputs, self.expectations or None])

    @cached_property
    def full_content(self) -> str:
        """A digest of the content and the steps. A verdict holds only where this is equal."""
        return digest([self.content, self.steps]) if self.steps else self.content

    @cached_property
    def full_key(self) -> str:
        """A digest that all copies share. The same words after other steps are no copy."""
        return digest([self.key, self.steps]) if self.steps else self.key

    @cached_property
    def key(self) -> str:
        """A digest that all cases with the same words share.

        It covers the words of what was asked and of the reply. So it outlasts another file format,
        letter case or line end, a new reference, and a chat's system prompt, ids and timestamps.
        """
        if self.turns:
            return conversation_key(self.turns)
        text = None if isinstance(self.outputs, str) else chat.assistant_text(self.outputs)
        return digest([self._asked, wording(self.outputs if text is None else text)])

    @cached_property
    def question_key(self) -> str:
        """A digest that all replies to one question share. In a chat, every user turn counts."""
        return digest(self._asked)

    @cached_property
    def series(self) -> str | None:
        """A name that it shares with the other turns of its session, or other versions of its row.

        Two files may both have a row 1, so versions of a row must have the same question too.
        """
        if session := self._named_session():
            return session
        return digest([self.case_id, self.question_key]) if self.case_id and self.inputs else None

    def _named_session(self) -> str | None:
        tagged = (value for name, value in self.tags.items() if wording(name) in SESSION_NAMES)
        return self.session or next(tagged, None)

    @cached_property
    def _asked(self) -> str:
        if isinstance(self.inputs, str):
            return wording(self.inputs)
        words, attached = chat.user_turns(self.inputs), chat.attachments(self.inputs)
        return wording([*words, digest(attached)] if attached else words or self.inputs)

    @property
    def root_span_id(self) -> str | None:
        spans = self.trace.data.spans if self.trace else []
        return next((span.span_id for span in spans if span.parent_id is None), None)

    @property
    def votes(self) -> tuple[Label, ...]:
        """Each reviewer's own label. Only these show how far the reviewers agree."""
        return tuple(label for label in self.labels if label.kind == VOTE)

    @property
    def second_look(self) -> Label | None:
        return next((label for label in self.labels if label.kind == SECOND_LOOK), None)

    @property
    def ruling(self) -> Label | None:
        return next((label for label in self.labels if label.kind == RULING), None)

    def vote(self, scale: Scale) -> Value | None:
        """Return the label that counts: the ruling, or else the majority.

        A second look wins a tie, so it overturns one reviewer, but not two who agree. The result is
        None if the votes tie, or if a ruling or a second look is not on the scale.
        """
        if ruling := self.ruling:
            return scale.read(ruling.value)
        values = [scale.read(label.value) for label in self.labels]
        if not (again := self.second_look):
            return majority(values)
        if (value := scale.read(again.value)) is None:
            return None
        most = max(values.count(other) for other in values if other is not None)
        return value if values.count(value) == most else majority(values)

    def is_disputed(self, scale: Scale) -> bool:
        """Say whether the votes differ or outvote a second look, and no ruling has settled it."""
        vote, again = self.vote(scale), self.second_look
        if self.ruling and vote is not None:
            return False
        is_outvoted = again is not None and scale.read(again.value) not in (None, vote)
        return is_outvoted or len({scale.read(x.value) for x in self.votes} - {None}) > 1

    def before_second_look(self) -> "Case":
        """Return the case with its first labels, as if nobody had taken a second look."""
        return replace(self, labels=tuple(x for x in self.labels if x.kind != SECOND_LOOK))

    def read_on(self, scale: Scale) -> "Case":
        """Return the case with a pass/fail scale's classes in place of the reviewers' own words."""
        labels = (
            replace(label, value=scale.read(label.value) or label.value, may_be_rewritten=False)
            for label in self.labels
        )
        return replace(self, labels=tuple(labels))

    def reason(self, scale: Scale) -> str:
        """Return the reasons for the label that counts, one on each line, a ruling's first."""
        vote = self.vote(scale)
        ranked = sorted(self.labels, key=lambda label: -KINDS.index(label.kind))
        reasons = (label.reason for label in ranked if scale.read(label.value) == vote)
        return "\n".join(dict.fromkeys(filter(None, reasons)))


class Groupable(Protocol):
    """A case, or a stored record of one."""

    @property
    def full_key(self) -> str: ...
    @property
    def series(self) -> str | None: ...


def conversation(id: str, turns: Sequence[Turn], **fields: Any) -> Case:
    """Return a whole conversation as one case."""
    return Case(id, **as_one_exchange(turns), turns=tuple(turns), steps=steps_in(turns), **fields)


def steps_in(turns: Sequence[Turn]) -> str:
    calls = [call.to_dict() for turn in turns for call in turn.tool_calls]
    return digest(calls) if calls else ""


def conversation_key(turns: Sequence[Turn]) -> str:
    return digest(["conversation", wording(messages_of(turns))])


def groups_of(cases: Sequence[Groupable]) -> list[str]:
    """Name each case's group. Copies of a case, and the cases of one `series`, form one group.

    Two longer sessions are joined only if all their turns are copies. Otherwise one common greeting
    would chain every session into a single group.
    """
    series, turns = _series_of(cases), defaultdict(set)
    for name, case in zip(series, cases, strict=True):
        if name:
            turns[name].add(case.full_key)
    sessions = {session: digest(sorted(keys)) for session, keys in turns.items() if len(keys) > 1}
    session_of_turn = {
        key: group
        for session, group in sorted(sessions.items(), key=lambda item: item[1])
        for key in turns[session]
    }
    return [
        sessions.get(name or "") or session_of_turn.get(case.full_key, case.full_key)
        for name, case in zip(series, cases, strict=True)
    ]


def _series_of(cases: Sequence[Groupable]) -> list[str | None]:
    """Skip the slow digest of a row whose id no other case has, since it has no other version."""
    live = [case for case in cases if isinstance(case, Case)]
    if len(live) < len(cases):
        return [case.series for case in cases]
    times_used = Counter(case.case_id for case in live)
    return [c.series if times_used[c.case_id] > 1 else c._named_session() for c in live]


def majority(values: Iterable[Value | None]) -> Value | None:
    """Return the most common value. A tie, or no value at all, gives None."""
    given = [value for value in values if value is not None]
    if len(set(given)) < 2:
        return given[0] if given else None
    (first, most), (_, next_most) = Counter(given).most_common(2)
    return first if most > next_most else None
