"""The result of a restore drill."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from advisor.models.unavailable import Unavailable


@dataclass(frozen=True, slots=True)
class Entity:
    """A workflow or a credential."""

    name: str
    changed_at: datetime
    digest: bytes = field(repr=False)


type Entities = Mapping[str, Entity]
"""By id."""


@dataclass(frozen=True, slots=True)
class DatabaseContents:
    tables: frozenset[str]
    has_rows: Mapping[str, bool]
    """For the readable tables that link workflows to users and versions."""
    workflows: Entities | Unavailable
    credentials: Entities | Unavailable
    migrations: frozenset[str] | Unavailable


@dataclass(frozen=True, slots=True)
class Backup:
    name: str
    format: str
    size: int
    written_at: datetime
    """The file's modification time, which copying can advance."""


@dataclass(frozen=True, slots=True)
class RestoreResult:
    backup: Backup
    scratch: str
    started_at: datetime
    seconds: float
    source: DatabaseContents
    restored: DatabaseContents | Unavailable
    failure: str | None = None
    """Why the restore was rolled back."""
    first_missed_at: datetime | None = None
    """When the source created the first execution that is not in the backup."""

    @property
    def taken_at(self) -> datetime:
        """The backup was taken no later than this."""
        return min(self.backup.written_at, self.first_missed_at or self.backup.written_at)
