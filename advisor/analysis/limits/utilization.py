"""The margin that every limit shares, whether its use is planned or observed."""

from typing import Literal

type LimitStatus = Literal["pass", "warn", "fail"]

WARNING_PERCENT = 90

SEVERITIES: dict[LimitStatus, Literal["warning", "error"]] = {"warn": "warning", "fail": "error"}
"""The severity of the finding that `check` reports for a status."""


def is_near_limit(used: float, limit: int) -> bool:
    return used * 100 > limit * WARNING_PERCENT
