from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import run_check
from advisor.models.history import Insights
from advisor.models.plan import Plan
from tests import snapshots as fake
from tests.lab.history import make_history

PLAN = Plan(workers=4, concurrency=20)


def make_bursts(size):
    return make_history(np.repeat(np.arange(48) * 3600, size), 10)


def make_sections(**user_inputs):
    return {"sizing": user_inputs | {"sources": dict.fromkeys(user_inputs, "typed")}}


@pytest.mark.parametrize(("limit", "status"), [(100, "pass"), (21, "warn"), (19, "fail")])
def test_the_plan_is_checked_against_the_live_limit_not_the_user_value(limit, status):
    sample = fake.make_snapshot(
        database=fake.make_database(server=fake.make_postgres(max_connections=limit))
    )
    context = fake.make_context(sample, plan=PLAN, sections=make_sections(max_connections=500))
    assert run_check("plan-fits", context).status == status


def test_the_plan_counts_the_user_s_postgres_node_credentials():
    assert (
        run_check(
            "plan-fits", fake.make_context(plan=PLAN, sections=make_sections(node_credentials=2))
        ).status
        == "fail"
    )


def test_no_plan_or_no_postgres_is_unknown():
    on_sqlite = fake.make_context(fake.make_regular_snapshot(sqlite=True), plan=PLAN)
    assert {
        run_check("plan-fits", context).status for context in (fake.make_context(), on_sqlite)
    } == {"unknown"}


@pytest.mark.parametrize(
    ("context", "status"),
    [
        (fake.make_context(history=make_bursts(15)), "pass"),
        (fake.make_context(history=make_bursts(15), sections=make_sections(growth=10)), "pass"),
        (fake.make_context(history=make_bursts(60)), "fail"),
        (fake.make_context(history=make_bursts(60), answers={"cap": 60}), "pass"),
        (fake.make_context(history=make_bursts(15), answers={"cap": 5}), "fail"),
        (
            fake.make_context(history=make_bursts(15), sections=make_sections(workload="cpu")),
            "fail",
        ),
        (
            fake.make_context(fake.make_regular_snapshot(sqlite=True), history=make_bursts(60)),
            "warn",
        ),
        (fake.make_context(history=make_history([0], 1)), "warn"),
        (fake.make_context(history=make_history([], [])), "unknown"),
        (fake.make_context(), "unknown"),
    ],
)
def test_rollback_replays_the_load_on_one_process(context, status):
    assert run_check("rollback-capacity", context).status == status


def test_a_week_on_postgres():
    old, young = (make_history([0, 60], 1, days_ago=days) for days in (8, 3))
    insights = Insights(young.read_at - timedelta(days=20), 5, {0: 5})
    expected = [
        (old, "pass"),
        (young, "fail"),
        (replace(old, database="sqlite"), "fail"),
        (replace(young, pruned=True), "unknown"),
        (replace(young, pruned=True, insights=insights), "pass"),
        (make_history([], []), "unknown"),
    ]
    actual = [
        (history, run_check("postgres-week", fake.make_context(history=history)).status)
        for history, _ in expected
    ]
    assert actual == expected


@pytest.mark.parametrize(("days_ago", "status"), [(1, "fail"), (8, "pass")])
def test_imported_history_does_not_count_as_time_on_postgres(days_ago, status):
    imported = CheckResult("pass", "all 4 agree", at=fake.START - timedelta(days=days_ago))
    history = make_history([0, 60], 1, days_ago=20)
    context = fake.make_context(history=history, earlier_results={"counts-match": imported})
    assert run_check("postgres-week", context).status == status
