"""The page in a real browser: as a file, in MLflow's narrow frame, in a notebook, on a phone."""

import pytest

from mlflow_judgekit.report import document as d
from mlflow_judgekit.report.html import to_fragment, to_html
from tests.support.browser import browser_page

pytestmark = pytest.mark.browser

HOST = "<div id=host><a href=#>Host</a><details><summary>More</summary></details><svg></svg></div>"
HOST_STYLES = """[document.body, ...document.querySelectorAll("#host *")].map(element =>
    ["color", "font", "cursor", "minWidth"].map(name => getComputedStyle(element)[name]))"""
RIGHT_EDGE = """Math.max(...[...document.querySelectorAll("td, svg, .jk-big, .jk-chart div")]
    .map(element => element.getBoundingClientRect().right))"""


def report(unit):
    chat = [d.Passage("User", unit * 80)] * 30
    opinions = [
        d.Opinion("People", "fail", "Theirs. " + unit * 90),
        d.Opinion("Judge", "pass", "Its."),
    ]
    cards = [
        d.Card(d.Link("tr-" + "0" * 60, None), chat[:2], opinions, earlier=chat),
        d.Card(d.Link("session", None), chat, opinions),
    ]
    keys = [d.KeyFigure("Real failures missed", "1,028 of 2,051")] * 3
    blocks = [
        d.Headline(unit * 9, "bad", unit * 5, "judgekit " + "x" * 200, "No.", keys),
        d.Cards("Cases", [d.CardGroup(cards, unit * 30), *[d.CardGroup([], "Other")] * 2]),
        d.Table("T", list("abcdefgh"), [[unit * 9] * 8]),
        d.IntervalFigure("F", "Kappa", [d.Interval(unit, 0.5, 0.2, 0.7)]),
    ]
    return d.Document(unit * 4, blocks)


def test_nothing_overflows_both_reasons_show_and_the_host_keeps_its_style():
    with browser_page() as page:
        for unit in ("Where is my refund? ", "返金はいつですか。", "unbroken"):
            for width in (1366, 640, 360):
                page.set_viewport_size({"width": width, "height": 768})
                page.set_content(to_html(report(unit)))
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                for card in page.locator(".jk-card").all():
                    top = card.bounding_box()["y"]
                    for reason in ("Theirs.", "Its."):
                        box = card.get_by_text(reason).bounding_box()
                        assert 0 <= box["x"] <= box["x"] + box["width"] <= width
                        assert box["y"] + box["height"] - top < (400 if width > 600 else 1000)
                # No figure, table cell or bar is out of sight beside the page.
                if width == 360:
                    assert page.evaluate(RIGHT_EDGE) <= width

        page.set_content(HOST)
        alone = page.evaluate(HOST_STYLES)
        page.set_content(HOST + to_fragment(report("word ")))
        assert page.evaluate(HOST_STYLES) == alone
