"""The method, on a simulated judge. benchmarks/alignment.py runs the same with more seeds."""

from dataclasses import replace
from functools import partial
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlflow_judgekit.core.case import Case, Label
from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.workflows.align.candidates import reason_drafts
from mlflow_judgekit.workflows.align.folds import Folds
from mlflow_judgekit.workflows.align.search import search
from mlflow_judgekit.workflows.align.selection import MAX_GUIDELINES, Chooser
from testbed.simulations import alignment as sim

SEEDS = st.integers(0, 10**6)


@pytest.mark.parametrize(("hints", "calls_a_label"), [(True, 8), (False, 10)])
def test_useful_guidelines_are_kept_and_harmful_ones_are_not(hints, calls_a_label):
    worlds = [sim.World(sim.mixed, seed, hints=hints) for seed in range(8)]
    results = [world.align(sim.TWENTY) for world in worlds]
    assert mean(text in result.returned for result in results for text in sim.USEFUL[:4]) >= 0.9
    assert not any(text in result.returned for result in results for text in sim.HARMFUL)
    assert {result.recommendation for result in results} == {"adopt"}
    assert max(world.calls for world in worlds) <= calls_a_label * 80


def test_twenty_labels_bring_most_of_the_gain():
    fresh = sim.World(sim.mixed, "fresh", n=2000)
    results = [sim.World(sim.mixed, seed, n=20).align(sim.EIGHT) for seed in range(30)]
    assert mean(fresh.gain(result.returned) for result in results) > 1.3 * fresh.gain(sim.EIGHT)


def test_harmful_guidelines_cost_little():
    fresh, worlds = sim.World(sim.harmful, "fresh", n=2000), range(30)
    results = [(w := sim.World(sim.harmful, s, n=30)).align(writer=sim.Writer(w)) for s in worlds]
    ours = mean(fresh.gain(result.returned) for result in results)
    assert ours >= mean(fresh.gain(result.candidates) for result in results) / 4


def test_guidelines_that_break_as_many_as_they_fix_are_rarely_called_better():
    results = [sim.World(sim.even, seed, n=50).align(sim.EVEN) for seed in range(34)]
    assert mean(result.comparison.decision == "better" for result in results) <= 0.06


@given(SEEDS, st.booleans())
def test_with_a_steady_judge_every_change_is_traced_to_its_guideline(seed, hints):
    world = sim.World(sim.crowded, seed, n=15, noise=0, hints=hints)
    effects = search(world, world.cases, PASS_FAIL, given=sim.ALL_ACTIVE).effects
    for text in sim.ALL_ACTIVE:
        fixed, broken = effects.alone(text)
        assert {*fixed, *broken} == {k for k, t in world.truths.items() if t.reversed_by == text}


@given(SEEDS)
def test_no_trace_is_verified_with_a_guideline_written_from_it(seed):
    world = sim.World(sim.memorised, seed, n=15, noise=0)
    result = world.align(writer=sim.Writer(world))
    assert len(result.findings.kept) == min(len(result.candidates), MAX_GUIDELINES)
    assert (result.comparison.fixed, result.comparison.broken) == (0, 0)


def test_verdicts_that_chose_are_not_reused_to_verify():
    world, chose = sim.World(sim.mixed, 0), []
    ask = world.ask

    def spying(questions):
        columns = ask(questions)
        if questions[0].phase != "verify":
            chose.extend(v for column in columns for row in column.verdicts.values() for v in row)
        return columns

    world.ask = spying
    sides = world.align(sim.EIGHT).verification.held_out.columns
    verified = {id(v) for side in sides for row in side.verdicts.values() for v in row}
    assert chose
    assert not verified & set(map(id, chose))


class Sweeping(sim.World):
    """One guideline decides every trace, and the rationale always names it."""

    def __init__(self, verdict):
        super().__init__(sim.mixed, 1, n=40, noise=0)
        self.sweeps = verdict

    def steady_verdict(self, key, guidelines):
        return (
            (self.sweeps, "Sweep.")
            if "Sweep." in guidelines
            else super().steady_verdict(key, guidelines)
        )


@pytest.mark.parametrize("verdict", ["pass", "fail"])
def test_a_sweeping_guideline_does_not_hide_the_useful_ones(verdict):
    assert Sweeping(verdict).align(["Sweep.", *sim.EIGHT]).returned == set(sim.USEFUL[:4])


class Paraphrased(sim.World):
    """Any reason about a card fixes every trace about one, and the judge gives no rationale."""

    def steady_verdict(self, key, guidelines):
        is_fixed = self.truths[key].reversed_by and any("card" in text for text in guidelines)
        return ("fail" if is_fixed else "pass"), None


@pytest.mark.parametrize("mistakes", [2, 3, 6])
def test_of_reasons_that_say_the_same_one_is_kept(mistakes):
    def draw(rng, number):
        return sim.Truth("fail", "pass", "card") if number < mistakes else sim.Truth("pass", "pass")

    world = Paraphrased(draw, 0, n=20, noise=0)
    write = partial(reason_drafts, lambda lesson: f"It asks for card {lesson.case.id}.", 20)
    assert len(search(world, world.cases, PASS_FAIL, write=write).kept) == 1


def test_a_reason_that_misses_its_own_case_is_tried_on_no_other():
    asked_about = set()

    class Watched(Paraphrased):
        def steady_verdict(self, key, guidelines):
            if "It is rude." in guidelines:
                asked_about.add(key)
            return super().steady_verdict(key, guidelines)

    def draw(rng, number):
        return sim.Truth("fail", "pass", "card") if number < 4 else sim.Truth("pass", "pass")

    def reason(lesson):
        return "It is rude." if lesson.case.id == "0" else f"It asks for card {lesson.case.id}."

    world = Watched(draw, 0, n=20, noise=0)
    found = search(world, world.cases, PASS_FAIL, write=partial(reason_drafts, reason, 20))
    assert asked_about == {"0"}
    assert sorted(found.changes()[0]) == ["0", "1", "2", "3"]


def test_row_order_changes_nothing():
    first, second = sim.World(sim.mixed, 3), sim.World(sim.mixed, 3)
    second.cases.reverse()
    one, other = first.align(sim.EIGHT), second.align(sim.EIGHT)
    assert (one.returned, one.comparison.p_value) == (other.returned, other.comparison.p_value)


def test_the_prompt_stops_growing():
    world = sim.World(lambda rng, i: sim.Truth("fail", "pass", f"G{i // 2}"), 0, n=40, noise=0)
    found = search(world, world.cases, PASS_FAIL, given=[f"G{i}" for i in range(20)])
    assert len(found.kept) == MAX_GUIDELINES
    dropped = [candidate for candidate in found.candidates if candidate.text not in found.kept]
    chooser = Chooser(found.effects, PASS_FAIL)
    assert all("A prompt takes" in chooser.why_dropped(c, found.kept) for c in dropped)


def test_copies_sessions_and_replies_to_one_question_are_held_out_together():
    label = (Label("pass"),)
    cases = [Case(str(n), f"Question {n}", f"Reply {n}", labels=label) for n in range(20)]
    cases[1] = replace(cases[0], id="1")
    cases[3] = replace(cases[3], inputs="question 2")
    cases[4:7] = [replace(case, session="s") for case in cases[4:7]]
    cases[7] = replace(cases[7], inputs="Question 6")
    folds = Folds.of(cases, PASS_FAIL)
    families = [{case.id for case in family} for family in folds.families if len(family) > 1]
    assert families == [set("01"), set("23"), set("4567")]
    assert all(any(family <= fold for fold in folds.held_out) for family in families)

    instructed = [replace(case, inputs="Review this reply.") for case in cases[8:]]
    assert len(Folds.of(instructed, PASS_FAIL).families) == 12
