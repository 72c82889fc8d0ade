import io
import re
import subprocess
import sys
import warnings
from dataclasses import dataclass
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from mlflow_judgekit.core.record import Record
from mlflow_judgekit.report import document as d
from mlflow_judgekit.report.figures import Axis, estimate, value_axis
from mlflow_judgekit.report.html import to_fragment, to_html
from mlflow_judgekit.report.markdown import to_markdown
from mlflow_judgekit.report.progress import progress
from mlflow_judgekit.report.result import Result
from mlflow_judgekit.report.rows import Rows
from mlflow_judgekit.report.sections import KAPPA_AXIS
from mlflow_judgekit.report.terminal import show, to_text
from mlflow_judgekit.report.text import number, percent

RENDERERS = [to_html, to_markdown, to_text]


def alone(block):
    return d.Document("", [block])


def svg(figure):
    drawings = re.findall("<svg.*?</svg>", to_html(alone(figure)), re.S)
    return ElementTree.fromstring(f"<all>{''.join(drawings)}</all>")


@pytest.mark.parametrize("character", ["返", "&", "😀", '"'])
def test_ten_thousand_traces_stay_small(character):
    link = d.Link("tr-" + "0" * 32, "https://workspace.test/ml/experiments/1/traces?" + "0" * 99)
    rows = [[link, *[character * 3000] * 5]] * 10_000
    document = d.Document("", [d.Table("T", list("abcdef"), rows, whole="See all.csv.")] * 6)
    for render in RENDERERS:
        text = render(document)
        assert len(text.encode()) < 2_000_000
        assert "of 10,000 rows. Long text is cut at “…”. See all.csv." in text


def test_a_table_that_fits_says_nothing_of_cuts():
    table = d.Table("T", ["a", "b", "c", "d"], [[1, 0.456, None, True]], whole="See all.csv.")
    assert "| 1 | 0.46 | – | yes |" in to_markdown(alone(table))
    assert not any("all.csv" in render(alone(table)) for render in RENDERERS)


@given(st.lists(st.integers(1, 300), min_size=1, max_size=9), st.sampled_from(["語", "ab "]))
def test_a_table_fits_a_screen_of_80_columns(lengths, unit):
    row = [(unit * length)[:length] for length in lengths]
    lines = to_text(alone(d.Table("T", ["A heading"] * len(row), [row] * 500)), full=False).split(
        "\n"
    )
    assert max(map(cell_len, lines)) <= 80
    assert len(lines) <= 35


def test_a_narrow_terminal_drops_optional_columns_and_splits_no_id():
    table = d.Table(
        "T", ["Run", "Other", "Note"], [["a" * 32, "b" * 32, "c" * 32]], "", "", ["Note"]
    )
    assert f"{'a' * 32}  {'b' * 32}" in to_text(alone(table))
    assert "Note" not in to_text(alone(table))
    assert "Note" in to_text(alone(table), width=120)


@pytest.mark.parametrize("render", RENDERERS)
def test_code_and_diffs_are_whole(render):
    lines = [f"line {index} {'word ' * 200}end" for index in range(300)]
    text = "\n".join(lines)
    assert text in render(alone(d.Code("C", text)))
    diff = render(alone(d.Diff("D", f"{text}\nold", f"{text}\nnew")))
    assert all(line in diff for line in [*lines, "- old", "+ new"])


def test_the_page_needs_nothing_else_and_the_fragment_styles_only_itself():
    document = alone(d.IntervalFigure("F", "kappa", [d.Interval("a", 0.5)]))
    assert not re.search(r"<script|<link|src=|url\(|@import", to_html(document))
    fragment = to_fragment(document)
    assert "<body" not in fragment
    css = re.sub(
        r"/\*.*?\*/|@media [^{]+\{", "", re.search("<style>(.*)</style>", fragment, re.S)[1]
    )
    selectors = [s.strip() for rule in re.findall(r"([^{}]+)\{", css) for s in rule.split(",")]
    assert all(selector.startswith(".judgekit") for selector in selectors)
    # An opaque background would hide the host's text colour in one theme or the other.
    assert all(re.fullmatch("#.{8}|none", c) for c in re.findall("background: ([^;]+);", css))


def test_marks_stand_where_the_axis_says():
    row = d.Interval("返金 $5 and $6", 0.6, 0.2, 0.8, [0.4, 0.8])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        figure = d.IntervalFigure("F", "kappa", [row], [("People", 1.0)])
        chart = svg(figure)
    ticks = {text.text: text.get("x") for text in chart.iter("text")}
    assert [c.get("cx") for c in chart.iter("circle")] == [ticks[t] for t in ("0.4", "0.8", "0.6")]
    lines = {(line.get("class"), line.get("x1"), line.get("x2")) for line in chart.iter("line")}
    assert ("jk-range", ticks["0.2"], ticks["0.8"]) in lines
    assert ("jk-reference", ticks["1"], ticks["1"]) in lines
    assert all(text in to_html(alone(figure)) for text in ("返金 $5 and $6", "People: 1.00"))


@pytest.mark.parametrize("render", RENDERERS)
def test_a_long_reply_keeps_both_its_ends(render):
    reply = d.Passage("Reply", f"Hello. {'Well. ' * 900}Goodbye.")
    card = d.Card(d.Link("c1", None), [reply], [])
    text = render(alone(d.Cards("Cases", [d.CardGroup([card])])))
    assert all(part in text for part in ("Hello.", "Goodbye.", "Long text is cut"))


@pytest.mark.parametrize("render", [to_html, to_markdown])
def test_the_list_of_themes_adds_up_to_all_the_cases(render):
    groups = [d.CardGroup([d.Card(d.Link("c", None), [], [])] * 3, "3 cases")] * 250
    assert f"{750 - 8 * 3} more cases" in render(alone(d.Cards("Cases", groups)))


def test_markdown_lists_the_themes_first_and_keeps_a_long_chat_short():
    chat = [d.Passage("User", "Well. " * 100)] * 30
    card = d.Card(d.Link("c1", None), chat[:1], [d.Opinion("Judge", "pass", "One.\nTwo.")], chat)
    groups = [d.CardGroup([card], title) for title in "ABC"]
    text = to_markdown(alone(d.Cards("Cases", groups)))
    assert "- A\n- B\n- C\n\n### A" in text
    assert "28 more messages" in text
    assert "- **Judge:** pass – One.  \n  Two." in text


figures = st.none() | st.floats(-1e6, 1e6) | st.just(float("nan"))


@given(st.lists(st.tuples(figures, figures, figures), max_size=12), st.booleans())
def test_any_figures_can_be_drawn_and_an_undefined_one_gets_no_mark(rows, named):
    points = [d.Point(f"v{i}" if named else i, *row) for i, row in enumerate(rows)]
    intervals = [d.Interval("a", *row) for row in rows]
    for figure in (
        d.PointFigure("P", "x", "y", points, joined=True, marks=[("m", 1)]),
        d.IntervalFigure("I", "x", intervals),
    ):
        assert len(list(svg(figure).iter("circle"))) == sum(
            r[0] is not None and r[0] == r[0] for r in rows
        )
        assert not any(re.search(r"\bnan\b", render(alone(figure))) for render in RENDERERS)


@given(st.lists(st.floats(-1e6, 1e6), max_size=5))
def test_an_axis_takes_in_every_value(values):
    axis = Axis.over(values)
    assert all(0 <= axis.place(value, 0, 100) <= 100 for value in values)
    assert 2 <= len(axis.ticks) <= 10


def test_a_poor_kappa_does_not_fill_its_axis():
    rows = [d.Interval("a", 0.08), d.Interval("b", 0.18)]
    assert value_axis(d.IntervalFigure("F", KAPPA_AXIS, rows)).ticks[-1] == 1
    assert value_axis(d.IntervalFigure("F", "Kappa", rows)).ticks[-1] == 0.2
    points = d.PointFigure("P", "version", KAPPA_AXIS, [d.Point("v1", 0.1)])
    assert "1" in [text.text for text in svg(points).iter("text")]
    assert "| Kappa by version |" in to_markdown(alone(points))


def test_figures_are_aligned_by_their_type_and_not_by_their_look():
    table = d.Table("T", list("abcd"), [[1, percent(0.001), "12", True], [0.5, None, "3", False]])
    assert "| --: | --: | --- | --- |" in to_markdown(alone(table))


def test_rounding_hides_no_small_figure():
    assert [number(x) for x in (0.0004, -1e-17, 1234.5, None)] == [
        "0.0004",
        "0.00",
        "1,234.50",
        "–",
    ]
    assert [percent(x) for x in (0, 0.001, 0.999, 1)] == ["0%", "under 1%", "over 99%", "100%"]


def test_an_estimate_has_two_decimals():
    assert estimate(0.001, -0.00006, 0.244) == "0.00 (0.00 to 0.24)"


def test_a_legacy_console_still_prints(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "cp932")
    monkeypatch.setattr(sys, "stdout", console)
    show(alone(d.Table("返金", ["a"], [["😀"], [None]])))
    assert "返金" in console.buffer.getvalue().decode("cp932")


@dataclass(frozen=True)
class Greeting(Result):
    name: str

    def document(self):
        return d.Document("Greeting", [d.Headline(f"Hello, {self.name}.")])


def test_a_result_shows_its_document_everywhere(capsys):
    result = Greeting("世界")
    result.show()
    forms = repr(result), str(result), result._repr_html_(), result.to_html(), result.to_markdown()
    assert all("Hello, 世界." in form for form in (*forms, capsys.readouterr().out))
    assert result.to_frame().to_dict("records") == [result.to_dict()] == [{"name": "世界"}]


def test_show_gives_one_screen_and_str_gives_the_whole(capsys):
    rows = Rows(Row(index, ()) for index in range(100, 200))
    rows.show()
    assert "199" not in capsys.readouterr().out + repr(rows)
    rows.show(full=True)
    assert "199" in capsys.readouterr().out
    assert "199" in str(rows)


@dataclass(frozen=True)
class Row(Record):
    id: int
    votes: tuple


def test_rows_are_a_list_and_a_table():
    rows = Rows(Row(index, ("pass", None)) for index in range(3))
    assert rows == list(rows)
    assert rows[1:].to_frame().to_dict("list") == {"id": [1, 2], "votes": [["pass", None]] * 2}
    assert "pass, –" in rows._repr_html_()
    assert "pass, –" in repr(rows)
    assert repr(Rows()) == "None."


def test_progress_shows_only_to_a_person(capsys, monkeypatch):
    with progress("Judging", 2) as advance:
        advance()
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress("[/]Judging", 2) as advance:
        advance(2)
    out, err = capsys.readouterr()
    assert not out
    assert "[/]Judging" in err


def test_a_notebook_gets_html_and_a_plain_line_of_progress(capsys, monkeypatch):
    shown = []
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=1), display=SimpleNamespace(display=shown.append)
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    with progress("Judging", 2) as advance:
        advance(2)
    Greeting("you").show()
    assert capsys.readouterr() == ("", "\rJudging 0/2\r" + " " * 11 + "\r")
    assert shown == [Greeting("you")]


def test_a_result_imports_no_renderer_until_it_is_shown():
    code = (
        "import sys, mlflow_judgekit.report.rows, mlflow_judgekit.report.progress;"
        "print({'jinja2', 'rich', 'pandas', 'mlflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
