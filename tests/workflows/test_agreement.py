import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import mlflow_judgekit as jk

INPUTS = Path(__file__).parents[1] / "labels" / "inputs"
COLUMNS = ("--human", "label", "--judge", "judge")


def written(*lines):
    Path("verdicts.csv").write_text("\n".join(lines), encoding="utf-8")
    return "verdicts.csv"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("clean.csv", ()),
        ("excel_semicolons.csv", ()),
        ("excel_ja_title.csv", ()),
        ("excel_ja_cp932.csv", ("--encoding", "cp932")),
        ("workbook.xlsx", ()),
        ("unlabelled_rows.csv", ()),
    ],
)
def test_files_as_people_save_them_give_the_same_figures(judgekit, name, options):
    done = judgekit("agreement", INPUTS / name, *COLUMNS, *options, "--json")
    (judge,) = json.loads(done.stdout)["judges"]
    assert (judge["n"], judge["agreement"], judge["kappa"]) == (10, 0.7, 0.4)
    assert judge["unlabelled"] == (name == "unlabelled_rows.csv")


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("typo.csv", COLUMNS, ("row 8", "'psas'")),
        ("typo.csv", (*COLUMNS, "--classes", "pass,fail"), ("row 8", "'psas'")),
        ("excel_ja_cp932.csv", COLUMNS, ("--encoding",)),
        ("clean.csv", ("--human", "label", "--judge", "gpt"), ("'gpt'", "'judge'")),
        ("clean.csv", ("--human", "label", "--judge", "label"), ("people's and as a judge's",)),
        ("clean.csv", ("--human", "label", "--judge", "judge,judge"), ("each of them once",)),
        ("clean.csv", (*COLUMNS, "--by", "shop"), ("'shop'",)),
        ("absent.csv", COLUMNS, ("absent.csv",)),
    ],
)
def test_bad_input_is_refused_with_its_cause(judgekit, name, options, words):
    done = judgekit("agreement", INPUTS / name, *options)
    assert done.exit_code == 2
    assert all(word in done.stderr for word in words), done.stderr


def test_it_never_imports_mlflow_or_makes_a_store():
    script = (
        "import sys; from mlflow_judgekit.cli.main import main; "
        "main(sys.argv[1:], standalone_mode=False); assert 'mlflow' not in sys.modules"
    )
    command = [sys.executable, "-c", script, "agreement", INPUTS / "clean.csv", *COLUMNS]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "The judge missed 2 of them." in done.stdout
    assert not list(Path().iterdir())


def test_later_judges_are_compared_with_the_first(judgekit):
    rows = [
        f"{h},{h ^ (i < 8)},{h ^ (i < 8)},{h},{h ^ (i < 7)}" for i in range(30) for h in [i % 2]
    ]
    path = written("label,a1,a2,b,c", *rows)
    options = ("--human", "label", "--judge", "a1,a2", "--judge", "b", "--judge", "c")
    result = json.loads(judgekit("agreement", path, *options, "--json").stdout)
    assert [judge["repeats"] for judge in result["judges"]] == [2, 1, 1]
    b, c = result["comparisons"]
    assert (b["baseline"], b["candidate"], b["decision"]) == ("a1,a2", "b", "better")
    assert (b["p_value"], b["fixed_rows"]) == (2 / 256, list(range(2, 10)))
    assert c["decision"] == "inconclusive"
    assert "b is better than a1,a2" in judgekit("agreement", path, *options).stdout


def test_reviewers_in_columns_vote_and_set_the_ceiling():
    frame = pd.DataFrame({"ann": [1, 0, 1, 0, None], "bo": [1, 0, 0, None, None], "v": [1] * 5})
    result = jk.agreement(frame, ["ann", "bo"], "v")
    assert (result.judges[0].n, result.judges[0].unlabelled, result.conflicts) == (3, 1, [3])
    assert (result.ceiling.n, result.ceiling.kappa) == (3, pytest.approx(0.4))
    assert "reviewers tie" in str(result)


def test_a_row_for_each_reviewer_is_still_one_trace():
    lines = [
        "id,reviewer,label,judge",
        "a,ann,0,1",
        "a,bo,1,",
        "a,ann,1,OK",
        "b,ann,0,0",
        "b,bo,0,0",
    ]
    result = jk.agreement(written(*lines), "label", "judge")
    assert (result.judges[0].n, result.judges[0].kappa, result.ceiling.kappa) == (2, 1, 1)
    with pytest.raises(jk.InputError, match=r"row 7 .* an earlier row with this id"):
        jk.agreement(written(*lines, "b,cy,0,1"), "label", "judge")


def test_a_row_for_each_repeat_is_still_one_trace():
    path = written("id,repeat,human,judge", "a,1,1,1", "a,2,1,1", "b,1,0,0", "b,2,0,1")
    (judge,) = jk.agreement(path, "human", "judge").judges
    assert (judge.n, judge.kappa_runs) == (2, [1, 0])


def test_a_copied_row_counts_once_and_a_reused_id_is_pointed_out():
    path = written("id,label,judge", "a,1,1", "b,0,0", "b,0,0", "a,0,1")
    result = jk.agreement(path, "label", "judge")
    assert (result.judges[0].n, result.copies, result.reused_ids) == (3, 1, 1)
    assert [(d.row, d.id) for d in result.judges[0].disagreements] == [(5, "a")]


def test_a_verdict_off_the_scale_is_no_verdict_and_is_shown():
    result = jk.agreement(written("label,judge", "1,1", "0,0", "0,maybe", "1,"), "label", "judge")
    assert (result.judges[0].error_rate, result.judges[0].off_scale) == (0.5, {"maybe": [4]})
    assert "maybe" in str(result)


def test_a_column_that_was_asked_for_is_sliced_however_many_values_it_has():
    frame = pd.DataFrame({"label": [1, 5] * 30, "judge": [1, 4] * 30, "shop": range(60)})
    (judge,) = jk.agreement(frame, "label", "judge", by="shop").judges
    assert len(judge.slices) == 60
    assert judge.kappa_weighted > judge.kappa


def test_copies_under_other_ids_are_one_piece_of_evidence():
    rows = [f"{i},Refund?,{'Yes.' if i % 2 else 'No.'},{i % 2},{i % 2}" for i in range(24)]
    path = written("id,question,answer,label,judge", *rows, "24,,,1,1", "25,,,1,1")
    result = jk.agreement(path, "label", "judge")
    assert (result.judges[0].n, result.judges[0].groups) == (26, 4)
    assert "cannot yet show" in result.to_markdown()


def test_a_category_that_only_the_judge_used_is_a_disagreement():
    path = written("label,judge", "warm,warm", "cold,cold", "cold,bland", "warm,")
    (judge,) = jk.agreement(path, "label", "judge").judges
    assert (judge.agreement, judge.error_rate, judge.off_scale) == (2 / 3, 0.25, {})
    (listed,) = jk.agreement(path, "label", "judge", classes=["warm", "cold"]).judges
    assert listed.off_scale == {"bland": [4]}


@pytest.mark.parametrize(("human", "judge"), [("word", "score"), ("score", "word")])
def test_scores_against_pass_or_fail_are_refused(human, judge):
    path = written("word,score", "fail,1", "fail,2", "pass,4", "pass,5")
    with pytest.raises(jk.InputError, match="do not match"):
        jk.agreement(path, human, judge)


def test_the_turns_of_a_session_are_one_piece_of_evidence_without_their_text():
    rows = [{"session_id": n // 4, "label": n % 2, "judge": n % 2} for n in range(24)]
    assert jk.agreement(rows, "label", "judge").judges[0].groups == 6


def test_a_session_that_is_named_is_one_trace():
    lines = ["chat,question,answer,label,judge", "a,Hi,Hello,,", "a,Bye,Bye,1,1", "b,Hi,No,0,0"]
    (judge,) = jk.agreement(written(*lines), "label", "judge", session="chat").judges
    assert (judge.n, judge.unlabelled, judge.kappa) == (2, 0, 1)


def test_a_ruling_outranks_the_votes():
    path = written("a,b,ruling,judge", "1,0,0,0", "1,1,,1", "1,1,0,0")
    result = jk.agreement(path, "a,b", "judge")
    assert (result.judges[0].kappa, result.conflicts, result.ceiling.n) == (1, [], 3)
