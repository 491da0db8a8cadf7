"""`redis-cli` and the Postgres tools, logged in to the servers that n8n uses."""

import ipaddress
import re
import shlex
from collections.abc import Mapping
from functools import cached_property

from advisor.analysis.commands.compose_platform import ComposePlatform
from advisor.analysis.commands.endpoints import ServerBinding, find_postgres, find_redis, get_port
from advisor.analysis.commands.kubernetes_platform import KubernetesPlatform
from advisor.analysis.commands.platform import Platform
from advisor.analysis.engine.missing_value import MissingValueError
from advisor.models.addresses import TlsOptions
from advisor.models.deployment import Server
from advisor.models.safe_values import MASK
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none

_REDIS_PASSWORD = "QUEUE_BULL_REDIS_PASSWORD"
# `redis-cli --askpass` prompts on stdout, so in a pipe it shows nothing or echoes the password.
_PROMPT = """bash -c 'read -rsp "Redis password: " p; echo >&2; printf %s "$p"'"""


class _Client:
    def __init__(self, platform: Platform, snapshot: Snapshot) -> None:
        self._platform, self._snapshot = platform, snapshot

    def _execute(self, endpoint: ServerBinding, server: Server, *args: str, stdin: bool) -> str:
        platform = self._platform
        if isinstance(platform, KubernetesPlatform):
            return platform.execute(server, *args, stdin=stdin, namespace=endpoint.namespace)
        return platform.execute(server, *args, stdin=stdin)


class RedisClient(_Client):
    @cached_property
    def endpoint(self) -> ServerBinding | None:
        return find_redis(self._platform.deployment)

    def get_prefix(self) -> str:
        """The prefix of Bull's keys, which is in braces on a cluster."""
        if redis := get_or_none(self._snapshot.redis):
            return redis.prefix
        if address := self._snapshot.addresses.redis:
            return address.prefix
        if self.endpoint and (prefix := self.endpoint.get_text("QUEUE_BULL_PREFIX")):
            return prefix
        raise MissingValueError("the queue's prefix: give --redis")

    def build(self, *args: str) -> str:
        self._platform.require_one_install()
        if self.endpoint and self.endpoint.server:
            return self._build_in_container(self.endpoint, self.endpoint.server, *args)
        return self._build_on_host(*args)

    def _build_in_container(self, endpoint: ServerBinding, server: Server, *args: str) -> str:
        db = endpoint.get_number("QUEUE_BULL_REDIS_DB")
        user = endpoint.get_text("QUEUE_BULL_REDIS_USERNAME")
        if db is None or (user is None and "QUEUE_BULL_REDIS_USERNAME" in endpoint.client.settings):
            raise MissingValueError(f"the Redis db or user of {endpoint.client.name}")
        port = endpoint.get_number("QUEUE_BULL_REDIS_PORT")
        # The connection stays on the container's loopback, which no certificate names.
        tls = endpoint.client.get_value("QUEUE_BULL_REDIS_TLS") is True
        flags = {"-p": port not in (None, 6379) and str(port), "-n": db}
        options = [*_list_flags({**flags, "--tls": tls, "--insecure": tls, "--user": user}), *args]
        platform, password = self._platform, endpoint.client.get_value(_REDIS_PASSWORD)
        if password == "" or server.password_variable == "REDISCLI_AUTH":
            return self._execute(endpoint, server, "redis-cli", *options, stdin=not args)
        if server.password_variable:
            login = _build_login("REDISCLI_AUTH", f"${server.password_variable}", "redis-cli")
            return self._execute(endpoint, server, *login, *options, stdin=not args)
        if server.password_reference and isinstance(platform, ComposePlatform):
            login = _build_login("REDISCLI_AUTH", f"${server.password_reference}", "redis-cli")
            return platform.execute(server, *login, *options, variable=server.password_reference)
        read = ("printenv", _REDIS_PASSWORD)
        if isinstance(platform, KubernetesPlatform):
            # In a rollback main has no pod, and kubectl would delay the prompt by a minute.
            from_client = platform.execute(endpoint.client, *read, wait_for_pod=False)
        else:
            from_client = platform.execute(endpoint.client, *read)
        login = _build_login("REDISCLI_AUTH", "$(cat)", "redis-cli")
        command = self._execute(endpoint, server, *login, *options, stdin=True)
        return f"({from_client} </dev/null 2>/dev/null || {_PROMPT}) | {command}"

    def _build_on_host(self, *args: str) -> str:
        address, redis = self._snapshot.addresses.redis, get_or_none(self._snapshot.redis)
        if address is None:
            raise MissingValueError("the address of n8n's Redis: give --redis")
        # This tool's login may be read-only, on a Redis whose default user has no password.
        needs_password = address.has_password and not (redis and redis.needs_password is False)
        user = address.user
        if endpoint := self.endpoint:
            user = endpoint.get_text("QUEUE_BULL_REDIS_USERNAME") or user
            if redis is None and endpoint.client.get_value(_REDIS_PASSWORD) != "":
                needs_password = True
        if user == MASK and needs_password:
            raise MissingValueError("the name of n8n's Redis user: add ?username=NAME to --redis")
        tls = _require_tls_options(self._snapshot.addresses.redis_tls)
        host, port = address.host, str(address.port)
        location = ["-s", host] if host.startswith("/") else ["-h", host, "-p", port]
        flags: dict[str, object] = {"-n": address.db, "--tls": bool(address.tls)}
        if tls:
            flags |= {"--insecure": tls.sslmode == "require", "--sni": tls.server_name}
            flags |= {"--cacert": tls.ca_file, "--cert": tls.cert_file, "--key": tls.key_file}
        flags |= {"--user": needs_password and user, "-c": self.get_prefix().startswith("{")}
        command = shlex.join(["redis-cli", *location, *_list_flags(flags), *args])
        if tls and tls.extra_ca_file:
            # Unlike --cacert, this keeps the system's certificate directory.
            command = f"SSL_CERT_FILE={shlex.quote(tls.extra_ca_file)} {command}"
        login = f'REDISCLI_AUTH="${{REDISCLI_AUTH:-$({_PROMPT})}}" ' if needs_password else ""
        return login + command


class PostgresClient(_Client):
    @cached_property
    def endpoint(self) -> ServerBinding | None:
        return find_postgres(self._platform.deployment)

    def get_role(self) -> str:
        """n8n's role, since this tool's own may be read-only."""
        server, address = get_or_none(self._snapshot.postgres), self._snapshot.addresses.postgres
        configured = self.endpoint and self.endpoint.get_text("DB_POSTGRESDB_USER")
        role = configured or (server and server.n8n_role) or (address.user if address else None)
        return self._require_value("role", role)

    def _get_superuser(self) -> str:
        probed = get_or_none(self._snapshot.postgres)
        server = self.endpoint and self.endpoint.server
        if role := (probed and probed.superuser) or (server and server.superuser):
            return role
        raise MissingValueError("the name of a superuser of n8n's Postgres")

    def get_table(self, name: str) -> str:
        """One of n8n's tables, quoted for SQL but not yet for the shell."""
        database = get_or_none(self._snapshot.database)
        schema = prefix = None
        if database and database.engine == "postgres":
            schema, prefix = database.schema_name, database.table_prefix
        elif self.endpoint:
            schema = self.endpoint.get_text("DB_POSTGRESDB_SCHEMA")
            prefix = self.endpoint.get_text("DB_TABLE_PREFIX")
        parts = [schema, (prefix or "") + name]
        return ".".join(_quote_identifier(part) for part in parts if part and part != "public")

    def build(self, tool: str, *args: str, as_superuser: bool = False) -> str:
        self._platform.require_one_install()
        endpoint, address = self.endpoint, self._snapshot.addresses.postgres
        server = endpoint and endpoint.server
        self._require_value("address", server or address)
        role = self._get_superuser() if as_superuser else self.get_role()
        configured = endpoint and endpoint.get_text("DB_POSTGRESDB_DATABASE")
        database = configured or (address.database if address else None)
        options = ["-U", role, "-d", self._require_value("database", database), *args]
        if endpoint and server:
            program = [tool]
            if server.password_variable and not (server.trusts_socket or as_superuser):
                program = _build_login("PGPASSWORD", f"${server.password_variable}", tool)
            argv = [*program, *_list_flags({"-p": get_port(server)}), *options]
            # Without arguments it begins a command that may read a script from stdin.
            return self._execute(endpoint, server, *argv, stdin=tool == "psql" and not args)
        assert address is not None
        tls = _require_tls_options(self._snapshot.addresses.postgres_tls)
        host = (tls and tls.server_name) or address.host
        argv = [tool, *_list_flags({"-h": host}), "-p", str(address.port), *options]
        assignments = _list_libpq_assignments(tls, address.host) if tls else []
        return " ".join([*assignments, shlex.join(argv)])

    def _require_value[T](self, subject: str, value: T | None) -> T:
        if value and value != MASK:
            return value
        mains = self._platform.deployment.mains
        if not self.endpoint and mains and mains[0].get_value("DB_TYPE") == "sqlite":
            raise MissingValueError(f"a Postgres database: {mains[0].name} uses SQLite")
        raise MissingValueError(f"the {subject} of n8n's Postgres: give --postgres")


def _require_tls_options(tls: TlsOptions | Unavailable | None) -> TlsOptions | None:
    if isinstance(tls, Unavailable):
        raise MissingValueError(f"n8n's TLS settings, since {tls.detail}")
    return tls


def _list_flags(values: Mapping[str, object]) -> list[str]:
    """A flag whose value is True takes no argument, and one with a false value is omitted."""
    args = []
    for flag, value in values.items():
        if value:
            args += [flag] if value is True else [flag, str(value)]
    return args


def _list_libpq_assignments(tls: TlsOptions, host: str) -> list[str]:
    """With a `server_name`, libpq verifies the name given to -h and connects to PGHOSTADDR."""
    values = {
        "PGSSLMODE": tls.sslmode,
        "PGHOSTADDR": _require_ip_address(host) if tls.server_name else None,
        "PGSSLROOTCERT": tls.ca_file,
        "PGSSLCERT": tls.cert_file,
        "PGSSLKEY": tls.key_file,
    }
    assignments = [f"{name}={shlex.quote(value)}" for name, value in values.items() if value]
    if tls.sslmode != "require" and not tls.ca_file:
        assignments.append('PGSSLROOTCERT="${PGSSLROOTCERT:?set it to the CA file of Postgres}"')
    return assignments


def _require_ip_address(host: str) -> str:
    try:
        return "127.0.0.1" if host == "localhost" else str(ipaddress.ip_address(host))
    except ValueError:
        raise MissingValueError(f"the IP address of {host}: give it in --postgres") from None


def _build_login(variable: str, password: str, program: str) -> list[str]:
    """The password is expanded inside the container, so no argument list holds it."""
    return ["sh", "-c", f'{variable}="{password}" exec {program} "$@"', program]


def _quote_identifier(name: str) -> str:
    return name if re.fullmatch("[a-z_][a-z0-9_]*", name) else '"' + name.replace('"', '""') + '"'
