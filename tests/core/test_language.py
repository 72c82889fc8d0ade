"""Choosing the language, and what a Message is in each."""

import json
import pickle
import subprocess
import sys

import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.core.keywords import in_language
from mlflow_judgekit.core.language import current_language
from mlflow_judgekit.core.message import Message, joined, plural, recalled
from mlflow_judgekit.core.record import plain

KAPPA = Message("Kappa")


@pytest.mark.parametrize(
    ("variables", "language"),
    [
        ({}, "en"),
        ({"LANG": "ja_JP.UTF-8"}, "ja"),
        ({"LANG": "fr_FR.UTF-8"}, "en"),
        ({"LANG": "ja_JP.UTF-8", "LC_ALL": "C"}, "en"),
        ({"LANG": "en_US", "LANGUAGE": "ja:en"}, "ja"),
        ({"LANG": "ja_JP.UTF-8", "JUDGEKIT_LANG": "en"}, "en"),
        ({"LANG": "en_US", "JUDGEKIT_LANG": "ja-JP"}, "ja"),
    ],
)
def test_the_variable_chooses_and_otherwise_the_locale(variables, language, monkeypatch):
    for name in ("JUDGEKIT_LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"):
        monkeypatch.setenv(name, variables.get(name, ""))
    assert current_language() == language


def test_an_unknown_language_is_refused(monkeypatch, judgekit):
    with pytest.raises(jk.InputError, match="language must be one of en, ja, not 'fr'"):
        jk.read_labels([], language="fr")
    assert judgekit("history", "tone", "--lang", "fr").exit_code == 2
    monkeypatch.setenv("JUDGEKIT_LANG", "jp")
    done = judgekit("judge", "list")
    assert done.exit_code == 2
    assert "JUDGEKIT_LANG must be one of en, ja, not 'jp'" in done.stderr


def test_a_message_is_translated_when_it_is_shown_and_stored_in_english():
    with in_language("ja"):
        message = Message("{measure} (95% interval)", measure=KAPPA)
        assert str(message) == f"{message}" == "カッパ係数（95% 信頼区間）"
        assert message == plain(message) == json.loads(json.dumps(message))
    assert str(message) == message == "Kappa (95% interval)"


def test_users_text_is_never_translated():
    with in_language("ja"):
        assert str(Message("Labels: {name}", name="Kappa")) == "ラベル: Kappa"
        assert str(joined("Kappa", "{n}")) == "Kappa {n}"
        assert str(pickle.loads(pickle.dumps(joined("Kappa", KAPPA)))) == "Kappa カッパ係数"


def test_sentences_are_joined_without_spaces_in_japanese():
    sentences = joined(Message("Registered."), None, Message("Passed."))
    with in_language("ja"):
        assert str(sentences) == "登録しました。合格です。"
        assert str(joined(KAPPA, KAPPA, separator=", ")) == "カッパ係数、カッパ係数"
        assert str(joined()) == ""


@pytest.mark.parametrize("n", [1, 1200])
def test_a_message_is_recalled_from_its_english_wording(n):
    message = plural("The first point is left off.", "The first {n:,} points are left off.", n=n)
    with in_language("ja"):
        assert (
            str(recalled(message.english)) == str(message) == f"最初の {n:,} 点は省略しています。"
        )
        assert str(pickle.loads(pickle.dumps(message))) == str(message)
        assert str(recalled("Worded by another release")) == "Worded by another release"


def test_an_error_keeps_the_language_of_its_call():
    with pytest.raises(jk.InputError, match="を読み込めません") as raised:
        jk.read_labels("missing.csv", language="ja")
    assert raised.value.message.startswith("Cannot read")


def test_help_loads_no_catalogue(monkeypatch):
    monkeypatch.setenv("JUDGEKIT_LANG", "ja")
    code = (
        "import sys; from mlflow_judgekit.cli.main import main\n"
        "main(['--help'], standalone_mode=False)\n"
        "assert not {'babel', 'mlflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
