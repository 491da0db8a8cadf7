"""Connection targets for a stack's servers. Only these objects hold passwords."""

import getpass
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from advisor.common.files import expand_home
from advisor.models.addresses import Addresses, PostgresAddress, RedisAddress, TlsOptions
from advisor.models.deployment import Role
from advisor.models.safe_values import LOGIN, MASK, PATH
from advisor.models.snapshot import NO_REDIS
from advisor.models.unavailable import NO_DATABASE, Unavailable, get_or_none
from advisor.sources.errors import ProbeError
from advisor.sources.trust import find_ca_bundle

type Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class ExtraCa:
    """The certificates that NODE_EXTRA_CA_CERTS adds to the system's."""

    pem: str = field(repr=False)
    path: str | None = None
    """None if they are in no file on this machine."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ClientContext:
    """The inputs to an n8n process's TLS behaviour, other than its resolved settings."""

    host: str | None = None
    """The host in n8n's settings, which may differ from the address used from this machine."""
    has_password: bool = False
    unresolved: Mapping[str, str] = field(default_factory=dict)
    """The reason for each setting whose value is unknown."""
    incomplete_reason: str = ""
    """Why the process may have further settings."""
    extra_ca: ExtraCa | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class _TlsTarget:
    server_name: str | None = None
    """The name to verify the certificate against; None for the host that is connected to."""
    extra_ca: ExtraCa | None = None
    tls_problem: Unavailable | None = None
    """Why n8n's TLS settings cannot be applied."""
    is_blocked: bool = False
    """Whether `tls_problem` forbids a connection, because the login is n8n's."""

    def require_unblocked(self, label: str) -> None:
        if self.is_blocked and self.tls_problem:
            raise ProbeError("not configured", f"{label} was not tried: {self.tls_problem.detail}")


@dataclass(frozen=True, slots=True)
class RedisTarget(_TlsTarget):
    address: RedisAddress
    password: str | None = field(default=None, repr=False)
    verify: bool = True
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    extra_nodes: tuple[tuple[str, int], ...] = ()
    """Additional seed nodes of a cluster."""
    masked_user: str | None = field(default=None, repr=False)
    """The user to log in as, if `address` masks it."""
    bare_login: str | None = field(default=None, repr=False)
    """The `X` of `redis://X@host`. Only a login shows whether it is a user or a password."""
    is_tls_from_settings: bool = False
    """Whether QUEUE_BULL_REDIS_TLS enabled TLS, rather than the URL's scheme."""

    @property
    def user(self) -> str | None:
        """The candidate user name. It may be a secret, so it must not be displayed."""
        return self.masked_user or self.bare_login or self.address.user

    def replace_user(self, user: str) -> RedisTarget:
        """Masks `user` in `address` unless it is a plain user name."""
        shown, masked = (user, None) if LOGIN.accepts(user) else (MASK, user)
        address = self.address.model_copy(update={"user": shown})
        return replace(self, address=address, masked_user=masked, bare_login=None)

    @property
    def tls_options(self) -> TlsOptions | Unavailable | None:
        if self.tls_problem or not self.address.tls:
            return self.tls_problem
        return TlsOptions(
            sslmode="verify-full" if self.verify else "require",
            server_name=None if self.server_name == self.address.host else self.server_name,
            ca_file=_select_existing(self.ca_file),
            extra_ca_file=self.extra_ca.path if self.extra_ca else None,
            cert_file=_select_existing(self.cert_file),
            key_file=_select_existing(self.key_file),
        )


@dataclass(frozen=True, slots=True)
class PostgresTarget(_TlsTarget):
    keywords: Pairs = field(repr=False)
    schema: str | None = None
    """None, here and in `table_prefix`, means that the value is detected."""
    table_prefix: str | None = None
    pems: Pairs = field(default=(), repr=False)
    """Certificates that n8n takes as text and libpq as files, by libpq's keyword."""
    masked_keywords: frozenset[str] = frozenset()
    """The keywords whose values may be secrets: `address` and libpq's messages mask them."""

    @property
    def parameters(self) -> dict[str, str]:
        """libpq's keywords, with the password. libpq fills in the rest from PG* and .pgpass."""
        return dict(self.keywords)

    @property
    def address(self) -> PostgresAddress:
        parameters = self.parameters | dict.fromkeys(self.masked_keywords, MASK)
        user = parameters.get("user") or os.environ.get("PGUSER") or getpass.getuser()
        port = parameters.get("port") or os.environ.get("PGPORT", "")
        return PostgresAddress(
            host=parameters.get("host") or os.environ.get("PGHOST", ""),
            port=int(port) if port.isdecimal() else 5432,
            database=parameters.get("dbname") or os.environ.get("PGDATABASE") or user,
            user=user,
        )

    @property
    def sslmode(self) -> str:
        default = "verify-full" if self._find_root_certificate() == "system" else "prefer"
        return self.parameters.get("sslmode") or os.environ.get("PGSSLMODE") or default

    @property
    def uses_system_ca(self) -> bool:
        if not self.sslmode.startswith("verify") or "sslrootcert" in dict(self.pems):
            return False
        root = self._find_root_certificate()
        # A service file may name a root certificate.
        has_service = "service" in self.parameters or "PGSERVICE" in os.environ
        return root == "system" or not (root or has_service)

    @property
    def tls_options(self) -> TlsOptions | Unavailable | None:
        if self.tls_problem or self.sslmode not in ("require", "verify-ca", "verify-full"):
            return self.tls_problem
        ca_file = self._find_root_certificate()
        if self.uses_system_ca:
            ca_file = None if self.extra_ca else str(find_ca_bundle())
        return TlsOptions(
            sslmode=self.sslmode,
            server_name=self.server_name,
            ca_file=None if "sslrootcert" in dict(self.pems) else _select_existing(ca_file),
            cert_file=_select_existing(self.parameters.get("sslcert")),
            key_file=_select_existing(self.parameters.get("sslkey")),
        )

    def _find_root_certificate(self) -> str | None:
        """`sslrootcert`, by libpq's order of precedence."""
        if root := self.parameters.get("sslrootcert") or os.environ.get("PGSSLROOTCERT"):
            return root
        default = expand_home("~/.postgresql/root.crt")
        return str(default) if os.access(default, os.F_OK) else None


@dataclass(frozen=True, slots=True)
class SqliteTarget:
    path: Path
    table_prefix: str | None = None


@dataclass(frozen=True, slots=True)
class Endpoint:
    role: Role
    url: str
    """Has no credentials and no trailing slash."""
    auth: tuple[str, str] | None = field(default=None, repr=False)
    health_path: str = field(default="healthz", repr=False)

    def describe_url(self, path: str) -> str:
        """The URL for a message, with `path` masked if it may be a secret."""
        return f"{self.url}/{path if PATH.accepts(path) else MASK}"


type DatabaseTarget = PostgresTarget | SqliteTarget


@dataclass(frozen=True, slots=True)
class StackConnections:
    redis: RedisTarget | Unavailable = NO_REDIS
    database: DatabaseTarget | Unavailable = NO_DATABASE
    endpoints: tuple[Endpoint, ...] = ()

    @property
    def addresses(self) -> Addresses:
        redis, database = get_or_none(self.redis), self.database
        postgres = database if isinstance(database, PostgresTarget) else None
        return Addresses(
            redis=redis and redis.address,
            postgres=postgres and postgres.address,
            sqlite=str(database.path) if isinstance(database, SqliteTarget) else None,
            n8n=next((item.url for item in self.endpoints if item.role == "main"), None),
            redis_tls=redis and redis.tls_options,
            postgres_tls=postgres and postgres.tls_options,
        )


def _select_existing(path: str | None) -> str | None:
    """A `path` that names no file may be a secret, which a fact must not hold."""
    return path if path and Path(path).is_file() else None
