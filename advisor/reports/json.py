"""Renders a report's data as JSON."""

import msgspec

from advisor.reports.sanitize import sanitize_json


def render_json(data: object) -> str:
    """Takes plain values, dates, dataclasses and structs."""
    return sanitize_json(msgspec.json.format(msgspec.json.encode(data), indent=2).decode())
