import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from mlflow_judgekit import InputError
from mlflow_judgekit.labels.files import formats
from mlflow_judgekit.labels.files.table import read_table

EXPECT = ("outputs", "label")


def table(text, name="t.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(name, expect=EXPECT, **options)


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("t.xlsx")
    return "t.xlsx"


@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), min_size=1
    ),
    st.sampled_from(",;\t|"),
)
def test_any_text_comes_back_under_any_separator(texts, separator):
    with open("t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([EXPECT, *([t, "pass"] for t in texts)])
    assert read_table("t.csv", expect=EXPECT).values("outputs") == texts


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("outputs,label\nNA,pass", 2),
        ('id, outputs, label\n1, "NA", pass', 2),
        ("outputs,label\rNA,pass\r", 2),
        ("sep=;\noutputs;label\nNA;pass\n", 3),
        ("Label\nExported today, by us\n\noutputs,label\n,\nNA,pass\n", 6),
        (",ＯＵＴＰＵＴＳ , Label\n0,NA,pass,,\n", 2),
        ("outputs,label\noutputs,label\nNA,pass\n", 3),
    ],
)
def test_rows_are_numbered_as_a_spreadsheet_shows_them(text, number):
    found = table(text)
    assert (found.values("outputs"), found.values("label")) == (["NA"], ["pass"])
    assert found.rows[0].number == number


ROWS = [{"outputs": {"text": "null"}, "label": True}, {"outputs": "", "label": 0}]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS, indent=2),
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)),
        json.dumps({"data": ROWS}),
        pd.DataFrame(ROWS).to_json(),
    ],
)
@pytest.mark.parametrize("name", ["t.json", "t.jsonl", "t.txt"])
def test_json_keeps_its_types(text, name):
    assert [row.cells for row in table(text, name).rows] == ROWS


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("", "t.csv", "has no rows"),
        ("outputs,label\n", "t.csv", "has no rows"),
        ('outputs,label\na,pass\n"b,pass\nc,fail\n', "t.csv", "row 3 has a stray or unclosed"),
        ("outputs,label\nSorry, no,pass\n", "t.csv", "row 2 has more cells"),
        ("outputs,label,label\na,pass,fail\n", "t.csv", "two columns named 'label'"),
        ("outputs,label\n返金,OK".encode("cp932"), "t.csv", "encoding="),
        ("outputs,label\na,OK".encode("utf-16-le"), "t.csv", "encoding="),
        ('{"label": 1}\n{"label": }', "t.jsonl", "line 2"),
        ("[" * 100_000, "t.json", "not valid JSON"),
        ("[1]", "t.json", "row 1 is '1'"),
        ("outputs,label", "t.xlsx", "cannot be read as an xlsx"),
        ("x", "t.xls", "Save it as xlsx"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_refused_with_its_cause(text, name, message):
    with pytest.raises(InputError, match=message):
        table(text, name)


def test_bad_arguments_are_echoed():
    with pytest.raises(InputError, match=r"Cannot read absent\.csv"):
        read_table("absent.csv")
    with pytest.raises(InputError, match="no text encoding 'klingon'"):
        table("a,b\n1,2", encoding="klingon")
    with pytest.raises(InputError, match=r"no column 'c'\. Its columns are 'a', 'b'"):
        table("a,b\n1,2").column("c")
    with pytest.raises(InputError, match="not int"):
        read_table(3)


def test_limits(monkeypatch):
    assert len(table("a,b\n" + "1,2\n" * 3, max_rows=3).rows) == 3
    with pytest.raises(InputError, match="more than 3 rows"):
        table("a,b\n" + "1,2\n" * 4, max_rows=3)
    name = workbook(one=[EXPECT, *(["x" * 30_000 + str(n), "pass"] for n in range(40))])
    monkeypatch.setattr(formats, "MAX_BYTES", 10**6)
    assert Path(name).stat().st_size < 10**6
    with pytest.raises(InputError, match="limit of 1 MB"):
        read_table(name)
    with pytest.raises(InputError, match="limit of 1 MB"):
        table("x" * (10**6 + 1))


def test_the_sheet_with_the_table_is_found_and_two_are_never_guessed_between():
    rows = [EXPECT, ["=1+1", True], [], ["a_x000D_\nb", 0]]
    found = read_table(workbook(cover=[["Read me", "first"]], data=rows), expect=EXPECT)
    assert [(row.number, *row.cells.values()) for row in found.rows] == [
        (2, "=1+1", True),
        (4, "a\r\nb", 0),
    ]
    name = workbook(may=rows, june=rows[:2])
    with pytest.raises(InputError, match=r"'may', 'june'.*sheet="):
        read_table(name, expect=EXPECT)
    assert len(read_table(name, expect=EXPECT, sheet="june").rows) == 1


def test_a_frame_keeps_its_named_index_and_has_none_for_what_is_missing():
    frame = pd.DataFrame({"id": ["001", "002"], "label": [1, np.nan], "b": ["NA", pd.NA]})
    assert [row.cells for row in read_table(frame.set_index("id")).rows] == [
        {"id": "001", "label": 1, "b": "NA"},
        {"id": "002", "label": None, "b": None},
    ]


def test_reading_a_table_does_not_import_mlflow():
    code = "import sys, mlflow_judgekit.labels.files.table; sys.exit('mlflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
