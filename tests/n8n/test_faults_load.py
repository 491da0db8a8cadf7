"""Faults of load on a real n8n, and load that is no fault."""

import time

import pytest

from advisor.analysis.diagnosis.runner import diagnose
from advisor.analysis.engine.context import Context
from tests.cli.run import run_cli_json
from tests.lab.process import wait_until
from tests.lab.tcp_proxy import TcpProxy
from tests.n8n import faults
from tests.n8n.faults import HOLD_S, REPLY_S, fill_slots, finish_runs, send_steady_load

pytestmark = pytest.mark.n8n
on_call = faults.on_call


def test_an_idle_stack_is_healthy(lab):
    code, result = run_cli_json("diagnose", *lab.target)
    assert (code, result["verdict"]) == (0, "healthy")
    # n8n 1 has no pool metrics.
    assert [cause["id"] for cause in result["unchecked"]] == [
        "pool-starved"
    ] * lab.installation.is_1x


def test_steady_load_raises_no_alarm(lab, on_call):
    kinds = ("hold", "reply", "hold", "sub", "fail")
    for kind in kinds:
        lab.call_concurrently(
            2, REPLY_S, kind
        )  # A worker loads each node's code when it first runs it.
    lab.drain()
    with send_steady_load(lab, 3, 2, kinds):
        for _ in range(4):
            on_call.expect_verdict("healthy", alone=("redis", "database"))
    assert lab.count_statuses()["success"] > 20


def test_a_dropped_tunnel_is_no_outage(lab, on_call, start):
    redis, postgres = start(TcpProxy(lab.redis.port)), start(TcpProxy(lab.postgres.port))
    redis.drop()
    postgres.drop()
    urls = {
        "redis": lab.redis.build_url(port=redis.port),
        "postgres": lab.database.copy_with(port=postgres.port).url,
    }
    diagnosis = on_call.expect_verdict("unknown", **urls)
    assert {"redis-unreachable", "postgres-unreachable"} <= diagnosis.ruled_out.keys()


def test_slots_held(lab, on_call):
    fill_slots(lab, 13)
    cause = on_call.expect_verdict("slots-held", alone=("redis", "database"))
    assert "Sync orders" in cause.message
    on_call.apply_fix(cause)
    on_call.wait_until_healthy()
    lab.wait_for(running=13)
    assert lab.count_statuses() == {"running": 13}


def test_a_workflow_that_waits_on_its_own_webhook(lab, on_call):
    for worker in lab.workers:
        worker.freeze()  # so that all ten are taken before any of them calls
    lab.call_concurrently(10, url=f"{lab.url}/webhook/reply?url={lab.delay_server.url}/")
    with lab.redis.create_client() as redis:
        wait_until(lambda: redis.llen("bull:jobs:wait") + redis.llen("bull:jobs:active") == 10)
        # Their calls would overtake them, and an even start needs main to hold those back.
        lab.main.freeze()
        for worker in lab.workers:
            worker.thaw()
        wait_until(lambda: redis.llen("bull:jobs:active") == 10)
        lab.main.thaw()
    lab.wait_for(running=10, new=10)
    cause = on_call.expect_verdict("slots-held")
    assert "own webhook" in cause.message
    assert "Quote a price" in cause.evidence[-1]
    on_call.apply_fix(cause)
    lab.drain()
    assert lab.count_statuses() == {"success": 20}


def test_a_burst_drains_in_the_predicted_time(lab, on_call):
    lab.call_concurrently(70, 1.5)
    wait_until(lambda: sum(lab.count_statuses().values()) == 70)  # n8n 1 answers before it queues.
    cause = on_call.expect_verdict("burst", alone=("redis", "database"))
    predicted_s, since = int(cause.message.split()[-2]), time.monotonic()
    lab.wait_for(success=60)
    assert 0.5 < (time.monotonic() - since + 1) / (predicted_s + 1) < 2
    on_call.wait_until_healthy()


def test_overload(lab, on_call):
    with send_steady_load(lab, 5, 3), lab.redis.create_client() as redis:
        wait_until(lambda: redis.llen("bull:jobs:wait") >= 10)
        cause = on_call.expect_verdict("overload", alone=("redis", "database"))
        on_call.apply_fix(cause)
        assert 3 <= len(lab.workers) <= 5
        on_call.wait_until_healthy()


def test_sub_workflows_pin_a_worker(lab, on_call):
    lab.call("fanout", HOLD_S, count=60)
    lab.wait_for(running=60)
    cause = on_call.expect_verdict("hot-worker", alone=("database",))
    assert "Enrich one record" in cause.evidence[-1]
    finish_runs(lab)
    on_call.wait_until_healthy()


def test_a_loop_of_sub_workflows_pins_a_workers_cpu(lab, on_call):
    lab.call("sub", count=300)
    lab.wait_for(success=20)
    # While the machine is busy with other things, no process gets half a core.
    [cause] = wait_until(lambda: diagnose(Context(on_call.take_samples())).causes, timeout=15)
    assert (cause.rule, cause.alternative) == ("hot-worker", None)
    lab.drain()
    on_call.wait_until_healthy()


def test_a_cap_in_regular_mode(lab, on_call):
    for worker in lab.workers:
        worker.stop()
    lab.main.kill()  # A graceful stop waits 30 s for the runs of earlier tests.
    lab.start_main({"EXECUTIONS_MODE": "regular", "N8N_CONCURRENCY_PRODUCTION_LIMIT": "2"})
    lab.call_concurrently(6, HOLD_S, wait=False)
    lab.wait_for(running=2, new=4)
    cause = on_call.expect_verdict("concurrency-cap", alone=("database",))
    assert bool(cause.alternative) == lab.installation.is_1x
    lab.main.kill()  # A graceful stop would wait 30 s for the two.
    on_call.apply_fix(cause)
    lab.wait_for(running=4)
    if lab.installation.is_1x:
        # On 1.x, two connections may be one process's, or those of two on another Redis.
        assert not diagnose(Context(on_call.take_samples())).causes
        on_call.expect_verdict("healthy", redis=None)
    else:
        on_call.expect_verdict("healthy")
