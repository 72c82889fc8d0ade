"""Delimited text, written as ordinary tools write it and read back with no flag."""

import csv
import io
import random
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.labels.files.table import read_table

HEADER = ["id", "question", "answer", "label"]
PIECES = [
    *("Hello", "返金します。", "NA", "a, b", "a; b", "it's", '"no"', 'a 5" nail', '"', "50%"),
    *("C:\\users\\x", '{"a": "b"}', "one\ntwo", "a\tb", "=1+1"),
]


def texts(seed, without=""):
    """Return rows whose first reply starts with a quote, which shows how the writer quotes."""
    draw = random.Random(seed)
    pieces = [piece for piece in PIECES if not set(piece) & set(without)]

    def text():
        return " ".join(draw.choices(pieces, k=draw.randint(1, 3)))

    rows = [[str(n), text(), text(), draw.choice(["pass", "fail"])] for n in range(1, 9)]
    rows[0][2] = f'"Yes" she said {text()}'
    return rows


def python(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([HEADER, *rows])
    return text.getvalue()


def pandas(rows, **options):
    return pd.DataFrame(rows, columns=HEADER).to_csv(**options)


def by_rule(rows, separator, cell, header=None, names=False):
    head = separator.join(header or map(cell, HEADER))
    lines = ([f'"{n}"'] * names + list(map(cell, row)) for n, row in enumerate(rows, 1))
    return "\n".join([head, *map(separator.join, lines)]) + "\n"


def r_escape(text):
    return '"' + text.replace('"', '\\"') + '"'


def r_double(text):
    return '"' + text.replace('"', '""') + '"'


def spark(text):
    return r_escape(text.replace("\\", "\\\\")) if set(text) & set(',"\n') else text


def mysql(text):
    return text.replace("\\", "\\\\").replace("\t", "\\\t").replace("\n", "\\\n")


R_HEADER = ['""', *map(r_double, HEADER)]
# Each writer, and the characters that it cannot write. R, Spark and MySQL follow their manuals.
WRITERS = {
    "excel": (python, ""),
    "excel tabs": (partial(python, dialect="excel-tab"), ""),
    "all quoted": (partial(python, quoting=csv.QUOTE_ALL, delimiter=";"), ""),
    "text quoted": (partial(python, quoting=csv.QUOTE_NONNUMERIC), ""),
    "escaped": (partial(python, doublequote=False, escapechar="\\"), ""),
    "all escaped": (partial(python, quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"), ""),
    "never quoted": (partial(python, quoting=csv.QUOTE_NONE, escapechar="\\"), ""),
    "never quoted tabs": (
        partial(python, quoting=csv.QUOTE_NONE, escapechar="\\", delimiter="\t"),
        "",
    ),
    "pandas": (pandas, ""),
    "pandas pipes": (partial(pandas, sep="|", index=False), ""),
    "sheets tsv": (partial(by_rule, separator="\t", cell=str), "\t\n"),
    "r write.csv": (
        partial(by_rule, separator=",", cell=r_double, header=R_HEADER, names=True),
        "",
    ),
    "r write.table": (partial(by_rule, separator=" ", cell=r_escape, names=True), ""),
    "r write.table tabs": (partial(by_rule, separator="\t", cell=r_escape), ""),
    "spark": (partial(by_rule, separator=",", cell=spark), ""),
    "mysql": (partial(by_rule, separator="\t", cell=mysql), ""),
}


def read(text, **options):
    Path("t.csv").write_bytes(text.encode())
    table = read_table("t.csv", expect=HEADER, **options)
    return [[row.cells.get(name) for name in HEADER] for row in table.rows]


@pytest.mark.parametrize("writer", WRITERS)
def test_what_a_tool_writes_comes_back(writer):
    write, without = WRITERS[writer]
    for seed in range(40):
        rows = texts(seed, without)
        assert read(write(rows)) == rows, seed


def test_a_quote_in_unquoted_tabs_swallows_no_row():
    rows = [["1", "q", '"Well', "pass"], ["2", "q", "b", "fail"], ["3", "q", 'It is 5"', "pass"]]
    text = by_rule(rows, "\t", str)
    assert read(text) == rows
    assert len(read(text, quoting="standard")) == 1


@pytest.mark.parametrize(
    "text",
    [
        '"id","question","answer","label"\n1,NA,"NA",NA\n',
        '"id" "question" "answer" "label"\n"1" 1 NA "NA" NA\n',
        "id\tquestion\tanswer\tlabel\n1\t\\N\tNA\t\\N\n",
    ],
)
def test_the_empty_cells_of_r_and_of_databases(text):
    assert read(text) == [["1", None, "NA", None]]


def test_json_in_a_dump_of_postgresql():
    text = 'id\tquestion\tanswer\tlabel\n1\tone\\ntwo\t{"a": "\\\\"b\\\\""}\t\\N\n'
    assert read(text) == [["1", "one\ntwo", r'{"a": "\"b\""}', None]]


def test_escapes_that_leave_no_sign_stay_text_until_the_flag_is_given():
    text = "id\tquestion\tanswer\tlabel\n1\tq\tone\\ntwo\tpass\n"
    assert read(text)[0][2] == "one\\ntwo"
    assert read(text, quoting="backslash")[0][2] == "one\ntwo"


def test_an_unclosed_quote_among_commas_names_the_flag():
    text = 'id,question,answer,label\n1,q,"Well,pass\n2,q,b,fail\n'
    with pytest.raises(jk.InputError, match=r"row 2 .*quoting=.none"):
        read(text)
    assert read(text, quoting="none")[0][2] == '"Well'
    with pytest.raises(jk.InputError, match="quoting must be one of"):
        read(text, quoting="excel")
