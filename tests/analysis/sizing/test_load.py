from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from advisor.analysis.sizing.load import compute_workflow_loads
from advisor.analysis.sizing.proposal import propose_fleet
from advisor.analysis.sizing.savings import find_savings
from advisor.analysis.sizing.summary import compute_weekly_profile, summarize_history
from advisor.common.errors import InputError
from advisor.models.history import MODES, History, to_datetime
from tests.lab.history import generate_history, make_history
from tests.snapshots import make_context

TRIGGER = MODES.index("trigger")
HOURS = np.arange(48) * 3600


def compute_savings(history, **user_values):
    return find_savings(propose_fleet(replace(make_context(), history=history), user_values))


def test_each_workflow_has_its_own_figures():
    history = make_history(
        [0, 1, 2, 3, 200],
        [90, 2, 4, 3, 1],
        [0, 89, 90, 0, 0],
        workflow=[0, 1, 1, 2, 2],
        failed=[0, 1, 0, 0, 0],
        size=[0, 100, 300, 0, 0],
    )
    heavy, blocked, free = compute_workflow_loads(history)
    assert (heavy.share, heavy.runs, heavy.run_p50_s, heavy.blocker) == (0.9, 1, 90, None)
    assert (blocked.run_p50_s, blocked.run_p95_s, blocked.wait_p95_s) == (2, 4, 90)
    assert (blocked.failures, blocked.mean_bytes, blocked.blocker) == (1, 200, heavy.workflow)
    assert (free.wait_p95_s, free.blocker) == (0, None)


def test_one_workflow_is_named_as_the_whole_problem():
    background = np.arange(0, 48 * 3600, 50)
    arrived = np.concatenate((background, np.repeat(HOURS + 1000, 70)))
    heavy = np.arange(len(arrived)) >= len(background)
    (saving,) = compute_savings(make_history(arrived, np.where(heavy, 60, 1), workflow=heavy))
    assert saving.finding.startswith('"Quote a price" is the whole problem')
    assert (saving.before.smallest, saving.after.smallest) == ((5, 20), (2, 10))


def test_staggering_schedules_saves_workers():
    schedules = np.tile(np.arange(60), len(HOURS))
    history = make_history(np.repeat(HOURS, 60), 30, workflow=schedules, mode=TRIGGER)
    (saving,) = compute_savings(history, workers=2, concurrency=10)
    assert saving.finding == "60 schedules pile up on the hour"
    assert (saving.before.p95_s, saving.after.p95_s) == (150, 0)
    assert (saving.before.smallest, saving.after.smallest) == ((4, 20), (2, 10))


def test_moving_a_heavy_workflow_that_blocks_no_other_is_not_worthwhile():
    (saving,) = compute_savings(make_history(HOURS, [60, 1] * 24, workflow=[0, 1] * 24))
    assert (saving.finding, saving.is_worthwhile) == (
        '"Sync orders" takes 98% of the slot time',
        False,
    )


def test_an_even_load_has_no_savings():
    minutes = np.arange(0, 48 * 3600, 60)
    assert compute_savings(make_history(minutes, 5, workflow=minutes // 60 % 7, mode=TRIGGER)) == ()


def test_the_heat_map_puts_a_run_at_its_weekday_and_hour():
    history = make_history([0, 1, 2], 1, days_ago=3)
    at, week = to_datetime(history.runs.arrived[0]), compute_weekly_profile(history)
    assert week[at.weekday()][at.hour] == 3 == sum(runs or 0 for day in week for runs in day)
    assert week[at.weekday() - 1][at.hour] is None


RECORDED = generate_history(5, workflows=2).to_bytes()


@given(st.lists(st.tuples(st.integers(0, len(RECORDED) - 1), st.integers(0, 255)), max_size=3))
def test_a_damaged_recorded_history_is_refused_or_usable(changes):
    data = bytearray(RECORDED)
    for at, byte in changes:
        data[at] = byte
    try:
        history = History.from_bytes(bytes(data))
    except InputError as error:
        assert "damaged" in str(error)
    else:
        assert summarize_history(history).executions == sum(
            load.runs for load in compute_workflow_loads(history)
        )
