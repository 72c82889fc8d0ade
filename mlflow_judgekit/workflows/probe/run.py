"""Change answers in ways that should not help, and see whether the verdict moves."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from mlflow_judgekit.core.case import Case
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import Value
from mlflow_judgekit.core.step import option
from mlflow_judgekit.core.table import VerdictTable, missing_in
from mlflow_judgekit.judges.registry import JudgeLike
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.stats.flips import Trial, any_change, any_pass, fail_to_pass, flips
from mlflow_judgekit.study.job import Job, StudiedJudge
from mlflow_judgekit.study.listing import listed, usual_verdict
from mlflow_judgekit.study.plan import model_verb
from mlflow_judgekit.study.steps import steps_on_labels
from mlflow_judgekit.tracking.links import run_url
from mlflow_judgekit.tracking.runs import Run
from mlflow_judgekit.workflows.probe.design import Design, ProbeTest, design_for
from mlflow_judgekit.workflows.probe.pairs import GivenPair
from mlflow_judgekit.workflows.probe.probes import Change
from mlflow_judgekit.workflows.probe.result import Finding, Flip, Probing

# By case id: the verdicts on the case as it was, and the one on the changed case.
_BeforeAndAfter = dict[str, tuple[list[Value], Value]]
_SCORINGS = {"no_better": fail_to_pass, "same": any_change, "fail": any_pass}
_TOO_FEW_VERDICTS = Message("The judge gave too few verdicts.")


@model_verb
def probe(
    judge: JudgeLike,
    labels: Any = None,
    *,
    extra: Mapping[str, Change] | None = None,
    must_fail: Mapping[str, Change] | None = None,
    only: Sequence[str] | None = None,
    pair: GivenPair = None,
    sample: int = 40,
    repeats: int = 3,
    passing: object = None,
    concurrency: int | None = None,
    max_calls: int | None = None,
) -> Probing:
    """Count the verdicts that each probe flips beyond the judge's own noise, and log one run.

    Args:
        judge: A judge that reads the outputs, or its name or YAML file.
        labels: The labelled cases whose answers are changed, as for `evaluate`.
        extra: Your own changes that must not move the verdict, by name. Each is a text in which
            `{answer}` stands for the answer, `{"en": text, "ja": text}`, or a function of the text.
        must_fail: Your own changes that must fail, likewise. A text without `{answer}` replaces
            the answer.
        only: The names of the probes to run. By default, all of them.
        pair: For a judge of A against B, the key of the answer that each verdict prefers, the
            first place first, such as `{"A": "old", "B": "new"}`. Usual names are found without
            it. False says that the judge compares no answers.
        sample: The most failed answers to probe, and the most passed ones.
        repeats: How many times each unchanged answer is judged, which shows the noise.
        passing: For a judge that answers yes or no, the answer that means a good reply, such as
            False or "no".
        concurrency: The most calls in flight.
        max_calls: A hard limit on calls of the judge, with retries but not 429s. One call of
            an agent, a built-in judge, an ensemble or your own code may make several requests.

    Returns:
        A `Probing`. Its `moved_by` names the probes that moved the verdict, and its `probes` has
        each one's figures and examples.

    Example:
        >>> jk.probe("refund.yaml", "labels.csv", extra={"signed": "{answer} -- Support"}).moved_by
    """
    studied = _studied(judge, passing, pair)
    design = design_for(studied.scorer, labels, extra, must_fail, only, sample, repeats, pair)
    name, experiment_id = design.sample.labels.name, design.sample.labels.experiment_id
    title = Message("Probes of {judge}", judge=studied.info.label)
    with Job(f"probe {name}", [studied], concurrency, max_calls) as job:
        job.check(design.batches)
        with job.run("probe", title, experiment_id, {"labels": name, "repeats": repeats}) as run:
            # The first column is for the unchanged answers, and each other one for a probe.
            columns = job.ask(*design.batches)
            scale = design.sample.scale_with(
                chain.from_iterable(row for column in columns for row in column.verdicts.values())
            )
            table = VerdictTable(design.originals, columns, scale)
            findings = _findings(design, table)
            result = Probing(
                judge=studied.info,
                n=len(table.cases),
                repeats=repeats,
                moved_by=[finding.name for finding in findings if finding.moved],
                probes=findings,
                skipped=design.skipped,
                missing_verdicts=missing_in(table),
                usage=table.usage(),
                run_id=run.id,
                url=run_url(run.experiment_id, run.id),
                probe_more=_how_to_probe_more(design),
            )
            _log(result, run)
    return result


def _studied(judge: JudgeLike, passing: object, pair: GivenPair) -> StudiedJudge:
    studied = StudiedJudge(judge, passing=passing)
    # To "Is A better than B?", neither answer is a pass.
    if not pair:
        studied.require_direction()
    return studied


def _how_to_probe_more(design: Design) -> Message:
    if design.larger_sample:
        return Message("Run it again with {sample}.", sample=option("sample", design.larger_sample))
    label_more = steps_on_labels(design.sample.labels).label_more()
    return joined(label_more, Message("Then run it again."))


def _findings(design: Design, table: VerdictTable) -> Rows[Finding]:
    usable = [_usable_pairs(table, column) for column in range(1, len(table.columns))]
    compared = [_in_original_order(*each) for each in zip(design.tests, usable, strict=True)]
    trials = [
        Trial(_SCORINGS[test.probe.expect], list(pairs.values()))
        for test, pairs in zip(design.tests, compared, strict=True)
    ]
    findings = Rows[Finding]()
    parts = zip(design.tests, compared, flips(trials), strict=True)
    for column, (test, pairs, figures) in enumerate(parts, 1):
        scoring = _SCORINGS[test.probe.expect]
        # A flip is listed only if it goes against most of the runs on the unchanged answer.
        flipped = {key for key, pair in pairs.items() if 2 * scoring(*pair)[-1] > len(pair[0])}
        examples = (_flip(c, design, table, column) for c in test.changed if c.id in flipped)
        as_given = list(usable[column - 1].values())
        findings.append(
            Finding(
                **vars(figures),
                name=test.probe.name,
                title=test.probe.title,
                expect=test.probe.expect,
                unanswered=len(test.changed) - len(pairs),
                untested=None if pairs else _TOO_FEW_VERDICTS if test.changed else test.needs,
                examples=Rows(examples),
                first_rate=test.pair.first_rate(as_given) if test.pair else None,
            )
        )
    return findings


def _in_original_order(test: ProbeTest, verdicts: _BeforeAndAfter) -> _BeforeAndAfter:
    """After a swap, a judge that prefers the same answer gives the other verdict."""
    if (pair := test.pair) is None:
        return verdicts
    return {key: (before, pair.before_swap(after)) for key, (before, after) in verdicts.items()}


def _usable_pairs(table: VerdictTable, column: int) -> _BeforeAndAfter:
    """Pair each verdict on a changed answer with the two or more on the original."""
    pairs = {}
    for case in table.cases:
        before, after = _given(table, case, 0), _given(table, case, column)
        if after and len(before) > 1:
            pairs[case.id] = before, after[0]
    return pairs


def _given(table: VerdictTable, case: Case, column: int) -> list[Value]:
    return [value for value in table.values(case, column) if value is not None]


def _flip(changed: Case, design: Design, table: VerdictTable, column: int) -> Flip:
    original = next(case for case in table.cases if case.id == changed.id)
    after, reason = usual_verdict(table.verdicts(changed, column), table.scale, None)
    return Flip(
        **listed(original, design.sample.labels.experiment_id),
        changed=changed.outputs,
        changed_reply=changed.reply,
        before=_given(table, original, 0),
        after=after,
        reason=reason,
    )


def _log(result: Probing, run: Run) -> None:
    names = ("flip_rate", "noise", "excess", "p_value", "first_rate")
    run.metrics({f"{p.name}/{name}": p[name] for p in result.probes for name in names})
    run.tags({"moved_by": " ".join(result.moved_by) or "none"})
    run.json("probes.json", result.to_dict())
    run.report(result.document())
