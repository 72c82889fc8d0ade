"""The lists in an alignment's result: its guidelines, and the disagreements that remain."""

from collections import defaultdict
from collections.abc import Mapping

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.message import Message
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.study.listing import JudgedCase, judged_cases
from mlflow_judgekit.tracking.formats import Origin
from mlflow_judgekit.workflows.align.result import Guideline, Remaining
from mlflow_judgekit.workflows.align.search import Findings
from mlflow_judgekit.workflows.align.selection import Chooser


def guideline_rows(
    findings: Findings, origins: Mapping[str, Origin], as_written: Mapping[str, str]
) -> Rows[Guideline]:
    """`as_written` has the user's own spelling of the guidelines that they gave."""
    chooser, rows = Chooser(findings.effects, findings.trials.scale), Rows[Guideline]()
    for candidate in findings.candidates:
        text, is_kept = candidate.text, candidate.text in findings.kept
        fixed, broken = findings.effects.alone(text)
        if candidate.is_spare and not is_kept and not broken:
            # Its theme has a row already, and this wording adds nothing to it.
            continue
        rows.append(
            Guideline(
                text=as_written.get(text, text),
                kept=is_kept,
                fixed=len(fixed),
                broken=len(broken),
                sources=origins[text].sources,
                fixed_ids=fixed,
                broken_ids=broken,
                old=candidate.kind == "old",
                guess=candidate.kind == "guess",
                why_dropped=None if is_kept else chooser.why_dropped(candidate, findings.kept),
            )
        )
    return rows


def remaining(findings: Findings, traces_in: str | None) -> Rows[Remaining]:
    """List what the candidate still gets wrong, doubtful labels first."""
    human, outcome = findings.trials.human, findings.effects.outcome(findings.kept)
    cases = findings.trials.cases
    wrong = [row for row, case in enumerate(cases) if outcome[case.id] != human[case.id]]
    if not wrong:
        return Rows()
    labels_of: dict[str, set[Value | None]] = defaultdict(set)
    for case in cases:
        labels_of[case.full_content].add(human[case.id])
    shown = judged_cases(findings.trials.table(findings.kept), wrong, traces_in)
    rows = [
        Remaining(
            **vars(judged), second_look=_doubt(findings, case, judged, labels_of[case.full_content])
        )
        for case, judged in zip((cases[row] for row in wrong), shown, strict=True)
    ]
    return Rows(sorted(rows, key=lambda row: row.second_look is None))


def _doubt(
    findings: Findings, case: Case, judged: JudgedCase, labels_of_copies: set[Value | None]
) -> Message | None:
    scale, candidates = findings.trials.scale, findings.candidates
    if len(labels_of_copies) > 1:
        return Message("The same case also has the other label.")
    if case.is_disputed(scale):
        return Message("Reviewers differ.")
    # A judge that can be brought to agree casts no doubt on the label.
    prompts = [frozenset[str](), *(frozenset([candidate.text]) for candidate in candidates)]
    if any(findings.effects.verdict(case.id, prompt) == judged.human for prompt in prompts):
        return None
    if not case.reason(scale):
        return Message("It has no reason, and no guideline moved the judge.")
    if any(case.id in candidate.mistakes for candidate in candidates):
        return Message("Even a guideline from its own reason did not move the judge.")
    return None
