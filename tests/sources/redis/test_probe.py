import pytest

from advisor.analysis.fleet import count_workers
from advisor.models.unavailable import Unavailable
from tests.bull import FakeProcess, add_jobs, register_instance
from tests.lab.process import find_free_port
from tests.lab.redis import Redis, RedisCluster
from tests.least_privilege import create_redis_reader

PASSWORD = "p@ss#w$rd%41"


def test_the_server_the_queue_and_the_workers(redis_server, start, probe_stack):
    client = redis_server.create_client()
    client.config_set("maxmemory", "64mb")
    add_jobs(client, [1, 2], state="active", age_s=50)
    add_jobs(client, [3], state="active", holder="b")
    add_jobs(client, [4, 5, 6], age_s=20)
    start(FakeProcess(redis_server, "main"))
    start(FakeProcess(redis_server, idle=False))
    redis = probe_stack(redis=redis_server.url).redis
    [queue], [consumer] = redis.queues, redis.consumers
    assert (redis.server.max_memory, redis.server.eviction_policy) == (64 << 20, "noeviction")
    assert (redis.needs_password, redis.server.snapshots, redis.server.append_only) == (False,) * 3
    assert (queue.waiting, queue.active, queue.paused, queue.last_job_id) == (3, 3, False, 6)
    assert [job.row_id for job in queue.jobs] == [1, 2, 3, 4, 5, 6]
    assert 20 <= queue.oldest_waiting_s < 40
    first, second, third = (job.holder for job in queue.active_jobs)
    assert first == second != third
    assert "token" not in redis.model_dump_json()
    assert (consumer.prefix, consumer.queue, consumer.blocked) == ("bull", "jobs", False)
    assert [item.kind for item in redis.instances] == ["main", "worker"]
    assert (redis.subscribers, redis.mains_listening, redis.subscriber_counts[0].producers) == (
        1,
        1,
        1,
    )


def test_a_paused_queue_counts_its_jobs(redis_server, probe_stack):
    client = redis_server.create_client()
    add_jobs(client, [1, 2], state="paused")
    client.set("bull:jobs:meta-paused", 1)
    queue = probe_stack(redis=redis_server.url).queue
    assert (queue.paused, queue.waiting, len(queue.waiting_jobs)) == (True, 2, 2)


def test_the_oldest_job_is_found_behind_those_that_overtook_it(redis_server, probe_stack):
    client = redis_server.create_client()
    add_jobs(client, range(1001, 1301), priority=50, age_s=5)
    add_jobs(client, [1], age_s=900)
    add_jobs(client, range(2, 500), age_s=100)
    queue = probe_stack(redis=redis_server.url).queue
    assert queue.oldest_waiting_s >= 900
    assert (queue.waiting, len(queue.waiting_jobs), queue.is_fully_listed) == (799, 201, False)


def test_another_db_and_prefix(redis_server, start, probe_stack):
    add_jobs(redis_server.create_client(3), [1], key="acme:jobs")
    start(FakeProcess(redis_server, db=3, prefix="acme", idle=False))
    start(FakeProcess(redis_server, number=2))
    snapshot = probe_stack(redis=f"{redis_server.build_url(db=3)}?prefix=acme")
    assert (snapshot.queue.waiting, count_workers(snapshot)) == (1, 1)
    assert len(snapshot.redis.consumers) == 2


def test_a_pool_is_found_by_its_channel(redis_server, start, probe_stack):
    client = redis_server.create_client()
    add_jobs(client, [1, 2], key="bull:jobs-bulk")
    listener = start(client.pubsub())
    listener.subscribe("bull:jobs-bulk:progress")
    listener.get_message(timeout=5)
    queues = probe_stack(redis=redis_server.url).queues
    assert [(item.name, item.waiting) for item in queues] == [("jobs", 0), ("jobs-bulk", 2)]


def test_foreign_values_under_the_same_keys_do_not_crash(redis_server, probe_stack):
    client = redis_server.create_client()
    client.lpush("bull:jobs:wait", "gone", "odd", b"\xff")
    client.hset("bull:jobs:odd", mapping={"data": "[" * 9999, "timestamp": "9" * 19})
    client.set("bull:jobs:id", "many")
    client.sadd("n8n:{instance:}members", "expired", "n8n:{instance:}x")
    client.set("n8n:{instance:}x", "{}")
    redis = probe_stack(redis=redis_server.url).redis
    assert [job.execution_id for job in redis.queues[0].waiting_jobs] == [None] * 3
    assert redis.instances == ()


@pytest.mark.parametrize(
    "options", [{"ipv6": True}, {"password": PASSWORD}, {"tls": True}], ids=str
)
def test_connection_options(start, probe_stack, options):
    server = start(Redis(**options))
    add_jobs(server.create_client(), [1])
    trust = f"?ssl_ca_certs={server.certificate}" if server.tls else ""
    redis = probe_stack(redis=server.url + trust).redis
    assert redis.queues[0].waiting == 1
    assert (redis.tls, redis.needs_password) == (server.tls, bool(server.password))


def test_a_unix_socket(start, probe_stack, tmp_path):
    start(Redis(config=[f"unixsocket {tmp_path}/s"]))
    assert probe_stack(redis=f"unix://{tmp_path}/s").queue.waiting == 0


def test_a_cluster_through_each_of_its_nodes(start, probe_stack):
    cluster = start(RedisCluster())
    client = cluster.create_client()
    add_jobs(client, [1, 2], key="{bull}:jobs")
    register_instance(client, "main")
    for node in cluster.nodes:
        redis = probe_stack(redis=node.url).redis
        assert (redis.prefix, redis.queues[0].waiting, len(redis.instances)) == ("{bull}", 2, 1)


def test_managed_redis_yields_all_the_rest(start, probe_stack):
    server = start(
        Redis(config=['rename-command CONFIG ""'], users={"m": ">x ~* &* +@all -client"})
    )
    add_jobs(server.create_client(), [1])
    start(FakeProcess(server, "main"))
    start(FakeProcess(server, idle=False))
    snapshot = probe_stack(redis=server.build_url("m", "x"))
    assert snapshot.redis.consumers.unseen == "denied"
    assert (snapshot.redis_server.eviction_policy, snapshot.redis_server.snapshots) == (
        "noeviction",
        None,
    )
    assert (snapshot.queue.waiting, count_workers(snapshot)) == (1, 1)


def test_the_documented_user_sees_everything(redis_server, start, probe_stack):
    client = redis_server.create_client()
    add_jobs(client, [1], state="active")
    add_jobs(client, range(2, 300), priority=50)
    add_jobs(client, [300])
    start(FakeProcess(redis_server, idle=False))
    redis = probe_stack(redis=create_redis_reader(redis_server)).redis
    assert not any(isinstance(part, Unavailable) for _, part in redis)
    assert [entry["object"] for entry in client.acl_log()] == ["config|get"]


def test_a_user_without_the_keys_sees_no_zero(start, probe_stack):
    server = start(Redis(users={"blind": ">x ~other:* +@all"}))
    snapshot = probe_stack(redis=server.build_url("blind", "x"))
    assert (snapshot.queues.unseen, snapshot.redis.instances.unseen) == ("denied", "denied")


def test_each_connection_error_names_its_cause(start, probe_stack):
    server, secure = start(Redis(password=PASSWORD)), start(Redis(tls=True))
    cases = {
        server.build_url(): "wants a password",
        server.build_url(password="hunter2"): "rejected the user or password",
        server.build_url("nobody", PASSWORD): "rejected the user or password",
        server.build_url(password=PASSWORD, db=99): "has no db 99",
        server.build_url(password=PASSWORD, port=find_free_port()): "refused the connection",
        secure.url: "certificate that is not trusted",
        secure.url.replace("rediss", "redis"): "use rediss://",
    }
    for url, expected in cases.items():
        unavailable = probe_stack(redis=url).redis
        assert expected in unavailable.detail
        assert "hunter2" not in unavailable.detail
        assert PASSWORD not in unavailable.detail


def test_a_main_of_n8n_1_listens_without_a_prefix(redis_server, start, probe_stack):
    listener = start(redis_server.create_client().pubsub())
    listener.subscribe("n8n.worker-response")
    listener.get_message(timeout=5)
    assert probe_stack(redis=redis_server.url).redis.mains_listening == 1


def test_listeners_are_not_counted_when_a_connected_worker_is_missing_from_them(
    redis_server, probe_stack
):
    with redis_server.create_client(client_name="bull:am9icw==") as worker:
        register_instance(worker, "main")
        redis = probe_stack(redis=redis_server.url).redis
    assert (len(redis.consumers), redis.subscriber_counts, redis.mains_listening) == (1, (), None)
