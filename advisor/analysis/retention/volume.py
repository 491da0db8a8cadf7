"""Estimates the saved executions per day, and the size of each."""

from dataclasses import dataclass
from datetime import datetime

from advisor.common.formatting import format_count, format_duration
from advisor.models.storage import Storage

DAY_S = 86_400
_WEEK_H = 168
# Less than a day is extrapolated only if pruning has left no more, and with this many rows.
_MIN_ROWS = 1_000
# A row's size beyond its data: the entity, the index entries, and unused page space.
_ROW_OVERHEAD = 400
_PAGE_FACTOR = 1.5


@dataclass(frozen=True, slots=True)
class Volume:
    per_day: float
    busiest_day: float
    source: str
    is_extrapolated: bool = False
    """From less than a day of rows, so it depends on the time of day."""

    def scale_by(self, growth: float) -> Volume:
        source = self.source if growth == 1 else f"{self.source}, × {growth:g}"
        per_day, busiest_day = self.per_day * growth, self.busiest_day * growth
        return Volume(per_day, busiest_day, source, self.is_extrapolated)

    def estimate_max_rows(self, days: float) -> float:
        """The maximum row count in any period of `days`, assuming that all weeks are equal."""
        weeks, rest = divmod(days, 7)
        return weeks * 7 * self.per_day + min(rest * self.busiest_day, 7 * self.per_day)


def get_period_end(storage: Storage) -> datetime:
    """For a database copy or a stopped n8n, the time of its last execution."""
    idle = storage.newest and (storage.read_at - storage.newest).total_seconds() > DAY_S
    return storage.newest if idle and storage.newest else storage.read_at


def get_history_days(storage: Storage) -> float:
    until = get_period_end(storage)
    return max(0, (until - (storage.oldest or until)).total_seconds() / DAY_S)


def was_pruned(storage: Storage) -> bool:
    """Whether far more ids are missing before the first row than unsaved runs explain."""
    id_stride = (storage.last_id - storage.first_id + 1) / max(storage.saved, 1)
    return storage.saved > 0 and storage.first_id > 20 * id_stride + storage.other_rows


def measure_volume(storage: Storage) -> Volume | None:
    """Of the last week. None if there is too little data."""
    days, until = get_history_days(storage), get_period_end(storage)
    last_hour = int(until.timestamp()) // 3600
    hours = {hour: rows for hour, rows in storage.by_hour.items() if hour > last_hour - _WEEK_H}
    if days > 7:
        days = (until.timestamp() / 3600 - (last_hour - _WEEK_H + 1)) / 24
    else:
        hours = storage.by_hour
    rows = sum(hours.values())
    if not days or (days < 1 and not (was_pruned(storage) and rows >= _MIN_ROWS)):
        return None
    source = f"{format_count(rows, 'saved execution')} in {format_duration(days * DAY_S)}"
    if days < 6 and (estimate := _scale_to_week(storage, hours, last_hour)):
        return Volume(*estimate, f"{source}, scaled to a week by n8n's insights")
    per_day = rows / days
    return Volume(per_day, max(_count_busiest_day(hours), per_day), source, days < 1)


def estimate_row_bytes(storage: Storage) -> float | None:
    """A table that has shrunk is mostly free space, so `payload_bytes` bounds the estimate."""
    if not storage.rows:
        return None
    size = storage.used_bytes / storage.rows
    if storage.payload_bytes is not None:
        size = min(size, storage.payload_bytes / storage.rows * _PAGE_FACTOR + _ROW_OVERHEAD)
    return size + storage.binary_bytes / storage.rows


def _scale_to_week(
    storage: Storage, hours: dict[int, int], last_hour: int
) -> tuple[float, float] | None:
    """Rows on the mean and busiest day. Insights count other runs, so they give only ratios."""
    period = range(last_hour - _WEEK_H, last_hour)
    week = {hour: runs for hour, runs in storage.counted_by_hour.items() if hour in period}
    # The first hour is partly pruned, and the last is incomplete.
    shared = [hour for hour in hours if min(hours) < hour < last_hour and hour in week]
    counted = sum(week[hour] for hour in shared)
    covered = last_hour - min(week, default=last_hour)
    if not counted or covered < 24 or min(week) >= min(hours):
        return None
    rows_per_run = sum(hours[hour] for hour in shared) / counted
    per_day = sum(week.values()) * 24 / covered * rows_per_run
    return per_day, max(_count_busiest_day(week) * rows_per_run, per_day)


def _count_busiest_day(hours: dict[int, int]) -> int:
    return max((sum(hours.get(first + n, 0) for n in range(24)) for first in hours), default=0)
