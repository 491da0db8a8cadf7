"""Reads a backup, in any of pg_dump's formats, as the lines of an SQL script."""

import codecs
import gzip
import re
import shutil
import subprocess
import zlib
from collections.abc import Callable, Generator, Iterator
from compression import zstd
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from advisor.common.errors import InputError
from advisor.execution.pg_tools import ToolError, find_tool, run_tool
from advisor.execution.sql_filter import TruncatedDumpError
from advisor.models.restore import Backup

_COMPRESSIONS: dict[bytes, tuple[str, Callable[..., Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"\x28\xb5\x2f\xfd": ("zstd", zstd.open),
}
_UNSUPPORTED_FORMATS: dict[bytes | tuple[bytes, ...], str] = {
    b"SQLite format 3": "is a SQLite database, and this drill restores Postgres",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): (
        "is UTF-16, as PowerShell's > writes it, which Postgres cannot restore: "
        "dump again with pg_dump --file"
    ),
    (b"PK\x03\x04", b"BZh", b"\xfd7zXZ"): "is packed: unpack it first (gzip and zstd are read)",
}
_DECOMPRESSION_ERRORS = (gzip.BadGzipFile, zlib.error, zstd.ZstdError)
_TAR_MAGIC = slice(257, 262)
_SQL_START = re.compile(rb"\s*(--|/\*|\\|(SET|SELECT|BEGIN|CREATE|DROP|ALTER)\b)", re.IGNORECASE)


class BackupFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._open: Callable[..., Any] = open
        try:
            stats = [file.stat() for file in (path.iterdir() if path.is_dir() else [path])]
            kind = self._detect_kind()
        except (OSError, EOFError, *_DECOMPRESSION_ERRORS) as error:
            raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
        modified_at = datetime.fromtimestamp(max(stat.st_mtime for stat in stats), UTC)
        self.metadata = Backup(path.name, kind, sum(stat.st_size for stat in stats), modified_at)
        self._pg_restore = None if kind.startswith("plain") else find_tool("pg_restore")

    def iter_lines(self) -> Generator[bytes]:
        try:
            if self._pg_restore:
                yield from self._iter_archive_lines(self._pg_restore)
            else:
                with self._open(self._path, "rb") as file:
                    yield file.readline().removeprefix(codecs.BOM_UTF8)
                    yield from file
        except EOFError:
            raise TruncatedDumpError from None
        except (OSError, *_DECOMPRESSION_ERRORS) as error:
            raise ToolError(f"the file is damaged: {error}") from None

    def _detect_kind(self) -> str:
        if (self._path / "toc.dat").is_file():
            return "directory"
        if self._path.is_dir():
            raise InputError(f"{self._path}: a folder, but not pg_dump's: name one backup in it")
        if not self._path.is_file():
            raise InputError(f"{self._path}: not a file; save the backup to one first")
        header, compression = self._read_header(), ""
        for magic, (name, opener) in _COMPRESSIONS.items():
            if header.startswith(magic):
                self._open, compression = opener, f", {name}"
        if not (header := self._read_header()):
            raise InputError(f"{self._path}: the backup is empty")
        for magic_numbers, problem in _UNSUPPORTED_FORMATS.items():
            if header.startswith(magic_numbers):
                raise InputError(f"{self._path}: {problem}")
        if header.startswith(b"PGDMP"):
            return f"custom{compression}"
        if header[_TAR_MAGIC] == b"ustar":
            return f"tar{compression}"
        if b"\0" in header[:2]:
            raise InputError(f"{self._path}:1: not UTF-8 text; dump again with pg_dump --file")
        if not _SQL_START.match(header.removeprefix(codecs.BOM_UTF8)):
            raise InputError(f"{self._path}: does not begin as pg_dump's files do; look at it")
        return f"plain{compression}"

    def _read_header(self) -> bytes:
        with self._open(self._path, "rb") as file:
            return bytes(file.read(_TAR_MAGIC.stop))

    def _iter_archive_lines(self, pg_restore: str) -> Iterator[bytes]:
        with ExitStack() as stack:
            path = self._path.absolute()
            if self._open is not open:  # pg_restore needs a seekable, decompressed file.
                decompressed = stack.enter_context(NamedTemporaryFile())
                shutil.copyfileobj(stack.enter_context(self._open(path, "rb")), decompressed)
                decompressed.flush()
                path = Path(decompressed.name)
            command = [pg_restore, "--no-tablespaces", "--file=-", str(path)]
            child = stack.enter_context(run_tool(command, subprocess.DEVNULL, subprocess.PIPE))
            yield from child.stdout or ()
