from hypothesis import given
from hypothesis import strategies as st

from mlflow_judgekit.study import themes
from mlflow_judgekit.study.themes import titled_themes


def test_the_largest_theme_is_first_and_its_title_is_its_most_typical_reason():
    reasons = [
        "Asks for the card number.",
        "Forgot that the amount includes shipping, again.",
        "The amount includes shipping.",
        "the amount includes shipping.",
        "Rude.",
    ]
    assert titled_themes(reasons) == [[2, 3, 1], [0], [4]]
    japanese = [
        "レビューの削除を求めた",
        "送料込みの金額で判断していない",
        "金額は送料込み",
        "失礼",
    ]
    assert titled_themes(japanese) == [[2, 1], [0], [3]]


def test_words_that_are_in_every_reason_make_no_theme():
    reasons = [f"The support agent {fault}." for fault in ("lies", "is rude", "swears", "stalls")]
    others = [f"The support agent follows rule {number}." for number in range(20)]
    assert len(titled_themes(reasons[:2])) == 1
    assert len(titled_themes(reasons[:2], [*reasons, *others])) == 2


def test_reasons_that_share_only_a_complaint_make_no_theme():
    assert len(titled_themes(["Wrong price", "wrong name", "Wrong.", "Incorrect"])) == 4
    assert len(titled_themes(["Didn't mention the deposit", "didn't mention parking"])) == 2
    assert len(titled_themes(["住所の案内が間違っている", "料金の案内が間違っている"])) == 2


def test_a_cause_that_is_in_every_reason_is_one_theme():
    reasons = ["no escalation", "Should have escalated.", "never escalates", "Escalate this!"]
    assert len(titled_themes(reasons)) == 1


@given(st.lists(st.text("ab 返金の!?", max_size=6), max_size=8))
def test_every_reason_is_in_one_theme(reasons):
    found = titled_themes(reasons)
    assert sorted(at for theme in found for at in theme) == list(range(len(reasons)))
    assert list(map(len, found)) == sorted(map(len, found), reverse=True)


def test_beyond_the_limit_only_copies_are_grouped(monkeypatch):
    monkeypatch.setattr(themes, "_MOST_COMPARED", 2)
    reasons = ["too rude"] * 3 + ["too rude!! yes"] * 3 + ["late", "late", "too rude again"]
    assert list(map(len, titled_themes(reasons))) == [6, 2, 1]


def test_forms_of_one_word_make_a_theme_and_words_that_only_start_alike_do_not():
    assert titled_themes(["Escalates.", "Needless escalation."]) == [[0, 1]]
    unrelated = ["Wrong transfer.", "Bad translation.", "Missing transaction."]
    assert titled_themes(unrelated) == [[0], [1], [2]]
