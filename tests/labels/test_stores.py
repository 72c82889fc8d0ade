"""Text must come back exactly from every kind of store."""

import uuid

import mlflow
import pytest
from mlflow.genai import scorer

import mlflow_judgekit as jk
from mlflow_judgekit.labels.loading import NO_SPANS
from mlflow_judgekit.labels.queues import add_to_queue
from mlflow_judgekit.labels.updating import UNSETTABLE_TAG
from mlflow_judgekit.tracking.trace_client import TraceClient
from testbed.server import mlflow_server
from tests.support.labelling import cases, causes, stored, substance

CONTENTS = [
    *(
        "123",
        "null",
        "true",
        "NaN",
        '"quoted"',
        '{"a": 1}',
        "[1, 2]",
        '"\\"twice\\""',
        "",
        " ",
        "a\0b",
    ),
    *(
        "返金👍",
        "x" * 20_000,
        0,
        3.0,
        2**62,
        False,
        [],
        {},
        ["a", None],
        {"b": None, "a": [1.0, 2]},
    ),
    {"messages": [{"role": "user", "content": '{"a": 1}'}]},
]
ROWS = [
    {"inputs": content, "outputs": content, "expectations": {"e": content}, "label": 1 + n % 5}
    | {"班": "x" * 4_000}
    for n, content in enumerate(CONTENTS)
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture(params=["sqlite", "server", "files"])
def store(request, experiment, store_uri, tmp_path, monkeypatch):
    if request.param == "server":
        mlflow.set_tracking_uri(request.getfixturevalue("server"))
    if request.param == "files":
        monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
        mlflow.set_tracking_uri((tmp_path / "mlruns").as_uri())
    yield mlflow.set_experiment(uuid.uuid4().hex).experiment_id
    mlflow.set_tracking_uri(store_uri)
    mlflow.set_experiment(experiment_id=experiment)


def test_text_comes_back_exactly(store):
    jk.import_labels(ROWS, "tone")
    pairs = zip(substance(jk.load_labels("tone")), substance(jk.read_labels(ROWS)), strict=True)
    assert [(loaded[1:5], read[1:5]) for loaded, read in pairs if loaded != read] == []
    assert jk.import_labels(ROWS, "tone").labels_unchanged == len(stored(store)) == len(ROWS)
    changed = jk.import_labels([row | {"label": 9, "班": "a"} for row in ROWS[:2]], "tone")
    assert (changed.labels_changed, changed[0].tags) == (2, {"班": "a"})
    assert changed[0].labels[0].value == 9


def test_a_tag_name_that_mlflow_refuses_is_counted_and_stops_nothing(store):
    first = jk.import_labels(cases(1, **{"額（円）": "1"}), "tone")
    if mlflow.get_tracking_uri().startswith("file"):
        assert causes(first) == {UNSETTABLE_TAG[0]: 1}
    else:
        assert jk.load_labels("tone")[0].tags == {"額（円）": "1"}
    assert causes(jk.import_labels(cases(1, **{"額（円）": "2"}), "tone")) == {UNSETTABLE_TAG[0]: 1}


@pytest.mark.parametrize("store", ["server"], indirect=True)
def test_a_server_takes_attached_labels_and_queues(store):
    ids = [example.id for example in jk.import_labels(cases(2), "tone")]
    assert len(jk.import_labels([{"trace_id": key, "label": 1} for key in ids], "speed")) == 2
    assert add_to_queue("tone", ids, picked="random").added == tuple(ids)


@pytest.mark.parametrize("store", ["server"], indirect=True)
def test_traces_left_without_spans_are_counted_and_then_finished(store, monkeypatch):
    def interrupted(*args):
        raise KeyboardInterrupt

    jk.import_labels(cases(1), "tone")
    with monkeypatch.context() as patch:
        patch.setattr(TraceClient, "add_spans", interrupted)
        with pytest.raises(KeyboardInterrupt):
            jk.import_labels(cases(3), "tone")
    assert causes(jk.load_labels("tone")) == {NO_SPANS[0]: 2}
    jk.import_labels(cases(3), "tone")
    assert substance(jk.load_labels("tone")) == substance(jk.read_labels(cases(3)))


@pytest.mark.parametrize("store", ["sqlite", "server"], indirect=True)
def test_the_pool_that_score_chose_among_is_found_again(store):
    @scorer
    def tone(outputs):
        return int(outputs[1:]) % 2 == 0

    # The oldest two are not scored, so a pool that was only guessed at would seem half labelled.
    ids = [case.id for case in jk.import_labels(cases(6, label=None), "tone").examples[2:]]
    assert jk.score(tone, [mlflow.get_trace(key) for key in ids]).review == 2
    labelled = jk.import_labels([{"trace_id": key, "label": "pass"} for key in ids], "tone")
    assert [case.picked for case in labelled] == ["random"] * 4
