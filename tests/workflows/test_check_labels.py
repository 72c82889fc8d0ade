import json

import mlflow_judgekit as jk
from tests.support.labelling import app_trace, cases, feedback


def ids(flagged):
    return [case.id for case in flagged]


def test_each_kind_of_problem_is_found():
    rows = cases(6, reviewer="abe", reason="Curt.")
    rows[1]["reason"] = ""
    rows += [
        rows[2] | {"reviewer": "mori", "label": "fail"},
        rows[3] | {"reviewer": "mori", "label": "pass"},
        rows[3] | {"reviewer": "sato"},
        rows[4] | {"id": "opposite", "label": "fail"},
        rows[5] | {"id": "copy"},
    ]
    check = jk.check_labels(rows)
    assert (check.n, check.balance) == (7, {"fail": 5, "pass": 2})
    assert ids(check.fails_without_reason) == ["c1"]
    assert (ids(check.conflicts), ids(check.ties)) == (["c2", "c3"], ["c2"])
    assert (ids(check.labelled_both_ways), ids(check.copies)) == (["c4", "opposite"], ["copy"])
    assert check.reviewers == {"abe": 8, "mori": 2, "sato": 1}
    assert json.loads(json.dumps(check.to_dict()))["enough"] is False
    assert "Reviewers in conflict" in str(check)


def test_enough_labels_depends_on_the_rarer_class():
    assert jk.check_labels(cases(100)).enough
    few = jk.check_labels(cases(20))
    assert not few.enough
    assert jk.check_labels(cases(20 + 2 * few.labels_needed)).enough
    lopsided = jk.check_labels(cases(6) + cases(100, label="pass")[6:])
    assert not lopsided.enough
    assert lopsided.labels_needed > few.labels_needed
    one_class = jk.check_labels(cases(100, label="pass"))
    assert (one_class.enough, one_class.margin, one_class.labels_needed) == (False, None, None)


def test_a_typo_in_the_ui_and_a_reused_id_are_listed(experiment):
    jk.import_labels(cases(2), "tone")
    jk.import_labels(cases(1, outputs="reworded"), "tone")
    trace_id = app_trace()
    feedback(trace_id, "psas")
    check = jk.check_labels("tone")
    assert (check.n, ids(check.off_scale), ids(check.reused_ids)) == (3, [trace_id], ["c0", "c0"])


def test_copies_are_told_by_their_words_and_another_reference_may_change_a_label():
    def chat(key, system, label, **more):
        turns = [{"role": "system", "content": system}, {"role": "user", "content": "Refund?"}]
        return {"id": key, "inputs": {"messages": turns}, "outputs": "Yes.", "label": label, **more}

    rows = [chat("a", "Hi.", "pass"), chat("b", "Hello.", "pass")]
    check = jk.check_labels([*rows, chat("c", "Hi.", "fail", reference="No.", reason="Wrong.")])
    assert (ids(check.copies), ids(check.labelled_both_ways)) == (["b"], [])
    assert "**Question:** Refund?\n- **Reply:** Yes." in check.to_markdown()
    assert ids(jk.check_labels([rows[0], chat("d", "Hey.", "fail")]).labelled_both_ways) == [
        "a",
        "d",
    ]
