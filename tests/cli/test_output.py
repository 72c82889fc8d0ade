"""--full and --html."""

import json
from pathlib import Path

import click
import pytest

from mlflow_judgekit.cli.main import main

AGREEMENT = "agreement", "v.csv", "--human", "human", "--judge", "judge"


@pytest.fixture(autouse=True)
def verdicts(isolated):
    rows = [f"case{n},{('pass', 'fail')[n % 2]},pass" for n in range(120)]
    Path("v.csv").write_text("\n".join(["id,human,judge", *rows]))


def commands(group):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from commands(command) if isinstance(command, click.Group) else [command]


def test_every_command_takes_both():
    for command in commands(main):
        assert {"--full", "--html"} <= {name for p in command.params for name in p.opts}, command


def test_one_screen_is_printed_and_the_whole_is_saved(judgekit):
    screen = judgekit(*AGREEMENT, "--html", "報告.html").output
    assert len(screen.splitlines()) <= 35
    assert "--full shows the rest" in screen
    assert "Saved the report as 報告.html." in screen
    assert "case119" not in screen
    assert "case119" in Path("報告.html").read_text("utf-8")
    assert "case119" in judgekit(*AGREEMENT, "--full").output


def test_json_stays_json_and_an_older_page_is_replaced(judgekit):
    Path("r.html").touch()
    judgekit(*AGREEMENT, "--html", "r.html")
    Path("v.csv").write_text("id,human,judge\nnew,pass,fail\nother,fail,fail")
    assert json.loads(judgekit(*AGREEMENT, "--json", "--html", "r.html").stdout)["judges"]
    assert "case119" not in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    "path", ["v.csv", "own.html", "link.html", "no/r.html", ".", "", "new/", "--json", "x" * 300]
)
def test_a_bad_path_is_refused_before_any_call(path, judgekit, endpoint):
    own = "<!doctype html><html><body>My page about mlflow-judgekit"
    Path("own.html").write_text(own)
    Path("link.html").symlink_to("own.html")
    Path("j.yaml").write_text("name: tone\nmodel: openai:/scripted\nrules: [Be kind.]")
    Path("l.csv").write_text("inputs,outputs,label\nQ,A,pass")
    before = sorted(Path().iterdir())
    result = judgekit("evaluate", "j.yaml", "--labels", "l.csv", "--html", path)
    assert result.exit_code == 2
    assert "--html" in result.output or "Cannot write" in result.output
    assert not endpoint.calls
    assert (sorted(Path().iterdir()), Path("own.html").read_text()) == (before, own)


def test_a_file_that_appears_meanwhile_is_kept_and_the_result_is_still_printed(
    judgekit, monkeypatch
):
    monkeypatch.setattr(
        "mlflow_judgekit.cli.common.stop_if_dry_run", lambda: Path("r.html").write_text("Mine.")
    )
    result = judgekit(*AGREEMENT, "--html", "r.html")
    assert (result.exit_code, Path("r.html").read_text()) == (2, "Mine.")
    assert "Can we rely on this judge?" in result.output
