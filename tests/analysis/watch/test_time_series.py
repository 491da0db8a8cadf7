import pickle

import numpy as np
import pytest

from advisor.analysis.watch.metrics import QUEUE, resample_series
from advisor.analysis.watch.time_series import NOT_WATCHING, TimeSeries
from advisor.models.metric_sample import (
    MetricSample,
    build_metric_samples,
    build_sample,
    compute_quantiles,
)
from tests.recorded import make_backlog_snapshot
from tests.snapshots import (
    REFUSED,
    make_database,
    make_executions,
    make_process,
    make_regular_snapshot,
    make_row,
    make_snapshot,
)


def iter_busy_samples(start, end):
    for at in range(start, end, 5):
        flapping = ("main",) if at % 600 == 0 else ()
        times = {"waits_ms": (at % 977,), "runs_ms": (at % 9973,)}
        yield MetricSample(at, waiting=at % 7, finished=1, unavailable=flapping, **times)


def test_two_days_take_no_more_memory_than_four_hours():
    series = TimeSeries(iter_busy_samples(0, 4 * 3600))
    early = len(pickle.dumps(series))
    for sample in iter_busy_samples(4 * 3600, 48 * 3600):
        series.add(sample)
    assert len(pickle.dumps(series)) < 2 * early
    assert len(series.points) <= 401
    assert series.gap_counts.total() == 288
    assert sum(point.finished for point in series.points) == series.runs.count == 34_560


def test_one_spike_survives_two_days():
    series = TimeSeries(MetricSample(at, waiting=500 * (at == 7200)) for at in range(0, 172_800, 5))
    values = resample_series(series.points, QUEUE.series["waiting"], 48, series.start, series.end)
    assert [cell for cell, value in enumerate(values) if value] in ([1], [2], [1, 2])
    assert max(values) == 500


def test_quantiles_are_close_to_those_of_every_execution():
    times = np.random.default_rng(0).lognormal(7, 1, (200, 150)).astype(int)
    series = TimeSeries(
        MetricSample(at, finished=150, waits_ms=(0,), runs_ms=compute_quantiles(durations.tolist()))
        for at, durations in enumerate(times)
    )
    for share in (0.5, 0.95):
        assert series.runs.get_quantile(share) == pytest.approx(
            np.quantile(times, share) / 1000, 0.1
        )


def test_gaps_are_split_by_cause():
    series = TimeSeries(
        [
            MetricSample(0, waiting=0, is_first=True),
            MetricSample(5, waiting=0),
            MetricSample(10, unavailable=("Redis",)),
            MetricSample(15, unavailable=("Redis",)),
            MetricSample(20, waiting=0),
            MetricSample(40, waiting=0, is_first=True),
            MetricSample(45, waiting=0),
            MetricSample(500, waiting=0),
        ]
    )
    assert [(gap.cause, gap.start, gap.end) for gap in series.gaps] == [
        ("Redis did not answer", 5, 20),
        (NOT_WATCHING, 20, 40),
        (NOT_WATCHING, 45, 500),
    ]
    assert series.observed_s == 10


def test_a_gap_is_charted_as_nothing_and_not_as_zero():
    samples = [MetricSample(at, waiting=1) for at in (*range(0, 101, 5), *range(200, 301, 5))]
    values = resample_series(samples, QUEUE.series["waiting"], 30, 0, 300)
    assert values == [1] * 11 + [None] * 9 + [1] * 10


def test_a_clock_that_is_set_back_drops_no_sample():
    series = TimeSeries([MetricSample(4000, waiting=0), MetricSample(400, waiting=9)])
    assert series.recent[-1].waiting == 9


def test_an_execution_is_timed_once_and_sub_workflows_not_at_all():
    old = make_row(1, started=1, stopped=2)
    new = make_row(2, created=1, started=4, stopped=9)
    child = make_row(3, mode="integrated", started=5, stopped=6)
    tables = [
        make_executions(old),
        make_executions(old, new, child),
        make_executions(old, new, child),
    ]
    samples = build_metric_samples(
        [make_snapshot(n, database=make_database(rows)) for n, rows in enumerate(tables)]
    )
    assert [(sample.waits_ms, sample.runs_ms) for sample in samples] == [
        ((), ()),
        ((3000,), (5000,)),
        ((), ()),
    ]


def test_a_restart_is_no_negative_rate():
    before = make_snapshot(
        0, processes=(make_process(cpu_s=900, webhook_calls=70, webhook_failures=9),)
    )
    after = make_snapshot(
        5, processes=(make_process(cpu_s=2, webhook_calls=1, webhook_failures=0),)
    )
    sample = build_sample(before, after)
    assert (sample.main_cpu, sample.webhook_calls, sample.webhook_failures) == (None, 0, 0)
    assert build_sample(make_backlog_snapshot(0, 50), make_backlog_snapshot(5, 0)).dequeued is None


def test_the_database_gives_the_depth_only_where_there_is_no_redis():
    rows = make_executions(make_row(1, "new"))
    assert build_sample(None, make_regular_snapshot(rows)).waiting == 1
    assert (
        build_sample(None, make_snapshot(redis=REFUSED, database=make_database(rows))).waiting
        is None
    )
