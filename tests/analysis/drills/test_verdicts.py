"""The evaluation of load drills, from constructed results."""

from dataclasses import replace

import pytest

from advisor.analysis.drills import load_profiles
from advisor.analysis.drills.load import evaluate_load
from advisor.analysis.drills.metrics import LoadExpectations, compute_metrics
from advisor.common.errors import InputError
from advisor.common.formatting import MIB
from advisor.models.database import ConnectionUsage
from advisor.models.load import (
    LARGE,
    SLEEP,
    SUB,
    Call,
    CallResponse,
    DrillRun,
    LoadResult,
    PeakUsage,
    Webhook,
)
from advisor.models.plan import Plan
from tests.lab.history import make_history

TRIAL = Call(Webhook(SLEEP), group="trial")
USAGE = PeakUsage(
    workers=2,
    min_workers=2,
    n8n_connections=6,
    connection_peaks=(ConnectionUsage(8, 97),),
    redis_before=2 * MIB,
    redis_peak=20 * MIB,
    redis_ceiling=20 * MIB,
)


def make_result(path=SLEEP, size=0, delay=0, workers="ab", usage=USAGE, **overrides):
    """Twenty calls at once on ten slots, of a second each."""
    load = load_profiles.build_burst_load(Call(Webhook(path), response_bytes=size), 20, TRIAL)
    runs = []
    for number, call in enumerate(load.calls):
        start, worker = 100 + number // 10 * (1 + delay), workers[number % len(workers)]
        runs.append(
            DrillRun(number, call.group, "success", 100, start, start + 1, number, worker=worker)
        )
    answers = dict.fromkeys(range(len(runs)), CallResponse(0.1, 200, size))
    return LoadResult(
        load, **{"responses": answers, "runs": runs, **overrides}, usage=usage, seconds=2
    )


def evaluate_drill(load_result, name="load-drill", **expected):
    expected = LoadExpectations(**expected)
    check = evaluate_load(load_result, compute_metrics(load_result, expected), expected)[name]
    return check.status, " | ".join((check.summary, *check.evidence))


def test_a_load_that_goes_as_predicted_passes_with_its_figures():
    status, text = evaluate_drill(make_result(), concurrency=5, plan=Plan(workers=4, concurrency=5))

    assert status == "pass"
    assert (
        "Waits: p50 0 s, p95 1 s, max 1 s | Predicted on staging's 10 slots: p50 0 s, p95 1 s"
        in text
    )
    assert "the plan's 20 slots: p50 0 s, p95 0 s" in text
    assert "6 at the peak, 6 predicted for staging, 10 in the plan" in text


def test_waits_are_compared_with_the_prediction_and_the_target():
    assert evaluate_drill(make_result(delay=3))[0] == "warn"
    assert evaluate_drill(make_result(), target_wait_s=0.5)[0] == "fail"
    assert evaluate_drill(make_result(), target_wait_s=1)[0] == "pass"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n8n_connections": 7}, "7 connections were open, not the 6 predicted"),
        ({"connection_peaks": (ConnectionUsage(90, 97),)}, "90 of Postgres's 97"),
        ({"redis_limit": 22 * MIB}, "its limit is 22 MiB"),
        ({"min_workers": 1}, "1 of 2 workers disconnected"),
    ],
)
def test_a_limit_that_comes_close_warns(change, cause):
    status, text = evaluate_drill(make_result(usage=replace(USAGE, **change)))

    assert (status, cause in text) == ("warn", True)


def test_an_unfinished_probe_is_lost_but_your_own_workflow_may_just_be_slow():
    def leave_one_running(load_result):
        return replace(
            load_result,
            runs=[*load_result.runs[:-1], replace(load_result.runs[-1], status="running")],
        )

    assert evaluate_drill(leave_one_running(make_result()))[1].startswith(
        "1 of 20 accepted calls lost"
    )
    assert "Predicted" not in evaluate_drill(leave_one_running(make_result()))[1]
    assert evaluate_drill(leave_one_running(make_result("orders")))[0] == "unknown"
    assert (
        evaluate_drill(leave_one_running(make_result(polling_error="it was interrupted")))[0]
        == "unknown"
    )


def test_a_large_response_must_arrive_complete():
    complete = make_result(LARGE, 2 * MIB)
    truncated = replace(complete, responses=complete.responses | {3: CallResponse(1, 200, MIB)})
    unmeasured = replace(complete, usage=replace(USAGE, redis_peak=None))

    status, text = evaluate_drill(complete, "large-response-drill")
    assert (status, "9.0 × a response" in text) == ("pass", True)
    assert evaluate_drill(truncated, "large-response-drill")[0] == "fail"
    assert evaluate_drill(unmeasured, "large-response-drill")[0] == "unknown"


@pytest.mark.parametrize(
    ("workers", "change", "status"),
    [
        ("aab", {}, "pass"),
        ("a", {}, "fail"),
        ("a", {"workers": 1, "min_workers": 1, "n8n_connections": 4}, "warn"),
        ([None], {}, "unknown"),
        ("ab", {"worker_cpu_s": {"a": 20, "b": 1}}, "fail"),
        ("ab", {"worker_cpu_s": {"a": 2, "b": 0.1}}, "pass"),
    ],
)
def test_distribution_over_workers(workers, change, status):
    load_result = make_result(SUB, workers=workers, usage=replace(USAGE, **change))

    assert evaluate_drill(load_result, "spread-drill")[0] == status


def test_a_custom_workflow_gives_a_result_for_each_drill_that_it_covers():
    load_result = make_result("orders", 2 * MIB, sub_workflow_runs=40)

    results = evaluate_load(
        load_result, compute_metrics(load_result, LoadExpectations()), LoadExpectations()
    )

    assert list(results) == ["load-drill", "large-response-drill", "spread-drill"]


def make_isolation_result(delay=0.0, bulk_s=5):
    load = load_profiles.build_isolation_load(
        Call(Webhook(LARGE)), 4, Call(Webhook(SLEEP)), 6, TRIAL
    )
    times = {
        "alone": (100, 100, 100.1),
        "bulk": (110, 110, 110 + bulk_s),
        "beside": (111, 111 + delay, 111.1 + delay),
    }
    runs = [
        DrillRun(number, call.group, "success", *times[call.group], number)
        for number, call in enumerate(load.calls)
    ]
    return LoadResult(load, dict.fromkeys(range(14), CallResponse(0.1, 200)), runs, USAGE, 20)


def test_isolation():
    assert evaluate_drill(make_isolation_result(), "isolation-drill", bulk_slots=6)[0] == "pass"
    assert evaluate_drill(make_isolation_result(), "isolation-drill", bulk_slots=5)[0] == "fail"
    assert evaluate_drill(make_isolation_result(delay=2), "isolation-drill")[0] == "fail"
    assert (
        evaluate_drill(make_isolation_result(delay=2), "isolation-drill", target_wait_s=3)[0]
        == "pass"
    )
    assert evaluate_drill(make_isolation_result(bulk_s=0.5), "isolation-drill")[0] == "unknown"


def test_the_busiest_window_keeps_its_arrival_times_at_any_factor():
    history = make_history([0, 900, 902, 903, 910], [1, 2, 3, 4, 300])

    def list_calls(factor):
        load = load_profiles.build_peak_load(history, 60, factor, Call(Webhook(SLEEP)), TRIAL)
        return [(call.at_s, call.hold_s) for call in load.rounds[-1]]

    assert list_calls(1) == [(0, 2), (2, 3), (3, 4), (10, 60)]
    assert list_calls(2) == sorted(list_calls(1) * 2)
    assert list_calls(0.5) == [(0, 2), (3, 4)]
    with pytest.raises(InputError, match="over the limit of 5,000"):
        list_calls(2000)
