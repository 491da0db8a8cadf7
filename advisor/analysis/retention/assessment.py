"""Evaluates the retained history against its targets, and recommends limits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf

from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.context import Context
from advisor.analysis.retention.limits import (
    EffectiveLimits,
    Projection,
    PruningLimits,
    get_effective_limits,
    project_retention,
    recommend_limits,
)
from advisor.analysis.retention.volume import (
    DAY_S,
    Volume,
    estimate_row_bytes,
    get_history_days,
    measure_volume,
    was_pruned,
)
from advisor.common.formatting import GIB, format_bytes, format_count, format_duration
from advisor.models.storage import Storage
from advisor.models.unavailable import Unavailable, get_or_none

SECTION = "retention"
READ_LIMITS_FIX = "give --from or --docker, so that the limits can be read"


@dataclass(frozen=True, slots=True)
class RetentionInputs:
    """A None value is measured or read instead. `fields.FIELDS` describes each."""

    days: float | None = None
    disk_gib: float | None = None
    growth: float | None = None
    max_age: float | None = None
    max_count: float | None = None
    per_day: float | None = None
    row_kib: float | None = None


@dataclass(frozen=True, slots=True)
class Retention:
    inputs: RetentionInputs
    storage: Storage | Unavailable
    effective: EffectiveLimits
    volume: Volume | None
    row_bytes: float | None

    @property
    def current(self) -> Projection | None:
        limits, volume = self.effective.limits, self.volume
        return project_retention(limits, volume, self.row_bytes) if limits and volume else None

    @property
    def target_days(self) -> float:
        """`inputs.days`, or by default the age limit."""
        limits = self.effective.limits or PruningLimits()
        return self.inputs.days or (limits.max_age_h if limits.max_age_h > 0 else 336) / 24

    def project_days(self, days: float) -> Projection | None:
        if not self.volume:
            return None
        return project_retention(recommend_limits(days, self.volume), self.volume, self.row_bytes)


def assess_retention(context: Context, inputs: RetentionInputs) -> Retention:
    storage = get_or_none(context.storage)
    effective = get_effective_limits(context.deployment, storage)
    if inputs.max_age is not None or inputs.max_count is not None:
        effective = _override_limits(effective, inputs)
    volume = measure_volume(storage) if storage else None
    size = estimate_row_bytes(storage) if storage else None
    if inputs.per_day is not None:
        volume = Volume(inputs.per_day, inputs.per_day, "typed")
    if volume and inputs.growth:
        volume = volume.scale_by(inputs.growth)
    if inputs.row_kib:
        size = inputs.row_kib * 1024
    return Retention(inputs, context.storage, effective, volume, size)


def get_retention_inputs(sections: Mapping[str, Mapping[str, object]]) -> RetentionInputs:
    """The record's targets. Its other user values are ignored, as they are not evidence."""
    days, disk = (sections.get(SECTION, {}).get(key) for key in ("days", "disk_gib"))
    days, disk = (value if isinstance(value, int | float) else None for value in (days, disk))
    return RetentionInputs(days=days, disk_gib=disk)


def evaluate_retention(retention: Retention) -> CheckResult:
    storage, current = retention.storage, retention.current
    if current and retention.volume:
        result = _evaluate_projection(current, retention, retention.volume)
        fix = "less than a day is too little to be sure" if retention.volume.is_extrapolated else ""
        if retention.effective.basis == "assumed" and isinstance(storage, Storage):
            fix = READ_LIMITS_FIX
        if fix and result.status == "pass":
            return replace(result, status="unknown", fix=fix)
        return result
    if isinstance(storage, Unavailable):
        return CheckResult("unknown", str(storage), fix="or type the volume, with --per-day")
    days, target = get_history_days(storage), retention.inputs.days
    rows = format_count(storage.saved, "execution")
    summary = f"the table holds {rows} from {_format_days(days)}"
    if retention.effective.limits:
        summary += ", too little to tell the volume"
        return CheckResult("unknown", summary, fix="look again after a day, or give --per-day")
    evidence = (f"The limits were not read, and {retention.effective.source}.",)
    # The current table is no evidence for another volume, or for its future size.
    if target and retention.inputs == RetentionInputs(days=target):
        comparison = f"{summary}; {_format_days(target)} wanted"
        if days >= target:
            return CheckResult("pass", comparison, evidence)
        if was_pruned(storage):
            return CheckResult("fail", comparison, evidence, READ_LIMITS_FIX)
    return CheckResult("unknown", summary, evidence, READ_LIMITS_FIX)


def _override_limits(effective: EffectiveLimits, inputs: RetentionInputs) -> EffectiveLimits:
    base = effective.limits if effective.limits and effective.limits.prune else PruningLimits()
    max_age = base.max_age_h if inputs.max_age is None else inputs.max_age
    max_count = base.max_count if inputs.max_count is None else int(inputs.max_count)
    limits = PruningLimits(max_age, max_count)
    if None not in (inputs.max_age, inputs.max_count):
        return EffectiveLimits(limits, "typed", "typed")
    other = effective.source if base is effective.limits else "assumed: n8n's default"
    return EffectiveLimits(limits, "typed", f"one typed, the other {other}")


def _evaluate_projection(current: Projection, retention: Retention, volume: Volume) -> CheckResult:
    limits, target, disk = current.limits, retention.inputs.days, retention.inputs.disk_gib
    if current.days == inf:
        monthly = format_count(volume.per_day * 30, "execution")
        if retention.row_bytes:
            monthly += f" ({format_bytes(volume.per_day * 30 * retention.row_bytes)})"
        summary = f"pruning is off, so the tables grow by {monthly} a month, without end"
        return CheckResult("fail" if disk else "warn", summary, fix="turn pruning on")
    subject = "n8n's default limits" if retention.effective.basis == "assumed" else "the limits"
    size = f", in about {format_bytes(current.size)}" if current.size else ""
    summary = f"{subject} keep {_format_days(current.days)}{size}"
    evidence = [f"The age limit decides: {format_count(current.executions, 'execution')} are kept."]
    if current.limited_by == "count":
        evidence = [
            f"At {volume.per_day:,.0f} a day, the count of {limits.max_count:,} is reached before "
            f"the {_format_days(limits.max_age_h / 24)} that the age limit allows."
        ]
        if current.days < 6 and volume.busiest_day > 1.2 * volume.per_day:
            min_days = _format_days(limits.max_count / volume.busiest_day)
            evidence.append(f"At the pace of the busiest day, they keep {min_days}.")
    if target and current.days < target:
        return CheckResult("fail", f"{summary}; {_format_days(target)} wanted", tuple(evidence))
    if disk and current.size is None:
        return CheckResult("unknown", summary, tuple(evidence), "give --row-kib, to judge the disk")
    if disk and current.size and current.size > disk * GIB:
        fix = "keep fewer days, or stop saving successful runs of the busiest workflows"
        return CheckResult("fail", f"{summary}; the disk allows {disk:g} GiB", tuple(evidence), fix)
    is_truncated = not target and (current.limited_by == "count" or not current.days)
    return CheckResult("warn" if is_truncated else "pass", summary, tuple(evidence))


def _format_days(days: float) -> str:
    if 2 <= days < 30:
        return f"{days:.1f} days".replace(".0 ", " ")
    return format_duration(days * DAY_S)
