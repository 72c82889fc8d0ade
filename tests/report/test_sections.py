import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlflow_judgekit import stats
from mlflow_judgekit.core.verdict import Usage, Verdict
from mlflow_judgekit.report import sections
from mlflow_judgekit.report.document import Document, Table
from mlflow_judgekit.report.html import to_html
from mlflow_judgekit.report.markdown import to_markdown
from mlflow_judgekit.report.steps import NextSteps, Reference

PEOPLE = ["pass", "fail"] * 30


@pytest.mark.parametrize(
    ("human", "verdicts", "tone", "advice"),
    [
        (PEOPLE, PEOPLE, "good", "gate"),
        (PEOPLE[:4], PEOPLE[:4], "unsure", "Label more"),
        (PEOPLE, ["pass"] * 60, "bad", "align"),
        (PEOPLE, PEOPLE[:40] + [None] * 20, "bad", "missing verdicts"),
        (PEOPLE, [None] * 60, "bad", "missing verdicts"),
        (["pass"] * 60, ["pass"] * 60, "unsure", "another class"),
        (["pass"] * 60, PEOPLE, "unsure", "another class"),
    ],
)
def test_the_conclusion_rests_on_the_interval(human, verdicts, tone, advice):
    steps = NextSteps(labels_name="tone", judge=Reference(text="tone"))
    headline = sections.conclusion(stats.agreement(human, [verdicts]), steps)
    assert headline.tone == tone
    assert advice in headline.next_step


def test_the_confusion_table_has_people_down_the_side():
    agreement = stats.agreement([0, 0, 0, 1, 1, 1, 1], [[0, 1, 1, 1, 1, 1, None]])
    table = sections.agreement_blocks(agreement)[-1]
    assert table.columns == ["", "Judge: fail", "Judge: pass", "No verdict"]
    assert table.rows == [["People: fail", 1, 2, 0], ["People: pass", 0, 3, 1]]


def test_many_classes_are_listed_as_pairs():
    scores = list(range(101))
    table = sections.agreement_blocks(stats.agreement(scores, [scores]))[-1]
    assert (table.columns, len(table.rows)) == (("People", "Judge", "Traces"), 101)


def test_the_figure_has_a_dot_for_each_run_beside_the_ceiling():
    agreement = stats.agreement(PEOPLE, [PEOPLE, ["pass"] * 60])
    ceiling = stats.ceiling([{"a": 1, "b": 1}, {"a": 0, "b": 0}, {"a": 0, "b": 1}])
    figure = sections.agreement_blocks(agreement, ceiling=ceiling)[0]
    assert figure.rows[0].dots == [1, 0]
    assert figure.references == [("People with each other, on 3 traces", pytest.approx(0.4))]


def test_a_comparison_names_both_sides_and_its_own_level():
    comparison = stats.compare(PEOPLE, [PEOPLE], [["pass"] * 60])
    headline = sections.comparison_headline(comparison, "old", "new")
    assert headline.text.startswith("new is worse than old. It fixed 0 traces and broke 30, of 60.")
    assert (headline.tone, headline.next_step) == ("bad", "Keep old.")
    blocks = sections.comparison_blocks(comparison, "old", "new")
    assert "-1.00 (90% interval" in blocks[2].text
    assert ["Real failures missed", "0 of 30", "30 of 30"] in next(
        b for b in blocks if isinstance(b, Table)
    ).rows


def test_a_lead_is_a_sentence_of_its_own():
    lead = "These are held-out traces."
    comparison = stats.compare(PEOPLE, [["pass"] * 60], [PEOPLE])
    headline = sections.comparison_headline(comparison, "v1", None, lead=lead)
    assert headline.text.startswith(f"{lead} The new judge is better than v1. It fixed 30 traces")
    assert sections.conclusion(comparison.candidate, lead=lead).text.startswith(f"{lead} It agrees")


def test_reports_on_scores_name_weighted_kappa():
    human, near = [1, 2, 3, 4, 5] * 20, [2, 1, 4, 5, 4] * 20
    comparison = stats.compare(human, [near], [human])
    weighted = comparison.baseline.kappa_weighted
    assert f"near misses, is {weighted:.2f}" in sections.kappa_note(comparison.baseline)[0].text
    assert "On 100 more it was only one step away." in sections.conclusion(comparison.baseline).text
    _, figure, note = sections.comparison_blocks(comparison, "old", "new")
    assert (figure.axis.name, figure.rows[0].value) == ("Weighted kappa", weighted)
    assert note.text.startswith(f"Weighted kappa changed by {1 - weighted:+.2f}")


def test_a_report_says_how_many_groups_its_intervals_rest_on():
    blocks = sections.agreement_blocks(stats.agreement(PEOPLE, [PEOPLE], groups=PEOPLE))
    assert "rest on 2 groups" in blocks[1].text


def test_every_vote_is_told():
    assert sections.votes(["fail", "pass", None, "pass"]) == "pass 2/4, fail 1/4, no verdict 1/4"
    assert sections.votes([3]) == "3"


def test_an_unknown_cost_is_not_zero():
    assert "$" not in sections.usage_note(Usage.of([Verdict("pass")])).text
    assert "$0.0004" in sections.usage_note(Usage.of([Verdict("pass", cost=0.0004)])).text


@given(st.data(), st.sampled_from([["pass", "fail"], [2, 3, 5], ["a", "b", "c"]]))
def test_every_outcome_can_be_told(data, classes):
    human = data.draw(st.lists(st.sampled_from(classes), min_size=1, max_size=6))
    run = st.lists(st.sampled_from([*classes, None]), min_size=len(human), max_size=len(human))
    before, after = (data.draw(st.lists(run, min_size=1, max_size=2)) for _ in "ab")
    comparison = stats.compare(human, before, after)
    slices = stats.slices(human, before, [{"tag": "x"}] * len(human))
    blocks = [
        sections.conclusion(comparison.baseline),
        *sections.agreement_blocks(comparison.baseline, slices=slices),
        sections.comparison_headline(comparison, "a", "b"),
        *sections.comparison_blocks(comparison, "a", "b"),
    ]
    for text in (to_markdown(Document("", blocks)), to_html(Document("", blocks))):
        assert "None" not in text
        assert "nan" not in text
