import json
from dataclasses import replace
from datetime import datetime

import mlflow
import pandas as pd
import pytest

import mlflow_judgekit as jk
from mlflow_judgekit.core.case import CORRECTION, RANDOM, Case, Label
from mlflow_judgekit.labels.loading import NOT_TRAFFIC
from mlflow_judgekit.labels.sampling import draw_order
from tests.support.graded import OTHER, aligned, examples, judge, script
from tests.support.labelling import app_trace, causes, correct, feedback

# The judge is right on 80% of each class.
LABELS = examples(32, wrong=8)


@pytest.fixture(autouse=True)
def scripted(experiment, endpoint):
    endpoint.script = script
    return endpoint


def production(passes, fails, silent=0, at="2026-03-02T12:00+00:00"):
    time = int(datetime.fromisoformat(at).timestamp() * 1000)
    said = ["pass"] * passes + ["fail"] * fails + ["none"] * silent
    return [
        Case(f"{at} {n}", "Hello?", f"<{word}> {at} {n}", timestamp_ms=time)
        for n, word in enumerate(said)
    ]


def test_the_rate_is_corrected_and_logged(scripted):
    result = jk.estimate(judge(), production(13, 7, silent=2), labels=LABELS)
    assert (result.judged_rate, result.rate) == pytest.approx((0.65, 0.75))
    assert (result.n, result.missing, result.labelled) == (20, 2, 40)
    assert "typical" in str(result)
    assert len(result.to_frame()) == 22
    run = mlflow.get_run(result.run_id)
    assert run.info.status == "FINISHED"
    assert {key: run.data.metrics[key] for key in ("rate", "low", "high")} == {
        key: result[key] for key in ("rate", "low", "high")
    }


def test_the_command_scores_the_stores_unlabelled_traces_and_changes_none(judgekit, experiment):
    jk.register_judge(judge())
    import_ten_labels()
    ids = four_app_traces()
    done = judgekit("estimate", "tone", "--since", "7d", "--by", "week", "--json")
    result = json.loads(done.stdout)
    assert (result["n"], result["rate"], result["labelled"]) == (4, 0.75, 10)
    assert sum(period["n"] for period in result["periods"]) == 4
    assert "no unlabelled trace" in judgekit("estimate", "tone", "--tag", "env=prod").stderr
    assert not mlflow.get_trace(ids[0]).info.assessments


def four_app_traces():
    return [app_trace(f"<{word}> app {n}") for n, word in enumerate(["pass"] * 3 + ["fail"])]


def import_ten_labels():
    rows = [{"outputs": f"<{w}> {n}", "label": w} for n, w in enumerate(["pass", "fail"] * 5)]
    jk.import_labels([row | {"inputs": "Hello?"} for row in rows], "tone")


def test_imported_rows_are_scored_only_where_the_app_has_no_traces():
    import_ten_labels()
    with pytest.raises(jk.InputError, match="no unlabelled trace"):
        jk.estimate(judge())
    rows = [{"inputs": "Hello?", "outputs": f"<pass> x{n}", "label": None} for n in range(2)]
    jk.import_labels(rows, "tone")
    result = jk.estimate(judge())
    assert (result.n, result.rate, result.method) == (2, 1, "corrected")
    jk.import_labels([{"inputs": "Hello?", "outputs": "<fail> y", "label": "pass"}], "speed")
    four_app_traces()
    result, scores = jk.estimate(judge()), jk.score(judge(), queue=False)
    assert (result.n, result.rate, causes(result)[NOT_TRAFFIC[0]]) == (4, 0.75, 13)
    assert (scores.n, scores.passed, causes(scores)[NOT_TRAFFIC[0]]) == (4, 3, 13)


def test_labelling_the_routed_failures_does_not_raise_the_rate():
    *_, failure = four_app_traces()
    assert jk.score(judge()).queued == 1
    feedback(failure, "fail")
    import_ten_labels()
    result = jk.estimate(judge())
    assert (result.n, result.rate, result.labelled) == (4, 0.75, 10)


def test_corrections_of_a_verdict_are_pointed_out():
    import_ten_labels()
    four_app_traces()
    corrected, also_labelled = app_trace("<pass>"), app_trace("<pass>")
    feedback(also_labelled, "fail", by="abe")
    for trace_id in (corrected, also_labelled):
        correct(feedback(trace_id, "pass", kind="LLM_JUDGE", by="model"), "fail")
    # If every verdict had a label, nobody would have chosen which to correct.
    feedback(app_trace("<pass> unseen"), "pass", kind="LLM_JUDGE", by="model")
    for result in (jk.estimate(judge()), jk.check_labels("tone"), jk.load_labels("tone")):
        assert result.corrections == 1
        assert "On 1 trace, the label is a correction" in result.to_markdown()


def test_the_command_has_the_options_that_a_files_errors_name(judgekit, tmp_path):
    jk.register_judge(judge())
    import_ten_labels()
    path = tmp_path / "replies.csv"
    path.write_text("質問,回答\n元気？,<pass>\n本当？,<pass>\n", encoding="cp932")
    assert "--encoding" in judgekit("estimate", "tone", str(path)).stderr
    options = ("--encoding", "cp932", "--inputs", "質問", "--outputs", "回答", "--json")
    result = json.loads(judgekit("estimate", "tone", str(path), *options).stdout)
    assert (result["n"], result["rate"]) == (2, 1)


def test_a_stored_evaluation_saves_the_calls_on_labels(scripted):
    run_id = jk.evaluate(judge(), LABELS, repeats=2).run_id
    scripted.calls.clear()
    replies = pd.DataFrame({"inputs": "Hello?", "outputs": [e.outputs for e in production(13, 7)]})
    result = jk.estimate(judge(), replies, evaluation=run_id)
    assert (result.rate, result.labelled, len(scripted.calls)) == (pytest.approx(0.75), 40, 20)
    with pytest.raises(jk.InputError, match="whose errors are not those of"):
        jk.estimate(judge("Be brief."), replies, evaluation=run_id)


def test_falling_quality_is_said_plainly():
    weeks = [(19, 1, "2026-03-04"), (14, 6, "2026-03-15"), (8, 12, "2026-03-16")]
    traces = [e for *n, day in weeks for e in production(*n, at=f"{day}T12:00+00:00")]
    traces += production(0, 0, silent=1, at="2026-03-30T12:00+00:00")
    result = jk.estimate(judge(), traces[::-1], labels=LABELS, by="week")
    assert [(p.start[5:], p.judged_rate) for p in result.periods] == [
        ("03-02", 0.95),
        ("03-09", 0.7),
        ("03-16", 0.4),
        ("03-30", None),
    ]
    assert result.trend.direction == "falling"
    assert "Quality is falling" in result.to_markdown()


def test_days_begin_in_the_time_zone_given():
    traces = production(3, 1, at="2026-03-02T10:00+00:00") + production(
        2, 2, at="2026-03-02T16:00+00:00"
    )
    result = jk.estimate(judge(), traces, labels=LABELS, by="day", timezone="Asia/Tokyo")
    assert [period.start for period in result.periods] == ["2026-03-02", "2026-03-03"]
    assert result.trend.direction == "inconclusive"


def test_a_sample_is_drawn_from_all_the_traces():
    result = jk.estimate(judge(), production(100, 100), labels=LABELS, sample=30)
    assert result.n == 30
    assert 0.25 < result.judged_rate < 0.75


def test_a_judge_no_better_than_chance_is_refused_before_the_traces_are_paid_for(scripted):
    with pytest.raises(jk.InputError, match="no better than chance"):
        jk.estimate(judge(), production(50, 50), labels=examples(10, wrong=10))
    assert len(scripted.calls) == 20


def test_labels_picked_as_hard_are_left_out():
    picked = examples(0, wrong=20, start=100, picked="unsure")
    result = jk.estimate(judge(), production(13, 7), labels=LABELS + picked)
    assert (result.rate, result.labelled) == (pytest.approx(0.75), 40)
    with pytest.raises(jk.InputError, match=r'jk\.review\("tone"\)'):
        jk.estimate(judge(), production(13, 7), labels=LABELS[:6] + picked)


def test_held_out_verdicts_pool_with_new_labels():
    candidate, traces = aligned(LABELS), production(13, 7)
    result = jk.estimate(candidate, traces, labels=LABELS + examples(12, start=100))
    assert (result.basis, result.labelled) == ("pooled", 52)
    assert jk.estimate(candidate, traces, labels=LABELS).basis == "cross_fitted"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "month"}, "'month'"),
        ({"by": "day", "timezone": "Tokyo"}, "Asia/Tokyo"),
        ({"by": "day", "traces": [Case("a", "q", "r")]}, "Only traces have a time"),
        ({"random_sample": "no"}, "True, False or None"),
        ({"sample": 0}, "sample must be"),
        ({"since": "7d"}, "'since' is for stored traces"),
        ({"traces": None, "encoding": "cp932"}, "'encoding' is for a file"),
        ({"snce": "7d"}, "no option 'snce'"),
        ({"traces": None}, "no unlabelled trace"),
        ({"max_calls": 41}, "42"),
    ],
)
def test_bad_requests_are_refused_before_any_call(scripted, options, message):
    with pytest.raises(jk.JudgekitError, match=message):
        jk.estimate(judge(), **{"traces": production(1, 1), "labels": LABELS, **options})
    assert not scripted.calls


def traffic(truths, said=lambda n, truth: truth, day="2026-03-02"):
    """Traces whose true label is in a tag. `said` gives the judge's verdict on the nth."""
    time = int(datetime.fromisoformat(f"{day}T12:00+00:00").timestamp() * 1000)
    return [
        Case(key, key, f"<{said(n, truth)}>", tags={"is": truth}, trace_id=key, timestamp_ms=time)
        for n, truth in enumerate(truths)
        for key in [f"{day} {n}"]
    ]


def label(cases, **changes):
    return [replace(case, labels=(Label(case.tags["is"]),), **changes) for case in cases]


def drawn(cases, size):
    return label(sorted(cases, key=lambda case: draw_order("tone", RANDOM, case.id))[:size])


def mix(passes, fails):
    return ["pass"] * passes + ["fail"] * fails


def app_traces(truths, env):
    ids = []
    for n, truth in enumerate(truths):
        with mlflow.start_span("app") as span:
            span.set_inputs({"question": "Hello?"})
            span.set_outputs(f"<{truth}> {env} {n}")
            mlflow.update_current_trace(tags={"env": env})
        ids.append(span.trace_id)
    mlflow.flush_trace_async_logging()
    return ids


def test_what_review_drew_is_a_random_sample_of_its_own_traffic_only(judgekit):
    jk.register_judge(judge())
    truths = dict(zip(app_traces(mix(12, 12), "prod"), mix(12, 12), strict=True))
    queued = [item.trace_id for item in jk.review("tone", n=20).items]
    for trace_id in queued[2:]:
        feedback(trace_id, truths[trace_id])
    result = jk.estimate("tone")
    assert (result.method, result.rate, result.labelled, result.n) == ("stratified", 0.5, 18, 6)
    assert causes(result) == {"traces drawn for review that have no label yet": 2}
    assert "are a random sample" in str(result)

    # With 48 more traces, the chance that 9 of the 20 still come first is under one in 50,000.
    app_traces(mix(48, 0), "test")
    assert jk.estimate("tone").method == "corrected"
    assert jk.estimate("tone", tags={"env": "prod"}).method == "stratified"
    done = judgekit("estimate", "tone", "--tag", "env=prod", "--no-random-sample", "--json")
    assert json.loads(done.stdout)["method"] == "corrected"


def test_a_files_labels_are_a_random_sample_only_if_the_user_says_so():
    traces = production(13, 7)
    assert jk.estimate(judge(), traces, labels=LABELS).method == "corrected"
    stated = jk.estimate(judge(), traces, labels=LABELS, random_sample=True)
    assert (stated.method, stated.rate) == ("stratified", pytest.approx(0.55 * 0.8 + 0.45 * 0.2))


def test_labels_chosen_by_hand_are_no_random_sample_and_their_traces_stay_in_the_rate():
    traces = traffic(mix(60, 40))
    result = jk.estimate(judge(), traces, labels=label(traces[50:]))
    assert (result.method, result.rate) == ("corrected", pytest.approx(0.6))
    sampled = jk.estimate(judge(), traces, labels=label(traces[50:]), sample=30)
    assert (sampled.n, sampled.low < 0.6 < sampled.high) == (30, True)


@pytest.mark.parametrize("random_sample", [None, False])
def test_corrections_of_wrong_verdicts_do_not_move_the_rate(random_sample):
    traces = traffic(mix(210, 90), lambda n, truth: truth if n % 10 else OTHER[truth])
    sample = drawn(traces, 60)
    others = [case for case in traces[::10] if case.id not in {c.id for c in sample}]
    corrections = label(others[:24], picked=CORRECTION)
    without, result = (
        jk.estimate(judge(), traces, labels=labels, random_sample=random_sample)
        for labels in (sample, sample + corrections)
    )
    assert result.rate == without.rate == pytest.approx(0.7, abs=0.1)
    gate = jk.gate(judge(), sample + corrections, repeats=1)
    assert (result.labelled, result.skipped) == (gate.n, gate.left_out)
    assert result.to_dict()["skipped"][0]["count"] == len(corrections)


@pytest.mark.parametrize("random_sample", [True, False])
def test_a_filter_that_refuses_half_of_the_bad_replies_does_not_raise_the_rate(random_sample):
    traces = traffic(mix(80, 80), lambda n, truth: "none" if truth == "fail" and n % 2 else truth)
    labels = label(traces[:20] + traces[-20:])
    result = jk.estimate(judge(), traces, labels=labels, random_sample=random_sample)
    assert (result.rate, result.judged_rate) == pytest.approx((0.5, 2 / 3))


def test_fully_labelled_traffic_counts_whole_however_each_label_came_about():
    traces = traffic(mix(28, 12), lambda n, truth: "pass")
    labels = label(traces[:28]) + label(traces[28:], picked=CORRECTION)
    result = jk.estimate(judge(), labels, labels=labels, by="day")
    assert (result.rate, result.labelled, result.n, result.skipped) == (0.7, 40, 0, [])
    assert (result.periods[0].rate, len(result.to_frame())) == (0.7, 0)
    assert "Every trace is labelled" in str(result)
    assert result.corrections == 0


def test_a_period_is_not_pulled_towards_the_average():
    def said(n, truth):
        return "pass" if truth == "fail" and n % 2 else truth

    traces = traffic(mix(180, 20), said) + traffic(mix(40, 160), said, day="2026-03-03")
    result = jk.estimate(judge(), traces, labels=drawn(traces, 60), by="day")
    assert (result.method, result.trend.direction) == ("stratified", "falling")
    good, bad = result.periods
    assert good.low <= 0.9 <= good.high
    assert bad.low <= 0.2 <= bad.high < 0.42


def test_a_judge_that_is_worse_than_chance_does_not_turn_the_trend_round():
    def said(n, truth):
        return OTHER[truth]

    traces = traffic(mix(54, 6), said) + traffic(mix(6, 54), said, day="2026-03-03")
    result = jk.estimate(judge(), traces, labels=drawn(traces, 40), by="day")
    assert (result.rate, result.trend.direction) == (pytest.approx(0.5), "falling")


@pytest.mark.parametrize("alike", ["copies", "turns"])
def test_copies_and_the_turns_of_a_session_are_one_label(scripted, alike):
    labels = [replace(c, session=f"s{n % 2}") for n, c in enumerate(examples(24))]
    if alike == "copies":
        labels = [replace(c, id=f"{c.id}/{n}") for c in examples(2) for n in range(12)]
    with pytest.raises(jk.InputError, match="passes: 1, fails: 1"):
        jk.estimate(judge(), production(13, 7), labels=labels)
    assert not scripted.calls
