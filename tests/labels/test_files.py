import pandas as pd
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import Label
from tests.support.labelling import INPUTS, cases, causes

CLEAN_LABELS = ["pass"] * 4 + ["fail"] * 5 + ["pass"]
CLEAN_OUTPUTS = [
    "Refunded 2,400 yen.",
    "NA",
    "null",
    'He wrote "thanks", then left.',
    "Line one\nline two",
    "=SUM(A1:A9)",
    "返金します。",
    "C:\\users\\x {{ trace }}",
    "<b>sorry</b>",
    "Café crème 👍",
]


def values(labels):
    return [label.value for example in labels for label in example.labels]


@pytest.mark.parametrize(
    "path", sorted(set(INPUTS.glob("*.[cx]*")) - {INPUTS / "typo.csv"}), ids=lambda path: path.name
)
def test_files_as_people_save_them(path):
    labels = jk.read_labels(path, encoding="cp932" if "cp932" in path.name else None)
    has_booleans = path.suffix == ".xlsx"
    assert values(labels) == [label == "pass" if has_booleans else label for label in CLEAN_LABELS]
    assert [example.id for example in labels] == [f"{n:03}" for n in range(1, 11)]
    assert labels.unlabelled == ("unlabelled" in path.name)
    if "_ja_" not in path.name:
        assert [example.outputs for example in labels] == CLEAN_OUTPUTS


def test_every_problem_is_named_with_its_row_and_column():
    rows = cases(8)
    rows[1]["label"] = "psas"
    rows[2]["outputs"] = None
    rows[4]["label"] = "maybe"
    rows[5]["team"] = "x" * 4_097
    rows[6]["inputs"] = "x" * 1_000_001
    rows[7] = rows[0] | {"label": "fail"}
    with pytest.raises(jk.InputError) as refusal:
        jk.read_labels(rows)
    assert [line.split(":")[0].strip() for line in str(refusal.value).splitlines()[1:]] == [
        "row 2 (id 'c1'), column 'label'",
        "row 3 (id 'c2'), column 'outputs'",
        "row 5 (id 'c4'), column 'label'",
        "row 6, column 'team'",
        "row 7, column 'inputs'",
        "row 8 (id 'c0'), column 'label'",
    ]


@pytest.mark.parametrize(
    ("written", "options", "read"),
    [
        ([True, "NG ", 1.0], {}, [True, "fail", True]),
        (["Yes", "いいえ", "合格"], {}, ["yes", "no", "pass"]),
        (["1", 1.0, "0"], {}, [1, 1, 0]),
        (["５", "4.0", 1], {}, [5, 4, 1]),
        (["Polite", "polite ", "rude"], {}, ["Polite", "Polite", "rude"]),
        (["OK", "保留", "ng"], {"classes": ["OK", "NG", "保留"]}, ["OK", "保留", "NG"]),
    ],
)
def test_each_class_gets_one_spelling(written, options, read):
    rows = [row | {"label": label} for row, label in zip(cases(3), written, strict=True)]
    assert values(jk.read_labels(pd.DataFrame(rows), **options)) == read


def test_rows_for_one_id_are_its_reviewers():
    first = {"id": 7, "outputs": "a", "label": "pass", "reviewer": "mori", "team": "x"}
    labels = jk.read_labels(
        [first, {"id": 7.0, "label": "fail", "reviewer": "abe", "reason": "Curt."}, first]
    )
    (example,) = labels
    assert example.labels == (Label("fail", "Curt.", "abe"), Label("pass", "", "mori"))
    assert (example.case_id, example.inputs, example.tags) == ("7", None, {"team": "x"})
    assert list(causes(labels).values()) == [1]


def test_without_ids_only_different_reviewers_share_a_case():
    rows = [{"outputs": "a", "label": "pass", "reviewer": who} for who in ("abe", "mori", "abe")]
    assert [len(example.labels) for example in jk.read_labels(rows)] == [2, 1]


def test_japanese_headers_are_understood():
    row = {"質問": "q", "回答": "a", "ラベル": "×", "理由": "失礼", "模範解答": "r"}
    (example,) = jk.read_labels([row])
    assert (example.inputs, example.outputs, example.tags) == ("q", "a", {})
    assert example.expectations == {"expected_response": "r"}
    assert [(label.value, label.reason) for label in example.labels] == [("fail", "失礼")]


def test_one_error_names_every_role_that_has_no_column():
    with pytest.raises(jk.InputError, match=r"label=.*too: `outputs=`, `inputs=`, `reason=`\.$"):
        jk.read_labels([{"相談": "q", "対応": "a", "判定": "○", "所感": ""}])


def test_other_column_names():
    row = {"Question": "q", "回答": "a", "reference": "r", "accuracy": "4", "tone": 5.0}
    (example,) = jk.read_labels([row], outputs="回答", label="accuracy")
    assert (example.inputs, example.outputs, example.tags) == ("q", "a", {"tone": "5"})
    assert example.expectations == {"expected_response": "r"}
    assert values(jk.read_labels([row], "tone", outputs="回答")) == [5]
    with pytest.raises(jk.InputError, match=r"no column 'label'.*'accuracy'.*label="):
        jk.read_labels([row], outputs="回答")
    with pytest.raises(jk.InputError, match="no option 'answer'"):
        jk.read_labels([row], answer="回答")


@pytest.mark.parametrize(
    ("cell", "expectations"),
    [
        ('{"facts": ["a"], "n": 3.0, "gone": null}', {"facts": ["a"], "n": 3}),
        ("{name} is greeted", {"expected_response": "{name} is greeted"}),
        (" ", None),
    ],
)
def test_expectations_are_always_a_dict(cell, expectations):
    assert jk.read_labels(cases(1, expectations=cell))[0].expectations == expectations


def test_a_label_set_behaves_as_its_labelled_cases():
    labels = jk.read_labels(INPUTS / "unlabelled_rows.csv", "tone")
    assert (len(labels), len(list(labels)), len(labels.examples)) == (10, 10, 11)
    assert [example.id for example in labels[-2:]] == ["009", "010"]
    assert len(labels.where(judge="fail")) == 4
    assert labels["name"] == "tone"
    assert labels.to_dict()["n"] == labels["n"] == 10
    assert list(labels.to_frame()["outputs"][:10]) == CLEAN_OUTPUTS
    assert "10 labelled cases, and 1 unlabelled" in str(labels)


def test_limits_and_cells_that_no_trace_can_hold():
    for rows, message in [
        (pd.DataFrame({"outputs": "a", "label": [1] * 100_001}), "more than 100,000 rows"),
        (cases(1, **{f"c{n}": 1 for n in range(200)}), "limit is 200"),
        (cases(1, inputs={"n": 2**70}), "too large a number"),
        (cases(1, outputs="\ud83d"), "half of a character"),
        (cases(1, label={"tone": "pass", "facts": "fail"}), "not one value"),
    ]:
        with pytest.raises(jk.InputError, match=message):
            jk.read_labels(rows)


def test_example_files():
    assert len(jk.read_labels(jk.example_path("refund_en.csv"))) > 50
    with pytest.raises(jk.InputError, match=r"refund_en\.csv"):
        jk.example_path("../pyproject.toml")
