"""The addresses of a stack's servers, without secrets. Generated commands use them."""

from advisor.models.base import Fact
from advisor.models.unavailable import Unavailable


def format_address(host: str, port: int) -> str:
    if host.startswith("/"):
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class RedisAddress(Fact):
    host: str
    """A name, an IP address, or the path of a Unix socket."""
    port: int = 6379
    db: int = 0
    user: str | None = None
    has_password: bool = False
    tls: bool = False
    prefix: str = "bull"
    """`QUEUE_BULL_PREFIX`"""
    key_prefix: str = "n8n"
    """`N8N_REDIS_KEY_PREFIX`"""

    def __str__(self) -> str:
        return f"{format_address(self.host, self.port)}/{self.db}"


class PostgresAddress(Fact):
    host: str
    """A name, an IP address, a Unix socket's directory, or empty for libpq's default socket."""
    port: int = 5432
    database: str
    user: str

    def __str__(self) -> str:
        return f"{format_address(self.host or 'localhost', self.port)}/{self.database}"


class TlsOptions(Fact):
    """What a client program needs to verify a server as n8n does."""

    sslmode: str
    """`verify-full`, `verify-ca`, or `require` to verify nothing: libpq's terms, for Redis too."""
    server_name: str | None = None
    """The name in the certificate, if it is not the address's host."""
    ca_file: str | None = None
    extra_ca_file: str | None = None
    """Trusted in addition to the system's CAs."""
    cert_file: str | None = None
    key_file: str | None = None


class Addresses(Fact):
    """Available even while the servers are down."""

    redis: RedisAddress | None = None
    postgres: PostgresAddress | None = None
    sqlite: str | None = None
    n8n: str | None = None
    """Main's base URL, with no final slash."""
    redis_tls: TlsOptions | Unavailable | None = None
    """`Unavailable`, like `postgres_tls`, if a login at the address may be weaker than n8n's."""
    postgres_tls: TlsOptions | Unavailable | None = None
