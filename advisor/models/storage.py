"""The size and the age of the saved executions."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

type _Aware = Annotated[datetime, Meta(tz=True)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Storage:
    engine: Literal["postgres", "sqlite"]
    read_at: _Aware
    by_hour: dict[int, int] = field(default_factory=dict)
    """Finished executions that pruning may delete, by the hour since 1970 in which they stopped."""
    oldest: _Aware | None = None
    """When the first of those stopped."""
    newest: _Aware | None = None
    first_id: int = 0
    """The lowest id among those."""
    last_id: int = 0
    other_rows: int = 0
    """Unfinished, annotated, or deleted and not yet purged."""
    pruning_now: bool = False
    """Whether rows older than all retained ones are soft-deleted and not yet purged."""
    sampled: bool = False
    """Whether the counts of older rows come from a sample of ids."""
    used_bytes: int = 0
    """The execution tables with their indexes; for SQLite, the file less its free pages."""
    binary_bytes: int = 0
    """Binary data stored in Postgres."""
    free_bytes: int = 0
    """SQLite's free pages: allocated in the file, but unused."""
    payload_bytes: int | None = None
    """The stored data of all rows, where there are few enough to sum."""
    counted_by_hour: dict[int, int] = field(default_factory=dict)
    """n8n's insights, which pruning does not affect."""

    @property
    def saved(self) -> int:
        return sum(self.by_hour.values())

    @property
    def rows(self) -> int:
        return self.saved + self.other_rows
