"""Constructed snapshots, for faults that are slow to cause. The deployment is the lab's own."""

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.models.database import Blocker
from advisor.models.process import Pool
from advisor.models.redis import SubscriberCounts
from tests import snapshots as s
from tests.analysis.diagnosis.scenarios import (
    make_active,
    make_stack,
    make_waiting,
    run_diagnosis,
    simulate_queue,
)
from tests.docker.commands.offered_commands import trace_diagnosis


def diagnose_constructed(cause_id, build_parts):
    """`build_parts(now)` returns the parts of a snapshot that differ from a healthy one."""
    deployment = open_stack(TargetOptions(docker=True)).deployment
    return trace_diagnosis(cause_id, lambda: run_diagnosis(build_parts, deployment=deployment))


def build_worker_on_other_prefix(now):
    return make_stack(
        now, make_waiting([1]), workers=0, consumers=[s.make_consumer(1, prefix="other")]
    )


def build_workers_without_slots(now):
    return make_stack(now, consumers=[s.make_consumer(n, blocked=False, idle_s=20) for n in (1, 2)])


def build_one_frozen_worker(now):
    active = make_active(range(1, 6), now, holders="a") + make_active(
        range(6, 11), now, lock_s=30, holders="b"
    )
    instances = [
        s.make_instance("main"),
        s.make_instance("worker"),
        s.make_instance("worker", 2, heartbeat_age_s=40),
    ]
    return make_stack(now, make_waiting([11]), active, instances=instances)


def build_dead_third_worker(now):
    return make_stack(
        now, (), make_active([1, 2], now) + make_active([3], now, lock_s=30, holders="c")
    )


def build_evicted_locks(now):
    active = [s.make_job(n, -9, -9, lock_s=None, holder=None) for n in range(1, 11)]
    server = s.make_redis_server(eviction_policy="volatile-lru", evicted_keys=20)
    return make_stack(now, make_waiting([11]), active, server=server)


def build_starved_pool(now):
    return {
        "processes": (
            s.make_process(),
            s.make_process("worker", pool=Pool(size=2, active=2, pending=9)),
        )
    }


def build_version_skew(now):
    return make_stack(
        now, instances=[s.make_instance("main"), s.make_instance("worker", version="2.40.0")]
    )


def build_second_main(now):
    instances = [s.make_instance("main"), s.make_instance("main", 2), s.make_instance("worker")]
    subscriber_counts = [SubscriberCounts(processes=3, workers=1)]
    return make_stack(
        now, workers=1, instances=instances, subscriber_counts=subscriber_counts, mains_listening=2
    )


def build_replica_with_primary(now):
    return make_stack(
        now, server=s.make_redis_server(replica=True, primary="broker:6379", primary_up=True)
    )


def build_too_few_replicas(now):
    return make_stack(now, server=s.make_redis_server(errors={"NOREPLICAS": 1 + now}))


def build_failed_save(now):
    return make_stack(now, server=s.make_redis_server(last_save_failed=True, errors={"MISCONF": 4}))


def build_prepared_transaction(now):
    return make_stack(now, postgres=s.make_postgres(blockers=[Blocker(pid=0, exclusive=True)]))


def build_worker_on_other_database(now):
    rows = s.make_row(1, "success", -9, -9, -8), s.make_row(2, "error", -5, None, -5)
    return {"database": s.make_database(s.make_executions(*rows, rejected={2: True}), now=now)}


def build_jobs_of_other_install(now):
    database = s.make_database(s.make_executions(job_rows={7: None}), now=now)
    return make_stack(now, make_waiting([7])) | {"database": database}


def build_concurrency_cap(now):
    rows = (
        s.make_row(1, "running", -90, -90),
        s.make_row(2, "running", -80, -80),
        s.make_row(3, "new", -70),
    )
    snapshot = s.make_regular_snapshot(s.make_executions(*rows), now)
    return {name: getattr(snapshot, name) for name in ("redis", "database", "processes")}


def build_held_slots(now):
    return make_stack(now, make_waiting([11]), make_active(range(1, 11), now))


def build_burst(now):
    return _limit_headroom_to_one_worker(simulate_queue(now, [-3.5] * 900, 2))


def build_overload(now):
    return _limit_headroom_to_one_worker(
        simulate_queue(now, [n / 9 - 120 for n in range(9 * 124)], 2)
    )


def _limit_headroom_to_one_worker(parts):
    server = s.make_postgres(max_connections=13)
    return parts | {"database": parts["database"].model_copy(update={"postgres": server})}
