"""A label can be corrected and a dispute settled, and nobody's label is changed for it."""

import shlex
from contextlib import nullcontext

import mlflow
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import KINDS, RULING, SECOND_LOOK, VOTE, Case, Label
from mlflow_judgekit.core.scale import PASS_FAIL
from mlflow_judgekit.core.step import in_terminal
from mlflow_judgekit.labels import searching
from mlflow_judgekit.labels.assessments import ON_OTHER_SPAN
from mlflow_judgekit.labels.loading import only_label_name
from mlflow_judgekit.labels.ranks import ANONYMOUS, Given, standing
from mlflow_judgekit.labels.updating import DELETED_LABEL, KEPT_LABEL, REPLACED_RULING
from mlflow_judgekit.tracking.trace_client import TraceClient
from tests.support.labelling import app_trace, cases, causes, feedback, substance

pytestmark = pytest.mark.usefixtures("experiment")

TEXT = {"id": "c1", "inputs": "q", "outputs": "a"}
TIE = [
    TEXT | {"label": "pass", "reviewer": "abe", "reason": "Fine."},
    TEXT | {"label": "fail", "reviewer": "mori", "reason": "Curt."},
]
VOTES = (Label("pass", "Fine.", "abe"), Label("fail", "Curt.", "mori"))


def only():
    (case,) = jk.load_labels("tone")
    return case


def stored_on(case):
    found = mlflow.get_trace(case.trace_id).info.assessments
    return sorted((a.name, a.source.source_id, str(a.value), a.valid) for a in found)


@pytest.mark.parametrize(("first", "then"), [("User", "default"), ("default", "User")])
def test_the_anonymous_ids_are_one_person_whose_latest_label_counts(first, then):
    trace_id = app_trace()
    feedback(trace_id, True, "Kind.", by=first)
    feedback(trace_id, False, "Curt after all.", by=then)
    assert only().labels == (Label(False, "Curt after all.", then),)


def test_an_anonymous_label_overrules_an_unnamed_import_however_often_it_is_imported():
    rows = cases(1, reason="Fine.")
    (case,) = jk.import_labels(rows, "tone")
    feedback(case.id, False, "Curt.")
    before = stored_on(case)
    again = jk.import_labels(rows, "tone")
    assert causes(again) == {KEPT_LABEL[0]: 1}
    assert again[0].labels == only().labels == (Label(False, "Curt.", "User"),)
    assert stored_on(case) == before
    assert ("tone", "imported", "pass", True) in before


def test_a_label_that_confirms_an_import_keeps_its_reason():
    rows = cases(1, reason="Fine.")
    (case,) = jk.import_labels(rows, "tone")
    feedback(case.id, True)
    assert only().labels == (Label(True, "Fine.", "User"),)
    again = jk.import_labels(rows, "tone")
    assert (again.labels_unchanged, causes(again)) == (1, {})


def test_a_named_reviewer_neither_overrules_nor_is_overruled():
    (case,) = jk.import_labels(cases(1), "tone")
    feedback(case.id, False, by="abe")
    assert [label.reviewer for label in only().votes] == ["abe", "imported"]
    feedback(case.id, True)
    assert [label.reviewer for label in only().votes] == ["User", "abe"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["pass", "fail"]),
            st.sampled_from(["User", "default", "imported", "abe", "mori"]),
            st.sampled_from(KINDS),
        ),
        min_size=1,
    )
)
def test_whatever_the_history_a_ruling_or_second_look_never_ties(history):
    labels = [Label(value, "", who, kind=kind) for value, who, kind in history]
    case = Case("c", labels=standing(Given(x, x.reviewer != "imported") for x in labels))
    assert sum(label.reviewer in ANONYMOUS for label in case.votes) <= 1
    if rulings := [label for label in labels if label.kind == RULING]:
        assert case.vote(PASS_FAIL) == rulings[-1].value
        unruled = (Given(x, x.reviewer != "imported") for x in labels if x.kind != RULING)
        assert case.votes == Case("c", labels=standing(unruled)).votes
    if any(label.kind != VOTE for label in labels):
        assert case.vote(PASS_FAIL) is not None


def test_a_change_of_mind_after_a_second_look_leaves_the_first_label():
    trace_id = app_trace()
    feedback(trace_id, True, by="default")
    feedback(trace_id, False, name="tone: second look", by="default")
    assert (only().vote(PASS_FAIL), only().before_second_look().vote(PASS_FAIL)) == ("fail", "pass")
    feedback(trace_id, "pass", "It was right.")
    assert only().labels == (
        Label(True, "", "default"),
        Label("pass", "It was right.", "User", kind=SECOND_LOOK),
    )


@pytest.mark.parametrize(
    ("rows", "ruling"),
    [
        ([*TIE, {"id": "c1", "ruling": "NG", "reviewer": "lead", "reason": "No apology."}], None),
        ([TIE[0] | {"ruling": "fail"}, TIE[1]], Label("fail", "", "imported", kind=RULING)),
        ([row | {"Ruling": "fail"} for row in TIE], Label("fail", "", "imported", kind=RULING)),
    ],
    ids=["a row of its own", "beside a vote", "on every row"],
)
def test_a_ruling_in_a_file_settles_a_tie_and_keeps_the_votes(rows, ruling):
    ruling = ruling or Label("fail", "No apology.", "lead", kind=RULING)
    jk.import_labels(TIE, "tone")
    assert len(jk.check_labels("tone").ties) == 1
    result = jk.import_labels(rows, "tone")
    assert (result.labels_added, result.labels_unchanged, causes(result)) == (1, 2, {})
    assert only().labels == jk.read_labels(rows)[0].labels == (*VOTES, ruling)
    check = jk.check_labels("tone")
    assert (check.ties, check.conflicts, check.balance["fail"]) == ((), (), 1)
    assert check.reviewers == {"abe": 1, "mori": 1}
    assert jk.import_labels(rows, "tone").labels_unchanged == 3
    assert only_label_name() == "tone"


def test_a_voter_may_rule_from_a_file_of_rulings(judgekit, tmp_path):
    (case,) = jk.import_labels(TIE, "tone")
    path = tmp_path / "rulings.csv"
    path.write_text(f"trace_id,label,reviewer\n{case.id},fail,abe\n")
    assert judgekit("labels", "import", path, "--judge", "tone", "--ruling", "label").exit_code == 0
    assert only().labels == (*VOTES, Label("fail", "", "abe", kind=RULING))


def test_the_latest_ruling_counts_and_an_old_file_does_not_undo_it():
    ruled = [*TIE, {"id": "c1", "ruling": "fail", "reviewer": "lead"}]
    (case,) = jk.import_labels(ruled, "tone")
    feedback(case.id, True, name="tone: ruling", by="default")
    ruled[-1]["reason"] = "Only the reason is new."
    assert causes(jk.import_labels(ruled, "tone")) == {REPLACED_RULING[0]: 1}
    assert only().vote(PASS_FAIL) == "pass"
    for value in ("fail", "pass", "fail"):
        jk.import_labels([TEXT | {"ruling": value, "reviewer": "chief"}], "tone")
        assert only().labels == (*VOTES, Label(value, "", "chief", kind=RULING))


def test_a_deleted_ruling_stays_deleted_and_is_not_taken_for_the_same_persons_vote():
    ruled = [*TIE, {"id": "c1", "ruling": "pass", "reviewer": "abe"}]
    jk.import_labels(TIE, "tone")
    (case,) = jk.import_labels(ruled, "tone")
    (ruling,) = [a for a in mlflow.get_trace(case.id).info.assessments if a.name != "tone"]
    mlflow.delete_assessment(case.id, ruling.assessment_id)
    assert causes(jk.import_labels(ruled, "tone")) == {DELETED_LABEL[0]: 1}
    assert only().labels == VOTES


def test_a_ruling_stays_with_its_own_row_among_copies_without_ids():
    rows = [{"outputs": "a", "label": "pass"}, {"outputs": "a", "label": "pass", "ruling": "fail"}]
    assert [case.vote(PASS_FAIL) for case in jk.read_labels(rows)] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("rulings", "problem"),
    [
        (("pass", "fail"), "column 'ruling': It is 'fail', but row 1 gives this case 'pass'"),
        (("fial", None), "column 'ruling': 'fial' is not on the scale"),
        ((["pass", "fail"], None), "column 'ruling': .* is not one value"),
    ],
)
def test_a_bad_ruling_is_named_by_its_column(rulings, problem):
    rows = [row | {"ruling": ruling} for row, ruling in zip(TIE, rulings, strict=True)]
    with pytest.raises(jk.InputError, match=f"(?s)1 problem.*{problem}"):
        jk.read_labels(rows)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_rulings_and_second_looks_survive_export_and_import(suffix, tmp_path, another_store):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "No."}]
    jk.import_labels([{"id": "s", "messages": chat, "label": "pass", "ruling": "fail"}], "tone")
    (case,) = jk.import_labels(TIE, "tone")
    feedback(case.id, True, "=Fine.", name="tone: second look", by="abe")
    feedback(case.id, False, "No apology.", name="tone: ruling", by="abe")
    here = jk.load_labels("tone")
    assert [[x.kind for x in c.labels] for c in here] == [[VOTE, *KINDS], [VOTE, RULING]]
    path = jk.export_labels(here, tmp_path / f"tone.{suffix}").path
    again = jk.import_labels(path, "tone")
    assert (again.labels_added, again.labels_changed, causes(again)) == (0, 0, {})
    another_store()
    jk.import_labels(path, "tone")
    assert substance(jk.load_labels("tone")) == substance(here)


@pytest.fixture(params=[True, False], ids=["names listed", "names searched for"])
def either_store(request, monkeypatch):
    if not request.param:
        monkeypatch.setattr(TraceClient, "assessment_names", lambda *_: None)


def test_a_ruling_counts_without_votes_but_not_on_an_inner_span(either_store):
    feedback(app_trace(), False, name="tone: ruling")
    with mlflow.start_span("app") as root, mlflow.start_span("step") as step:
        root.set_outputs("A reply.")
    mlflow.flush_trace_async_logging()
    feedback(root.trace_id, True, name="tone: ruling", span_id=step.span_id)
    assert only().labels == (Label(False, "", "User", kind=RULING),)
    assert causes(jk.load_labels("tone")) == {ON_OTHER_SPAN[0]: 1}


def test_a_ruling_without_votes_is_found_behind_a_full_page(either_store, monkeypatch):
    monkeypatch.setattr(searching, "PAGE", 1)
    feedback(app_trace(), False, name="tone: ruling")
    app_trace()
    assert only().ruling.value is False


def test_a_name_that_differs_in_case_or_spacing_is_reported(either_store):
    name = "refund_policy"
    feedback(app_trace(), True, name=name)
    misses = ["Refund_Policy", "refund policy", "refund_policy ", "ｒｅｆｕｎｄ_policy"]
    for written in [*misses, "refund_policy ruling", "refund_policy_2", "refunds"]:
        feedback(app_trace(), False, name=written)
    feedback(app_trace(), False, name="REFUND_POLICY", kind="LLM_JUDGE")
    labels = jk.load_labels(name)
    assert len(labels) == 1
    assert causes(labels) == {
        **{f"Labels named {written!r} instead of {name!r}": 1 for written in misses},
        "Labels named 'refund_policy ruling' instead of 'refund_policy: ruling'": 1,
    }


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_remedy_for_a_misnamed_label_runs_as_printed(judgekit, is_terminal):
    (case,) = jk.import_labels(cases(1), "tone")
    feedback(case.id, False, "Curt.", name="Tone ")
    with in_terminal() if is_terminal else nullcontext():
        (skip,) = jk.load_labels("tone").skipped
    for printed in skip.remedy.split("`")[1::2]:
        if is_terminal:
            assert judgekit(*shlex.split(printed)[1:]).exit_code == 0
        else:
            eval(printed)
    assert only().labels == (Label(False, "Curt.", "User"),)
    assert jk.load_labels("tone").skipped == ()


def test_the_store_lists_its_assessments_names(experiment):
    feedback(app_trace(), True, name="Tone ")
    assert TraceClient().assessment_names([experiment]) == {"Tone "}
