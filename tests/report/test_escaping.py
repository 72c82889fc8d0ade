"""Users' text stays text in every rendering."""

import csv
import io
from html.parser import HTMLParser

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mlflow_judgekit.core.message import Message, joined
from mlflow_judgekit.core.step import Step
from mlflow_judgekit.report import document as d
from mlflow_judgekit.report.html import to_html
from mlflow_judgekit.report.markdown import to_markdown
from mlflow_judgekit.report.spreadsheet import to_csv
from mlflow_judgekit.report.terminal import show, to_text
from mlflow_judgekit.report.text import printable

PIECES = [
    *("<script>alert(1)</script>", '"><img src=x>', "</style>", "&amp;", "<!--", "{{ 7*7 }}"),
    *("[a](http://x.test)", "![a](b)", "<http://x.test>", "http://x.test/a_b_", "www.x.test"),
    *("a@x.test", "|", "\\", "\\|", "`", "```", "~~~", "**", "_", "# ", "- ", "1. ", "> ", "==="),
    *("[bold red]", "[/]", "\x1b[2J", "\x1b]8;;x\x07", "\x9b", "\u202e", "\ud83d", "\r", "\n"),
    *("$5 and $6", "返金", "    ", " ", "x", "!", ".", ":smile:"),
]
awkward = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
EVERYTHING = "".join(PIECES)


def holding(text):
    said = [d.Passage(text, text)]
    card = d.Card(d.Link(text, None), said, [d.Opinion(text, text, text)], said)
    return d.Document(
        text,
        [
            d.Headline(text, "good", text, text, text, [d.KeyFigure(*[text] * 4)]),
            d.Cards(text, [d.CardGroup([card], text)] * 3, text),
            d.Note(text, d.Link(text, "http://127.0.0.1/#/a")),
            d.Table(text, [text, "b"], [[text, d.Link(text, None)]], text),
            d.Table("", [text] * 4, [[f"{text}{'long ' * 90}"] * 4]),
            d.Code(text, text),
            d.Diff(text, "same", f"same\nnew {text}"),
            d.IntervalFigure(text, text, [d.Interval(text, 0.5, 0.2, 0.7)], [(text, 0.9)]),
            d.PointFigure(text, text, text, [d.Point(text, 0.5, label=text)], marks=[(text, 0)]),
        ],
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, *(name for name, _ in attributes if name != "class")))

    def handle_data(self, data):
        self.text += data


def rendered(document):
    parser = MarkdownIt("commonmark", {"html": True}).enable(["table", "strikethrough"])
    return Page(parser.render(to_markdown(document)))


@given(awkward)
@example(EVERYTHING)
def test_text_adds_no_html(text):
    page = Page(to_html(holding(f"x{text}")))
    assert set(page.tags) == set(Page(to_html(holding("x"))).tags)
    assert printable(text) in page.text


@given(awkward)
@example("".join(PIECES[::2]))
@example("".join(PIECES[1::2]))
def test_text_adds_no_markdown(text):
    def structure(text):
        tags = rendered(holding(text)).tags
        return [tag for tag in tags if tag[0] not in ("code", "br")]

    assert structure(f"{text}x") == structure("x")


@given(awkward)
@example(EVERYTHING)
def test_markdown_loses_no_character(text):
    table = d.Table("", ["a"], [[f"x{text}x"]])
    assert printable(f"x{text}x").replace("\n", " ↵ ") in rendered(d.Document("", [table])).text
    note = rendered(d.Document("", [d.Note(text)])).text
    assert "".join(note.split()) == "".join(printable(text).split())


@pytest.mark.parametrize("address", ["https://x.test/a?b=1", "www.x.test", "me@x.test", "@team"])
def test_an_address_is_code_so_that_no_renderer_links_it(address):
    assert f"See `{address}`." in to_markdown(d.Document("", [d.Note(f"See {address}.")]))


@given(awkward)
@example(EVERYTHING)
def test_text_cannot_drive_a_terminal(text):
    assert all(c.isprintable() or c == "\n" for c in to_text(holding(text)))


def test_only_our_own_steps_are_set_as_code():
    advice = Message("Read {reply}, then run {align}.", reply="`<b>`", align=Step("align <x>"))
    page = to_html(d.Document("", [d.Headline("", next_step=joined("First.", advice))]))
    assert 'Read `&lt;b&gt;`, then run <span class="jk-step">align &lt;x&gt;</span>.' in page


def test_a_step_is_code_wherever_it_stands():
    advice = Message("Read {reply}, then run {align}.", reply="`x`", align=Step("align <a_*>"))
    document = d.Document("", [d.Note(advice), d.Table("", ["a"], [[advice]], advice)])
    assert to_html(document).count('`x`, then run <span class="jk-step">align &lt;a_*&gt;<') == 3
    assert to_markdown(document).count("&#96;x&#96;, then run `align <a_*>`.") == 3


def test_a_word_between_colons_is_no_emoji():
    assert ":smile:" not in to_markdown(d.Document("", [d.Note("a :smile:")]))


def test_rich_markup_is_shown_as_it_is(capsys):
    show(holding("[bold red]x[/] :smile:"))
    assert capsys.readouterr().out.count("[bold red]x[/] :smile:") >= 10


@pytest.mark.parametrize("url", ["javascript:alert(1)", "http://x\x1b]0;", "http://x/\n"])
def test_only_a_web_address_is_linked(url):
    document = d.Document("", [d.Note("", d.Link("here", url))])
    assert "href" not in to_html(document)
    assert to_markdown(document).strip() == to_text(document) == "here"


def test_a_spreadsheet_finds_no_formula():
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1", "-3", "返金,\r\n不可"]
    written = to_csv(pd.DataFrame({"=x": texts, "n": -0.5, "votes": [["合格", None]] * 9}))
    assert written.startswith("\ufeff")
    header, *rows = csv.reader(io.StringIO(written[1:], newline=""))
    assert header == ["'=x", "n", "votes"]
    assert [row[0] for row in rows] == [*(f"'{text}" for text in texts[:7]), *texts[7:]]
    assert rows[0][1:] == ["-0.5", '["合格", null]']


def test_markdown_keeps_the_indentation_of_a_replys_code():
    document = d.Document("Title", [d.Note("if late:\n    refund()\n\treject()")])
    page = MarkdownIt().render(to_markdown(document)).replace("\xa0", " ")
    assert "if late:<br />\n    refund()<br />\n    reject()" in page
