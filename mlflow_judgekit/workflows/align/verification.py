"""Cross-fitting: judge each fold afresh, with guidelines written and chosen on the other folds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from mlflow_judgekit.calling.recent import Purpose
from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.digest import digest, wording
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.table import Column, VerdictTable
from mlflow_judgekit.study.comparison import JudgeComparison, compare_judges, withheld
from mlflow_judgekit.study.evidence import evidence_in
from mlflow_judgekit.tracking.formats import Origin
from mlflow_judgekit.workflows.align.chance import selection_p_value
from mlflow_judgekit.workflows.align.search import Findings
from mlflow_judgekit.workflows.align.selection import Chooser
from mlflow_judgekit.workflows.align.trials import Judging, Question

# A judge that wavers is verified twice over, if the whole alignment then stays within this.
CALLS_A_LABEL = 8

Prompt = tuple[str, ...]


@dataclass(frozen=True)
class Verification:
    # Every case, with a column for the original and one for the candidate.
    held_out: VerdictTable
    comparison: JudgeComparison
    selection_p_value: float
    # Where each candidate came from, by its text.
    origins: Mapping[str, Origin]


def verify(
    judging: Judging,
    findings: Findings,
    blank: VerdictTable,
    old: Mapping[str, Origin],
    *,
    max_calls: int | None = None,
    traces_in: str | None = None,
) -> Verification:
    """Fill in `blank`, which has a column for the original and one for the candidate."""
    choices = {fold: _choice_without(findings, fold) for fold in findings.folds.held_out}
    plan = _plan(findings, choices, old)
    most_calls = min(CALLS_A_LABEL * len(plan), max_calls or CALLS_A_LABEL * len(plan))
    one_pass = sum(len(set(sides)) for sides in plan.values())
    is_repeated = findings.trials.has_wavered() and judging.calls + 2 * one_pass <= most_calls
    if findings.kept or findings.old:
        held_out = _ask(judging, blank, plan, repeats=2 if is_repeated else 1)
    else:
        held_out = _unchanged(findings, blank)

    evidence = evidence_in(held_out)
    ids = [case.id for case in evidence.table.cases]
    pools = {
        fold: [c.text for c in findings.candidates if c.text_without(fold)] for fold in choices
    }
    groups = dict(zip(ids, evidence.table.groups, strict=True))
    p_value = selection_p_value(findings.effects, findings.old, pools, groups)
    evidence = replace(
        evidence, basis="cross_fitted", held_out=frozenset(ids), selection_p_values=[0.0, p_value]
    )
    (comparison,) = compare_judges(evidence, traces_in)
    if findings.kept == findings.old:
        reason = Message("No change to the guidelines helped, so the prompt is as it was.")
        comparison = withheld(comparison, reason, labels_needed=None)
    return Verification(held_out, comparison, p_value, _origins(findings, choices) | dict(old))


def _unchanged(findings: Findings, blank: VerdictTable) -> VerdictTable:
    """With no guideline before or after there is no gain to verify, so no call is made.

    Only each case's first verdict is shown, since the search repeats a call when it is wrong.
    """
    searched = findings.trials.table(findings.old)
    first = {case.id: searched.verdicts(case)[:1] for case in blank.cases}
    return replace(blank, columns=[Column(column.judge, first) for column in blank.columns])


def _choice_without(findings: Findings, fold: frozenset[str]) -> dict[str, str]:
    """Choose on the other folds. Map each chosen text to the wording that this fold may use."""
    usable = {c.text: text for c in findings.candidates if (text := c.text_without(fold))}
    pool = [candidate for candidate in findings.candidates if candidate.text in usable]
    kept = Chooser(findings.effects, findings.trials.scale, fold).choose(pool)
    return {text: usable[text] for text in findings.trials.ordered(kept)}


def _plan(
    findings: Findings,
    choices: Mapping[frozenset[str], Mapping[str, str]],
    old: Mapping[str, Origin],
) -> dict[str, tuple[Prompt, Prompt]]:
    """Return each case's guidelines, before and after."""
    plan: dict[str, tuple[Prompt, Prompt]] = {}
    for family in findings.folds.families:
        chosen = next(choice for fold, choice in choices.items() if family[0].id in fold)
        keys = {key for case in family for key in _author_keys(case)}
        fair = {text: _old_without(text, origin, keys) for text, origin in old.items()}
        after = (fair.get(text, usable) for text, usable in chosen.items())
        sides = _prompt(fair.values()), _prompt(after)
        plan |= {case.id: sides for case in family}
    return plan


def _author_keys(case: Case) -> set[str]:
    """Return every key under which a record, of any format, may name this case."""
    format_1 = {digest(wording(case.inputs)), digest(wording(case.outputs)), case.content}
    return {case.question_key, case.key} | format_1


def _old_without(text: str, origin: Origin, keys: set[str]) -> str:
    """Return an old guideline in words that owe nothing to a family, or "" if there are none."""
    if stand_ins := {origin.stand_ins[key] for key in keys if key in origin.stand_ins}:
        return stand_ins.pop() if len(stand_ins) == 1 else ""
    # With no stand-ins recorded, each author led to these very words without the others.
    return "" if origin.authors and keys.issuperset(origin.authors) else text


def _prompt(texts: Iterable[str]) -> Prompt:
    return tuple(dict.fromkeys(filter(None, texts)))


def _ask(
    judging: Judging, blank: VerdictTable, plan: Mapping[str, Sequence[Prompt]], repeats: int
) -> VerdictTable:
    """Where a case's two prompts are equal, one set of verdicts serves both sides."""
    wanted: dict[Prompt, list[Case]] = defaultdict(list)
    cases = {case.id: case for case in blank.cases}
    for key, sides in plan.items():
        for prompt in dict.fromkeys(sides):
            wanted[prompt].append(cases[key])
    # Nothing is reused, since people write reasons and guidelines from an evaluation's verdicts.
    questions = [
        Question(prompt, asked, repeats, "verify", Purpose.ALONE)
        for prompt, asked in wanted.items()
    ]
    answers = dict(zip(wanted, judging.ask(questions), strict=True))
    columns = [
        Column(column.judge, {key: answers[plan[key][side]].verdicts[key] for key in plan})
        for side, column in enumerate(blank.columns)
    ]
    return replace(blank, columns=columns)


def _origins(
    findings: Findings, choices: Mapping[frozenset[str], Mapping[str, str]]
) -> dict[str, Origin]:
    keys, origins = findings.folds.author_keys, {}
    for candidate in findings.candidates:
        written_from = candidate.wordings[0].authors
        authors = written_from or findings.effects.alone(candidate.text)[0]
        origins[candidate.text] = Origin(
            sources=candidate.sources,
            authors=tuple(sorted({keys[key] for key in authors})),
            stand_ins={
                keys[key]: choice.get(candidate.text, "")
                for fold, choice in choices.items()
                for key in sorted(written_from & fold)
            },
        )
    return origins
