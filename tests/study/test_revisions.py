"""Labels that change after an evaluation: what is reported, and what a decision rests on."""

from dataclasses import replace

import mlflow
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import RULING, SECOND_LOOK, Label
from mlflow_judgekit.core.scale import PASS_FAIL
from tests.support import graded
from tests.support.graded import OTHER, examples, judge

LABELS = examples(40, wrong=14)


@pytest.fixture(autouse=True)
def scripted(experiment, endpoint):
    endpoint.script = graded.script


def evaluate(labels, *rules):
    return jk.evaluate(judge(*rules), labels, repeats=1)


def gate(labels):
    return jk.gate(judge(), labels, repeats=1)


def verdict_on(case):
    return "pass" if "<pass>" in case.outputs else "fail"


def edited(cases):
    """Overwrite each label with the judge's verdict, as someone who edits a file would."""
    return [replace(case, labels=(Label(verdict_on(case)),)) for case in cases]


def looked_at(cases, kind=SECOND_LOOK):
    return [replace(c, labels=(*c.labels, Label(verdict_on(c), kind=kind))) for c in cases]


def test_it_counts_the_changes_since_the_last_evaluation_wherever_the_rows_moved():
    first = evaluate(LABELS)
    assert (first.label_changes, first.first_labels) == (None, None)
    now = [*examples(3, start=100), *LABELS[2:-4], *edited(LABELS[-4:])]
    now = [replace(case, id=f"row {row}") for row, case in enumerate(now)]
    second = evaluate(now)
    changes = {"since": first.run_id, "added": 3, "changed": 4, "removed": 2}
    assert second.label_changes.to_dict() == changes | {"removed_disagreements": 0}
    assert "3 added, 4 changed, and 2 removed" in second.to_markdown()
    assert jk.load_evaluation(second.run_id).to_dict() == second.to_dict()
    third = evaluate(now)
    assert "since the last evaluation" not in third.to_markdown()
    assert (third.revised, third.first_labels.kappa) == (4, second.first_labels.kappa)


def test_copies_with_different_labels_are_no_change_in_another_order():
    twin = replace(LABELS[0], id="twin", labels=(Label("fail"),))
    evaluate([*LABELS, twin])
    again = evaluate([twin, *LABELS])
    assert (again.label_changes.changed, again.revised) == (0, 0)


def test_labels_edited_to_match_the_judge_do_not_make_it_trusted():
    first = evaluate(LABELS)
    # Neither an evaluation on other cases nor asking again makes it forget.
    assert evaluate(examples(10, start=100)).label_changes is None
    for _ in range(2):
        result = gate(edited(LABELS))
        assert (result.kappa, result.status) == (1, "inconclusive")
        assert result.evaluation.first_labels.kappa == first.kappa
    assert "agrees well" not in result.evaluation.to_markdown()
    assert jk.gate(first.run_id, edited(LABELS)).status == "inconclusive"
    assert jk.gate(result.run_id).status == "inconclusive"


def test_labels_corrected_before_any_evaluation_count_in_full():
    assert gate(edited(LABELS)).passed


def test_a_second_look_counts_as_far_as_it_covers_the_labels_that_the_judge_agreed_with():
    # No evaluation is stored here, as in CI, but a second look shows that there was one.
    assert gate([*LABELS[:40], *looked_at(LABELS[40:])]).status == "inconclusive"
    most = gate([*LABELS[:4], *looked_at(LABELS[4:])])
    assert most.passed
    whole = gate(looked_at(LABELS))
    assert whole.evaluation.evidence.without_uneven_revisions == []
    assert (whole.evaluation.revised, list(whole.evaluation.second_look)) == (14, [])


def test_an_earlier_even_check_does_not_excuse_later_edits():
    evaluate(LABELS)
    confirmed = [replace(c, labels=(*c.labels, replace(c.labels[0], reviewer="b"))) for c in LABELS]
    evaluate(confirmed)
    assert gate([*confirmed[:40], *looked_at(confirmed[40:], RULING)]).status == "inconclusive"


def test_rulings_on_all_disputes_count_in_full():
    def disputed(case):
        label = case.vote(PASS_FAIL)
        votes = zip((label, label, OTHER[label]), "abc", strict=True)
        return replace(case, labels=tuple(Label(value, "", name) for value, name in votes))

    disputes = list(map(disputed, LABELS[34:]))
    evaluate([*LABELS[:34], *disputes])
    assert gate([*LABELS[:34], *looked_at(disputes, RULING)]).passed


def test_an_honest_second_look_costs_no_trust_that_both_sets_of_labels_give():
    labels = examples(60, wrong=6)
    assert gate(labels).passed
    # It finds three mistakes among the six disputed labels, and two among six of the others.
    turned = [
        replace(c, labels=(*c.labels, Label(OTHER[verdict_on(c)], kind=SECOND_LOOK)))
        for c in [*labels[:2], *labels[63:]]
    ]
    result = gate([*turned, *looked_at(labels[2:6]), *labels[6:60], *looked_at(labels[60:63])])
    thinned, first = result.evaluation.evidence.without_uneven_revisions
    assert thinned.figures.decisive[1] < 0.6 < first.figures.decisive[1]
    assert result.passed


def test_disputes_that_a_judge_prompted_do_not_count_in_full_once_ruled_on():
    twice = [replace(c, labels=(*c.labels, replace(c.labels[0], reviewer="b"))) for c in LABELS]
    first = evaluate(twice)
    challenged = [*twice[:40], *looked_at(twice[40:])]
    second = evaluate(challenged)
    assert (second.kappa, len(second.consensus.disputes)) == (first.kappa, 14)
    ruled = looked_at(challenged[40:], RULING)
    assert gate([*twice[:40], *ruled]).status == "inconclusive"
    assert gate([*looked_at(twice[:40]), *ruled]).passed


def test_rulings_after_a_second_look_at_every_label_count_in_full():
    twice = [replace(c, labels=(*c.labels, replace(c.labels[0], reviewer="b"))) for c in LABELS]
    evaluate(looked_at(twice))
    assert gate([*looked_at(twice[:40]), *looked_at(looked_at(twice[40:]), RULING)]).passed


def test_revisions_that_count_against_the_judge_always_count():
    labels = examples(40)
    assert gate(labels).passed
    turned = [replace(c, labels=(Label(OTHER[verdict_on(c)]),)) for c in labels[:16]]
    assert gate([*turned, *labels[16:]]).status == "not_trusted"


def test_labels_edited_to_match_a_candidate_do_not_make_it_better():
    labels = examples(40, hard=10)
    evaluate(labels, "Slip.")
    hard = [replace(c, labels=(Label(OTHER[verdict_on(c)]),)) for c in labels[40:]]
    revised = [*labels[:40], *hard]
    comparison = jk.compare(judge(), judge("Slip."), revised, repeats=1)
    assert (comparison.fixed, comparison.decision) == (10, "inconclusive")
    assert "revised after an evaluation" in comparison.reason
    assert not jk.gate(judge("Slip."), revised, baseline=judge(), repeats=1).passed


def test_leaving_out_relabelled_cases_does_not_make_a_candidate_better():
    # The candidate is right on the first six hard cases, and wrong on the other six.
    labels = examples(40, hard=12)
    turned = [replace(c, labels=(Label(OTHER[verdict_on(c)]),)) for c in labels]
    first = [*labels[:40], *turned[40:46], *labels[46:]]
    baseline = evaluate(first)
    comparison = jk.compare(baseline, evaluate([*labels[:40], *turned[40:]], "Slip."))
    assert (comparison.fixed, comparison.broken, comparison.decision) == (6, 0, "inconclusive")


def test_it_says_when_the_removed_labels_were_disagreements():
    evaluate(LABELS)
    assert "disagreed with 14 of those left out" in evaluate(LABELS[:38]).to_markdown()


def test_an_evaluation_that_kept_no_history_serves_as_one():
    first = evaluate(LABELS)
    mlflow.MlflowClient().delete_tag(first.run_id, "judgekit.labels")
    assert evaluate(edited(LABELS)).revised == 14


def test_the_report_lists_the_labels_worth_a_second_look():
    evaluation = evaluate(LABELS)
    assert {case.id for case in evaluation.second_look} == {case.id for case in LABELS[40:]}
    assert "Labels worth a second look (5 of 14)" in evaluation.to_markdown()
