from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.analysis.engine.checks import run_check
from advisor.analysis.retention.assessment import (
    RetentionInputs,
    assess_retention,
    evaluate_retention,
)
from advisor.analysis.retention.limits import PruningLimits, project_retention, recommend_limits
from advisor.analysis.retention.volume import Volume, estimate_row_bytes, measure_volume
from advisor.models.settings import get_default
from tests.analysis.retention.stored import NOW, make_context, make_deployment, make_storage

EVERY_MINUTE = make_storage(10_000, 10_000 / 1440, first_id=500_000)
QUIET = make_storage(1400, 14, first_id=9000)


def test_the_defaults_are_n8ns():
    assert {
        name: get_default(name, None) for name in PruningLimits().variables
    } == PruningLimits().variables


def test_one_run_a_minute_leaves_a_week_of_the_two():
    result = run_check("retention-fits", make_context(EVERY_MINUTE))
    assert (result.status, result.summary[:24]) == ("warn", "the limits keep 6.9 days")


def test_a_quiet_instance_keeps_what_the_age_promises():
    assert run_check("retention-fits", make_context(QUIET, make_deployment())).status == "pass"


@pytest.mark.parametrize(
    ("section", "status"),
    [
        ({"days": 5}, "pass"),
        ({"days": 30}, "fail"),
        ({"days": 5, "disk_gib": 0.05}, "fail"),
        ({"days": 30, "max_count": 0, "max_age": 9999}, "fail"),
    ],
)
def test_the_real_limits_are_held_to_what_the_record_asks_for(section, status):
    context = make_context(EVERY_MINUTE, make_deployment(), sections={"retention": section})
    assert run_check("retention-fits", context).status == status


def test_zero_lifts_the_count_but_not_the_age():
    volume = Volume(1440, 1440, "")
    assert project_retention(PruningLimits(336, 0), volume, None).days == 14
    assert project_retention(PruningLimits(0, 10_000), volume, None).days == 0
    assert (
        run_check("retention-fits", make_context(QUIET, make_deployment(MAX_AGE="0"))).status
        == "warn"
    )


def test_limits_that_were_not_read_are_not_taken_for_the_defaults():
    for storage in (make_storage(90_000, 60), make_storage(300, 2, first_id=9000)):
        assert assess_retention(make_context(storage), RetentionInputs()).current is None
        assert run_check("retention-fits", make_context(storage)).status == "unknown"
    assert (
        evaluate_retention(
            assess_retention(make_context(make_storage(90_000, 60)), RetentionInputs(days=30))
        ).status
        == "pass"
    )
    assert run_check("retention-fits", make_context(make_storage(300, 3))).status == "unknown"


def test_an_hour_of_a_new_instance_is_not_stretched_to_a_day():
    context = make_context(make_storage(5000, 1 / 24), make_deployment())
    assert "too little to tell" in run_check("retention-fits", context).summary


def test_an_old_copy_is_judged_as_of_its_last_execution():
    storage = make_storage(2000, 10, until=NOW - timedelta(days=40))
    assert measure_volume(storage).per_day == pytest.approx(200, rel=0.02)


def test_insights_correct_the_few_hours_that_pruning_has_left():
    hour = int(NOW.timestamp()) // 3600
    counted = {hour - back: 1000 if back <= 6 else 100 for back in range(170)}
    storage = make_storage(10_000, 5 / 24, first_id=10**6, counted_by_hour=counted)
    assert measure_volume(storage).per_day == pytest.approx(2 * (6000 + 16_200) / 7, rel=0.01)
    assert measure_volume(make_storage(10_000, 5 / 24, first_id=10**6)).is_extrapolated


def test_a_table_that_was_once_larger_does_not_inflate_each_row():
    assert (
        estimate_row_bytes(make_storage(100, 9, used_bytes=10**9, payload_bytes=100 * 1000)) < 2000
    )


@given(st.floats(0.01, 3650), st.floats(0.001, 1e9), st.floats(1, 7))
def test_the_settings_for_some_days_keep_them(days, per_day, peak):
    volume = Volume(per_day, per_day * peak, "")
    projection = project_retention(recommend_limits(days, volume), volume, None)
    assert projection.days >= days


@pytest.mark.parametrize(
    ("storage", "deployment", "status"),
    [
        (None, make_deployment(PRUNE="false"), "fail"),
        (None, make_deployment(), "pass"),
        (EVERY_MINUTE, make_deployment(), "pass"),
        (EVERY_MINUTE, make_deployment(MAX_AGE="24"), "warn"),
        (EVERY_MINUTE, None, "pass"),
        (make_storage(90_000, 60), None, "warn"),
        (make_storage(90_000, 60, first_id=10**6), None, "unknown"),
        (make_storage(90_000, 60, first_id=10**6, pruning_now=True), None, "pass"),
        (make_storage(300, 3), None, "unknown"),
        (None, None, "unknown"),
    ],
)
def test_pruning_on(storage, deployment, status):
    assert run_check("pruning-on", make_context(storage, deployment)).status == status
