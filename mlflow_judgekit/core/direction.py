"""Which of a judge's two answers means a good reply, and reading labels accordingly."""

from collections.abc import Iterable

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import FAIL, PASS, PASS_FAIL, Answer, Scale
from mlflow_judgekit.core.spelling import spelling
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.words import FAIL_WORDS, PASS_WORDS, YES_OR_NO

TRUE_FALSE = Scale("yes_no", ("false", "true"))
YES_NO = Scale("yes_no", ("no", "yes"))
SOME_SAY_PASS = Message("So it cannot be matched with labels or verdicts that say pass or fail.")


def _give_passing() -> Message:
    return Message(
        "Name the answer that means a good reply: {yes} or {no}, or the key passing in the "
        "judge's YAML file.",
        yes=option("passing", "yes"),
        no=option("passing", "no"),
    )


def direction_needed(judge: str, why: Message | None = None) -> InputError:
    problem = Message(
        "{judge!r} answers yes or no (true or false), and either could mean a good reply.",
        judge=judge,
    )
    return InputError(joined(problem, why, _give_passing()))


def yes_or_no(raw: object) -> bool | None:
    """Return True for any spelling of yes, False for any of no, and None for all else."""
    return YES_OR_NO.get(spelling(raw))


def said(raw: object) -> object:
    """Return what all spellings of one label share, whether yes is good or bad."""
    is_yes = yes_or_no(raw)
    return PASS_FAIL.read(raw) or spelling(raw) if is_yes is None else is_yes


def says_good_or_bad(raw: object) -> bool:
    """Tell whether a value is a word such as "pass" or "NG", which needs no direction."""
    return spelling(raw) in (*PASS_WORDS, *FAIL_WORDS)


def yes_no_scale(answers: Iterable[object]) -> Scale | None:
    """Return the scale of these answers if most are yes or no. 0 and 1 may be scores instead."""
    words = [word for answer in answers if (word := spelling(answer))]
    found = [word for word in words if word in YES_OR_NO and not word.isdigit()]
    if 2 * len(found) <= len(words):
        return None
    return TRUE_FALSE if found[0] in TRUE_FALSE.classes else YES_NO


def directed(scale: Scale | None, passing: object) -> Scale:
    """Return the pass/fail scale on which `passing` is the pass. None is a scale not yet known."""
    is_two_sided = scale is None or scale.is_two_sided
    if is_two_sided and says_good_or_bad(passing) and PASS_FAIL.read(passing) == PASS:
        if scale is None or scale.kind == "pass_fail":
            return scale or PASS_FAIL
    elif is_two_sided and (is_yes := yes_or_no(passing)) is not None:
        is_number = spelling(passing).isdigit() and not (scale and scale.kind == "yes_no")
        own = scale if scale and scale.kind == "yes_no" else yes_no_scale([passing]) or YES_NO
        no, yes = (0, 1) if is_number else map(own.answer_for, own.classes)
        return _passing_second((no, yes) if is_yes else (yes, no))
    elif scale and len(scale.classes) == 2 and not is_two_sided:
        first, second = scale.classes
        if (good := scale.read(passing)) is not None:
            return _passing_second((first, second) if good == second else (second, first))
    raise InputError(
        "passing must be the good one of a judge's two answers, such as False or 'no', and "
        "{passing!r:.60} is not. The answers here are: {scale}.",
        passing=passing,
        scale=scale or YES_NO,
    )


def _passing_second(answers: tuple[Answer, Answer]) -> Scale:
    return Scale(PASS_FAIL.kind, PASS_FAIL.classes, answers)


def is_reversed(scale: Scale) -> bool:
    """Tell whether yes means a failure, against the convention of MLflow's own judges."""
    return scale.kind == "pass_fail" and scale.read(True) == FAIL


def in_own_words(raw: object) -> Answer | None:
    """Give a two-sided label one spelling, without deciding whether yes is good."""
    if (is_yes := yes_or_no(raw)) is None:
        return PASS_FAIL.read(raw)
    return YES_NO.read(raw) if yes_no_scale([raw]) == YES_NO else is_yes
