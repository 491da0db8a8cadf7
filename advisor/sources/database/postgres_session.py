"""A read-only Postgres connection that also works through PgBouncer."""

import os
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus

from advisor.models.safe_values import MASK
from advisor.models.unavailable import ConnectionLimitReached, Reason
from advisor.sources.connections import PostgresTarget
from advisor.sources.database.postgres_login import prepare_keywords
from advisor.sources.database.session import Bindings, ConnectionInfo, DatabaseEngine, Rows
from advisor.sources.errors import SOCKET_TIMEOUT_S, ProbeError

type Connection = psycopg.Connection[tuple[Any, ...]]

# Only a table-level lock blocks a reader, and such a lock is reported as a finding.
_LOCK_TIMEOUT_MS = 250
# The time after the statement timeout at which an unresponsive connection is closed.
_GRACE_S = 2
_OPEN_STATES = (TransactionStatus.INTRANS, TransactionStatus.INERROR)

_LIMIT_REACHED = (
    "too many clients|connection slots are reserved|too many connections|no more connections"
)
# libpq gives no error code for a failed connection, only its text.
_CONNECT_ERRORS: dict[tuple[str, Reason], str] = {
    ("certificate verify failed", "failed"): (
        "has a certificate that has expired or is not trusted by {ca}"
    ),
    ("does not match host name|could not get server's host name", "failed"): (
        "has a certificate that is not valid for {server_name}"
    ),
    ("does not support SSL", "failed"): (
        "does not offer TLS, which DB_POSTGRESDB_SSL_* or the URL's sslmode requires"
    ),
    ("root certificate file", "failed"): "cannot be verified: {ca} holds no PEM certificate",
    ("private key file|(read|open) certificate file", "failed"): (
        "was not tried: the client certificate or its key does not load; check {client_pems}"
    ),
    ("requires a valid client certificate|alert (unknown ca|.*certificate)", "denied"): (
        "requires a client certificate that it trusts: check {client_pems}"
    ),
    (_LIMIT_REACHED, "refused"): "has no connection slot left ({message})",
    ("no password supplied", "denied"): "wants a password: set PGPASSWORD or use ~/.pgpass",
    ("authentication failed", "denied"): "rejected the user or password",
    ("pg_hba.conf|not permitted|permission denied|role .* not exist", "denied"): "said: {message}",
    ("database .* not exist|no such database", "missing"): "has no database of that name",
    ("Connection refused|No such file", "refused"): "refused the connection",
    ("timeout expired|timed out", "timed out"): "did not answer",
    ("resolve host|translate host name", "failed"): "has a host name that is unknown here",
    ("invalid connection option", "failed"): "has an option in its URL that libpq does not know",
    ("closed the connection|reset by peer", "refused"): "closed the connection",
    ("system is (starting|shutting|in recovery|not)", "refused"): "said: {message}",
}


class PostgresSession:
    engine: DatabaseEngine = "postgres"

    def __init__(self, target: PostgresTarget) -> None:
        self._target = target
        self._connection: Connection | None = None
        self._in_transaction = False
        self.connection_info: ConnectionInfo | None = None
        self.label = f"Postgres at {target.address}"

    def fetch_batch(self, queries: list[str], values: Bindings, timeout_s: float) -> list[Rows]:
        # The newline terminates a trailing comment.
        script = "\n;".join(queries)
        if not self._in_transaction:
            script = f"{_build_begin(timeout_s)}; {script}\n; COMMIT"
        is_reused = self._connection is not None and not self._in_transaction
        try:
            with self._use_connection(timeout_s) as connection:
                # Client-side binding sends the script in one message, and prepares nothing.
                cursor = psycopg.ClientCursor(connection).execute(script, values)
                return [result.fetchall() for result in cursor.results() if result.description]
        except ProbeError as error:
            if is_reused and self._connection is None and error.unavailable.unseen == "refused":
                return self.fetch_batch(queries, values, timeout_s)  # It closed while idle.
            raise

    @contextmanager
    def open_transaction(self, timeout_s: float) -> Iterator[Connection]:
        if self._connection is not None:
            self.fetch_batch(["SELECT 1"], {}, timeout_s)  # Replaces a dead connection.
        with self._use_connection(timeout_s) as connection:
            connection.execute(_build_begin(timeout_s))
            self._in_transaction = True
            try:
                yield connection
            finally:
                self._in_transaction = False

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    @contextmanager
    def _use_connection(self, timeout_s: float) -> Iterator[Connection]:
        """Leaves the connection idle or closed, and maps every driver error to a `ProbeError`."""
        connection = self._connection = self._connection or self._connect()
        with socket.socket(fileno=os.dup(connection.fileno())) as sock:
            timed_out = threading.Event()
            watchdog = threading.Timer(timeout_s + _GRACE_S, _shutdown_socket, (sock, timed_out))
            watchdog.daemon = True
            watchdog.start()
            try:
                yield connection
            except psycopg.Error as error:
                if timed_out.is_set():
                    raise ProbeError("timed out", f"{self.label} stopped answering") from None
                raise self._map_query_error(error, connection.closed, timeout_s) from None
            finally:
                if not self._in_transaction:
                    self._reset_connection(connection)
                watchdog.cancel()

    def _reset_connection(self, connection: Connection) -> None:
        if connection.info.transaction_status in _OPEN_STATES:
            with suppress(psycopg.Error):
                connection.rollback()
        if connection.info.transaction_status != TransactionStatus.IDLE:
            self.close()

    def _connect(self) -> Connection:
        with prepare_keywords(self._target) as login:
            keywords: dict[str, Any] = {"connect_timeout": SOCKET_TIMEOUT_S, **login}
            keywords |= {"application_name": "n8n-advisor", "client_encoding": "UTF8"}
            try:
                conninfo = psycopg.conninfo.make_conninfo("", **keywords)
                connection = psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)
                if not (connection.info.parameter_status("DateStyle") or "ISO").startswith("ISO"):
                    connection.execute("SET DateStyle = ISO")  # psycopg parses no other style.
            except psycopg.Error as error:
                raise self._map_connect_error(str(error)) from None
        pid = connection.info.backend_pid
        self.connection_info = ConnectionInfo(pid, connection.pgconn.ssl_in_use)
        return connection

    def _map_connect_error(self, message: str) -> ProbeError:
        target = self._target
        name = f"{target.address.host}: DB_POSTGRESDB_HOST or the URL must use a name that it has"
        if target.server_name:
            name = f"{target.server_name}, which n8n verifies as its DB_POSTGRESDB_HOST"
        for keyword in target.masked_keywords:
            # Matched by its first characters, since Postgres truncates a long name.
            value = re.escape(target.parameters[keyword][:15])
            message = re.sub(f'"{value}.*"', f'"{MASK}"', message, flags=re.DOTALL)
        for (pattern, reason), template in _CONNECT_ERRORS.items():
            if lines := [line for line in message.splitlines() if re.search(pattern, line)]:
                cause = template.format(
                    message=_extract_message(lines[0]),
                    ca=_describe_ca(target),
                    server_name=name,
                    client_pems="DB_POSTGRESDB_SSL_CERT and _KEY, or the URL's sslcert and sslkey",
                )
                error = ProbeError(reason, f"{self.label} {cause}")
                if pattern == _LIMIT_REACHED:
                    is_role_limit = "too many connections for role" in lines[0]
                    detail = error.unavailable.detail
                    error.unavailable = ConnectionLimitReached(reason, detail, is_role_limit)
                return error
        return ProbeError("failed", f"{self.label}: {_extract_message(message.partition('\n')[0])}")

    def _map_query_error(self, error: psycopg.Error, closed: bool, timeout_s: float) -> ProbeError:
        message = error.diag.message_primary or str(error).partition("\n")[0]
        if isinstance(error, errors.LockNotAvailable):
            return ProbeError("timed out", f"{self.label}: another session has locked the table")
        if isinstance(error, errors.QueryCanceled):
            return ProbeError("timed out", f"{self.label}: a query took over {timeout_s:g} s")
        if isinstance(error, errors.InsufficientPrivilege):
            return ProbeError("denied", f"{self.label}: {message}")
        if isinstance(error, errors.UndefinedTable | errors.UndefinedColumn):
            return ProbeError("missing", f"{self.label}: {message}")
        if closed:
            return ProbeError("refused", f"{self.label} closed the connection: {message}")
        return ProbeError("failed", f"{self.label}: {message}")


def _describe_ca(target: PostgresTarget) -> str:
    if target.uses_system_ca:
        return "this machine: give its CA as DB_POSTGRESDB_SSL_CA, or as ?sslrootcert=FILE"
    if "sslrootcert" in dict(target.pems):
        return "DB_POSTGRESDB_SSL_CA"
    return "the sslrootcert file"


def _build_begin(timeout_s: float) -> str:
    # LOCAL, because behind a pooler the next transaction on this backend may be n8n's.
    timeout = f"statement_timeout = {max(1, round(timeout_s * 1000))}"
    return f"BEGIN READ ONLY; SET LOCAL {timeout}; SET LOCAL lock_timeout = {_LOCK_TIMEOUT_MS}"


def _shutdown_socket(sock: socket.socket, timed_out: threading.Event) -> None:
    timed_out.set()
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


def _extract_message(line: str) -> str:
    """The server's message, without libpq's prefix that names the address."""
    return re.split(r"failed: (?=.)|FATAL: +", line)[-1].strip()
