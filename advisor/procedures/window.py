"""Parses the maintenance window from user input."""

from datetime import datetime

from advisor.common.dimensions import DURATION
from advisor.common.errors import InputError
from advisor.common.numbers import Quantity
from advisor.common.times import parse_time
from advisor.procedures.record import MaintenanceWindow

ROLLBACK_DURATION = Quantity(0, 24 * 60, DURATION, "min", is_integer=True)


def parse_window(ends: str, rollback_minutes: str, now: datetime) -> MaintenanceWindow:
    """A time without a zone is local, and one without a date is its next occurrence."""
    end = parse_time(ends, None, now)
    if end <= now:
        raise InputError(f"{ends} has passed")
    if end.year >= 9000:  # The upper bound of `MaintenanceWindow.ends_at`.
        raise InputError(f"{ends} is too far in the future")
    minutes = int(ROLLBACK_DURATION.parse(rollback_minutes))
    return MaintenanceWindow(ends_at=end, rollback_minutes=minutes)
