"""Bull's queues: exact counts and bounded samples, in at most three round trips."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from operator import add
from typing import Any

from advisor.models.redis import REALTIME_PRIORITY, Queue
from advisor.models.unavailable import get_or_none
from advisor.sources.errors import require_available
from advisor.sources.redis.client import ReadOnlyRedis, RedisCommand
from advisor.sources.redis.replies import JOB_FIELDS, parse_int, parse_job

_WAITING_SAMPLE = 100
_MAX_ACTIVE = 1000


class _QueueLists:
    """One queue's counts and job ids, parsed from the replies to `_iter_list_commands`."""

    def __init__(self, name: str, key: str, replies: Iterator[Any]) -> None:
        self.name, self.key = name, key
        self.prioritized: int = get_or_none(next(replies)) or 0
        paused, last_id, *ends, active, active_ids = map(require_available, islice(replies, 10))
        self.paused, self.last_id, self.active = bool(paused), parse_int(last_id) or 0, active
        # `ends` holds a length and two ranges for the "wait" list, then for the "paused" list.
        self.waiting, next_ids, newest_ids = map(add, ends[:3], ends[3:], strict=True)
        # Workers take from the right, so each range is reversed.
        self._next_ids, self._newest_ids = next_ids[::-1], newest_ids[::-1]
        self.active_ids: list[str] = active_ids[::-1]
        self.normal_ids: list[str] = []

    @property
    def waiting_ids(self) -> list[str]:
        return list(dict.fromkeys((*self._next_ids, *self.normal_ids, *self._newest_ids)))

    def build_normal_job_command(self) -> RedisCommand:
        """The oldest normal job is directly behind the prioritized ones, whose callers wait."""
        index = -self.prioritized - 1
        return "LRANGE", self.key + ("paused" if self.paused else "wait"), index, index


def read_queues(
    client: ReadOnlyRedis, prefix: str, names: Sequence[str], now: datetime
) -> tuple[Queue, ...]:
    keys = {name: f"{prefix}:{name}:" for name in names}
    commands = [command for key in keys.values() for command in _iter_list_commands(key)]
    replies = iter(client.run_commands(commands))
    queues = [_QueueLists(name, key, replies) for name, key in keys.items()]

    truncated = [queue for queue in queues if _WAITING_SAMPLE <= queue.prioritized < queue.waiting]
    commands = [queue.build_normal_job_command() for queue in truncated]
    for queue, ids in zip(truncated, client.run_commands(commands), strict=True):
        queue.normal_ids = require_available(ids)

    commands = [command for queue in queues for command in _iter_job_commands(queue)]
    replies = map(require_available, client.run_commands(commands))
    return tuple(_build_queue(queue, replies, now) for queue in queues)


def _iter_list_commands(key: str) -> Iterator[RedisCommand]:
    yield "ZCOUNT", key + "priority", 0, REALTIME_PRIORITY
    yield "EXISTS", key + "meta-paused"
    yield "GET", key + "id"
    for name in ("wait", "paused"):
        yield "LLEN", key + name
        yield "LRANGE", key + name, -_WAITING_SAMPLE, -1
        yield "LRANGE", key + name, 0, _WAITING_SAMPLE - 1
    yield "LLEN", key + "active"
    yield "LRANGE", key + "active", -_MAX_ACTIVE, -1


def _iter_job_commands(lists: _QueueLists) -> Iterator[RedisCommand]:
    for job_id in lists.waiting_ids:
        yield "HMGET", lists.key + job_id, *JOB_FIELDS
    for job_id in lists.active_ids:
        yield "GET", f"{lists.key}{job_id}:lock"
        yield "PTTL", f"{lists.key}{job_id}:lock"
        yield "HMGET", lists.key + job_id, *JOB_FIELDS


def _build_queue(lists: _QueueLists, replies: Iterator[Any], now: datetime) -> Queue:
    waiting = [parse_job(job_id, next(replies)) for job_id in lists.waiting_ids]
    active = []
    for job_id in lists.active_ids:
        token, lock_ms, fields = islice(replies, 3)
        active.append(parse_job(job_id, fields, token, lock_ms))
    oldest = min((job.queued_at for job in waiting if job.queued_at), default=None)
    return Queue(
        name=lists.name,
        waiting=lists.waiting,
        active=lists.active,
        paused=lists.paused,
        last_job_id=lists.last_id,
        oldest_waiting_s=oldest and max(0, (now - oldest).total_seconds()),
        waiting_jobs=tuple(waiting),
        active_jobs=tuple(active),
    )
