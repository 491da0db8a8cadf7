"""A real n8n on a Redis Cluster, where Bull's connections and channels look different."""

import pytest

from tests.lab.n8n import N8n
from tests.lab.redis import RedisCluster
from tests.n8n.faults import HOLD_S, OnCall, finish_runs

pytestmark = pytest.mark.n8n


def test_a_cluster(start):
    cluster = start(RedisCluster())
    lab = start(
        N8n(workers=1, concurrency=2, env={"QUEUE_BULL_REDIS_CLUSTER_NODES": cluster.addresses})
    )
    on_call = OnCall(lab, "a_cluster", cluster.url)
    assert on_call.expect_verdict("healthy").summary == "Nothing is stuck: idle, 1 worker"

    lab.call_concurrently(3, HOLD_S)
    lab.wait_for(running=2, new=1)
    on_call.apply_fix(on_call.expect_verdict("slots-held"))
    lab.wait_for(running=3)
    finish_runs(lab)

    for worker in lab.workers:
        worker.stop()
    lab.call_concurrently(2)
    on_call.apply_fix(on_call.expect_verdict("no-worker"))
    lab.wait_for(success=5)
    on_call.expect_verdict("healthy")
