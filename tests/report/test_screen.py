"""One screen: what is cut, and what never is."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from mlflow_judgekit.report import document as d
from mlflow_judgekit.report.html import to_html
from mlflow_judgekit.report.markdown import to_markdown
from mlflow_judgekit.report.terminal import to_text

URL = "http://127.0.0.1/#/" + "a" * 100


def card(text, turns=2):
    passages = [d.Passage("Said", f"{turn} {text}") for turn in range(turns)]
    opinions = [d.Opinion("People", "fail", text), d.Opinion("Judge", "pass", text)]
    return d.Card(d.Link("c1", URL), passages, opinions)


def blocks_of(text, n):
    return [
        d.Table("T", ["a", "b"], [[text, 1]] * n, "A caption."),
        d.Table("Wide", list("abcdefgh"), [[text] * 8] * n, minor=True),
        d.Cards("C", [d.CardGroup([card(text, n)] * n, text)] * 3),
        d.Code("Prompt", f"{text}\n" * n),
        d.Diff("D", "old", f"{text}\n" * n),
        d.IntervalFigure("F", "kappa", [d.Interval(text, 0.5, 0.1, 0.9)] * n),
        d.PointFigure("P", "x", "y", [d.Point(text, 0.5)] * n),
        d.Note(text, minor=True),
    ]


@given(
    st.sampled_from(["返金の理由", "a word "]),
    st.sampled_from([1, 8, 60]),
    st.sampled_from([1, 4, 50]),
    st.lists(st.integers(0, 7), max_size=4),
)
def test_any_report_fits_and_keeps_its_conclusion_caveats_and_link(unit, length, n, chosen):
    blocks = blocks_of(unit * length, n)
    document = d.Document(
        "Title",
        [
            d.Headline("The conclusion.", "bad", "The step.", "judgekit align x", "The answer."),
            *(blocks[place] for place in chosen),
            d.Note("The caveat."),
            d.Table("Left out", ["a"], [["Ties."]] * 40, gist="Left out: ties."),
            d.Note("", d.Link("The run", URL)),
        ],
    )
    screen = to_text(document, full=False)
    assert sum(max(1, math.ceil(cell_len(line) / 80)) for line in screen.split("\n")) <= 35
    kept = "The answer.", "The conclusion.", "The step.", "align x", "The caveat.", "Left out", URL
    assert all(text in screen for text in kept)
    assert screen.endswith("show(full=True) shows the rest.")


def test_a_report_that_fits_is_whole_and_says_nothing_of_cuts():
    document = d.Document("T", [d.Headline("H"), d.Cards("C", [d.CardGroup([card("word " * 30)])])])
    assert to_text(document, full=False) == to_text(document)


def test_japanese_fills_its_lines_and_no_line_starts_with_punctuation():
    text = "Kappa は 0.47 です。" + "「返金」の期限は、お届けから30日です。" * 9
    lines = to_text(d.Document("", [d.Note(text)])).split("\n")
    assert "".join(lines) == text
    assert all(74 <= cell_len(line) <= 80 and line[0] not in "、。」" for line in lines[:-1])


def test_caveats_run_past_the_screen_rather_than_be_dropped():
    notes = [d.Note(f"Caveat {n}.") for n in range(50)]
    screen = to_text(d.Document("", [*notes, d.Table("Detail", ["a"], [[1]])]), full=False)
    assert all(note.text in screen for note in notes)
    assert "Detail" not in screen


def test_cases_get_room_before_tables_and_minor_blocks_last():
    rows = [[n] for n in range(50)]
    blocks = [d.Table("Minor", ["a"], rows, minor=True), d.Table("Main", ["a"], rows)]
    cards = d.Cards("Cases", [d.CardGroup([card("x")] * 50)])
    screen = to_text(d.Document("", [*blocks, cards]), full=False)
    assert ("Cases" in screen, "Main" in screen, "Minor" in screen) == (True, True, False)


@pytest.mark.parametrize("render", [to_html, to_markdown, to_text])
def test_ten_thousand_cards_stay_small_and_a_large_theme_hides_no_other(render):
    groups = [
        d.CardGroup([card("😀" * 3000, turns=3)] * 10_000, "Large"),
        d.CardGroup([card("The rare one.")], "Small"),
    ]
    text = render(d.Document("", [d.Cards("C", groups, whole="See all.csv.")]))
    assert len(text.encode()) < 2_000_000
    assert "The rare one." in text
    assert "of 10,001 cases. Long text is cut at “…”. See all.csv." in text


def test_on_one_screen_each_card_stands_under_its_own_theme():
    groups = [d.CardGroup([card(f"reason-{n}")] * 9, f"theme-{n}") for n in range(8)]
    words = to_text(d.Document("", [d.Cards("C", groups)]), full=False).split()
    theme, pairs = None, []
    for word in words:
        theme = word if word.startswith("theme-") else theme
        pairs += [(theme[-1], word[-1])] if word.startswith("reason-") else []
    assert len(set(pairs)) > 1
    assert all(theme == reason for theme, reason in pairs)


def test_the_themes_are_named_where_no_card_fits():
    card = d.Card(d.Link("c1", None), [d.Passage("Reply", "No.")] * 4, [])
    cards = d.Cards("Cases", [d.CardGroup([card] * 3, f"3 cases: {name}") for name in "ABCDEF"])
    screen = to_text(d.Document("", [d.Headline("Line.\n" * 24), cards]), full=False)
    assert "3 cases: A\n3 cases: B" in screen
    assert "c1" not in screen
    assert len(screen.split("\n")) <= 35
