"""Connections to a Redis, or to the nodes of a cluster. A list of commands is one round trip."""

import re
import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from redis import exceptions
from redis.connection import Connection, UnixDomainSocketConnection

from advisor.models.safe_values import LOGIN
from advisor.models.unavailable import Reason, Unavailable
from advisor.sources.connections import RedisTarget
from advisor.sources.errors import SOCKET_TIMEOUT_S, ProbeError
from advisor.sources.trust import create_ssl_context

type RedisCommand = tuple[str | int, ...]
type _Node = tuple[str, int]
type _Connection = Any  # The library leaves these classes untyped.

_TCP: Any = Connection
_UNIX: Any = UnixDomainSocketConnection
_CONNECT_ERRORS: tuple[tuple[str, Reason, str], ...] = (
    ("Connection refused", "refused", "refused the connection"),
    ("Error 2 connecting to /", "refused", "has no socket there"),
    ("mismatch, certificate is not valid", "failed", "has a certificate that is not valid for "
     "{server_name}: set QUEUE_BULL_REDIS_TLS_SERVERNAME to a name that it has"),
    ("certificate has expired", "failed", "has a certificate that has expired"),
    ("certificate verify failed", "failed", "has a certificate that is not trusted here: give its "
     "CA as n8n's NODE_EXTRA_CA_CERTS, or add ?ssl_ca_certs=FILE to its URL"),
    ("wrong version number", "failed", "does not speak TLS"),
    ("certificate required", "denied", "wants a client certificate: add "
     "?ssl_certfile=FILE&ssl_keyfile=FILE to its URL"),
    ("Name or service|name resolution|nodename nor servname", "failed",
     "has a host name that is unknown here"),
    ("Authentication required", "refused", "now wants a password"),
    ("max number of clients", "refused", "has reached maxclients"),
    ("loading the dataset", "refused", "is still loading its data"),
    ("closed by server|reset by peer|Broken pipe", "refused", "closed the connection"),
)  # fmt: skip


class _TlsConnection(_TCP):  # type: ignore[misc]
    """The library's SSLConnection can verify only the name of the host that it connects to."""

    def __init__(self, context: ssl.SSLContext, server_name: str, **options: Any) -> None:
        super().__init__(**options)
        self._ssl_context, self._server_name = context, server_name

    def _connect(self) -> socket.socket:
        return self._ssl_context.wrap_socket(super()._connect(), server_hostname=self._server_name)


class ReadOnlyRedis:
    """An error reply is returned as `Unavailable`; a lost connection raises `ProbeError`."""

    def __init__(self, target: RedisTarget) -> None:
        self._target = target
        self._connections: dict[_Node, _Connection] = {}
        self._nodes: dict[str, _Node] = {}
        self._forbidden: dict[RedisCommand, Unavailable] = {}
        self.label = f"Redis at {target.address}"
        if target.is_tls_from_settings:
            # A Redis without TLS never answers the handshake, so a timeout must name the setting.
            self.label += " (QUEUE_BULL_REDIS_TLS=true)"
        self.needs_password: bool | None = None
        self.address = target.address
        """Includes `target.bare_login` once the server has accepted it as a user name."""

    @property
    def is_connected(self) -> bool:
        return bool(self._connections)

    def run_commands(self, commands: Sequence[RedisCommand], group: str = "queue") -> list[Any]:
        """The keys of one `group` share a hash tag, so on a cluster they share a node."""
        allowed = [command for command in commands if command not in self._forbidden]
        try:
            replies = _send_commands(self._get_connection(group), allowed)
            if moved := next((r for r in replies if isinstance(r, exceptions.MovedError)), None):
                self._nodes[group] = (moved.host or self._nodes[group][0], moved.port)
                replies = _send_commands(self._get_connection(group), allowed)
        except (exceptions.RedisError, OSError, ValueError) as error:
            self.close()
            raise self._map_error(error) from None
        results = {**self._forbidden}
        for command, reply in zip(allowed, replies, strict=True):
            results[command] = self._map_reply(command, reply)
        return [results[command] for command in commands]

    def close(self) -> None:
        connections, self._connections = self._connections, {}
        self._nodes, self._forbidden = {}, {}
        for connection in connections.values():
            connection.disconnect()

    def _map_reply(self, command: RedisCommand, reply: Any) -> Any:
        if not isinstance(reply, exceptions.RedisError):
            return reply
        name = " ".join(map(str, command[: 2 if command[0] in ("CLIENT", "PUBSUB") else 1]))
        if isinstance(reply, exceptions.NoPermissionError) or "unknown" in str(reply):
            denied = Unavailable("denied", f"{self.label} does not allow this user {name}")
            # Each denial adds to the server's ACL log, so it is cached for the connection.
            if command[0] in ("CONFIG", "CLIENT", "INFO", "TIME"):
                self._forbidden[command] = denied
            return denied
        return ProbeError("failed", f"{self.label} answered {name} with: {reply}").unavailable

    def _get_connection(self, group: str) -> _Connection:
        node = self._nodes.get(group) or next(iter(self._connections), None)
        node = self._nodes[group] = node or self._find_entry_node()
        if node not in self._connections:
            self._connections[node] = self._connect(node)
        return self._connections[node]

    def _find_entry_node(self) -> _Node:
        address = self._target.address
        *others, last = (address.host, address.port), *self._target.extra_nodes
        for node in others:
            try:
                self._connections[node] = self._connect(node)
            except exceptions.ConnectionError, exceptions.TimeoutError:
                continue
            return node
        return last

    def _connect(self, node: _Node) -> _Connection:
        self._target.require_unblocked(self.label)
        connection = self._create_connection(*node)
        try:
            self._log_in(connection)
        except BaseException:
            connection.disconnect()
            raise
        return connection

    def _create_connection(self, host: str, port: int) -> _Connection:
        # With RESP2 and no driver info, the library sends no commands of its own.
        options: dict[str, Any] = {"protocol": 2, "driver_info": None}
        options |= {"decode_responses": True, "encoding_errors": "replace"}
        options |= {"socket_timeout": SOCKET_TIMEOUT_S, "socket_connect_timeout": SOCKET_TIMEOUT_S}
        if host.startswith("/"):
            return _UNIX(path=host, **options)
        if not self._target.address.tls:
            return _TCP(host=host, port=port, **options)
        server_name = self._target.server_name or host
        return _TlsConnection(self._ssl_context, server_name, host=host, port=port, **options)

    @cached_property
    def _ssl_context(self) -> ssl.SSLContext:
        target, context = self._target, create_ssl_context()
        if not target.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if target.extra_ca:
            with suppress(ssl.SSLError, ValueError):  # Node.js also continues without it.
                # `cadata` must be ASCII, and a bundle's comments may not be.
                pem = target.extra_ca.pem.encode("ascii", errors="ignore").decode()
                context.load_verify_locations(cadata=pem)
        try:
            if target.ca_file:
                context.load_verify_locations(target.ca_file)
            if target.cert_file:
                context.load_cert_chain(target.cert_file, target.key_file)
        except OSError:
            cause = "a certificate file in its URL is missing, or is not PEM"
            raise ProbeError("failed", f"{self.label} cannot be tried: {cause}") from None
        return context

    def _log_in(self, connection: _Connection) -> None:
        target, logins = self._target, _list_logins(self._target)
        self.needs_password = not _is_accepted(connection, ("PING",))
        if self.needs_password and not logins:
            cause = "wants a password: set QUEUE_BULL_REDIS_PASSWORD"
            raise ProbeError("denied", f"{self.label} {cause}")
        # Like n8n, continue if a password was provided and the server requires none.
        if self.needs_password or target.user:
            login = next((args for args in logins if _is_accepted(connection, ("AUTH", *args))), ())
            if not login and (self.needs_password or target.address.user):
                raise ProbeError("denied", f"{self.label} rejected the user or password")
            if target.bare_login:
                user = login[0] if len(login) == 2 else None
                self.address = target.address.model_copy(update={"user": user})
        if db := target.address.db:
            [reply] = _send_commands(connection, [("SELECT", db)])
            if isinstance(reply, exceptions.NoPermissionError):
                raise ProbeError("denied", f"{self.label} does not allow this user SELECT")
            if isinstance(reply, Exception):
                raise ProbeError("missing", f"{self.label} has no db {db}")

    def _map_error(self, error: Exception) -> ProbeError:
        message = str(error)
        if isinstance(error, exceptions.TimeoutError) or "timed out" in message:
            return ProbeError("timed out", f"{self.label} did not answer")
        for pattern, reason, template in _CONNECT_ERRORS:
            if re.search(pattern, message):
                before_login = template == "closed the connection" and self.needs_password is None
                hint = " at once: if it is a Redis with TLS, use rediss://" if before_login else ""
                cause = template.format(server_name=self._target.server_name or "its host name")
                return ProbeError(reason, f"{self.label} {cause}{hint}")
        if isinstance(error, exceptions.InvalidResponse | ValueError):
            return ProbeError("failed", f"{self.label} does not answer as a Redis does")
        return ProbeError("failed", f"{self.label}: {message}")


def _list_logins(target: RedisTarget) -> list[tuple[str, ...]]:
    """The arguments for AUTH, `(user, password)` or `(password,)`, in the order to try them."""
    password = target.password or ""
    login = (target.user, password) if target.user else (password,)
    if target.bare_login is None:
        return [login] if target.user or password else []
    # Redis logs the user name of a failed login, so a likely password is tried as one first.
    if password and LOGIN.accepts(target.bare_login):
        return [login, (target.bare_login,)]
    return [(target.bare_login,), login]


def _is_accepted(connection: _Connection, command: RedisCommand) -> bool:
    try:
        [reply] = _send_commands(connection, [command])
    except exceptions.AuthenticationError:
        return False  # The library has disconnected, and reconnects for the next command.
    return command[0] == "PING" or not isinstance(reply, Exception)


def _send_commands(connection: _Connection, commands: Sequence[RedisCommand]) -> list[Any]:
    if commands:
        connection.send_packed_command([b"".join(connection.pack_commands(commands))])
    replies: list[Any] = []
    for _ in commands:
        try:
            replies.append(connection.read_response())
        except exceptions.ResponseError as error:
            replies.append(error)
    return replies
