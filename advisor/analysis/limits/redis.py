"""Redis's memory, its eviction policy, and the webhook responses that pass through it."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from advisor.analysis.limits.utilization import LimitStatus, is_near_limit
from advisor.common.formatting import GIB, MIB
from advisor.models.deployment import Process, Server
from advisor.models.settings import get_default

if TYPE_CHECKING:
    from advisor.models.redis import RedisServer

NO_EVICTION = "noeviction"
RESPONSE_LIMIT = "N8N_WEBHOOK_RESPONSE_RELAY_SIZE_MAX"
BUFFER_OPTION = "client-output-buffer-limit"
DEFAULT_BUFFER_MIB = 32
QUEUED_RESPONSE_COPIES = 1.5
"""n8n's own advice for each response in flight."""
_PUBLISHED_RESPONSE_COPIES = 6
"""Measured while Redis publishes a response, besides one copy for each n8n process."""
_FULL_PERCENT = 95
"""Eviction and refused writes keep a full Redis just below `maxmemory`."""
_ESCAPING_FACTOR = 2
"""Bull's JSON escaping can double a response."""
_BUFFERED_RESPONSES = 2
_PUBSUB_LIMITS = re.compile(r"pubsub (\d+)(k|m|g|)b? \d+[kmg]?b? \d+")
_UNITS = {"": 1, "k": 1024, "m": MIB, "g": GIB}


def get_memory_status(server: RedisServer, peak: float = 0) -> LimitStatus:
    """`fail` is the cause of an outage. `warn` is the warning ahead of it, now or at `peak`."""
    used, limit = server.used_memory or 0, server.max_memory
    has_hit_limit = server.errors.get("OOM") or server.evicted_keys
    if limit and used * 100 >= limit * (_FULL_PERCENT if has_hit_limit else 100):
        return "fail"
    is_near = server.memory_limit and is_near_limit(max(used, peak), server.memory_limit)
    return "warn" if is_near else "pass"


def get_eviction_status(policy: str, max_memory: int | None) -> LimitStatus:
    """A `volatile-*` policy fails too: a job's lock has a TTL, and without it the job stalls."""
    if policy == NO_EVICTION:
        return "pass"
    return "fail" if max_memory else "warn"


def count_response_copies(process_count: int, response_count: int = 1) -> float:
    """Redis publishes one response at a time, to every n8n process."""
    queued = QUEUED_RESPONSE_COPIES * (response_count - 1)
    return _PUBLISHED_RESPONSE_COPIES + process_count + queued


def get_response_limit_mib(processes: Sequence[Process]) -> float:
    values = [process.get_value(RESPONSE_LIMIT) for process in processes]
    limits = [value for value in values if isinstance(value, int | float)]
    return max(limits, default=float(get_default(RESPONSE_LIMIT, None)))


def get_buffer_limit(server: Server | None) -> int:
    """The bytes of output at which Redis disconnects a subscriber; 0 for no limit."""
    option = server.options.get(BUFFER_OPTION) if server else None
    match = _PUBSUB_LIMITS.search((option.text or "").lower()) if option else None
    return int(match[1]) * _UNITS[match[2]] if match else DEFAULT_BUFFER_MIB * MIB


def is_buffer_sufficient(server: Server | None, response_mib: float) -> bool:
    limit = get_buffer_limit(server)
    return limit == 0 or limit >= _ESCAPING_FACTOR * response_mib * MIB


def compute_buffer_mib(response_mib: float) -> int:
    return max(DEFAULT_BUFFER_MIB, math.ceil(response_mib * _ESCAPING_FACTOR * _BUFFERED_RESPONSES))


def format_buffer_limit(response_mib: float) -> str:
    return f"pubsub {compute_buffer_mib(response_mib)}mb 0 0"
