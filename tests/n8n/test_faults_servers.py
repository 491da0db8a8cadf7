"""Faults of Redis and Postgres under a real n8n."""

import contextlib

import httpx
import psycopg
import pytest

from tests.lab.process import LOOPBACK, find_free_port, wait_until
from tests.lab.tcp_proxy import TcpProxy
from tests.least_privilege import create_redis_reader
from tests.n8n import faults
from tests.n8n.faults import HOLD_S, REPLY_S, fill_slots, finish_runs, send_steady_load

pytestmark = pytest.mark.n8n
on_call = faults.on_call


def is_unready(process):
    return httpx.get(f"{process.url}/healthz/readiness").status_code == 503


def test_postgres_is_full(lab, on_call):
    other_client = lab.database.copy_with(name="postgres", user=lab.postgres.create_role())
    with contextlib.ExitStack() as held:
        with contextlib.suppress(psycopg.OperationalError):
            while True:
                held.callback(other_client.connect(application_name="reports").close)
        refused = on_call.expect_verdict("postgres-connections", alone=("database",))
        admin_cause = on_call.expect_verdict("postgres-connections", postgres=on_call.admin.url)
        assert f"{other_client.user} (reports)" in admin_cause.evidence[0]
        assert "$$reports$$" in admin_cause.steps[1].command
        assert "the name of a superuser" in refused.steps[1].command.reason
        on_call.apply_fix(admin_cause)
        on_call.expect_verdict("healthy")


@pytest.mark.parametrize(
    "lock",
    ["LOCK execution_entity IN ACCESS EXCLUSIVE MODE", "SELECT FROM execution_entity FOR UPDATE"],
    ids=["table", "rows"],
)
def test_postgres_is_locked(lab, on_call, lock):
    lab.call_concurrently(4, HOLD_S)
    lab.wait_for(running=4)
    wait_until(lambda: lab.delay_server.pending_count == 4)
    with contextlib.closing(on_call.admin.connect(application_name="backfill")) as holder:
        holder.execute(f"BEGIN; {lock}")
        lab.delay_server.release()
        wait_until(lambda: lab.run_sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        cause = on_call.expect_verdict("postgres-blocked", alone=("database",))
        assert f"Session {holder.info.backend_pid} of role postgres (backfill)" in cause.message
        on_call.apply_fix(cause)
        lab.wait_for(success=4)
    on_call.wait_until_healthy()


def test_a_starved_pool(lab, on_call, start):
    slow_proxy = start(TcpProxy(lab.postgres.port))
    for worker in lab.workers:
        worker.stop()
    settings = {"DB_POSTGRESDB_PORT": str(slow_proxy.port), "DB_POSTGRESDB_POOL_SIZE": "1"}
    lab.start_worker(20, settings)
    slow_proxy.delay = 0.04
    with send_steady_load(lab, 3, 0):
        lab.call_concurrently(15)
        cause = on_call.expect_verdict("pool-starved")
    slow_proxy.delay = 0
    on_call.apply_fix(cause)
    slow_proxy.delay = 0.04
    with send_steady_load(lab, 3, 0):
        lab.call_concurrently(15)
        on_call.wait_until_healthy()
    assert "error" not in lab.count_statuses(), "the fix itself lost a job"


def test_postgres_is_down(lab, on_call):
    lab.postgres.stop()
    wait_until(lambda: is_unready(lab.main))
    cause = on_call.expect_verdict("postgres-unreachable")
    lab.postgres.start()
    on_call.apply_fix(cause)
    on_call.wait_until_healthy()


def test_redis_is_full(lab, on_call):
    fill_slots(lab, 12)
    with lab.redis.create_client() as redis:
        redis.config_set("maxmemory", redis.info()["used_memory"] // 2)
        try:
            lab.call()
            on_call.apply_fix(on_call.expect_verdict("redis-memory", alone=("redis",)))
            finish_runs(lab)
            lab.call_concurrently(5)
            lab.wait_for(success=17)
            on_call.expect_verdict("healthy")
        finally:
            redis.config_set("maxmemory", 0)


def test_redis_evicts_jobs(lab, on_call):
    fill_slots(lab, 30)
    with lab.redis.create_client() as redis:
        redis.config_set("maxmemory-policy", "allkeys-lru", "maxmemory", "4mb")
        try:
            cached = []  # by an application that shares this Redis
            while redis.exists("bull:jobs:wait"):
                cached.append(f"cache:{len(cached)}")
                redis.set(cached[-1], "x" * 100_000)
            redis.delete(*cached)
            cause = on_call.expect_verdict("redis-memory")
            assert "evicts keys" in cause.message
            on_call.apply_fix(cause)
            assert redis.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}
            wait_until(lambda: lab.delay_server.release() or "running" not in lab.count_statuses())
            lost = on_call.expect_verdict("lost-jobs")
            lab.main.kill()  # A graceful stop would wait 30 s for them.
            on_call.apply_fix(lost)
            assert {call.status_code for call in lab.call_concurrently(5, REPLY_S, "reply")} == {
                200
            }
            on_call.wait_until_healthy()
        finally:
            redis.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")
            redis.config_resetstat()


def test_redis_evicts_the_locks_of_running_jobs(lab, on_call):
    with lab.redis.create_client() as redis:
        try:
            redis.set("bull:jobs:stalled-check", 1)  # Suppresses Bull's stalled-job check.
            fill_slots(lab, 12)
            # This policy takes only keys that expire, as locks do.
            redis.config_set("maxmemory-policy", "volatile-lru", "maxmemory", 1)
            wait_until(lambda: not redis.keys("bull:jobs:*:lock"))
            redis.config_set("maxmemory", "256mb")
            cause = on_call.expect_verdict("stalled-jobs", alone=("redis",))
            assert cause.message == "10 active jobs with no lock, on a Redis that has evicted keys"
            on_call.apply_fix(cause)
            assert redis.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}
            finish_runs(lab)
            assert lab.count_statuses() == {"success": 12}
            assert "still shows 10 jobs as active" in on_call.expect_verdict("healthy").notes[0]
        finally:
            redis.delete("bull:jobs:stalled-check")
            redis.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")
            redis.config_resetstat()


def test_redis_cannot_save(lab, on_call):
    dump_path = lab.redis.directory / "dump.rdb"
    dump_path.unlink(missing_ok=True)
    dump_path.mkdir()
    with lab.redis.create_client() as redis:
        redis.config_set("save", "3600 1")
        try:
            redis.bgsave()
            wait_until(lambda: redis.info()["rdb_last_bgsave_status"] == "err")
            lab.call()
            cause = on_call.expect_verdict("redis-readonly", alone=("redis",))
            assert "cannot save" in cause.message
            dump_path.rmdir()
            on_call.apply_fix(cause)
            wait_until(lambda: redis.info()["rdb_last_bgsave_status"] == "ok")
            assert lab.call("reply", REPLY_S).status_code == 200
            on_call.wait_until_healthy()
        finally:
            redis.config_set("save", "")
            dump_path.rmdir() if dump_path.is_dir() else dump_path.unlink(missing_ok=True)


def test_redis_is_a_replica(lab, on_call):
    fill_slots(lab, 12)
    with lab.redis.create_client() as redis:
        redis.replicaof(LOOPBACK, find_free_port())
        try:
            lab.call_concurrently(1, wait=False)
            on_call.apply_fix(on_call.expect_verdict("redis-readonly", alone=("redis",)))
            assert redis.role()[0] == "master"
        finally:
            redis.replicaof("NO", "ONE")
    finish_runs(lab)
    on_call.wait_until_healthy()


def test_redis_is_down(lab, on_call):
    # A process that also lost Redis in the last 30 s would exit at once, not after 10 s.
    lab.kill_main_and_workers()
    lab.reset()
    lab.redis.stop()
    cause = on_call.expect_verdict("redis-unreachable")
    lab.redis.start()
    create_redis_reader(lab.redis)
    on_call.apply_fix(cause)
    lab.call_concurrently(2)
    lab.wait_for(success=2)
    on_call.wait_until_healthy()


def test_redis_hangs(lab, on_call):
    lab.redis.freeze()
    assert "hangs" in on_call.expect_verdict("redis-unreachable").message
    lab.redis.thaw()
    lab.call_concurrently(2)
    lab.wait_for(success=2)


def test_redis_lost_its_jobs(lab, on_call):
    fill_slots(lab, 14)
    with lab.redis.create_client() as redis:
        redis.flushall()
    lab.delay_server.release()
    lab.wait_for(success=10)
    cause = on_call.expect_verdict("lost-jobs")
    assert cause.message.startswith("4 queued executions")
    lab.main.kill()  # A graceful stop would wait 30 s for them.
    on_call.apply_fix(cause)
    lab.wait_for(crashed=4)
    on_call.expect_verdict("healthy")
