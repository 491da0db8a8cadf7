"""Parses every date and time that the user enters."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from advisor.common.errors import InputError

_PARTS = re.compile(
    r"(?:(?P<date>.*\d),?[T ])?"
    r"(?P<clock>\d+(?::[\d:.]+(?: ?[AP]M)?| ?[AP]M))"
    r" ?(?P<zone>[A-Z+-].*)?"
)
_ISO_WITHOUT_COLONS = re.compile(r"[\d-]+[T ]\d+(?:Z|[+-][\d:]+)?")
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?")
_YEAR_LAST = re.compile(r"\d\d?[-/.] ?\d\d?[-/.]")
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
)
_CLOCK_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I%p", "%I:%M%p", "%I:%M:%S%p")
_EXAMPLE = "2027-01-09 03:30"


def parse_time(text: str, default_zone: tzinfo | None, now: datetime | None = None) -> datetime:
    """Returns the time in UTC.

    `default_zone` applies to text without an offset; None is the machine's time zone.
    With `now`, a time without a date is its next occurrence; otherwise it is refused.
    """
    try:
        return _parse_normalized(" ".join(text.upper().split()), default_zone, now)
    except InputError as error:
        raise InputError(f"{text.strip()!r} {error}") from None
    except ValueError, OverflowError:
        examples = f"03:30 or {_EXAMPLE}" if now else _EXAMPLE
        raise InputError(f"{text.strip()!r} is not a time like {examples}") from None


def _parse_normalized(text: str, default_zone: tzinfo | None, now: datetime | None) -> datetime:
    if _YEAR_LAST.match(text):
        hint = f"put the year first, as in {_EXAMPLE}"
        raise InputError(f"is ambiguous in the order of day and month; {hint}")
    if _parse_first_format(text, (*_DATE_FORMATS, "%Y%m%d")):
        raise InputError(f"has no time of day; write it like {_EXAMPLE}")
    if _ISO_WITHOUT_COLONS.fullmatch(text):
        parsed = datetime.fromisoformat(text)
        return _convert_to_utc(parsed.replace(tzinfo=parsed.tzinfo or default_zone))
    if not (parts := _PARTS.fullmatch(text)):
        raise ValueError(text)
    since_midnight = _parse_clock(parts["clock"])
    zone = _parse_zone(parts["zone"]) if parts["zone"] else default_zone
    if parts["date"]:
        date = _parse_first_format(parts["date"].replace(",", ""), _DATE_FORMATS)
        if date is None:
            raise InputError(f"has no valid date; write it like {_EXAMPLE}")
        return _convert_to_utc(date.replace(tzinfo=zone) + since_midnight)
    if now is None:
        raise InputError(f"has no date; write it like {_EXAMPLE}")
    today = datetime.combine(now.astimezone(zone).date(), datetime.min.time(), zone)
    candidate = today + since_midnight
    if max(_list_interpretations(candidate)) <= now:
        candidate += timedelta(days=1)
    return _convert_to_utc(candidate)


def _parse_first_format(text: str, formats: tuple[str, ...]) -> datetime | None:
    for time_format in formats:
        with suppress(ValueError):
            return datetime.strptime(text, time_format)
    return None


def _parse_clock(text: str) -> timedelta:
    if text in ("24:00", "24:00:00"):
        return timedelta(days=1)
    parsed = _parse_first_format(text.replace(" ", ""), _CLOCK_FORMATS)
    if parsed is None:
        raise ValueError(text)
    return parsed - datetime.combine(parsed.date(), datetime.min.time())


def _parse_zone(text: str) -> tzinfo:
    if text in ("Z", "UTC", "GMT"):
        return UTC
    if match := _OFFSET.fullmatch(text):
        sign, hours, minutes = match.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    # An abbreviation such as CST or IST names several zones.
    raise InputError("has an unknown or ambiguous time zone; give UTC or an offset like +01:00")


def _list_interpretations(wall_time: datetime) -> list[datetime]:
    """The two differ only in a daylight saving time gap or fold."""
    return [wall_time.replace(fold=fold).astimezone(UTC) for fold in (0, 1)]


def _convert_to_utc(wall_time: datetime) -> datetime:
    first, second = _list_interpretations(wall_time)
    if first == second:
        return first
    change = f"on {wall_time:%Y-%m-%d}, when the clocks go"
    if first > second:
        raise InputError(f"does not exist {change} forward; give an earlier or later time")
    offsets = " or ".join(f"{time.astimezone(wall_time.tzinfo):%:z}" for time in (first, second))
    raise InputError(f"occurs twice {change} back; add the offset {offsets}")
