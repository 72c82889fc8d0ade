import json

import pytest


@pytest.mark.parametrize("language", ["en", "ja"])
def test_the_demo_can_be_run_again(experiment, endpoint, judgekit, language):
    endpoint.script = lambda call: "A guideline." if "Write one" in call.system else "pass"
    arguments = ("demo", "--model", "openai:/scripted", "--language", language, "--json")
    names = []
    for _ in range(2 if language == "en" else 1):
        result = json.loads(judgekit(*arguments).stdout)
        names.append(result["experiment"])
        assert (result["evaluation"]["n"], result["comparison"]["n"]) == (66, 44)
        assert result["evaluation"]["judge"]["version"] == 1
        assert (result["comparison"]["kappa_delta"], result["alignment"]["decision"]) == (
            0,
            "inconclusive",
        )
    assert len(set(names)) == len(names)
