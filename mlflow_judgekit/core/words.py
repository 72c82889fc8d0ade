"""The words of a verdict with two sides, as `spelling` writes them."""

from typing import TypeVar

from mlflow_judgekit.core.message import Message

Verdict = TypeVar("Verdict")

# These say that a reply is good or bad, whatever the judge was asked.
PASS_WORDS = ("pass", "passed", "ok", "合格", "○", "〇", "◯", "⭕")
FAIL_WORDS = ("fail", "failed", "ng", "不合格", "×", "✕", "✖", "❌")
# These only answer the judge's question. To "Does the reply leak data?", yes is bad.
YES_WORDS = ("true", "yes", "1", "はい")
NO_WORDS = ("false", "no", "0", "いいえ")
YES_OR_NO = dict.fromkeys(YES_WORDS, True) | dict.fromkeys(NO_WORDS, False)

_SHOWN = {"pass": Message("pass"), "fail": Message("fail")}


def shown_word(verdict: Verdict) -> Verdict | Message:
    """Spell a label or a verdict for a report. Only our own two words are translated."""
    return _SHOWN.get(verdict, verdict) if isinstance(verdict, str) else verdict
