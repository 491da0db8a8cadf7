"""Each check of the cutover and the rollback, in passing and failing states."""

from dataclasses import replace

import pytest

from advisor.analysis.engine.checks import CHECKS, run_check
from advisor.models.database import Inventory
from advisor.models.deployment import Deployment, Origin, Process, Setting
from advisor.models.plan import Plan
from tests.lab.history import generate_history, make_history
from tests.snapshots import (
    REFUSED,
    make_context,
    make_database,
    make_executions,
    make_instance,
    make_job,
    make_postgres,
    make_process,
    make_queue,
    make_redis,
    make_redis_server,
    make_regular_snapshot,
    make_row,
    make_snapshot,
    make_time,
)

HEALTHY = make_context()
NO_N8N = {"workers": 0, "instances": [], "mains_listening": 0, "subscriber_counts": []}
JOBS = make_queue([make_job(1), make_job(2)])
SQLITE = make_context(make_regular_snapshot(sqlite=True))
COUNTED = {"sqlite-counted": run_check("sqlite-counted", SQLITE)}


def make_stack(**parts):
    return make_context(make_snapshot(**parts))


def make_redis_case(**fields):
    return make_stack(redis=make_redis(server=make_redis_server(**fields)))


def make_rows_case(*rows, **fields):
    return make_context(make_snapshot(database=make_database(make_executions(*rows))), **fields)


def make_files_case(mode, **parts):
    origin = Origin(".env")
    settings = {"EXECUTIONS_MODE": Setting(origin, mode)}
    main = Process(name="n8n", origin=origin, role="main", settings=settings)
    deployment = Deployment(kind="env", files=(".env",), processes=(main,))
    return replace(make_stack(**parts), deployment=deployment)


def make_mains_case(*roles, killed=0):
    instances = [make_instance("main", role=role) for role in roles]
    return make_stack(redis=make_redis(instances=instances, mains_listening=len(roles) - killed))


PROCESSOR = make_stack(redis=make_redis(instances=[make_instance("webhook")]))
FEWER = make_database(inventory=Inventory(workflows=11, active_workflows=8, credentials=3))
CASES = [
    ("on-postgres", HEALTHY, "pass"),
    ("on-postgres", SQLITE, "fail"),
    ("on-postgres", make_stack(database=REFUSED), "fail"),
    (
        "postgres-supported",
        make_stack(database=make_database(server=make_postgres(major=16))),
        "pass",
    ),
    (
        "postgres-supported",
        make_stack(database=make_database(server=make_postgres(major=15))),
        "warn",
    ),
    (
        "postgres-supported",
        make_stack(database=make_database(server=make_postgres(variant="Aurora"))),
        "warn",
    ),
    ("redis-usable", HEALTHY, "pass"),
    ("redis-usable", make_redis_case(replica=True), "fail"),
    ("redis-usable", make_redis_case(version="5.0.7"), "fail"),
    ("redis-password", HEALTHY, "pass"),
    ("redis-password", make_stack(redis=make_redis(needs_password=False)), "fail"),
    ("redis-private", make_stack(redis=make_redis(tls=True)), "pass"),
    ("redis-private", HEALTHY, "warn"),
    ("redis-keeps-keys", HEALTHY, "pass"),
    ("redis-keeps-keys", make_redis_case(eviction_policy="allkeys-lru"), "warn"),
    (
        "redis-keeps-keys",
        make_redis_case(eviction_policy="volatile-lru", max_memory=1 << 30),
        "fail",
    ),
    ("redis-persists", HEALTHY, "pass"),
    ("redis-persists", make_redis_case(append_only=False, snapshots=True), "warn"),
    ("redis-persists", make_redis_case(append_only=False, snapshots=False), "fail"),
    ("redis-persists", make_redis_case(append_only=False), "unknown"),
    ("redis-has-room", make_redis_case(max_memory=1 << 30), "pass"),
    ("redis-has-room", make_redis_case(max_memory=50 << 20), "warn"),
    ("queue-mode", HEALTHY, "pass"),
    ("queue-mode", make_files_case("queue", redis=make_redis(**NO_N8N)), "fail"),
    ("queue-mode", make_files_case("regular", redis=make_redis(JOBS, **NO_N8N)), "fail"),
    ("main-ready", HEALTHY, "pass"),
    ("main-ready", make_stack(processes=(make_process(ready=False),)), "fail"),
    ("main-ready", make_stack(processes=(make_process(ready=REFUSED),)), "fail"),
    ("workers-connected", make_context(plan=Plan(workers=2, concurrency=5)), "pass"),
    ("workers-connected", make_context(plan=Plan(workers=3, concurrency=5)), "fail"),
    ("workers-ready", HEALTHY, "pass"),
    ("workers-ready", make_stack(processes=(make_process("worker", ready=False),)), "fail"),
    ("same-version", HEALTHY, "pass"),
    ("same-version", make_stack(processes=(make_process("worker", version="2.40.0"),)), "fail"),
    ("runs-finished", make_rows_case(make_row(1), make_row(2, "waiting")), "pass"),
    ("runs-finished", make_rows_case(make_row(1, "new")), "fail"),
    ("webhook-ran", make_rows_case(make_row(1, created=-5), since=make_time(-10)), "pass"),
    ("webhook-ran", make_rows_case(make_row(1, created=-20), since=make_time(-10)), "fail"),
    ("webhook-ran", make_rows_case(make_row(1, created=-5)), "unknown"),
    (
        "schedule-ran",
        make_rows_case(make_row(1, created=-5, mode="trigger"), since=make_time(-10)),
        "pass",
    ),
    (
        "schedule-ran",
        make_rows_case(make_row(1, created=-20, mode="trigger"), make_row(2), since=make_time(-10)),
        "fail",
    ),
    ("one-leader", make_mains_case("leader", "follower"), "pass"),
    ("one-leader", make_mains_case("leader", "leader"), "fail"),
    ("one-leader", make_mains_case("leader", "follower", killed=1), "unknown"),
    ("ingress-handled", PROCESSOR, "pass"),
    ("ingress-handled", make_context(history=generate_history(5000)), "pass"),
    ("ingress-handled", make_context(history=make_history([0] * 700, [1] * 700)), "warn"),
    ("ingress-handled", make_context(history=make_history([0], [1])), "unknown"),
    ("processors-running", PROCESSOR, "pass"),
    ("processors-running", HEALTHY, "fail"),
    ("drained", HEALTHY, "pass"),
    ("drained", make_stack(redis=make_redis(JOBS)), "warn"),
    ("drained", make_stack(redis=make_redis(JOBS, **NO_N8N)), "fail"),
    ("nothing-stranded", HEALTHY, "pass"),
    ("nothing-stranded", make_rows_case(make_row(1, "running")), "warn"),
    ("no-workers", make_stack(redis=make_redis(**NO_N8N)), "pass"),
    ("no-workers", HEALTHY, "fail"),
    ("no-leftover-jobs", HEALTHY, "pass"),
    ("no-leftover-jobs", make_stack(redis=make_redis(JOBS, **NO_N8N)), "fail"),
    ("regular-mode", make_files_case("regular", redis=make_redis(**NO_N8N)), "pass"),
    ("regular-mode", make_files_case("regular"), "fail"),
    ("sqlite-counted", SQLITE, "pass"),
    ("sqlite-counted", HEALTHY, "unknown"),
    ("counts-match", make_context(earlier_results=COUNTED), "pass"),
    ("counts-match", make_context(make_snapshot(database=FEWER), earlier_results=COUNTED), "fail"),
    ("counts-match", replace(SQLITE, earlier_results=COUNTED), "unknown"),
]


@pytest.mark.parametrize(("name", "facts", "status"), CASES, ids=[f"{n} {s}" for n, _, s in CASES])
def test_check(name, facts, status):
    assert run_check(name, facts).status == status


def test_deleting_jobs_is_offered_only_when_nothing_uses_the_queue():
    check = CHECKS.rules["no-leftover-jobs"].evaluate
    assert check(make_stack(redis=make_redis(JOBS))).commands == ()
    assert "DEL bull:jobs:wait" in check(make_stack(redis=make_redis(JOBS, **NO_N8N))).commands[0]


def test_clock_skew_does_not_make_an_old_run_count():
    ahead = make_database(make_executions(make_row(1, created=580)), now=600)
    assert (
        run_check(
            "webhook-ran", make_context(make_snapshot(database=ahead), since=make_time(-10))
        ).status
        == "fail"
    )
