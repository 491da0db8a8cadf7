"""Standard streams that record a failed write, for `main` to report."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO


class GuardedStream:
    """Never raises `OSError`: argparse would swallow it, and a drill must still save its result."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def write(self, text: str) -> int:
        with self._record_error():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._record_error():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _record_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = error
            # The buffer keeps the data, and Python's own flush at exit would fail again.
            with open(os.devnull, "wb") as null:  # noqa: PTH123
                os.dup2(null.fileno(), self._stream.fileno())


@contextmanager
def guard_streams() -> Iterator[tuple[GuardedStream, GuardedStream]]:
    """Replaces `sys.stdout` and `sys.stderr`, and yields the replacements."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            # A closed stream. On this descriptor, a read gives EOF and a write gives EBADF.
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDONLY), mode))
    stdout, stderr = GuardedStream(_prepare_stdout(sys.stdout)), GuardedStream(sys.stderr)
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield stdout, stderr


def _prepare_stdout(stream: TextIO) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(errors="replace")  # The terminal's encoding may lack a character.
    if stream is sys.__stdout__ and isinstance(stream.buffer, io.RawIOBase):
        # With PYTHONUNBUFFERED, Python ignores a short write, so truncation would go unnoticed.
        return os.fdopen(
            stream.fileno(), "w", encoding=stream.encoding, errors="replace", closefd=False
        )
    return stream
