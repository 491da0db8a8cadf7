"""The log file of `--log-file`. Importing this module silences the `advisor` logger otherwise."""

import copy
import errno
import logging
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO, override

from advisor.common.errors import InputError, format_safe_error
from advisor.common.redaction import redact

LOGGER = logging.getLogger("advisor")
# Any other handler, Python's last resort included, would print exception messages unredacted.
LOGGER.addHandler(logging.NullHandler())
LOGGER.propagate = False


def get_logger(module_name: str) -> logging.Logger:
    """Use this, not `logging.getLogger`: importing it keeps unredacted records off stderr."""
    return logging.getLogger(module_name)


@contextmanager
def open_log(path: Path, notify: Callable[[str], object]) -> Iterator[None]:
    """Appends the `advisor` logger's records to `path`. A failed write is reported at the end."""
    try:
        stream = open(path, "a", encoding="utf-8", opener=_open_private)  # noqa: SIM115
    except OSError as error:
        raise InputError(f"--log-file: cannot open {path}: {error.strerror}") from None
    handler = _LogHandler(stream)
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        LOGGER.setLevel(logging.NOTSET)
        LOGGER.removeHandler(handler)
        with suppress(OSError):
            stream.close()
        if handler.has_failed:
            notify(f"--log-file: {path} is incomplete, since a write failed")


def report_crash(error: BaseException) -> None:
    """Python and Textual would print the exception's message, which can hold a secret."""
    summary = _escape_text(redact(format_safe_error(error)))
    print(f"{_format_traceback(error)}\nn8n-advisor: {summary}", file=sys.stderr)


def _format_traceback(error: BaseException) -> str:
    """The frames and types of the whole chain, outermost exception first. No variable is shown."""
    return "\n".join(_escape_text(redact(line)) for line in _list_traceback_lines(error, set()))


def _list_traceback_lines(error: BaseException, visited: set[int]) -> Iterator[str]:
    visited.add(id(error))
    yield _describe_exception(error)
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        yield f'  File "{frame.f_code.co_filename}", line {line_number}, in {frame.f_code.co_name}'
    # `from None` only hides a message, so the suppressed context is listed too.
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (error.__cause__, error.__context__, *members):
        if cause is not None and id(cause) not in visited:
            first_line, *other_lines = _list_traceback_lines(cause, visited)
            yield from (f"Caused by {first_line}", *other_lines)


def _describe_exception(error: BaseException) -> str:
    """Omits the message, except an `InputError`'s: it can hold the value being parsed."""
    name = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    if isinstance(error, InputError):
        return f"{name}: {error}"
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return f"{name} ({errno.errorcode.get(error.errno, error.errno)})"
    return name


def _escape_text(text: str) -> str:
    """Escapes non-printable characters, so `text` cannot forge a log line or control a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _open_private(path: str, flags: int) -> int:
    # Without O_NONBLOCK, a pipe that nobody reads would hang the program.
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0), 0o600)


class _LogHandler(logging.StreamHandler[TextIO]):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self.has_failed = False
        self._logged_tracebacks: set[str] = set()

    @override
    def format(self, record: logging.LogRecord) -> str:
        record = copy.copy(record)
        record.msg = _mask_exception(record.msg)
        if isinstance(record.args, tuple):
            record.args = tuple(map(_mask_exception, record.args))
        timestamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        message = _escape_text(redact(record.getMessage()))
        lines = [f"{timestamp} [{record.process}] {record.levelname} {record.name}: {message}"]
        if record.exc_info and (error := record.exc_info[1]) is not None:
            # A rule that crashes does so again at every probe.
            text = _format_traceback(error)
            is_repeated = text in self._logged_tracebacks
            self._logged_tracebacks.add(text)
            lines += ["(same traceback as before)"] if is_repeated else text.splitlines()
        return "\n  ".join(lines)

    @override
    def handleError(self, record: logging.LogRecord) -> None:
        """The base class prints the record's raw arguments, over the TUI's screen."""
        self.has_failed = True


def _mask_exception(value: object) -> object:
    return _describe_exception(value) if isinstance(value, BaseException) else value
