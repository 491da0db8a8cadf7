"""The report of `retention`: the history that the limits keep, and the settings to change it."""

from collections.abc import Iterator
from itertools import chain
from math import isfinite

from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.engine.check_result import CheckResult, get_worst_status
from advisor.analysis.engine.context import Context
from advisor.analysis.retention import assessment
from advisor.analysis.retention.assessment import Retention, RetentionInputs
from advisor.analysis.retention.limits import Projection
from advisor.analysis.retention.pruning_status import check_free_pages, check_pruning
from advisor.analysis.retention.volume import DAY_S, get_history_days
from advisor.common import formatting
from advisor.common.formatting import format_bytes, format_count, format_duration, format_timestamp
from advisor.models.storage import Storage
from advisor.models.unavailable import get_or_none, has_failed
from advisor.reports.builders import build_command_block, build_result_blocks, select_fields
from advisor.reports.document import Block, Command, Heading, Item, Report, Table, Text

_OTHER_DAYS = (1, 3, 7, 14, 30, 90, 365)


def build_retention_report(context: Context, inputs: RetentionInputs) -> Report:
    retention = assessment.assess_retention(context, inputs)
    storage, history = get_or_none(retention.storage), assessment.evaluate_retention(retention)
    results = {"History": history}
    if (pruned := check_pruning(context)).status != "unknown":
        results["Pruning"] = pruned
    if space := storage and check_free_pages(storage):
        results["SQLite"] = space
    if has_failed(retention.storage) and retention.current:
        results["Database"] = CheckResult("unknown", str(retention.storage))
    blocks, *maintenance = (build_result_blocks(title, item) for title, item in results.items())
    target = retention.project_days(retention.target_days)
    if target and (inputs.days or history.status in ("warn", "fail")):
        blocks += _build_settings(retention, target, context)
    blocks += chain.from_iterable(maintenance)
    others = [item for days in _OTHER_DAYS if (item := retention.project_days(days))]
    if others:
        blocks += [Heading("Under other limits"), _build_table(others)]
    blocks += [Heading("What this rests on"), *_build_basis(retention)]
    data = {
        "outcomes": {title.lower(): item for title, item in results.items()},
        "limits_from": retention.effective.basis,
        "per_day": retention.volume and retention.volume.per_day,
        "bytes_per_execution": retention.row_bytes and round(retention.row_bytes),
        "current": _serialize_projection(retention.current),
        "wanted": _serialize_projection(target),
        "others": [_serialize_projection(item) for item in others],
        "stored": storage and _serialize_storage(storage),
    }
    status = get_worst_status(result.status for result in results.values())
    return Report("Retention", blocks, data, status)


def _build_settings(retention: Retention, target: Projection, context: Context) -> Iterator[Block]:
    size = f", in about {format_bytes(target.size)}" if target.size else ""
    yield Heading(f"To keep {format_duration(target.days * DAY_S)}{size}")
    disk, storage = retention.inputs.disk_gib, get_or_none(retention.storage)
    if disk and target.size and target.size > (capacity := disk * formatting.GIB):
        fitting = format_duration(target.days * capacity / target.size * DAY_S)
        yield Item(f"That is more than {disk:g} GiB, which holds about {fitting}.", "warn")
    if storage and (lost := get_history_days(storage) - target.days) > 0.5:
        oldest = format_duration(lost * DAY_S)
        yield Item(f"This deletes the oldest {oldest} for good. Back up first.", "warn")
    lines = (f"{name}={str(value).lower()}" for name, value in target.limits.variables.items())
    yield Command("\n".join(lines), "Set on main, which alone prunes")
    yield build_command_block(CommandBuilder(context).control("restart", "main"), "Then restart it")


def _build_table(projections: list[Projection]) -> Table:
    rows = []
    for item in projections:
        limits = str(item.limits.max_age_h), str(item.limits.max_count)
        size = format_bytes(item.size) if item.size else "unknown"
        rows.append((f"{item.days:,.0f}", *limits, f"{item.executions:,.0f}", size))
    return Table(("Days", "Max age", "Max count", "Executions", "Size"), rows, range(5))


def _build_basis(retention: Retention) -> Iterator[Block]:
    effective = retention.effective
    rows = [("Limits", f"{effective.limits or 'not read'} ({effective.source})")]
    if volume := retention.volume:
        rows.append(("Volume", f"{volume.per_day:,.0f} a day ({volume.source})"))
    if retention.row_bytes:
        source = "typed" if retention.inputs.row_kib else "measured, with indexes"
        rows.append(("Each takes", f"{format_bytes(retention.row_bytes)} ({source})"))
    if storage := get_or_none(retention.storage):
        about = "about " * storage.sampled
        size = format_bytes(storage.used_bytes + storage.binary_bytes)
        rows.append(("Stored now", f"{about}{format_count(storage.rows, 'row')} in {size}"))
        if storage.oldest and storage.newest:
            oldest, newest = map(format_timestamp, (storage.oldest, storage.newest))
            rows.append(("Finished", f"from {oldest} to {newest}"))
    yield Table(("", ""), rows)
    yield Text("Sizes are the database's. Data in files or object storage comes on top.", "dim")


def _serialize_projection(projection: Projection | None) -> dict[str, object] | None:
    if projection is None:
        return None
    days, executions, size = projection.days, projection.executions, projection.size
    return {
        "settings": projection.limits.variables,
        "cut_by": projection.limited_by,
        "days": round(days, 3) if isfinite(days) else None,
        "executions": round(executions) if isfinite(executions) else None,
        "bytes": round(size) if size and isfinite(size) else None,
    }


def _serialize_storage(storage: Storage) -> dict[str, object]:
    return {
        "executions": storage.saved,
        **select_fields(storage, "rows", "sampled"),
        "days": round(get_history_days(storage), 3),
        "bytes": storage.used_bytes + storage.binary_bytes,
        "free_bytes": storage.free_bytes if storage.engine == "sqlite" else None,
    }
