"""A fact that could not be read is an `Unavailable` with the reason, never a default value."""

from dataclasses import dataclass
from typing import Literal

type Reason = Literal[
    "not configured", "not yet", "refused", "timed out", "denied", "missing", "failed"
]


# A dataclass, so that commands which read only files need not import pydantic.
@dataclass(frozen=True, slots=True)
class Unavailable:
    unseen: Reason
    detail: str

    def __str__(self) -> str:
        return f"{self.unseen}: {self.detail}"


@dataclass(frozen=True, slots=True)
class ConnectionLimitReached(Unavailable):
    """Postgres is up, and refused the connection because a connection limit is reached."""

    is_role_limit: bool
    """The limit is that of the role which this tool connects as."""


NO_DATABASE = Unavailable("not configured", "give --postgres or --sqlite")


def is_pending(fact: object) -> bool:
    """Whether the fact is still being read."""
    return isinstance(fact, Unavailable) and fact.unseen == "not yet"


def get_or_none[T](fact: T | Unavailable) -> T | None:
    return None if isinstance(fact, Unavailable) else fact


def has_failed(fact: object) -> bool:
    """Whether the fact is unavailable although its source is configured."""
    return isinstance(fact, Unavailable) and fact.unseen != "not configured"
