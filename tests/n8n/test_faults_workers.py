"""Faults of workers and mains on a real n8n."""

import subprocess

import pytest

from tests.lab.process import wait_until
from tests.n8n import faults
from tests.n8n.faults import fill_slots, finish_runs

pytestmark = pytest.mark.n8n
on_call = faults.on_call

PAUSE = """
const queue = new (require(process.argv[1]))('jobs', `redis://127.0.0.1:${process.argv[2]}`);
queue.pause().then(() => queue.close());
"""


def stop_workers(lab):
    for worker in lab.workers:
        worker.stop()


def test_a_paused_queue(lab, on_call):
    bull = lab.installation.modules / "bull"
    subprocess.run([lab.installation.node, "-e", PAUSE, bull, str(lab.redis.port)], check=True)
    lab.call_concurrently(4)
    on_call.apply_fix(on_call.expect_verdict("queue-paused", alone=("redis",)))
    lab.wait_for(success=4)
    on_call.expect_verdict("healthy")


def test_no_worker(lab, on_call):
    stop_workers(lab)
    lab.call_concurrently(4)
    on_call.apply_fix(on_call.expect_verdict("no-worker", alone=("redis",)))
    lab.wait_for(success=4)


@pytest.mark.parametrize("setting", ["QUEUE_BULL_REDIS_DB=1", "QUEUE_BULL_PREFIX=other"])
def test_a_worker_elsewhere(lab, on_call, setting):
    stop_workers(lab)
    lab.start_worker(env=dict([setting.split("=")]))
    lab.call_concurrently(4)
    on_call.apply_fix(on_call.expect_verdict("worker-elsewhere", alone=("redis",)))
    lab.wait_for(success=4)


def test_a_worker_that_freezes_while_idle(lab, on_call):
    lab.workers[0].freeze()
    lab.call_concurrently(4)
    wait_until(
        lambda: lab.count_statuses().get("success") and sum(lab.count_statuses().values()) == 4
    )
    cause = on_call.expect_verdict("worker-frozen", alone=("redis",))
    assert (cause.message[:6], cause.alternative) == ("1 of 2", None)
    lab.workers[0].thaw()
    lab.wait_for(success=4)
    on_call.expect_verdict("healthy")


def test_a_worker_that_freezes_with_its_jobs(lab, on_call):
    fill_slots(lab, 12)
    lab.workers[0].freeze()
    with lab.redis.create_client() as redis:
        wait_until(lambda: min(map(redis.ttl, redis.keys("bull:jobs:*:lock"))) < 47)
    assert on_call.expect_verdict("worker-frozen", alone=("redis",)).alternative is None
    lab.workers[0].thaw()
    finish_runs(lab)
    assert lab.count_statuses() == {"success": 12}


def test_a_ready_worker_with_no_slot(lab, on_call):
    stop_workers(lab)
    lab.start_worker(concurrency=0)
    lab.call_concurrently(3)
    lab.wait_for(new=3)
    cause = on_call.expect_verdict("worker-frozen", alone=("redis",))
    assert "does not hang" in cause.fix and "Concurrency: 0" in lab.workers[0].read_log()
    on_call.apply_fix(cause)
    lab.wait_for(success=3)


def test_a_worker_on_another_version(lab, on_call, tmp_path):
    older = lab.start_worker(env={"NODE_OPTIONS": faults.fake_older_version(tmp_path)})
    registry = () if lab.installation.is_1x else ("redis",)
    assert "2.40.0" in on_call.expect_verdict("version-skew", alone=registry).message
    older.stop()
    on_call.expect_verdict("healthy")


def test_two_mains(lab, on_call):
    second = lab.spawn(["start"])
    assert on_call.expect_verdict("multiple-mains", alone=("redis",)).alternative is None
    second.kill()  # Its entry stays in the registry, and must not count.
    on_call.expect_verdict("healthy")


@pytest.fixture
def other_database(lab, on_call, tmp_path):
    other = lab.postgres.create_database(owner="n8n").copy_with(user="n8n")
    lab.database.run_tool("pg_dump", "--no-owner", "--file", tmp_path / "n8n.sql")
    other.run_tool("psql", "--file", tmp_path / "n8n.sql")
    other.execute("SELECT setval(pg_get_serial_sequence('execution_entity', 'id'), 900000)")
    yield other
    lab.postgres.drop_database(other)


def test_a_worker_on_another_database(lab, on_call, other_database):
    foreign_worker = lab.start_worker(env=other_database.env)
    for _ in range(6):
        lab.call()
        lab.drain()
    assert on_call.expect_verdict("foreign-jobs", alone=("database",)).alternative
    assert on_call.expect_verdict("foreign-jobs", postgres=lab.database.url).alternative is None
    foreign_worker.stop()
    lab.call_concurrently(6)
    lab.drain()
    on_call.expect_verdict("healthy")


def test_two_installs_on_one_queue(lab, on_call, other_database):
    other = lab.spawn(["start"], other_database.env)
    fill_slots(lab, 10)
    for _ in range(3):
        lab.call(via=other)
    assert on_call.expect_verdict("foreign-jobs").alternative is None
    other.stop(timeout=3)
    finish_runs(lab)
    on_call.wait_until_healthy()
