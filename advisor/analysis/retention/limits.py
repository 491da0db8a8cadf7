"""n8n's pruning limits: the effective ones, and a projection of what any limits retain."""

from dataclasses import dataclass
from math import ceil, floor, inf, log10
from typing import Literal

from advisor.analysis.retention.volume import Volume, get_history_days, was_pruned
from advisor.models.deployment import Deployment
from advisor.models.storage import Storage
from advisor.models.unavailable import Unavailable, get_or_none

PRUNE = "EXECUTIONS_DATA_PRUNE"
MAX_AGE = "EXECUTIONS_DATA_MAX_AGE"
MAX_COUNT = "EXECUTIONS_DATA_PRUNE_MAX_COUNT"

# n8n marks rows hourly, waits an hour, and purges every quarter of an hour.
_PURGE_DELAY_DAYS = 2.25 / 24
_GRACE_HOURS = 3
_HEADROOM = 1.25
_OVERDUE_TOLERANCE = 0.02


@dataclass(frozen=True, slots=True)
class PruningLimits:
    """The defaults are n8n's."""

    max_age_h: float = 336
    """0 does not disable the limit: it deletes every finished execution."""
    max_count: int = 10_000
    """0 disables the limit."""
    prune: bool = True

    def __str__(self) -> str:
        if not self.prune:
            return "pruning off"
        max_count = f"{self.max_count:,} executions" if self.max_count > 0 else "any number"
        return f"{self.max_age_h:,g} h or {max_count}"

    @property
    def variables(self) -> dict[str, bool | float]:
        return {PRUNE: self.prune, MAX_AGE: self.max_age_h, MAX_COUNT: self.max_count}


@dataclass(frozen=True, slots=True)
class EffectiveLimits:
    limits: PruningLimits | None
    """None when they were not read, and the table shows that they are not the defaults."""
    basis: Literal["read", "typed", "borne out", "assumed", "unknown"]
    source: str


@dataclass(frozen=True, slots=True)
class Projection:
    """The steady state. With pruning off there is none, and the values are infinite."""

    limits: PruningLimits
    days: float
    limited_by: Literal["age", "count", "nothing"]
    executions: float
    size: float | None


def project_retention(limits: PruningLimits, volume: Volume, row_bytes: float | None) -> Projection:
    if not limits.prune:
        return Projection(limits, inf, "nothing", inf, inf)
    by_age = max(limits.max_age_h, 0) / 24
    by_count = limits.max_count / volume.per_day if limits.max_count > 0 < volume.per_day else inf
    days = min(by_age, by_count)
    size = row_bytes and (days + _PURGE_DELAY_DAYS) * volume.per_day * row_bytes
    executions = days * volume.per_day
    return Projection(limits, days, "count" if by_count < by_age else "age", executions, size)


def recommend_limits(days: float, volume: Volume) -> PruningLimits:
    """The age limit retains `days`. The count limit, above the peak volume, protects the disk."""
    needed = max(volume.estimate_max_rows(days) * _HEADROOM, PruningLimits().max_count)
    unit = 10 ** (floor(log10(needed)) - 1)
    return PruningLimits(ceil(days * 24), ceil(needed / unit) * unit)


def get_effective_limits(
    deployment: Deployment | Unavailable, storage: Storage | None
) -> EffectiveLimits:
    if configured := _read_limits(get_or_none(deployment)):
        return configured
    defaults = PruningLimits()
    if storage and count_overdue(defaults, storage):
        source = "the table holds more than n8n's defaults would leave"
        return EffectiveLimits(None, "unknown", source)
    if not (storage and was_pruned(storage)):
        return EffectiveLimits(defaults, "assumed", "assumed: n8n's defaults")
    # The oldest days can be an idle weekend, so 11 of the 14 days are enough.
    if storage.saved >= 0.9 * defaults.max_count or get_history_days(storage) >= 11:
        return EffectiveLimits(defaults, "borne out", "n8n's defaults; the table agrees with them")
    return EffectiveLimits(None, "unknown", "the table holds less than n8n's defaults would leave")


def count_overdue(limits: PruningLimits, storage: Storage) -> int:
    """Rows that pruning should have deleted by the time of the newest execution."""
    if storage.newest is None:
        return 0
    cutoff_hour = int(storage.newest.timestamp()) // 3600 - _GRACE_HOURS
    hours = storage.by_hour.items()
    too_old = sum(rows for hour, rows in hours if hour + 1 < cutoff_hour - limits.max_age_h)
    too_many = sum(rows for hour, rows in hours if hour < cutoff_hour) - limits.max_count
    rows = max(too_old, too_many if limits.max_count > 0 else 0)
    return rows if rows > storage.saved * _OVERDUE_TOLERANCE else 0


def _read_limits(deployment: Deployment | None) -> EffectiveLimits | None:
    """Only main prunes, so only its settings count."""
    if not (deployment and deployment.mains):
        return None
    main = deployment.mains[0]
    match [main.get_value(name) for name in (PRUNE, MAX_AGE, MAX_COUNT)]:
        case [False, _, _]:
            limits = PruningLimits(prune=False)
        case [True, int(age) | float(age), int(max_count) | float(max_count)]:
            limits = PruningLimits(age, int(max_count))
        case _:
            return None
    is_set = any(name in main.settings for name in limits.variables)
    origin = main.locate_setting(*([PRUNE] * (not limits.prune)), MAX_AGE, MAX_COUNT, PRUNE)
    source = f"read from {origin}" if is_set else f"not set in {origin.file}"
    return EffectiveLimits(limits, "read", source)
