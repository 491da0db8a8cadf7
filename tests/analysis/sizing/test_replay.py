from heapq import heappop, heappush
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.analysis.drills.metrics import predict_wait
from advisor.analysis.sizing.replay import Replay
from advisor.analysis.sizing.timeline import Percentiles, compute_step_peaks, find_peak
from advisor.models.history import Runs

loads = st.lists(st.tuples(st.integers(0, 60), st.integers(1, 20)), min_size=1, max_size=60).map(
    lambda pairs: Runs.from_columns(*zip(*pairs, strict=True))
)


def make_bursts(seed):
    """Bursts between long unsaturated periods, which the replay skips, and some long runs."""
    random = np.random.default_rng(seed)
    background = random.integers(0, 4_000_000, 4000)
    burst = np.repeat(random.integers(0, 4_000_000, 4), 40)
    arrived = np.concatenate((background, burst)) + 1_700_000_000_000
    long = random.random(len(arrived)) < 0.001
    return Runs.from_columns(
        arrived, np.where(long, 600_000, random.integers(1, 1500, len(arrived)))
    )


def simulate_reference(runs, slots, cpu_capacity=np.inf):
    """Each run's wait and delay, from a discrete-event simulation of the remaining work."""
    arrived, ran = (runs.arrived - runs.arrived[0]).tolist(), runs.ran.tolist()
    waits, delays, remaining = [0] * len(ran), [0] * len(ran), {}
    now = next_index = 0
    while next_index < len(ran) or remaining:
        speed = min(1, cpu_capacity / max(len(remaining), 1))
        end = now + min(remaining.values()) / speed if remaining else np.inf
        may_start = next_index < len(ran) and len(remaining) < slots
        start = max(now, arrived[next_index]) if may_start else np.inf
        next_time = min(start, end)
        remaining = {run: work - (next_time - now) * speed for run, work in remaining.items()}
        now = next_time
        if end <= start:
            run = min(remaining, key=remaining.get)
            del remaining[run]
            delays[run] = now - arrived[run] - ran[run]
        else:
            remaining[next_index], waits[next_index] = ran[next_index], now - arrived[next_index]
            next_index += 1
    return waits, delays


@given(loads)
def test_the_peak_equals_a_brute_force_count(runs):
    open_at = [int(((runs.started <= at) & (at < runs.stopped)).sum()) for at in range(90)]
    assert find_peak(runs.started, runs.stopped) == (max(open_at), open_at.index(max(open_at)))
    by_step = [max(open_at[at : at + 10]) for at in range(10, 60, 10)]
    assert compute_step_peaks(runs.started, runs.stopped, 10, 10, 5) == by_step


@given(loads)
def test_more_slots_never_lengthen_a_wait(runs):
    replay = Replay(runs)
    for fewer, more in pairwise(replay.compute_waits(slots) for slots in range(1, 12)):
        assert (more <= fewer).all()


@given(loads, st.integers(1, 8))
def test_waits_equal_a_plain_simulation(runs, slots):
    assert Replay(runs).compute_waits(slots).tolist() == simulate_reference(runs, slots)[0]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("slots", "cpu_capacity"), [(3, np.inf), (9, np.inf), (12, 7.5), (50, 8)])
def test_skipping_unsaturated_blocks_changes_nothing(seed, slots, cpu_capacity):
    runs = make_bursts(seed)
    waits, delays = simulate_reference(runs, slots, cpu_capacity)
    replayed = Replay(runs).simulate(slots, cpu_capacity)
    assert max(delays) > 0
    np.testing.assert_allclose(replayed.waits, waits, atol=1)
    np.testing.assert_allclose(replayed.delays, delays, atol=1)


def test_more_slots_do_not_finish_cpu_bound_work_sooner():
    replay = Replay(Runs.from_columns([0] * 40, 1000))
    assert {round(replay.simulate(slots, 2).delays.max()) for slots in (2, 10, 40)} == {19_000}


@given(loads, st.integers(1, 8), st.integers(1, 4))
def test_runs_that_keep_their_core_equal_a_plain_simulation(runs, slots, cores):
    slots_free, cores_free, waits, delays = [0] * slots, [0] * cores, [], []
    for arrived, ran in zip(runs.arrived.tolist(), runs.ran.tolist(), strict=True):
        started = max(arrived, heappop(slots_free))
        computing = max(started, heappop(cores_free))
        heappush(slots_free, computing + ran)
        heappush(cores_free, computing + ran)
        waits.append(started - arrived)
        delays.append(computing - arrived)
    replayed = Replay(runs).simulate_serial(slots, cores)
    assert (replayed.waits.tolist(), replayed.delays.tolist()) == (waits, delays)


def test_a_burst_drains_in_waves():
    assert predict_wait([0] * 100, [2] * 100, slots=10) == Percentiles(8, 18, 18)


def test_no_runs_have_no_waits():
    assert predict_wait([], [], slots=1) == Percentiles(0, 0, 0)
