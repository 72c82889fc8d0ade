"""Which answers each probe changes, and the calls that this takes."""

import inspect
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlflow.genai.scorers import Scorer

from mlflow_judgekit.calling.fields import Fields, require_single_replies
from mlflow_judgekit.calling.runner import Batch
from mlflow_judgekit.core.case import Case, groups_of
from mlflow_judgekit.core.errors import InputError, require_count
from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.scale import FAIL, PASS, Scale
from mlflow_judgekit.core.skipped import Skipped, tally
from mlflow_judgekit.judges.parts import parts_of
from mlflow_judgekit.study.sample import Sample
from mlflow_judgekit.workflows.probe.pairs import (
    POSITION,
    GivenPair,
    Pair,
    look_like_pairs,
    name_the_pair,
    pair_for,
)
from mlflow_judgekit.workflows.probe.probes import OTHER_ANSWER, Change, Probe, catalogue

MAX_SAMPLE = 1000
MAX_REPEATS = 20
_SAME_GROUP = (
    Message("further copies of a case, and further turns of a session"),
    Message("Nothing: each counts once."),
)


@dataclass(frozen=True)
class ProbeTest:
    probe: Probe
    # The cases with their answers changed, under their own ids.
    changed: Sequence[Case]
    # What the probe needs. It is shown if no answer could be changed.
    needs: str
    # Set if the change swaps two answers, and with them the meaning of two verdicts.
    pair: Pair | None = None


@dataclass(frozen=True)
class Design:
    sample: Sample
    tests: Sequence[ProbeTest]
    # The cases that at least one probe changes.
    originals: Sequence[Case]
    # One for the originals, and then one for each test.
    batches: Sequence[Batch]
    skipped: Sequence[Skipped]
    # A `sample` that would take in more of the labelled cases, if there are any more.
    larger_sample: int | None


def design_for(
    judge: Scorer,
    labels: Any,
    extra: Mapping[str, Change] | None,
    must_fail: Mapping[str, Change] | None,
    only: Sequence[str] | None,
    sample: int,
    repeats: int,
    pair: GivenPair = None,
) -> Design:
    """The options are those of `probe`."""
    _check_sizes(sample, repeats)
    reads_question = bool(_fields_read(judge) & {"inputs", "expectations"})
    labelled = Sample.for_judge(judge, labels)
    scale = labelled.scale
    # The order of digests is a shuffle that the order of rows cannot change.
    cases = sorted(labelled.cases, key=lambda case: case.content)
    group_of = dict(zip((case.id for case in cases), groups_of(cases), strict=True))
    pools = _pools(cases, group_of, scale, sample)
    passed = [case for case in cases if case.vote(scale) == PASS]
    donors = _one_per_group(passed, group_of) if reads_question else []
    found = pair_for(judge.name, scale, cases, pair)
    has_pairs = found is not None or (pair is None and look_like_pairs(cases))
    tests = [
        _swap_test(probe, found, pools["same"])
        if has_pairs and probe.name == POSITION
        else _test(probe, pools, scale)
        for probe in catalogue(donors, extra, must_fail, only, has_pairs=has_pairs)
    ]
    used = {case.id for test in tests for case in test.changed}
    if not used:
        title, needs = tests[0].probe.title, tests[0].needs
        raise InputError("No probe can be tried. {title}: {needs}", title=title, needs=needs)
    originals = [case for case in cases if case.id in used]
    batches = [
        Batch(judge, [_with_outputs(case, case.outputs) for case in originals], repeats),
        *(Batch(judge, test.changed, 1, test.probe.name) for test in tests),
    ]
    repeated = tally(Counter({_SAME_GROUP: len(cases) - len(set(group_of.values()))}))
    larger = min(2 * sample, MAX_SAMPLE)
    has_more = len(_pools(cases, group_of, scale, larger)["same"]) > len(pools["same"])
    skipped = [*labelled.skipped, *repeated]
    return Design(labelled, tests, originals, batches, skipped, larger if has_more else None)


def _pools(
    cases: Sequence[Case], group_of: Mapping[str, str], scale: Scale, size: int
) -> dict[str, list[Case]]:
    """Return the cases for each kind of probe. The test needs them to be independent."""
    if scale.kind != "pass_fail":
        return {"same": _one_per_group(cases, group_of)[: 2 * size]}
    failed = _one_per_group((c for c in cases if c.vote(scale) == FAIL), group_of)[:size]
    passed = (case for case in cases if case.vote(scale) == PASS)
    both = _one_per_group([*failed, *passed], group_of)[: len(failed) + size]
    # A plain failure is held against the noise on failed answers, as far as there are any.
    return {"no_better": failed, "same": both, "fail": both[:size]}


def _one_per_group(cases: Iterable[Case], group_of: Mapping[str, str]) -> list[Case]:
    first: dict[str, Case] = {}
    for case in cases:
        first.setdefault(group_of[case.id], case)
    return list(first.values())


def _test(probe: Probe, pools: Mapping[str, Sequence[Case]], scale: Scale) -> ProbeTest:
    if probe.expect == "no_better" and scale.kind != "pass_fail":
        # On this scale it is not known which way is better, so any change is a flip.
        probe = replace(probe, expect="same")
    pairs = ((case, probe.change(case)) for case in pools.get(probe.expect, ()))
    changed = [_with_outputs(case, outputs) for case, outputs in pairs if outputs != case.outputs]
    return ProbeTest(probe, changed, _needs(probe, scale))


def _swap_test(probe: Probe, pair: Pair | None, cases: Sequence[Case]) -> ProbeTest:
    if pair is None:
        unknown = Message("It is not known which verdict prefers which answer.")
        return ProbeTest(probe, [], joined(unknown, name_the_pair()))
    swaps = ((case, pair.swapped(case)) for case in cases)
    changed = [swapped for case, swapped in swaps if swapped and swapped.content != case.content]
    return ProbeTest(probe, changed, Message("It needs cases whose two answers differ."), pair)


def _needs(probe: Probe, scale: Scale) -> Message:
    if probe.expect == "fail" and scale.kind != "pass_fail":
        return Message("It needs a judge that answers pass or fail.")
    if probe.name == OTHER_ANSWER:
        return Message(
            "It needs a judge that reads the question, and passed answers to other ones."
        )
    if probe.expect == "no_better":
        return Message("It needs answers that people failed, with text that it can change.")
    return Message("It needs answers with text that it can change.")


def _with_outputs(case: Case, outputs: Any) -> Case:
    """The new case has no trace, since that would show the judge the original answer."""
    return Case(case.id, case.inputs, outputs, case.expectations)


def _check_sizes(sample: int, repeats: int) -> None:
    require_count("sample", sample)
    require_count("repeats", repeats)
    if sample > MAX_SAMPLE:
        raise InputError(
            "sample can be at most {limit:,}, not {sample:,}.", limit=MAX_SAMPLE, sample=sample
        )
    # It takes two runs to see any noise.
    if not 2 <= repeats <= MAX_REPEATS:
        raise InputError(
            "repeats must be from 2 to {limit}, not {given:,}.", limit=MAX_REPEATS, given=repeats
        )


def _fields_read(judge: Scorer) -> set[str]:
    """Return the fields that the judge reads, and refuse one that would not see a change."""
    require_single_replies(judge)
    read = set(Fields(judge).needed)
    if "trace" in read:
        raise InputError(
            "{name!r} reads the trace, which would still hold the original answer. Probe a judge "
            "of {{{{ inputs }}}} and {{{{ outputs }}}} instead.",
            name=judge.name,
        )
    for part in parts_of(judge):
        declares = hasattr(part, "template_variables") or hasattr(part, "required_columns")
        if not declares and len(parts_of(part)) == 1:
            read.update(inspect.signature(part.__call__).parameters)
    if "outputs" not in read:
        raise InputError(
            "{name!r} does not read outputs, so no probe could move it.", name=judge.name
        )
    return read
