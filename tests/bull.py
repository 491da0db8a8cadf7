"""Bull's keys and a worker's connections in a real Redis, without n8n."""

import base64
import json
import time
from itertools import batched


def add_jobs(client, numbers, *, state="wait", key="bull:jobs", age_s=30, priority=100, holder="a"):
    """Job N runs execution N. Active jobs are locked by `holder`."""
    queued = round(1000 * (time.time() - age_s))
    for batch in batched(numbers, 5000, strict=False):
        pipe = client.pipeline(transaction=False)
        for number in batch:
            data = json.dumps({"workflowId": "orders", "executionId": str(number)})
            fields = {"data": data, "timestamp": queued, "priority": priority}
            if state == "active":
                fields["processedOn"] = queued
                pipe.set(f"{key}:{number}:lock", f"token-{holder}", ex=60)
            pipe.hset(f"{key}:{number}", mapping=fields)
        if state != "active":
            pipe.zadd(f"{key}:priority", dict.fromkeys(batch, priority))
        pipe.lpush(f"{key}:{state}", *batch)
        pipe.incrby(f"{key}:id", len(batch))
        pipe.execute()


def register_instance(client, kind, number=1, version="2.41.1", prefix="n8n"):
    key = f"{prefix}:{{instance:}}{kind}-{number}"
    entry = {
        "hostId": f"{kind}-{number}",
        "instanceType": kind,
        "instanceRole": "leader" if kind == "main" else "unset",
        "version": version,
        "lastSeen": 1000 * time.time(),
    }
    client.set(key, json.dumps(entry), ex=60)
    client.sadd(f"{prefix}:{{instance:}}members", key)


class FakeProcess:
    """The connections and the registry entry of one n8n process."""

    def __init__(self, server, kind="worker", number=1, *, db=0, prefix="bull", idle=True):
        self.client = server.create_client(db)
        self.kind, self.number, self.prefix, self.idle = kind, number, prefix, idle

    def __enter__(self):
        key, pool = f"{self.prefix}:jobs", self.client.connection_pool
        self.send_heartbeat()
        channel = f"{key}:delayed" if self.kind == "worker" else "n8n:n8n.worker-response"
        subscriber, consumer = pool.get_connection(), pool.get_connection()
        subscriber.send_command("SUBSCRIBE", f"{key}:progress", channel)
        subscriber.can_read(5)
        if self.kind == "worker":
            name = f"{self.prefix}:{base64.b64encode(b'jobs').decode()}"
            consumer.send_command("CLIENT", "SETNAME", name)
            consumer.read_response()
            if self.idle:
                consumer.send_command("BRPOPLPUSH", f"{key}:wait", f"{key}:active", 0)
        self.client.ping()
        return self

    def send_heartbeat(self):
        register_instance(self.client, self.kind, self.number)

    def __exit__(self, *_):
        self.client.connection_pool.disconnect()
