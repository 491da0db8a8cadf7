import shlex

import pytest

from advisor.common.formatting import GIB, MIB
from advisor.models.database import Blocker, Sessions
from advisor.models.process import Pool
from advisor.models.snapshot import NO_REDIS
from advisor.models.unavailable import ConnectionLimitReached
from tests import snapshots as s
from tests.analysis.diagnosis.scenarios import make_active, make_stack, make_waiting, run_diagnosis

STOPPED = (s.make_process(ready=s.REFUSED), s.make_process("worker", ready=s.REFUSED))


def list_cause_ids(diagnosis):
    return [cause.rule for cause in diagnosis.causes]


def make_frozen_stack(now, **server):
    parts = make_stack(
        now, make_waiting([11]), make_active(range(1, 11), now, lock_s=20), instances=[]
    )
    return parts | {
        "redis": parts["redis"].model_copy(update={"server": s.make_redis_server(**server)})
    }


def test_a_full_redis_is_not_taken_for_a_frozen_worker():
    assert list_cause_ids(run_diagnosis(make_frozen_stack)) == ["worker-frozen"]
    full = {"used_memory": 100 * MIB, "max_memory": 100 * MIB, "system_memory": GIB}
    diagnosis = run_diagnosis(lambda now: make_frozen_stack(now, **full))
    assert list_cause_ids(diagnosis) == ["redis-memory"]
    assert diagnosis.causes[0].steps[0].command.endswith("maxmemory 256mb")
    assert "redis-memory" in diagnosis.unchecked["worker-frozen"]


def test_noeviction_is_suggested_for_a_redis_that_evicts():
    evicting = {"eviction_policy": "allkeys-lru", "evicted_keys": 40, "system_memory": GIB}
    full = {"used_memory": 100 * MIB, "max_memory": 100 * MIB}
    cause = run_diagnosis(lambda now: make_frozen_stack(now, **full, **evicting)).causes[0]
    assert (cause.rule, cause.message) == ("redis-memory", "Redis is full, and evicts keys")
    assert cause.steps[1].command.endswith("maxmemory-policy noeviction")


def test_no_limit_is_offered_that_the_machine_cannot_hold():
    full = {"used_memory": 600 * MIB, "max_memory": 600 * MIB, "system_memory": GIB}
    assert run_diagnosis(lambda now: make_frozen_stack(now, **full)).causes[0].steps == ()


def test_old_redis_errors_are_ignored():
    past = s.make_redis_server(max_memory=GIB, evicted_keys=9, errors={"OOM": 5, "READONLY": 2})
    assert (
        run_diagnosis(lambda now: {"redis": s.make_redis(server=past, now=now)}).verdict
        == "healthy"
    )


@pytest.mark.parametrize("primary_up", [True, False])
def test_a_replica_is_promoted_only_when_its_primary_is_gone(primary_up):
    replica = {"replica": True, "primary": "cache-0:6379", "primary_up": primary_up}
    [cause] = run_diagnosis(lambda now: make_frozen_stack(now, **replica)).causes
    assert cause.rule == "redis-readonly"
    assert any("REPLICAOF" in str(step.command) for step in cause.steps) != primary_up


def test_a_redis_that_cannot_save():
    stopped = {"last_save_failed": True, "errors": {"MISCONF": 4}}
    assert list_cause_ids(run_diagnosis(lambda now: make_frozen_stack(now, **stopped))) == [
        "redis-readonly"
    ]


@pytest.mark.parametrize(
    ("processes", "sessions", "verdict"),
    [
        ((s.make_process(), s.make_process("worker", ready=False)), 6, "redis-unreachable"),
        (STOPPED, 0, "redis-unreachable"),
        ((s.make_process(), s.make_process("worker")), 6, "unknown"),
        (STOPPED, 6, "unknown"),
        ((), 6, "unknown"),
    ],
)
def test_redis_is_down_only_if_n8n_shows_it(processes, sessions, verdict):
    database = s.make_database(server=s.make_postgres(sessions))
    parts = {"redis": s.REFUSED, "database": database, "processes": processes}
    assert run_diagnosis(lambda _: parts).verdict == verdict


@pytest.mark.parametrize(
    ("processes", "expected"),
    [
        (
            (s.make_process(ready=False), s.make_process("worker", ready=False)),
            ["postgres-unreachable"],
        ),
        ((s.make_process(), s.make_process("worker")), []),
        (STOPPED, []),
    ],
)
def test_postgres_is_down_only_if_n8n_shows_it(processes, expected):
    diagnosis = run_diagnosis(lambda _: {"database": s.TIMED_OUT, "processes": processes})
    assert (list_cause_ids(diagnosis), diagnosis.verdict == "healthy") == (expected, False)


def test_a_refusal_at_the_connection_limit_is_the_finding():
    refused = ConnectionLimitReached("refused", "too many clients already", is_role_limit=False)
    processes = (s.make_process(ready=False),)
    assert list_cause_ids(
        run_diagnosis(lambda _: {"database": refused, "processes": processes})
    ) == ["postgres-connections"]


@pytest.mark.parametrize(
    ("others", "limit", "expected"), [(90, None, True), (80, None, False), (1, 6, True)]
)
def test_connections_and_who_holds_them(others, limit, expected):
    sessions = Sessions(role="bi", database="dwh", application="metabase", count=others)
    server = s.make_postgres(others=[sessions], role_limit=limit)
    diagnosis = run_diagnosis(lambda now: make_stack(now, postgres=server))
    assert list_cause_ids(diagnosis) == ["postgres-connections"] * expected
    assert all("role bi (metabase) on dwh" in "".join(cause.evidence) for cause in diagnosis.causes)


def test_a_role_name_stays_text_in_the_command():
    sessions = Sessions(role="o'$$(id)", database="n8n", application="bi", count=91)
    server = s.make_postgres(others=[sessions], superuser="admin")
    [cause] = run_diagnosis(lambda now: make_stack(now, postgres=server)).causes
    assert shlex.split(cause.steps[1].command)[-1].endswith("('o''$$(id)', $$n8n$$, $$bi$$)")


def test_no_command_ends_n8ns_own_sessions():
    [cause] = run_diagnosis(
        lambda now: make_stack(now, postgres=s.make_postgres(97, superuser="admin"))
    ).causes
    assert not any("terminate" in step.command for step in cause.steps)


@pytest.mark.parametrize(
    ("blocker", "expected"),
    [
        (lambda _: Blocker(pid=7, waiters=2, n8n_waiters=2), ["postgres-blocked"]),
        (lambda _: Blocker(pid=7, exclusive=True), ["postgres-blocked"]),
        (lambda _: Blocker(pid=7, waiters=2), ["slots-held"]),
        (lambda now: Blocker(pid=now + 1, waiters=1, n8n_waiters=1), ["slots-held"]),
        (lambda now: Blocker(pid=now + 1, n8n_waiters=6, longest_wait_s=14), ["postgres-blocked"]),
    ],
    ids=["rows", "table", "another application's", "passing", "taken since the first sample"],
)
def test_a_lock_counts_when_it_lasts_and_holds_up_n8n(blocker, expected):
    def make_parts(now):
        server = s.make_postgres(blockers=[blocker(now)])
        return make_stack(now, make_waiting([11]), make_active(range(1, 11), now), postgres=server)

    assert list_cause_ids(run_diagnosis(make_parts)) == expected


@pytest.mark.parametrize(("pending", "expected"), [((9, 12, 8, 15), True), ((9, 0, 1, 15), False)])
def test_a_starved_pool(pending, expected):
    def make_parts(now):
        worker = s.make_process("worker", pool=Pool(size=2, active=2, pending=pending[now]))
        return {"processes": (s.make_process(), worker)}

    assert list_cause_ids(run_diagnosis(make_parts)) == ["pool-starved"] * expected


@pytest.mark.parametrize(
    ("taken", "unstarted", "running", "expected"),
    [(0, 1, 19, True), (1, 16, 4, True), (2, 16, 4, False), (1, 9, 1, False), (1, 12, 28, False)],
    ids=["one, all along", "many, since the second sample", "just taken", "a few", "a minority"],
)
def test_a_starved_pool_with_no_metrics(taken, unstarted, running, expected):
    def make_parts(now):
        busy = make_active(range(1, running + 1), now)
        slow = make_active(range(100, 100 + unstarted), now, taken) if now >= taken else []
        rows = [s.make_row(int(job.id), "new", taken) for job in slow]
        return make_stack(now, active=busy, rows=rows) | {
            "redis": make_stack(now, active=busy + slow)["redis"]
        }

    causes = run_diagnosis(make_parts).causes
    assert [(cause.rule, bool(cause.alternative)) for cause in causes] == [
        ("pool-starved", True)
    ] * expected


def test_a_row_whose_job_is_on_its_way_is_not_lost():
    assert (
        run_diagnosis(lambda now: make_stack(now, rows=[s.make_row(now + 1, "new", now)])).verdict
        == "healthy"
    )


def test_lost_jobs_behind_a_long_queue_are_counted():
    def make_parts(now):
        parts = make_stack(now, make_waiting(range(1, 201)), workers=0, queue={"waiting": 5000})
        return parts | {"database": s.make_database(s.make_executions(queued=7000), now=now)}

    assert (
        run_diagnosis(make_parts).causes[1].message.startswith("At least 2,000 queued executions")
    )


def test_postgres_alone_asks_for_redis():
    parts = {"redis": NO_REDIS, "processes": ()}
    stuck = run_diagnosis(lambda now: make_stack(now, make_waiting([1, 2])) | parts)
    assert (stuck.verdict, stuck.summary.endswith("give --redis")) == ("unknown", True)
    later = [s.make_row(3, "success", -9, -9, -8)]
    [cause] = run_diagnosis(
        lambda now: make_stack(now, make_waiting([1, 2]), rows=later) | parts
    ).causes
    assert (cause.rule, cause.alternative.test, len(cause.steps)) == (
        "lost-jobs",
        "give --redis",
        1,
    )


@pytest.mark.parametrize(
    ("workflow", "rejected", "alternatives"),
    [
        ("orders", {2: True}, [False]),
        ("orders", {2: False}, []),
        ("orders", {}, [True]),
        ("broken", {}, []),
    ],
)
def test_errors_that_never_started(workflow, rejected, alternatives):
    rows = (
        s.make_row(1, "success", -9, -9, -8),
        s.make_row(2, "error", -5, None, -5, workflow_id=workflow),
    )
    causes = run_diagnosis(
        lambda now: {
            "database": s.make_database(s.make_executions(*rows, rejected=rejected), now=now)
        }
    ).causes
    assert [(cause.rule, bool(cause.alternative)) for cause in causes] == [
        ("foreign-jobs", d) for d in alternatives
    ]


@pytest.mark.parametrize(("hang", "verdict"), [(True, "redis-unreachable"), (False, "unknown")])
def test_a_hung_redis_hangs_n8ns_metrics_and_a_hung_tunnel_does_not(hang, verdict):
    main = s.make_process().model_copy(update={"metrics": s.TIMED_OUT} if hang else {})
    assert run_diagnosis(lambda _: {"redis": s.TIMED_OUT, "processes": (main,)}).verdict == verdict


@pytest.mark.parametrize(
    ("version", "hang", "expected"),
    [(None, True, True), (None, False, False), ("2.41.1", True, False)],
)
def test_a_worker_of_n8n_1_can_be_ready_without_redis(version, hang, expected):
    metrics = {"metrics": s.TIMED_OUT} if hang else {}
    both = [s.make_process(role, version=version) for role in ("main", "worker")]
    parts = {
        "redis": s.REFUSED,
        "processes": tuple(process.model_copy(update=metrics) for process in both),
    }
    inventory = s.make_database().inventory.model_copy(update={"n8n_version": version})
    diagnosis = run_diagnosis(
        lambda now: parts | {"database": s.make_database(now=now, inventory=inventory)}
    )
    assert list_cause_ids(diagnosis) == ["redis-unreachable"] * expected
    assert ("redis-unreachable" in diagnosis.ruled_out) != expected


@pytest.mark.parametrize(("evicted", "first"), [(40, "redis-memory"), (0, "lost-jobs")])
def test_evicted_jobs_are_attributed_to_eviction_after_memory_is_freed(evicted, first):
    server = s.make_redis_server(
        max_memory=GIB, eviction_policy="allkeys-lru", evicted_keys=evicted
    )
    rows = [s.make_row(1, "new", -60)]
    diagnosis = run_diagnosis(lambda now: make_stack(now, rows=rows, server=server))
    assert (list_cause_ids(diagnosis)[0], list_cause_ids(diagnosis)[-1]) == (first, "lost-jobs")
