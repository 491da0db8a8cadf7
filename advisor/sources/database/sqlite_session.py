"""Reads a SQLite file that a running n8n may have open, without creating any file."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from advisor.common.errors import InputError
from advisor.sources.database.session import Bindings, ConnectionInfo, DatabaseEngine, Rows
from advisor.sources.errors import ProbeError

_MAGIC = b"SQLite format 3\0"
_JOURNAL_BYTE = 18
_WAL = b"\x02"
_PROGRESS_INTERVAL = 100_000
_PATH_HINT = "n8n's is usually ~/.n8n/database.sqlite"


def resolve_database_file(path: Path) -> Path:
    """`path` is the database file or its directory."""
    if (path / "database.sqlite").is_file():
        path /= "database.sqlite"
    if not path.is_file():
        raise InputError(f"{path}: no such file; {_PATH_HINT}")
    with suppress(OSError):  # The first read reports it, like a connection error.
        _require_header(path.resolve(), str(path))
    return path


# Cached: closing a file releases all of this process's locks on it, even those of a running read.
@cache
def _require_header(path: Path, name: str) -> None:
    if not _read_header(path).startswith(_MAGIC):
        raise InputError(f"{name}: not a SQLite database; {_PATH_HINT}")


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_JOURNAL_BYTE + 1)


class SqliteSession:
    """Reopens the file for each read, since a persistent reader would block n8n's checkpoints."""

    engine: DatabaseEngine = "sqlite"
    connection_info: ConnectionInfo | None = None

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._connection: sqlite3.Connection | None = None
        self.label = str(path)

    def fetch_batch(self, queries: list[str], values: Bindings, timeout_s: float) -> list[Rows]:
        with self.open_transaction(timeout_s) as connection:
            return [connection.execute(text, dict(values)).fetchall() for text in queries]

    @contextmanager
    def open_transaction(self, timeout_s: float) -> Iterator[sqlite3.Connection]:
        if self._connection is not None:
            yield self._connection
            return
        try:
            with closing(self._connect(timeout_s)) as self._connection:
                yield self._connection
        except OSError as error:
            missing = isinstance(error, FileNotFoundError | IsADirectoryError)
            detail = f"{self.label}: {error.strerror}"
            raise ProbeError("missing" if missing else "denied", detail) from None
        except sqlite3.Error as error:
            timed_out = str(error) in ("interrupted", "database is locked")
            detail = f"{self.label}: {error}"
            raise ProbeError("timed out" if timed_out else "failed", detail) from None
        finally:
            self._connection = None

    def close(self) -> None:
        """Nothing stays open between reads."""

    def _connect(self, timeout_s: float) -> sqlite3.Connection:
        header, deadline = _read_header(self._path), time.monotonic() + timeout_s
        if not header.startswith(_MAGIC):
            raise ProbeError("failed", f"{self.label} is not a SQLite database")
        has_wal, has_shm = (Path(f"{self._path}-{suffix}").exists() for suffix in ("wal", "shm"))
        # Even a reader creates the -wal and -shm files if they are absent, and cannot remove them.
        # They are absent only while no process has the file open, and then no lock is needed.
        uri = f"{self._path.as_uri()}?mode=ro"
        if header[_JOURNAL_BYTE:] == _WAL and not (has_wal and has_shm):
            uri += "&vfs=unix-none" if has_wal else "&immutable=1"
        connection = sqlite3.connect(uri, timeout=timeout_s, uri=True)
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        if has_wal and not has_shm:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # Keeps the WAL index in memory.
        connection.set_progress_handler(lambda: time.monotonic() > deadline, _PROGRESS_INTERVAL)
        return connection
