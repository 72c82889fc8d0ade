"""The loop on PostgreSQL, and on a server that asks for a login."""

import uuid
from dataclasses import replace

import mlflow
import pytest
from mlflow.entities import TraceInfo, TraceState
from mlflow.genai import scorer

import mlflow_judgekit as jk
from mlflow_judgekit.labels.sessions import turns_by_session
from mlflow_judgekit.labels.traces import TraceStore
from mlflow_judgekit.tracking.spans import SESSION
from mlflow_judgekit.tracking.store import active_experiment_id
from testbed.endpoint import verdict
from testbed.postgres import postgres
from testbed.server import mlflow_server
from tests.support import graded

pytestmark = pytest.mark.services
LOGIN = ("owner", "a-password-for-tests")


@pytest.fixture(scope="module")
def database():
    with postgres() as uri:
        yield uri


@pytest.fixture(scope="module")
def guarded_server(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("server"), LOGIN) as url:
        yield url


@pytest.fixture(params=["database", "guarded_server"])
def store(request, store_uri, endpoint, monkeypatch):
    endpoint.script = graded.script
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", LOGIN[0])
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", LOGIN[1])
    monkeypatch.setattr(mlflow.tracking.fluent, "_active_experiment_id", None)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID", raising=False)
    mlflow.set_tracking_uri(request.getfixturevalue(request.param))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", mlflow.create_experiment(uuid.uuid4().hex))
    yield
    mlflow.set_tracking_uri(store_uri)


def rows(*counts, **more):
    return [
        {"inputs": f"{case.id}?", "outputs": case.outputs, "label": case.labels[0].value} | more
        for case in graded.examples(*counts)
    ]


def feedback_names(name):
    trace = mlflow.get_trace(jk.load_labels(name)[0].trace_id)
    return [assessment.name for assessment in trace.info.assessments]


@pytest.mark.usefixtures("store")
def test_the_loop(caplog):
    jk.import_labels([*rows(10, 10), {"inputs": "New?", "outputs": "<pass>"}], "tone")
    first = jk.evaluate(jk.register_judge(graded.judge()), repeats=1)
    assert (first.n, jk.load_evaluation(first.run_id).kappa) == (20, 0)
    jk.align("tone", guidelines=[graded.GUIDELINE]).register()
    assert jk.compare("tone@1", "tone@2", repeats=1).decision == "better"
    assert jk.gate("tone", repeats=1).kappa == 1
    assert jk.review("tone").n == 1
    assert {entry.version for entry in jk.history("tone").evaluations} == {1, 2}
    assert "tone_agrees" in feedback_names("tone")
    assert "did not get the feedback" not in caplog.text


@pytest.mark.usefixtures("store")
def test_routed_rows_and_sessions_are_stored_and_found_again():
    @scorer
    def tone(outputs):
        return "fail"

    answers = [{"outputs": f"Reply {n}\0"} for n in range(6)]
    first, again = jk.score(tone, answers), jk.score(tone, answers)
    assert (first.queued, again.queued) == (6, 0)
    store = TraceStore(active_experiment_id())
    infos = store.infos([answer.trace_id for answer in again.answers]).values()
    assert [[a.run_id for a in info.assessments] for info in infos] == [[first.run_id]] * 6

    info = TraceInfo(f"tr-{uuid.uuid4().hex}", next(iter(infos)).trace_location, 1, TraceState.OK)
    store.client.add_trace(replace(info, trace_metadata={SESSION: "auth0|1"}))
    assert list(turns_by_session(store, ["auth0|1", "auth0|2"])) == ["auth0|1"]


@pytest.mark.usefixtures("store")
def test_a_nul_in_any_text(endpoint, caplog):
    given = rows(2, reason="a\0b", reviewer="a\0be", team="x\0y", reference="r\0", inputs="q\0")
    jk.import_labels(given, "tone")
    assert jk.import_labels(given, "tone").labels_unchanged == 2
    case = jk.load_labels("tone")[0]
    assert (case.inputs, case.expectations) == ("q\0", {"expected_response": "r\0"})
    assert (case.labels[0].reason, case.tags) == ("a\\x00b", {"team": "x\\x00y"})
    endpoint.script = lambda call: verdict("pass", "c\0d")
    assert jk.evaluate(graded.judge(), repeats=1).n == 2
    assert "did not get the feedback" not in caplog.text


@pytest.mark.usefixtures("store")
def test_the_longest_name(caplog):
    name = "n" * 250
    jk.import_labels(rows(2), name)
    jk.evaluate(
        jk.register_judge(jk.policy_judge(name, ["Be kind."], model="openai:/m")), repeats=1
    )
    assert sum(found.endswith("_agrees") for found in feedback_names(name)) == 1
    assert len(jk.history(name).evaluations) == 1
    assert "did not get the feedback" not in caplog.text


@pytest.mark.parametrize("store", ["guarded_server"], indirect=True)
def test_a_wrong_password_is_told_where_to_set_it(store, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "a-wrong-password")
    with pytest.raises(jk.StoreError, match="MLFLOW_TRACKING_PASSWORD") as error:
        jk.import_labels(rows(2), "tone")
    assert "a-wrong-password" not in str(error.value)
