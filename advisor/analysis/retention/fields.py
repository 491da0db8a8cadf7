"""The numeric inputs: flags of `retention`, and fields of its screen."""

from typing import NamedTuple

from advisor.common.dimensions import DAILY_RATE, FACTOR, RETENTION_PERIOD, SIZE
from advisor.common.numbers import Quantity, declare_count


class _Field(NamedTuple):
    label: str
    description: str
    quantity: Quantity


_DAYS = Quantity(0.01, 3650, RETENTION_PERIOD, "d")
_HOURS = Quantity(0, 1e6, RETENTION_PERIOD, "h", is_integer=True)
_GIB, _KIB = Quantity(0.001, 1e6, SIZE, "GiB"), Quantity(0.001, 1e7, SIZE, "KiB")
_COUNT, _RATE = declare_count(0, 10**10), Quantity(0.001, 1e9, DAILY_RATE)
FIELDS = {
    "days": _Field("Days wanted", "how far back history must reach", _DAYS),
    "disk_gib": _Field("Disk, GiB", "the most that the tables may take", _GIB),
    "growth": _Field("Growth, ×", "times today's volume", Quantity(0.001, 10_000, FACTOR)),
    "max_age": _Field("Max age, hours", "EXECUTIONS_DATA_MAX_AGE to try", _HOURS),
    "max_count": _Field("Max count", "EXECUTIONS_DATA_PRUNE_MAX_COUNT to try", _COUNT),
    "per_day": _Field("Executions a day", "saved ones, sub-workflows included", _RATE),
    "row_kib": _Field("KiB each", "what one execution takes on disk", _KIB),
}
