"""Formats quantities and timestamps for display."""

from collections.abc import Sequence
from datetime import UTC, datetime

MIB = 1024**2
GIB = 1024**3


def format_duration(seconds: float) -> str:
    magnitude = abs(seconds)
    if magnitude == 0:
        return "0 s"
    if magnitude < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if magnitude < 10:
        return f"{seconds:.1f} s".replace(".0 ", " ")
    if magnitude < 120:
        return f"{seconds:.0f} s"
    if magnitude < 7200:
        return f"{seconds / 60:.0f} min"
    if magnitude < 172_800:
        return f"{seconds / 3600:.1f} h".replace(".0 ", " ")
    return f"{seconds / 86_400:.0f} days"


def format_bytes(size: float) -> str:
    for unit, scale in (("GiB", GIB), ("MiB", MIB), ("KiB", 1024)):
        if abs(size) >= scale:
            return f"{size / scale:,.1f} {unit}".replace(".0 ", " ")
    return f"{size:.0f} B"


def format_count(number: float, noun: str, plural: str = "") -> str:
    """`format_count(2, "worker")` is "2 workers"."""
    return f"{number:,.0f} {noun if round(number) == 1 else plural or noun + 's'}"


def format_list(items: Sequence[object], limit: int = 10) -> str:
    return ", ".join(map(str, items[:limit])) + (", …" if items[limit:] else "")


def format_timestamp(timestamp: datetime, seconds: bool = False) -> str:
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M{':%S' if seconds else ''}} UTC"
