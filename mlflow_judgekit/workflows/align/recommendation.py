"""What to do next. `adopt` needs proof, and `try` needs only to be the better bet."""

from dataclasses import dataclass
from typing import Literal

from mlflow_judgekit.core.message import Message
from mlflow_judgekit.study.comparison import JudgeComparison
from mlflow_judgekit.study.labels_needed import ToProve, labels_needed
from mlflow_judgekit.workflows.align.search import Findings
from mlflow_judgekit.workflows.align.selection import Chooser

# A few guidelines may each meet their theme only once in the labels, and still be right. If this
# many are new, their fixes should carry over to held-out cases, by this share at least.
_MANY_GUIDELINES = 6
_CARRIED_OVER = 0.25


@dataclass(frozen=True)
class Recommendation:
    action: Literal["adopt", "try", "keep"]
    reason: Message
    labels_needed: int | None = None


def recommend(findings: Findings, comparison: JudgeComparison) -> Recommendation:
    if comparison.decision == "better":
        return Recommendation(
            "adopt",
            Message("A test on traces that the guidelines did not come from proves the gain."),
        )
    if objection := _objection(findings, comparison):
        return Recommendation("keep", objection)
    promising = Message("That is promising, but not yet proved.")
    # Held-out verdicts understate a gain whose themes are rare, so the fixes say how large it is.
    aim = ToProve(change=_change_in_kappa(findings), measured_on=len(findings.folds.families))
    return Recommendation("try", promising, labels_needed(aim).count)


def _objection(findings: Findings, comparison: JudgeComparison) -> Message | None:
    fixed, broken = findings.changes()
    if len(fixed) <= len(broken):
        if findings.effects.outcome(findings.old) == findings.effects.human:
            return Message("The judge already agrees with every label.")
        return Message("No change to the guidelines helped.")
    if comparison.kappa_delta is None:
        return Message("But too few labels were drawn at random to show whether it does harm.")
    gain = comparison.fixed - comparison.broken
    lowers_kappa = comparison.broken and comparison.kappa_delta < 0
    if gain < 0:
        return Message(
            "But on traces that the guidelines did not come from, it breaks more than it fixes."
        )
    if lowers_kappa or comparison.decision == "worse":
        return Message(
            "But on traces that the guidelines did not come from, the change does more harm than "
            "good."
        )
    if len(findings.kept - findings.old) >= _MANY_GUIDELINES and gain < _CARRIED_OVER * len(fixed):
        return Message("But the guidelines seem to help only on the traces that they came from.")
    return None


def _change_in_kappa(findings: Findings) -> float:
    effects = findings.effects
    kappa = Chooser(effects, findings.trials.scale).kappa
    return kappa(effects.outcome(findings.kept)) - kappa(effects.outcome(findings.old))
