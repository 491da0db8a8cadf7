"""The identity of a stack. Records store it; `analysis.identity` compares two."""

import hashlib
from typing import Self

from pydantic import AwareDatetime, Field

from advisor.models.base import Fact

SERVER_LABELS = {"redis": "Redis", "postgres": "Postgres", "sqlite": "SQLite"}
"""By field of `StackIdentity`."""
VOLATILE_FIELDS = {"replication_ids", "markers", "started_at", "seen_at"}
"""Of `ServerIdentity`: these can differ between two saves on one running server."""


def compute_digest(*values: object) -> str:
    """For values that are only compared, so that a record holds no local path."""
    return hashlib.sha256("\0".join(map(str, values)).encode(errors="replace")).hexdigest()[:12]


class ServerIdentity(Fact, extra="forbid"):
    address: str
    """As the user provided it, so it may have a tunnel's port. For SQLite, a digest of the path."""
    scope: str | None = None
    """Redis's db and Bull prefix, or the Postgres database."""
    tables: str | None = None
    """The schema and table prefix. None while n8n's tables do not exist."""
    run_id: str
    """Redis's `run_id`, Postgres's start time, or the SQLite file's device and inode."""
    system_id: str | None = None
    """Postgres's system identifier, which standbys and physical clones share."""
    replication_ids: list[str] = Field(default_factory=list)
    """Redis's, which a promoted replica inherits."""
    host_digest: str | None = None
    markers: list[str] = Field(default_factory=list)
    """Digests of some n8n processes and jobs in Redis, which can outlive its restart."""
    started_at: AwareDatetime | None = None
    seen_at: AwareDatetime
    """By the server's clock, in whole seconds, like `started_at`."""


class StackIdentity(Fact, extra="forbid"):
    name: str
    """For messages only: a name is no evidence."""
    compose_project: str | None = None
    namespace: str | None = None
    files_digest: str | None = None
    """Of the paths of the deployment's first file and its env files, so not of later overlays."""
    markers: list[str] = Field(default_factory=list)
    """Digests of container ids and of main's process."""
    has_server_address: bool = False
    """Whether a server address was provided, even if it did not respond."""
    redis: ServerIdentity | None = None
    postgres: ServerIdentity | None = None
    sqlite: ServerIdentity | None = None

    @property
    def servers(self) -> dict[str, ServerIdentity]:
        return {kind: server for kind in SERVER_LABELS if (server := getattr(self, kind))}

    @property
    def has_evidence(self) -> bool:
        deployment = self.compose_project or self.namespace or self.files_digest
        return bool(deployment or self.markers or self.servers)

    @property
    def run_ids(self) -> dict[str, str]:
        return {kind: server.run_id for kind, server in self.servers.items()}

    def merge(self, current: Self) -> Self:
        """Retains the fields that are empty in `current`, such as a server that is down."""
        return self.model_copy(update={field: value for field, value in current if value})

    def __str__(self) -> str:
        parts = [
            "SQLite" if kind == "sqlite" else f"{SERVER_LABELS[kind]} {server.address}"
            for kind, server in self.servers.items()
        ]
        if project := self.compose_project or self.namespace:
            parts.insert(0, project)
        return f"{self.name} ({', '.join(parts) or 'no server seen'})"
