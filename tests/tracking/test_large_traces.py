"""A tracking server gives large traces one at a time, and they must be the same traces."""

import json
import uuid
from collections import Counter
from dataclasses import replace

import mlflow
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.tracking import fetching, large_traces
from testbed.server import mlflow_server
from tests.support.labelling import cases

COUNT = 12
ORDER = {"lines": [{"item": f"豆 {n}", "yen": 900.0 + n, "note": None} for n in range(60)]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture
def store(server, experiment, store_uri):
    mlflow.set_tracking_uri(server)
    yield TraceStore(mlflow.set_experiment(uuid.uuid4().hex).experiment_id)
    mlflow.set_tracking_uri(store_uri)
    mlflow.set_experiment(experiment_id=experiment)


@pytest.fixture
def fetched_alone(monkeypatch):
    """Counts the traces that were asked for one at a time, by whether they came."""
    counts = Counter()

    def counted(info):
        trace = large_traces.fetch_alone(info)
        counts.update([trace is not None])
        return trace

    monkeypatch.setattr(fetching, "fetch_alone", counted)
    return counts


def agent_traces(store, order=ORDER, count=COUNT):
    for number in range(count):
        with mlflow.start_span("agent") as agent:
            agent.set_inputs({"question": f"Where is order {number}?"})
            with mlflow.start_span("find_order", "TOOL") as tool:
                tool.set_outputs(order)
                tool.record_exception(TimeoutError("The first try timed out."))
            agent.set_outputs(f"Order {number} is on its way.")
    mlflow.flush_trace_async_logging()
    return list(store.search(Selection()))


def contents(traces):
    return [
        (t.info.trace_id, s.span_id, s.parent_id, s.name, s.inputs, s.outputs, s.status, s.events)
        for t in traces
        for s in t.data.spans
    ]


def test_large_traces_come_as_mlflow_gives_them(store, fetched_alone):
    infos = agent_traces(store)
    expected = contents(mlflow.get_trace(info.trace_id) for info in infos)
    assert len(expected) == 2 * COUNT
    assert contents(store.with_spans(infos)) == expected
    assert fetched_alone == {True: COUNT // 2}


def test_small_traces_come_in_batches(store, fetched_alone):
    jk.import_labels(cases(COUNT), "tone")
    assert len(jk.load_labels("tone")) == COUNT
    assert not fetched_alone


def test_a_server_without_the_route_is_asked_once(store, fetched_alone, monkeypatch):
    infos = agent_traces(store)
    monkeypatch.setattr(large_traces, "_ROUTE", "/no-such-route")
    assert len(contents(store.with_spans(infos))) == 2 * COUNT
    assert fetched_alone == {False: 1}


def test_a_trace_whose_spans_are_still_arriving_is_not_taken(store):
    (info,) = agent_traces(store, count=1)
    assert large_traces.fetch_alone(info)
    three_spans = {large_traces.SIZE_STATS: json.dumps({"num_spans": 3})}
    assert large_traces.fetch_alone(replace(info, trace_metadata=three_spans)) is None
