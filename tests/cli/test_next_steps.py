import re
import shlex

import pytest

import mlflow_judgekit as jk

pytestmark = pytest.mark.usefixtures("experiment", "endpoint")


def test_next_steps_name_the_judge_so_that_they_run_as_printed():
    judge = jk.register_judge(jk.policy_judge("my tone", ["Be polite."], model="openai:/m"))
    rows = [{"outputs": str(n), "label": n % 2, "reason": "Why."} for n in range(12)]
    labels = jk.import_labels(rows, "my tone")
    evaluation = jk.evaluate(judge, repeats=1)
    for result in (labels, jk.check_labels(labels), evaluation, jk.gate(evaluation)):
        commands = re.findall("`(judgekit .*?)`", " ".join(str(result).split()))
        given = {tuple(shlex.split(command)[2:]) for command in commands}
        assert given - {("my tone", "--pick", "second-look")} == {("my tone",)}


def test_a_rare_class_is_named_only_when_it_is_rare():
    def reason(fails):
        rows = [{"outputs": str(n), "label": n >= fails} for n in range(16)]
        return jk.check_labels(rows).enough_reason

    assert "at least 5 cases labelled 'fail'" in reason(2)
    assert "at least" not in reason(8)


def test_an_empty_review_says_where_more_traces_come_from():
    jk.import_labels([{"outputs": "a", "label": "pass"}], "tone")
    assert "Next: Log more" in str(jk.review("tone"))
