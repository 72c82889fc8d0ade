"""Files in other people's shapes: their names, their nesting and their tools."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

import mlflow_judgekit as jk

SHAPES = Path(__file__).parent / "shapes"
QUESTION, REPLY = "Where is my order?", "It ships today."


def seen(source, name="label", **options):
    """Return each case's question, its reply, and its reviewers' labels and reasons."""
    return [
        (c.inputs, c.outputs, [(x.reviewer, x.value, x.reason) for x in c.labels])
        for c in jk.read_labels(source, name, **options).examples
    ]


def saved(records, name="t.json"):
    Path(name).write_text(json.dumps(records), encoding="utf-8")
    return name


def workbook(rows, *merges):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    book.save("t.xlsx")
    return "t.xlsx"


@pytest.mark.parametrize(
    ("name", "reviewers", "question"),
    [
        ("one_row_per_annotator.csv", [3] * 10, "Can I return order 0?"),
        ("prompt_response.csv", [1, 1], "Is the shop open on Sunday?"),
        ("question_ids.csv", [1, 1, 1], "Which roast is darkest?"),
        ("own_trace_ids.jsonl", [1, 1], "Is this blend decaffeinated?"),
        ("label_lists.jsonl", [3, 3], "Open late?"),
        ("label_studio.json", [2, 2], "Can I get a receipt?"),
    ],
)
def test_shapes_found_in_public_files(name, reviewers, question):
    labels = jk.read_labels(SHAPES / name)
    assert [len(case.labels) for case in labels] == reviewers
    assert labels[0].inputs == question
    assert all(case.inputs and case.outputs for case in labels)
    assert len({case.id for case in labels}) == len(reviewers)


def test_reasons_stay_with_their_reviewers():
    assert seen(SHAPES / "label_lists.jsonl")[0][2] == [
        ("reviewer 1", "fail", "No day given."),
        ("reviewer 2", "fail", "Too curt."),
        ("reviewer 3", "pass", "Clear."),
    ]
    assert seen(SHAPES / "label_studio.json")[1][2] == [
        (who, "fail", "It promises a date.") for who in "12"
    ]


@pytest.mark.parametrize(
    "headers",
    [
        ("Case ID", "User Query", "Model Output", "Human Label", "Comments", "Annotator"),
        ("sampleId", "prompt", "completion", "label", "explanation", "WorkerId"),
        ("No.", "お問い合わせ内容", "ＡＩ回答", "人手評価", "備考", "評価者"),
        ("question_id", "data.question", "data.answer", "label", "label_reason", "rater"),
        ("uuid", "input_question", "output_answer", "metadata.label", "notes", "labeled-by"),
    ],
)
def test_other_names_for_each_role(headers):
    row = dict(zip(headers, ["7", QUESTION, REPLY, "NG", "Curt.", "abe"], strict=True))
    assert seen([row]) == [(QUESTION, REPLY, [("abe", "fail", "Curt.")])]
    assert jk.read_labels([row])[0].case_id == "7"


def test_a_roles_own_header_wins_and_an_export_keeps_its_tags():
    row = {"question": QUESTION, "prompt": "v2", "answer": REPLY, "reply": "x", "label": "pass"}
    labels = jk.read_labels([row | {"reason": "", "comment": "late"}])
    assert labels[0].tags == {"prompt": "v2", "reply": "x", "comment": "late"}
    jk.export_labels(labels, "t.csv")
    assert jk.read_labels("t.csv")[0].tags == labels[0].tags


@pytest.mark.parametrize(
    ("cells", "column"),
    [
        ({"ticket": "My parcel has not arrived yet."}, "ticket"),
        ({"相談": "荷物がまだ届いていないのですが。"}, "相談"),
        ({"ticket": {"body": "Refund?"}}, "ticket.body"),
        ({"search_request": "送料"}, "search_request"),
        ({"user": "reset password"}, "user"),
        ({"comment": "The parcel came late and broken."}, "comment"),
        ({"question": None, "ticket": "Refund?"}, "ticket"),
    ],
)
def test_a_question_in_an_unknown_column_is_never_lost(cells, column):
    rows = [cells | {"answer": REPLY, "label": "pass", "team": "Customer care"}]
    with pytest.raises(jk.InputError, match=rf"may be in '{column}'\..*inputs=.none"):
        jk.read_labels(rows)
    assert isinstance(seen(rows, inputs=column)[0][0], str)
    assert seen(rows, inputs="none")[0][0] is None


def test_a_question_under_no_header_is_never_lost():
    Path("t.csv").write_text(f",answer,label\n{QUESTION},{REPLY},pass\n")
    with pytest.raises(jk.InputError, match="may be in 'column 1'"):
        jk.read_labels("t.csv")
    assert seen("t.csv", inputs="column 1")[0][0] == QUESTION


def test_replies_that_answer_no_question_need_no_flag():
    row = {"answer": REPLY, "label": "pass", "at": "2027-01-02 09:00", "model": "gpt 4o mini"}
    row |= {"user": "abe", "question_type": "refund", "input_tokens": 12, "prompt_version": "short"}
    assert seen([row | {"Lead's remark": "It gives a date, which is what we want."}])[0][0] is None


def test_questions_in_several_columns():
    rest = {"output": REPLY, "label": "pass"}
    task = {"instruction": "Answer the customer in one line.", "input": QUESTION}
    assert seen([task | rest])[0][0] == task
    assert seen([task | rest | {"input": ""}])[0][0] == task["instruction"]
    assert seen([task | rest], inputs="input")[0][0] == QUESTION
    both = {"prompt": "You are a helpful clerk.", "query": QUESTION}
    with pytest.raises(jk.InputError, match=r"'prompt', 'query'.*inputs=.*commas"):
        jk.read_labels([both | rest])
    assert seen([both | rest], inputs="prompt,query")[0][0] == both
    assert seen([both | rest | {"prompt": "v2"}])[0][0] == QUESTION
    chat = [{"role": "user", "content": QUESTION}]
    assert jk.read_labels([{"messages": chat} | rest])[0].question == QUESTION


def test_files_with_different_names_can_be_put_together():
    rows = [{"query": "a?", "answer": "b"}, {"prompt": "c?", "reply": "d"}]
    cases = seen([row | {"label": 1} for row in rows])
    assert [case[:2] for case in cases] == [("a?", "b"), ("c?", "d")]


def test_merged_cells_belong_to_each_of_their_rows():
    rows = [
        ["Review of May"],
        ["question", "answer", "label", "reason", "Scores"],
        [None, None, None, None, "tone", "facts"],
        [QUESTION, REPLY, "pass", None, 5, 4],
        [None, "No idea.", "fail", "Curt.", 1, 1],
        [None, None, None, "And wrong."],
        [],
        [None, "Hello.", "pass"],
    ]
    merges = ["A1:F1", *(f"{c}2:{c}3" for c in "ABCD"), "E2:F2", "A4:A7", "B5:B6", "C5:C6"]
    assert seen(workbook(rows, *merges)) == [
        (QUESTION, REPLY, [("imported", "pass", "")]),
        (QUESTION, "No idea.", [("imported", "fail", "Curt.\nAnd wrong.")]),
        (None, "Hello.", [("imported", "pass", "")]),
    ]


def test_label_does_not_silently_win_over_the_judges_name():
    rows = [{"answer": REPLY, "label": "pass", "tone": "OK"}]
    assert seen(rows, "tone")[0][2][0][1] == "pass"
    rows.append({"answer": "No.", "label": "pass", "tone": "fail"})
    with pytest.raises(jk.InputError, match=r"'label' and 'tone', which differ in row 2.*label="):
        jk.read_labels(rows, "tone")
    assert seen(rows, "tone", label="tone")[1][2][0][1] == "fail"
    assert seen([row | {"label": None} for row in rows], "tone")[1][2][0][1] == "fail"


def test_an_id_that_names_the_question():
    rows = [
        {"id": 1, "question": QUESTION, "answer": "a", "label": 1, "reviewer": "abe"},
        {"id": 1, "label": 1, "reviewer": "mori"},
        {"id": 1, "answer": "b", "label": 0, "reviewer": "abe"},
        {"id": 1, "label": 0, "reviewer": "mori"},
        {"id": 2, "question": "Open?", "answer": "c", "label": 1},
    ]
    assert [(q, a, len(votes)) for q, a, votes in seen(rows)] == [
        (QUESTION, "a", 2),
        (QUESTION, "b", 2),
        ("Open?", "c", 1),
    ]
    with pytest.raises(jk.InputError, match=r"row 6 .*'answer': It is empty"):
        jk.read_labels([*rows, {"id": 1, "label": 0, "reviewer": "lee"}])


def test_a_column_that_numbers_the_rows_does_not_split_a_case():
    rows = [{"No.": n, "answer": REPLY, "label": 1, "reviewer": who} for n, who in enumerate("ab")]
    assert [len(votes) for *_, votes in seen(rows)] == [2]


ABE_AND_MORI = [("abe", "pass", ""), ("mori", "fail", "Curt.")]
VOTES = [{"annotator": "abe", "label": "pass"}, {"user_id": "mori", "value": "fail"}]
LISTS = {"label": ["pass", "fail"], "reviewer": ["abe", "mori"], "reason": [None, "Curt."]}


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (LISTS, {}),
        ({key: json.dumps(value) for key, value in LISTS.items()}, {}),
        ({key: str(value) for key, value in LISTS.items()}, {}),
        ({key: np.array(value) for key, value in LISTS.items()}, {}),
        ({key: str(np.array(value)) for key, value in LISTS.items()}, {}),
        ({"annotations": [VOTES[0], VOTES[1] | {"comment": "Curt."}]}, {}),
        ({"annotations": LISTS}, {}),
        ({"abe": "pass", "mori": "fail", "reason": ["", "Curt."]}, {"label": "abe,mori"}),
        ({"label": VOTES, "reason": [{"user_id": "mori", "value": "Curt."}]}, {}),
        ({"by": {"abe": "pass", "mori": "fail"}, "reason": ["", "Curt."]}, {"label": "by.*"}),
        (
            {"r": [{"who": "abe", "is": "pass"}, {"who": "mori", "is": "fail", "why": "Curt."}]},
            {"label": "r.is", "reviewer": "r[*].who", "reason": "r.why"},
        ),
    ],
)
def test_several_peoples_labels_in_one_row(cells, options):
    rows = [{"question": QUESTION, "answer": REPLY} | cells]
    assert seen(rows, **options) == [(QUESTION, REPLY, ABE_AND_MORI)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"label": {"tone": 1, "facts": 0}}, r"`label=`: 'label\.tone', 'label\.facts'"),
        ({"label": '{"tone": 1, "facts": 0}'}, r"`label=`: 'label\.tone'"),
        ({"label": "{'tone': 1, 'fa"}, "not one value"),
        ({"label": [["a", "b"], ["a"]]}, "not one value"),
        ({"label": ["rude", "late"]}, "may be one person's.*classes="),
        ({"label": [1, 0], "reviewer": "abe"}, "'reviewer': The number of items"),
        ({"label": [1, 0, 0], "reason": ["a", "b"]}, "'reason': The number of items"),
    ],
)
def test_a_structure_is_never_a_class(cells, message):
    with pytest.raises(jk.InputError, match=message):
        jk.read_labels([{"answer": REPLY} | cells])


def test_a_label_that_is_taken_from_the_outputs_is_not_shown_to_the_judge():
    row = {"inputs": {"q": QUESTION}, "outputs": {"text": REPLY, "grade": "pass"}}
    assert seen([row], label="outputs.grade")[0][:2] == ({"q": QUESTION}, {"text": REPLY})
    with pytest.raises(jk.InputError, match=r"paths inside them are .*'outputs\.grade'"):
        jk.read_labels([row])


RECORD = {"question": QUESTION, "answer": REPLY, "label": "pass"}
FRAME = pd.DataFrame([RECORD, RECORD | {"answer": "No."}])
RECORDS = FRAME.to_dict("records")


@pytest.mark.parametrize(
    "document",
    [
        *(json.loads(FRAME.to_json(orient=o)) for o in ("split", "table", "index", "columns")),
        FRAME.to_dict("list"),
        {"version": 2, "examples": RECORDS},
        {"features": [{"name": "label"}], "rows": [{"row_idx": 0, "row": r} for r in RECORDS]},
        [
            {"inputs": QUESTION, "outputs": r["answer"], "metadata": {"label": "pass"}}
            for r in RECORDS
        ],
    ],
)
def test_tables_as_json_holds_them(document):
    assert [case[:2] for case in seen(saved(document))] == [(QUESTION, REPLY), (QUESTION, "No.")]


def studio_result(name, kind, value):
    return {
        "from_name": name,
        "type": kind,
        "value": {"text" if kind == "textarea" else kind: value},
    }


def test_label_studio_with_several_questions_and_skipped_tasks():
    def annotation(number, who, tone, **more):
        result = [studio_result("tone", "choices", [tone]), studio_result("stars", "rating", 4)]
        result += [studio_result("why", "textarea", ["Curt."])] * (tone == "fail")
        return {"id": number, "completed_by": {"id": 1, "email": who}, "result": result, **more}

    made = [
        annotation(3, "mori", "fail"),
        annotation(1, "mori", "pass"),
        annotation(2, "abe", "pass"),
        annotation(4, "lee", "fail", was_cancelled=True),
    ]
    data = {"prompt": QUESTION, "response": REPLY, "label": "from an older round"}
    predictions = [{"result": [studio_result("tone", "choices", ["pass"])]}]
    tasks = [
        {"id": 1, "data": data, "annotations": made, "predictions": predictions},
        {"id": 2, "data": data | {"response": "No."}, "annotations": []},
    ]
    assert seen(saved(tasks), "tone") == [(QUESTION, REPLY, ABE_AND_MORI), (QUESTION, "No.", [])]
    with pytest.raises(jk.InputError, match=r"'tone', 'stars'.*label="):
        jk.read_labels("t.json")
    assert jk.agreement("t.json", "stars", "id").ceiling.n == 1
    made.pop(0)
    assert jk.agreement(saved(tasks), "tone", "predictions.tone").judges[0].agreement == 1


@pytest.mark.parametrize(
    "record",
    [
        {
            "fields": {"prompt": QUESTION, "response": REPLY},
            "suggestions": {"good": {"value": "pass", "agent": "gpt"}},
            "responses": {"good": VOTES, "comment": [{"user_id": "mori", "value": "Curt."}]},
        },
        {
            "prompt": QUESTION,
            "response": REPLY,
            "good.suggestion": "pass",
            "good.responses": ["pass", "fail", "fail"],
            "good.responses.users": ["abe", "mori", "lee"],
            "good.responses.status": ["submitted", "submitted", "draft"],
            "comment.responses": ["Curt."],
            "comment.responses.users": ["mori"],
        },
    ],
)
def test_argilla(record):
    assert seen([record | {"id": "a1"}]) == [(QUESTION, REPLY, ABE_AND_MORI)]
    assert jk.read_labels([record])[0].tags == {"good.suggestion": "pass"}


def test_a_repeated_problem_is_reported_for_its_first_rows():
    rows = [{"answer": f"r{n}", "label": "psas" if n else "pass", "v": 1} for n in range(1001)]
    for read in (jk.read_labels, lambda rows: jk.agreement(rows, "label", "v")):
        with pytest.raises(jk.InputError, match="1,000 problems") as refusal:
            read(rows)
        *first, last = str(refusal.value).splitlines()[1:]
        assert [line.split(",")[0].strip() for line in first] == ["row 2", "row 3", "row 4"]
        assert "997 more rows" in last


@pytest.mark.parametrize("seed", range(12))
def test_import_and_agreement_find_the_same_cases_in_any_layout(seed):
    random = np.random.default_rng(seed)
    votes = random.choice(["pass", "fail"], (12, 3)).tolist()
    verdicts = random.choice(["pass", "fail"], 12).tolist()
    id_column = ["id", "case_id", "trace_id", None][seed % 4]
    who = str(random.choice(["reviewer", "annotator", "評価者"]))
    texts = [
        {"prompt": f"Question {n // 2}?", "reply": f"Reply {n}.", "judge": verdicts[n]}
        | ({id_column: n // (1 + seed % 3)} if id_column else {})
        for n in range(12)
    ]
    wide = [text | dict(zip("abc", votes[n], strict=True)) for n, text in enumerate(texts)]
    expected = jk.agreement(wide, "a,b,c", "judge")
    long = [text | {who: r, "label": text[r]} for text in wide for r in "abc"]
    listed = [text | {"label": votes[n]} for n, text in enumerate(texts)]
    for rows in (random.permutation(long).tolist(), listed):
        pd.DataFrame(rows).to_csv("t.csv", index=False)
        found = {reply: [v[1] for v in given] for _, reply, given in seen("t.csv")}
        assert found == {f"Reply {n}.": votes[n] for n in range(12)}
        result = jk.agreement("t.csv", judge="judge")
        assert (result.judges[0].n, result.judges[0].kappa) == (12, expected.judges[0].kappa)
        assert result.ceiling.kappa == pytest.approx(expected.ceiling.kappa)
