"""What loading reads from the store must grow with the job, and not with the experiment."""

from collections import Counter

import mlflow
import pytest
from mlflow.entities import TraceInfo, TraceLocation, TraceState
from mlflow.genai import scorer
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import Engine, event

import mlflow_judgekit as jk
from mlflow_judgekit.labels import sessions, traces
from mlflow_judgekit.labels.traces import Selection, TraceStore
from mlflow_judgekit.tracking.spans import SESSION
from tests.support.labelling import cases


@pytest.fixture
def reads(monkeypatch):
    """Counts the traces that the store gives, by the call that gave them."""
    counts = Counter()
    search, fetch = SqlAlchemyStore.search_traces, SqlAlchemyStore.batch_get_traces

    def counted_search(*args, **options):
        found, token = search(*args, **options)
        counts.update(searched=len(found), pages=1)
        return found, token

    def counted_fetch(*args, **options):
        counts["fetched"] += len(found := fetch(*args, **options))
        return found

    monkeypatch.setattr(SqlAlchemyStore, "search_traces", counted_search)
    monkeypatch.setattr(SqlAlchemyStore, "batch_get_traces", counted_fetch)
    return counts


def store_with_turns(experiment, names):
    store, location = TraceStore(experiment), TraceLocation.from_experiment_id(experiment)
    for n, name in enumerate(names):
        key = f"tr-{experiment}-{n}"
        store.client.add_trace(
            TraceInfo(key, location, n, TraceState.OK, trace_metadata={SESSION: name})
        )
    return store


@pytest.mark.parametrize("others", [0, 40])
def test_sessions_are_found_without_reading_all_other_traffic(
    experiment, reads, monkeypatch, others
):
    for module in (sessions, traces):
        monkeypatch.setattr(module, "PAGE", 5)
    monkeypatch.setattr(sessions, "_TRACES_PER_SEARCH", 3)
    wanted = ["plain", "auth0|1", "it's 50%", '会話 "2"\\']
    lookalikes = ["auth0-1", "auth0|11"]
    store = store_with_turns(experiment, [*wanted * 2, *lookalikes, *["other"] * others])
    found = sessions.turns_by_session(store, set(wanted))
    turns = {name: [info.request_time for info in infos] for name, infos in found.items()}
    assert turns == {name: [n, n + 4] for n, name in enumerate(wanted)}
    assert reads["searched"] <= (25 if others else 10)


def test_a_databases_pages_grow_and_miss_nothing(experiment, reads, monkeypatch):
    monkeypatch.setattr(traces, "PAGE", 2)
    store = store_with_turns(experiment, "a" * 29)
    assert [info.request_time for info in store.search(Selection())] == list(range(29))[::-1]
    assert reads["pages"] == 4


def test_a_search_is_remembered_only_whole_and_only_while_reading(experiment, reads):
    store = store_with_turns(experiment, "abc")
    with store.only_reading():
        next(store.search(Selection()))
        assert [len(list(store.search(Selection()))) for _ in range(3)] == [3, 3, 3]
        assert not list(store.search(Selection(tags={"team": "none"})))
    assert reads["searched"] == 6
    list(store.search(Selection()))
    assert reads["searched"] == 9


@scorer
def tone(outputs):
    return "fail" if outputs.startswith("bad") else "pass"


def test_a_routed_row_is_read_back_only_if_its_preview_was_cut(experiment, reads):
    replies = ["bad", "bad *too*", "bad " + "and long " * 200 + "to the end"]
    assert jk.score(tone, [{"outputs": reply} for reply in replies]).queued == 3
    assert reads["fetched"] == 1
    previews = {info.response_preview for info in TraceStore(experiment).search(Selection())}
    assert previews == {replies[0], r"bad \*too\*", replies[2]}


def test_labels_are_read_once_after_a_file_was_scored(experiment, reads):
    jk.import_labels(cases(20), "tone")
    assert jk.score(tone, [{"outputs": "bad"}, {"outputs": "good"}]).queued == 1
    reads.clear()
    assert len(jk.load_labels("tone")) == reads["fetched"] == 20
    # The one more is the routed row.
    assert reads["searched"] == 21


def test_many_traces_are_looked_up_in_a_few_queries(experiment):
    ids = [case.trace_id for case in jk.import_labels(cases(30), "tone")]
    (odd,) = store_with_turns(mlflow.create_experiment(f"{experiment} other"), "a").search(
        Selection()
    )
    store, queries = TraceStore(experiment), []
    asked = [*ids[::-1], "tr-gone", "it's no id", odd.trace_id]
    expected = {key: store.client.get_trace_info(key) for key in [*ids[::-1], odd.trace_id]}

    def count(connection, cursor, statement, *_):
        queries.append(statement.startswith("SELECT"))

    event.listen(Engine, "before_cursor_execute", count)
    try:
        found = store.infos(asked)
    finally:
        event.remove(Engine, "before_cursor_execute", count)
    assert list(found.items()) == list(expected.items())
    assert sum(queries) < 15
