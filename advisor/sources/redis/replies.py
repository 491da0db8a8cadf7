"""Parses Redis's replies into models."""

import base64
import hashlib
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from advisor.models.identity import compute_digest
from advisor.models.redis import Consumer, Instance, Job, RedisServer
from advisor.models.unavailable import Unavailable

QUEUE_NAME = re.compile(r"jobs(-[\w-]+)?")
JOB_FIELDS = ("data", "timestamp", "processedOn", "priority")
_FORKS = {"valkey_version": "Valkey", "dragonfly_version": "Dragonfly"}
_MAX_TIMESTAMP_MS = 2**43
_HOST = ("tcp_port", "config_file", "os", "total_system_memory")
_WRITE_ERRORS = re.compile(r"errorstat_(OOM|READONLY|MISCONF|NOREPLICAS):count=(\d+)")


class _JobData(msgspec.Struct, rename="camel"):
    execution_id: str | int
    workflow_id: str | int | None = None


class _Registration(msgspec.Struct, rename="camel"):
    host_id: str
    instance_type: str
    version: str
    last_seen: float
    instance_role: str = "unset"
    registered_at: float | None = None


def parse_int(text: object) -> int | None:
    return int(text) if isinstance(text, str) and text.isdecimal() and len(text) < 20 else None


def parse_server(info: str, save: list[str] | Unavailable) -> RedisServer:
    fields = dict(line.split(":", 1) for line in info.splitlines() if ":" in line)
    fork = next((key for key in _FORKS if key in fields), None)
    snapshots = bool(save[1]) if isinstance(save, list) and save else None
    replication_ids = (fields.get(key, "") for key in ("master_replid", "master_replid2"))
    primary_host = fields.get("master_host")
    save_statuses = (fields.get("rdb_last_bgsave_status"), fields.get("aof_last_write_status"))
    return RedisServer(
        version=fields.get(fork or "redis_version", "unknown"),
        product=_FORKS.get(fork or "", "Redis"),
        run_id=fields.get("run_id"),
        replication_ids=tuple(key for key in replication_ids if key.strip("0")),  # Zeros if unset.
        host_digest=compute_digest(*map(fields.get, _HOST)) if "os" in fields else None,
        uptime_s=parse_int(fields.get("uptime_in_seconds")),
        cluster=fields.get("cluster_enabled") == "1",
        replica=fields.get("role") in ("slave", "replica"),
        primary=f"{primary_host}:{fields.get('master_port')}" if primary_host else None,
        primary_up=fields.get("master_link_status") == "up",
        used_memory=parse_int(fields.get("used_memory")),
        peak_memory=parse_int(fields.get("used_memory_peak")),
        max_memory=parse_int(fields.get("maxmemory")),
        system_memory=parse_int(fields.get("total_system_memory")),
        eviction_policy=fields.get("maxmemory_policy"),
        evicted_keys=parse_int(fields.get("evicted_keys")),
        append_only=fields["aof_enabled"] == "1" if "aof_enabled" in fields else None,
        snapshots=True if snapshots is None and parse_int(fields.get("rdb_saves")) else snapshots,
        last_save_failed="err" in save_statuses,
        errors={code: int(count) for code, count in _WRITE_ERRORS.findall(info)},
    )


def parse_clients(listing: str) -> list[dict[str, str]]:
    """Omits this tool's own connection: the unnamed one whose command is CLIENT LIST."""
    lines = filter(None, listing.splitlines())
    clients = (dict(pair.partition("=")[::2] for pair in line.split()) for line in lines)
    return [c for c in clients if c.get("name") or c.get("cmd") not in ("client|list", "client")]


def parse_consumer(client: dict[str, str], default_prefix: str | None) -> Consumer | None:
    """On a cluster, Bull names an arbitrary node's connection, not the one that waits for jobs."""
    prefix, _, encoded = client.get("name", "").rpartition(":")
    queue = ""
    with suppress(ValueError):
        queue = base64.b64decode(encoded, validate=True).decode()
    if not QUEUE_NAME.fullmatch(queue):
        if default_prefix is None or client.get("cmd") != "brpoplpush":
            return None
        prefix, queue = default_prefix, "jobs"
    return Consumer(
        id=parse_int(client.get("id")) or 0,
        address=client.get("addr", ""),
        db=parse_int(client.get("db")) or 0,
        prefix=prefix,
        queue=queue,
        blocked="b" in client.get("flags", ""),
        idle_s=parse_int(client.get("idle")) or 0,
    )


def parse_job(job_id: str, fields: list[Any], token: str | None = None, lock_ms: int = -2) -> Job:
    data, queued, taken, priority = fields
    job_data = None
    with suppress(msgspec.DecodeError):
        job_data = msgspec.json.decode(data or "", type=_JobData)
    locked = token is not None and lock_ms >= 0
    return Job(
        id=job_id,
        execution_id=job_data and str(job_data.execution_id),
        workflow_id=str(job_data.workflow_id) if job_data and job_data.workflow_id else None,
        queued_at=_parse_timestamp(parse_int(queued)),
        taken_at=_parse_timestamp(parse_int(taken)),
        priority=parse_int(priority),
        lock_s=lock_ms / 1000 if locked else None,
        # Hashed, since the token itself allows finishing the job.
        holder=hashlib.sha256(token.encode()).hexdigest()[:6] if token and locked else None,
    )


def parse_instance(entry: str | None, ttl_ms: int) -> Instance | None:
    """Derives the heartbeat's age from `ttl_ms`, independently of the process's clock."""
    try:
        registration = msgspec.json.decode(entry or "", type=_Registration)
    except msgspec.DecodeError:
        return None
    return Instance(
        host_id=registration.host_id,
        kind=registration.instance_type,
        role=registration.instance_role,
        version=registration.version,
        heartbeat_age_s=max(0, 60 - ttl_ms / 1000) if ttl_ms >= 0 else 0,
        registered_at=_parse_timestamp(registration.registered_at),
    )


def _parse_timestamp(ms: float | None) -> datetime | None:
    return datetime.fromtimestamp(ms / 1000, UTC) if ms and 0 < ms < _MAX_TIMESTAMP_MS else None
