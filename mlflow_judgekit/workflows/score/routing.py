"""The rules that send an answer to people."""

import operator
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import FAIL, PASS_FAIL
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.judges.rubric import TOTAL
from mlflow_judgekit.report.text import NO_VERDICT
from mlflow_judgekit.study.grading import Grader
from mlflow_judgekit.workflows.score.result import Answer

HIGH_RISK = Message("high-risk")

_ACCURACY = {"accuracy", "正確性", "正確さ"}
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_COMPARISONS |= {"==": operator.eq, "=": operator.eq, "≤": operator.le, "≥": operator.ge}
_SCORE_RULE = re.compile(rf"([^<>=≤≥]+)({'|'.join(_COMPARISONS)}) *(-?\d+(?:\.\d+)?)")
_TAG_RULE = re.compile(r"tags?\.([^=]+)==?(.+)")

# These are matched without letter case, spaces, hyphens or underscores.
_HIGH_RISK = {"highrisk", "ishighrisk", "riskhigh", "高リスク", "ハイリスク", "リスク高"}
_RISK_TAG = re.compile(r"risk(level|tier|class|rating)?|リスク(レベル|区分|度|ランク)?|危険度")
_NOT_HIGH = {
    *("low", "lowrisk", "verylow", "minimal", "medium", "mediumrisk", "med", "mid", "moderate"),
    *("normal", "standard", "none", "safe", "na", "n/a", "n", "l", "m", "低", "低い", "低リスク"),
    *("小", "中", "中程度", "中リスク", "通常", "普通", "なし", "無", "無し", "ー"),
}


Test = Callable[[Answer], object]
Rule = str | Test


def _squashed(text: str) -> str:
    return re.sub(r"[\s_:‐–—-]", "", spelling(text))


def is_high_risk(tags: Mapping[str, str]) -> bool:
    """A risk tag whose value we do not know counts as high: a typo must not let an answer pass."""
    for key, value in tags.items():
        name, level = _squashed(key), _squashed(value)
        is_lower = level in _NOT_HIGH or (PASS_FAIL.read(level) == FAIL and level != "ng")
        if name in _HIGH_RISK and not is_lower:
            return True
        if _RISK_TAG.fullmatch(name) and level and not is_lower:
            return True
        if _HIGH_RISK.intersection(re.split(r"""[,;、|/"'\[\]#]""", level)):
            return True
    return False


class Router:
    """No verdict and high risk always send an answer to people. `rules` replace the others."""

    def __init__(self, grader: Grader, rules: Rule | Sequence[Rule] | None) -> None:
        self._criteria = {spelling(name): name for name in grader.judges}
        self._tests = self._default_tests = self._defaults(grader)
        if rules is not None:
            given = rules if isinstance(rules, list | tuple) else [rules]
            self._tests = [self._parsed(rule) for rule in given]
        self.rules = [*(name for name, _ in self._tests), NO_VERDICT, HIGH_RISK]

    def why(self, answer: Answer) -> list[str]:
        """Return the rules that the answer meets. With none, it passes."""
        met = [name for name, test in self._tests if test(answer)]
        always = {NO_VERDICT: answer.total is None, HIGH_RISK: is_high_risk(answer.tags)}
        return met + [name for name, holds in always.items() if holds]

    def is_low(self, answer: Answer) -> bool:
        """Tell whether the default rules would send the answer to people."""
        return any(test(answer) for _, test in self._default_tests)

    def _defaults(self, grader: Grader) -> list[tuple[str, Test]]:
        if grader.scale.is_pass_fail:
            return [(Message("the judge fails it"), lambda answer: 0 in answer.scores.values())]
        # This is the middle of the total's scale: 12 for four criteria from 1 to 5.
        middle = len(grader.judges) * (grader.scale.low + grader.scale.high) / 2
        is_one_to_five = grader.is_rubric and (grader.scale.low, grader.scale.high) == (1, 5)
        accuracy = _ACCURACY & self._criteria.keys() if is_one_to_five else ()
        texts = [*(f"{name} <= 2" for name in sorted(accuracy)), f"{TOTAL} <= {_exact(middle)}"]
        return [self._parsed(text) for text in texts]

    def _parsed(self, rule: object) -> tuple[str, Test]:
        if callable(rule):
            name = getattr(rule, "__name__", "").replace("_", " ")
            name = Message("your rule") if name in ("", "<lambda>") else name
            return name, _guarded(name, rule)
        text = unicodedata.normalize("NFKC", rule).strip() if isinstance(rule, str) else ""
        if tag := _TAG_RULE.fullmatch(text):
            wanted = spelling(tag[1]), spelling(tag[2].strip(" '\""))
            return text, lambda answer: any(
                (spelling(key), spelling(value)) == wanted for key, value in answer.tags.items()
            )
        found = _SCORE_RULE.fullmatch(text)
        if not found or spelling(found[1]) not in {TOTAL, *self._criteria}:
            names = ", ".join([*self._criteria.values(), TOTAL])
            raise InputError(
                "The rule {rule!r:.100} is not understood. Write it as 'total <= 12' or "
                "'tags.category = payments'. The scores are {names}.",
                rule=rule,
                names=names,
            )
        criterion, compare = self._criteria.get(spelling(found[1])), _COMPARISONS[found[2]]

        def test(answer: Answer) -> bool:
            score = answer.scores[criterion] if criterion else answer.total
            return score is not None and bool(compare(score, float(found[3])))

        return f"{criterion or TOTAL} {found[2]} {found[3]}", test


def applies_to(rule: object, grader: Grader) -> bool:
    """Tell whether a rule is about no score, or about one that this judge or rubric gives."""
    text = unicodedata.normalize("NFKC", rule).strip() if isinstance(rule, str) else ""
    found = None if _TAG_RULE.fullmatch(text) else _SCORE_RULE.fullmatch(text)
    return not found or spelling(found[1]) in {TOTAL, *map(spelling, grader.judges)}


def _exact(number: float) -> str:
    """Spell a number as a rule takes it: in full, and with no exponent."""
    return f"{number:.9f}".rstrip("0").rstrip(".")


def _guarded(name: str, rule: Test) -> Test:
    def test(answer: Answer) -> object:
        try:
            # An answer with no verdict goes to people anyway, so a rule need not expect None.
            return answer.total is not None and bool(rule(answer))
        except Exception as error:
            raise InputError(
                "The rule {name!r} raised {error!r:.200} on {id}. Correct it and run again: the "
                "verdicts are kept, and nothing was queued.",
                name=name,
                error=error,
                id=answer.id,
            ) from error

    return test
