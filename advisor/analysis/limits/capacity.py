"""The CPU, memory and slots of an n8n process, which computes on one core."""

from advisor.common.formatting import MIB

MIN_WORKERS = 2
"""With one, any restart leaves the queue without a consumer."""
MIN_CONCURRENCY = 5
"""n8n warns of a worker with fewer slots than this."""
VCPUS_PER_WORKER = 2

MIN_PROCESS_RAM = 600 * 10**6
"""The minimum measured for an idle n8n 2.41 process: a lower memory limit is an error."""
PROCESS_RAM = 670 * MIB
"""The maximum measured, which a plan budgets for."""

BUSY_CORES = 0.5
"""Under CPU contention, a saturated process may get no more than this."""
SATURATED_CORES = 0.8
EVENT_LOOP_LAG_S = 0.05
"""A p99 lag at which other work waits noticeably."""
_HOT_WORKER_RATIO = 3


def is_hot_worker(cores: float | None, other_cores: float | None) -> bool:
    """`cores` is the busiest worker's CPU use, and `other_cores` that of a typical other one."""
    if cores is None or other_cores is None:
        return False
    return cores >= max(BUSY_CORES, _HOT_WORKER_RATIO * other_cores)


def compute_max_workers(vcpus: int | None) -> int:
    return max(MIN_WORKERS, (vcpus or 0) // VCPUS_PER_WORKER)


def compute_inner_limit_mib(memory_limit: int) -> int:
    """For Node's heap or Redis's `maxmemory`, within a container's or host's `memory_limit`."""
    return memory_limit * 3 // 4 // MIB
