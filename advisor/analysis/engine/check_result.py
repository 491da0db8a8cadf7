"""The result of a named check."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from advisor.analysis.engine.missing_value import MaybeCommand

type Status = Literal["pass", "warn", "fail", "unknown"]

_WORST_FIRST: tuple[Status, ...] = ("fail", "unknown", "warn", "pass")


@dataclass(frozen=True, slots=True)
class CheckResult:
    status: Status
    summary: str
    """One sentence with the deciding value; for `unknown`, the reason."""
    evidence: tuple[str, ...] = ()
    fix: str = ""
    commands: tuple[MaybeCommand, ...] = ()
    """Shell commands that apply the fix. They are shown, never run."""
    labels: Mapping[MaybeCommand, str] = field(default_factory=dict, compare=False)
    """Each command's purpose, where `fix` does not state it."""
    at: datetime | None = None
    """The time of observation, for a result loaded from a record."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CountedResult(CheckResult):
    counts: Mapping[str, int]
    """Counts that the record stores for a later check to compare."""


def get_worst_status(statuses: Iterable[Status]) -> Status:
    """No `statuses` gives `unknown`, never `pass`."""
    return min(statuses, key=_WORST_FIRST.index, default="unknown")
