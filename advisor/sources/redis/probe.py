"""Probes Redis. The number of round trips is independent of the number of jobs and workers."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import batched

from advisor.models.addresses import RedisAddress
from advisor.models.redis import Consumer, Instance, Redis, SubscriberCounts
from advisor.models.unavailable import Unavailable, get_or_none
from advisor.sources.connections import RedisTarget
from advisor.sources.errors import ProbeError, run_probe
from advisor.sources.redis import replies
from advisor.sources.redis.bull import read_queues
from advisor.sources.redis.client import ReadOnlyRedis, RedisCommand
from advisor.sources.source import ReadRequest, Source

type _QueueKey = tuple[str, str]
"""Bull's prefix and the queue's name."""
type _Instances = tuple[Instance, ...] | Unavailable

_MAX_QUEUES = 16
_MAX_INSTANCES = 1000
_MAIN_CHANNEL = "n8n.worker-response"
"""Only mains subscribe to it. n8n 2 prepends its key prefix."""
# Every n8n process subscribes to its queue's `progress`; only workers subscribe to `delayed`.
_CHANNEL = re.compile(rf"(?P<prefix>.+):(?P<queue>{replies.QUEUE_NAME.pattern}):progress")


class RedisSource(Source[Redis]):
    def __init__(self, target: RedisTarget) -> None:
        self._client = ReadOnlyRedis(target)
        self._is_cluster = False
        self.label = self._client.label

    @property
    def address(self) -> RedisAddress:
        return self._client.address

    def read(self, request: ReadRequest) -> Redis:
        is_reused = self._client.is_connected
        try:
            return self._probe_server()
        except ProbeError as error:
            if is_reused and error.unavailable.unseen == "refused":
                return self._probe_server()  # The connection closed while idle.
            raise

    def close(self) -> None:
        self._client.close()

    @property
    def _prefix(self) -> str:
        hash_tag = self.address.prefix.removeprefix("{").removesuffix("}")
        return f"{{{hash_tag}}}" if self._is_cluster else self.address.prefix

    def _probe_server(self) -> Redis:
        redis = self._client
        if not redis.is_connected:
            redis.run_commands([])
        commands: list[RedisCommand] = [
            ("TIME",),
            ("INFO",),
            ("CONFIG", "GET", "save"),
            ("CLIENT", "LIST"),
            ("PUBSUB", "CHANNELS", "*:jobs*:progress"),
            ("EXISTS", f"{self._prefix}:jobs:id"),  # On a cluster, this finds the queue's node.
        ]
        started = time.perf_counter()
        clock, info, save, listing, channels, exists = redis.run_commands(commands)
        latency_s = time.perf_counter() - started
        server = info if isinstance(info, Unavailable) else replies.parse_server(info, save)
        if not isinstance(server, Unavailable) and server.cluster != self._is_cluster:
            self._is_cluster = server.cluster
            return self._probe_server()
        now = datetime.now(UTC)
        if not isinstance(clock, Unavailable):
            now = datetime.fromtimestamp(int(clock[0]) + int(clock[1]) / 1e6, UTC)

        clients = replies.parse_clients(listing) if isinstance(listing, str) else []
        default_prefix = self._prefix if self._is_cluster else None
        parsed = (replies.parse_consumer(client, default_prefix) for client in clients)
        consumers = tuple(filter(None, parsed))
        queue_keys = self._list_queues(get_or_none(channels) or [], consumers)
        names = [queue for prefix, queue in queue_keys if prefix == self._prefix]
        queues = run_probe(lambda: read_queues(redis, self._prefix, names, now))
        if isinstance(queues, Unavailable) and not redis.is_connected:
            raise ProbeError(queues.unseen, queues.detail)
        instances, counts, leader = self._read_processes(queue_keys)
        # Two counts for the mains' channel, then `progress` and `delayed` for each queue.
        mains = sum(counts[:2]) if counts else None
        pairs = batched(counts[2:], 2, strict=True)
        subscribers = tuple(
            SubscriberCounts(prefix=prefix, queue=queue, processes=processes, workers=workers)
            for (prefix, queue), (processes, workers) in zip(queue_keys, pairs, strict=False)
        )
        if consumers and not (mains or any(item.processes for item in subscribers)):
            # Every worker subscribes, so these counts are wrong, and may come from a proxy.
            subscribers, mains = (), None
        local = (item.address.startswith(("127.", "[::1]", "::1:", "/")) for item in consumers)
        return Redis(
            now=now,
            latency_s=latency_s,
            db=self.address.db,
            prefix=self._prefix,
            tls=self.address.tls,
            needs_password=redis.needs_password,
            server=server,
            queues=exists if isinstance(exists, Unavailable) else queues,
            consumers=listing if isinstance(listing, Unavailable) else consumers,
            instances=instances,
            subscriber_counts=subscribers,
            mains_listening=mains,
            leader_elected=None if leader is None else bool(leader),
            clients_by_db=Counter(replies.parse_int(client.get("db")) or 0 for client in clients),
            clients_local=all(local) if consumers else None,
        )

    def _list_queues(self, channels: list[str], consumers: Sequence[Consumer]) -> list[_QueueKey]:
        """The queues in use, with the target's prefix first. A full key scan would be too slow."""
        matches = filter(None, map(_CHANNEL.fullmatch, channels))
        queue_keys = {(match["prefix"], match["queue"]) for match in matches}
        queue_keys |= {(consumer.prefix, consumer.queue) for consumer in consumers}
        queue_keys.add((self._prefix, "jobs"))
        return sorted(queue_keys, key=lambda key: (key[0] != self._prefix, key))[:_MAX_QUEUES]

    def _read_processes(self, queues: list[_QueueKey]) -> tuple[_Instances, list[int], int | None]:
        """Returns the instances, the subscriber counts, and whether the leader key exists."""
        key_prefix = self.address.key_prefix
        commands: list[RedisCommand] = [("SMEMBERS", f"{key_prefix}:{{instance:}}members")]
        # A cluster's node counts only its own subscribers.
        if not self._is_cluster:
            channels = [f"{key_prefix}:{_MAIN_CHANNEL}", _MAIN_CHANNEL]
            for prefix, queue in queues:
                channels += [f"{prefix}:{queue}:progress", f"{prefix}:{queue}:delayed"]
            commands.append(("PUBSUB", "NUMSUB", *channels))
            commands.append(("EXISTS", f"{key_prefix}:main_instance_leader"))
        members, *rest = self._client.run_commands(commands, "registry")
        counts, leader = map(get_or_none, rest or (None, None))
        instances = members if isinstance(members, Unavailable) else self._read_instances(members)
        return instances, counts[1::2] if counts else [], leader

    def _read_instances(self, members: list[str]) -> _Instances:
        keys = sorted(members)[:_MAX_INSTANCES]
        commands = [(name, key) for key in keys for name in ("GET", "PTTL")]
        results = self._client.run_commands(commands, "registry")
        for result in results:
            if isinstance(result, Unavailable):
                return result
        pairs = batched(results, 2, strict=True)
        instances = filter(None, (replies.parse_instance(*pair) for pair in pairs))
        return tuple(sorted(instances, key=lambda instance: (instance.kind, instance.host_id)))
