import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.watch.active_jobs import list_longest_running, list_worker_jobs
from advisor.analysis.watch.evaluation import WatchContext, evaluate_metrics
from advisor.analysis.watch.summary import build_measurement, summarize_watch
from advisor.analysis.watch.time_series import TimeSeries
from advisor.common.formatting import MIB
from advisor.models.metric_sample import MetricSample, build_metric_samples
from advisor.models.snapshot import NO_DATABASE
from advisor.models.unavailable import ConnectionLimitReached
from advisor.reports.watch import build_watch_report
from tests.snapshots import (
    REFUSED,
    make_database,
    make_executions,
    make_job,
    make_postgres,
    make_queue,
    make_redis,
    make_redis_server,
    make_regular_snapshot,
    make_row,
    make_snapshot,
)

HEALTHY = {
    "waiting": 0,
    "dequeued": 5,
    "max_worker_cpu": 0.3,
    "other_workers_cpu": 0.2,
    "main_cpu": 0.1,
    "connections": 6,
    "redis_memory": 2 * MIB,
    "stalled": 0,
    "webhook_calls": 20,
    "webhook_failures": 0,
    "finished": 5,
    "waits_ms": (20,),
    "runs_ms": (2000,),
}


def make_series(seconds=1800, during=None, interval_s=5, **overrides):
    """Healthy, except for `overrides` in the seconds of `during`: by default the last 200."""
    during = during or range(seconds - 200, seconds + 1)
    return TimeSeries(
        MetricSample(at, **HEALTHY | (overrides if at in during else {}))
        for at in range(0, seconds + 1, interval_s)
    )


def find_problems(series, latest=None, baseline=None):
    results = evaluate_metrics(WatchContext(series, latest or make_snapshot(), baseline))
    return {m.id: (r.shape, r.result.status) for m, r in results if r.result.status != "pass"}


def test_a_healthy_stack_passes_all_eight():
    summary = summarize_watch(WatchContext(make_series(), make_snapshot(), make_series()))
    assert [evaluated.result.status for _, evaluated in summary.results] == ["pass"] * 8
    assert summary.verdict.status == "pass"


@pytest.mark.parametrize(
    ("overrides", "metric_id", "shape", "status"),
    [
        ({"waiting": 4, "dequeued": 0}, "queue-depth", "stuck", "warn"),
        ({"max_worker_cpu": 1.0, "other_workers_cpu": 0.05}, "worker-cpu", "pinned", "warn"),
        ({"max_worker_cpu": 1.0, "other_workers_cpu": 0.9}, "worker-cpu", "saturated", "warn"),
        ({"main_cpu": 0.95}, "main-cpu", "pegged", "warn"),
        ({"waits_ms": (9000,)}, "execution-time", "long waits", "warn"),
        ({"connections": 92}, "connections", "near limit", "warn"),
        ({"stalled": 3}, "stalled-jobs", "stalling", "fail"),
        ({"crashed": 1}, "stalled-jobs", "earlier", "warn"),
        ({"webhook_failures": 1}, "webhook-errors", "failing", "warn"),
    ],
)
def test_each_bad_shape_is_named_and_nothing_else(overrides, metric_id, shape, status):
    assert find_problems(make_series(**overrides)) == {metric_id: (shape, status)}


@pytest.mark.parametrize(
    ("overrides", "metric_id", "shape"),
    [
        ({"max_worker_cpu": 1.0, "other_workers_cpu": 0.05}, "worker-cpu", "was pinned"),
        ({"main_cpu": 0.95}, "main-cpu", "was pegged"),
        ({"waiting": 4, "dequeued": 0}, "queue-depth", "climbed"),
    ],
)
def test_a_sustained_problem_is_still_reported_hours_later(overrides, metric_id, shape):
    problems = find_problems(make_series(43_200, range(3600, 7200), **overrides))
    assert {name: word for name, (word, _) in problems.items()} == {metric_id: shape}


def test_a_short_cpu_spike_passes():
    assert (
        find_problems(make_series(during=range(600, 640), main_cpu=1.0, max_worker_cpu=1.0)) == {}
    )


@pytest.mark.parametrize(
    ("overrides", "shape"),
    [({"runs_ms": (9000,)}, "runs longer"), ({"waits_ms": (3000,)}, "waits longer")],
)
def test_waiting_and_running_are_compared_with_the_baseline_apart(overrides, shape):
    slower = make_series(during=range(1801), **overrides)
    assert find_problems(slower, baseline=make_series()) == {"execution-time": (shape, "warn")}
    assert find_problems(slower, baseline=slower) == {}


def test_redis_memory_that_stays_up_is_climbing_and_a_spike_is_not():
    stays = make_series(during=range(900, 1801), redis_memory=300 * MIB)
    assert find_problems(stays) == {"redis-memory": ("climbing", "warn")}
    assert find_problems(make_series(during=range(900, 930), redis_memory=300 * MIB)) == {}


def test_jobs_that_still_wait_count_though_no_run_has_shown_it():
    latest = make_snapshot(60, redis=make_redis(make_queue([make_job(1)], now=60)))
    assert find_problems(make_series(), latest) == {"execution-time": ("long waits", "warn")}


def test_old_times_do_not_pass_once_the_database_is_gone():
    problems = find_problems(make_series(), make_snapshot(database=REFUSED))
    assert problems == dict.fromkeys(["execution-time", "connections"], ("not seen", "unknown"))


_COUNT, _CORES = st.none() | st.integers(0, 10**7), st.none() | st.floats(0, 64)
_TIMES = st.lists(st.integers(0, 10**9), max_size=3).map(tuple)


@given(
    st.lists(
        st.builds(
            MetricSample,
            at=st.floats(0, 3000) | st.floats(0, 2**32),
            **dict.fromkeys(
                ["waiting", "dequeued", "connections", "redis_memory", "stalled"], _COUNT
            ),
            **dict.fromkeys(["webhook_calls", "webhook_failures"], _COUNT),
            **dict.fromkeys(["max_worker_cpu", "other_workers_cpu", "main_cpu"], _CORES),
            finished=st.integers(0, 200),
            waits_ms=_TIMES,
            runs_ms=_TIMES,
            is_first=st.booleans(),
        ),
        min_size=1,
    )
)
def test_any_series_of_samples_can_be_reported(samples):
    summary = summarize_watch(
        WatchContext(TimeSeries(samples, timeout_s=60), make_snapshot(), TimeSeries(samples[::2]))
    )
    assert len(build_watch_report(summary, ()).data["measures"]) == 8
    assert build_measurement(summary).status != "pass" or summary.context.series.observed_s > 80_000


def test_full_servers_fail():
    full = make_snapshot(
        redis=make_redis(server=make_redis_server(max_memory=MIB)),
        database=ConnectionLimitReached("refused", "too many clients", is_role_limit=False),
    )
    problems = find_problems(make_series(), full)
    assert problems["connections"] == problems["redis-memory"] == ("full", "fail")


def test_a_metric_with_no_source_explains_how_to_enable_it():
    alone = [make_snapshot(now, database=NO_DATABASE, processes=()) for now in (0, 5)]
    summary = summarize_watch(WatchContext(TimeSeries(build_metric_samples(alone)), alone[-1]))
    hints = {m.id: r.result.summary for m, r in summary.results if r.shape == "no source"}
    assert "--worker" in hints["worker-cpu"]
    assert "N8N_METRICS=true" in hints["main-cpu"]
    assert "--postgres" in hints["execution-time"] and "--postgres" in hints["connections"]
    assert "N8N_METRICS_INCLUDE_WEBHOOK_METRICS" in hints["webhook-errors"]
    assert summary.verdict == CheckResult("warn", "No trouble in 3 measures, and 5 cannot be read")


def test_without_the_queue_there_is_no_verdict():
    summary = summarize_watch(WatchContext(make_series(waiting=None), make_snapshot(redis=REFUSED)))
    assert summary.verdict.status == "unknown"
    assert "refused" in summary.verdict.summary


@pytest.mark.parametrize(
    ("build_series", "status", "text"),
    [
        (lambda: make_series(86_400, interval_s=30), "pass", "no gap"),
        (lambda: make_series(3600), "warn", "it takes 24 h"),
        (
            lambda: make_series(
                86_400, range(9000, 20_000), 30, waiting=None, unavailable=("Redis",)
            ),
            "warn",
            "1 gap, with the queue out of sight for 3.1 h",
        ),
        (
            lambda: make_series(86_400, range(1, 80_000), 30, waiting=None),
            "unknown",
            "in sight for only",
        ),
        (
            lambda: make_series(86_400, range(5000), 30, waiting=2, dequeued=0),
            "fail",
            "no job was taken",
        ),
    ],
)
def test_the_measurement_requires_a_full_healthy_day(build_series, status, text):
    measurement = build_measurement(summarize_watch(WatchContext(build_series(), make_snapshot())))
    assert measurement.status == status
    assert text in measurement.summary


def test_a_day_in_regular_mode_proves_no_cutover():
    watched = WatchContext(make_series(86_400, interval_s=30), make_regular_snapshot(sqlite=True))
    assert build_measurement(summarize_watch(watched)).status == "unknown"


def test_jobs_are_listed_by_worker_and_by_age():
    jobs = [
        make_job(1, -90, -80),
        make_job(2, -9, -8),
        make_job(3, -30, -20, holder="b", workflow_id="gone"),
    ]
    rows = make_executions(make_row(1, "running", -90, -80))
    latest = make_snapshot(
        redis=make_redis(make_queue(active_jobs=jobs)),
        database=make_database(rows, server=make_postgres()),
    )
    held = [(item.worker, item.jobs, item.workflow) for item in list_worker_jobs(latest)]
    assert held == [("a", 2, "Sync orders"), ("b", 1, "gone")]
    longest = [
        (item.execution, item.seconds, item.waited_s) for item in list_longest_running(latest)
    ]
    assert longest == [("1", 80, 10), ("3", 20, 10), ("2", 8, 1)]
