import numpy as np
import pytest

from advisor.analysis.watch.depth import BacklogAlarm, compute_depth_trend
from advisor.models.metric_sample import MetricSample

INTERVAL_S = 5


def simulate_queue(arrivals, capacity, waiting=0, seed=0):
    """On average `arrivals[n]` jobs arrive before sample n, and up to `capacity` are dequeued."""
    random = np.random.default_rng(seed)
    for number, mean in enumerate(arrivals):
        waiting += int(random.poisson(mean))
        taken = min(waiting, int(random.poisson(capacity)))
        waiting -= taken
        yield MetricSample(number * INTERVAL_S, waiting=waiting, dequeued=taken)


def find_first_alert(samples):
    alarm = BacklogAlarm()
    for sample in samples:
        alarm.add_sample(sample)
        if alarm.firing:
            return sample.at
    return None


def make_load(count, mean):
    return [mean] * (count * 60 // INTERVAL_S)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("arriving", "served"), [(12, 10), (3, 1), (550, 500)])
def test_overload_fires_soon_after_15_minutes_and_not_before(arriving, served, seed):
    load = make_load(30, 0) + make_load(60, arriving)
    assert 45 * 60 <= find_first_alert(simulate_queue(load, served, seed=seed)) <= 51 * 60


def test_an_unserved_queue_fires_even_when_nothing_arrives():
    assert find_first_alert(simulate_queue(make_load(20, 0), 0, waiting=3)) == 900


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.parametrize(
    "load",
    [
        make_load(2880, 9),
        ([6000, *make_load(60, 1)]) * 48,
        ([400, *make_load(5, 1)]) * 500,
        ([4, *make_load(7, 10), 3000, *make_load(60, 2)]) * 40,
    ],
    ids=["busy", "hourly import", "schedule", "burst on a full fleet"],
)
def test_two_days_of_load_that_the_fleet_clears_never_fire(load, seed):
    assert find_first_alert(simulate_queue(load, 10, seed=seed)) is None


def test_a_long_gap_is_not_counted_as_climbing():
    samples = list(simulate_queue(make_load(20, 15), 10, waiting=10))
    assert find_first_alert(samples)
    assert find_first_alert(sample for sample in samples if not 100 < sample.at < 800) is None


def test_a_short_outage_does_not_restart_the_count():
    samples = simulate_queue(make_load(20, 15), 10, waiting=10)
    assert (
        find_first_alert(
            MetricSample(sample.at) if 400 < sample.at < 460 else sample for sample in samples
        )
        == 900
    )


@pytest.mark.parametrize(
    ("depths", "taken", "shape"),
    [
        ([9, 4, 0], 5, "empty"),
        ([0, 0, 40], 1, "filling"),
        ([0, 90, 80, 70, 60], 10, "draining"),
        ([5, 15, 25, 35], 4, "climbing"),
        ([7, 7, 7], 0, "stuck"),
        ([50, 54, 48, 51], 20, "level"),
        ([100, 140, 180, 220, 216], 50, "climbing"),
    ],
)
def test_depth_trend_shape(depths, taken, shape):
    samples = [
        MetricSample(n * INTERVAL_S, waiting=depth, dequeued=taken)
        for n, depth in enumerate(depths)
    ]
    assert compute_depth_trend(samples).shape == shape


def test_the_time_to_drain_follows_from_the_fall_since_the_peak():
    depths = [0, 90, 80, 70, 60]
    samples = [
        MetricSample(n * INTERVAL_S, waiting=depth, dequeued=10) for n, depth in enumerate(depths)
    ]
    assert compute_depth_trend(samples).seconds_left == 30


def test_an_unavailable_queue_has_no_trend():
    assert compute_depth_trend([MetricSample(0, waiting=0), MetricSample(5)]) is None
