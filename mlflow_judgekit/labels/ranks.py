"""Which of a trace's labels count, and the feedback name under which each kind is stored.

A ruling and a second look have names of their own. A review queue prefills the reviewer's earlier
answer to a question and then overrides it, so under the label's name they would destroy a vote.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from mlflow_judgekit.core.case import RULING, SECOND_LOOK, VOTE, Label
from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.labels.files.rows import UNNAMED_REVIEWER
from mlflow_judgekit.tracking.feedback_names import feedback_name

# Without sign-in, MLflow gives these ids to whoever uses the trace pane and a review queue.
ANONYMOUS = ("User", "default")
_SUFFIXES = {VOTE: "", SECOND_LOOK: ": second look", RULING: ": ruling"}
_SEPARATORS = re.compile(r"[\s_\-:()]")


class Given(NamedTuple):
    label: Label
    # A person gave or edited it in MLflow. Otherwise it is as an import wrote it.
    by_hand: bool


def stored_name(name: str, kind: str) -> str:
    return feedback_name(name, _SUFFIXES[kind])


@lru_cache
def kinds_by_name(name: str) -> Mapping[str, str]:
    """Return the kind of label that each of these labels' feedback names holds."""
    return {stored_name(name, kind): kind for kind in _SUFFIXES}


def labels_name(stored: str) -> str:
    """Return the name of the labels that feedback of this name belongs to."""
    return stored.removesuffix(_SUFFIXES[RULING]).removesuffix(_SUFFIXES[SECOND_LOOK])


@lru_cache(maxsize=1024)
def meant_name(written: str, name: str) -> str | None:
    """Return the one of the labels' feedback names that `written` is, but for case and spacing."""
    return next((own for own in kinds_by_name(name) if _folded(own) == _folded(written)), None)


def _folded(name: str) -> str:
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())


def meaning(value: object) -> object:
    """Return what all spellings of one label share."""
    return PASS_FAIL.read(value) or spelling(value)


def person(reviewer: str) -> str:
    """Return the same name for all of MLflow's anonymous ids."""
    return ANONYMOUS[0] if reviewer in ANONYMOUS else reviewer


def standing(oldest_first: Iterable[Given]) -> tuple[Label, ...]:
    """Return each person's vote, then the latest second look and the latest ruling, if any."""
    votes: dict[str, Given] = {}
    final: dict[str, Label] = {}
    for given in oldest_first:
        label, again = given.label, final.get(SECOND_LOOK)
        if label.kind != VOTE:
            final[label.kind] = label
        elif given.by_hand and again and person(again.reviewer) == person(label.reviewer):
            # Whoever took the second look has changed their mind again. The first labels stay.
            final[SECOND_LOOK] = replace(label, kind=SECOND_LOOK)
        else:
            votes.pop(label.reviewer, None)
            votes[label.reviewer] = given
    own = sorted(_with_one_anonymous(list(votes.values())), key=lambda label: label.reviewer)
    return (*own, *(final[kind] for kind in (SECOND_LOOK, RULING) if kind in final))


def votes_after_ruling(oldest_first: Iterable[Given]) -> int:
    """Count the people who tried to correct a ruling with a plain label, which changes nothing."""
    ruling: Label | None = None
    later: dict[str, bool] = {}
    for label, by_hand in oldest_first:
        if label.kind == RULING:
            ruling, later = label, {}
        elif ruling and by_hand:
            later[person(label.reviewer)] = meaning(label.value) != meaning(ruling.value)
    return sum(later.values())


def _with_one_anonymous(votes: list[Given]) -> list[Label]:
    """The latest anonymous vote replaces the other, and an imported one that names no reviewer."""
    labels = [given.label for given in votes]
    anonymous = [given for given in votes if given.label.reviewer in ANONYMOUS]
    if not anonymous:
        return labels
    # Nothing shows which of two anonymous votes from a file came later, so both stay.
    kept = [g.label for g in anonymous if g.by_hand][-1:] or [g.label for g in anonymous]
    nameless = [label for label in labels if label.reviewer in (*ANONYMOUS, UNNAMED_REVIEWER)]
    named = [label for label in labels if label not in nameless]
    return [*named, *(_with_a_reason(label, nameless) for label in kept)]


def _with_a_reason(label: Label, replaced: list[Label]) -> Label:
    """A label that only confirms an earlier one keeps that one's reason."""
    agreeing = (x.reason for x in reversed(replaced) if meaning(x.value) == meaning(label.value))
    return replace(label, reason=label.reason or next(filter(None, agreeing), ""))
