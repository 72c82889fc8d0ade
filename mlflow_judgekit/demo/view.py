"""The demo's story, told from its results: the policy, the misses, the guidelines, the outcome."""

import shlex
import shutil
import sysconfig
from collections.abc import Sequence

from mlflow_judgekit import stats
from mlflow_judgekit.calling.local import is_local
from mlflow_judgekit.core.message import Message, joined, plural
from mlflow_judgekit.core.outcomes import count_for
from mlflow_judgekit.core.scale import FAIL, PASS
from mlflow_judgekit.core.step import option
from mlflow_judgekit.demo.result import Demo
from mlflow_judgekit.judges.prompt import FAIL_IF, RULES, items_under
from mlflow_judgekit.report.document import (
    Block,
    Cell,
    Code,
    Document,
    Headline,
    Link,
    Note,
    Table,
    Tone,
)
from mlflow_judgekit.report.figures import estimate
from mlflow_judgekit.report.missing import missing_blocks
from mlflow_judgekit.report.opening import mistakes, out_of_judged
from mlflow_judgekit.report.result import view
from mlflow_judgekit.report.sections import GOOD_KAPPA, conclusion
from mlflow_judgekit.study.listing import JudgedCase
from mlflow_judgekit.study.themes import themes_of
from mlflow_judgekit.tracking.links import report_url
from mlflow_judgekit.workflows.align.result import Guideline

# The story shows this many of each, and the full reports have the rest.
_MISSES = 2
_KEPT = 5

_TONES: dict[str, Tone] = {"better": "good", "worse": "bad", "inconclusive": "unsure"}
_REGISTERED = {
    "better": Message("Version 2 is better, and these cases prove it. It is registered."),
    "inconclusive": Message(
        "Version 2 is registered to be tried. These cases do not prove it better or worse."
    ),
    "worse": Message(
        "Version 2 was registered on the alignment's advice, but these cases prove it worse. Go "
        "back to version 1."
    ),
}
_NOT_REGISTERED = {
    "better": Message(
        "The alignment advised against the guidelines, so they were not registered. Yet these "
        "cases prove that they help."
    ),
    "inconclusive": Message(
        "Version 1 stays. The alignment advised against the guidelines, and these cases do not "
        "prove them better or worse."
    ),
    "worse": Message(
        "Version 1 stays. The alignment advised against the guidelines, and these cases prove "
        "that they do harm."
    ),
}


@view.register
def _document(result: Demo) -> Document:
    about = Message(
        "A coffee shop wants a judge to check its support replies. The cases are model-written "
        "and model-labelled, and the judge is {model}.",
        model=result.model,
    )
    blocks = [
        Note(about),
        _policy(result),
        _misses(result),
        *_guidelines(result),
        *_outcome(result),
        *missing_blocks(result.comparison.missing_verdicts),
        *_full_reports(result),
    ]
    return Document(Message("Can this refund judge be trusted?"), blocks, uncut=True)


def _policy(result: Demo) -> Table:
    """Show the part of the policy that the judge reads. A local model reads only statements."""
    judge, title = result.alignment.original, Message("1. The written policy is version 1")
    if is_local(judge):
        heading, column = FAIL_IF, Message("Fail a reply if")
    else:
        heading, column = RULES, Message("Rule")
    return Table(title, [column], [[item] for item in items_under(heading, judge.instructions)])


def _misses(result: Demo) -> Block:
    evaluation = result.evaluation
    missed = [case for case in evaluation.disagreements if case.human == FAIL]
    bad, good = (count_for(evaluation.outcomes, label) for label in (FAIL, PASS))
    title = Message(
        "2. It missed {missed} of {bad} real failures, and rejected {rejected} of {good} good "
        "replies",
        missed=bad.wrong,
        bad=bad.judged,
        rejected=good.wrong,
        good=good.judged,
    )
    rows = [(case.reply, case.human_reason) for case in _typical(missed)]
    columns = Message("A reply that it missed"), Message("Why it fails")
    return Table(title, columns, rows) if rows else Headline(title)


def _typical(cases: Sequence[JudgedCase]) -> list[JudgedCase]:
    """Return one case from each of the largest themes in the reasons."""
    themes = themes_of([case.human_reason for case in cases])
    return [cases[theme[0]] for theme in themes[:_MISSES]]


def _guidelines(result: Demo) -> list[Block]:
    tried = result.alignment.guidelines
    if not tried:
        return [Headline(Message("3. Alignment found no guideline to try"))]
    kept = sorted((g for g in tried if g.kept), key=lambda g: g.broken - g.fixed)
    # The rejection with most to teach is that of the guideline which did the most harm.
    dropped = (g for g in tried if not g.kept)
    rejected = max(dropped, key=lambda g: (g.broken, -g.fixed), default=None)
    title = plural(
        "3. Alignment tried {n} guideline from the labels' reasons, and kept {kept}",
        "3. Alignment tried {n} guidelines from the labels' reasons, and kept {kept}",
        n=len(tried),
        kept=len(kept),
    )
    rows = [_guideline_row(g) for g in [*kept[:_KEPT], *([rejected] if rejected else [])]]
    columns = Message("Guideline"), Message("Fixed"), Message("Broken"), Message("Outcome")
    legend = Message("Fixed counts the wrong verdicts that became right, and Broken the reverse.")
    blocks: list[Block] = [Table(title, columns, rows, legend)]
    if rejected:
        blocks.append(Note(Message("Why that one was rejected: {why}", why=rejected.why_dropped)))
    return blocks


def _guideline_row(guideline: Guideline) -> Sequence[Cell]:
    outcome = Message("Kept") if guideline.kept else Message("Rejected")
    return guideline.text, guideline.fixed, guideline.broken, outcome


def _outcome(result: Demo) -> list[Block]:
    comparison = result.comparison
    sides = {Message("Version 1"): comparison.baseline}
    if result.registered:
        sides[Message("Version 2")] = comparison.candidate
        verdict = _REGISTERED[comparison.decision]
    elif result.alignment.diff:
        sides[Message("With the guidelines")] = comparison.candidate
        verdict = _NOT_REGISTERED[comparison.decision]
    else:
        # Both sides are one judge, so any difference between them is chance.
        verdict = Message("No guideline was kept, so version 1 stays.")
    columns = Message("Judge"), *mistakes(comparison.baseline), Message("Kappa (95% interval)")
    table = Table(
        Message("4. The test: {total} cases that it did not learn from", total=comparison.n),
        columns,
        [_judge_row(name, figures) for name, figures in sides.items()],
        Message("Kappa is agreement with the labels: 0 is chance, and 1 is perfect."),
    )
    tone = _TONES[comparison.decision] if result.registered else "unsure"
    return [table, Headline(verdict, tone), Note(_how_far_to_trust(result))]


def _how_far_to_trust(result: Demo) -> Message:
    comparison = result.comparison
    is_new = result.registered and comparison.decision != "worse"
    figures = comparison.candidate if is_new else comparison.baseline
    values = {"version": 2 if is_new else 1, "minimum": GOOD_KAPPA}
    if conclusion(figures).tone == "good":
        return Message(
            "Version {version} can be trusted: its kappa is above {minimum:g}.", **values
        )
    untrusted = Message(
        "Do not trust version {version} yet: its kappa is not shown to be above {minimum:g}.",
        **values,
    )
    limits = Message(
        "This small model cannot count days or do sums. Try another with {model}.",
        model=option("model"),
    )
    return joined(untrusted, limits if is_local(result.alignment.original) else None)


def _judge_row(name: Message, figures: stats.Agreement) -> Sequence[Cell]:
    counts = map(out_of_judged, mistakes(figures).values())
    return name, *counts, estimate(figures.kappa, figures.kappa_low, figures.kappa_high)


def _full_reports(result: Demo) -> list[Block]:
    # The environment that `make demo` builds is not on the user's PATH.
    mlflow = shutil.which("mlflow", path=sysconfig.get_path("scripts")) or "mlflow"
    start = shlex.join([mlflow, "ui", "--backend-store-uri", result.tracking_uri])
    runs = {
        Message("Every miss"): result.evaluation.run_id,
        Message("Every guideline"): result.alignment.run_id,
        Message("The test"): str(result.comparison.run_id),
    }
    experiment_id = result.evaluation.context.experiment_id
    return [
        Code(Message("To read the full reports, start MLflow"), start),
        *(Note("", Link(name, report_url(experiment_id, run))) for name, run in runs.items()),
    ]
