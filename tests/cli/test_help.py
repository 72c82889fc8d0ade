import pytest


@pytest.mark.parametrize("group", [(), ("judge",), ("labels",)])
def test_no_summary_of_a_command_is_cut_short(judgekit, group):
    _, summaries = judgekit(*group, "--help").stdout.split("Commands:")
    assert "..." not in summaries


def test_a_mistyped_command_gets_a_suggestion(judgekit):
    result = judgekit("evalute", "refund")
    assert result.exit_code == 2
    assert "Did you mean 'evaluate'?" in result.stderr
