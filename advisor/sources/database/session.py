"""The interface between `ReadOnlyDatabase` and a database driver."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol

type DatabaseEngine = Literal["postgres", "sqlite"]
type Rows = list[tuple[Any, ...]]
type Bindings = Mapping[str, object]


class ConnectionInfo(NamedTuple):
    pid: int
    tls: bool


class DatabaseSession(Protocol):
    """Used by one thread at a time."""

    engine: DatabaseEngine
    label: str
    connection_info: ConnectionInfo | None

    def fetch_batch(self, queries: list[str], values: Bindings, timeout_s: float) -> list[Rows]:
        """Runs `queries` in one read-only transaction and one round trip."""

    def open_transaction(self, timeout_s: float) -> AbstractContextManager[Any]: ...

    def close(self) -> None: ...
