"""Parses the integers, sizes and durations in deployment files."""

import re

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?(?:e\d{1,2})?) ?([kmgt]?)(i?)(b?)", re.IGNORECASE)
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "us": 0.000001}
_DURATION = r"(\d{1,9}(?:\.\d{1,9})?)(h|ms|us|m|s)"


def parse_uint(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else None


def parse_size(text: str | None, plain_unit: int = 1024) -> int | None:
    """Bytes. `plain_unit` is what a bare k, m or g multiplies by: 1000 in Redis and Kubernetes."""
    match = _SIZE.fullmatch(text or "")
    if not match:
        return None
    base = 1024 if match[3] or match[4] else plain_unit
    return int(float(match[1]) * base ** " kmgt".index(match[2].lower() or " "))


def parse_seconds(text: str) -> float | None:
    if not re.fullmatch(f"({_DURATION})+", text):
        return None
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_DURATION, text))
